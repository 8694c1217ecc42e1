"""The `lbfgs` solver: SciPy's L-BFGS-B on J. It shares only J with iterative scaling, so it is a cross-check.

Its variables are z = w / d, one for each of the F × L pairs that exists. The preconditioner d makes 1/d² a
rough guess at J's curvature. Without it, frequent and rare predicates need steps of very different sizes.

Under an L1 penalty, z is written as z⁺ − z⁻ with both parts at least 0. Then |z| = z⁺ + z⁻ is smooth, and
the bounds give exact zeros.
"""

import threading
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, OptimizeResult, minimize
from threadpoolctl import threadpool_limits

from textmaxent.base.arrays import Floats
from textmaxent.solvers.monitor import Monitor
from textmaxent.solvers.objective import (
    EventSums,
    Objective,
    Sums,
)
from textmaxent.solvers.problem import Prior, Problem, Weights

_CURVATURE_PER_COUNT = 0.003
# Only the monitor may end a run.
_NO_LIMITS = {"ftol": 0, "gtol": 0, "maxiter": 2**31 - 1, "maxfun": 2**31 - 1}
# BLAS sums in an order that depends on its number of threads, so it is limited to one. That
# limit holds for the whole process, so only one run at a time may set it.
_BLAS_SETTING = threading.RLock()


def minimise(problem: Problem, start: Weights | None, monitor: Monitor) -> Weights:
    return descend(Objective(EventSums(problem), problem.prior), start, monitor)


def descend(objective: Objective[Sums], start: Weights | None, monitor: Monitor) -> Weights:
    prior, observed = objective.prior, objective.observed
    exists: slice | NDArray[np.bool_] = slice(None) if prior.pairs is None else prior.pairs.ravel()
    preconditioner = _preconditioner(observed, prior).ravel()[exists]
    full_gradient = np.zeros(0)  # At the point last evaluated, which is where an iteration ends.

    def weights_at(point: Floats) -> Floats:
        full = np.zeros(observed.size)
        full[exists] = preconditioner * (np.subtract(*np.split(point, 2)) if prior.l1 else point)
        return full.reshape(observed.shape)

    def overlap_cost(point: Floats) -> float:
        """Return how much more z⁺ + z⁻ costs than |z|, which happens while both parts are above 0."""
        return (
            2 * prior.l1 * float((preconditioner * np.minimum(*np.split(point, 2))).sum())
            if prior.l1
            else 0.0
        )

    def evaluate(point: Floats) -> tuple[float, Floats]:
        nonlocal full_gradient
        value, full_gradient = objective.value_and_gradient(weights_at(point))
        gradient = full_gradient.ravel()[exists] * preconditioner
        if not prior.l1:
            return value, gradient
        costs = prior.l1 * preconditioner
        return value + overlap_cost(point), np.concatenate([costs + gradient, costs - gradient])

    def promised_fall() -> float:
        return objective.promised_fall(weights_at(point), full_gradient)

    def after_iteration(intermediate_result: OptimizeResult) -> None:  # SciPy looks for this name.
        point[:] = intermediate_result.x
        value = intermediate_result.fun - overlap_cost(point)
        if monitor.should_stop(value, lambda: weights_at(point), None, promised_fall):
            raise StopIteration

    point, bounds = objective.first_weights(start).ravel()[exists] / preconditioner, None
    if prior.l1:
        point, bounds = np.maximum(np.concatenate([point, -point]), 0), Bounds(0, np.inf)
    with _BLAS_SETTING, threadpool_limits(1, "blas"):
        moving = len(point) > 0
        while moving and monitor.stop_reason is None:
            # SciPy gives up when a line search fails. A fresh start may get further.
            done = len(monitor.history)
            minimize(
                evaluate,
                point,
                jac=True,
                method="L-BFGS-B",
                bounds=bounds,
                callback=after_iteration,
                options=_NO_LIMITS,
            )
            moving = len(monitor.history) > done
    if monitor.stop_reason is None:  # No step helps, so every further iteration stays at this point.
        value, fall_here = evaluate(point)[0], cache(promised_fall)
        while not monitor.should_stop(value, lambda: weights_at(point), 0.0, fall_here):
            pass
    return weights_at(point)


def _preconditioner(observed: Floats, prior: Prior) -> Floats:
    curvature = _CURVATURE_PER_COUNT * observed.mean(axis=1) + prior.precisions(len(observed))
    return np.broadcast_to(np.where(curvature > 0, curvature, 1.0)[:, None] ** -0.5, observed.shape)
