"""The attributes that an expression may name, such as `lower`, `suffix(3)` and `rare(5)`.

To add an attribute, add one `Kind` to `ATTRIBUTES` at the end of this file. It says how the arguments are
written and how the values are computed. Training, saving, streaming and explaining need no change.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache, lru_cache
from itertools import pairwise, repeat
from operator import itemgetter
from typing import Any

import numpy as np

from textmaxent.base.errors import TextmaxentError, flag, suggest
from textmaxent.base.typography import fold
from textmaxent.encoders.encoder import View
from textmaxent.features import comparing, operands, syntax
from textmaxent.features.bins import Quantiles, at_least
from textmaxent.features.lexicons import Classes, Lexicon
from textmaxent.features.operands import OperandValues
from textmaxent.features.spacy_docs import check_extension, extension_values
from textmaxent.features.states import WORDS, State, ValueSet, WordCounts
from textmaxent.features.syntax import Syntax
from textmaxent.features.table import CHARS, PREFIX, SUFFIX, Choices, Column, Level, Slices, TokenTable
from textmaxent.features.tokens import TokenBatch
from textmaxent.features.vectors import Neighbourhoods, Scales
from textmaxent.templates.template import Template
from textmaxent.text.documents import cases_elsewhere
from textmaxent.text.tokeniser import find_tokens

# spaCy gives every word of this length or more the same shape.
_LONG_WORD = 100
# spaCy's tests for URLs and e-mail addresses are slow on long words, so they see only this many characters.
_MAX_TESTED_LENGTH = 500
_REPEATS = re.compile(r"(.)\1+", re.DOTALL)


@dataclass(frozen=True)
class Attribute:
    """An attribute with its arguments, such as `suffix(3, lower)`. It has one column in the token table."""

    name: str
    subject: str = ""
    """Its text argument: the name of a pattern, lexicon or column, a word form, a threshold or an operand."""
    number: int = 0
    """Its whole-number argument, or 0."""
    is_test: bool = False
    """Whether it is true or false, and has no value."""
    options: tuple[str, ...] = ()
    """Its further arguments, such as `ignore_case`, a window or thresholds."""
    operand: tuple["Atom", ...] = ()
    """If it takes an expression, as `anywhere` and `shared` do: that expression, parsed."""
    own_level: Level | None = None
    """Its level, where its arguments or the task make that differ from its kind's."""

    @property
    def kind(self) -> "Kind":
        return ATTRIBUTES[self.name]

    @property
    def level(self) -> Level:
        return self.kind.level if self.own_level is None else self.own_level

    @property
    def state(self) -> type[State] | None:
        """What it learns from training data. Thresholds that are given to `bins` are not learnt."""
        return None if self.name == "bins" and self.options else self.kind.state

    @property
    def parts(self) -> list["Attribute"]:
        """The attributes in its operand, at any depth, and then itself."""
        return [*(part for atom in self.operand for part in atom.attribute.parts), self]

    @property
    def depth(self) -> int:
        """How deeply its operands are nested: 0 for `lower`, and 1 for `shared(lower)`."""
        return max((atom.attribute.depth + 1 for atom in self.operand), default=0)

    @property
    def state_name(self) -> str:
        """The name under which the extractor and the model file keep its state."""
        return " ".join([self.kind.shared_state, *self.options]) if self.kind.shared_state else str(self)

    @property
    def vector_key(self) -> Level | View:
        """Where the token table keeps the vectors that it reads, if it reads any."""
        return syntax.parse_view(self.options) if self.is_encoded and self.options else self.level

    @property
    def is_encoded(self) -> bool:
        """Whether it reads an encoder's vectors."""
        return self.kind.width is not None

    def width(self, state: Any) -> float:
        """Return how many values an encoder's attribute usually has at one token or text."""
        assert self.kind.width is not None
        return self.kind.width(self, state)

    def __str__(self) -> str:
        arguments = ", ".join(
            filter(None, (*self.kind.syntax.spell(self.subject, self.number), *self.options))
        )
        if self.kind.syntax is syntax.BRACKETS:
            return f"({arguments})"
        return f"{self.name}({arguments})" if arguments else self.name


