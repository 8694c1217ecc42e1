"""Adapts spaCy's special cases, such as "can't" → "ca", "n't", to folded text and to chunks.

spaCy matches a special case only in its exact spelling, so it misses "CAN'T". And a few, such as Spanish
"EE. UU.", contain a space, so they span two chunks.
"""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from textmaxent.base.typography import fold

Rules = Mapping[str, list[dict[int, Any]]]
"""spaCy's special cases: for each string, the attributes of the tokens that it is split into."""

# spaCy splits "id" and "wed" as I'd and we'd, but in capitals they are nearly always words.
_WORDS_IN_CAPITALS = {"en": ("id", "wed")}
_SPELLING = re.compile(r"(?:[^\W\d_]|['-])+")
_BETWEEN_HYPHENS = re.compile(r"[^-]+")
_DOTTED_BEFORE = re.compile(r"(?<=[^\W_]\.)")
_DOTTED_AFTER = re.compile(r"\.[^\W_]")
# spaCy takes a capital and a full stop for an initial, as at the end of "JOHN'S."
_CLOSING_CLITIC = re.compile(r"(?<=[^\W_]')[^\W\d_](?=\.(?![^\W_]))")
# It replaces a space that must not split a chunk. No folded text holds a surrogate, so it is unambiguous.
_PROTECTED_SPACE = "\ud800"


def special_norms(rules: Rules) -> dict[str, str]:
    """Return the norms from special cases that hold for a word anywhere, such as "not" for "n't".

    Raw and pre-split text then agree. Plain letters, such as the "am" of "10am", depend on their context.
    """
    from spacy.attrs import NORM, ORTH

    pieces = (piece for case in rules.values() for piece in case)
    pairs = {(piece[ORTH], piece[NORM]) for piece in pieces if NORM in piece and ORTH in piece}
    return {word: norm for word, norm in sorted(pairs, reverse=True) if not word.isalpha()}


class SpecialCases:
    """A language's special cases as they apply to folded text."""

    def __init__(self, rules: Rules, language: str) -> None:
        from spacy.attrs import ORTH

        self.rules = dict(rules)
        for case, pieces in rules.items():
            # Add the folded spelling too. Persian's cases have non-joiners, which folding removes.
            if not (folded := fold(case)).isascii() and folded not in self.rules:
                parts = [fold(piece[ORTH]) for piece in pieces]
                if "".join(parts) == folded and all(map(str.strip, parts)):
                    self.rules[folded] = [{ORTH: part} for part in parts]
        # Maps a contraction in lower case to a spelling that spaCy knows. Sorting makes lower case win.
        self.contractions = {
            case.lower(): case
            for case in sorted(case for case, pieces in self.rules.items() if len(pieces) > 1 or "'" in case)
            if _SPELLING.fullmatch(case) and case.lower() not in _WORDS_IN_CAPITALS.get(language, ())
        }
        pairs = {pair for case in self.rules if " " in case for pair in pairwise(case.split())}
        inner_spaces = (
            f"{re.escape(right)}(?<={re.escape(f'{left} {right}')})" for left, right in sorted(pairs)
        )
        self.inner_spaces = re.compile(f" (?=(?:{'|'.join(inner_spaces)}))") if pairs else None

    def chunks(self, text: str) -> list[str]:
        """Split a text at whitespace, except inside what may be a special case such as "EE. UU."."""
        if self.inner_spaces is None:
            return text.split()
        text, n_protected = self.inner_spaces.subn(_PROTECTED_SPACE, fold(text))
        return (
            [chunk.replace(_PROTECTED_SPACE, " ") for chunk in text.split()] if n_protected else text.split()
        )

    def recased(self, chunk: str) -> str:
        """Return the chunk with each contraction in the case that spaCy knows. Its length stays the same."""
        if " " in chunk or (chunk.islower() and "'" not in chunk):
            return chunk
        recased = _SPELLING.sub(self._recase_word, chunk)
        if "'" in chunk:
            recased = _CLOSING_CLITIC.sub(lambda found: found[0].lower(), recased)
        return recased if len(recased) == len(chunk) else chunk

    def _recase_word(self, found: re.Match[str]) -> str:
        if found[0].isalpha() and found[0].lower() not in self.contractions:
            return found[0]
        # Around a full stop between letters, case tells an address from the end of a sentence.
        if _DOTTED_BEFORE.match(found.string, found.start()) or _DOTTED_AFTER.match(
            found.string, found.end()
        ):
            return found[0]
        if known := self._known_spelling(found[0]):
            return known
        if found[0] in self.rules:
            return found[0]
        return _BETWEEN_HYPHENS.sub(lambda part: self._known_spelling(part[0]) or part[0], found[0])

    def _known_spelling(self, word: str) -> str | None:
        """Return spaCy's spelling of a contraction. An apostrophe at either end may be a quotation mark."""
        if "'" not in word:
            return self.contractions.get(word.lower())
        first, last = len(word) - len(word.lstrip("'")), len(word.rstrip("'"))
        for start in (max(first - 1, 0), first):
            for end in (last + 1, last):
                if known := self.contractions.get(word[start:end].lower()):
                    return word[:start] + known + word[end:]
        return None
