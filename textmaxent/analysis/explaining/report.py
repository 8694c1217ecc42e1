"""Writes the report: one self-contained HTML page with a model's scores and explanations of its errors."""

import base64
import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.explaining.explanation import Explanation, explain
from textmaxent.analysis.explaining.inspection import strongest_features
from textmaxent.analysis.explaining.rendering import render
from textmaxent.analysis.explaining.report_spans import shown_span_errors
from textmaxent.analysis.metrics.predictions import Evaluated, Predictions, predicted_spans, sentence_spans
from textmaxent.analysis.metrics.scores import (
    calibration_curve,
    calibration_pairs,
    confusion_counts,
    label_counts,
    precision_recall_curve,
)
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
    unseen_label_effect,
)
from textmaxent.base.arrays import Floats, row_slices
from textmaxent.base.files import open_atomic
from textmaxent.base.progress import count_progress
from textmaxent.model.labels import label_numbers
from textmaxent.model.model import Model
from textmaxent.sequence.span_scoring import SentenceSpans
from textmaxent.sequence.spans import UNNAMED

_MAX_LABELS_IN_MATRIX = 160
_FEATURES_PER_LABEL = 8
_MAX_ERRORS = 400
_MAX_POINTS = 200
_POINTS_PER_LABEL = 41
_TICKS = np.linspace(0, 1, 5).tolist()


@dataclass(frozen=True)
class Page:
    """Where to write a report, and its title."""

    path: str | os.PathLike[str]
    title: str


@dataclass(frozen=True)
class _Error:
    place: str
    gold: int
    """A label number. For a multi-label example it is a missed label, or −1 if none was missed."""
    predicted: int
    """For a multi-label example it is a wrongly predicted label, or −1 if there is none."""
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


def draws_curves(page: Page | None, model: Model) -> bool:
    """Return whether to keep every label's probabilities, for the report's precision-recall curves."""
    return page is not None and len(model.labels) <= _MAX_LABELS_IN_MATRIX


def write_report(
    page: Page,
    scores: Mapping[str, Any],
    evaluated: Evaluated,
    *,
    beam: int | None = None,
    model_of_example: Sequence[Model] | None = None,
) -> None:
    """Write the page. In cross-validation, `model_of_example` has the model that predicted each example."""
    model, predictions = evaluated.model, evaluated.predictions
    labels = list(map(str, predictions.labels))
    script = render("report.js")
    charts = [
        _convergence_chart(model.record.objective_history),
        _reliability_chart("Reliability", *calibration_pairs(predictions.scorable)),
    ]
    spans = sentence_spans(predictions, scores.get("span_mode") == "strict")
    if spans and scores["span_ece"] is not None:
        charts.append(_reliability_chart("Reliability of spans", *predicted_spans(predictions, spans)[1:]))
    if curve := scores.get("precision_coverage"):
        is_classifier = not (predictions.is_tagged or predictions.multi_label)
        charts.append(_precision_chart(curve, "coverage" if is_classifier else "recall"))
    worst, errors = _worst_errors(predictions), []
    with count_progress("explaining errors", len(worst)) as report:
        for event, gold, predicted in worst:
            erring_model = model_of_example[predictions.position(event)[0]] if model_of_example else model
            errors.append(_explain_error(erring_model, evaluated, beam, event, gold, predicted))
            report(len(errors))
    matrix, listed = _confusion_matrix(predictions.scorable), None
    if len(model.labels) > _MAX_LABELS_IN_MATRIX:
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
        unseen_label_effect=unseen_label_effect(scores),
        precision_table=precision_table(curve) if curve else None,
        kept_table=kept_table(scores),
        comparisons=[_comparison_section(one) for one in scores.get("comparisons", ())],
        training_rows=summary_rows(training_summary(model)),
        matrix=matrix,
        charts=charts,
        label_charts=_label_charts(predictions.scorable, matrix)
        if spans is None
        else _span_charts(predictions, spans),
        has_spans=spans is not None,
        span_errors=shown_span_errors(evaluated, spans) if spans else {},
        strongest=strongest_features(model, _FEATURES_PER_LABEL, listed),
        lists_all_labels=listed is None,
        errors=errors,
        n_errors=int((~predictions.scorable.correct).sum()),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with open_atomic(page.path) as file:
        file.write(html.encode())


