"""Reads static word vectors from a spaCy pipeline or a word2vec text file.

A text's vector is the sum of its words' vectors, which has the direction of their mean.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.typography import fold
from textmaxent.encoders.encoder import Float32s, Passage, View


class StaticVectors:
    n_layers = 0

    def __init__(self, look_up: Callable[[Sequence[str]], Float32s], width: int) -> None:
        """`look_up` returns a vector for each word, with zeros for an unknown one."""
        self._look_up = look_up
        self.text_width = self.token_width = width

    def embed_texts(self, passages: Sequence[Passage], views: Sequence[View]) -> list[Float32s]:
        by_view = np.zeros((len(views), len(passages), self.text_width), np.float32)
        for row, passage in enumerate(passages):
            words = self._look_up(passage.tokens)
            for vectors, view in zip(by_view, views, strict=True):
                pooled = view.positions(len(words))
                words[pooled.start : pooled.stop].sum(axis=0, out=vectors[row])
        return list(by_view)

    def embed_tokens(self, sentences: Sequence[Sequence[str]]) -> list[Float32s]:
        return list(map(self._look_up, sentences))


def _from_table(row_of: Callable[[str, int], int], table: Float32s) -> StaticVectors:
    """Look each word up as it is written, and then in lower case. `row_of` works like `dict.get`."""
    padded = np.concatenate([table, np.zeros((1, table.shape[1]), np.float32)])

    def look_up(words: Sequence[str]) -> Float32s:
        return padded[[row if (row := row_of(word, -1)) >= 0 else row_of(word.lower(), -1) for word in words]]

    return StaticVectors(look_up, table.shape[1])


def read_word2vec(path: Path) -> StaticVectors:
    """Read a word and its numbers from each line. The first line may hold the two sizes, as in fastText."""
    rows: dict[str, Float32s] = {}
    with open(path, encoding="utf-8-sig") as file:
        lines = ((number, line.rstrip()) for number, line in enumerate(file, 1) if not line.isspace())
        try:
            first = next(lines, (1, ""))
            cells = first[1].split()
            has_header = len(cells) == 2 and all(map(str.isdecimal, cells))
            width = int(cells[1]) if has_header else len(cells) - 1
            for number, line in lines if has_header else chain([first], lines):
                word, vector = _parse_line(line, width, number)
                rows.setdefault(fold(word), vector)
        except UnicodeDecodeError:
            raise TextmaxentError("it is not UTF-8 text. Unpack it, or save binary vectors as text") from None
    if not rows:
        raise TextmaxentError("it holds no vectors")
    numbers = {word: row for row, word in enumerate(rows)}
    return _from_table(numbers.get, np.array(list(rows.values())))


def _parse_line(line: str, width: int, number: int) -> tuple[str, Float32s]:
    # Not `split()`, since a word can be a no-break space. GloVe has words with plain spaces in them, too.
    cells = list(filter(None, line.replace("\t", " ").split(" ")))
    word, vector = cells[:-width], _parse_numbers(cells[-width:])
    if (
        width < 1
        or (not word and not line.startswith(" "))
        or len(cells) < width
        or vector is None
        or (len(word) > 1 and _parse_numbers(word[-1:]) is not None)
    ):
        raise TextmaxentError(f"line {number} is not a word and {width if width > 0 else 'its'} numbers")
    return " ".join(word), vector


def _parse_numbers(cells: list[str]) -> Float32s | None:
    try:
        numbers = np.array(cells, np.float32)
    except ValueError:
        return None
    return numbers if np.isfinite(numbers).all() else None


def read_spacy_vectors(folder: Path) -> StaticVectors:
    """Read only the pipeline's vocabulary, so that none of its code runs."""
    from spacy.strings import StringStore
    from spacy.vectors import Vectors

    vectors = Vectors(strings=(strings := StringStore())).from_disk(folder / "vocab", exclude=["strings"])
    if not vectors.size:
        raise TextmaxentError("this spaCy pipeline has no word vectors. Those that end in _md or _lg do")
    if vectors.mode == "floret":

        def from_pieces(words: Sequence[str]) -> Float32s:
            return vectors.get_batch(list(words)) if words else np.zeros((0, vectors.shape[1]), np.float32)

        return StaticVectors(from_pieces, vectors.shape[1])
    rows = vectors.key2row
    return _from_table(lambda word, absent: rows.get(strings[word], absent), np.asarray(vectors.data))
