"""One self-contained page on how a model did, and why it erred."""

import base64
import hashlib
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.explanation import Explanation, explain
from textmaxent.analysis.inspection import strongest_features
from textmaxent.analysis.metrics import (
    calibration_curve,
    calibration_pairs,
    confusion_counts,
    label_counts,
)
from textmaxent.analysis.predictions import Evaluated, Predictions, found_spans, sentence_spans
from textmaxent.analysis.rendering import render
from textmaxent.analysis.span_report import shown_span_errors
from textmaxent.analysis.summary import (
    answer_text,
    changed_answer_table,
    comparison_rows,
    kept_table,
    label_change_table,
    precision_table,
    score_rows,
    setup_rows,
    summary_rows,
    training_summary,
    unseen_fate,
)
from textmaxent.base.files import replacing
from textmaxent.base.keys import Floats
from textmaxent.base.progress import counting
from textmaxent.base.slices import row_slices
from textmaxent.model.labels import label_numbers
from textmaxent.model.model import Model

_MOST_LABELS_IN_MATRIX = 160
_FEATURES_A_LABEL = 8
_MOST_ERRORS = 400
_MOST_POINTS = 200
_TICKS = np.linspace(0, 1, 5).tolist()


@dataclass(frozen=True)
class Page:
    path: str | os.PathLike[str]
    title: str


@dataclass(frozen=True)
class _Error:
    place: str
    gold: int
    """A label's number; −1 where a multi-label example has none that was missed."""
    predicted: int
    gold_names: str
    predicted_names: str
    explanation: Explanation


class _Point(NamedTuple):
    x: float
    y: float
    radius: float
    note: str


@dataclass(frozen=True)
class _Chart:
    """A curve, with its points and ticks in the unit square."""

    title: str
    x_name: str
    y_name: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    points: list[_Point]
    has_diagonal: bool = False


