"""Training data in memory: examples → a binary matrix, with each event's label and weight."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats, running_total
from textmaxent.base.errors import listing, warn
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Index, Keys
from textmaxent.base.machine import free_bytes, readable_size, stream_threads
from textmaxent.base.sparse import BinaryMatrix, ByPair, as_matrix, sparse_rows
from textmaxent.features.extractor import FeatureExtractor, Sites, renumbered
from textmaxent.features.names import name_sites
from textmaxent.model.labels import Label
from textmaxent.sequence.spans import Scheme
from textmaxent.solvers.objective import count_pairs
from textmaxent.solvers.problem import Problem, Solution, Watcher
from textmaxent.solvers.solve import solve
from textmaxent.templates.template import Training
from textmaxent.training.batches import (
    Batch,
    Targets,
    choose_scheme,
    count_transitions,
    is_multi_label,
    make_batches,
    training_labels,
)
from textmaxent.training.held_out import HeldOut, set_aside
from textmaxent.training.memory import FitSize, out_of_memory_error
from textmaxent.training.privacy import is_private_ngram, min_ngram_count, predicate_holders, protect_corpus
from textmaxent.training.settings import is_sparse
from textmaxent.training.training_data import DataSummary, ProblemSpec

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Training data in memory. `TrainingData` documents the methods."""

    extractor: FeatureExtractor
    labels: tuple[Label, ...]
    matrix: BinaryMatrix
    targets: Targets
    weights: Floats
    scheme: Scheme | None = None
    batches: Sequence[Batch] = ()
    sites: Sites | None = None
    """For each predicate, one place in the batches where it fires. Without them, predicates get no names."""
    held_out: HeldOut | None = None

    @property
    def multi_label(self) -> bool:
        return self.targets.ndim == 2

    @property
    def n_events(self) -> int:
        return len(self.matrix)

    @cached_property
    def summary(self) -> DataSummary:
        n_examples = sum(batch.table.n_examples for batch in self.batches)
        return DataSummary.of(self.labels, self.scheme, n_examples, self.targets, self.weights)

    def sample(self) -> BinaryMatrix:
        return self.matrix

    def predicate_counts(self) -> NDArray[np.int64]:
        return np.bincount(self.matrix.indices, minlength=self.matrix.n_predicates)

    def pair_counts(self, class_weights: Floats, label: int | None = None) -> "csr_array":
        if self.multi_label and label is None:
            classes, events = np.nonzero(np.pad(self.targets, ((0, 0), (0, 1)), constant_values=True).T)
            bounds = running_total(np.bincount(classes, minlength=len(class_weights)))
            weights = self.weights[events] * class_weights[classes]
            return (sparse_rows(bounds, events, weights, self.n_events) @ as_matrix(self.matrix)).T.tocsr()
        answers, weights = self._classes_and_weights(class_weights, label)
        return count_pairs(self.matrix, answers, len(class_weights), weights)

    def restricted(self, kept: NDArray[np.bool_]) -> Self:
        vocabulary = Index.of(self.extractor.vocabulary.keys[kept])
        columns = np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)
        return replace(
            self,
            extractor=self.extractor.with_fitted(vocabulary=vocabulary),
            matrix=renumbered(self.matrix, columns, len(vocabulary.keys)),
            sites=None if self.sites is None else self.sites[kept],
        )

    def without_held_out(self) -> Self:
        assert self.held_out is not None
        batches = self.batches[: -len(self.held_out.batches)]
        n, whole = sum(len(batch.weights) for batch in batches), self.matrix
        return replace(
            self,
            extractor=self.extractor.with_fitted(states=self.held_out.states),
            matrix=BinaryMatrix(whole.indptr[: n + 1], whole.indices[: whole.indptr[n]], whole.n_predicates),
            targets=self.targets[:n],
            weights=self.weights[:n],
            batches=batches,
        )

    def check_memory(self, settings: Training) -> None:
        n_labels = len(self.labels)
        size = FitSize.of(settings, self.n_events, self.predicate_counts(), n_labels, self.multi_label)
        needed = size.solver_bytes()
        if any(rule.labels for rule in self.extractor.plan.rules):
            needed += size.n_predicates * n_labels  # The prior's mask has a byte for each pair.
        if needed > (free := free_bytes()):
            raise out_of_memory_error(
                self.extractor, size, needed, f"{readable_size(free)} of memory is free"
            )

    def solve(self, spec: ProblemSpec, settings: Training, start: ByPair | None, watch: Watcher) -> Solution:
        return solve_problem(self.problem(spec), settings, start, watch)

    def name_predicates(self, keys: Keys) -> tuple[list[str], NDArray[np.bool_]]:
        if self.sites is None:
            return [""] * len(keys), np.ones(self.matrix.n_predicates, np.bool_)
        tables = ((batch.table, batch.tags()) for batch in self.batches)
        sites = self.sites[self.extractor.vocabulary.find(keys)]
        return name_sites(self.extractor, tables, keys, sites), self.is_private()

    def word_tags(self) -> NDArray[np.uint8]:
        return collect_word_tags(self.extractor, self.labels, self.batches)

    def is_private(self) -> NDArray[np.bool_]:
        """Return, for each predicate, whether only one text holds it."""
        firsts = running_total([len(batch.weights) for batch in self.batches])
        rows = (replace(self.matrix, indptr=self.matrix.indptr[first:]) for first in firsts)
        return predicate_holders(self.extractor, zip(self.batches, rows, strict=False)).is_private

    def problem(self, spec: ProblemSpec) -> Problem:
        """Join these events to the rest of a solver's problem."""
        classes, weights = self._classes_and_weights(spec.class_weights, spec.label)
        return Problem(
            self._matrix_for_solver,
            classes,
            len(spec.class_weights),
            spec.prior,
            event_weights=None if (weights == 1).all() else weights,
            event_scales=spec.length_scaling.scales(self.matrix) if spec.length_scaling else None,
        )

    def _classes_and_weights(
        self, class_weights: Floats, label: int | None
    ) -> tuple[NDArray[np.int32], Floats]:
        classes = self.targets if label is None else self.targets[:, label].astype(np.int32)
        return classes, self.weights * class_weights[classes]

    @cached_property
    def _matrix_for_solver(self) -> BinaryMatrix:
        """Most of a tagger's rules fire at most once an event. The solver is faster if it knows the rules."""
        plan, keys = self.extractor.plan, self.extractor.vocabulary.keys
        return (
            replace(self.matrix, rule_numbers=plan.rule_numbers(keys)) if plan.task == "tag" else self.matrix
        )


