"""Gives predicates their readable names, such as "new york".

Extraction yields only hashes. A name is rebuilt, when it is to be shown or saved, from a site where it fired.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.keys import Keys, hash_strings
from textmaxent.features.extraction import FeatureKeys, values_at
from textmaxent.features.extractor import FeatureExtractor, Sites
from textmaxent.features.rules import Rule
from textmaxent.features.table import TokenTable

# Names are built in batches, because building one takes several times the memory of keeping it.
_NAMES_AT_ONCE = 100_000


def name_sites(
    extractor: FeatureExtractor, tables: Iterable[tuple[TokenTable, Sequence[str]]], keys: Keys, sites: Sites
) -> list[str]:
    """Return the name of each key. `tables` are those given to `fit_transform`, each with its tags."""
    names = np.empty(len(keys), object)
    for number, (table, tags) in enumerate(tables):
        own = np.flatnonzero(sites[:, 0] == number)
        names[own] = name_keys(extractor, table, keys[own], sites[own, 1:], tags)
    return names.tolist()


def name_keys(
    extractor: FeatureExtractor,
    table: TokenTable,
    keys: Keys,
    sites: NDArray[np.int32],
    tags: Sequence[str] = (),
) -> list[str]:
    """Return the names of keys that fired at these sites of one table. A tagger also gives its `tags`."""
    plan, names = extractor.plan, np.empty(len(keys), object)
    numbers = plan.rule_numbers(keys)
    present = np.unique(numbers)
    table = extractor.completed(table, {atom.attribute for at in present for atom in plan.rules[at].atoms})
    for number in present:
        own = np.flatnonzero(numbers == number)
        for chosen in np.array_split(own, len(own) // _NAMES_AT_ONCE + 1):
            names[chosen] = values_at(plan, plan.rules[number], table, sites[chosen], tags)
    return names.tolist()


def _tokens_read(rule: Rule, token: int, start: int, end: int) -> list[int]:
    """Return the tokens that a firing at `token` read, counted from the `start` of its segment."""
    placed = (
        atom for atom in rule.atoms if atom.attribute.level.has_place and atom.attribute.name != "anywhere"
    )
    read = {token + atom.offset for atom in placed}
    return sorted(at - start for at in read if start <= at < end)


@dataclass(frozen=True)
class Predicate:
    """A predicate that fired in one event."""

    key: int
    rule: int
    """Its rule's position in the plan."""
    value: str
    tokens: list[int] = field(default_factory=list)
    """The tokens that it read in all its firings, counted from the start of its rule's text column."""
    count: int = 1
    """How often it fired."""


def list_predicates(
    extractor: FeatureExtractor, table: TokenTable, tags: Sequence[str] = (), only: int | None = None
) -> list[list[Predicate]]:
    """Return the distinct predicates of each event, in the template's order.

    With `only`, the result has just that event. A tagger also gives its `tags`.
    """
    plan = extractor.plan
    extracted = extractor.extract(table, hash_strings(tags), trace=True, repeats=True)
    if only is not None:
        own = slice(*extracted.indptr[only : only + 2])
        extracted = FeatureKeys(
            np.array([0, own.stop - own.start]), extracted.keys[own], extracted.sites[own], extracted.counts
        )
    values = name_keys(extractor, table, extracted.keys, extracted.sites, tags)
    owners = np.repeat(np.arange(len(extracted.indptr) - 1), np.diff(extracted.indptr))
    starts = table.starts.tolist()
    events: list[dict[int, Predicate]] = [{} for _ in extracted.indptr[1:]]
    repeats: Counter[tuple[int, int]] = Counter()
    columns = (owners, extracted.keys, plan.rule_numbers(extracted.keys), extracted.sites)
    for value, event, key, number, (example, token, _) in zip(
        values, *(column.tolist() for column in columns), strict=True
    ):
        rule = plan.rules[number]
        segment = example * max(len(plan.sources), 1) + rule.source
        fired = events[event].setdefault(key, Predicate(key, number, value))
        repeats[event, key] += 1
        fired.tokens.extend(_tokens_read(rule, token, starts[segment], starts[segment + 1]))
    return [
        [Predicate(f.key, f.rule, f.value, sorted(set(f.tokens)), repeats[at, f.key]) for f in event.values()]
        for at, event in enumerate(events)
    ]
