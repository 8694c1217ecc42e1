"""The memory limit, and what each solver costs beyond memory."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Examples
from textmaxent.base.machine import free_bytes, readable_size, stream_threads, thread_count
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.templates.schema import Training

_Result = TypeVar("_Result")

_UNITS = {"k": 1, "m": 2, "g": 3, "t": 4}
# Room for one batch as it is tokenised or fired, and for the libraries and kernels not yet loaded.
WORKING_BYTES = 200_000_000
# An encoder's remembered vectors and one batch's predicates; the sample that its thresholds are fitted to.
_VECTOR_BYTES, _BYTES_A_DIMENSION = 100_000_000, 250_000
_BYTES_A_TOKENS_DIMENSION = 25
# Its key, its place in the index, its variances and its name.
BYTES_A_PREDICATE = 160


@dataclass(frozen=True)
class Costs:
    """Bytes for each weight, that is, for each of F predicates × L labels."""

    driver: int
    """In the process that runs the solver."""
    worker: int
    sent: int
    """To and from each worker, for each pass over the events."""


COSTS = {"iis": Costs(60, 32, 12), "lbfgs": Costs(340, 40, 16), "iis-classic": Costs(72, 40, 16)}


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


def model_bytes(bytes_a_weight: int, n_predicates: int, n_labels: int) -> int:
    return n_predicates * (bytes_a_weight * n_labels + BYTES_A_PREDICATE)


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


def map_batches(
    function: Callable[[Any], _Result], batches: Iterable[Any], limit: int | None, reserved: int = 0
) -> Iterator[_Result]:
    """On threads, if there is room for each to work on a batch."""
    has_room = room(limit, 0.5, reserved) >= thread_count() * WORKING_BYTES // 2
    return stream_threads(function, batches) if has_room else map(function, batches)


def vector_bytes(extractor: FeatureExtractor) -> int:
    """The working memory that an encoder's vectors add. This opens the encoder, which is then resident."""
    return (
        0 if extractor.source is None else _VECTOR_BYTES + _BYTES_A_DIMENSION * extractor.source.open().width
    )


def check_sequences(extractor: FeatureExtractor, examples: Examples, limit: int | None) -> None:
    """An example is never split, and each of its tokens can have a vector and hundreds of predicates."""
    if extractor.source is None or limit is None or extractor.layout.task != "tag":
        return
    longest = max(map(len, examples.inputs[extractor.layout.texts[0]]))
    needed = longest * extractor.source.open().width * _BYTES_A_TOKENS_DIMENSION
    if needed > vector_bytes(extractor) + room(limit, 0.5):
        raise TextmaxentError(
            f"With this encoder, a sequence of {longest:,} tokens needs {readable_size(needed)}, which the "
            "memory limit does not leave. Split it into sentences, or raise the limit."
        )


def check_limit(limit: int, reserved: int = 0) -> None:
    if (least := resident_bytes() + WORKING_BYTES + reserved) > limit:
        raise TextmaxentError(
            f"The memory limit of {readable_size(limit)} is too low: it covers the whole process, which "
            f"needs {readable_size(least)} before any model. Raise it."
        )
