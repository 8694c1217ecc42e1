"""How each word of a sentence is capitalised elsewhere in its document.

A sentence carries the answer with it, so that it can be shuffled, held out or sent to a worker alone.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby
from typing import Any

from textmaxent.base.typography import fold

_CASES = ("lower", "title", "upper")
_KEY = "textmaxent.elsewhere"

Cases = list[tuple[str, ...]]
"""Those of each token."""


class InDocument(list[str]):
    """A sentence's tokens."""

    elsewhere: Cases


def in_documents(sentences: Sequence[Any], documents: Iterable[Hashable]) -> list[Any]:
    """Lists of tokens, or Docs that are ours to change. Neighbours with one id are a document."""
    placed = []
    for _, pairs in groupby(zip(sentences, documents, strict=True), lambda pair: pair[1]):
        own = [sentence for sentence, _ in pairs]
        for sentence, cases in zip(own, _cases(own), strict=True):
            if isinstance(sentence, list):
                sentence = InDocument(sentence)
                sentence.elsewhere = cases
            else:
                sentence.user_data[_KEY] = cases
            placed.append(sentence)
    return placed


def cases_elsewhere(text: Any, tokens: Sequence[str]) -> Cases:
    """A text that was never placed in a document is one itself."""
    cases = getattr(text, "elsewhere", None) or getattr(text, "user_data", {}).get(_KEY)
    return cases if cases and len(cases) == len(tokens) else _cases([tokens])[0]


def _cases(sentences: Sequence[Iterable[Any]]) -> list[Cases]:
    """A sentence's first word is no evidence, since it has a capital anyway."""
    spelt = [[_spelling(str(token)) for token in sentence] for sentence in sentences]
    counts = Counter(spelling for sentence in spelt for spelling in sentence[1:])

    def others(at: int, word: str, own: str) -> tuple[str, ...]:
        found = tuple(case for case in _CASES if counts[word, case] > (at > 0 and case == own))
        return (found or ("none",)) if own else ()

    return [[others(at, *spelling) for at, spelling in enumerate(sentence)] for sentence in spelt]


def _spelling(token: str) -> tuple[str, str]:
    """The word in lower case, and its case. That is empty if it has no cased letter."""
    token = token if token.isascii() else fold(token)
    if token.lower() == token.upper():
        return token, ""
    is_upper = token.isupper() and len(token) > 1
    return token.lower(), "upper" if is_upper else "title" if token[0].isupper() else "lower"
