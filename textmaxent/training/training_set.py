"""Examples → a binary matrix with each event's label and weight. Features are extracted here, once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.base.examples import Examples
from textmaxent.base.jit import kernel
from textmaxent.base.keys import Floats, Index, Keys, running_total
from textmaxent.base.machine import free_bytes, map_threads, readable_size, stream_threads, thread_count
from textmaxent.features.extraction import FeatureKeys
from textmaxent.features.extractor import FeatureExtractor, Sites, renumbered
from textmaxent.features.names import name_sites
from textmaxent.model.decision import length_scales
from textmaxent.model.labels import Label
from textmaxent.sequence.spans import Scheme
from textmaxent.solvers.objective import as_matrix
from textmaxent.solvers.pairs import count_pairs, sparse_rows
from textmaxent.solvers.problem import BinaryMatrix, ByPair, Prior, Problem, Solution, Watcher
from textmaxent.solvers.solve import bytes_needed, solve
from textmaxent.templates.schema import Training
from textmaxent.training.batches import (
    Batch,
    choose_scheme,
    count_transitions,
    make_batches,
    set_aside,
    training_labels,
)
from textmaxent.training.privacy import all_protected, min_pair_count, predicate_holders
from textmaxent.training.settings import is_sparse

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Besides the solver's arrays: a start, the result, and the sparse copy of it.
_BYTES_A_WEIGHT = 16
# What a sparse model keeps beside the solver's pairs, roughly.
_KEPT_WEIGHTS_A_FIRING, _LOG_ODDS_A_FIRING = 2, 10

LengthScaling = tuple[NDArray[np.float32], float]
"""The variances that measure an event's length, and their sum in an average event."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Examples that a first fit does not see, by which it is calibrated."""

    batches: Sequence[Batch]
    keys: Sequence[FeatureKeys]
    states: Mapping[str, Any]
    """The extractor's, as counted without these examples, which are then as new to it as any."""
    is_dev: bool
    """Dev data is never trained on. Otherwise these are the training set's last rows."""

    @staticmethod
    def of(extractor: FeatureExtractor, batches: Sequence[Batch], *, is_dev: bool) -> "HeldOut":
        if not batches:
            raise TextmaxentError("The dev data has no examples.")
        for batch in batches if is_dev else ():
            extractor.check(batch.table)

        def extract(batch: Batch) -> FeatureKeys:
            return batch.keys(extractor, count=True).compact()

        return HeldOut(batches, map_threads(extract, batches), extractor.states, is_dev)


