"""Predictions → scores. All but log loss run from 0 to 1.

sklearn.metrics would add over a second of imports to `evaluate`, so the tests compare these with it instead.
"""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.predictions import Predictions, sentence_spans
from textmaxent.analysis.significance import interval, primary_metric
from textmaxent.analysis.span_errors import SPAN_ERRORS, span_errors
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.keys import Floats
from textmaxent.sequence.morphology import are_bundles, attributes_of
from textmaxent.sequence.spans import Span, find_spans

CALIBRATION_BINS = 15
_MOST_CONFUSIONS = 10


def compute_metrics(
    predictions: Predictions,
    *,
    top_k: int | None = None,
    min_probability: float | None = None,
    strict: bool = False,
) -> dict[str, Any]:
    """The object that `evaluate --json` prints."""
    whole, predictions = predictions, predictions.scorable
    n_known = predictions.probabilities.shape[1]
    true_positives, predicted, support = label_counts(predictions)
    per_label = {
        str(label): precision_recall_f1(true_positives[at], predicted[at], support[at])
        for at, label in enumerate(predictions.labels)
        if predicted[at] or support[at]
    }
    known = ~np.isnan(predictions.losses)
    scores: dict[str, Any] = {
        "examples": len(predictions.bounds) - 1,
        "accuracy": _mean(predictions.correct),
        "macro_f1": _mean(np.array([row["f1"] for row in per_label.values()])),
        "log_loss": _mean(predictions.losses[known]),
        "ece": calibration_error(*calibration_pairs(predictions)),
    }
    if predictions.multi_label:
        scores["micro_f1"] = precision_recall_f1(true_positives.sum(), predicted.sum(), support.sum())["f1"]
    if predictions.is_tagged:
        scores |= _tagging_scores(predictions) | _attribute_scores(predictions)
    scores |= _span_scores(whole, strict, min_probability)
    scores["interval"] = interval(primary_metric(whole, strict))
    if top_k is not None:
        scores |= _top_k_scores(predictions, top_k)
    if min_probability is not None:
        scores |= _abstaining_scores(predictions, min_probability)
    unseen = {
        str(label): int(count)
        for label, count in zip(predictions.labels[n_known:], support[n_known:], strict=True)
    }
    return scores | {"per_label": per_label, "confusions": _confusions(predictions), "unseen_labels": unseen}


def label_counts(predictions: Predictions) -> tuple[NDArray[np.int64], ...]:
    """Each label's true positives, predicted count and support."""
    gold, predicted = predictions.gold, predictions.predicted
    if predictions.multi_label:
        return (gold & predicted).sum(axis=0), predicted.sum(axis=0), gold.sum(axis=0)
    return tuple(
        np.bincount(numbers, minlength=len(predictions.labels))
        for numbers in (gold[gold == predicted], predicted, gold)
    )


def precision_recall_f1(true_positives: int, predicted: int, support: int) -> dict[str, Any]:
    return {
        "precision": float(true_positives / max(predicted, 1)),
        "recall": float(true_positives / max(support, 1)),
        "f1": float(2 * true_positives / max(predicted + support, 1)),
        "support": int(support),
    }


def calibration_pairs(predictions: Predictions) -> tuple[Floats, NDArray[np.bool_]]:
    """The predicted label's probabilities (every label's, if multi-label), and whether each is gold."""
    if predictions.multi_label:
        n_known = predictions.probabilities.shape[1]
        return predictions.probabilities.ravel(), predictions.gold[:, :n_known].ravel()
    return predictions.confidence, predictions.correct


def span_calibration_pairs(
    predictions: Predictions, sentences: list[tuple[set[Span], set[Span]]]
) -> tuple[Floats, NDArray[np.bool_]]:
    """Each predicted span's probability, and whether it is gold."""
    pairs = [
        (start + span.start, span in gold)
        for start, (gold, found) in zip(predictions.bounds[:-1].tolist(), sentences, strict=True)
        for span in sorted(found)
    ]
    firsts, is_gold = np.array(pairs, np.int64).reshape(-1, 2).T
    # Strict scoring can trim a span's ill-formed first tag, so the probability may lie before its start.
    scored = np.flatnonzero(~np.isnan(predictions.span_probabilities))
    return predictions.span_probabilities[scored[np.searchsorted(scored, firsts, "right") - 1]], is_gold > 0


def calibration_curve(
    probabilities: Floats, is_gold: NDArray[np.bool_]
) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """For each occupied bin: its mean confidence, its accuracy and its size."""
    bins = np.clip(np.ceil(probabilities * CALIBRATION_BINS).astype(np.int64) - 1, 0, CALIBRATION_BINS - 1)
    sizes = np.bincount(bins)
    used = sizes > 0
    return (
        np.bincount(bins, probabilities)[used] / sizes[used],
        np.bincount(bins, is_gold)[used] / sizes[used],
        sizes[used],
    )


def calibration_error(probabilities: Floats, is_gold: NDArray[np.bool_]) -> float:
    confidence, accuracy, sizes = calibration_curve(probabilities, is_gold)
    return float(np.average(np.abs(confidence - accuracy), weights=sizes))


def _mean(values: Any) -> float | None:
    return float(values.mean()) if len(values) else None


def _tagging_scores(predictions: Predictions) -> dict[str, Any]:
    correct, is_unknown = predictions.correct, predictions.is_unknown_word
    errors_before = np.concatenate([[0], np.cumsum(~correct)])[predictions.bounds]
    return {
        "tokens": len(correct),
        "sentence_accuracy": _mean(np.diff(errors_before)[np.diff(predictions.bounds) > 0] == 0),
        "known_accuracy": _mean(correct[~is_unknown]),
        "unknown_accuracy": _mean(correct[is_unknown]),
        "unknown_tokens": int(is_unknown.sum()),
    }


