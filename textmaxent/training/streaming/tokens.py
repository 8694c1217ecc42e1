"""A partition of the corpus as tokenised batches. Its methods run where the partition is kept."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentWarning
from textmaxent.base.keys import Index, Keys
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.names import name_keys
from textmaxent.model.labels import Label, sorted_labels
from textmaxent.sequence.spans import Scheme
from textmaxent.training.batches import Batch, count_transitions, gold_sentences, make_batches
from textmaxent.training.held_out import MAX_HELD_OUT
from textmaxent.training.partial_tags import TagPairs, tag_pairs
from textmaxent.training.privacy import Holders, predicate_holders, protect_batch
from textmaxent.training.streaming.budget import is_oversized, room, splitting_within
from textmaxent.training.streaming.engine import Partitions, Share, add_up
from textmaxent.training.streaming.long_texts import check_long_texts, table_bytes
from textmaxent.training.streaming.reference import DatasetReference
from textmaxent.training.streaming.sampling import (
    MAX_HELD_OUT_CHARACTERS,
    HeldOutSample,
    check_stream,
    interleave,
)
from textmaxent.training.streaming.store import Store
from textmaxent.training.training_data import DataSummary
from textmaxent.training.training_set import collect_word_tags

# The batches get little of the spare memory: they are read only a few times, and the model's size is unknown.
_SHARE_OF_MEMORY = 0.05


@dataclass(frozen=True, eq=False)
class TokenPartition:
    """Iterating over it yields its batches, with their private values marked once `public` is known."""

    number: int
    extractor: FeatureExtractor
    """The extractor before it was fitted."""
    memory_limit: int | None
    store: Store[Batch]
    added: Sequence[Batch] = ()
    """Batches that were set aside at first. Only partition 0 has any."""
    public: Index | None = None
    """The hashes of the words and values that several texts hold."""
    held_out: HeldOutSample | None = None
    warnings: tuple[str, ...] = ()
    """With `held_out`, what a worker found as it read the data itself."""

    def __iter__(self) -> Iterator[Batch]:
        if self.public is None:
            return self._unprotected()
        return (protect_batch(self.extractor.plan, batch, self.public) for batch in self._unprotected())

    def _unprotected(self) -> Iterator[Batch]:
        return chain(self.store, self.added)

    def with_public_values(self, public: Index) -> "TokenPartition":
        return replace(self, public=public)

    def with_batches(self, batches: Sequence[Batch]) -> "TokenPartition":
        """Add the batches if this is partition 0, so that the corpus gets them once."""
        return self if self.number else replace(self, added=(*self.added, *batches))

    def reading_report(self) -> tuple[HeldOutSample | None, tuple[str, ...]]:
        return self.held_out, self.warnings

    def find_labels(self) -> tuple[tuple[Label, ...], set[bool]]:
        """Return its labels, and each value that `multi_label` has among its batches."""
        labels, kinds = sorted_labels(()), set()
        for batch in self._unprotected():
            labels = sorted_labels(labels + batch.labels)
            kinds.add(batch.multi_label)
        return labels, kinds

    def summarise(self, labels: tuple[Label, ...], scheme: Scheme | None) -> DataSummary | None:
        """Return None if it has no batch."""
        summaries = (
            DataSummary.of(labels, scheme, batch.table.n_examples, batch.targets(labels), batch.weights)
            for batch in self._unprotected()
        )
        return add_up(summaries) if len(self.store) or self.added else None

    def count_states(self) -> dict[str, Any]:
        return self.extractor.count_states(lambda: (batch.table for batch in self))

    def count_transitions(self, labels: Sequence[Label]) -> NDArray[np.int64]:
        return count_transitions(self._unprotected(), labels)

    def count_tag_pairs(self) -> TagPairs:
        return tag_pairs(tags for batch in self._unprotected() for tags in gold_sentences([batch])[0])

    def oversized_bytes(self) -> int:
        """Return the working memory of its largest oversized batch, or 0 if it has none."""
        tables = (batch.table for batch in self._unprotected())
        return max((table_bytes(self.extractor, table) for table in tables if is_oversized(table)), default=0)

    def word_tags(self, fitted: FeatureExtractor, labels: Sequence[Label]) -> NDArray[np.uint8]:
        return collect_word_tags(fitted, labels, self)

    def predicate_holders(self, fitted: FeatureExtractor) -> Holders:
        return predicate_holders(fitted, ((batch, fitted.transform(batch.keys(fitted))) for batch in self))

    def name_predicates(self, fitted: FeatureExtractor, keys: Keys) -> list[str]:
        """Search the batches for each predicate, and name it. If it never fires here, its name is empty."""
        names, wanted = np.full(len(keys), "", object), Index.of(keys)
        is_missing = np.ones(len(keys), np.bool_)
        firings = np.full(len(keys) + 1, -1, np.int32)  # Unwanted keys have the index −1, the extra item.
        for batch in takewhile(lambda _: is_missing.any(), self):
            extracted = batch.keys(fitted, trace=True)
            indices = wanted.find(extracted.keys)
            firings[indices] = np.arange(len(indices), dtype=np.int32)
            found = np.flatnonzero(is_missing & (firings[:-1] >= 0))
            names[found] = name_keys(
                fitted, batch.table, keys[found], extracted.sites[firings[found]], batch.tags()
            )
            is_missing[found] = False
            del extracted, indices  # Free them before the next batch's are made.
        return names.tolist()


def summarise(
    tokens: Partitions[TokenPartition], labels: tuple[Label, ...], scheme: Scheme | None
) -> DataSummary:
    """Summarise all the partitions together."""
    return add_up(filter(None, tokens.ask(TokenPartition.summarise, labels, scheme)))


def tokenise(share: Share, extractor: FeatureExtractor, memory_limit: int | None) -> TokenPartition:
    number, batches = share
    store: Store[Batch] = Store(room(memory_limit, _SHARE_OF_MEMORY))
    for examples in filter(len, batches):
        check_long_texts(extractor, examples, memory_limit)
        for batch in make_batches(extractor, examples):
            store.append(batch)
    return TokenPartition(number, extractor, memory_limit, store)


def read_share(
    number: int,
    n_partitions: int,
    reference: DatasetReference,
    extractor: FeatureExtractor,
    multi_label: bool,
    holds_out: bool,
    memory_limit: int | None,
) -> TokenPartition:
    """Read and tokenise one worker's share, on that worker.

    If there are at least as many files as workers, each reads its own files. Otherwise each reads all the
    data, and keeps every nth example.
    """
    with warnings.catch_warnings(record=True) as caught, splitting_within(memory_limit):
        warnings.simplefilter("always", TextmaxentWarning)
        reader = reference.open(extractor)
        has_own_files = 1 < n_partitions <= len(reader.source.parts)
        if has_own_files:
            held = HeldOutSample(MAX_HELD_OUT / n_partitions, MAX_HELD_OUT_CHARACTERS / n_partitions)
            reader = reader.of_parts(slice(number, None, n_partitions), multi_label=multi_label)
            batches = check_stream(extractor, reader.examples())
            share = held.hold_out_by_hash(batches) if holds_out else batches
        else:
            held, batches = HeldOutSample(), check_stream(extractor, reader.examples())
            batches = held.hold_out_of_corpus(batches) if holds_out else batches
            share = islice(interleave(batches, n_partitions), number, None, n_partitions)
        tokens = tokenise((number, share), extractor, memory_limit)
    place = f"In the files of worker {number + 1}: " if has_own_files else ""
    return replace(
        tokens,
        # Workers that read all the data have all held out the same examples.
        held_out=held if holds_out and (has_own_files or number == 0) else None,
        warnings=tuple(
            f"{place}{one.message}" for one in caught if issubclass(one.category, TextmaxentWarning)
        ),
    )
