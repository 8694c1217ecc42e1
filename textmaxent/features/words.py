"""Tokens → the distinct words, in order of first appearance, and each token's number among them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, chain, count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.jit import kernel
from textmaxent.base.keys import code_points_and_lengths, hash_span, running_total
from textmaxent.base.typography import Normaliser
from textmaxent.text.tokeniser import Tokeniser

_Integers = NDArray[np.int64]
_LAST_SPACE = 0x3000


class Numbered(NamedTuple):
    words: list[str]
    word_ids: NDArray[np.int32]
    starts: NDArray[np.int64]
    """The first token of each segment, then the number of tokens."""
    segments: Sequence[Sequence[str]] = ()
    """The tokens as they were given, if they were ever listed."""


def number_tokens(segments: Sequence[Sequence[str]], form: Normaliser) -> Numbered:
    starts = np.fromiter(accumulate(map(len, segments), initial=0), np.int64, len(segments) + 1)
    numbers = defaultdict[str, int](count().__next__)
    try:
        word_ids = np.fromiter(map(numbers.__getitem__, chain.from_iterable(segments)), np.int32, starts[-1])
        is_ascii = "".join(numbers).isascii()
    except TypeError:
        wrong = next(token for token in chain.from_iterable(segments) if not isinstance(token, str))
        raise TextmaxentError(f"A token should be a string, but one is {wrong!r:.60}.") from None
    words = list(numbers) if is_ascii else [word if word.isascii() else form(word) for word in numbers]
    return Numbered(words, word_ids, starts, segments)


def number_raw_texts(texts: Sequence[str], tokeniser: Tokeniser) -> Numbered:
    """For texts that it `splits_by_chunk`. Python handles the tokens of each distinct chunk only once."""
    joined, code_points, lengths = code_points_and_lengths(texts)
    starts, ends, first_chunks = _find_chunks(code_points, lengths, _spaces())
    chunk_ids, firsts = _number_chunks(code_points, starts, ends)
    chunks = [
        joined[start:end] for start, end in zip(starts[firsts].tolist(), ends[firsts].tolist(), strict=True)
    ]
    words, word_ids, bounds, _ = number_tokens(list(tokeniser.of_chunks(chunks)), tokeniser.form)
    sizes = np.diff(bounds)[chunk_ids]
    first_tokens = running_total(sizes)
    places = np.repeat(bounds[chunk_ids] - first_tokens[:-1], sizes) + np.arange(first_tokens[-1])
    return Numbered(words, word_ids[places], first_tokens[first_chunks])


@cache
def _spaces() -> NDArray[np.bool_]:
    """By code point, where `str.split` splits."""
    return np.array([chr(code).isspace() for code in range(_LAST_SPACE + 1)])


@kernel()
def _find_chunks(
    code_points: NDArray[np.uint32], lengths: _Integers, spaces: NDArray[np.bool_]
) -> tuple[_Integers, _Integers, _Integers]:
    """Where each chunk starts and ends; and each text's first chunk, then the number of chunks."""
    most = (len(code_points) + len(lengths)) // 2 + 1
    starts, ends = np.empty(most, np.int64), np.empty(most, np.int64)
    first_chunks, at, found = np.zeros(len(lengths) + 1, np.int64), 0, 0
    for text, length in enumerate(lengths):
        start, end = at, at + length
        for position in range(at, end + 1):
            if position == end or (code_points[position] < len(spaces) and spaces[code_points[position]]):
                starts[found], ends[found] = start, position
                found += position > start
                start = position + 1
        at, first_chunks[text + 1] = end, found
    return starts[:found], ends[:found], first_chunks


@kernel()
def _number_chunks(
    code_points: NDArray[np.uint32], starts: _Integers, ends: _Integers
) -> tuple[_Integers, _Integers]:
    """Each chunk's number, and the first chunk of each number. Like predicates, they go by their hashes."""
    size = 4
    while size < 2 * len(starts):
        size *= 2
    table, hashes = np.full(size, -1, np.int32), np.empty(len(starts), np.uint64)
    numbers, firsts, distinct = np.empty_like(starts), np.empty_like(starts), 0
    for chunk in range(len(starts)):
        own = hash_span(code_points, starts[chunk], ends[chunk])
        entry = np.int64(own) & (size - 1)
        while table[entry] >= 0 and hashes[table[entry]] != own:
            entry = (entry + 1) & (size - 1)
        if table[entry] < 0:
            table[entry], hashes[distinct], firsts[distinct] = distinct, own, chunk
            distinct += 1
        numbers[chunk] = table[entry]
    return numbers, firsts[:distinct]
