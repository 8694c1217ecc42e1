"""Sparse matrices: the binary matrix of events and predicates, and values for pairs of predicate and label.

SciPy is imported only inside functions, so that a program that only predicts does not wait for it.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ByPair = Any
"""Predicates × labels, as a NumPy array or as a `scipy.sparse.csr_array`."""
CsrArrays = tuple[NDArray[np.int64], NDArray[np.uint32]]
"""The `indptr` and `indices` of a binary matrix, as kernels take them."""


@dataclass(frozen=True, eq=False)
class BinaryMatrix:
    """A matrix of events × predicates whose values are 0 or 1, in compressed sparse row form.

    Event n has the predicates `indices[indptr[n] : indptr[n + 1]]`, each at most once and in any order.
    """

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    n_predicates: int
    rule_numbers: NDArray[np.int64] | None = None
    """The number of the template that yields each predicate, if known. It only makes training faster."""

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def arrays(self) -> CsrArrays:
        """Return `indptr` and `indices` for a kernel.

        The indices are unsigned, because Numba tests each signed index for being negative. Both arrays are
        writable, because Numba would compile a kernel again for read-only ones.
        """
        indices = np.require(self.indices, np.int32, ["C", "W"]).view(np.uint32)
        return np.require(self.indptr, np.int64, ["C", "W"]), indices


def as_matrix(matrix: BinaryMatrix, dtype: type = np.float64) -> "csr_array":
    """Return a binary matrix as a SciPy array that shares its indices."""
    ones: NDArray[np.generic] = np.ones(len(matrix.indices), dtype)
    return sparse_rows(matrix.indptr, matrix.indices, ones, matrix.n_predicates)


def sparse_rows(
    indptr: NDArray[np.integer], columns: NDArray[np.integer], values: NDArray[np.generic], n_columns: int
) -> "csr_array":
    """Build a SciPy array from its three parts, with 32-bit indices where they suffice."""
    from scipy.sparse import csr_array

    # Given a 64-bit indptr, SciPy would copy the columns as 64-bit numbers too.
    index = np.int32 if len(values) < 2**31 else np.int64
    arrays = (values, columns.astype(index, copy=False), indptr.astype(index, copy=False))
    return csr_array(arrays, (len(indptr) - 1, n_columns))


def as_dense(values: ByPair | None) -> ByPair:
    """Return the values as a NumPy array. None stays None."""
    return values if values is None or isinstance(values, np.ndarray) else values.toarray()


def as_sparse(values: ByPair | None) -> ByPair:
    """Return the values as a `csr_array` of float32. None stays None."""
    from scipy.sparse import csr_array

    return None if values is None else csr_array(values, dtype=np.float32)


def only_pairs(values: ByPair, pairs: ByPair) -> ByPair:
    """Return the values with 0 wherever `pairs` is 0."""
    return values * pairs if isinstance(values, np.ndarray) else (values * pairs).tocsr()
