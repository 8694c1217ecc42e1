"""One sweep of `iis` when there are two labels and all pairs exist.

Only the difference v = w₁ − w₀ affects the probabilities, and splitting it evenly gives the least penalty.
So a column has one number, with variance 2σ², and an event has one margin m_n = Σ_p x_np v_p:

    P(the wrong label | x_n) = 1 / (1 + exp(a_n m_n))         a_n = s_n for label 1, −s_n for label 0

v has length C and m has length N. v moves by the difference of the two labels' IIS steps. Lanes hold eight
events here, not eight labels. A step only adds to the margins, in float64, so they stay exact and need no
second pass over the events.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.jit import inlined, kernel
from textmaxent.base.lanes import (
    WIDTH,
    Lanes,
    Padded,
    absolute,
    aligned_zeros,
    as_padded,
    exp,
    filled,
    item,
    larger,
    largest,
    load,
    smaller,
    store,
    total,
)
from textmaxent.base.sparse import CsrArrays
from textmaxent.solvers.iis_step import (
    MIN_CURVATURE,
    Equation,
    growth_at_one_size,
    lengthen,
    root_finder,
    search_limits,
)
from textmaxent.solvers.problem import Weights
from textmaxent.solvers.sequential.merged import MIN_SCORE, MergedProblem, rebalance

# A column's events are copied to a scratch array, this many at a time. Its rows are m_n, a_n and c_n a_n.
_TILE = 256
_MARGIN, _SCALE, _WEIGHTED_SCALE = range(3)


class _Column(NamedTuple):
    """A column holds in the events members[first:stop]."""

    members: NDArray[np.uint32]
    first: int
    stop: int
    events: Padded
    """N × 2: a_n and c_n a_n."""
    margins: Floats
    scratch: Padded


class TwoLabels:
    """The `Sweeper` that has one number for each column."""

    @staticmethod
    def can_solve(merged: MergedProblem) -> bool:
        """Return whether only the difference between two labels' weights matters."""
        prior = merged.prior
        return merged.n_labels == 2 and prior.pairs is None and (prior.mean is None or not prior.l1)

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
        # As with the precision, the difference of two weights has half the damping of each.
        damped = self._merged.damped(self._precision, self.objective / 2) if relaxation else self._precision
        _sweep(
            order, columns.run_bounds, columns.by_column.arrays(), self._events, self._precision, damped,
            self._mean, differences, margins, self._scratch, relaxation, float(self._merged.prior.l1),
        )  # fmt: skip
        if relaxation and self._merged.can_rebalance:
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
        """Return the change that `rebalance` makes to v − μ, which it is given in each row's first lane."""
        array, one_row = as_padded(offsets[:, None], np.float64), np.ones((1, WIDTH))
        rebalance(self._merged.columns, self._precision, one_row[:0], one_row, array)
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
    damped: Padded,
    mean: Floats,
    differences: Floats,
    margins: Floats,
    scratch: Padded,
    relaxation: float,
    l1: float,
) -> None:
    """Update every column's difference, and its events' margins."""
    (indptr, members), (reach, tolerance) = by_column, search_limits(relaxation)
    for run in order:
        for p in range(run_bounds[run], run_bounds[run + 1]):
            column = _Column(members, indptr[p], indptr[p + 1], events, margins, scratch)
            slope, curvature, moments, min_scale, max_scale = _sum_column(column)
            slope += precision[p] * (differences[p] - mean[p])
            # Each of the two weights has twice the precision of their difference.
            own_precision, mean_scale = 2 * damped[p], (smaller(min_scale, max_scale) + max_scale) / 2
            step = 0.0
            for label in range(2):
                sign = 2.0 * label - 1
                weight, max_step = sign * differences[p] / 2, reach / max_scale
                equation = Equation(
                    sign * slope, moments[label], own_precision, weight, l1, max_step, max_scale
                )
                step += sign * _find_root(
                    equation, mean_scale, tolerance, (column, label, min_scale < max_scale)
                )
            if relaxation > 0:
                no, yes = (
                    moments[0] + own_precision + MIN_CURVATURE,
                    moments[1] + own_precision + MIN_CURVATURE,
                )
                ratio = no * yes / ((no + yes) * (curvature / relaxation + damped[p] + MIN_CURVATURE))
                step = lengthen(step, ratio, differences[p], l1, 2 / max_scale)
            if step:
                differences[p] += step
                for k in range(column.first, column.stop):
                    margins[item(members, k)] += step


