"""Finding a lexicon's words and phrases among tokens."""

import re
from collections.abc import Sequence
from itertools import pairwise

from textmaxent.templates.schema import LexiconEntries
from textmaxent.text.scripts import UNSPACED
from textmaxent.text.tokeniser import Tokeniser

_LONGEST_PHRASE = 20
_CLAUSE_END = re.compile(r"[.,;:!?…()。，；：！？、]+")


Classes = tuple[str, ...]
"""An entry's: one empty name in a word list, and none for a token outside the lexicon."""


class Lexicon:
    """A token matches an entry as written or, failing that, in lower case. The longest phrase wins."""

    def __init__(self, entries: LexiconEntries, tokeniser: Tokeniser, ignores_case: bool = False) -> None:
        self._ignores_case = ignores_case
        self._words: dict[str, Classes] = {}
        self._phrases: dict[tuple[str, ...], Classes] = {}
        self._longest: dict[str, int] = {}
        shared: dict[Classes, Classes] = {}
        for typed, names in (entries if isinstance(entries, dict) else dict.fromkeys(entries, "")).items():
            classes = (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))
            self._add(typed, shared.setdefault(classes, classes), tokeniser)

    def _add(self, typed: str, classes: Classes, tokeniser: Tokeniser) -> None:
        entry = tokeniser.form(typed).strip()
        # Given tokens may keep "vice-president" whole where the tokeniser splits it: both should match.
        phrases = [entry.split(), tokeniser.split(typed)]
        if tokeniser.folds and not entry.isascii() and UNSPACED.search(entry):
            phrases.append(list("".join(entry.split())))
        if self._ignores_case:
            if not entry.replace(" ", "").isalnum():
                # Case decides where punctuation is split off: "St." is one token, and "st." two.
                phrases += map(tokeniser.split, (typed.lower(), typed.upper(), typed.title()))
            entry, phrases = entry.casefold(), [list(map(str.casefold, phrase)) for phrase in phrases]
        self._words[entry] = self._merged(self._words.get(entry), classes)
        for phrase in map(tuple, phrases):
            if 1 < len(phrase) <= _LONGEST_PHRASE:
                self._phrases[phrase] = self._merged(self._phrases.get(phrase), classes)
                opening = phrase[0].lower()
                self._longest[opening] = max(self._longest.get(opening, 0), len(phrase))

    def _merged(self, earlier: Classes | None, classes: Classes) -> Classes:
        """Once case is ignored, Turkey and turkey are one entry with the classes of both."""
        return tuple(dict.fromkeys(earlier + classes)) if earlier and self._ignores_case else classes

    def find(
        self, words: list[str], word_ids: list[int], starts: Sequence[int]
    ) -> tuple[list[Classes], list[int]]:
        """Each token's classes, and the places of the tokens that continue a phrase."""
        if self._ignores_case:
            words = list(map(str.casefold, words))
        lowered = list(map(str.lower, words))
        by_word = [
            self._words.get(word) or self._words.get(low, ())
            for word, low in zip(words, lowered, strict=True)
        ]
        found = [by_word[word] for word in word_ids]
        inside: list[int] = []
        if not self._phrases:
            return found, inside
        reach = [self._longest.get(word, 0) for word in lowered]
        for at, end in pairwise(starts):
            while at < end:
                for length in range(min(reach[word_ids[at]], end - at), 1, -1):
                    ids = word_ids[at : at + length]
                    classes = self._phrases.get(tuple(words[word] for word in ids))
                    if classes is None:
                        classes = self._phrases.get(tuple(lowered[word] for word in ids))
                    if classes is not None:
                        found[at : at + length] = [classes] * length
                        inside += range(at + 1, at + length)
                        at += length - 1
                        break
                at += 1
        return found, inside

    def scopes(self, words: list[str], word_ids: list[int], starts: Sequence[int]) -> list[bool]:
        """True from just after each entry to the punctuation that ends its clause."""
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
