"""One sweep of `iis` over the merged columns, for any number of labels.

Each event keeps the odds of every wrong label against its gold one (N × W), and their sum. For a column,

    slope_y  = Σ_n c_n s_n (P(y|x_n) − [y_n = y]) + (w_y − μ_y)/σ²
    moment_y = Σ_n c_n s_n² P(y|x_n)

give the roots δ_y of `iis_root`, and its events' odds are multiplied by exp(s_n (δ_y − δ_gold)). To relax the
roots, the curvature takes P(1−P) exactly for an event's gold label, and on average for its wrong ones.

There are two sets of weights (C × W) and scores (N × W). The other set is the one before the current, until
an attempt writes over it. After each sweep the scores and J are computed afresh, so no rounding builds up.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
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
    NUMBERS,
    PADDING,
    SCALE,
    SUM_OF_ODDS,
    WEIGHTED_SCALE,
    MergedProblem,
    Padded,
    PaddedProblem,
    aligned_zeros,
    centre,
    over_events,
    rebalance,
    score,
)
from textmaxent.solvers.problem import CsrArrays, Weights

# A column is summed so many events at a time.
_TILE = 8
_SCRATCH_ROWS = 6

_LEAST_ODDS, _MOST_ODDS = 1e-20, 1e30
# The rows of the scratch array. All but the last are sums over a column's events.
_WRONG_MASS, _WRONG_MOMENT, _GOLD_MOMENT, _GOLD_SLOPE, _GOLD_CURVATURE, _STEP = range(_SCRATCH_ROWS)
_LOOK_AHEAD = 16
# About so many events of a column that has just been summed are still in the cache.
_STILL_CACHED = 1000
# An array of so many numbers needs no prefetching.
_ALWAYS_CACHED = 100_000


class ManyLabels:
    def __init__(self, merged: MergedProblem, start: Weights | None, dtype: type) -> None:
        self._merged, self._padded = merged, PaddedProblem.of(merged, dtype)
        n_columns, n_events, width = len(merged.columns), len(merged.labels), self._padded.labels.shape[1]
        self._weights, self._other_weights = (aligned_zeros(n_columns, width, dtype) for _ in range(2))
        self._scores, self._other_scores, self._odds = (
            aligned_zeros(n_events, width, dtype) for _ in range(3)
        )
        self._scratch = aligned_zeros(_SCRATCH_ROWS, width, dtype)
        self._gold_masses: Padded = np.zeros(2 * _TILE, dtype)
        self._scaled = bool((merged.event_scales != 1).any())
        if start is None:
            self._scores[:] = self._padded.labels[PADDING]
            self.objective = float(merged.event_weights.sum() * np.log(merged.n_labels))
        else:
            self._weights[:, : merged.n_labels] = start
            loss = score(merged, self._padded, self._weights, self._scores)
            self.objective = loss + merged.prior.penalty(self.weights())

    def attempt(self, order: NDArray[np.int64], momentum: float, relaxation: float) -> float:
        merged, padded, odds = self._merged, self._padded, self._odds
        if relaxation:
            padded = padded._replace(damped=merged.damped(padded.precision, self.objective))
        if not momentum:  # A failed attempt may have left NaN there, which 0 does not cancel.
            self._other_weights[:], self._other_scores[:] = self._weights, self._scores
        over_events(
            lambda begin, end: _find_odds(
                begin, end, padded, self._scores, self._other_scores, momentum, odds
            ),
            len(odds),
            cost=4 * odds.size,
        )
        penalty = _sweep(
            order, merged.columns.run_bounds, merged.columns.by_column.arrays(), padded,
            self._weights, self._other_weights, odds, self._scratch, self._gold_masses,
            momentum, relaxation, float(merged.prior.l1), self._scaled, int(merged.n_labels),
        )  # fmt: skip
        if relaxation and merged.can_rebalance:
            penalty -= rebalance(
                merged.columns, padded.precision, padded.mean, padded.pairs, self._other_weights
            )
        self._reached = penalty + score(merged, padded, self._other_weights, self._other_scores)
        return self._reached

    def accept(self) -> None:
        self._weights, self._other_weights = self._other_weights, self._weights
        self._scores, self._other_scores = self._other_scores, self._scores
        self.objective = self._reached

    def weights(self) -> Weights:
        return self._weights[:, : self._merged.n_labels]


@kernel()
def _find_odds(
    begin: int,
    end: int,
    padded: PaddedProblem,
    scores: Padded,
    earlier: Padded,
    momentum: float,
    odds: Padded,
) -> None:
    """The odds at the point where momentum leads. Scores are linear in w, so no weight is read."""
    events, labels = padded.events, padded.labels
    for n in range(begin, end):
        label = int(events[n, LABEL])
        gold = scores[n, label] + (scores[n, label] - earlier[n, label]) * momentum
        highest, summed = filled(odds, -np.inf), filled(odds, 0)
        for j in range(0, odds.shape[1], WIDTH):
            lanes = load(scores, n, j) + (load(scores, n, j) - load(earlier, n, j)) * momentum
            store(odds, n, j, lanes)
            highest = larger(highest, lanes)
        # A floor under the gold score keeps the odds finite, and in the right proportions.
        gold = max(gold, largest(highest) + LOWEST_SCORE)
        for j in range(0, odds.shape[1], WIDTH):
            lanes = exp(larger(load(odds, n, j) - gold, LOWEST_SCORE))
            lanes *= 1 - equal(load(labels, NUMBERS, j), label)
            store(odds, n, j, lanes)
            summed += lanes
        events[n, SUM_OF_ODDS] = total(summed)


@kernel()
def _sweep(
    order: NDArray[np.int64],
    run_bounds: NDArray[np.int64],
    by_column: CsrArrays,
    padded: PaddedProblem,
    weights: Padded,
    trial: Padded,
    odds: Padded,
    scratch: Padded,
    gold_masses: Padded,
    momentum: float,
    relaxation: float,
    l1: float,
    scaled: bool,
    n_labels: int,
) -> float:
    """`trial` comes with the earlier weights and leaves with the new ones, whose penalty is returned."""
    width, state, penalty = weights.shape[1], (weights, trial, odds, scratch, gold_masses), 0.0
    for run in order:
        for p in range(run_bounds[run], run_bounds[run + 1]):
            # Given the width as a constant, the compiler makes a second copy with no loops over lanes.
            if width == WIDTH:
                penalty += _visit(
                    np.int64(WIDTH), p, by_column, padded, state, momentum, relaxation, l1, scaled, n_labels
                )
            else:
                penalty += _visit(
                    width, p, by_column, padded, state, momentum, relaxation, l1, scaled, n_labels
                )
    return penalty


@inlined
def _visit(
    width: Any,
    p: int,
    by_column: CsrArrays,
    padded: PaddedProblem,
    state: tuple[Padded, Padded, Padded, Padded, Padded],
    momentum: float,
    relaxation: float,
    l1: float,
    scaled: bool,
    n_labels: int,
) -> float:
    (indptr, members), (events, _, precision, mean, pairs, _) = by_column, padded
    _, trial, odds, scratch, gold_masses = state
    first, stop = indptr[p], indptr[p + 1]
    scales = _sum_column(width, members, first, stop, events, odds, scaled, gold_masses, scratch)
    _step(width, p, members, first, stop, padded, state, scales, momentum, relaxation, l1, scaled)
    penalty = centre(width, p, trial, precision[p], mean, pairs, l1, n_labels, relaxation > 0)
    if scaled or not relaxation:
        _scale_odds_by_event(width, members, first, stop, events, odds, scratch, relaxation > 0)
    else:
        _scale_odds(width, members, first, stop, events, odds, scratch)
    return penalty


@inlined
def _sum_column(
    width: int,
    members: NDArray[np.uint32],
    first: int,
    stop: int,
    events: Padded,
    odds: Padded,
    scaled: bool,
    gold_masses: Padded,
    sums: Padded,
) -> tuple[Any, Any]:
    """Fill in the sums over the events members[first:stop], and return their least and largest s_n.

    Unless the events are `scaled`, the wrong labels' moment is their mass, and is not summed.
    """
    one, is_large = np.float32(1), odds.size > _ALWAYS_CACHED
    for j in range(0, width, WIDTH):
        store(sums, _WRONG_MASS, j, 0)
        store(sums, _WRONG_MOMENT, j, 0)
        store(sums, _GOLD_MOMENT, j, 0)
        store(sums, _GOLD_SLOPE, j, 0)
        store(sums, _GOLD_CURVATURE, j, 0)
    min_scale: Any = np.float32(np.inf)
    max_scale: Any = np.float32(1e-12)
    for tile in range(first, stop, _TILE):
        count = min(_TILE, stop - tile)
        for k in range(count):
            if is_large:
                _prefetch_event(item(members, min(tile + k + _LOOK_AHEAD, len(members) - 1)), events, odds)
            n = item(members, tile + k)
            label, scale = np.uint32(events[n, LABEL]), events[n, SCALE]
            p_gold = one / (one + events[n, SUM_OF_ODDS])
            gold_mass = events[n, WEIGHTED_SCALE] * p_gold
            wrong_mass = gold_mass * events[n, SUM_OF_ODDS]
            gold_masses[k], gold_masses[_TILE + k] = gold_mass, gold_mass * scale
            sums[_GOLD_MOMENT, label] += gold_mass * scale
            sums[_GOLD_SLOPE, label] += wrong_mass
            sums[_GOLD_CURVATURE, label] += wrong_mass * p_gold * scale
            min_scale, max_scale = min(min_scale, scale), max(max_scale, scale)
        fours = count - count % 4
        for k in range(0, fours, 4):
            a, b, c, d = four_items(members, tile + k)
            pa, pb, pc, pd = four_items(gold_masses, k)
            if scaled:
                sa, sb, sc, sd = four_items(gold_masses, _TILE + k)
                for j in range(0, width, WIDTH):
                    oa, ob, oc, od = load(odds, a, j), load(odds, b, j), load(odds, c, j), load(odds, d, j)
                    add_to(sums, _WRONG_MASS, j, oa * pa + ob * pb + oc * pc + od * pd)
                    add_to(sums, _WRONG_MOMENT, j, oa * sa + ob * sb + oc * sc + od * sd)
            else:
                for j in range(0, width, WIDTH):
                    lanes = load(odds, a, j) * pa + load(odds, b, j) * pb + load(odds, c, j) * pc
                    add_to(sums, _WRONG_MASS, j, lanes + load(odds, d, j) * pd)
        for k in range(fours, count):
            a, pa, sa = item(members, tile + k), item(gold_masses, k), item(gold_masses, _TILE + k)
            for j in range(0, width, WIDTH):
                add_to(sums, _WRONG_MASS, j, load(odds, a, j) * pa)
                add_to(sums, _WRONG_MOMENT, j, load(odds, a, j) * sa)
    return min_scale, max_scale


@inlined
def _step(
    width: int,
    p: int,
    members: NDArray[np.uint32],
    first: int,
    stop: int,
    padded: PaddedProblem,
    state: tuple[Padded, Padded, Padded, Padded, Padded],
    scales: tuple[Any, Any],
    momentum: float,
    relaxation: float,
    l1: float,
    scaled: bool,
) -> None:
    """Write δ to the scratch array, and the column's new weights to `trial`."""
    (events, labels, precisions, mean, pairs, damped), (weights, trial, odds, scratch, _) = padded, state
    mean_row, pairs_row, precision = min(p, len(mean) - 1), min(p, len(pairs) - 1), item(damped, p)
    (min_scale, max_scale), moment_row = scales, _WRONG_MOMENT if scaled else _WRONG_MASS
    slopes, curvatures = filled(weights, 1e-30), filled(weights, 1e-30)
    for j in range(0, width, WIDTH):
        slopes += load(scratch, _GOLD_SLOPE, j)
        curvatures += load(scratch, _GOLD_CURVATURE, j)
    gold_curvature = total(curvatures)
    wrong_factor = gold_curvature / total(slopes)
    reach, settled = search_limits(relaxation, max_scale)
    mean_scale = min(min_scale + max_scale, max_scale + max_scale) * np.float32(0.5)
    for j in range(0, width, WIDTH):
        now = load(weights, p, j) + (load(weights, p, j) - load(trial, p, j)) * momentum
        slope = load(scratch, _WRONG_MASS, j) - load(scratch, _GOLD_SLOPE, j)
        slope += (now - load(mean, mean_row, j)) * item(precisions, p)
        moment = load(scratch, moment_row, j) + load(scratch, _GOLD_MOMENT, j)
        limit = load(pairs, pairs_row, j) * reach
        moved = step = halley_step(slope, moment, precision, now, l1, limit, max_scale, mean_scale)
        for _ in range(MOST_NEWTON_STEPS):
            if not largest(size_of(moved)) > settled:
                break
            if min_scale < max_scale:
                growth, derivative = _grown_masses(j, members, first, stop, events, labels, odds, step)
            else:
                derivative = moment * exp(step * max_scale)
                growth = (derivative - moment) / max_scale
            excess = growth + step * precision + slope
            moved = newton_step(step, excess, derivative + precision, now, l1, limit, max_scale) - step
            step += moved
        if relaxation > 0:
            curvature = load(scratch, _WRONG_MASS, j) * wrong_factor + load(scratch, _GOLD_CURVATURE, j)
            step = relaxed_among_labels(
                step, moment, curvature, gold_curvature, precision, now, l1, max_scale, relaxation
            )
        store(scratch, _STEP, j, step)
        store(trial, p, j, now + step)


