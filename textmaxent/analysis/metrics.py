"""Predictions → scores. All but log loss run from 0 to 1.

sklearn.metrics would add over a second of imports to `evaluate`, so the tests compare these with it instead.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.abstaining import Thresholds, abstaining_scores
from textmaxent.analysis.predictions import Predictions, found_spans, sentence_spans
from textmaxent.analysis.significance import interval, primary_metric
from textmaxent.analysis.span_errors import SPAN_ERRORS, span_errors
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.keys import Floats
from textmaxent.sequence.joint import by_column
from textmaxent.sequence.morphology import are_bundles, attributes_of
from textmaxent.sequence.span_scoring import SentenceSpans
from textmaxent.sequence.spans import OUTSIDE, find_spans, touches_unknown

CALIBRATION_BINS = 15
_MOST_CONFUSIONS = 10


def compute_metrics(
    predictions: Predictions,
    *,
    top_k: int | None = None,
    thresholds: Thresholds | None = None,
    strict: bool = False,
    parts: Sequence[str] = (),
) -> dict[str, Any]:
    """The object that `evaluate --json` prints. `parts` names a joint tagger's columns."""
    whole, predictions = predictions, predictions.scorable
    n_known = predictions.probabilities.shape[1]
    true_positives, predicted, support = label_counts(predictions)
    per_label = label_scores(predictions)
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
        columns = by_column(predictions.labels, len(parts) or 1)
        scores |= _tagging_scores(predictions)
        if parts:
            pairs = zip(parts, columns, strict=True)
            scores["per_column"] = {part: _column_scores(predictions, tags) for part, tags in pairs}
        if bundles := next((tags for tags in columns if are_bundles(tags[:n_known])), None):
            scores |= _attribute_scores(predictions, bundles)
    sentences = sentence_spans(whole, strict)
    scores |= _span_scores(whole, sentences, strict)
    scores["interval"] = interval(primary_metric(whole, strict))
    if top_k is not None:
        scores |= _top_k_scores(predictions, top_k)
    scores |= abstaining_scores(whole, sentences, thresholds)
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


def label_scores(predictions: Predictions) -> dict[str, dict[str, Any]]:
    """Of the labels that occur or were predicted."""
    true_positives, predicted, support = label_counts(predictions)
    return {
        str(label): precision_recall_f1(true_positives[at], predicted[at], support[at])
        for at, label in enumerate(predictions.labels)
        if predicted[at] or support[at]
    }


def type_scores(sentences: SentenceSpans) -> dict[str, dict[str, Any]]:
    true_positives, predicted, support = _span_counts(sentences)
    return {
        kind: precision_recall_f1(true_positives[kind], predicted[kind], support[kind])
        for kind in sorted(support | predicted)
    }


def _span_counts(sentences: SentenceSpans) -> tuple[Counter[str], ...]:
    """As `label_counts`, by type."""
    return (
        Counter(span.kind for gold, found in sentences for span in gold & found),
        Counter(span.kind for _, found in sentences for span in found),
        Counter(span.kind for gold, _ in sentences for span in gold),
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
        **_by_familiarity(correct, is_unknown),
        "unknown_tokens": int(is_unknown.sum()),
    }


def _column_scores(predictions: Predictions, tags: Sequence[str]) -> dict[str, Any]:
    """`tags` has each label's part in this column."""
    numbers = np.unique(tags, return_inverse=True)[1]
    correct = numbers[predictions.gold] == numbers[predictions.predicted]
    return {"accuracy": _mean(correct), **_by_familiarity(correct, predictions.is_unknown_word)}


def _by_familiarity(correct: NDArray[np.bool_], is_unknown: NDArray[np.bool_]) -> dict[str, Any]:
    return {"known_accuracy": _mean(correct[~is_unknown]), "unknown_accuracy": _mean(correct[is_unknown])}


def _attribute_scores(predictions: Predictions, tags: Sequence[str]) -> dict[str, Any]:
    bundles = list(map(attributes_of, tags))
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


def _span_scores(predictions: Predictions, sentences: SentenceSpans | None, strict: bool) -> dict[str, Any]:
    if sentences is None:
        if strict:
            raise TextmaxentError("Strict scoring applies only to span tags, such as B-NP and I-NP.")
        return {}
    true_positives, predicted, support = _span_counts(sentences)
    overall = precision_recall_f1(true_positives.total(), predicted.total(), support.total())
    n_unscored = 0
    if not predictions.has_gold.all():
        _check_known_spans(predictions.sentences(predictions.gold))
        n_found = sum(len(find_spans(tags)) for tags in predictions.sentences(predictions.predicted))
        n_unscored = n_found - sum(len(found) for _, found in sentence_spans(predictions) or ())
    errors = Counter(error.name for spans in sentences for error in span_errors(*spans))
    by_probability: dict[str, Any] = {}
    if predictions.has_span_probabilities:
        _, shares, is_gold = found_spans(predictions, sentences)
        by_probability["span_ece"] = calibration_error(shares, is_gold) if len(shares) else None
    return {
        "span_precision": overall["precision"],
        "span_recall": overall["recall"],
        "span_f1": overall["f1"],
        "span_mode": "strict" if strict else "conlleval",
        **({"span_scheme": predictions.scheme} if strict else {}),
        **by_probability,
        **({"unscored_spans": n_unscored} if n_unscored else {}),
        "span_errors": {name: errors[name] for name in SPAN_ERRORS},
        "per_type": type_scores(sentences),
    }


def _check_known_spans(gold: Sequence[Sequence[str]]) -> None:
    """Data that tags nothing but its spans cannot show a false one."""
    if any(OUTSIDE in tags for tags in gold):
        return
    if all(touches_unknown(span, tags) for tags in gold for span in find_spans(tags)):
        raise TextmaxentError(
            "No span can be scored: each has an unknown tag beside it. Tag the tokens outside spans as O."
        )


def _top_k_scores(predictions: Predictions, k: int) -> dict[str, Any]:
    if k < 1:
        raise TextmaxentError(f"top_k should be 1 or more, not {k}.")
    if predictions.multi_label:
        best = np.argsort(-predictions.probabilities, axis=1, kind="stable")[:, :k]
        hits = np.take_along_axis(predictions.gold, best, 1).any(axis=1)
    else:
        hits = (predictions.gold_ranks >= 0) & (predictions.gold_ranks < k)
    return {"top_k": k, "top_k_accuracy": _mean(hits)}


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
