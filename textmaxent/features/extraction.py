"""Rules × token table → the keys of the predicates that fire.

    key(rule, t) = extend(seed_rule, values of its atoms around token t, then the earlier labels it reads)

A tagger has an event for each token. A classifier has one for each example, made of what fired at any
token. An atom with several values, such as `chars(3)`, makes its rule fire once for each combination.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.jit import kernel
from textmaxent.base.keys import RULE_BITS, RULE_MASK, Keys, extend, padding, running_total
from textmaxent.features.comparing import Sides
from textmaxent.features.rules import Atom, Plan, Role, Rule
from textmaxent.features.table import Level, TokenTable

MOST_FIRINGS = 100_000_000
NO_LABELS = np.empty(0, np.uint64)
# The hash of a hidden value, and the key of any predicate that reads one.
_HIDDEN = np.uint64(0)

_WORD, _TOKEN, _ROW, _TEXT = map(int, Level)
_VALUE, _REQUIRE, _FORBID = map(int, Role)
# The columns of `Program.atoms` and `Program.rules`.
_LEVEL, _ROLE, _OFFSET, _COLUMN = range(4)
_FROM, _TO, _SOURCE, _SLIDES, _HISTORY, _PATH = range(6)
# Most rules have one value of each of some words, or all the values of one token. They need no search.
_GENERAL, _PLAIN, _LONE = range(3)


class Program(NamedTuple):
    """Some of a plan's rules, as arrays."""

    seeds: Keys
    rules: NDArray[np.int64]
    atoms: NDArray[np.int64]
    n_sources: int
    per_token: bool


def assemble(plan: Plan, numbers: list[int]) -> Program:
    columns = {attribute: number for number, attribute in enumerate(plan.attributes)}
    rules: list[tuple[int, ...]] = []
    atoms: list[tuple[int, ...]] = []
    for rule in (plan.rules[number] for number in numbers):
        first = len(atoms)
        for atom in rule.conditions + rule.atoms:
            if not atom.is_history:
                atoms.append((atom.attribute.kind.level, atom.role, atom.offset, columns[atom.attribute]))
        rules.append((first, len(atoms), rule.source, rule.slides, history_bits(rule.history), _path(rule)))
    return Program(
        plan.seeds[numbers],
        np.array(rules, np.int64).reshape(-1, 6),
        np.array(atoms, np.int64).reshape(-1, 4),
        max(len(plan.sources), 1),
        plan.task == "tag",
    )


def _path(rule: Rule) -> int:
    atoms = rule.conditions + rule.atoms
    if all(atom.is_history or (atom.role == Role.VALUE and atom.attribute.kind.is_single) for atom in atoms):
        return _PLAIN
    first, *others = atoms
    is_lone = (
        not (others or first.offset) and first.role == Role.VALUE and first.attribute.kind.level.has_place
    )
    return _LONE if is_lone else _GENERAL


def history_bits(distances: list[int]) -> int:
    return sum(1 << distance for distance in distances)


@dataclass(frozen=True, eq=False)
class FeatureKeys:
    indptr: NDArray[np.int64]
    keys: Keys
    sites: NDArray[np.int32]
    """If traced, for each key: its example, its token, and which combination of values it is."""
    counts: NDArray[np.int32]
    """If counted, how often each key fired in its event."""

    def compact(self) -> "FeatureKeys":
        """The arrays are views of larger ones, so copies take less memory to keep."""
        return FeatureKeys(self.indptr, self.keys.copy(), self.sites.copy(), self.counts.copy())

    def of_events(self, chosen: NDArray[np.bool_]) -> "FeatureKeys":
        sizes = np.diff(self.indptr)
        kept = np.repeat(chosen, sizes)
        sites, counts = (one[kept] if len(one) else one for one in (self.sites, self.counts))
        return FeatureKeys(running_total(sizes[chosen]), self.keys[kept], sites, counts)


