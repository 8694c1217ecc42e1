"""Recognises rows that hold a whole text and labelled character offsets, in an ordinary table."""

from dataclasses import replace
from itertools import repeat

from textmaxent.base.errors import flag
from textmaxent.data import names, values
from textmaxent.data.offsets import holds_spans, parse_spans, span_items
from textmaxent.data.refusals import either, refusal
from textmaxent.data.schema.columns import text_columns
from textmaxent.data.source import ReadOptions, Source
from textmaxent.data.tagsets import tag_type_of
from textmaxent.sequence.spans import UNNAMED, find_spans


def as_span_rows(source: Source, options: ReadOptions) -> Source | None:
    """The source with its `span_columns` set. None if it has no spans, or if other labels are to be read."""
    given = [column for column in source.columns if not names.is_finding(column)]
    spans = [column for column in given if _is_span_column(source, column, options)]
    if not spans:
        return None
    tokens = [column for column in source.columns if names.is_usual(column, names.TOKENS)]
    others = [column for column in given if column not in spans and _is_filled(source, column)]
    has_tokens = any(_holds_flat_lists(source, column) for column in tokens)
    if asked := options.chosen.label:
        by_position = {str(at): column for at, column in enumerate(source.columns, 1)}
        if not names.matches(by_position.get(asked, asked), spans):
            return None
    elif has_tokens and "tags" in source.columns and {"offsets", "ents", "spans"} & set(source.columns):
        spans = _without_predicted_spans(source, spans)
    elif has_tokens and any(_holds_flat_lists(source, one) for one in others if one not in tokens):
        return None  # The tokens have tags, which are read in preference to the spans.
    elif _is_for_classifier(source, options, spans, others):
        return None
    texts = names.find_usual(names.TEXTS, others) or text_columns(source, [*spans, *tokens])
    is_predicting = options.schema is not None and not options.labelled
    if not spans or (has_tokens and (is_predicting or not texts)):
        return None
    # The offsets count characters, so the tokens that an annotation tool showed are not read.
    return replace(
        source,
        task="tag",
        columns=tuple(column for column in source.columns if column not in tokens or not texts),
        span_columns=tuple(spans),
        text_columns=tuple(texts) if len(texts) == 1 else (),
    )


def _is_span_column(source: Source, column: str, options: ReadOptions) -> bool:
    """Whether some cell holds spans. If the first texts have none, a tagger goes by the column's name."""
    cells, is_named = source.cells(column), names.is_usual(column, names.SPANS[:1])
    if any(holds_spans(cell, may_have_ids=is_named) for cell in cells):
        return True
    is_wanted = names.is_usual(column, names.SPANS) or names.matches(column, options.chosen.names)
    if options.known_task != "tag" or not is_wanted or _is_filled(source, column):
        return False
    return is_named or any(values.convert_or(span_items, cell, None) == [] for cell in cells)


def _is_for_classifier(source: Source, options: ReadOptions, spans: list[str], others: list[str]) -> bool:
    """Whether to read a label beside the spans. One named like `intent` could mean either task."""
    labels = names.find_usual(names.LABELS + names.EXPORTED_LABELS, others)
    if not labels or options.known_task == "tag":
        return False
    if options.known_task == "classify" or names.is_usual(labels[0], names.PLAIN_LABELS):
        return True
    raise refusal(
        source,
        f"{source.name} has both a label and spans for each text. Give "
        f"{flag('label-column', labels[0])} for a classifier, or "
        f"{either(flag('label-column', one) for one in spans)} for a tagger.",
    )


def _without_predicted_spans(source: Source, spans: list[str]) -> list[str]:
    """In the output of `tag`, a column `spans` after `tags` only repeats the tags, so it is left out."""
    if "spans" not in source.columns[source.columns.index("tags") :]:
        return spans
    others = [column for column in spans if column != "spans"]
    offsets = source.cells("offsets") or repeat(None)
    if not others and any(map(_was_edited, source.cells("tags"), source.cells("spans"), offsets)):
        readings = either(flag("label-column", column) for column in ("spans", "tags"))
        raise refusal(source, f"The spans and the tags of {source.name} differ. Give {readings}")
    return others


def _was_edited(tags_cell: object, spans_cell: object, offsets_cell: object) -> bool:
    """Whether a row's spans are no longer those that its tags give. Only raw text has offsets to compare."""
    tags = values.convert_or(values.tags, tags_cell, list[str]())
    if tag_type_of(tags) == "pos" or "_" in tags:
        return False
    written, tagged = values.convert_or(parse_spans, spans_cell, None) or [], find_spans(tags)
    if [span.label for span in written] != [span.kind or UNNAMED for span in tagged]:
        return True
    offsets = values.convert_or(values.as_list, offsets_cell, None) or []
    if len(offsets) != len(tags) or not all(isinstance(pair, list) and len(pair) == 2 for pair in offsets):
        return False
    return [span[:2] for span in written] != [
        (offsets[start][0], offsets[end - 1][1]) for _, start, end in tagged
    ]


def _is_filled(source: Source, column: str) -> bool:
    return any(str(cell).strip() not in ("", "None", "[]", "()") for cell in source.cells(column))


def _holds_flat_lists(source: Source, column: str) -> bool:
    """Whether the column holds lists of strings or ids, as tokens and tags are."""
    lists = (values.convert_or(values.as_list, cell, None) for cell in source.cells(column))
    return any(isinstance(items[0], str | int) for items in lists if items)
