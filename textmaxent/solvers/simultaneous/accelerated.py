"""The iterations of streamed `iis`. Each normally makes one pass over the events.

The block is all the features at once. With the masses m_ny = c_n s_n P(y|x_n), and f#_ny = s_n times the
number of event n's features with label y, each feature's IIS step δ is the root of

    Σ_n m_ny exp(δ f#_ny) + (w + δ − μ)/σ² = observed

The *plain* step is that root, and cannot raise J. Newton's method finds it, with a pass for each of its
steps.

An *accelerated* step needs only the sums Σm and Σm f#, because it gives every term the feature's mean f#.
That is exact if f# is constant, and otherwise right to first order in δ. Two things lengthen it:

    relaxation      The root minimises a bound whose curvature is Σm f#, while J's is h = Σm s (1 − P). So it
                    is multiplied by ω (Σm f# + 1/σ²) / (4h + 1/σ²), where ω comes from the last step's
                    effect.
    extrapolation   w and the slopes are first carried along the last steps, to where J would be least if it
                    were quadratic. The step from there is made conjugate to them (L-BFGS's two-loop
                    recursion).

A step that raises J is undone and shortened, and in the end the plain step takes its place. So J never rises.

Arrays are flat and float32, with a number for each of the K pairs of `pair_sums`. None grows with the events.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from textmaxent.base.arrays import Floats
from textmaxent.base.jit import inlined, kernel
from textmaxent.base.lanes import WIDTH, Lanes, filled, larger, load, smaller, store
from textmaxent.solvers.iis_step import MIN_CURVATURE, Equation, centre_row, growth_at_one_size, root_finder
from textmaxent.solvers.problem import Weights
from textmaxent.solvers.simultaneous.pair_sums import CURVATURE, MOMENT, SLOPE, Pairs
from textmaxent.solvers.simultaneous.scaling import exact_root

_STEPS_REMEMBERED = 2
# The factor on h in the relaxation. It allows for the other features, which step at the same time.
_CAUTION = 4.0
# After a failed step, the relaxation is multiplied by this.
_BACKTRACKING = 0.3
_RELAXED_TRIES = 4
_MAX_STEP = np.float32(1)
# Summing the mean f# and h doubles a pass's traffic, so it is done again only once J has fallen to this
# share.
_STALE = 0.8
# For an accelerated step: the change in δ · f# that ends the search, and the largest δ · f# with no prior.
_TOLERANCE, _MAX_EXPONENT = 0.1, 10.0
# For a plain step: after a change in δ · f# this small, only rounding error is left.
_PLAIN_TOLERANCE = 1e-3
_MAX_NEWTON_PASSES = 50


class PairSums(Protocol):
    """Sums over all the events, for flat weights. Each call is a pass over the events."""

    def loss_and_slopes(self, weights: Weights, with_moments: bool) -> tuple[float, Weights]:
        """Return the totals of `pair_sums.add_slopes`. Without the moments, there is one row of sums."""

    def scaled_masses(self, weights: Weights, steps: Weights) -> Floats:
        """Return the total of `pair_sums.add_scaled_masses`."""


class Features(NamedTuple):
    """What is known about the pairs without a pass over the events."""

    pairs: Pairs
    observed: Weights
    precisions: Weights
    """1/σ²."""
    mean: Weights
    """μ, or empty for μ = 0."""
    damping: Weights | None = None
    """With no prior, this times J replaces 1/σ² in an accelerated step. See `Merging.damping`."""

    def damped(self, objective: float) -> Weights:
        return self.precisions if self.damping is None else self.damping * np.float32(objective)


class Iteration(NamedTuple):
    weights: Weights
    """Valid until the next iteration starts."""
    objective: float
    promised_fall: float | None
    """If no step lowered J, the fall that the gradient still promises."""


class _Moments(NamedTuple):
    sizes: Weights
    """The mean f#."""
    curvatures: Weights
    """h."""
    objective: float
    """J at the point where they were summed."""


@dataclass(frozen=True, eq=False)
class _Point:
    weights: Weights
    objective: float
    gradient: Weights
    expected: Weights
    """Σm."""
    moments: _Moments


_Past = deque[tuple[Weights, Weights, float]]
"""The latest steps, each with the change that it made in the gradient, and the product of the two."""


def iterations(
    sums: PairSums, features: Features, weights: Weights, *, accelerated: bool = True
) -> Iterator[Iteration]:
    """Yield iterations without end, starting from `weights`, which are overwritten."""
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
                past.popleft()  # Frees it before the pass, when memory peaks.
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
    """Make a pass at these weights. It also sums the moments, unless earlier ones are given."""
    loss, found = sums.loss_and_slopes(weights, moments is None)
    # The slopes are copied, because a view would keep all three rows in memory.
    gradient, expected = found[SLOPE] if moments else found[SLOPE].copy(), np.empty_like(weights)
    objective = loss + _add_prior(features, weights, gradient, expected)
    if moments is None:
        sizes = np.divide(found[MOMENT], expected, out=np.zeros_like(expected), where=expected > 0)
        moments = _Moments(sizes, found[CURVATURE].copy(), objective)
    return _Point(weights, objective, gradient, expected, moments)


