"""A checked template → rules with every range expanded.

    expression = term { "&" term }
    term       = [ "not" ] name [ "(" argument { "," argument } ")" ] [ "@" range ]
    argument   = a name, a number or a range; for an attribute that compares two texts, an expression
    range      = integer [ ".." integer ]

A rule's keys grow from a seed, the hash of how it is written, so they do not depend on the other rules.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from itertools import product
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Task
from textmaxent.base.forking import cached_property
from textmaxent.base.keys import RULE_BITS, RULE_MASK, Keys, hash_strings
from textmaxent.features.attributes import ATTRIBUTES, Attribute, parse_attribute
from textmaxent.features.syntax import parse_range
from textmaxent.features.table import Level
from textmaxent.templates.patterns import compile_pattern
from textmaxent.templates.schema import ColumnTagger, Feature, Template

BIAS = "bias"
MOST_RULES = 1 << RULE_BITS
MOST_PATTERNS = 200
LONGEST_HISTORY = 4
ENCODER_ENTRIES = {
    "classify": {
        "encoder": Feature(of="text_tails(0.3, 1)"),
        "neighbourhood": Feature(of="text_near(3, 10)"),
    },
    "tag": {"encoder": Feature(of="tails(1)"), "neighbourhood": Feature(of="near(3, 10)")},
    "compare": {"similarity": Feature(of="similarity(5, 10, 20)")},
}
"""What an encoder adds to a template that has no entry of its own for it."""
_MOST_TERMS = 32
_DEEPEST_OPERAND = 3
_LONGEST_EXPRESSION = 2000
_TOO_MANY_RULES = f"the ranges multiply to more than {MOST_RULES:,} templates."
_TERM = re.compile(r"(?P<not>not\s+)?(?P<name>\w+)\s*(?:\((?P<arguments>.*)\))?\s*(?:@(?P<offsets>[^@]*))?")
_AND_OUTSIDE_BRACKETS = re.compile(r"&(?![^()]*\))")


class Role(IntEnum):
    VALUE = 0
    REQUIRE = 1
    FORBID = 2


class _Term(NamedTuple):
    name: str
    arguments: str | None
    offsets: range
    negated: bool


@dataclass(frozen=True)
class Atom:
    attribute: Attribute
    offset: int
    role: Role

    def __str__(self) -> str:
        negation = "not " if self.role == Role.FORBID else ""
        return f"{negation}{self.attribute}{f'@{self.offset}' if self.offset else ''}"

    @property
    def is_history(self) -> bool:
        return self.attribute.name == "label"


@dataclass(frozen=True)
class Rule:
    """A feature entry with one value of each of its ranges, over one text column."""

    entry: str
    atoms: tuple[Atom, ...] = ()
    conditions: tuple[Atom, ...] = ()
    source: int = 0
    min_count: int = 1
    labels: tuple[str, ...] | None = None

    @property
    def history(self) -> list[int]:
        """How far back each label that it reads lies, farthest first."""
        return sorted({-atom.offset for atom in self.atoms if atom.is_history}, reverse=True)

    @property
    def attributes(self) -> list[Attribute]:
        """Those that need a column in the token table, each after any that it is computed from."""
        atoms = (atom for atom in self.atoms + self.conditions if not atom.is_history)
        return [part for atom in atoms for part in atom.attribute.parts]

    @property
    def reads_tokens(self) -> bool:
        return any(atom.attribute.kind.level != Level.ROW for atom in self.atoms + self.conditions)

    @property
    def is_symmetric(self) -> bool:
        """Whether it would say the same of either text of a pair."""
        kinds = (atom.attribute.kind for atom in self.atoms + self.conditions)
        return self.reads_tokens and all(kind.is_symmetric or kind.level == Level.ROW for kind in kinds)

    @property
    def reads_one_word(self) -> bool:
        """Whether it fires alike at every token of a word."""
        atoms = self.atoms + self.conditions
        return all(atom.attribute.kind.level == Level.WORD and not atom.offset for atom in atoms)

    @property
    def slides(self) -> bool:
        """Whether a classifier tries it at every token, or only once."""
        return any(atom.attribute.kind.level.has_place for atom in self.atoms + self.conditions)

    @property
    def encoded(self) -> list[Attribute]:
        """Those of its attributes that read an encoder's vectors."""
        return [atom.attribute for atom in self.atoms if atom.attribute.is_encoded]

    @property
    def quoted(self) -> list[Atom]:
        """Those of its atoms that put a part of the data into its predicates."""
        return [atom for atom in self.atoms if atom.role == Role.VALUE and atom.attribute.kind.quotes]

    @property
    def joins_words(self) -> bool:
        """Whether it spells several tokens, as `lower@-1 & lower` does."""
        return len({atom.offset for atom in self.quoted if atom.attribute.kind.level.has_place}) > 1

    @property
    def quotes_one_whole_value(self) -> bool:
        """Whether each of its predicates is a word or a given value, and not a slice of one."""
        return len(self.atoms) == len(self.quoted) == 1 and not self.atoms[0].attribute.number

    @property
    def reads_dimensions(self) -> bool:
        """Whether its predicates are known only by the numbers of an encoder's dimensions."""
        return any(attribute.name in ("tails", "text_tails") for attribute in self.encoded)


