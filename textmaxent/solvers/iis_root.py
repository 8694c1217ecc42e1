"""The IIS equation for the block of one predicate's features, and the relaxation of its root.

The features (p, y) of one predicate exclude each other, so within that block f#(x_n, y) is s_n. With the
masses m_n = c_n s_n x_np P(y|x_n), each one's IIS step δ is the root of

    excess(δ) = Σ_n m_n exp(s_n δ) + (w + δ − μ)/σ² − observed
              = Σ_n m_n (exp(s_n δ) − 1) + δ/σ² + slope          slope = ∂J/∂w

or, with an L1 term, the δ at which excess(δ) + λ sign(w + δ) passes 0. The search starts with Halley's step
from 0, which needs only the slope and the moment Σ_n m_n s_n. While the last move was large, Newton's method
goes on from there. The excess is convex and rising, so that cannot fail.

The root minimises a bound whose curvature is the moment, where that of J is Σ_n m_n s_n (1 − P). A relaxed
step is the root times the ratio of the two.

Arguments are numbers, or lanes with one feature each.
"""

from typing import Any

import numpy as np

from textmaxent.solvers.lanes import inlined, larger, smaller
from textmaxent.solvers.merged import LEAST_CURVATURE

MOST_NEWTON_STEPS = 50


@inlined
def search_limits(relaxation: float, max_scale: Any) -> tuple[Any, Any]:
    """How far from 0 the root is sought, and the move that ends the search. It leaves about its square.

    With no prior, the root may be −∞. Any step toward it lowers the bound.
    """
    unit = np.float32(1) / max_scale
    if relaxation > 0:
        return np.float32(2) * unit, np.float32(0.1) * unit
    return np.float32(20) * unit, np.float32(1e-4) * unit


@inlined
def newton_step(
    step: Any, excess: Any, derivative: Any, weight: Any, l1: float, limit: Any, max_scale: Any
) -> Any:
    """The next δ. From below, Newton's method would overshoot an exponential by far."""
    inverse = 1 / (derivative + LEAST_CURVATURE)
    moved = smaller(larger(0 - weight, step - (excess + l1) * inverse), step - (excess - l1) * inverse)
    return larger(smaller(smaller(moved, step + np.float32(2) / max_scale), limit), 0 - limit)


@inlined
def halley_step(
    slope: Any,
    moment: Any,
    precision: Any,
    weight: Any,
    l1: float,
    limit: Any,
    max_scale: Any,
    mean_scale: Any,
) -> Any:
    derivative = moment + precision
    step = newton_step(np.float32(0), slope, derivative, weight, l1, limit, max_scale)
    halfway = larger(derivative + moment * step * (mean_scale * np.float32(0.5)), derivative * 0.5)
    return newton_step(np.float32(0), slope, halfway, weight, l1, limit, max_scale)


@inlined
def relaxed_step(root: Any, ratio: Any, weight: Any, l1: float, max_step: Any) -> Any:
    """Under L1, it takes a weight to 0 if the root does, and past 0 only if the root does."""
    step = root * ratio
    if l1:
        side = (weight + root) * 1e30
        step = smaller(larger(weight + step, smaller(side, 0)), larger(side, 0)) - weight
    return larger(smaller(step, max_step), 0 - max_step)


@inlined
def relaxed_among_labels(
    root: Any,
    moment: Any,
    curvature: Any,
    gold_curvature: Any,
    precision: Any,
    weight: Any,
    l1: float,
    max_scale: Any,
    relaxation: float,
) -> Any:
    """Labels step at once, so two that only compete with each other must each go half the way."""
    share = larger(1 - curvature * (np.float32(0.5) / gold_curvature), 0.5) * relaxation
    least = precision + np.float32(LEAST_CURVATURE)
    ratio = share * (moment + least) / (curvature + share * least)
    return relaxed_step(root, ratio, weight, l1, np.float32(1) / max_scale)


@inlined
def size_of(step: Any) -> Any:
    return larger(step, 0 - step)
