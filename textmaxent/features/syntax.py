"""Parses the expressions of a template, and the arguments of its attributes.

    expression  = conjunction { "|" conjunction }
    conjunction = term { "&" term }
    term        = [ "not" ] ( attribute | "(" expression ")" ) [ "@" range ]
    attribute   = name [ "(" argument { "," argument } ")" ]
    argument    = a name, a number or a range; for an attribute such as `anywhere`, an expression
    range       = integer [ ".." integer ]

Each attribute names one `Syntax` from the end of this file, which says how its arguments are written.
"""

import math
import re
from collections.abc import Callable, Collection, Container, Sequence
from itertools import pairwise
from typing import NamedTuple

from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.encoders.encoder import View
from textmaxent.features.bins import spell
from textmaxent.templates.template import Template

MAX_OFFSET = 1000
IGNORE_CASE, BIO, START = "ignore_case", "bio", "start"
EITHER, BOTH = "|", "&"
"""The names of the terms that stand for tests in brackets."""
_MAX_BRACKET_DEPTH = 6
_MAX_BINS = 50
_MAX_EXPRESSION_LENGTH = 2000
_MAX_TERMS = 32
_MAX_RANGE_SIZE = 200
_MAX_THRESHOLD = 5
_MAX_NUMBER = 200
_SLICEABLE_FORMS = ("text", "lower", "norm")
_TERM = re.compile(r"(?P<not>not\b\s*)?(?P<name>\w*)\s*(?:\((?P<arguments>.*)\))?\s*(?:@(?P<offsets>[^@]*))?")
_WORDED_OPERATOR = re.compile(r"\) (or|and) (not )?\w+\(")
_CALL = re.compile(r"(\w+)\s*\(")
# Arguments that are no expression. A column's name may hold & or |, a pair of brackets, or a lone one.
_PLAIN_ARGUMENTS = re.compile(r"(?:[^()]|\([^()]*\))*\)|[^)]*\)")
_RANGE = re.compile(r"([-+]?[0-9]{1,18})(?:\s*\.\.\s*([-+]?[0-9]{1,18}))?")
_DECIMAL = re.compile(r"[0-9]{1,3}(\.[0-9]{0,4})?|\.[0-9]{1,4}")
_LAST_ARGUMENT = re.compile(r"(.+),([^,()]*)")


class Term(NamedTuple):
    """One part of an expression, such as `not suffix(1..3)@-1`, with its arguments still as text."""

    name: str
    arguments: str | None
    offsets: range
    negated: bool


class Arguments(NamedTuple):
    """The parsed arguments of one attribute. The fields are described in `Attribute`."""

    subject: str = ""
    number: int = 0
    options: tuple[str, ...] = ()
    makes_test: bool = False
    """Whether these arguments turn the attribute into a test, as a plain word list does for `in`."""


class Syntax(NamedTuple):
    """How an attribute's arguments are written."""

    example: str
    """Arguments to show in error messages. Empty if the attribute takes none."""
    parse: Callable[[str, str, Template], list[Arguments]]
    """Takes the attribute's name and the text in its brackets. A range gives one result for each value."""
    spell: Callable[[str, int], tuple[str, ...]] = lambda subject, number: (subject, str(number or ""))
    """Writes a subject and a number as arguments again. Saved keys depend on this spelling."""


