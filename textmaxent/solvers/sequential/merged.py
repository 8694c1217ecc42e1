"""The problem over C merged columns, in the arrays that the sequential solvers' kernels read.

Rows of labels are padded to the width W, which is L rounded up to whole lanes. Weights are C × W, with 0 in
the padding. Scores, s_n Σ_p x_np w_py, are N × W, with a padding far below any real score.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.jit import inlined, kernel
from textmaxent.base.lanes import (
    WIDTH,
    Padded,
    add_to,
    aligned_zeros,
    as_padded,
    exp,
    filled,
    first_lanes,
    four_items,
    item,
    larger,
    largest,
    load,
    only_lane,
    prefetch,
    store,
    total,
)
from textmaxent.base.machine import map_threads, thread_count
from textmaxent.base.sparse import CsrArrays
from textmaxent.solvers.iis_step import minus_mean
from textmaxent.solvers.merging import Merging, prior_keys
from textmaxent.solvers.problem import Problem
from textmaxent.solvers.sequential.columns import Columns, columns_of

# The columns of the event table: Σ_y odds (which `many_labels` maintains), s_n, c_n s_n and y_n.
SUM_OF_ODDS, SCALE, WEIGHTED_SCALE, LABEL = range(4)
# No probability is less than e to this power. That avoids subnormal numbers, which are slow.
MIN_SCORE = -46.0
PADDING_SCORE = -1e30
# Below this fraction of J, float32 cannot tell a gain from rounding.
FLOAT32_LIMIT = 1e-6

_LOOK_AHEAD = 8
_MIN_WORK_PER_THREAD = 4_000_000


class MergedProblem(Merging):
    """A problem with its equal predicates merged, and its events in the order of `columns`."""

    def __init__(self, problem: Problem) -> None:
        prior = problem.prior.masked()
        self.columns = columns = columns_of(problem.matrix, prior_keys(prior))
        super().__init__(prior, columns.column_of, columns.predicate_of)
        self.labels, self.n_labels = problem.labels[columns.event_order], problem.n_labels
        self.event_weights, self.event_scales = (
            values[columns.event_order] for values in problem.weights_and_scales()
        )
        self._damping = self.damping(self.event_weights.sum())

    def damped(self, precision: Padded, objective: float) -> Padded:
        """Return what a relaxed step adds to each column's curvature: 1/σ², or else the damping."""
        return precision if self._damping is None else (self._damping * objective).astype(precision.dtype)

    @property
    def can_rebalance(self) -> bool:
        """Whether there are nests, and a Gaussian prior with no L1 term, which `rebalance` needs."""
        return self.prior.variances is not None and not self.prior.l1 and len(self.columns.nest_parents) > 0

    def event_table(self, dtype: type) -> Padded:
        """Return N × 4, so that one read from memory brings all of an event's numbers."""
        events = aligned_zeros(len(self.labels), 4, dtype)
        events[:, SCALE], events[:, LABEL] = self.event_scales, self.labels
        events[:, WEIGHTED_SCALE] = self.event_weights * self.event_scales
        return events


class PaddedProblem(NamedTuple):
    """The events and the prior of a merged problem, at one floating-point precision."""

    events: Padded
    """The event table."""
    n_labels: int
    precision: Padded
    """C: 1/σ²."""
    mean: Padded
    """C × W, or empty for μ = 0."""
    pairs: Padded
    """1 where a pair exists: C × W, or one row for all columns."""

    @staticmethod
    def of(merged: MergedProblem, dtype: type) -> "PaddedProblem":
        prior, n_labels = merged.prior, int(merged.n_labels)
        return PaddedProblem(
            merged.event_table(dtype),
            n_labels,
            prior.precisions(len(merged.columns)).astype(dtype),
            as_padded(np.zeros((0, n_labels)) if prior.mean is None else prior.mean, dtype),
            as_padded(np.ones((1, n_labels)) if prior.pairs is None else prior.pairs, dtype),
        )


