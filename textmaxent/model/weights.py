"""Sparse weights, and the scores of events.

    score[n, y] = Σ_{p fires in n} w_py        mass[n] = Σ_{p fires in n} σ_p²

score is N × L. An unknown predicate has the id −1 and adds nothing. One is familiar if training saw it with
the label of the highest score.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.base.keys import Floats, running_total
from textmaxent.solvers.lanes import prefetch

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_LABELS = 65_535
_FEWEST_DENSE = 8
_SUMMARY_BITS = 256
_MOST_DENSE_WEIGHTS = 1_000_000
_LOOK_AHEAD = 32


class SparseWeights(NamedTuple):
    """One row a predicate, with its labels in ascending order."""

    indptr: NDArray[np.int64]
    labels: NDArray[np.uint16]
    values: NDArray[np.float32]

    @staticmethod
    def of(
        weights: "NDArray[np.floating] | NDArray[np.uint8] | csr_array", smallest: float = 0.0
    ) -> "SparseWeights":
        """Without the weights that are 0, or smaller in size than `smallest`."""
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
        matrix = matrix.sorted_indices()
        return SparseWeights(
            matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint16), matrix.data.astype(np.float32)
        )

    def only(self, kept: NDArray[np.bool_]) -> "SparseWeights":
        """The rows of the `kept` predicates."""
        sizes = np.diff(self.indptr)
        stays = np.repeat(kept, sizes)
        return SparseWeights(running_total(sizes[kept]), self.labels[stays], self.values[stays])

    def rows(self) -> NDArray[np.int32]:
        """The predicate of each weight."""
        return np.repeat(np.arange(len(self.indptr) - 1, dtype=np.int32), np.diff(self.indptr))

    def dense(self, predicates: NDArray[np.integer], n_labels: int) -> NDArray[np.float32]:
        """The rows of these predicates; zeros for −1."""
        dense = np.zeros((len(predicates), n_labels), np.float32)
        _spread(predicates.astype(np.int32), *self, dense)
        return dense


NO_ROWS = SparseWeights.of(np.empty((0, 0)))


@kernel()
def _spread(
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
    """A copy of the fullest rows, which are the most used: a dense row adds several labels at a time."""

    numbers: NDArray[np.int32]
    """For each predicate, its row here or −1."""
    rows: NDArray[np.float32]

    @staticmethod
    def of(weights: SparseWeights, n_labels: int) -> "DenseRows":
        sizes = np.diff(weights.indptr)
        chosen = np.flatnonzero(sizes >= max(n_labels // 4, _FEWEST_DENSE))
        chosen = chosen[np.argsort(-sizes[chosen], kind="stable")][: _MOST_DENSE_WEIGHTS // n_labels]
        numbers = np.full(len(sizes), -1, np.int32)
        numbers[chosen] = np.arange(len(chosen))
        return DenseRows(numbers, weights.dense(chosen, n_labels))


class SeenPairs(NamedTuple):
    """The labels that each predicate was seen with. Most look-ups need only its summary."""

    summaries: NDArray[np.uint8]
    """A row of at most 256 bits a predicate, in which bit y mod 256 is set for each of its labels y."""
    indptr: NDArray[np.int64]
    labels: NDArray[np.uint16]

    @staticmethod
    def of(counts: SparseWeights, n_labels: int) -> "SeenPairs":
        summaries = np.zeros((len(counts.indptr) - 1, (min(n_labels, _SUMMARY_BITS) + 7) // 8), np.uint8)
        _summarise(counts.indptr, counts.labels, summaries)
        return SeenPairs(summaries, counts.indptr, counts.labels)


@kernel()
def _summarise(indptr: NDArray[np.int64], labels: NDArray[np.uint16], summaries: NDArray[np.uint8]) -> None:
    for predicate in range(len(summaries)):
        for at in range(indptr[predicate], indptr[predicate + 1]):
            bit = labels[at] % _SUMMARY_BITS
            summaries[predicate, bit >> 3] |= 1 << (bit & 7)


def score_events(
    indptr: NDArray[np.int64],
    predicates: NDArray[np.int32],
    chances: NDArray[np.float32],
    weights: SparseWeights,
    dense: DenseRows,
    variances: NDArray[np.float32],
    seen: SeenPairs,
) -> tuple[Floats, Floats]:
    """The scores, and 4 × N: the masses, and how many predicates fired, are known and are familiar.

    Each predicate counts by its chance, or as 1 if there are none. The counts need `variances`.
    """
    scores = np.zeros((len(indptr) - 1, dense.rows.shape[1]))
    tallies = np.zeros((4, len(scores)))
    add_rows(indptr, predicates, chances, *weights, *dense, scores)
    if len(variances):
        _tally(indptr, predicates, chances, variances, *seen, scores, tallies)
    return scores, tallies


@kernel()
def add_rows(
    events: NDArray[np.int64],
    predicates: NDArray[np.int32],
    chances: NDArray[np.float32],
    indptr: NDArray[np.int64],
    labels: NDArray[np.uint16],
    values: NDArray[np.float32],
    dense_numbers: NDArray[np.int32],
    dense_rows: NDArray[np.float32],
    scores: Floats,
) -> None:
    """An event's predicates are first parted, without branching, into the dense rows and the others.

    Most of the time goes in waiting for memory, so the others are fetched while the dense ones are added.
    Unsigned positions spare the loops a test for negative indices.
    """
    longest = 0
    for event in range(len(scores)):
        longest = max(longest, events[event + 1] - events[event])
    rows, shares = np.zeros(longest + 4, np.uint32), np.zeros(longest + 4)
    others = np.zeros(longest + 1, np.uint64)
    for event in range(len(scores)):
        n_rows = n_others = 0
        for position in range(np.uint64(events[event]), np.uint64(events[event + 1])):
            ahead = predicates[min(int(np.int64(position)) + _LOOK_AHEAD, len(predicates) - 1)]
            prefetch(dense_numbers, ahead)
            prefetch(indptr, ahead)
            is_known, row = predicates[position] >= 0, dense_numbers[np.uint64(max(predicates[position], 0))]
            rows[np.uint64(n_rows)], others[np.uint64(n_others)] = max(row, 0), position
            shares[np.uint64(n_rows)] = chances[position] if len(chances) else 1
            n_rows += is_known & (row >= 0)
            n_others += is_known & (row < 0)
        for other in range(n_others):
            start = indptr[np.uint64(predicates[others[other]])]
            prefetch(labels, start)
            prefetch(values, start)
        # Four rows at a time, of which the last may count for nothing.
        shares[n_rows] = shares[n_rows + 1] = shares[n_rows + 2] = 0
        for at in range(0, n_rows, 4):
            a, b, c, d = rows[at], rows[at + 1], rows[at + 2], rows[at + 3]
            of_a, of_b, of_c, of_d = shares[at], shares[at + 1], shares[at + 2], shares[at + 3]
            for label in range(scores.shape[1]):
                first = of_a * dense_rows[a, label] + of_b * dense_rows[b, label]
                scores[event, label] += first + (of_c * dense_rows[c, label] + of_d * dense_rows[d, label])
        for other in range(n_others):
            position = others[other]
            predicate, chance = predicates[position], np.float64(chances[position] if len(chances) else 1)
            for at in range(np.uint64(indptr[predicate]), np.uint64(indptr[predicate + 1])):
                scores[event, labels[at]] += chance * values[at]


@kernel()
def best_label(scores: Floats, event: int) -> int:
    """A kernel that calls `argmax` imports SciPy whenever it is loaded."""
    best, highest = 0, scores[event, 0]
    for label in range(scores.shape[1]):
        if scores[event, label] > highest:
            best, highest = label, scores[event, label]
    return best


@kernel()
def _tally(
    events: NDArray[np.int64],
    predicates: NDArray[np.int32],
    chances: NDArray[np.float32],
    variances: NDArray[np.float32],
    summaries: NDArray[np.uint8],
    seen_indptr: NDArray[np.int64],
    seen_labels: NDArray[np.uint16],
    scores: Floats,
    tallies: Floats,
) -> None:
    for event in range(len(scores)):
        best = best_label(scores, event)
        bit = best % _SUMMARY_BITS
        is_shared = bit + _SUMMARY_BITS < scores.shape[1]
        mass = fired = known = familiar = 0.0
        for position in range(events[event], events[event + 1]):
            predicate, chance = predicates[position], np.float64(chances[position] if len(chances) else 1)
            fired += chance
            if predicate >= 0:
                mass += chance * variances[predicate]
                known += chance
                if len(summaries):
                    found = summaries[predicate, bit >> 3] >> (bit & 7) & 1 == 1
                    if is_shared and found:
                        low, high = seen_indptr[predicate], seen_indptr[predicate + 1] - 1
                        while low < high:
                            middle = (low + high) >> 1
                            low, high = (middle + 1, high) if seen_labels[middle] < best else (low, middle)
                        found = seen_labels[low] == best
                    familiar += chance * found
        tallies[0, event], tallies[1, event], tallies[2, event], tallies[3, event] = (
            mass,
            fired,
            known,
            familiar,
        )


def log_softmax(scores: Floats) -> Floats:
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def softmax(scores: Floats) -> Floats:
    unnormalised = np.exp(scores - scores.max(axis=1, keepdims=True))
    return unnormalised / unnormalised.sum(axis=1, keepdims=True)


def sigmoid(scores: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -scores))
