"""Turns an expression into atoms, with one conjunction for each combination of the values of its ranges.

`suffix(1..2)@-1..0` gives four conjunctions of one atom each. What no rule could mean, such as a value after
`not`, is refused here, and so is a conjunction whose predicates would grow faster than the text.
"""

import math
from dataclasses import replace
from itertools import product

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Task
from textmaxent.base.keys import MAX_RULES
from textmaxent.features.attributes import ATTRIBUTES, Atom, Attribute, Role, parse_attribute
from textmaxent.features.syntax import (
    BOTH,
    EITHER,
    START,
    Term,
    parse_alternatives,
    parse_expression,
    parse_window,
)
from textmaxent.features.table import Level
from textmaxent.templates.template import Template

Atoms = tuple[Atom, ...]

_MAX_HISTORY = 4
# The windows of one conjunction may multiply to this many predicates at a token.
_MAX_WINDOW_PRODUCT = 1000
_NESTING = [name for name, kind in ATTRIBUTES.items() if kind.derived_values]
_TOO_MANY_RULES = f"the ranges multiply to more than {MAX_RULES:,} templates."


def expand_expression(expression: str, template: Template, task: Task) -> list[Atoms]:
    return _expand(parse_expression(expression, _NESTING), template, task, are_tests=False)


def parse_conditions(expression: str | None, template: Template, task: Task) -> Atoms:
    if expression is None:
        return ()
    alternatives = _expand(parse_expression(expression, _NESTING), template, task, are_tests=True)
    if len(alternatives) > 1:
        raise TextmaxentError("a range has no meaning in 'when'. Write each test out, joined by & or |.")
    return alternatives[0]


def _expand(
    terms: list[Term], template: Template, task: Task, are_tests: bool, within: str = ""
) -> list[Atoms]:
    """`within` is the name of the attribute whose operand the terms are, if there is one."""
    expanded = [(term, _expand_arguments(term, template, task, within)) for term in terms]
    if math.prod(len(attributes) * len(term.offsets) for term, attributes in expanded) > MAX_RULES:
        raise TextmaxentError(_TOO_MANY_RULES)
    choices = [
        [_make_atom(*pair, term.negated, task, are_tests) for pair in product(attributes, term.offsets)]
        for term, attributes in expanded
    ]
    return list(product(*choices))


def _expand_arguments(term: Term, template: Template, task: Task, within: str) -> list[Attribute]:
    """Return an attribute for each value of the ranges in a term's arguments, including in an operand."""
    attributes = parse_attribute(term.name, term.arguments, template)
    if term.name == "text_matches":
        return [_place_text_matches(attributes[0], task, within)]
    if not attributes[0].kind.derived_values:
        return attributes
    are_tests = term.name in (EITHER, BOTH)
    parse = parse_alternatives if term.name == EITHER else parse_expression
    terms = parse(attributes[0].subject, _NESTING)
    operands = _expand(terms, template, task, are_tests, within if are_tests else term.name)
    if len(attributes) * len(operands) > MAX_RULES:
        raise TextmaxentError(_TOO_MANY_RULES)
    return [_with_operand(attribute, atoms) for attribute, atoms in product(attributes, operands)]


def _place_text_matches(attribute: Attribute, task: Task, within: str) -> Attribute:
    """A classifier asks whether the text matches. Where tokens matter, it marks those that are in a match."""
    if within == "count" and not attribute.options:
        attribute = replace(attribute, options=(START,))  # So that each match counts once.
    marks_tokens = task == "tag" or attribute.options or within == "anywhere"
    return replace(attribute, own_level=Level.TOKEN) if marks_tokens else attribute


def _with_operand(attribute: Attribute, atoms: Atoms) -> Attribute:
    name, reads_tokens = attribute.name, any(atom.attribute.level.has_place for atom in atoms)
    for atom in atoms:
        if atom.is_history or atom.attribute.level == Level.ROW:
            raise TextmaxentError(f"{name} reads a text, and {atom} is no part of a text.")
    if (name in ("anywhere", "count") or attribute.level.has_place) and not reads_tokens:
        raise TextmaxentError(f"{name} needs something of a token, as in {name}(lower).")
    check_growth(atoms)
    if name == "anywhere":
        attribute = replace(attribute, is_test=all(atom.role != Role.VALUE for atom in atoms))
    has_window = bool(attribute.options)
    if has_window or (name in (EITHER, BOTH) and reads_tokens):
        attribute = replace(attribute, own_level=Level.TOKEN)
    return replace(
        attribute, subject=(" | " if name == EITHER else " & ").join(map(str, atoms)), operand=atoms
    )


def _make_atom(attribute: Attribute, offset: int, negated: bool, task: Task, must_test: bool) -> Atom:
    if attribute.name == "label":
        if task != "tag":
            raise TextmaxentError("label is an earlier token's label, so only a tagger can read it.")
        if not -_MAX_HISTORY <= offset <= -1:
            raise TextmaxentError(f"only earlier labels are known: label@-{_MAX_HISTORY} to label@-1.")
    if offset and not attribute.level.has_place:
        raise TextmaxentError(
            f"{attribute} belongs to the whole {attribute.level.name.lower()}, so it takes no offset."
        )
    if not (attribute.is_test or must_test or negated):
        return Atom(attribute, offset, Role.VALUE)
    if not attribute.is_test and not attribute.kind.may_test:
        raise TextmaxentError(
            f"{attribute} is a value, and 'when', 'not' and | need a test, such as is_title, rare(5), "
            "matches(NAME) or in(NAME)."
        )
    return Atom(attribute, offset, Role.FORBID if negated else Role.REQUIRE)


def check_growth(atoms: Atoms) -> None:
    """Refuse a conjunction that pairs every word of a text with every token, or joins very wide windows."""
    gathering = [atom.attribute for atom in atoms if _gathers_words(atom)]
    whole = [attribute for attribute in gathering if not attribute.options]
    at_each_token = [atom for atom in atoms if atom.attribute.level.has_place]
    if any(atom.role == Role.REQUIRE and atom.attribute.name in ("first", "last") for atom in atoms):
        at_each_token = []
    if whole and (partners := [*whole[1:], *at_each_token]):
        raise TextmaxentError(
            f"{whole[0]} & {partners[0]} would pair every word of a text with every token. Give a window, as "
            f"in anywhere({whole[0].subject}, -5..-1), or put tests inside, as in anywhere(lower & not "
            "is_stop)."
        )
    if _window_product(atoms) > _MAX_WINDOW_PRODUCT:
        raise TextmaxentError(
            f"{' & '.join(map(str, gathering))} would fire more than {_MAX_WINDOW_PRODUCT:,} times at each "
            "token. Use narrower windows."
        )


def _spells_words(atom: Atom) -> bool:
    """Whether it has about as many values as there are words. A token column may have few, as tags do."""
    attribute = atom.attribute
    if atom.role != Role.VALUE or not attribute.kind.quotes or attribute.name == "column":
        return False
    return attribute.name != "anywhere" or any(map(_spells_words, attribute.operand))


def _gathers_words(atom: Atom) -> bool:
    return atom.attribute.name == "anywhere" and _spells_words(atom)


def _window_product(atoms: Atoms) -> int:
    gathering = (atom.attribute for atom in atoms if _gathers_words(atom))
    return math.prod(
        len(parse_window(one.options) or [0]) * _window_product(one.operand) for one in gathering
    )
