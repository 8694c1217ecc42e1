"""The `dual` solver: coordinate ascent on the dual of J, one event at a time.

Each event has a distribution α_n over the labels (N × W), which starts with all its mass on the gold label.
The weights (C × W) are

    w_p = μ_p + σ_p² Σ_n c_n s_n x_np (onehot(y_n) − α_n)

At the optimum α_n = P(·|x_n). Moving α_n by δ moves the event's own scores by −kδ, where the curvature k is
at most c_n s_n² Σ_p x_np σ_p². With d = P − α_n, the step

    δ = d · A / (A + k ‖d‖²)         A = Σ_y d_y² / max(P_y, α_ny)

always raises the dual objective. The duality gap Σ_n c_n KL(α_n ‖ P(·|x_n)) bounds J − J*. J itself can
rise, so the solver returns the best weights that it has met, which may be the first.
"""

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
    item,
    larger,
    largest,
    load,
    prefetch,
    store,
    total,
)
from textmaxent.base.sparse import CsrArrays
from textmaxent.solvers.monitor import Monitor
from textmaxent.solvers.problem import Problem, Weights
from textmaxent.solvers.sequential.merged import (
    FLOAT32_LIMIT,
    MIN_SCORE,
    SCALE,
    WEIGHTED_SCALE,
    MergedProblem,
    PaddedProblem,
    score,
    score_event,
)

# Further steps on one event read no weights, so they cost little beside the first.
_MAX_STEPS = 5
# The steps on one event end when the scores move by less than this.
_SETTLED_SCORE = 0.1
_COLUMNS_PREFETCHED = 12
_HIGH_CURVATURE = 1e4
# The rows of the scratch array: the event's scores, d, and the sum of its steps δ.
_SCORES, _DIRECTION, _MOVED = range(3)


def minimise(problem: Problem, start: Weights | None, monitor: Monitor) -> Weights:
    merged = MergedProblem(problem)
    precision = merged.prior.precisions(len(merged.columns))
    # Rounding errors in α reach the scores multiplied by the curvature, so a high one needs float64.
    heaviest = (merged.event_weights * merged.event_scales**2).max()
    ill_conditioned = heaviest > _HIGH_CURVATURE * precision.min(initial=1)
    dtype = np.float64 if ill_conditioned or monitor.tol < FLOAT32_LIMIT else np.float32
    padded, by_row = PaddedProblem.of(merged, dtype), merged.columns.by_row.arrays()
    n_events, n_labels, width = len(merged.labels), merged.n_labels, padded.pairs.shape[1]
    weights, scratch = aligned_zeros(len(merged.columns), width, dtype), aligned_zeros(3, width, dtype)
    alphas, scores = aligned_zeros(n_events, width, dtype), aligned_zeros(n_events, width, dtype)
    if merged.prior.mean is not None:
        weights[:] = padded.mean
    alphas[np.arange(n_events), merged.labels] = 1
    variances: Padded = (1 / precision).astype(dtype)
    random, best = np.random.default_rng(0), weights.copy()
    lowest = objective = score(merged, padded, weights, scores) + merged.prior.penalty(weights[:, :n_labels])
    while True:
        _update_events(random.permutation(n_events), by_row, padded, variances, weights, alphas, scratch)
        loss = score(merged, padded, weights, scores)
        before, objective = objective, loss + merged.prior.penalty(weights[:, :n_labels])
        # The gap costs a logarithm for each score, so it is computed only once J has nearly stopped moving.
        settling = abs(before - objective) < 10 * monitor.tol * objective
        gap = _duality_gap(merged, alphas[:, :n_labels], scores[:, :n_labels], loss) if settling else np.inf
        if objective < lowest:
            lowest, best[:] = objective, weights
        if monitor.should_stop(lowest, lambda: merged.split(best[:, :n_labels]), gap - (objective - lowest)):
            return merged.split(best[:, :n_labels])


