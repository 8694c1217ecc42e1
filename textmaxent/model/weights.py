"""A model's weights, as a sparse matrix of F predicates × L labels, and the kernel that sums them.

    sums[n, y] = Σ_p x_np · w_py      over the predicates p that fired in event n

x_np is 1 except in very long texts (see `evidence.py`). An unknown predicate has index −1 and adds nothing.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats, running_total
from textmaxent.base.jit import kernel
from textmaxent.base.lanes import prefetch

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A label's index is stored in 16 bits.
MAX_LABELS = 65_535
# A row gets a dense copy if it has weights for a quarter of the labels, and for at least this many.
_MIN_DENSE_ROW_SIZE = 8
_MAX_DENSE_WEIGHTS = 1_000_000
_PREFETCH_DISTANCE = 32


class SparseWeights(NamedTuple):
    """A compressed sparse row matrix, with one row for each predicate and its labels in ascending order.

    SciPy's own type is not used, because importing SciPy would slow the start of every prediction.
    """

    indptr: NDArray[np.int64]
    labels: NDArray[np.uint16]
    values: NDArray[np.float32]

    @staticmethod
    def of(
        weights: "NDArray[np.floating] | NDArray[np.uint8] | csr_array", smallest: float = 0.0
    ) -> "SparseWeights":
        """Convert a matrix, leaving out the weights that are 0 or whose magnitude is below `smallest`."""
        smallest = max(smallest, 1e-30)
        if not isinstance(weights, np.ndarray):
            kept = np.abs(weights.data) >= smallest
            pruned = weights.data[kept], weights.indices[kept], running_total(kept)[weights.indptr]
            return SparseWeights.of_matrix(type(weights)(pruned, weights.shape))
        kept = np.abs(weights) >= smallest
        labels = np.broadcast_to(np.arange(weights.shape[1], dtype=np.uint16), weights.shape)[kept]
        return SparseWeights(running_total(kept.sum(axis=1)), labels, weights[kept].astype(np.float32))

    @staticmethod
    def of_matrix(matrix: "csr_array") -> "SparseWeights":
        """Convert a SciPy matrix, keeping every entry that it stores."""
        matrix = matrix.sorted_indices()
        return SparseWeights(
            matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint16), matrix.data.astype(np.float32)
        )

    def only(self, kept: NDArray[np.bool_]) -> "SparseWeights":
        """Return the rows of the `kept` predicates."""
        sizes = np.diff(self.indptr)
        stays = np.repeat(kept, sizes)
        return SparseWeights(running_total(sizes[kept]), self.labels[stays], self.values[stays])

    def rows(self) -> NDArray[np.int32]:
        """Return the row, which is the predicate, of each stored weight."""
        return np.repeat(np.arange(len(self.indptr) - 1, dtype=np.int32), np.diff(self.indptr))

    def dense(self, predicates: NDArray[np.integer], n_labels: int) -> NDArray[np.float32]:
        """Return the rows of these predicates as a dense array. The predicate −1 gets a row of zeros."""
        dense = np.zeros((len(predicates), n_labels), np.float32)
        _copy_rows(predicates.astype(np.int32), *self, dense)
        return dense


NO_ROWS = SparseWeights.of(np.empty((0, 0)))


@kernel()
def _copy_rows(
    predicates: NDArray[np.int32],
    indptr: NDArray[np.int64],
    labels: NDArray[np.uint16],
    values: NDArray[np.float32],
    dense: NDArray[np.float32],
) -> None:
    for row, predicate in enumerate(predicates):
        if predicate >= 0:
            for at in range(indptr[predicate], indptr[predicate + 1]):
                dense[row, labels[at]] = values[at]


class DenseRows(NamedTuple):
    """A dense copy of the fullest rows. They are used the most, and dense rows are faster to add."""

    numbers: NDArray[np.int32]
    """For each predicate, its index in `rows`, or −1 if it has no dense copy."""
    rows: NDArray[np.float32]

    @staticmethod
    def of(weights: SparseWeights, n_labels: int) -> "DenseRows":
        sizes = np.diff(weights.indptr)
        chosen = np.flatnonzero(sizes >= max(n_labels // 4, _MIN_DENSE_ROW_SIZE))
        chosen = chosen[np.argsort(-sizes[chosen], kind="stable")][: _MAX_DENSE_WEIGHTS // n_labels]
        numbers = np.full(len(sizes), -1, np.int32)
        numbers[chosen] = np.arange(len(chosen))
        return DenseRows(numbers, weights.dense(chosen, n_labels))


@kernel()
def add_rows(
    events: NDArray[np.int64],
    predicates: NDArray[np.int32],
    presences: NDArray[np.float32],
    indptr: NDArray[np.int64],
    labels: NDArray[np.uint16],
    values: NDArray[np.float32],
    dense_numbers: NDArray[np.int32],
    dense_rows: NDArray[np.float32],
    scores: Floats,
) -> None:
    """Add the weights of each event's predicates to its row of `scores`, which is N × L.

    Event n has `predicates[events[n] : events[n + 1]]`. `presences` has x for each of them, or is empty if
    all are 1. The next three arguments are a `SparseWeights`, and the two after those are its `DenseRows`.

    Most of the time goes in waiting for memory. So an event's predicates are first split, without branching,
    into those with dense rows and the others, and the others are prefetched while the dense rows are added.
    Indices are unsigned so that Numba does not test them for being negative.
    """
    longest = 0
    for event in range(len(scores)):
        longest = max(longest, events[event + 1] - events[event])
    rows, factors = np.zeros(longest + 4, np.uint32), np.zeros(longest + 4)
    others = np.zeros(longest + 1, np.uint64)
    for event in range(len(scores)):
        n_rows = n_others = 0
        for position in range(np.uint64(events[event]), np.uint64(events[event + 1])):
            ahead = predicates[min(int(np.int64(position)) + _PREFETCH_DISTANCE, len(predicates) - 1)]
            prefetch(dense_numbers, ahead)
            prefetch(indptr, ahead)
            is_known, row = predicates[position] >= 0, dense_numbers[np.uint64(max(predicates[position], 0))]
            rows[np.uint64(n_rows)], others[np.uint64(n_others)] = max(row, 0), position
            factors[np.uint64(n_rows)] = presences[position] if len(presences) else 1
            n_rows += is_known & (row >= 0)
            n_others += is_known & (row < 0)
        for other in range(n_others):
            start = indptr[np.uint64(predicates[others[other]])]
            prefetch(labels, start)
            prefetch(values, start)
        # Dense rows are added four at a time. The last four are padded with rows whose factor is 0.
        factors[n_rows] = factors[n_rows + 1] = factors[n_rows + 2] = 0
        for at in range(0, n_rows, 4):
            a, b, c, d = rows[at], rows[at + 1], rows[at + 2], rows[at + 3]
            x_a, x_b, x_c, x_d = factors[at], factors[at + 1], factors[at + 2], factors[at + 3]
            for label in range(scores.shape[1]):
                first = x_a * dense_rows[a, label] + x_b * dense_rows[b, label]
                scores[event, label] += first + (x_c * dense_rows[c, label] + x_d * dense_rows[d, label])
        for other in range(n_others):
            position = others[other]
            predicate, presence = (
                predicates[position],
                np.float64(presences[position] if len(presences) else 1),
            )
            for at in range(np.uint64(indptr[predicate]), np.uint64(indptr[predicate + 1])):
                scores[event, labels[at]] += presence * values[at]
