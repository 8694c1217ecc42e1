"""What is left of a model's answers when it gives none below a threshold."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.predictions import Predictions, found_spans
from textmaxent.base.keys import Floats
from textmaxent.model.decision import Decision
from textmaxent.model.labels import Label, label_numbers
from textmaxent.sequence.span_scoring import SentenceSpans
from textmaxent.training.precision import Answers, answer_kinds

_THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999)


class Thresholds(NamedTuple):
    """Those of each of the M models whose answers are scored: one, or one for each fold."""

    lowest: Floats
    """M: each model's `min_probability`."""
    by_label: Floats
    """M × labels of the predictions."""
    makers: NDArray[np.int64]
    """For each event, the number of the model that answered it."""

    @staticmethod
    def of(
        models: Sequence[tuple[Sequence[Label], Decision, int]],
        predictions: Predictions,
        asked: float | None = None,
    ) -> "Thresholds | None":
        """Each model is given by its labels, its decision and its number of events. None if none abstains."""
        lowest = [decision.threshold(asked) for _, decision, _ in models]
        if None in lowest:
            return None
        # A model gives probability 0 to a label that it lacks, and so never reaches the 1 that is appended.
        by_label = [
            np.append(decision.label_thresholds(len(labels), asked), 1)[
                label_numbers(labels, predictions.labels)
            ]
            for labels, decision, _ in models
        ]
        makers = np.repeat(np.arange(len(models)), [n_events for *_, n_events in models])
        return Thresholds(np.array(lowest, np.float64), np.array(by_label), makers)

    def of_answers(self, predictions: Predictions) -> Floats:
        """Events × 1, for the predicted labels; for multi-label data, events × the learnt labels."""
        if predictions.multi_label:
            return self.by_label[self.makers, : predictions.probabilities.shape[1]]
        return self.by_label[self.makers, predictions.predicted][:, None]


def abstaining_scores(
    predictions: Predictions, sentences: SentenceSpans | None, thresholds: Thresholds | None
) -> dict[str, Any]:
    scores: dict[str, Any] = {}
    if thresholds is not None:
        least = thresholds.of_answers(predictions)
        scores["min_probability"] = float(np.median(thresholds.lowest))
        scores |= _covered_scores(predictions.scorable, least[predictions.has_gold])
    if predictions.is_tagged and not (sentences is not None and predictions.has_span_probabilities):
        return scores
    events, answers, n_gold = _answers(predictions, sentences)
    if thresholds is not None:
        scores["kept_per_label"] = _kept_per_label(predictions, answers, least[events], thresholds)
    if thresholds is not None and (predictions.is_tagged or predictions.multi_label):
        given, right = answers.kept(least[events])
        kept = "kept_span" if predictions.is_tagged else "kept"
        scores[f"{kept}_precision"] = right / max(given, 1)
        scores[f"{kept}_recall"] = right / max(n_gold, 1)
        scores[f"{kept}_f1"] = 2 * right / max(given + n_gold, 1)
    return scores | {"precision_coverage": _curve(answers, n_gold)}


def _answers(
    predictions: Predictions, sentences: SentenceSpans | None
) -> tuple[NDArray[np.int64], Answers, int]:
    """Each row's event, the answers, and how many right ones there were to give."""
    gold, predicted, n_known = predictions.gold, predictions.predicted, predictions.probabilities.shape[1]
    if sentences is not None:
        events, shares, is_gold = found_spans(predictions, sentences)
        n_gold = sum(len(spans) for spans, _ in sentences)
        return (
            events,
            Answers(shares[:, None], is_gold[:, None], np.ones(len(events)), predicted[events]),
            n_gold,
        )
    events, weights = np.arange(len(gold)), np.ones(len(gold))
    if predictions.multi_label:
        return events, Answers(predictions.probabilities, gold[:, :n_known], weights), int(gold.sum())
    answers = Answers(predictions.confidence[:, None], predictions.correct[:, None], weights, predicted)
    return events, answers, len(gold)


def _kept_per_label(
    predictions: Predictions, answers: Answers, least: Floats, thresholds: Thresholds
) -> dict[str, dict[str, Any]]:
    """For each label or type of span: its threshold, how many answers reach it, and their precision."""
    learnt = predictions.labels[: predictions.probabilities.shape[1]]
    names, kinds = answer_kinds(learnt, are_tags=predictions.is_tagged)
    rows, columns = np.nonzero(answers.probabilities >= least)
    kept = columns if answers.labels is None else kinds[answers.labels[rows]]
    given = np.bincount(kept, minlength=len(names)).tolist()
    right = np.bincount(kept, answers.is_right[rows, columns], len(names)).tolist()
    by_label = np.quantile(thresholds.by_label, 0.5, axis=0, method="higher")
    medians = dict(zip(kinds.tolist(), by_label.tolist(), strict=False))
    return {
        name: {
            "threshold": medians[at],
            "answers": given[at],
            "precision": right[at] / given[at] if given[at] else None,
        }
        for at, name in enumerate(names)
    }


def _curve(answers: Answers, n_gold: int) -> list[dict[str, float]]:
    """A threshold that drops nothing more than the one before it is left out, as is one that drops all."""
    rows, before = [], 0.0
    for threshold in _THRESHOLDS:
        given, right = answers.kept(threshold)
        if given not in (0, before):
            rows.append(
                {
                    "min_probability": threshold,
                    "precision": right / given,
                    "coverage": answers.coverage(threshold),
                    "recall": right / max(n_gold, 1),
                }
            )
        before = given
    return rows


def _covered_scores(predictions: Predictions, least: Floats) -> dict[str, Any]:
    """An event is out of scope if it has labels and the model has none of them. Abstaining is then right."""
    gold, n_known = predictions.gold, predictions.probabilities.shape[1]
    if predictions.multi_label:
        predicted = np.zeros_like(gold)
        predicted[:, :n_known] = predictions.probabilities >= least
        covered, correct = predicted.any(axis=1), (predicted == gold).all(axis=1)
        is_outside = gold.any(axis=1) & ~gold[:, :n_known].any(axis=1)
        is_right = np.where(is_outside, ~covered, correct)
    else:
        covered, correct, is_outside = (
            predictions.confidence >= least[:, 0],
            predictions.correct,
            gold >= n_known,
        )
        is_right = np.where(is_outside, ~covered, covered & correct)
    scores = {
        "coverage": float(covered.mean()),
        "covered_accuracy": float(correct[covered].mean()) if covered.any() else None,
    }
    if predictions.is_tagged or not is_outside.any():
        return scores
    return scores | {
        "out_of_scope": int(is_outside.sum()),
        "out_of_scope_rejected": float(is_right[is_outside].mean()),
        "accuracy_with_rejection": float(is_right.mean()),
    }