@dataclass(frozen=True, eq=False)
class Plan:
    template: Template
    task: Task
    sources: tuple[str, ...]
    rules: tuple[Rule, ...]
    attributes: tuple[Attribute, ...]
    """Those that need a column in the token table."""
    patterns: dict[str, Callable[[str], bool]]

    @property
    def order(self) -> int:
        """How many earlier labels a decision depends on."""
        return max((distance for rule in self.rules for distance in rule.history), default=0)

    @property
    def comparing_entry(self) -> str | None:
        """The first that compares two texts, if any does."""
        return _comparing_entry(self.rules)

    @property
    def needs_text(self) -> bool:
        """Whether some rule reads a text column that the template does not name."""
        if self.comparing_entry:
            return len(named_sources(self.template)) < 2
        features, names_some = self.template.features, bool(named_sources(self.template))
        # An encoder's entries read whichever columns the others do.
        rules = (rule for rule in self.rules if not (rule.encoded and names_some))
        return any(rule.reads_tokens and features[rule.entry].source is None for rule in rules)

    @property
    def entries(self) -> list[str]:
        return list(dict.fromkeys(rule.entry for rule in self.rules))

    @cached_property
    def seeds(self) -> Keys:
        """One a rule. Its low bits are the rule's code, which its keys keep."""
        numbers = np.arange(len(self.rules), dtype=np.uint64)
        if self.template.is_format_1:
            return hash_strings(list(map(str, numbers))) << np.uint64(RULE_BITS) | numbers
        written = [
            f"{rule.entry}: {' & '.join(map(str, rule.atoms + rule.conditions))} in {rule.source}"
            for rule in self.rules
        ]
        hashes, codes = hash_strings(written), {0: None}
        for code in (hashes[1:] & RULE_MASK).tolist():
            # Of two rules that want one code, the earlier keeps it.
            while code in codes:
                code = (code + 1) % MOST_RULES
            codes[code] = None
        return hashes & ~RULE_MASK | np.array(list(codes), np.uint64)

    @cached_property
    def _rule_of_code(self) -> NDArray[np.int64]:
        numbers = np.full(MOST_RULES, -1)
        numbers[self.seeds & RULE_MASK] = np.arange(len(self.rules))
        return numbers

    def rule_numbers(self, keys: Keys) -> NDArray[np.int64]:
        """For each key, its rule's place in `rules`; −1 if it has none."""
        return self._rule_of_code[(keys & RULE_MASK).view(np.int64)]

    def entry_numbers(self, keys: Keys) -> NDArray[np.int64]:
        """For each key, the place in `entries` of the entry that yields it."""
        numbers = {entry: number for number, entry in enumerate(self.entries)}
        return np.array([numbers[rule.entry] for rule in self.rules])[self.rule_numbers(keys)]

    def is_encoded(self, keys: Keys) -> NDArray[np.bool_]:
        """For each key, whether its rule reads an encoder's vectors."""
        return np.array([bool(rule.encoded) for rule in self.rules])[self.rule_numbers(keys)]

    def joins_words(self, keys: Keys) -> NDArray[np.bool_]:
        """For each key, whether its rule spells several tokens."""
        return np.array([rule.joins_words for rule in self.rules])[self.rule_numbers(keys)]

    def entry_sizes(self, keys: Keys) -> dict[str, int]:
        counts = np.bincount(self.entry_numbers(keys), minlength=len(self.entries))
        return dict(zip(self.entries, counts.tolist(), strict=True))

    def is_frequent(
        self, keys: Keys, counts: NDArray[np.int64], floor: int, pair_floor: int = 1
    ) -> NDArray[np.bool_]:
        """Whether each reaches its rule's `min_count` and the floor. The bias always does.

        One that joins several words must reach `pair_floor` too.
        """
        needed = [max(rule.min_count, floor, pair_floor * rule.joins_words) for rule in self.rules[1:]]
        return counts >= np.array([0, *needed])[self.rule_numbers(keys)]

    @property
    def needs_docs(self) -> bool:
        return any(attribute.kind.annotation is not None for attribute in self.attributes) or any(
            tagger.needs_docs for tagger in self.taggers.values()
        )

    @property
    def taggers(self) -> dict[str, ColumnTagger]:
        """By the column that each fills."""
        assert not any(isinstance(model, str) for model in self.template.columns.values()), "not yet opened"
        return cast("dict[str, ColumnTagger]", self.template.columns)

    def is_chained(self, attribute: Attribute) -> bool:
        """Whether another model gives its values."""
        return attribute.name == "column" and attribute.subject in self.template.columns

    @property
    def annotations(self) -> dict[str, Callable[[], TextmaxentError]]:
        """What a spaCy Doc must have for these attributes, each with the error for its absence."""
        needs = (found for found in self.attributes if found.kind.annotation)
        return {str(found.kind.annotation): partial(self._unavailable, found) for found in needs}

    def _unavailable(self, attribute: Attribute) -> TextmaxentError:
        entry = next(rule.entry for rule in self.rules if attribute in rule.attributes)
        if self.template.pipeline is None:
            fix = "Add 'pipeline: en_core_web_sm' or another trained spaCy pipeline to the template"
        else:
            fix = f"The pipeline {self.template.pipeline!r} has no component that does"
        fix += f"; for a column of the data, write column({attribute})"
        message = f"{entry!r} reads {attribute}, which nothing here provides. {fix}."
        return self.template.fault(("features", entry), message)

    def subjects(self, name: str) -> tuple[str, ...]:
        """The names given to `field`, `column` or the like, but for the columns that another model fills."""
        named = (found for found in self.attributes if found.name == name and not self.is_chained(found))
        return tuple(dict.fromkeys(found.subject for found in named))

    def expression(self, number: int) -> str:
        rule = self.rules[number]
        written = " & ".join(map(str, rule.atoms)) or BIAS
        return (
            f"{self.sources[rule.source]}: {written}"
            if len(self.sources) > 1 and rule.reads_tokens and not rule.is_symmetric
            else written
        )


