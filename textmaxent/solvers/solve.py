"""The entry points of the solvers: `solve` for events in memory, and `solve_streamed` for the others."""

from dataclasses import dataclass, replace
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from textmaxent.base.errors import TextmaxentError, listing, suggest
from textmaxent.base.sparse import ByPair, as_dense, as_sparse
from textmaxent.solvers.monitor import Monitor
from textmaxent.solvers.objective import Objective
from textmaxent.solvers.problem import Prior, Problem, Solution, Watcher

if TYPE_CHECKING:
    from textmaxent.solvers.simultaneous.streamed import StreamedSums


@dataclass(frozen=True)
class _Solver:
    """A solver's module, and the options that it supports."""

    module: str
    """It defines `minimise(problem, start, monitor)`, which returns the weights."""
    l1: bool = False
    no_prior: bool = True
    warm_start: bool = True
    streamed: bool = False
    """Unless the solver is `iis`, its module then also defines `descend(objective, start, monitor)`."""


_SOLVERS = {
    "iis": _Solver("sequential.iis", l1=True, streamed=True),
    "iis-classic": _Solver("simultaneous.iis_classic", streamed=True),
    "gis": _Solver("simultaneous.gis"),
    "lbfgs": _Solver("simultaneous.lbfgs", l1=True, streamed=True),
    "dual": _Solver("sequential.dual", no_prior=False, warm_start=False),
}
SOLVERS = tuple(_SOLVERS)

# Event weights whose mean is outside this range are rescaled to a mean of 1.
_USUAL_MEAN_WEIGHT = (1e-3, 1e3)
# If the largest event weight were outside this range, sums over events could leave the range of float64.
_LARGEST_WEIGHT = (1e-200, 1e200)
# Outside this range float32 would overflow. At its ends a variance already fixes its weight, or frees it.
_VARIANCE_LIMITS = (1e-25, 1e25)


def solve(
    problem: Problem,
    solver: str = "iis",
    *,
    tol: float = 1e-4,
    max_iter: int = 100,
    start: ByPair | None = None,
    watch: Watcher | None = None,
) -> Solution:
    """Minimise J until it is within about tol · J of its optimum. By default, start from the prior's mean."""
    prior = problem.prior
    check_options(solver, prior=prior.variances is not None, l1=prior.l1 > 0, warm_start=start is not None)
    _check_limits(tol, max_iter)
    if problem.sparse and solver != "iis":
        raise TextmaxentError(f"The solver {solver!r} trains every pair. Only 'iis' can choose among them.")
    if problem.sparse:
        module, prior, start = (
            "sequential.iis_sparse",
            replace(prior, mean=as_sparse(prior.mean)),
            as_sparse(start),
        )
    else:
        module, prior, start = _find(solver).module, _dense(prior), as_dense(start)
    problem = replace(problem, prior=prior)
    _check_arrays(problem, start)
    problem, unit = _rescale(problem)
    monitor = Monitor(tol, max_iter, watch, unit, penalised=prior.is_penalised)
    return monitor.solution(solver, _load(module).minimise(problem, start, monitor))


def solve_streamed(
    sums: "StreamedSums",
    prior: Prior,
    solver: str = "iis",
    *,
    tol: float = 1e-4,
    max_iter: int = 100,
    start: ByPair | None = None,
    watch: Watcher | None = None,
    max_pairs: int | None = None,
) -> Solution:
    """Minimise J as `solve` does, for events that are not in memory and are read only through `sums`.

    With `max_pairs` the problem is sparse: `iis` trains the pairs that matter, and admits none beyond that
    many.
    """
    if not _find(solver).streamed:
        able = _solvers_with("streamed")
        raise TextmaxentError(f"The solver {solver!r} needs all the events in memory. These do not: {able}.")
    if prior.l1:
        raise TextmaxentError("An L1 penalty needs all the events in memory.")
    _check_limits(tol, max_iter)
    prior, monitor = _rescale_prior(prior, 1.0), Monitor(tol, max_iter, watch, penalised=prior.is_penalised)
    if solver == "iis":
        weights = _load("simultaneous.streamed").minimise(sums, prior, start, monitor, max_pairs)
    else:
        weights = _load(_find(solver).module).descend(
            Objective(sums, _dense(prior)), as_dense(start), monitor
        )
    return monitor.solution(solver, weights)


def check_options(solver: str, *, prior: bool, l1: bool, warm_start: bool) -> None:
    """Raise an error if the solver is unknown, or does not support one of these options."""
    chosen = _find(solver)
    for is_wanted, option, action in [
        (l1, "l1", "apply an L1 penalty"),
        (not prior, "no_prior", "train without a prior"),
        (warm_start, "warm_start", "start from given weights"),
    ]:
        if is_wanted and not getattr(chosen, option):
            raise TextmaxentError(
                f"The solver {solver!r} cannot {action}. These can: {_solvers_with(option)}."
            )


