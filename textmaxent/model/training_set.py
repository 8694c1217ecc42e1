"""Shards × inventory → the events that a solver is given."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.keys import Index, running_total
from textmaxent.base.threads import map_threads
from textmaxent.decoding.scores import Floats
from textmaxent.features.extractor import Extractor
from textmaxent.features.firing import known_only
from textmaxent.maxent.priors import event_masses, length_scales, pair_counts
from textmaxent.maxent.problem import Events, Problem, Solution, Watcher, Weights
from textmaxent.maxent.solve import solve
from textmaxent.model.inventory import Inventory
from textmaxent.model.posing import check_memory, label_totals, training_bytes
from textmaxent.model.shards import Shard
from textmaxent.templates.schema import Training


@dataclass(frozen=True, eq=False)
class Question:
    """What one run of a solver predicts: the label or, for multi-label data, whether one label applies."""

    by_answer: Floats
    """The class weight of each answer."""
    label: int | None = None


@dataclass(frozen=True, eq=False)
class Posed:
    """All of a `Problem` that does not grow with the events."""

    question: Question
    variances: Floats | None
    pairs: NDArray[np.bool_] | None
    mean: Weights | None
    lengths: tuple[Floats, float] | None
    """With length scaling, the variances that measure an event's length and their reference mass."""


class Encoded(Protocol):
    """All that fitting asks of the events. Each answer is a sum over them, so they may be anywhere."""

    @property
    def extractor(self) -> Extractor: ...

    @property
    def inventory(self) -> Inventory: ...

    @property
    def events(self) -> Events:
        """All of them, or a sample."""

    @property
    def n_events(self) -> int: ...

    def totals(self) -> tuple[Floats, float]:
        """The summed example weights of each label, and of all events."""

    def label_sizes(self) -> NDArray[np.int64]:
        """The number of events of each single label."""

    def uses(self) -> NDArray[np.int64]:
        """The number of events that have each predicate."""

    def pair_counts(self, question: Question) -> Floats: ...

    def check_memory(self, solver: str) -> None: ...

    def solve(
        self, posed: Posed, settings: Training, start: Weights | None, watch: Watcher | None
    ) -> Solution: ...

    def restricted(self, kept: NDArray[np.bool_]) -> "Encoded": ...


@dataclass(frozen=True, eq=False)
class TrainingSet:
    extractor: Extractor
    inventory: Inventory
    events: Events
    targets: NDArray[Any]
    """As `Shard.targets` gives them."""
    weights: NDArray[np.float64]

    @property
    def n_events(self) -> int:
        return len(self.events)

    def totals(self) -> tuple[Floats, float]:
        if self.inventory.multi_label:
            return self.weights @ self.targets, float(self.weights.sum())
        return label_totals(self.targets, self.weights, len(self.inventory.labels)), float(self.weights.sum())

    def label_sizes(self) -> NDArray[np.int64]:
        return np.bincount(self.targets, minlength=len(self.inventory.labels))

    def uses(self) -> NDArray[np.int64]:
        return np.bincount(self.events.indices, minlength=self.events.n_predicates)

    def answers(self, question: Question) -> tuple[NDArray[np.int32], Floats]:
        """Each event's answer and weight."""
        answers = self.targets if question.label is None else self.targets[:, question.label].astype(np.int32)
        return answers, self.weights * question.by_answer[answers]

    def pair_counts(self, question: Question) -> Floats:
        answers, weights = self.answers(question)
        return pair_counts(self.events, answers, len(question.by_answer), weights)

    def check_memory(self, solver: str) -> None:
        sizes = (self.n_events, len(self.events.indices), self.events.n_predicates)
        needed = training_bytes(solver, *sizes, len(self.inventory.labels))
        check_memory(self.extractor.plan, self.inventory, needed)

    def problem(self, posed: Posed, l1: float = 0.0) -> Problem:
        answers, weights = self.answers(posed.question)
        scales = None
        if posed.lengths is not None:
            variances = posed.lengths[0].astype(np.float32, copy=False)
            masses = event_masses(self.events.indptr, self.events.indices, variances)
            scales = length_scales(masses, posed.lengths[1])
        return Problem(
            self.events,
            answers,
            len(posed.question.by_answer),
            variance=posed.variances,
            pairs=posed.pairs,
            mean=posed.mean,
            event_weights=None if (weights == 1).all() else weights,
            event_scales=scales,
            l1=l1,
        )

    def solve(
        self, posed: Posed, settings: Training, start: Weights | None, watch: Watcher | None
    ) -> Solution:
        problem = self.problem(posed, settings.l1)
        return solve(
            problem, settings.solver, tol=settings.tol, max_iter=settings.max_iter, start=start, watch=watch
        )

    def restricted(self, kept: NDArray[np.bool_]) -> "TrainingSet":
        """The same events with only the `kept` predicates."""
        stays = kept[self.events.indices]
        numbers = (np.cumsum(kept) - 1).astype(np.int32)
        events = Events(
            running_total(stays)[self.events.indptr], numbers[self.events.indices[stays]], int(kept.sum())
        )
        inventory = replace(self.inventory, index=Index.of(self.inventory.index.keys[kept]))
        return replace(self, inventory=inventory, events=events)


def encode(extractor: Extractor, inventory: Inventory, shards: Iterable[Shard]) -> TrainingSet:
    def encode_one(shard: Shard) -> tuple[NDArray[Any], ...]:
        firings = extractor.fire(shard.table, inventory.vocabulary, shard.history_hashes())
        indptr, indices = known_only(firings, inventory.index.find(firings.keys))
        return np.diff(indptr), indices, shard.targets(inventory.labels), shard.weights

    lengths, indices, targets, weights = map(
        np.concatenate, zip(*map_threads(encode_one, shards), strict=True)
    )
    events = Events(running_total(lengths), indices, len(inventory.index.keys))
    return TrainingSet(extractor, inventory, events, targets, weights)
