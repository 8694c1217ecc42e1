"""One sweep of `iis` over the active pairs, in which each event has only its gold label and its candidates.

    J'(w) = Σ_n c_n ln(1 + Σ_k exp(margin_nk)) + Σ_py (r d + ρ |r| d²/2)_py + penalty(w)        d = w − w⁰

At the weights w⁰ for which the candidates and the corrections r were found, J' has the value and the gradient
of J. The damping ρ stands for the curvature of the labels that are not candidates. Without it, only the prior
keeps J' from falling for ever.

A column takes the steps of `iis_root`, and its events' margins (N × K) grow by s_n (δ_k − δ_gold). So a sweep
costs K for each firing, not L.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.base.keys import Floats
from textmaxent.solvers.active_pairs import ActivePairs, Labels, Values, rebalance, zeros
from textmaxent.solvers.candidates import MOST_CANDIDATES, Candidates, place
from textmaxent.solvers.iis_root import (
    MOST_NEWTON_STEPS,
    halley_step,
    newton_step,
    relaxed_among_labels,
    search_limits,
    size_of,
)
from textmaxent.solvers.lanes import (
    WIDTH,
    add_to,
    equal,
    exp,
    filled,
    four_items,
    gather,
    inlined,
    item,
    larger,
    largest,
    load,
    prefetch,
    smaller,
    store,
    total,
)
from textmaxent.solvers.merged import (
    LABEL,
    LOWEST_SCORE,
    SCALE,
    WEIGHTED_SCALE,
    MergedProblem,
    Padded,
    aligned_zeros,
    whole_lanes,
)
from textmaxent.solvers.problem import CsrArrays

# A label's sums over a column's events are the lanes of one row of a table, so that one addition makes all.
# The same numbers name the rows that hold them by pair.
_SLOPE, _MOMENT, _CURVATURE, _STEP = range(4)
_LOOK_AHEAD = 8
_STILL_CACHED = 1000


class SparsePrior(NamedTuple):
    precision: Values
    """C."""
    mean: Values
    """One an active pair, or empty for 0."""
    l1: float


class _Anchor(NamedTuple):
    weights: Values
    """w⁰."""
    corrections: Values
    damping: float
    damped: Values
    """C: what a step adds to its curvature, as `MergedProblem.damped` gives it."""


class _Scratch(NamedTuple):
    sums: Padded
    """(L and padding) × lanes."""
    steps: Values
    """By label, and 0 between columns."""
    by_pair: Padded
    odds: Values
    factors: Values
    """Two numbers for each of one event's candidates."""
    lane_numbers: Values


class CandidateSweeper:
    """`weights` are never written to."""

    def __init__(
        self,
        merged: MergedProblem,
        events: Padded,
        pairs: ActivePairs,
        prior: SparsePrior,
        weights: Values,
        candidates: Candidates,
        damping: float,
    ) -> None:
        self._merged, self._events, self._pairs, self._prior = merged, events, pairs, prior
        self._candidates = candidates
        self._weights = self._other_weights = weights
        self._margins, self._other_margins = candidates.margins, candidates.margins.copy()
        width = whole_lanes(pairs.n_labels) + WIDTH
        self._scratch = _Scratch(
            aligned_zeros(width, WIDTH, np.float32),
            zeros(width),
            aligned_zeros(4, width, np.float32),
            zeros(MOST_CANDIDATES),
            zeros(MOST_CANDIDATES),
            np.arange(WIDTH, dtype=np.float32),
        )
        self.objective = penalty(pairs, prior, weights) + self._loss(self._margins)
        damped = merged.damped(prior.precision, self.objective)
        self._anchor = _Anchor(weights, candidates.corrections, damping, damped)
        self.promised_fall = 0.0
        """By the slopes of the last sweep, if it was plain."""

    def attempt(self, order: NDArray[np.int64], momentum: float, relaxation: float) -> float:
        earlier = self._other_weights if momentum else self._weights
        trial = zeros(len(earlier)) if self._other_weights is self._anchor.weights else self._other_weights
        margins = self._other_margins
        if momentum:
            margins -= self._margins
            margins *= np.float32(-momentum)
            margins += self._margins
        else:
            margins[:] = self._margins
        columns, candidates = self._merged.columns, self._candidates._replace(margins=margins)
        self.promised_fall = _sweep(
            order, columns.run_bounds, columns.by_column.arrays(), self._events, self._pairs, self._prior,
            self._anchor, candidates, (self._weights, earlier, trial), self._scratch, momentum, relaxation,
        )  # fmt: skip
        if relaxation and self._merged.can_rebalance:
            nests = columns.nest_parents, columns.nest_children.arrays()
            rebalance(*nests, self._pairs, self._prior.precision, self._prior.mean, trial)
        self._other_weights = trial
        self._reached = penalty(self._pairs, self._prior, trial) + _correction(self._anchor, trial)
        self._reached += self._loss(margins)
        return self._reached

    def accept(self) -> None:
        self._weights, self._other_weights = self._other_weights, self._weights
        self._margins, self._other_margins = self._other_margins, self._margins
        self.objective = self._reached

    def weights(self) -> Values:
        return self._weights

    def _loss(self, margins: Values) -> float:
        return _loss(self._candidates._replace(margins=margins), self._merged.event_weights)