class TrainingData(Protocol):
    """All that training asks of the events. Each answer is a sum over them, so they need not be in memory.

    Where a method takes a `label`, the data is multi-label, and the answers are whether that label applies.
    """

    @property
    def extractor(self) -> FeatureExtractor: ...
    @property
    def labels(self) -> tuple[Label, ...]: ...
    @property
    def multi_label(self) -> bool: ...
    @property
    def scheme(self) -> Scheme | None: ...
    @property
    def held_out(self) -> HeldOut | None: ...
    @property
    def n_examples(self) -> int: ...
    @property
    def n_events(self) -> int: ...
    @property
    def matrix(self) -> BinaryMatrix:
        """All its rows, or a sample."""

    @property
    def is_private(self) -> NDArray[np.bool_]:
        """For each predicate, whether only one text holds it."""

    def totals(self) -> tuple[Floats, float]:
        """The summed example weights of each label, and of all events."""

    def label_sizes(self) -> NDArray[np.int64]:
        """The number of events of each single label."""

    def uses(self) -> NDArray[np.int64]:
        """The number of events that have each predicate."""

    def pair_counts(self, class_weights: Floats, label: int | None = None) -> "csr_array":
        """F × L: the weighted number of events with each predicate and answer.

        Multi-label data, asked for no one `label`, has a column for each, and a last one for all events.
        """

    def restricted(self, kept: NDArray[np.bool_]) -> "TrainingData":
        """The same events with only the `kept` predicates."""

    def without_held_out(self, min_count: int, min_pair_count: int) -> "TrainingData":
        """The other rows, with the predicates that reach `min_count` in them."""

    def check_memory(self, settings: Training) -> None: ...

    def problem(
        self, prior: Prior, class_weights: Floats, scaling: LengthScaling | None, label: int | None = None
    ) -> Any: ...

    def solve(self, problem: Any, settings: Training, start: ByPair | None, watch: Watcher) -> Solution: ...

    def names(self, keys: Keys) -> list[str]:
        """The values of these predicates."""

    def word_tags(self) -> NDArray[np.uint8]:
        """For each training word, a bit for each label that it has."""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Training data in memory."""

    extractor: FeatureExtractor
    labels: tuple[Label, ...]
    multi_label: bool
    matrix: BinaryMatrix
    targets: NDArray[Any]
    """As `Batch.targets` gives them."""
    weights: Floats
    scheme: Scheme | None = None
    batches: Sequence[Batch] = ()
    sites: Sites | None = None
    """Without them, predicates get no names."""
    held_out: HeldOut | None = None

    @property
    def n_examples(self) -> int:
        return sum(batch.table.n_examples for batch in self.batches)

    @property
    def n_events(self) -> int:
        return len(self.matrix)

    @property
    def is_private(self) -> NDArray[np.bool_]:
        batches = () if self.sites is None else self.batches
        firsts = running_total([len(batch.weights) for batch in batches])
        rows = (replace(self.matrix, indptr=self.matrix.indptr[first:]) for first in firsts)
        return predicate_holders(self.extractor, zip(batches, rows, strict=False)).is_private

    def totals(self) -> tuple[Floats, float]:
        if self.multi_label:
            # A product of matrices would first copy the targets as floats.
            return np.einsum("n,ny->y", self.weights, self.targets), float(self.weights.sum())
        by_label = np.bincount(self.targets, self.weights, len(self.labels)).astype(np.float64)
        return by_label, float(self.weights.sum())

    def label_sizes(self) -> NDArray[np.int64]:
        return np.bincount(self.targets, minlength=len(self.labels))

    def uses(self) -> NDArray[np.int64]:
        return np.bincount(self.matrix.indices, minlength=self.matrix.n_predicates)

    def answers(self, class_weights: Floats, label: int | None) -> tuple[NDArray[np.int32], Floats]:
        """Each event's answer and weight."""
        answers = self.targets if label is None else self.targets[:, label].astype(np.int32)
        return answers, self.weights * class_weights[answers]

    def pair_counts(self, class_weights: Floats, label: int | None = None) -> "csr_array":
        if self.multi_label and label is None:
            labels, events = np.nonzero(np.pad(self.targets, ((0, 0), (0, 1)), constant_values=True).T)
            bounds = running_total(np.bincount(labels, minlength=len(class_weights)))
            having = sparse_rows(bounds, events, self.weights[events] * class_weights[labels], self.n_events)
            return (having @ as_matrix(self.matrix)).T.tocsr()
        answers, weights = self.answers(class_weights, label)
        return count_pairs(self.matrix, answers, len(class_weights), weights)

    def restricted(self, kept: NDArray[np.bool_]) -> "TrainingSet":
        vocabulary = Index.of(self.extractor.vocabulary.keys[kept])
        columns = np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)
        return replace(
            self,
            extractor=self.extractor.having(vocabulary=vocabulary),
            matrix=renumbered(self.matrix, columns, len(vocabulary.keys)),
            sites=None if self.sites is None else self.sites[kept],
        )

    def without_held_out(self, min_count: int, min_pair_count: int) -> "TrainingSet":
        assert self.held_out is not None
        batches = self.batches[: -len(self.held_out.batches)]
        n, whole = sum(len(batch.weights) for batch in batches), self.matrix
        rows = BinaryMatrix(whole.indptr[: n + 1], whole.indices[: whole.indptr[n]], whole.n_predicates)
        part = replace(self, matrix=rows, targets=self.targets[:n], weights=self.weights[:n], batches=batches)
        part = replace(part, extractor=self.extractor.having(states=self.held_out.states))
        plan, keys = self.extractor.plan, self.extractor.vocabulary.keys
        return part.restricted(plan.is_frequent(keys, part.uses(), min_count, min_pair_count))

    def check_memory(self, settings: Training) -> None:
        shape = (self.matrix.n_predicates, len(self.labels))
        sizes, sparse = (self.n_events, len(self.matrix.indices), *shape), is_sparse(settings, *shape)
        needed = training_bytes(settings.solver, *sizes, sparse=sparse, multi_label=self.multi_label)
        if any(rule.labels for rule in self.extractor.plan.rules):  # The prior's mask has a byte a pair.
            needed += shape[0] * shape[1]
        if needed > (free := free_bytes()):
            raise too_many_weights(self, needed, f"and {readable_size(free)} of memory is free", settings)

    def problem(
        self, prior: Prior, class_weights: Floats, scaling: LengthScaling | None, label: int | None = None
    ) -> Problem:
        answers, weights = self.answers(class_weights, label)
        scales = None
        if scaling is not None:
            scales = length_scales(
                event_masses(self.matrix.indptr, self.matrix.indices, scaling[0]), scaling[1]
            )
        event_weights = None if (weights == 1).all() else weights
        return Problem(self._solver_matrix, answers, len(class_weights), prior, event_weights, scales)

    @cached_property
    def _solver_matrix(self) -> BinaryMatrix:
        """Most of a tagger's templates fire at most once an event, which the solver can use."""
        plan, keys = self.extractor.plan, self.extractor.vocabulary.keys
        return replace(self.matrix, templates=plan.rule_numbers(keys)) if plan.task == "tag" else self.matrix

    def solve(self, problem: Problem, settings: Training, start: ByPair | None, watch: Watcher) -> Solution:
        problem = replace(problem, sparse=is_sparse(settings, *problem.weights_shape))
        return solve(
            problem, settings.solver, tol=settings.tol, max_iter=settings.max_iter, start=start, watch=watch
        )

    def names(self, keys: Keys) -> list[str]:
        if self.sites is None:
            return [""] * len(keys)
        tables = ((batch.table, batch.tags()) for batch in self.batches)
        return name_sites(self.extractor, tables, keys, self.sites[self.extractor.vocabulary.find(keys)])

    def word_tags(self) -> NDArray[np.uint8]:
        return word_tags(self.extractor, self.labels, self.batches)


