"""One sweep of `iis` when there are two labels and all pairs.

Only the difference v = w₁ − w₀ affects the probabilities, and the prior is best served by splitting it
evenly. So a column has one number, with variance 2σ², and an event has one margin m_n = Σ_p x_np v_p:

    P(the wrong label | x_n) = 1 / (1 + exp(a_n m_n))         a_n = s_n for label 1, −s_n for label 0

v has length C and m length N. It moves by the difference of the two roots of `iis_root`. Lanes hold eight
events here, not eight labels. A step only adds to the margins, in float64, so they stay exact and need no
second pass over the events.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.base.keys import Floats
from textmaxent.solvers.iis_root import (
    MOST_NEWTON_STEPS,
    halley_step,
    newton_step,
    relaxed_step,
    search_limits,
    size_of,
)
from textmaxent.solvers.lanes import (
    WIDTH,
    exp,
    filled,
    inlined,
    item,
    larger,
    largest,
    load,
    smaller,
    store,
    total,
)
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
    damped: Padded,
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
            offset, weight = differences[p] - mean[p], differences[p] / 2
            slope, curvature, moments, scales = _sum_column(members, first, stop, events, margins, scratch)
            slope += precision[p] * offset
            # Each of the two weights has twice the precision of their difference.
            own, column = 2 * damped[p], (members, first, stop, events, margins, scratch)
            down = _root(column, 0, -slope, moments[0], own, -weight, scales, relaxation, l1)
            up = _root(column, 1, slope, moments[1], own, weight, scales, relaxation, l1)
            step = up - down
            if relaxation > 0:
                no, yes = moments[0] + own + LEAST_CURVATURE, moments[1] + own + LEAST_CURVATURE
                ratio = no * yes / ((no + yes) * (curvature / relaxation + damped[p] + LEAST_CURVATURE))
                step = relaxed_step(step, ratio, differences[p], l1, 2 / scales[1])
            if step:
                differences[p] += step
                for k in range(first, stop):
                    margins[item(members, k)] += step


@inlined
def _root(
    column: tuple[NDArray[np.uint32], int, int, Padded, Floats, Padded],
    label: int,
    slope: float,
    moment: float,
    precision: float,
    weight: float,
    scales: tuple[float, float],
    relaxation: float,
    l1: float,
) -> float:
    (members, first, stop, events, margins, scratch), (min_scale, max_scale) = column, scales
    limit, settled = search_limits(relaxation, max_scale)
    mean_scale = (min(min_scale, max_scale) + max_scale) / 2
    moved = step = halley_step(slope, moment, precision, weight, l1, limit, max_scale, mean_scale)
    for _ in range(MOST_NEWTON_STEPS):
        if not abs(moved) > settled:
            break
        if min_scale < max_scale:
            growth, derivative = _grown_masses(members, first, stop, events, margins, scratch, label, step)
        else:
            derivative = moment * math.exp(step * max_scale)
            growth = (derivative - moment) / max_scale
        excess = growth + step * precision + slope
        moved = newton_step(step, excess, derivative + precision, weight, l1, limit, max_scale) - step
        step += moved
    return step


@inlined
def _sum_column(
    members: NDArray[np.uint32], first: int, stop: int, events: Padded, margins: Floats, scratch: Padded
) -> tuple[float, float, tuple[float, float], tuple[float, float]]:
    """The loss's slope and curvature in v, each label's moment, and the least and largest s_n."""
    slopes, curvatures = filled(scratch, 0), filled(scratch, 0)
    no, yes = filled(scratch, 0), filled(scratch, 0)
    lowest, highest = filled(scratch, -np.inf), filled(scratch, 1e-12)
    for tile in range(first, stop, _TILE):
        for k in range(0, _gather(members, tile, stop, events, margins, scratch), WIDTH):
            scale, weighted_scale = load(scratch, _SCALE, k), load(scratch, _WEIGHTED_SCALE, k)
            p_no, p_yes = _probabilities(load(scratch, _MARGIN, k), scale)
            slopes += p_yes * smaller(weighted_scale, 0) + p_no * larger(weighted_scale, 0)
            squares = weighted_scale * scale
            curvatures += p_no * p_yes * squares
            no += p_no * squares
            yes += p_yes * squares
            lowest, highest = larger(lowest, 0 - size_of(scale)), larger(highest, size_of(scale))
    moments = np.float64(total(no)), np.float64(total(yes))
    scales = -np.float64(largest(lowest)), np.float64(largest(highest))
    return -np.float64(total(slopes)), np.float64(total(curvatures)), moments, scales


@inlined
def _grown_masses(
    members: NDArray[np.uint32],
    first: int,
    stop: int,
    events: Padded,
    margins: Floats,
    scratch: Padded,
    label: int,
    step: float,
) -> tuple[float, float]:
    """Σ_n m_n (exp(s_n δ) − 1) and its derivative."""
    growth, derivative = filled(scratch, 0), filled(scratch, 0)
    for tile in range(first, stop, _TILE):
        # A column of one tile is still in the scratch array.
        count = (
            stop - first if stop - first <= _TILE else _gather(members, tile, stop, events, margins, scratch)
        )
        for k in range(0, count, WIDTH):
            scale = size_of(load(scratch, _SCALE, k))
            p_no, p_yes = _probabilities(load(scratch, _MARGIN, k), scale)
            masses = (p_yes if label else p_no) * size_of(load(scratch, _WEIGHTED_SCALE, k))
            grown = masses * exp(scale * step)
            growth += grown - masses
            derivative += grown * scale
    return np.float64(total(growth)), np.float64(total(derivative))


@inlined
def _gather(
    members: NDArray[np.uint32], tile: int, stop: int, events: Padded, margins: Floats, scratch: Padded
) -> int:
    """Copy a tile's events to the scratch array, and return their number. Those after them weigh nothing."""
    count = min(_TILE, stop - tile)
    store(scratch, _MARGIN, count, 0)
    store(scratch, _SCALE, count, events[item(members, tile), 0])
    store(scratch, _WEIGHTED_SCALE, count, 0)
    for k in range(count):
        n = item(members, tile + k)
        scratch[_MARGIN, k] = margins[n]
        scratch[_SCALE, k] = events[n, 0]
        scratch[_WEIGHTED_SCALE, k] = events[n, 1]
    return count


@inlined
def _probabilities(margins: Any, scales: Any) -> tuple[Any, Any]:
    odds = exp(smaller(larger(margins * size_of(scales), LOWEST_SCORE), -LOWEST_SCORE))
    p_no = 1 / (1 + odds)
    return p_no, odds * p_no