def named_sources(template: Template) -> tuple[str, ...]:
    return tuple(dict.fromkeys(feature.source for feature in template.features.values() if feature.source))


def compile_plan(template: Template, task: Task, sources: tuple[str, ...] | None = None) -> Plan:
    """`sources` are the text columns; leave them out to learn what the template needs before reading data."""
    if template.task not in (None, task):
        raise template.fault(
            ("task",), f"this template has 'task: {template.task}', but the task here is to {task}."
        )
    if sources is None:
        sources = named_sources(template) or ("text",)
    rules = [Rule(BIAS)]
    for name, feature in template.features.items():
        key = "of"
        try:
            atoms = _alternatives(feature.of, template, task, are_tests=False)
            key = "when"
            conditions = _conditions(feature.when, template, task)
            key = "source"
            added = list(_rules(name, feature, atoms, conditions, sources))
            key = "of"
            if name == BIAS:
                raise TextmaxentError("the bias is always there. Give this entry another name.")
            if len(rules) + len(added) > MOST_RULES:
                raise TextmaxentError(f"with ranges expanded, there may be at most {MOST_RULES:,} templates.")
        except TextmaxentError as error:
            raise template.fault(("features", name, key), f"in {name!r}, {error}") from None
        rules += added
    attributes = dict.fromkeys(attribute for rule in rules for attribute in rule.attributes)
    for name in template.columns:
        if Attribute("column", name) not in attributes:
            raise template.fault(
                ("columns", name),
                f"no feature reads column({name}), so its model has no effect. Add one, or remove this.",
            )
    if template.encoder is not None and not any(attribute.is_encoded for attribute in attributes):
        return compile_plan(_with_entries(template, _encoder_entries(rules, task)), task, sources)
    return Plan(template, task, sources, tuple(rules), tuple(attributes), _patterns(template))


