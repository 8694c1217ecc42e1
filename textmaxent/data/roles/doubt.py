"""Refusing data that has no one plausible reading."""

import shlex
from collections.abc import Iterable, Sequence
from typing import Any

from textmaxent.base.errors import TextmaxentError
from textmaxent.data import values
from textmaxent.data.source import Source

_MOST_READINGS = 6
_ROWS, _TOKENS, _COLUMNS, _CHARACTERS = 3, 6, 12, 32


def doubt(source: Source, message: str) -> TextmaxentError:
    """The message, and below it the first rows as they were read."""
    names, table = source.columns[:_COLUMNS], _first_rows(source)
    if not table:
        return TextmaxentError(message)
    lines = [list(map(_shown, row[:_COLUMNS])) for row in (names, *table)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    padded = (" | ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    return TextmaxentError(message, "It starts so, as it was read:", *(f"  {line}" for line in padded))


def flag(name: str, *columns: str) -> str:
    return f"--{name} {shlex.quote(','.join(columns))}"


def either(readings: Iterable[str]) -> str:
    return " or ".join(list(readings)[:_MOST_READINGS])


def _first_rows(source: Source) -> Sequence[Sequence[Any]]:
    """Of data with a line for each token, the first tokens."""
    rows = list(zip(*(source.cells(column)[:_ROWS] for column in source.columns), strict=True))
    if source.sample and source.sample.raw:
        return [token for sentence in rows for token in zip(*sentence, strict=True)][:_TOKENS]
    return rows


def _shown(cell: Any) -> str:
    try:
        text = values.plain(cell)
    except values.BadCell:
        text = str(cell)
    text = text if len(text) <= _CHARACTERS else text[: _CHARACTERS - 3] + "..."
    return text if text.isprintable() else repr(text)[1:-1]
