"""One sweep of `iis` over the merged columns, for any number of labels.

Each event keeps the odds of every wrong label against its gold one (N × W), and their sum. For a column,

    slope_y  = Σ_n c_n s_n (P(y|x_n) − [y_n = y]) + (w_y − μ_y)/σ²
    moment_y = Σ_n c_n s_n² P(y|x_n)

give the steps δ_y of `iis_step`, and its events' odds are then multiplied by exp(s_n (δ_y − δ_gold)). The
curvature of a relaxed step takes P(1 − P) exactly for an event's gold label, and on average for the others.

There are two sets of weights (C × W) and of scores (N × W): the current one, and the previous one, which an
attempt overwrites. After each sweep the scores and J are computed afresh, so rounding errors do not build up.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import inlined, kernel
from textmaxent.base.lanes import (
    WIDTH,
    Lanes,
    Padded,
    add_to,
    aligned_zeros,
    exp,
    filled,
    four_items,
    item,
    larger,
    largest,
    load,
    only_lane,
    prefetch,
    smaller,
    store,
    total,
)
from textmaxent.base.sparse import CsrArrays
from textmaxent.solvers.iis_step import (
    Equation,
    centre_row,
    growth_at_one_size,
    minus_mean,
    relax,
    root_finder,
    row_penalty,
    search_limits,
)
from textmaxent.solvers.problem import Weights
from textmaxent.solvers.sequential.merged import (
    LABEL,
    MIN_SCORE,
    PADDING_SCORE,
    SCALE,
    SUM_OF_ODDS,
    WEIGHTED_SCALE,
    MergedProblem,
    PaddedProblem,
    over_events,
    rebalance,
    score,
)

# The rows of `_State.sums`. A "wrong" sum for a label is over the events whose gold label is another one.
_WRONG_MASS, _WRONG_MOMENT, _GOLD_MOMENT, _GOLD_SLOPE, _GOLD_CURVATURE, _STEP = range(6)
# A column's events are summed this many at a time.
_TILE = 8
_MIN_ODDS, _MAX_ODDS = 1e-20, 1e30

# An event is prefetched this many events before it is needed.
_LOOK_AHEAD = 16
# About this many events of a column that was just summed are still in the cache.
_STILL_CACHED = 1000
# An array of this many numbers stays in the cache.
_ALWAYS_CACHED = 100_000


class _State(NamedTuple):
    """The arrays that a sweep reads and writes."""

    weights: Padded
    trial: Padded
    """The previous weights, which the sweep replaces by the new ones."""
    odds: Padded
    sums: Padded
    """6 × W: the sums over the current column's events, and its step."""
    tile: Padded
    """For a tile of events, c_n s_n P(gold), and then the same times s_n."""
    damped: Padded
    """C: what a step adds to its curvature."""
    has_all_labels: NDArray[np.bool_]
    """C: whether all of a column's pairs exist."""


class _Options(NamedTuple):
    momentum: float
    relaxation: float
    l1: float
    is_scaled: bool
    """Whether some s_n is not 1."""


class _Column(NamedTuple):
    """A column holds in the events members[first:stop]."""

    members: NDArray[np.uint32]
    first: int
    stop: int
    events: Padded
    odds: Padded
    width: int


