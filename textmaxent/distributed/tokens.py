"""A partition of the corpus as token tables, and what its holder does with it."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentWarning
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Index, Keys
from textmaxent.distributed.budget import check_sequences, room, splitting_within
from textmaxent.distributed.intake import (
    MOST_HELD_OUT,
    MOST_HELD_OUT_CHARACTERS,
    HeldOutSample,
    checked,
    shared_out,
)
from textmaxent.distributed.long_texts import is_oversized, table_bytes
from textmaxent.distributed.store import Store
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.names import name_keys
from textmaxent.model.labels import Label, sorted_labels
from textmaxent.training.batches import Batch, count_transitions, make_batches
from textmaxent.training.preparing import DatasetReference
from textmaxent.training.privacy import Holders, predicate_holders, protected
from textmaxent.training.training_set import word_tags

# Token tables are read only a few times, and the model's size is not yet known.
_SHARE_OF_MEMORY = 0.05


@dataclass(frozen=True, eq=False)
class Contents:
    examples: int = 0
    labels: tuple[Label, ...] = ()
    kinds: frozenset[bool] = frozenset()
    """Whether its batches are multi-label."""

    def plus(self, other: "Contents") -> "Contents":
        labels = sorted_labels(self.labels + other.labels)
        return Contents(self.examples + other.examples, labels, self.kinds | other.kinds)

    @staticmethod
    def of(batch: Batch) -> "Contents":
        return Contents(batch.table.n_examples, batch.labels, frozenset([batch.label_bounds is not None]))


@dataclass(frozen=True, eq=False)
class TokenPartition:
    number: int
    extractor: FeatureExtractor
    memory_limit: int | None
    store: Store[Batch]
    contents: Contents
    held: HeldOutSample | None = None
    doubts: tuple[str, ...] = ()
    """The warnings that reading gave."""
    added: Sequence[Batch] = ()
    public: Index | None = None
    """The hashes of the words and values that several texts hold, if the others are to be protected."""

    def __iter__(self) -> Iterator[Batch]:
        batches = chain(self.store, self.added)
        if self.public is None:
            return batches
        return (protected(self.extractor.plan, batch, self.public) for batch in batches)

    def protecting(self, public: Index) -> "TokenPartition":
        return replace(self, public=public)

    def report(self) -> tuple[Contents, HeldOutSample | None, tuple[str, ...]]:
        return self.contents, self.held, self.doubts

    def plus(self, batches: Sequence[Batch]) -> "TokenPartition":
        return self if self.number else replace(self, added=(*self.added, *batches))

    def count_states(self) -> dict[str, Any]:
        return self.extractor.count_states(lambda: (batch.table for batch in self))

    def oversized_bytes(self) -> int:
        """The working memory of its largest batch, if a long text makes that larger than ordinary ones."""
        tables = (batch.table for batch in chain(self.store, self.added))
        return max((table_bytes(self.extractor, one) for one in tables if is_oversized(one)), default=0)

    def count_transitions(self, labels: Sequence[Label]) -> NDArray[np.int64]:
        return count_transitions(self, labels)

    def word_tags(self, fitted: FeatureExtractor, labels: Sequence[Label]) -> NDArray[np.uint8]:
        return word_tags(fitted, labels, self)

    def holders(self, fitted: FeatureExtractor) -> Holders:
        """Those of the extractor's predicates."""
        return predicate_holders(fitted, ((batch, fitted.transform(batch.keys(fitted))) for batch in self))

    def names(self, fitted: FeatureExtractor, keys: Keys) -> list[str]:
        """Empty for a predicate that does not fire here. No site was kept, so each is looked for."""
        names, wanted = np.full(len(keys), "", object), Index.of(keys)
        is_missing = np.ones(len(keys), np.bool_)
        firings = np.full(len(keys) + 1, -1, np.int32)  # Any other key has the place −1, which is spare.
        for batch in takewhile(lambda _: is_missing.any(), self):
            extracted = batch.keys(fitted, trace=True)
            places = wanted.find(extracted.keys)
            firings[places] = np.arange(len(places), dtype=np.int32)
            found = np.flatnonzero(is_missing & (firings[:-1] >= 0))
            names[found] = name_keys(
                fitted, batch.table, keys[found], extracted.sites[firings[found]], batch.tags()
            )
            is_missing[found] = False
            del extracted, places  # They are freed before the next batch's are made.
        return names.tolist()


def tokenise(
    share: tuple[int, Iterable[Examples]], extractor: FeatureExtractor, memory_limit: int | None
) -> TokenPartition:
    number, batches = share
    store: Store[Batch] = Store(room(memory_limit, _SHARE_OF_MEMORY))
    contents = Contents()
    for examples in filter(len, batches):
        check_sequences(extractor, examples, memory_limit)
        for batch in make_batches(extractor, examples):
            store.append(batch)
            contents = contents.plus(Contents.of(batch))
    return TokenPartition(number, extractor, memory_limit, store, contents)


def read_share(
    number: int,
    n_partitions: int,
    reference: DatasetReference,
    extractor: FeatureExtractor,
    multi_label: bool,
    holds_out: bool,
    memory_limit: int | None,
) -> TokenPartition:
    """Its own files if there are enough to go round, and else its share of the examples of all."""
    with warnings.catch_warnings(record=True) as caught, splitting_within(memory_limit):
        warnings.simplefilter("always", TextmaxentWarning)
        reader = reference.open(extractor)
        has_own = 1 < n_partitions <= len(reader.source.parts)
        if has_own:
            held = HeldOutSample(MOST_HELD_OUT / n_partitions, MOST_HELD_OUT_CHARACTERS / n_partitions)
            reader = reader.of_parts(slice(number, None, n_partitions), multi_label=multi_label)
            batches = checked(extractor, reader.examples())
            mine = held.sift_part(batches) if holds_out else batches
        else:
            held, batches = HeldOutSample(), checked(extractor, reader.examples())
            batches = held.sift(batches) if holds_out else batches
            mine = islice(shared_out(batches, n_partitions), number, None, n_partitions)
        tokens = tokenise((number, mine), extractor, memory_limit)
    place = f"In the files of worker {number + 1}: " if has_own else ""
    return replace(
        tokens,
        held=held if holds_out and (has_own or number == 0) else None,
        doubts=tuple(
            f"{place}{one.message}" for one in caught if issubclass(one.category, TextmaxentWarning)
        ),
    )