def _attribute_scores(predictions: Predictions) -> dict[str, Any]:
    if not are_bundles(predictions.labels[: predictions.probabilities.shape[1]]):
        return {}
    bundles = list(map(attributes_of, predictions.labels))
    true_positives, predicted, support = Counter[str](), Counter[str](), Counter[str]()
    pairs = Counter(zip(predictions.gold.tolist(), predictions.predicted.tolist(), strict=True))
    for (gold_number, number), count in pairs.items():
        gold, given = bundles[gold_number], bundles[number]
        for tally, attributes in ((true_positives, gold & given), (predicted, given), (support, gold)):
            tally.update({name: count for name, _ in attributes})
    return {
        "attribute_f1": precision_recall_f1(true_positives.total(), predicted.total(), support.total())["f1"],
        "per_attribute": {
            name: precision_recall_f1(true_positives[name], predicted[name], support[name])
            for name in sorted(support | predicted)
        },
    }


def _span_scores(predictions: Predictions, strict: bool, min_probability: float | None) -> dict[str, Any]:
    sentences = sentence_spans(predictions, strict)
    if sentences is None:
        if strict:
            raise TextmaxentError("Strict scoring applies only to span tags, such as B-NP and I-NP.")
        return {}
    support = Counter(span.kind for gold, _ in sentences for span in gold)
    predicted = Counter(span.kind for _, found in sentences for span in found)
    true_positives = Counter(span.kind for gold, found in sentences for span in gold & found)
    overall = precision_recall_f1(true_positives.total(), predicted.total(), support.total())
    n_unscored = 0
    if not predictions.has_gold.all():
        n_unscored = (
            sum(len(find_spans(tags)) for tags in predictions.sentences(predictions.gold)) - support.total()
        )
    if n_unscored and not support:
        raise TextmaxentError(
            "No span can be scored: each has an unknown tag beside it. Tag the tokens outside spans as O."
        )
    errors = Counter(error.name for spans in sentences for error in span_errors(*spans))
    by_probability: dict[str, Any] = {}
    if len(predictions.span_probabilities) == len(predictions.predicted):
        shares, is_gold = span_calibration_pairs(predictions, sentences)
        by_probability["span_ece"] = calibration_error(shares, is_gold) if len(shares) else None
        if min_probability is not None:
            kept = is_gold[shares >= min_probability]
            left = precision_recall_f1(int(kept.sum()), len(kept), support.total())
            by_probability |= {f"kept_span_{name}": left[name] for name in ("precision", "recall", "f1")}
    return {
        "span_precision": overall["precision"],
        "span_recall": overall["recall"],
        "span_f1": overall["f1"],
        "span_mode": "strict" if strict else "conlleval",
        **({"span_scheme": predictions.scheme} if strict else {}),
        **by_probability,
        **({"unscored_spans": n_unscored} if n_unscored else {}),
        "span_errors": {name: errors[name] for name in SPAN_ERRORS},
        "per_type": {
            kind: precision_recall_f1(true_positives[kind], predicted[kind], support[kind])
            for kind in sorted(support | predicted)
        },
    }


def _top_k_scores(predictions: Predictions, k: int) -> dict[str, Any]:
    if k < 1:
        raise TextmaxentError(f"top_k should be 1 or more, not {k}.")
    best = np.argsort(-predictions.probabilities, axis=1, kind="stable")[:, :k]
    hits = (
        np.take_along_axis(predictions.gold, best, 1)
        if predictions.multi_label
        else best == predictions.gold[:, None]
    )
    return {"top_k": k, "top_k_accuracy": _mean(hits.any(axis=1))}


def _abstaining_scores(predictions: Predictions, min_probability: float) -> dict[str, Any]:
    if not 0 <= min_probability <= 1:
        raise TextmaxentError(f"The minimum probability should be from 0 to 1, not {min_probability}.")
    if predictions.multi_label:
        predicted = np.zeros_like(predictions.gold)
        predicted[:, : predictions.probabilities.shape[1]] = predictions.probabilities >= min_probability
        covered, correct = predicted.any(axis=1), (predicted == predictions.gold).all(axis=1)
    else:
        covered, correct = predictions.confidence >= min_probability, predictions.correct
    return {
        "min_probability": min_probability,
        "coverage": _mean(covered),
        "covered_accuracy": _mean(correct[covered]),
    }


def confusion_counts(predictions: Predictions) -> Counter[tuple[int, int]]:
    """Errors by gold and predicted label. If multi-label: each false negative with each false positive."""
    gold, predicted = predictions.gold, predictions.predicted
    if predictions.multi_label:
        matrix = (gold & ~predicted).T.astype(np.float64) @ (predicted & ~gold)
        return Counter(
            {(row, column): int(matrix[row, column]) for row, column in np.argwhere(matrix).tolist()}
        )
    wrong = gold != predicted
    return Counter(zip(gold[wrong].tolist(), predicted[wrong].tolist(), strict=True))


def _confusions(predictions: Predictions) -> list[dict[str, Any]]:
    ranked = sorted(confusion_counts(predictions).items(), key=lambda item: (-item[1], item[0]))
    return [
        {
            "label": str(predictions.labels[gold]),
            "predicted": str(predictions.labels[predicted]),
            "count": count,
        }
        for (gold, predicted), count in ranked[:_MOST_CONFUSIONS]
    ]
