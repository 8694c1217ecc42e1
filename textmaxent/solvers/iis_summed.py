"""Improved Iterative Scaling from sums over events, accelerated: one pass over the partitions an iteration.

The block is all the features at once. With the masses m_ny = c_n s_n P(y|x_n), and f#_ny = s_n times the
number of event n's features with label y, each feature's IIS step δ is the root of

    Σ_n m_ny exp(δ f#_ny) + (w + δ − μ)/σ² = observed

The plain step is that root. It cannot raise J. Newton's method finds it, with a pass for each of its steps.

An accelerated step takes the root from the sums Σm and Σm f#, with no further pass: it gives every term the
feature's mean f#, which is exact if f# is constant, and right to first order in δ if not. Then:

    relaxation      The root minimises a bound whose curvature is Σm f#, where J has h = Σm s (1 − P). It is
                    multiplied by ω (Σm f# + 1/σ²) / (2h + 1/σ²), with ω from what the last step did to the slopes.
    extrapolation   w and the slopes are first carried along the last steps to where J would be least, were it
                    quadratic. The step from there is made conjugate to them: L-BFGS's two-loop recursion.

One that raises J is taken back and shortened, and in the end the plain step takes its place. So J never rises.

Arrays are flat and float32, with a number for each of the K pairs of `pair_sums`. None grows with the events.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.base.keys import Floats
from textmaxent.solvers.pair_sums import CURVATURE, MOMENT, SLOPE, Pairs
from textmaxent.solvers.problem import Weights
from textmaxent.solvers.scaling import root

_STEPS_REMEMBERED = 2
_CAUTION = 2.0
_BACKTRACKING = 0.3
_RELAXED_TRIES = 4
_LONGEST_STEP = 1.0
_LEAST_CURVATURE = 1e-9
# The mean f# and h double a pass's traffic, so they are summed again only when J has fallen to this share.
_STALE = 0.97
# Below this δ f#, Halley's step from 0 is within a thousandth of the root.
_SMALL_EXPONENT = 0.1
# A Newton step that changes δ f# by less than this leaves only rounding.
_NEARLY_ROOT = 1e-3
_MOST_NEWTON_PASSES = 50


class PairSums(Protocol):
    """Each call is a pass over the events."""

    def loss_and_slopes(self, weights: Weights, with_moments: bool) -> tuple[float, Weights]:
        """As `add_slopes` sums them."""

    def scaled_masses(self, weights: Weights, steps: Weights) -> Floats:
        """As `add_scaled_masses` sums them."""


class Features(NamedTuple):
    """All that is known of the pairs without a pass."""

    pairs: Pairs
    observed: Weights
    precisions: Floats
    """1/σ², one a row."""
    mean: Weights
    """μ, or empty for 0."""


class Iteration(NamedTuple):
    weights: Weights
    """Valid until the next iteration starts."""
    objective: float
    promised_fall: float | None
    """If no attempt lowered J: what each weight would gain by a cautious step of its own, summed."""


class _Moments(NamedTuple):
    sizes: Weights
    """The mean f#."""
    curvatures: Weights
    """h."""
    objective: float
    """J where they were summed."""


@dataclass(frozen=True, eq=False)
class _Point:
    weights: Weights
    objective: float
    gradient: Weights
    expected: Weights
    """Σm."""
    moments: _Moments


_Past = deque[tuple[Weights, Weights, float]]
"""Steps, what each did to the gradient, and the product of the two."""


def iterations(
    sums: PairSums, features: Features, weights: Weights, *, accelerated: bool = True
) -> Iterator[Iteration]:
    """Without end. `weights` is overwritten."""
    current, past = _evaluate(sums, features, weights, None), _Past(maxlen=_STEPS_REMEMBERED)
    del weights
    mean_size = _dot(current.expected, current.moments.sizes) / max(current.expected.sum(dtype=float), 1e-300)
    relaxation = first_relaxation = 2 * _CAUTION / max(mean_size, 1)
    while True:
        for is_plain in [False] * (_RELAXED_TRIES if accelerated else 0) + [True]:
            if is_plain:
                target = current.weights + _plain_step(sums, features, current)
            else:
                target = _accelerated_target(features, current, past, relaxation)
            is_fresh = past and current.objective > _STALE * current.moments.objective
            if len(past) == past.maxlen:
                past.popleft()  # Before the pass, which is when memory peaks.
            trial = _evaluate(sums, features, target, current.moments if is_fresh else None)
            if trial.objective < current.objective:
                break
            del trial, target
            past.clear()
            relaxation = max(min(relaxation, 1.0) * _BACKTRACKING, 1e-3 * first_relaxation)
        else:
            fall = _weighted_square(current.gradient, features, current.expected + features.observed, 1.0) / 2
            while True:
                yield Iteration(current.weights, current.objective, fall)
        # The old point's arrays become the differences.
        step = np.subtract(trial.weights, current.weights, out=current.weights)
        change = np.subtract(trial.gradient, current.gradient, out=current.gradient)
        current = trial
        if (curvature := _dot(step, change)) > 0:
            past.append((step, change, curvature))
            relaxation = curvature / _weighted_square(change, features, current.moments.curvatures, _CAUTION)
        yield Iteration(current.weights, current.objective, None)


def _evaluate(sums: PairSums, features: Features, weights: Weights, moments: _Moments | None) -> _Point:
    loss, found = sums.loss_and_slopes(weights, moments is None)
    gradient, expected = np.empty_like(weights), np.empty_like(weights)
    objective = loss + _add_prior(features, weights, found[SLOPE], gradient, expected)
    if moments is None:
        moments = _Moments(_mean_sizes(found[MOMENT], expected), found[CURVATURE].copy(), objective)
    return _Point(weights, objective, gradient, expected, moments)


