"""Readable values of predicates, rebuilt from where they fired only when they are to be shown or saved."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.keys import Keys, hash_strings
from textmaxent.features.extraction import FeatureKeys
from textmaxent.features.extractor import FeatureExtractor, Sites
from textmaxent.features.rules import Atom, Plan, Role, Rule
from textmaxent.features.table import Level, TokenTable


def name_sites(
    extractor: FeatureExtractor, tables: Iterable[tuple[TokenTable, Sequence[str]]], keys: Keys, sites: Sites
) -> list[str]:
    """`tables` are those that `fit_transform` found the sites in, each with its tags."""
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
    """The values of the keys that fired at these sites, joined by spaces. A tagger gives its `tags`."""
    plan, names = extractor.plan, np.empty(len(keys), object)
    numbers = plan.rule_numbers(keys)
    present = np.unique(numbers)
    table = extractor.completed(table, {atom.attribute for at in present for atom in plan.rules[at].atoms})
    for number in present:
        chosen = np.flatnonzero(numbers == number)
        names[chosen] = _name_rule(plan, plan.rules[number], table, sites[chosen].astype(np.int64), tags)
    return names.tolist()


def _name_rule(
    plan: Plan, rule: Rule, table: TokenTable, sites: NDArray[np.int64], tags: Sequence[str]
) -> list[str]:
    examples, tokens, rest = sites.T
    segments = examples * max(len(plan.sources), 1) + rule.source
    starts, ends = table.starts[segments], table.starts[segments + 1]
    parts = []
    for atom in rule.atoms:
        if atom.role != Role.VALUE:
            continue
        at = tokens + atom.offset
        inside = ((starts <= at) & (at < ends)) | (not atom.attribute.kind.level.has_place)
        part = np.empty(len(sites), object)
        beyond = np.where(at < starts, at - starts, at - ends + 1)[~inside].tolist()
        part[~inside] = [f"<start{distance}>" if distance < 0 else f"<end+{distance}>" for distance in beyond]
        if atom.is_history:
            part[inside] = [tags[token] for token in at[inside].tolist()]
        else:
            slots = _slots(plan, table, atom, at[inside], segments[inside])
            rest[inside], choice = np.divmod(rest[inside], table.slots[slots + 1] - table.slots[slots])
            part[inside] = table.values.pick(table.slots[slots] + choice)
        parts.append(part.tolist())
    if not parts:
        return ["true" if rule.atoms else ""] * len(sites)
    return list(map(" ".join, zip(*parts, strict=True)))


def _slots(
    plan: Plan, table: TokenTable, atom: Atom, tokens: NDArray[np.int64], segments: NDArray[np.int64]
) -> NDArray[np.int64]:
    base, level = table.base[plan.attributes.index(atom.attribute)], atom.attribute.kind.level
    if level.has_place:
        return base + (table.word_ids[tokens] if level == Level.WORD else tokens)
    return base + (segments if level == Level.TEXT else segments // max(len(plan.sources), 1))


def tokens_read(rule: Rule, token: int, start: int, end: int) -> list[int]:
    """The tokens of the segment `start`..`end` that a firing at `token` is about, counted from its start."""
    read = {token + atom.offset for atom in rule.atoms if atom.attribute.kind.level.has_place}
    return sorted(at - start for at in read if start <= at < end)


@dataclass(frozen=True)
class Predicate:
    key: int
    rule: int
    value: str
    tokens: list[int] = field(default_factory=list)
    """Every token that it read, wherever it fired, counted from the start of its rule's text column."""
    count: int = 1


def list_predicates(
    extractor: FeatureExtractor, table: TokenTable, tags: Sequence[str] = (), only: int | None = None
) -> list[list[Predicate]]:
    """Each event's distinct predicates, or `only` one's, in the template's order. A tagger gives `tags`."""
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
        fired.tokens.extend(tokens_read(rule, token, starts[segment], starts[segment + 1]))
    return [
        [Predicate(f.key, f.rule, f.value, sorted(set(f.tokens)), repeats[at, f.key]) for f in event.values()]
        for at, event in enumerate(events)
    ]