@inlined
def _grown_masses(
    j: int,
    members: NDArray[np.uint32],
    first: int,
    stop: int,
    events: Padded,
    labels: Padded,
    odds: Padded,
    step: Any,
) -> tuple[Any, Any]:
    """Σ_n m_n (exp(s_n δ) − 1) and its derivative, for the labels from j on."""
    growth, derivative = filled(odds, 0), filled(odds, 0)
    for k in range(first, stop):
        n = item(members, k)
        masses = load(odds, n, j) + equal(load(labels, NUMBERS, j), events[n, LABEL])
        masses *= events[n, WEIGHTED_SCALE] / (np.float32(1) + events[n, SUM_OF_ODDS])
        grown = masses * exp(step * events[n, SCALE])
        growth += grown - masses
        derivative += grown * events[n, SCALE]
    return growth, derivative


@inlined
def _scale_odds(
    width: int,
    members: NDArray[np.uint32],
    first: int,
    stop: int,
    events: Padded,
    odds: Padded,
    scratch: Padded,
) -> None:
    """When every s_n is 1, all events share their L factors."""
    for j in range(0, width, WIDTH):
        store(scratch, _STEP, j, exp(load(scratch, _STEP, j)))
    for k in range(first, stop):
        if k + _STILL_CACHED < stop:
            _prefetch_event(item(members, k + _LOOK_AHEAD), events, odds)
        n = item(members, k)
        over_gold = np.float32(1) / scratch[_STEP, np.uint32(events[n, LABEL])]
        summed = filled(odds, 0)
        for j in range(0, width, WIDTH):
            lanes = load(odds, n, j) * load(scratch, _STEP, j) * over_gold + _LEAST_ODDS
            store(odds, n, j, lanes)
            summed += lanes
        events[n, SUM_OF_ODDS] = total(summed)


