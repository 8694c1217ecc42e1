"""Compiles a template into a `Plan`: a list of rules with every range expanded.

The entry `ending: suffix(1..2)@-1..0` becomes four rules, from `suffix(1)@-1` to `suffix(2)`. Rule 0 is the
bias. A rule's keys start from its seed, a hash of how it is written, so adding a rule changes no other keys.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Task
from textmaxent.base.forking import cached_property
from textmaxent.base.keys import MAX_RULES, RULE_BITS, RULE_MASK, Keys, hash_strings
from textmaxent.features.attributes import Atom, Attribute, Role
from textmaxent.features.expressions import check_growth, expand_expression, parse_conditions
from textmaxent.features.spacy_docs import Annotations
from textmaxent.features.table import Level
from textmaxent.templates.patterns import Pattern, compile_patterns
from textmaxent.templates.template import ColumnTagger, Entry, Template

BIAS = "bias"
_ENCODER_ENTRIES = {
    "classify": {
        "encoder": Entry(of="text_tails(0.3, 1)"),
        "neighbourhood": Entry(of="text_near(3, 10)"),
    },
    "tag": {"encoder": Entry(of="tails(1)"), "neighbourhood": Entry(of="near(3, 10)")},
    "compare": {"similarity": Entry(of="similarity(5, 10, 20)")},
}
"""The entries that are added to a template that has an encoder but no entry that reads it."""


@dataclass(frozen=True)
class Rule:
    """One entry of a template, with one value for each of its ranges, over one text column."""

    entry: str
    atoms: tuple[Atom, ...] = ()
    """From the entry's `of`."""
    conditions: tuple[Atom, ...] = ()
    """From the entry's `when`."""
    source: int = 0
    """The position of its text column in `Plan.sources`."""
    min_count: int = 1
    labels: tuple[str, ...] | None = None
    """The only labels that its predicates may have weights for, or None for all."""

    @property
    def history(self) -> list[int]:
        """How many tokens back each label that it reads lies, farthest first."""
        return sorted({-atom.offset for atom in self.atoms if atom.is_history}, reverse=True)

    @property
    def attributes(self) -> list[Attribute]:
        """The attributes that need a column in the token table, each after those in its operand."""
        atoms = (atom for atom in self.atoms + self.conditions if not atom.is_history)
        return [part for atom in atoms for part in atom.attribute.parts]

    @property
    def reads_tokens(self) -> bool:
        """Whether it reads a text column, and not only fields."""
        return any(atom.attribute.level != Level.ROW for atom in self.atoms + self.conditions)

    @property
    def is_symmetric(self) -> bool:
        """Whether it gives the same predicates for either text of a pair."""
        kinds = (atom.attribute.kind for atom in self.atoms + self.conditions)
        return self.reads_tokens and all(kind.is_symmetric or kind.level == Level.ROW for kind in kinds)

    @property
    def reads_one_word(self) -> bool:
        """Whether its predicates depend only on the spelling of the current token."""
        atoms = self.atoms + self.conditions
        return all(atom.attribute.level == Level.WORD and not atom.offset for atom in atoms)

    @property
    def slides(self) -> bool:
        """Whether a classifier applies it at every token. If not, it is applied once to each text."""
        return any(atom.attribute.level.has_place for atom in self.atoms + self.conditions)

    @property
    def encoded(self) -> list[Attribute]:
        """Its attributes that read an encoder's vectors."""
        return [atom.attribute for atom in self.atoms if atom.attribute.is_encoded]

    @property
    def reads_dimensions(self) -> bool:
        """Whether its values are numbers of an encoder's dimensions, which mean nothing to a reader."""
        return any(attribute.name in ("tails", "text_tails") for attribute in self.encoded)

    @property
    def quoted(self) -> list[Atom]:
        """Its atoms that put text from the data into its predicates."""
        return [atom for atom in self.atoms if atom.role == Role.VALUE and atom.attribute.kind.quotes]

    @property
    def joins_words(self) -> bool:
        """Whether its predicates contain text from several tokens, as those of `lower@-1 & lower` do."""
        return self.n_quoted_words > 1

    @property
    def n_quoted_words(self) -> int:
        """How many different tokens each of its predicates contains text from."""
        gathered = [atom for atom in self.quoted if atom.attribute.name == "anywhere"]
        offsets = {
            atom.offset for atom in self.quoted if atom.attribute.level.has_place and atom not in gathered
        }
        return len(offsets) + sum(Rule("", atom.attribute.operand).n_quoted_words for atom in gathered)

    @property
    def quotes_one_whole_value(self) -> bool:
        """Whether each of its predicates is one whole word or column value, and not a slice of one."""
        if not len(self.atoms) == len(self.quoted) == 1:
            return False
        return not (self.atoms[0].attribute.number or self.atoms[0].attribute.operand)


