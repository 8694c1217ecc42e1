"""One sweep of `iis` over the active pairs, in which each event has only its gold label and its candidates.

    J'(w) = Σ_n c_n ln(1 + Σ_k exp(margin_nk)) + Σ_py (r d + ρ |r| d²/2)_py + penalty(w)        d = w − w⁰

w⁰ are the weights for which the candidates and the corrections r were found. There, J' has the same value and
gradient as J. The damping ρ stands for the curvature of the labels that are not candidates. Without it, only
the prior would keep J' from falling without limit.

A column takes the steps of `iis_step`, and its events' margins (N × K) grow by s_n (δ_k − δ_gold). So each 1
in the matrix costs a sweep K operations instead of L.
"""

import math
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
    add_to,
    aligned_zeros,
    exp,
    filled,
    four_items,
    gather,
    item,
    larger,
    largest,
    load,
    only_lane,
    prefetch,
    store,
    total,
    whole_lanes,
)
from textmaxent.base.sparse import CsrArrays
from textmaxent.solvers.active_pairs import ActivePairs, Labels, Values, zeros
from textmaxent.solvers.iis_step import (
    MAX_NEWTON_STEPS,
    Equation,
    centre_row,
    first_step,
    growth_at_one_size,
    minus_mean,
    next_step,
    relax,
    row_penalty,
    search_limits,
)
from textmaxent.solvers.sequential.candidates import MAX_CANDIDATES, Candidates, find_odds, position
from textmaxent.solvers.sequential.merged import LABEL, MIN_SCORE, SCALE, WEIGHTED_SCALE, MergedProblem

# The lanes of a row of `_Scratch.sums`, and the rows of `_Scratch.by_pair`.
_SLOPE, _MOMENT, _CURVATURE, _STEP = range(4)
_LOOK_AHEAD = 8
_STILL_CACHED = 1000


class SparsePrior(NamedTuple):
    precision: Values
    """C: 1/σ²."""
    mean: Values
    """μ for each active pair, or empty for μ = 0."""
    l1: float


class _Anchor(NamedTuple):
    """The terms of J' that stay fixed during the sweeps."""

    weights: Values
    """w⁰."""
    corrections: Values
    """r."""
    damping: float
    """ρ."""
    damped: Values
    """C: what a step adds to its curvature, as `MergedProblem.damped` gives it."""


class _Scratch(NamedTuple):
    sums: Padded
    """A row of lanes for each label, so that one addition updates all its sums over a column's events."""
    steps: Values
    """δ for each label. It is all 0 between two columns."""
    by_pair: Padded
    """The sums and δ, in the order of the column's active pairs."""
    odds: Values
    factors: Values
    """With `odds`, room for two numbers for each of one event's candidates."""


class _Column(NamedTuple):
    """A column holds in the events members[first:stop], and has the active labels labels[start:end]."""

    members: NDArray[np.uint32]
    first: int
    stop: int
    events: Padded
    candidates: Candidates
    labels: Labels
    start: int
    end: int


class CandidateSweeper:
    """The `Sweeper` that minimises J'. It never writes to the `weights` that it is given."""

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
            zeros(MAX_CANDIDATES),
            zeros(MAX_CANDIDATES),
        )
        self.objective = penalty(pairs, prior, weights) + self._loss(self._margins)
        damped = merged.damped(prior.precision, self.objective)
        self._anchor = _Anchor(weights, candidates.corrections, damping, damped)
        self.promised_fall = 0.0
        """The fall in J' that the slopes of the last sweep promised, if it was plain."""

    def attempt(self, order: NDArray[np.int64], momentum: float, relaxation: float) -> float:
        previous = self._other_weights if momentum else self._weights
        trial = zeros(len(previous)) if self._other_weights is self._anchor.weights else self._other_weights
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
            self._anchor, candidates, (self._weights, previous, trial), self._scratch, momentum, relaxation,
        )  # fmt: skip
        if relaxation and self._merged.can_rebalance:
            nests = columns.nest_parents, columns.nest_children.arrays()
            positions = np.empty(len(columns), np.int64)
            _rebalance(*nests, self._pairs, self._prior.precision, self._prior.mean, trial, positions)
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
    for p in range(len(prior.precision)):
        start, width = pairs.bounds[p], pairs.bounds[p + 1] - pairs.bounds[p]
        summed += row_penalty(weights, prior.mean, start, width, prior.precision[p], prior.l1)
    return summed


