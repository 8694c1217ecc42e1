"""The matrix x (N × F) as `iis` and `dual` read it: N × C, with equal columns merged and events reordered.

Merging. Predicates that hold in exactly the same events matter only through the sum of their weights. In
text, that is a third to two thirds of them. The C merged columns are numbered from the most frequent down,
which keeps the weights that are read most often together in the cache.

One-hot groups. Each template of a tagger gives a group of predicates of which an event has at most one,
as does each categorical column of a table. One group *determines* another if events that agree on the first
agree on the second, as a word determines its suffix. This gives an order of events that suits the cache,
and the *nests*: a parent column, such as the suffix "ing", with the child columns that partition its events,
the words that end so. Both only add speed.
"""

import threading
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.base.keys import running_total
from textmaxent.solvers.problem import BinaryMatrix, CsrArrays

Integers = NDArray[np.int64]

# A sweep shuffles runs of neighbouring columns, not single columns, so that memory is read in order.
_FEWEST_RUNS = 2000
_LONGEST_RUN = 256

_MOST_GROUPS = 64
_SAMPLED_EVENTS = 1000
_SORT_KEYS = 2


class Columns:
    def __init__(self, matrix: BinaryMatrix, keep_apart: NDArray[np.bool_] | None = None) -> None:
        """The predicates marked in `keep_apart` are merged with no other."""
        self.n_events = len(matrix)
        rows = matrix.arrays()
        counts = _column_counts(rows, matrix.n_predicates)
        groups = sorted(_one_hot_groups(matrix, counts), key=lambda group: -len(group.predicates))
        determined = _determined(groups, self.n_events)
        self.event_order = _event_order(groups, determined, self.n_events)
        """N: the events' numbers in the problem, in the order that they have here."""

        column_of, predicate_of = _merge_equal(rows, self.event_order, counts, keep_apart)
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
        """The first column of each run, and then C."""
        indptr = self.by_column.indptr
        length = min(indptr[-1] // _FEWEST_RUNS + 1, _LONGEST_RUN)
        return np.append(np.flatnonzero(np.diff(indptr[:-1] // length, prepend=-1)), len(self))


_cache: WeakKeyDictionary[BinaryMatrix, Columns] = WeakKeyDictionary()
_lock = threading.Lock()


def columns_of(matrix: BinaryMatrix) -> Columns:
    """Worked out once for all the problems that share this matrix."""
    with _lock:
        if matrix not in _cache:
            _cache[matrix] = Columns(matrix)
        return _cache[matrix]


def _merge_equal(
    rows: CsrArrays, event_order: Integers, counts: Integers, keep_apart: NDArray[np.bool_] | None
) -> tuple[Integers, Integers]:
    """Each predicate's column, and one predicate of each column."""
    n_events, n_predicates = len(event_order), len(counts)
    # Two different columns get the same sum of random keys with probability 2⁻⁶⁴.
    keys = np.random.PCG64(0).random_raw(n_events)
    hashes, first_events = np.zeros((2, n_predicates), np.uint64)
    _hash_columns(rows, event_order, keys, hashes, first_events)
    if keep_apart is not None:
        hashes[keep_apart] = np.flatnonzero(keep_apart) + 1

    distinct, hash_numbers = np.unique(hashes, return_inverse=True)
    chosen = np.empty(len(distinct), np.int64)
    chosen[hash_numbers] = np.arange(n_predicates)
    # The most frequent first; among equals, by first event.
    order = np.argsort(first_events[chosen].astype(np.int64) - counts[chosen] * n_events)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks[hash_numbers], chosen[order]


class _OneHotGroup(NamedTuple):
    predicates: Integers
    """If some events have none, the first is −1 and stands for that."""
    codes: NDArray[np.int32]
    """For each event, the place in `predicates` of the one that it has."""
    sample_events: Integers
    """For each of `predicates`, one event that has it."""

    @staticmethod
    def of(held: NDArray[np.int32], n_predicates: int) -> "_OneHotGroup":
        """From each event's predicate, or −1."""
        sample_events = np.full(n_predicates + 1, -1)
        sample_events[held + 1] = np.arange(len(held))
        present = sample_events >= 0
        codes = np.cumsum(present, dtype=np.int32)[held + 1] - 1
        return _OneHotGroup(np.flatnonzero(present) - 1, codes, sample_events[present])

    def lacks(self, events: Integers | slice = slice(None)) -> NDArray[np.bool_]:
        """Whether each of these events has none of its predicates."""
        return (self.codes[events] == 0) & (self.predicates[0] < 0)


def _one_hot_groups(matrix: BinaryMatrix, counts: Integers) -> Iterator[_OneHotGroup]:
    if matrix.templates is None:
        return _groups_by_place(matrix, counts)
    return _groups_by_template(matrix, matrix.templates, counts)


def _groups_by_template(
    matrix: BinaryMatrix, templates: Integers, counts: Integers
) -> Iterator[_OneHotGroup]:
    """The templates that fire in most events, and never twice in one."""
    firings = np.bincount(templates, counts)
    chosen = np.flatnonzero((firings > len(matrix) / 2) & (firings <= len(matrix)))[:_MOST_GROUPS]
    numbers, held = np.full(len(firings), -1), np.full((len(chosen), len(matrix)), -1, np.int32)
    numbers[chosen] = np.arange(len(chosen))
    _find_held(matrix.arrays(), numbers[templates], held)
    for template, own in zip(chosen, held, strict=True):
        if np.count_nonzero(own >= 0) == firings[template]:
            yield _OneHotGroup.of(own, len(counts))


def _groups_by_place(matrix: BinaryMatrix, counts: Integers) -> Iterator[_OneHotGroup]:
    """Those that have a fixed place in every row, counted from its start or from its end."""
    left = min(np.diff(matrix.indptr).min(), _MOST_GROUPS)
    for places, direction in [(matrix.indptr[:-1], 1), (matrix.indptr[1:] - 1, -1)]:
        while left:
            group = _OneHotGroup.of(matrix.indices[places], len(counts))
            if counts[group.predicates].sum() != len(matrix):
                break
            yield group
            places, left = places + direction, left - 1


def _determined(groups: list[_OneHotGroup], n_events: int) -> NDArray[np.bool_]:
    """Whether the row's group is determined by the column's. The groups come finest first.

    Judged on a sample, so it may hold for most events only.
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
    """Sorted by the groups that put the events of the most predicates side by side in memory."""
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
    """The finest parents come first, so that weight moved to them reaches their own parents in one pass."""
    parents, children, sizes = ([np.zeros(0, np.int64)] for _ in range(3))
    directly = determined & ~(determined @ determined)
    for coarse, fine in ((groups[row], groups[column]) for row, column in np.argwhere(directly)):
        coarse_columns, fine_columns = column_of[coarse.predicates], column_of[fine.predicates]
        parent_of = coarse.codes[fine.sample_events]
        # The sample can miss a child that straddles two parents. Then neither is partitioned,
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
    """Rows are numbered by their place in `order`. Columns renumbered −1 are left out.

    SciPy would need an array of ones, and a copy for each of the three steps.
    """
    indptr = running_total(counts)
    indices = np.empty(indptr[-1], np.int32)
    _scatter(rows, order, renumbered, indptr.copy(), indices)
    return BinaryMatrix(indptr, indices, len(order))


def _column_counts(rows: CsrArrays, n_columns: int) -> Integers:
    """`bincount` would first copy the indices as 64-bit numbers."""
    counts = np.zeros(n_columns, np.int64)
    _tally(rows[1], counts)
    return counts


@kernel()
def _tally(indices: NDArray[np.uint32], counts: Integers) -> None:
    for index in indices:
        counts[index] += 1


@kernel()
def _find_held(rows: CsrArrays, groups: Integers, held: NDArray[np.int32]) -> None:
    """`groups` has each predicate's row of `held`, or −1."""
    indptr, indices = rows
    for event in range(len(indptr) - 1):
        for predicate in indices[indptr[event] : indptr[event + 1]]:
            if groups[predicate] >= 0:
                held[groups[predicate], event] = predicate


@kernel()
def _hash_columns(
    rows: CsrArrays,
    order: Integers,
    keys: NDArray[np.uint64],
    hashes: NDArray[np.uint64],
    first_events: NDArray[np.uint64],
) -> None:
    indptr, indices = rows
    for i in range(len(order) - 1, -1, -1):
        for k in range(indptr[order[i]], indptr[order[i] + 1]):
            hashes[indices[k]] += keys[i]
            first_events[indices[k]] = i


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
