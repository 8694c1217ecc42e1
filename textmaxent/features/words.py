"""Tokens → the distinct words, in order of first appearance, and each token's number among them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, chain, count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.keys import running_total
from textmaxent.base.typography import Normaliser
from textmaxent.text.tokeniser import Tokeniser


class Numbered(NamedTuple):
    words: list[str]
    word_ids: NDArray[np.int32]
    starts: NDArray[np.int64]
    """The first token of each segment, then the number of tokens."""
    segments: Sequence[Sequence[str]] = ()
    """The tokens as they were given, if they were ever listed."""


def number_tokens(segments: Sequence[Sequence[str]], form: Normaliser) -> Numbered:
    try:
        words, word_ids, starts, _ = _numbered(segments)
        is_ascii = "".join(words).isascii()
    except TypeError:
        wrong = next(token for token in chain.from_iterable(segments) if not isinstance(token, str))
        raise TextmaxentError(f"A token should be a string, but one is {wrong!r:.60}.") from None
    words = words if is_ascii else [word if word.isascii() else form(word) for word in words]
    return Numbered(words, word_ids, starts, segments)


def number_raw_texts(texts: Sequence[str], tokeniser: Tokeniser) -> Numbered:
    """For texts that it `splits_by_chunk`. Python handles the tokens of each distinct chunk only once."""
    chunks, chunk_ids, first_chunks, _ = _numbered(list(map(str.split, texts)))
    words, word_ids, bounds, _ = number_tokens(list(tokeniser.of_chunks(chunks)), tokeniser.form)
    sizes = np.diff(bounds)[chunk_ids]
    first_tokens = running_total(sizes)
    places = np.repeat(bounds[chunk_ids] - first_tokens[:-1], sizes) + np.arange(first_tokens[-1])
    return Numbered(words, word_ids[places], first_tokens[first_chunks])


def _numbered(segments: Sequence[Sequence[str]]) -> Numbered:
    starts = np.fromiter(accumulate(map(len, segments), initial=0), np.int64, len(segments) + 1)
    numbers = defaultdict[str, int](count().__next__)
    ids = np.fromiter(map(numbers.__getitem__, chain.from_iterable(segments)), np.int32, starts[-1])
    return Numbered(list(numbers), ids, starts)
