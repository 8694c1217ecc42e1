"""Splitting raw Chinese, Japanese or Thai text in the way that a tagger's training data was split.

Training data in these scripts has either one character a token or one word a token. The model does not record
which, and keeps its words only as hashes with counts. So this is found by looking up every single character.
"""

import re
import string
from collections.abc import Iterable, Sequence
from functools import cache

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.forking import cached_property
from textmaxent.base.keys import Counts, hash_strings
from textmaxent.base.typography import fold
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.templates.template import Template
from textmaxent.text.scripts import DENSE, UNSPACED, UNSPACED_RANGES
from textmaxent.text.sentences import Sentence, Splitter, split_sentences
from textmaxent.text.tokeniser import Tokeniser, check_length

_HANGUL = (0xAC00, 0xD7A3)
_ALL_CHARACTERS = ((0, 0xFFFF), (0x1F000, 0x2A6DF))
# The data was split into characters if it has over this many single characters for each longer token. Over
# half of Chinese words have several characters, but in data split into characters only names and numbers do.
_MIN_CHARACTERS_PER_LONGER_TOKEN = 2
# The data is in an unspaced script if over this share of its tokens are single characters of such a script.
_MIN_SHARE_OF_SCRIPT = 0.02
# Text between spaces that is on average longer than this is a phrase and not a word. The first limit is for
# the `DENSE` scripts, such as Chinese, and the second for the others, such as Thai.
_MAX_DENSE_WORD_LENGTH, _MAX_OTHER_WORD_LENGTH = 5, 12
_LETTER = "[A-Za-zÀ-ÖØ-öø-ɏͰ-ӿ]"
_NUMBER = r"[0-9]+(?:\.[0-9]+)*"
# A space between two characters of an unspaced script.
_SPACED = re.compile(f"{UNSPACED.pattern[:-1]}[^\\S\\n]+{UNSPACED.pattern[:-1]}")


def sentence_splitter(extractor: FeatureExtractor) -> Splitter:
    """Return a function that splits annotated raw text into sentences, as `tag` would split it."""

    @cache
    def segmenter() -> Segmenter | None:
        """Before training there are no words for a segmenter to go by."""
        counts, template = extractor.word_counts, extractor.template
        has_words = len(counts.keys) and template.conventions.segments_unspaced_text
        return Segmenter(counts, extractor.table_maker.tokeniser, template) if has_words else None

    def split(text: str, words: list[str] | None) -> list[Sentence]:
        tokeniser = extractor.table_maker.tokeniser
        if words is not None:
            return split_sentences(text, tokeniser, lambda _: list(filter(None, map(tokeniser.form, words))))
        return split_sentences(text, tokeniser, (segmenter() or tokeniser).split)

    return split


class Segmenter:
    """Splits raw text into tokens like those of a tagger's training data, whose words are `vocabulary`."""

    def __init__(self, vocabulary: Counts, tokeniser: Tokeniser, template: Template) -> None:
        self._vocabulary, self._tokeniser, self._template = vocabulary, tokeniser, template
        total = int(vocabulary.counts.sum())
        n_characters = self._count(_characters(*UNSPACED_RANGES, _HANGUL))
        self.knows_script = n_characters > _MIN_SHARE_OF_SCRIPT * total
        self.character_token: re.Pattern[str] | None = None
        if self.knows_script:
            n_longer = total - self._count(_characters(*_ALL_CHARACTERS))
            if n_characters > _MIN_CHARACTERS_PER_LONGER_TOKEN * n_longer:
                self.character_token = self._token_pattern(n_longer)

    @property
    def by_character(self) -> bool:
        return self.character_token is not None

    def split(self, text: str) -> list[str]:
        """Return the tokens. Unspaced text is refused if the tagger needs words and nothing can find them."""
        if self.character_token is not None:
            check_length(text)
            return self.character_token.findall(fold(text))
        if self._tokeniser.segments_words:
            return self._tokeniser.split(text)
        words = (self._spaced_tokeniser if self._tokeniser.by_character else self._tokeniser).split(text)
        if run := self._find_unsplit_phrase(fold(text), words):
            raise TextmaxentError(
                f"This tagger was trained on words, but {run[:20]!r} is not split into words. Put spaces "
                "between them or give tokens; or train with a segmenter in the template, such as "
                "'language: zh' with 'segmenter: jieba'."
            )
        return words

    def check_tokens(self, tokens: Iterable[str]) -> None:
        """Refuse another tokeniser's words or phrases if the tagger was trained on single characters."""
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
        """Return how many of the training tokens were one of these words."""
        return int(self._vocabulary.look_up(hash_strings(words)).sum())

    def _token_pattern(self, n_longer: int) -> re.Pattern[str]:
        """Match single characters, but whole Latin words and numbers if the training data kept them whole."""
        n_numbers = self._count([f"{n:0{width}}" for width in (2, 3, 4) for n in range(10**width)])
        # For privacy, a number that occurred in only one text was counted with a NUL for each digit.
        n_numbers += self._count(["\0" * width for width in (2, 3, 4)])
        n_words = n_longer - n_numbers
        n_digits, n_letters = self._count(string.digits + "\0"), self._count(string.ascii_letters)
        # A few whole words among many single letters are mistakes in the data, and likewise for numbers.
        # If the data has no letters or no digits, the rule for the other is used for both.
        words, numbers = 5 * n_words > n_letters, 5 * n_numbers > n_digits
        words, numbers = words if n_words + n_letters else numbers, numbers if n_numbers + n_digits else words
        runs = [f"{_LETTER}+"] * words + [_NUMBER] * numbers
        return re.compile(f"(?:{'|'.join(runs)})+|\\S" if runs else r"\S")

    def _find_unsplit_phrase(self, text: str, words: list[str]) -> str | None:
        """Return a phrase in a script of the training data that the tokeniser left unsplit, if any."""
        runs = [run for word in words for run in UNSPACED.findall(word)]
        counts = self._vocabulary.look_up(hash_strings(runs)).tolist()
        unknown = [run for run, count in zip(runs, counts, strict=True) if not count and len(run) > 1]
        if not unknown:
            return None
        longest = max(unknown, key=len)
        max_length = _MAX_DENSE_WORD_LENGTH if DENSE.match(longest) else _MAX_OTHER_WORD_LENGTH
        if (
            _SPACED.search(text)
            and sum(map(len, runs)) <= max_length * len(runs)
            and len(longest) <= 3 * max_length
        ):
            return None
        # Even a script that was rare in training counts, if the phrase contains a known word.
        opening = longest[:200]
        parts = [
            opening[at : at + size] for size in range(2, max_length) for at in range(len(opening) - size + 1)
        ]
        return longest if self.knows_script or self._count(parts) else None


def _characters(*ranges: tuple[int, int]) -> list[str]:
    return [chr(code) for first, last in ranges for code in range(first, last + 1)]