def _plain_step(sums: PairSums, features: Features, current: _Point) -> Weights:
    """Return the exact roots. Each pass gives the mean f# at the δ reached so far."""
    steps = np.zeros_like(current.weights)
    for _ in range(_MAX_NEWTON_PASSES):
        masses = sums.scaled_masses(current.weights, steps)
        if _approach_roots(features, current.weights, masses, steps, np.empty((2, 1))) < _PLAIN_TOLERANCE:
            break
    return steps


def _accelerated_target(features: Features, current: _Point, past: _Past, relaxation: float) -> Weights:
    """Return the weights after a relaxed and extrapolated step."""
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
    """Return Σ values² / (factor · curvatures + 1/σ²)."""
    total = 1e-300
    for at in range(len(values)):
        curvature = np.float32(factor) * curvatures[at] + precisions[at] + MIN_CURVATURE
        total += np.float64(values[at] / curvature) * values[at]
    return total


@kernel(fastmath=True)
def _add_prior(features: Features, weights: Weights, slopes: Weights, expected: Weights) -> float:
    """Turn the slopes into the gradient of J, fill in `expected`, and return the penalty."""
    observed, precisions, mean = features.observed, features.precisions, features.mean
    penalty = 0.0
    for at in range(len(weights)):
        offset = weights[at] - mean[at] if len(mean) else weights[at]
        penalty += np.float64(precisions[at] * offset) * offset
        expected[at] = max(slopes[at] + observed[at], np.float32(0))
        slopes[at] += precisions[at] * offset
    return penalty / 2


@kernel()
def _approach_roots(
    features: Features, weights: Weights, masses: Floats, steps: Weights, group: Floats
) -> float:
    """Move each step to the root that it would have if f# were its mean. Return the largest change in δ · f#.

    The mean can be far from some events' f#, so this needs the solver that cannot overflow. `group` is 2 × 1.
    """
    observed, precisions, mean = features.observed, features.precisions, features.mean
    largest_change = 0.0
    for at in range(len(steps)):
        offset = np.float64(weights[at]) + steps[at] - (mean[at] if len(mean) else 0)
        size, precision = masses[1, at] / max(masses[0, at], 1e-300), np.float64(precisions[at])
        group[0, 0], group[1, 0] = masses[0, at], size
        change = exact_root(group[1], group, 0, 1, 0, observed[at] - precision * offset, precision)
        steps[at] += change
        largest_change = max(largest_change, abs(change) * size)
    return largest_change


def _roots(precisions: Weights, expected: Weights, sizes: Weights, slopes: Weights) -> None:
    """Replace each slope by the IIS step that the feature would take if f# were its mean."""
    arrays, n_left = (precisions, expected, sizes, slopes), len(slopes) % WIDTH
    _roots_in_lanes(*arrays)
    if n_left:
        last = np.zeros((len(arrays), WIDTH), np.float32)
        last[:, :n_left] = [array[-n_left:] for array in arrays]
        _roots_in_lanes(*last)
        slopes[-n_left:] = last[-1, :n_left]


@kernel()
def _roots_in_lanes(precisions: Weights, expected: Weights, sizes: Weights, slopes: Weights) -> None:
    for at in range(0, len(slopes) - WIDTH + 1, WIDTH):
        precision, size = load(precisions, 0, at), larger(load(sizes, 0, at), MIN_CURVATURE)
        # Only a step with no prior is limited, because its root may be −∞.
        max_step = _MAX_EXPONENT / size + smaller(precision, 1) * 1e30
        moment = load(expected, 0, at) * size
        equation = Equation(load(slopes, 0, at), moment, precision, filled(slopes, 0), 0.0, max_step, size)
        store(slopes, 0, at, _find_root(equation, size, _TOLERANCE, None))


@inlined
def _growth_at_mean_size(equation: Equation, step: Lanes, _: None) -> tuple[Lanes, Lanes]:
    return growth_at_one_size(equation, step)


_find_root = root_finder(_growth_at_mean_size)


@kernel(fastmath=True)
def _relax(
    steps: Weights, precisions: Weights, expected: Weights, moments: _Moments, relaxation: float
) -> None:
    """Multiply each root by its relaxation, and limit its size."""
    sizes, curvatures, _ = moments
    for at in range(len(steps)):
        precision = precisions[at] + MIN_CURVATURE
        ratio = (expected[at] * sizes[at] + precision) / (np.float32(_CAUTION) * curvatures[at] + precision)
        steps[at] = min(max(steps[at] * ratio * np.float32(relaxation), -_MAX_STEP), _MAX_STEP)


@kernel()
def _centre(pairs: Pairs, mean: Weights, weights: Weights) -> None:
    """Centre each whole row, except any at the end whose lanes would reach beyond the array."""
    for row in range(len(pairs.indptr) - 1):
        start, end = pairs.indptr[row], pairs.indptr[row + 1]
        if end - start == pairs.n_labels and end + -pairs.n_labels % WIDTH <= len(weights):
            centre_row(weights, mean, start, pairs.n_labels, 0.0, 0.0)
