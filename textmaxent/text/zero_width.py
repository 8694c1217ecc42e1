"""Whether a zero-width space parts two words, as Unicode means it to, or has strayed into one."""

import re
from collections.abc import Callable, Sequence

from textmaxent.base.typography import fold
from textmaxent.text.scripts import UNSPACED

KnownWords = Callable[[list[str]], Sequence[bool]]

ZERO_WIDTH_SPACE = "\u200b"
_CHUNK = re.compile(r"\S+")
# A reading costs 1 for each word, and this much more for each unknown word and for each of its characters.
_UNKNOWN_WORD = 0.5
_UNKNOWN_CHARACTER = 0.35
# A model knows nearly all words that are this short, so an unknown one is a piece of a word.
_LONGEST_FRAGMENT = 3


def respaced(text: str, split: Callable[[str], list[str]], known: KnownWords | None) -> str:
    """The text, as long as it was, with a space for each zero-width space that parts words."""

    def unknown_among(words: list[str]) -> list[str]:
        flags = [False] * len(words) if known is None else known(words)
        return [word for word, is_known in zip(words, flags, strict=True) if not is_known]

    has_spaces = len(fold(text).split()) > 1

    def read(found: re.Match[str]) -> str:
        chunk = found[0]
        if ZERO_WIDTH_SPACE not in chunk:
            return chunk
        parted = _parted(chunk)
        # One between every two letters parts no words.
        if parted == chunk or all(len(piece) == 1 for piece in fold(parted).split()):
            return chunk
        joined = split(chunk)
        unknown_joined = unknown_among(joined)
        if not unknown_joined:
            return chunk
        if not has_spaces:
            return parted
        apart = split(parted)
        unknown_apart = unknown_among(apart)
        has_fragment = any(word.isalpha() and len(word) <= _LONGEST_FRAGMENT for word in unknown_apart)
        if has_fragment and sum(map(str.isalpha, apart)) <= 2:
            return chunk
        return parted if _cost(apart, unknown_apart) < _cost(joined, unknown_joined) else chunk

    return _CHUNK.sub(read, text)


def _cost(words: list[str], unknown: list[str]) -> float:
    return len(words) + sum(_UNKNOWN_WORD + _UNKNOWN_CHARACTER * len(word) for word in unknown)


def _parted(chunk: str) -> str:
    """At a chunk's ends, and beside a script that is written without spaces, there is nothing to part."""
    pieces = chunk.split(ZERO_WIDTH_SPACE)
    parts, before = [pieces[0]], fold(pieces[0])
    for piece in pieces[1:]:
        after = fold(piece)
        is_gap = before and after and not UNSPACED.search(before[-1] + after[0])
        parts += [" " if is_gap else ZERO_WIDTH_SPACE, piece]
        before = after or before
    return "".join(parts)
