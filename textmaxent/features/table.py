"""The token table: a batch's tokens and the values of their attributes, as arrays that kernels can read.

Each attribute has a column. A column has one slot for each distinct word, token, example or segment,
according to the attribute's `Level`, and a slot holds any number of values. For slot i of column a:

    first, end = slots[base[a] + i], slots[base[a] + i + 1]
    values.hashes[first:end]    the hashes of its values
    values.spans[first:end]     where their text lies in the one long string `values.joined`

Because values are spans, no string has to be built for a prefix, suffix or character n-gram.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats, running_total
from textmaxent.base.jit import kernel
from textmaxent.base.keys import Keys, code_points_and_lengths, hash_span
from textmaxent.encoders.encoder import Vectors, View

PREFIX, SUFFIX, CHARS = range(3)
"""The ways to slice a word."""


class Level(IntEnum):
    """What an attribute's value depends on, and so how often it is computed."""

    WORD = 0
    """Only the token's spelling, as with `lower`. It is computed once for each distinct word."""
    TOKEN = 1
    """The token in its context, as with `pos`."""
    ROW = 2
    """The whole example, as with `field`."""
    TEXT = 3
    """One whole segment, as with `text_tails`."""

    @property
    def has_place(self) -> bool:
        """Whether a value belongs to one token, so that the attribute can take an offset."""
        return self < Level.ROW


class Column(NamedTuple):
    """An attribute's values as strings. Slot i holds the next `counts[i]` of the `values`."""

    values: Sequence[str]
    counts: Sequence[int] | None
    """None if every slot holds exactly one value."""

    @staticmethod
    def single(values: Sequence[str]) -> "Column":
        return Column(values, None)

    @staticmethod
    def several(slots: Sequence[Sequence[str]]) -> "Column":
        return Column([value for slot in slots for value in slot], list(map(len, slots)))

    @staticmethod
    def test(holds: Sequence[bool]) -> "Column":
        """A test's slot holds one empty value where it is true, and no value where it is false."""
        return Column([""] * sum(holds), holds)


class Slices(NamedTuple):
    """A column of each word's prefix, suffix or character n-grams, which `lay_out` will cut."""

    way: int
    size: int
    words: list[str]


class Values(NamedTuple):
    """A list of strings, stored as spans of one string, with the hash of each."""

    joined: str
    spans: NDArray[np.int32]
    hashes: Keys

    @staticmethod
    def of(strings: Sequence[str]) -> "Values":
        return lay_out(list(strings), {}, 0)[0]

    def pick(self, numbers: NDArray[np.integer]) -> list[str]:
        """Return the strings at these positions."""
        starts, ends = self.spans[numbers].T.tolist()
        return [self.joined[start:end] for start, end in zip(starts, ends, strict=True)]


class Choices(NamedTuple):
    """A column whose values come from a short list. Slot i holds the next `counts[i]` of the `codes`."""

    values: Values
    codes: NDArray[np.int32]
    """Positions in `values`."""
    counts: NDArray[np.int64]

    @staticmethod
    def test(holds: NDArray[np.bool_], value: str = "") -> "Choices":
        return Choices(Values.of([value]), np.zeros(holds.sum(), np.int32), holds.astype(np.int64))


@dataclass(frozen=True, eq=False)
class TokenTable:
    n_examples: int
    starts: NDArray[np.int64]
    """The first token of each segment, then the number of tokens."""
    word_ids: NDArray[np.int32]
    """For each token, the number of its distinct word."""
    n_words: int
    values: Values
    """The distinct words, then the values of all columns."""
    slots: NDArray[np.int64]
    """The first value of each slot, then the number of values."""
    base: NDArray[np.int64]
    """The first slot of each column, or −1 for a column that is not filled yet."""
    levels: tuple[Level, ...]
    """The level of each column."""
    is_multi_valued: bool
    """Whether any slot holds several values."""
    vectors: Mapping[Level | View, Vectors]
    """The encoder's vectors that are read: for each token, each segment, or a view of each segment."""
    vector_keys: tuple[Level | View, ...]
    """For each column, the key of its vectors, if it reads any."""
    numbers: Mapping[int, Floats]
    """For each column of `bins`, the number in each example, or NaN for an empty cell."""
    private: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """In training: the positions in `values` of the words and column values that only one text holds."""
    hidden: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """In training: the positions of values that no predicate may contain. The privacy step sets both."""

    @property
    def word_hashes(self) -> Keys:
        return self.values.hashes[: self.n_words]

    def tokens(self, start: int, end: int) -> list[str]:
        return self.values.pick(self.word_ids[start:end])

    def with_columns(self, columns: Mapping[int, Choices]) -> "TokenTable":
        """Return the table with these columns, given by number, filled in."""
        joined, spans, hashes = self.values.joined, [self.values.spans], [self.values.hashes]
        counts, base = [np.diff(self.slots)], self.base.copy()
        for number, column in columns.items():
            base[number] = sum(map(len, counts))
            spans.append((column.values.spans + np.int32(len(joined))).take(column.codes, axis=0))
            hashes.append(column.values.hashes.take(column.codes))
            counts.append(column.counts)
            joined += column.values.joined
        return replace(
            self,
            values=Values(joined, np.concatenate(spans), np.concatenate(hashes)),
            slots=running_total(np.concatenate(counts)),
            base=base,
            is_multi_valued=self.is_multi_valued or any(sizes.max(initial=0) > 1 for sizes in counts[1:]),
        )


