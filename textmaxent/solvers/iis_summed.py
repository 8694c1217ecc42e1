"""Improved Iterative Scaling from sums over events, accelerated: one pass over the partitions an iteration.

All features move at once. With f# at most M, the plain step δ_py is the root of

    expected_py · exp(M δ) + (w_py + δ − μ_py)/σ_p² = observed_py

It cannot raise J, but it is short: its curvature is M ΣP where a feature alone has h = ΣP(1−P), the
diagonal of the loss's Hessian. The relaxed step is

    δ = −ω g / (h/2 + 1/σ²)        g = expected − observed + (w − μ)/σ²

with the relaxation ω from what the last step did to g. Anderson extrapolation first carries w and g along
the last few steps, to where J would be least were it quadratic. A step that raises J is taken back and
shortened, and in the end the plain step takes its place, so J never rises.

w, g and h are F × L, in float32. Nothing here grows with the events.
"""

from collections import deque
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.base.keys import Floats
from textmaxent.solvers.monitor import Monitor
from textmaxent.solvers.problem import Prior, Weights
from textmaxent.solvers.scaling import Groups, scaling_step

_STEPS_REMEMBERED = 3
_SHARE_OF_HESSIAN = 0.5
_DAMPING = 0.8
_BACKTRACKING = 0.3
_RELAXED_TRIES = 4
# Remembered steps that are this close to parallel count as one.
_LEAST_EIGENVALUE = 0.01
_LONGEST_STEP = 1.0
_ROWS_A_BLOCK = 1 << 14
# Keeps probabilities clear of denormal numbers, which are slow.
_LOWEST_SCORE = -40.0


class SlopeSums(Protocol):
    def observed(self) -> Floats: ...

    def largest_size(self) -> float:
        """M."""

    def loss_and_slopes(self, weights: Weights) -> tuple[float, Weights, Weights]:
        """The loss, expected − observed, and h, as `add_slopes` sums them."""


@dataclass(frozen=True, eq=False)
class _Point:
    weights: Weights
    objective: float
    gradient: Weights
    inverse_curvature: Weights
    """1 / (h/2 + 1/σ²), and 0 for a pair that does not exist."""


def descend(sums: SlopeSums, prior: Prior, weights: Weights, monitor: Monitor) -> Weights:
    largest = sums.largest_size()
    current = _evaluate(sums, prior, weights.astype(np.float32, copy=False))
    del weights
    relaxation = _SHARE_OF_HESSIAN / largest
    past: deque[tuple[Weights, Weights]] = deque(maxlen=_STEPS_REMEMBERED)
    while True:
        for tries in range(_RELAXED_TRIES + 1):
            if tries < _RELAXED_TRIES:
                target = _relaxed_target(current, past, relaxation, centre=prior.pairs is None)
            else:
                target = _plain_target(current, sums.observed(), prior, largest)
            if len(past) == past.maxlen:
                past.popleft()  # Before the pass, which is when memory peaks.
            trial = _evaluate(sums, prior, target)
            if trial.objective < current.objective:
                # The old point's arrays become the differences.
                step = np.subtract(trial.weights, current.weights, out=current.weights)
                change = np.subtract(trial.gradient, current.gradient, out=current.gradient)
                past.append((step, change))
                if (curvature := _dot(step, change)) > 0:
                    relaxation = _DAMPING * curvature / _weighted_square(change, current.inverse_curvature)
                current = trial
                break
            past.clear()
            relaxation = max(min(relaxation, 1.0) * _BACKTRACKING, 1e-3 / largest)
        if monitor.should_stop(current.objective, current.weights.copy):
            return current.weights


def _evaluate(sums: SlopeSums, prior: Prior, weights: Weights) -> _Point:
    loss, gradient, hessian_diagonal = sums.loss_and_slopes(weights)
    precision = prior.precisions(len(weights)).astype(np.float32)[:, None]
    gradient += precision * prior.offsets(weights)
    hessian_diagonal *= _SHARE_OF_HESSIAN
    hessian_diagonal += precision + 1e-9
    inverse_curvature = np.reciprocal(hessian_diagonal, out=hessian_diagonal)
    if prior.pairs is not None:
        gradient *= prior.pairs
        inverse_curvature *= prior.pairs
    return _Point(weights, loss + prior.penalty(weights), gradient, inverse_curvature)


def _relaxed_target(
    current: _Point, past: deque[tuple[Weights, Weights]], relaxation: float, *, centre: bool
) -> Weights:
    target, gradient = current.weights.copy(), current.gradient.copy()
    for share, (step, change) in zip(_extrapolation(current.gradient, past), past, strict=True):
        _add_multiple(target, step, np.float32(-share))
        _add_multiple(gradient, change, np.float32(-share))
    _add_step(target, gradient, current.inverse_curvature, np.float32(relaxation), centre)
    return target


