"""Turns a template's regular expression into the finite automaton that an exported model runs.

Python's `re` could not stand in for our engine: its classes such as \\w differ, and it can take exponential
time. So only the expression's structure is parsed here, by Thompson's construction. What each class, letter
or anchor matches is found by asking the engine itself.
"""

import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import Any

from pydantic_core import SchemaError

from textmaxent.base.errors import TextmaxentError
from textmaxent.templates.patterns import Pattern

_MAX_STATES = 20_000
_ANY_CONTEXT = 2**16 - 1
# A character of each kind that an anchor can tell apart, in the order of `standalone.Pattern._kind`.
_KINDS = ("", "\n", "a", "!")
_TOKEN = re.compile(
    r"""
      (?P<anchor>[$^]|\\b\{[a-z-]+\}|\\[AzbB<>])
    | \(\?(?P<flags>[a-zA-Z-]*)(?P<scope>[:)])
    | (?P<group>\((?:\?P?<[^>]*>)?)
    | (?P<repeat>[*+?]|\{[\d\s,]+\})\??
    | \\[pPxuU]\{[^}]*\} | \\[pP]. | \\x.{2} | \\u.{4} | \\U.{8} | \\. | .
    """,
    re.VERBOSE | re.DOTALL,
)
_IN_CLASS = re.compile(r"\\.|\[\^?\]?|.", re.DOTALL)
_REPEATS = {"*": "0,", "+": "1,", "?": "0,1"}

_Builder = Callable[[int], int]
"""Adds the states for a part of the expression, given the state that follows it, and returns its first."""


def automaton(name: str, pattern: Pattern) -> dict[str, Any]:
    """Return the data for a `standalone.Pattern`."""
    compiler = _Compiler(name, pattern.source)
    try:
        match = compiler.alternatives("")(0)
        # A search may skip any number of characters first.
        search = compiler.repeated(compiler.characters("(?s:.)"), 0, None)(match)
        sets = list(map(_bounds, compiler.sets))
    except (IndexError, SchemaError):  # Verbose mode allows spaces even inside a token, as in "( ?:".
        raise TextmaxentError(f"The pattern {name!r} cannot be exported. Write it without (?x).") from None
    return {
        "states": compiler.states,
        "sets": sets,
        "match": match,
        "search": search,
        "is_lazy": pattern.is_lazy,
    }


class _Compiler:
    def __init__(self, name: str, source: str) -> None:
        self.name, self.source, self.position = name, source, 0
        self.states: list[list[Any]] = [[None, 0, []]]
        self.sets = {r"\w": 0}

    def add(self, characters: int | None, contexts: int, targets: list[int]) -> int:
        if len(self.states) == _MAX_STATES:
            raise TextmaxentError(f"The pattern {self.name!r} is too large to export. Use a lexicon.")
        self.states.append([characters, contexts, targets])
        return len(self.states) - 1

    def alternatives(self, flags: str) -> _Builder:
        """Parse up to the end of the group. `flags` has the groups, such as (?i), that are in force."""
        branches: list[list[_Builder]] = [[]]
        while (token := self.next_token(flags)) and token[0] != ")":
            parts = branches[-1]
            if token[0] == "|":
                branches.append([])
            elif token["flags"] and not set(token["flags"]) <= set("imsxU-"):
                raise TextmaxentError(f"The pattern {self.name!r} cannot be exported with {token[0]!r}.")
            elif token["scope"] == ")":
                flags += token[0]
            elif token["scope"] or token["group"]:
                parts.append(self.alternatives(flags + (f"(?{token['flags']})" if token["flags"] else "")))
            elif token["repeat"]:
                least, comma, most = _REPEATS.get(token["repeat"], token["repeat"][1:-1]).partition(",")
                limit = int(least) if not comma else int(most) if most.strip() else None
                parts.append(self.repeated(parts.pop(), int(least), limit))
            elif token["anchor"]:
                parts.append(self.anchor(f"(?:{flags}{token[0]})"))
            else:
                written = self.rest_of_class() if token[0] == "[" else token[0]
                parts.append(self.characters(f"(?:{flags}{written})"))

        def build(following: int) -> int:
            firsts = [_chained(parts, following) for parts in branches]
            return firsts[0] if len(firsts) == 1 else self.add(None, _ANY_CONTEXT, firsts)

        return build

    def next_token(self, flags: str) -> re.Match[str] | None:
        switches = re.findall(r"(-?)[a-zA-Z]*x", flags)
        if switches and not switches[-1]:  # In verbose mode, spaces and comments mean nothing.
            self.position += len(re.split(r"\A((?:\s|#.*)*)", self.source[self.position :])[1])
        if token := _TOKEN.match(self.source, self.position):
            self.position = token.end()
        return token

    def rest_of_class(self) -> str:
        """Return the class whose opening bracket was just read. It may have other classes inside it."""
        start, depth = self.position - 1, 0
        for found in _IN_CLASS.finditer(self.source, start):
            depth += found[0].startswith("[") - (found[0] == "]")
            if not depth:
                break
        self.position = found.end()
        return self.source[start : self.position]

    def characters(self, expression: str) -> _Builder:
        number = self.sets.setdefault(expression, len(self.sets))
        return lambda following: self.add(number, 0, [following])

    def anchor(self, expression: str) -> _Builder:
        contexts = sum(
            Pattern(rf"\A{before}{expression}{after}\z").occurs_in(before + after) << bit
            for bit, (before, after) in enumerate(product(_KINDS, repeat=2))
        )
        return lambda following: self.add(None, contexts, [following])

    def repeated(self, part: _Builder, least: int, most: int | None) -> _Builder:
        def build(following: int) -> int:
            first = following
            if most is None:
                first = self.add(None, _ANY_CONTEXT, [following])
                self.states[first][2].append(part(first))
            for _ in range((most or least) - least):
                first = self.add(None, _ANY_CONTEXT, [following, part(first)])
            return _chained([part] * least, first)

        return build


def _chained(parts: list[_Builder], following: int) -> int:
    for part in reversed(parts):
        following = part(following)
    return following


@cache
def _all_characters() -> str:
    """The engine cannot read surrogates, and folding replaces them by U+FFFD, so that stands in for them."""
    return re.sub("[\ud800-\udfff]", "\ufffd", "".join(map(chr, range(sys.maxunicode + 1))))


@cache
def _bounds(expression: str) -> list[int]:
    """Return the code points at which the characters that an expression matches start and stop, in turn."""
    has_any, has_all = Pattern(expression).occurs_in, Pattern(rf"\A{expression}*\z").occurs_in

    def ranges(start: int, end: int) -> Iterator[tuple[int, int]]:
        if has_all(characters := _all_characters()[start:end]):
            yield start, end
        elif has_any(characters):
            yield from ranges(start, middle := (start + end) // 2)
            yield from ranges(middle, end)

    bounds: list[int] = []
    for start, end in ranges(0, sys.maxunicode + 1):
        bounds = [*bounds[:-1], end] if bounds[-1:] == [start] else [*bounds, start, end]
    return bounds
