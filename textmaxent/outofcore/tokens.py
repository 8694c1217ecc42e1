"""A piece of the corpus as token tables, and what its holder does with it."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentWarning
from textmaxent.base.examples import Examples
from textmaxent.features.counting import Counts
from textmaxent.features.extractor import Extractor
from textmaxent.model.column_values import Tallies, tally_columns
from textmaxent.model.finishing import name_predicates, word_tags
from textmaxent.model.inventory import Inventory, count_transitions, count_vocabulary
from textmaxent.model.labels import Label, sorted_labels
from textmaxent.model.shards import Shard, make_shards
from textmaxent.outofcore.budget import room
from textmaxent.outofcore.held_out import HeldOut
from textmaxent.outofcore.intake import (
    MOST_HELD_OUT,
    MOST_HELD_OUT_CHARACTERS,
    Named,
    batches_of,
    checked,
    shared_out,
)
from textmaxent.outofcore.store import Store

# Token tables are read only a few times, and the model's size is not yet known.
_SHARE_OF_MEMORY = 0.05


@dataclass(frozen=True, eq=False)
class Contents:
    examples: int = 0
    labels: tuple[Label, ...] = ()
    kinds: frozenset[bool] = frozenset()
    """Whether its shards are multi-label."""

    def plus(self, other: "Contents") -> "Contents":
        labels = sorted_labels(self.labels + other.labels)
        return Contents(self.examples + other.examples, labels, self.kinds | other.kinds)

    @staticmethod
    def of(shard: Shard) -> "Contents":
        return Contents(shard.table.n_examples, shard.labels, frozenset([shard.label_bounds is not None]))


@dataclass(frozen=True, eq=False)
class Tokens:
    number: int
    extractor: Extractor
    memory_limit: int | None
    store: Store[Shard]
    contents: Contents
    held: HeldOut | None = None
    doubts: tuple[str, ...] = ()
    """The warnings that reading gave."""
    added: Sequence[Shard] = ()

    def __iter__(self) -> Iterator[Shard]:
        return chain(self.store, self.added)

    def report(self) -> tuple[Contents, HeldOut | None, tuple[str, ...]]:
        return self.contents, self.held, self.doubts

    def plus(self, shards: Sequence[Shard]) -> "Tokens":
        return self if self.number else replace(self, added=(*self.added, *shards))

    def count_words_and_transitions(self, labels: Sequence[Label]) -> tuple[Counts, NDArray[np.int64]]:
        tags = labels if self.extractor.layout.task == "tag" else ()
        return count_vocabulary(self.extractor, self), count_transitions(self, tags)

    def tally_columns(self) -> Tallies:
        return tally_columns(self.extractor.plan, (shard.table for shard in self))

    def word_tags(self, inventory: Inventory) -> NDArray[np.uint8]:
        return word_tags(inventory, self)

    def names(self, inventory: Inventory, wanted: NDArray[np.bool_]) -> list[str]:
        return name_predicates(self.extractor, inventory, self, wanted)


def tokenise(share: tuple[int, Iterable[Examples]], extractor: Extractor, memory_limit: int | None) -> Tokens:
    number, batches = share
    store: Store[Shard] = Store(room(memory_limit, _SHARE_OF_MEMORY))
    contents = Contents()
    for examples in filter(len, batches):
        for shard in make_shards(extractor, examples):
            store.append(shard)
            contents = contents.plus(Contents.of(shard))
    return Tokens(number, extractor, memory_limit, store, contents)


def read_share(
    number: int,
    n_pieces: int,
    named: Named,
    extractor: Extractor,
    multi_label: bool,
    holds_out: bool,
    memory_limit: int | None,
) -> Tokens:
    """Its own files if there are enough to go round, and else its share of the examples of all."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TextmaxentWarning)
        reader = named.open(extractor)
        has_own = 1 < n_pieces <= len(reader.source.parts)
        if has_own:
            held = HeldOut(MOST_HELD_OUT / n_pieces, MOST_HELD_OUT_CHARACTERS / n_pieces)
            reader = reader.of_parts(slice(number, None, n_pieces), multi_label=multi_label)
            batches = checked(extractor, batches_of(reader))
            mine = held.sift_part(batches) if holds_out else batches
        else:
            held, batches = HeldOut(), checked(extractor, batches_of(reader))
            batches = held.sift(batches) if holds_out else batches
            mine = islice(shared_out(batches, n_pieces), number, None, n_pieces)
        tokens = tokenise((number, mine), extractor, memory_limit)
    place = f"In the files of worker {number + 1}: " if has_own else ""
    return replace(
        tokens,
        held=held if holds_out and (has_own or number == 0) else None,
        doubts=tuple(
            f"{place}{one.message}" for one in caught if issubclass(one.category, TextmaxentWarning)
        ),
    )
