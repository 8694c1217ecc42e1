"""Training data in partitions, which `train` uses as it does a training set in memory.

Tokens are kept, on disk if need be, and the matrix is made from them when it is first asked for.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.keys import Floats, Index, Keys, running_total
from textmaxent.base.machine import readable_size
from textmaxent.distributed.blocks import MatrixPartition, PartitionSums
from textmaxent.distributed.budget import COSTS, model_bytes, spare_bytes
from textmaxent.distributed.engine import Engine, Partitions, total
from textmaxent.distributed.tokens import TokenPartition
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.labels import Label
from textmaxent.sequence.spans import Scheme
from textmaxent.solvers.problem import BinaryMatrix, ByPair, Prior, Solution, Watcher, Weights
from textmaxent.solvers.solve import solve_summed
from textmaxent.templates.schema import Training
from textmaxent.training.training_set import HeldOut, LengthScaling, TrainingSet, too_many_weights

_SAMPLED_EVENTS = 2000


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
    tokens: Partitions
    kept_tokens: Partitions
    """The same, without what is held out."""
    engine: Engine
    solver: str
    memory_limit: int | None
    """That of this process."""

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
        return replace(self, extractor=extractor, counts=self.counts[kept])

    def without_held_out(self, min_count: int) -> "PartitionedSet":
        assert self.held_out is not None
        counts, n_examples = self.counts.copy(), self.n_examples
        for batch, keys in zip(self.held_out.batches, self.held_out.keys, strict=True):
            if self.extractor.keys_depend_on_states:
                keys = batch.keys(self.extractor)
            np.subtract.at(counts, self.extractor.transform(keys).indices, 1)
            n_examples -= batch.table.n_examples
        part = replace(self, counts=counts, n_examples=n_examples, tokens=self.kept_tokens)
        part = replace(part, extractor=self.extractor.having(states=self.held_out.states))
        return part.restricted(
            self.extractor.plan.is_frequent(self.extractor.vocabulary.keys, counts, min_count)
        )

    def check_memory(self, solver: str) -> None:
        """The events can go to disk, but the weights cannot. Blocks leave room for them."""
        if "_blocks" in vars(self):
            return
        costs, limit = COSTS[solver], self.engine.memory_limit
        places = [("this process", costs.driver, spare_bytes(self.memory_limit))]
        if limit is not None and not self.engine.is_local:
            places.append(("each worker", costs.worker, limit))
        for place, bytes_a_weight, spare in places:
            if (needed := self._needed(bytes_a_weight)) > spare:
                shortage = f"and {place} has {readable_size(max(spare, 0))} to spare under its memory limit"
                raise too_many_weights(self, needed, shortage)

    def problem(
        self, prior: Prior, class_weights: Floats, scaling: LengthScaling | None, label: int | None = None
    ) -> tuple[PartitionSums, Prior, int, int]:
        partitions = self._blocks.map(
            MatrixPartition.problem, Prior(pairs=prior.pairs), class_weights, scaling, label
        )
        return PartitionSums(partitions), prior, len(self.counts), len(class_weights)

    def solve(
        self,
        problem: tuple[PartitionSums, Prior, int, int],
        settings: Training,
        start: Weights | None,
        watch: Watcher,
    ) -> Solution:
        return solve_summed(
            *problem, settings.solver, tol=settings.tol, max_iter=settings.max_iter, start=start, watch=watch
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
        costs = COSTS[self.solver]
        reserved = self._needed(costs.driver if self.engine.is_local else costs.worker)
        return self.tokens.map(MatrixPartition.of, self.extractor, self.labels, reserved)

    @cached_property
    def _totals(self) -> tuple[int, Floats, float]:
        return total(self._blocks.ask(MatrixPartition.total, _totals))

    def _needed(self, bytes_a_weight: int) -> int:
        return model_bytes(bytes_a_weight, len(self.counts), len(self.labels))


def _totals(data: TrainingSet) -> tuple[Any, ...]:
    return data.n_events, *data.totals()


def _label_sizes(data: TrainingSet) -> tuple[Any, ...]:
    return (data.label_sizes(),)
