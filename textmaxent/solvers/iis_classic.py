"""Improved Iterative Scaling as in the textbook: all features at once, one update an iteration.

    Σ_n c_n Σ_y P(y|x_n) f_i(x_n,y) · exp(δ_i f#(x_n,y)) + (w_i + δ_i − μ_i)/σ_i² = Σ_n c_n f_i(x_n,y_n)

f#(x_n,y) = Σ_i f_i(x_n,y). An event's scale s_n multiplies its features. With all pairs, f# is the same
for every label, and one grouping of the events serves them all. Otherwise each label has its own.
w is F × L, in float64; `scaling` finds the roots.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.keys import Floats
from textmaxent.solvers.monitor import Monitor
from textmaxent.solvers.objective import EventSums, first_weights
from textmaxent.solvers.problem import Prior, Problem, Weights
from textmaxent.solvers.scaling import Groups, scaling_step

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array


class GroupedSums(Protocol):
    def observed(self) -> Floats: ...

    def loss_and_groups(self, weights: Weights) -> tuple[float, list[Groups]]: ...


def minimise(problem: Problem, start: Weights | None, monitor: Monitor) -> Weights:
    prior = problem.prior.masked()
    return descend(
        GroupedEventSums(problem), prior, first_weights(prior, start, problem.weights_shape), monitor
    )


def descend(sums: GroupedSums, prior: Prior, weights: Weights, monitor: Monitor) -> Weights:
    observed = sums.observed()
    _, blocks = sums.loss_and_groups(weights)
    while True:
        weights += scaling_step(weights, observed, blocks, prior)
        del blocks  # They can be the largest arrays of all: never hold two sets.
        loss, blocks = sums.loss_and_groups(weights)
        if monitor.should_stop(loss + prior.penalty(weights), weights.copy):
            return weights


class GroupedEventSums(EventSums):
    """Adds the expected counts split by f#."""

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
    """Each group's column and f#, and the G × N matrix of its events."""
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
