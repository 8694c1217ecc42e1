"""The examples in the docs run, each page in an empty folder.

Run are the `textmaxent` commands of `sh` blocks and all `python` blocks. A block that opens with the comment
`# NAME.yaml` is saved under that name. In the tutorial, a `text` block right after an `sh` block is its
output; `python -m tests.test_docs` writes those afresh. A `console` block needs a cluster, and is not run.
"""

import os
import re
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support import ROOT, run, run_json

TUTORIAL = ROOT / "docs" / "tutorial.md"
RUNNABLE = [
    "data",
    "entities",
    "evaluation",
    "induce",
    "integrations",
    "labelling",
    "reference",
    "scale",
    "tagging",
    "templates",
    "training",
    "update",
    "workbench",
]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$(\n\n```text\n.*?^```$)?", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"(^|[|&;]\s*)(\S*/)?textmaxent\s")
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
    line = COMMAND.sub(r"\1textmaxent ", line)
    words = shlex.split(line, comments=True)
    if not {"|", ">", "<", "&&", ";"} & set(words):
        return run(*words[1:]).stdout
    script = f'textmaxent() {{ {shlex.quote(sys.executable)} -m textmaxent "$@"; }}; {line}'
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
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_tutorial_improves_its_tagger(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, _ = run_page(TUTORIAL.read_text(encoding="utf-8"))
    assert "this model is better" in page
    assert "More labels should help" in page and "[proudly/ADV]" in page
    (compared,) = run_json("evaluate", "second.tmx", "demo-pos", "--compare", "first.tmx")["comparisons"]
    assert compared["low"] > 0.05
    assert os.path.getsize("report.html")


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        TUTORIAL.write_text(run_page(TUTORIAL.read_text(encoding="utf-8"))[0], encoding="utf-8")
