"""The trainer's entry point: every solver behind one signature."""

from dataclasses import dataclass, replace
from importlib import import_module
from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, listing, suggest
from textmaxent.solvers.monitor import Monitor
from textmaxent.solvers.monitor import warn_of_max_iter as warn_of_max_iter
from textmaxent.solvers.pairs import as_dense, as_sparse, count_pairs
from textmaxent.solvers.problem import BinaryMatrix, ByPair, Prior, Problem, Solution, Watcher


@dataclass(frozen=True)
class _Solver:
    module: str
    """In `solvers/`, with `minimise(problem, start, monitor) -> Weights`. Imported on first use."""
    bytes_per_weight: int
    bytes_per_score: int
    bytes_per_nonzero: int
    l1: bool = False
    no_prior: bool = True
    warm_start: bool = True


_SOLVERS = {
    "iis": _Solver("iis", 16, 12, 12, l1=True),
    "iis-classic": _Solver("iis_classic", 56, 24, 72),
    "gis": _Solver("gis", 40, 16, 8),
    "lbfgs": _Solver("lbfgs", 350, 16, 8, l1=True),
    "dual": _Solver("dual", 20, 24, 12, no_prior=False, warm_start=False),
}
SOLVERS = tuple(_SOLVERS)
# Its bytes are for each active pair and each event's candidates, and it has this many pairs for each firing.
SPARSE_IIS = _Solver("iis_sparse", 28, 600, 12, l1=True)
PAIRS_A_FIRING = 6

_USUAL_WEIGHTS = (1e-3, 1e3)
# Beyond these, sums over events could leave the range of float64.
_HEAVIEST = (1e-200, 1e200)
# Beyond these a variance already fixes its weight, or leaves it free, and float32 would overflow.
VARIANCE_LIMITS = (1e-25, 1e25)


def solve(
    problem: Problem,
    solver: str = "iis",
    *,
    tol: float = 1e-4,
    max_iter: int = 100,
    start: ByPair | None = None,
    watch: Watcher | None = None,
) -> Solution:
    """Minimise J from `start` (or else the prior's mean) until it is within about tol · J of its optimum."""
    check_options(
        solver,
        prior=problem.prior.variances is not None,
        l1=problem.prior.l1 > 0,
        warm_start=start is not None,
    )
    check_limits(tol, max_iter)
    chosen = _named(solver)
    if problem.sparse and solver != "iis":
        raise TextmaxentError(f"The solver {solver!r} trains every pair. Only 'iis' can choose among them.")
    if problem.sparse:
        chosen, start = SPARSE_IIS, as_sparse(start)
        problem = replace(problem, prior=replace(problem.prior, mean=as_sparse(problem.prior.mean)))
    else:
        problem, start = replace(problem, prior=_dense(problem.prior)), as_dense(start)
    _check_arrays(problem, start)
    problem, unit = _within_range(problem)
    monitor = Monitor(tol, max_iter, watch, unit, penalised=problem.prior.is_penalised)
    module = import_module(f"textmaxent.solvers.{chosen.module}")
    return monitor.solution(solver, module.minimise(problem, start, monitor))


def check_options(solver: str, *, prior: bool, l1: bool, warm_start: bool) -> None:
    """Refuse, before any work, what this solver cannot honour."""
    chosen = _named(solver)
    for asked, ability, action in [
        (l1, "l1", "apply an L1 penalty"),
        (not prior, "no_prior", "train without a prior"),
        (warm_start, "warm_start", "start from given weights"),
    ]:
        if asked and not getattr(chosen, ability):
            able = listing(name for name, other in _SOLVERS.items() if getattr(other, ability))
            raise TextmaxentError(f"The solver {solver!r} cannot {action}. These can: {able}.")


def takes_a_start(solver: str) -> bool:
    return _named(solver).warm_start


def check_limits(tol: float, max_iter: int) -> None:
    if isinstance(tol, bool) or not isinstance(tol, Real) or not 0 <= tol < 1:
        raise TextmaxentError(f"tol must be a number that is at least 0 and below 1, not {tol!r}.")
    if isinstance(max_iter, bool) or not isinstance(max_iter, Integral) or max_iter < 1:
        raise TextmaxentError(f"max_iter must be a whole number of at least 1, not {max_iter!r}.")


def bytes_needed(
    solver: str, n_events: int, n_nonzeros: int, n_predicates: int, n_labels: int, *, sparse: bool = False
) -> int:
    """The solver's peak working memory, roughly, beyond the problem itself. L1 doubles that of `lbfgs`."""
    if sparse:
        costs, n_pairs = (
            SPARSE_IIS,
            min(PAIRS_A_FIRING * int(n_nonzeros), int(n_predicates) * int(n_labels)),
        )
        return (
            costs.bytes_per_weight * n_pairs
            + costs.bytes_per_score * int(n_events)
            + costs.bytes_per_nonzero * int(n_nonzeros)
        )
    costs = _named(solver)
    per_label = costs.bytes_per_weight * n_predicates + costs.bytes_per_score * n_events
    return int(per_label) * int(n_labels) + costs.bytes_per_nonzero * int(n_nonzeros)


def seen_pairs(matrix: BinaryMatrix, labels: NDArray[np.integer], n_labels: int) -> NDArray[np.bool_]:
    """F × L: whether the predicate holds in some event that has the label."""
    return as_dense(count_pairs(matrix, labels, n_labels) > 0)


def _dense(prior: Prior) -> Prior:
    return replace(prior, mean=as_dense(prior.mean), pairs=as_dense(prior.pairs))


def _named(solver: str) -> _Solver:
    if solver not in SOLVERS:
        raise TextmaxentError(f"Unknown solver {solver!r}. {suggest(str(solver), SOLVERS)}")
    return _SOLVERS[solver]


def _within_range(problem: Problem) -> tuple[Problem, float]:
    """The same optimum from numbers of ordinary size, and the factor by which J has become smaller."""
    event_weights, variances, unit = problem.event_weights, problem.prior.variances, 1.0
    if event_weights is not None and not _USUAL_WEIGHTS[0] <= event_weights.mean() <= _USUAL_WEIGHTS[1]:
        unit = float(event_weights.mean())
        event_weights = event_weights / unit
    if variances is not None:
        with np.errstate(over="ignore"):
            variances = np.clip(variances * unit, *VARIANCE_LIMITS)
    prior = replace(problem.prior, variances=variances, l1=problem.prior.l1 / unit)
    return replace(problem, prior=prior, event_weights=event_weights), unit


def _check_arrays(problem: Problem, start: ByPair | None) -> None:
    """Kernels check no bounds, so nothing of the wrong size may reach them."""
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
    if event_weights is not None and not _HEAVIEST[0] <= float(event_weights.max()) <= _HEAVIEST[1]:
        raise TextmaxentError(
            f"The largest example weight must be from {_HEAVIEST[0]:g} to {_HEAVIEST[1]:g}, "
            f"not {event_weights.max():g}."
        )
    if not 0 <= problem.prior.l1 < np.inf:
        raise TextmaxentError(f"The L1 penalty must be a number of at least 0, not {problem.prior.l1!r}.")
