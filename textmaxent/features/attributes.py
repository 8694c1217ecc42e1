"""Every attribute that an expression may name, in one table: its syntax, its values, and what it learns.

To add one, add an entry to `ATTRIBUTES`.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.base.keys import NO_COUNTS, Counts, hash_strings
from textmaxent.base.typography import fold
from textmaxent.features import comparing, syntax
from textmaxent.features.docs import check_extension, extension_values
from textmaxent.features.lexicons import Classes, Lexicon
from textmaxent.features.syntax import Syntax
from textmaxent.features.table import (
    CHARS,
    PREFIX,
    SUFFIX,
    Choices,
    Column,
    Level,
    Slices,
    Tokens,
    TokenTable,
)
from textmaxent.features.value_sets import ValueSet
from textmaxent.features.vectors import Neighbourhoods, Scales
from textmaxent.templates.schema import Template
from textmaxent.text.documents import cases_elsewhere

if TYPE_CHECKING:
    from textmaxent.features.rules import Atom

_SLICED_FORMS = ("text", "lower", "norm")
# spaCy's shape gives up at this length, and its tests for URLs and e-mail addresses slow down.
_LONG_WORD = 100
_LONGEST_TESTED = 500
_REPEATS = re.compile(r"(.)\1+", re.DOTALL)


@dataclass(frozen=True)
class Attribute:
    """An entry of the table, with its arguments."""

    name: str
    subject: str = ""
    """The pattern, lexicon, column or extension it names; its sliced form, threshold or operand."""
    number: int = 0
    is_test: bool = False
    """True if it holds or does not, and has no value."""
    options: tuple[str, ...] = ()
    """How it reads a lexicon."""
    operand: tuple["Atom", ...] = ()
    """The expression whose values it compares between two texts."""

    @property
    def kind(self) -> "Kind":
        return ATTRIBUTES[self.name]

    @property
    def parts(self) -> list["Attribute"]:
        """Those that it is computed from, however deep, and then itself."""
        return [*(part for atom in self.operand for part in atom.attribute.parts), self]

    @property
    def depth(self) -> int:
        """How deep its operands are nested."""
        return max((atom.attribute.depth + 1 for atom in self.operand), default=0)

    @property
    def state_name(self) -> str:
        return self.kind.shared_state or str(self)

    @property
    def is_encoded(self) -> bool:
        """Whether it reads an encoder's vectors."""
        return self.kind.width is not None

    def width(self, state: Any) -> float:
        assert self.kind.width is not None
        return self.kind.width(self, state)

    def __str__(self) -> str:
        given = ", ".join(filter(None, (*self.kind.syntax.spell(self), *self.options)))
        return f"{self.name}({given})" if given else self.name


class State(Protocol):
    """What an attribute learns from training data. It is a sum over tables, so they may be anywhere."""

    @classmethod
    def of(cls, table: TokenTable, column: int) -> Any: ...

    @classmethod
    def total(cls, parts: Iterable[Any]) -> Any: ...

    @classmethod
    def settled(cls, total: Any, min_count: int) -> Self:
        """The state, from the sum over all tables. It can be one of the parts of a later sum.

        Words that it chooses for names were seen at least `min_count` times.
        """

    def at_least(self, min_count: int) -> Self:
        """The state that a finished model keeps, with no word or value that was seen less often."""

    def to_arrays(self) -> dict[str, NDArray[Any]]: ...

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "State":
        """Raises a KeyError or a ValueError unless they are sound: a model file can come from anyone."""


