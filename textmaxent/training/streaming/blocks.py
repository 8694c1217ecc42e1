"""A partition's rows of the matrix, in blocks, and the sums that a solver needs from them.

The classes named `…Partition` run where the partition is kept. Those named `…Sums` run beside the solver, and
add up the partitions' answers. The solvers' protocols say what each sum is.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.sparse import BinaryMatrix, ByPair, as_dense
from textmaxent.features.extractor import FeatureExtractor, stacked
from textmaxent.model.labels import Label
from textmaxent.solvers.objective import count_pairs
from textmaxent.solvers.problem import Prior, Problem, Weights
from textmaxent.solvers.simultaneous.iis_classic import GroupedEventSums
from textmaxent.solvers.simultaneous.pair_sums import (
    Events,
    Pairs,
    add_columns,
    add_scaled_masses,
    add_slopes,
    expected_elsewhere,
)
from textmaxent.solvers.simultaneous.scaling import Groups
from textmaxent.training.batches import Batch, Targets
from textmaxent.training.pruning import every_nth_row
from textmaxent.training.streaming.budget import map_batches, room
from textmaxent.training.streaming.engine import Partitions, add_up, add_up_sparse
from textmaxent.training.streaming.store import Store
from textmaxent.training.streaming.tokens import TokenPartition
from textmaxent.training.training_data import ProblemSpec
from textmaxent.training.training_set import TrainingSet

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A float32 sum stops growing at about 16 million times its terms, so a new one is begun well before that.
_EVENTS_PER_SUM = 2_000_000
# Events are numbered from the partition's number times this, so that no two have the same number.
_MAX_EVENTS_PER_PARTITION = 1 << 40
# The shares of the spare memory that the blocks and a problem's answers may take. The rest go to disk.
_SHARE_FOR_BLOCKS, _SHARE_FOR_ANSWERS = 0.4, 0.05

_Block = tuple[BinaryMatrix, Targets, Floats]
"""The matrix, the targets and the weights of one batch's events."""
_Answers = tuple[NDArray[np.int32], Floats, Floats]
"""The class, the weight and the scale of each event of a block, in one problem."""


@dataclass(frozen=True, eq=False)
class MatrixPartition:
    """A partition's blocks. Iterating over it yields each as a small `TrainingSet`."""

    number: int
    extractor: FeatureExtractor
    labels: tuple[Label, ...]
    memory_limit: int | None
    reserved: int
    """The memory that the fit will need besides the events."""
    store: Store[_Block]

    @staticmethod
    def of(
        tokens: TokenPartition, extractor: FeatureExtractor, labels: tuple[Label, ...], reserved: int
    ) -> "MatrixPartition":
        def make_block(batch: Batch) -> _Block:
            matrix = extractor.transform(batch.keys(extractor))
            # The weights are copied, because a view would keep its batch mapped into memory.
            return matrix, batch.targets(labels), batch.weights.copy()

        blocks = map_batches(make_block, tokens, tokens.memory_limit, reserved)
        store = Store(room(tokens.memory_limit, _SHARE_FOR_BLOCKS, reserved), blocks)
        return MatrixPartition(tokens.number, extractor, labels, tokens.memory_limit, reserved, store)

    def __iter__(self) -> Iterator[TrainingSet]:
        return (TrainingSet(self.extractor, self.labels, *block) for block in self.store)

    def pair_counts(self, class_weights: Floats, label: int | None) -> "csr_array":
        shape = (len(self.extractor.vocabulary.keys), len(class_weights))
        return add_up_sparse((block.pair_counts(class_weights, label) for block in self), shape)

    def as_one_block(self) -> "MatrixPartition":
        """Join all the blocks in memory."""
        matrices, targets, weights = zip(*self.store, strict=True)
        block = (stacked(matrices), np.concatenate(targets), np.concatenate(weights))
        return replace(self, store=Store(math.inf, [block]))

    def sample_rows(self, stride: int) -> list[NDArray[np.int32]]:
        """Return the predicates of one event in every `stride`."""
        rows, n_seen = [], 0
        for matrix, _, _ in self.store:
            rows += every_nth_row(matrix, stride, -n_seen % stride)
            n_seen += len(matrix)
        return rows

    def problem(self, spec: ProblemSpec) -> "ProblemPartition":
        def find_answers(block: TrainingSet) -> _Answers:
            problem, ones = block.problem(spec), np.ones(block.n_events)
            weights, scales = problem.event_weights, problem.event_scales
            return (
                problem.labels.copy(),  # A view would keep its block mapped into memory.
                ones if weights is None else weights,
                ones if scales is None else scales,
            )

        answers = Store(room(self.memory_limit, _SHARE_FOR_ANSWERS, self.reserved), map(find_answers, self))
        shape = (len(self.extractor.vocabulary.keys), len(spec.class_weights))
        return ProblemPartition(self.number, self.store, answers, shape, spec.prior.pairs)


