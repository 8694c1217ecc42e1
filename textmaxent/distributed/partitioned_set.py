"""Training data in partitions, which `train` uses as it does a training set in memory.

Tokens are kept, on disk if need be, and the matrix is made from them when it is first asked for. If it fits
in this process with the solver that needs it whole, that one is used, since it is many times as fast.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.keys import Floats, Index, Keys, running_total
from textmaxent.base.machine import readable_size
from textmaxent.distributed.blocks import MatrixPartition, PartitionSums
from textmaxent.distributed.budget import COSTS, WORKING_BYTES, Job, pairs_a_predicate
from textmaxent.distributed.engine import Engine, Partitions, total
from textmaxent.distributed.tokens import TokenPartition
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.labels import Label
from textmaxent.sequence.spans import Scheme
from textmaxent.solvers.problem import BinaryMatrix, ByPair, Prior, Problem, Solution, Watcher
from textmaxent.solvers.summed import solve_summed
from textmaxent.templates.schema import Training
from textmaxent.training.batches import Batch
from textmaxent.training.training_set import HeldOut, LengthScaling, TrainingSet, too_many_weights

_SAMPLED_EVENTS = 2000

_SummedProblem = tuple[PartitionSums, Prior, int, int]


@dataclass(frozen=True, eq=False)
class PartitionedSet:
    extractor: FeatureExtractor
    labels: tuple[Label, ...]
    multi_label: bool
    scheme: Scheme | None
    held_out: HeldOut | None
    n_examples: int
    counts: NDArray[np.int64]
    """What `uses` gives."""
    is_private: NDArray[np.bool_]
    tokens: Partitions
    kept_tokens: Partitions
    """The same, without what is held out."""
    aside: Sequence[Batch]
    """What is held out, as it is trained on."""
    engine: Engine
    settings: Training
    solver_room: int
    """In this process, before any fit, since a solver's cost counts the model of the one before."""

    @property
    def n_events(self) -> int:
        return self._totals[0]

    @cached_property
    def matrix(self) -> BinaryMatrix:
        """A sample."""
        stride = max(self.n_events // _SAMPLED_EVENTS, 1)
        rows = [row for found in self._blocks.ask(MatrixPartition.sampled_rows, stride) for row in found]
        return BinaryMatrix(running_total(list(map(len, rows))), np.concatenate(rows), len(self.counts))

    def totals(self) -> tuple[Floats, float]:
        return self._totals[1:]

    def label_sizes(self) -> NDArray[np.int64]:
        return total(self._blocks.ask(MatrixPartition.total, _label_sizes))[0]

    def uses(self) -> NDArray[np.int64]:
        return self.counts

    def pair_counts(self, class_weights: Floats, label: int | None = None) -> ByPair:
        return total(self._blocks.ask(MatrixPartition.pair_counts, class_weights, label))[0]

    def restricted(self, kept: NDArray[np.bool_]) -> "PartitionedSet":
        extractor = self.extractor.having(vocabulary=Index.of(self.extractor.vocabulary.keys[kept]))
        return replace(self, extractor=extractor, counts=self.counts[kept], is_private=self.is_private[kept])

    def without_held_out(self, min_count: int, min_pair_count: int) -> "PartitionedSet":
        assert self.held_out is not None
        counts, n_examples = self.counts.copy(), self.n_examples
        for batch in self.aside:
            np.subtract.at(counts, self.extractor.transform(batch.keys(self.extractor)).indices, 1)
            n_examples -= batch.table.n_examples
        part = replace(self, counts=counts, n_examples=n_examples, tokens=self.kept_tokens)
        part = replace(part, extractor=self.extractor.having(states=self.held_out.states))
        plan, vocabulary = self.extractor.plan, self.extractor.vocabulary
        return part.restricted(plan.is_frequent(vocabulary.keys, counts, min_count, min_pair_count))

    def check_memory(self, settings: Training) -> None:
        """The events can go to disk, but the weights cannot. Blocks leave room for them."""
        if self._fits_here:
            return
        for place, bytes_a_weight, spare in self._places:
            if (needed := self._job.summed_bytes(bytes_a_weight, fewest=True)) > spare:
                if self.engine.is_local:
                    needed = int(min(needed, self._job.gathered_bytes()))
                shortage = f"and {place} has {readable_size(max(spare, 0))} to spare under its memory limit"
                raise too_many_weights(self, needed, shortage, settings)

    def problem(
        self, prior: Prior, class_weights: Floats, scaling: LengthScaling | None, label: int | None = None
    ) -> Problem | _SummedProblem:
        if self._fits_here:
            return self._gathered.problem(prior, class_weights, scaling, label)
        for_groups = Prior(pairs=prior.pairs if self.settings.solver == "iis-classic" else None)
        partitions = self._blocks.map(MatrixPartition.problem, for_groups, class_weights, scaling, label)
        return PartitionSums(partitions), prior, len(self.counts), len(class_weights)

    def solve(
        self, problem: Problem | _SummedProblem, settings: Training, start: ByPair | None, watch: Watcher
    ) -> Solution:
        if isinstance(problem, Problem):
            return self._gathered.solve(problem, settings, start, watch)
        return solve_summed(
            *problem,
            settings.solver,
            tol=settings.tol,
            max_iter=settings.max_iter,
            start=start,
            watch=watch,
            most_pairs=self._most_pairs if self._job.sparse and not self.multi_label else None,
        )

    def names(self, keys: Keys) -> list[str]:
        return reduce(
            lambda known, more: [name or other for name, other in zip(known, more, strict=True)],
            self.tokens.ask(TokenPartition.names, self.extractor, keys),
        )

    def word_tags(self) -> NDArray[np.uint8]:
        return reduce(np.bitwise_or, self.tokens.ask(TokenPartition.word_tags, self.extractor, self.labels))

    @cached_property
    def _blocks(self) -> Partitions:
        costs = COSTS[self.settings.solver]
        if self._fits_here:
            reserved = self._job.event_bytes()
        else:
            reserved = self._job.summed_bytes(costs.driver if self.engine.is_local else costs.worker)
        blocks = self.tokens.map(MatrixPartition.of, self.extractor, self.labels, reserved)
        return blocks.map(MatrixPartition.gathered) if self._fits_here else blocks

    @cached_property
    def _totals(self) -> tuple[int, Floats, float]:
        return total(self._blocks.ask(MatrixPartition.total, _totals))

    @cached_property
    def _job(self) -> Job:
        counts, n_labels = self.counts, len(self.labels)
        sizes = (int(counts.max()), int(counts.sum()), len(counts), n_labels)  # Every event has the bias.
        return Job(self.settings, *sizes, self.multi_label, pairs_a_predicate(counts, n_labels))

    @cached_property
    def _fits_here(self) -> bool:
        return self.engine.is_local and self._job.gathered_bytes() <= self.solver_room

    @cached_property
    def _gathered(self) -> TrainingSet:
        return next(next(self._blocks.ask(iter)))

    @cached_property
    def _places(self) -> list[tuple[str, int, int]]:
        """Each kind of process, with its bytes for a weight and those it has to spare before training."""
        costs, limit = COSTS[self.settings.solver], self.engine.memory_limit
        places = [("this process", costs.driver, self.solver_room)]
        if limit is not None and not self.engine.is_local:
            places.append(("each worker", costs.worker, limit))
        return places

    @property
    def _most_pairs(self) -> int:
        """Blocks may take 45% of what the expected pairs leave."""
        return min(
            self._job.n_weights() + (left // 2 if left > 0 else left) // bytes_a_weight
            for _, bytes_a_weight, spare in self._places
            for left in [spare - self._job.summed_bytes(bytes_a_weight) - WORKING_BYTES // 2]
        )


def _totals(data: TrainingSet) -> tuple[Any, ...]:
    return data.n_events, *data.totals()


def _label_sizes(data: TrainingSet) -> tuple[Any, ...]:
    return (data.label_sizes(),)
