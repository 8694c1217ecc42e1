"""Small data and shortcuts that several layers' tests share."""

import csv
import json
import subprocess
import sys
from copy import copy
from pathlib import Path

from typer.testing import CliRunner

from textmaxent.base.examples import Examples, Schema
from textmaxent.cli import app
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.names import list_predicates
from textmaxent.features.rules import compile_plan
from textmaxent.model.storage import with_taggers
from textmaxent.templates.loading import load_template

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
COMMAND = [sys.executable, "-m", "textmaxent"]


def demo(split):
    """Return the texts and labels of a split of the demo corpus."""
    with open(ROOT / "corpora" / "demo" / f"{split}.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [row["label"] for row in rows]


def demo_pos(split):
    """Return the token lists and tag lists of a split of the tagged demo corpus."""
    blocks = (
        (ROOT / "corpora" / "demo-pos" / f"{split}.conllu").read_text(encoding="utf-8").strip().split("\n\n")
    )
    rows = [
        [line.split("\t") for line in block.split("\n") if line.split("\t")[0].isdigit()] for block in blocks
    ]
    return [[row[1] for row in block] for block in rows], [[row[3] for row in block] for block in rows]


def sms(corpora):
    """Return the ham messages and the spam messages."""
    lines = (corpora / "sms_spam/SMSSpamCollection").read_text(encoding="utf-8").rstrip("\n").split("\n")
    rows = [line.split("\t", 1) for line in lines]
    return [[text for label, text in rows if label == wanted] for wanted in ("ham", "spam")]


def run(*arguments, stdin=None, code=0):
    """Run a command in this process, check its exit code, and return the result."""
    words = list(map(str, arguments))
    # Typer builds every command at each call, so it is given only the one that is named.
    pruned = copy(app)
    if named := [info for info in app.registered_commands if [info.callback.__name__] == words[:1]]:
        pruned.registered_commands, pruned.registered_groups = named, []
    result = CliRunner().invoke(pruned, words, input=stdin, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def run_json(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


def run_jsonl(*arguments, stdin=None):
    return [
        json.loads(line) for line in run(*arguments, "--format", "jsonl", stdin=stdin).stdout.splitlines()
    ]


def refusal(*arguments):
    """Run a command that must fail as a user's mistake, and return its one error message."""
    result = run(*arguments, code=2)
    assert result.stdout == ""
    (message,) = [line for line in result.stderr.splitlines() if line.startswith("Error: ")]
    return message


def run_process(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, timeout=300, **options)


def extractor_for(features, task="classify", texts=("text",), **template):
    loaded = with_taggers(load_template({"features": features, **template}))
    needs = compile_plan(loaded, task, texts)
    return FeatureExtractor(
        loaded, Schema(task, texts, "label", needs.subjects("field"), needs.subjects("column"))
    )


def yielded(feature, text, *, tags=None, columns=None, **template):
    """Return the values of one feature: a list for the text or, given tags, a list for each token."""
    extractor = extractor_for({"it": feature}, "classify" if tags is None else "tag", **template)
    inputs = {"text": [text], **{name: [cell] for name, cell in (columns or {}).items()}}
    events = list_predicates(extractor, extractor.table_maker.table(Examples(inputs)), tags or ())
    values = [[fired.value for fired in event if fired.rule] for event in events]
    return values[0] if tags is None else values
