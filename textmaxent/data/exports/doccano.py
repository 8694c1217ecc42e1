"""doccano's exports, for classification, spans, and intents with slots.

The answers are lists under `label`, or under `cats` and `entities`. CSV joins several labels with `#`. All
other keys are input. Each annotator gets a file, and records with the same id and text are one task.

doccano writes an empty list both for a text that has no label and for one that nobody opened. It shows the
texts in order, so a long run of empty lists at the end counts as unopened.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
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
from textmaxent.data.offsets import holds_spans
from textmaxent.data.source import ReadOptions, Source

_MIN_UNOPENED_RUN = 10
_BOOKKEEPING = ("Comments", "comments", "annotation_approver", "annotations", "relations", "meta")


def recognises(source: Source, options: ReadOptions) -> bool:
    columns, questions, text = source.columns, _questions(source), _text_column(source)
    if not (options.reads_labels and "id" in columns and text):
        return False
    if "annotation_approver" in columns:
        return True
    if source.format in ("csv", "tsv", "excel"):
        return "label" in columns and (text == "data" or "Comments" in columns)
    cells = [cell for name in questions for cell in source.cells(name)]
    if not (cells and all(isinstance(cell, list) for cell in cells)):
        return False
    if "Comments" in columns:
        return True
    # Before version 1.8 there is no mark but the order of the keys and the shape of the answers.
    is_in_order = source.format in ("json", "jsonl") and columns[:2] == ("id", text)
    has_shape = all(holds_spans(cell) or isinstance(cell[0], str) for cell in cells if cell)
    return is_in_order and has_shape and not {"tokens", "answer"} & set(columns)


def read(source: Source, options: ReadOptions) -> Source:
    tasks = merge_records(_tasks(source, splits=options.chosen.label_separator is None))
    for task in tasks:  # An annotator's file has every text, whether or not they opened it.
        task.annotations[:] = list(filter(_is_filled, task.annotations)) or task.annotations[:1]
    filled = [at for at, task in enumerate(tasks, 1) if _is_filled(task.annotations[0])]
    n_opened = filled[-1] if filled else 0
    if (
        len(tasks) - n_opened >= _MIN_UNOPENED_RUN
        and "Comments" in source.columns
        and not options.chosen.multi_label
    ):
        tasks[n_opened:] = [task._replace(annotations=[]) for task in tasks[n_opened:]]
    export = export_source(source, options, "doccano", tasks, text=_text_column(source))
    ends = [0, *filled, sum(bool(task.annotations) for task in tasks) + 1]
    longest, start = max((end - start - 1, start) for start, end in pairwise(ends))
    for question in export.answers or () if longest >= _MIN_UNOPENED_RUN else ():
        if any(isinstance(cell, list) for cell in export.cells(question)):
            note = (
                f"{longest:,} texts in a row have an empty list, from {tasks[start].place.where()}. They "
                "are read as having no label or span. If nobody opened them, export only the approved "
                "texts."
            )
            export = replace(export, notes={**export.notes, question: [*export.notes[question], note]})
    return export


def _text_column(source: Source) -> str | None:
    """Until version 1.6 the text was under `data`."""
    is_old = source.columns[:2] == ("id", "data") and not names.find_usual(names.TEXTS[:2], source.columns)
    return "text" if "text" in source.columns else "data" if is_old else None


def _questions(source: Source) -> list[str]:
    """In a project with relations or intents, a `label` is only imported data."""
    columns = set(source.columns)
    if "entities" in columns and columns & {"relations", "cats"}:
        return [name for name in ("cats", "entities") if name in columns]
    return (
        ["label"]
        if "label" in columns
        else ["labels"]
        if {"labels", "annotation_approver"} <= columns
        else []
    )


def _tasks(source: Source, *, splits: bool) -> Iterator[tuple[Hashable, Task]]:
    questions = _questions(source)
    for place, record in records(source):
        annotations = _annotations_by_user(record.get("annotations")) if not questions else []
        answers = {name: _answer(record.pop(name, []), splits=splits) for name in questions}
        meta = record["meta"] if isinstance(record.get("meta"), Mapping) else {}
        inputs = {
            name: cell for name, cell in {**record, **meta, **record}.items() if name not in _BOOKKEEPING
        }
        key = str([record.get(name) for name in ("id", "text", "data")])
        yield key, Task(place, inputs, annotations or [Annotation(answers or {"label": []}, place)])


def _annotations_by_user(items: Any) -> list[Annotation]:
    """Until version 1.2, one list had the labels of all users. It gives their ids, and not their names."""
    by_user: dict[str, list[Any]] = {}
    for item in items if isinstance(items, list) else ():
        if isinstance(item, Mapping):
            by_user.setdefault(str(item.get("user")), []).append(
                item if "start_offset" in item else item.get("label")
            )
    return [Annotation({"label": _answer(own, splits=False)}, user) for user, own in by_user.items()]


def _answer(cell: Any, *, splits: bool) -> Answer:
    items = values.convert_or(values.as_list, cell, None)
    if items is None:
        parts = str(cell).split("#")  # A label such as C# leaves an empty part, and stays whole.
        items = parts if splits and all(parts) and parts == sorted(parts) else [cell] if cell != "" else []
    if any(isinstance(item, list | tuple | Mapping) for item in items):
        return Spans(items)
    return list(dict.fromkeys(items))


def _is_filled(annotation: Annotation) -> bool:
    return any(annotation.answers.values())
