"""A stream of examples → a `StreamedSet`, by the steps that `extract_features` takes in memory.

The examples are read once and kept as tokens. Their predicates would take too much memory to keep, so they
are extracted again for each step: counting them, finding their holders, and building the matrix.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import warn
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Index
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.labels import is_label_list
from textmaxent.templates.template import Training
from textmaxent.training.batches import Batch, choose_scheme, is_multi_label, make_batches, training_labels
from textmaxent.training.held_out import MIN_EXAMPLES_TO_SPLIT, HeldOut, needs_held_out
from textmaxent.training.memory import encoder_bytes
from textmaxent.training.partial_tags import check_training_tags
from textmaxent.training.privacy import Holders, is_private_ngram, min_ngram_count, protect_batch
from textmaxent.training.settings import check_against_labels
from textmaxent.training.streaming.budget import check_limit, check_solver, solver_room, splitting_within
from textmaxent.training.streaming.counting import count_frequent_predicates, find_public_values
from textmaxent.training.streaming.dask_engine import DaskEngine
from textmaxent.training.streaming.engine import Engine, LocalEngine, Partitions, add_up
from textmaxent.training.streaming.long_texts import check_long_texts
from textmaxent.training.streaming.reference import DatasetReference
from textmaxent.training.streaming.sampling import (
    HeldOutSample,
    Sample,
    check_stream,
    interleave,
    merge_held_out,
    read_at_least,
)
from textmaxent.training.streaming.streamed_set import StreamedSet
from textmaxent.training.streaming.tokens import TokenPartition, read_share, summarise, tokenise
from textmaxent.training.training_data import DataSummary
from textmaxent.training.training_set import add_to_states, warn_of_idle_entries

if TYPE_CHECKING:
    from distributed import Client

_Tokens = Partitions[TokenPartition]


@dataclass(frozen=True)
class Stream:
    """Creating one refuses settings that cannot stream, before any data is read or cluster started."""

    extractor: FeatureExtractor
    settings: Training
    """They must have been through `complete_settings`."""
    memory_limit: int | None
    """In bytes, for each process."""

    def __post_init__(self) -> None:
        check_solver(self.settings, has_limit=self.memory_limit is not None)
        if self.memory_limit is not None:
            check_limit(self.memory_limit, encoder_bytes(self.extractor))

    def read(self, read: Callable[[], Examples]) -> Examples:
        """Read other examples, such as test data, and refuse any that is too long for the memory limit."""
        with splitting_within(self._limit):
            examples = read()
        if len(examples):
            check_long_texts(self.extractor, examples, self._limit)
        return examples

    def extract_features(
        self,
        batches: Iterable[Examples],
        reference: DatasetReference | None,
        dev: Iterable[Examples] | None,
        client: "Client | None" = None,
    ) -> StreamedSet:
        """Read the corpus, fit the extractor, and return data for `train_on`.

        Given both a `client` and a `reference`, the workers read the data. Otherwise `batches` is read here.
        """
        extractor, settings, limit = self.extractor, self.settings, self._limit
        engine: Engine = LocalEngine(limit) if client is None else DaskEngine(client, limit)
        with splitting_within(limit):
            dev_examples = None if dev is None else _sample_dev_data(dev)
            kept, held = self._hold_out(*self._read(engine, batches, reference, has_dev=dev is not None))
        tokens, held_for_training = kept.map(TokenPartition.with_batches, held), held
        if dev_examples is not None:
            held = self._make_batches(dev_examples)
        summary = self._summarise(tokens, dev_examples)
        if not settings.keep_rare:
            public = Index.of(find_public_values(tokens, extractor, limit))
            kept, tokens = (one.map(TokenPartition.with_public_values, public) for one in (kept, tokens))
            held_for_training = [protect_batch(extractor.plan, batch, public) for batch in held_for_training]

        extractor = extractor.fit_states(*kept.ask(TokenPartition.count_states), min_count=settings.min_count)
        held_out = HeldOut.of(extractor, held, is_dev=dev is not None) if held or dev is not None else None
        extractor = add_to_states(extractor, held_for_training)
        extractor, counts, is_private = self._choose_vocabulary(extractor, tokens, summary.n_examples)
        warn_of_idle_entries(extractor)
        # A long text is extracted once more to name the predicates, and the model is in memory by then.
        reserved = max(tokens.ask(TokenPartition.oversized_bytes)) if limit and engine.is_local else 0
        return StreamedSet(
            extractor,
            summary,
            held_out,
            counts=counts,
            is_private=is_private,
            tokens=tokens,
            kept_tokens=kept,
            held_batches=held_for_training,
            engine=engine,
            settings=settings,
            solver_room=solver_room(limit) - reserved,
        )

    @property
    def _limit(self) -> int | None:
        """The memory limit, less what an encoder needs."""
        return None if self.memory_limit is None else self.memory_limit - encoder_bytes(self.extractor)

    def _read(
        self,
        engine: Engine,
        batches: Iterable[Examples],
        reference: DatasetReference | None,
        *,
        has_dev: bool,
    ) -> tuple[_Tokens, list[HeldOutSample]]:
        """Tokenise the corpus into partitions. Return them, and the samples that were set aside from them."""
        extractor, limit = self.extractor, engine.memory_limit
        reference = None if engine.is_local else reference
        if reference is not None:
            batches = reference.open(extractor).examples()
        # The start of the whole corpus decides what to hold out, since one worker's files may be unusual.
        remaining = check_stream(extractor, batches)
        first = read_at_least(remaining, MIN_EXAMPLES_TO_SPLIT)
        labels = first.labels or ()
        holds_out = not has_dev and needs_held_out(extractor, self.settings, labels)
        if reference is None or len(first) < MIN_EXAMPLES_TO_SPLIT:
            sample, corpus = HeldOutSample(), chain([first], remaining)
            kept = sample.hold_out_of_corpus(corpus) if holds_out else corpus
            tokens = engine.deal(interleave(kept, engine.n_partitions)).map(tokenise, extractor, limit)
            return tokens, [sample] if holds_out else []
        tokens = engine.numbers().map(
            read_share, engine.n_partitions, reference, extractor, is_label_list(labels[0]), holds_out, limit
        )
        samples, messages = zip(*tokens.ask(TokenPartition.reading_report), strict=True)
        for message in dict.fromkeys(chain.from_iterable(messages)):
            warn(message)
        return tokens, list(filter(None, samples))

    def _hold_out(self, tokens: _Tokens, samples: list[HeldOutSample]) -> tuple[_Tokens, list[Batch]]:
        """Choose the held-out examples from the samples, and give the others back to the partitions."""
        if not samples:
            return tokens, []
        labels = (label for labels, _ in tokens.ask(TokenPartition.find_labels) for label in labels)
        held, released = merge_held_out(samples, labels, self.settings)
        return tokens.map(TokenPartition.with_batches, self._make_batches(released)), self._make_batches(held)

    def _make_batches(self, examples: Examples) -> list[Batch]:
        if not len(examples):
            return []
        check_long_texts(self.extractor, examples, self._limit)
        return list(make_batches(self.extractor, examples))

    def _summarise(self, tokens: _Tokens, dev: Examples | None) -> DataSummary:
        """Find, check and count the labels."""
        found, kinds = zip(*tokens.ask(TokenPartition.find_labels), strict=True)
        multi_label = is_multi_label(chain.from_iterable(kinds))
        labels, scheme = training_labels(chain.from_iterable(found), multi_label), None
        if self.extractor.schema.task == "tag":
            check_training_tags(labels, lambda: add_up(tokens.ask(TokenPartition.count_tag_pairs)), dev)
            scheme = choose_scheme(labels, add_up(tokens.ask(TokenPartition.count_transitions, labels)))
        check_against_labels(self.settings, self.extractor.plan, labels, multi_label)
        return summarise(tokens, labels, scheme)

    def _choose_vocabulary(
        self, extractor: FeatureExtractor, tokens: _Tokens, n_examples: int
    ) -> tuple[FeatureExtractor, NDArray[np.int64], NDArray[np.bool_]]:
        """Return the extractor with its vocabulary, each predicate's count, and which ones are private."""
        min_count, ngram_count = self.settings.min_count, min_ngram_count(self.settings, n_examples)
        keys, counts = count_frequent_predicates(tokens, extractor, min_count, ngram_count, self._limit)
        extractor = extractor.with_fitted(vocabulary=Index.of(keys))
        is_private = reduce(Holders.plus, tokens.ask(TokenPartition.predicate_holders, extractor)).is_private
        kept = ~(is_private_ngram(extractor, is_private) & (ngram_count > 1))
        return extractor.with_fitted(vocabulary=Index.of(keys[kept])), counts[kept], is_private[kept]


def _sample_dev_data(batches: Iterable[Examples]) -> Examples:
    sample = Sample()
    for batch in batches:
        sample.offer(batch)
    examples = sample.examples
    if len(examples) < sample.n_offered:
        warn(f"Of the {sample.n_offered:,} dev examples, a random sample of {len(examples):,} is used.")
    return examples
