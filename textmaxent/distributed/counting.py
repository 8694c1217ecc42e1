"""The predicates that reach `min_count`, found without ever holding all the rare ones.

Each partition writes sorted runs of (key, count). Keys are hashes, so equal ranges of them hold about equally
many, and one range at a time is merged over all runs of all partitions.
"""

from collections.abc import Iterator

import numpy as np

from textmaxent.base.keys import Counts
from textmaxent.distributed.budget import map_batches, room
from textmaxent.distributed.engine import Partitions
from textmaxent.distributed.store import Store
from textmaxent.distributed.tokens import TokenPartition
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.training.batches import Batch

# An entry takes 16 bytes, and merging makes copies of it.
_BYTES_AN_ENTRY = 100
_FEWEST_ENTRIES, _MOST_ENTRIES = 500_000, 4_000_000


def frequent_predicates(
    tokens: Partitions, extractor: FeatureExtractor, min_count: int, memory_limit: int | None
) -> Counts:
    """The extractor has its states."""
    runs = tokens.map(_write_runs, extractor)
    n_ranges = sum(runs.ask(_count_entries)) // _entries_at_once(memory_limit) + 1
    edges = [(number << 64) // n_ranges for number in range(n_ranges + 1)]

    def frequent(lowest: int, end: int) -> Counts:
        keys, counts = Counts.total(runs.ask(_merge_range, lowest, end - 1))
        kept = extractor.plan.is_frequent(keys, counts, min_count)
        return Counts(keys[kept], counts[kept])

    return Counts(*map(np.concatenate, zip(*map(frequent, edges, edges[1:]), strict=True)))


def _entries_at_once(memory_limit: int | None) -> int:
    return min(max(room(memory_limit, 0.5) // _BYTES_AN_ENTRY, _FEWEST_ENTRIES), _MOST_ENTRIES)


def _write_runs(tokens: TokenPartition, extractor: FeatureExtractor) -> Store[Counts]:
    def count(batch: Batch) -> Counts:
        return Counts.of(batch.keys(extractor).keys)

    def runs() -> Iterator[Counts]:
        pending: list[Counts] = []
        for counts in map_batches(count, tokens, tokens.memory_limit):
            pending.append(counts)
            if sum(len(waiting.keys) for waiting in pending) >= most:
                yield Counts.total(pending)
                pending = []
        yield Counts.total(pending)

    most = _entries_at_once(tokens.memory_limit)
    return Store(room(tokens.memory_limit, 0.05), runs())


def _count_entries(runs: Store[Counts]) -> int:
    return sum(len(run.keys) for run in runs)


def _merge_range(runs: Store[Counts], lowest: int, highest: int) -> Counts:
    def within(run: Counts) -> Counts:
        inside = slice(
            np.searchsorted(run.keys, np.uint64(lowest)),
            np.searchsorted(run.keys, np.uint64(highest), "right"),
        )
        # Copied, so that the run is unmapped.
        return Counts(run.keys[inside].copy(), run.counts[inside].copy())

    return Counts.total(map(within, runs))
