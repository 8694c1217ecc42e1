"""Computes the scores that `evaluate` reports. All but log loss run from 0 to 1.

sklearn.metrics is not used, since it would add over a second of imports. The tests compare these with it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.metrics.abstention import Thresholds, abstention_scores
from textmaxent.analysis.metrics.predictions import Predictions, predicted_spans, sentence_spans
from textmaxent.analysis.metrics.primary import primary_metric
from textmaxent.analysis.metrics.significance import interval
from textmaxent.base.arrays import Floats, running_total
from textmaxent.base.errors import TextmaxentError
from textmaxent.sequence.joint import by_column
from textmaxent.sequence.morphology import are_bundles, attributes_of
from textmaxent.sequence.span_scoring import SentenceSpans
from textmaxent.sequence.spans import OUTSIDE, Span, find_spans, touches_unknown

SPAN_ERRORS = ("missed", "spurious", "wrong_boundary", "wrong_type")
_CALIBRATION_BINS = 15
_MAX_CONFUSIONS = 10


class SpanError(NamedTuple):
    name: str
    """One of `SPAN_ERRORS`."""
    gold: list[Span]
    predicted: list[Span]


class _Tallies(NamedTuple):
    """Counts by name, such as by type of span."""

    true_positives: Counter[str]
    predicted: Counter[str]
    support: Counter[str]

    def overall(self) -> dict[str, Any]:
        return precision_recall_f1(*(tally.total() for tally in self))

    def by_name(self) -> dict[str, dict[str, Any]]:
        names = sorted(self.support | self.predicted)
        return {name: precision_recall_f1(*(tally[name] for tally in self)) for name in names}


def compute_metrics(
    predictions: Predictions,
    *,
    metric: str | None = None,
    top_k: int | None = None,
    thresholds: Thresholds | None = None,
    strict: bool = False,
    tag_columns: Sequence[str] = (),
) -> dict[str, Any]:
    """Return the scores that `evaluate --json` prints. `tag_columns` names a joint tagger's columns."""
    scorable, n_labels = predictions.scorable, predictions.n_model_labels
    true_positives, predicted, support = label_counts(scorable)
    per_label = label_scores(scorable)
    scores: dict[str, Any] = {
        "examples": len(scorable.bounds) - 1,
        "accuracy": _mean(scorable.correct),
        "macro_f1": _mean(np.array([row["f1"] for row in per_label.values()])),
        "log_loss": _mean(scorable.losses[~np.isnan(scorable.losses)]),
        "ece": calibration_error(*calibration_pairs(scorable)),
    }
    if predictions.multi_label:
        scores["micro_f1"] = precision_recall_f1(true_positives.sum(), predicted.sum(), support.sum())["f1"]
    if predictions.is_tagged:
        scores |= _tagging_scores(scorable, tag_columns)
    sentences = sentence_spans(predictions, strict)
    if sentences is not None:
        scores |= _span_scores(predictions, sentences, strict)
    elif strict:
        raise TextmaxentError("Strict scoring applies only to span tags, such as B-NP and I-NP.")
    primary = primary_metric(predictions, metric, strict)
    scores.setdefault(primary.name, primary.score)
    scores["interval"] = interval(primary)
    if top_k is not None:
        scores |= {"top_k": top_k, "top_k_accuracy": _top_k_accuracy(scorable, top_k)}
    scores |= abstention_scores(predictions, sentences, thresholds)
    unseen = dict(zip(map(str, predictions.labels[n_labels:]), support[n_labels:].tolist(), strict=True))
    return scores | {"per_label": per_label, "confusions": _top_confusions(scorable), "unseen_labels": unseen}


def precision_recall_f1(true_positives: int, predicted: int, support: int) -> dict[str, Any]:
    return {
        "precision": float(true_positives / max(predicted, 1)),
        "recall": float(true_positives / max(support, 1)),
        "f1": float(2 * true_positives / max(predicted + support, 1)),
        "support": int(support),
    }


def label_counts(predictions: Predictions) -> tuple[NDArray[np.int64], ...]:
    """Count each label's true positives, its predictions and its gold occurrences (its support)."""
    gold, predicted = predictions.gold, predictions.predicted
    if predictions.multi_label:
        return (gold & predicted).sum(axis=0), predicted.sum(axis=0), gold.sum(axis=0)
    return tuple(
        np.bincount(numbers, minlength=len(predictions.labels))
        for numbers in (gold[gold == predicted], predicted, gold)
    )


