"""The table of formats, and what reading leaves untouched."""

import csv
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.data.helpers import pairs, save, texts
from textmaxent.base.errors import TextmaxentError
from textmaxent.data.formats.records import record_batches
from textmaxent.data.formats.registry import FORMATS, Format
from textmaxent.data.source import Source

ROOT = Path(__file__).parents[2]


def open_arrows(file, options):
    """Lines such as `Ada => PERSON`. The column `label` is not the label, which only the reader knows."""

    def read():
        cells = ((number, line.strip().split(" => ")) for number, line in file.lines())
        records = (
            (number, {"word": word, "label": "x", "answer": answer}) for number, (word, answer) in cells
        )
        return record_batches(file.name, records, "line")

    return Source(
        file.name, ("word", "label", "answer"), read, "arrows", label_column="answer", states_layout=True
    )


def test_a_new_format_needs_one_row_and_can_state_its_own_schema(tmp_path, monkeypatch):
    row = Format("arrows", open_arrows, "arrows", recognises=lambda file, _: " => " in file.filled_head()[0])
    monkeypatch.setitem(FORMATS, row.name, row)
    path = save(tmp_path, "a.txt", "Ada => Person\nLima => Place\n")
    assert pairs(path) == pairs(path, format="arrows") == [("Ada", "Person"), ("Lima", "Place")]
    with pytest.raises(TextmaxentError, match="--split does not apply"):
        pairs(path, split="test")


def test_the_manual_lists_every_format_and_extension():
    section = (ROOT / "docs/data.md").read_text(encoding="utf-8").split("## Formats\n")[1].split("\n#")[0]
    rows = [line.split("|")[1:3] for line in section.splitlines() if line.startswith("| `")]
    listed = set(re.findall("`(.+?)`", " ".join(cell for row in rows for cell in row))) - {"--input-format"}
    assert listed == {word for format in FORMATS.values() for word in (format.name, *format.extensions)}


@pytest.mark.parametrize("text", ["word " * 50_000, "a line\n" * 30_000], ids=["one line", "many lines"])
def test_a_long_cell_leaves_the_limit_of_the_csv_module_as_it_was(tmp_path, text):
    limit = csv.field_size_limit()
    assert len(text) > limit
    assert texts(save(tmp_path, "a.csv", f'text,label\nshort,x\n"{text}",y\n')) == ["short", text]
    with pytest.raises(TextmaxentError, match="stray double quote"):
        texts(save(tmp_path, "b.csv", f'text,label\n"a, b",x\n"{text},y\n'))
    assert csv.field_size_limit() == limit


def test_reading_a_csv_file_imports_no_large_library(tmp_path):
    program = (
        "import sys; from tests.data.helpers import pairs; assert pairs(sys.argv[1]) == [('a b', 'x')]; "
        "print(sorted({'pyarrow', 'datasets', 'openpyxl', 'huggingface_hub', 'pandas'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", program, save(tmp_path, "a.csv", "text,label\na b,x\n")]
    assert subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout == "[]\n"
