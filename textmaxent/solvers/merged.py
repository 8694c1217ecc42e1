"""A problem restated over the C merged columns of `columns`, with the same optimum, for `iis` and `dual`.

A column's weight, prior mean and variance are the sums of its predicates'. The best way to split its
weight again is by variance:

    w_p = μ_p + (σ_p² / Σσ²) · (Σw − Σμ)

Kernels read it as padded arrays, whose width W is L rounded up to whole lanes. Weights are C × W, and 0 in
the padding. Scores, s_n Σ_p x_np w_py, are N × W, and far below any real score in the padding.
`centre` and `rebalance` move those weights in ways that change no probability and lower the penalty.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.base.keys import Floats
from textmaxent.base.machine import map_threads, thread_count
from textmaxent.solvers.columns import Columns, columns_of
from textmaxent.solvers.lanes import (
    WIDTH,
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
    store,
    total,
)
from textmaxent.solvers.problem import ByPair, CsrArrays, Prior, Problem, Weights, only_pairs

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Padded = NDArray[np.floating]

# The columns of `PaddedProblem.events`: Σ_y odds (kept up by `iis`), s_n, c_n s_n and y_n.
SUM_OF_ODDS, SCALE, WEIGHTED_SCALE, LABEL = range(4)
# The rows of `PaddedProblem.labels`.
NUMBERS, PADDING = range(2)
# No probability is less than e to this power, which keeps clear of slow subnormal numbers.
LOWEST_SCORE = -46.0
# With no prior, this slows a weight that is heading for infinity once its events are all but certain.
LEAST_CURVATURE = 1e-9
# With no penalty, a step is damped as if its predicate also held in this many events of average loss.
# On the dev data of six corpora, accuracy changed little from 10 to 100, and more damping took more sweeps.
DAMPING_EVENTS = 30.0
# Below this fraction of J, float32 cannot tell a gain from rounding.
FLOAT32_LIMIT = 1e-6

_CACHE_LINE = 64
_LOOK_AHEAD = 8
_WORK_FOR_A_THREAD = 4_000_000


class MergedProblem:
    def __init__(self, problem: Problem) -> None:
        self._original_prior = original = problem.prior.masked()
        self.columns = columns = _columns_for(problem, original)
        order, ones = columns.event_order, np.ones(len(problem.matrix))
        self.labels, self.n_labels = problem.labels[order], problem.n_labels
        self.event_weights: Floats = ones if problem.event_weights is None else problem.event_weights[order]
        self.event_scales: Floats = ones if problem.event_scales is None else problem.event_scales[order]

        variances = np.ones(len(columns.column_of)) if original.variances is None else original.variances
        column_variances = np.bincount(columns.column_of, variances, len(columns)).astype(np.float64)
        self._shares = variances / column_variances[columns.column_of]
        self.prior = Prior(
            None if original.variances is None else column_variances,
            None if original.mean is None else self._add_up(original.mean),
            None if original.pairs is None else original.pairs[columns.predicate_of],
            original.l1,
        )
        self._damping = None
        if not original.is_penalised:
            self._damping = DAMPING_EVENTS / self.event_weights.sum() / column_variances

    def damped(self, precision: Padded, objective: float) -> Padded:
        """What a relaxed step adds to each column's curvature: 1/σ² or, with no penalty, a damping term.

        With no penalty, many sets of weights fit the events equally well, and the steps decide among them.
        A rare predicate's slope and curvature vanish together, so undamped it would gain as much weight in
        each sweep as a frequent one, however certain its events already were. Damped, it moves in proportion
        to its slope, which keeps the weights small. Damping changes neither J nor its optimum.
        """
        return precision if self._damping is None else (self._damping * objective).astype(precision.dtype)

    @property
    def can_rebalance(self) -> bool:
        """The best move within a nest has a closed form only under a Gaussian prior with no L1 term."""
        return self.prior.variances is not None and not self.prior.l1 and len(self.columns.nest_parents) > 0

    def merge(self, weights: ByPair | None) -> ByPair | None:
        """C × L, from F × L; with no weights given, the prior's mean."""
        if weights is None:
            return self.prior.mean
        merged = self._add_up(weights)
        return merged if self.prior.pairs is None else only_pairs(merged, self.prior.pairs)

    def split(self, merged: Weights) -> Weights:
        """F × L, as a new array, from C rows that may have padding."""
        offsets = self.prior.offsets(merged[:, : self.n_labels])
        weights = np.take(offsets, self.columns.column_of, axis=0)
        weights *= self._shares.astype(weights.dtype)[:, None]
        if self._original_prior.mean is None:
            return weights
        weights += self._original_prior.mean
        if self.prior.l1:  # Rounding must not leave a trace in a weight that is exactly 0.
            alone = np.flatnonzero(self._shares == 1)
            weights[alone] = merged[self.columns.column_of[alone], : self.n_labels]
        return weights

    def split_sparse(self, merged: "csr_array") -> "csr_array":
        """As `split`. Only with no mean do pairs whose weight is 0 keep their places."""
        mean = self._original_prior.mean
        weights: csr_array = self.prior.offsets(merged)[self.columns.column_of]
        weights.data *= np.repeat(self._shares.astype(np.float32), np.diff(weights.indptr))
        if mean is not None:  # Under L1 a predicate with a mean has its own column, and so 0 stays exact.
            weights = (weights + mean).astype(np.float32, copy=False)
        weights.sort_indices()
        return weights

    def _add_up(self, weights: ByPair) -> ByPair:
        from scipy.sparse import csc_array

        column_of, count = self.columns.column_of, weights.shape[0]
        members = (np.ones(count, np.float32), column_of, np.arange(count + 1))
        adder = csc_array(members, shape=(len(self.columns), count))
        return adder @ weights if isinstance(weights, np.ndarray) else adder.tocsr() @ weights


