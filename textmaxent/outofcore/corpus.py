"""A corpus in pieces, which the one training path uses as it does a corpus in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.keys import Index, running_total
from textmaxent.base.memory import readable_size
from textmaxent.decoding.scores import Floats
from textmaxent.features.counting import Counts
from textmaxent.features.extractor import Extractor
from textmaxent.maxent.problem import Events, Solution, Watcher, Weights
from textmaxent.model.bundle import Model
from textmaxent.model.column_values import add_tallies, closed_sets
from textmaxent.model.finishing import completed, pack_names, pruned
from textmaxent.model.fitting import Fit
from textmaxent.model.inventory import Inventory, choose_scheme, predicates_per_entry
from textmaxent.model.labels import Label
from textmaxent.model.shards import Shard
from textmaxent.model.training_set import Encoded, Posed, Question
from textmaxent.outofcore.budget import COSTS, model_bytes, spare_bytes
from textmaxent.outofcore.counting import frequent_predicates
from textmaxent.outofcore.engine import Engine, Pieces, total
from textmaxent.outofcore.passes import EncodedPiece
from textmaxent.outofcore.solving import solve_over
from textmaxent.outofcore.tokens import Contents, Tokens
from textmaxent.templates.schema import Training

_SAMPLED_EVENTS = 2000


@dataclass(frozen=True, eq=False)
class CorpusInPieces:
    extractor: Extractor
    engine: Engine
    tokens: Pieces
    contents: Contents
    solver: str
    memory_limit: int | None
    """That of this process."""

    def found_labels(self) -> tuple[list[Label], bool]:
        if len(self.contents.kinds) > 1:
            raise TextmaxentError(
                "Some labels are lists and some are not. For multi-label data, make all lists."
            )
        return list(self.contents.labels), True in self.contents.kinds

    def plus(self, shards: Sequence[Shard]) -> "CorpusInPieces":
        contents = reduce(Contents.plus, map(Contents.of, shards), self.contents)
        return replace(self, tokens=self.tokens.map(Tokens.plus, shards), contents=contents)

    def encode(self, labels: tuple[Label, ...], min_count: int) -> Encoded:
        words, transitions = zip(*self.tokens.ask(Tokens.count_words_and_transitions, labels), strict=True)
        vocabulary = Counts.total(words)
        del words
        keys = frequent_predicates(self.tokens, self.extractor.plan, vocabulary, min_count, self.memory_limit)
        scheme = (
            choose_scheme(labels, np.sum(transitions, axis=0))
            if self.extractor.layout.task == "tag"
            else None
        )
        values = closed_sets(add_tallies(self.tokens.ask(Tokens.tally_columns)))
        inventory = Inventory(labels, True in self.contents.kinds, vocabulary, Index.of(keys), scheme, values)
        self._check_memory(inventory)
        return self.encode_with(inventory)

    def encode_with(self, inventory: Inventory) -> "EventsInPieces":
        costs = COSTS[self.solver]
        reserved = _needed(costs.driver if self.engine.is_local else costs.worker, inventory)
        return EventsInPieces(self, inventory, self.tokens.map(EncodedPiece.of, inventory, reserved))

    def word_tags(self, inventory: Inventory) -> NDArray[np.uint8]:
        return reduce(np.bitwise_or, self.tokens.ask(Tokens.word_tags, inventory))

    def finish(self, fit: Fit, data: Encoded) -> Model:
        model = pruned(fit, data.events)
        names = reduce(
            lambda known, more: [name or other for name, other in zip(known, more, strict=True)],
            self.tokens.ask(Tokens.names, model.inventory, np.diff(model.weights.indptr) > 0),
        )
        model = replace(model, packed_names=pack_names(names))
        if model.record.settings.tag_dictionary:
            model = replace(model, word_tags=self.word_tags(model.inventory))
        return completed(model, self.contents.examples)

    def _check_memory(self, inventory: Inventory) -> None:
        """The events can go to disk, but the weights cannot."""
        costs, limit = COSTS[self.solver], self.engine.memory_limit
        places = [("this process", costs.driver, spare_bytes(self.memory_limit))]
        if limit is not None and not self.engine.is_local:
            places.append(("each worker", costs.worker, limit))
        for place, bytes_a_weight, spare in places:
            if (needed := _needed(bytes_a_weight, inventory)) > spare:
                sizes = predicates_per_entry(self.extractor.plan, inventory.index.keys)
                largest = max(sizes, key=sizes.__getitem__)
                raise TextmaxentError(
                    f"{sum(sizes.values()):,} predicates × {len(inventory.labels):,} labels need "
                    f"about {readable_size(needed)} in {place}, which has {readable_size(max(spare, 0))} to "
                    f"spare. The largest template is {largest!r}, with {sizes[largest]:,} predicates. Raise "
                    "min_count or the memory limit, or remove that template."
                )


def _needed(bytes_a_weight: int, inventory: Inventory) -> int:
    return model_bytes(bytes_a_weight, len(inventory.index.keys), len(inventory.labels))


@dataclass(frozen=True, eq=False)
class EventsInPieces:
    corpus: CorpusInPieces
    inventory: Inventory
    pieces: Pieces

    @property
    def extractor(self) -> Extractor:
        return self.corpus.extractor

    @cached_property
    def events(self) -> Events:
        """A sample."""
        stride = max(self.n_events // _SAMPLED_EVENTS, 1)
        rows = [row for found in self.pieces.ask(EncodedPiece.sampled_rows, stride) for row in found]
        return Events(
            running_total(list(map(len, rows))), np.concatenate(rows), len(self.inventory.index.keys)
        )

    @cached_property
    def _totals(self) -> tuple[int, Floats, float]:
        return total(self.pieces.ask(EncodedPiece.totals))

    @property
    def n_events(self) -> int:
        return self._totals[0]

    def totals(self) -> tuple[Floats, float]:
        return self._totals[1:]

    def label_sizes(self) -> NDArray[np.int64]:
        return total(self.pieces.ask(EncodedPiece.label_sizes))[0]

    def uses(self) -> NDArray[np.int64]:
        return total(self.pieces.ask(EncodedPiece.uses))[0]

    def pair_counts(self, question: Question) -> Floats:
        return total(self.pieces.ask(EncodedPiece.pair_counts, question))[0]

    def check_memory(self, solver: str) -> None:
        """The corpus has done so, before these events were made."""

    def solve(
        self, posed: Posed, settings: Training, start: Weights | None, watch: Watcher | None
    ) -> Solution:
        return solve_over(self.pieces, len(self.inventory.index.keys), posed, settings, start, watch)

    def restricted(self, kept: NDArray[np.bool_]) -> "EventsInPieces":
        return self.corpus.encode_with(
            replace(self.inventory, index=Index.of(self.inventory.index.keys[kept]))
        )
