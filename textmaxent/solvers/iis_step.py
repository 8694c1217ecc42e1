"""The step of `iis` for one feature: the root of the IIS equation, its relaxation, and centring.

IIS updates a block of features at once. Let f#_n be s_n times the number of the block's features that hold
for event n and the label. With the masses m_n = c_n s_n x_np P(y|x_n), a feature's step δ is the root of

    excess(δ) = Σ_n m_n exp(δ f#_n) + (w + δ − μ)/σ² − observed
              = growth(δ) + δ/σ² + slope

    growth(δ) = Σ_n m_n (exp(δ f#_n) − 1)          slope = ∂J/∂w

With an L1 term, δ is where excess(δ) + λ sign(w + δ) passes 0. The gold labels enter only through the slope.
In a sweep the block is one predicate's features, which exclude each other, so f#_n is s_n. In streamed `iis`
the block is all the features.

The search starts with Halley's step from 0, which needs only the slope and the *moment* Σ_n m_n f#_n.
Newton's method goes on from there. The excess is convex and rising, so that cannot fail.

The root minimises a bound on J whose curvature is the moment, while J's own is Σ_n m_n s_n (1 − P). A
*relaxed* step is the root times the ratio of the two. A *plain* step is the root itself.

Values are `Lanes`, with a feature in each lane, or plain numbers for a single feature.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from textmaxent.base.jit import inlined
from textmaxent.base.lanes import (
    WIDTH,
    Lanes,
    absolute,
    add_to,
    exp,
    filled,
    first_lanes,
    item,
    larger,
    largest,
    load,
    smaller,
    total,
)
from textmaxent.solvers.problem import Weights

MAX_NEWTON_STEPS = 50
# With no prior, this slows a weight that is heading for infinity once its events are all but certain.
MIN_CURVATURE = np.float32(1e-9)
_MAX_EXPONENT = 40.0

_Events = TypeVar("_Events")


class Equation(NamedTuple):
    """The terms of the IIS equation that do not depend on δ."""

    slope: Lanes
    moment: Lanes
    precision: Lanes
    """1/σ², or the damping that takes its place."""
    weight: Lanes
    l1: float
    max_step: Lanes
    """The search stays this close to 0. With no prior the root may be −∞, and any step toward it helps."""
    max_size: Lanes
    """The largest f#_n."""


@inlined
def search_limits(relaxation: float) -> tuple[np.float32, np.float32]:
    """Return the largest δ · f# that a sweep tries, and the change in it below which the search ends.

    The error left is about the square of the last change. A relaxed step needs only a rough root.
    """
    return (np.float32(2), np.float32(0.1)) if relaxation > 0 else (np.float32(20), np.float32(1e-4))


def root_finder(
    sum_growth: Callable[[Equation, Lanes, _Events], tuple[Lanes, Lanes]],
) -> Callable[[Equation, Lanes, Lanes, _Events], Lanes]:
    """Return the search for the root, for one way of storing the events.

    `sum_growth(equation, δ, events)` returns growth(δ) and its derivative. It is bound here because Numba
    cannot cache a kernel that passes a function as an argument.
    """

    @inlined
    def find_root(equation: Equation, mean_size: Lanes, tolerance: Lanes, events: _Events) -> Lanes:
        change = step = first_step(equation, mean_size)
        for _ in range(MAX_NEWTON_STEPS):
            if not largest(absolute(change) * equation.max_size) > tolerance:
                break
            growth, derivative = sum_growth(equation, step, events)
            change = next_step(equation, step, growth, derivative) - step
            step += change
        return step

    return find_root


@inlined
def first_step(equation: Equation, mean_size: Lanes) -> Lanes:
    """Return Halley's step from 0: Newton's step, taken again with the derivative halfway along it."""
    moment, zero = equation.moment, 0 * equation.moment
    step = next_step(equation, zero, zero, moment)
    change = larger(moment * step * mean_size, 0 - moment - equation.precision)
    return next_step(equation, zero, zero, moment + change * 0.5)


@inlined
def next_step(equation: Equation, step: Lanes, growth: Lanes, derivative: Lanes) -> Lanes:
    """Return the δ that Newton's method reaches from `step`, given the growth there and its derivative."""
    slope, _, precision, weight, l1, max_step, max_size = equation
    excess = growth + step * precision + slope
    inverse = 1 / (derivative + precision + MIN_CURVATURE)
    reached = smaller(larger(0 - weight, step - (excess + l1) * inverse), step - (excess - l1) * inverse)
    # From below, Newton's method would overshoot the root of an exponential by far.
    reached = smaller(reached, step + np.float32(2) / max_size)
    return larger(smaller(reached, max_step), 0 - max_step)


