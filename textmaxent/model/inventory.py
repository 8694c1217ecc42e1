"""What training learns by counting alone: the labels, the words and the predicates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.base.keys import Index, Keys, rule_numbers
from textmaxent.base.threads import stream_threads
from textmaxent.decoding.spans import Scheme, scheme_of, valid_transitions
from textmaxent.features.counting import NO_COUNTS, Counts, count_words, frequent_keys
from textmaxent.features.extractor import Extractor
from textmaxent.model.column_values import closed_sets, tally_columns
from textmaxent.model.labels import Label, sorted_labels
from textmaxent.model.shards import Shard
from textmaxent.templates.plan import Plan

# Above this share of ill-formed spans the data follows another convention, such as IOB1.
_MOST_ILL_FORMED = 0.1


@dataclass(frozen=True, eq=False)
class Inventory:
    labels: tuple[Label, ...]
    multi_label: bool
    vocabulary: Counts
    """Training's word counts, for a tagger or a template that reads `rare`."""
    index: Index
    scheme: Scheme | None = None
    """For a tagger of spans, the rules that its output keeps."""
    column_values: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each given column of few values, those that training saw."""


def take_inventory(
    extractor: Extractor, shards: Sequence[Shard], labels: tuple[Label, ...], min_count: int
) -> Inventory:
    vocabulary = count_vocabulary(extractor, shards)
    keys = frequent_keys(extractor.plan, count_predicates(extractor, shards, vocabulary), min_count)
    scheme = choose_scheme(labels, count_transitions(shards, labels)) if shards[0].is_tagged else None
    values = closed_sets(tally_columns(extractor.plan, (shard.table for shard in shards)))
    return Inventory(labels, shards[0].label_bounds is not None, vocabulary, Index.of(keys), scheme, values)


def training_labels(found: Iterable[Label], multi_label: bool) -> tuple[Label, ...]:
    labels = sorted_labels(found)
    if not labels:
        raise TextmaxentError(
            "There is nothing to train on: no example has both a label and a weight above 0."
        )
    if len(labels) < 2 and not multi_label:
        raise TextmaxentError(f"Every example has the label {listing(labels)}. Training needs at least two.")
    return labels


def count_vocabulary(extractor: Extractor, shards: Iterable[Shard]) -> Counts:
    if not extractor.plan.needs_word_counts:
        return NO_COUNTS
    return Counts.total(count_words(shard.table) for shard in shards)


def count_predicates(extractor: Extractor, shards: Iterable[Shard], vocabulary: Counts) -> Counts:
    def count(shard: Shard) -> Counts:
        return Counts.of(extractor.fire(shard.table, vocabulary, shard.history_hashes()).keys)

    return Counts.total(stream_threads(count, shards))


def count_transitions(shards: Iterable[Shard], labels: Sequence[Label]) -> NDArray[np.int64]:
    """For chunk tags, how often each follows each, laid out as `valid_transitions` is."""
    edge = len(labels) if scheme_of(labels) else 0
    counts = np.zeros((edge + 1, edge + 1), np.int64)
    for shard in shards if edge else ():
        path = np.insert(shard.targets(labels), shard.table.starts, edge)
        np.add.at(counts, (path[:-1], path[1:]), 1)
    return counts


def choose_scheme(labels: Sequence[Label], transitions: NDArray[np.int64]) -> Scheme | None:
    scheme = scheme_of(labels)
    if scheme is None:
        return None
    valid = valid_transitions(labels, scheme)
    openings = transitions[:, :-1][:, valid[-1, :-1] & (np.array(labels) != "O")].sum()
    return scheme if transitions[~valid].sum() <= _MOST_ILL_FORMED * openings else None


def entry_of(plan: Plan, keys: Keys) -> NDArray[np.int64]:
    """For each predicate, the place in `plan.entries` of the entry that yields it."""
    return np.array(plan.entry_numbers())[rule_numbers(keys)]


def predicates_per_entry(plan: Plan, keys: Keys) -> dict[str, int]:
    counts = np.bincount(entry_of(plan, keys), minlength=len(plan.entries))
    return dict(zip(plan.entries, counts.tolist(), strict=True))


def warn_of_idle_entries(plan: Plan, keys: Keys) -> None:
    idle = [entry for entry, count in predicates_per_entry(plan, keys).items() if not count]
    if idle:
        warn(
            f"The template{'s' * (len(idle) > 1)} {listing(map(repr, idle))} never fired in the training "
            "data, or too seldom to reach min_count."
        )
