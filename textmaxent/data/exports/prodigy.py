"""Prodigy's `db-out`: a record for each question that an annotator was asked about a text.

Records with the same text are one task. `answer` says what the annotator did:

    the record has      accept                          reject
    `accept`            the options that were chosen    no answer
    `label`             the label applies               the label does not apply
    `spans`             all the spans of the text       no answer

`ignore` is never an answer. The view `ner` asks about one span, so accepting it says nothing of the others.
"""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from textmaxent.data import names, values
from textmaxent.data.exports.tasks import (
    Annotation,
    Answer,
    Spans,
    Task,
    export_source,
    merge_records,
    records,
)
from textmaxent.data.offsets import UNKNOWN, span_items, span_parts
from textmaxent.data.source import ReadOptions, Source

_ANSWERS = {"accept", "reject", "ignore"}
_BOOKKEEPING = ("answer", "accept", "options", "spans", "tokens", "config", "meta", "versions", "sessions")
_REVIEWER = "\0review"
_SPAN_VIEWS = ("ner", "ner_manual", "spans_manual", "pos_manual", "relations")


def recognises(source: Source, options: ReadOptions) -> bool:
    if not options.reads_labels or names.matches(options.chosen.label or "", ["answer"]):
        return False
    if "input_spans" in source.columns or (
        "input_label" in source.columns and "accept" not in source.columns
    ):
        return False  # `tag` or `predict` has put its own answers in the place of the annotators'.
    if {"_input_hash", "_task_hash", "_view_id"} & set(source.columns):
        return True
    answers = {str(cell).strip().lower() for cell in source.cells("answer") if cell is not None} - {""}
    has_question = {"accept", "spans"} & set(source.columns) or _label_column(source, options)
    return bool(answers and answers <= _ANSWERS and has_question)


def read(source: Source, options: ReadOptions) -> Source:
    offers = {str(record["options"]) for _, record in records(source) if "options" in record}
    tasks = merge_records(_tasks(source, _label_column(source, options), options_vary=len(offers) > 1))
    for task in tasks:
        reviews = [one for one in task.annotations if one.annotator == _REVIEWER]
        task.annotations[:] = reviews or _join_passes(task.annotations)
    return export_source(source, options, "prodigy", tasks, text="text")


def _label_column(source: Source, options: ReadOptions) -> str | None:
    asked = names.matches(options.chosen.label or "", source.columns)
    found = [name for name in asked if name not in _BOOKKEEPING] or names.find_usual(
        names.LABELS, source.columns
    )
    return found[0] if found else None


def _tasks(source: Source, label: str | None, *, options_vary: bool) -> Iterator[tuple[Hashable, Task]]:
    for place, record in records(source):
        answers = _answers(record, label)
        if (
            options_vary and "accept" in answers
        ):  # Each choice then speaks only of the options that it offered.
            offered = [
                _label(one.get("id")) for one in _items(record.get("options")) if isinstance(one, Mapping)
            ]
            answers["accept"] = {one: one in answers["accept"] for one in (*offered, *answers["accept"])}
        is_review = record.get("_view_id") == "review" or "versions" in record
        annotator = _REVIEWER if is_review else record.get("_annotator_id", record.get("_session_id"))
        meta = record["meta"] if isinstance(record.get("meta"), Mapping) else {}
        inputs = {
            name: cell
            for name, cell in {**record, **meta, **record}.items()
            if not (name.startswith("_") or name in _BOOKKEEPING or name in answers)
        }
        # The hash may cover only `text`, and a task can have other texts too.
        texts = {cell for cell in inputs.values() if isinstance(cell, str) and " " in cell}
        key = str(record.get("_input_hash", "")), str(record.get("text", place)), frozenset(texts)
        yield key, Task(place, inputs, [Annotation(answers, annotator)] if answers else [])


def _join_passes(annotations: list[Annotation]) -> list[Annotation]:
    """Join one person's passes over a text if they marked different types of span, as in PER and then LOC."""

    def types(spans: Spans) -> set[str]:
        return {str(parts[2]) for parts in map(span_parts, spans.items) if parts}

    earlier: dict[Any, Spans] = {}
    joined = []
    for answers, annotator in annotations:
        if isinstance(spans := answers.get("spans"), Spans) and spans.is_complete:
            if (old := earlier.get(annotator)) and annotator and types(old).isdisjoint(types(spans)):
                spans = Spans(old.items + spans.items)
            earlier[annotator], answers = spans, {**answers, "spans": spans}
        joined.append(Annotation(answers, annotator))
    return joined


def _answers(record: dict[str, Any], label: str | None) -> dict[str, Answer]:
    verdict = str(record.get("answer")).strip().lower()
    if verdict not in ("accept", "reject"):
        return {}
    view = record.get("view_id", record.get("_view_id"))  # A review keeps the first view in `view_id`.
    is_open_view = view in (None, "blocks", "review")
    answers: dict[str, Answer] = {}
    if "accept" in record or "options" in record:
        if verdict == "accept":
            answers["accept"] = list(map(_label, _items(record.get("accept"))))
    elif label and record.get(label, "") != "" and (is_open_view or view == "classification"):
        answers[label] = dict.fromkeys(map(_label, _items(record[label])), verdict == "accept")
    # A text with no spans may lack the key.
    asks_for_spans = view in (*_SPAN_VIEWS, "blocks") or (is_open_view and ("spans" in record or not answers))
    if verdict == "accept" and asks_for_spans:
        items = values.convert_or(span_items, record.get("spans"), None) or _items(record.get("spans"))
        items = [
            one for one in items if not isinstance(one, Mapping) or one.get("answer", verdict) == verdict
        ]
        unseen = [(0, len(str(record.get("text", ""))), UNKNOWN)] if view == "ner" else []
        answers["spans"] = Spans(items + unseen, is_complete=not unseen)
    return answers


def _items(cell: Any) -> list[Any]:
    items = values.convert_or(values.as_list, cell, None)
    return items if items is not None else [] if cell in (None, "") else [cell]


def _label(item: Any) -> Any:
    return item if isinstance(item, str | int) else str(item)
