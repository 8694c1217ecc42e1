"""The `gis` solver: Generalized Iterative Scaling, which is IIS with every f# taken to be the largest, M.

    δ_i = ln(observed_i / expected_i) / M

With a prior, δ_i is the root of expected_i · exp(M δ_i) + (w_i + δ_i − μ_i)/σ_i² = observed_i. No slack
feature is needed to bring f# up to M, since the bound holds without one. w and both counts are F × L.
"""

import numpy as np

from textmaxent.solvers.monitor import Monitor
from textmaxent.solvers.objective import EventSums, Objective
from textmaxent.solvers.problem import Problem, Weights
from textmaxent.solvers.simultaneous.iis_classic import descend
from textmaxent.solvers.simultaneous.scaling import Groups


def minimise(problem: Problem, start: Weights | None, monitor: Monitor) -> Weights:
    return descend(Objective(_OneGroupSums(problem), problem.prior), start, monitor)


class _OneGroupSums(EventSums):
    """Presents each predicate's expected counts as a single group, whose f# is M."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        pairs = problem.prior.pairs
        counts = np.diff(problem.matrix.indptr) if pairs is None else (self.matrix @ pairs).max(axis=1)
        self._max_size = float((counts * self.event_scales)[self.event_weights > 0].max(initial=0)) or 1.0

    def loss_and_groups(self, weights: Weights) -> tuple[float, list[Groups]]:
        loss, expected = self.loss_and_expected(weights)
        return loss, [Groups(0, np.arange(len(expected)), np.full(len(expected), self._max_size), expected)]
