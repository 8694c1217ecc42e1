"""What attributes learn by counting training data: the `State` interface, word counts and column values."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, flag, listing, warn
from textmaxent.base.forking import cached_property
from textmaxent.base.keys import NO_COUNTS, Counts, hash_strings
from textmaxent.features.table import Level, TokenTable

WORDS = "words"
"""The name of the `WordCounts` state."""

# A column with more distinct values than this, or nearly one for each distinct word, is open-ended.
_MAX_VALUES = 1000
_MAX_VALUES_PER_WORD = 0.8
# So is one in which more than this share was seen once: by Good–Turing, so many of its next values are new.
_MAX_SHARE_SEEN_ONCE = 0.05
# New data is suspect if a smaller share of its values is known, and it has at least so many tokens or rows.
_MIN_KNOWN_SHARE = 0.2
_MIN_CHECKED_TOKENS = 3
_MIN_CHECKED_ROWS = 20
# Values that only one training text holds are counted together, under this name.
_PRIVATE = "\0private"


class State(Protocol):
    """What an attribute learns from training data.

    Each table gives a part, and parts add up in any grouping, so tables can be streamed or on other machines.
    """

    @classmethod
    def of(cls, table: TokenTable, column: int) -> Any:
        """Return one table's part."""

    @classmethod
    def total(cls, parts: Iterable[Any]) -> Any:
        """Add parts together. In an update, one of them is the old model's finished state."""

    @classmethod
    def fitted(cls, total: Any, min_count: int) -> Self:
        """Return the state, given the total of all parts. Words that it names were seen `min_count` times."""

    def at_least(self, min_count: int) -> Self:
        """Return the state to save: without any word or value that was seen fewer than `min_count` times."""

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the one-dimensional arrays that the model file holds."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "State":
        """Rebuild the state. Raise KeyError or ValueError for invalid arrays: model files are untrusted."""


class WordCounts(NamedTuple):
    """How often training saw each word, as written. A hidden word counts as a run of NULs of its length."""

    seen: Counts = NO_COUNTS

    @classmethod
    def of(cls, table: TokenTable, column: int = 0) -> Self:
        hashes, hidden = table.word_hashes.copy(), table.hidden[table.hidden < table.n_words]
        hashes[hidden] = hash_strings(["\0" * len(word) for word in table.values.pick(hidden)])
        return cls(Counts.of(hashes[table.word_ids]))

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls(Counts.total(part.seen for part in parts))

    @classmethod
    def fitted(cls, total: Self, min_count: int) -> Self:
        return total

    def at_least(self, min_count: int) -> "WordCounts":
        kept = self.seen.counts >= min_count
        return WordCounts(Counts(self.seen.keys[kept], self.seen.counts[kept]))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"keys": self.seen.keys, "counts": np.minimum(self.seen.counts, 2**32 - 1).astype(np.uint32)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        keys, counts = arrays["keys"], arrays["counts"]
        is_valid = (keys.dtype, counts.dtype, len(keys)) == (np.uint64, np.uint32, len(counts))
        if not (is_valid and (keys[1:] > keys[:-1]).all()):
            raise ValueError
        return cls(Counts(keys, counts.astype(np.int64)))


@dataclass(frozen=True, eq=False)
class ValueSet:
    """The values that training saw in a `column` or `field`, kept to notice when new data has others.

    Unknown values fire no predicate, so a chunker that is given another tag set would fail silently.
    """

    counts: Counter[str] | None
    """None if the column is open-ended, as words or lemmas are."""

    @classmethod
    def of(cls, table: TokenTable, column: int) -> Self:
        counts = _count_values(table, column, _MAX_VALUES)
        words_repeat = table.levels[column] == Level.TOKEN and len(table.word_ids) > 2 * table.n_words
        if len(counts) > _MAX_VALUES or (words_repeat and len(counts) > _MAX_VALUES_PER_WORD * table.n_words):
            return cls(None)
        private = counts.keys() & table.values.pick(table.private[table.private >= table.n_words])
        n_private = sum(map(counts.pop, private))
        return cls(counts + Counter({_PRIVATE: n_private}))

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        total = Counter[str]()
        for part in parts:
            total += part.counts or Counter()
            if part.counts is None or len(total) > _MAX_VALUES:
                return cls(None)
        return cls(total)

    @classmethod
    def fitted(cls, total: Self, min_count: int) -> Self:
        return total

    def at_least(self, min_count: int) -> "ValueSet":
        if self.counts is None or not self._is_closed:
            return ValueSet(None)
        return ValueSet(Counter({value: count for value, count in self.counts.items() if count >= min_count}))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"counts": np.frombuffer(json.dumps(self.counts, sort_keys=True).encode(), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        counts = json.loads(arrays["counts"].tobytes())
        if counts is not None and not (isinstance(counts, dict) and {*map(type, counts.values())} <= {int}):
            raise ValueError
        return cls(None if counts is None else Counter(counts))

    def check(self, name: str, table: TokenTable, column: int) -> None:
        """Refuse a token column whose values are mostly unknown. For a field, only warn."""
        if self.counts is None or not self._is_closed:
            return
        counts = _count_values(table, column, len(table.values.hashes))
        unknown = Counter({value: count for value, count in counts.items() if value not in self.counts})
        if unknown.total() <= (1 - _MIN_KNOWN_SHARE) * counts.total():
            return
        problem = (
            f"The model reads {name}, and training never saw {unknown.total() / counts.total():.0%} of the "
            f"values given for it: {_list_commonest(unknown)}. "
            f"It was trained on {_list_commonest(self.counts)}."
        )
        is_field = table.levels[column] == Level.ROW
        if is_field and counts.total() >= _MIN_CHECKED_ROWS:  # A field can rightly change, as a month does.
            warn(f"{problem} The model has learnt nothing about those.")
        elif not is_field and counts.total() >= _MIN_CHECKED_TOKENS:
            raise TextmaxentError(
                f"{problem} Give it that column ({flag('columns')} names those of a file), or train on such "
                "values."
            )

    def closed_values(self) -> list[str]:
        """Return the values that `check` expects, or none if the column is open-ended."""
        return sorted(self.counts) if self.counts is not None and self._is_closed else []

    @cached_property
    def _is_closed(self) -> bool:
        """Whether new data should bring few new values."""
        counts = self.counts or Counter()
        seen_once = sum(count for value, count in counts.items() if count == 1 or value == _PRIVATE)
        return bool(counts) and seen_once <= _MAX_SHARE_SEEN_ONCE * counts.total()


def _count_values(table: TokenTable, column: int, max_values: int) -> Counter[str]:
    """Count a column's values, up to one more than `max_values`. An empty cell counts as the empty string."""
    n_cells = table.n_examples if table.levels[column] == Level.ROW else len(table.word_ids)
    bounds = table.slots[table.base[column] : table.base[column] + n_cells + 1]
    hashes = table.values.hashes[bounds[0] : bounds[-1]]
    _, places, counts = np.unique(hashes, return_index=True, return_counts=True)
    values = table.values.pick(bounds[0] + places[: max_values + 1])
    found = Counter(dict(zip(values, counts.tolist(), strict=False)))
    return found + Counter({"": int(np.count_nonzero(bounds[1:] == bounds[:-1]))})


def _list_commonest(counts: Counter[str]) -> str:
    values = sorted(counts.keys() - {_PRIVATE}, key=lambda value: (-counts[value], value))
    return listing((f"{value!r:.40}" for value in values), 5)
