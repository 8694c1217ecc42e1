"""A piece of the corpus as integer events, and the passes that its holder makes over them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.keys import running_total
from textmaxent.features.extractor import Extractor
from textmaxent.maxent.objective import Floats
from textmaxent.maxent.problem import Events, Problem, Weights
from textmaxent.maxent.scaling import Groups
from textmaxent.maxent.solvers.iis_classic import GroupedEventSums
from textmaxent.maxent.solvers.iis_summed import add_slopes
from textmaxent.model.inventory import Inventory
from textmaxent.model.shards import Shard
from textmaxent.model.training_set import Posed, Question, TrainingSet, encode
from textmaxent.outofcore.budget import map_shards, room
from textmaxent.outofcore.store import Store
from textmaxent.outofcore.tokens import Tokens

# A float32 sum stops growing at about 16 million times its terms, so it is begun afresh well before.
_EVENTS_A_SUM = 2_000_000

_Block = tuple[Events, NDArray[Any], Floats]
_Answers = tuple[NDArray[np.int32], Floats, Floats]


@dataclass(frozen=True, eq=False)
class EncodedPiece:
    extractor: Extractor
    inventory: Inventory
    memory_limit: int | None
    reserved: int
    """The memory that training will need beside the events."""
    store: Store[_Block]

    @staticmethod
    def of(tokens: Tokens, inventory: Inventory, reserved: int) -> "EncodedPiece":
        def block(shard: Shard) -> _Block:
            data = encode(tokens.extractor, inventory, [shard])
            return data.events, data.targets, data.weights

        blocks = map_shards(block, tokens, tokens.memory_limit, reserved)
        store = Store(room(tokens.memory_limit, 0.4, reserved), blocks)
        return EncodedPiece(tokens.extractor, inventory, tokens.memory_limit, reserved, store)

    def __iter__(self) -> Iterator[TrainingSet]:
        return (TrainingSet(self.extractor, self.inventory, *block) for block in self.store)

    def totals(self) -> tuple[int, Floats, float]:
        n_events, by_label, whole = 0, np.zeros(len(self.inventory.labels)), 0.0
        for data in self:
            own, all_own = data.totals()
            n_events, by_label, whole = n_events + data.n_events, by_label + own, whole + all_own
        return n_events, by_label, whole

    def label_sizes(self) -> tuple[NDArray[np.int64]]:
        return (sum((data.label_sizes() for data in self), np.zeros(len(self.inventory.labels), np.int64)),)

    def uses(self) -> tuple[NDArray[np.int64]]:
        uses = np.zeros(len(self.inventory.index.keys), np.int64)
        for data in self:
            np.add.at(uses, data.events.indices, 1)
        return (uses,)

    def pair_counts(self, question: Question) -> tuple[Floats]:
        counts = np.zeros((len(self.inventory.index.keys), len(question.by_answer)))
        for data in self:
            _add_pairs(counts, data.events, *data.answers(question))
        return (counts,)

    def sampled_rows(self, stride: int) -> list[NDArray[np.int32]]:
        rows, seen = [], 0
        for events, _, _ in self.store:
            for event in range(-seen % stride, len(events), stride):
                rows.append(events.indices[events.indptr[event] : events.indptr[event + 1]].copy())
            seen += len(events)
        return rows

    def posed(self, posed: Posed) -> "PosedPiece":
        def answers(data: TrainingSet) -> _Answers:
            problem, ones = data.problem(posed), np.ones(data.n_events)
            weights, scales = problem.event_weights, problem.event_scales
            # A copy, because a view would keep its shard mapped.
            return (
                problem.labels.copy(),
                ones if weights is None else weights,
                ones if scales is None else scales,
            )

        if posed.lengths is not None:
            posed = replace(posed, lengths=(posed.lengths[0].astype(np.float32), posed.lengths[1]))
        store = Store(room(self.memory_limit, 0.05, self.reserved), map(answers, self))
        shape = (len(self.inventory.index.keys), len(posed.question.by_answer))
        return PosedPiece(self.store, store, shape, posed.pairs)


@dataclass(frozen=True, eq=False)
class PosedPiece:
    """Events with the answer, the weight and the scale that one problem gives each."""

    blocks: Store[_Block]
    answers: Store[_Answers]
    shape: tuple[int, int]
    pairs: NDArray[np.bool_] | None

    def __iter__(self) -> Iterator[tuple[Events, NDArray[np.int32], Floats, Floats]]:
        return ((block[0], *answers) for block, answers in zip(self.blocks, self.answers, strict=True))

    def observed(self) -> tuple[Floats]:
        counts = np.zeros(self.shape)
        for events, labels, weights, scales in self:
            _add_pairs(counts, events, labels, weights * scales)
        return (counts,)

    def largest_size(self) -> float:
        return max(
            ((np.diff(events.indptr) * scales).max(initial=0) for events, *_, scales in self), default=0
        )

    def loss_and_slopes(self, weights: Weights, with_spread: bool) -> tuple[float, Weights, Weights]:
        shapes = (self.shape, self.shape if with_spread else (0, self.shape[1]))
        recent = [np.zeros(shape, weights.dtype) for shape in shapes]
        earlier: list[Weights] = []
        loss, n_recent = 0.0, 0
        for events, labels, event_weights, scales in self:
            if n_recent > _EVENTS_A_SUM and weights.dtype == np.float32:
                earlier = earlier or [np.zeros_like(sums) for sums in recent]
                for whole, sums in zip(earlier, recent, strict=True):
                    whole += sums
                    sums.fill(0)
                n_recent = 0
            loss += add_slopes(
                events.indptr, events.indices, labels, event_weights, scales, weights, recent[0], recent[1]
            )
            n_recent += len(events)
        for whole, sums in zip(earlier, recent, strict=False):
            sums += whole
        return loss, recent[0], recent[1]

    def loss_and_groups(self, weights: Weights) -> tuple[float, list[Groups]]:
        return self._grouped.loss_and_groups(weights) if len(self.blocks) else (0.0, [])

    @cached_property
    def _grouped(self) -> GroupedEventSums:
        """All the piece's events in memory, so that equal values of f# share a group."""
        columns = zip(
            *((np.diff(events.indptr), events.indices, *rest) for events, *rest in self), strict=True
        )
        lengths, indices, labels, weights, scales = map(np.concatenate, columns)
        events = Events(running_total(lengths), indices, self.shape[0])
        return GroupedEventSums(
            Problem(
                events, labels, self.shape[1], pairs=self.pairs, event_weights=weights, event_scales=scales
            )
        )


def _add_pairs(counts: Floats, events: Events, labels: NDArray[np.int32], weights: Floats) -> None:
    lengths = np.diff(events.indptr)
    places = events.indices.astype(np.int64) * counts.shape[1] + np.repeat(labels, lengths)
    np.add.at(counts.reshape(-1), places, np.repeat(weights, lengths))
