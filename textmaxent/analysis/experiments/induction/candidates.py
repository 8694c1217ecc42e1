"""Lists the expressions that the search tries, and finds the keys that each would fire.

A candidate is one atom, such as `suffix(2)@-1`, or a conjunction of several.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.experiments.induction.numbers import field_expressions
from textmaxent.base.arrays import running_total
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples, Schema
from textmaxent.base.keys import Keys
from textmaxent.features.attributes import Atom, Role
from textmaxent.features.expressions import check_growth
from textmaxent.features.extraction import assemble, extract_keys
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.rules import Plan, Rule
from textmaxent.features.table import Level
from textmaxent.model.tagging import MAX_EXACT_STATES
from textmaxent.templates.loading import MAX_TEMPLATE_BYTES
from textmaxent.templates.template import Entry, Template
from textmaxent.training.batches import make_batches

# These atoms are tried alone and in conjunctions.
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
# These are tried only alone.
_ALONE = {
    "tag": (
        *("text@-1..1", "norm", "shape@-1..1", "chars(1..5)", "chars(1..4)@-1", "chars(1..4)@1"),
        *("suffix(1..6, lower)", "prefix(1..6, lower)", "suffix(4, lower)@-1..1"),
        *("prefix(3..4, lower)@-1..1", "suffix(1..3, lower)@-2..2", "prefix(1..3)"),
        *(
            "is_stop@-1..1",
            "like_num@-1..1",
            "anywhere(lower, -5..-2)",
            "anywhere(lower, 2..5)",
            "count(text)",
        ),
    ),
    "classify": (
        *("text", "norm", "shape", "length"),
        *("chars(1..6)", "suffix(1..4, lower)", "prefix(3..6, lower)"),
        *("count(text)", "count(is_upper)", "count(is_title)", "count(like_num)", "count(is_punct)"),
    ),
}
USUAL_TAGS = "usual_tag"
"""The name of a lexicon of each frequent word's commonest tag. It lets a tagger guess the tags ahead."""
_MIN_COUNT_FOR_USUAL_TAG = 3
_MAX_LEXICON_BYTES = MAX_TEMPLATE_BYTES // 2
_MAX_ATOMS = 4
# This bounds the number of conjunctions in the first round, when no gain is known that could guide them.
_MAX_CONJUNCTIONS = 2000
_PLAIN_NAME = re.compile(r"[\w.-]+( [\w.-]+)*")
_COLUMN_READERS = ("field", "bins", "column")
_WHOLE_WORDS = ("text", "lower", "norm")
_PARTS_OF_WORDS = ("prefix", "suffix", "length", "chars")


class Candidate(NamedTuple):
    atoms: tuple[Atom, ...]
    source: int = 0
    """The number of the text column that it reads."""

    def __str__(self) -> str:
        return " & ".join(map(str, self.atoms))

    @property
    def rule(self) -> Rule:
        return Rule("candidate", self.atoms, source=self.source)

    @property
    def columns(self) -> set[str]:
        """The columns of the data that it reads, apart from the texts."""
        return {atom.attribute.subject for atom in self.atoms if atom.attribute.name in _COLUMN_READERS}

    def without(self, column: str) -> "Candidate":
        return self._replace(atoms=tuple(a for a in self.atoms if column not in Candidate((a,)).columns))

    def name(self) -> str:
        """Return a name for its entry, such as `label-1_suffix2`."""

        def atom_name(atom: Atom) -> str:
            attribute = atom.attribute
            is_named = attribute.name in (*_COLUMN_READERS, "in", "matches", "text_matches")
            stem = "_".join(attribute.subject.split()) if is_named else attribute.name
            if attribute.operand:
                stem = "_".join([*filter(str.isidentifier, [stem]), *map(atom_name, attribute.operand)])
            offset = f"{atom.offset:+}" if atom.offset else ""
            return f"{'not_' * (atom.role == Role.FORBID)}{stem}{attribute.number or ''}{offset}"

        return "_".join(map(atom_name, self.atoms))


