"""The values that training saw in each column of few values, by which the wrong column is recognised.

Unknown values fire nothing, so a chunker that is given another tag set would fail in silence.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.base.forking import cached_property
from textmaxent.features.table import Level, TokenTable

_MOST_VALUES = 1000
# The share of values seen once estimates how many of the next will be new (Good–Turing).
_MOST_SEEN_ONCE = 0.05
# A column with nearly as many values as there are words is the words, or their lemmas.
_MOST_VALUES_A_WORD = 0.8
_LEAST_KNOWN_SHARE = 0.2
_FEWEST_TOKENS = 3
_FEWEST_ROWS = 20
# Values that only one training text holds are counted together, under this name.
_PRIVATE = "\0private"


@dataclass(frozen=True, eq=False)
class ValueSet:
    counts: Counter[str] | None
    """None if the values are too many to be a set."""

    @classmethod
    def of(cls, table: TokenTable, column: int) -> Self:
        counts = _count(table, column, _MOST_VALUES)
        private = counts.keys() & table.values.pick(table.private[table.private >= table.n_words])
        is_telling = table.levels[column] == Level.TOKEN and len(table.word_ids) > 2 * table.n_words
        if len(counts) > _MOST_VALUES or (is_telling and len(counts) > _MOST_VALUES_A_WORD * table.n_words):
            return cls(None)
        n_private = sum(map(counts.pop, private))
        return cls(counts + Counter({_PRIVATE: n_private}))

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        total = Counter[str]()
        for part in parts:
            total += part.counts or Counter()
            if part.counts is None or len(total) > _MOST_VALUES:
                return cls(None)
        return cls(total)

    @classmethod
    def settled(cls, total: Self, min_count: int) -> Self:
        return total

    def at_least(self, min_count: int) -> "ValueSet":
        if self.counts is None or not self._is_closed:
            return ValueSet(None)
        return ValueSet(Counter({value: count for value, count in self.counts.items() if count >= min_count}))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"counts": np.frombuffer(json.dumps(self.counts, sort_keys=True).encode(), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        counts = json.loads(arrays["counts"].tobytes()) if arrays else None  # Format 1 has none.
        if counts is not None and not (isinstance(counts, dict) and {*map(type, counts.values())} <= {int}):
            raise ValueError
        return cls(None if counts is None else Counter(counts))

    def check(self, name: str, table: TokenTable, column: int) -> None:
        if self.counts is None or not self._is_closed:
            return
        counts = _count(table, column, len(table.values.hashes))
        unknown = Counter({value: count for value, count in counts.items() if value not in self.counts})
        if unknown.total() <= (1 - _LEAST_KNOWN_SHARE) * counts.total():
            return
        fault = (
            f"The model reads {name}, and training never saw {unknown.total() / counts.total():.0%} of the "
            f"values given for it: {_commonest(unknown)}. It was trained on {_commonest(self.counts)}."
        )
        is_field = table.levels[column] == Level.ROW
        if is_field and counts.total() >= _FEWEST_ROWS:  # A field's values may well move on, as months do.
            warn(f"{fault} The model has learnt nothing about those.")
        elif not is_field and counts.total() >= _FEWEST_TOKENS:
            raise TextmaxentError(
                f"{fault} Give it that column (--columns names those of a file), or train on such values."
            )

    @cached_property
    def _is_closed(self) -> bool:
        """Whether new data should bring few new values."""
        counts = self.counts or Counter()
        seen_once = sum(count for value, count in counts.items() if count == 1 or value == _PRIVATE)
        return bool(counts) and seen_once <= _MOST_SEEN_ONCE * counts.total()


def _count(table: TokenTable, column: int, most: int) -> Counter[str]:
    """An empty cell counts as the empty string. Counting ends once there are more than `most` values."""
    n_cells = table.n_examples if table.levels[column] == Level.ROW else len(table.word_ids)
    bounds = table.slots[table.base[column] : table.base[column] + n_cells + 1]
    hashes = table.values.hashes[bounds[0] : bounds[-1]]
    _, places, counts = np.unique(hashes, return_index=True, return_counts=True)
    values = table.values.pick(bounds[0] + places[: most + 1])
    found = Counter(dict(zip(values, counts.tolist(), strict=False)))
    return found + Counter({"": int(np.count_nonzero(bounds[1:] == bounds[:-1]))})


def _commonest(counts: Counter[str]) -> str:
    values = sorted(counts.keys() - {_PRIVATE}, key=lambda one: (-counts[one], one))
    return listing((f"{value!r:.40}" for value in values), 5)
