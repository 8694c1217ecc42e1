"""Whether rows hold whole texts with labelled character offsets, as annotation tools export them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from textmaxent.data import names, values
from textmaxent.data.roles.doubt import doubt, either, flag
from textmaxent.data.roles.readings import text_columns
from textmaxent.data.roles.tag_kinds import kind_of
from textmaxent.data.source import ReadOptions, Source
from textmaxent.sequence.spans import UNNAMED, find_spans

SPANS: names.Ranks = (("ents", "entities", "spans"), ("label", "labels"))
_KEYS = (
    ("start", "start_offset", "start_char"),
    ("end", "end_offset", "end_char"),
    ("label", "labels", "entity_group", "entity", "type", "tag"),
)


def span_items(cell: Any) -> list[Any] | None:
    """Also from spaCy's {"entities": [...]}, and from a dataset's {"start": [...], "end": [...], ...}."""
    cell = values.unspelled(cell)
    if not isinstance(cell, Mapping):
        return values.as_list(cell)
    if "entities" in cell:
        return values.as_list(cell["entities"])
    lists = [items for items in map(values.as_list, cell.values()) if items is not None]
    if len(lists) < len(cell) or len(set(map(len, lists))) != 1 or not span_parts(cell):
        return None
    return [dict(zip(cell, parts, strict=True)) for parts in zip(*lists, strict=True)]


def span_parts(item: Any) -> tuple[Any, Any, Any, Any] | None:
    """The start, the end, the label and the text, if that is stated. None for what is no span."""
    if hasattr(item, "start_char") and hasattr(item, "label_"):
        return item.start_char, item.end_char, item.label_, item.text
    item = item._asdict() if hasattr(item, "_asdict") else item
    if isinstance(item, Mapping):
        found = [next((key for key in keys if key in item), "") for keys in _KEYS]
        return (item[found[0]], item[found[1]], item[found[2]], item.get("text")) if all(found) else None
    parts = None if isinstance(item, str) else values.as_list(item)
    return (parts[0], parts[1], parts[2], None) if parts and len(parts) == 3 else None


def holds_spans(cell: Any, *, may_have_ids: bool = False) -> bool:
    """Three numbers may be anything, so a triple needs a name for its label unless it `may_have_ids`."""
    for item in (values.tried(span_items, cell, None) or ())[:1]:
        if parts := span_parts(item):
            are_offsets = all(re.fullmatch(r"-?\d+(\.0)?", str(part)) for part in parts[:2])
            is_named = isinstance(item, Mapping) or (isinstance(parts[2], str) and not parts[2].isdecimal())
            return are_offsets and (is_named or may_have_ids)
    return False


def with_spans(source: Source, options: ReadOptions) -> Source | None:
    """None if the data has no spans, or is to be read for something else."""
    found = [column for column in source.columns if _is_span_column(source, column, options)]
    if not found:
        return None
    tokens = [column for column in source.columns if names.is_usual(column, names.TOKENS)]
    others = [column for column in source.columns if column not in found and _is_filled(source, column)]
    has_tokens = any(_has_strings(source, column) for column in tokens)
    if asked := options.chosen.label:
        positions = {str(at): column for at, column in enumerate(source.columns, 1)}
        if not names.matching(positions.get(asked, asked), found):
            return None
    elif has_tokens and "tags" in source.columns and {"offsets", "ents", "spans"} & set(source.columns):
        found = _beside_answers(source, found)
    elif has_tokens and any(_has_strings(source, one) for one in others if one not in tokens):
        return None
    elif labels := names.usual(names.LABELS + names.EXPORTED_LABELS, others):
        if options.known_task == "classify" or (
            not options.known_task and names.is_usual(labels[0], names.LABELS[:2])
        ):
            return None
        if not options.known_task:
            raise doubt(
                source,
                f"{source.name} has both a label and spans for each text. Give "
                f"{flag('label-column', labels[0])} for a classifier, or "
                f"{either(flag('label-column', one) for one in found)} for a tagger.",
            )
    texts = names.usual(names.TEXTS, others) or text_columns(source, [*found, *tokens])
    is_predicting = options.layout is not None and not options.labelled
    if not found or (has_tokens and (is_predicting or not texts)):
        return None
    # The offsets count characters, so the tokens that an annotation tool showed are not read.
    return replace(
        source,
        task="tag",
        columns=tuple(column for column in source.columns if column not in tokens or not texts),
        span_columns=tuple(found),
        text_columns=tuple(texts) if len(texts) == 1 else (),
    )


def _beside_answers(source: Source, found: list[str]) -> list[str]:
    """In what `tag` wrote, its own `spans` follow `tags` and repeat them, unless they were edited."""
    own = {"spans"}.intersection(source.columns[source.columns.index("tags") :])
    others = [column for column in found if column not in own]
    for tags, spans in zip(
        source.cells("tags"), source.cells("spans") if own and not others else (), strict=False
    ):
        kinds = [
            str(parts[2]) for parts in map(span_parts, values.tried(span_items, spans, None) or ()) if parts
        ]
        given = values.tried(values.tags, tags, list[str]())
        if (
            kind_of(given) != "pos"
            and "_" not in given
            and kinds != [span.kind or UNNAMED for span in find_spans(given)]
        ):
            readings = either(flag("label-column", column) for column in ("spans", "tags"))
            raise doubt(source, f"The spans and the tags of {source.name} differ. Give {readings}")
    return others


def _is_span_column(source: Source, column: str, options: ReadOptions) -> bool:
    """The first texts may have no spans, and then the name decides."""
    cells, is_named = source.cells(column), names.is_usual(column, SPANS[:1])
    if any(holds_spans(cell, may_have_ids=is_named) for cell in cells):
        return True
    is_wanted = names.is_usual(column, SPANS) or names.matching(column, options.chosen.names)
    if options.known_task != "tag" or not is_wanted or _is_filled(source, column):
        return False
    return is_named or any(values.tried(span_items, cell, None) == [] for cell in cells)


def _is_filled(source: Source, column: str) -> bool:
    return any(str(cell).strip() not in ("", "None", "[]", "()") for cell in source.cells(column))


def _has_strings(source: Source, column: str) -> bool:
    """Lists of tokens, or of tags by name or id."""
    lists = (values.tried(values.as_list, cell, None) for cell in source.cells(column))
    return any(isinstance(items[0], str | int) for items in lists if items)
