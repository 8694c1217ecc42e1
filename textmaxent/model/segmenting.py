"""Splitting raw Chinese, Japanese or Thai as a tagger's training tokens were split.

The vocabulary holds only hashes and counts, so how they were split is found by looking up single characters.
"""

import re
import string
from collections.abc import Iterable, Sequence

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.forking import cached_property
from textmaxent.base.keys import Counts, hash_strings
from textmaxent.base.typography import fold
from textmaxent.templates.schema import Template
from textmaxent.text.scripts import DENSE, UNSPACED, UNSPACED_RANGES
from textmaxent.text.tokeniser import Tokeniser, check_length

_HANGUL = (0xAC00, 0xD7A3)
_ALL_CHARACTERS = ((0, 0xFFFF), (0x1F000, 0x2A6DF))
# Over half of the words of Chinese have several characters. Among characters, only names and numbers do.
_CHARACTERS_A_LONGER_TOKEN = 2
_LEAST_SHARE_OF_SCRIPT = 0.02
# Runs between spaces that are on average longer than this are phrases.
_LONGEST_DENSE_WORD, _LONGEST_OTHER_WORD = 5, 12
_LETTER = "[A-Za-zÀ-ÖØ-öø-ɏͰ-ӿ]"
_NUMBER = r"[0-9]+(?:\.[0-9]+)*"
_SPACED = re.compile(f"{UNSPACED.pattern[:-1]}[^\\S\\n]+{UNSPACED.pattern[:-1]}")


class Segmenter:
    def __init__(self, vocabulary: Counts, tokeniser: Tokeniser, template: Template) -> None:
        self._vocabulary, self._tokeniser, self._template = vocabulary, tokeniser, template
        total = int(vocabulary.counts.sum())
        n_characters = self._count(_characters(*UNSPACED_RANGES, _HANGUL))
        self._knows_script = n_characters > _LEAST_SHARE_OF_SCRIPT * total
        self._character_token: re.Pattern[str] | None = None
        if self._knows_script:
            n_longer = total - self._count(_characters(*_ALL_CHARACTERS))
            if n_characters > _CHARACTERS_A_LONGER_TOKEN * n_longer:
                self._character_token = self._token_pattern(n_longer)

    @property
    def by_character(self) -> bool:
        return self._character_token is not None

    def split(self, text: str) -> list[str]:
        if self._character_token is not None:
            check_length(text)
            return self._character_token.findall(fold(text))
        if self._tokeniser.segments_words:
            return self._tokeniser.split(text)
        words = (self._spaced_tokeniser if self._tokeniser.by_character else self._tokeniser).split(text)
        if run := self._unsegmented(fold(text), words):
            raise TextmaxentError(
                f"This tagger was trained on words, and nothing parts the words of {run[:20]!r}. Put spaces "
                "between them or give tokens; or train with a segmenter in the template, such as "
                "'language: zh' with 'segmenter: jieba'."
            )
        return words

    def check_tokens(self, tokens: Iterable[str]) -> None:
        """Refuse the words or phrases that another tokeniser made, if training had characters."""
        for token in tokens if self.by_character else ():
            if sum(map(len, UNSPACED.findall(fold(token)))) > 1 and not self._count([fold(token)]):
                raise TextmaxentError(
                    f"This tagger was trained on single characters, but the pipeline made the token "
                    f"{token[:20]!r}. Use a pipeline that splits characters, such as spacy.blank('zh')."
                )

    @cached_property
    def _spaced_tokeniser(self) -> Tokeniser:
        changes = {"language": "xx", "pipeline": None, "segmenter": None}
        return Tokeniser(self._template.model_copy(update=changes))

    def _count(self, words: Sequence[str]) -> int:
        return int(self._vocabulary.look_up(hash_strings(words)).sum())

    def _token_pattern(self, n_longer: int) -> re.Pattern[str]:
        """Single characters, but Latin words and numbers whole if training had them so."""
        n_numbers = self._count([f"{n:0{width}}" for width in (2, 3, 4) for n in range(10**width)])
        # Numbers that only one text held were counted as runs of NULs.
        n_numbers += self._count(["\0" * width for width in (2, 3, 4)])
        n_words = n_longer - n_numbers
        n_digits, n_letters = self._count(string.digits + "\0"), self._count(string.ascii_letters)
        # A few longer tokens among many single ones are slips. With none of a kind, the other kind decides.
        words, numbers = 5 * n_words > n_letters, 5 * n_numbers > n_digits
        words, numbers = words if n_words + n_letters else numbers, numbers if n_numbers + n_digits else words
        runs = [f"{_LETTER}+"] * words + [_NUMBER] * numbers
        return re.compile(f"(?:{'|'.join(runs)})+|\\S" if runs else r"\S")

    def _unsegmented(self, text: str, words: list[str]) -> str | None:
        """A run of several words that the tokeniser left whole, in a script that training had."""
        runs = [run for word in words for run in UNSPACED.findall(word)]
        counts = self._vocabulary.look_up(hash_strings(runs)).tolist()
        unknown = [run for run, count in zip(runs, counts, strict=True) if not count and len(run) > 1]
        if not unknown:
            return None
        longest = max(unknown, key=len)
        most = _LONGEST_DENSE_WORD if DENSE.match(longest) else _LONGEST_OTHER_WORD
        if _SPACED.search(text) and sum(map(len, runs)) <= most * len(runs) and len(longest) <= 3 * most:
            return None
        opening = longest[:200]
        parts = [opening[at : at + size] for size in range(2, most) for at in range(len(opening) - size + 1)]
        return longest if self._knows_script or self._count(parts) else None


def _characters(*ranges: tuple[int, int]) -> list[str]:
    return [chr(code) for first, last in ranges for code in range(first, last + 1)]
