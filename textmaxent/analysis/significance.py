"""How far a score can be trusted, and whether two scores differ.

    score = Σ_n numerator_n / Σ_n denominator_n

Accuracy, micro F1 and span F1 all have this form, with one term an example. Whole examples are resampled,
because the tokens of a sentence do not err independently. Examples with equal terms are drawn as one group,
so the cost does not grow with the data. Everything is seeded.

scipy.stats would add a second of imports to `evaluate`, and its resampling does grow with the data.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.predictions import Predictions, sentence_spans
from textmaxent.base.keys import Floats, running_total
from textmaxent.training.precision import wilson_interval

LEVEL = 0.95
_RESAMPLES = 5000
_RESAMPLES_AT_ONCE = 250
_TAILS = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)


@dataclass(frozen=True, eq=False)
class PrimaryMetric:
    """The one score by which models of this kind are compared."""

    name: str
    terms: NDArray[np.int64]
    """Examples × (numerator, denominator)."""

    @property
    def score(self) -> float:
        return float(_ratio(self.terms.sum(axis=0)))

    @staticmethod
    def join(parts: list["PrimaryMetric"]) -> "PrimaryMetric":
        return PrimaryMetric(parts[0].name, np.concatenate([part.terms for part in parts]))


def primary_metric(predictions: Predictions, strict: bool = False) -> PrimaryMetric:
    """Micro F1 for multi-label data, span F1 for span tags, and accuracy for the rest."""
    gold, predicted = predictions.gold, predictions.predicted
    if predictions.multi_label:
        terms = [2 * (gold & predicted).sum(axis=1), gold.sum(axis=1) + predicted.sum(axis=1)]
        return PrimaryMetric("micro_f1", np.column_stack(terms))
    if (sentences := sentence_spans(predictions, strict)) is not None:
        pairs = [(2 * len(spans & found), len(spans) + len(found)) for spans, found in sentences]
        return PrimaryMetric("span_f1", np.array(pairs))
    predictions = predictions.scorable
    correct = np.diff(running_total(predictions.correct)[predictions.bounds])
    return PrimaryMetric("accuracy", np.column_stack([correct, np.diff(predictions.bounds)]))


def interval(metric: PrimaryMetric) -> dict[str, Any]:
    """Wilson's interval for a plain proportion, and else the percentile bootstrap."""
    # With no error at all, or nothing right, every resample would give the same score.
    if (metric.terms[:, 1] == 1).all() or metric.score in (0, 1):
        low, high = _wilson(metric.score, max(int(np.count_nonzero(metric.terms[:, 1])), 1))
    else:
        low, high = np.quantile(_ratio(_resampled_totals(metric.terms)), _TAILS).tolist()
    return {"metric": metric.name, "level": LEVEL, "low": low, "high": high}


def difference(first: PrimaryMetric, second: PrimaryMetric) -> dict[str, Any]:
    """The first score less the second, on the same examples: a paired bootstrap and a permutation test."""
    totals = _resampled_totals(np.hstack([first.terms, second.terms]))
    low, high = np.quantile(_ratio(totals[:, :2]) - _ratio(totals[:, 2:]), _TAILS).tolist()
    return {
        "difference": first.score - second.score,
        "low": low,
        "high": high,
        "p_value": _permutation_test(first, second),
    }


def _ratio(totals: NDArray[Any]) -> Floats:
    return totals[..., 0] / np.maximum(totals[..., 1], 1)


def _wilson(proportion: float, n: int) -> tuple[float, float]:
    low, high = wilson_interval(proportion, n, NormalDist().inv_cdf(_TAILS[1]))
    return min(max(low, 0.0), proportion), max(min(high, 1.0), proportion)


def _resampled_totals(terms: NDArray[np.int64]) -> NDArray[np.int64]:
    """Resamples × columns."""
    groups, sizes = np.unique(terms, axis=0, return_counts=True)
    random = np.random.RandomState(0)
    return np.concatenate(
        [
            random.multinomial(len(terms), sizes / len(terms), _RESAMPLES_AT_ONCE) @ groups
            for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE)
        ]
    )


def _permutation_test(first: PrimaryMetric, second: PrimaryMetric) -> float:
    """How often the gap is as wide when each example's two results are swapped at random.

    For a classifier's accuracy this is McNemar's exact test, up to the error of sampling.
    """
    groups, sizes = np.unique(second.terms - first.terms, axis=0, return_counts=True)
    moved = np.random.RandomState(0).binomial(sizes, 0.5, (_RESAMPLES, len(sizes))) @ groups
    gaps = _ratio(first.terms.sum(axis=0) + moved) - _ratio(second.terms.sum(axis=0) - moved)
    as_wide = np.abs(gaps) >= abs(first.score - second.score) - 1e-12
    return float((as_wide.sum() + 1) / (_RESAMPLES + 1))
