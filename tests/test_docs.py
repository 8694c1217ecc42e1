"""The examples in the docs run, each page in an empty folder.

Run are the `textmaxent` and `python` commands of `sh` blocks, and all `python` blocks. A block that opens
with the comment `# NAME.yaml` is saved under that name. A `text` block right after an `sh` block is its
output, and `python -m tests.test_docs` writes those afresh. A `console` block needs a cluster or a download,
and is not run.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support import ROOT, run, run_json

GUIDES = ["classify", "entities", "few-labels", "labelling", "scale", "ship"]
RUNNABLE = [*GUIDES, "data", "integrations", "solvers", "templates", "training"]
# These guides start from public data, which their readers download.
NEEDS = {"features": "sms_spam/SMSSpamCollection", "treebanks": "ud_french_sequoia/*.conllu"}
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$(\n\n```text\n.*?^```$)?", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"(^|[|&;]\s*)(textmaxent|python)\s")
FILE_NAME = re.compile(r"# ([\w-]+\.yaml)\n")


def run_page(page):
    """The page with its outputs brought up to date, and how many commands and Python blocks were run."""
    names, ran = {"__name__": "__main__"}, []

    def run_block(found):
        language, code, old_output = found.groups()
        if language == "yaml" and (name := FILE_NAME.match(code)):
            Path(name[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(code, names)
            ran.append(code)
        elif language == "sh":
            lines = [line for line in code.replace("\\\n", " ").splitlines() if not line.startswith("#")]
            commands = list(filter(COMMAND.search, lines))
            output = "".join(map(run_command, commands))
            ran.extend(commands)
            if old_output:
                return f"```sh\n{code}```\n\n```text\n{output.rstrip()}\n```"
        return found[0]

    return BLOCK.sub(run_block, page), len(ran)


def run_command(line):
    """In this process, which is far quicker, unless it needs a shell."""
    words = shlex.split(line, comments=True)
    words, is_silent = (words[:-2], True) if words[-2:] == [">", "/dev/null"] else (words, False)
    if words[0] == "textmaxent" and not {"|", ">", "<", "&&", ";"} & set(words):
        return run(*words[1:]).stdout * (not is_silent)
    python = shlex.quote(sys.executable)
    script = f'python() {{ command {python} "$@"; }}; textmaxent() {{ python -m textmaxent "$@"; }}; {line}'
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", ["README.md", *(f"docs/{name}.md" for name in RUNNABLE)])
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / name).read_text(encoding="utf-8")
    assert run_page(page)[1] >= page.count("```python") + bool(re.search(r"^```sh\ntextmaxent ", page, re.M))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_the_links_lead_somewhere(page):
    for name, anchor in re.findall(
        r'(?:\]\(|src=")([\w./-]*)(?:#([\w-]+))?[)"]', page.read_text(encoding="utf-8")
    ):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def run_guide(name, corpora):
    for path in Path(corpora).glob(NEEDS[name]) if name in NEEDS else ():
        shutil.copy(path, ".")
    return run_page((ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8"))[0]


def test_the_guide_to_features_improves_its_filter(corpora, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = run_guide("features", corpora)
    assert "Write text_matches(code)" in page and "this model is better" in page
    compared = run_json("evaluate", "filter.tmx", "test.tsv", "--metric", "f1:spam", "--compare", "words.tmx")
    assert compared["comparison"]["low"] > 0
    assert os.path.getsize("report.html")


def test_the_guide_to_treebanks_expands_a_token(corpora, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "4-5\tau" in run_guide("treebanks", corpora)


if __name__ == "__main__":
    corpora = Path(os.environ["TEXTMAXENT_CORPORA"]).resolve()
    for name in sys.argv[1:] or (*GUIDES, *NEEDS):
        with TemporaryDirectory() as folder, chdir(folder):
            (ROOT / "docs" / f"{name}.md").write_text(run_guide(name, corpora), encoding="utf-8")