def parse_expression(expression: str, nesting_names: Container[str]) -> list[Term]:
    """Split an expression into the terms that must all fire. `nesting_names` take an expression.

    Alternatives become one term, named `EITHER`, which `parse_alternatives` splits.
    """
    if len(expression) > _MAX_EXPRESSION_LENGTH:
        raise TextmaxentError(f"an expression may have at most {_MAX_EXPRESSION_LENGTH:,} characters.")
    expression = " ".join(expression.split())
    if len(sides := _split(expression, EITHER, nesting_names)) > 1:
        if not all(sides):
            raise TextmaxentError(f"cannot read {expression!r}. Each | needs a test on both sides.")
        return [Term(EITHER, expression, range(1), False)]
    terms = []
    for part in _split(expression, BOTH, nesting_names):
        match = _TERM.fullmatch(part)
        if match is None or not (match["name"] or match["arguments"]) or _WORDED_OPERATOR.search(part):
            raise TextmaxentError(
                f"cannot read {part!r} in {expression!r}. Join terms such as lower, suffix(3) or "
                "lower@-1 with &, and alternative tests with |."
            )
        offsets = _parse_range(match["offsets"]) if match["offsets"] is not None else range(1)
        name, arguments, negated = match["name"], match["arguments"], bool(match["not"])
        if name:
            terms.append(Term(name, arguments, offsets, negated))
        elif negated or match["offsets"]:
            name = EITHER if len(_split(arguments, EITHER, nesting_names)) > 1 else BOTH
            terms.append(Term(name, arguments, offsets, negated))
        else:
            terms += parse_expression(arguments, nesting_names)
    return _check_count(terms)


def parse_alternatives(expression: str, nesting_names: Container[str]) -> list[Term]:
    """Return one term for each side of `A | B`. A side that is a conjunction is named `BOTH`."""
    sides = (
        (side, parse_expression(side, nesting_names)) for side in _split(expression, EITHER, nesting_names)
    )
    return _check_count(
        [Term(BOTH, side, range(1), False) if terms[1:] else terms[0] for side, terms in sides]
    )


def _check_count(terms: list[Term]) -> list[Term]:
    if len(terms) > _MAX_TERMS:
        raise TextmaxentError(f"an expression may join at most {_MAX_TERMS} terms.")
    return terms


def _split(expression: str, operator: str, nesting_names: Container[str]) -> list[str]:
    """Split at each `operator` that is outside all brackets."""
    cuts, depth, at = [-1], 0, 0
    while at < len(expression):
        call = _CALL.match(expression, at)
        if call and call[1] != "not" and call[1] not in nesting_names:
            arguments = _PLAIN_ARGUMENTS.match(expression, call.end())
            at = arguments.end() if arguments else len(expression)
            continue
        at = call.end() - 1 if call else at
        depth = max(depth + (expression[at] == "(") - (expression[at] == ")"), 0)
        if depth > _MAX_BRACKET_DEPTH:
            raise TextmaxentError(f"expressions may be nested at most {_MAX_BRACKET_DEPTH} deep.")
        if expression[at] == operator and not depth:
            cuts.append(at)
        at += 1
    if depth:
        raise TextmaxentError(f"a bracket is not closed in {expression!r}.")
    return [expression[start + 1 : end].strip() for start, end in pairwise([*cuts, len(expression)])]


def parse_window(options: tuple[str, ...]) -> range | None:
    """Return the offsets of `anywhere(X, -5..-1)`, or None if it reads the whole text."""
    return _parse_range(options[0]) if options else None


def _parse_range(text: str, limit: int = MAX_OFFSET) -> range:
    match = _RANGE.fullmatch(text.strip())
    if match is None:
        raise TextmaxentError(f"{text.strip()!r} should be a whole number or a range such as 1..4.")
    first, last = int(match[1]), int(match[2] or match[1])
    if first > last:
        raise TextmaxentError(f"the range {match[0]} runs backwards. Write {last}..{first}.")
    if last - first >= _MAX_RANGE_SIZE:
        raise TextmaxentError(f"the range {match[0]} is too wide: the limit is {_MAX_RANGE_SIZE} values.")
    if max(-first, last) > limit:
        raise TextmaxentError(f"{match[0]} is too large: the limit is {limit:,}.")
    return range(first, last + 1)


def _parse_positive(text: str, limit: int = MAX_OFFSET) -> range:
    numbers = _parse_range(text, limit)
    if numbers.start < 1:
        raise TextmaxentError(f"{text.strip()} should be 1 or more.")
    return numbers


def _unquote(text: str) -> str:
    return text.strip().strip("'\"")


