"""The attributes that take an expression, their operand, and look for it in one text.

    anywhere(X)          the set of X's values in the text
    anywhere(X, a..b)    at token t, the set of X's values at the tokens t + a to t + b
    count(X)             the number of tokens at which X fires, in buckets
    (A & B), (A | B)     tests in brackets

An operand is extracted as a rule of its own, and its firings become a new column of the token table.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import ranges
from textmaxent.base.forking import cached_property
from textmaxent.base.keys import Keys
from textmaxent.features.table import Choices, Level, TokenTable, Values

Numbers = NDArray[np.int64]

# The lowest count in each bucket. Buckets widen, because one more word matters less among many.
COUNT_BOUNDS = (0, 1, 2, 3, 4, 6, 9, 16, 32, 64)
COUNT_NAMES = (
    *(str(low) if high == low + 1 else f"{low}-{high - 1}" for low, high in pairwise(COUNT_BOUNDS)),
    f"{COUNT_BOUNDS[-1]}+",
)


@dataclass(frozen=True, eq=False)
class OperandValues:
    """The values of an operand in a table. A member is one distinct value in one segment."""

    table: TokenTable
    tokens: NDArray[np.int32]
    """For each firing, its token. Firings are in the order of the texts."""
    members: Numbers
    """For each firing, its member."""
    firsts: Numbers
    """For each member, its first firing."""
    segments: Numbers
    """For each member, its segment."""
    codes: Numbers
    """For each member, the number of its value. Members are sorted by this, and then by segment."""
    name: Callable[[Numbers], list[str]]
    """Returns the values of these firings as text."""

    @classmethod
    def of(
        cls, table: TokenTable, keys: Keys, sites: NDArray[np.int32], name: Callable[[Numbers], list[str]]
    ) -> Self:
        """Build it from the key of each firing and its site, which starts with its segment and token."""
        n_segments = len(table.starts) - 1
        numbered = np.unique(keys, return_inverse=True)[1] * n_segments + sites[:, 0]
        distinct, firsts, members = np.unique(numbered, return_index=True, return_inverse=True)
        return cls(table, sites[:, 1], members, firsts, distinct % n_segments, distinct // n_segments, name)

    @cached_property
    def is_shared(self) -> NDArray[np.bool_]:
        """For each member, whether the other text of its pair has it too. The two are then neighbours."""
        follows = (self.codes[1:] == self.codes[:-1]) & (self.segments[1:] == self.segments[:-1] ^ 1)
        is_shared = np.zeros(len(self.codes), np.bool_)
        is_shared[1:] |= follows
        is_shared[:-1] |= follows
        return is_shared

    def sizes(self, chosen: NDArray[np.bool_] | slice = slice(None)) -> Numbers:
        """Return how many of the chosen members each segment has."""
        return np.bincount(self.segments[chosen], minlength=len(self.table.starts) - 1)

    def list_values(self, chosen: NDArray[np.bool_]) -> tuple[Numbers, list[str]]:
        """Return the chosen members in the order of the texts, and their values as text."""
        firings = np.sort(self.firsts[chosen])
        return self.members[firings], self.name(firings)

    def distinct_values(self) -> Values:
        """Return the text of the value that each code stands for."""
        return Values.of(self.name(self.firsts[np.unique(self.codes, return_index=True)[1]]))

    def holds(self, level: Level) -> NDArray[np.bool_]:
        """Return whether the operand fires at each token, or in each segment."""
        if level == Level.TEXT:
            return self.sizes() > 0
        return np.bincount(self.tokens, minlength=len(self.table.word_ids)) > 0


def anywhere(operand: OperandValues, window: range | None) -> Choices:
    if window is None:
        codes = operand.codes[np.argsort(operand.firsts)]
        return Choices(operand.distinct_values(), codes.astype(np.int32), operand.sizes())
    # A firing at token t is seen from the tokens t − b to t − a of its own segment.
    starts, segments = operand.table.starts, operand.segments[operand.members]
    firsts = np.maximum(operand.tokens - window[-1], starts[segments])
    sizes = np.maximum(np.minimum(operand.tokens - window[0] + 1, starts[segments + 1]) - firsts, 0)
    values = operand.distinct_values()
    n_values = max(len(values.hashes), 1)
    seen = np.unique(ranges(firsts, sizes) * n_values + np.repeat(operand.codes[operand.members], sizes))
    counts = np.bincount(seen // n_values, minlength=starts[-1])
    return Choices(values, (seen % n_values).astype(np.int32), counts)


def count(operand: OperandValues) -> Choices:
    tokens = np.flatnonzero(operand.holds(Level.TOKEN))
    return count_buckets(np.diff(np.searchsorted(tokens, operand.table.starts)))


def count_buckets(counts: Numbers) -> Choices:
    """Return a column with the bucket of each count, such as "3" or "4-5"."""
    buckets = np.searchsorted(COUNT_BOUNDS, counts, side="right") - 1
    return bucket_column(COUNT_NAMES, buckets, np.ones(len(buckets), np.bool_))


def bucket_column(names: Sequence[str], buckets: NDArray[np.number], has_value: NDArray[np.bool_]) -> Choices:
    return Choices(Values.of(names), buckets[has_value].astype(np.int32), has_value.astype(np.int64))