def _comparison_section(comparison: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "title": f"Against {comparison['other_name']}",
        "facts": comparison_rows(comparison),
        "labels": label_change_table(comparison),
        "answers": [
            (name, len(comparison[key]), changed_answer_table(comparison, key, _MAX_ERRORS))
            for key, name in (("broken", "broken"), ("mended", "fixed"))
        ],
    }


def _confusion_matrix(predictions: Predictions) -> dict[int, list[tuple[int, int, float]]]:
    """Return a row for each gold label. A cell is (predicted label, count, share of the row)."""
    true_positives, predicted, support = label_counts(predictions)
    used = np.flatnonzero(predicted + support)
    errors = (predicted + support - 2 * true_positives)[used]
    shown = np.sort(used[np.argsort(-errors, kind="stable")[:_MAX_LABELS_IN_MATRIX]]).tolist()
    counts = confusion_counts(predictions) + Counter({(at, at): int(true_positives[at]) for at in shown})
    return {
        row: [(column, counts[row, column], counts[row, column] / max(support[row], 1)) for column in shown]
        for row in shown
    }


def _convergence_chart(history: Sequence[float]) -> _Chart:
    last = max(len(history) - 1, 1)
    low, span = min(history), max(history) - min(history) or 1.0
    digits = int(np.clip(2 - np.log10(span), 0, 6))

    def iterations(n: int) -> list[int]:
        return np.unique(np.linspace(0, len(history) - 1, n).round().astype(int)).tolist()

    return _Chart(
        "Convergence",
        "iteration",
        "objective",
        [(at / last, str(at + 1)) for at in iterations(len(_TICKS))],
        [(share, f"{low + share * span:,.{digits}f}") for share in _TICKS],
        [
            _Point(at / last, (history[at] - low) / span, 2, f"iteration {at + 1}: {history[at]:,.4f}")
            for at in iterations(_MAX_POINTS)
        ],
    )


def _reliability_chart(title: str, probabilities: Floats, is_gold: NDArray[np.bool_]) -> _Chart:
    confidence, accuracy, sizes = (column.tolist() for column in calibration_curve(probabilities, is_gold))
    ticks = [(share, f"{share:g}") for share in _TICKS]
    points = [
        _Point(x, y, 2 + 6 * (size / max(sizes)) ** 0.5, f"{size:,} answers at {x:.3f}: {y:.3f} were right")
        for x, y, size in zip(confidence, accuracy, sizes, strict=True)
    ]
    return _Chart(title, "predicted probability", "share that was right", ticks, ticks, points, True)


def _precision_chart(curve: Sequence[Mapping[str, float]], across: str) -> _Chart:
    low = min(np.floor(5 * min(row["precision"] for row in curve)) / 5, 0.8)
    points = [
        _Point(
            row[across],
            (row["precision"] - low) / (1 - low),
            3,
            f"at {row['min_probability']:g}: precision {row['precision']:.3f}, {across} {row[across]:.3f}",
        )
        for row in curve
    ]
    x_ticks = [(share, f"{share:g}") for share in _TICKS]
    y_ticks = [(share, f"{low + share * (1 - low):.2f}") for share in _TICKS]
    return _Chart(f"Precision against {across}", across, "precision", x_ticks, y_ticks, points)


def _label_charts(predictions: Predictions, labels: Iterable[int]) -> list[tuple[int | None, _Chart]]:
    """Return a precision-recall curve, with its label's number, for each label that has examples.

    If only the predicted labels' probabilities were kept, a curve ends at the model's own recall.
    """
    charts: list[tuple[int | None, _Chart]] = []
    for label in labels:
        is_gold = predictions.gold[:, label] if predictions.multi_label else predictions.gold == label
        if label < predictions.n_model_labels and (n_gold := int(is_gold.sum())):
            if len(predictions.probabilities) == len(is_gold):
                answers = predictions.probabilities[:, label], is_gold
            else:
                is_given = predictions.predicted == label
                answers = predictions.confidence[is_given], is_gold[is_given]
            charts.append((label, _precision_recall_chart(str(predictions.labels[label]), *answers, n_gold)))
    return charts


