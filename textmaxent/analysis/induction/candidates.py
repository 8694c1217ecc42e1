"""The expressions that are worth a try, and the keys that each would fire."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.examples import Examples, Layout
from textmaxent.base.keys import Keys, running_total
from textmaxent.features.extraction import assemble, extract_keys
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.rules import Atom, Plan, Role, Rule
from textmaxent.features.table import Level
from textmaxent.model.tagging import MOST_EXACT_STATES
from textmaxent.templates.loading import MOST_TEMPLATE_BYTES
from textmaxent.templates.schema import Feature, Template
from textmaxent.training.batches import make_batches

# The atoms that are joined with each other, and those that are tried alone.
_JOINED = {
    "tag": (
        *("lower@-2..2", "label@-2..-1", "short_shape@-2..2", "length@-1..1", "first", "last", "last@1"),
        *("suffix(1..3, lower)@-1..1", "suffix(4, lower)", "suffix(2, lower)@-2", "suffix(2, lower)@2"),
        *("prefix(1..2, lower)@-1..1", "prefix(3, lower)", "rare(3)@-1..1", "rare(10)"),
    ),
    "classify": (
        *("lower@-3..0", "short_shape@-2..0", "suffix(3, lower)@-1..0", "prefix(4, lower)@-1..0"),
        *("first@-2..0", "last"),
    ),
}
_ALONE = {
    "tag": (
        *(
            "text@-1..1",
            "norm",
            "shape@-1..1",
            "chars(1..5)",
            "chars(1..4)@-1",
            "chars(1..4)@1",
        ),
        *(
            "suffix(1..6, lower)",
            "prefix(1..6, lower)",
            "suffix(4, lower)@-1..1",
            "prefix(3..4, lower)@-1..1",
        ),
        *("suffix(1..3, lower)@-2..2", "prefix(1..3)", "is_stop@-1..1", "like_num@-1..1"),
    ),
    "classify": (
        "text",
        "norm",
        "shape",
        "length",
        "chars(1..6)",
        "suffix(1..4, lower)",
        "prefix(3..6, lower)",
    ),
}
USUAL_TAGS = "usual_tag"
"""A lexicon of each frequent word's commonest tag, by which a tagger can look ahead."""
_FEWEST_FOR_A_USUAL_TAG = 3
_MOST_LEXICON_BYTES = MOST_TEMPLATE_BYTES // 2
_MOST_TERMS = 4
_MOST_JOINED_BLINDLY = 2000
_PLAIN_NAME = re.compile(r"[\w.-]+( [\w.-]+)*")
_WHOLE_WORDS = ("text", "lower", "norm")
_PARTS_OF_WORDS = ("prefix", "suffix", "length", "chars")


class Candidate(NamedTuple):
    atoms: tuple[Atom, ...]
    source: int = 0

    def __str__(self) -> str:
        return " & ".join(map(str, self.atoms))

    @property
    def rule(self) -> Rule:
        return Rule("candidate", self.atoms, source=self.source)

    def name(self) -> str:
        """Such as `label-1_suffix2`."""

        def named(atom: Atom) -> str:
            found = atom.attribute
            is_named = found.name in ("field", "column", "in", "matches")
            stem = "_".join(found.subject.split()) if is_named else found.name
            offset = f"{atom.offset:+}" if atom.offset else ""
            return f"{'not_' * (atom.role == Role.FORBID)}{stem}{found.number or ''}{offset}"

        return "_".join(map(named, self.atoms))


