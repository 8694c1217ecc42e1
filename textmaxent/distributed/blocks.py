"""A partition's rows of the matrix, in blocks, and the passes that its holder makes over them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.keys import Floats
from textmaxent.distributed.budget import map_batches, room
from textmaxent.distributed.engine import Partitions, sparse_total, total
from textmaxent.distributed.store import Store
from textmaxent.distributed.tokens import TokenPartition
from textmaxent.features.extractor import FeatureExtractor, stacked
from textmaxent.model.labels import Label
from textmaxent.solvers.iis_classic import GroupedEventSums
from textmaxent.solvers.pair_sums import (
    Events,
    Pairs,
    add_columns,
    add_scaled_masses,
    add_slopes,
    expected_elsewhere,
)
from textmaxent.solvers.pairs import as_dense, count_pairs
from textmaxent.solvers.problem import BinaryMatrix, ByPair, Prior, Problem, Weights
from textmaxent.solvers.scaling import Groups
from textmaxent.training.batches import Batch
from textmaxent.training.training_set import LengthScaling, TrainingSet

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A float32 sum stops growing at about 16 million times its terms, so it is begun afresh well before.
_EVENTS_A_SUM = 2_000_000
_MOST_EVENTS_A_PARTITION = 1 << 40

_Block = tuple[BinaryMatrix, NDArray[Any], Floats]
_Answers = tuple[NDArray[np.int32], Floats, Floats]


@dataclass(frozen=True, eq=False)
class MatrixPartition:
    """Each block is a training set in memory, and each answer the sum of theirs."""

    number: int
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
        return MatrixPartition(tokens.number, extractor, labels, tokens.memory_limit, reserved, store)

    def __iter__(self) -> Iterator[TrainingSet]:
        return (TrainingSet(self.extractor, self.labels, block[1].ndim == 2, *block) for block in self.store)

    def total(self, ask: Callable[[TrainingSet], tuple[Any, ...]]) -> tuple[Any, ...]:
        """Empty if it has no block."""
        return total(map(ask, self))

    def pair_counts(self, class_weights: Floats, label: int | None) -> tuple[Any, ...]:
        return sparse_total(data.pair_counts(class_weights, label) for data in self)

    def gathered(self) -> "MatrixPartition":
        """With all its blocks as one, in memory."""
        matrices, targets, weights = zip(*self.store, strict=True)
        block = (stacked(matrices), np.concatenate(targets), np.concatenate(weights))
        return replace(self, store=Store(math.inf, [block]))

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
        return ProblemPartition(self.number, self.store, store, shape, prior.pairs)


@dataclass(frozen=True, eq=False)
class ProblemPartition:
    """Events with the answer, the weight and the scale that one problem gives each."""

    number: int
    blocks: Store[_Block]
    answers: Store[_Answers]
    shape: tuple[int, int]
    pairs: ByPair | None
    """Only classic IIS is sent them."""

    def __iter__(self) -> Iterator[Events]:
        for block, answers in zip(self.blocks, self.answers, strict=True):
            indptr, predicates = block[0].arrays()
            yield Events(indptr, predicates, *answers)

    def seen(self) -> tuple["csr_array", ...]:
        return sparse_total(
            count_pairs(block[0], labels, self.shape[1], weights * scales)
            for block, (labels, weights, scales) in zip(self.blocks, self.answers, strict=True)
        )

    def columns(self) -> tuple[NDArray[np.uint64]]:
        sums, first_event = np.zeros((3, self.shape[0]), np.uint64), self.number * _MOST_EVENTS_A_PARTITION
        for events in self:
            add_columns(events, first_event, sums)
            first_event += len(events.labels)
        return (sums,)

    def loss_and_groups(self, weights: Weights) -> tuple[float, list[Groups]]:
        return self._grouped.loss_and_groups(weights) if len(self.blocks) else (0.0, [])

    @cached_property
    def _grouped(self) -> GroupedEventSums:
        """All the partition's events in memory, so that equal values of f# share a group."""
        labels, weights, scales = map(np.concatenate, zip(*self.answers, strict=True))
        matrix = stacked([block[0] for block in self.blocks])
        return GroupedEventSums(
            Problem(matrix, labels, self.shape[1], Prior(pairs=as_dense(self.pairs)), weights, scales)
        )


@dataclass(frozen=True, eq=False)
class PairPartition:
    """A problem's events, with the pairs that have a weight."""

    events: ProblemPartition
    pairs: Pairs

    def loss_and_slopes(self, weights: Weights, with_moments: bool) -> tuple[float, Weights]:
        recent, earlier = np.zeros((3 if with_moments else 1, len(weights)), weights.dtype), None
        loss, n_recent = 0.0, 0
        for events in self.events:
            if n_recent > _EVENTS_A_SUM and weights.dtype == np.float32:
                earlier = recent.copy() if earlier is None else np.add(earlier, recent, out=earlier)
                recent.fill(0)
                n_recent = 0
            loss += add_slopes(events, self.pairs, weights, recent)
            n_recent += len(events.labels)
        return loss, recent if earlier is None else np.add(earlier, recent, out=earlier)

    def scaled_masses(self, weights: Weights, steps: Weights) -> tuple[Floats]:
        sums = np.zeros((2, len(weights)))
        for events in self.events:
            add_scaled_masses(events, self.pairs, weights, steps, sums)
        return (sums,)

    def expected_elsewhere(self, weights: Weights, floors: Floats) -> tuple["csr_array", ...]:
        return sparse_total(
            part for events in self.events for part in expected_elsewhere(events, self.pairs, weights, floors)
        )


@dataclass(frozen=True, eq=False)
class PairPartitionSums:
    """Each method is one round: flat weights go out, and sums come back."""

    partitions: Partitions

    def loss_and_slopes(self, weights: Weights, with_moments: bool) -> tuple[float, Weights]:
        return total(self.partitions.ask(PairPartition.loss_and_slopes, weights, with_moments))

    def scaled_masses(self, weights: Weights, steps: Weights) -> Floats:
        return total(self.partitions.ask(PairPartition.scaled_masses, weights, steps))[0]

    def expected_elsewhere(self, weights: Weights, floors: Floats) -> "csr_array":
        return total(self.partitions.ask(PairPartition.expected_elsewhere, weights, floors))[0]


class PartitionSums:
    """The same, for all F predicates."""

    def __init__(self, partitions: Partitions) -> None:
        self._partitions = partitions

    def columns(self) -> NDArray[np.uint64]:
        return total(self._partitions.ask(ProblemPartition.columns))[0]

    def seen(self) -> "csr_array":
        return total(self._partitions.ask(ProblemPartition.seen))[0]

    def over(self, pairs: Pairs) -> PairPartitionSums:
        return PairPartitionSums(self._partitions.map(PairPartition, pairs))

    def observed(self) -> Floats:
        return self._observed

    @cached_property
    def _observed(self) -> Floats:
        return self.seen().toarray()

    @cached_property
    def _over_all(self) -> PairPartitionSums:
        n_predicates, n_labels = self._observed.shape
        return self.over(Pairs.whole(np.arange(n_predicates), n_labels))

    def loss_and_expected(self, weights: Weights) -> tuple[float, Floats]:
        loss, slopes = self._over_all.loss_and_slopes(weights.ravel(), False)
        return loss, slopes.reshape(weights.shape) + self._observed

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