@kernel()
def penalty(pairs: ActivePairs, prior: SparsePrior, weights: Values) -> float:
    summed = 0.0
    for p, precision in enumerate(prior.precision):
        squares, sizes = filled(weights, 0), filled(weights, 0)
        for at in range(pairs.bounds[p], pairs.bounds[p + 1], WIDTH):
            lanes = load(weights, 0, at)
            offsets = _offsets(lanes, prior.mean, at)
            squares += offsets * offsets
            sizes += size_of(lanes)
        summed += total(squares * precision * 0.5 + sizes * prior.l1)
    return summed


@kernel()
def _correction(anchor: _Anchor, weights: Values) -> float:
    summed = 0.0
    for at in range(0, len(weights), WIDTH):
        moved = load(weights, 0, at) - load(anchor.weights, 0, at)
        summed += total((load(anchor.corrections, 0, at) + _stiffness(anchor, at) * moved * 0.5) * moved)
    return summed


@inlined
def _stiffness(anchor: _Anchor, at: int) -> Any:
    """ρ |r|."""
    return size_of(load(anchor.corrections, 0, at)) * anchor.damping


@kernel()
def candidate_masses(
    events: Padded, candidates: Candidates
) -> tuple[tuple[NDArray[np.int64], Labels], Values]:
    """Each event's candidates as a sparse row, with their c_n s_n Q(y|x_n)."""
    indptr, shares = np.zeros(len(events) + 1, np.int64), np.empty(MOST_CANDIDATES, np.float32)
    indptr[1:] = np.cumsum(candidates.sizes.astype(np.int64))
    labels, masses = np.empty(indptr[-1], np.uint16), np.empty(indptr[-1], np.float32)
    for n, size in enumerate(candidates.sizes):
        factor = events[n, WEIGHTED_SCALE] / (1 + _odds(n, size, candidates, shares))
        for k in range(size):
            labels[indptr[n] + k], masses[indptr[n] + k] = (
                candidates.labels[place(candidates, n, k)],
                shares[k] * factor,
            )
    return (indptr, labels), masses


@kernel()
def _loss(candidates: Candidates, event_weights: Floats) -> float:
    loss, margins = 0.0, candidates.margins
    for n, size in enumerate(candidates.sizes):
        highest, summed = filled(margins, 0), filled(margins, 0)
        for k in range(0, size, WIDTH):
            highest = larger(highest, load(margins, 0, place(candidates, n, k)))
        top = largest(highest)
        for k in range(0, size, WIDTH):
            summed += exp(larger(load(margins, 0, place(candidates, n, k)) - top, LOWEST_SCORE))
        loss += event_weights[n] * (top + math.log(math.exp(-np.float64(top)) + total(summed)))
    return loss


