"""The exact update of textbook iterative scaling, for all the features at once. Each δ_py is the one root of

    Σ_g m_g exp(δ f#_g) + (w + δ − μ)/σ² = observed

The masses m_g are the feature's expected count, split into groups g by the value of f#. With one group and no
prior, δ = ln(observed / expected) / f#. Otherwise Halley's method finds δ inside a bracket.

`iis_step` solves the same equation quickly for short steps. Here f# can be in the thousands and the step can
have any length, so the search works on the logarithms of both sides, where exp(δ f#) cannot overflow.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.jit import inlined, kernel
from textmaxent.base.machine import map_threads
from textmaxent.solvers.problem import Prior, Weights

# With no prior, the root for a pair never seen is −∞. Its expected count is brought down to this instead.
_NEVER_SEEN = 1e-10
# Each step cubes the error, so one more step from an error this small leaves only rounding.
_TOLERANCE = 1e-4
_MAX_NEWTON_STEPS = 100
_MIN_MASSES_FOR_THREADS = 50_000


@dataclass(frozen=True, eq=False)
class Groups:
    """The expected counts of K labels, from `first_label` on, split into G groups of events by f#.

    A predicate's groups are adjacent. Several may have the same f#, so the groups of two blocks of events can
    simply be joined and sorted by predicate.
    """

    first_label: int
    predicates: NDArray[np.int64]
    sizes: Floats
    """f# for each group."""
    masses: Floats
    """G × K."""


def scaling_step(weights: Weights, observed: Floats, blocks: Sequence[Groups], prior: Prior) -> Floats:
    """Return δ, as F × L. No label may be in two of the blocks."""
    offsets = np.asarray(prior.offsets(weights), np.float64)
    precision = prior.precisions(len(weights))
    # A feature that is in no group has only its prior to satisfy.
    step = np.zeros_like(offsets) if prior.variances is None else -offsets

    def solve_block(block: Groups) -> None:
        _find_roots(
            block.first_label, block.predicates, block.sizes, block.masses,
            observed, offsets, precision, step,
        )  # fmt: skip

    if sum(block.masses.size for block in blocks) > _MIN_MASSES_FOR_THREADS:
        map_threads(solve_block, blocks)
    else:
        for block in blocks:
            solve_block(block)
    if prior.pairs is not None:
        step *= prior.pairs
    return step


@kernel()
def _find_roots(
    first_label: int,
    predicates: NDArray[np.int64],
    sizes: Floats,
    masses: Floats,
    observed: Floats,
    offsets: Floats,
    precision: Floats,
    step: Floats,
) -> None:
    begin: Any = np.int64(0)  # With a literal 0, Numba would compile `exact_root` twice.
    for end in range(1, len(predicates) + 1):
        p = predicates[begin]
        if end < len(predicates) and predicates[end] == p:
            continue
        for k in range(masses.shape[1]):
            y = first_label + k
            target = observed[p, y] - precision[p] * offsets[p, y]
            step[p, y] = exact_root(sizes, masses, begin, end, k, target, precision[p])
        begin = end


@inlined
def exact_root(
    sizes: Floats, masses: Floats, begin: int, end: int, k: int, target: float, precision: float
) -> float:
    """Solve Σ_g masses[g, k] exp(δ sizes[g]) = target − precision · δ, over the groups `begin` to `end`."""
    expected, moment, square, smallest, largest = 0.0, 0.0, 0.0, np.inf, 0.0
    for g in range(begin, end):
        if masses[g, k] > 0:
            expected += masses[g, k]
            moment += masses[g, k] * sizes[g]
            square += masses[g, k] * sizes[g] ** 2
            smallest, largest = min(smallest, sizes[g]), max(largest, sizes[g])
    if expected == 0:
        return target / precision if precision > 0 else 0.0

    # The root lies between 0 and the root that the equation would have if δ changed only one of its sides.
    if precision == 0:
        if target <= 0:
            target = min(expected, _NEVER_SEEN)
        log_ratio = math.log(target / expected)
        if smallest == largest:
            return log_ratio / largest
        far = log_ratio / smallest
        delta = _halley_step(-log_ratio, moment / expected, square / expected, precision)
    else:
        far = (target - expected) / precision
        delta = (target - expected) / (moment + precision)
        if target > 0:
            log_ratio = math.log(target / expected)
            far = math.copysign(min(abs(far), abs(log_ratio) / smallest), far)
            delta = _halley_step(-log_ratio, moment / expected, square / expected, precision / target)
    low, high = min(far, 0.0), max(far, 0.0)
    if target < 0:
        high = target / precision

    for _ in range(_MAX_NEWTON_STEPS):
        if not low <= delta <= high:
            delta = (low + high) / 2
        if high - low < 1e-15:
            break
        right_side = target - precision * delta
        if right_side <= 0:
            high, delta = delta, np.nan
            continue
        top = largest if delta > 0 else smallest
        total, moment, square = 0.0, 0.0, 0.0
        for g in range(begin, end):
            if masses[g, k] > 0:
                term = masses[g, k] if sizes[g] == top else masses[g, k] * math.exp(delta * (sizes[g] - top))
                total += term
                moment += term * sizes[g]
                square += term * sizes[g] ** 2
        excess = delta * top + math.log(total / right_side)
        if excess > 0:
            high = delta
        else:
            low = delta
        delta += _halley_step(excess, moment / total, square / total, precision / right_side)
        if abs(excess) < _TOLERANCE:
            return delta
    return (low + high) / 2


@inlined
def _halley_step(excess: float, mean_size: float, mean_square: float, prior_slope: float) -> float:
    """Return the change in δ, given the logarithm of the ratio of the two sides."""
    slope, bend = mean_size + prior_slope, mean_square - mean_size**2 + prior_slope**2
    return -excess / (slope * max(1 - excess * bend / (2 * slope**2), 0.5))