class Role(IntEnum):
    """What a rule does with an attribute."""

    VALUE = 0
    """Its value becomes part of the predicate."""
    REQUIRE = 1
    """The rule fires only where it holds."""
    FORBID = 2
    """The rule fires only where it does not hold."""


@dataclass(frozen=True)
class Atom:
    """One attribute at one offset from the current token, such as `lower@-1` or `not is_title@1`."""

    attribute: Attribute
    offset: int
    role: Role

    def __str__(self) -> str:
        negation = "not " if self.role == Role.FORBID else ""
        return f"{negation}{self.attribute}{f'@{self.offset}' if self.offset else ''}"

    @property
    def is_history(self) -> bool:
        """Whether it reads the label of an earlier token."""
        return self.attribute.name == "label"


ReadOperand = Callable[[tuple[Atom, ...]], OperandValues]
"""Extracts a conjunction of atoms from the table in hand."""


@dataclass(frozen=True)
class Kind:
    """The definition of an attribute. It has one of `values`, `fitted_values` and `derived_values`."""

    level: Level
    syntax: Syntax
    values: Callable[[Attribute, TokenBatch], Column | Slices] | None = None
    """Computes the column from the tokens."""
    fitted_values: Callable[[dict[int, Attribute], TokenTable, Any], list[Choices]] | None = None
    """Computes the columns, given by number, that share a state. The state is None before training."""
    derived_values: Callable[[Attribute, ReadOperand], Choices] | None = None
    """Computes the column from the values of its operand."""
    compares: bool = False
    """Whether it compares the two texts of a pair."""
    is_symmetric: bool = False
    """Whether both texts of a pair have the same value."""
    is_single: bool = False
    """Whether every word has exactly one value. Rules of such attributes are extracted faster."""
    quotes: bool = False
    """Whether its values contain text from the data, such as a word or a suffix, and so may be private."""
    is_test: bool = False
    may_test: bool = False
    """Whether it can also serve as a test, which holds wherever it has a value."""
    annotation: str | None = None
    """If it reads spaCy Tokens: the annotation that their Doc must have, or "" if any Doc will do."""
    state: type[State] | None = None
    """What it learns from training data."""
    shared_state: str | None = None
    """The state's name, if one state serves all arguments."""
    check: Callable[[Attribute, TokenTable, int, Any], None] | None = None
    """Refuses new data whose column, given by its number, does not fit the state."""
    width: Callable[[Attribute, Any], float] | None = None
    """If it reads an encoder's vectors: returns how many values it usually has, given its state."""


def parse_attribute(name: str, arguments: str | None, template: Template) -> list[Attribute]:
    """Return one attribute for each value of the range in `arguments`: two for `suffix(1..2)`."""
    if name not in ATTRIBUTES:
        known = list(filter(str.isidentifier, ATTRIBUTES))
        raise TextmaxentError(f"unknown attribute {name!r}. {suggest(name, known)}")
    kind, text = ATTRIBUTES[name], (arguments or "").strip()
    if kind.width and template.encoder is None:
        raise TextmaxentError(
            f"{name} needs an encoder. Add 'encoder: NAME' to the template, or give {flag('encoder')}."
        )
    if arguments is not None and not kind.syntax.example:
        raise TextmaxentError(f"{name} takes no argument.")
    if kind.syntax.example and not text:
        raise TextmaxentError(f"{name} needs an argument, as in {name}({kind.syntax.example}).")
    return [
        Attribute(name, parsed.subject, parsed.number, kind.is_test or parsed.makes_test, parsed.options)
        for parsed in kind.syntax.parse(name, text, template)
    ]


# Forms of a word


def _lower(batch: TokenBatch) -> list[str]:
    return list(map(str.lower, batch.words))