@dataclass(frozen=True, eq=False)
class Plan:
    """A compiled template. It says what to extract, and holds nothing that is learnt from data."""

    template: Template
    task: Task
    sources: tuple[str, ...]
    """The names of the text columns."""
    rules: tuple[Rule, ...]
    attributes: tuple[Attribute, ...]
    """The columns of the token table, in order."""
    patterns: dict[str, Pattern]

    @property
    def order(self) -> int:
        """How many earlier labels a tagger's decision depends on."""
        return max((distance for rule in self.rules for distance in rule.history), default=0)

    @property
    def entries(self) -> list[str]:
        """The names of the template's entries, after that of the bias."""
        return list(dict.fromkeys(rule.entry for rule in self.rules))

    def expression(self, number: int) -> str:
        """Return a rule as it is shown to users, with its text column if there are several."""
        rule = self.rules[number]
        written = " & ".join(map(str, rule.atoms)) or BIAS
        shows_source = len(self.sources) > 1 and rule.reads_tokens and not rule.is_symmetric
        return f"{self.sources[rule.source]}: {written}" if shows_source else written

    # What the plan needs from the data

    @property
    def comparing_entry(self) -> str | None:
        """The name of the first entry that compares two texts, if there is one."""
        return _find_comparing_entry(self.rules)

    @property
    def needs_text(self) -> bool:
        """Whether it reads a text column that the template does not name with `source`."""
        named = named_sources(self.template)
        if self.comparing_entry:
            return len(named) < 2
        # An encoder's entries read whichever columns the other entries read.
        rules = (rule for rule in self.rules if not (rule.encoded and named))
        return any(rule.reads_tokens and self.template.features[rule.entry].source is None for rule in rules)

    @property
    def needs_docs(self) -> bool:
        """Whether it, or a tagger inside it, reads spaCy's annotations or extensions."""
        return any(attribute.kind.annotation is not None for attribute in self.attributes) or any(
            tagger.needs_docs for tagger in self.taggers.values()
        )

    @property
    def taggers(self) -> dict[str, ColumnTagger]:
        return self.template.taggers

    def is_chained(self, attribute: Attribute) -> bool:
        """Whether the attribute is a column that one of the template's taggers fills."""
        return attribute.name == "column" and attribute.subject in self.template.columns

    def subjects(self, name: str) -> tuple[str, ...]:
        """Return the arguments of `field`, `column` or `ext`, except the columns that a tagger fills.

        The columns of `bins` count as fields.
        """
        names = ("field", "bins") if name == "field" else (name,)
        named = (found for found in self.attributes if found.name in names and not self.is_chained(found))
        return tuple(dict.fromkeys(attribute.subject for attribute in named))

    @property
    def annotations(self) -> Annotations:
        """The annotations that a spaCy Doc must have."""
        needing = (attribute for attribute in self.attributes if attribute.kind.annotation)
        return {str(found.kind.annotation): partial(self._missing_annotation, found) for found in needing}

    def _missing_annotation(self, attribute: Attribute) -> TextmaxentError:
        entry = next(rule.entry for rule in self.rules if attribute in rule.attributes)
        if self.template.pipeline is None:
            fix = "Add 'pipeline: en_core_web_sm' or another trained spaCy pipeline to the template"
        else:
            fix = f"The pipeline {self.template.pipeline!r} has no component that does"
        fix += f"; for a column of the data, write column({attribute})"
        message = f"{entry!r} reads {attribute}, which nothing here provides. {fix}."
        return self.template.fault(("features", entry), message)

    # Which rule a key belongs to

    @cached_property
    def seeds(self) -> Keys:
        """The key that each rule starts from. Its low bits are the rule's code, which all its keys keep."""
        if not self.template.conventions.keys_from_expressions:
            numbers = np.arange(len(self.rules), dtype=np.uint64)
            return hash_strings(list(map(str, numbers))) << np.uint64(RULE_BITS) | numbers
        written = [
            f"{rule.entry}: {' & '.join(map(str, rule.atoms + rule.conditions))} in {rule.source}"
            for rule in self.rules
        ]
        hashes, codes = hash_strings(written), {0: None}  # The bias has code 0.
        for code in (hashes[1:] & RULE_MASK).tolist():
            while code in codes:  # An earlier rule has this code, so take the next free one.
                code = (code + 1) % MAX_RULES
            codes[code] = None
        return hashes & ~RULE_MASK | np.array(list(codes), np.uint64)

    @cached_property
    def _rule_of_code(self) -> NDArray[np.int64]:
        numbers = np.full(MAX_RULES, -1)
        numbers[self.seeds & RULE_MASK] = np.arange(len(self.rules))
        return numbers

    def rule_numbers(self, keys: Keys) -> NDArray[np.int64]:
        """Return the position in `rules` of each key's rule, or −1 if it has none."""
        return self._rule_of_code[(keys & RULE_MASK).view(np.int64)]

    def entry_numbers(self, keys: Keys) -> NDArray[np.int64]:
        """Return the position in `entries` of each key's entry."""
        numbers = {entry: number for number, entry in enumerate(self.entries)}
        return np.array([numbers[rule.entry] for rule in self.rules])[self.rule_numbers(keys)]

    def entry_sizes(self, keys: Keys) -> dict[str, int]:
        """Return how many of the keys each entry has."""
        counts = np.bincount(self.entry_numbers(keys), minlength=len(self.entries))
        return dict(zip(self.entries, counts.tolist(), strict=True))

    def is_encoded(self, keys: Keys) -> NDArray[np.bool_]:
        """Return a mask of the keys whose rule reads an encoder's vectors."""
        return np.array([bool(rule.encoded) for rule in self.rules])[self.rule_numbers(keys)]

    def joins_words(self, keys: Keys) -> NDArray[np.bool_]:
        """Return a mask of the keys whose rule joins text from several tokens."""
        return np.array([rule.joins_words for rule in self.rules])[self.rule_numbers(keys)]

    def is_frequent(
        self, keys: Keys, counts: NDArray[np.int64], min_count: int, min_ngram_count: int = 1
    ) -> NDArray[np.bool_]:
        """Return a mask of the keys that reach both `min_count` and their rule's own. The bias always does.

        A key whose rule joins several words must also reach `min_ngram_count`.
        """
        needed = [
            max(rule.min_count, min_count, min_ngram_count * rule.joins_words) for rule in self.rules[1:]
        ]
        return counts >= np.array([0, *needed])[self.rule_numbers(keys)]


