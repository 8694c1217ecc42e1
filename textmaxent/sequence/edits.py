"""Edit scripts, which turn a word into its lemma, or a multiword token into its words.

A script says how to case the word, and what to cut from and add to each end. "Studies" → "study" is: lower
case, cut "ies", add "y". One script serves many words, unseen ones too, so a few hundred labels are enough.
"""

from collections.abc import Callable
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

_CASINGS: dict[str, Callable[[str], str]] = {
    "lower": str.lower,
    "keep": str,
    "title": str.capitalize,
    "upper": str.upper,
}
_WHOLE = "whole"
_SEPARATOR = "\x1e"
# If the word and its target share less than this, as "is" and "be" do, the whole word is replaced.
_MIN_STEM_LENGTH = 2
_MAX_COMPARED_LENGTH = 100


class Script(NamedTuple):
    casing: str
    """One of `_CASINGS`, or `_WHOLE` for a script that replaces one word, in any case, by another."""
    cut_start: str = ""
    add_start: str = ""
    cut_end: str = ""
    add_end: str = ""

    @staticmethod
    def between(word: str, target: str) -> "Script":
        """Return the script that changes the fewest letters. In a tie, lower case is preferred."""
        for casing, recase in _CASINGS.items():
            if recase(word) == target:
                return Script(casing)
        scripts = [_edit(casing, recase(word), target) for casing, recase in _CASINGS.items()]
        found = min(filter(None, scripts), key=lambda script: sum(map(len, script[1:])), default=None)
        return found or Script(_WHOLE, word.lower(), target)

    @staticmethod
    @lru_cache(maxsize=2**14)
    def of_label(label: object) -> "Script":
        return Script(*str(label).split(_SEPARATOR)[:5])

    @property
    def label(self) -> str:
        return _SEPARATOR.join(self)

    def applied_to(self, word: str) -> str | None:
        """Return the result, or None if the word lacks what the script cuts."""
        if self.casing not in _CASINGS:
            return self.add_start if word.lower() == self.cut_start else None
        word = _CASINGS[self.casing](word)
        start, end = len(self.cut_start), len(word) - len(self.cut_end)
        if start < end and word.startswith(self.cut_start) and word.endswith(self.cut_end):
            return self.add_start + word[start:end] + self.add_end
        return None


def _edit(casing: str, word: str, target: str) -> Script | None:
    matcher = SequenceMatcher(
        None, word[:_MAX_COMPARED_LENGTH], target[:_MAX_COMPARED_LENGTH], autojunk=False
    )
    in_word, in_target, size = matcher.find_longest_match()
    if size < _MIN_STEM_LENGTH:
        return None
    return Script(
        casing, word[:in_word], target[:in_target], word[in_word + size :], target[in_target + size :]
    )