def _norm(batch: TokenBatch) -> list[str]:
    return batch.reader.tokeniser.norms(batch.words)


def _outlines(batch: TokenBatch) -> list[str]:
    """Return each word with its letters as x or X and its digits as 0. An outline has its word's shape.

    Outlines are few, so their shapes can be cached. The ASCII words are translated in one call, for speed.
    """
    words = batch.words
    plain = [word if word.isascii() and "\n" not in word and len(word) < _LONG_WORD else "" for word in words]
    outlines = "\n".join(plain).translate(_CHARACTER_CLASSES).split("\n")
    return [
        outline or word[:_LONG_WORD].translate(_CHARACTER_CLASSES)
        for word, outline in zip(words, outlines, strict=False)
    ]


class _CharacterClasses(dict[int, str]):
    """The translation table for outlines, which is filled as new characters are met."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if character.isalpha():
            character = "X" if character.isupper() else "x"
        elif character.isdigit():
            character = "0"
        self[code] = character
        return character


_CHARACTER_CLASSES = _CharacterClasses()


@lru_cache(maxsize=10_000)
def _shape(outline: str) -> str:
    from spacy.lang.lex_attrs import word_shape

    return word_shape(outline)


@lru_cache(maxsize=10_000)
def _short_shape(outline: str) -> str:
    return _REPEATS.sub(r"\1", outline).replace("0", "d")


def _word_kind(form: Callable[[TokenBatch], list[str]], *, quotes: bool = False) -> Kind:
    def values(_: Attribute, batch: TokenBatch) -> Column:
        return Column.single(batch.word_forms(form))

    return Kind(Level.WORD, syntax.NO_ARGUMENTS, values, is_single=True, quotes=quotes)


def _slice_kind(way: int, default_form: str) -> Kind:
    def values(attribute: Attribute, batch: TokenBatch) -> Slices:
        return Slices(way, attribute.number, batch.word_forms(_WORD_FORMS[attribute.subject]))

    return Kind(Level.WORD, syntax.slices(default_form), values, is_single=way != CHARS, quotes=True)


# Tests of a word


def _spacy_test(attribute: Attribute, batch: TokenBatch) -> Column:
    test = batch.reader.tokeniser.word_attributes[attribute.name]
    return Column.test([bool(word and test(word[:_MAX_TESTED_LENGTH])) for word in batch.words])


def _matches(attribute: Attribute, batch: TokenBatch) -> Column:
    return Column.test(list(map(batch.reader.patterns[attribute.subject].occurs_in, batch.words)))


def _rare(attributes: dict[int, Attribute], table: TokenTable, words: WordCounts | None) -> list[Choices]:
    seen = (words or WordCounts()).seen.look_up(table.word_hashes)
    return [Choices.test(seen < attribute.number) for attribute in attributes.values()]


# A token in its context


def _lexicon(attribute: Attribute, batch: TokenBatch) -> Lexicon:
    return batch.reader.lexicon(attribute.subject, syntax.IGNORE_CASE in attribute.options)


def _in_lexicon(attribute: Attribute, batch: TokenBatch) -> Column:
    found, continuing = _lexicon(attribute, batch).find(batch.words, batch.word_ids, batch.starts)

    @cache
    def values_of(mark: str, classes: Classes) -> Classes:
        """Cut each class to the prefix that was asked for, and put any B or I before it."""
        names = dict.fromkeys(name[: attribute.number or None] for name in classes)
        return tuple("-".join(filter(None, (mark, name))) for name in names)

    if syntax.BIO in attribute.options:
        marks = ["B"] * len(found)
        for token in continuing:
            marks[token] = "I"
        found = list(map(values_of, marks, found))
    elif attribute.number:
        found = list(map(values_of, repeat(""), found))
    return Column.several(found)


def _after_lexicon(attribute: Attribute, batch: TokenBatch) -> Column:
    return Column.test(_lexicon(attribute, batch).scopes(batch.words, batch.word_ids, batch.starts))


def _first_or_last(attribute: Attribute, batch: TokenBatch) -> Column:
    holds = [False] * len(batch.word_ids)
    for start, end in pairwise(batch.starts):
        if start < end:
            holds[start if attribute.name == "first" else end - 1] = True
    return Column.test(holds)


def _elsewhere(_: Attribute, batch: TokenBatch) -> Column:
    by_text = map(cases_elsewhere, batch.texts, batch.segments)
    return Column.several([cases for text in by_text for cases in text])


# The whole text


def _text_matches(attribute: Attribute, batch: TokenBatch) -> Column:
    pattern = batch.reader.patterns[attribute.subject]
    if attribute.level == Level.TEXT:
        return Column.test(list(map(pattern.occurs_in, batch.lines)))
    marks = [""] * len(batch.word_ids)
    for segment, line in enumerate(batch.lines):
        if spans := list(pattern.spans(line)):
            tokens = find_tokens(line, batch.segment_words(segment))
            for start, end in spans:
                first = bisect_right(tokens, start, key=itemgetter(1))
                for token in range(first, bisect_left(tokens, end, key=itemgetter(0))):
                    marks[batch.starts[segment] + token] = "B" if token == first else "I"
    if syntax.BIO in attribute.options:
        return Column.several([[mark] if mark else [] for mark in marks])
    return Column.test([mark == "B" if syntax.START in attribute.options else bool(mark) for mark in marks])


def _anywhere(attribute: Attribute, read: ReadOperand) -> Choices:
    return operands.anywhere(read(attribute.operand), syntax.parse_window(attribute.options))


def _count(attribute: Attribute, read: ReadOperand) -> Choices:
    return operands.count(read(attribute.operand))


def _both(attribute: Attribute, read: ReadOperand) -> Choices:
    return Choices.test(read(attribute.operand).holds(attribute.level))


def _either(attribute: Attribute, read: ReadOperand) -> Choices:
    """A | B is computed as not (not A & not B)."""
    opposite = {Role.REQUIRE: Role.FORBID, Role.FORBID: Role.REQUIRE}
    neither = read(tuple(replace(atom, role=opposite[atom.role]) for atom in attribute.operand))
    return Choices.test(~neither.holds(attribute.level))


def _comparing_kind(
    level: Level, compare: Callable[[OperandValues, int], Choices], default_number: int = 0, **flags: Any
) -> Kind:
    def values(attribute: Attribute, read: ReadOperand) -> Choices:
        return compare(read(attribute.operand), attribute.number)

    return Kind(level, syntax.operand(default_number), derived_values=values, compares=True, **flags)


# spaCy's annotations, and columns of the data


def _annotation_kind(
    read: Callable[[Any], list[str]], annotation: str, *, may_test: bool = False, quotes: bool = False
) -> Kind:
    def values(_: Attribute, batch: TokenBatch) -> Column:
        return _folded_column(map(read, batch.spacy_tokens), batch)

    return Kind(
        Level.TOKEN, syntax.NO_ARGUMENTS, values, may_test=may_test, quotes=quotes, annotation=annotation
    )


def _extension(attribute: Attribute, batch: TokenBatch) -> Column:
    name, is_checked = attribute.subject, batch.reader.template.conventions.checks_extensions
    check_extension(name)
    slots = (extension_values(name, token._.get(name), is_checked=is_checked) for token in batch.spacy_tokens)
    return _folded_column(slots, batch)


def _folded_column(slots: Iterable[list[str]], batch: TokenBatch) -> Column:
    return Column.several([list(map(fold, slot)) if batch.reader.tokeniser.folds else slot for slot in slots])


def _data_kind(level: Level, read: Callable[[TokenBatch, str], Column]) -> Kind:
    def values(attribute: Attribute, batch: TokenBatch) -> Column:
        return read(batch, attribute.subject)

    def check(attribute: Attribute, table: TokenTable, column: int, seen: ValueSet) -> None:
        seen.check(str(attribute), table, column)

    return Kind(level, syntax.NAME, values, quotes=True, state=ValueSet, check=check)


def _bins(attributes: dict[int, Attribute], table: TokenTable, state: Quantiles | None) -> list[Choices]:
    ((column, attribute),) = attributes.items()
    numbers = table.numbers[column]
    if attribute.options:
        return [at_least(numbers, np.array(attribute.options, np.float64))]
    if state is None:
        return [Choices.test(np.ones(len(numbers), np.bool_), "<the quantiles that it reaches>")]
    return [at_least(numbers, state.numbers)]


# An encoder's vectors


def _placeholder(table: TokenTable, key: Level | View, description: str) -> Choices:
    """Before training, an encoder's attribute has no values, so `textmaxent features` shows a description."""
    return Choices.test(np.count_nonzero(table.vectors[key], axis=1) > 0, f"<{description}>")