def _comparing_entry(rules: Sequence[Rule]) -> str | None:
    found = (rule for rule in rules for one in rule.attributes if one.operand or one.kind.is_symmetric)
    return next((rule.entry for rule in found), None)


def _encoder_entries(rules: Sequence[Rule], task: Task) -> dict[str, Feature]:
    return ENCODER_ENTRIES["compare" if _comparing_entry(rules) else task]


def _with_entries(template: Template, added: dict[str, Feature]) -> Template:
    for name in added.keys() & template.features.keys():
        raise template.fault(
            ("features", name), f"the encoder adds an entry named {name!r}. Rename this one."
        )
    return template.model_copy(update={"features": template.features | added})


def without_encoder(template: Template, task: Task) -> Template:
    """Also without the entries that the encoder would add again."""
    features = template.features
    others = [rule for rule in compile_plan(template, task).rules if not rule.encoded]
    added = _encoder_entries(others, task)
    if list(features.items())[-len(added) :] == list(added.items()):
        features = {name: feature for name, feature in features.items() if name not in added}
    return template.model_copy(update={"encoder": None, "features": features})


def _rules(
    name: str,
    feature: Feature,
    alternatives: list[tuple[Atom, ...]],
    conditions: tuple[Atom, ...],
    sources: tuple[str, ...],
) -> Iterator[Rule]:
    if feature.source is not None and feature.source not in sources:
        raise TextmaxentError(f"the source {feature.source!r} is not among the text columns {list(sources)}.")
    labels = None if feature.labels is None else tuple(feature.labels)
    for atoms in alternatives:
        if not Rule(name, atoms, conditions).reads_tokens:
            if feature.source is not None:
                raise TextmaxentError("source has no effect on a feature that reads only fields.")
            yield Rule(name, atoms, conditions, 0, feature.min_count, labels)
            continue
        numbers = [number for number, source in enumerate(sources) if feature.source in (None, source)]
        for number in numbers[:1] if Rule(name, atoms, conditions).is_symmetric else numbers:
            yield Rule(name, atoms, conditions, number, feature.min_count, labels)


def _parse_expression(expression: str) -> list[_Term]:
    if len(expression) > _LONGEST_EXPRESSION:
        raise TextmaxentError(f"an expression may have at most {_LONGEST_EXPRESSION:,} characters.")
    terms = []
    for part in _split_terms(" ".join(expression.split())):
        match = _TERM.fullmatch(part.strip())
        if match is None:
            raise TextmaxentError(
                f"cannot read {part.strip()!r} in {expression!r}. Join terms such as lower, suffix(3) or "
                "lower@-1 with &."
            )
        offsets = parse_range(match["offsets"]) if match["offsets"] is not None else range(1)
        terms.append(_Term(match["name"], match["arguments"], offsets, bool(match["not"])))
    return terms


def _split_terms(expression: str) -> list[str]:
    """Brackets must match only in an operand: a column's name may hold any."""
    parts: list[str] = []
    for part in _AND_OUTSIDE_BRACKETS.split(expression):
        name = parts[-1].partition("(")[0].strip().removeprefix("not ") if parts else ""
        takes_operand = name in ATTRIBUTES and ATTRIBUTES[name].compared_values
        if takes_operand and parts[-1].count("(") > parts[-1].count(")"):
            parts[-1] += f"&{part}"
        else:
            parts.append(part)
    return parts


