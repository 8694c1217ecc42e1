"""Every attribute that an expression may name, in one table: its syntax, its values, and what it learns.

To add one, add an entry to `ATTRIBUTES`.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import repeat
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.base.keys import NO_COUNTS, Counts
from textmaxent.base.typography import fold
from textmaxent.features.docs import check_extension, extension_values
from textmaxent.features.lexicons import Classes, Lexicon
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

WIDEST_RANGE = 200
FARTHEST = 1000
_RANGE = re.compile(r"([-+]?[0-9]{1,18})(?:\s*\.\.\s*([-+]?[0-9]{1,18}))?")
_DECIMAL = re.compile(r"[0-9]{1,3}(\.[0-9]{0,4})?|\.[0-9]{1,4}")
_HIGHEST_THRESHOLD = 5
_MOST_NEAREST = 200
_IGNORE_CASE, _BIO = "ignore_case", "bio"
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
    """The pattern, lexicon, column or extension it names, the form that it slices, or its threshold."""
    number: int = 0
    is_test: bool = False
    """True if it holds or does not, and has no value."""
    options: tuple[str, ...] = ()
    """How it reads a lexicon."""

    @property
    def kind(self) -> "Kind":
        return ATTRIBUTES[self.name]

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


class Syntax(NamedTuple):
    example: str
    """Of its arguments; empty if it takes none."""
    parse: Callable[[Attribute, str, Template], list[Attribute]]
    """Fills in the arguments, once for each value of a range among them."""
    spell: Callable[[Attribute], tuple[str, ...]] = lambda found: (found.subject, str(found.number or ""))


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
    is_single: bool = False
    """It has exactly one value for each word, which lets its rules take a quicker path."""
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


# Syntax


def parse_range(text: str, farthest: int = FARTHEST) -> range:
    match = _RANGE.fullmatch(text.strip())
    if match is None:
        raise TextmaxentError(f"{text.strip()!r} should be a whole number or a range such as 1..4.")
    first, last = int(match[1]), int(match[2] or match[1])
    if first > last:
        raise TextmaxentError(f"the range {match[0]} runs backwards. Write {last}..{first}.")
    if last - first >= WIDEST_RANGE:
        raise TextmaxentError(f"the range {match[0]} is too wide: the limit is {WIDEST_RANGE} values.")
    if max(-first, last) > farthest:
        raise TextmaxentError(f"{match[0]} is too large: the limit is {farthest:,}.")
    return range(first, last + 1)


def _positive(text: str, farthest: int = FARTHEST) -> range:
    numbers = parse_range(text, farthest)
    if numbers.start < 1:
        raise TextmaxentError(f"{text.strip()} should be 1 or more.")
    return numbers


def _look_up(name: str, defined: Mapping[str, Any], kind: str) -> Any:
    if name not in defined:
        hint = suggest(name, defined) if defined else f"Define it under '{kind}s:'."
        raise TextmaxentError(f"unknown {kind} {name!r}. {hint}")
    return defined[name]


def _parse_name(attribute: Attribute, arguments: str, _: Template) -> list[Attribute]:
    return [replace(attribute, subject=arguments.strip().strip("'\""))]


def _parse_pattern(attribute: Attribute, arguments: str, template: Template) -> list[Attribute]:
    (named,) = _parse_name(attribute, arguments, template)
    _look_up(named.subject, template.patterns, "pattern")
    return [named]


def _parse_lexicon(attribute: Attribute, arguments: str, template: Template) -> list[Attribute]:
    (named,) = _parse_name(attribute, arguments, template)
    rest: list[str] = []
    if named.subject not in template.lexicons:  # A name may hold a comma.
        name, *rest = map(str.strip, arguments.split(","))
        (named,) = _parse_name(attribute, name, template)
    is_list = isinstance(_look_up(named.subject, template.lexicons, "lexicon"), list)
    known = (_IGNORE_CASE,) if attribute.is_test else (_IGNORE_CASE, _BIO)
    sizes = [part for part in rest if part and part not in known]
    for part in sizes:
        if attribute.is_test or part[0].isalpha():
            raise TextmaxentError(f"{attribute.name} has no option {part!r}. {suggest(part, known)}")
    if sizes and is_list:
        raise TextmaxentError(f"{named.subject!r} is a word list, so it has no classes to take a prefix of.")
    options = tuple(option for option in known if option in rest)
    named = replace(named, options=options, is_test=named.is_test or (is_list and _BIO not in options))
    return [replace(named, number=size) for size in _positive(", ".join(sizes))] if sizes else [named]


def _parse_count(attribute: Attribute, arguments: str, _: Template) -> list[Attribute]:
    return [replace(attribute, number=count) for count in _positive(arguments, 10**9)]


_BARE = Syntax("", lambda attribute, *_: [attribute])
_NAME = Syntax("NAME", _parse_name)


# Values


def _lower(tokens: Tokens) -> list[str]:
    return list(map(str.lower, tokens.words))


def _norm(tokens: Tokens) -> list[str]:
    norm, special = tokens.maker.lexical_getters["norm"], tokens.maker.special_norms
    return [special.get(word.lower()) or norm(word) for word in tokens.words]


def _outlines(tokens: Tokens) -> list[str]:
    return [word[:_LONG_WORD].translate(_CHARACTER_CLASSES) for word in tokens.words]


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


def _of_word(form: Callable[[Tokens], list[str]]) -> Kind:
    return Kind(Level.WORD, _BARE, lambda _, tokens: Column.single(tokens.once(form)), is_single=True)


def _slice(way: int, usual_form: str) -> Kind:
    def parse(attribute: Attribute, arguments: str, _: Template) -> list[Attribute]:
        sizes, form = arguments.partition(",")[0], arguments.partition(",")[2].strip() or usual_form
        if form not in _SLICED_FORMS:
            raise TextmaxentError(f"{attribute.name} cannot slice {form!r}. {suggest(form, _SLICED_FORMS)}")
        return [replace(attribute, subject=form, number=size) for size in _positive(sizes)]

    def spell(attribute: Attribute) -> tuple[str, ...]:
        return str(attribute.number), "" if attribute.subject == usual_form else attribute.subject

    def values(attribute: Attribute, tokens: Tokens) -> Slices:
        return Slices(way, attribute.number, tokens.once(_WORD_FORMS[attribute.subject]))

    return Kind(Level.WORD, Syntax("3", parse, spell), values, is_single=way != CHARS)


def _spacy_test(attribute: Attribute, tokens: Tokens) -> Column:
    test = tokens.maker.lexical_getters[attribute.name]
    return Column.test([bool(word and test(word[:_LONGEST_TESTED])) for word in tokens.words])


def _matches(attribute: Attribute, tokens: Tokens) -> Column:
    return Column.test(list(map(tokens.maker.patterns[attribute.subject], tokens.words)))


def _lexicon(attribute: Attribute, tokens: Tokens) -> Lexicon:
    return tokens.maker.lexicon(attribute.subject, _IGNORE_CASE in attribute.options)


def _in_lexicon(attribute: Attribute, tokens: Tokens) -> Column:
    found, inside = _lexicon(attribute, tokens).find(tokens.words, tokens.word_ids, tokens.starts)

    @cache
    def spelt(mark: str, classes: Classes) -> Classes:
        names = dict.fromkeys(name[: attribute.number or None] for name in classes)
        return tuple("-".join(filter(None, (mark, name))) for name in names)

    if _BIO in attribute.options:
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


def _of_token(read: Callable[[Any], list[str]], annotation: str, *, may_test: bool = False) -> Kind:
    def values(_: Attribute, tokens: Tokens) -> Column:
        return _folded(map(read, tokens.annotated), tokens)

    return Kind(Level.TOKEN, _BARE, values, may_test=may_test, annotation=annotation)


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

    return Kind(level, _NAME, lambda found, tokens: cells(tokens, found.subject), state=ValueSet, check=check)


class WordCounts(NamedTuple):
    """How often training saw each word, as written."""

    seen: Counts = NO_COUNTS

    @classmethod
    def of(cls, table: TokenTable, column: int = 0) -> Self:
        return cls(Counts.of(table.word_hashes[table.word_ids]))

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls(Counts.total(part.seen for part in parts))

    @classmethod
    def settled(cls, total: Self, min_count: int) -> Self:
        return total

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


def _parse_thresholds(attribute: Attribute, arguments: str, _: Template) -> list[Attribute]:
    given = [part.strip() for part in arguments.split(",")]
    if not all(_DECIMAL.fullmatch(part) and float(part) <= _HIGHEST_THRESHOLD for part in given):
        raise TextmaxentError(
            f"{attribute.name} takes standard deviations from 0 to {_HIGHEST_THRESHOLD}, as in "
            f"{attribute.name}(0.5) or {attribute.name}(0.5, 1.5), not {arguments!r}."
        )
    return [replace(attribute, subject=f"{threshold:g}") for threshold in dict.fromkeys(map(float, given))]


def _parse_nearest(attribute: Attribute, arguments: str, _: Template) -> list[Attribute]:
    counts = (count for part in arguments.split(",") for count in _positive(part, _MOST_NEAREST))
    return [replace(attribute, number=count) for count in dict.fromkeys(counts)]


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

    syntax, name = Syntax("0.5", _parse_thresholds), f"{level.name.lower()} scales"
    return Kind(level, syntax, fitted_values=values, state=Scales, shared_state=name, width=width)


def _near(level: Level) -> Kind:
    def values(attributes: list[Attribute], table: TokenTable, found: Neighbourhoods | None) -> list[Choices]:
        if found is None:
            return [
                _until_fitted(table, level, f"its {one.number} nearest neighbourhoods") for one in attributes
            ]
        return found.near(table.vectors[level], [one.number for one in attributes])

    def width(attribute: Attribute, _: Neighbourhoods) -> float:
        return attribute.number

    syntax, name = Syntax("5", _parse_nearest), f"{level.name.lower()} neighbourhoods"
    return Kind(level, syntax, fitted_values=values, state=Neighbourhoods, shared_state=name, width=width)


WORDS = "words"
_WORD_FORMS = {"text": lambda tokens: tokens.words, "lower": _lower, "norm": _norm}
SPACY_TESTS = (
    *("is_alpha", "is_ascii", "is_bracket", "is_currency", "is_digit", "is_left_punct", "is_lower"),
    *("is_punct", "is_quote", "is_right_punct", "is_stop", "is_title", "is_upper"),
    *("like_email", "like_num", "like_url"),
)

ATTRIBUTES: dict[str, Kind] = {
    **{name: _of_word(form) for name, form in _WORD_FORMS.items()},
    "shape": _of_word(lambda tokens: list(map(_shape, tokens.once(_outlines)))),
    "short_shape": _of_word(lambda tokens: list(map(_short_shape, tokens.once(_outlines)))),
    "length": _of_word(lambda tokens: [str(len(word)) for word in tokens.words]),
    "prefix": _slice(PREFIX, "text"),
    "suffix": _slice(SUFFIX, "text"),
    "chars": _slice(CHARS, "lower"),
    "matches": Kind(Level.WORD, Syntax("NAME", _parse_pattern), _matches, is_test=True),
    # An entry of a lexicon may be a phrase, which can be recognised only in context.
    "in": Kind(Level.TOKEN, Syntax("NAME", _parse_lexicon), _in_lexicon, may_test=True),
    "after": Kind(Level.TOKEN, Syntax("NAME", _parse_lexicon), _after_lexicon, is_test=True),
    "column": _given(Level.TOKEN, Tokens.token_column),
    "field": _given(Level.ROW, Tokens.field),
    "ext": Kind(Level.TOKEN, _NAME, _extension, may_test=True, annotation=""),
    "rare": Kind(
        Level.WORD,
        Syntax("3", _parse_count),
        fitted_values=_rare,
        is_test=True,
        state=WordCounts,
        shared_state=WORDS,
    ),
    "tails": _tails(Level.TOKEN),
    "near": _near(Level.TOKEN),
    "text_tails": _tails(Level.TEXT),
    "text_near": _near(Level.TEXT),
    "elsewhere": Kind(Level.TOKEN, _BARE, _elsewhere),
    "first": Kind(Level.TOKEN, _BARE, _edge, is_test=True),
    "last": Kind(Level.TOKEN, _BARE, _edge, is_test=True),
    # Its values are the gold tags in training, and the search's own in tagging.
    "label": Kind(Level.TOKEN, _BARE),
    "lemma": _of_token(lambda token: [token.lemma_], "LEMMA"),
    "pos": _of_token(lambda token: [token.pos_], "POS"),
    "tag": _of_token(lambda token: [token.tag_], "TAG"),
    "dep": _of_token(lambda token: [token.dep_], "DEP"),
    # A text with no entity has no entity type, though the recogniser has run.
    "ent_type": _of_token(lambda token: [token.ent_type_] * bool(token.ent_type), "ENT_IOB", may_test=True),
    "ent_iob": _of_token(lambda token: [token.ent_iob_], "ENT_IOB"),
    "morph": _of_token(lambda token: list(token.morph), "MORPH"),
    **dict.fromkeys(SPACY_TESTS, Kind(Level.WORD, _BARE, _spacy_test, is_test=True)),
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