def named_sources(template: Template) -> tuple[str, ...]:
    """Return the text columns that the template's entries name with `source`."""
    return tuple(dict.fromkeys(feature.source for feature in template.features.values() if feature.source))


def compile_plan(template: Template, task: Task, sources: tuple[str, ...] | None = None) -> Plan:
    """Compile a template for these text columns. Omit them to learn what it needs before reading data."""
    if template.task not in (None, task):
        raise template.fault(
            ("task",), f"this template has 'task: {template.task}', but the task here is to {task}."
        )
    if sources is None:
        sources = named_sources(template) or ("text",)
    rules = [Rule(BIAS)]
    for name, feature in template.features.items():
        key = "of"  # The key of the entry whose line an error should name.
        try:
            alternatives = expand_expression(feature.of, template, task)
            key = "when"
            conditions = parse_conditions(feature.when, template, task)
            key = "of"
            for atoms in alternatives:
                check_growth(atoms + conditions)
            key = "source"
            rules += _rules_of_entry(name, feature, alternatives, conditions, sources)
            key = "of"
            if name == BIAS:
                raise TextmaxentError("the bias is always there. Give this entry another name.")
            if len(rules) > MAX_RULES:
                raise TextmaxentError(f"with ranges expanded, there may be at most {MAX_RULES:,} templates.")
        except TextmaxentError as error:
            raise template.fault(("features", name, key), f"in {name!r}, {error}") from None
    attributes = dict.fromkeys(attribute for rule in rules for attribute in rule.attributes)
    for name in template.columns:
        if Attribute("column", name) not in attributes:
            raise template.fault(
                ("columns", name),
                f"no feature reads column({name}), so its model has no effect. Add one, or remove this.",
            )
    if template.encoder is not None and not any(attribute.is_encoded for attribute in attributes):
        added = _encoder_entries(rules, task)
        for name in added.keys() & template.features.keys():
            raise template.fault(
                ("features", name), f"the encoder adds an entry named {name!r}. Rename this one."
            )
        return compile_plan(
            template.model_copy(update={"features": template.features | added}), task, sources
        )
    return Plan(template, task, sources, tuple(rules), tuple(attributes), compile_patterns(template))


