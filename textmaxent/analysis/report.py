"""One self-contained page on how a model did, and why it erred."""

import base64
import hashlib
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.charts import convergence_chart, reliability_chart
from textmaxent.analysis.explanation import Explanation, explain
from textmaxent.analysis.inspection import strongest_features
from textmaxent.analysis.metrics import confusion_counts, label_tallies
from textmaxent.analysis.outcomes import Outcomes
from textmaxent.analysis.rendering import render
from textmaxent.analysis.summary import training_summary
from textmaxent.analysis.wording import comparison_rows, score_rows, setup_rows, summary_rows
from textmaxent.base.examples import Examples
from textmaxent.base.files import replacing
from textmaxent.model.bundle import Model

_MOST_LABELS_IN_MATRIX = 160
_FEATURES_A_LABEL = 8
_MOST_ERRORS = 400


@dataclass(frozen=True)
class _Error:
    place: str
    wanted: int
    """A label's number; −1 where a multi-label example has none that was missed."""
    given: int
    should_be: str
    was_given: str
    explanation: Explanation


def write_report(
    path: str | os.PathLike[str],
    title: str,
    model: Model,
    examples: Examples,
    outcomes: Outcomes,
    scores: Mapping[str, Any],
    beam: int | None = None,
) -> None:
    labels = list(map(str, outcomes.labels))
    script = render("report.js")
    page = render(
        "report.html",
        title=title,
        labels=labels,
        numbers={label: number for number, label in enumerate(labels)},
        multi_label=outcomes.multi_label,
        scores=scores,
        score_rows=setup_rows(scores) + score_rows(scores),
        comparison_rows=comparison_rows(scores["comparison"]) if "comparison" in scores else [],
        training_rows=summary_rows(training_summary(model)),
        matrix=_matrix(outcomes),
        charts=[convergence_chart(model.record.objective_history), reliability_chart(outcomes)],
        strongest=strongest_features(model, _FEATURES_A_LABEL),
        errors=[_explained(model, examples, outcomes, beam, *error) for error in _worst_errors(outcomes)],
        n_errors=int((~outcomes.correct).sum()),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with replacing(path) as file:
        file.write(page.encode())


def _matrix(outcomes: Outcomes) -> dict[int, list[tuple[int, int, float]]]:
    """For each right label: every given label, with its count and its share of the row."""
    right, given, wanted = label_tallies(outcomes)
    used = np.flatnonzero(given + wanted)
    errors = (given + wanted - 2 * right)[used]
    shown = np.sort(used[np.argsort(-errors, kind="stable")[:_MOST_LABELS_IN_MATRIX]]).tolist()
    counts = confusion_counts(outcomes) + Counter({(at, at): int(right[at]) for at in shown})
    return {
        row: [(column, counts[row, column], counts[row, column] / max(wanted[row], 1)) for column in shown]
        for row in shown
    }


def _worst_errors(outcomes: Outcomes) -> list[tuple[int, int, int]]:
    """Events, each with its right and its given label, the most confident first.

    When there are too many, each pair of labels gets its turn, so that a filter or a cell has some to show.
    """
    events = np.flatnonzero(~outcomes.correct)
    if outcomes.multi_label:
        wanted, given, confidence = _multi_label_errors(outcomes, events)
    else:
        wanted, given = outcomes.gold[events], outcomes.predicted[events]
        confidence = outcomes.confidence[events]
    order = np.argsort(-confidence, kind="stable")
    ranked = list(zip(*(column[order].tolist() for column in (events, wanted, given)), strict=True))
    taken: Counter[tuple[int, ...]] = Counter()
    turns = []
    for rank, error in enumerate(ranked):
        turns.append(-1 if rank < _MOST_ERRORS // 4 else taken[error[1:]])
        taken[error[1:]] += 1
    return [ranked[at] for at in np.sort(np.argsort(turns, kind="stable")[:_MOST_ERRORS])]


def _multi_label_errors(outcomes: Outcomes, events: NDArray[np.int64]) -> tuple[NDArray[Any], ...]:
    """The label most surely missed and the one most surely given in error, or −1, and how sure that was."""
    gold, predicted = outcomes.gold[events], outcomes.predicted[events]
    shares = np.zeros(gold.shape)
    shares[:, : outcomes.probabilities.shape[1]] = outcomes.probabilities[events]
    missed, spurious = np.where(gold & ~predicted, 1 - shares, -1), np.where(predicted & ~gold, shares, -1)
    wanted, given = (np.where(sure.max(axis=1) >= 0, sure.argmax(axis=1), -1) for sure in (missed, spurious))
    return wanted, given, np.maximum(missed, spurious).max(axis=1)


def _explained(
    model: Model,
    examples: Examples,
    outcomes: Outcomes,
    beam: int | None,
    event: int,
    wanted: int,
    given: int,
) -> _Error:
    def names(answers: NDArray[Any]) -> str:
        numbers = np.flatnonzero(answers[event]) if outcomes.multi_label else [answers[event]]
        return ", ".join(str(outcomes.labels[number]) for number in numbers) or "no label"

    row = int(np.searchsorted(outcomes.bounds, event, side="right")) - 1
    token = int(event - outcomes.bounds[row]) if outcomes.is_tagged else None
    known = [model.labels[number] for number in (given, wanted) if 0 <= number < len(model.labels)]
    label, against, *_ = *known, None, None
    explanation = explain(model, examples.take([row]), token=token, label=label, against=against, beam=beam)
    place = f"Example {row + 1:,}" if token is None else f"Sentence {row + 1:,}, token {token}"
    return _Error(place, wanted, given, names(outcomes.gold), names(outcomes.predicted), explanation)