def _span_charts(predictions: Predictions, sentences: SentenceSpans) -> list[tuple[int | None, _Chart]]:
    """Return a precision-recall curve for each type of span, over the spans that were predicted."""
    if not predictions.has_span_probabilities:
        return []
    _, probabilities, is_gold = predicted_spans(predictions, sentences)
    kinds = np.array([span.kind for _, predicted in sentences for span in sorted(predicted)], object)
    n_gold = Counter(span.kind for gold, _ in sentences for span in gold)
    return [
        (
            None,
            _precision_recall_chart(kind or UNNAMED, probabilities[kinds == kind], is_gold[kinds == kind], n),
        )
        for kind, n in sorted(n_gold.items())[:_MAX_LABELS_IN_MATRIX]
    ]


def _precision_recall_chart(
    name: str, probabilities: Floats, is_gold: NDArray[np.bool_], n_gold: int
) -> _Chart:
    thresholds, precision, recall = precision_recall_curve(probabilities, is_gold, n_gold)
    average = float(np.diff(recall, prepend=0) @ precision)
    # The points are evenly spaced in recall, each at the highest threshold that reaches it.
    shown = np.searchsorted(recall, np.linspace(0, recall.max(initial=0), _POINTS_PER_LABEL))
    points = [
        _Point(x, y, 2, f"from {thresholds[at]:.3g}: precision {y:.3f}, recall {x:.3f}")
        for at in np.unique(shown[shown < len(recall)])
        for x, y in [(float(recall[at]), float(precision[at]))]
    ]
    ticks = [(share, f"{share:g}") for share in _TICKS]
    return _Chart(f"{name}: average precision {average:.3f}", "recall", "precision", ticks, ticks, points)


def _worst_errors(predictions: Predictions) -> list[tuple[int, int, int]]:
    """Return the errors to show as (event, gold label, predicted label), the most confident first.

    If there are too many, a quarter of the places go to the most confident. For the rest, the pairs of gold
    and predicted label take turns, so that every cell of the confusion matrix has some errors to show.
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
        turns.append(-1 if rank < _MAX_ERRORS // 4 else taken[error[1:]])
        taken[error[1:]] += 1
    return [ranked[at] for at in np.sort(np.argsort(turns, kind="stable")[:_MAX_ERRORS])]


def _multi_label_errors(predictions: Predictions, events: NDArray[np.int64]) -> tuple[NDArray[Any], ...]:
    """Return each event's surest false negative and false positive (or −1), and the higher confidence."""
    gold, predicted = predictions.gold[events], predictions.predicted[events]
    probabilities = np.zeros(gold.shape)
    probabilities[:, : predictions.n_model_labels] = predictions.probabilities[events]
    missed, spurious = (
        np.where(gold & ~predicted, 1 - probabilities, -1),
        np.where(predicted & ~gold, probabilities, -1),
    )
    labels = (np.where(sure.max(axis=1) >= 0, sure.argmax(axis=1), -1) for sure in (missed, spurious))
    return *labels, np.maximum(missed, spurious).max(axis=1)


def _explain_error(
    model: Model, evaluated: Evaluated, beam: int | None, event: int, gold: int, predicted: int
) -> _Error:
    """Explain an error of `model`. In cross-validation it may lack the gold label, which is then left out."""
    predictions = evaluated.predictions
    row, token = predictions.position(event)
    at_issue = [predictions.labels[number] for number in (predicted, gold) if number >= 0]
    known = [model.labels[number] for number in label_numbers(model.labels, at_issue) if number >= 0]
    label, against, *_ = *known, None, None
    explanation = explain(
        model, evaluated.examples.take([row]), token=token, label=label, against=against, beam=beam
    )
    names = (predictions.label_names(answers, event) for answers in (predictions.gold, predictions.predicted))
    gold_names, predicted_names = map(answer_text, names)
    return _Error(evaluated.where(row, token), gold, predicted, gold_names, predicted_names, explanation)