@dataclass(frozen=True)
class Kind:
    level: Level
    syntax: Syntax
    values: Callable[[Attribute, Tokens], Column | Slices] | None = None
    """Computed as a batch is tokenised."""
    fitted_values: Callable[[list[Attribute], TokenTable, Any], list[Choices]] | None = None
    """In place of `values`: computed from the state once that is fitted, for all of this kind together."""
    compared_values: Callable[[comparing.Sides, int], Choices] | None = None
    """In place of `values`: computed from what its operand yields in two texts, and from its number."""
    is_symmetric: bool = False
    """It has one value for a pair of texts, whichever of them is read."""
    is_single: bool = False
    """It has exactly one value for each word, which lets its rules take a quicker path."""
    quotes: bool = False
    """Its values spell a part of the data, such as a word or a suffix, and so may be private."""
    is_test: bool = False
    may_test: bool = False
    """A value that also serves as a test, which holds where it has a value."""
    annotation: str | None = None
    """For one that reads spaCy tokens: what their Doc must have, or the empty string."""
    state: type[State] | None = None
    shared_state: str | None = None
    """The state's name, if it does not depend on the arguments."""
    check: Callable[[Attribute, TokenTable, int, Any], None] | None = None
    """Refuses a new table whose column does not fit the state."""
    width: Callable[[Attribute, Any], float] | None = None
    """For one that reads an encoder's vectors: how many values it usually has, given its state."""


def _lower(tokens: Tokens) -> list[str]:
    return list(map(str.lower, tokens.words))


def _norm(tokens: Tokens) -> list[str]:
    norm, special = tokens.maker.lexical_getters["norm"], tokens.maker.special_norms
    return [special.get(word.lower()) or norm(word) for word in tokens.words]


def _outlines(tokens: Tokens) -> list[str]:
    """Text that is all ASCII is translated far more quickly, and so the plain words go together."""
    words = tokens.words
    plain = [word if word.isascii() and "\n" not in word and len(word) < _LONG_WORD else "" for word in words]
    outlines = "\n".join(plain).translate(_CHARACTER_CLASSES).split("\n")
    return [
        outline or word[:_LONG_WORD].translate(_CHARACTER_CLASSES)
        for word, outline in zip(words, outlines, strict=False)
    ]


