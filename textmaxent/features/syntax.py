"""How the arguments of attributes are written."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.templates.schema import Template

if TYPE_CHECKING:
    from textmaxent.features.attributes import Attribute

WIDEST_RANGE = 200
FARTHEST = 1000
_RANGE = re.compile(r"([-+]?[0-9]{1,18})(?:\s*\.\.\s*([-+]?[0-9]{1,18}))?")
_DECIMAL = re.compile(r"[0-9]{1,3}(\.[0-9]{0,4})?|\.[0-9]{1,4}")
_HIGHEST_THRESHOLD = 5
_LARGEST_NUMBER = 200
_LAST_NUMBER = re.compile(r"(.+),([^,()]*)")
IGNORE_CASE, BIO = "ignore_case", "bio"


class Syntax(NamedTuple):
    example: str
    """Of its arguments; empty if it takes none."""
    parse: Callable[[Attribute, str, Template], list[Attribute]]
    """Fills in the arguments, once for each value of a range among them."""
    spell: Callable[[Attribute], tuple[str, ...]] = lambda found: (found.subject, str(found.number or ""))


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


def parse_positive(text: str, farthest: int = FARTHEST) -> range:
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
    known = (IGNORE_CASE,) if attribute.is_test else (IGNORE_CASE, BIO)
    sizes = [part for part in rest if part and part not in known]
    for part in sizes:
        if attribute.is_test or part[0].isalpha():
            raise TextmaxentError(f"{attribute.name} has no option {part!r}. {suggest(part, known)}")
    if sizes and is_list:
        raise TextmaxentError(f"{named.subject!r} is a word list, so it has no classes to take a prefix of.")
    options = tuple(option for option in known if option in rest)
    named = replace(named, options=options, is_test=named.is_test or (is_list and BIO not in options))
    return [replace(named, number=size) for size in parse_positive(", ".join(sizes))] if sizes else [named]


def _parse_count(attribute: Attribute, arguments: str, _: Template) -> list[Attribute]:
    return [replace(attribute, number=count) for count in parse_positive(arguments, 10**9)]


def _parse_thresholds(attribute: Attribute, arguments: str, _: Template) -> list[Attribute]:
    given = [part.strip() for part in arguments.split(",")]
    if not all(_DECIMAL.fullmatch(part) and float(part) <= _HIGHEST_THRESHOLD for part in given):
        raise TextmaxentError(
            f"{attribute.name} takes standard deviations from 0 to {_HIGHEST_THRESHOLD}, as in "
            f"{attribute.name}(0.5) or {attribute.name}(0.5, 1.5), not {arguments!r}."
        )
    return [replace(attribute, subject=f"{threshold:g}") for threshold in dict.fromkeys(map(float, given))]


def _parse_numbers(attribute: Attribute, arguments: str, _: Template) -> list[Attribute]:
    counts = (count for part in arguments.split(",") for count in parse_positive(part, _LARGEST_NUMBER))
    return [replace(attribute, number=count) for count in dict.fromkeys(counts)]


def operand(usual_number: int = 0) -> Syntax:
    """An expression, which `rules` goes on to parse, and then a number if it has a usual one."""

    def parse(attribute: Attribute, arguments: str, _: Template) -> list[Attribute]:
        if (match := _LAST_NUMBER.fullmatch(arguments)) is None:
            return [replace(attribute, subject=arguments, number=usual_number)]
        if not usual_number:
            raise TextmaxentError(f"{attribute.name} takes one expression, as in {attribute.name}(lower).")
        numbers = parse_positive(match[2], _LARGEST_NUMBER)
        return [replace(attribute, subject=match[1], number=number) for number in numbers]

    def spell(attribute: Attribute) -> tuple[str, ...]:
        return attribute.subject, "" if attribute.number == usual_number else str(attribute.number)

    return Syntax("lower", parse, spell)


BARE = Syntax("", lambda attribute, *_: [attribute])
NAME = Syntax("NAME", _parse_name)
PATTERN = Syntax("NAME", _parse_pattern)
LEXICON = Syntax("NAME", _parse_lexicon)
COUNT = Syntax("3", _parse_count)
THRESHOLDS = Syntax("0.5", _parse_thresholds)
NUMBERS = Syntax("5", _parse_numbers)
