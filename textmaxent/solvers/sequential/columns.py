"""The sequential solvers' form of the N × F matrix: N × C, with equal predicates merged and events reordered.

A *one-hot group* is a set of predicates of which an event has at most one. Each rule of a tagger gives
one, as does each categorical column of a table. One group *determines* another if events that agree on the
first also agree on the second, as a word determines its suffix. Two things follow, which only add speed:

- An order of the events that puts those of one predicate side by side in memory.
- The *nests*. A nest is a parent column, such as the suffix "ing", with the child columns that partition its
  events: the words with that suffix. `merged.rebalance` moves weight within them.
"""

import threading
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import running_total
from textmaxent.base.jit import kernel
from textmaxent.base.sparse import BinaryMatrix, CsrArrays
from textmaxent.solvers.merging import add_signatures, find_columns

Integers = NDArray[np.int64]

# A sweep shuffles runs of neighbouring columns, not single columns, so that memory is read in order.
# A run's length is its number of ones in the matrix.
_MIN_RUNS = 2000
_MAX_RUN_LENGTH = 256

_MAX_GROUPS = 64
_SAMPLED_EVENTS = 1000
_SORT_KEYS = 2


class Columns:
    """The merged columns of a binary matrix, with an order of its events and the nests."""

    def __init__(self, matrix: BinaryMatrix, keys: NDArray[np.uint64] | None = None) -> None:
        """Only predicates with equal `keys` are merged."""
        self.n_events = len(matrix)
        rows = matrix.arrays()
        counts = _column_counts(rows, matrix.n_predicates)
        groups = sorted(_one_hot_groups(matrix, counts), key=lambda group: -len(group.predicates))
        determined = _determined(groups, self.n_events)
        self.event_order = _event_order(groups, determined, self.n_events)
        """N: for each event here, its number in the problem."""

        signatures, positions = np.zeros((3, matrix.n_predicates), np.uint64), np.empty_like(self.event_order)
        positions[self.event_order] = np.arange(self.n_events)
        add_signatures(rows, positions, 0, signatures)
        column_of, predicate_of = find_columns(signatures, keys)
        self.column_of = column_of
        """F: each predicate's column."""
        self.predicate_of = predicate_of
        """C: one of each column's predicates."""

        renumbered = np.full(matrix.n_predicates, -1)
        renumbered[predicate_of] = np.arange(len(self))
        self.by_column = _transposed(rows, self.event_order, renumbered, counts[predicate_of])
        """C × N: each column's events."""

        self.nest_parents, self.nest_children = _nests(groups, determined, column_of, len(self))
        """Column nest_parents[i] is partitioned by the columns in row i of nest_children."""

    def __len__(self) -> int:
        return len(self.predicate_of)

    @cached_property
    def by_row(self) -> BinaryMatrix:
        """N × C: each event's columns."""
        by_column = self.by_column.arrays()
        counts = _column_counts(by_column, self.n_events)
        return _transposed(by_column, np.arange(len(self)), np.arange(self.n_events), counts)

    @cached_property
    def run_bounds(self) -> Integers:
        """The first column of each run, followed by C."""
        indptr = self.by_column.indptr
        length = min(indptr[-1] // _MIN_RUNS + 1, _MAX_RUN_LENGTH)
        return np.append(np.flatnonzero(np.diff(indptr[:-1] // length, prepend=-1)), len(self))


_cache: WeakKeyDictionary[BinaryMatrix, Columns] = WeakKeyDictionary()
_lock = threading.Lock()


def columns_of(matrix: BinaryMatrix, keys: NDArray[np.uint64] | None = None) -> Columns:
    """Return the matrix's columns, which all problems share unless the `keys` of a prior split some."""
    with _lock:
        if matrix not in _cache:
            _cache[matrix] = Columns(matrix)
        shared = _cache[matrix]
    if keys is None or (keys == keys[shared.predicate_of[shared.column_of]]).all():
        return shared
    return Columns(matrix, keys)


class _OneHotGroup(NamedTuple):
    predicates: Integers
    """If some events have none of them, the first entry is −1, which stands for none."""
    codes: NDArray[np.int32]
    """For each event, the position of its predicate in `predicates`."""
    sample_events: Integers
    """For each of `predicates`, one event that has it."""

    @staticmethod
    def of(held: NDArray[np.int32], n_predicates: int) -> "_OneHotGroup":
        """Build a group from each event's predicate, which is −1 for an event that has none."""
        sample_events = np.full(n_predicates + 1, -1)
        sample_events[held + 1] = np.arange(len(held))
        present = sample_events >= 0
        codes = np.cumsum(present, dtype=np.int32)[held + 1] - 1
        return _OneHotGroup(np.flatnonzero(present) - 1, codes, sample_events[present])

    def lacks(self, events: Integers | slice = slice(None)) -> NDArray[np.bool_]:
        """Return whether each of these events has none of the group's predicates."""
        return (self.codes[events] == 0) & (self.predicates[0] < 0)


def _one_hot_groups(matrix: BinaryMatrix, counts: Integers) -> Iterator[_OneHotGroup]:
    if matrix.rule_numbers is None:
        return _groups_by_position(matrix, counts)
    return _groups_by_rule(matrix, matrix.rule_numbers, counts)


def _groups_by_rule(matrix: BinaryMatrix, rules: Integers, counts: Integers) -> Iterator[_OneHotGroup]:
    """Yield a group for each rule that fires in most events, and never twice in one."""
    firings = np.bincount(rules, counts)
    chosen = np.flatnonzero((firings > len(matrix) / 2) & (firings <= len(matrix)))[:_MAX_GROUPS]
    numbers, held = np.full(len(firings), -1), np.full((len(chosen), len(matrix)), -1, np.int32)
    numbers[chosen] = np.arange(len(chosen))
    _find_held(matrix.arrays(), numbers[rules], held)
    for rule, own in zip(chosen, held, strict=True):
        if np.count_nonzero(own >= 0) == firings[rule]:
            yield _OneHotGroup.of(own, len(counts))


def _groups_by_position(matrix: BinaryMatrix, counts: Integers) -> Iterator[_OneHotGroup]:
    """Yield the groups that have the same position in every row, counted from its start or its end."""
    left = min(np.diff(matrix.indptr).min(), _MAX_GROUPS)
    for places, direction in [(matrix.indptr[:-1], 1), (matrix.indptr[1:] - 1, -1)]:
        while left:
            group = _OneHotGroup.of(matrix.indices[places], len(counts))
            if counts[group.predicates].sum() != len(matrix):
                break
            yield group
            places, left = places + direction, left - 1


def _determined(groups: list[_OneHotGroup], n_events: int) -> NDArray[np.bool_]:
    """Return whether each row's group is determined by each column's. The largest groups must come first.

    This is judged on a sample of the events, so it may be true of most events only.
    """
    determined = np.zeros((len(groups), len(groups)), np.bool_)
    sample = np.arange(0, n_events, n_events // _SAMPLED_EVENTS + 1)
    for number, fine in enumerate(groups):
        own = sample[~fine.lacks(sample)]
        alike = fine.sample_events[fine.codes[own]]
        determined[number + 1 :, number] = [
            (coarse.codes[own] == coarse.codes[alike]).all() for coarse in groups[number + 1 :]
        ]
    return determined


def _event_order(groups: list[_OneHotGroup], determined: NDArray[np.bool_], n_events: int) -> Integers:
    """Sort the events by the groups that put the events of the most predicates side by side."""
    if not groups:
        return np.arange(n_events)
    mean_counts = n_events / np.array([len(group.predicates) for group in groups])
    sorted_by = determined | np.eye(len(groups), dtype=np.bool_)
    unsorted = mean_counts < n_events
    key = np.zeros(n_events, np.int64)
    for _ in range(_SORT_KEYS):
        best = np.argmax(sorted_by[unsorted].sum(axis=0) * np.log(mean_counts))
        key = key * n_events + groups[best].codes
        unsorted &= ~sorted_by[:, best]
    return np.argsort(key, kind="stable")


def _nests(
    groups: list[_OneHotGroup], determined: NDArray[np.bool_], column_of: Integers, n_columns: int
) -> tuple[Integers, BinaryMatrix]:
    """Return the parent columns, and a matrix with a row of children for each.

    The finest parents come first, so that weight moved to them reaches their own parents in the same pass.
    """
    parents, children, sizes = ([np.zeros(0, np.int64)] for _ in range(3))
    directly = determined & ~(determined @ determined)
    for coarse, fine in ((groups[row], groups[column]) for row, column in np.argwhere(directly)):
        coarse_columns, fine_columns = column_of[coarse.predicates], column_of[fine.predicates]
        parent_of = coarse.codes[fine.sample_events]
        # The sample can miss a child that straddles two parents. Neither of those is then a nest,
        # and nor is a parent with an event that has no child.
        straddling = np.flatnonzero((parent_of[fine.codes] != coarse.codes) | fine.lacks())
        invalid = coarse.predicates < 0
        invalid[coarse.codes[straddling]] = invalid[parent_of[fine.codes[straddling]]] = True
        kept = np.flatnonzero(~invalid[parent_of] & (coarse_columns[parent_of] != fine_columns))
        counts = np.bincount(parent_of[kept], minlength=len(coarse_columns))
        parents.append(coarse_columns[counts > 0])
        children.append(fine_columns[kept[np.argsort(parent_of[kept], kind="stable")]])
        sizes.append(counts[counts > 0])
    indptr, indices = running_total(np.concatenate(sizes)), np.concatenate(children, dtype=np.int32)
    return np.concatenate(parents), BinaryMatrix(indptr, indices, n_columns)


def _transposed(rows: CsrArrays, order: Integers, renumbered: Integers, counts: Integers) -> BinaryMatrix:
    """Transpose the rows, taken in `order`. Column c becomes row renumbered[c], or is left out if that is −1.

    `counts` has the length of each new row. SciPy would need an array of ones, and three copies.
    """
    indptr = running_total(counts)
    indices = np.empty(indptr[-1], np.int32)
    _scatter(rows, order, renumbered, indptr.copy(), indices)
    return BinaryMatrix(indptr, indices, len(order))


def _column_counts(rows: CsrArrays, n_columns: int) -> Integers:
    """Count the ones in each column. `np.bincount` would first copy the indices as 64-bit numbers."""
    counts = np.zeros(n_columns, np.int64)
    _tally(rows[1], counts)
    return counts


@kernel()
def _tally(indices: NDArray[np.uint32], counts: Integers) -> None:
    for index in indices:
        counts[index] += 1


@kernel()
def _find_held(rows: CsrArrays, groups: Integers, held: NDArray[np.int32]) -> None:
    """Write each event's predicate of each group to `held`. `groups` has each predicate's group, or −1."""
    indptr, indices = rows
    for event in range(len(indptr) - 1):
        for predicate in indices[indptr[event] : indptr[event + 1]]:
            if groups[predicate] >= 0:
                held[groups[predicate], event] = predicate


@kernel()
def _scatter(
    rows: CsrArrays, order: Integers, renumbered: Integers, ends: Integers, out: NDArray[np.int32]
) -> None:
    indptr, indices = rows
    for i in range(len(order)):
        for k in range(indptr[order[i]], indptr[order[i] + 1]):
            column = renumbered[indices[k]]
            if column >= 0:
                out[ends[column]] = i
                ends[column] += 1
