"""The stopping rule that all solvers share, and the history of J.

The *gap* is J(w) − J*, the distance from the optimum. Suppose that J fell by a and then by b over the last
two windows of iterations. If it went on falling at that rate, it would fall by b²/(a − b) more. A run has
converged when both that and b are at most tol · J. The windows grow with the run, so that slow progress is
not mistaken for convergence.

With no penalty, the end of J's fall takes ever larger weights and only overfits. The gap is then compared
with the first value of J instead of the latest.

A solver *stalls* when no step that it tries lowers J. That ends the run, which has converged only if the
gradient promises no fall above tol · J.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from textmaxent.base.errors import warn
from textmaxent.solvers.problem import Progress, Solution, StopReason, Watcher, Weights

_MIN_WINDOW = 2
_WINDOWS_PER_RUN = 8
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
        """The solver's values of J are multiplied by `unit`. `penalised` says whether J has a penalty."""
        self.tol = tol
        self.max_iter = max_iter
        self.history: list[float] = []
        self.stop_reason: StopReason | None = None
        self._watch = watch
        self._unit = unit
        self._penalised = penalised
        self._promised_fall: float | None = None

    def stall(self, promised_fall: float) -> None:
        """Report, before `should_stop`, that no step lowered J, and the fall that the gradient promises."""
        self._promised_fall = promised_fall

    def should_stop(
        self,
        objective: float,
        weights: Callable[[], Weights],
        gap: float | None = None,
        predicted_fall: Callable[[], float] = lambda: 0.0,
    ) -> bool:
        """Record an iteration, and return whether the run is over.

        A solver that knows the `gap` passes it, in place of the estimate. One that can stand still far from
        the optimum passes `predicted_fall`, which returns the fall in J that the gradient still promises.
        """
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
        elif interrupted:  # Tested last, because a run that ends anyway was not interrupted.
            self.stop_reason = "stopped"
        return self.stop_reason is not None

    def solution(self, solver: str, weights: Weights) -> Solution:
        """Return the result of a finished run, and warn if it did not converge."""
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
        reference = last if self._penalised else first
        if last <= (0 if self._penalised else self.tol**2 * first):
            return True
        if self._promised_fall is not None:
            return self._promised_fall * self._unit <= max(self.tol, _ROUNDING) * reference
        gap_left = estimated_gap(self.history) if gap is None else gap * self._unit
        return (
            gap_left <= self.tol * reference
            and predicted_fall() * self._unit <= max(self.tol, _ROUNDING) * reference
        )


def warn_of_max_iter(solver: str, tol: float, max_iter: int) -> None:
    """Warn that a run did not converge, unless tol is 0, which asks for every iteration."""
    if tol > 0:
        warn(
            f"The solver {solver!r} reached max_iter={max_iter} before it converged to "
            f"tol={tol:g}. The weights can be used; raise max_iter to get closer to the optimum."
        )


def estimated_gap(history: Sequence[float]) -> float:
    """Estimate J(w) − J* from the history of J. The result is infinite unless the fall is slowing."""
    window = max(_MIN_WINDOW, math.ceil(len(history) / _WINDOWS_PER_RUN))
    if len(history) <= 2 * window:
        return np.inf
    earlier = history[-1 - 2 * window] - history[-1 - window]
    later = history[-1 - window] - history[-1]
    if abs(later) <= _ROUNDING * history[-1]:
        return 0.0
    if not 0 < later < earlier:
        return np.inf
    return max(later, later**2 / (earlier - later))