def over_events(work: Callable[[int, int], object], n_events: int, cost: int) -> None:
    """Call work(begin, end) on ranges of the events, with as many threads as the total `cost` repays."""
    parts = min(thread_count(), cost // _MIN_WORK_PER_THREAD + 1)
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
    for n in range(begin, end):
        top, label = score_event(n, by_row, padded, weights, scores, n), int(padded.events[n, LABEL])
        # The gold label is summed apart, or a small loss would be lost in rounding 1 + loss.
        gold_share, other_shares = filled(scores, 0), filled(scores, 0)
        for j in range(0, scores.shape[1], WIDTH):
            shares = exp(larger(load(scores, n, j) - top, MIN_SCORE))
            gold = shares * only_lane(scores, label - j)
            gold_share += gold
            other_shares += shares - gold
        gold_deficit = np.float64(top) - scores[n, label]
        losses[n] = gold_deficit + math.log(np.float64(total(gold_share)) + total(other_shares))


@inlined
def score_event(
    n: int, by_row: CsrArrays, padded: PaddedProblem, weights: Padded, out: Padded, row: int
) -> float:
    """Write the scores of event n to out[row], and return the highest."""
    indptr, columns = by_row
    width, first, stop = weights.shape[1], indptr[n], indptr[n + 1]
    for j in range(0, width, WIDTH):
        store(out, row, j, 0)
    # Four columns at a time, because each addition has to wait until the last sum is stored.
    fours = stop - (stop - first) % 4
    for k in range(first, fours, 4):
        a, b, c, d = four_items(columns, k)
        for j in range(0, width, WIDTH):
            add_to(
                out,
                row,
                j,
                load(weights, a, j) + load(weights, b, j) + load(weights, c, j) + load(weights, d, j),
            )
    for k in range(fours, stop):
        for j in range(0, width, WIDTH):
            add_to(out, row, j, load(weights, item(columns, k), j))
    highest, scale = filled(out, -np.inf), padded.events[n, SCALE]
    for j in range(0, width, WIDTH):
        lanes = load(out, row, j) * scale + (1 - first_lanes(out, padded.n_labels - j)) * PADDING_SCORE
        store(out, row, j, lanes)
        highest = larger(highest, lanes)
    return largest(highest)


def rebalance(columns: Columns, precision: Padded, mean: Padded, pairs: Padded, weights: Padded) -> float:
    """Make the best move of weight within each nest, and return how much the penalty fell.

    Taking d from a parent p and giving d to each of its children c changes no score, so the prior decides:

        d = ((w_p − μ_p)/σ_p² − Σ_c (w_c − μ_c)/σ_c²) / (1/σ_p² + Σ_c 1/σ_c²)

    Sweeps make this move very slowly, because no column gains by making its part of it alone.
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
    width, last_pairs, last_child, gain = weights.shape[1], len(pairs) - 1, len(children) - 1, 0.0
    for nest in range(len(parents)):
        p = parents[nest]
        for j in range(0, width, WIDTH):
            movable, curvature = load(pairs, min(p, last_pairs), j), np.float64(precision[p])
            slope = minus_mean(load(weights, p, j), mean, p * width + j) * precision[p]
            for k in range(indptr[nest], indptr[nest + 1]):
                prefetch(weights, item(children, min(k + _LOOK_AHEAD, last_child)) * width + j)
                c = np.int64(item(children, k))
                slope -= minus_mean(load(weights, c, j), mean, c * width + j) * item(precision, c)
                movable *= load(pairs, min(c, last_pairs), j)
                curvature += item(precision, c)
            move = slope * movable / curvature
            gain += total(move * slope) / 2
            add_to(weights, p, j, 0 - move)
            for k in range(indptr[nest], indptr[nest + 1]):
                add_to(weights, item(children, k), j, move)
    return gain