def _plain_step(sums: PairSums, features: Features, current: _Point) -> Weights:
    """Each pass gives the equation's first term and its derivative, and so the mean f# at the δ reached."""
    steps = np.zeros_like(current.weights)
    for _ in range(_MOST_NEWTON_PASSES):
        masses = sums.scaled_masses(current.weights, steps)
        if _approach_roots(features, current.weights, masses, steps) < _NEARLY_ROOT:
            break
    return steps


def _accelerated_target(features: Features, current: _Point, past: _Past, relaxation: float) -> Weights:
    move, shares = current.gradient.copy(), []
    for step, change, curvature in reversed(past):
        shares.append(_dot(step, move) / curvature)
        _add_multiple(move, change, -shares[-1])
    _relax_roots(features, current.expected, current.moments, relaxation, move)
    for step, change, curvature in past:
        _add_multiple(move, step, -shares.pop() - _dot(change, move) / curvature)
    move += current.weights
    _centre(features, move)
    return move


# BLAS would sum in float32, and in an order that depends on its number of threads.
@kernel(fastmath=True)
def _dot(first: Weights, second: Weights) -> float:
    total = 0.0
    for at in range(len(first)):
        total += first[at] * second[at]
    return total


@kernel(fastmath=True)
def _add_multiple(total: Weights, values: Weights, factor: float) -> None:
    for at in range(len(total)):
        total[at] += np.float32(factor) * values[at]


@kernel(inline="always")
def _row(indptr: NDArray[np.int64], row: int) -> range:
    """Unsigned positions spare a loop the test for negative indices."""
    return range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))


@kernel(fastmath=True)
def _weighted_square(values: Weights, features: Features, curvatures: Weights, factor: float) -> float:
    """Σ values² / (factor · curvatures + 1/σ²)."""
    total = 1e-300
    for row, precision in enumerate(features.precisions):
        for at in _row(features.pairs.indptr, row):
            total += np.float64(values[at]) ** 2 / (factor * curvatures[at] + precision + _LEAST_CURVATURE)
    return total


@kernel(fastmath=True)
def _add_prior(
    features: Features, weights: Weights, slopes: Weights, gradient: Weights, expected: Weights
) -> float:
    """Fills in the last two, and returns the penalty."""
    _, observed, precisions, mean = features
    penalty = 0.0
    for row, precision in enumerate(precisions):
        for at in _row(features.pairs.indptr, row):
            offset = np.float64(weights[at] - mean[at] if len(mean) else weights[at])
            penalty += precision * offset * offset / 2
            gradient[at] = slopes[at] + precision * offset
            expected[at] = max(slopes[at] + observed[at], 0)
    return penalty


def _mean_sizes(moments: Weights, expected: Weights) -> Weights:
    return np.divide(moments, expected, out=np.zeros_like(moments), where=expected > 0)


@kernel()
def _approach_roots(features: Features, weights: Weights, masses: Floats, steps: Weights) -> float:
    """Adds to each step the rest of its way, were f# its mean. Returns the largest change in δ f#."""
    _, observed, precisions, mean = features
    size, mass, largest = np.empty(1), np.empty((1, 1)), 0.0
    for row, precision in enumerate(precisions):
        for at in _row(features.pairs.indptr, row):
            offset = np.float64(weights[at]) + steps[at] - (mean[at] if len(mean) else 0)
            mass[0, 0], size[0] = masses[0, at], masses[1, at] / max(masses[0, at], 1e-300)
            rest = root(size, mass, 0, 1, 0, observed[at] - precision * offset, precision)
            steps[at] += rest
            largest = max(largest, abs(rest) * size[0])
    return largest


@kernel()
def _relax_roots(
    features: Features, expected: Weights, moments: _Moments, relaxation: float, slopes: Weights
) -> None:
    """Each slope becomes its feature's relaxed step."""
    sizes, curvatures, _ = moments
    size, mass = np.empty(1), np.empty((1, 1))
    for row, precision in enumerate(features.precisions):
        for at in _row(features.pairs.indptr, row):
            moment = np.float64(expected[at]) * sizes[at]
            bound = moment + precision + _LEAST_CURVATURE
            exponent = -slopes[at] / bound * sizes[at]
            if abs(exponent) < _SMALL_EXPONENT or moment == 0:
                step = -slopes[at] / (bound + moment * exponent / 2)
            else:
                mass[0, 0], size[0] = expected[at], sizes[at]
                target = mass[0, 0] - slopes[at]
                step = root(size, mass, 0, 1, 0, target if precision else max(target, 0), precision)
            step *= relaxation * bound / (_CAUTION * curvatures[at] + precision + _LEAST_CURVATURE)
            slopes[at] = min(max(step, -_LONGEST_STEP), _LONGEST_STEP)


@kernel(fastmath=True)
def _centre(features: Features, weights: Weights) -> None:
    """In a whole row, the mean of w − μ changes no probability, and only costs prior."""
    pairs, mean = features.pairs, features.mean
    for row in range(len(features.precisions)):
        if pairs.indptr[row + 1] - pairs.indptr[row] == pairs.n_labels:
            total = np.float32(0)
            for at in _row(pairs.indptr, row):
                total += weights[at] - mean[at] if len(mean) else weights[at]
            for at in _row(pairs.indptr, row):
                weights[at] -= total / np.float32(pairs.n_labels)