@kernel()
def _correction(anchor: _Anchor, weights: Values) -> float:
    """Return the second term of J'."""
    summed = 0.0
    for at in range(0, len(weights), WIDTH):
        moved = load(weights, 0, at) - load(anchor.weights, 0, at)
        summed += total((load(anchor.corrections, 0, at) + _stiffness(anchor, at) * moved * 0.5) * moved)
    return summed


@inlined
def _stiffness(anchor: _Anchor, at: int) -> Lanes:
    """Return ρ |r| for the pairs at a flat position."""
    return absolute(load(anchor.corrections, 0, at)) * anchor.damping


@kernel()
def _loss(candidates: Candidates, event_weights: Floats) -> float:
    """Return the first term of J'."""
    loss, margins = 0.0, candidates.margins
    for n in range(len(event_weights)):
        size = candidates.sizes[n]
        highest, summed = filled(margins, 0), filled(margins, 0)
        for k in range(0, size, WIDTH):
            highest = larger(highest, load(margins, 0, position(candidates, n, k)))
        top = largest(highest)
        for k in range(0, size, WIDTH):
            summed += exp(larger(load(margins, 0, position(candidates, n, k)) - top, MIN_SCORE))
        loss += event_weights[n] * (top + math.log(math.exp(-np.float64(top)) + total(summed)))
    return loss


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
    """Update every column. For a plain sweep, return the fall in J' that its slopes promised.

    The `states` are the current weights, the previous ones, and the array for the new ones.
    """
    (indptr, members), (weights, previous, trial), promised = by_column, states, 0.0
    for run in order:
        for p in range(run_bounds[run], run_bounds[run + 1]):
            start, end = pairs.bounds[p], pairs.bounds[p + 1]
            for at in range(start, end, WIDTH):
                now = load(weights, 0, at)
                store(trial, 0, at, now + (now - load(previous, 0, at)) * momentum)
            column = _Column(members, indptr[p], indptr[p + 1], events, candidates, pairs.labels, start, end)
            promised += _make_steps(p, column, pairs.n_labels, prior, anchor, trial, scratch, relaxation)
            if relaxation > 0 and pairs.sizes[p] == pairs.n_labels and not prior.l1:
                centre_row(trial, prior.mean, start, pairs.n_labels, prior.precision[p], prior.l1)
            _move_margins(column, scratch)
    return promised


@inlined
def _make_steps(
    p: int,
    column: _Column,
    n_labels: int,
    prior: SparsePrior,
    anchor: _Anchor,
    weights: Values,
    scratch: _Scratch,
    relaxation: float,
) -> float:
    """Add δ to the column's weights, and leave it in `by_pair`. If it is plain, return the fall it promises.

    One pass over the events gives the growth of all the pairs, so their searches for the root go in step.
    """
    labels, start, end = column.labels, column.start, column.end
    sums, by_pair, precision = scratch.sums, scratch.by_pair, prior.precision[p]
    min_scale, max_scale, gold_curvature = _sum_column(column, scratch)
    sums[n_labels, _SLOPE] = 0  # The padding must not move.
    reach, tolerance = search_limits(relaxation)
    damped = anchor.damped[p] if relaxation > 0 else precision
    terms = (by_pair, weights, anchor, start, damped, prior.l1, reach / max_scale, max_scale)

    mean_scale, change = (min(min_scale, max_scale) + max_scale) * np.float32(0.5), filled(sums, 0)
    for at in range(start, end, WIDTH):
        weight = load(weights, 0, at)
        slope = gather(sums, _SLOPE, labels, at) + load(anchor.corrections, 0, at)
        slope += minus_mean(weight, prior.mean, at) * precision
        slope += (weight - load(anchor.weights, 0, at)) * _stiffness(anchor, at)
        store(by_pair, _SLOPE, at - start, slope)
        store(by_pair, _MOMENT, at - start, gather(sums, _MOMENT, labels, at))
        store(by_pair, _CURVATURE, at - start, gather(sums, _CURVATURE, labels, at))
        step = first_step(_equation(at, terms), mean_scale)
        store(by_pair, _STEP, at - start, step)
        change = larger(change, absolute(step))

    for _ in range(MAX_NEWTON_STEPS):
        if not largest(change) * max_scale > tolerance:
            break
        if min_scale < max_scale:
            _sum_growth(column, scratch)
        change = filled(sums, 0)
        for at in range(start, end, WIDTH):
            equation, step = _equation(at, terms), load(by_pair, _STEP, at - start)
            if min_scale < max_scale:
                growth, derivative = gather(sums, _SLOPE, labels, at), gather(sums, _MOMENT, labels, at)
            else:
                growth, derivative = growth_at_one_size(equation, step)
            root = next_step(equation, step, growth, derivative)
            store(by_pair, _STEP, at - start, root)
            change = larger(change, absolute(root - step))

    offered = filled(sums, 0)
    for at in range(start, end, WIDTH):
        equation, step = _equation(at, terms), load(by_pair, _STEP, at - start)
        if relaxation > 0:
            step = relax(equation, step, load(by_pair, _CURVATURE, at - start), gold_curvature, relaxation)
            store(by_pair, _STEP, at - start, step)
        else:
            lasso = (absolute(equation.weight + step) - absolute(equation.weight)) * prior.l1
            offered -= step * equation.slope + lasso
        add_to(weights, 0, at, step)
    return total(offered) / 2  # If J' were quadratic, a root would gain half of what its slope offers.


