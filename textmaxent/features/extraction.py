"""Applies rules to a token table, and gives the key of each predicate that fires.

    key(rule, t) = extend(rule's seed, values of its atoms around token t, earlier labels that it reads)

A tagger has one event for each token. A classifier has one for each example, which holds what fired at any
of its tokens. If atoms have several values, as `chars(3)` does, the rule fires once for each combination.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import ranges, running_total
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.jit import kernel
from textmaxent.base.keys import RULE_BITS, RULE_MASK, Keys, extend, padding
from textmaxent.features.attributes import Atom, Role
from textmaxent.features.operands import OperandValues
from textmaxent.features.rules import Plan, Rule
from textmaxent.features.table import Level, TokenTable

_MAX_FIRINGS = 100_000_000
NO_LABELS = np.empty(0, np.uint64)
# A hidden value gets this hash, and any predicate that reads one gets it as its key.
_HIDDEN = np.uint64(0)

_WORD, _TOKEN, _ROW, _TEXT = map(int, Level)
_VALUE, _REQUIRE, _FORBID = map(int, Role)
# The columns of `Program.atoms` and `Program.rules`.
_LEVEL, _ROLE, _OFFSET, _COLUMN = range(4)
_FROM, _TO, _SOURCE, _SLIDES, _HISTORY, _PATH = range(6)
# `_extract` has a general loop, and faster ones for the two commonest kinds of rule: those whose atoms each
# have one value, such as `lower@-1 & lower`, and those with one atom and no offset, such as `chars(3)`.
_GENERAL, _ONE_VALUE_EACH, _ONE_ATOM = range(3)


class Program(NamedTuple):
    """Some of a plan's rules, as arrays for the kernel.

    A row of `rules` has the range of its rows in `atoms`, its text column, whether it slides, its
    `history_bits` and its path. A row of `atoms` has the level, role, offset and table column.
    """

    seeds: Keys
    rules: NDArray[np.int64]
    atoms: NDArray[np.int64]
    n_sources: int
    per_token: bool
    entries: tuple[str, ...]
    """The entry of each rule, for error messages."""


def assemble(plan: Plan, numbers: list[int]) -> Program:
    """Return the program for the rules at these positions in the plan."""
    columns = {attribute: number for number, attribute in enumerate(plan.attributes)}
    rules: list[tuple[int, ...]] = []
    atoms: list[tuple[int, ...]] = []
    for rule in (plan.rules[number] for number in numbers):
        first = len(atoms)
        for atom in rule.conditions + rule.atoms:
            if not atom.is_history:
                atoms.append((atom.attribute.level, atom.role, atom.offset, columns[atom.attribute]))
        rules.append(
            (first, len(atoms), rule.source, rule.slides, history_bits(rule.history), _choose_path(rule))
        )
    return Program(
        plan.seeds[numbers],
        np.array(rules, np.int64).reshape(-1, 6),
        np.array(atoms, np.int64).reshape(-1, 4),
        max(len(plan.sources), 1),
        plan.task == "tag",
        tuple(plan.rules[number].entry for number in numbers),
    )


def _choose_path(rule: Rule) -> int:
    atoms = rule.conditions + rule.atoms
    if all(atom.is_history or (atom.role == Role.VALUE and atom.attribute.kind.is_single) for atom in atoms):
        return _ONE_VALUE_EACH
    first, *others = atoms
    is_one_atom = (
        not (others or first.offset) and first.role == Role.VALUE and first.attribute.level.has_place
    )
    return _ONE_ATOM if is_one_atom else _GENERAL


def history_bits(distances: list[int]) -> int:
    """Return a number with bit d set for each distance d to an earlier label."""
    return sum(1 << distance for distance in distances)


@dataclass(frozen=True, eq=False)
class FeatureKeys:
    """The keys of a table's events. Event n has `keys[indptr[n] : indptr[n + 1]]`."""

    indptr: NDArray[np.int64]
    keys: Keys
    sites: NDArray[np.int32]
    """With `trace`, keys × 3: each key's example, its token, and the number of its combination of values."""
    counts: NDArray[np.int32]
    """With `count`, how often each key fired in its event."""

    def compact(self) -> "FeatureKeys":
        """Return a copy for keeping. The arrays are views of larger ones, which can then be freed."""
        return FeatureKeys(self.indptr, self.keys.copy(), self.sites.copy(), self.counts.copy())

    def of_events(self, chosen: NDArray[np.bool_] | NDArray[np.int64]) -> "FeatureKeys":
        """Return the keys of some events, which are given by a mask or by their numbers."""
        sizes = np.diff(self.indptr)[chosen]
        kept = ranges(self.indptr[:-1][chosen], sizes)
        sites, counts = (one[kept] if len(one) else one for one in (self.sites, self.counts))
        return FeatureKeys(running_total(sizes), self.keys[kept], sites, counts)