@inlined
def _scale_odds_by_event(
    width: int,
    members: NDArray[np.uint32],
    first: int,
    stop: int,
    events: Padded,
    odds: Padded,
    scratch: Padded,
    relaxed: bool,
) -> None:
    """Relaxed steps are short, so exp(2t) is the square of a short series. The next sweep starts exact."""
    for k in range(first, stop):
        if k + _STILL_CACHED < stop:
            _prefetch_event(item(members, k + _LOOK_AHEAD), events, odds)
        n = item(members, k)
        half_scale = filled(odds, events[n, SCALE]) * 0.5
        gold = half_scale * scratch[_STEP, np.uint32(events[n, LABEL])]
        summed = filled(odds, 0)
        for j in range(0, width, WIDTH):
            t = load(scratch, _STEP, j) * half_scale - gold
            if relaxed:
                root = 1 + t * (1 + t * (1 / 2 + t * (1 / 6)))
                lanes = load(odds, n, j) * root * root + _LEAST_ODDS
            else:
                lanes = smaller(load(odds, n, j) * exp(t + t) + _LEAST_ODDS, _MOST_ODDS)
            store(odds, n, j, lanes)
            summed += lanes
        events[n, SUM_OF_ODDS] = total(summed)


@inlined
def _prefetch_event(n: int, events: Padded, odds: Padded) -> None:
    prefetch(events, n * events.shape[1])
    prefetch(odds, n * odds.shape[1])
    prefetch(odds, (n + 1) * odds.shape[1] - 1)