def _columns_for(problem: Problem, prior: Prior) -> Columns:
    columns = columns_of(problem.matrix)
    keep_apart: NDArray[np.bool_] = np.zeros(problem.matrix.n_predicates, np.bool_)
    if prior.pairs is not None:
        keep_apart |= (prior.pairs != prior.pairs[columns.predicate_of[columns.column_of]]).sum(axis=1) > 0
    if prior.l1 and prior.mean is not None:
        # Weights pulled to means other than 0 can differ in sign, and then Σ|w| is not |Σw|.
        keep_apart |= (prior.mean != 0).sum(axis=1) > 0
    return Columns(problem.matrix, keep_apart) if keep_apart.any() else columns


class PaddedProblem(NamedTuple):
    events: Padded
    """N × 4, so that one read from memory brings all of an event's numbers."""
    labels: Padded
    """2 × W: each lane's label number, and what is added to its score: 0, or −10³⁰ in the padding."""
    precision: Padded
    """C: 1/σ²."""
    mean: Padded
    """C × W, or one row for all columns."""
    pairs: Padded
    """1 where a pair exists: C × W, or one row for all columns."""
    damped: Padded
    """C: what `iis` adds to a step's curvature, as `MergedProblem.damped` gives it."""

    @staticmethod
    def of(merged: MergedProblem, dtype: type) -> "PaddedProblem":
        prior, n_labels = merged.prior, merged.n_labels
        numbers = np.arange(whole_lanes(n_labels))
        precision: Padded = prior.precisions(len(merged.columns)).astype(dtype)
        return PaddedProblem(
            event_table(merged, dtype),
            np.array([numbers, np.where(numbers < n_labels, 0, -1e30)], dtype),
            precision,
            as_padded(np.zeros((1, n_labels)) if prior.mean is None else prior.mean, dtype),
            as_padded(np.ones((1, n_labels)) if prior.pairs is None else prior.pairs, dtype),
            precision,
        )


def event_table(merged: MergedProblem, dtype: type) -> Padded:
    events = aligned_zeros(len(merged.labels), 4, dtype)
    events[:, SCALE], events[:, LABEL] = merged.event_scales, merged.labels
    events[:, WEIGHTED_SCALE] = merged.event_weights * merged.event_scales
    return events