def lay_out(
    words: list[str], columns: Mapping[int, Column | Slices], n_columns: int
) -> tuple[Values, NDArray[np.int64], NDArray[np.int64], bool]:
    """Store the words and the columns, given by number, as the arrays of a `TokenTable`.

    Return its `values`, `slots`, `base` and `is_multi_valued`.
    """
    strings: list[str] = []
    counts: list[int] = []
    firsts: dict[tuple[int, bool], tuple[int, int]] = {}
    base = [-1] * n_columns

    def add(values: Sequence[str], sizes: Sequence[int]) -> tuple[int, int]:
        """Append values in slots of these sizes. Return the numbers of their first slot and string."""
        first = (len(counts), len(strings))
        strings.extend(values)
        counts.extend(sizes)
        return first

    def add_once(values: Sequence[str], is_framed: bool = False) -> tuple[int, int]:
        """Append one form of the words, unless another column has already done so."""
        if (form := (id(values), is_framed)) not in firsts:
            # N-grams are cut from ‹word›, so that those at its edges differ from those inside it.
            framed = [f"‹{word}›" for word in values] if is_framed else values
            firsts[form] = add(framed, [1] * len(values))
        return firsts[form]

    add_once(words)
    slicings: dict[int, tuple[int, int, int]] = {}
    for at, column in columns.items():
        if isinstance(column, Slices):
            slicings[at] = (column.way, column.size, add_once(column.words, column.way == CHARS)[1])
        elif column.counts is None:
            base[at] = add_once(column.values)[0]
        else:
            base[at] = add(column.values, column.counts)[0]
    sizes = np.array(counts, np.int64)
    for number, at in enumerate(slicings):
        base[at] = len(sizes) + number * len(words)
    joined, code_points, lengths = code_points_and_lengths(strings)
    spans, hashes, slots, max_count = _slice_and_hash(
        code_points,
        lengths,
        sizes,
        np.array(list(slicings.values()) or np.empty((0, 3)), np.int64),
        len(words),
    )
    return Values(joined, spans, hashes), slots, np.array(base, np.int64), max_count > 1


@kernel()
def _slice_and_hash(
    code_points: NDArray[np.uint32],
    lengths: NDArray[np.int64],
    counts: NDArray[np.int64],
    slicings: NDArray[np.int64],
    n_words: int,
) -> tuple[NDArray[np.int32], Keys, NDArray[np.int64], int]:
    """Cut the slices and hash all values. Return the spans, hashes, slots and the largest slot's size.

    The strings fill the first slots, `counts[i]` in slot i. Then each row of `slicings`, which is a way, a
    size and the first string of the words to slice, adds one slot for each word.
    """
    slots = np.zeros(len(counts) + len(slicings) * n_words + 1, np.int64)
    max_count = 0
    for slot in range(len(slots) - 1):
        if slot < len(counts):
            count = counts[slot]
        else:
            slicing, word = divmod(slot - len(counts), n_words)
            room = lengths[slicings[slicing, 2] + word] - slicings[slicing, 1] + 1
            count = max(room, 0) if slicings[slicing, 0] == CHARS else 1
        slots[slot + 1] = slots[slot] + count
        max_count = max(max_count, count)

    spans = np.empty((slots[-1], 2), np.int32)
    position = 0
    for string in range(len(lengths)):
        spans[string, 0], spans[string, 1] = position, position + lengths[string]
        position += lengths[string]
    for slicing in range(len(slicings)):
        way, size, first = slicings[slicing, 0], slicings[slicing, 1], slicings[slicing, 2]
        for word in range(n_words):
            slot = len(counts) + slicing * n_words + word
            start, end = spans[first + word, 0], spans[first + word, 1]
            start = max(start, end - size) if way == SUFFIX else start
            for step in range(slots[slot + 1] - slots[slot]):
                spans[slots[slot] + step, 0] = start + step
                spans[slots[slot] + step, 1] = min(start + step + size, end)

    hashes = np.empty(len(spans), np.uint64)
    for value in range(len(spans)):
        hashes[value] = hash_span(code_points, spans[value, 0], spans[value, 1])
    return spans, hashes, slots, max_count
