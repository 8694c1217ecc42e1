"""One sweep of `iis` when there are two labels and all pairs.

Only the difference v = w₁ − w₀ affects the probabilities, and the prior is best served by splitting it
evenly. So a column has one number, with variance 2σ², and an event has one margin m_n = Σ_p x_np v_p:

    P(the wrong label | x_n) = 1 / (1 + exp(a_n m_n))         a_n = s_n for label 1, −s_n for label 0

v has length C and m length N. The step is that of `iis_many_labels`, but lanes hold eight events here,
not eight labels. A step only adds to the margins, in float64, so they stay exact and need no second
pass over the events.
"""

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.base.keys import Floats
from textmaxent.solvers.iis_many_labels import PLAIN_CURVATURE
from textmaxent.solvers.lanes import WIDTH, exp, filled, item, larger, largest, load, smaller, store, total
from textmaxent.solvers.merged import (
    LEAST_CURVATURE,
    LOWEST_SCORE,
    MergedProblem,
    Padded,
    aligned_zeros,
    as_padded,
    rebalance,
)
from textmaxent.solvers.problem import CsrArrays, Weights

_MARGIN, _SCALE, _WEIGHTED_SCALE = range(3)
_TILE = 256


class TwoLabels:
    def __init__(self, merged: MergedProblem, start: Weights | None, dtype: type) -> None:
        self._merged = merged
        prior, by_column = merged.prior, merged.columns.by_column
        self._precision = prior.precisions(len(merged.columns)) / 2
        self._mean = np.zeros(len(merged.columns)) if prior.mean is None else _difference(prior.mean)
        self._scales = merged.event_scales * (2.0 * merged.labels - 1)
        self._events: Padded = np.ascontiguousarray(
            np.array([self._scales, self._scales * merged.event_weights], dtype).T
        )
        self._scratch = aligned_zeros(3, _TILE + WIDTH, dtype)
        self._differences, self._margins = np.zeros(len(merged.columns)), np.zeros(len(merged.labels))
        if start is not None:
            self._differences = _difference(start)
            self._margins += np.bincount(
                by_column.indices, np.repeat(self._differences, np.diff(by_column.indptr)), len(self._margins)
            )
        self._other_differences, self._other_margins = self._differences, self._margins
        self.objective = self._evaluate(self._differences, self._margins)

    def attempt(self, order: NDArray[np.int64], momentum: float, relaxation: float) -> float:
        columns = self._merged.columns
        differences = _extrapolated(self._differences, self._other_differences, momentum)
        margins = _extrapolated(self._margins, self._other_margins, momentum)
        _sweep(
            order, columns.run_bounds, columns.by_column.arrays(), self._events, self._precision,
            self._mean, differences, margins, self._scratch, relaxation, float(self._merged.prior.l1),
        )  # fmt: skip
        if self._merged.can_rebalance:
            differences += self._rebalancing(differences - self._mean)
        self._other_differences, self._other_margins = differences, margins
        self._reached = self._evaluate(differences, margins)
        return self._reached

    def accept(self) -> None:
        self._differences, self._other_differences = self._other_differences, self._differences
        self._margins, self._other_margins = self._other_margins, self._margins
        self.objective = self._reached

    def weights(self) -> Weights:
        weights = np.outer(self._differences - self._mean, [-0.5, 0.5])
        return weights if self._merged.prior.mean is None else weights + self._merged.prior.mean

    def _rebalancing(self, offsets: Floats) -> Floats:
        """The change that `rebalance` makes to v − μ, which it is given as the first lane of an array."""
        array, one_row = as_padded(offsets[:, None], np.float64), np.ones((1, WIDTH))
        rebalance(self._merged.columns, self._precision, 0 * one_row, one_row, array)
        return array[:, 0] - offsets

    def _evaluate(self, differences: Floats, margins: Floats) -> float:
        loss = (self._merged.event_weights * np.logaddexp(0, -self._scales * margins)).sum()
        squares = (self._precision * (differences - self._mean) ** 2).sum()
        return float(loss + squares / 2 + self._merged.prior.l1 * np.abs(differences).sum())


def _difference(weights: Weights) -> Floats:
    return np.subtract(weights[:, 1], weights[:, 0], dtype=np.float64)


def _extrapolated(now: Floats, earlier: Floats, momentum: float) -> Floats:
    return now + momentum * (now - earlier) if momentum else now.copy()


@kernel()
def _sweep(
    order: NDArray[np.int64],
    run_bounds: NDArray[np.int64],
    by_column: CsrArrays,
    events: Padded,
    precision: Floats,
    mean: Floats,
    differences: Floats,
    margins: Floats,
    scratch: Padded,
    relaxation: float,
    l1: float,
) -> None:
    indptr, members = by_column
    for run in order:
        for p in range(run_bounds[run], run_bounds[run + 1]):
            first, stop = indptr[p], indptr[p + 1]
            slope = precision[p] * (differences[p] - mean[p])
            curvatures, highest = filled(scratch, 0), filled(scratch, 1e-12)
            for tile in range(first, stop, _TILE):
                count = min(_TILE, stop - tile)
                store(scratch, _MARGIN, count, 0)
                store(scratch, _SCALE, count, 0)
                store(scratch, _WEIGHTED_SCALE, count, 0)
                for k in range(count):
                    n = item(members, tile + k)
                    scratch[_MARGIN, k] = margins[n]
                    scratch[_SCALE, k] = events[n, 0]
                    scratch[_WEIGHTED_SCALE, k] = events[n, 1]
                slopes = filled(scratch, 0)
                for k in range(0, count, WIDTH):
                    scale, weighted_scale = load(scratch, _SCALE, k), load(scratch, _WEIGHTED_SCALE, k)
                    odds = exp(
                        smaller(larger(load(scratch, _MARGIN, k) * scale, LOWEST_SCORE), -LOWEST_SCORE)
                    )
                    p_wrong = 1 / (1 + odds)
                    slopes += p_wrong * weighted_scale
                    label_variance = p_wrong * (odds * p_wrong) if relaxation > 0 else filled(scratch, 1 / 4)
                    curvatures += label_variance * (weighted_scale * scale)
                    highest = larger(highest, scale * scale)
                slope -= total(slopes)

            damping = 1 / relaxation if relaxation > 0 else PLAIN_CURVATURE
            inverse_curvature = 1 / (total(curvatures) * damping + precision[p] + LEAST_CURVATURE)
            step = min(
                max(-differences[p], -(slope + l1) * inverse_curvature), -(slope - l1) * inverse_curvature
            )
            max_step = 2 / np.sqrt(largest(highest))
            step = min(max(step, -max_step), max_step)
            if step:
                differences[p] += step
                for k in range(first, stop):
                    margins[item(members, k)] += step