@dataclass(frozen=True, eq=False)
class ProblemPartition:
    """A partition's events, with the class, the weight and the scale that one problem gives each."""

    number: int
    blocks: Store[_Block]
    answers: Store[_Answers]
    shape: tuple[int, int]
    pairs: ByPair | None
    """The pairs that may have a weight. They are sent only for classic IIS."""

    def __iter__(self) -> Iterator[Events]:
        for block, answers in zip(self.blocks, self.answers, strict=True):
            indptr, predicates = block[0].arrays()
            yield Events(indptr, predicates, *answers)

    def seen(self) -> "csr_array":
        counts = (
            count_pairs(block[0], labels, self.shape[1], weights * scales)
            for block, (labels, weights, scales) in zip(self.blocks, self.answers, strict=True)
        )
        return add_up_sparse(counts, self.shape)

    def columns(self) -> NDArray[np.uint64]:
        sums, first_event = np.zeros((3, self.shape[0]), np.uint64), self.number * _MAX_EVENTS_PER_PARTITION
        for events in self:
            add_columns(events, first_event, sums)
            first_event += len(events.labels)
        return sums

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
            if n_recent > _EVENTS_PER_SUM and weights.dtype == np.float32:
                earlier = recent.copy() if earlier is None else np.add(earlier, recent, out=earlier)
                recent.fill(0)
                n_recent = 0
            loss += add_slopes(events, self.pairs, weights, recent)
            n_recent += len(events.labels)
        return loss, recent if earlier is None else np.add(earlier, recent, out=earlier)

    def scaled_masses(self, weights: Weights, steps: Weights) -> Floats:
        sums = np.zeros((2, len(weights)))
        for events in self.events:
            add_scaled_masses(events, self.pairs, weights, steps, sums)
        return sums

    def expected_elsewhere(self, weights: Weights, floors: Floats) -> "csr_array":
        parts = (
            part for events in self.events for part in expected_elsewhere(events, self.pairs, weights, floors)
        )
        return add_up_sparse(parts, (len(self.pairs.indptr) - 1, self.pairs.n_labels))


@dataclass(frozen=True, eq=False)
class PairPartitionSums:
    """Sums over the pairs that have a weight. In each method, the weights go out and the sums come back."""

    partitions: Partitions[PairPartition]

    def loss_and_slopes(self, weights: Weights, with_moments: bool) -> tuple[float, Weights]:
        answers = self.partitions.ask(PairPartition.loss_and_slopes, weights, with_moments)
        loss, slopes = next(answers)
        for more_loss, more_slopes in answers:  # One answer at a time, since each is as large as the weights.
            loss += more_loss
            slopes += more_slopes
        return loss, slopes

    def scaled_masses(self, weights: Weights, steps: Weights) -> Floats:
        return add_up(self.partitions.ask(PairPartition.scaled_masses, weights, steps))

    def expected_elsewhere(self, weights: Weights, floors: Floats) -> "csr_array":
        return add_up(self.partitions.ask(PairPartition.expected_elsewhere, weights, floors))


class PartitionSums:
    """Sums over all F × L pairs."""

    def __init__(self, partitions: Partitions[ProblemPartition]) -> None:
        self._partitions = partitions

    def columns(self) -> NDArray[np.uint64]:
        return add_up(self._partitions.ask(ProblemPartition.columns))

    def seen(self) -> "csr_array":
        return add_up(self._partitions.ask(ProblemPartition.seen))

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
        return sum(losses), [_join_groups(alike) for alike in zip(*filter(None, blocks), strict=True)]


def _join_groups(blocks: tuple[Groups, ...]) -> Groups:
    """Join the partitions' groups for the same labels, in order of predicate."""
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
