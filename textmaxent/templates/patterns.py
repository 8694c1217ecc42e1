"""Users' regular expressions, run by an engine that takes linear time, so that none can hang."""

import unicodedata
from collections.abc import Callable
from contextlib import suppress

from pydantic_core import SchemaError, SchemaValidator, core_schema

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.typography import PLAIN_FORMS

_LONGEST_PATTERN = 10_000
_ESCAPED_FORMS = {ord(typed): f"\\x{{{ord(plain):x}}}" for typed, plain in PLAIN_FORMS.items()}


def compile_pattern(pattern: str, *, folded: bool) -> Callable[[str], bool]:
    """A test for whether the pattern occurs anywhere in a word, which may have been `folded`."""
    if len(pattern) > _LONGEST_PATTERN:
        raise TextmaxentError(f"a pattern may have at most {_LONGEST_PATTERN:,} characters. Use a lexicon.")
    if folded:
        # Folding can put the ends of a range out of order. Such a pattern is used as it was written.
        with suppress(SchemaError):
            return _compiled(pattern.translate(_ESCAPED_FORMS))
    try:
        return _compiled(pattern)
    except SchemaError as error:
        reason = str(error).splitlines()[-1].strip().removeprefix("error: ").removeprefix("SchemaError: ")
        raise TextmaxentError(f"the regular expression {pattern[:80]!r} cannot be used: {reason}") from None


def _compiled(pattern: str) -> Callable[[str], bool]:
    # pydantic-core is the one dependency that exposes Rust's Unicode-aware `regex` engine.
    schema = core_schema.str_schema(pattern=unicodedata.normalize("NFC", pattern), regex_engine="rust-regex")
    return SchemaValidator(schema).isinstance_python