def label_scores(predictions: Predictions) -> dict[str, dict[str, Any]]:
    """Score each label that is gold or predicted at least once."""
    true_positives, predicted, support = label_counts(predictions)
    return {
        str(label): precision_recall_f1(true_positives[at], predicted[at], support[at])
        for at, label in enumerate(predictions.labels)
        if predicted[at] or support[at]
    }


def confusion_counts(predictions: Predictions) -> Counter[tuple[int, int]]:
    """Count the errors by (gold, predicted) label number.

    In a multi-label example, each missed label is paired with each wrongly predicted one.
    """
    gold, predicted = predictions.gold, predictions.predicted
    if predictions.multi_label:
        matrix = (gold & ~predicted).T.astype(np.float64) @ (predicted & ~gold)
        cells = np.argwhere(matrix).tolist()
        return Counter({(row, column): int(matrix[row, column]) for row, column in cells})
    is_wrong = gold != predicted
    return Counter(zip(gold[is_wrong].tolist(), predicted[is_wrong].tolist(), strict=True))


def calibration_pairs(predictions: Predictions) -> tuple[Floats, NDArray[np.bool_]]:
    """Return each predicted label's probability, and whether it is gold. If multi-label: every label's."""
    if predictions.multi_label:
        return predictions.probabilities.ravel(), predictions.gold[:, : predictions.n_model_labels].ravel()
    return predictions.confidence, predictions.correct


def calibration_curve(
    probabilities: Floats, is_gold: NDArray[np.bool_]
) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """Bin the probabilities, and return the mean probability, the accuracy and the size of each used bin."""
    bins = np.clip(np.ceil(probabilities * _CALIBRATION_BINS).astype(np.int64) - 1, 0, _CALIBRATION_BINS - 1)
    sizes = np.bincount(bins)
    used = sizes > 0
    return (
        np.bincount(bins, probabilities)[used] / sizes[used],
        np.bincount(bins, is_gold)[used] / sizes[used],
        sizes[used],
    )


def calibration_error(probabilities: Floats, is_gold: NDArray[np.bool_]) -> float:
    """Return the expected calibration error: the mean gap between probability and accuracy."""
    confidence, accuracy, sizes = calibration_curve(probabilities, is_gold)
    return float(np.average(np.abs(confidence - accuracy), weights=sizes))


def precision_recall_curve(
    probabilities: Floats, is_gold: NDArray[np.bool_], n_gold: int
) -> tuple[Floats, Floats, Floats]:
    """Return each distinct probability from the highest down, and the precision and recall from there up."""
    levels, places, sizes = np.unique(-probabilities, return_inverse=True, return_counts=True)
    n_right = np.bincount(places, is_gold).cumsum()
    return -levels, n_right / sizes.cumsum(), n_right / n_gold


def span_type_scores(sentences: SentenceSpans) -> dict[str, dict[str, Any]]:
    return _tally_spans(sentences).by_name()


def span_errors(gold: Set[Span], predicted: Set[Span]) -> Iterator[SpanError]:
    """Classify the errors of one sentence.

    Each gold span that was missed is one error, and so is each predicted span that overlaps no gold one.
    """
    wrong = sorted(predicted - gold, key=lambda span: span.start)
    wrong_at = {token: span for span in wrong for token in range(span.start, span.end)}
    explained: set[Span] = set()
    for span in sorted(gold - predicted, key=lambda span: span.start):
        tokens = range(span.start, span.end)
        overlapping = list(dict.fromkeys(wrong_at[token] for token in tokens if token in wrong_at))
        explained.update(overlapping)
        if not overlapping:
            yield SpanError("missed", [span], [])
        elif (overlapping[0].start, overlapping[0].end) == (span.start, span.end):
            yield SpanError("wrong_type", [span], overlapping)
        else:
            yield SpanError("wrong_boundary", [span], overlapping)
    yield from (SpanError("spurious", [], [span]) for span in wrong if span not in explained)


def _mean(values: NDArray[Any]) -> float | None:
    return float(values.mean()) if len(values) else None


def _top_k_accuracy(predictions: Predictions, k: int) -> float | None:
    if k < 1:
        raise TextmaxentError(f"top_k should be 1 or more, not {k}.")
    if predictions.multi_label:
        best = np.argsort(-predictions.probabilities, axis=1, kind="stable")[:, :k]
        return _mean(np.take_along_axis(predictions.gold, best, 1).max(axis=1))
    return _mean((predictions.gold_ranks >= 0) & (predictions.gold_ranks < k))