def _conditions(expression: str | None, template: Template, task: Task) -> tuple[Atom, ...]:
    if expression is None:
        return ()
    alternatives = _alternatives(expression, template, task, are_tests=True)
    if len(alternatives) > 1:
        raise TextmaxentError("a range has no meaning in 'when'. Write each test out, joined by &.")
    return alternatives[0]


def _alternatives(
    expression: str, template: Template, task: Task, are_tests: bool, depth: int = 0
) -> list[tuple[Atom, ...]]:
    terms = _parse_expression(expression)
    if len(terms) > _MOST_TERMS:
        raise TextmaxentError(f"an expression may join at most {_MOST_TERMS} terms.")
    attributes = [_attributes(term, template, task, depth) for term in terms]
    if math.prod(len(a) * len(term.offsets) for a, term in zip(attributes, terms, strict=True)) > MOST_RULES:
        raise TextmaxentError(_TOO_MANY_RULES)
    choices = [
        [_atom(attribute, offset, term, task, are_tests) for attribute in options for offset in term.offsets]
        for options, term in zip(attributes, terms, strict=True)
    ]
    return list(product(*choices))


def _attributes(term: _Term, template: Template, task: Task, depth: int) -> list[Attribute]:
    """One for each value of the ranges among its arguments, an operand's included."""
    attributes = parse_attribute(term.name, term.arguments, template)
    if not attributes[0].kind.compared_values:
        return attributes
    if depth == _DEEPEST_OPERAND:
        raise TextmaxentError(f"comparisons may be nested at most {_DEEPEST_OPERAND} deep.")
    operands = _alternatives(attributes[0].subject, template, task, are_tests=False, depth=depth + 1)
    for atom in operands[0]:
        if atom.is_history or atom.attribute.kind.level == Level.ROW:
            raise TextmaxentError(f"{term.name} compares two texts, and {atom} is no part of a text.")
    if attributes[0].kind.level.has_place and not Rule("", operands[0]).slides:
        raise TextmaxentError(f"{term.name} needs something of a token, as in {term.name}(lower).")
    if len(attributes) * len(operands) > MOST_RULES:
        raise TextmaxentError(_TOO_MANY_RULES)
    return [
        replace(attribute, subject=" & ".join(map(str, atoms)), operand=atoms)
        for attribute, atoms in product(attributes, operands)
    ]


def _atom(attribute: Attribute, offset: int, term: _Term, task: Task, must_test: bool) -> Atom:
    if attribute.name == "label":
        if task != "tag":
            raise TextmaxentError("label is an earlier token's label, so only a tagger can read it.")
        if not -LONGEST_HISTORY <= offset <= -1:
            raise TextmaxentError(f"only earlier labels are known: label@-{LONGEST_HISTORY} to label@-1.")
    if offset and not attribute.kind.level.has_place:
        raise TextmaxentError(
            f"{attribute} belongs to the whole {attribute.kind.level.name.lower()}, so it takes no offset."
        )
    if not (attribute.is_test or must_test or term.negated):
        return Atom(attribute, offset, Role.VALUE)
    if not attribute.is_test and not attribute.kind.may_test:
        raise TextmaxentError(
            f"{attribute} is a value, and 'when' and 'not' need a test, such as is_title, rare(5), "
            "matches(NAME) or in(NAME)."
        )
    return Atom(attribute, offset, Role.FORBID if term.negated else Role.REQUIRE)


def _patterns(template: Template) -> dict[str, Callable[[str], bool]]:
    if len(template.patterns) > MOST_PATTERNS:
        raise template.fault(("patterns",), f"there may be at most {MOST_PATTERNS} patterns.")
    compiled = {}
    for name, pattern in template.patterns.items():
        try:
            compiled[name] = compile_pattern(pattern, folded=not template.is_format_1)
        except TextmaxentError as error:
            raise template.fault(("patterns", name), str(error)) from None
    return compiled