def extract_features(
    extractor: FeatureExtractor, examples: Examples, settings: Training, dev: Examples | None
) -> TrainingSet:
    """With no dev data, a part of the examples is held out if the settings need it."""
    examples, aside = set_aside(extractor, settings, examples) if dev is None else (examples, None)
    kept = list(make_batches(extractor, examples))
    held = [] if aside is None else list(make_batches(extractor, aside))
    # Held-out examples are scored as new text would be, with nothing hidden.
    kept, learnt_last = all_protected(extractor.plan, settings, kept, held)
    batches = kept + learnt_last
    multi_label = any(batch.label_bounds is not None for batch in batches)
    labels = training_labels((label for batch in batches for label in batch.labels), multi_label)

    counted = extractor.count_states(lambda: (batch.table for batch in kept))
    extractor = extractor.fit_states(counted, min_count=settings.min_count)
    held_out = None
    if held:
        held_out = HeldOut.of(extractor, held, is_dev=False)
        counted = extractor.count_states(lambda: (batch.table for batch in learnt_last))
        extractor = extractor.fit_states(extractor.states, counted)
    elif dev is not None:
        held_out = HeldOut.of(extractor, list(make_batches(extractor, dev)), is_dev=True)

    data = extracted(extractor, labels, batches, settings, sum(batch.table.n_examples for batch in batches))
    warn_of_idle_entries(data.extractor)
    scheme = choose_scheme(labels, count_transitions(batches, labels)) if kept[0].is_tagged else None
    return replace(data, scheme=scheme, held_out=held_out)


def extracted(
    extractor: FeatureExtractor,
    labels: tuple[Label, ...],
    batches: Sequence[Batch],
    settings: Training,
    n_examples: int,
) -> TrainingSet:
    """The matrix of these batches, with their labels and weights. The extractor has its states.

    Predicates that it already has are all kept. `n_examples` counts any that it has learnt from before.
    """
    traced = stream_threads(lambda batch: batch.keys(extractor, trace=True), batches)
    pair_count = min_pair_count(settings, n_examples)
    fitted, matrix, sites = extractor.fit_transform(traced, settings.min_count, pair_count)
    targets = np.concatenate([batch.targets(labels) for batch in batches])
    weights = np.concatenate([batch.weights for batch in batches])
    data = TrainingSet(
        fitted, labels, targets.ndim == 2, matrix, targets, weights, batches=batches, sites=sites
    )
    if pair_count == 1:
        return data
    keys = fitted.vocabulary.keys
    dropped = extractor.plan.joins_words(keys) & data.is_private & (extractor.vocabulary.find(keys) < 0)
    return data.restricted(~dropped) if dropped.any() else data


