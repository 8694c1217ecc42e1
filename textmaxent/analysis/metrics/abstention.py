"""Scores for a model that abstains, which means that it gives no answer below a threshold of probability.

An answer is a classifier's label, or a span tagger's span. Coverage is the share that still get an answer.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.metrics.predictions import Predictions, predicted_spans
from textmaxent.base.arrays import Floats
from textmaxent.model.decision import Decision
from textmaxent.model.labels import Label, label_numbers
from textmaxent.sequence.span_scoring import SentenceSpans
from textmaxent.training.precision import Answers, threshold_groups

_CURVE_THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999)


class Thresholds(NamedTuple):
    """The thresholds of the M models behind some predictions. In cross-validation, each fold has one."""

    min_probabilities: Floats
    """M."""
    by_label: Floats
    """M × labels of the predictions."""
    model_of_event: NDArray[np.int64]

    @staticmethod
    def of(
        models: Sequence[tuple[Sequence[Label], Decision, int]],
        predictions: Predictions,
        min_probability: float | None = None,
    ) -> "Thresholds | None":
        """Return the thresholds, or None if the models do not abstain.

        Each model is given as its labels, its decision and the number of events that it predicted.
        `min_probability` replaces the models' own thresholds.
        """
        lowest = [decision.threshold(min_probability) for _, decision, _ in models]
        if None in lowest:
            return None
        by_label = []
        for labels, decision, _ in models:
            # A label that the model lacks has the number −1, so it gets the appended threshold of 1.
            own = np.append(decision.label_thresholds(len(labels), min_probability), 1)
            by_label.append(own[label_numbers(labels, predictions.labels)])
        model_of_event = np.repeat(np.arange(len(models)), [n_events for *_, n_events in models])
        return Thresholds(np.array(lowest, np.float64), np.array(by_label), model_of_event)

    def by_event(self, predictions: Predictions) -> Floats:
        """Return the threshold of each predicted label, N × 1. If multi-label: of every label, N × L."""
        if predictions.multi_label:
            return self.by_label[self.model_of_event, : predictions.n_model_labels]
        return self.by_label[self.model_of_event, predictions.predicted][:, None]


def abstention_scores(
    predictions: Predictions, sentences: SentenceSpans | None, thresholds: Thresholds | None
) -> dict[str, Any]:
    """Return the scores at any `thresholds`, and the curve of precision against coverage."""
    scores: dict[str, Any] = {}
    if thresholds is not None:
        by_event = thresholds.by_event(predictions)
        scores["min_probability"] = float(np.median(thresholds.min_probabilities))
        scores |= _coverage_scores(predictions.scorable, by_event[predictions.has_gold])
    if predictions.is_tagged and (sentences is None or not predictions.has_span_probabilities):
        return scores
    events, answers, n_gold = _list_answers(predictions, sentences)
    if thresholds is not None:
        scores["kept_per_label"] = _kept_per_label(predictions, answers, by_event[events], thresholds)
        if predictions.is_tagged or predictions.multi_label:
            n_kept, n_right = answers.kept(by_event[events])
            prefix = "kept_span" if predictions.is_tagged else "kept"
            scores[f"{prefix}_precision"] = n_right / max(n_kept, 1)
            scores[f"{prefix}_recall"] = n_right / max(n_gold, 1)
            scores[f"{prefix}_f1"] = 2 * n_right / max(n_kept + n_gold, 1)
    return scores | {"precision_coverage": _precision_curve(answers, n_gold)}


def _list_answers(
    predictions: Predictions, sentences: SentenceSpans | None
) -> tuple[NDArray[np.int64], Answers, int]:
    """Return the event of each row of answers, the answers, and the number of gold answers."""
    gold, predicted = predictions.gold, predictions.predicted
    if sentences is not None:
        events, probabilities, is_gold = predicted_spans(predictions, sentences)
        answers = Answers(probabilities[:, None], is_gold[:, None], np.ones(len(events)), predicted[events])
        return events, answers, sum(len(spans) for spans, _ in sentences)
    events, weights = np.arange(len(gold)), np.ones(len(gold))
    if predictions.multi_label:
        answers = Answers(predictions.probabilities, gold[:, : predictions.n_model_labels], weights)
        return events, answers, int(gold.sum())
    answers = Answers(predictions.confidence[:, None], predictions.correct[:, None], weights, predicted)
    return events, answers, len(gold)


def _kept_per_label(
    predictions: Predictions, answers: Answers, answer_thresholds: Floats, thresholds: Thresholds
) -> dict[str, dict[str, Any]]:
    """For each label or type of span, return its threshold, how many answers reach it and their precision."""
    model_labels = predictions.labels[: predictions.n_model_labels]
    names, kinds = threshold_groups(model_labels, are_tags=predictions.is_tagged)
    rows, columns = np.nonzero(answers.probabilities >= answer_thresholds)
    kept = columns if answers.labels is None else kinds[answers.labels[rows]]
    n_kept = np.bincount(kept, minlength=len(names)).tolist()
    n_right = np.bincount(kept, answers.is_right[rows, columns], len(names)).tolist()
    medians = np.quantile(thresholds.by_label, 0.5, axis=0, method="higher")
    median_of_kind = dict(zip(kinds.tolist(), medians.tolist(), strict=False))
    return {
        name: {
            "threshold": median_of_kind[kind],
            "answers": n_kept[kind],
            "precision": n_right[kind] / n_kept[kind] if n_kept[kind] else None,
        }
        for kind, name in enumerate(names)
    }


def _precision_curve(answers: Answers, n_gold: int) -> list[dict[str, float]]:
    """Return a row for each threshold, unless it keeps no answer or the same ones as the last threshold."""
    rows, n_kept_before = [], 0.0
    for threshold in _CURVE_THRESHOLDS:
        n_kept, n_right = answers.kept(threshold)
        if n_kept not in (0, n_kept_before):
            rows.append(
                {
                    "min_probability": threshold,
                    "precision": n_right / n_kept,
                    "coverage": answers.coverage(threshold),
                    "recall": n_right / max(n_gold, 1),
                }
            )
        n_kept_before = n_kept
    return rows


def _coverage_scores(predictions: Predictions, thresholds: Floats) -> dict[str, Any]:
    """Score the events that get an answer, and those that are out of scope.

    An example is out of scope if it has gold labels and the model has none of them. Abstaining is then right.
    """
    gold, n_labels = predictions.gold, predictions.n_model_labels
    if predictions.multi_label:
        predicted = np.zeros_like(gold)
        predicted[:, :n_labels] = predictions.probabilities >= thresholds
        covered, correct = predicted.any(axis=1), (predicted == gold).all(axis=1)
        out_of_scope = gold.any(axis=1) & ~gold[:, :n_labels].any(axis=1)
        is_right = np.where(out_of_scope, ~covered, correct)
    else:
        covered, correct = predictions.confidence >= thresholds[:, 0], predictions.correct
        out_of_scope = gold >= n_labels
        is_right = np.where(out_of_scope, ~covered, covered & correct)
    scores = {
        "coverage": float(covered.mean()),
        "covered_accuracy": float(correct[covered].mean()) if covered.any() else None,
    }
    if predictions.is_tagged or not out_of_scope.any():
        return scores
    return scores | {
        "out_of_scope": int(out_of_scope.sum()),
        "out_of_scope_rejected": float(is_right[out_of_scope].mean()),
        "accuracy_with_rejection": float(is_right.mean()),
    }