@inlined
def _equation(at: int, terms: tuple[Padded, Values, _Anchor, int, Lanes, float, Lanes, Lanes]) -> Equation:
    """Return the IIS equation of the pairs at a flat position."""
    by_pair, weights, anchor, start, damped, l1, max_step, max_scale = terms
    slope, moment = load(by_pair, _SLOPE, at - start), load(by_pair, _MOMENT, at - start)
    return Equation(
        slope, moment, _stiffness(anchor, at) + damped, load(weights, 0, at), l1, max_step, max_scale
    )


@inlined
def _sum_column(column: _Column, scratch: _Scratch) -> tuple[Lanes, Lanes, Lanes]:
    """Fill in `sums` for the column's labels. The rows of other labels are written too, but never read.

    Return the smallest and the largest s_n, and the curvature of the gold labels.
    """
    members, first, stop, events, candidates, labels, start, end = column
    sums, odds = scratch.sums, scratch.odds
    is_slope, is_moment = only_lane(sums, _SLOPE), only_lane(sums, _MOMENT)
    is_curvature = only_lane(sums, _CURVATURE)
    for at in range(start, end):
        store(sums, item(labels, at), 0, 0)
    min_scale, max_scale, gold_curvature = np.float32(np.inf), np.float32(1e-12), np.float32(1e-30)
    for k in range(first, stop):
        _prefetch_event(item(members, min(k + _LOOK_AHEAD, len(members) - 1)), events, candidates)
        n = item(members, k)
        label, scale, mass = np.uint32(events[n, LABEL]), events[n, SCALE], events[n, WEIGHTED_SCALE]
        wrong = find_odds(candidates, n, odds)
        gold = np.float32(1) / (np.float32(1) + wrong)
        wrong *= gold
        # A candidate with odds h adds h · (linear + h · square) to its slope, moment and curvature.
        linear = (is_slope + (is_moment + is_curvature) * scale) * (mass * gold)
        square = is_curvature * (-mass * scale * gold * gold)
        for j in range(0, item(candidates.sizes, n), WIDTH):
            at = position(candidates, n, j)
            _add_four(sums, candidates.labels, at, odds, j, linear, square)
            _add_four(sums, candidates.labels, at + 4, odds, j + 4, linear, square)
        add_to(
            sums, label, 0, ((is_moment + is_curvature * wrong) * (gold * scale) - is_slope * wrong) * mass
        )
        gold_curvature += mass * scale * gold * wrong
        min_scale, max_scale = min(min_scale, scale), max(max_scale, scale)
    return min_scale, max_scale, gold_curvature


@inlined
def _add_four(
    sums: Padded, labels: Labels, at: int, odds: Values, k: int, linear: Lanes, square: Lanes
) -> None:
    """Add four candidates to `sums`. They are written out, because loops over lanes are never unrolled."""
    a, b, c, d = four_items(odds, k)
    ya, yb, yc, yd = four_items(labels, at)
    add_to(sums, ya, 0, (linear + square * a) * a)
    add_to(sums, yb, 0, (linear + square * b) * b)
    add_to(sums, yc, 0, (linear + square * c) * c)
    add_to(sums, yd, 0, (linear + square * d) * d)


