"""The frequent predicates and the shared words of a corpus, found without ever holding all the rare ones.

Each partition writes sorted runs of keys with their tallies. Keys are hashes, so equal ranges of them hold
about equally many, and one range at a time is merged over all runs of all partitions.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np

from textmaxent.base.keys import Counts, Keys
from textmaxent.distributed.budget import map_batches, room
from textmaxent.distributed.engine import Partitions
from textmaxent.distributed.store import Store
from textmaxent.distributed.tokens import TokenPartition
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.training.batches import Batch
from textmaxent.training.privacy import Holders, value_holders

_Tally = TypeVar("_Tally", Counts, Holders)

# Each of an entry's numbers takes 8 bytes, and merging makes copies of them.
_BYTES_A_NUMBER = 50
_FEWEST_NUMBERS, _MOST_NUMBERS = 1_000_000, 8_000_000


def frequent_predicates(
    tokens: Partitions,
    extractor: FeatureExtractor,
    min_count: int,
    min_pair_count: int,
    memory_limit: int | None,
) -> Counts:
    """The extractor has its states."""
    frequent = []
    for keys, counts in _by_range(tokens, Counts, _count_predicates, extractor, memory_limit):
        kept = extractor.plan.is_frequent(keys, counts, min_count, min_pair_count)
        frequent.append(Counts(keys[kept], counts[kept]))
    return Counts(*map(np.concatenate, zip(*frequent, strict=True)))


def shared_values(tokens: Partitions, extractor: FeatureExtractor, memory_limit: int | None) -> Keys:
    """The sorted hashes of the words and given values that several texts hold."""
    parts = _by_range(tokens, Holders, _find_holders, extractor, memory_limit)
    return np.concatenate([holders.public_keys for holders in parts])


def _count_predicates(extractor: FeatureExtractor, batch: Batch) -> Counts:
    return Counts.of(batch.keys(extractor).keys)


def _find_holders(extractor: FeatureExtractor, batch: Batch) -> Holders:
    return value_holders(extractor.plan, batch)


def _by_range(
    tokens: Partitions,
    kind: type[_Tally],
    tally: Callable[[FeatureExtractor, Batch], _Tally],
    extractor: FeatureExtractor,
    memory_limit: int | None,
) -> Iterator[_Tally]:
    """The total of every batch's tally, one range of keys at a time."""
    runs = tokens.map(_write_runs, kind, tally, extractor)
    n_ranges = sum(runs.ask(_count_entries)) // _entries_at_once(kind, memory_limit) + 1
    for lowest, end in pairwise((number << 64) // n_ranges for number in range(n_ranges + 1)):
        yield kind.total(runs.ask(_merge_range, kind, lowest, end - 1))


def _entries_at_once(kind: type[_Tally], memory_limit: int | None) -> int:
    numbers = min(max(room(memory_limit, 0.5) // _BYTES_A_NUMBER, _FEWEST_NUMBERS), _MOST_NUMBERS)
    return numbers // len(kind._fields)


def _write_runs(
    tokens: TokenPartition,
    kind: type[_Tally],
    tally: Callable[[FeatureExtractor, Batch], _Tally],
    extractor: FeatureExtractor,
) -> Store[_Tally]:
    most = _entries_at_once(kind, tokens.memory_limit)

    def runs() -> Iterator[_Tally]:
        pending: list[_Tally] = []
        for found in map_batches(partial(tally, extractor), tokens, tokens.memory_limit):
            pending.append(found)
            if sum(len(waiting.keys) for waiting in pending) >= most:
                yield kind.total(pending)
                pending = []
        yield kind.total(pending)

    return Store(room(tokens.memory_limit, 0.05), runs())


def _count_entries(runs: Store[_Tally]) -> int:
    return sum(len(run.keys) for run in runs)


def _merge_range(runs: Store[_Tally], kind: type[_Tally], lowest: int, highest: int) -> _Tally:
    def within(run: _Tally) -> _Tally:
        inside = slice(
            np.searchsorted(run.keys, np.uint64(lowest)),
            np.searchsorted(run.keys, np.uint64(highest), "right"),
        )
        # Copied, so that the run is unmapped.
        return kind._make(array[inside].copy() for array in run)

    return kind.total(map(within, runs))