class ManyLabels:
    """The `Sweeper` that has a weight for each column and label."""

    def __init__(self, merged: MergedProblem, start: Weights | None, dtype: type) -> None:
        self._merged, self._padded = merged, PaddedProblem.of(merged, dtype)
        n_columns, n_events, width = len(merged.columns), len(merged.labels), self._padded.pairs.shape[1]
        self._weights, self._other_weights = (aligned_zeros(n_columns, width, dtype) for _ in range(2))
        self._scores, self._other_scores, self._odds = (
            aligned_zeros(n_events, width, dtype) for _ in range(3)
        )
        self._sums, self._tile = (
            aligned_zeros(_STEP + 1, width, dtype),
            aligned_zeros(2, _TILE, dtype).ravel(),
        )
        pairs = merged.prior.pairs
        self._has_all_labels = np.ones(n_columns, np.bool_) if pairs is None else pairs.all(axis=1)
        self._is_scaled = bool((merged.event_scales != 1).any())
        if start is None:
            self._scores[:, merged.n_labels :] = PADDING_SCORE
            self.objective = float(merged.event_weights.sum() * np.log(merged.n_labels))
        else:
            self._weights[:, : merged.n_labels] = start
            loss = score(merged, self._padded, self._weights, self._scores)
            self.objective = loss + merged.prior.penalty(self.weights())

    def attempt(self, order: NDArray[np.int64], momentum: float, relaxation: float) -> float:
        merged, padded, columns, trial = self._merged, self._padded, self._merged.columns, self._other_weights
        if not momentum:  # A failed attempt may have left NaN there, which a factor of 0 does not cancel.
            trial[:], self._other_scores[:] = self._weights, self._scores
        arrays = (padded.events, self._scores, self._other_scores, self._odds)
        over_events(
            lambda begin, end: _find_odds(begin, end, *arrays, momentum),
            len(self._odds),
            cost=4 * self._odds.size,
        )
        damped = merged.damped(padded.precision, self.objective) if relaxation else padded.precision
        state = _State(self._weights, trial, self._odds, self._sums, self._tile, damped, self._has_all_labels)
        options = _Options(momentum, relaxation, float(merged.prior.l1), self._is_scaled)
        penalty = _sweep(order, columns.run_bounds, columns.by_column.arrays(), padded, state, options)
        if relaxation and merged.can_rebalance:
            penalty -= rebalance(columns, padded.precision, padded.mean, padded.pairs, trial)
        self._reached = penalty + score(merged, padded, trial, self._other_scores)
        return self._reached

    def accept(self) -> None:
        self._weights, self._other_weights = self._other_weights, self._weights
        self._scores, self._other_scores = self._other_scores, self._scores
        self.objective = self._reached

    def weights(self) -> Weights:
        return self._weights[:, : self._merged.n_labels]


@kernel()
def _find_odds(
    begin: int, end: int, events: Padded, scores: Padded, previous: Padded, odds: Padded, momentum: float
) -> None:
    """Fill in the odds at the point to which momentum leads. Scores are linear in w, so no weight is read."""
    for n in range(begin, end):
        label = int(events[n, LABEL])
        gold = scores[n, label] + (scores[n, label] - previous[n, label]) * momentum
        highest, summed = filled(odds, -np.inf), filled(odds, 0)
        for j in range(0, odds.shape[1], WIDTH):
            lanes = load(scores, n, j) + (load(scores, n, j) - load(previous, n, j)) * momentum
            store(odds, n, j, lanes)
            highest = larger(highest, lanes)
        # A floor under the gold score keeps the odds finite, and in the right proportions.
        gold = larger(gold, largest(highest) + MIN_SCORE)
        for j in range(0, odds.shape[1], WIDTH):
            lanes = exp(larger(load(odds, n, j) - gold, MIN_SCORE)) * (1 - only_lane(odds, label - j))
            store(odds, n, j, lanes)
            summed += lanes
        events[n, SUM_OF_ODDS] = total(summed)


@kernel()
def _sweep(
    order: NDArray[np.int64],
    run_bounds: NDArray[np.int64],
    by_column: CsrArrays,
    padded: PaddedProblem,
    state: _State,
    options: _Options,
) -> float:
    """Update every column, and return the penalty of the new weights."""
    width, penalty = state.weights.shape[1], 0.0
    for run in order:
        for p in range(run_bounds[run], run_bounds[run + 1]):
            # Given the width as a constant, the compiler makes a second copy with no loops over lanes.
            if width == WIDTH:
                penalty += _update_column(np.int64(WIDTH), p, by_column, padded, state, options)
            else:
                penalty += _update_column(width, p, by_column, padded, state, options)
    return penalty


@inlined
def _update_column(
    width: int | np.int64,
    p: int,
    by_column: CsrArrays,
    padded: PaddedProblem,
    state: _State,
    options: _Options,
) -> float:
    """Make the step of column p, bring its events' odds up to date, and return its new penalty."""
    (indptr, members), is_relaxed = by_column, options.relaxation > 0
    column = _Column(members, item(indptr, p), item(indptr, p + 1), padded.events, state.odds, int(width))
    min_scale, max_scale = _sum_column(column, options.is_scaled, state.tile, state.sums)
    _find_steps(p, column, min_scale, max_scale, padded, state, options)
    start, precision = p * column.width, item(padded.precision, p)
    if is_relaxed and state.has_all_labels[p]:
        centre_row(state.trial, padded.mean, start, padded.n_labels, precision, options.l1)
    if is_relaxed and not options.is_scaled:
        _update_unscaled_odds(column, state.sums)
    else:
        _update_odds(column, state.sums, is_relaxed)
    return row_penalty(state.trial, padded.mean, start, column.width, precision, options.l1)


