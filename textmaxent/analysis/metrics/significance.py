"""Confidence intervals for a score, and tests of whether two scores differ.

Whole examples are resampled, because the errors within a sentence are not independent. Examples with equal
counts are drawn as one group. If few are equal, as with log loss, they are dealt into blocks that are drawn
whole. So the cost does not grow with the data. All draws are seeded.

scipy.stats is not used: it would add a second of imports to `evaluate`, and its cost does grow with the data.
"""

from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.metrics.primary import PrimaryMetric, with_same_labels
from textmaxent.base.arrays import Floats
from textmaxent.training.precision import wilson_interval

LEVEL = 0.95
"""The confidence level of every interval."""
_QUANTILES = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
_N_RESAMPLES = 5000
_RESAMPLES_AT_ONCE = 250
_MAX_GROUPS = 2000


def interval(metric: PrimaryMetric) -> dict[str, Any]:
    """Return Wilson's interval if the score is a plain proportion, and else a percentile bootstrap's."""
    score, is_proportion = metric.score, not metric.labels and (metric.counts[:, 1] == 1).all()
    # The bootstrap fails at a score of 0 or 1, where every resample gives the same score.
    if (is_proportion or score in (0, 1)) and not metric.is_loss:
        z = NormalDist().inv_cdf(_QUANTILES[1])
        low, high = np.clip(wilson_interval(score, max(metric.effective_size, 1), z), 0, 1).tolist()
    else:
        low, high = np.quantile(_resample_scores(metric)[0], _QUANTILES).tolist()
    return {"metric": metric.name, "level": LEVEL, "low": min(low, score), "high": max(high, score)}


def difference(first: PrimaryMetric, second: PrimaryMetric) -> dict[str, float]:
    """Return the first score minus the second, with a paired bootstrap interval and a p-value.

    Both must have been scored on the same examples, in the same order.
    """
    first, second = with_same_labels([first, second])
    of_first, of_second = _resample_scores(first, second)
    low, high = np.quantile(of_first - of_second, _QUANTILES).tolist()
    return {
        "difference": first.score - second.score,
        "low": low,
        "high": high,
        "p_value": _permutation_test(first, second),
    }


def gain_bounds(change: Mapping[str, float], metric: PrimaryMetric) -> tuple[float, float]:
    """Return the interval of a `difference`, with the sign that makes higher better."""
    return (-change["high"], -change["low"]) if metric.is_loss else (change["low"], change["high"])


def _group(*counts: Any) -> tuple[list[Any], NDArray[np.int64]]:
    """Return the distinct rows of these arrays, which have a row for each example, and how common each is."""
    random, n_examples = np.random.RandomState(0), counts[0].shape[0]
    # Two examples have the same random projection only if their counts are equal.
    projections = sum(one @ random.randint(1, 2**40, one.shape[1], np.int64) for one in counts)
    _, firsts, sizes = np.unique(projections, return_index=True, return_counts=True)
    if len(firsts) <= _MAX_GROUPS:
        return [one[firsts] for one in counts], sizes
    from scipy.sparse import csr_array

    blocks = random.permutation(n_examples) % _MAX_GROUPS
    summing = csr_array((np.ones(n_examples), (blocks, np.arange(n_examples))))
    return [summing @ one for one in counts], np.ones(_MAX_GROUPS, np.int64)


def _resample_scores(*metrics: PrimaryMetric) -> Floats:
    """Draw the examples with replacement. Return a row for each metric, with its score on each resample."""
    groups, sizes = _group(*(metric.counts for metric in metrics))
    random, scores = np.random.RandomState(0), []
    for _ in range(_N_RESAMPLES // _RESAMPLES_AT_ONCE):
        draws = random.multinomial(sizes.sum(), sizes / sizes.sum(), _RESAMPLES_AT_ONCE).astype(np.float64)
        scores.append([metric.score_of(draws @ own) for metric, own in zip(metrics, groups, strict=True)])
    return np.hstack(scores)


def _permutation_test(first: PrimaryMetric, second: PrimaryMetric) -> float:
    """Return how often the gap is at least as wide when each example's two results are swapped at random.

    For a classifier's accuracy this is McNemar's exact test, up to sampling error.
    """
    (groups,), sizes = _group(second.counts - first.counts)
    of_first, of_second, gap = first.counts.sum(axis=0), second.counts.sum(axis=0), first.score - second.score
    random, n_as_wide = np.random.RandomState(0), 0
    for _ in range(_N_RESAMPLES // _RESAMPLES_AT_ONCE):
        swapped = random.binomial(sizes, 0.5, (_RESAMPLES_AT_ONCE, len(sizes))).astype(np.float64) @ groups
        gaps = first.score_of(of_first + swapped) - second.score_of(of_second - swapped)
        n_as_wide += int((np.abs(gaps) >= abs(gap) - 1e-12).sum())
    return (n_as_wide + 1) / (_N_RESAMPLES + 1)
