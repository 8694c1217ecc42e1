"""Improved Iterative Scaling, one predicate at a time, accelerated.

This is the sequential scaling of Goodman (2002), with a predicate's L features as the block. IIS bounds the
change in J that the block's step δ brings by

    Σ_y Σ_n c_n x_np [ P(y|x_n) (exp(s_n δ_y) − 1) − [y_n = y] s_n δ_y ] + the change in the prior

Every step starts from the δ that minimises this bound, which `iis_root` finds. A plain sweep takes just that
step for each predicate in turn, so it cannot raise J. A relaxed sweep lengthens it, and starts from a point
carried on by momentum. One that raises J is taken back and tried again with no momentum, and then plainly.

The order is shuffled for each sweep. In any fixed order, overlapping predicates pass their weight along
to each other very slowly. Sweeps work on the C × L weights of `merged`, which are split into F × L at the
end. The sweep itself is in `iis_many_labels`, with a faster case in `iis_two_labels`.
"""

from collections.abc import Iterator
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from textmaxent.solvers.columns import Columns
from textmaxent.solvers.iis_many_labels import ManyLabels
from textmaxent.solvers.iis_two_labels import TwoLabels
from textmaxent.solvers.merged import FLOAT32_LIMIT, MergedProblem
from textmaxent.solvers.monitor import Monitor
from textmaxent.solvers.objective import EventSums, objective_and_gradient, predicted_fall
from textmaxent.solvers.problem import Problem, Weights

_MOMENTUM_DELAY = 4
_FIRST_RELAXATION = 0.5
_LEAST_RELAXATION = 1 / 16
_RELAXATION_GROWTH, _RELAXATION_DECAY = 1.2, 0.75
_LATENESS_PER_LOG_COUNT = 0.4


class Sweeper(Protocol):
    """The weights of the merged columns, the weights before them, and J."""

    objective: float

    def attempt(self, order: NDArray[np.int64], momentum: float, relaxation: float) -> float:
        """Sweep the runs of columns in `order`, and return the new J. The earlier weights are lost.

        `relaxation`, up to 1, scales the relaxed step; 0 asks for the plain step.
        """

    def accept(self) -> None: ...

    def weights(self) -> Weights: ...


def minimise(problem: Problem, start: Weights | None, monitor: Monitor) -> Weights:
    merged = MergedProblem(problem)
    sweeper_class = TwoLabels if one_weight_suffices(merged) else ManyLabels
    sweeper: Sweeper = sweeper_class(merged, merged.merge(start), np.float32)
    orders = sweep_orders(merged.columns)
    turns, is_single = sweeps(sweeper, orders, start is None), True
    while True:
        before, improved = sweeper.objective, next(turns)
        promised = 0.0 if improved else _promised_fall(problem, merged.split(sweeper.weights()))
        # float32 has stopped gaining, and tol asks for more.
        is_spent = monitor.tol < FLOAT32_LIMIT and before - sweeper.objective <= FLOAT32_LIMIT * before
        widens = is_single and (is_spent or promised > monitor.tol * before)
        if not (improved or widens):
            monitor.stall(promised)
        reached = partial(merged.split, sweeper.weights())
        if monitor.should_stop(sweeper.objective, reached, np.inf if widens else None):
            break
        if widens:
            sweeper = sweeper_class(merged, sweeper.weights(), np.float64)
            turns, is_single = sweeps(sweeper, orders, False), False
    weights = sweeper.weights()
    del sweeper, turns  # Its arrays are freed before the full weights are built.
    return merged.split(weights)


def sweeps(sweeper: Sweeper, orders: Iterator[NDArray[np.int64]], from_zero: bool) -> Iterator[bool]:
    """Sweep for ever, and say each time whether J fell."""
    streak, relaxation = 0, 1.0  # The streak counts the sweeps accepted since momentum was last dropped.
    for number, order in enumerate(orders):
        # From zero, the first predicates to be visited would take the weight that others should share.
        applied = _FIRST_RELAXATION if from_zero and not number else relaxation
        if streak and _improves(sweeper, order, streak / (streak + _MOMENTUM_DELAY), applied):
            streak += 1
        elif _improves(sweeper, order, 0.0, applied):
            # If even the least momentum fails, steps overshoot, and J could hover as if it had converged.
            growth = _RELAXATION_GROWTH if streak != 1 else _RELAXATION_DECAY
            streak, relaxation = 1, min(max(relaxation * growth, _LEAST_RELAXATION), 1.0)
        else:
            streak = int(_improves(sweeper, order, 0.0, 0.0))
            relaxation = max(relaxation / 2, _LEAST_RELAXATION)
        yield streak > 0


def one_weight_suffices(merged: MergedProblem) -> bool:
    """Whether only the difference between two labels' weights matters."""
    prior = merged.prior
    return merged.n_labels == 2 and prior.pairs is None and (prior.mean is None or not prior.l1)


def sweep_orders(columns: Columns) -> Iterator[NDArray[np.int64]]:
    """Shuffled runs of columns, with rare ones a little more likely to come early."""
    random = np.random.default_rng(0)
    lateness = _LATENESS_PER_LOG_COUNT * np.log1p(np.diff(columns.by_column.indptr)[columns.run_bounds[:-1]])
    while True:
        yield np.argsort(lateness + random.standard_normal(len(lateness)))


def _promised_fall(problem: Problem, weights: Weights) -> float:
    sums, prior, weights = EventSums(problem), problem.prior.masked(), weights.astype(np.float64)
    observed = sums.observed()
    return predicted_fall(weights, objective_and_gradient(sums, observed, prior, weights)[1], observed, prior)


def _improves(sweeper: Sweeper, order: NDArray[np.int64], momentum: float, relaxation: float) -> bool:
    improves = sweeper.attempt(order, momentum, relaxation) < sweeper.objective
    if improves:
        sweeper.accept()
    return improves
