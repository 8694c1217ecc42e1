"""Finds how each word of a sentence is capitalised elsewhere in its document, for the attribute `elsewhere`.

The result is attached to the sentence, so that sentences can be shuffled, held out or sent to a worker alone.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby
from typing import Any

from textmaxent.base.typography import fold

_CASES = ("lower", "title", "upper")
_KEY = "textmaxent.elsewhere"

Cases = list[tuple[str, ...]]
"""For each token, the cases in which its word occurs elsewhere: some of `_CASES`, or "none"."""


class InDocument(list[str]):
    """A sentence's tokens, with the cases that their words have elsewhere in the document."""

    elsewhere: Cases


def in_documents(sentences: Sequence[Any], documents: Iterable[Hashable]) -> list[Any]:
    """Attach the cases to each sentence. Consecutive sentences with the same id form a document.

    A list of tokens is copied, but a spaCy Doc is changed in place.
    """
    placed = []
    for _, pairs in groupby(zip(sentences, documents, strict=True), lambda pair: pair[1]):
        own = [sentence for sentence, _ in pairs]
        for sentence, cases in zip(own, _find_cases(own), strict=True):
            if isinstance(sentence, list):
                sentence = InDocument(sentence)
                sentence.elsewhere = cases
            else:
                sentence.user_data[_KEY] = cases
            placed.append(sentence)
    return placed


def cases_elsewhere(text: Any, tokens: Sequence[str]) -> Cases:
    """Return the cases attached to a sentence. One with none attached counts as a whole document."""
    cases = getattr(text, "elsewhere", None) or getattr(text, "user_data", {}).get(_KEY)
    return cases if cases and len(cases) == len(tokens) else _find_cases([tokens])[0]


def _find_cases(sentences: Sequence[Iterable[Any]]) -> list[Cases]:
    """Return the cases for each sentence of one document. First words are no evidence of case."""
    words = [[_word_and_case(str(token)) for token in sentence] for sentence in sentences]
    counts = Counter(spelling for sentence in words for spelling in sentence[1:])

    def others(at: int, word: str, own: str) -> tuple[str, ...]:
        found = tuple(case for case in _CASES if counts[word, case] > (at > 0 and case == own))
        return (found or ("none",)) if own else ()

    return [[others(at, *spelling) for at, spelling in enumerate(sentence)] for sentence in words]


def _word_and_case(token: str) -> tuple[str, str]:
    """Return the word in lower case, and the name of its case, which is empty if it has no cased letter."""
    token = token if token.isascii() else fold(token)
    if token.lower() == token.upper():
        return token, ""
    is_upper = token.isupper() and len(token) > 1
    return token.lower(), "upper" if is_upper else "title" if token[0].isupper() else "lower"
