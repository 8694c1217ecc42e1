"""What is left of a model's answers when it gives none below a threshold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.predictions import Predictions, SentenceSpans, found_spans
from textmaxent.base.keys import Floats
from textmaxent.training.precision import Answers

_THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999)


def abstaining_scores(
    predictions: Predictions, sentences: SentenceSpans | None, min_probability: float | Floats | None
) -> dict[str, Any]:
    """`min_probability` is one for all events, or each one's own."""
    scores: dict[str, Any] = {}
    if min_probability is not None:
        least = np.broadcast_to(min_probability, len(predictions.gold))
        scores["min_probability"] = float(np.median(min_probability))
        scores |= _covered_scores(predictions.scorable, least[predictions.has_gold])
    if predictions.is_tagged and not (sentences is not None and predictions.has_span_probabilities):
        return scores
    events, answers, n_gold = _answers(predictions, sentences)
    if min_probability is not None and (predictions.is_tagged or predictions.multi_label):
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
    gold, n_known = predictions.gold, predictions.probabilities.shape[1]
    if sentences is not None:
        events, shares, is_gold = found_spans(predictions, sentences)
        n_gold = sum(len(spans) for spans, _ in sentences)
        return events, Answers(shares[:, None], is_gold[:, None], np.ones(len(events))), n_gold
    events, weights = np.arange(len(gold)), np.ones(len(gold))
    if predictions.multi_label:
        return events, Answers(predictions.probabilities, gold[:, :n_known], weights), int(gold.sum())
    return events, Answers(predictions.confidence[:, None], predictions.correct[:, None], weights), len(gold)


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
        predicted[:, :n_known] = predictions.probabilities >= least[:, None]
        covered, correct = predicted.any(axis=1), (predicted == gold).all(axis=1)
        is_outside = gold.any(axis=1) & ~gold[:, :n_known].any(axis=1)
        is_right = np.where(is_outside, ~covered, correct)
    else:
        covered, correct, is_outside = predictions.confidence >= least, predictions.correct, gold >= n_known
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