class _CharacterClasses(dict[int, str]):
    """Maps a word to its outline, which has the word's shape. Outlines are few, so shapes can be cached."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if character.isalpha():
            character = "X" if character.isupper() else "x"
        elif character.isdigit():
            character = "0"
        self[code] = character
        return character


_CHARACTER_CLASSES = _CharacterClasses()


@cache
def _spacy_shape() -> Callable[[str], str]:
    from spacy.lang.lex_attrs import word_shape

    return word_shape


@lru_cache(maxsize=10_000)
def _shape(outline: str) -> str:
    return _spacy_shape()(outline)


@lru_cache(maxsize=10_000)
def _short_shape(outline: str) -> str:
    return _REPEATS.sub(r"\1", outline).replace("0", "d")


def _of_word(form: Callable[[Tokens], list[str]], *, quotes: bool = False) -> Kind:
    def values(_: Attribute, tokens: Tokens) -> Column:
        return Column.single(tokens.once(form))

    return Kind(Level.WORD, syntax.BARE, values, is_single=True, quotes=quotes)


def _slice(way: int, usual_form: str) -> Kind:
    def parse(attribute: Attribute, arguments: str, _: Template) -> list[Attribute]:
        sizes, form = arguments.partition(",")[0], arguments.partition(",")[2].strip() or usual_form
        if form not in _SLICED_FORMS:
            raise TextmaxentError(f"{attribute.name} cannot slice {form!r}. {suggest(form, _SLICED_FORMS)}")
        return [replace(attribute, subject=form, number=size) for size in syntax.parse_positive(sizes)]

    def spell(attribute: Attribute) -> tuple[str, ...]:
        return str(attribute.number), "" if attribute.subject == usual_form else attribute.subject

    def values(attribute: Attribute, tokens: Tokens) -> Slices:
        return Slices(way, attribute.number, tokens.once(_WORD_FORMS[attribute.subject]))

    return Kind(Level.WORD, Syntax("3", parse, spell), values, is_single=way != CHARS, quotes=True)


def _spacy_test(attribute: Attribute, tokens: Tokens) -> Column:
    test = tokens.maker.lexical_getters[attribute.name]
    return Column.test([bool(word and test(word[:_LONGEST_TESTED])) for word in tokens.words])


def _matches(attribute: Attribute, tokens: Tokens) -> Column:
    return Column.test(list(map(tokens.maker.patterns[attribute.subject], tokens.words)))


def _lexicon(attribute: Attribute, tokens: Tokens) -> Lexicon:
    return tokens.maker.lexicon(attribute.subject, syntax.IGNORE_CASE in attribute.options)


def _in_lexicon(attribute: Attribute, tokens: Tokens) -> Column:
    found, inside = _lexicon(attribute, tokens).find(tokens.words, tokens.word_ids, tokens.starts)

    @cache
    def spelt(mark: str, classes: Classes) -> Classes:
        names = dict.fromkeys(name[: attribute.number or None] for name in classes)
        return tuple("-".join(filter(None, (mark, name))) for name in names)

    if syntax.BIO in attribute.options:
        marks = ["B"] * len(found)
        for at in inside:
            marks[at] = "I"
        found = list(map(spelt, marks, found))
    elif attribute.number:
        found = list(map(spelt, repeat(""), found))
    return Column.several(found)


def _after_lexicon(attribute: Attribute, tokens: Tokens) -> Column:
    return Column.test(_lexicon(attribute, tokens).scopes(tokens.words, tokens.word_ids, tokens.starts))


def _edge(attribute: Attribute, tokens: Tokens) -> Column:
    holds = [False] * len(tokens.word_ids)
    for start, end in zip(tokens.starts, tokens.starts[1:], strict=False):
        if start < end:
            holds[start if attribute.name == "first" else end - 1] = True
    return Column.test(holds)


def _elsewhere(_: Attribute, tokens: Tokens) -> Column:
    by_text = map(cases_elsewhere, tokens.texts, tokens.segments)
    return Column.several([cases for text in by_text for cases in text])


def _of_token(
    read: Callable[[Any], list[str]], annotation: str, *, may_test: bool = False, quotes: bool = False
) -> Kind:
    def values(_: Attribute, tokens: Tokens) -> Column:
        return _folded(map(read, tokens.annotated), tokens)

    return Kind(Level.TOKEN, syntax.BARE, values, may_test=may_test, quotes=quotes, annotation=annotation)


def _extension(attribute: Attribute, tokens: Tokens) -> Column:
    name, is_checked = attribute.subject, tokens.maker.tokeniser.folds
    check_extension(name)
    values = (extension_values(name, token._.get(name), is_checked=is_checked) for token in tokens.annotated)
    return _folded(values, tokens)


def _folded(slots: Iterable[list[str]], tokens: Tokens) -> Column:
    return Column.several([list(map(fold, slot)) if tokens.maker.tokeniser.folds else slot for slot in slots])


def _given(level: Level, cells: Callable[[Tokens, str], Column]) -> Kind:
    def check(attribute: Attribute, table: TokenTable, column: int, seen: ValueSet) -> None:
        seen.check(str(attribute), table, column)

    def values(attribute: Attribute, tokens: Tokens) -> Column:
        return cells(tokens, attribute.subject)

    return Kind(level, syntax.NAME, values, quotes=True, state=ValueSet, check=check)


class WordCounts(NamedTuple):
    """How often training saw each word, as written. A hidden word counts as a run of NULs of its length."""

    seen: Counts = NO_COUNTS

    @classmethod
    def of(cls, table: TokenTable, column: int = 0) -> Self:
        hashes, hidden = table.word_hashes.copy(), table.hidden[table.hidden < table.n_words]
        hashes[hidden] = hash_strings(["\0" * len(word) for word in table.values.pick(hidden)])
        return cls(Counts.of(hashes[table.word_ids]))

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls(Counts.total(part.seen for part in parts))

    @classmethod
    def settled(cls, total: Self, min_count: int) -> Self:
        return total

    def at_least(self, min_count: int) -> "WordCounts":
        kept = self.seen.counts >= min_count
        return WordCounts(Counts(self.seen.keys[kept], self.seen.counts[kept]))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"keys": self.seen.keys, "counts": np.minimum(self.seen.counts, 2**32 - 1).astype(np.uint32)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        keys, counts = arrays["keys"], arrays["counts"]
        is_sound = (keys.dtype, counts.dtype, len(keys)) == (np.uint64, np.uint32, len(counts))
        if not (is_sound and (keys[1:] > keys[:-1]).all()):
            raise ValueError
        return cls(Counts(keys, counts.astype(np.int64)))


def _rare(attributes: list[Attribute], table: TokenTable, words: WordCounts | None) -> list[Choices]:
    seen = (words or WordCounts()).seen.look_up(table.word_hashes)
    return [Choices.test(seen < attribute.number) for attribute in attributes]


def _until_fitted(table: TokenTable, level: Level, description: str) -> Choices:
    """Stands for the values that training will give it."""
    return Choices.test(np.count_nonzero(table.vectors[level], axis=1) > 0, f"<{description}>")


def _tails(level: Level) -> Kind:
    def values(attributes: list[Attribute], table: TokenTable, scales: Scales | None) -> list[Choices]:
        if scales is None:
            return [
                _until_fitted(table, level, f"its dimensions beyond ±{one.subject}") for one in attributes
            ]
        return scales.tails(table.vectors[level], [float(one.subject) for one in attributes])

    def width(attribute: Attribute, scales: Scales) -> float:
        return len(scales.mean) * math.erfc(float(attribute.subject) / 2**0.5)

    name = f"{level.name.lower()} scales"
    return Kind(level, syntax.THRESHOLDS, fitted_values=values, state=Scales, shared_state=name, width=width)


def _near(level: Level) -> Kind:
    def values(attributes: list[Attribute], table: TokenTable, found: Neighbourhoods | None) -> list[Choices]:
        if found is None:
            return [
                _until_fitted(table, level, f"its {one.number} nearest neighbourhoods") for one in attributes
            ]
        return found.near(table.vectors[level], [one.number for one in attributes])

    def width(attribute: Attribute, _: Neighbourhoods) -> float:
        return attribute.number

    name = f"{level.name.lower()} neighbourhoods"
    return Kind(
        level, syntax.NUMBERS, fitted_values=values, state=Neighbourhoods, shared_state=name, width=width
    )


def _similarity(attributes: list[Attribute], table: TokenTable, scales: Scales | None) -> list[Choices]:
    if scales is None:
        return [_until_fitted(table, Level.TEXT, f"1 of {one.number} buckets") for one in attributes]
    return comparing.similarity(scales, table, [one.number for one in attributes])


WORDS = "words"
_WORD_FORMS = {"text": lambda tokens: tokens.words, "lower": _lower, "norm": _norm}
SPACY_TESTS = (
    *("is_alpha", "is_ascii", "is_bracket", "is_currency", "is_digit", "is_left_punct", "is_lower"),
    *("is_punct", "is_quote", "is_right_punct", "is_stop", "is_title", "is_upper"),
    *("like_email", "like_num", "like_url"),
)

ATTRIBUTES: dict[str, Kind] = {
    **{name: _of_word(form, quotes=True) for name, form in _WORD_FORMS.items()},
    "shape": _of_word(lambda tokens: list(map(_shape, tokens.once(_outlines)))),
    "short_shape": _of_word(lambda tokens: list(map(_short_shape, tokens.once(_outlines)))),
    "length": _of_word(lambda tokens: [str(len(word)) for word in tokens.words]),
    "prefix": _slice(PREFIX, "text"),
    "suffix": _slice(SUFFIX, "text"),
    "chars": _slice(CHARS, "lower"),
    "matches": Kind(Level.WORD, syntax.PATTERN, _matches, is_test=True),
    # An entry of a lexicon may be a phrase, which can be recognised only in context.
    "in": Kind(Level.TOKEN, syntax.LEXICON, _in_lexicon, may_test=True),
    "after": Kind(Level.TOKEN, syntax.LEXICON, _after_lexicon, is_test=True),
    "column": _given(Level.TOKEN, Tokens.token_column),
    "field": _given(Level.ROW, Tokens.field),
    "ext": Kind(Level.TOKEN, syntax.NAME, _extension, may_test=True, quotes=True, annotation=""),
    "rare": Kind(
        Level.WORD,
        syntax.COUNT,
        fitted_values=_rare,
        is_test=True,
        state=WordCounts,
        shared_state=WORDS,
    ),
    "tails": _tails(Level.TOKEN),
    "near": _near(Level.TOKEN),
    "text_tails": _tails(Level.TEXT),
    "text_near": _near(Level.TEXT),
    "shared": Kind(Level.TOKEN, syntax.operand(), compared_values=comparing.shared, is_test=True),
    "crossed": Kind(Level.TOKEN, syntax.operand(3), compared_values=comparing.crossed, quotes=True),
    "overlap": Kind(Level.TEXT, syntax.operand(5), compared_values=comparing.overlap),
    "differing": Kind(Level.TEXT, syntax.operand(), compared_values=comparing.differing),
    "other": Kind(Level.TEXT, syntax.operand(10), compared_values=comparing.other, quotes=True),
    "similarity": Kind(
        Level.TEXT,
        syntax.NUMBERS,
        fitted_values=_similarity,
        is_symmetric=True,
        state=Scales,
        shared_state="text scales",
        width=lambda *_: 1,
    ),
    "elsewhere": Kind(Level.TOKEN, syntax.BARE, _elsewhere),
    "first": Kind(Level.TOKEN, syntax.BARE, _edge, is_test=True),
    "last": Kind(Level.TOKEN, syntax.BARE, _edge, is_test=True),
    # Its values are the gold tags in training, and the search's own in tagging.
    "label": Kind(Level.TOKEN, syntax.BARE),
    "lemma": _of_token(lambda token: [token.lemma_], "LEMMA", quotes=True),
    "pos": _of_token(lambda token: [token.pos_], "POS"),
    "tag": _of_token(lambda token: [token.tag_], "TAG"),
    "dep": _of_token(lambda token: [token.dep_], "DEP"),
    # A text with no entity has no entity type, though the recogniser has run.
    "ent_type": _of_token(lambda token: [token.ent_type_] * bool(token.ent_type), "ENT_IOB", may_test=True),
    "ent_iob": _of_token(lambda token: [token.ent_iob_], "ENT_IOB"),
    "morph": _of_token(lambda token: list(token.morph), "MORPH"),
    **dict.fromkeys(SPACY_TESTS, Kind(Level.WORD, syntax.BARE, _spacy_test, is_test=True)),
}


def parse_attribute(name: str, arguments: str | None, template: Template) -> list[Attribute]:
    """The attribute, once for each value of a range among its arguments."""
    if name not in ATTRIBUTES:
        raise TextmaxentError(f"unknown attribute {name!r}. {suggest(name, ATTRIBUTES)}")
    kind, given = ATTRIBUTES[name], (arguments or "").strip()
    if kind.width and template.encoder is None:
        raise TextmaxentError(
            f"{name} needs an encoder. Add 'encoder: NAME' to the template, or give --encoder."
        )
    if arguments is not None and not kind.syntax.example:
        raise TextmaxentError(f"{name} takes no argument.")
    if kind.syntax.example and not given:
        raise TextmaxentError(f"{name} needs an argument, as in {name}({kind.syntax.example}).")
    return kind.syntax.parse(Attribute(name, is_test=kind.is_test), given, template)
