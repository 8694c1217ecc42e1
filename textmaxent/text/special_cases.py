"""spaCy's special cases, which it matches only as they are spelt, and of which some hold a space."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from textmaxent.base.typography import fold

Rules = Mapping[str, list[dict[int, Any]]]

# spaCy splits "id" and "wed" as I'd and we'd, but in capitals they are nearly always words.
_WORDS_IN_CAPITALS = {"en": ("id", "wed")}
_SPELLING = re.compile(r"(?:[^\W\d_]|['-])+")
_BETWEEN_HYPHENS = re.compile(r"[^-]+")
_DOTTED_BEFORE = re.compile(r"(?<=[^\W_]\.)")
_DOTTED_AFTER = re.compile(r"\.[^\W_]")
# spaCy takes a capital and a full stop for an initial, as at the end of "JOHN'S."
_CLOSING_CLITIC = re.compile(r"(?<=[^\W_]')[^\W\d_](?=\.(?![^\W_]))")
# No folded text holds a surrogate.
_JOINT = "\ud800"


class SpecialCases:
    """A language's special cases as they apply to folded text."""

    def __init__(self, rules: Rules, language: str) -> None:
        from spacy.attrs import ORTH

        self.rules = dict(rules)
        for case, pieces in rules.items():
            # Persian's are spelt with non-joiners.
            if not (folded := fold(case)).isascii() and folded not in self.rules:
                parts = [fold(piece[ORTH]) for piece in pieces]
                if "".join(parts) == folded and all(map(str.strip, parts)):
                    self.rules[folded] = [{ORTH: part} for part in parts]
        # Sorted, so that of a contraction's spellings the one in lower case is kept.
        self.contractions = {
            case.lower(): case
            for case in sorted(case for case, pieces in self.rules.items() if len(pieces) > 1 or "'" in case)
            if _SPELLING.fullmatch(case) and case.lower() not in _WORDS_IN_CAPITALS.get(language, ())
        }
        pairs = {pair for case in self.rules if " " in case for pair in pairwise(case.split())}
        joints = (f"{re.escape(right)}(?<={re.escape(f'{left} {right}')})" for left, right in sorted(pairs))
        self.joints = re.compile(f" (?=(?:{'|'.join(joints)}))") if pairs else None

    def chunks(self, text: str) -> list[str]:
        """The text split at whitespace, except where a special case such as "EE. UU." may span it."""
        if self.joints is None:
            return text.split()
        text, n_joints = self.joints.subn(_JOINT, fold(text))
        return [chunk.replace(_JOINT, " ") for chunk in text.split()] if n_joints else text.split()

    def recased(self, chunk: str) -> str:
        """The chunk, as long as it was, with each contraction in the case in which spaCy knows it."""
        if " " in chunk or (chunk.islower() and "'" not in chunk):
            return chunk
        recased = _SPELLING.sub(self._recased_word, chunk)
        if "'" in chunk:
            recased = _CLOSING_CLITIC.sub(lambda found: found[0].lower(), recased)
        return recased if len(recased) == len(chunk) else chunk

    def _recased_word(self, found: re.Match[str]) -> str:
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
        """An apostrophe at either end may belong to the contraction, or be a quotation mark."""
        if "'" not in word:
            return self.contractions.get(word.lower())
        first, last = len(word) - len(word.lstrip("'")), len(word.rstrip("'"))
        for start in (max(first - 1, 0), first):
            for end in (last + 1, last):
                if known := self.contractions.get(word[start:end].lower()):
                    return word[:start] + known + word[end:]
        return None
