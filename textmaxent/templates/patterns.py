"""Compiles users' regular expressions with an engine that takes linear time, so that none can hang."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress

from pydantic_core import SchemaError, SchemaValidator, core_schema

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.forking import cached_property
from textmaxent.base.typography import PLAIN_FORMS
from textmaxent.templates.template import Template

_MAX_PATTERNS = 200
_MAX_PATTERN_LENGTH = 10_000
_ESCAPED_FORMS = {ord(typed): f"\\x{{{ord(plain):x}}}" for typed, plain in PLAIN_FORMS.items()}
_MAX_MATCH_LENGTH = 200
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^]])*]", re.DOTALL)
_LAZY_QUANTIFIER = re.compile(r"[*+?}]\?")


class Pattern:
    """A compiled regular expression."""

    def __init__(self, source: str) -> None:
        self.source = unicodedata.normalize("NFC", source)
        self.occurs_in = _compile(self.source)
        self.is_lazy = bool(_LAZY_QUANTIFIER.search(_ESCAPE_OR_CLASS.sub("x", self.source)))

    def spans(self, line: str) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each match from left to right, in a text that has no line break.

        A match is the longest that starts there, or the shortest if the pattern has a lazy quantifier such as
        `*?`, and has at most 200 characters. The engine only says whether a text matches, so it is asked
        about slices. Each has one more character on either side, for `\\b`, `^` and `$` to look at.
        """
        if not self.occurs_in(line):
            return
        contains, opens_with, equals = self._slice_tests
        padded, start, checked = f"\n{line}\n", 0, 0
        while start < len(line):
            if start >= checked:  # Skip a whole stretch if no match can start in it.
                checked = start + _MAX_MATCH_LENGTH
                if not contains(padded[start : checked + _MAX_MATCH_LENGTH + 2]):
                    start = checked
                    continue
            end = None
            if opens_with(padded[start : start + _MAX_MATCH_LENGTH + 2]):
                ends = range(start + 1, min(start + _MAX_MATCH_LENGTH, len(line)) + 1)
                end = next(
                    (at for at in ends[:: 1 if self.is_lazy else -1] if equals(padded[start : at + 2])), None
                )
            if end:
                yield start, end
            start = end or start + 1

    @cached_property
    def _slice_tests(self) -> list[Callable[[str], bool]]:
        """Test whether a slice, without its outer characters, contains a match, opens with one or is one."""
        source = _ESCAPE.sub(lambda found: {r"\A": "^", r"\z": "$"}.get(found[0], found[0]), self.source)
        # The line break ends any comment of a verbose pattern, and (?x) keeps it from being matched.
        inner = f"(?s:.)(?m:{source}(?x)\n)(?s:.)"
        return [_compile(form) for form in (inner, rf"\A{inner}", rf"\A{inner}\z")]


def compile_patterns(template: Template) -> dict[str, Pattern]:
    """Compile a template's patterns, by name."""
    if len(template.patterns) > _MAX_PATTERNS:
        raise template.fault(("patterns",), f"there may be at most {_MAX_PATTERNS} patterns.")
    compiled = {}
    for name, pattern in template.patterns.items():
        try:
            compiled[name] = _compile_pattern(pattern, folded=template.conventions.folds_text)
        except TextmaxentError as error:
            raise template.fault(("patterns", name), str(error)) from None
    return compiled


def _compile_pattern(pattern: str, *, folded: bool) -> Pattern:
    """If words are `folded`, so is the pattern: a curly quote in it then matches the straight one."""
    if len(pattern) > _MAX_PATTERN_LENGTH:
        raise TextmaxentError(
            f"a pattern may have at most {_MAX_PATTERN_LENGTH:,} characters. Use a lexicon."
        )
    if folded:
        # Folding can put the ends of a range out of order. Such a pattern is used as it was written.
        with suppress(SchemaError):
            return Pattern(pattern.translate(_ESCAPED_FORMS))
    try:
        return Pattern(pattern)
    except SchemaError as error:
        reason = str(error).splitlines()[-1].strip().removeprefix("error: ").removeprefix("SchemaError: ")
        raise TextmaxentError(f"the regular expression {pattern[:80]!r} cannot be used: {reason}") from None


def _compile(pattern: str) -> Callable[[str], bool]:
    # pydantic-core is the one dependency that exposes Rust's Unicode-aware `regex` engine.
    schema = core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
    return SchemaValidator(schema).isinstance_python
