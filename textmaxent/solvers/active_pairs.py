"""The *active* pairs of a sparse problem: those that have a weight. All other weights are 0.

At first they are the pairs that occur in the events. An unseen pair is *admitted* once the model expects it
so often that it would get a weight that matters:

    (expected_py − λ) / (expected_py + 1/σ_p²)  ≥  τ

Values are flat arrays, with a row for each of the C columns. A row is padded to whole lanes with the label L,
whose value is 0. A *whole* row has all L labels, so that it can be read without looking the labels up.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import running_total
from textmaxent.base.jit import kernel
from textmaxent.base.lanes import WIDTH, aligned_zeros, whole_lanes
from textmaxent.base.sparse import CsrArrays, sparse_rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Values = NDArray[np.float32]
Labels = NDArray[np.uint16]
SparseRows = tuple[NDArray[np.int64], Labels, Values]
"""The bounds of the rows, and their labels and values."""

MIN_WEIGHT = 0.02
"""τ."""
# A frequent column that has this share of the labels gets them all.
_SHARE_MADE_WHOLE = 0.08


class ActivePairs(NamedTuple):
    """Column p has the labels labels[bounds[p] : bounds[p] + sizes[p]], in ascending order."""

    bounds: NDArray[np.int64]
    labels: Labels
    sizes: NDArray[np.int64]
    """The length of each row, without its padding."""
    n_labels: int

    @staticmethod
    def none(n_columns: int, n_labels: int) -> "ActivePairs":
        bounds = np.zeros(n_columns + 1, np.int64)
        return ActivePairs(bounds, np.zeros(0, np.uint16), bounds[1:].copy(), n_labels)

    def with_pairs(self, new: "csr_array", may_be_whole: NDArray[np.bool_]) -> "ActivePairs":
        """Return these pairs together with the `new` ones, whose rows must be sorted."""
        sizes = self.sizes + np.diff(new.indptr)
        sizes[may_be_whole & (sizes >= _SHARE_MADE_WHOLE * self.n_labels)] = self.n_labels
        bounds = running_total(whole_lanes(sizes))
        joined = ActivePairs(bounds, np.full(bounds[-1], self.n_labels, np.uint16), sizes, self.n_labels)
        _join(self, new.indptr.astype(np.int64), new.indices.astype(np.uint16), joined)
        return joined

    def place_values(
        self, indptr: NDArray[np.integer], labels: NDArray[np.integer], values: NDArray[np.floating]
    ) -> Values:
        """Return the values of sparse rows as a flat array. All their pairs must be active."""
        found = zeros(len(self.labels))
        rows = indptr.astype(np.int64), labels.astype(np.uint16, copy=False)
        _copy(*rows, values.astype(np.float32, copy=False), self, zeros(self.n_labels + 1), found)
        return found

    def as_matrix(self, values: Values) -> "csr_array":
        """Return flat values as a sparse C × L matrix."""
        exists = self.labels < self.n_labels
        return sparse_rows(running_total(self.sizes), self.labels[exists], values[exists], self.n_labels)


def zeros(size: int) -> Values:
    return aligned_zeros(1, size, np.float32).reshape(size)


@kernel()
def _join(old: ActivePairs, indptr: NDArray[np.int64], labels: Labels, new: ActivePairs) -> None:
    """Fill in the labels of `new`, by merging each row of `old` with the same row of the added labels."""
    for p in range(len(new.sizes)):
        size = new.sizes[p]
        ours, theirs, our_end = old.bounds[p], indptr[p], old.bounds[p] + old.sizes[p]
        for k in range(size):
            if size == new.n_labels:
                label = k
            elif theirs == indptr[p + 1] or (ours < our_end and old.labels[ours] < labels[theirs]):
                label, ours = old.labels[ours], ours + 1
            else:
                label, theirs = labels[theirs], theirs + 1
            new.labels[new.bounds[p] + k] = label


@kernel()
def _copy(
    indptr: NDArray[np.int64],
    labels: Labels,
    values: Values,
    pairs: ActivePairs,
    by_label: Values,
    out: Values,
) -> None:
    for p in range(len(pairs.sizes)):
        for at in range(np.uint64(indptr[p]), np.uint64(indptr[p + 1])):
            by_label[labels[at]] = values[at]
        for at in range(np.uint64(pairs.bounds[p]), np.uint64(pairs.bounds[p + 1])):
            out[at], by_label[pairs.labels[at]] = by_label[pairs.labels[at]], 0


def find_new_pairs(
    pairs: ActivePairs,
    by_column: CsrArrays,
    masses: SparseRows,
    precision: Values,
    l1: float,
    exists: NDArray[np.bool_],
) -> "csr_array":
    """Return the pattern of the pairs to admit.

    `masses` has c_n s_n P(y|x_n) for each event's likely labels. `exists` is C × L, or empty if all pairs do.
    """
    width, bounds = pairs.n_labels + WIDTH + 1, np.zeros(len(pairs.bounds), np.int64)
    scratch = np.zeros(width, np.float32), np.empty(width, np.uint16)
    found = np.empty(4 * len(pairs.labels), np.uint16)
    _find_new_pairs(pairs, by_column, masses, precision, l1, exists, scratch, bounds, found)
    if bounds[-1] > len(found):  # They did not fit, but their number is now known.
        found = np.empty(bounds[-1], np.uint16)
        _find_new_pairs(pairs, by_column, masses, precision, l1, exists, scratch, bounds, found)
    pattern = sparse_rows(bounds, found[: bounds[-1]], np.ones(bounds[-1], np.bool_), pairs.n_labels)
    pattern.sort_indices()
    return pattern


@kernel()
def _find_new_pairs(
    pairs: ActivePairs,
    by_column: CsrArrays,
    masses: SparseRows,
    precision: Values,
    l1: float,
    exists: NDArray[np.bool_],
    scratch: tuple[Values, Labels],
    bounds: NDArray[np.int64],
    found: Labels,
) -> None:
    """Fill in each column's `bounds`, and as many of the new pairs' labels as `found` can hold."""
    (indptr, members), (expected, touched), (event_bounds, labels, values) = by_column, scratch, masses
    for p in range(len(pairs.sizes)):
        end, n_touched = bounds[p], 0
        if pairs.sizes[p] < pairs.n_labels:
            for k in range(indptr[p], indptr[p + 1]):
                for at in range(event_bounds[members[k]], event_bounds[members[k] + 1]):
                    label = touched[n_touched] = labels[at]
                    n_touched += expected[label] == 0
                    expected[label] += values[at] + np.float32(1e-30)
            for at in range(pairs.bounds[p], pairs.bounds[p + 1]):
                expected[pairs.labels[at]] = 0
        for k in range(n_touched):
            label = touched[k]
            count, expected[label] = expected[label], 0
            matters = label < pairs.n_labels and count - l1 > MIN_WEIGHT * (count + precision[p])
            if matters and (not exists.size or exists[p, label]):
                if end < len(found):
                    found[end] = label
                end += 1
        bounds[p + 1] = end
