"""Finding the frequent predicates and the public words of a corpus, without ever holding all the rare ones.

Each partition writes sorted runs of keys with their tallies. Keys are hashes, so equal ranges of them hold
about equally many keys. One range at a time is merged over all runs of all partitions, and then filtered.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np

from textmaxent.base.keys import Counts, Keys
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.training.batches import Batch
from textmaxent.training.privacy import Holders, value_holders
from textmaxent.training.streaming.budget import map_batches, room
from textmaxent.training.streaming.engine import Partitions
from textmaxent.training.streaming.store import Store
from textmaxent.training.streaming.tokens import TokenPartition

_Tally = TypeVar("_Tally", Counts, Holders)

# A tally has several numbers for each key. Each takes 8 bytes, and merging copies it several times.
_BYTES_PER_NUMBER = 50
_MIN_NUMBERS, _MAX_NUMBERS = 1_000_000, 8_000_000


def count_frequent_predicates(
    tokens: Partitions[TokenPartition],
    extractor: FeatureExtractor,
    min_count: int,
    min_ngram_count: int,
    memory_limit: int | None,
) -> Counts:
    """Count the predicates that are frequent enough to keep. The extractor's states must be fitted."""
    frequent = []
    for keys, counts in _total_by_range(tokens, Counts, _count_predicates, extractor, memory_limit):
        kept = extractor.plan.is_frequent(keys, counts, min_count, min_ngram_count)
        frequent.append(Counts(keys[kept], counts[kept]))
    return Counts(*map(np.concatenate, zip(*frequent, strict=True)))


def find_public_values(
    tokens: Partitions[TokenPartition], extractor: FeatureExtractor, memory_limit: int | None
) -> Keys:
    """Return the sorted hashes of the words and values that several texts hold."""
    parts = _total_by_range(tokens, Holders, _find_holders, extractor, memory_limit)
    return np.concatenate([holders.public_keys for holders in parts])


def _count_predicates(extractor: FeatureExtractor, batch: Batch) -> Counts:
    return Counts.of(batch.keys(extractor).keys)


def _find_holders(extractor: FeatureExtractor, batch: Batch) -> Holders:
    return value_holders(extractor.plan, batch)


def _total_by_range(
    tokens: Partitions[TokenPartition],
    kind: type[_Tally],
    tally: Callable[[FeatureExtractor, Batch], _Tally],
    extractor: FeatureExtractor,
    memory_limit: int | None,
) -> Iterator[_Tally]:
    """Yield the total of every batch's tally, one range of keys at a time."""
    runs = tokens.map(_write_runs, kind, tally, extractor)
    n_ranges = sum(runs.ask(_count_keys)) // _keys_at_once(kind, memory_limit) + 1
    for lowest, end in pairwise((number << 64) // n_ranges for number in range(n_ranges + 1)):
        yield kind.total(runs.ask(_merge_range, kind, lowest, end - 1))


def _keys_at_once(kind: type[_Tally], memory_limit: int | None) -> int:
    numbers = min(max(room(memory_limit, 0.5) // _BYTES_PER_NUMBER, _MIN_NUMBERS), _MAX_NUMBERS)
    return numbers // len(kind._fields)


def _write_runs(
    tokens: TokenPartition,
    kind: type[_Tally],
    tally: Callable[[FeatureExtractor, Batch], _Tally],
    extractor: FeatureExtractor,
) -> Store[_Tally]:
    max_keys = _keys_at_once(kind, tokens.memory_limit)

    def runs() -> Iterator[_Tally]:
        pending: list[_Tally] = []
        for found in map_batches(partial(tally, extractor), tokens, tokens.memory_limit):
            pending.append(found)
            if sum(len(waiting.keys) for waiting in pending) >= max_keys:
                yield kind.total(pending)
                pending = []
        yield kind.total(pending)

    return Store(room(tokens.memory_limit, 0.05), runs())


def _count_keys(runs: Store[_Tally]) -> int:
    return sum(len(run.keys) for run in runs)


def _merge_range(runs: Store[_Tally], kind: type[_Tally], lowest: int, highest: int) -> _Tally:
    def within(run: _Tally) -> _Tally:
        inside = slice(
            np.searchsorted(run.keys, np.uint64(lowest)),
            np.searchsorted(run.keys, np.uint64(highest), "right"),
        )
        # A view would keep the run mapped into memory.
        return kind._make(array[inside].copy() for array in run)

    return kind.total(map(within, runs))
