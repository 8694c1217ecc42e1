"""Hashes predicates into 64-bit keys, and looks keys up and counts them.

    key = extend(… extend(seed, hash(value₁)) …, hash(valueₖ))

The low `RULE_BITS` of a key are its rule's code, 0 for the bias, and the rest is hash. A model's keys are
sorted, so a predicate's id is its rank, and a directory over the top bits says where to search.

Saved models hold these keys: a change to any function here needs a new model format.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import running_total
from textmaxent.base.jit import kernel

Keys = NDArray[np.uint64]
_Table = TypeVar("_Table", bound=Any)  # A named tuple of arrays, of which the first holds sorted keys.

RULE_BITS = 12
MAX_RULES = 1 << RULE_BITS
RULE_MASK = np.uint64((1 << RULE_BITS) - 1)
_MULTIPLIER_1 = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIER_2 = np.uint64(0xD6E8FEB86659FD93)
_HALF_BITS = np.uint64(32)
# This is above every code point, so that no string has the same hash as padding.
_PADDING = np.uint64(1 << 40)


@kernel()
def _mix(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> _HALF_BITS)) * _MULTIPLIER_1
    state = (state ^ (state >> _HALF_BITS)) * _MULTIPLIER_2
    return state ^ (state >> _HALF_BITS)


@kernel()
def extend(key: np.uint64, value: np.uint64) -> np.uint64:
    """Return `key` with one more value hashed into it. The rule's code stays the same."""
    return (_mix(key * _MULTIPLIER_1 + value) & ~RULE_MASK) | (key & RULE_MASK)


@kernel()
def padding(distance: int) -> np.uint64:
    """Return the hash for a position `distance` tokens before a text (negative) or after it (positive)."""
    return _mix(_PADDING + np.uint64(distance + (1 << 20)))


@kernel()
def hash_span(code_points: NDArray[np.uint32], start: int, end: int) -> np.uint64:
    """Return the hash of the string `code_points[start:end]`."""
    state = _MULTIPLIER_2
    for position in range(start, end):
        state = (state ^ (state >> _HALF_BITS) ^ np.uint64(code_points[position])) * _MULTIPLIER_1
    return _mix(state)


@kernel()
def _hash_all(code_points: NDArray[np.uint32], lengths: NDArray[np.int64]) -> Keys:
    hashes = np.empty(len(lengths), np.uint64)
    start = 0
    for string in range(len(lengths)):
        hashes[string] = hash_span(code_points, start, start + lengths[string])
        start += lengths[string]
    return hashes


def code_points_and_lengths(strings: Sequence[str]) -> tuple[str, NDArray[np.uint32], NDArray[np.int64]]:
    """Return the strings joined into one, the code points of that string, and the length of each part."""
    joined = "".join(strings)
    code_points = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32)
    return joined, code_points, np.fromiter(map(len, strings), np.int64, len(strings))


def hash_strings(strings: Sequence[str]) -> Keys:
    """Return the hash of each string."""
    return _hash_all(*code_points_and_lengths(strings)[1:])


class Index(NamedTuple):
    """A look-up table from keys to ids. The keys are sorted and distinct, and a key's id is its rank.

    `directory[b]` is the rank of the first key for which `key >> shift` is `b` or more.
    """

    keys: Keys
    directory: NDArray[np.int32]
    shift: np.uint64

    @staticmethod
    def of(keys: Keys) -> "Index":
        """Build the index of keys that are already sorted and distinct."""
        bits = max(len(keys).bit_length(), 1)
        shift = np.uint64(64 - bits)
        sizes = np.bincount((keys >> shift).astype(np.int64), minlength=1 << bits)
        return Index(keys, running_total(sizes).astype(np.int32), shift)

    def find(self, keys: Keys) -> NDArray[np.int32]:
        """Return each key's id, or −1 for a key that is not in the index."""
        return _find_all(self.keys, self.directory, self.shift, keys)


@kernel()
def find(keys: Keys, directory: NDArray[np.int32], shift: np.uint64, key: np.uint64) -> int:
    """Return one key's id, or −1. Kernels call it with the three fields of an `Index`."""
    bucket = np.int64(key >> shift)
    for rank in range(directory[bucket], directory[bucket + 1]):
        if keys[rank] == key:
            return rank
    return -1


@kernel()
def _find_all(keys: Keys, directory: NDArray[np.int32], shift: np.uint64, wanted: Keys) -> NDArray[np.int32]:
    """Return the id of each wanted key, as `find` would, but faster.

    The passes find the key's bucket, step up to two places into it, and finish the search. The first two
    have no branches, so the processor can wait for many cache misses at once.
    """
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
    """Return a mask of the keys that belong to the bias rule."""
    return keys & RULE_MASK == 0


class Counts(NamedTuple):
    """Sorted, distinct keys, and how often each occurred."""

    keys: Keys
    counts: NDArray[np.int64]

    @staticmethod
    def of(keys: Keys) -> "Counts":
        """Count the occurrences of each key."""
        return Counts(*np.unique(keys, return_counts=True))

    @staticmethod
    def total(parts: Iterable["Counts"]) -> "Counts":
        """Add several counts together."""
        return total_by_key(NO_COUNTS, parts, (np.add,))

    def look_up(self, keys: Keys) -> NDArray[np.int64]:
        """Return each key's count, or 0 for a key that never occurred."""
        if not len(self.keys):
            return np.zeros(len(keys), np.int64)
        ranks = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[ranks] == keys, self.counts[ranks], 0)


NO_COUNTS = Counts(np.empty(0, np.uint64), np.empty(0, np.int64))


def total_by_key(empty: _Table, parts: Iterable[_Table], combiners: Sequence[np.ufunc]) -> _Table:
    """Merge tables such as `Counts` into one that has a row for each distinct key.

    `combiners` has a function for each array after the keys, such as `np.add`, to combine equal keys' values.
    """
    pending, n_waiting = [empty], 0
    for part in parts:
        pending.append(part)
        n_waiting += len(part[0])
        # Merging only when the new parts have outgrown the total keeps both time and memory near linear.
        if n_waiting > len(pending[0][0]) + 1_000_000:
            pending, n_waiting = [_merge(pending, combiners)], 0
    return _merge(pending, combiners)


def _merge(parts: list[_Table], combiners: Sequence[np.ufunc]) -> _Table:
    columns = map(np.concatenate, zip(*parts, strict=True))
    keys = next(columns)
    if not len(keys):
        return parts[0]
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    firsts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    merged = (combiner.reduceat(next(columns)[order], firsts) for combiner in combiners)
    return type(parts[0])(keys[firsts], *merged)