def extract_keys(
    program: Program,
    table: TokenTable,
    label_hashes: Keys = NO_LABELS,
    *,
    trace: bool = False,
    repeats: bool = False,
    count: bool = False,
) -> FeatureKeys:
    """Without `label_hashes`, a rule that reads labels gives a partial key, which the search extends.

    An event lists each key once, unless `repeats` asks for every place where it fired.
    """
    n_tokens, hashes = len(table.word_ids), table.values.hashes
    if len(table.hidden):
        hashes = hashes.copy()
        hashes[table.hidden] = _HIDDEN
    room = (n_tokens + table.n_examples) * (len(program.seeds) + 24)
    room = min(room + len(table.values.hashes) * bool(table.vectors), MOST_FIRINGS // 10)
    while True:
        keys = np.empty(room, np.uint64)
        sites = np.empty((room if trace else 0, 3), np.int32)
        counts = np.zeros(room if count else 0, np.int32)
        indptr = _fill(program, table, hashes, label_hashes, repeats, keys, sites, counts)
        if indptr[-1] <= room:
            break
        room = int(indptr[-1])
        if room > MOST_FIRINGS:
            raise TextmaxentError(
                f"The template fires more than {MOST_FIRINGS:,} times on one batch of text. Split very long "
                "texts, or use fewer templates and fewer conjunctions of chars() or tails()."
            )
    if len(table.hidden):
        _drop_hidden(indptr, keys, sites, counts)
    counts = counts[: indptr[-1]]
    counts += 1
    # Keys can repeat within an event only if a rule slides over tokens or an atom has several values.
    if not repeats and (not program.per_token or table.is_multi_valued):
        _drop_repeats(indptr, keys, sites, counts)
    return FeatureKeys(indptr, keys[: indptr[-1]], sites[: indptr[-1]], counts[: indptr[-1]])


def count_firings(program: Program, table: TokenTable) -> int:
    """How many keys `extract_keys` holds before it drops the repeated ones. This holds none."""
    no_room = np.empty(0, np.uint64), np.empty((0, 3), np.int32), np.empty(0, np.int32)
    return int(_fill(program, table, table.values.hashes, NO_LABELS, False, *no_room)[-1])


def _fill(
    program: Program,
    table: TokenTable,
    hashes: Keys,
    label_hashes: Keys,
    repeats: bool,
    keys: Keys,
    sites: NDArray[np.int32],
    counts: NDArray[np.int32],
) -> NDArray[np.int64]:
    """Fill the last three arrays as far as they have room, and return the bounds of each event's keys."""
    indptr = np.empty((len(table.word_ids) if program.per_token else table.n_examples) + 1, np.int64)
    _extract(
        *program, table.starts, table.word_ids, table.n_words, hashes, table.slots, table.base,
        label_hashes, repeats, indptr, keys, sites, counts,
    )  # fmt: skip
    return indptr


def extract_operand(plan: Plan, atoms: tuple[Atom, ...], table: TokenTable) -> Sides:
    """What an expression yields in each text of the pairs, taken for an example of its own."""
    rule = Rule("", atoms)
    alone = replace(plan, sources=plan.sources[:1], rules=(rule,))
    table = replace(table, n_examples=len(table.starts) - 1)
    found = extract_keys(assemble(alone, [0]), table, trace=True, repeats=True)
    return Sides.of(table, found.keys, found.sites, lambda at: values_at(alone, rule, table, found.sites[at]))


def values_at(
    plan: Plan, rule: Rule, table: TokenTable, sites: NDArray[np.int32], tags: Sequence[str] = ()
) -> list[str]:
    """What a rule read at each of these sites, joined by spaces. A tagger gives its `tags`."""
    examples, tokens, rest = sites.astype(np.int64).T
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


@kernel()
def _extract(
    seeds: Keys,
    rules: NDArray[np.int64],
    atoms: NDArray[np.int64],
    n_sources: int,
    per_token: bool,
    starts: NDArray[np.int64],
    word_ids: NDArray[np.int32],
    n_words: int,
    hashes: Keys,
    slots: NDArray[np.int64],
    base: NDArray[np.int64],
    label_hashes: Keys,
    repeats: bool,
    indptr: NDArray[np.int64],
    keys: Keys,
    sites: NDArray[np.int32],
    more_firings: NDArray[np.int32],
) -> None:
    """Counts every firing in `indptr`, and writes those for which `keys` has room.

    Most of a long text's keys are the pieces of its words. Unless `repeats` asks for all, these are written
    only where the word first occurs in the event, and its other occurrences are counted in `more_firings`.

    Unsigned positions spare the inner loops a test for negative indices.
    """
    skips_repeats = not (per_token or repeats)
    latest_keys = np.full(n_words if skips_repeats else 0, -1, np.int64)
    first_values = np.empty(len(atoms), np.int64)
    for atom in range(len(atoms)):
        first_values[atom] = slots[base[atoms[atom, _COLUMN]]]
    total = example = indptr[0] = 0
    for event in range(len(indptr) - 1):
        if per_token:
            while starts[example + 1] <= event:
                example += 1
        else:
            example = event
        for rule in range(len(seeds)):
            seed, segment = seeds[rule], example * n_sources + rules[rule, _SOURCE]
            start, end = starts[np.uint64(segment)], starts[np.uint64(segment + 1)]
            first = event if per_token else start
            last = end if rules[rule, _SLIDES] and not per_token else first + 1
            if rules[rule, _PATH] == _PLAIN and total + last - first <= len(keys):
                for token in range(first, last):
                    key = seed
                    for own in range(np.uint64(rules[rule, _FROM]), np.uint64(rules[rule, _TO])):
                        at = token + atoms[own, _OFFSET]
                        if start <= at < end:
                            key = _extended(
                                key, hashes[np.uint64(first_values[own] + word_ids[np.uint64(at)])]
                            )
                        else:
                            key = _extended(key, padding(at - start if at < start else at - end + 1))
                    if rules[rule, _HISTORY] and len(label_hashes):
                        key = _with_history(key, rules[rule, _HISTORY], label_hashes, start, token)
                    keys[np.uint64(total)] = key
                    if len(sites):
                        sites[total, 0], sites[total, 1], sites[total, 2] = example, token, 0
                    total += 1
                continue
            if rules[rule, _PATH] == _LONE and last <= end:
                atom = rules[rule, _FROM]
                first_slot, is_of_word = base[atoms[atom, _COLUMN]], atoms[atom, _LEVEL] == _WORD
                first_key = np.int64(total)
                for token in range(first, last):
                    slot = first_slot + (word_ids[token] if is_of_word else token)
                    first_value, found = slots[slot], slots[slot + 1] - slots[slot]
                    if skips_repeats and is_of_word and found:
                        earlier = latest_keys[word_ids[token]]
                        if earlier >= first_key:
                            _count_again(more_firings, earlier, found)
                            continue
                        latest_keys[word_ids[token]] = total
                    for value in range(min(found, len(keys) - total)):
                        at = total + value
                        keys[np.uint64(at)] = _extended(seed, hashes[np.uint64(first_value + value)])
                        if len(sites):
                            sites[at, 0], sites[at, 1], sites[at, 2] = example, token, value
                    total += found
                continue
            for token in range(first, last):
                combination, combinations = 0, 1
                while combination < combinations:
                    key, rest, combinations = seed, combination, 1
                    for atom in range(rules[rule, _FROM], rules[rule, _TO]):
                        level, role, column = (
                            atoms[atom, _LEVEL],
                            atoms[atom, _ROLE],
                            atoms[atom, _COLUMN],
                        )
                        at = token + atoms[atom, _OFFSET]
                        if level < _ROW and not start <= at < end:
                            if role == _VALUE:
                                key = _extended(key, padding(at - start if at < start else at - end + 1))
                                continue
                            found = 0
                        else:
                            if level < _ROW:
                                slot = base[column] + (word_ids[at] if level == _WORD else at)
                            else:
                                slot = base[column] + (example if level == _ROW else segment)
                            found = slots[slot + 1] - slots[slot]
                            if role == _VALUE and found == 1:
                                key = _extended(key, hashes[slots[slot]])
                            elif role == _VALUE and found > 1:
                                key = _extended(key, hashes[slots[slot] + rest % found])
                                rest //= found
                                combinations = min(combinations * found, MOST_FIRINGS + 1)
                        if (found > 0) == (role == _FORBID):
                            combinations = 0
                            break
                    if combinations == 0:
                        break
                    if total + combinations - combination > len(keys):
                        total += combinations - combination
                        break
                    if rules[rule, _HISTORY] and len(label_hashes):
                        key = _with_history(key, rules[rule, _HISTORY], label_hashes, start, token)
                    keys[total] = key
                    if len(sites):
                        sites[total, 0], sites[total, 1], sites[total, 2] = example, token, combination
                    total += 1
                    combination += 1
        indptr[event + 1] = total


@kernel()
def _count_again(more_firings: NDArray[np.int32], first: int, size: int) -> None:
    for at in range(first, min(first + size, len(more_firings))):
        more_firings[at] += 1


@kernel()
def _with_history(key: np.uint64, bits: int, label_hashes: Keys, start: int, token: int) -> np.uint64:
    for distance in range(8, 0, -1):
        if bits >> distance & 1:
            at = token - distance
            key = _extended(key, label_hashes[at] if at >= start else padding(at - start))
    return key


@kernel()
def _extended(key: np.uint64, value: np.uint64) -> np.uint64:
    return _HIDDEN if (key == _HIDDEN) | (value == _HIDDEN) else extend(key, value)


@kernel()
def _drop_hidden(
    indptr: NDArray[np.int64], keys: Keys, sites: NDArray[np.int32], counts: NDArray[np.int32]
) -> None:
    """Removes the firings that read a hidden value, in place."""
    kept = start = 0
    for event in range(len(indptr) - 1):
        for position in range(start, indptr[event + 1]):
            keys[kept] = keys[position]
            for column in range(3 if len(sites) else 0):
                sites[kept, column] = sites[position, column]
            if len(counts):
                counts[kept] = counts[position]
            kept += keys[kept] != _HIDDEN
        start, indptr[event + 1] = indptr[event + 1], kept


@kernel()
def _drop_repeats(
    indptr: NDArray[np.int64], keys: Keys, sites: NDArray[np.int32], counts: NDArray[np.int32]
) -> None:
    """Keeps each event's first firing of a key, in place."""
    longest = 0
    for event in range(len(indptr) - 1):
        longest = max(longest, indptr[event + 1] - indptr[event])
    size = 4
    while size < 2 * longest:
        size *= 2
    # An entry is the position of a kept key; those of earlier events count as free.
    seen = np.full(size, -1, np.int32)
    kept = start = 0
    for event in range(len(indptr) - 1):
        end, event_start = indptr[event + 1], kept
        for position in range(start, end):
            key = keys[position]
            entry = np.int64((key >> np.uint64(RULE_BITS)) ^ (key & RULE_MASK)) & (size - 1)
            while seen[entry] >= event_start and keys[seen[entry]] != key:
                entry = (entry + 1) & (size - 1)
            if seen[entry] < event_start:
                seen[entry] = kept
                keys[kept] = key
                if len(sites):
                    for column in range(3):
                        sites[kept, column] = sites[position, column]
                if len(counts):
                    counts[kept] = counts[position]
                kept += 1
            elif len(counts):
                counts[seen[entry]] += counts[position]
        start = end
        indptr[event + 1] = kept