def extract_keys(
    program: Program,
    table: TokenTable,
    label_hashes: Keys = NO_LABELS,
    *,
    trace: bool = False,
    repeats: bool = False,
    count: bool = False,
) -> FeatureKeys:
    """Return the keys that fire in each event of the table.

    `label_hashes` has the hash of each token's label. Without it, a rule that reads labels gives a partial
    key, which a tagger's search extends. An event lists each key once or, with `repeats`, once for each
    firing. `trace` fills in the result's `sites`, and `count` its `counts`.
    """
    n_tokens, hashes = len(table.word_ids), table.values.hashes
    if len(table.hidden):
        hashes = hashes.copy()
        hashes[table.hidden] = _HIDDEN
    capacity = (n_tokens + table.n_examples) * (len(program.seeds) + 24)
    capacity = min(capacity + len(table.values.hashes) * bool(table.vectors), _MAX_FIRINGS // 10)
    while True:  # If the guess was too small, the first pass has counted how much is needed.
        keys = np.empty(capacity, np.uint64)
        sites = np.empty((capacity if trace else 0, 3), np.int32)
        counts = np.zeros(capacity if count else 0, np.int32)
        indptr = _fill(program, table, hashes, label_hashes, repeats, keys, sites, counts)
        if indptr[-1] <= capacity:
            break
        capacity = int(indptr[-1])
        if capacity > _MAX_FIRINGS:
            raise TextmaxentError(
                f"The template fires more than {_MAX_FIRINGS:,} times on one batch of text, most often in "
                f"{_busiest_entry(program, table)!r}. Split very long texts, or join fewer attributes that "
                "have many values, such as chars(), anywhere() and tails()."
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
    """Return how many keys `extract_keys` would hold before dropping repeats, without storing any."""
    no_capacity = np.empty(0, np.uint64), np.empty((0, 3), np.int32), np.empty(0, np.int32)
    return int(_fill(program, table, table.values.hashes, NO_LABELS, False, *no_capacity)[-1])


def _busiest_entry(program: Program, table: TokenTable) -> str:
    firings = Counter[str]()
    for at, entry in enumerate(program.entries):
        alone = program._replace(seeds=program.seeds[at : at + 1], rules=program.rules[at : at + 1])
        firings[entry] += count_firings(alone, table)
    return firings.most_common(1)[0][0]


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
    """Fill `keys`, `sites` and `counts` as far as they have room, and return the full `indptr`."""
    indptr = np.empty((len(table.word_ids) if program.per_token else table.n_examples) + 1, np.int64)
    _extract(
        program.seeds, program.rules, program.atoms, program.n_sources, program.per_token,
        table.starts, table.word_ids, table.n_words, hashes, table.slots, table.base,
        label_hashes, repeats, indptr, keys, sites, counts,
    )  # fmt: skip
    return indptr


def extract_operand(plan: Plan, atoms: tuple[Atom, ...], table: TokenTable) -> OperandValues:
    """Return the values of a nested expression in each text, by treating each text as an example."""
    rule = Rule(" & ".join(map(str, atoms)), atoms)
    alone = replace(plan, sources=plan.sources[:1], rules=(rule,))
    table = replace(table, n_examples=len(table.starts) - 1)
    found = extract_keys(assemble(alone, [0]), table, trace=True, repeats=True)
    return OperandValues.of(
        table, found.keys, found.sites, lambda at: values_at(alone, rule, table, found.sites[at])
    )


def values_at(
    plan: Plan, rule: Rule, table: TokenTable, sites: NDArray[np.int32], tags: Sequence[str] = ()
) -> list[str]:
    """Return the values that a rule read at each site, joined by spaces. A tagger also gives its `tags`."""
    examples, tokens, rest = sites.astype(np.int64).T
    segments = examples * max(len(plan.sources), 1) + rule.source
    starts, ends = table.starts[segments], table.starts[segments + 1]
    parts = []
    for atom in rule.atoms:
        if atom.role != Role.VALUE:
            continue
        at = tokens + atom.offset
        inside = ((starts <= at) & (at < ends)) | (not atom.attribute.level.has_place)
        part = np.empty(len(sites), object)
        beyond = np.where(at < starts, at - starts, at - ends + 1)[~inside].tolist()
        part[~inside] = [f"<start{distance}>" if distance < 0 else f"<end+{distance}>" for distance in beyond]
        if atom.is_history:
            part[inside] = [tags[token] for token in at[inside].tolist()]
        else:
            slots = _slot_numbers(plan, table, atom, at[inside], segments[inside])
            rest[inside], choice = np.divmod(rest[inside], table.slots[slots + 1] - table.slots[slots])
            part[inside] = table.values.pick(table.slots[slots] + choice)
        parts.append(part.tolist())
    if not parts:
        return ["true" if rule.atoms else ""] * len(sites)
    return list(map(" ".join, zip(*parts, strict=True)))


def _slot_numbers(
    plan: Plan, table: TokenTable, atom: Atom, tokens: NDArray[np.int64], segments: NDArray[np.int64]
) -> NDArray[np.int64]:
    base, level = table.base[plan.attributes.index(atom.attribute)], atom.attribute.level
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
    extra_counts: NDArray[np.int32],
) -> None:
    """Count every firing in `indptr`, and write as many keys as fit.

    Most keys of a long text are slices of its words. Unless `repeats` is set, these are written only for a
    word's first occurrence in the event, and later ones are added to `extra_counts`.

    Indices are cast to unsigned, because Numba tests each signed index for being negative.
    """
    skips_repeats = not (per_token or repeats)
    # For each word, where its keys were last written.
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
            # Fast path: one key at each token.
            if rules[rule, _PATH] == _ONE_VALUE_EACH and total + last - first <= len(keys):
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
            # Fast path: one key for each value in the token's slot.
            if rules[rule, _PATH] == _ONE_ATOM and last <= end:
                atom = rules[rule, _FROM]
                first_slot, is_of_word = base[atoms[atom, _COLUMN]], atoms[atom, _LEVEL] == _WORD
                first_key = np.int64(total)
                for token in range(first, last):
                    slot = first_slot + (word_ids[token] if is_of_word else token)
                    first_value, found = slots[slot], slots[slot + 1] - slots[slot]
                    if skips_repeats and is_of_word and found:
                        earlier = latest_keys[word_ids[token]]
                        if earlier >= first_key:
                            _count_again(extra_counts, earlier, found)
                            continue
                        latest_keys[word_ids[token]] = total
                    for value in range(min(found, len(keys) - total)):
                        at = total + value
                        keys[np.uint64(at)] = _extended(seed, hashes[np.uint64(first_value + value)])
                        if len(sites):
                            sites[at, 0], sites[at, 1], sites[at, 2] = example, token, value
                    total += found
                continue
            # General path. A combination's number has one digit for each atom, which picks one of its values.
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
                                combinations = min(combinations * found, _MAX_FIRINGS + 1)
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
def _count_again(extra_counts: NDArray[np.int32], first: int, size: int) -> None:
    for at in range(first, min(first + size, len(extra_counts))):
        extra_counts[at] += 1


@kernel()
def _with_history(key: np.uint64, bits: int, label_hashes: Keys, start: int, token: int) -> np.uint64:
    """Extend a key with the earlier labels that `bits` selects, farthest first."""
    for distance in range(8, 0, -1):
        if bits >> distance & 1:
            at = token - distance
            key = _extended(key, label_hashes[at] if at >= start else padding(at - start))
    return key


@kernel()
def _extended(key: np.uint64, value: np.uint64) -> np.uint64:
    """Like `extend`, but the key stays hidden once any value is."""
    return _HIDDEN if (key == _HIDDEN) | (value == _HIDDEN) else extend(key, value)


@kernel()
def _drop_hidden(
    indptr: NDArray[np.int64], keys: Keys, sites: NDArray[np.int32], counts: NDArray[np.int32]
) -> None:
    """Remove the firings that read a hidden value, in place."""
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
    """Keep only the first firing of each key in each event, in place, and add up the counts."""
    longest = 0
    for event in range(len(indptr) - 1):
        longest = max(longest, indptr[event + 1] - indptr[event])
    size = 4
    while size < 2 * longest:
        size *= 2
    # A hash table of the positions of kept keys. An entry from an earlier event counts as free.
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