class Candidates:
    """The candidates of one search. The examples are tokenised once, with all the attributes they read."""

    def __init__(
        self, given: FeatureExtractor, schema: Schema, searched: Examples, confirming: Examples, n_labels: int
    ) -> None:
        """`schema` must include the spare columns."""
        self._given, self._n_labels = given.plan, n_labels
        encoded = {rule.entry for rule in given.plan.rules if rule.encoded}
        own = {f"own {name}": one for name, one in given.template.features.items() if name not in encoded}
        self.template = template = given.template
        if schema.task == "tag" and (usual := usual_tags(given, searched)):
            self.template = template.model_copy(update={"lexicons": {USUAL_TAGS: usual} | template.lexicons})
        joined = {f"joined {of}": Entry(of=of) for of in _joined_expressions(self.template, schema, searched)}
        alone = {f"alone {of}": Entry(of=of) for of in _ALONE[schema.task] if schema.texts}
        template = self.template.model_copy(update={"features": joined | alone | own, "encoder": None})
        extractor = FeatureExtractor(template, schema)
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

    def initial(self) -> list[Candidate]:
        """Return the candidates of the first round.

        They are the atoms, their pairs, their triples if there are few, and each of the template's own
        conjunctions with one more atom.
        """
        own = existing_rules(self._given)
        self._offered = set(map(self._canonical, own))
        sizes = (2, 3) if math.comb(len(self._joined), 3) <= _MAX_CONJUNCTIONS else (2,)
        singles = self._new([(atom,) for atom in self._joined | self._alone])
        # Pairs of neighbours in the list come first, so that every atom is in some pair within the limit.
        places = {atom: at for at, atom in enumerate(self._joined)}
        joined = [atoms for size in sizes for atoms in combinations(self._joined, size)]
        joined.sort(key=lambda atoms: (len(atoms), places[atoms[-1]] - places[atoms[0]]))
        extended = self.extend(one for one in own if len(one.atoms) > 1)
        return singles + self._new(joined)[: 2 * _MAX_CONJUNCTIONS] + extended[:_MAX_CONJUNCTIONS]

    def extend(self, parents: Iterable[Candidate]) -> list[Candidate]:
        """Return each parent with one more atom, in every way that has not been offered before."""
        return self._new([(*parent.atoms, atom) for parent in parents for atom in self._joined])

    def keys(self, candidate: Candidate, *, confirming: bool = True) -> tuple[NDArray[np.int64], Keys]:
        """Return where each event's keys start, and the keys. Any `confirming` events come last."""
        program = assemble(replace(self._plan, rules=(candidate.rule,)), [0])
        sizes, keys = [], []
        for table, history, known in self._batches[: None if confirming else self._n_searched_batches]:
            found = extract_keys(program, table, history)
            found = found if known is None else found.of_events(known)
            sizes.append(np.diff(found.indptr))
            keys.append(found.keys)
        return running_total(np.concatenate(sizes)), np.concatenate(keys)

    def feature(self, candidate: Candidate) -> Entry:
        """Return the candidate as an entry of a template."""
        plan = self._given
        if candidate.rule.reads_tokens and plan.task == "classify" and _needs_source(plan):
            return Entry(of=str(candidate), source=plan.sources[candidate.source])
        return Entry(of=str(candidate))

    def _new(self, conjunctions: list[tuple[Atom, ...]]) -> list[Candidate]:
        """Return a candidate for each conjunction and text column, unless it is useless or not new."""
        sources = range(max(len(self._plan.sources), 1))
        found = (
            Candidate(atoms, source)
            for atoms in conjunctions
            if self._is_worth_trying(atoms)
            for source in sources
        )
        new = [one for one in dict.fromkeys(map(self._canonical, found)) if one not in self._offered]
        self._offered.update(new)
        return new

    def _canonical(self, candidate: Candidate) -> Candidate:
        """Sort the atoms. A classifier slides its rules over the text, so they are shifted to end at 0."""
        atoms = candidate.atoms
        if self._plan.task == "classify":
            shift = max((atom.offset for atom in atoms if atom.attribute.level.has_place), default=0)
            atoms = tuple(replace(a, offset=a.offset - shift * a.attribute.level.has_place) for a in atoms)
        places = {attribute: at for at, attribute in enumerate(self._plan.attributes)}
        ordered = sorted(
            atoms, key=lambda a: (not a.is_history, a.offset, places.get(a.attribute, -1), a.role)
        )
        return Candidate(tuple(ordered), candidate.source if candidate.rule.reads_tokens else 0)

    def _is_worth_trying(self, atoms: tuple[Atom, ...]) -> bool:
        order = max(Candidate(atoms).rule.history, default=0)
        # A longer history would turn the exact search into a beam.
        if order > max(self._given.order, 1) and self._n_labels**order > MAX_EXACT_STATES:
            return False
        try:
            check_growth(atoms)
        except TextmaxentError:
            return False
        return len(atoms) <= _MAX_ATOMS and not any(_is_wasteful(*pair) for pair in combinations(atoms, 2))