def whole_lanes(count: Any) -> Any:
    return -(-count // WIDTH) * WIDTH


def aligned_zeros(n_rows: int, width: int, dtype: type) -> Padded:
    """It starts on a cache line, so that no load of lanes straddles two."""
    size = n_rows * width * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    skip = -memory.ctypes.data % _CACHE_LINE
    return memory[skip : skip + size].view(dtype).reshape(n_rows, width)


def as_padded(values: NDArray[Any], dtype: type) -> Padded:
    array = aligned_zeros(len(values), whole_lanes(values.shape[1]), dtype)
    array[:, : values.shape[1]] = values
    return array


def over_events(work: Callable[[int, int], object], n_events: int, cost: int) -> None:
    """Run work(begin, end), which treats each event by itself, on as many threads as its cost repays."""
    parts = min(thread_count(), cost // _WORK_FOR_A_THREAD + 1)
    map_threads(lambda span: work(*span), pairwise(n_events * part // parts for part in range(parts + 1)))


def score(merged: MergedProblem, padded: PaddedProblem, weights: Padded, scores: Padded) -> float:
    """Fill in `scores`, and return the loss."""
    by_row, losses = merged.columns.by_row.arrays(), np.empty(len(scores))
    over_events(
        lambda begin, end: _score(begin, end, by_row, padded, weights, scores, losses),
        len(scores),
        cost=len(merged.columns.by_row.indices) * weights.shape[1],
    )
    return float((losses * merged.event_weights).sum())


@kernel()
def _score(
    begin: int,
    end: int,
    by_row: CsrArrays,
    padded: PaddedProblem,
    weights: Padded,
    scores: Padded,
    losses: Floats,
) -> None:
    indptr, columns = by_row
    events, labels = padded.events, padded.labels
    for n in range(begin, end):
        top = score_event(n, indptr, columns, events, labels, weights, scores, n)
        # The gold label is summed apart, or a small loss would be lost in rounding 1 + loss.
        gold_share, other_shares = filled(scores, 0), filled(scores, 0)
        for j in range(0, scores.shape[1], WIDTH):
            shares = exp(larger(load(scores, n, j) - top, LOWEST_SCORE))
            gold = shares * equal(load(labels, NUMBERS, j), events[n, LABEL])
            gold_share += gold
            other_shares += shares - gold
        gold_deficit = np.float64(top) - scores[n, int(events[n, LABEL])]
        losses[n] = gold_deficit + math.log(np.float64(total(gold_share)) + total(other_shares))


@inlined
def score_event(
    n: int,
    indptr: NDArray[np.int64],
    columns: NDArray[np.uint32],
    events: Padded,
    labels: Padded,
    weights: Padded,
    out: Padded,
    row: int,
) -> float:
    """Write event n's scores to out[row], and return the highest."""
    width, first, stop = weights.shape[1], indptr[n], indptr[n + 1]
    for j in range(0, width, WIDTH):
        store(out, row, j, 0)
    # Four at a time, since each sum has to wait for the last one to be stored.
    fours = stop - (stop - first) % 4
    for k in range(first, fours, 4):
        a, b, c, d = four_items(columns, k)
        for j in range(0, width, WIDTH):
            lanes = load(weights, a, j) + load(weights, b, j) + load(weights, c, j) + load(weights, d, j)
            store(out, row, j, load(out, row, j) + lanes)
    for k in range(fours, stop):
        for j in range(0, width, WIDTH):
            store(out, row, j, load(out, row, j) + load(weights, item(columns, k), j))
    highest = filled(out, -np.inf)
    for j in range(0, width, WIDTH):
        lanes = load(out, row, j) * events[n, SCALE] + load(labels, PADDING, j)
        store(out, row, j, lanes)
        highest = larger(highest, lanes)
    return largest(highest)


@inlined
def centre(
    width: int,
    p: int,
    weights: Padded,
    precision: float,
    mean: Padded,
    pairs: Padded,
    l1: float,
    n_labels: int,
    may_shift: bool,
) -> float:
    """Shift a column's weights together, which changes no probability, to lower its penalty. Return that."""
    mean_row, pairs_row = min(p, len(mean) - 1), min(p, len(pairs) - 1)
    offsets, existing = filled(weights, 0), filled(weights, 0)
    for j in range(0, width, WIDTH):
        offsets += load(weights, p, j) - load(mean, mean_row, j)
        existing += load(pairs, pairs_row, j)
    shift = 0.0
    if may_shift and total(existing) == n_labels:
        shift = total(offsets) / n_labels
        if l1:
            shift = _shift_under_l1(weights, p, n_labels, shift, precision, l1)
    squares, magnitudes = filled(weights, 0), filled(weights, 0)
    for j in range(0, width, WIDTH):
        lanes = load(weights, p, j) - load(pairs, pairs_row, j) * shift
        store(weights, p, j, lanes)
        offsets = lanes - load(mean, mean_row, j)
        squares += offsets * offsets
        magnitudes += larger(lanes, 0 - lanes)
    return total(squares * precision * 0.5 + magnitudes * l1)


@inlined
def _shift_under_l1(
    weights: Padded, p: int, n_labels: int, mean_offset: float, precision: float, l1: float
) -> float:
    """Downhill, but no further than the first weight to reach 0."""
    slope, l1_at_zero, above, below = precision * n_labels * mean_offset, 0.0, np.inf, -np.inf
    for y in range(n_labels):
        if weights[p, y] > 0:
            slope, above = slope + l1, min(above, weights[p, y])
        elif weights[p, y] < 0:
            slope, below = slope - l1, max(below, weights[p, y])
        else:
            l1_at_zero += l1
    excess = slope - min(max(slope, -l1_at_zero), l1_at_zero)
    return min(max(excess / (precision * n_labels + LEAST_CURVATURE), below), above)


def rebalance(columns: Columns, precision: Padded, mean: Padded, pairs: Padded, weights: Padded) -> float:
    """Make the best move of weight within each nest, and return by how much the penalty fell.

    Taking d from a parent p and giving d to each of its children c changes no score, so the prior decides:

        d = ((w_p − μ_p)/σ_p² − Σ_c (w_c − μ_c)/σ_c²) / (1/σ_p² + Σ_c 1/σ_c²)

    A sweep makes this move very slowly, since no column gains by making its part alone.
    """
    return _rebalance(columns.nest_parents, columns.nest_children.arrays(), precision, mean, pairs, weights)


@kernel()
def _rebalance(
    parents: NDArray[np.int64],
    nests: CsrArrays,
    precision: Padded,
    mean: Padded,
    pairs: Padded,
    weights: Padded,
) -> float:
    indptr, children = nests
    width, last_mean, last_pairs = weights.shape[1], len(mean) - 1, len(pairs) - 1
    gain = 0.0
    for nest, p in enumerate(parents):
        for j in range(0, width, WIDTH):
            movable, curvature = load(pairs, min(p, last_pairs), j), np.float64(precision[p])
            slope = filled(weights, 0)
            for k in range(indptr[nest], indptr[nest + 1]):
                prefetch(weights, item(children, min(k + _LOOK_AHEAD, len(children) - 1)) * width + j)
                c = item(children, k)
                slope += (load(weights, c, j) - load(mean, min(c, last_mean), j)) * item(precision, c)
                movable *= load(pairs, min(c, last_pairs), j)
                curvature += item(precision, c)
            slope = (load(weights, p, j) - load(mean, min(p, last_mean), j)) * precision[p] - slope
            move = slope * movable / curvature
            gain += total(move * slope) / 2
            store(weights, p, j, load(weights, p, j) - move)
            for k in range(indptr[nest], indptr[nest + 1]):
                c = item(children, k)
                store(weights, c, j, load(weights, c, j) + move)
    return gain
