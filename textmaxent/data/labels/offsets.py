"""A cell of labelled character offsets → spans that are checked against their text."""

import reprlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

from textmaxent.data import values
from textmaxent.data.formats.docbin import UNKNOWN
from textmaxent.data.roles.span_columns import span_items, span_parts


class Mark(NamedTuple):
    start: int
    end: int
    label: str
    text: str | None
    """As the annotation states it."""


def marks_in(cell: Any) -> list[Mark] | None:
    """None for an empty cell."""
    items = span_items(cell)
    if items is None and values.tried(values.name, cell, "?"):
        raise _no_span(cell)
    return None if items is None else [mark for item in items for mark in _marks(item)]


def located(marks: list[Mark], text: str, cuts: Callable[[Mark], bool]) -> tuple[list[Mark], bool]:
    """The marks by Python's count and without outer whitespace, and whether they were counted otherwise.

    Tools that run in a browser may count an emoji as two characters, or CRLF as one. Such a count is
    believed only if Python's is impossible, or `cuts` a token where the other cuts none.
    """
    fault = None
    try:
        own = [_checked(mark, text) for mark in marks]
        if all(mark.text for mark in own) or not any(map(cuts, own)):
            return own, False
    except values.BadCell as error:
        fault = error
    for places in _other_counts(text):
        with suppress(values.BadCell, KeyError):
            moved = [
                _checked(one._replace(start=places[one.start], end=places[one.end]), text) for one in marks
            ]
            if fault or not any(map(cuts, moved)):
                return moved, True
    if fault:
        raise fault
    return own, False


def _marks(item: Any) -> Iterator[Mark]:
    parts = span_parts(item)
    if parts is None:
        raise _no_span(item)
    start, end = (values.tried(values.name, part, "") for part in parts[:2])
    if not all(len(part) < 20 and part.removeprefix("-").isdecimal() for part in (start, end)):
        raise _no_span(item)
    labels = parts[2] if isinstance(parts[2], str) else values.as_list(parts[2])
    for label in (labels or [UNKNOWN]) if isinstance(labels, list) else [parts[2]]:
        stated = parts[3] if isinstance(parts[3], str) else None
        yield Mark(int(start), int(end), values.name(label) or UNKNOWN, stated)


def _no_span(value: Any) -> values.BadCell:
    return values.BadCell(
        f'holds {reprlib.repr(value)}, where spans belong: offsets and a label, as in [[0, 4, "PER"]]'
    )


def _checked(mark: Mark, text: str) -> Mark:
    start, end = mark.start, mark.end
    if start > end:
        raise values.BadCell(f"has the span {start}:{end}, which ends before it starts")
    if start < 0 or end > len(text):
        raise values.BadCell(f"has the span {start}:{end}, but the text has {len(text):,} characters")
    found = text[start:end]
    if mark.text and _bare(mark.text) != _bare(found):
        raise values.BadCell(
            f"says that the span {start}:{end} is {mark.text!r:.60}, but the text has {found!r:.60} there. "
            "Offsets count characters from 0, and the end is not included"
        )
    start += len(found) - len(found.lstrip())
    return mark._replace(start=start, end=start + len(found.strip()))


def _bare(text: str) -> str:
    """Label Studio spells out a newline in a span's text."""
    return "".join(text.replace("\\n", "").replace("\\r", "").split())


def _other_counts(text: str) -> Iterator[dict[int, int]]:
    """For each, the place in the text of every offset."""
    wide, joined = max(text, default="") > "\uffff", "\r\n" in text
    for by_units, by_lines in ((True, False), (False, True), (True, True)):
        if by_units <= wide and by_lines <= joined:
            widths = (
                1 + (by_units and character > "\uffff") - (by_lines and text.startswith("\r\n", at))
                for at, character in enumerate(text)
            )
            yield {offset: at for at, offset in enumerate(accumulate(widths, initial=0))}
