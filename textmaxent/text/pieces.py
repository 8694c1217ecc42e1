"""Cuts raw text into the pieces that a learnt segmenter tags.

A piece is a run of letters, a run of digits or one other character, with any marks that follow it. In a
script without spaces, each character is a piece. No token is assumed to end inside a piece.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import NamedTuple

from textmaxent.base.typography import original_spans
from textmaxent.text.scripts import UNSPACED
from textmaxent.text.tokeniser import Tokeniser, check_length

OPENS_SENTENCE, OPENS_TOKEN, CONTINUES = "sentence", "token", "inside"
"""The segmenter's labels."""
COLUMNS = ("space", "spacy", "before", "after")
"""The token columns that its template can read. segment.yaml describes them."""

_CHUNK = re.compile(r"\S+")
_PARAGRAPH_BREAK = re.compile(r"\n[^\S\n]*\n\s*|\u2029")
_CONTEXT_LENGTH = 12
_MAX_CACHED_LENGTH = 64


class Piece(NamedTuple):
    start: int
    end: int
    text: str
    space: str
    spacy: str
    before: str
    after: str


class PieceCutter:
    """Cuts texts into pieces. It remembers those of the latest chunks, the runs of text between spaces."""

    def __init__(self, tokeniser: Tokeniser) -> None:
        self._tokeniser = tokeniser
        self._cut = partial(_cut_chunk, tokeniser)
        self._cached = lru_cache(maxsize=50_000)(self._cut)

    def paragraphs(self, text: str) -> Iterator[tuple[list[int], list[Piece]]]:
        """Yield each paragraph's pieces, after their starts in the text. A blank line ends a paragraph."""
        check_length(text)
        text = self._tokeniser.respaced(text)
        bounds = [0, *(found.end() for found in _PARAGRAPH_BREAK.finditer(text)), len(text)]
        for first, last in pairwise(bounds):
            starts, pieces = list[int](), list[Piece]()
            for found in _CHUNK.finditer(text, first, last):
                chunk, at = found[0], found.start()
                own = (self._cached if len(chunk) <= _MAX_CACHED_LENGTH else self._cut)(chunk)
                pieces += own
                starts += [at + piece.start for piece in own]
            if pieces:
                yield starts, pieces


def _cut_chunk(tokeniser: Tokeniser, typed: str) -> tuple[Piece, ...]:
    """Return the pieces of a chunk, with folded typography, and their positions in it as it was typed."""
    if not (chunk := tokeniser.form(typed)):  # It is invisible, as a byte-order mark is.
        return ()
    by_spacy = {0, *accumulate(map(len, tokeniser.split(chunk)))}
    starts = [0] if chunk.isascii() and chunk.isalpha() else _piece_starts(chunk)
    spans = list(pairwise([*starts, len(chunk)]))
    return tuple(
        Piece(
            *place,
            chunk[start:end],
            "no" if start else "yes",
            "token" if start in by_spacy else "inside",
            chunk[max(start - _CONTEXT_LENGTH, 0) : start].lower() or "|",
            chunk[start : start + _CONTEXT_LENGTH].lower(),
        )
        for (start, end), place in zip(spans, original_spans(typed, spans, tokeniser.form), strict=True)
    )


def _piece_starts(chunk: str) -> list[int]:
    starts, last_kind = [], None
    for at, character in enumerate(chunk):
        category = unicodedata.category(character)
        if category[0] == "M" or category == "Cf":  # A mark or a joiner stays with its neighbour.
            continue
        kind = category[0] if category[0] in "LN" and not UNSPACED.match(character) else ""
        if not kind or kind != last_kind:
            starts.append(at)
        last_kind = kind
    return [0, *starts[1:]]
