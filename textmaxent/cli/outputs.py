"""Where results go: standard output, or a file that is replaced only once it is complete."""

import io
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO, cast

from typer import Option

from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.base.files import replacing_text
from textmaxent.cli.streams import ending_with_stdout
from textmaxent.cli.terminal import visible

if TYPE_CHECKING:
    from textmaxent.data.writing.records import RecordWriter

RECORD_FORMATS = ("jsonl", "csv", "xlsx")
ExactCsv = Annotated[
    bool, Option("--exact-csv", help="Put no apostrophe before CSV cells that a spreadsheet would run.")
]


def output_format(asked: str | None, path: Path | None, choices: Sequence[str], exact_csv: bool) -> str:
    """What was asked for, or else what the file's name says, or else the first choice."""
    if asked is not None and asked not in choices:
        raise TextmaxentError(f"Unknown format {asked!r}. {suggest(asked, choices)}")
    ending = "" if path is None else path.suffix.lower().removeprefix(".")
    if asked is None and ending not in (*choices, "", "txt", "out"):
        raise TextmaxentError(f"Cannot tell the format for {path}. Give --format: {', '.join(choices)}.")
    form = asked or (ending if ending in choices else choices[0])
    if form == "xlsx" and ending != "xlsx":
        raise TextmaxentError("A workbook needs a file whose name ends in .xlsx. Give -o FILE.xlsx.")
    if ending in ("xlsx", "parquet") and form != ending:
        raise TextmaxentError(f"{path} would not open, since {form} is plain text. Give it another ending.")
    if exact_csv and form != "csv":
        raise TextmaxentError(f"--exact-csv has no effect on the {form} format. Leave it out.")
    return form


class _Screen(io.TextIOBase):
    """CSV and CoNLL keep every character in a file or a pipe, but a terminal would obey some."""

    def write(self, text: str) -> int:
        sys.stdout.write(re.sub("[^\t\n]+", lambda cell: visible(cell[0]), text))
        return len(text)

    def flush(self) -> None:
        sys.stdout.flush()


@contextmanager
def text_output(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        with ending_with_stdout():
            yield cast("TextIO", _Screen()) if sys.stdout.isatty() else sys.stdout
        return
    with replacing_text(path) as stream:
        yield stream


@contextmanager
def record_output(path: Path | None, form: str, exact_csv: bool) -> Iterator["RecordWriter"]:
    """A writer of one of the `RECORD_FORMATS`."""
    from textmaxent.data.writing.opening import records_to_file, records_to_stream

    if path is None:
        with text_output(None) as stream, records_to_stream(stream, form, exact_csv=exact_csv) as writer:
            yield writer
    else:
        with records_to_file(path, form, exact_csv=exact_csv) as writer:
            yield writer
