"""The record of a run, and the one rule that ends it.

J(w) − J* is estimated from the last two windows of iterations, over which J fell by a and then by b.
Were it to go on falling at that rate, b²/(a − b) would be left. A run has converged when both that and b
are at most tol · J. The windows grow with the run, so a solver that crawls is not taken to have arrived.

With no penalty, the last of the fall in J takes ever larger weights and only overfits. The gap is then
measured against the first value of J, not the latest.

An iteration in which no attempt lowers J says nothing of the gap. It ends the run, which has converged only
if the gradient promises no fall above tol · J.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from textmaxent.base.errors import warn
from textmaxent.solvers.problem import Progress, Solution, StopReason, Watcher, Weights

_SHORTEST_WINDOW = 2
_WINDOWS_IN_A_RUN = 8
_ROUNDING = 1e-14


class Monitor:
    """A solver calls `should_stop` after each iteration, and returns its weights once that is true."""

    def __init__(
        self,
        tol: float,
        max_iter: int,
        watch: Watcher | None = None,
        unit: float = 1.0,
        *,
        penalised: bool = False,
    ) -> None:
        """The solver counts J in `unit`s. J is `penalised` if it has a prior or an L1 term."""
        self.tol = tol
        self.max_iter = max_iter
        self.history: list[float] = []
        self.stop_reason: StopReason | None = None
        self._watch = watch
        self._unit = unit
        self._penalised = penalised
        self._promised_fall: float | None = None

    def stall(self, promised_fall: float) -> None:
        """Before `should_stop`, for an iteration in which every attempt failed."""
        self._promised_fall = promised_fall

    def should_stop(
        self,
        objective: float,
        weights: Callable[[], Weights],
        gap: float | None = None,
        predicted_fall: Callable[[], float] = lambda: 0.0,
    ) -> bool:
        """`gap` is a proven bound on J(w) − J*, from a solver that has one. `predicted_fall` gives the fall
        in J that the gradient still offers, from a solver that can stall far from the optimum."""
        self.history.append(float(objective * self._unit))
        interrupted = self._watch is not None and self._watch(
            Progress(len(self.history), self.history[-1], weights)
        )
        if self.tol > 0 and self._has_converged(gap, predicted_fall):
            self.stop_reason = "converged"
        elif self.tol > 0 and self._promised_fall is not None:
            self.stop_reason = "stalled"
        elif len(self.history) >= self.max_iter:
            self.stop_reason = "max_iter"
        elif interrupted:  # Last, since a run that has ended anyway was not cut short.
            self.stop_reason = "stopped"
        return self.stop_reason is not None

    def solution(self, solver: str, weights: Weights) -> Solution:
        assert self.stop_reason is not None
        if self.stop_reason == "max_iter":
            warn_of_max_iter(solver, self.tol, self.max_iter)
        elif self.stop_reason == "stalled":
            warn(
                f"The solver {solver!r} could lower the objective no further, before it converged to "
                f"tol={self.tol:g}. The weights can be used. Raise tol, or strengthen the prior."
            )
        return Solution(weights, tuple(self.history), self.stop_reason)

    def _has_converged(self, gap: float | None, predicted_fall: Callable[[], float]) -> bool:
        first, last = self.history[0], self.history[-1]
        whole = last if self._penalised else first
        if last <= (0 if self._penalised else self.tol**2 * first):
            return True
        if self._promised_fall is not None:
            return self._promised_fall * self._unit <= max(self.tol, _ROUNDING) * whole
        left = estimated_gap(self.history) if gap is None else gap * self._unit
        return left <= self.tol * whole and predicted_fall() * self._unit <= max(self.tol, _ROUNDING) * whole


def warn_of_max_iter(solver: str, tol: float, max_iter: int) -> None:
    """With tol = 0 every iteration was asked for, so there is no warning."""
    if tol > 0:
        warn(
            f"The solver {solver!r} reached max_iter={max_iter} before it converged to "
            f"tol={tol:g}. The weights can be used; raise max_iter to get closer to the optimum."
        )


def estimated_gap(history: Sequence[float]) -> float:
    window = max(_SHORTEST_WINDOW, math.ceil(len(history) / _WINDOWS_IN_A_RUN))
    if len(history) <= 2 * window:
        return np.inf
    earlier = history[-1 - 2 * window] - history[-1 - window]
    later = history[-1 - window] - history[-1]
    if abs(later) <= _ROUNDING * history[-1]:
        return 0.0
    if not 0 < later < earlier:
        return np.inf
    return max(later, later**2 / (earlier - later))
