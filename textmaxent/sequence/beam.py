"""Which states a search keeps at a token.

A context is a state less its oldest label. States that share one lead to the same L next states, so the
candidates at a token are contexts × L cells. Contexts are listed in ascending order, and so are the states
that are kept.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.jit import kernel


@kernel()
def place_of(ascending: NDArray[np.int64], low: int, high: int, value: int) -> int:
    """The first place from `low` to `high` that holds `value` or more."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low


@kernel()
def list_contexts(
    states: NDArray[np.int64], low: int, high: int, modulus: int, out: NDArray[np.int64]
) -> int:
    """Writes the distinct contexts of states[low:high], and returns their number."""
    out[0], count = states[low] % modulus, 1
    for node in range(low + 1, high if modulus > 1 else low):
        context = states[node] % modulus
        place = place_of(out, 0, count, context)
        if place == count or out[place] != context:
            for at in range(count, place, -1):
                out[at] = out[at - 1]
            out[place] = context
            count += 1
    return count


@kernel()
def choose_cells(cells: Floats, count: int, lowest: float, top: Floats, out: NDArray[np.int64]) -> int:
    """Writes the places of the `len(top)` highest cells above `lowest`, and returns their number."""
    found = 0
    for cell in range(count):
        if cells[cell] > lowest:
            out[found] = cell
            found += 1
    if found <= len(top):
        return found
    top[:] = -np.inf
    for at in range(found):
        if cells[out[at]] > top[-1]:
            push(top, cells[out[at]])
    ties = kept = 0
    for value in top:
        ties += value == top[-1]
    for at in range(found):
        value = cells[out[at]]
        if value > top[-1] or (value == top[-1] and ties > 0):
            ties -= value == top[-1]
            out[kept] = out[at]
            kept += 1
    return kept


@kernel()
def push(top: Floats, value: float) -> None:
    """Puts the value into a descending array, in place of its last."""
    at = len(top) - 1
    while at > 0 and top[at - 1] < value:
        top[at] = top[at - 1]
        at -= 1
    top[at] = value


@kernel()
def with_capacity(array: NDArray[Any], size: int) -> NDArray[Any]:
    """The array, or a longer copy if it has fewer than `size` places."""
    if size <= len(array):
        return array
    larger = np.empty(size + size // 2, array.dtype)
    for at in range(len(array)):
        larger[at] = array[at]
    return larger
