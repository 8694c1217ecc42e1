"""The interface between training and its data.

An event is one thing to be labelled: a text for a classifier, a token for a tagger. Training never reads
events itself. It asks `TrainingData` for sums over them, so they need not all be in memory. There are two
implementations: `TrainingSet` holds one matrix in memory, and `streaming.StreamedSet` adds up the answers of
many small `TrainingSet`s, which lie on disk or on Dask workers.

Shapes: N events, F predicates, L labels.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.jit import kernel
from textmaxent.base.keys import Keys
from textmaxent.base.sparse import BinaryMatrix, ByPair
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.decision import length_scales
from textmaxent.model.labels import Label
from textmaxent.sequence.spans import Scheme
from textmaxent.solvers.problem import Prior, Solution, Watcher
from textmaxent.templates.template import Training
from textmaxent.training.batches import Targets
from textmaxent.training.held_out import HeldOut

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class DataSummary:
    """The labels of the training data, and how much data each has."""

    labels: tuple[Label, ...]
    multi_label: bool
    scheme: Scheme | None
    """For a tagger of spans, the scheme that its tags follow, such as BIO."""
    n_examples: int
    n_events: int
    label_sizes: NDArray[np.int64]
    """The number of events that have each label."""
    label_weights: Floats
    """The summed weight of the events that have each label."""
    total_weight: float
    is_weighted: bool
    """Whether any event has a weight other than 1."""

    @staticmethod
    def of(
        labels: tuple[Label, ...], scheme: Scheme | None, n_examples: int, targets: Targets, weights: Floats
    ) -> "DataSummary":
        multi_label = targets.ndim == 2
        if multi_label:
            # Unlike a matrix product, einsum does not first copy the targets as floats.
            sizes, by_label = targets.sum(axis=0), np.einsum("n,ny->y", weights, targets)
        else:
            sizes = np.bincount(targets, minlength=len(labels))
            by_label = np.bincount(targets, weights, len(labels)).astype(np.float64)
        return DataSummary(
            labels,
            multi_label,
            scheme,
            n_examples,
            n_events=len(weights),
            label_sizes=sizes,
            label_weights=by_label,
            total_weight=float(weights.sum()),
            is_weighted=bool((weights != 1).any()),
        )

    def __add__(self, other: "DataSummary") -> "DataSummary":
        return replace(
            self,
            n_examples=self.n_examples + other.n_examples,
            n_events=self.n_events + other.n_events,
            label_sizes=self.label_sizes + other.label_sizes,
            label_weights=self.label_weights + other.label_weights,
            total_weight=self.total_weight + other.total_weight,
            is_weighted=self.is_weighted or other.is_weighted,
        )


class LengthScaling(NamedTuple):
    """Scales down the scores of long texts. An event's length, or mass, is the sum of its variances."""

    variances: NDArray[np.float32]
    reference_mass: float
    """The mass of an average training event, whose scale is 1."""

    def scales(self, events: BinaryMatrix) -> Floats:
        return length_scales(event_masses(events.indptr, events.indices, self.variances), self.reference_mass)


@dataclass(frozen=True, eq=False)
class ProblemSpec:
    """All of a solver's `Problem` except the events, which the data supplies."""

    prior: Prior
    class_weights: Floats
    """A factor for each class, by which the weights of its events are multiplied."""
    length_scaling: LengthScaling | None = None
    label: int | None = None
    """For multi-label data, the one label to train. The two classes are then "no" and "yes"."""


class TrainingData(Protocol):
    """All that training may ask of its data."""

    @property
    def extractor(self) -> FeatureExtractor:
        """The fitted extractor. Its vocabulary lists the F predicates."""

    @property
    def summary(self) -> DataSummary: ...

    @property
    def held_out(self) -> HeldOut | None: ...

    def sample(self) -> BinaryMatrix:
        """Return the matrix of all the events, or of evenly spaced ones if they are not in memory."""

    def predicate_counts(self) -> NDArray[np.int64]:
        """Return the number of events that have each predicate."""

    def pair_counts(self, class_weights: Floats, label: int | None = None) -> "csr_array":
        """Return the summed weight of the events that have each predicate and class, as F × classes.

        For multi-label data, the classes are "no" and "yes" for the given `label`. With no `label`, they are
        the L labels and then one more, to which every event belongs.
        """

    def restricted(self, kept: NDArray[np.bool_]) -> Self:
        """Return the same events with only the `kept` predicates."""

    def without_held_out(self) -> Self:
        """Return the events that are not held out. Predicates that only the others have are still listed."""

    def check_memory(self, settings: Training) -> None:
        """Raise an error if a fit with these settings would not have enough memory."""

    def solve(self, spec: ProblemSpec, settings: Training, start: ByPair | None, watch: Watcher) -> Solution:
        """Run the solver on these events."""

    def name_predicates(self, keys: Keys) -> tuple[list[str], NDArray[np.bool_]]:
        """Return the names of the predicates with these keys, and which of all F only one text holds."""

    def word_tags(self) -> NDArray[np.uint8]:
        """Return the tag dictionary: for each training word, one bit for each tag that it was seen with."""


_Data = TypeVar("_Data", bound=TrainingData)


def with_frequent_predicates(data: _Data, min_count: int, min_ngram_count: int = 1) -> _Data:
    """Return the data without the predicates that occur too seldom in it."""
    plan, keys = data.extractor.plan, data.extractor.vocabulary.keys
    return data.restricted(plan.is_frequent(keys, data.predicate_counts(), min_count, min_ngram_count))


@kernel()
def event_masses(
    indptr: NDArray[np.int64], indices: NDArray[np.int32], variances: NDArray[np.float32]
) -> Floats:
    """Sum the variances of each event's predicates."""
    masses = np.zeros(len(indptr) - 1)
    for event in range(len(masses)):
        for at in range(indptr[event], indptr[event + 1]):
            masses[event] += variances[indices[at]]
    return masses
