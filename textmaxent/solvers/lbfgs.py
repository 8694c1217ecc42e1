"""SciPy's L-BFGS-B on J: the cross-check, which shares nothing with iterative scaling but J itself.

Its variables are z = w / d, one for each of the F × L pairs that exists. The preconditioner d makes 1/d² a
rough guess at J's curvature. Without it, frequent and rare predicates need steps of very different sizes.

Under an L1 penalty, z is written as z⁺ − z⁻ with both parts at least 0. Then |z| = z⁺ + z⁻ is smooth, and
the bounds give exact zeros.
"""

import threading
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize
from threadpoolctl import threadpool_limits

from textmaxent.base.keys import Floats
from textmaxent.solvers.monitor import Monitor
from textmaxent.solvers.objective import (
    EventSums,
    Sums,
    first_weights,
    objective_and_gradient,
    predicted_fall,
)
from textmaxent.solvers.problem import Prior, Problem, Weights

_CURVATURE_PER_COUNT = 0.003
# The monitor alone ends a run.
_NO_LIMITS = {"ftol": 0, "gtol": 0, "maxiter": 2**31 - 1, "maxfun": 2**31 - 1}
# BLAS sums in an order that depends on its number of threads, and that setting is the whole process's.
_BLAS_SETTING = threading.RLock()


def minimise(problem: Problem, start: Weights | None, monitor: Monitor) -> Weights:
    prior = problem.prior.masked()
    return descend(EventSums(problem), prior, first_weights(prior, start, problem.weights_shape), monitor)


def descend(sums: Sums, prior: Prior, weights: Weights, monitor: Monitor) -> Weights:
    observed = sums.observed()
    exists: Any = slice(None) if prior.pairs is None else prior.pairs.ravel()
    preconditioner = _preconditioner(observed, prior).ravel()[exists]
    smooth = replace(prior, l1=0.0)
    full_gradient = np.zeros(0)  # At the point last evaluated, which is where an iteration ends.

    def weights_at(point: Floats) -> Floats:
        full = np.zeros(observed.size)
        full[exists] = preconditioner * (np.subtract(*np.split(point, 2)) if prior.l1 else point)
        return full.reshape(observed.shape)

    def evaluate(point: Floats) -> tuple[float, Floats]:
        nonlocal full_gradient
        objective, full_gradient = objective_and_gradient(sums, observed, smooth, weights_at(point))
        gradient = full_gradient.ravel()[exists] * preconditioner
        if not prior.l1:
            return objective, gradient
        costs = prior.l1 * preconditioner
        objective += float((costs * np.add(*np.split(point, 2))).sum())
        return objective, np.concatenate([costs + gradient, costs - gradient])

    def promised_fall() -> float:
        return predicted_fall(weights_at(point), full_gradient, observed, prior)

    def after_iteration(intermediate_result: Any) -> None:  # SciPy goes by this parameter's name.
        point[:] = intermediate_result.x
        # The parts cost more than |z| while both are above 0.
        overlap = 2 * prior.l1 * (preconditioner * np.minimum(*np.split(point, 2))).sum() if prior.l1 else 0.0
        if monitor.should_stop(
            intermediate_result.fun - overlap, lambda: weights_at(point), None, promised_fall
        ):
            raise StopIteration

    point, bounds = weights.ravel()[exists] / preconditioner, None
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
    if monitor.stop_reason is None:
        objective, fall_here = evaluate(point)[0], cache(promised_fall)
        while not monitor.should_stop(objective, lambda: weights_at(point), 0.0, fall_here):
            pass
    return weights_at(point)


def _preconditioner(observed: Floats, prior: Prior) -> Floats:
    curvature = _CURVATURE_PER_COUNT * observed.mean(axis=1) + prior.precisions(len(observed))
    return np.broadcast_to(np.where(curvature > 0, curvature, 1.0)[:, None] ** -0.5, observed.shape)