def supports_warm_start(solver: str) -> bool:
    return _find(solver).warm_start


def _check_limits(tol: float, max_iter: int) -> None:
    if isinstance(tol, bool) or not isinstance(tol, Real) or not 0 <= tol < 1:
        raise TextmaxentError(f"tol must be a number that is at least 0 and below 1, not {tol!r}.")
    if isinstance(max_iter, bool) or not isinstance(max_iter, Integral) or max_iter < 1:
        raise TextmaxentError(f"max_iter must be a whole number of at least 1, not {max_iter!r}.")


def _find(solver: str) -> _Solver:
    if solver not in SOLVERS:
        raise TextmaxentError(f"Unknown solver {solver!r}. {suggest(str(solver), SOLVERS)}")
    return _SOLVERS[solver]


def _solvers_with(option: str) -> str:
    return listing(name for name, solver in _SOLVERS.items() if getattr(solver, option))


def _load(module: str) -> ModuleType:
    """Import a solver only when it is used. `lbfgs`, for one, imports much of SciPy."""
    return import_module(f"textmaxent.solvers.{module}")


def _dense(prior: Prior) -> Prior:
    return replace(prior, mean=as_dense(prior.mean), pairs=as_dense(prior.pairs))


def _rescale(problem: Problem) -> tuple[Problem, float]:
    """Return a problem with the same optimum and numbers of ordinary size, and the divisor of its J."""
    event_weights, unit = problem.event_weights, 1.0
    low, high = _USUAL_MEAN_WEIGHT
    if event_weights is not None and not low <= event_weights.mean() <= high:
        unit = float(event_weights.mean())
        event_weights = event_weights / unit
    return replace(problem, prior=_rescale_prior(problem.prior, unit), event_weights=event_weights), unit


def _rescale_prior(prior: Prior, unit: float) -> Prior:
    """Divide the penalty by `unit`, and keep the variances within their limits."""
    with np.errstate(over="ignore"):
        variances = None if prior.variances is None else np.clip(prior.variances * unit, *_VARIANCE_LIMITS)
    return replace(prior, variances=variances, l1=prior.l1 / unit)


def _check_arrays(problem: Problem, start: ByPair | None) -> None:
    """Check every shape and range, because the kernels check no bounds."""
    matrix = problem.matrix
    per_weight = problem.weights_shape
    for name, array, shape in [
        ("labels", problem.labels, (len(matrix),)),
        ("event weights", problem.event_weights, (len(matrix),)),
        ("event scales", problem.event_scales, (len(matrix),)),
        ("variances", problem.prior.variances, (matrix.n_predicates,)),
        ("pairs", problem.prior.pairs, per_weight),
        ("prior means", problem.prior.mean, per_weight),
        ("starting weights", start, per_weight),
    ]:
        if array is not None and np.shape(array) != shape:
            raise TextmaxentError(f"The {name} have shape {np.shape(array)}, but {shape} is needed.")
        if array is not None and not np.isfinite(array.data if hasattr(array, "nnz") else array).all():
            raise TextmaxentError(f"The {name} must be finite numbers.")
    if not len(matrix):
        raise TextmaxentError("There is nothing to train on.")
    for name, numbers, limit in [
        ("Label", problem.labels, problem.n_labels),
        ("Predicate", matrix.indices, matrix.n_predicates),
    ]:
        if len(numbers) and not 0 <= numbers.min() <= numbers.max() < limit:
            raise TextmaxentError(f"{name} numbers must run from 0 to {limit - 1}.")
    for name, positive in [("variance", problem.prior.variances), ("event scale", problem.event_scales)]:
        if positive is not None and (positive <= 0).any():
            raise TextmaxentError(f"Every {name} must be above 0, but one is {positive.min():g}.")
    event_weights = problem.event_weights
    if event_weights is not None and (event_weights.min() < 0 or event_weights.max() == 0):
        raise TextmaxentError("Example weights cannot be negative, and cannot all be zero.")
    if (
        event_weights is not None
        and not _LARGEST_WEIGHT[0] <= float(event_weights.max()) <= _LARGEST_WEIGHT[1]
    ):
        raise TextmaxentError(
            f"The largest example weight must be from {_LARGEST_WEIGHT[0]:g} to {_LARGEST_WEIGHT[1]:g}, "
            f"not {event_weights.max():g}."
        )
    if not 0 <= problem.prior.l1 < np.inf:
        raise TextmaxentError(f"The L1 penalty must be a number of at least 0, not {problem.prior.l1!r}.")
