"""Values for pairs of a predicate and a label, F × L, where most pairs have none."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.base.keys import Floats, running_total
from textmaxent.solvers.problem import BinaryMatrix, CsrArrays

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def as_dense(values: Any) -> Any:
    """None stays None."""
    return values if values is None or isinstance(values, np.ndarray) else values.toarray()


def as_sparse(values: Any) -> Any:
    """In float32. None stays None."""
    from scipy.sparse import csr_array

    return None if values is None else csr_array(values, dtype=np.float32)


def sparse_rows(
    indptr: NDArray[Any], labels: NDArray[Any], values: NDArray[Any], n_labels: int
) -> "csr_array":
    from scipy.sparse import csr_array

    # SciPy would widen the labels to match a 64-bit indptr.
    index = np.int32 if len(values) < 2**31 else np.int64
    arrays = (values, labels.astype(index, copy=False), indptr.astype(index, copy=False))
    return csr_array(arrays, (len(indptr) - 1, n_labels))


def count_pairs(
    matrix: BinaryMatrix, labels: NDArray[np.integer], n_labels: int, event_weights: Floats | None = None
) -> "csr_array":
    """The summed weights of the events that have each predicate and label."""
    weights = np.ones(len(labels)) if event_weights is None else np.array(event_weights, np.float64)
    events = np.flatnonzero(weights)
    events = events[np.argsort(labels[events], kind="stable")]
    rows, answers = matrix.arrays(), labels.astype(np.int32)
    indptr = running_total(_row_sizes(rows, events, answers, matrix.n_predicates))
    return sparse_rows(indptr, *_sums(rows, events, answers, weights, indptr), n_labels)


@kernel()
def _row_sizes(
    rows: CsrArrays, events: NDArray[np.int64], labels: NDArray[np.int32], n_predicates: int
) -> NDArray[np.int32]:
    """The events come in order of their labels, so a predicate need remember only its latest."""
    (indptr, predicates), found = rows, np.zeros((n_predicates, 2), np.int32)
    for n in events:
        for p in predicates[indptr[n] : indptr[n + 1]]:
            found[p, 0] += found[p, 1] != labels[n] + 1
            found[p, 1] = labels[n] + 1
    return found[:, 0]


@kernel()
def _sums(
    rows: CsrArrays,
    events: NDArray[np.int64],
    labels: NDArray[np.int32],
    weights: Floats,
    bounds: NDArray[np.int64],
) -> tuple[NDArray[np.int32], Floats]:
    (indptr, predicates), latest = rows, bounds[:-1].copy()
    found, sums = np.full(bounds[-1], -1, np.int32), np.zeros(bounds[-1])
    for n in events:
        for p in predicates[indptr[n] : indptr[n + 1]]:
            at = latest[p]
            at += (found[at] >= 0) & (found[at] != labels[n])
            latest[p], found[at] = at, labels[n]
            sums[at] += weights[n]
    return found, sums
