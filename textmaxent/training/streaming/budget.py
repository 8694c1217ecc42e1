"""Keeping a process within its memory limit: how much is left, and what may use it."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from threading import Lock
from typing import TypeVar

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.machine import free_bytes, readable_size, stream_threads, thread_count
from textmaxent.features.table import TokenTable
from textmaxent.templates.template import Training
from textmaxent.text.sentences import spare_memory
from textmaxent.training.batches import Batch
from textmaxent.training.memory import LIBRARY_BYTES, STREAMED_COSTS, WORKING_BYTES

_Result = TypeVar("_Result")

_UNIT_POWERS = {"k": 1, "m": 2, "g": 3, "t": 4}
# An ordinary batch has fewer tokens and values than this.
_MAX_ORDINARY_BATCH = 1_000_000


def parse_size(size: object) -> int:
    """Return the bytes in a size, given as a number or as text such as 2GB, 500 MB, 1.5G or 4GiB."""
    if isinstance(size, int | float) and not isinstance(size, bool) and 0 < size < math.inf:
        return int(size)
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([kmgt])(i?)b?", str(size).strip().lower())
    if not found or not 0 < float(found[1]) < 1e30:
        raise TextmaxentError(f"The memory limit should be a size such as 2GB or 800MB, not {size!r:.40}.")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** _UNIT_POWERS[found[2]])


def check_solver(settings: Training, *, has_limit: bool) -> None:
    """Raise an error unless the solver and the penalty work on streamed data."""
    # Classic IIS splits each expected count by f#, and the number of those groups grows with the corpus.
    able = [name for name in STREAMED_COSTS if not (has_limit and name == "iis-classic")]
    mode = "within a memory limit" if has_limit else "on a cluster"
    if settings.solver not in able:
        raise TextmaxentError(
            f"The solver {settings.solver!r} cannot train {mode}. These can: {listing(able)}."
        )
    if settings.l1:
        raise TextmaxentError(f"An L1 penalty cannot be applied {mode}. For a small model, use max_features.")


def check_limit(limit: int, for_encoder: int) -> None:
    """Raise an error if the limit leaves no room to work on a batch. With no encoder, half will do."""
    working = WORKING_BYTES + for_encoder if for_encoder else WORKING_BYTES // 2
    if (needed := resident_bytes() + working) > limit:
        raise TextmaxentError(
            f"The memory limit of {readable_size(limit)} is too low: it covers the whole process, which "
            f"needs {readable_size(needed)} before any model. Raise it."
        )


def resident_bytes() -> int:
    import psutil

    return int(psutil.Process().memory_info().rss)


def spare_bytes(limit: int | None) -> int:
    """Return how much more memory this process may take."""
    return free_bytes() if limit is None else min(limit - resident_bytes(), free_bytes())


def room(limit: int | None, share: float, reserved: int = 0) -> int:
    """Return a share of the memory that is spare, beyond one batch's working memory and `reserved`."""
    return int(max(spare_bytes(limit) - WORKING_BYTES - reserved, 0) * share)


def solver_room(limit: int | None) -> int:
    """Return the memory that a solver may take. No batch is tokenised while it runs."""
    return spare_bytes(limit) - LIBRARY_BYTES


def is_oversized(table: TokenTable) -> bool:
    """Return whether a very long text makes this batch larger than an ordinary one."""
    return len(table.word_ids) + len(table.values.hashes) > _MAX_ORDINARY_BATCH


def map_batches(
    function: Callable[[Batch], _Result], batches: Iterable[Batch], limit: int | None, reserved: int = 0
) -> Iterator[_Result]:
    """Map on threads, if there is room for each to work on a batch. Under a limit, long texts take turns."""
    has_room = room(limit, 0.5, reserved) >= thread_count() * WORKING_BYTES // 2
    turn = Lock()

    def in_turn(batch: Batch) -> _Result:
        with turn if limit is not None and is_oversized(batch.table) else nullcontext():
            return function(batch)

    return stream_threads(in_turn, batches) if has_room else map(function, batches)


@contextmanager
def splitting_within(limit: int | None) -> Iterator[None]:
    """In this context, refuse a raw text with spans if splitting it into sentences would pass the limit."""
    token = spare_memory.set(None if limit is None else lambda: spare_bytes(limit) - LIBRARY_BYTES)
    try:
        yield
    finally:
        spare_memory.reset(token)