def _tails_kind(level: Level, arguments: Syntax) -> Kind:
    def values(attributes: dict[int, Attribute], table: TokenTable, scales: Scales | None) -> list[Choices]:
        thresholds, key = [one.subject for one in attributes.values()], table.vector_keys[min(attributes)]
        if scales is None:
            return [_placeholder(table, key, f"its dimensions beyond ±{limit}") for limit in thresholds]
        return scales.tails(table.vectors[key], list(map(float, thresholds)))

    def width(attribute: Attribute, scales: Scales) -> float:
        return len(scales.mean) * math.erfc(float(attribute.subject) / 2**0.5)

    name = f"{level.name.lower()} scales"
    return Kind(level, arguments, fitted_values=values, state=Scales, shared_state=name, width=width)


def _near_kind(level: Level, arguments: Syntax) -> Kind:
    def values(
        attributes: dict[int, Attribute], table: TokenTable, state: Neighbourhoods | None
    ) -> list[Choices]:
        counts, key = [one.number for one in attributes.values()], table.vector_keys[min(attributes)]
        if state is None:
            return [_placeholder(table, key, f"its {count} nearest neighbourhoods") for count in counts]
        return state.near(table.vectors[key], counts)

    def width(attribute: Attribute, _: Neighbourhoods) -> float:
        return attribute.number

    name = f"{level.name.lower()} neighbourhoods"
    return Kind(level, arguments, fitted_values=values, state=Neighbourhoods, shared_state=name, width=width)


