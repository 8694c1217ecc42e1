"""Finds a lexicon's words and phrases among tokens."""

import re
from collections.abc import Sequence
from itertools import pairwise

from textmaxent.templates.template import LexiconEntries
from textmaxent.text.scripts import UNSPACED
from textmaxent.text.tokeniser import Tokeniser

_MAX_PHRASE_TOKENS = 20
_CLAUSE_END = re.compile(r"[.,;:!?…()。，；：！？、]+")


Classes = tuple[str, ...]
"""The classes of an entry. In a plain word list it has ("",), and a token outside the lexicon has ()."""


class Lexicon:
    """A token matches an entry as written or, failing that, in lower case. The longest phrase wins."""

    def __init__(self, entries: LexiconEntries, tokeniser: Tokeniser, ignores_case: bool = False) -> None:
        self.ignores_case = ignores_case
        self.words: dict[str, Classes] = {}
        self.phrases: dict[tuple[str, ...], Classes] = {}
        self.max_lengths: dict[str, int] = {}  # Of the phrases that start with each word, in lower case.
        shared: dict[Classes, Classes] = {}  # Equal tuples are stored once.
        for typed, names in (entries if isinstance(entries, dict) else dict.fromkeys(entries, "")).items():
            classes = (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))
            self._add(typed, shared.setdefault(classes, classes), tokeniser)

    def _add(self, typed: str, classes: Classes, tokeniser: Tokeniser) -> None:
        entry = tokeniser.form(typed).strip()
        # Given tokens may keep "vice-president" whole where the tokeniser splits it: both should match.
        phrases = [entry.split(), tokeniser.split(typed)]
        if tokeniser.conventions.segments_unspaced_text and not entry.isascii() and UNSPACED.search(entry):
            phrases.append(list("".join(entry.split())))
        if self.ignores_case:
            if not entry.replace(" ", "").isalnum():
                # Case decides where punctuation is split off: "St." is one token, and "st." two.
                phrases += map(tokeniser.split, (typed.lower(), typed.upper(), typed.title()))
            entry, phrases = entry.casefold(), [list(map(str.casefold, phrase)) for phrase in phrases]
        self.words[entry] = self._merge_classes(self.words.get(entry), classes)
        for phrase in map(tuple, phrases):
            if 1 < len(phrase) <= _MAX_PHRASE_TOKENS:
                self.phrases[phrase] = self._merge_classes(self.phrases.get(phrase), classes)
                opening = phrase[0].lower()
                self.max_lengths[opening] = max(self.max_lengths.get(opening, 0), len(phrase))

    def _merge_classes(self, earlier: Classes | None, classes: Classes) -> Classes:
        """When case is ignored, Turkey and turkey become one entry with the classes of both."""
        return tuple(dict.fromkeys(earlier + classes)) if earlier and self.ignores_case else classes

    def find(
        self, words: list[str], word_ids: list[int], starts: Sequence[int]
    ) -> tuple[list[Classes], list[int]]:
        """Return each token's classes, and the positions of the tokens that continue a phrase."""
        if self.ignores_case:
            words = list(map(str.casefold, words))
        lowered = list(map(str.lower, words))
        by_word = [
            self.words.get(word) or self.words.get(low, ()) for word, low in zip(words, lowered, strict=True)
        ]
        found = [by_word[word] for word in word_ids]
        continuing: list[int] = []
        if not self.phrases:
            return found, continuing
        max_lengths = [self.max_lengths.get(word, 0) for word in lowered]
        for at, end in pairwise(starts):
            while at < end:
                for length in range(min(max_lengths[word_ids[at]], end - at), 1, -1):
                    ids = word_ids[at : at + length]
                    classes = self.phrases.get(tuple(words[word] for word in ids))
                    if classes is None:
                        classes = self.phrases.get(tuple(lowered[word] for word in ids))
                    if classes is not None:
                        found[at : at + length] = [classes] * length
                        continuing += range(at + 1, at + length)
                        at += length - 1
                        break
                at += 1
        return found, continuing

    def scopes(self, words: list[str], word_ids: list[int], starts: Sequence[int]) -> list[bool]:
        """Return, for each token, whether it follows an entry in the same clause, as `after` asks."""
        opens, _ = self.find(words, word_ids, starts)
        closes = [_CLAUSE_END.fullmatch(word) is not None for word in words]
        inside = []
        for start, end in pairwise(starts):
            is_open = False
            for at in range(start, end):
                is_open = is_open and not closes[word_ids[at]]
                inside.append(is_open)
                is_open = is_open or bool(opens[at])
        return inside