def _extrapolation(gradient: Weights, past: deque[tuple[Weights, Weights]]) -> Floats:
    """How much of each past step to take back, so that J no longer slopes along any of them."""
    curvatures = np.array([[_dot(step, change) for _, change in past] for step, _ in past])
    if not past or not (np.diag(curvatures) > 0).all():
        return np.zeros(len(past))
    units = np.diag(curvatures) ** -0.5
    values, vectors = np.linalg.eigh((curvatures + curvatures.T) / 2 * units * units[:, None])
    values, vectors = values[values > _LEAST_EIGENVALUE], vectors[:, values > _LEAST_EIGENVALUE]
    slopes = units * [_dot(step, gradient) for step, _ in past]
    return units * (vectors @ (slopes @ vectors / values))


def _plain_target(current: _Point, observed: Floats, prior: Prior, largest: float) -> Weights:
    target = current.weights.copy()
    for first in range(0, len(target), _ROWS_A_BLOCK):
        rows = slice(first, first + _ROWS_A_BLOCK)
        mean = None if prior.mean is None else prior.mean[rows]
        pairs = None if prior.pairs is None else prior.pairs[rows]
        variances = None if prior.variances is None else prior.variances[rows]
        part, weights = Prior(variances, mean, pairs), current.weights[rows]
        expected = np.maximum(current.gradient[rows] - part.gradient(weights) + observed[rows], 0)
        groups = Groups(0, np.arange(len(weights)), np.full(len(weights), largest), expected)
        target[rows] += scaling_step(weights, observed[rows], [groups], part)
    return target


# BLAS would sum in float32, and in an order that depends on its number of threads.
@kernel(fastmath=True)
def _dot(first: Weights, second: Weights) -> float:
    left, right, total = first.ravel(), second.ravel(), 0.0
    for at in range(len(left)):
        total += left[at] * right[at]
    return total


@kernel(fastmath=True)
def _weighted_square(values: Weights, factors: Weights) -> float:
    left, right, total = values.ravel(), factors.ravel(), 1e-300
    for at in range(len(left)):
        total += left[at] * left[at] * right[at]
    return total


@kernel(fastmath=True)
def _add_multiple(total: Weights, values: Weights, factor: np.float32) -> None:
    left, right = total.ravel(), values.ravel()
    for at in range(len(left)):
        left[at] += factor * right[at]


@kernel(fastmath=True)
def _add_step(
    weights: Weights, gradient: Weights, inverse_curvature: Weights, relaxation: np.float32, centre: bool
) -> None:
    """With all pairs, a step's mean over labels changes no probability, and would only cost prior."""
    n_labels, max_step = weights.shape[1], np.float32(_LONGEST_STEP)
    step = np.empty(n_labels, np.float32)
    for p in range(len(weights)):
        mean = np.float32(0)
        for y in range(n_labels):
            step[y] = min(max(-relaxation * inverse_curvature[p, y] * gradient[p, y], -max_step), max_step)
            mean += step[y]
        mean = mean / np.float32(n_labels) if centre else np.float32(0)
        for y in range(n_labels):
            weights[p, y] += step[y] - mean


@kernel(fastmath=True)
def add_slopes(
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    labels: NDArray[np.int32],
    event_weights: Floats,
    scales: Floats,
    weights: Weights,
    slopes: Weights,
    hessian_diagonal: Weights,
) -> float:
    """These events' loss. Adds Σ c s (P − [y_n = y]) to `slopes` and, unless it is empty, Σ c s² P(1−P)
    to `hessian_diagonal`. The difference is summed, not its two large terms, so float32 is enough."""
    n_labels, real = weights.shape[1], weights.dtype.type
    scores, squares = np.empty(n_labels, weights.dtype), np.empty(n_labels, weights.dtype)
    loss = 0.0
    for n in range(len(labels)):
        # Unsigned positions spare the loops a test for negative indices.
        first, end = np.uint64(indptr[n]), np.uint64(indptr[n + 1])
        scores[:] = 0
        for at in range(first, end):
            p = np.uint32(indices[at])
            for y in range(n_labels):
                scores[y] += weights[p, y]
        scale, top, normaliser = real(scales[n]), scores.max(), 0.0
        gold = (scores[labels[n]] - top) * scale
        for y in range(n_labels):
            scores[y] = np.exp(max((scores[y] - top) * scale, real(_LOWEST_SCORE)))
            normaliser += scores[y]
        loss += event_weights[n] * (np.log(normaliser) - gold)
        mass, share = real(event_weights[n] * scales[n]), real(1 / normaliser)
        for y in range(n_labels):
            probability = scores[y] * share
            scores[y] = mass * probability
            squares[y] = scores[y] * scale * max(real(1) - probability, real(0))
        scores[labels[n]] -= mass
        for at in range(first, end):
            p = np.uint32(indices[at])
            for y in range(n_labels):
                slopes[p, y] += scores[y]
            if len(hessian_diagonal):
                for y in range(n_labels):
                    hessian_diagonal[p, y] += squares[y]
    return loss