@inlined
def _sum_column(column: _Column, is_scaled: bool, tile: Padded, sums: Padded) -> tuple[Lanes, Lanes]:
    """Fill in the sums over the column's events, and return their smallest and largest s_n.

    If no event is scaled, the wrong moment equals the wrong mass, and is not summed.
    """
    members, first, stop, events, odds, width = column
    one, is_large = np.float32(1), odds.size > _ALWAYS_CACHED
    for j in range(0, width, WIDTH):
        store(sums, _WRONG_MASS, j, 0)
        store(sums, _WRONG_MOMENT, j, 0)
        store(sums, _GOLD_MOMENT, j, 0)
        store(sums, _GOLD_SLOPE, j, 0)
        store(sums, _GOLD_CURVATURE, j, 0)
    min_scale, max_scale = np.float32(np.inf), np.float32(1e-12)
    for start in range(first, stop, _TILE):
        count = min(_TILE, stop - start)
        for k in range(count):
            if is_large:
                _prefetch_event(item(members, min(start + k + _LOOK_AHEAD, len(members) - 1)), events, odds)
            n = item(members, start + k)
            label, scale = np.uint32(events[n, LABEL]), events[n, SCALE]
            p_gold = one / (one + events[n, SUM_OF_ODDS])
            gold_mass = events[n, WEIGHTED_SCALE] * p_gold
            wrong_mass = gold_mass * events[n, SUM_OF_ODDS]
            tile[k], tile[_TILE + k] = gold_mass, gold_mass * scale
            sums[_GOLD_MOMENT, label] += gold_mass * scale
            sums[_GOLD_SLOPE, label] += wrong_mass
            sums[_GOLD_CURVATURE, label] += wrong_mass * p_gold * scale
            min_scale, max_scale = min(min_scale, scale), max(max_scale, scale)
        # Four events at a time, because each addition has to wait until the last sum is stored.
        fours = count - count % 4
        for k in range(0, fours, 4):
            a, b, c, d = four_items(members, start + k)
            pa, pb, pc, pd = four_items(tile, k)
            if is_scaled:
                sa, sb, sc, sd = four_items(tile, _TILE + k)
                for j in range(0, width, WIDTH):
                    oa, ob, oc, od = load(odds, a, j), load(odds, b, j), load(odds, c, j), load(odds, d, j)
                    add_to(sums, _WRONG_MASS, j, oa * pa + ob * pb + oc * pc + od * pd)
                    add_to(sums, _WRONG_MOMENT, j, oa * sa + ob * sb + oc * sc + od * sd)
            else:
                for j in range(0, width, WIDTH):
                    lanes = load(odds, a, j) * pa + load(odds, b, j) * pb + load(odds, c, j) * pc
                    add_to(sums, _WRONG_MASS, j, lanes + load(odds, d, j) * pd)
        for k in range(fours, count):
            a, pa, sa = item(members, start + k), item(tile, k), item(tile, _TILE + k)
            for j in range(0, width, WIDTH):
                add_to(sums, _WRONG_MASS, j, load(odds, a, j) * pa)
                add_to(sums, _WRONG_MOMENT, j, load(odds, a, j) * sa)
    return min_scale, max_scale


