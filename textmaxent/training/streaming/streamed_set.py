"""Training data in partitions. Each answer is the sum of the partitions' answers.

The matrix is built from the tokens when it is first needed. If all of it fits in this process together with
the in-memory solver, it is gathered here and that solver is used, since it is many times as fast. Otherwise a
solver reads the blocks of the matrix once in each iteration.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.keys import Index, Keys
from textmaxent.base.machine import readable_size
from textmaxent.base.sparse import BinaryMatrix, ByPair
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.solvers.problem import Prior, Solution, Watcher
from textmaxent.solvers.solve import solve_streamed
from textmaxent.templates.template import Training
from textmaxent.training.batches import Batch
from textmaxent.training.held_out import HeldOut
from textmaxent.training.memory import STREAMED_COSTS, WORKING_BYTES, FitSize, out_of_memory_error
from textmaxent.training.pruning import matrix_of_rows
from textmaxent.training.streaming.blocks import MatrixPartition, PartitionSums
from textmaxent.training.streaming.engine import Engine, Partitions, add_up
from textmaxent.training.streaming.tokens import TokenPartition, summarise
from textmaxent.training.training_data import DataSummary, ProblemSpec
from textmaxent.training.training_set import TrainingSet

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SAMPLED_EVENTS = 2000


class _Process(NamedTuple):
    """A kind of process that holds the weights."""

    name: str
    bytes_per_weight: int
    spare_bytes: int


@dataclass(frozen=True, eq=False)
class StreamedSet:
    """Training data on disk or on workers. `TrainingData` documents the methods."""

    extractor: FeatureExtractor
    summary: DataSummary
    held_out: HeldOut | None
    counts: NDArray[np.int64]
    """The number of events that have each predicate."""
    is_private: NDArray[np.bool_]
    tokens: Partitions[TokenPartition]
    kept_tokens: Partitions[TokenPartition]
    """`tokens` without the `held_batches`."""
    held_batches: Sequence[Batch]
    """The held-out examples in the form that the last fit trains on, with their private values marked."""
    engine: Engine
    settings: Training
    solver_room: int
    """This process's spare memory before any fit. A fit's estimate includes the model of the fit before."""

    def sample(self) -> BinaryMatrix:
        return self._sample

    def predicate_counts(self) -> NDArray[np.int64]:
        return self.counts

    def pair_counts(self, class_weights: Floats, label: int | None = None) -> "csr_array":
        return add_up(self._blocks.ask(MatrixPartition.pair_counts, class_weights, label))

    def restricted(self, kept: NDArray[np.bool_]) -> Self:
        extractor = self.extractor.with_fitted(vocabulary=Index.of(self.extractor.vocabulary.keys[kept]))
        return replace(self, extractor=extractor, counts=self.counts[kept], is_private=self.is_private[kept])

    def without_held_out(self) -> Self:
        assert self.held_out is not None
        counts = self.counts.copy()
        for batch in self.held_batches:
            np.subtract.at(counts, self.extractor.transform(batch.keys(self.extractor)).indices, 1)
        return replace(
            self,
            extractor=self.extractor.with_fitted(states=self.held_out.states),
            summary=summarise(self.kept_tokens, self.summary.labels, self.summary.scheme),
            counts=counts,
            tokens=self.kept_tokens,
        )

    def check_memory(self, settings: Training) -> None:
        """The events can go to disk, but the weights cannot."""
        if self._fits_here:
            return
        for name, bytes_per_weight, spare in self._processes:
            if (needed := self._size.streamed_bytes(bytes_per_weight, minimal=True)) > spare:
                if self.engine.is_local:
                    needed = int(min(needed, self._size.gathered_bytes()))
                available = f"{name} has {readable_size(max(spare, 0))} to spare under its memory limit"
                raise out_of_memory_error(self.extractor, self._size, needed, available)

    def solve(self, spec: ProblemSpec, settings: Training, start: ByPair | None, watch: Watcher) -> Solution:
        if self._fits_here:
            return self._gathered.solve(spec, settings, start, watch)
        # The prior stays here. Only classic IIS needs any of it on the workers: which pairs exist.
        sent = replace(
            spec, prior=Prior(pairs=spec.prior.pairs if settings.solver == "iis-classic" else None)
        )
        return solve_streamed(
            PartitionSums(self._blocks.map(MatrixPartition.problem, sent)),
            spec.prior,
            settings.solver,
            tol=settings.tol,
            max_iter=settings.max_iter,
            start=start,
            watch=watch,
            max_pairs=self._max_pairs() if self._size.is_sparse and not self.summary.multi_label else None,
        )

    def name_predicates(self, keys: Keys) -> tuple[list[str], NDArray[np.bool_]]:
        names = [""] * len(keys)
        for found in self.tokens.ask(TokenPartition.name_predicates, self.extractor, keys):
            names = [name or other for name, other in zip(names, found, strict=True)]
        return names, self.is_private

    def word_tags(self) -> NDArray[np.uint8]:
        parts = self.tokens.ask(TokenPartition.word_tags, self.extractor, self.summary.labels)
        return reduce(np.bitwise_or, parts)

    @cached_property
    def _size(self) -> FitSize:
        summary = self.summary
        return FitSize.of(
            self.settings, summary.n_events, self.counts, len(summary.labels), summary.multi_label
        )

    @cached_property
    def _fits_here(self) -> bool:
        """Whether the whole matrix and the in-memory solver fit in this process."""
        return self.engine.is_local and self._size.gathered_bytes() <= self.solver_room

    @cached_property
    def _blocks(self) -> Partitions[MatrixPartition]:
        """The matrix. Blocks go to disk rather than take the memory that the fit will need."""
        if self._fits_here:
            reserved = self._size.matrix_bytes()  # Gathering the blocks copies them.
        else:
            costs = STREAMED_COSTS[self.settings.solver]
            reserved = self._size.streamed_bytes(costs.driver if self.engine.is_local else costs.worker)
        blocks = self.tokens.map(MatrixPartition.of, self.extractor, self.summary.labels, reserved)
        return blocks.map(MatrixPartition.as_one_block) if self._fits_here else blocks

    @cached_property
    def _gathered(self) -> TrainingSet:
        ((whole,),) = self._blocks.ask(MatrixPartition.__iter__)
        return whole

    @cached_property
    def _sample(self) -> BinaryMatrix:
        stride = max(self.summary.n_events // _SAMPLED_EVENTS, 1)
        rows = [row for found in self._blocks.ask(MatrixPartition.sample_rows, stride) for row in found]
        return matrix_of_rows(rows, len(self.counts))

    @cached_property
    def _processes(self) -> list[_Process]:
        costs, limit = STREAMED_COSTS[self.settings.solver], self.engine.memory_limit
        processes = [_Process("this process", costs.driver, self.solver_room)]
        if limit is not None and not self.engine.is_local:
            processes.append(_Process("each worker", costs.worker, limit))
        return processes

    def _max_pairs(self) -> int:
        """Return how many pairs a sparse fit has room for, in the process that has room for the fewest."""

        def room_for_pairs(process: _Process) -> int:
            left = (
                process.spare_bytes - self._size.streamed_bytes(process.bytes_per_weight) - WORKING_BYTES // 2
            )
            # Further pairs get half of what the expected ones leave, since the blocks may take the rest.
            return self._size.n_weights() + (left // 2 if left > 0 else left) // process.bytes_per_weight

        return min(map(room_for_pairs, self._processes))
