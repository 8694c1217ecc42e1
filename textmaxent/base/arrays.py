"""Small NumPy helpers: the bounds of ragged arrays, and slices that keep temporary arrays small."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MAX_SLICE_CELLS = 4_000_000


def running_total(counts: NDArray[np.integer] | NDArray[np.bool_] | Sequence[int]) -> NDArray[np.int64]:
    """Return the bounds of consecutive slices with these lengths: [2, 3] gives [0, 2, 5]."""
    bounds = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, dtype=np.int64, out=bounds[1:])
    return bounds


def ranges(starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return several ranges joined end to end: starts [5, 0] and lengths [2, 3] give [5, 6, 0, 1, 2]."""
    bounds = running_total(lengths)
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths)


def row_slices(n_rows: int, width: int) -> list[slice]:
    """Split the rows of an array into slices of at most `MAX_SLICE_CELLS` cells, or of one row.

    An array with no rows gets one empty slice, so that there is always a result to concatenate.
    """
    step = max(MAX_SLICE_CELLS // max(width, 1), 1)
    return [slice(start, min(start + step, n_rows)) for start in range(0, max(n_rows, 1), step)]
