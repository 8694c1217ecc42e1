"""The memory limit, and what each solver costs beyond memory."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from threading import Lock
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Examples
from textmaxent.base.machine import free_bytes, readable_size, stream_threads, thread_count
from textmaxent.distributed.long_texts import is_oversized, long_rows, working_bytes
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.solvers.solve import PAIRS_A_FIRING, SPARSE_IIS
from textmaxent.templates.schema import Training
from textmaxent.text.sentences import spare_memory
from textmaxent.training.batches import Batch
from textmaxent.training.settings import is_sparse
from textmaxent.training.training_set import training_bytes

_Result = TypeVar("_Result")

_UNITS = {"k": 1, "m": 2, "g": 3, "t": 4}
# Room for one batch as it is tokenised or fired, and its part for libraries and kernels not yet loaded.
WORKING_BYTES, LIBRARY_BYTES = 200_000_000, 50_000_000
# An encoder's remembered vectors and one batch's predicates; the sample that its thresholds are fitted to.
_VECTOR_BYTES, _BYTES_A_DIMENSION = 100_000_000, 250_000
_BYTES_A_TOKENS_DIMENSION = 25
# Its key, its place in the index, its variances and its name.
BYTES_A_PREDICATE = 160
_BYTES_AN_EVENT, _BYTES_A_FIRING, _BYTES_A_LOG_ODDS = 40, 4, 16
# For each pair that matters, with the models that hold it.
_BYTES_A_PAIR = 23
# A `prune` that is given may leave every pair in those models.
_BYTES_AN_UNPRUNED_PAIR = 28
# A block of scores over all labels, or the keys of a batch whose predicates are named.
_BLOCK_BYTES = 35_000_000


@dataclass(frozen=True)
class Costs:
    """Bytes for each weight, that is, for each of F predicates × L labels, or each pair that matters."""

    driver: int
    """In the process that runs the solver."""
    worker: int
    sent: int
    """To and from each worker in most passes over the events, at most."""


COSTS = {"iis": Costs(72, 32, 8), "lbfgs": Costs(340, 40, 16), "iis-classic": Costs(72, 40, 16)}


def check_solver(settings: Training, *, has_limit: bool) -> None:
    """Classic IIS splits each expected count by f#, and the number of those groups grows with the corpus."""
    able = [name for name in COSTS if not (has_limit and name == "iis-classic")]
    mode = "within a memory limit" if has_limit else "on a cluster"
    if settings.solver not in able:
        raise TextmaxentError(
            f"The solver {settings.solver!r} cannot train {mode}. These can: {listing(able)}."
        )
    if settings.l1:
        raise TextmaxentError(f"An L1 penalty cannot be applied {mode}. For a small model, use max_features.")


@dataclass(frozen=True)
class Job:
    """The sizes that settle what training costs."""

    settings: Training
    n_events: int
    n_firings: int
    n_predicates: int
    n_labels: int
    multi_label: bool
    pairs_a_predicate: tuple[float, float]
    """As `pairs_a_predicate` gives them."""

    @property
    def sparse(self) -> bool:
        return is_sparse(self.settings, self.n_predicates, self.n_labels)

    def n_weights(self, *, fewest: bool = False) -> int:
        """A sparse problem can do with the `fewest`, which are the pairs that were seen."""
        return round(
            self.n_predicates * (self.pairs_a_predicate[not fewest] if self.sparse else self.n_labels)
        )

    def summed_bytes(self, bytes_a_weight: int, *, fewest: bool = False) -> int:
        n_weights, result = self.n_weights(fewest=fewest), 0
        if self.multi_label:  # Each thread trains one label's two answers.
            result = _BYTES_A_LOG_ODDS * n_weights
            n_weights = min(thread_count(), self.n_labels) * 2 * self.n_predicates
        return bytes_a_weight * n_weights + result + BYTES_A_PREDICATE * self.n_predicates

    def solving_bytes(self) -> int:
        """For the solver that has all the events in memory."""
        if self.sparse and not self.multi_label:
            unpruned = 0 if self.settings.prune is None else _BYTES_AN_UNPRUNED_PAIR
            return (
                (_BYTES_A_PAIR + unpruned) * self.n_weights()
                + SPARSE_IIS.bytes_per_score * self.n_events
                + SPARSE_IIS.bytes_per_nonzero * self.n_firings
                + _BLOCK_BYTES
            )
        sizes = (self.n_events, self.n_firings, self.n_predicates, self.n_labels)
        return training_bytes(self.settings.solver, *sizes, sparse=self.sparse, multi_label=self.multi_label)

    def event_bytes(self) -> int:
        return (
            _BYTES_AN_EVENT + self.multi_label * self.n_labels
        ) * self.n_events + _BYTES_A_FIRING * self.n_firings

    def gathered_bytes(self) -> float:
        """To bring the events together for that solver. Only `iis` has a faster one there."""
        if self.settings.solver != "iis":
            return math.inf
        # Names are made once the solver has ended.
        naming = BYTES_A_PREDICATE * self.n_predicates + _BLOCK_BYTES
        return max(self.solving_bytes(), naming) + self.event_bytes()