@inlined
def growth_at_one_size(equation: Equation, step: Lanes) -> tuple[Lanes, Lanes]:
    """Return growth(δ) and its derivative if every event has the same f#. No event needs to be read."""
    exponent = smaller(larger(step * equation.max_size, -_MAX_EXPONENT), _MAX_EXPONENT)
    derivative = equation.moment * exp(exponent)
    return (derivative - equation.moment) / equation.max_size, derivative


@inlined
def lengthen(root: Lanes, ratio: Lanes, weight: Lanes, l1: float, max_step: Lanes) -> Lanes:
    """Return root · ratio. Under L1, the step stops at a weight of 0 unless the root passes it."""
    step = root * ratio
    if l1:
        side = (weight + root) * 1e30
        step = smaller(larger(weight + step, smaller(side, 0)), larger(side, 0)) - weight
    return larger(smaller(step, max_step), 0 - max_step)


@inlined
def relax(
    equation: Equation, root: Lanes, curvature: Lanes, gold_curvature: Lanes, relaxation: float
) -> Lanes:
    """Return the relaxed step of a predicate's features. It changes no score by more than 1.

    `curvature` is the loss's for each label, and `gold_curvature` the sum of the events' for their gold
    labels. All the labels step at once, so two that compete only with each other must each go half the way.
    """
    share = larger(1 - curvature * (np.float32(0.5) / gold_curvature), 0.5) * relaxation
    precision = equation.precision + MIN_CURVATURE
    ratio = share * (equation.moment + precision) / (curvature + share * precision)
    return lengthen(root, ratio, equation.weight, equation.l1, np.float32(1) / equation.max_size)


@inlined
def minus_mean(weights: Lanes, mean: Weights, at: int) -> Lanes:
    """Return w − μ for the lanes at a flat position. An empty `mean` stands for μ = 0."""
    return weights - load(mean, 0, at) if len(mean) else weights


@inlined
def centre_row(
    weights: Weights, mean: Weights, start: int, n_labels: int, precision: float, l1: float
) -> None:
    """Shift all L weights of a predicate by one amount. That lowers the penalty and changes no probability.

    The row begins at the flat position `start`. The arrays must extend to the end of its last lanes.
    """
    offsets = filled(weights, 0)
    for j in range(0, n_labels, WIDTH):
        offsets += minus_mean(load(weights, 0, start + j), mean, start + j) * first_lanes(
            weights, n_labels - j
        )
    shift = np.float64(total(offsets)) / n_labels
    if l1:
        shift = _shift_under_l1(weights, start, n_labels, shift, precision, l1)
    for j in range(0, n_labels, WIDTH):
        add_to(weights, 0, start + j, first_lanes(weights, n_labels - j) * -shift)


@inlined
def _shift_under_l1(
    weights: Weights, start: int, n_labels: int, mean_offset: Lanes, precision: float, l1: float
) -> Lanes:
    """Return the shift that lowers the penalty most, stopping at the first weight that reaches 0."""
    slope, l1_at_zero, above, below = precision * n_labels * mean_offset, 0.0, np.inf, -np.inf
    for at in range(start, start + n_labels):
        weight = item(weights, at)
        if weight > 0:
            slope, above = slope + l1, smaller(above, weight)
        elif weight < 0:
            slope, below = slope - l1, larger(below, weight)
        else:
            l1_at_zero += l1
    excess = slope - smaller(larger(slope, -l1_at_zero), l1_at_zero)
    return smaller(larger(excess / (precision * n_labels + MIN_CURVATURE), below), above)


@inlined
def row_penalty(
    weights: Weights, mean: Weights, start: int, width: int, precision: float, l1: float
) -> float:
    """Return the penalty of the `width` weights from the flat position `start`. Their padding must be 0."""
    squares, magnitudes = filled(weights, 0), filled(weights, 0)
    for at in range(start, start + width, WIDTH):
        lanes = load(weights, 0, at)
        offsets = minus_mean(lanes, mean, at)
        squares += offsets * offsets
        magnitudes += absolute(lanes)
    return total(squares * precision * 0.5 + magnitudes * l1)