def solve_problem(problem: Problem, settings: Training, start: ByPair | None, watch: Watcher) -> Solution:
    """Run the solver that the settings name."""
    problem = replace(problem, sparse=is_sparse(settings, *problem.weights_shape))
    return solve(
        problem, settings.solver, tol=settings.tol, max_iter=settings.max_iter, start=start, watch=watch
    )


def extract_features(
    extractor: FeatureExtractor,
    examples: Examples,
    settings: Training,
    dev: Examples | None,
    *,
    holds_out: bool = True,
    public: Examples | None = None,
) -> TrainingSet:
    """Fit the extractor and build the matrix. With no dev data, the settings may have some rows held out.

    Held-out examples are extracted twice: as new text, to be scored, and as the last rows of the matrix.
    The `public` examples are descriptions of the labels, which are never held out.
    """
    examples, aside = (
        set_aside(extractor, settings, examples) if holds_out and dev is None else (examples, None)
    )
    kept = list(make_batches(extractor, examples))
    kept += [replace(batch, is_public=True) for batch in make_batches(extractor, public)] if public else []
    held = [] if aside is None else list(make_batches(extractor, aside))
    kept, held_for_training = protect_corpus(extractor.plan, settings, kept, held)
    batches = kept + held_for_training
    multi_label = is_multi_label(batch.multi_label for batch in batches)
    labels = training_labels((label for batch in batches for label in batch.labels), multi_label)

    counts = extractor.count_states(lambda: (batch.table for batch in kept))
    extractor = extractor.fit_states(counts, min_count=settings.min_count)
    held_out = None
    if held:
        held_out = HeldOut.of(extractor, held, is_dev=False)
        extractor = add_to_states(extractor, held_for_training)
    elif dev is not None:
        held_out = HeldOut.of(extractor, list(make_batches(extractor, dev)), is_dev=True)

    n_examples = sum(batch.table.n_examples for batch in batches)
    data = build_training_set(extractor, labels, batches, settings, n_examples)
    warn_of_idle_entries(data.extractor)
    scheme = choose_scheme(labels, count_transitions(batches, labels)) if kept[0].is_tagged else None
    return replace(data, scheme=scheme, held_out=held_out)


