"""One sweep of `iis` over the merged columns, for any number of labels.

Each event keeps the odds of every wrong label against its gold one (N × W), and their sum. For a column:

    slope_y = Σ_n c_n s_n (P(y|x_n) − [y_n = y]) + (w_y − μ_y)/σ²
    δ_y     = −slope_y / (curvature_y + 1/σ²),   shrunk by the L1 penalty, and within ±1 / max s_n

and its events' odds are multiplied by exp(s_n (δ_y − δ_gold)). As eᵗ ≤ 1 + t + 1.44 t²/2 up to t = 1, a
curvature of 1.44 Σ_n c_n s_n² P(y|x_n), or more, gives a step that lowers the IIS bound: the plain step.
The relaxed step has P(1−P) for P, exactly for an event's gold label and on average for its wrong ones.

There are two sets of weights (C × W) and scores (N × W). The other set is the one before the current, until
an attempt writes over it. After each sweep the scores and J are computed afresh, so no rounding builds up.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.solvers.lanes import (
    WIDTH,
    equal,
    exp,
    filled,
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
    LEAST_CURVATURE,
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

PLAIN_CURVATURE = 1.44

# A column is summed so many events at a time.
_TILE = 8
_SCRATCH_ROWS = 4

_LEAST_ODDS = 1e-20
# The rows of the scratch array. The first three are sums over a column's events.
_WRONG_MASS, _GOLD_SLOPE, _GOLD_CURVATURE, _STEP = range(_SCRATCH_ROWS)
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
        self._gold_masses: Padded = np.zeros(_TILE, dtype)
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
        if merged.can_rebalance:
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
    (indptr, members), (events, _, precision, mean, pairs) = by_column, padded
    weights, trial, odds, scratch, gold_masses = state
    first, stop = indptr[p], indptr[p + 1]
    max_scale = _sum_column(width, members, first, stop, events, odds, relaxation > 0, gold_masses, scratch)
    _step(width, p, weights, trial, precision[p], mean, pairs, scratch, max_scale, momentum, relaxation, l1)
    penalty = centre(width, p, trial, precision[p], mean, pairs, l1, n_labels)
    if scaled:
        _scale_odds_by_series(width, members, first, stop, events, odds, scratch)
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
    relaxed: bool,
    gold_masses: Padded,
    sums: Padded,
) -> float:
    """Fill in the three sums over the events members[first:stop], and return the largest s_n."""
    one, is_large = np.float32(1), odds.size > _ALWAYS_CACHED
    for j in range(0, width, WIDTH):
        store(sums, _WRONG_MASS, j, 0)
        store(sums, _GOLD_SLOPE, j, 0)
        store(sums, _GOLD_CURVATURE, j, 0)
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
            gold_masses[k] = gold_mass
            sums[_GOLD_SLOPE, label] += wrong_mass
            sums[_GOLD_CURVATURE, label] += (wrong_mass * p_gold if relaxed else gold_mass) * scale
            max_scale = max(max_scale, scale)
        fours = count - count % 4
        for k in range(0, fours, 4):
            at = tile + k
            a, b, c, d = (
                item(members, at),
                item(members, at + 1),
                item(members, at + 2),
                item(members, at + 3),
            )
            pa, pb, pc, pd = (
                item(gold_masses, k),
                item(gold_masses, k + 1),
                item(gold_masses, k + 2),
                item(gold_masses, k + 3),
            )
            for j in range(0, width, WIDTH):
                lanes = load(odds, a, j) * pa + load(odds, b, j) * pb + load(odds, c, j) * pc
                store(sums, _WRONG_MASS, j, load(sums, _WRONG_MASS, j) + (lanes + load(odds, d, j) * pd))
        for k in range(fours, count):
            a, pa = item(members, tile + k), item(gold_masses, k)
            for j in range(0, width, WIDTH):
                store(sums, _WRONG_MASS, j, load(sums, _WRONG_MASS, j) + load(odds, a, j) * pa)
    return max_scale


@inlined
def _step(
    width: int,
    p: int,
    weights: Padded,
    trial: Padded,
    precision: float,
    mean: Padded,
    pairs: Padded,
    scratch: Padded,
    max_scale: float,
    momentum: float,
    relaxation: float,
    l1: float,
) -> None:
    """Write δ to the scratch array, and the column's new weights to `trial`."""
    mean_row, pairs_row = min(p, len(mean) - 1), min(p, len(pairs) - 1)
    slopes, curvatures = filled(weights, 1e-30), filled(weights, 1e-30)
    for j in range(0, width, WIDTH):
        slopes += load(scratch, _GOLD_SLOPE, j)
        curvatures += load(scratch, _GOLD_CURVATURE, j)
    damping, wrong_factor, over_total = PLAIN_CURVATURE, max_scale, np.float32(0)
    if relaxation > 0:
        damping = 1 / relaxation
        wrong_factor = total(curvatures) / total(slopes)
        over_total = np.float32(0.5) / total(curvatures)
    max_step = np.float32(1) / max_scale
    for j in range(0, width, WIDTH):
        now = load(weights, p, j) + (load(weights, p, j) - load(trial, p, j)) * momentum
        slope = load(scratch, _WRONG_MASS, j) - load(scratch, _GOLD_SLOPE, j)
        slope += (now - load(mean, mean_row, j)) * precision
        curvature = load(scratch, _WRONG_MASS, j) * wrong_factor + load(scratch, _GOLD_CURVATURE, j)
        # Labels step at once, so two that only compete with each other must each go half the way.
        share = larger(1 - curvature * over_total, 0.5)
        step_size = share / (curvature * damping + share * (precision + LEAST_CURVATURE))
        step = smaller(larger(0 - now, step_size * (0 - slope - l1)), step_size * (l1 - slope))
        step = smaller(larger(step, -max_step), max_step) * load(pairs, pairs_row, j)
        store(scratch, _STEP, j, step)
        store(trial, p, j, now + step)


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
def _scale_odds_by_series(
    width: int,
    members: NDArray[np.uint32],
    first: int,
    stop: int,
    events: Padded,
    odds: Padded,
    scratch: Padded,
) -> None:
    """exp(2t) is the square of a short series in t. The next sweep starts from exact odds."""
    for k in range(first, stop):
        if k + _STILL_CACHED < stop:
            _prefetch_event(item(members, k + _LOOK_AHEAD), events, odds)
        n = item(members, k)
        half_scale = filled(odds, events[n, SCALE]) * 0.5
        gold = half_scale * scratch[_STEP, np.uint32(events[n, LABEL])]
        summed = filled(odds, 0)
        for j in range(0, width, WIDTH):
            t = load(scratch, _STEP, j) * half_scale - gold
            root = 1 + t * (1 + t * (1 / 2 + t * (1 / 6)))
            lanes = load(odds, n, j) * root * root + _LEAST_ODDS
            store(odds, n, j, lanes)
            summed += lanes
        events[n, SUM_OF_ODDS] = total(summed)


@inlined
def _prefetch_event(n: int, events: Padded, odds: Padded) -> None:
    prefetch(events, n * events.shape[1])
    prefetch(odds, n * odds.shape[1])
    prefetch(odds, (n + 1) * odds.shape[1] - 1)