def without_encoder(template: Template, task: Task) -> Template:
    """Return the template without its encoder, and without the entries that `compile_plan` added for it."""
    added = added_entries(compile_plan(template, task))
    features = {name: feature for name, feature in template.features.items() if name not in added}
    return template.model_copy(update={"encoder": None, "features": features})


def added_entries(plan: Plan) -> dict[str, Entry]:
    """Return the entries that were added for the encoder, or none if the user wrote any that read it."""
    features = plan.template.features
    encoded = {rule.entry: features[rule.entry] for rule in plan.rules if rule.encoded}
    usual = _encoder_entries([rule for rule in plan.rules if not rule.encoded], plan.task)
    without_views = {name: entry for name, entry in encoded.items() if name not in view_entries(2)}
    return encoded if without_views == usual else {}


def view_entries(n_layers: int) -> dict[str, Entry]:
    """Return the entries that training may add for other views of a text, the most widely useful first."""
    middle, later = n_layers // 2, n_layers * 2 // 3
    return {
        "encoder_middle_layer": Entry(of=f"text_tails(0.6, layer={middle})", emphasis=2),
        "encoder_first_piece": Entry(of=f"text_tails(0.6, layer={middle}, pieces=0)", emphasis=2),
        "encoder_opening": Entry(of=f"text_tails(0.6, layer={later}, pieces=0..2)", emphasis=2),
    }


def _encoder_entries(rules: Sequence[Rule], task: Task) -> dict[str, Entry]:
    return _ENCODER_ENTRIES["compare" if _find_comparing_entry(rules) else task]


def _find_comparing_entry(rules: Sequence[Rule]) -> str | None:
    for rule in rules:
        if any(attribute.kind.compares for attribute in rule.attributes):
            return rule.entry
    return None


def _rules_of_entry(
    name: str,
    feature: Entry,
    alternatives: list[tuple[Atom, ...]],
    conditions: tuple[Atom, ...],
    sources: tuple[str, ...],
) -> Iterator[Rule]:
    """Yield a rule for each alternative and each text column that the entry reads."""
    if feature.source is not None and feature.source not in sources:
        raise TextmaxentError(f"the source {feature.source!r} is not among the text columns {list(sources)}.")
    labels = None if feature.labels is None else tuple(feature.labels)
    numbers = [number for number, source in enumerate(sources) if feature.source in (None, source)]
    for atoms in alternatives:
        rule = Rule(name, atoms, conditions, 0, feature.min_count, labels)
        if rule.reads_tokens:
            yield from (
                replace(rule, source=number) for number in numbers[: 1 if rule.is_symmetric else None]
            )
        elif feature.source is None:
            yield rule
        else:
            raise TextmaxentError("source has no effect on a feature that reads only fields.")