def _top_confusions(predictions: Predictions) -> list[dict[str, Any]]:
    ranked = sorted(confusion_counts(predictions).items(), key=lambda item: (-item[1], item[0]))
    labels = list(map(str, predictions.labels))
    return [
        {"label": labels[gold], "predicted": labels[predicted], "count": count}
        for (gold, predicted), count in ranked[:_MAX_CONFUSIONS]
    ]


def _tagging_scores(predictions: Predictions, tag_columns: Sequence[str]) -> dict[str, Any]:
    correct, is_unknown, bounds = predictions.correct, predictions.is_unknown_word, predictions.bounds

    def known_and_unknown(is_right: NDArray[np.bool_]) -> dict[str, float | None]:
        return {
            "known_accuracy": _mean(is_right[~is_unknown]),
            "unknown_accuracy": _mean(is_right[is_unknown]),
        }

    def column_scores(parts: Sequence[str]) -> dict[str, float | None]:
        numbers = np.unique(parts, return_inverse=True)[1]
        is_right = numbers[predictions.gold] == numbers[predictions.predicted]
        return {"accuracy": _mean(is_right), **known_and_unknown(is_right)}

    errors_per_sentence = np.diff(running_total(~correct)[bounds])
    scores: dict[str, Any] = {
        "tokens": len(correct),
        "sentence_accuracy": _mean(errors_per_sentence[np.diff(bounds) > 0] == 0),
        **known_and_unknown(correct),
        "unknown_tokens": int(is_unknown.sum()),
    }
    # For each column of a joint tagger, every label's part in that column.
    columns = by_column(predictions.labels, len(tag_columns) or 1)
    if tag_columns:
        scores["per_column"] = dict(zip(tag_columns, map(column_scores, columns), strict=True))
    if feats := next((tags for tags in columns if are_bundles(tags[: predictions.n_model_labels])), None):
        tallies = _tally_attributes(predictions, feats)
        scores |= {"attribute_f1": tallies.overall()["f1"], "per_attribute": tallies.by_name()}
    return scores


def _tally_attributes(predictions: Predictions, feats: Sequence[str]) -> _Tallies:
    """Count by morphological attribute. `feats` has a tag such as Case=Nom|Number=Sing for each label."""
    attributes = list(map(attributes_of, feats))
    tallies = _Tallies(Counter(), Counter(), Counter())
    pairs = Counter(zip(predictions.gold.tolist(), predictions.predicted.tolist(), strict=True))
    for (gold_number, predicted_number), count in pairs.items():
        gold, predicted = attributes[gold_number], attributes[predicted_number]
        for tally, counted in zip(tallies, (gold & predicted, predicted, gold), strict=True):
            tally.update({name: count for name, _ in counted})
    return tallies


def _tally_spans(sentences: SentenceSpans) -> _Tallies:
    return _Tallies(
        Counter(span.kind for gold, predicted in sentences for span in gold & predicted),
        Counter(span.kind for _, predicted in sentences for span in predicted),
        Counter(span.kind for gold, _ in sentences for span in gold),
    )


def _span_scores(predictions: Predictions, sentences: SentenceSpans, strict: bool) -> dict[str, Any]:
    tallies = _tally_spans(sentences)
    overall = tallies.overall()
    scores = {f"span_{name}": overall[name] for name in ("precision", "recall", "f1")}
    scores["span_mode"] = "strict" if strict else "conlleval"
    if strict:
        scores["span_scheme"] = predictions.scheme
    if predictions.has_span_probabilities:
        _, probabilities, is_gold = predicted_spans(predictions, sentences)
        scores["span_ece"] = calibration_error(probabilities, is_gold) if len(probabilities) else None
    if not predictions.has_gold.all():
        _check_spans_can_be_scored(predictions.sentences(predictions.gold))
        n_predicted = sum(len(find_spans(tags)) for tags in predictions.sentences(predictions.predicted))
        if n_unscored := n_predicted - sum(len(spans) for _, spans in sentence_spans(predictions) or ()):
            scores["unscored_spans"] = n_unscored
    errors = Counter(error.name for spans in sentences for error in span_errors(*spans))
    return scores | {
        "span_errors": {name: errors[name] for name in SPAN_ERRORS},
        "per_type": tallies.by_name(),
    }


def _check_spans_can_be_scored(gold: Sequence[Sequence[str]]) -> None:
    """Refuse data in which only the spans are tagged, since it cannot show that a predicted span is false."""
    if any(OUTSIDE in tags for tags in gold):
        return
    if all(touches_unknown(span, tags) for tags in gold for span in find_spans(tags)):
        raise TextmaxentError(
            "No span can be scored: each has an unknown tag beside it. Tag the tokens outside spans as O."
        )