@inlined
def _sum_growth(column: _Column, scratch: _Scratch) -> None:
    """Write growth(δ) to the slope's place in `sums`, and its derivative to the moment's."""
    members, first, stop, events, candidates, labels, start, end = column
    sums, steps, _, odds, factors = scratch
    is_growth, is_derivative = only_lane(sums, _SLOPE), only_lane(sums, _MOMENT)
    _spread_steps(column, scratch)
    for at in range(start, end):
        store(sums, item(labels, at), 0, 0)
    for k in range(first, stop):
        _prefetch_event(item(members, min(k + _LOOK_AHEAD, len(members) - 1)), events, candidates)
        n = item(members, k)
        label, scale = np.uint32(events[n, LABEL]), events[n, SCALE]
        gold_mass = events[n, WEIGHTED_SCALE] / (np.float32(1) + find_odds(candidates, n, odds))
        grown, before = (is_growth + is_derivative * scale) * gold_mass, is_growth * gold_mass
        for j in range(0, item(candidates.sizes, n), WIDTH):
            at = position(candidates, n, j)
            store(factors, 0, 0, exp(gather(steps, 0, candidates.labels, at) * scale))
            for lane in range(WIDTH):
                terms = (grown * item(factors, lane) - before) * item(odds, j + lane)
                add_to(sums, item(candidates.labels, at + lane), 0, terms)
        add_to(sums, label, 0, grown * exp(steps[label] * scale) - before)


@inlined
def _spread_steps(column: _Column, scratch: _Scratch) -> None:
    """Copy the column's steps from `by_pair` to `steps`, where they can be looked up by label."""
    steps, by_pair = scratch.steps, scratch.by_pair
    for at in range(column.start, column.end):
        steps[item(column.labels, at)] = item(by_pair, _STEP * by_pair.shape[1] + at - column.start)


@inlined
def _move_margins(column: _Column, scratch: _Scratch) -> None:
    """Add s_n (δ_k − δ_gold) to the margins of the column's events."""
    (members, first, stop, events, candidates, labels, start, end), steps = column, scratch.steps
    _spread_steps(column, scratch)
    for k in range(first, stop):
        if k + _STILL_CACHED < stop:
            _prefetch_event(item(members, k + _LOOK_AHEAD), events, candidates)
        n = item(members, k)
        gold, scale = steps[np.uint32(events[n, LABEL])], events[n, SCALE]
        for j in range(0, item(candidates.sizes, n), WIDTH):
            at = position(candidates, n, j)
            add_to(candidates.margins, 0, at, (gather(steps, 0, candidates.labels, at) - gold) * scale)
    for at in range(start, end):
        steps[item(labels, at)] = 0


@inlined
def _prefetch_event(n: int, events: Padded, candidates: Candidates) -> None:
    prefetch(events, n * events.shape[1])
    prefetch(candidates.sizes, n)
    prefetch(candidates.labels, n * WIDTH)
    prefetch(candidates.margins, n * WIDTH)


@kernel()
def _rebalance(
    parents: NDArray[np.int64],
    nests: CsrArrays,
    pairs: ActivePairs,
    precision: Values,
    mean: Values,
    weights: Values,
    places: NDArray[np.int64],
) -> None:
    """Make the move of `merged.rebalance`, for each label that a parent and all its children have."""
    indptr, children = nests
    for nest, p in enumerate(parents):
        family, fewest = children[indptr[nest] : indptr[nest + 1]], p
        for c in family:
            fewest = c if pairs.sizes[c] < pairs.sizes[fewest] else fewest
        for label in pairs.labels[pairs.bounds[fewest] : pairs.bounds[fewest] + pairs.sizes[fewest]]:
            at = _find_pair(pairs, p, label)
            slope, curvature = 0.0, np.float64(precision[p])
            for k, c in enumerate(family):
                places[k] = _find_pair(pairs, int(c), label)
                if at < 0 or places[k] < 0:
                    break
                slope -= (weights[places[k]] - (mean[places[k]] if len(mean) else 0)) * precision[c]
                curvature += precision[c]
            else:
                move = (slope + (weights[at] - (mean[at] if len(mean) else 0)) * precision[p]) / curvature
                weights[at] -= move
                for k in range(len(family)):
                    weights[places[k]] += move


@inlined
def _find_pair(pairs: ActivePairs, p: int, label: int) -> int:
    """Return the flat position of a pair, or −1 if it is not active."""
    start, size = pairs.bounds[p], pairs.sizes[p]
    if size == pairs.n_labels:
        return start + label
    while size > 1:
        half = size // 2
        start, size = start + half * (pairs.labels[start + half] <= label), size - half
    return start if size and pairs.labels[start] == label else -1
