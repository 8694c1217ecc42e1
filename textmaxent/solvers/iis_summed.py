"""Improved Iterative Scaling from sums over events, accelerated: one pass over the partitions an iteration.

The block is all the features at once. With the masses m_ny = c_n s_n P(y|x_n), and f#_ny = s_n times the
number of event n's features with label y, each feature's IIS step δ is the root of

    Σ_n m_ny exp(δ f#_ny) + (w + δ − μ)/σ² = observed

The plain step is that root. It cannot raise J. Newton's method finds it, with a pass for each of its steps.

An accelerated step takes the root from the sums Σm and Σm f#, with no further pass: it gives every term the
feature's mean f#, which is exact if f# is constant, and right to first order in δ if not. Then:

    relaxation      The root minimises a bound whose curvature is Σm f#, where J has h = Σm s (1 − P). It is
                    multiplied by ω (Σm f# + 1/σ²) / (4h + 1/σ²), with ω from the last step's effect.
    extrapolation   w and the slopes are first carried along the last steps to where J would be least, were it
                    quadratic. The step from there is made conjugate to them: L-BFGS's two-loop recursion.

One that raises J is taken back and shortened, and in the end the plain step takes its place. J never rises.

Arrays are flat and float32, with a number for each of the K pairs of `pair_sums`. None grows with the events.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from textmaxent.base.jit import kernel
from textmaxent.base.keys import Floats
from textmaxent.solvers.iis_root import MOST_NEWTON_STEPS, halley_step, newton_step, size_of
from textmaxent.solvers.lanes import WIDTH, exp, filled, larger, largest, load, smaller, store
from textmaxent.solvers.pair_sums import CURVATURE, MOMENT, SLOPE, Pairs
from textmaxent.solvers.problem import Weights
from textmaxent.solvers.scaling import root

_STEPS_REMEMBERED = 2
_CAUTION = 4.0
_BACKTRACKING = 0.3
_RELAXED_TRIES = 4
_LONGEST_STEP = np.float32(1)
_LEAST_CURVATURE = np.float32(1e-9)
# The mean f# and h double a pass's traffic, so they are summed again only when J has fallen to this share.
_STALE = 0.8
# In δ f#. The last move of a search leaves about its square.
_LAST_MOVE, _FARTHEST_EXPONENT, _HIGHEST_EXPONENT = 0.1, 10.0, 40.0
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
    precisions: Weights
    """1/σ²."""
    mean: Weights
    """μ, or empty for 0."""
    damping: Weights | None = None
    """With no prior, this times J stands for 1/σ² in an accelerated step. See `MergedProblem.damped`."""

    def damped(self, objective: float) -> Weights:
        return self.precisions if self.damping is None else self.damping * np.float32(objective)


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
    precisions = features.precisions
    mean_size = _dot(current.expected, current.moments.sizes) / max(current.expected.sum(dtype=float), 1e-300)
    relaxation = first_relaxation = 2 * _CAUTION / max(mean_size, 1)
    while True:
        for is_plain in [False] * (_RELAXED_TRIES if accelerated else 0) + [True]:
            if is_plain:
                target: Weights = current.weights + _plain_step(sums, features, current)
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
            fall = (
                _weighted_square(current.gradient, precisions, current.expected + features.observed, 1.0) / 2
            )
            while True:
                yield Iteration(current.weights, current.objective, fall)
        # The old point's arrays become the differences.
        step = np.subtract(trial.weights, current.weights, out=current.weights)
        change = np.subtract(trial.gradient, current.gradient, out=current.gradient)
        current = trial
        if (curvature := _dot(step, change)) > 0:
            past.append((step, change, curvature))
            relaxation = curvature / _weighted_square(
                change, features.damped(current.objective), current.moments.curvatures, _CAUTION
            )
        yield Iteration(current.weights, current.objective, None)


def _evaluate(sums: PairSums, features: Features, weights: Weights, moments: _Moments | None) -> _Point:
    loss, found = sums.loss_and_slopes(weights, moments is None)
    # A view would keep all three rows.
    gradient, expected = found[SLOPE] if moments else found[SLOPE].copy(), np.empty_like(weights)
    objective = loss + _add_prior(features, weights, gradient, expected)
    if moments is None:
        sizes = np.divide(found[MOMENT], expected, out=np.zeros_like(expected), where=expected > 0)
        moments = _Moments(sizes, found[CURVATURE].copy(), objective)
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
    damped = features.damped(current.objective)
    _roots(damped, current.expected, current.moments.sizes, move)
    _relax(move, damped, current.expected, current.moments, relaxation)
    for step, change, curvature in past:
        _add_multiple(move, step, -shares.pop() - _dot(change, move) / curvature)
    move += current.weights
    _centre(features.pairs, features.mean, move)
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


@kernel(fastmath=True)
def _weighted_square(values: Weights, precisions: Weights, curvatures: Weights, factor: float) -> float:
    """Σ values² / (factor · curvatures + 1/σ²)."""
    total = 1e-300
    for at in range(len(values)):
        curvature = np.float32(factor) * curvatures[at] + precisions[at] + _LEAST_CURVATURE
        total += np.float64(values[at] / curvature) * values[at]
    return total


@kernel(fastmath=True)
def _add_prior(features: Features, weights: Weights, slopes: Weights, expected: Weights) -> float:
    """Turns the slopes into the gradient, fills in `expected`, and returns the penalty."""
    observed, precisions, mean = features.observed, features.precisions, features.mean
    penalty = 0.0
    for at in range(len(weights)):
        offset = weights[at] - mean[at] if len(mean) else weights[at]
        penalty += np.float64(precisions[at] * offset) * offset
        expected[at] = max(slopes[at] + observed[at], np.float32(0))
        slopes[at] += precisions[at] * offset
    return penalty / 2


@kernel()
def _root(mass: float, size: float, target: float, precision: float, room: Floats) -> float:
    """Of mass · exp(δ size) + precision · δ = target. `room` is 2 × 1."""
    room[0, 0], room[1, 0] = mass, size
    return root(room[1], room, 0, 1, 0, target if precision else max(target, 0), precision)


@kernel()
def _approach_roots(features: Features, weights: Weights, masses: Floats, steps: Weights) -> float:
    """Adds to each step the rest of its way, were f# its mean. Returns the largest change in δ f#."""
    observed, precisions, mean = features.observed, features.precisions, features.mean
    room, largest = np.empty((2, 1)), 0.0
    for at in range(len(steps)):
        offset = np.float64(weights[at]) + steps[at] - (mean[at] if len(mean) else 0)
        size, precision = masses[1, at] / max(masses[0, at], 1e-300), np.float64(precisions[at])
        rest = _root(masses[0, at], size, observed[at] - precision * offset, precision, room)
        steps[at] += rest
        largest = max(largest, abs(rest) * size)
    return largest


