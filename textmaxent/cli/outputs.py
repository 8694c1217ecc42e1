"""Where results go: standard output, or a file that is replaced only once it is complete."""

import io
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO, cast

from typer import Option

from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.base.files import open_atomic_text
from textmaxent.cli.process import stop_if_stdout_fails
from textmaxent.cli.terminal import visible

if TYPE_CHECKING:
    from textmaxent.data.writing.records import RecordWriter
    from textmaxent.data.writing.tools import Draft, Project

RECORD_FORMATS = ("jsonl", "csv", "xlsx")
TOOL_FORMATS = ("label-studio", "prodigy", "doccano")
ExactCsv = Annotated[
    bool, Option("--exact-csv", help="Add no apostrophe to CSV cells that look like spreadsheet formulas.")
]


def output_format(asked: str | None, path: Path | None, choices: Sequence[str], exact_csv: bool) -> str:
    """Return the format to write: that of --format, or else the file's extension, or else `choices[0]`."""
    if asked is not None and asked not in choices:
        raise TextmaxentError(f"Unknown format {asked!r}. {suggest(asked, choices)}")
    ending = "" if path is None else path.suffix.lower().removeprefix(".")
    if asked is None and ending not in (*choices, "", "txt", "out"):
        raise TextmaxentError(f"Cannot tell the format for {path}. Give --format: {', '.join(choices)}.")
    form = asked or (ending if ending in choices else choices[0])
    if form == "xlsx" and ending != "xlsx":
        raise TextmaxentError("A workbook needs a file whose name ends in .xlsx. Give -o FILE.xlsx.")
    if ending in ("xlsx", "parquet") and form != ending:
        raise TextmaxentError(f"{path} would not open, since {form} is plain text. Change its extension.")
    if exact_csv and form != "csv":
        raise TextmaxentError(f"--exact-csv has no effect on the {form} format. Leave it out.")
    return form


class _EscapedStdout(io.TextIOBase):
    """Standard output with control codes escaped, for a terminal. A file or a pipe gets them unchanged."""

    def write(self, text: str) -> int:
        sys.stdout.write(re.sub("[^\t\n]+", lambda cell: visible(cell[0]), text))
        return len(text)

    def flush(self) -> None:
        sys.stdout.flush()


@contextmanager
def text_output(path: Path | None) -> Iterator[TextIO]:
    """Open `path` for text, or standard output if it is None."""
    if path is None:
        with stop_if_stdout_fails():
            yield cast("TextIO", _EscapedStdout()) if sys.stdout.isatty() else sys.stdout
        return
    with open_atomic_text(path) as stream:
        yield stream


@contextmanager
def record_output(path: Path | None, form: str, exact_csv: bool) -> Iterator["RecordWriter"]:
    """Open `path`, or standard output, for records in one of the `RECORD_FORMATS`."""
    from textmaxent.data.writing.opening import records_to_file, records_to_stream

    if path is None:
        with text_output(None) as stream, records_to_stream(stream, form, exact_csv=exact_csv) as writer:
            yield writer
    else:
        with records_to_file(path, form, exact_csv=exact_csv) as writer:
            yield writer


@contextmanager
def tool_output(path: Path | None, form: str, project: "Project") -> Iterator[Callable[["Draft"], None]]:
    """Open `path`, or standard output, for drafts in one of the `TOOL_FORMATS`."""
    from textmaxent.data.writing.tools import draft_writer

    with text_output(path) as stream, draft_writer(stream, form, project) as write:
        yield write
