"""Improved Iterative Scaling, one predicate at a time, accelerated.

A predicate's L features exclude each other, so within that block f# is just s_n. IIS then bounds the
change in J that the block's step δ brings by

    Σ_y [ Σ_n c_n x_np P(y|x_n) (exp(s_n δ_y) − 1) − observed_py δ_y ] + the change in the prior

A plain sweep takes, for each predicate in turn, a step that lowers this bound, so it cannot raise J.
A bold sweep stretches the step, because the bound's curvature is ΣP where the truth is ΣP(1−P), and
starts from a point carried on by momentum. One that raises J is taken back and tried again with no
momentum, and then plainly. So J never rises.

The order is shuffled for each sweep. In any fixed order, overlapping predicates pass their weight along
to each other very slowly. After a sweep, weight is rebalanced within the nests of `nesting`.
"""

from collections.abc import Iterator
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from textmaxent.maxent.columns import Columns
from textmaxent.maxent.merged import Merged
from textmaxent.maxent.monitor import Monitor
from textmaxent.maxent.problem import Problem, Weights
from textmaxent.maxent.solvers.iis_many_labels import ManyLabels
from textmaxent.maxent.solvers.iis_two_labels import TwoLabels
from textmaxent.maxent.tables import FLOAT32_LIMIT

_MOMENTUM_DELAY = 4
_FIRST_BOLDNESS = 0.5
_LEAST_BOLDNESS = 1 / 16
_RECOVERY = 1.2
_LEANING = 0.4


class Sweeper(Protocol):
    """The weights of the merged columns, the weights before them, and J."""

    objective: float

    def attempt(self, runs: NDArray[np.int64], momentum: float, boldness: float) -> float:
        """Sweep, and return the new J. Boldness 0 is the plain step. The earlier weights are lost."""

    def accept(self) -> None: ...

    def weights(self) -> Weights: ...


def minimise(problem: Problem, start: Weights | None, monitor: Monitor) -> Weights:
    merged = Merged(problem)
    kind = TwoLabels if TwoLabels.suits(merged) else ManyLabels
    sweeper: Sweeper = kind(merged, merged.merge(start), np.float32)
    may_refine = monitor.tol < FLOAT32_LIMIT
    orders = _orders(merged.columns)
    streak, boldness = 0, 1.0
    while True:
        before, runs = sweeper.objective, next(orders)
        # From nothing, the first predicates to be visited would take the weight that others should share.
        stretch = boldness if monitor.history or start is not None else _FIRST_BOLDNESS
        if streak and _improves(sweeper, runs, streak / (streak + _MOMENTUM_DELAY), stretch):
            streak += 1
        elif _improves(sweeper, runs, 0.0, stretch):
            streak, boldness = 1, min(boldness * _RECOVERY, 1.0)
        else:
            streak, boldness = int(_improves(sweeper, runs, 0.0, 0.0)), max(boldness / 2, _LEAST_BOLDNESS)
        if monitor.should_stop(sweeper.objective, partial(merged.split, sweeper.weights())):
            break
        if may_refine and before - sweeper.objective <= FLOAT32_LIMIT * before:
            sweeper, may_refine, streak = kind(merged, sweeper.weights(), np.float64), False, 0
    weights = sweeper.weights()
    del sweeper  # Its tables are freed before the full weights are built.
    return merged.split(weights)


def _orders(columns: Columns) -> Iterator[NDArray[np.int64]]:
    """Shuffled runs of columns, with rare ones a little more likely to come early."""
    random = np.random.default_rng(0)
    leaning = _LEANING * np.log1p(np.diff(columns.by_column.starts)[columns.runs[:-1]])
    while True:
        yield np.argsort(leaning + random.standard_normal(len(leaning)))


def _improves(sweeper: Sweeper, runs: NDArray[np.int64], momentum: float, boldness: float) -> bool:
    improves = sweeper.attempt(runs, momentum, boldness) < sweeper.objective
    if improves:
        sweeper.accept()
    return improves
