"""The memory model: how many bytes a fit needs, estimated from its sizes. The constants were measured.

The check before each fit, the choices that streaming makes under a limit, and `--dry-run` all use it.
A firing is one predicate of one event. A pair is a predicate with a label, and has one weight.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.machine import readable_size, thread_count
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.templates.template import Training
from textmaxent.training.settings import is_sparse


class _InMemoryCosts(NamedTuple):
    """The bytes that a solver needs when it has all the events in memory."""

    per_weight: int
    per_score: int
    """For each event and label."""
    per_firing: int


class StreamedCosts(NamedTuple):
    """The bytes for each weight that a solver needs when it reads the events in passes."""

    driver: int
    """In the process that runs the solver."""
    worker: int
    """In each Dask worker."""
    sent: int
    """Sent to and from each worker in a usual pass."""


# A process with no data: Python, spaCy, Numba and the kernels. Dask adds a little.
BASE_BYTES, DASK_BYTES = 300_000_000, 50_000_000
# The room for one batch as it is tokenised or extracted, and the part of it for libraries not yet loaded.
WORKING_BYTES, LIBRARY_BYTES = 200_000_000, 50_000_000
BYTES_PER_CHARACTER = 2

_IN_MEMORY_COSTS = {
    "iis": _InMemoryCosts(16, 12, 12),
    "iis-classic": _InMemoryCosts(56, 24, 72),
    "gis": _InMemoryCosts(40, 16, 8),
    "lbfgs": _InMemoryCosts(350, 16, 8),
    "dual": _InMemoryCosts(20, 24, 12),
}
STREAMED_COSTS = {
    "iis": StreamedCosts(72, 32, 8),
    "lbfgs": StreamedCosts(340, 40, 16),
    "iis-classic": StreamedCosts(72, 40, 16),
}

# Outside the solver, each weight is held in the start, in the result, and in the model's sparse copy.
_KEPT_BYTES_PER_WEIGHT = 16
# A predicate has its key, its place in the index, its variances and its name.
_BYTES_PER_PREDICATE = 160
# The matrix, with each event's label and weight.
_MATRIX_BYTES_PER_EVENT, _MATRIX_BYTES_PER_FIRING = 40, 4
# One block of scores over all labels, or the keys of one batch whose predicates are being named.
_BLOCK_BYTES = 35_000_000

# A sparse fit trains about this many pairs for each firing. A multi-label one keeps more.
_PAIRS_PER_FIRING, _MULTI_LABEL_PAIRS_PER_FIRING = 6, 10
_SPARSE_BYTES_PER_EVENT, _SPARSE_BYTES_PER_FIRING = 600, 12
# A pair's bytes include the pruned models. If the user sets `prune`, those may keep every pair.
_SPARSE_BYTES_PER_PAIR, _SPARSE_BYTES_PER_UNPRUNED_PAIR = 23, 51


@dataclass(frozen=True)
class FitSize:
    """The sizes that decide how much memory a fit needs."""

    settings: Training
    n_events: int
    n_firings: int
    n_predicates: int
    n_labels: int
    multi_label: bool
    seen_per_predicate: float
    """An upper bound on the mean number of labels that a predicate occurs with."""
    trained_per_predicate: float
    """The mean number of weights that a sparse fit is expected to give a predicate."""

    @staticmethod
    def of(
        settings: Training,
        n_events: int,
        predicate_counts: NDArray[np.int64],
        n_labels: int,
        multi_label: bool,
    ) -> "FitSize":
        """`predicate_counts` has the number of events of each predicate."""
        per_firing = _MULTI_LABEL_PAIRS_PER_FIRING if multi_label else _PAIRS_PER_FIRING
        return FitSize(
            settings,
            n_events,
            int(predicate_counts.sum()),
            len(predicate_counts),
            n_labels,
            multi_label,
            seen_per_predicate=float(np.minimum(predicate_counts, n_labels).mean()),
            trained_per_predicate=float(np.minimum(predicate_counts * per_firing, n_labels).mean()),
        )

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self.settings, self.n_predicates, self.n_labels)

    def n_weights(self, *, minimal: bool = False) -> int:
        """Return the expected number of weights. A `minimal` sparse fit has only the pairs that were seen."""
        if not self.is_sparse:
            return self.n_predicates * self.n_labels
        return round(self.n_predicates * (self.seen_per_predicate if minimal else self.trained_per_predicate))

    def matrix_bytes(self) -> int:
        """Return the size of the events: their matrix, labels and weights."""
        per_event = _MATRIX_BYTES_PER_EVENT + self.multi_label * self.n_labels
        return per_event * self.n_events + _MATRIX_BYTES_PER_FIRING * self.n_firings

    def solver_bytes(self) -> int:
        """Return what a fit needs besides the events, if those are in memory."""
        if self.is_sparse and not self.multi_label:
            is_pruned = self.settings.prune is None
            return (
                (_SPARSE_BYTES_PER_PAIR if is_pruned else _SPARSE_BYTES_PER_UNPRUNED_PAIR) * self.n_weights()
                + _SPARSE_BYTES_PER_EVENT * self.n_events
                + _SPARSE_BYTES_PER_FIRING * self.n_firings
                + _BLOCK_BYTES
            )
        costs = _IN_MEMORY_COSTS[self.settings.solver]
        n_problems, n_classes = self._problems_at_once()
        per_class = costs.per_weight * self.n_predicates + costs.per_score * self.n_events
        per_problem = per_class * n_classes + costs.per_firing * self.n_firings
        return n_problems * per_problem + _KEPT_BYTES_PER_WEIGHT * self.n_weights()

    def gathered_bytes(self) -> float:
        """Return what a streamed fit needs to gather its events into memory and solve there.

        Only `iis` is faster there, so for the other solvers this is infinite.
        """
        if self.settings.solver != "iis":
            return math.inf
        naming = _BYTES_PER_PREDICATE * self.n_predicates + _BLOCK_BYTES  # After the solver has ended.
        return max(self.solver_bytes(), naming) + self.matrix_bytes()

    def streamed_bytes(self, bytes_per_weight: int, *, minimal: bool = False) -> int:
        """Return what one process needs if the events are read in passes, given its `StreamedCosts`."""
        n_weights, for_predicates = self.n_weights(minimal=minimal), _BYTES_PER_PREDICATE * self.n_predicates
        if not self.multi_label:
            return bytes_per_weight * n_weights + for_predicates
        n_in_solvers = math.prod(self._problems_at_once()) * self.n_predicates
        return bytes_per_weight * n_in_solvers + _KEPT_BYTES_PER_WEIGHT * n_weights + for_predicates

    def _problems_at_once(self) -> tuple[int, int]:
        """Return how many problems are solved at once, and the number of classes in each."""
        return (min(thread_count(), self.n_labels), 2) if self.multi_label else (1, self.n_labels)


def extraction_bytes(n_values: int, n_firings: int) -> int:
    """Return the peak memory of extracting one table's predicates.

    A value has its span and its hash. A firing has its key, its site and its place in a set.
    """
    return 20 * n_values + 32 * n_firings


def encoder_bytes(extractor: FeatureExtractor) -> int:
    """Return the working memory that an encoder adds, or 0 with none. This loads the encoder.

    The fixed part is for cached vectors and one batch's predicates. The rest is for the sample of vectors
    that the thresholds are fitted to.
    """
    return 0 if extractor.encoder is None else 100_000_000 + 250_000 * extractor.encoder.open().width


def token_vector_bytes(n_tokens: int, width: int) -> int:
    """Return the peak memory of encoding one sequence for a tagger, which needs a vector for each token."""
    return 25 * n_tokens * width


def out_of_memory_error(
    extractor: FeatureExtractor, size: FitSize, needed: int, available: str
) -> TextmaxentError:
    """`available` is a clause that says how much memory there is, such as "2 GB of memory is free"."""
    sizes = extractor.plan.entry_sizes(extractor.vocabulary.keys)
    largest = max(sizes, key=sizes.__getitem__)
    return TextmaxentError(
        f"Training needs about {readable_size(needed)} for {size.n_predicates:,} predicates × "
        f"{size.n_labels:,} labels, and {available}. {_advise_sparse_fit(size)}The largest template is "
        f"{largest!r}, with {sizes[largest]:,} predicates. Give it a higher min_count or remove it, and "
        "check that the label column is the right one."
    )


def _advise_sparse_fit(size: FitSize) -> str:
    """Return a sentence of advice if only the settings keep the fit from being sparse."""
    settings = size.settings
    changes = {"solver": "iis"} if settings.solver != "iis" else {}
    changes |= {"pairs": "auto"} if settings.pairs == "all" else {}
    if not changes or not is_sparse(settings.model_copy(update=changes), size.n_predicates, size.n_labels):
        return ""
    wanted = " and ".join(f"'{name}: {value}'" for name, value in changes.items())
    return f"With {wanted}, only the pairs that matter are held, which takes far less. "
