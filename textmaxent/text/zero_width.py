"""Decides whether a zero-width space separates two words, or has strayed into one.

Unicode means it as a word boundary, but copied text also has it inside words. So a chunk is read both ways,
joined and spaced, and the reading with fewer and better-known words wins.
"""

import re
from collections.abc import Callable, Sequence

from textmaxent.base.typography import fold
from textmaxent.text.scripts import UNSPACED

KnownWords = Callable[[list[str]], Sequence[bool]]
"""Returns, for each word, whether a model saw it in training."""

ZERO_WIDTH_SPACE = "\u200b"
_CHUNK = re.compile(r"\S+")
# A reading costs 1 for each word, and this much more for each unknown word and for each of its characters.
_UNKNOWN_WORD_COST = 0.5
_UNKNOWN_CHARACTER_COST = 0.35
# A model knows nearly all real words that are this short, so an unknown one is a fragment.
_MAX_FRAGMENT_LENGTH = 3


def respaced(text: str, split: Callable[[str], list[str]], known: KnownWords | None) -> str:
    """Return the text with a real space in place of each zero-width space that separates words."""

    def unknown_among(words: list[str]) -> list[str]:
        flags = [False] * len(words) if known is None else known(words)
        return [word for word, is_known in zip(words, flags, strict=True) if not is_known]

    has_spaces = len(fold(text).split()) > 1

    def choose_reading(found: re.Match[str]) -> str:
        chunk = found[0]
        if ZERO_WIDTH_SPACE not in chunk:
            return chunk
        spaced = _with_spaces(chunk)
        # Some software puts one between every two letters. Those separate nothing.
        if spaced == chunk or all(len(piece) == 1 for piece in fold(spaced).split()):
            return chunk
        joined = split(chunk)
        unknown_joined = unknown_among(joined)
        if not unknown_joined:
            return chunk
        if not has_spaces:
            return spaced
        apart = split(spaced)
        unknown_apart = unknown_among(apart)
        has_fragment = any(word.isalpha() and len(word) <= _MAX_FRAGMENT_LENGTH for word in unknown_apart)
        if has_fragment and sum(map(str.isalpha, apart)) <= 2:
            return chunk
        return spaced if _cost(apart, unknown_apart) < _cost(joined, unknown_joined) else chunk

    return _CHUNK.sub(choose_reading, text)


def _cost(words: list[str], unknown: list[str]) -> float:
    return len(words) + sum(_UNKNOWN_WORD_COST + _UNKNOWN_CHARACTER_COST * len(word) for word in unknown)


def _with_spaces(chunk: str) -> str:
    """Replace zero-width spaces by spaces, except at the chunk's ends and beside a script that has none."""
    pieces = chunk.split(ZERO_WIDTH_SPACE)
    parts, before = [pieces[0]], fold(pieces[0])
    for piece in pieces[1:]:
        after = fold(piece)
        is_gap = before and after and not UNSPACED.search(before[-1] + after[0])
        parts += [" " if is_gap else ZERO_WIDTH_SPACE, piece]
        before = after or before
    return "".join(parts)
