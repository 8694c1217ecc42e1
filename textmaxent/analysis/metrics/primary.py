"""The primary metric: the one score by which models are judged.

Intervals, comparisons, the scores of folds, learning curves, `ablate`, `tune` and `induce` all take it from
`primary_metric`, and none of them knows how it is computed.

A metric is held as counts for each of N examples, and its score is a function of their totals. So the score
of several folds, or of a resample, needs only a sum. Each metric is the mean of K ratios:

    score = mean_k ( Σ_n numerator_nk / Σ_n denominator_nk )      over the k whose denominator is not 0

For macro F1, K is the number of labels. For every other metric it is 1.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.metrics.predictions import Predictions, sentence_spans
from textmaxent.base.arrays import Floats
from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.base.examples import Examples
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.labels import Label, is_label_list
from textmaxent.model.model import Model
from textmaxent.sequence.spans import parse_tag, scheme_of

F1_OF = "f1:"
"""The start of the name of one label's F1, as in `f1:spam`."""
BY_WORDS = ("known_accuracy", "unknown_accuracy")
_SPAN_METRICS = ("span_f1", "span_precision", "span_recall")
# Labels are skewed if one has at most this share of the mean number of examples. A label with fewer examples
# than the minimum cannot be judged, and with more labels than the maximum a long tail is only to be expected.
_RARE_SHARE, _MIN_RARE_EXAMPLES, _MAX_SKEWED_LABELS = 0.25, 5, 200


@dataclass(frozen=True, eq=False)
class PrimaryMetric:
    """One model's result on each example."""

    name: str
    """Its key in the scores of `evaluate`, such as "span_f1"."""
    counts: Any
    """N × 2K: the numerator and the denominator of each ratio in turn. For macro F1 it is a sparse array."""
    labels: tuple[str, ...] = ()
    """For macro F1, the label of each ratio."""

    @property
    def n_examples(self) -> int:
        return int(self.counts.shape[0])

    @property
    def is_loss(self) -> bool:
        """Whether a lower score is better."""
        return self.name == "log_loss"

    @property
    def score(self) -> float:
        return float(self.score_of(self.counts.sum(axis=0)))

    @property
    def merit(self) -> float:
        """The score, with the sign that makes higher better."""
        return -self.score if self.is_loss else self.score

    @property
    def effective_size(self) -> float:
        """How many examples the score rests on. A mean of K ratios is as precise as K² / Σ 1/n_k examples."""
        sizes = (self.counts[:, 1::2] > 0).sum(axis=0)
        sizes = sizes[sizes > 0]
        return float(len(sizes) ** 2 / (1 / sizes).sum()) if len(sizes) else 0.0

    def score_of(self, totals: NDArray[Any]) -> Floats:
        """Return the score for summed counts, or a score for each row of them."""
        numerators, denominators = totals[..., ::2], totals[..., 1::2]
        ratios = numerators / np.maximum(denominators, 1)
        return ratios.sum(axis=-1) / np.maximum(np.count_nonzero(denominators, axis=-1), 1)

    @staticmethod
    def join(parts: Sequence["PrimaryMetric"]) -> "PrimaryMetric":
        if not parts[0].labels:
            return replace(parts[0], counts=np.concatenate([part.counts for part in parts]))
        from scipy.sparse import vstack

        parts = with_same_labels(parts)
        return replace(parts[0], counts=vstack([part.counts for part in parts], format="csr"))


