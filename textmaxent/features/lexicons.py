"""Finding a lexicon's words and phrases among tokens."""

import re
from collections.abc import Sequence
from itertools import pairwise

from textmaxent.text.scripts import UNSPACED
from textmaxent.text.tokeniser import Tokeniser

_LONGEST_PHRASE = 20
_CLAUSE_END = re.compile(r"[.,;:!?…()。，；：！？、]+")


class Lexicon:
    """A token matches an entry as written or, failing that, in lower case. The longest phrase wins."""

    def __init__(self, entries: list[str] | dict[str, str], tokeniser: Tokeniser) -> None:
        classes = entries if isinstance(entries, dict) else dict.fromkeys(entries, "")
        self._words: dict[str, str] = {}
        self._phrases: dict[tuple[str, ...], str] = {}
        self._longest: dict[str, int] = {}
        for typed, name in classes.items():
            entry = tokeniser.form(typed).strip()
            self._words[entry] = name
            # Given tokens may keep "vice-president" whole where the tokeniser splits it: both should match.
            phrases = [entry.split(), tokeniser.split(typed)]
            if tokeniser.folds and not entry.isascii() and UNSPACED.search(entry):
                phrases.append(list("".join(entry.split())))
            for phrase in map(tuple, phrases):
                if 1 < len(phrase) <= _LONGEST_PHRASE:
                    self._phrases[phrase] = name
                    opening = phrase[0].lower()
                    self._longest[opening] = max(self._longest.get(opening, 0), len(phrase))

    def classes(self, words: list[str], word_ids: list[int], starts: Sequence[int]) -> list[str | None]:
        """Each token's class: empty in a word list, None outside the lexicon."""
        lowered = list(map(str.lower, words))
        by_word = [
            self._words.get(word, self._words.get(low)) for word, low in zip(words, lowered, strict=True)
        ]
        found = [by_word[word] for word in word_ids]
        if not self._phrases:
            return found
        reach = [self._longest.get(word, 0) for word in lowered]
        for at, end in pairwise(starts):
            while at < end:
                for length in range(min(reach[word_ids[at]], end - at), 1, -1):
                    ids = word_ids[at : at + length]
                    name = self._phrases.get(tuple(words[word] for word in ids))
                    if name is None:
                        name = self._phrases.get(tuple(lowered[word] for word in ids))
                    if name is not None:
                        found[at : at + length] = [name] * length
                        at += length - 1
                        break
                at += 1
        return found

    def scopes(self, words: list[str], word_ids: list[int], starts: Sequence[int]) -> list[bool]:
        """True from just after each entry to the punctuation that ends its clause."""
        opens = self.classes(words, word_ids, starts)
        closes = [_CLAUSE_END.fullmatch(word) is not None for word in words]
        inside = []
        for start, end in pairwise(starts):
            is_open = False
            for at in range(start, end):
                is_open = is_open and not closes[word_ids[at]]
                inside.append(is_open)
                is_open = is_open or opens[at] is not None
        return inside
