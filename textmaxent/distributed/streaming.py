"""A stream of examples → training data in partitions, by the same steps as in memory.

Memory is bounded by counting the predicates in one pass and making the matrix in another.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from operator import add
from typing import Any

from textmaxent.base.errors import TextmaxentError, warn
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Index
from textmaxent.distributed.budget import (
    check_limit,
    check_sequences,
    check_solver,
    solver_room,
    splitting_within,
    vector_bytes,
)
from textmaxent.distributed.counting import frequent_predicates, shared_values
from textmaxent.distributed.dask_engine import DaskEngine
from textmaxent.distributed.engine import Engine, LocalEngine, Partitions
from textmaxent.distributed.intake import (
    HeldOutSample,
    Sample,
    checked,
    opening,
    sample_of,
    settled,
    shared_out,
)
from textmaxent.distributed.partitioned_set import PartitionedSet
from textmaxent.distributed.tokens import Contents, TokenPartition, read_share, tokenise
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.labels import is_label_list
from textmaxent.templates.schema import Training
from textmaxent.training.batches import (
    FEWEST_TO_SPLIT,
    Batch,
    choose_scheme,
    gold_sentences,
    make_batches,
    needs_held_out,
    training_labels,
)
from textmaxent.training.partial_tags import TagPairs, check_training_tags, tag_pairs
from textmaxent.training.preparing import DatasetReference
from textmaxent.training.privacy import Holders, min_pair_count, protected
from textmaxent.training.settings import check_against_labels
from textmaxent.training.training_set import HeldOut, warn_of_idle_entries


@dataclass(frozen=True)
class Stream:
    """Making one refuses whatever cannot be honoured, before any data is read or any cluster started."""

    extractor: FeatureExtractor
    settings: Training
    """Completed ones."""
    memory_limit: int | None
    """In bytes, for each process."""

    def __post_init__(self) -> None:
        check_solver(self.settings, has_limit=self.memory_limit is not None)
        if self.memory_limit is not None:
            check_limit(self.memory_limit, vector_bytes(self.extractor))

    def read(self, read: Callable[[], Examples]) -> Examples:
        """Examples that are read apart from the stream, such as test data, under the same checks."""
        with splitting_within(self._limit):
            examples = read()
        if len(examples):
            check_sequences(self.extractor, examples, self._limit)
        return examples

    def extract_features(
        self,
        batches: Iterable[Examples],
        reference: DatasetReference | None,
        dev: Iterable[Examples] | None,
        client: Any = None,
    ) -> PartitionedSet:
        """Workers open the `reference` themselves. Without either, `batches` is read here, once."""
        extractor, settings, limit = self.extractor, self.settings, self._limit
        engine: Engine = LocalEngine(limit) if client is None else DaskEngine(client, limit)
        with splitting_within(limit):
            dev_examples = None if dev is None else _dev_sample(dev)
            kept, contents, aside = self._tokenised(engine, batches, reference, has_dev=dev is not None)
        tokens = kept.map(TokenPartition.plus, aside)
        held = aside if dev_examples is None else self._batches(dev_examples)
        if not settings.keep_rare:
            public = Index.of(shared_values(tokens, extractor, limit))
            kept, tokens = (one.map(TokenPartition.protecting, public) for one in (kept, tokens))
            aside = [protected(extractor.plan, batch, public) for batch in aside]
        contents = reduce(Contents.plus, map(Contents.of, aside), contents)
        if len(contents.kinds) > 1:
            raise TextmaxentError(
                "Some labels are lists and some are not. For multi-label data, make all lists."
            )
        multi_label = True in contents.kinds
        labels = training_labels(contents.labels, multi_label)
        if extractor.layout.task == "tag":
            check_training_tags(labels, lambda: reduce(add, tokens.ask(_tag_pairs)), dev_examples)
        check_against_labels(settings, extractor.plan, labels, multi_label)

        without_held = extractor.fit_states(
            *kept.ask(TokenPartition.count_states), min_count=settings.min_count
        )
        counted = extractor.count_states(lambda: (batch.table for batch in aside))
        extractor = extractor.fit_states(without_held.states, counted)
        pair_count = min_pair_count(settings, contents.examples)
        keys, counts = frequent_predicates(tokens, extractor, settings.min_count, pair_count, limit)
        extractor = extractor.having(vocabulary=Index.of(keys))
        is_private = reduce(Holders.plus, tokens.ask(TokenPartition.holders, extractor)).is_private
        stays = ~(extractor.plan.joins_words(keys) & is_private & (pair_count > 1))
        extractor = extractor.having(vocabulary=Index.of(keys[stays]))
        warn_of_idle_entries(extractor)
        held_out = HeldOut.of(without_held, held, is_dev=dev is not None) if held or dev is not None else None
        scheme = None
        if extractor.layout.task == "tag":
            scheme = choose_scheme(labels, reduce(add, tokens.ask(TokenPartition.count_transitions, labels)))
        # A long text is extracted once more to name the predicates, and the model is in memory by then.
        reserved = max(tokens.ask(TokenPartition.oversized_bytes)) if limit and engine.is_local else 0
        return PartitionedSet(
            extractor,
            labels,
            multi_label,
            scheme,
            held_out,
            contents.examples,
            counts[stays],
            is_private[stays],
            tokens,
            kept,
            aside,
            engine,
            settings,
            solver_room(limit) - reserved,
        )

    def _tokenised(
        self,
        engine: Engine,
        batches: Iterable[Examples],
        reference: DatasetReference | None,
        *,
        has_dev: bool,
    ) -> tuple[Partitions, Contents, list[Batch]]:
        """The partitions with what they hold, and what is held out of them."""
        tokens, asides = self._read(engine, batches, reference, has_dev=has_dev)
        contents = Contents()
        doubts: dict[str, None] = {}
        for own, aside, found in tokens.ask(TokenPartition.report):
            contents, doubts = contents.plus(own), doubts | dict.fromkeys(found)
            asides += [aside] if aside else []
        for doubt in doubts:
            warn(doubt)
        if not asides:
            return tokens, contents, []
        held, released = settled(asides, contents.labels, self.settings)
        more = self._batches(released)
        contents = reduce(Contents.plus, map(Contents.of, more), contents)
        return tokens.map(TokenPartition.plus, more), contents, self._batches(held)

    def _batches(self, examples: Examples) -> list[Batch]:
        if not len(examples):
            return []
        check_sequences(self.extractor, examples, self._limit)
        return list(make_batches(self.extractor, examples))

    @property
    def _limit(self) -> int | None:
        """What an encoder's vectors leave of the memory limit."""
        return None if self.memory_limit is None else self.memory_limit - vector_bytes(self.extractor)

    def _read(
        self,
        engine: Engine,
        batches: Iterable[Examples],
        reference: DatasetReference | None,
        *,
        has_dev: bool,
    ) -> tuple[Partitions, list[HeldOutSample]]:
        """The partitions, and what this process set aside as it read them."""
        extractor, limit = self.extractor, engine.memory_limit
        reference = None if engine.is_local else reference
        # The start of the whole corpus decides, since one worker's files may be unlike the others.
        remaining = checked(extractor, batches if reference is None else reference.open(extractor).examples())
        first = opening(remaining, FEWEST_TO_SPLIT)
        labels = first.labels or ()
        holds_out = not has_dev and needs_held_out(extractor, self.settings, labels)
        if reference is not None and len(first) >= FEWEST_TO_SPLIT:
            task = (engine.n_partitions, reference, extractor, is_label_list(labels[0]), holds_out, limit)
            return engine.numbered().map(read_share, *task), []
        aside, everything = HeldOutSample(), chain([first], remaining)
        kept = aside.sift(everything) if holds_out else everything
        tokens = engine.dealt(shared_out(kept, engine.n_partitions)).map(tokenise, extractor, limit)
        return tokens, [aside] if holds_out else []


def _tag_pairs(partition: TokenPartition) -> TagPairs:
    return tag_pairs(tags for batch in partition for tags in gold_sentences([batch])[0])


def _dev_sample(batches: Iterable[Examples]) -> Examples:
    sample = Sample()
    examples = sample_of(batches, sample)
    if len(examples) < sample.offered:
        warn(f"Of the {sample.offered:,} dev examples, a random sample of {len(examples):,} is used.")
    return examples