def existing_rules(plan: Plan) -> list[Candidate]:
    """Return the rules of a template as candidates, starting with the bias."""
    return [Candidate(rule.atoms + rule.conditions, rule.source) for rule in plan.rules if not rule.encoded]


def usual_tags(extractor: FeatureExtractor, examples: Examples) -> dict[str, str]:
    """Map words to their commonest tags. Frequent words come first, as many as fit in a template file."""
    examples, counts = examples.without_weightless(), defaultdict[str, Counter[str]](Counter)
    sentences = map(extractor.table_maker.tokens, examples.inputs[extractor.schema.texts[0]])
    pairs = Counter(
        pair
        for words, tags in zip(sentences, examples.labels or (), strict=True)
        for pair in zip(words, tags, strict=True)
    )
    for (word, tag), count in sorted(pairs.items(), key=str):
        if tag is not None and word and word.isprintable() and " " not in word:
            counts[word][str(tag)] += count
    usual, room = {}, _MAX_LEXICON_BYTES
    for word in sorted(counts, key=lambda word: -counts[word].total()):
        ((tag, _),) = counts[word].most_common(1)
        room -= len(f"    '{word}': '{tag}'\n".encode(errors="replace"))
        if room < 0 or counts[word].total() < _MIN_COUNT_FOR_USUAL_TAG:
            break
        usual[word] = tag
    return usual


def _is_wasteful(first: Atom, second: Atom) -> bool:
    """Return whether one atom nearly determines the other, or their conjunction would fire too often."""
    names = (first.attribute.name, second.attribute.name)
    if first.offset != second.offset:
        return names in (("chars", "chars"), ("first", "first"), ("last", "last"))
    if Candidate((first,)).columns & Candidate((second,)).columns:
        return True
    if first.attribute.level != Level.WORD or second.attribute.level != Level.WORD:
        return first.attribute == second.attribute
    is_determined = {*names} & {*_WHOLE_WORDS} and {*names} <= {*_WHOLE_WORDS, *_PARTS_OF_WORDS, "rare"}
    return bool(is_determined) or (names[0] == names[1] != "matches")


def _needs_source(plan: Plan) -> bool:
    return len(plan.sources) > 1 or not plan.needs_text


def _joined_expressions(template: Template, schema: Schema, examples: Examples) -> Iterator[str]:
    """Yield the expressions whose atoms may be joined: those of this data and template, then `_JOINED`."""
    for name in schema.fields:
        yield from field_expressions(name, examples, schema.task)
    if not schema.texts:
        return
    near, far = ("@-1..1", "@-2..2") if schema.task == "tag" else ("@-1..0", "@-2..0")
    yield from (f"column({name}){far}" for name in (*schema.token_columns, *template.columns))
    for name in filter(_PLAIN_NAME.fullmatch, template.patterns):
        yield from (f"matches({name}){near}", f"text_matches({name}{', bio' * (schema.task == 'tag')})")
    for name, entries in template.lexicons.items():
        if not _PLAIN_NAME.fullmatch(name):
            continue
        if name == USUAL_TAGS:  # It is not read at the token itself, where it would give the gold tag away.
            yield from (f"in({name})@-2..-1", f"in({name})@1..2")
            continue
        yield f"in({name}){near}"
        if any(" " in entry for entry in entries):
            yield f"in({name}, bio)"
        if isinstance(entries, list):
            yield from (f"after({name})", f"anywhere(in({name}))", f"count(in({name}))")
            if schema.task == "tag":
                yield from (f"anywhere(in({name}), -5..-1)", f"anywhere(in({name}), 1..5)")
        elif all(set(classes) <= {"0", "1"} for classes in entries.values()):  # Brown clusters.
            yield from (f"in({name}, {bits}){near}" for bits in (4, 8))
    yield from _JOINED[schema.task]
