"""Predicates as 64-bit keys, and their look-up.

    key = extend(… extend(seed, hash(value₁)) …, hash(valueₖ))

The low `RULE_BITS` of a key are its rule's code, 0 for the bias, and the rest is hash. A model's keys are
sorted, so a predicate's id is its rank, and a directory over the top bits says where to search.

Saved models hold these keys: a change to any function here needs a new model format.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel

Keys = NDArray[np.uint64]
Floats = NDArray[np.float64]
_Tally = TypeVar("_Tally", bound=Any)

RULE_BITS = 12
RULE_MASK = np.uint64((1 << RULE_BITS) - 1)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_OTHER_ODD = np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)
# Above every code point, so that no string hashes as padding does.
_PADDING = np.uint64(1 << 40)


@kernel()
def _stir(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> _HALF)) * _ODD
    state = (state ^ (state >> _HALF)) * _OTHER_ODD
    return state ^ (state >> _HALF)


@kernel()
def extend(key: np.uint64, value: np.uint64) -> np.uint64:
    return (_stir(key * _ODD + value) & ~RULE_MASK) | (key & RULE_MASK)


@kernel()
def padding(distance: int) -> np.uint64:
    """The value at `distance` tokens before the start (negative) or after the end (positive)."""
    return _stir(_PADDING + np.uint64(distance + (1 << 20)))


@kernel()
def hash_span(code_points: NDArray[np.uint32], start: int, end: int) -> np.uint64:
    state = _OTHER_ODD
    for position in range(start, end):
        state = (state ^ (state >> _HALF) ^ np.uint64(code_points[position])) * _ODD
    return _stir(state)


@kernel()
def _hash_all(code_points: NDArray[np.uint32], lengths: NDArray[np.int64]) -> Keys:
    hashes = np.empty(len(lengths), np.uint64)
    start = 0
    for string in range(len(lengths)):
        hashes[string] = hash_span(code_points, start, start + lengths[string])
        start += lengths[string]
    return hashes


def code_points_and_lengths(strings: Sequence[str]) -> tuple[str, NDArray[np.uint32], NDArray[np.int64]]:
    """The strings joined, that as numbers, and the length of each."""
    joined = "".join(strings)
    code_points = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32)
    return joined, code_points, np.fromiter(map(len, strings), np.int64, len(strings))


def hash_strings(strings: Sequence[str]) -> Keys:
    return _hash_all(*code_points_and_lengths(strings)[1:])


def running_total(counts: NDArray[np.integer] | NDArray[np.bool_] | Sequence[int]) -> NDArray[np.int64]:
    """Lengths → the bounds of their slices, starting at 0."""
    bounds = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, dtype=np.int64, out=bounds[1:])
    return bounds


class Index(NamedTuple):
    """Sorted, distinct keys. `directory[b]` is the rank of the first key whose top bits are `b` or more."""

    keys: Keys
    directory: NDArray[np.int32]
    shift: np.uint64

    @staticmethod
    def of(keys: Keys) -> "Index":
        bits = max(len(keys).bit_length(), 1)
        shift = np.uint64(64 - bits)
        sizes = np.bincount((keys >> shift).astype(np.int64), minlength=1 << bits)
        return Index(keys, running_total(sizes).astype(np.int32), shift)

    def find(self, keys: Keys) -> NDArray[np.int32]:
        """Each key's id, or −1."""
        return _find_all(self.keys, self.directory, self.shift, keys)


@kernel()
def find(keys: Keys, directory: NDArray[np.int32], shift: np.uint64, key: np.uint64) -> int:
    bucket = np.int64(key >> shift)
    for rank in range(directory[bucket], directory[bucket + 1]):
        if keys[rank] == key:
            return rank
    return -1


@kernel()
def _find_all(keys: Keys, directory: NDArray[np.int32], shift: np.uint64, wanted: Keys) -> NDArray[np.int32]:
    """`find`, in passes that hardly branch, so that many waits for memory overlap."""
    if not len(keys):
        return np.full(len(wanted), -1, np.int32)
    ids, last = np.empty(len(wanted), np.int32), len(keys) - 1
    for position, key in enumerate(wanted):
        ids[position] = min(directory[key >> shift], last)
    for position, key in enumerate(wanted):
        rank = ids[position]
        rank += (keys[np.uint64(rank)] < key) + (keys[np.uint64(min(rank + 1, last))] < key)
        ids[position] = min(rank, last)
    for position, key in enumerate(wanted):
        rank = ids[position]
        while keys[np.uint64(rank)] < key and rank < last:
            rank += 1
        ids[position] = rank if keys[np.uint64(rank)] == key else -1
    return ids


def is_bias(keys: Keys) -> NDArray[np.bool_]:
    return keys & RULE_MASK == 0


class Counts(NamedTuple):
    """Sorted, distinct keys, and how often each occurred."""

    keys: Keys
    counts: NDArray[np.int64]

    @staticmethod
    def of(keys: Keys) -> "Counts":
        return Counts(*np.unique(keys, return_counts=True))

    @staticmethod
    def total(parts: Iterable["Counts"]) -> "Counts":
        return total_by_key(NO_COUNTS, parts, (np.add,))

    def look_up(self, keys: Keys) -> NDArray[np.int64]:
        if not len(self.keys):
            return np.zeros(len(keys), np.int64)
        ranks = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[ranks] == keys, self.counts[ranks], 0)


NO_COUNTS = Counts(np.empty(0, np.uint64), np.empty(0, np.int64))


def total_by_key(empty: _Tally, parts: Iterable[_Tally], combiners: Sequence[np.ufunc]) -> _Tally:
    """Merge named tuples of arrays, of which the first is sorted keys. Each other array has its combiner."""
    pending, n_waiting = [empty], 0
    for part in parts:
        pending.append(part)
        n_waiting += len(part[0])
        # Merging only when the rest has outgrown the total keeps both time and memory near linear.
        if n_waiting > len(pending[0][0]) + 1_000_000:
            pending, n_waiting = [_merge(pending, combiners)], 0
    return _merge(pending, combiners)


def _merge(parts: list[_Tally], combiners: Sequence[np.ufunc]) -> _Tally:
    columns = map(np.concatenate, zip(*parts, strict=True))
    keys = next(columns)
    if not len(keys):
        return parts[0]
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    firsts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    merged = (combiner.reduceat(next(columns)[order], firsts) for combiner in combiners)
    return type(parts[0])(keys[firsts], *merged)


def ranges(starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """The ranges with these starts and lengths, end to end."""
    bounds = running_total(lengths)
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths)
