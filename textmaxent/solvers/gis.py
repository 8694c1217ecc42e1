"""Generalized Iterative Scaling: IIS with every f# taken to be the largest, M.

    δ_i = ln(observed_i / expected_i) / M

With a prior, δ_i is the root of expected_i · exp(M δ_i) + (w_i + δ_i − μ_i)/σ_i² = observed_i. No slack
feature is needed to bring f# up to M, since the bound holds without one. w and both counts are F × L.
"""

from dataclasses import dataclass

import numpy as np

from textmaxent.base.keys import Floats
from textmaxent.solvers.iis_classic import descend
from textmaxent.solvers.monitor import Monitor
from textmaxent.solvers.objective import EventSums, Sums, first_weights
from textmaxent.solvers.problem import Problem, Weights
from textmaxent.solvers.scaling import Groups


def minimise(problem: Problem, start: Weights | None, monitor: Monitor) -> Weights:
    prior, sums = problem.prior.masked(), EventSums(problem)
    weights = first_weights(prior, start, problem.weights_shape)
    return descend(OneGroup(sums, largest_size(sums)), prior, weights, monitor)


def largest_size(sums: EventSums) -> float:
    """M. Over several partitions, it is the largest of theirs."""
    matrix, pairs = sums.problem.matrix, sums.problem.prior.pairs
    counts = np.diff(matrix.indptr) if pairs is None else (sums.matrix @ pairs).max(axis=1)
    return float((counts * sums.event_scales)[sums.event_weights > 0].max(initial=0))


@dataclass(frozen=True)
class OneGroup:
    """Plain expected counts, presented as one group for each predicate."""

    sums: Sums
    size: float

    def observed(self) -> Floats:
        return self.sums.observed()

    def loss_and_groups(self, weights: Weights) -> tuple[float, list[Groups]]:
        loss, expected = self.sums.loss_and_expected(weights)
        return loss, [Groups(0, np.arange(len(expected)), np.full(len(expected), self.size or 1.0), expected)]