def _check_defined(name: str, defined: Collection[str], kind: str) -> None:
    if name not in defined:
        hint = suggest(name, defined) if defined else f"Define it under '{kind}s:'."
        raise TextmaxentError(f"unknown {kind} {name!r}. {hint}")


def _parse_pattern(_: str, text: str, template: Template) -> list[Arguments]:
    _check_defined(_unquote(text), template.patterns, "pattern")
    return [Arguments(_unquote(text))]


def _parse_text_pattern(name: str, text: str, template: Template) -> list[Arguments]:
    subject, _, option = (text, "", "") if _unquote(text) in template.patterns else text.partition(",")
    _check_defined(_unquote(subject), template.patterns, "pattern")
    if (option := option.strip()) not in ("", BIO, START):
        raise TextmaxentError(f"{name} has no option {option!r}. {suggest(option, (BIO, START))}")
    return [Arguments(_unquote(subject), 0, (option,) if option else (), makes_test=option != BIO)]


def quote_column(name: str) -> str:
    """Write a column's name for `bins`, where a comma would otherwise start the thresholds."""
    return f'"{name}"' if "," in name else name


def _parse_bins(name: str, text: str, template: Template) -> list[Arguments]:
    quoted = re.fullmatch(r"""(["'])(.+?)\1\s*((?:,.*)?)""", text)
    subject, *given = [quoted[2], *quoted[3].split(",")[1:]] if quoted else text.split(",")
    try:
        thresholds = sorted(set(map(float, given)))
    except ValueError:
        thresholds = [math.nan]
    if not subject.strip() or not all(map(math.isfinite, thresholds)) or len(thresholds) > _MAX_BINS:
        raise TextmaxentError(
            f"{name} takes a column and up to {_MAX_BINS} thresholds, as in {name}(age, 18, 65), not "
            f"{text!r}."
        )
    return [Arguments(subject.strip(), 0, tuple(map(spell, thresholds)))]


def _parse_windowed(_: str, text: str, template: Template) -> list[Arguments]:
    if (match := _LAST_ARGUMENT.fullmatch(text)) is None:
        return [Arguments(text)]
    window = _parse_range(match[2])
    return [Arguments(match[1], 0, (f"{window[0]}..{window[-1]}",))]


def _parse_count(_: str, text: str, template: Template) -> list[Arguments]:
    return [Arguments(number=count) for count in _parse_positive(text, 10**9)]


def _parse_numbers(_: str, text: str, template: Template) -> list[Arguments]:
    numbers = (number for part in text.split(",") for number in _parse_positive(part, _MAX_NUMBER))
    return [Arguments(number=number) for number in dict.fromkeys(numbers)]


def _parse_thresholds(name: str, text: str, template: Template) -> list[Arguments]:
    given = [part.strip() for part in text.split(",")]
    if not all(_DECIMAL.fullmatch(part) and float(part) <= _MAX_THRESHOLD for part in given):
        raise TextmaxentError(
            f"{name} takes standard deviations from 0 to {_MAX_THRESHOLD}, as in {name}(0.5) or "
            f"{name}(0.5, 1.5), not {text!r}."
        )
    return [Arguments(f"{threshold:g}") for threshold in dict.fromkeys(map(float, given))]


def with_view(plain: Syntax) -> Syntax:
    """The plain arguments, then optionally a layer and the pieces to pool: `0.5, layer=3, pieces=0..1`."""

    def parse(name: str, text: str, template: Template) -> list[Arguments]:
        parts = text.split(",")
        given = [part.replace(" ", "") for part in parts if "=" in part]
        layer, pieces = view = parse_view(given)
        if len(given) > sum(part is not None for part in view):
            raise TextmaxentError(f"{name} takes layer=N and pieces=A..B, once each, not {', '.join(given)}.")
        options = [f"layer={layer}"] * (layer is not None) + (
            [f"pieces={pieces[0]}..{pieces[-1]}"] if pieces else []
        )
        rest = ",".join(part for part in parts if "=" not in part)
        return [arguments._replace(options=tuple(options)) for arguments in plain.parse(name, rest, template)]

    return plain._replace(parse=parse)