def _roots(precisions: Weights, expected: Weights, sizes: Weights, slopes: Weights) -> None:
    """Turns each slope into the feature's IIS step, were f# its mean."""
    arrays, n_left = (precisions, expected, sizes, slopes), len(slopes) % WIDTH
    _roots_in_lanes(*arrays)
    if n_left:
        last = np.zeros((len(arrays), WIDTH), np.float32)
        last[:, :n_left] = [array[-n_left:] for array in arrays]
        _roots_in_lanes(*last)
        slopes[-n_left:] = last[-1, :n_left]


@kernel()
def _roots_in_lanes(precisions: Weights, expected: Weights, sizes: Weights, slopes: Weights) -> None:
    """Halley's step from 0, and then Newton's method, as in `iis_root`."""
    for at in range(0, len(slopes) - WIDTH + 1, WIDTH):
        precision, mass, slope = load(precisions, 0, at), load(expected, 0, at), load(slopes, 0, at)
        size, zero = larger(load(sizes, 0, at), _LEAST_CURVATURE), filled(slopes, 0)
        # With no prior, the root may be −∞.
        limit = _FARTHEST_EXPONENT / size + smaller(precision, 1) * 1e30
        move = step = halley_step(slope, mass * size, precision, zero, 0, limit, size, size)
        for _ in range(MOST_NEWTON_STEPS):
            if largest(size_of(move) * size) < _LAST_MOVE:
                break
            scaled = mass * exp(smaller(larger(step * size, -_HIGHEST_EXPONENT), _HIGHEST_EXPONENT))
            excess = scaled - mass + slope + precision * step
            move = newton_step(step, excess, scaled * size + precision, zero, 0, limit, size) - step
            step = step + move
        store(slopes, 0, at, step)


@kernel(fastmath=True)
def _relax(
    steps: Weights, precisions: Weights, expected: Weights, moments: _Moments, relaxation: float
) -> None:
    sizes, curvatures, _ = moments
    for at in range(len(steps)):
        precision = precisions[at] + _LEAST_CURVATURE
        ratio = (expected[at] * sizes[at] + precision) / (np.float32(_CAUTION) * curvatures[at] + precision)
        steps[at] = min(max(steps[at] * ratio * np.float32(relaxation), -_LONGEST_STEP), _LONGEST_STEP)


@kernel(fastmath=True)
def _centre(pairs: Pairs, mean: Weights, weights: Weights) -> None:
    """In a whole row, the mean of w − μ changes no probability, and only costs prior."""
    for row in range(len(pairs.indptr) - 1):
        # Unsigned positions spare the loops a test for negative indices.
        first, end = np.uint64(pairs.indptr[row]), np.uint64(pairs.indptr[row + 1])
        if end - first == pairs.n_labels:
            total = np.float32(0)
            for at in range(first, end):
                total += weights[at] - mean[at] if len(mean) else weights[at]
            total /= np.float32(pairs.n_labels)
            for at in range(first, end):
                weights[at] -= total
