"""Turns an export's tasks into a `Source` with a row for each task, and a column for each question.

A task is one text to annotate. It may have several annotations, each of which answers some questions, such as
"sentiment" or "entities". Where annotations differ, the majority wins. Only a person's latest answer
counts, and after a tie the answer is unknown.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from textmaxent.base.errors import flag
from textmaxent.base.examples import Place
from textmaxent.data import names, values
from textmaxent.data.formats.records import record_batches
from textmaxent.data.offsets import UNKNOWN, parse_spans
from textmaxent.data.source import NO_CHOICE, ReadOptions, Rows, Source


class Spans(NamedTuple):
    items: list[Any]
    """In any of the shapes that `offsets.py` reads."""
    is_complete: bool = True
    """False if the annotator judged only these spans, and not the rest of the text."""


Choices = list[Any]
"""The labels that were chosen. An empty list is also an empty answer to a question of spans."""
Verdicts = dict[Any, bool]
"""A yes or a no for some labels. The others are unknown."""
Answer = Choices | Verdicts | Spans


class Annotation(NamedTuple):
    answers: Mapping[str, Answer]
    annotator: Any = None


class Task(NamedTuple):
    place: Place
    inputs: dict[str, Any]
    annotations: list[Annotation]
    """The oldest comes first. A task that was skipped or never opened has none."""


_Votes = list[tuple[Any, Any]]
"""Pairs of an annotator and an answer."""


def records(source: Source) -> Iterator[tuple[Place, dict[str, Any]]]:
    """Yield each row as a dictionary, without the keys that it lacks."""
    for rows in source.read():
        for row, place in enumerate(rows.places):
            yield place, {name: cells[row] for name, cells in rows.columns.items() if cells[row] is not None}


def merge_records(keyed: Iterable[tuple[Hashable, Task]]) -> list[Task]:
    """Join the tasks that have the same key, for tools that write a record for each annotation."""
    tasks: dict[Hashable, Task] = {}
    for key, task in keyed:
        if tasks.setdefault(key, task) is not task:
            tasks[key].annotations.extend(task.annotations)
    return list(tasks.values())


def export_source(
    source: Source,
    options: ReadOptions,
    tool: str,
    tasks: Sequence[Task],
    *,
    text: str | None = None,
    on_request: Collection[str] = (),
) -> Source:
    """Return the tasks as a source. Questions `on_request` are read if asked for, or if no other fits."""
    votes: dict[str, list[_Votes]] = {}
    for row, task in enumerate(tasks):
        for answers, annotator in task.annotations:
            for question, answer in answers.items():
                if question not in votes:
                    votes[question] = [[] for _ in tasks]
                votes[question][row].append((annotator, answer))
    places = [task.place for task in tasks]
    questions = {name: _Question(own, places, options) for name, own in votes.items()}
    candidates = _choose_questions(questions, options, on_request)
    spans = tuple(name for name in candidates if questions[name].has_spans)
    is_tagged = bool(spans) and len(spans) == len(candidates)

    inputs = dict.fromkeys(name for task in tasks for name in task.inputs)
    renamed = names.renamed_inputs(inputs, questions)

    def record(row: int) -> dict[str, Any]:
        answers = {name: question.cells[row] for name, question in questions.items()}
        return {new: tasks[row].inputs.get(old) for old, new in renamed.items()} | answers

    def read() -> Iterator[Rows]:
        for (origin, unit), rows in groupby(
            range(len(tasks)), lambda row: (places[row].origin, places[row].unit)
        ):
            yield from record_batches(origin, ((places[row].number, record(row)) for row in rows), unit)

    return replace(
        source,
        columns=(*renamed.values(), *questions),
        read=read,
        format=tool,
        task="tag" if is_tagged else "classify",
        text_columns=(renamed[text],) if text in renamed else (),
        states_layout=True,
        span_columns=spans if is_tagged else (),
        answers=candidates,
        notes={name: question.notes for name, question in questions.items()},
        parts=(),
        once=False,
    ).with_sample()


def _choose_questions(
    questions: Mapping[str, "_Question"], options: ReadOptions, on_request: Collection[str]
) -> tuple[str, ...]:
    """Return the questions that could be meant. A rule is skipped if no question passes it."""
    if options.chosen.label:
        return tuple(names.matches(options.chosen.label, list(questions)))
    task, trained_on = options.known_task, options.schema and options.schema.label
    found = list(questions)
    for rule in (
        lambda name: task is None or questions[name].has_spans == (task == "tag"),
        lambda name: questions[name].is_answered,
        lambda name: name == trained_on,
        lambda name: name not in on_request,
    ):
        found = list(filter(rule, found)) or found
    return tuple(found)


class _Question:
    """One question's merged answers: a cell for each task, which is None if the answer is unknown."""

    def __init__(self, votes: list[_Votes], places: list[Place], options: ReadOptions) -> None:
        answers = [answer for own in votes for _, answer in own]
        self.is_answered = any(one.items if isinstance(one, Spans) else one for one in answers)
        self.has_spans = any(isinstance(one, Spans) for one in answers) or (
            options.known_task == "tag" and not self.is_answered
        )
        self.notes: list[str] = []
        self._places, self._is_forced = places, options.chosen.multi_label
        self._disputed: dict[int, bool] = {}
        """For each task on which the annotators disagree, whether some vote was tied."""
        self.cells: list[Any]
        if self.has_spans:
            self.cells = [self._spans(row, own) if own else None for row, own in enumerate(votes)]
        elif any(isinstance(one, dict) for one in answers):
            self.cells = self._from_verdicts([self._verdicts(*task) for task in enumerate(votes)])
        elif self._is_forced or any(len(one) > 1 for one in answers):
            self.cells = [self._labels(row, own) if own else None for row, own in enumerate(votes)]
        else:
            self.cells = [self._label(row, own) if own else None for row, own in enumerate(votes)]
            if len({cell for cell in self.cells if cell}) == 1 and NO_CHOICE in self.cells:
                self.notes.append(
                    "Only one label was ever chosen. If choosing nothing means no, give "
                    f"{flag('multi-label')}."
                )
        if self._disputed:
            n_tied = sum(self._disputed.values())
            tied = f", and in {n_tied:,} a tie leaves the answer unknown" if n_tied else ""
            self.notes.append(
                f"Annotators disagree on {len(self._disputed):,} of {len(votes):,} texts. The majority "
                f"decides{tied}. The first is at {places[min(self._disputed)].where()}."
            )

    def _majority(self, row: int, votes: _Votes) -> Any:
        """Return the commonest answer, or None after a tie. Each unnamed annotation is one vote."""
        latest = {at if who is None else str(who): answer for at, (who, answer) in enumerate(votes)}
        (best, most), *others = Counter(latest.values()).most_common()
        best = None if others and others[0][1] == most else best
        if others:
            self._disputed[row] = self._disputed.get(row, False) or best is None
        return best

    def _each_majority(self, row: int, votes: _Votes) -> dict[Any, bool | None]:
        """Vote on each item that any of the answers lists."""
        items = dict.fromkeys(item for _, answer in votes for item in answer)
        return {item: self._majority(row, [(who, item in answer) for who, answer in votes]) for item in items}

    def _label(self, row: int, votes: _Votes) -> Any:
        chosen = [(who, answer[0]) for who, answer in votes if answer]
        return self._majority(row, chosen) if chosen else NO_CHOICE

    def _labels(self, row: int, votes: _Votes) -> list[Any] | None:
        found = self._each_majority(row, votes)
        return None if None in found.values() else [label for label, applies in found.items() if applies]

    def _spans(self, row: int, votes: _Votes) -> list[Any]:
        votes = [(who, answer or Spans([])) for who, answer in votes]
        complete = [(who, answer.items) for who, answer in votes if answer.is_complete]
        if len(complete) < 2:
            return complete[0][1] if complete else [item for _, answer in votes for item in answer.items]
        parsed = values.convert_cells(
            (items for _, items in complete),
            parse_spans,
            lambda _: f"{self._places[row].where()}: an annotation",
        )
        by_offsets = [{span[:3]: span for span in spans} for spans in parsed]
        spans = {key: span for own in by_offsets for key, span in own.items()}
        found = self._each_majority(
            row, [(who, own) for (who, _), own in zip(complete, by_offsets, strict=True)]
        )
        return [
            {
                "start": start,
                "end": end,
                "label": label if is_kept else UNKNOWN,
                "text": spans[start, end, label].text,
            }
            for (start, end, label), is_kept in found.items()
            if is_kept is not False
        ]

    def _verdicts(self, row: int, votes: _Votes) -> Verdicts:
        labels = dict.fromkeys(label for _, answer in votes for label in answer)
        found = {
            label: self._majority(row, [(who, answer[label]) for who, answer in votes if label in answer])
            for label in labels
        }
        return {label: verdict for label, verdict in found.items() if verdict is not None}

    def _from_verdicts(self, verdicts: list[Verdicts]) -> list[Any]:
        """Yes-or-no answers give two classes, one label for each text, or a list of labels."""
        labels = list(dict.fromkeys(label for own in verdicts for label in own))
        if len(labels) == 1 and not self._is_forced:
            (label,) = labels
            return [(str(label) if own[label] else f"not {label}") if own else None for own in verdicts]
        accepted = [[label for label, applies in own.items() if applies] for own in verdicts]
        is_complete = [len(own) == len(labels) for own in verdicts]
        pairs = list(zip(accepted, is_complete, strict=True))
        if self._is_forced:
            return [yes if own else None for yes, own in zip(accepted, verdicts, strict=True)]
        cells: list[Any]
        if any(len(yes) > 1 or (is_whole and not yes) for yes, is_whole in pairs):
            cells = [yes if is_whole else None for yes, is_whole in pairs]
        else:
            cells = [yes[0] if yes else None for yes in accepted]
        if partial := [row for row, own in enumerate(verdicts) if own and cells[row] is None]:
            missing = next(label for label in labels if label not in verdicts[partial[0]])
            self.notes.append(
                f"{len(partial):,} of {len(cells):,} texts lack an answer for some label, such as "
                f"{missing!r} at {self._places[partial[0]].where()}. A missing answer is unknown, so they "
                f"are left out. To read it as a no, give {flag('multi-label')}."
            )
        return cells
