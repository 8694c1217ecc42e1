"""The A pairs of a column and a label that have a weight in a sparse problem. The others' weights are 0.

They start as the pairs that the events show. An unseen pair is admitted once the model expects it so often
that it would take a weight that matters:

    (expected_py − λ) / (expected_py + 1/σ_p²)  ≥  τ

Values are flat arrays of A numbers, a row for each of the C columns. A row is padded to whole lanes with the
label L, whose value is 0. A frequent column that has many labels gets all, since lanes read those faster.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.base.keys import running_total
from textmaxent.solvers.lanes import WIDTH, inlined
from textmaxent.solvers.merged import aligned_zeros, whole_lanes
from textmaxent.solvers.pairs import sparse_rows
from textmaxent.solvers.problem import CsrArrays

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Values = NDArray[np.float32]
Labels = NDArray[np.uint16]

LEAST_WEIGHT = 0.02
"""τ."""
_SHARE_MADE_WHOLE = 0.08


class ActivePairs(NamedTuple):
    bounds: NDArray[np.int64]
    labels: Labels
    sizes: NDArray[np.int64]
    """Without the padding."""
    n_labels: int

    @staticmethod
    def none(n_columns: int, n_labels: int) -> "ActivePairs":
        bounds = np.zeros(n_columns + 1, np.int64)
        return ActivePairs(bounds, np.zeros(0, np.uint16), bounds[1:].copy(), n_labels)

    def plus(self, indptr: NDArray[Any], labels: NDArray[Any], is_open: NDArray[np.bool_]) -> "ActivePairs":
        """With these new pairs. Only a row that `is_open` may be made whole."""
        sizes = self.sizes + np.diff(indptr)
        sizes[is_open & (sizes >= _SHARE_MADE_WHOLE * self.n_labels)] = self.n_labels
        bounds = running_total(whole_lanes(sizes))
        joined = ActivePairs(bounds, np.full(bounds[-1], self.n_labels, np.uint16), sizes, self.n_labels)
        _join(self, indptr.astype(np.int64), labels.astype(np.uint16, copy=False), joined)
        return joined

    def values_from(self, indptr: NDArray[Any], labels: NDArray[Any], values: NDArray[Any]) -> Values:
        """Sparse rows, all of whose pairs are among these, as a flat array."""
        found = zeros(len(self.labels))
        rows = indptr.astype(np.int64), labels.astype(np.uint16, copy=False)
        _copy(*rows, values.astype(np.float32, copy=False), self, found)
        return found

    def as_matrix(self, values: Values) -> "csr_array":
        exists = self.labels < self.n_labels
        return sparse_rows(running_total(self.sizes), self.labels[exists], values[exists], self.n_labels)


def zeros(size: int) -> Values:
    return aligned_zeros(1, size, np.float32).reshape(size)


@kernel()
def _join(old: ActivePairs, indptr: NDArray[np.int64], labels: Labels, new: ActivePairs) -> None:
    """Both rows ascend, and so does the result."""
    for p, size in enumerate(new.sizes):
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
def _copy(indptr: NDArray[np.int64], labels: Labels, values: Values, pairs: ActivePairs, out: Values) -> None:
    by_label = np.zeros(pairs.n_labels + 1, np.float32)
    for p in range(len(pairs.sizes)):
        for at in range(np.uint64(indptr[p]), np.uint64(indptr[p + 1])):
            by_label[labels[at]] = values[at]
        for at in range(np.uint64(pairs.bounds[p]), np.uint64(pairs.bounds[p + 1])):
            out[at], by_label[pairs.labels[at]] = by_label[pairs.labels[at]], 0


@kernel()
def rebalance(
    parents: NDArray[np.int64],
    nests: CsrArrays,
    pairs: ActivePairs,
    precision: Values,
    mean: Values,
    weights: Values,
) -> None:
    """The move of `merged.rebalance`, for each label that a parent and all its children have."""
    (indptr, children), places = nests, np.empty(len(pairs.sizes), np.int64)
    for nest, p in enumerate(parents):
        family, fewest = children[indptr[nest] : indptr[nest + 1]], p
        for c in family:
            fewest = c if pairs.sizes[c] < pairs.sizes[fewest] else fewest
        for label in pairs.labels[pairs.bounds[fewest] : pairs.bounds[fewest] + pairs.sizes[fewest]]:
            at = _place(pairs, p, label)
            slope, curvature = 0.0, np.float64(precision[p])
            for k, c in enumerate(family):
                places[k] = _place(pairs, c, label)
                if at < 0 or places[k] < 0:
                    break
                slope -= (weights[places[k]] - (mean[places[k]] if len(mean) else 0)) * precision[c]
                curvature += precision[c]
            else:
                move = (slope + (weights[at] - (mean[at] if len(mean) else 0)) * precision[p]) / curvature
                weights[at] -= move
                for k in range(len(family)):
                    weights[places[k]] += move


@inlined
def _place(pairs: ActivePairs, p: int, label: int) -> int:
    """Or −1."""
    start, size = pairs.bounds[p], pairs.sizes[p]
    if size == pairs.n_labels:
        return start + label
    while size > 1:
        half = size // 2
        start, size = start + half * (pairs.labels[start + half] <= label), size - half
    return start if size and pairs.labels[start] == label else -1


@kernel()
def wanted_pairs(
    pairs: ActivePairs,
    by_column: CsrArrays,
    expected_of: tuple[NDArray[np.int64], Labels],
    masses: Values,
    precision: Values,
    l1: float,
    exists: NDArray[np.bool_],
    least_weight: float,
) -> tuple[NDArray[np.int64], Labels]:
    """Those to admit, as ascending rows. `expected_of` has each event's labels, and `masses` their c_n s_n P.

    `exists` is C × L, or empty if every pair does.
    """
    (indptr, members), n_labels = by_column, pairs.n_labels
    expected, touched = np.zeros(n_labels + WIDTH, np.float32), np.empty(n_labels + WIDTH + 1, np.uint16)
    bounds, found = np.zeros(len(indptr), np.int64), np.empty(WIDTH, np.uint16)
    for p in range(len(pairs.sizes)):
        end, n_touched = bounds[p], 0
        if pairs.sizes[p] < n_labels:
            for n in members[indptr[p] : indptr[p + 1]]:
                for at in range(expected_of[0][n], expected_of[0][n + 1]):
                    label = touched[n_touched] = expected_of[1][at]
                    n_touched += expected[label] == 0
                    expected[label] += masses[at] + np.float32(1e-30)
            expected[n_labels:] = 0
            for label in pairs.labels[pairs.bounds[p] : pairs.bounds[p + 1]]:
                expected[label] = 0
        if end + n_touched > len(found):
            found = np.concatenate((found, np.empty(len(found) + n_touched, np.uint16)))
        for label in touched[:n_touched]:
            count, expected[label] = expected[label], 0
            if count - l1 > least_weight * (count + precision[p]) and (not exists.size or exists[p, label]):
                found[end] = label
                end += 1
        found[bounds[p] : end].sort()
        bounds[p + 1] = end
    return bounds, found[: bounds[-1]]