@inlined
def _sum_column(column: _Column) -> tuple[float, float, tuple[float, float], float, float]:
    """Return the loss's slope and curvature in v, each label's moment, and the smallest and largest s_n."""
    scratch = column.scratch
    slopes, curvatures = filled(scratch, 0), filled(scratch, 0)
    no, yes = filled(scratch, 0), filled(scratch, 0)
    lowest, highest = filled(scratch, -np.inf), filled(scratch, 1e-12)
    for start in range(column.first, column.stop, _TILE):
        for k in range(0, _copy_tile(column, start), WIDTH):
            scale, weighted_scale = load(scratch, _SCALE, k), load(scratch, _WEIGHTED_SCALE, k)
            p_no, p_yes = _probabilities(load(scratch, _MARGIN, k), scale)
            slopes += p_yes * smaller(weighted_scale, 0) + p_no * larger(weighted_scale, 0)
            squares = weighted_scale * scale
            curvatures += p_no * p_yes * squares
            no += p_no * squares
            yes += p_yes * squares
            lowest, highest = larger(lowest, 0 - absolute(scale)), larger(highest, absolute(scale))
    moments = np.float64(total(no)), np.float64(total(yes))
    min_scale, max_scale = -np.float64(largest(lowest)), np.float64(largest(highest))
    return -np.float64(total(slopes)), np.float64(total(curvatures)), moments, min_scale, max_scale


@inlined
def _sum_growth(equation: Equation, step: float, place: tuple[_Column, int, bool]) -> tuple[float, float]:
    """Return growth(δ) and its derivative, for one label of a column."""
    column, label, scales_differ = place
    if not scales_differ:
        return growth_at_one_size(equation, step)
    scratch, n_events = column.scratch, column.stop - column.first
    growth, derivative = filled(scratch, 0), filled(scratch, 0)
    for start in range(column.first, column.stop, _TILE):
        # A column of one tile is still in the scratch array.
        for k in range(0, n_events if n_events <= _TILE else _copy_tile(column, start), WIDTH):
            scale = absolute(load(scratch, _SCALE, k))
            p_no, p_yes = _probabilities(load(scratch, _MARGIN, k), scale)
            masses = (p_yes if label else p_no) * absolute(load(scratch, _WEIGHTED_SCALE, k))
            grown = masses * exp(scale * step)
            growth += grown - masses
            derivative += grown * scale
    return np.float64(total(growth)), np.float64(total(derivative))


_find_root = root_finder(_sum_growth)


@inlined
def _copy_tile(column: _Column, start: int) -> int:
    """Copy a tile of events to the scratch array, and return their number. Spare lanes get weight 0."""
    members, _, stop, events, margins, scratch = column
    count = min(_TILE, stop - start)
    store(scratch, _MARGIN, count, 0)
    store(scratch, _SCALE, count, events[item(members, start), 0])
    store(scratch, _WEIGHTED_SCALE, count, 0)
    for k in range(count):
        n = item(members, start + k)
        scratch[_MARGIN, k] = margins[n]
        scratch[_SCALE, k] = events[n, 0]
        scratch[_WEIGHTED_SCALE, k] = events[n, 1]
    return count


@inlined
def _probabilities(margins: Lanes, scales: Lanes) -> tuple[Lanes, Lanes]:
    """Return the probabilities of labels 0 and 1."""
    odds = exp(smaller(larger(margins * absolute(scales), MIN_SCORE), -MIN_SCORE))
    p_no = 1 / (1 + odds)
    return p_no, odds * p_no