def pairs_a_predicate(uses: NDArray[np.integer], n_labels: int) -> tuple[float, float]:
    """In a sparse problem: at most how many were seen, and about how many will matter."""
    seen, wanted = (np.minimum(uses * factor, n_labels).mean() for factor in (1, PAIRS_A_FIRING))
    return float(seen), float(wanted)


def parse_size(size: object) -> int:
    """A number of bytes, or text such as 2GB, 500 MB, 1.5G or 4GiB."""
    if isinstance(size, int | float) and not isinstance(size, bool) and 0 < size < math.inf:
        return int(size)
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([kmgt])(i?)b?", str(size).strip().lower())
    if not found or not 0 < float(found[1]) < 1e30:
        raise TextmaxentError(f"The memory limit should be a size such as 2GB or 800MB, not {size!r:.40}.")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** _UNITS[found[2]])


def resident_bytes() -> int:
    import psutil

    return int(psutil.Process().memory_info().rss)


def spare_bytes(limit: int | None) -> int:
    """What this process may still take."""
    return free_bytes() if limit is None else min(limit - resident_bytes(), free_bytes())


def room(limit: int | None, share: float, reserved: int = 0) -> int:
    """A share of what is spare after the working memory and `reserved`."""
    return int(max(spare_bytes(limit) - WORKING_BYTES - reserved, 0) * share)


def solver_room(limit: int | None) -> int:
    """What a solver may take. No batch is tokenised meanwhile, so it leaves room only for libraries."""
    return spare_bytes(limit) - LIBRARY_BYTES


def map_batches(
    function: Callable[[Batch], _Result], batches: Iterable[Batch], limit: int | None, reserved: int = 0
) -> Iterator[_Result]:
    """On threads, if there is room for each to work on a batch. Under a limit, long texts take turns."""
    has_room = room(limit, 0.5, reserved) >= thread_count() * WORKING_BYTES // 2
    turn = Lock()

    def in_turn(batch: Batch) -> _Result:
        with turn if limit is not None and is_oversized(batch.table) else nullcontext():
            return function(batch)

    return stream_threads(in_turn, batches) if has_room else map(function, batches)


def vector_bytes(extractor: FeatureExtractor) -> int:
    """The working memory that an encoder's vectors add. This opens the encoder, which is then resident."""
    return (
        0 if extractor.source is None else _VECTOR_BYTES + _BYTES_A_DIMENSION * extractor.source.open().width
    )


def check_sequences(extractor: FeatureExtractor, examples: Examples, limit: int | None) -> None:
    """Refuse an example that would pass the limit. Batches are of bounded size, but no example is split."""
    if limit is None or not extractor.layout.texts:
        return
    if extractor.source is not None and extractor.layout.task == "tag":
        longest = max(map(len, examples.inputs[extractor.layout.texts[0]]))
        needed = longest * extractor.source.open().width * _BYTES_A_TOKENS_DIMENSION
        if needed > vector_bytes(extractor) + room(limit, 0.5):
            raise TextmaxentError(
                f"With this encoder, a sequence of {longest:,} tokens needs {readable_size(needed)}, which "
                "the memory limit does not leave. Split it into sentences, or raise the limit."
            )
    for row in long_rows(extractor, examples):
        spare = min(WORKING_BYTES + room(limit, 0.5), spare_bytes(limit))
        if (needed := working_bytes(extractor, examples.take([row]))) > spare:
            place = f"The text at {examples.places[row].where()}" if examples.places else "One text"
            raise TextmaxentError(
                f"{place} is so long that it needs about {readable_size(needed)} by itself, and the memory "
                f"limit leaves {readable_size(max(spare, 0))} for one text. Split it up, or raise the "
                f"limit by {readable_size(2 * (needed - spare))}."
            )


@contextmanager
def splitting_within(limit: int | None) -> Iterator[None]:
    """Meanwhile, a raw text with spans is refused if splitting it into sentences would pass the limit."""
    token = spare_memory.set(None if limit is None else lambda: spare_bytes(limit) - LIBRARY_BYTES)
    try:
        yield
    finally:
        spare_memory.reset(token)


def check_limit(limit: int, for_vectors: int) -> None:
    """A batch with no vectors can do with half the working memory, as it does with no limit."""
    working = WORKING_BYTES + for_vectors if for_vectors else WORKING_BYTES // 2
    if (least := resident_bytes() + working) > limit:
        raise TextmaxentError(
            f"The memory limit of {readable_size(limit)} is too low: it covers the whole process, which "
            f"needs {readable_size(least)} before any model. Raise it."
        )
