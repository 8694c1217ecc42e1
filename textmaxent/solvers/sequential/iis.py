"""Improved Iterative Scaling, one predicate at a time, with acceleration. This is the default solver.

It is the sequential scaling of Goodman (2002), with a predicate's L features as the block. IIS bounds the
change in J from the block's step δ by

    Σ_y Σ_n c_n x_np [ P(y|x_n) (exp(s_n δ_y) − 1) − [y_n = y] s_n δ_y ] + the change in the penalty

Every step starts from the δ that minimises this bound, which `iis_step` finds. A *sweep* makes one step for
each predicate. A *plain* sweep takes exactly that δ, so it cannot raise J. A *relaxed* sweep lengthens the
steps, and starts from weights that momentum has carried forward. If it raises J, it is undone and tried again
without momentum, and then as a plain sweep.

Each sweep has a new random order, because in a fixed order overlapping predicates pass weight to each other
very slowly. Sweeps work on the C × L merged weights, which are split into F × L at the end.
"""

from collections.abc import Iterator
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from textmaxent.solvers.monitor import Monitor
from textmaxent.solvers.objective import EventSums, Objective
from textmaxent.solvers.problem import Problem, Weights
from textmaxent.solvers.sequential.columns import Columns
from textmaxent.solvers.sequential.many_labels import ManyLabels
from textmaxent.solvers.sequential.merged import FLOAT32_LIMIT, MergedProblem
from textmaxent.solvers.sequential.two_labels import TwoLabels

# After k accepted sweeps in a row, the momentum is k / (k + this).
_MOMENTUM_DELAY = 4
_FIRST_RELAXATION = 0.5
_MIN_RELAXATION = 1 / 16
_RELAXATION_GROWTH, _RELAXATION_DECAY = 1.2, 0.75
# How much later frequent columns tend to come in a sweep, in standard deviations of the shuffle.
_DELAY_PER_LOG_COUNT = 0.4


class Sweeper(Protocol):
    """Holds the current weights of the merged columns, the previous weights, and J."""

    objective: float

    def attempt(self, order: NDArray[np.int64], momentum: float, relaxation: float) -> float:
        """Sweep the runs of columns in `order`, and return the new J. This overwrites the previous weights.

        A `relaxation` up to 1 scales the relaxed step, and 0 asks for the plain step.
        """

    def accept(self) -> None:
        """Make the weights of the last attempt the current ones."""

    def weights(self) -> Weights: ...


def minimise(problem: Problem, start: Weights | None, monitor: Monitor) -> Weights:
    """Sweep in float32, and go on in float64 if float32 stops gaining before `tol` is met."""
    merged = MergedProblem(problem)
    sweeper_class = TwoLabels if TwoLabels.can_solve(merged) else ManyLabels
    sweeper: Sweeper = sweeper_class(merged, merged.merge(start), np.float32)
    orders = sweep_orders(merged.columns)
    outcomes, is_float32 = sweeps(sweeper, orders, start is None), True
    while True:
        before, improved = sweeper.objective, next(outcomes)
        promised = 0.0 if improved else _promised_fall(problem, merged.split(sweeper.weights()))
        at_limit = monitor.tol < FLOAT32_LIMIT and before - sweeper.objective <= FLOAT32_LIMIT * before
        needs_float64 = is_float32 and (at_limit or promised > monitor.tol * before)
        if not (improved or needs_float64):
            monitor.stall(promised)
        reached = partial(merged.split, sweeper.weights())
        if monitor.should_stop(sweeper.objective, reached, np.inf if needs_float64 else None):
            break
        if needs_float64:
            sweeper = sweeper_class(merged, sweeper.weights(), np.float64)
            outcomes, is_float32 = sweeps(sweeper, orders, False), False
    weights = sweeper.weights()
    del sweeper, outcomes  # Frees the sweeper's arrays before the full weights are built.
    return merged.split(weights)


def sweeps(sweeper: Sweeper, orders: Iterator[NDArray[np.int64]], from_zero: bool) -> Iterator[bool]:
    """Sweep without end, and yield each time whether J fell."""
    streak, relaxation = 0, 1.0  # The streak counts the sweeps accepted since momentum was last dropped.
    for number, order in enumerate(orders):
        # From zero, full steps would give the first predicates visited the weight that others should share.
        applied = _FIRST_RELAXATION if from_zero and not number else relaxation
        if streak and _try_sweep(sweeper, order, streak / (streak + _MOMENTUM_DELAY), applied):
            streak += 1
        elif _try_sweep(sweeper, order, 0.0, applied):
            # If even the least momentum failed, the steps overshoot, and J could hover as if it had
            # converged.
            growth = _RELAXATION_GROWTH if streak != 1 else _RELAXATION_DECAY
            streak, relaxation = 1, min(max(relaxation * growth, _MIN_RELAXATION), 1.0)
        else:
            streak = int(_try_sweep(sweeper, order, 0.0, 0.0))
            relaxation = max(relaxation / 2, _MIN_RELAXATION)
        yield streak > 0


def sweep_orders(columns: Columns) -> Iterator[NDArray[np.int64]]:
    """Yield random orders of the runs of columns, in which rare columns tend to come early."""
    random = np.random.default_rng(0)
    delays = _DELAY_PER_LOG_COUNT * np.log1p(np.diff(columns.by_column.indptr)[columns.run_bounds[:-1]])
    while True:
        yield np.argsort(delays + random.standard_normal(len(delays)))


def _try_sweep(sweeper: Sweeper, order: NDArray[np.int64], momentum: float, relaxation: float) -> bool:
    """Sweep, and keep the result only if J fell. Return whether it did."""
    improves = sweeper.attempt(order, momentum, relaxation) < sweeper.objective
    if improves:
        sweeper.accept()
    return improves


def _promised_fall(problem: Problem, weights: Weights) -> float:
    objective, point = Objective(EventSums(problem), problem.prior), weights.astype(np.float64)
    return objective.promised_fall(point, objective.value_and_gradient(point)[1])