@inlined
def _odds(n: int, size: int, candidates: Candidates, odds: Values) -> Any:
    """Fill in the odds of an event's candidates against its gold label, and return their sum."""
    summed = filled(odds, 0)
    for k in range(0, size, WIDTH):
        lanes = exp(
            smaller(larger(load(candidates.margins, 0, place(candidates, n, k)), LOWEST_SCORE), -LOWEST_SCORE)
        )
        store(odds, 0, k, lanes)
        summed += lanes
    return total(summed)


@inlined
def _offsets(weights: Any, mean: Values, at: int) -> Any:
    return weights - load(mean, 0, at) if len(mean) else weights


@kernel()
def _sweep(
    order: NDArray[np.int64],
    run_bounds: NDArray[np.int64],
    by_column: CsrArrays,
    events: Padded,
    pairs: ActivePairs,
    prior: SparsePrior,
    anchor: _Anchor,
    candidates: Candidates,
    states: tuple[Values, Values, Values],
    scratch: _Scratch,
    momentum: float,
    relaxation: float,
) -> float:
    """The states are the weights, those before them, and the array for the new ones."""
    (indptr, members), (weights, earlier, trial), promised = by_column, states, 0.0
    for run in order:
        for p in range(run_bounds[run], run_bounds[run + 1]):
            first, stop, start, end = indptr[p], indptr[p + 1], pairs.bounds[p], pairs.bounds[p + 1]
            for at in range(start, end, WIDTH):
                now = load(weights, 0, at)
                store(trial, 0, at, now + (now - load(earlier, 0, at)) * momentum)
            column = (members, first, stop, events, candidates, pairs.labels, start, end, scratch)
            max_scale, curvature = _find_roots(column, pairs.n_labels, prior, anchor, p, trial, relaxation)
            if relaxation > 0:
                _relax(start, end, prior, anchor, p, trial, scratch.by_pair, curvature, max_scale, relaxation)
            else:
                promised += _promised_fall(start, end, prior.l1, trial, scratch.by_pair)
            for at in range(start, end, WIDTH):
                store(trial, 0, at, load(trial, 0, at) + load(scratch.by_pair, _STEP, at - start))
            if relaxation > 0 and pairs.sizes[p] == pairs.n_labels and not prior.l1:
                _centre(start, end, pairs.n_labels, prior.mean, trial)
            _spread_steps(pairs.labels, start, end, scratch, True)
            _move_margins(members, first, stop, events, candidates, scratch.steps)
            _spread_steps(pairs.labels, start, end, scratch, False)
    return promised


_Column = tuple[NDArray[np.uint32], int, int, Padded, Candidates, Labels, int, int, _Scratch]