def parse_view(options: Sequence[str]) -> View:
    given = {name: _parse_range(value) for name, _, value in (option.partition("=") for option in options)}
    layers, pieces = given.get("layer"), given.get("pieces")
    if layers and (len(layers) > 1 or layers[0] < 0):
        raise TextmaxentError("a layer is one number, from 0 for the embeddings upwards.")
    if pieces and pieces[0] < 0 <= pieces[-1]:
        raise TextmaxentError("pieces are counted from the start, as in 0..1, or from the end, as in -2..-1.")
    return View(layers[0] if layers else None, pieces)


def lexicon(*, has_values: bool) -> Syntax:
    """A lexicon's name, then options. With `has_values`, also `bio` and lengths of class prefixes."""
    known = (IGNORE_CASE, BIO) if has_values else (IGNORE_CASE,)

    def parse(name: str, text: str, template: Template) -> list[Arguments]:
        # A lexicon's name may itself contain a comma.
        subject, *rest = [text] if _unquote(text) in template.lexicons else map(str.strip, text.split(","))
        subject = _unquote(subject)
        _check_defined(subject, template.lexicons, "lexicon")
        is_word_list = isinstance(template.lexicons[subject], list)
        sizes = [part for part in rest if part and part not in known]
        for part in sizes:
            if not has_values or part[0].isalpha():
                raise TextmaxentError(f"{name} has no option {part!r}. {suggest(part, known)}")
        if sizes and is_word_list:
            raise TextmaxentError(f"{subject!r} is a word list, so it has no classes to take a prefix of.")
        options = tuple(option for option in known if option in rest)
        numbers = _parse_positive(", ".join(sizes)) if sizes else range(1)
        return [
            Arguments(subject, number, options, is_word_list and BIO not in options) for number in numbers
        ]

    return Syntax("NAME", parse)


def slices(default_form: str) -> Syntax:
    """A length or a range of lengths, then optionally the form of the word: `suffix(1..3, lower)`."""

    def parse(name: str, text: str, template: Template) -> list[Arguments]:
        sizes, _, form = text.partition(",")
        form = form.strip() or default_form
        if form not in _SLICEABLE_FORMS:
            raise TextmaxentError(f"{name} cannot slice {form!r}. {suggest(form, _SLICEABLE_FORMS)}")
        return [Arguments(form, size) for size in _parse_positive(sizes)]

    return Syntax("3", parse, lambda form, size: (str(size), "" if form == default_form else form))


def operand(default_number: int = 0, example: str = "lower") -> Syntax:
    """A nested expression, which stays text for now. If there is a default number, another may follow."""

    def parse(name: str, text: str, template: Template) -> list[Arguments]:
        if (match := _LAST_ARGUMENT.fullmatch(text)) is None:
            return [Arguments(text, default_number)]
        if not default_number:
            raise TextmaxentError(f"{name} takes one expression, as in {name}({example}).")
        return [Arguments(match[1], number) for number in _parse_positive(match[2], _MAX_NUMBER)]

    return Syntax(
        example, parse, lambda text, number: (text, "" if number == default_number else str(number))
    )


NO_ARGUMENTS = Syntax("", lambda *_: [Arguments()])
NAME = Syntax("NAME", lambda name, text, template: [Arguments(_unquote(text))])
PATTERN = Syntax("NAME", _parse_pattern)
COUNT = Syntax("3", _parse_count)
NUMBERS = Syntax("5", _parse_numbers)
THRESHOLDS = Syntax("0.5", _parse_thresholds)
TEXT_PATTERN = Syntax("NAME", _parse_text_pattern)
BINS = Syntax("COLUMN", _parse_bins, lambda column, _: (quote_column(column),))
WINDOWED = Syntax("in(NAME)", _parse_windowed)
BRACKETS = Syntax("is_title", lambda name, text, template: [Arguments(text)])
