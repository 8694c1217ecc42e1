"""A partition's rows of the matrix, in blocks, and the passes that its holder makes over them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.keys import Floats
from textmaxent.distributed.budget import map_batches, room
from textmaxent.distributed.engine import Partitions, total
from textmaxent.distributed.store import Store
from textmaxent.distributed.tokens import TokenPartition
from textmaxent.features.extractor import FeatureExtractor, stacked
from textmaxent.model.labels import Label
from textmaxent.solvers.iis_classic import GroupedEventSums
from textmaxent.solvers.iis_summed import add_slopes
from textmaxent.solvers.pairs import count_pairs
from textmaxent.solvers.problem import BinaryMatrix, Prior, Problem, Weights
from textmaxent.solvers.scaling import Groups
from textmaxent.training.batches import Batch
from textmaxent.training.training_set import LengthScaling, TrainingSet

# A float32 sum stops growing at about 16 million times its terms, so it is begun afresh well before.
_EVENTS_A_SUM = 2_000_000

_Block = tuple[BinaryMatrix, NDArray[Any], Floats]
_Answers = tuple[NDArray[np.int32], Floats, Floats]


@dataclass(frozen=True, eq=False)
class MatrixPartition:
    """Each block is a training set in memory, and each answer the sum of theirs."""

    extractor: FeatureExtractor
    labels: tuple[Label, ...]
    memory_limit: int | None
    reserved: int
    """The memory that training will need beside the events."""
    store: Store[_Block]

    @staticmethod
    def of(
        tokens: TokenPartition, extractor: FeatureExtractor, labels: tuple[Label, ...], reserved: int
    ) -> "MatrixPartition":
        def block(batch: Batch) -> _Block:
            matrix = extractor.transform(batch.keys(extractor))
            # A copy, because a view would keep its batch mapped.
            return matrix, batch.targets(labels), batch.weights.copy()

        blocks = map_batches(block, tokens, tokens.memory_limit, reserved)
        store = Store(room(tokens.memory_limit, 0.4, reserved), blocks)
        return MatrixPartition(extractor, labels, tokens.memory_limit, reserved, store)

    def __iter__(self) -> Iterator[TrainingSet]:
        return (TrainingSet(self.extractor, self.labels, block[1].ndim == 2, *block) for block in self.store)

    def total(self, ask: Callable[[TrainingSet], tuple[Any, ...]]) -> tuple[Any, ...]:
        """Empty if it has no block."""
        return total(map(ask, self))

    def pair_counts(self, class_weights: Floats, label: int | None) -> tuple[Any, ...]:
        return self.total(lambda data: (data.pair_counts(class_weights, label),))

    def sampled_rows(self, stride: int) -> list[NDArray[np.int32]]:
        rows, seen = [], 0
        for events, _, _ in self.store:
            for event in range(-seen % stride, len(events), stride):
                rows.append(events.indices[events.indptr[event] : events.indptr[event + 1]].copy())
            seen += len(events)
        return rows

    def problem(
        self, prior: Prior, class_weights: Floats, scaling: LengthScaling | None, label: int | None
    ) -> "ProblemPartition":
        def answers(data: TrainingSet) -> _Answers:
            problem, ones = data.problem(prior, class_weights, scaling, label), np.ones(data.n_events)
            weights, scales = problem.event_weights, problem.event_scales
            # A copy, because a view would keep its block mapped.
            return (
                problem.labels.copy(),
                ones if weights is None else weights,
                ones if scales is None else scales,
            )

        store = Store(room(self.memory_limit, 0.05, self.reserved), map(answers, self))
        shape = (len(self.extractor.vocabulary.keys), len(class_weights))
        return ProblemPartition(self.store, store, shape, prior.pairs)


@dataclass(frozen=True, eq=False)
class ProblemPartition:
    """Events with the answer, the weight and the scale that one problem gives each."""

    blocks: Store[_Block]
    answers: Store[_Answers]
    shape: tuple[int, int]
    pairs: NDArray[np.bool_] | None

    def __iter__(self) -> Iterator[tuple[BinaryMatrix, NDArray[np.int32], Floats, Floats]]:
        return ((block[0], *answers) for block, answers in zip(self.blocks, self.answers, strict=True))

    def observed(self) -> tuple[Floats]:
        counts = np.zeros(self.shape)
        for events, labels, weights, scales in self:
            found = count_pairs(events, labels, self.shape[1], weights * scales).tocoo()
            counts[found.coords] += found.data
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
        """All the partition's events in memory, so that equal values of f# share a group."""
        blocks, *columns = zip(*self, strict=True)
        labels, weights, scales = map(np.concatenate, columns)
        return GroupedEventSums(
            Problem(stacked(blocks), labels, self.shape[1], Prior(pairs=self.pairs), weights, scales)
        )


class PartitionSums:
    """Each method is one round: weights go out, and summed counts come back."""

    def __init__(self, partitions: Partitions) -> None:
        self._partitions = partitions

    def observed(self) -> Floats:
        return self._observed

    @cached_property
    def _observed(self) -> Floats:
        return total(self._partitions.ask(ProblemPartition.observed))[0]

    def largest_size(self) -> float:
        return float(max(self._partitions.ask(ProblemPartition.largest_size)))

    def loss_and_slopes(self, weights: Weights) -> tuple[float, Weights, Weights]:
        return total(self._partitions.ask(ProblemPartition.loss_and_slopes, weights, True))

    def loss_and_expected(self, weights: Weights) -> tuple[float, Floats]:
        loss, slopes, _ = total(self._partitions.ask(ProblemPartition.loss_and_slopes, weights, False))
        slopes += self._observed
        return loss, slopes

    def loss_and_groups(self, weights: Weights) -> tuple[float, list[Groups]]:
        losses, blocks = zip(*self._partitions.ask(ProblemPartition.loss_and_groups, weights), strict=True)
        return sum(losses), [_joined(alike) for alike in zip(*filter(None, blocks), strict=True)]


def _joined(blocks: tuple[Groups, ...]) -> Groups:
    predicates = np.concatenate([block.predicates for block in blocks])
    order = np.argsort(predicates, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    masses, done = np.empty((len(order), blocks[0].masses.shape[1])), 0
    for block in blocks:
        masses[places[done : done + len(block.masses)]] = block.masses
        done += len(block.masses)
    sizes = np.concatenate([block.sizes for block in blocks])
    return Groups(blocks[0].first_label, predicates[order], sizes[order], masses)