def add_to_states(extractor: FeatureExtractor, batches: Sequence[Batch]) -> FeatureExtractor:
    """Return the extractor with these batches added to what it has learnt, such as its word counts."""
    counts = extractor.count_states(lambda: (batch.table for batch in batches))
    return extractor.fit_states(extractor.states, counts)


def build_training_set(
    extractor: FeatureExtractor,
    labels: tuple[Label, ...],
    batches: Sequence[Batch],
    settings: Training,
    n_examples: int,
) -> TrainingSet:
    """Choose the vocabulary and build the matrix, with an extractor whose states are fitted.

    In an update, the extractor has a vocabulary already. Its predicates are kept wherever they fire, however
    seldom, and `n_examples` includes the examples that the model learnt from before.
    """
    traced = stream_threads(lambda batch: batch.keys(extractor, trace=True), batches)
    ngram_count = min_ngram_count(settings, n_examples)
    fitted, matrix, sites = extractor.fit_transform(traced, settings.min_count, ngram_count)
    targets = np.concatenate([batch.targets(labels) for batch in batches])
    weights = np.concatenate([batch.weights for batch in batches])
    data = TrainingSet(fitted, labels, matrix, targets, weights, batches=batches, sites=sites)
    if ngram_count == 1:
        return data
    is_new = extractor.vocabulary.find(fitted.vocabulary.keys) < 0
    dropped = is_private_ngram(fitted, data.is_private()) & is_new
    return data.restricted(~dropped) if dropped.any() else data


def collect_word_tags(
    extractor: FeatureExtractor, labels: Sequence[Label], batches: Iterable[Batch]
) -> NDArray[np.uint8]:
    """Return the tag dictionary of these batches. Dictionaries combine by bitwise or."""
    words = Index.of(extractor.word_counts.keys)
    # Hidden words have the row −1, so an extra last row takes their tags.
    bits = np.zeros((len(words.keys) + 1, (len(labels) + 7) // 8), np.uint8)
    for batch in batches:
        rows = words.find(batch.table.word_hashes)[batch.table.word_ids]
        set_bits(bits, rows if batch.known is None else rows[batch.known], batch.targets(labels))
    return bits[:-1]


def set_bits(bits: NDArray[np.uint8], rows: NDArray[np.integer], columns: NDArray[np.integer]) -> None:
    """Set these bits of a matrix whose rows are packed as `np.packbits` packs them."""
    np.bitwise_or.at(bits, (rows, columns >> 3), (128 >> (columns & 7)).astype(np.uint8))


def warn_of_idle_entries(extractor: FeatureExtractor) -> None:
    """Warn of the template's entries that have no predicate in the vocabulary."""
    sizes = extractor.plan.entry_sizes(extractor.vocabulary.keys)
    if idle := [entry for entry, size in sizes.items() if not size]:
        warn(
            f"The template's {'entries' if len(idle) > 1 else 'entry'} {listing(map(repr, idle))} never "
            "fired in the training data, or too seldom to be kept (see min_count and keep_rare). "
            "`textmaxent features TEMPLATE DATA` shows the likely reason."
        )