def _similarity(attributes: dict[int, Attribute], table: TokenTable, scales: Scales | None) -> list[Choices]:
    bucket_counts = [attribute.number for attribute in attributes.values()]
    if scales is None:
        return [_placeholder(table, Level.TEXT, f"1 of {count} buckets") for count in bucket_counts]
    return comparing.similarity(scales, table, bucket_counts)


_WORD_FORMS = {"text": lambda batch: batch.words, "lower": _lower, "norm": _norm}
SPACY_TESTS = (
    *("is_alpha", "is_ascii", "is_bracket", "is_currency", "is_digit", "is_left_punct", "is_lower"),
    *("is_punct", "is_quote", "is_right_punct", "is_stop", "is_title", "is_upper"),
    *("like_email", "like_num", "like_url"),
)

ATTRIBUTES: dict[str, Kind] = {
    **{name: _word_kind(form, quotes=True) for name, form in _WORD_FORMS.items()},
    "shape": _word_kind(lambda batch: list(map(_shape, batch.word_forms(_outlines)))),
    "short_shape": _word_kind(lambda batch: list(map(_short_shape, batch.word_forms(_outlines)))),
    "length": _word_kind(lambda batch: [str(len(word)) for word in batch.words]),
    "prefix": _slice_kind(PREFIX, "text"),
    "suffix": _slice_kind(SUFFIX, "text"),
    "chars": _slice_kind(CHARS, "lower"),
    "matches": Kind(Level.WORD, syntax.PATTERN, _matches, is_test=True),
    # A lexicon entry can be a phrase, so these depend on the context and not only on the word.
    "in": Kind(Level.TOKEN, syntax.lexicon(has_values=True), _in_lexicon, may_test=True),
    "after": Kind(Level.TOKEN, syntax.lexicon(has_values=False), _after_lexicon, is_test=True),
    "column": _data_kind(Level.TOKEN, TokenBatch.token_column),
    "field": _data_kind(Level.ROW, TokenBatch.field),
    "bins": Kind(Level.ROW, syntax.BINS, fitted_values=_bins, state=Quantiles),
    "ext": Kind(Level.TOKEN, syntax.NAME, _extension, may_test=True, quotes=True, annotation=""),
    "rare": Kind(
        Level.WORD,
        syntax.COUNT,
        fitted_values=_rare,
        is_test=True,
        state=WordCounts,
        shared_state=WORDS,
    ),
    "tails": _tails_kind(Level.TOKEN, syntax.THRESHOLDS),
    "near": _near_kind(Level.TOKEN, syntax.NUMBERS),
    "text_tails": _tails_kind(Level.TEXT, syntax.with_view(syntax.THRESHOLDS)),
    "text_near": _near_kind(Level.TEXT, syntax.with_view(syntax.NUMBERS)),
    "text_matches": Kind(Level.TEXT, syntax.TEXT_PATTERN, _text_matches, may_test=True),
    "anywhere": Kind(Level.TEXT, syntax.WINDOWED, derived_values=_anywhere, quotes=True, may_test=True),
    "count": Kind(Level.TEXT, syntax.operand(example="text"), derived_values=_count),
    syntax.EITHER: Kind(Level.TEXT, syntax.BRACKETS, derived_values=_either, is_test=True),
    syntax.BOTH: Kind(Level.TEXT, syntax.BRACKETS, derived_values=_both, is_test=True),
    "shared": _comparing_kind(Level.TOKEN, comparing.shared, is_test=True),
    "crossed": _comparing_kind(Level.TOKEN, comparing.crossed, 3, quotes=True),
    "overlap": _comparing_kind(Level.TEXT, comparing.overlap, 5),
    "differing": _comparing_kind(Level.TEXT, comparing.differing),
    "other": _comparing_kind(Level.TEXT, comparing.other, 10, quotes=True),
    "similarity": Kind(
        Level.TEXT,
        syntax.NUMBERS,
        fitted_values=_similarity,
        compares=True,
        is_symmetric=True,
        state=Scales,
        shared_state="text scales",
        width=lambda *_: 1,
    ),
    "elsewhere": Kind(Level.TOKEN, syntax.NO_ARGUMENTS, _elsewhere),
    "first": Kind(Level.TOKEN, syntax.NO_ARGUMENTS, _first_or_last, is_test=True),
    "last": Kind(Level.TOKEN, syntax.NO_ARGUMENTS, _first_or_last, is_test=True),
    # It has no column. Its values are the gold tags in training, and the candidates of the search in tagging.
    "label": Kind(Level.TOKEN, syntax.NO_ARGUMENTS),
    "lemma": _annotation_kind(lambda token: [token.lemma_], "LEMMA", quotes=True),
    "pos": _annotation_kind(lambda token: [token.pos_], "POS"),
    "tag": _annotation_kind(lambda token: [token.tag_], "TAG"),
    "dep": _annotation_kind(lambda token: [token.dep_], "DEP"),
    # ENT_IOB shows that the recogniser has run. A text with no entity lacks ENT_TYPE even then.
    "ent_type": _annotation_kind(
        lambda token: [token.ent_type_] * bool(token.ent_type), "ENT_IOB", may_test=True
    ),
    "ent_iob": _annotation_kind(lambda token: [token.ent_iob_], "ENT_IOB"),
    "morph": _annotation_kind(lambda token: list(token.morph), "MORPH"),
    **dict.fromkeys(SPACY_TESTS, Kind(Level.WORD, syntax.NO_ARGUMENTS, _spacy_test, is_test=True)),
}