def word_tags(
    extractor: FeatureExtractor, labels: Sequence[Label], batches: Iterable[Batch]
) -> NDArray[np.uint8]:
    """Those of several sets of batches combine by bitwise or."""
    words = Index.of(extractor.word_counts.keys)
    # The spare last row takes the tags of hidden words, which have no row of their own.
    bits = np.zeros((len(words.keys) + 1, (len(labels) + 7) // 8), np.uint8)
    for batch in batches:
        rows = words.find(batch.table.word_hashes)[batch.table.word_ids]
        set_bits(bits, rows if batch.known is None else rows[batch.known], batch.targets(labels))
    return bits[:-1]


def set_bits(bits: NDArray[np.uint8], rows: NDArray[np.integer], columns: NDArray[np.integer]) -> None:
    """In a matrix whose rows are packed as `np.packbits` does."""
    np.bitwise_or.at(bits, (rows, columns >> 3), (128 >> (columns & 7)).astype(np.uint8))


def warn_of_idle_entries(extractor: FeatureExtractor) -> None:
    idle = [
        entry for entry, count in extractor.plan.entry_sizes(extractor.vocabulary.keys).items() if not count
    ]
    if idle:
        warn(
            f"The template{'s' * (len(idle) > 1)} {listing(map(repr, idle))} never fired in the training "
            "data, or too seldom to be kept (see min_count and keep_rare)."
        )


def training_bytes(
    solver: str,
    n_events: int,
    n_firings: int,
    n_predicates: int,
    n_labels: int,
    *,
    sparse: bool = False,
    multi_label: bool = False,
) -> int:
    n_weights = n_predicates * n_labels
    if sparse:
        n_weights = min(
            n_weights, (_LOG_ODDS_A_FIRING if multi_label else _KEPT_WEIGHTS_A_FIRING) * n_firings
        )
    if multi_label:
        solving = min(thread_count(), n_labels) * bytes_needed(solver, n_events, n_firings, n_predicates, 2)
    else:
        solving = bytes_needed(solver, n_events, n_firings, n_predicates, n_labels, sparse=sparse)
    return solving + _BYTES_A_WEIGHT * n_weights


def too_many_weights(
    data: TrainingData, needed: int, shortage: str, settings: Training | None = None
) -> TextmaxentError:
    sizes = data.extractor.plan.entry_sizes(data.extractor.vocabulary.keys)
    largest, shape = max(sizes, key=sizes.__getitem__), (sum(sizes.values()), len(data.labels))
    return TextmaxentError(
        f"Training needs about {readable_size(needed)} for {shape[0]:,} predicates × {shape[1]:,} labels, "
        f"{shortage}. {_way_to_sparse(settings, shape) if settings else ''}The largest template is "
        f"{largest!r}, with {sizes[largest]:,} predicates. Give it a higher min_count or remove it, and "
        "check that the label column is the right one."
    )


def _way_to_sparse(settings: Training, shape: tuple[int, int]) -> str:
    """Advice, if only the settings make training hold every pair."""
    changes = {"solver": "iis"} if settings.solver != "iis" else {}
    changes |= {"pairs": "auto"} if settings.pairs == "all" else {}
    if not changes or not is_sparse(settings.model_copy(update=changes), *shape):
        return ""
    wanted = " and ".join(f"'{name}: {value}'" for name, value in changes.items())
    return f"With {wanted}, only the pairs that matter are held, which takes far less. "


@kernel()
def event_masses(
    indptr: NDArray[np.int64], indices: NDArray[np.int32], variances: NDArray[np.float32]
) -> Floats:
    """Each event's summed variances."""
    masses = np.zeros(len(indptr) - 1)
    for event in range(len(masses)):
        for at in range(indptr[event], indptr[event + 1]):
            masses[event] += variances[indices[at]]
    return masses