@inlined
def _find_steps(
    p: int,
    column: _Column,
    min_scale: Lanes,
    max_scale: Lanes,
    padded: PaddedProblem,
    state: _State,
    options: _Options,
) -> None:
    """Write δ to `sums`, and the column's new weights to `trial`."""
    weights, trial, sums, width = state.weights, state.trial, state.sums, column.width
    momentum, relaxation, l1, is_scaled = options
    pairs_row, moment_row = min(p, len(padded.pairs) - 1), _WRONG_MOMENT if is_scaled else _WRONG_MASS
    slopes, curvatures = filled(weights, 1e-30), filled(weights, 1e-30)
    for j in range(0, width, WIDTH):
        slopes += load(sums, _GOLD_SLOPE, j)
        curvatures += load(sums, _GOLD_CURVATURE, j)
    gold_curvature = total(curvatures)
    curvature_per_mass = gold_curvature / total(slopes)
    reach, tolerance = search_limits(relaxation)
    mean_scale = (min(min_scale, max_scale) + max_scale) * np.float32(0.5)
    for j in range(0, width, WIDTH):
        weight = load(weights, p, j) + (load(weights, p, j) - load(trial, p, j)) * momentum
        slope = load(sums, _WRONG_MASS, j) - load(sums, _GOLD_SLOPE, j)
        slope += minus_mean(weight, padded.mean, p * width + j) * item(padded.precision, p)
        moment = load(sums, moment_row, j) + load(sums, _GOLD_MOMENT, j)
        max_step = load(padded.pairs, pairs_row, j) * (reach / max_scale)
        equation = Equation(slope, moment, item(state.damped, p), weight, l1, max_step, max_scale)
        step = _find_root(equation, mean_scale, tolerance, (column, j, min_scale < max_scale))
        if relaxation > 0:
            curvature = load(sums, _WRONG_MASS, j) * curvature_per_mass + load(sums, _GOLD_CURVATURE, j)
            step = relax(equation, step, curvature, gold_curvature, relaxation)
        store(sums, _STEP, j, step)
        store(trial, p, j, weight + step)


@inlined
def _sum_growth(equation: Equation, step: Lanes, place: tuple[_Column, int, bool]) -> tuple[Lanes, Lanes]:
    """Return growth(δ) and its derivative, for a column's labels from j on."""
    (members, first, stop, events, odds, _), j, scales_differ = place
    if not scales_differ:
        return growth_at_one_size(equation, step)
    growth, derivative = filled(odds, 0), filled(odds, 0)
    for k in range(first, stop):
        n = item(members, k)
        masses = load(odds, n, j) + only_lane(odds, int(events[n, LABEL]) - j)
        masses *= events[n, WEIGHTED_SCALE] / (np.float32(1) + events[n, SUM_OF_ODDS])
        grown = masses * exp(step * events[n, SCALE])
        growth += grown - masses
        derivative += grown * events[n, SCALE]
    return growth, derivative


_find_root = root_finder(_sum_growth)


@inlined
def _update_odds(column: _Column, sums: Padded, is_relaxed: bool) -> None:
    """Multiply the odds of the column's events by exp(2t), where t = s_n (δ_y − δ_gold) / 2.

    Relaxed steps are short, so four terms of the series of exp(t) suffice. The next sweep starts exact.
    """
    members, first, stop, events, odds, width = column
    for k in range(first, stop):
        if k + _STILL_CACHED < stop:
            _prefetch_event(item(members, k + _LOOK_AHEAD), events, odds)
        n = item(members, k)
        half_scale = filled(odds, events[n, SCALE]) * 0.5
        gold = half_scale * sums[_STEP, np.uint32(events[n, LABEL])]
        summed = filled(odds, 0)
        for j in range(0, width, WIDTH):
            t = load(sums, _STEP, j) * half_scale - gold
            if is_relaxed:
                factor = 1 + t * (1 + t * (1 / 2 + t * (1 / 6)))
                lanes = load(odds, n, j) * factor * factor + _MIN_ODDS
            else:
                lanes = smaller(load(odds, n, j) * exp(t + t) + _MIN_ODDS, _MAX_ODDS)
            store(odds, n, j, lanes)
            summed += lanes
        events[n, SUM_OF_ODDS] = total(summed)


@inlined
def _update_unscaled_odds(column: _Column, sums: Padded) -> None:
    """Update the odds when every s_n is 1. All the events then share the factors exp(δ_y)."""
    members, first, stop, events, odds, width = column
    for j in range(0, width, WIDTH):
        store(sums, _STEP, j, exp(load(sums, _STEP, j)))
    for k in range(first, stop):
        if k + _STILL_CACHED < stop:
            _prefetch_event(item(members, k + _LOOK_AHEAD), events, odds)
        n = item(members, k)
        over_gold = np.float32(1) / sums[_STEP, np.uint32(events[n, LABEL])]
        summed = filled(odds, 0)
        for j in range(0, width, WIDTH):
            lanes = load(odds, n, j) * load(sums, _STEP, j) * over_gold + _MIN_ODDS
            store(odds, n, j, lanes)
            summed += lanes
        events[n, SUM_OF_ODDS] = total(summed)


@inlined
def _prefetch_event(n: int, events: Padded, odds: Padded) -> None:
    prefetch(events, n * events.shape[1])
    prefetch(odds, n * odds.shape[1])
    prefetch(odds, (n + 1) * odds.shape[1] - 1)