@inlined
def _find_roots(
    column: _Column,
    n_labels: int,
    prior: SparsePrior,
    anchor: _Anchor,
    p: int,
    weights: Values,
    relaxation: float,
) -> tuple[Any, Any]:
    """Fill in all the rows by pair. Return the largest s_n, and the gold labels' curvature."""
    labels, start, end, scratch = column[5:]
    sums, by_pair, precision, l1 = scratch.sums, scratch.by_pair, prior.precision[p], prior.l1
    damped = anchor.damped[p] if relaxation > 0 else precision
    min_scale, max_scale, gold_curvature = _sum_column(column, False)
    sums[n_labels, _SLOPE] = 0
    limit, settled = search_limits(relaxation, max_scale)
    mean_scale, moved = (min(min_scale, max_scale) + max_scale) * np.float32(0.5), filled(sums, 0)
    for at in range(start, end, WIDTH):
        now, moment = load(weights, 0, at), gather(sums, _MOMENT, labels, at)
        slope = gather(sums, _SLOPE, labels, at) + load(anchor.corrections, 0, at)
        stiffness = _stiffness(anchor, at)
        slope += _offsets(now, prior.mean, at) * precision + (now - load(anchor.weights, 0, at)) * stiffness
        step = halley_step(slope, moment, stiffness + damped, now, l1, limit, max_scale, mean_scale)
        store(by_pair, _SLOPE, at - start, slope)
        store(by_pair, _MOMENT, at - start, moment)
        store(by_pair, _CURVATURE, at - start, gather(sums, _CURVATURE, labels, at))
        store(by_pair, _STEP, at - start, step)
        moved = larger(moved, size_of(step))
    for _ in range(MOST_NEWTON_STEPS):
        if not largest(moved) > settled:
            break
        if min_scale < max_scale:
            _spread_steps(labels, start, end, scratch, True)
            _sum_column(column, True)
        moved = filled(sums, 0)
        for at in range(start, end, WIDTH):
            step, moment = load(by_pair, _STEP, at - start), load(by_pair, _MOMENT, at - start)
            if min_scale < max_scale:
                growth, derivative = gather(sums, _SLOPE, labels, at), gather(sums, _MOMENT, labels, at)
            else:
                derivative = moment * exp(step * max_scale)
                growth = (derivative - moment) / max_scale
            pull = _stiffness(anchor, at) + damped
            excess = growth + step * pull + load(by_pair, _SLOPE, at - start)
            root = newton_step(step, excess, derivative + pull, load(weights, 0, at), l1, limit, max_scale)
            store(by_pair, _STEP, at - start, root)
            moved = larger(moved, size_of(root - step))
    return max_scale, gold_curvature


@inlined
def _sum_column(column: _Column, grown: bool) -> tuple[Any, Any, Any]:
    """Fill in the table for the column's labels; the others' rows are never read.

    If `grown`, the slope's place has Σ_n m_n (exp(s_n δ) − 1), and the moment's has its derivative.
    Return the least and the largest s_n, and the gold labels' curvature.
    """
    members, first, stop, events, candidates, labels, start, end, scratch = column
    sums, steps, _, odds, factors, lane_numbers = scratch
    numbers = load(lane_numbers, 0, 0)
    is_slope, is_moment, is_curvature = (
        equal(numbers, _SLOPE),
        equal(numbers, _MOMENT),
        equal(numbers, _CURVATURE),
    )
    for at in range(start, end):
        store(sums, item(labels, at), 0, 0)
    min_scale: Any = np.float32(np.inf)
    max_scale: Any = np.float32(1e-12)
    gold_curvature: Any = np.float32(1e-30)
    for k in range(first, stop):
        _prefetch_event(item(members, min(k + _LOOK_AHEAD, len(members) - 1)), events, candidates)
        n = item(members, k)
        label, scale, mass = np.uint32(events[n, LABEL]), events[n, SCALE], events[n, WEIGHTED_SCALE]
        size = item(candidates.sizes, n)
        wrong = _odds(n, size, candidates, odds)
        gold = np.float32(1) / (np.float32(1) + wrong)
        wrong *= gold
        if grown:
            both, less = (is_slope + is_moment * scale) * (mass * gold), is_slope * (mass * gold)
            for j in range(0, size, WIDTH):
                at = place(candidates, n, j)
                store(factors, 0, 0, exp(gather(steps, 0, candidates.labels, at) * scale))
                for lane in range(WIDTH):
                    grew = both * item(factors, lane) - less
                    add_to(sums, item(candidates.labels, at + lane), 0, grew * item(odds, j + lane))
            add_to(sums, label, 0, both * math.exp(steps[label] * scale) - less)
        else:
            # Odds of h add their mass, moment and curvature: h · (linear + h · square).
            linear = (is_slope + (is_moment + is_curvature) * scale) * (mass * gold)
            square = is_curvature * (-mass * scale * gold * gold)
            for j in range(0, size, WIDTH):
                at = place(candidates, n, j)
                _add_four(sums, candidates.labels, at, odds, j, linear, square)
                _add_four(sums, candidates.labels, at + 4, odds, j + 4, linear, square)
            add_to(
                sums,
                label,
                0,
                ((is_moment + is_curvature * wrong) * (gold * scale) - is_slope * wrong) * mass,
            )
            gold_curvature += mass * scale * gold * wrong
            min_scale, max_scale = min(min_scale, scale), max(max_scale, scale)
    return min_scale, max_scale, gold_curvature


