"""Parses cells of labelled character offsets, and checks the offsets against their text."""

import re
import reprlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

from textmaxent.data import values

UNKNOWN = "-"
"""The label of a stretch that nobody annotated."""

SPAN_SHAPES = (
    'Spans are read as [[0, 4, "PER"]] or as [{"start": 0, "end": 4, "label": "PER"}], where offsets count '
    "characters from 0 and the end is not included"
)


def entities_of(doc: Any) -> list[tuple[int, int, str]] | None:
    """The entities of a spaCy Doc or Span as (start, end, label). None if no token has been annotated."""
    missing = [token for token in doc if not token.ent_iob]
    if len(missing) == len(doc):
        return None
    first = doc[0].idx
    unknown = [(token.idx, token.idx + len(token), UNKNOWN) for token in missing if not token.is_space]
    return [(start - first, end - first, label) for start, end, label in (*span_offsets(doc.ents), *unknown)]


def span_offsets(spans: Any) -> list[tuple[int, int, str]]:
    return [(span.start_char, span.end_char, span.label_) for span in spans]


_KEYS_OF_PARTS = (
    ("start", "start_offset", "start_char"),
    ("end", "end_offset", "end_char"),
    ("label", "labels", "entity_group", "entity", "type", "tag"),
)
_KEYS_OF_VALUES = ("value", "word", "token", "span", "mention", "surface", "entity_text")


def span_items(cell: Any) -> list[Any] | None:
    """The items of a cell that holds spans, or None.

    The cell is a list, spaCy's {"entities": [...]}, or a dataset's {"start": [...], "end": [...], ...}.
    """
    cell = values.parse_literal(cell)
    if not isinstance(cell, Mapping):
        return values.as_list(cell)
    if "entities" in cell:
        return values.as_list(cell["entities"])
    lists = [items for items in map(values.as_list, cell.values()) if items is not None]
    if len(lists) < len(cell) or len(set(map(len, lists))) != 1 or not span_parts(cell):
        return None
    return [dict(zip(cell, parts, strict=True)) for parts in zip(*lists, strict=True)]


def span_parts(item: Any) -> tuple[Any, Any, Any, Any] | None:
    """A span's start, end, label and `text`, which may be None. None if the item is not a span."""
    if hasattr(item, "start_char") and hasattr(item, "label_"):
        return item.start_char, item.end_char, item.label_, item.text
    item = item._asdict() if hasattr(item, "_asdict") else item
    if isinstance(item, Mapping):
        found = [next((key for key in keys if key in item), "") for keys in _KEYS_OF_PARTS]
        return (item[found[0]], item[found[1]], item[found[2]], item.get("text")) if all(found) else None
    parts = None if isinstance(item, str) else values.as_list(item)
    return (parts[0], parts[1], parts[2], None) if parts and len(parts) == 3 else None


def holds_spans(cell: Any, *, may_have_ids: bool = False) -> bool:
    """Whether the cell's first item is a span. Three bare numbers count only if it `may_have_ids`."""
    for item in (values.convert_or(span_items, cell, None) or ())[:1]:
        if parts := span_parts(item):
            are_offsets = all(re.fullmatch(r"-?\d+(\.0)?", str(part)) for part in parts[:2])
            is_named = isinstance(item, Mapping) or (isinstance(parts[2], str) and not parts[2].isdecimal())
            return are_offsets and (is_named or may_have_ids)
    return False


class CharSpan(NamedTuple):
    start: int
    end: int
    label: str
    text: str | None
    """The span's text, if the annotation states it."""
    value: str | None = None
    """What it states under a key such as `value` or `word`, which may be the text or another form of it."""


def parse_spans(cell: Any) -> list[CharSpan] | None:
    """The spans in a cell. None if the cell is empty, which differs from an empty list."""
    items = span_items(cell)
    if items is None and values.convert_or(values.name, cell, "?"):
        raise _not_a_span(cell)
    return None if items is None else [span for item in items for span in _parse_span(item)]


def fit_to_text(
    spans: list[CharSpan], text: str, cuts: Callable[[CharSpan], bool]
) -> tuple[list[CharSpan], bool]:
    """The spans with Python's offsets and no outer whitespace, and whether their offsets had to be moved.

    Tools that run in a browser may count an emoji as two characters, or CRLF as one. Such a count is used
    only if the offsets are impossible as given, or if a span `cuts` a token as given and none does when
    moved.
    """
    problem = None
    try:
        as_given = [_checked(span, text) for span in spans]
        if all(span.text for span in as_given) or not any(map(cuts, as_given)):
            return as_given, False
    except values.BadCell as error:
        problem = error
    for places in _other_ways_to_count(text):
        with suppress(values.BadCell, KeyError):
            moved = [
                _checked(one._replace(start=places[one.start], end=places[one.end]), text) for one in spans
            ]
            if problem or not any(map(cuts, moved)):
                return moved, True
    if problem:
        raise problem
    return as_given, False


def _parse_span(item: Any) -> Iterator[CharSpan]:
    parts = span_parts(item)
    if parts is None:
        raise _not_a_span(item)
    start, end = (values.convert_or(values.name, part, "") for part in parts[:2])
    if not all(len(part) < 20 and part.removeprefix("-").isdecimal() for part in (start, end)):
        raise _not_a_span(item)
    stated = parts[3] if isinstance(parts[3], str) else None
    others = (item.get(key) for key in _KEYS_OF_VALUES) if isinstance(item, Mapping) else ()
    value = next((other for other in others if isinstance(other, str)), None)
    labels = parts[2] if isinstance(parts[2], str) else values.as_list(parts[2])
    for label in (labels or [UNKNOWN]) if isinstance(labels, list) else [parts[2]]:
        yield CharSpan(int(start), int(end), values.name(label) or UNKNOWN, stated, value)


def _not_a_span(value: Any) -> values.BadCell:
    return values.BadCell(f"holds {reprlib.repr(value)}, where spans belong. {SPAN_SHAPES}")


def _checked(span: CharSpan, text: str) -> CharSpan:
    """The span without outer whitespace. Raises `BadCell` if it does not fit the text."""
    start, end = span.start, span.end
    if start > end:
        raise values.BadCell(f"has the span {start}:{end}, which ends before it starts")
    if start < 0 or end > len(text):
        raise values.BadCell(f"has the span {start}:{end}, but the text has {len(text):,} characters")
    found = text[start:end]
    stated = span.text or (span.value if span.value == text[start : end + 1] else None)
    if stated and _without_whitespace(stated) != _without_whitespace(found):
        raise values.BadCell(
            f"says that the span {start}:{end} is {stated!r:.60}, but the text has {found!r:.60} there. "
            "Offsets count characters from 0, and the end is not included"
        )
    start += len(found) - len(found.lstrip())
    return span._replace(start=start, end=start + len(found.strip()))


def _without_whitespace(text: str) -> str:
    """Label Studio writes a newline in a span's text as a backslash and n, so those go too."""
    return "".join(text.replace("\\n", "").replace("\\r", "").split())


def _other_ways_to_count(text: str) -> Iterator[dict[int, int]]:
    """For each other way to count the text's characters, a map from its offsets to Python's."""
    wide, joined = max(text, default="") > "\uffff", "\r\n" in text
    for by_units, by_lines in ((True, False), (False, True), (True, True)):
        if by_units <= wide and by_lines <= joined:
            widths = (
                1 + (by_units and character > "\uffff") - (by_lines and text.startswith("\r\n", at))
                for at, character in enumerate(text)
            )
            yield {offset: at for at, offset in enumerate(accumulate(widths, initial=0))}
