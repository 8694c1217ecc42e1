"""Splits raw text into sentences of tokens, with their character offsets."""

import re
from collections.abc import Callable
from contextvars import ContextVar
from itertools import pairwise
from typing import NamedTuple

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.machine import readable_size
from textmaxent.base.typography import original_spans
from textmaxent.text.tokeniser import Tokeniser, find_tokens

# When each character is a token, the point in 3.5 or a.com is one too. It must not end the sentence.
INNER_POINT = re.compile(r"(?<=[A-Za-z0-9]\.)[a-z0-9]")
_OPENING_MARK = re.compile(r"[#@([{¿¡•]|[-–—]+")
# Folding makes these straight quotes, so they are looked for in the text as it was typed.
_OPENING_QUOTES = frozenset("«‹„")
# These can close a quotation too, so they open one only if they touch what follows.
_QUOTES = frozenset("\"'“”‘’»`")
_MAX_OPENING_MARKS = 8
_CHARACTERS_PER_PART = 100_000
# The measured peak memory while a text is split and its spans are aligned with its tokens.
_BYTES_PER_TOKEN = 500

spare_memory: ContextVar[Callable[[], int] | None] = ContextVar("spare_memory", default=None)
"""Set under a memory limit: a function that returns how many bytes splitting one text may take."""


class Sentence(NamedTuple):
    tokens: list[str]
    offsets: list[tuple[int, int]]
    """The start and end of each token in the text."""
    multiwords: tuple[range, ...] = ()
    """The positions of the words that each multiword token was expanded into."""


Splitter = Callable[[str, list[str] | None], list[Sentence]]
"""Splits a text into sentences. The second argument has its words, if they are already known."""


def split_sentences(
    text: str, tokeniser: Tokeniser, split: Callable[[str], list[str]] | None = None
) -> list[Sentence]:
    """Split at sentence punctuation, as spaCy's sentencizer does, and at blank lines.

    `split` finds the words. By default the tokeniser does.
    """
    from spacy.pipeline import Sentencizer
    from spacy.tokens import Doc

    _check_memory(text, split or tokeniser.split)
    words = (split or tokeniser.split)(text)
    if not words:
        return []
    spaced = tokeniser.respaced(text)
    plain = tokeniser.form(spaced)
    spans = find_tokens(plain, words)
    with tokeniser.spacy() as nlp:
        opens = Sentencizer().predict([Doc(nlp.vocab, words=words)])[0]
    starts = [
        at
        for at in range(1, len(words))
        if (
            opens[at]
            and not (tokeniser.conventions.segments_unspaced_text and INNER_POINT.match(plain, spans[at][0]))
        )
        or plain.count("\n", spans[at - 1][1], spans[at][0]) > 1
    ]
    offsets = original_spans(spaced, spans, tokeniser.form)
    tokens = [text[start:end] or word for word, (start, end) in zip(words, offsets, strict=True)]
    bounds = sorted({0, *(_with_opening_marks(at, words, tokens, spans) for at in starts), len(words)})
    return [Sentence(tokens[start:end], offsets[start:end]) for start, end in pairwise(bounds)]


def _with_opening_marks(start: int, words: list[str], typed: list[str], spans: list[tuple[int, int]]) -> int:
    """Move a sentence's start back over the marks that open it. The sentencizer leaves them behind."""
    at = start
    while at > max(start - _MAX_OPENING_MARKS, 1):
        mark, touches_next = words[at - 1], spans[at - 1][1] == spans[at][0]
        opens = _OPENING_MARK.fullmatch(mark) or not _OPENING_QUOTES.isdisjoint(typed[at - 1])
        if not (opens or (touches_next and mark in _QUOTES)):
            break
        at -= 1
        if spans[at - 1][1] < spans[at][0]:  # A mark that touches the sentence before may well close it.
            start = at
    return start


def _check_memory(text: str, split: Callable[[str], list[str]]) -> None:
    """Refuse a text that is too long for the memory limit. Its tokens are counted part by part."""
    if (spare := spare_memory.get()) is None or len(text) <= _CHARACTERS_PER_PART:
        return
    parts = (text[at : at + _CHARACTERS_PER_PART] for at in range(0, len(text), _CHARACTERS_PER_PART))
    if (needed := _BYTES_PER_TOKEN * sum(len(split(part)) for part in parts)) > (left := spare()):
        raise TextmaxentError(
            f"The text is so long that splitting it into sentences needs about {readable_size(needed)}, and "
            f"the memory limit leaves {readable_size(max(left, 0))}. Split it up, or raise the limit."
        )
