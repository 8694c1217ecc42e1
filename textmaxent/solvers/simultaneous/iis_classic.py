"""The `iis-classic` solver: textbook Improved Iterative Scaling, which updates all the features at once.

    Σ_n c_n Σ_y P(y|x_n) f_i(x_n,y) · exp(δ_i f#(x_n,y)) + (w_i + δ_i − μ_i)/σ_i² = Σ_n c_n f_i(x_n,y_n)

f#(x_n,y) = Σ_i f_i(x_n,y). An event's scale s_n multiplies its features. If all pairs exist, f# is the same
for every label, and one grouping of the events serves them all. Otherwise each label has its own.
w is F × L, in float64; `scaling` finds the roots.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.solvers.monitor import Monitor
from textmaxent.solvers.objective import EventSums, Objective, Sums
from textmaxent.solvers.problem import Problem, Weights
from textmaxent.solvers.simultaneous.scaling import Groups, scaling_step

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array


class GroupedSums(Sums, Protocol):
    def loss_and_groups(self, weights: Weights) -> tuple[float, list[Groups]]:
        """Return the loss, and the expected counts split by f#."""


def minimise(problem: Problem, start: Weights | None, monitor: Monitor) -> Weights:
    return descend(Objective(GroupedEventSums(problem), problem.prior), start, monitor)


def descend(objective: Objective[GroupedSums], start: Weights | None, monitor: Monitor) -> Weights:
    sums, prior, weights = objective.sums, objective.prior, objective.first_weights(start)
    _, blocks = sums.loss_and_groups(weights)
    while True:
        weights += scaling_step(weights, objective.observed, blocks, prior)
        del blocks  # They can be the largest arrays of all, so two sets must never be held at once.
        loss, blocks = sums.loss_and_groups(weights)
        if monitor.should_stop(loss + prior.penalty(weights), weights.copy):
            return weights


class GroupedEventSums(EventSums):
    """The `GroupedSums` of events that are in memory."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._groupings = list(self._group())

    def loss_and_groups(self, weights: Weights) -> tuple[float, list[Groups]]:
        loss, masses = self.loss_and_masses(weights)
        return loss, [
            Groups(labels.start, predicates, sizes, members @ masses[:, labels])
            for labels, predicates, sizes, members in self._groupings
        ]

    def _group(self) -> Iterator[tuple[slice, NDArray[np.int64], Floats, "csr_array"]]:
        columns, pairs = self.matrix.tocsc(), self.problem.prior.pairs
        if pairs is None:
            yield slice(0, None), *_group_by_size(columns, self.event_scales)
            return
        for label in range(self.problem.n_labels):
            paired = np.flatnonzero(pairs[:, label])
            predicates, sizes, members = _group_by_size(columns[:, paired], self.event_scales)
            yield slice(label, label + 1), paired[predicates], sizes, members


def _group_by_size(columns: "csc_array", scales: Floats) -> tuple[NDArray[np.int64], Floats, "csr_array"]:
    """Return each group's column and f#, and the G × N matrix of its events."""
    from scipy.sparse import csr_array

    n_events, n_columns = columns.shape
    sizes = scales * np.bincount(columns.indices, minlength=n_events)
    by_size = np.argsort(sizes, kind="stable")
    # Transposing the sorted rows leaves each column's events in order of size.
    columns = columns.tocsr()[by_size].tocsc()
    rows = by_size.astype(columns.indices.dtype)[columns.indices]
    owners, row_sizes = np.repeat(np.arange(n_columns), np.diff(columns.indptr)), sizes[rows]
    starts = np.flatnonzero(np.diff(owners, prepend=-1) | (np.diff(row_sizes, prepend=0) != 0))
    indptr = np.append(starts, len(rows)).astype(columns.indptr.dtype)
    members = csr_array((columns.data, rows, indptr), shape=(len(starts), n_events))
    return owners[starts], row_sizes[starts], members
