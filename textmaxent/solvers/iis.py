"""Improved Iterative Scaling, one predicate at a time, accelerated.

A predicate's L features exclude each other, so within that block f# is just s_n. IIS then bounds the
change in J that the block's step δ brings by

    Σ_y [ Σ_n c_n x_np P(y|x_n) (exp(s_n δ_y) − 1) − observed_py δ_y ] + the change in the prior

A plain sweep takes, for each predicate in turn, a step that lowers this bound, so it cannot raise J.
A relaxed sweep takes a longer step, because the bound's curvature is ΣP where the truth is ΣP(1−P), and
starts from a point carried on by momentum. One that raises J is taken back and tried again with no
momentum, and then plainly. So J never rises.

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
from textmaxent.solvers.problem import Problem, Weights

_MOMENTUM_DELAY = 4
_FIRST_RELAXATION = 0.5
_LEAST_RELAXATION = 1 / 16
_RELAXATION_GROWTH = 1.2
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
    may_use_float64 = monitor.tol < FLOAT32_LIMIT
    orders = _orders(merged.columns)
    streak, relaxation = 0, 1.0  # The streak counts the sweeps accepted since momentum was last dropped.
    while True:
        before, order = sweeper.objective, next(orders)
        # From zero, the first predicates to be visited would take the weight that others should share.
        applied = relaxation if monitor.history or start is not None else _FIRST_RELAXATION
        if streak and _improves(sweeper, order, streak / (streak + _MOMENTUM_DELAY), applied):
            streak += 1
        elif _improves(sweeper, order, 0.0, applied):
            streak, relaxation = 1, min(relaxation * _RELAXATION_GROWTH, 1.0)
        else:
            streak = int(_improves(sweeper, order, 0.0, 0.0))
            relaxation = max(relaxation / 2, _LEAST_RELAXATION)
        if monitor.should_stop(sweeper.objective, partial(merged.split, sweeper.weights())):
            break
        # float32 has stopped gaining, and tol asks for more.
        if may_use_float64 and before - sweeper.objective <= FLOAT32_LIMIT * before:
            sweeper = sweeper_class(merged, sweeper.weights(), np.float64)
            may_use_float64, streak = False, 0
    weights = sweeper.weights()
    del sweeper  # Its arrays are freed before the full weights are built.
    return merged.split(weights)


def one_weight_suffices(merged: MergedProblem) -> bool:
    """Whether only the difference between two labels' weights matters."""
    prior = merged.prior
    return merged.n_labels == 2 and prior.pairs is None and (prior.mean is None or not prior.l1)


def _orders(columns: Columns) -> Iterator[NDArray[np.int64]]:
    """Shuffled runs of columns, with rare ones a little more likely to come early."""
    random = np.random.default_rng(0)
    lateness = _LATENESS_PER_LOG_COUNT * np.log1p(np.diff(columns.by_column.indptr)[columns.run_bounds[:-1]])
    while True:
        yield np.argsort(lateness + random.standard_normal(len(lateness)))


def _improves(sweeper: Sweeper, order: NDArray[np.int64], momentum: float, relaxation: float) -> bool:
    improves = sweeper.attempt(order, momentum, relaxation) < sweeper.objective
    if improves:
        sweeper.accept()
    return improves