class Candidates:
    """The examples are tokenised once, with a column for every atom."""

    def __init__(
        self, given: FeatureExtractor, layout: Layout, searched: Examples, confirming: Examples, n_labels: int
    ) -> None:
        """`layout` has the spare columns too."""
        self._given, self._n_labels = given.plan, n_labels
        encoded = {rule.entry for rule in given.plan.rules if rule.encoded}
        own = {f"own {name}": one for name, one in given.template.features.items() if name not in encoded}
        self.template = template = given.template
        if layout.task == "tag" and (usual := usual_tags(given, searched)):
            self.template = template.model_copy(update={"lexicons": {USUAL_TAGS: usual} | template.lexicons})
        joined = {f"joined {of}": Feature(of=of) for of in _joined_expressions(self.template, layout)}
        alone = {f"alone {of}": Feature(of=of) for of in _ALONE[layout.task] if layout.texts}
        template = self.template.model_copy(update={"features": joined | alone | own, "encoder": None})
        extractor = FeatureExtractor(template, layout)
        self._plan = plan = extractor.plan

        def atoms_of(entries: Iterable[str]) -> dict[Atom, None]:
            return dict.fromkeys(a for r in plan.rules if r.entry in entries for a in r.atoms + r.conditions)

        self._alone = atoms_of(alone)
        listed = {atom.attribute.name for atom in self._alone} | {"label"}
        self._joined = atoms_of(joined) | {a: None for a in atoms_of(own) if a.attribute.name not in listed}
        parts = [list(make_batches(extractor, examples)) for examples in (searched, confirming)]
        extractor = extractor.fit_states(extractor.count_states(lambda: (batch.table for batch in parts[0])))
        self._batches = [
            (extractor.completed(batch.table), batch.history(), batch.known) for batch in parts[0] + parts[1]
        ]
        self._n_searched_batches = len(parts[0])
        self._offered: set[Candidate] = set()

    def first(self) -> list[Candidate]:
        """The atoms and their pairs, the template's conjunctions with one atom more and, if few, triples."""
        own = candidates_of(self._given)
        self._offered = set(map(self._canonical, own))
        sizes = (2, 3) if math.comb(len(self._joined), 3) <= _MOST_JOINED_BLINDLY else (2,)
        singles = self._new([(atom,) for atom in self._joined | self._alone])
        # Pairs of neighbours in the list come first, so that a limit shuts no atom out.
        places = {atom: at for at, atom in enumerate(self._joined)}
        joined = [atoms for size in sizes for atoms in combinations(self._joined, size)]
        joined.sort(key=lambda atoms: (len(atoms), places[atoms[-1]] - places[atoms[0]]))
        grown = self.grown(one for one in own if len(one.atoms) > 1)
        return singles + self._new(joined)[: 2 * _MOST_JOINED_BLINDLY] + grown[:_MOST_JOINED_BLINDLY]

    def grown(self, parents: Iterable[Candidate]) -> list[Candidate]:
        """Each with one atom more, unless that has been offered before."""
        return self._new([(*parent.atoms, atom) for parent in parents for atom in self._joined])

    def keys(self, candidate: Candidate, *, confirming: bool = True) -> tuple[NDArray[np.int64], Keys]:
        """The bounds of each event's keys, and the keys: for the searched events, then the `confirming`."""
        program = assemble(replace(self._plan, rules=(candidate.rule,)), [0])
        sizes, keys = [], []
        for table, history, known in self._batches[: None if confirming else self._n_searched_batches]:
            found = extract_keys(program, table, history)
            found = found if known is None else found.of_events(known)
            sizes.append(np.diff(found.indptr))
            keys.append(found.keys)
        return running_total(np.concatenate(sizes)), np.concatenate(keys)

    def feature(self, candidate: Candidate) -> Feature:
        plan = self._given
        if candidate.rule.reads_tokens and plan.task == "classify" and _needs_source(plan):
            return Feature(of=str(candidate), source=plan.sources[candidate.source])
        return Feature(of=str(candidate))

    def _new(self, conjunctions: list[tuple[Atom, ...]]) -> list[Candidate]:
        sources = range(max(len(self._plan.sources), 1))
        found = (
            Candidate(atoms, source)
            for atoms in conjunctions
            if self._is_sensible(atoms)
            for source in sources
        )
        new = [one for one in dict.fromkeys(map(self._canonical, found)) if one not in self._offered]
        self._offered.update(new)
        return new

    def _canonical(self, candidate: Candidate) -> Candidate:
        """In reading order. A classifier slides a rule over the text, so there it ends at offset 0."""
        atoms = candidate.atoms
        if self._plan.task == "classify":
            shift = max((atom.offset for atom in atoms if atom.attribute.kind.level.has_place), default=0)
            atoms = tuple(
                replace(a, offset=a.offset - shift * a.attribute.kind.level.has_place) for a in atoms
            )
        places = {attribute: at for at, attribute in enumerate(self._plan.attributes)}
        ordered = sorted(
            atoms, key=lambda a: (not a.is_history, a.offset, places.get(a.attribute, -1), a.role)
        )
        return Candidate(tuple(ordered), candidate.source if candidate.rule.reads_tokens else 0)

    def _is_sensible(self, atoms: tuple[Atom, ...]) -> bool:
        order = max(Candidate(atoms).rule.history, default=0)
        # A longer history would turn the exact search into a beam.
        if order > max(self._given.order, 1) and self._n_labels**order > MOST_EXACT_STATES:
            return False
        return len(atoms) <= _MOST_TERMS and not any(_is_wasteful(*pair) for pair in combinations(atoms, 2))