def _duality_gap(merged: MergedProblem, alphas: Padded, scores: Padded, loss: float) -> float:
    terms = np.log(np.maximum(alphas, 1e-30))
    terms -= scores
    terms += scores[np.arange(len(scores)), merged.labels][:, None]
    return loss + float((np.einsum("ny,ny->n", alphas, terms) * merged.event_weights).sum())


@kernel()
def _update_events(
    order: NDArray[np.int64],
    by_row: CsrArrays,
    padded: PaddedProblem,
    variances: Padded,
    weights: Padded,
    alphas: Padded,
    scratch: Padded,
) -> None:
    """Make a few steps on each event's α, and then update the weights of its columns."""
    indptr, columns = by_row
    events, pairs = padded.events, padded.pairs
    width = weights.shape[1]
    for turn, n in enumerate(order):
        _prefetch_events(order, turn, indptr, columns, variances, weights, alphas)
        top = score_event(n, by_row, padded, weights, scratch, _SCORES)
        curvature: Lanes = np.float32(0)
        for k in range(indptr[n], indptr[n + 1]):
            curvature += variances[item(columns, k)]
        curvature *= events[n, WEIGHTED_SCALE] * events[n, SCALE]
        for j in range(0, width, WIDTH):
            store(scratch, _MOVED, j, 0)

        for _ in range(_MAX_STEPS):
            z = filled(weights, 0)
            for j in range(0, width, WIDTH):
                shares = exp(larger(load(scratch, _SCORES, j) - top, MIN_SCORE))
                store(scratch, _DIRECTION, j, shares)
                z += shares
            over_z = np.float32(1) / total(z)
            relative, absolute = filled(weights, 1e-30), filled(weights, 0)
            for j in range(0, width, WIDTH):
                probability, alpha = load(scratch, _DIRECTION, j) * over_z, load(alphas, n, j)
                direction = probability - alpha
                store(scratch, _DIRECTION, j, direction)
                relative += direction * (direction / larger(probability, alpha))
                absolute += direction * direction
            length = total(relative) / (total(relative) + curvature * total(absolute))
            highest = filled(weights, -np.inf)
            for j in range(0, width, WIDTH):
                step = load(scratch, _DIRECTION, j) * length
                add_to(alphas, n, j, step)
                add_to(scratch, _MOVED, j, step)
                lanes = load(scratch, _SCORES, j) - step * curvature
                store(scratch, _SCORES, j, lanes)
                highest = larger(highest, lanes)
            top = largest(highest)
            if (curvature * length) ** 2 * total(absolute) < _SETTLED_SCORE**2:
                break

        for k in range(indptr[n], indptr[n + 1]):
            p = item(columns, k)
            rate, pairs_row = variances[p] * events[n, WEIGHTED_SCALE], min(p, len(pairs) - 1)
            for j in range(0, width, WIDTH):
                moved = load(scratch, _MOVED, j) * load(pairs, pairs_row, j)
                add_to(weights, p, j, moved * -rate)


@inlined
def _prefetch_events(
    order: NDArray[np.int64],
    turn: int,
    indptr: NDArray[np.int64],
    columns: NDArray[np.uint32],
    variances: Padded,
    weights: Padded,
    alphas: Padded,
) -> None:
    """Prefetch for the next three events, in stages, since each address depends on an earlier read."""
    if turn + 3 < len(order):
        width, soon, later = weights.shape[1], order[turn + 1], order[turn + 2]
        prefetch(indptr, order[turn + 3])
        prefetch(columns, indptr[later])
        prefetch(columns, indptr[later + 1] - 1)
        prefetch(alphas, later * width)
        prefetch(alphas, later * width + width - 1)
        # Frequent columns come first, and are in the cache already.
        for k in range(max(indptr[soon], indptr[soon + 1] - _COLUMNS_PREFETCHED), indptr[soon + 1]):
            p = item(columns, k)
            prefetch(variances, p)
            prefetch(weights, p * width)
            prefetch(weights, p * width + width - 1)
