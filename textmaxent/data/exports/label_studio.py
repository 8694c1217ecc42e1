"""Label Studio's exports: JSON, and the flat JSON-MIN, CSV and TSV.

In JSON a task's `data` is input, and its `annotations` hold the answers, with a question for each control of
the labelling interface. Predictions, drafts and skipped annotations are no answers. An annotation that is
marked as ground truth overrules the others.

The flat exports have a row for each annotation, newest first, in which data and answers stand side by side.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from textmaxent.base.errors import TextmaxentError, listing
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
from textmaxent.data.formats.jsonfiles import is_label_studio_task
from textmaxent.data.schema.columns import label_like_columns, text_columns
from textmaxent.data.schema.pairs import named_pair
from textmaxent.data.source import BATCH_ROWS, ReadOptions, Rows, Source

PATH_SEPARATOR = " / "
"""Between the levels of a taxonomy, as Label Studio shows them."""

_BOOKKEEPING = ("annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement", "history")
_ANSWER_KEYS = ("choices", "taxonomy", "rating", "labels")


def recognises(source: Source, options: ReadOptions) -> bool:
    if _is_nested(source):
        return True
    marks = _bookkeeping(source)
    has_marks = "annotation_id" in marks and ("annotator" in marks or "lead_time" in marks or _shaped(source))
    return options.reads_labels and bool(has_marks)


def read(source: Source, options: ReadOptions) -> Source:
    text = None
    if _is_nested(source):
        tasks, text = _nested_tasks(source, options)
        text = _choose_text(tasks[0].inputs, text)
    else:
        tasks = merge_records(_flat_tasks(source, options))
        for task in tasks:
            task.annotations.reverse()
    # Every control is shown for every task, so one that has no result was left empty.
    empty: dict[str, Answer] = {
        name: [] for task in tasks for one in task.annotations for name in one.answers
    }
    if not empty and options.schema:  # For a trained model, even a batch with no result at all is an answer.
        empty = {options.schema.label: []}
    for task in tasks:
        task.annotations[:] = [one._replace(answers={**empty, **one.answers}) for one in task.annotations]
    return export_source(source, options, "label-studio", tasks, text=text)


def _choose_text(data: Mapping[str, Any], target: str | None) -> str | None:
    """Return the key of the text. A control names the tag that shows it, which is usually called the same."""
    strings = [key for key, value in data.items() if isinstance(value, str)]
    return None if named_pair(strings) else target if target in data or len(strings) != 1 else strings[0]


def _is_nested(source: Source) -> bool:
    rows = source.sample
    return (
        rows is not None
        and "data" in source.columns
        and any(is_label_studio_task(rows.cells(row)) for row in range(len(rows)))
    )


def _nested_tasks(source: Source, options: ReadOptions) -> tuple[list[Task], str | None]:
    """Return the tasks, and the key of `data` that the controls refer to, if they agree on one."""
    tasks, targets, unread = [], set(), set()
    for place, record in records(source):
        if not isinstance(record.get("data"), Mapping):
            raise TextmaxentError(f"{place.where()} is not a task of Label Studio: it has no `data`.")
        given = _objects(record.get("annotations", record.get("completions")))
        given = [one for one in given if not (one.get("was_cancelled") or one.get("skipped"))]
        given = [one for one in given if one.get("ground_truth")] or given
        annotations = []
        for one in sorted(given, key=lambda one: str(one.get("updated_at") or one.get("created_at") or "")):
            by_control: dict[str, list[Any]] = {}
            for result in _objects(one.get("result")):
                if _answer(found := _objects([result.get("value")])) is None:
                    unread.add(str(result.get("type")))
                else:
                    by_control.setdefault(str(result.get("from_name", "label")).strip(), []).extend(found)
                    targets.add(str(result.get("to_name")))
            answers = {name: _answer(found) or [] for name, found in by_control.items()}
            annotations.append(Annotation(answers, one.get("completed_by")))
        inputs = {"id": record["id"]} if "id" in record else {}
        tasks.append(Task(place, inputs | dict(record["data"]), annotations))
    if unread and not targets and options.reads_labels and not options.chosen.label:
        raise TextmaxentError(
            f"The annotations of {source.name} are of the type {listing(sorted(unread))}. Only choices, "
            "taxonomies, ratings and labels on plain text can be read."
        )
    return tasks, targets.pop() if len(targets) == 1 else None


def _flat_tasks(source: Source, options: ReadOptions) -> Iterator[tuple[Hashable, Task]]:
    marks = _bookkeeping(source)
    asked = names.matches(options.chosen.label or "", source.columns)
    questions = asked or _flat_questions(_annotated(source, marks["annotation_id"]), list(marks.values()))
    texts = text_columns(source, [*questions, *marks.values()]) or names.find_usual(
        names.TEXTS, source.columns
    )
    for place, record in records(source):
        done = {mark: record.pop(column, "") for mark, column in marks.items()}
        found = {name: _answer(_flat_values(record.pop(name, ""))) for name in questions}
        answers = {name: answer for name, answer in found.items() if answer is not None}
        annotations = [Annotation(answers, done.get("annotator"))] if done["annotation_id"] != "" else []
        # An `id` of the data replaces the task's own, and need not be unique.
        key = str([record.get(name) for name in ("id", *texts)]) if "id" in record else place
        yield key, Task(place, record, annotations)


def _annotated(source: Source, ids: str) -> Source:
    """Return the source with only annotated rows, so that its sample shows what the answers look like."""
    rows = [record for _, record in records(source) if record.get(ids, "") != ""][:BATCH_ROWS]
    columns = tuple(dict.fromkeys([*source.columns, *(name for row in rows for name in row)]))
    cells = {name: [row.get(name) for row in rows] for name in columns}
    return replace(source, columns=columns, sample=Rows(cells, source.name, range(len(rows))))


def _flat_questions(source: Source, bookkeeping: list[str]) -> list[str]:
    """Return the columns that may be answers.

    A single choice is a plain string, so it cannot be told from the imported data by its looks. JSON-MIN
    puts the answers after `id`, but CSV sorts its columns, so there any column of labels could be one.
    """
    shaped, plain = _shaped(source), label_like_columns(source, bookkeeping)
    if source.format in ("json", "jsonl") and "id" in source.columns:
        later = source.columns[source.columns.index("id") :]
        plain = [column for column in plain if column in later] or ([] if shaped else plain)
    return list(dict.fromkeys(shaped + plain))


def _bookkeeping(source: Source) -> dict[str, str]:
    """Return the columns that a flat export adds, by their usual names."""
    columns = {names.fold(column).replace(" ", "_"): column for column in source.columns}
    return {mark: columns[mark] for mark in _BOOKKEEPING if mark in columns}


def _shaped(source: Source) -> list[str]:
    """Return the columns of a flat export in which some cell is an object that only a control writes."""

    def is_shaped(cell: Any) -> bool:
        return any(key in value for value in _written_objects(cell) for key in _ANSWER_KEYS)

    return [column for column in source.columns if any(map(is_shaped, source.cells(column)))]


def _written_objects(cell: Any) -> list[Any]:
    return _objects(values.convert_or(values.as_list, cell, None) or [values.parse_literal(cell)])


def _flat_values(cell: Any) -> list[Any]:
    """Return the values that a flat cell stands for. A bare text is one choice, and a bare list one path."""
    if cell in ("", "[]", []):
        return []
    return _written_objects(cell) or [{"choices": [values.convert_or(values.as_list, cell, None) or cell]}]


def _answer(found: list[Any]) -> Answer | None:
    """Return the answer in the values of one control's results, or None if their type is not read."""
    if spans := [value for value in found if "labels" in value and "start" in value]:
        return Spans(spans)
    # A value with a `start` is about one span, and not about the whole text.
    whole = [
        value[key] for value in found for key in _ANSWER_KEYS[:3] if key in value and "start" not in value
    ]
    items = [item for value in whole for item in (value if isinstance(value, list) else [value])]
    paths = [PATH_SEPARATOR.join(map(str, item)) if isinstance(item, list) else str(item) for item in items]
    # Choosing a level of a taxonomy together with one below it means the lower one.
    lowest = [path for path in paths if not any(other.startswith(path + PATH_SEPARATOR) for other in paths)]
    return list(dict.fromkeys(lowest)) if whole else None


def _objects(items: Any) -> list[Any]:
    return [item for item in items if isinstance(item, Mapping)] if isinstance(items, list) else []
