"""Where results go: standard output, or a file that is replaced only once it is complete."""

import io
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, cast

from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.base.files import replacing
from textmaxent.cli.streams import ending_with_stdout
from textmaxent.cli.terminal import visible


def output_format(asked: str | None, path: Path | None, choices: Sequence[str]) -> str:
    """What was asked for, or else what the file's name says, or else the first choice."""
    if asked is not None and asked not in choices:
        raise TextmaxentError(f"Unknown format {asked!r}. {suggest(asked, choices)}")
    ending = "" if path is None else path.suffix.lower().removeprefix(".")
    if asked is None and ending not in (*choices, "", "txt", "out"):
        raise TextmaxentError(f"Cannot tell the format for {path}. Give --format: {', '.join(choices)}.")
    if ending in ("xlsx", "parquet"):
        raise TextmaxentError(f"{path} would not open, since {asked} is plain text. Give it another ending.")
    return asked or (ending if ending in choices else choices[0])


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
    with replacing(path) as file:
        stream = io.TextIOWrapper(file, encoding="utf-8", errors="backslashreplace", newline="")
        try:
            yield stream
        finally:
            stream.detach()
