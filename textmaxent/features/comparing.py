"""The attributes that compare the two texts of a pair.

An operand yields the set of values A in the text that is read, and B in the other.

    shared      holds at a token that yields a value in B
    crossed     at a token that yields a in A − B: "a → b" for each b in B − A, if neither difference is large
    overlap     |A ∩ B| / |A|, in buckets
    differing   |A − B|, in buckets
    other       B, if it is not large
    similarity  the cosine of the two texts' standardised vectors, in buckets

Segments 2i and 2i + 1 are the texts of example i, so `segment ^ 1` is the other text.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.keys import Keys, ranges, running_total
from textmaxent.features.table import Choices, Level, TokenTable, Values
from textmaxent.features.vectors import Scales

_Numbers = NDArray[np.int64]

# Where each bucket of a count starts. One word more matters less, the more there are.
_COUNT_BOUNDS = (0, 1, 2, 3, 4, 6, 9, 16, 32, 64)
_COUNT_NAMES = (
    *(str(low) if high == low + 1 else f"{low}-{high - 1}" for low, high in pairwise(_COUNT_BOUNDS)),
    f"{_COUNT_BOUNDS[-1]}+",
)


@dataclass(frozen=True, eq=False)
class Sides:
    """What an operand yields in a table. A member is one distinct value of one segment."""

    table: TokenTable
    tokens: NDArray[np.int32]
    """For each firing, in the order of the texts, its token."""
    members: _Numbers
    """For each firing, its member."""
    firsts: _Numbers
    """For each member, its first firing."""
    segments: _Numbers
    """For each member, its segment."""
    is_shared: NDArray[np.bool_]
    """For each member, whether the other text has it too."""
    name: Callable[[_Numbers], list[str]]
    """Spells the values of firings."""

    @classmethod
    def of(
        cls, table: TokenTable, keys: Keys, sites: NDArray[np.int32], name: Callable[[_Numbers], list[str]]
    ) -> Self:
        """A firing has a key, and a site that starts with its segment and its token."""
        n_segments = len(table.starts) - 1
        numbered = np.unique(keys, return_inverse=True)[1] * n_segments + sites[:, 0]
        distinct, firsts, members = np.unique(numbered, return_index=True, return_inverse=True)
        # Once sorted, a value's members in the two texts of a pair are neighbours.
        follows = distinct[1:] == distinct[:-1] ^ 1
        is_shared = np.zeros(len(distinct), np.bool_)
        is_shared[1:] |= follows
        is_shared[:-1] |= follows
        return cls(table, sites[:, 1], members, firsts, distinct % n_segments, is_shared, name)

    def sizes(self, chosen: NDArray[np.bool_] | slice = slice(None)) -> _Numbers:
        """How many of the chosen members each segment has."""
        return np.bincount(self.segments[chosen], minlength=len(self.table.starts) - 1)

    def spelt(self, chosen: NDArray[np.bool_]) -> tuple[_Numbers, list[str]]:
        """The chosen members in the order of the texts, and their values."""
        firings = np.sort(self.firsts[chosen])
        return self.members[firings], self.name(firings)


def shared(sides: Sides, _: int) -> Choices:
    holds = np.zeros(len(sides.table.word_ids), np.bool_)
    holds[sides.tokens[sides.is_shared[sides.members]]] = True
    return Choices.test(holds)


def crossed(sides: Sides, most: int) -> Choices:
    sizes = sides.sizes(~sides.is_shared)
    chosen = ~sides.is_shared & (np.maximum(sizes, _swapped(sizes)) <= most)[sides.segments]
    members, names = sides.spelt(chosen)
    bounds, others = running_total(sides.sizes(chosen)).tolist(), (sides.segments[members] ^ 1).tolist()
    crossings = [
        f"{name} → {opposite}"
        for name, at in zip(names, others, strict=True)
        for opposite in names[bounds[at] : bounds[at + 1]]
    ]
    widths, first_codes = np.where(chosen, sizes[sides.segments ^ 1], 0), np.zeros(len(chosen), np.int64)
    first_codes[members] = running_total(widths[members])[:-1]
    counts = widths[sides.members]
    by_token = np.bincount(sides.tokens, counts, len(sides.table.word_ids)).astype(np.int64)
    codes = ranges(first_codes[sides.members], counts).astype(np.int32)
    return Choices(Values.of(crossings), codes, by_token)


def overlap(sides: Sides, n_buckets: int) -> Choices:
    sizes, in_both = sides.sizes(), sides.sizes(sides.is_shared)
    buckets = np.where(in_both > 0, in_both * n_buckets // np.maximum(sizes, 1) + 1, 0)
    return _one_each(_overlap_names(n_buckets), buckets, sizes > 0)


def differing(sides: Sides, _: int) -> Choices:
    buckets = np.searchsorted(_COUNT_BOUNDS, sides.sizes(~sides.is_shared), side="right") - 1
    return _one_each(_COUNT_NAMES, buckets, np.ones(len(buckets), np.bool_))


def other(sides: Sides, most: int) -> Choices:
    chosen = (sides.sizes() <= most)[sides.segments]
    sizes = sides.sizes(chosen)
    codes = ranges(_swapped(running_total(sizes)[:-1]), _swapped(sizes)).astype(np.int32)
    return Choices(Values.of(sides.spelt(chosen)[1]), codes, _swapped(sizes))


def similarity(scales: Scales, table: TokenTable, bucket_counts: Sequence[int]) -> list[Choices]:
    """Raw cosines crowd into a range that differs by encoder. Standardised, unrelated texts have about 0."""
    scores = scales.standardised(table.vectors[Level.TEXT]).astype(np.float64)
    lengths = np.repeat(np.linalg.norm(scores, axis=1).reshape(-1, 2).prod(axis=1), 2)
    cosines = np.repeat((scores[::2] * scores[1::2]).sum(axis=1), 2) / np.where(lengths > 0, lengths, 1)
    return [
        _one_each(_cosine_names(n), np.clip(np.floor(cosines * n) + 1, 0, n), lengths > 0)
        for n in bucket_counts
    ]


@cache
def _overlap_names(n_buckets: int) -> list[str]:
    bounds = (f"{100 * step / n_buckets:.3g}" for step in range(n_buckets + 1))
    return ["none", *(f"{low}-{high}%" for low, high in pairwise(bounds)), "all"]


@cache
def _cosine_names(n_buckets: int) -> list[str]:
    bounds = (f"{step / n_buckets:.3g}" for step in range(n_buckets + 1))
    return ["below 0", *(f"{low}-{high}" for low, high in pairwise(bounds))]


def _one_each(names: Sequence[str], buckets: NDArray[np.number], has_one: NDArray[np.bool_]) -> Choices:
    return Choices(Values.of(names), buckets[has_one].astype(np.int32), has_one.astype(np.int64))


def _swapped(by_segment: _Numbers) -> _Numbers:
    return by_segment.reshape(-1, 2)[:, ::-1].ravel()