def candidates_of(plan: Plan) -> list[Candidate]:
    """Its own rules, the bias first."""
    return [Candidate(rule.atoms + rule.conditions, rule.source) for rule in plan.rules if not rule.encoded]


def usual_tags(extractor: FeatureExtractor, examples: Examples) -> dict[str, str]:
    """The commonest words first, as many as a template file has room for."""
    examples, counts = examples.without_weightless(), defaultdict[str, Counter[str]](Counter)
    sentences = map(extractor.tables.tokens, examples.inputs[extractor.layout.texts[0]])
    pairs = Counter(
        pair
        for words, tags in zip(sentences, examples.labels or (), strict=True)
        for pair in zip(words, tags, strict=True)
    )
    for (word, tag), count in sorted(pairs.items(), key=str):
        if tag is not None and word and word.isprintable() and " " not in word:
            counts[word][str(tag)] += count
    usual, room = {}, _MOST_LEXICON_BYTES
    for word in sorted(counts, key=lambda word: -counts[word].total()):
        ((tag, _),) = counts[word].most_common(1)
        room -= len(f"    '{word}': '{tag}'\n".encode(errors="replace"))
        if room < 0 or counts[word].total() < _FEWEST_FOR_A_USUAL_TAG:
            break
        usual[word] = tag
    return usual


def _is_wasteful(first: Atom, second: Atom) -> bool:
    """Whether one nearly settles the other, or the two would fire too often together."""
    names = (first.attribute.name, second.attribute.name)
    if first.offset != second.offset:
        return names in (("chars", "chars"), ("first", "first"), ("last", "last"))
    if first.attribute.kind.level != Level.WORD or second.attribute.kind.level != Level.WORD:
        return first.attribute == second.attribute
    is_settled = {*names} & {*_WHOLE_WORDS} and {*names} <= {*_WHOLE_WORDS, *_PARTS_OF_WORDS, "rare"}
    return bool(is_settled) or (names[0] == names[1] != "matches")


def _needs_source(plan: Plan) -> bool:
    return len(plan.sources) > 1 or not plan.needs_text


def _joined_expressions(template: Template, layout: Layout) -> Iterator[str]:
    yield from (f"field({name})" for name in layout.fields)
    if not layout.texts:
        return
    near, far = ("@-1..1", "@-2..2") if layout.task == "tag" else ("@-1..0", "@-2..0")
    yield from (f"column({name}){far}" for name in (*layout.token_columns, *template.columns))
    yield from (f"matches({name}){near}" for name in filter(_PLAIN_NAME.fullmatch, template.patterns))
    for name, entries in template.lexicons.items():
        if not _PLAIN_NAME.fullmatch(name):
            continue
        if name == USUAL_TAGS:  # At the token itself, it would give the training labels away.
            yield from (f"in({name})@-2..-1", f"in({name})@1..2")
            continue
        yield f"in({name}){near}"
        if any(" " in entry for entry in entries):
            yield f"in({name}, bio)"
        if isinstance(entries, list):
            yield f"after({name})"
        elif all(set(classes) <= {"0", "1"} for classes in entries.values()):  # Brown clusters.
            yield from (f"in({name}, {bits}){near}" for bits in (4, 8))
    yield from _JOINED[layout.task]