def with_same_labels(metrics: Sequence[PrimaryMetric]) -> Sequence[PrimaryMetric]:
    """Give the metrics of several models the same columns."""
    if len({metric.labels for metric in metrics}) == 1:
        return metrics
    labels = tuple(sorted({label for metric in metrics for label in metric.labels}))
    numbers, widened = {label: number for number, label in enumerate(labels)}, []
    for metric in metrics:
        own, cells = np.array([numbers[label] for label in metric.labels]), metric.counts.tocoo()
        columns = 2 * own[cells.col // 2] + cells.col % 2
        counts = _sparse_counts(cells.data, cells.row, columns, metric.n_examples, len(labels))
        widened.append(PrimaryMetric(metric.name, counts, labels))
    return widened


def metric_for_data(asked: str | None, extractor: FeatureExtractor, examples: Examples) -> str | None:
    """Check the metric that the user asked for. If there is none, choose one for this training data."""
    cells = examples.without_weightless().labels or ()
    has_lists = any(map(is_label_list, cells[:1]))
    counts = Counter(
        label for label in (chain.from_iterable(cells) if has_lists else cells) if label is not None
    )
    is_tagged = extractor.schema.task == "tag"
    return _choose(asked, list(counts), counts.values(), is_tagged, has_lists and not is_tagged)


def metric_for_model(asked: str | None, model: Model) -> str | None:
    """Check the metric that the user asked for. If there is none, choose one by the model's training data."""
    return _choose(
        asked, model.labels, model.record.label_counts, model.schema.task == "tag", model.multi_label
    )


def _choose(
    asked: str | None, labels: Sequence[Label], counts: Collection[float], is_tagged: bool, multi_label: bool
) -> str | None:
    """None stands for the task's usual metric. Accuracy would hide a classifier's rare label."""
    if asked is None:
        rare = _RARE_SHARE * sum(counts) / max(len(counts), 1)
        is_skewed = len(counts) <= _MAX_SKEWED_LABELS and any(_MIN_RARE_EXAMPLES <= n <= rare for n in counts)
        return "macro_f1" if is_skewed and not (is_tagged or multi_label) else None
    has_spans = is_tagged and bool(scheme_of(labels))
    if isinstance(asked, str) and asked.startswith(F1_OF):
        known = {parse_tag(label)[1] for label in labels} - {""} if has_spans else set(map(str, labels))
        if (label := asked.removeprefix(F1_OF)) not in known:
            kind = "span type" if has_spans else "label"
            raise TextmaxentError(f"The metric {asked} names no {kind} here. {suggest(label, sorted(known))}")
        return asked
    names = ["accuracy", "macro_f1", "log_loss", f"{F1_OF}LABEL", *["micro_f1"] * multi_label]
    names += ["sentence_accuracy", *BY_WORDS] * is_tagged + [*_SPAN_METRICS] * has_spans
    if asked not in names:
        raise TextmaxentError(f"There is no metric {asked!r} for this task. {suggest(str(asked), names)}")
    return asked


def primary_metric(predictions: Predictions, name: str | None = None, strict: bool = False) -> PrimaryMetric:
    """Count a metric. The default is micro F1 for multi-label data, span F1 for span tags, or accuracy."""
    may_be_of_spans = name is None or name in _SPAN_METRICS or name.startswith(F1_OF)
    if may_be_of_spans and (sentences := sentence_spans(predictions, strict)) is not None:
        return _span_metric(name or "span_f1", sentences)
    predictions = predictions.scorable
    name = name or ("micro_f1" if predictions.multi_label else "accuracy")

    def by_example(of_events: NDArray[Any]) -> NDArray[Any]:
        return np.diff(np.concatenate([[0], np.cumsum(of_events)])[predictions.bounds])

    if name == "macro_f1":
        return _macro_f1(predictions)
    if name == "sentence_accuracy":
        has_tokens = np.diff(predictions.bounds) > 0
        is_right = has_tokens & (by_example(~predictions.correct) == 0)
        return PrimaryMetric(name, np.column_stack([is_right, has_tokens]).astype(np.int64))
    return PrimaryMetric(name, np.column_stack(list(map(by_example, _ratio_by_event(predictions, name)))))


def _ratio_by_event(predictions: Predictions, name: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each event's part of the numerator and of the denominator."""
    if name == "log_loss":
        return np.nan_to_num(predictions.losses), ~np.isnan(predictions.losses)
    if name == "accuracy":
        return predictions.correct, np.ones(len(predictions.gold), np.bool_)
    if name in BY_WORDS:
        is_counted = predictions.is_unknown_word == (name == "unknown_accuracy")
        return predictions.correct & is_counted, is_counted
    # What is left is F1, over all the labels or over one.
    is_counted = np.array([name in ("micro_f1", f"{F1_OF}{label}") for label in predictions.labels])
    gold, predicted = (
        answers[:, is_counted] if predictions.multi_label else is_counted[answers, None]
        for answers in (predictions.gold, predictions.predicted)
    )
    return 2 * (gold & predicted).sum(axis=1), gold.sum(axis=1) + predicted.sum(axis=1)


def _span_metric(name: str, sentences: Sequence[tuple[Any, Any]]) -> PrimaryMetric:
    def count(spans: Any) -> int:
        return len(spans) if name in _SPAN_METRICS else sum(name == F1_OF + span.kind for span in spans)

    sizes = [(count(gold & predicted), count(gold), count(predicted)) for gold, predicted in sentences]
    n_right, n_gold, n_predicted = np.array(sizes).T
    ratios = {"span_precision": (n_right, n_predicted), "span_recall": (n_right, n_gold)}
    return PrimaryMetric(name, np.column_stack(ratios.get(name, (2 * n_right, n_gold + n_predicted))))


def _macro_f1(predictions: Predictions) -> PrimaryMetric:
    gold, predicted, n_examples = predictions.gold, predictions.predicted, len(predictions.bounds) - 1
    if predictions.multi_label:
        right, *given = map(np.nonzero, (gold & predicted, gold, predicted))
    else:
        rows = np.repeat(np.arange(n_examples), np.diff(predictions.bounds))
        right, given = (rows[gold == predicted], gold[gold == predicted]), [(rows, gold), (rows, predicted)]
    # A right answer counts twice in its label's numerator. A gold or predicted one counts in the denominator.
    rows, labels = map(np.concatenate, zip(right, *given, strict=True))
    is_right = np.arange(len(rows)) < len(right[0])
    counts = _sparse_counts(1 + is_right, rows, 2 * labels + ~is_right, n_examples, len(predictions.labels))
    return PrimaryMetric("macro_f1", counts, tuple(map(str, predictions.labels)))


def _sparse_counts(
    values: NDArray[Any], rows: NDArray[Any], columns: NDArray[Any], n_examples: int, n_labels: int
) -> Any:
    from scipy.sparse import csr_array

    return csr_array((values, (rows, columns)), (n_examples, 2 * n_labels))
