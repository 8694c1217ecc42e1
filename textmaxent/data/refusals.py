"""Builds the errors for ambiguous data, which show its first rows and the flags for each reading."""

from collections.abc import Iterable, Sequence
from typing import Any

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.data import values
from textmaxent.data.source import Source

_MAX_READINGS = 6
_MAX_ROWS, _MAX_TOKENS, _MAX_COLUMNS, _MAX_CHARACTERS = 3, 6, 12, 32


def refusal(source: Source, message: str) -> TextmaxentError:
    """An error with the message and, below it, the source's first rows as they were read."""
    names, table = source.columns[:_MAX_COLUMNS], _first_rows(source)
    if not table:
        return TextmaxentError(message)
    lines = [list(map(_short_text, row[:_MAX_COLUMNS])) for row in (names, *table)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    padded = (" | ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    return TextmaxentError(message, "It starts so, as it was read:", *(f"  {line}" for line in padded))


def either(readings: Iterable[str]) -> str:
    return " or ".join(list(readings)[:_MAX_READINGS])


def quoted(columns: Sequence[str]) -> str:
    """A list of column names in quotes, with long ones cut short."""
    return listing(repr(column if len(column) <= 60 else column[:57] + "...") for column in columns)


def _first_rows(source: Source) -> Sequence[Sequence[Any]]:
    """The first rows. If the file has a line for each token, the first tokens."""
    rows = list(zip(*(source.cells(column)[:_MAX_ROWS] for column in source.columns), strict=True))
    if source.sample and source.sample.raw:
        return [token for sentence in rows for token in zip(*sentence, strict=True)][:_MAX_TOKENS]
    return rows


def _short_text(cell: Any) -> str:
    try:
        text = values.plain(cell)
    except values.BadCell:
        text = str(cell)
    text = text if len(text) <= _MAX_CHARACTERS else text[: _MAX_CHARACTERS - 3] + "..."
    return text if text.isprintable() else repr(text)[1:-1]