def write_report(
    page: Page,
    scores: Mapping[str, Any],
    evaluated: Evaluated,
    *,
    beam: int | None = None,
    makers: Sequence[Model] | None = None,
) -> None:
    """If several models gave the answers, `makers` has that of each example."""
    model, predictions = evaluated.model, evaluated.predictions
    labels = list(map(str, predictions.labels))
    script = render("report.js")
    charts = [
        _convergence_chart(model.record.objective_history),
        _reliability_chart("Reliability", *calibration_pairs(predictions.scorable)),
    ]
    spans = sentence_spans(predictions, scores.get("span_mode") == "strict")
    if spans and scores["span_ece"] is not None:
        charts.append(_reliability_chart("Reliability of spans", *found_spans(predictions, spans)[1:]))
    if curve := scores.get("precision_coverage"):
        is_classifier = not (predictions.is_tagged or predictions.multi_label)
        charts.append(_precision_chart(curve, "coverage" if is_classifier else "recall"))
    worst, errors = _worst_errors(predictions), []
    with counting("explaining errors", len(worst)) as report:
        for event, gold, predicted in worst:
            maker = makers[predictions.position(event)[0]] if makers else model
            errors.append(_explained(maker, evaluated, beam, event, gold, predicted))
            report(len(errors))
    matrix, listed = _confusion_matrix(predictions.scorable), None
    if len(model.labels) > _MOST_LABELS_IN_MATRIX:
        numbers = label_numbers(model.labels, [predictions.labels[number] for number in matrix])
        listed = [model.labels[number] for number in numbers if number >= 0]
    html = render(
        "report.html",
        title=page.title,
        labels=labels,
        numbers={label: number for number, label in enumerate(labels)},
        multi_label=predictions.multi_label,
        scores=scores,
        score_rows=setup_rows(scores) + score_rows(scores),
        unseen_fate=unseen_fate(scores),
        precision_table=precision_table(curve) if curve else None,
        kept_table=kept_table(scores),
        comparisons=[_shown_comparison(one) for one in scores.get("comparisons", ())],
        training_rows=summary_rows(training_summary(model)),
        matrix=matrix,
        charts=charts,
        span_errors=shown_span_errors(evaluated, spans) if spans else {},
        strongest=strongest_features(model, _FEATURES_A_LABEL, listed),
        lists_all_labels=listed is None,
        errors=errors,
        n_errors=int((~predictions.scorable.correct).sum()),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with replacing(page.path) as file:
        file.write(html.encode())


def _shown_comparison(comparison: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "title": f"Against {comparison['other_name']}",
        "facts": comparison_rows(comparison),
        "labels": label_change_table(comparison),
        "answers": [
            (kind, len(comparison[kind]), changed_answer_table(comparison, kind, _MOST_ERRORS))
            for kind in ("broken", "mended")
        ],
    }


def _confusion_matrix(predictions: Predictions) -> dict[int, list[tuple[int, int, float]]]:
    """For each gold label: every predicted label, with its count and its share of the row."""
    true_positives, predicted, support = label_counts(predictions)
    used = np.flatnonzero(predicted + support)
    errors = (predicted + support - 2 * true_positives)[used]
    shown = np.sort(used[np.argsort(-errors, kind="stable")[:_MOST_LABELS_IN_MATRIX]]).tolist()
    counts = confusion_counts(predictions) + Counter({(at, at): int(true_positives[at]) for at in shown})
    return {
        row: [(column, counts[row, column], counts[row, column] / max(support[row], 1)) for column in shown]
        for row in shown
    }


def _convergence_chart(history: Sequence[float]) -> _Chart:
    last = max(len(history) - 1, 1)
    low, span = min(history), max(history) - min(history) or 1.0
    digits = int(np.clip(2 - np.log10(span), 0, 6))

    def iterations(most: int) -> list[int]:
        return np.unique(np.linspace(0, len(history) - 1, most).round().astype(int)).tolist()

    return _Chart(
        "Convergence",
        "iteration",
        "objective",
        [(at / last, str(at + 1)) for at in iterations(len(_TICKS))],
        [(share, f"{low + share * span:,.{digits}f}") for share in _TICKS],
        [
            _Point(at / last, (history[at] - low) / span, 2, f"iteration {at + 1}: {history[at]:,.4f}")
            for at in iterations(_MOST_POINTS)
        ],
    )


def _reliability_chart(title: str, probabilities: Floats, is_gold: NDArray[np.bool_]) -> _Chart:
    confidence, accuracy, sizes = (column.tolist() for column in calibration_curve(probabilities, is_gold))
    ticks = [(share, f"{share:g}") for share in _TICKS]
    points = [
        _Point(x, y, 2 + 6 * (size / max(sizes)) ** 0.5, f"{size:,} answers at {x:.3f}: {y:.3f} came true")
        for x, y, size in zip(confidence, accuracy, sizes, strict=True)
    ]
    return _Chart(title, "probability given", "share that came true", ticks, ticks, points, True)


def _precision_chart(curve: Sequence[Mapping[str, float]], across: str) -> _Chart:
    low = min(np.floor(5 * min(row["precision"] for row in curve)) / 5, 0.8)
    points = [
        _Point(
            row[across],
            (row["precision"] - low) / (1 - low),
            3,
            f"from {row['min_probability']:g}: precision {row['precision']:.3f}, {across} {row[across]:.3f}",
        )
        for row in curve
    ]
    x_ticks = [(share, f"{share:g}") for share in _TICKS]
    y_ticks = [(share, f"{low + share * (1 - low):.2f}") for share in _TICKS]
    return _Chart(f"Precision against {across}", across, "precision", x_ticks, y_ticks, points)


def _worst_errors(predictions: Predictions) -> list[tuple[int, int, int]]:
    """Events, each with its gold and its predicted label, the most confident first.

    When there are too many, each pair of labels gets its turn, so that a filter or a cell has some to show.
    """
    events = np.flatnonzero(~predictions.correct & predictions.has_gold)
    if predictions.multi_label:
        parts = (events[rows] for rows in row_slices(len(events), len(predictions.labels)))
        found = (_multi_label_errors(predictions, part) for part in parts)
        gold, predicted, confidence = map(np.concatenate, zip(*found, strict=True))
    else:
        gold, predicted = predictions.gold[events], predictions.predicted[events]
        confidence = predictions.confidence[events]
    order = np.argsort(-confidence, kind="stable")
    ranked = list(zip(*(column[order].tolist() for column in (events, gold, predicted)), strict=True))
    taken: Counter[tuple[int, ...]] = Counter()
    turns = []
    for rank, error in enumerate(ranked):
        turns.append(-1 if rank < _MOST_ERRORS // 4 else taken[error[1:]])
        taken[error[1:]] += 1
    return [ranked[at] for at in np.sort(np.argsort(turns, kind="stable")[:_MOST_ERRORS])]


def _multi_label_errors(predictions: Predictions, events: NDArray[np.int64]) -> tuple[NDArray[Any], ...]:
    """The surest false negative and the surest false positive, or −1, and how sure the surer one was."""
    gold, predicted = predictions.gold[events], predictions.predicted[events]
    shares = np.zeros(gold.shape)
    shares[:, : predictions.probabilities.shape[1]] = predictions.probabilities[events]
    missed, spurious = np.where(gold & ~predicted, 1 - shares, -1), np.where(predicted & ~gold, shares, -1)
    labels = (np.where(sure.max(axis=1) >= 0, sure.argmax(axis=1), -1) for sure in (missed, spurious))
    return *labels, np.maximum(missed, spurious).max(axis=1)


def _explained(
    model: Model, evaluated: Evaluated, beam: int | None, event: int, gold: int, predicted: int
) -> _Error:
    """`model` is the one that erred. In cross-validation it may lack a label that the others have."""
    predictions = evaluated.predictions
    row, token = predictions.position(event)
    at_issue = [predictions.labels[number] for number in (predicted, gold) if number >= 0]
    known = [model.labels[number] for number in label_numbers(model.labels, at_issue) if number >= 0]
    label, against, *_ = *known, None, None
    explanation = explain(
        model, evaluated.examples.take([row]), token=token, label=label, against=against, beam=beam
    )
    names = (predictions.names(answers, event) for answers in (predictions.gold, predictions.predicted))
    gold_names, predicted_names = map(answer_text, names)
    return _Error(evaluated.where(row, token), gold, predicted, gold_names, predicted_names, explanation)