@inlined
def _add_four(sums: Padded, labels: Labels, at: int, odds: Values, k: int, linear: Any, square: Any) -> None:
    """Written out, since loops over lanes are never unrolled."""
    a, b, c, d = four_items(odds, k)
    ya, yb, yc, yd = four_items(labels, at)
    add_to(sums, ya, 0, (linear + square * a) * a)
    add_to(sums, yb, 0, (linear + square * b) * b)
    add_to(sums, yc, 0, (linear + square * c) * c)
    add_to(sums, yd, 0, (linear + square * d) * d)


@inlined
def _relax(
    start: int,
    end: int,
    prior: SparsePrior,
    anchor: _Anchor,
    p: int,
    weights: Values,
    by_pair: Padded,
    gold_curvature: Any,
    max_scale: Any,
    relaxation: float,
) -> None:
    for j in range(0, end - start, WIDTH):
        pull = _stiffness(anchor, start + j) + anchor.damped[p]
        step = relaxed_among_labels(
            load(by_pair, _STEP, j), load(by_pair, _MOMENT, j), load(by_pair, _CURVATURE, j), gold_curvature,
            pull, load(weights, 0, start + j), prior.l1, max_scale, relaxation,
        )  # fmt: skip
        store(by_pair, _STEP, j, step)


@inlined
def _promised_fall(start: int, end: int, l1: float, weights: Values, by_pair: Padded) -> float:
    """Were J' quadratic, a root would gain half of what its slope offers."""
    offered = filled(weights, 0)
    for j in range(0, end - start, WIDTH):
        now, step = load(weights, 0, start + j), load(by_pair, _STEP, j)
        offered -= step * load(by_pair, _SLOPE, j) + (size_of(now + step) - size_of(now)) * l1
    return np.float64(total(offered)) / 2


@inlined
def _centre(start: int, end: int, n_labels: int, mean: Values, weights: Values) -> None:
    """Shift a whole row, which changes no probability, to lower its penalty."""
    summed = filled(weights, 0)
    for at in range(start, end, WIDTH):
        summed += _offsets(load(weights, 0, at), mean, at)
    shift = total(summed) / np.float32(n_labels)
    for at in range(start, end, WIDTH):
        store(weights, 0, at, load(weights, 0, at) - shift)
    for at in range(start + n_labels, end):
        weights[at] = 0


@inlined
def _spread_steps(labels: Labels, start: int, end: int, scratch: _Scratch, keep: bool) -> None:
    """Write the steps by label, or clear them."""
    steps, by_pair = scratch.steps, scratch.by_pair
    for at in range(start, end):
        steps[item(labels, at)] = item(by_pair, _STEP * by_pair.shape[1] + at - start) if keep else 0


@inlined
def _move_margins(
    members: NDArray[np.uint32], first: int, stop: int, events: Padded, candidates: Candidates, steps: Values
) -> None:
    for k in range(first, stop):
        if k + _STILL_CACHED < stop:
            _prefetch_event(item(members, k + _LOOK_AHEAD), events, candidates)
        n = item(members, k)
        gold, scale = steps[np.uint32(events[n, LABEL])], events[n, SCALE]
        for j in range(0, item(candidates.sizes, n), WIDTH):
            at = place(candidates, n, j)
            moved = (gather(steps, 0, candidates.labels, at) - gold) * scale
            store(candidates.margins, 0, at, load(candidates.margins, 0, at) + moved)


@inlined
def _prefetch_event(n: int, events: Padded, candidates: Candidates) -> None:
    prefetch(events, n * events.shape[1])
    prefetch(candidates.sizes, n)
    prefetch(candidates.labels, n * WIDTH)
    prefetch(candidates.margins, n * WIDTH)
