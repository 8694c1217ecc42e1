"""Static word vectors, from a spaCy pipeline or a word2vec text file. A text's is the mean of its words'."""

from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.typography import fold
from textmaxent.encoders.encoder import Passage, States


class StaticVectors:
    is_contextual = False

    def __init__(self, look_up: Callable[[Sequence[str]], States], width: int) -> None:
        """`look_up` gives zeros for a word that it lacks."""
        self._look_up = look_up
        self.text_width = self.token_width = width

    def embed_texts(self, passages: Sequence[Passage]) -> States:
        vectors = np.zeros((len(passages), self.text_width), np.float32)
        for vector, passage in zip(vectors, passages, strict=True):
            self._look_up(passage.tokens).sum(axis=0, out=vector)
        return vectors

    def embed_tokens(self, sentences: Sequence[Sequence[str]]) -> list[States]:
        return list(map(self._look_up, sentences))


def _in_table(row_of: Callable[[str, int], int], table: States) -> StaticVectors:
    """A word is looked for as it is written, and then in lower case."""
    padded = np.concatenate([table, np.zeros((1, table.shape[1]), np.float32)])

    def look_up(words: Sequence[str]) -> States:
        return padded[[row if (row := row_of(word, -1)) >= 0 else row_of(word.lower(), -1) for word in words]]

    return StaticVectors(look_up, table.shape[1])


def read_word2vec(path: Path) -> StaticVectors:
    """A word and its numbers on each line. The first line may hold the two sizes, as fastText's does."""
    rows: dict[str, States] = {}
    with open(path, encoding="utf-8-sig") as file:
        lines = ((number, line.rstrip()) for number, line in enumerate(file, 1) if not line.isspace())
        try:
            first = next(lines, (1, ""))
            cells = first[1].split()
            has_header = len(cells) == 2 and all(map(str.isdecimal, cells))
            width = int(cells[1]) if has_header else len(cells) - 1
            for number, line in lines if has_header else chain([first], lines):
                word, vector = _word_and_vector(line, width, number)
                rows.setdefault(fold(word), vector)
        except UnicodeDecodeError:
            raise TextmaxentError("it is not UTF-8 text. Unpack it, or save binary vectors as text") from None
    if not rows:
        raise TextmaxentError("it holds no vectors")
    numbers = {word: row for row, word in enumerate(rows)}
    return _in_table(numbers.get, np.array(list(rows.values())))


def _word_and_vector(line: str, width: int, number: int) -> tuple[str, States]:
    # Not `split()`, since a word can be a no-break space. GloVe has words with plain spaces in them, too.
    cells = list(filter(None, line.replace("\t", " ").split(" ")))
    word, vector = cells[:-width], _numbers(cells[-width:])
    if (
        width < 1
        or (not word and not line.startswith(" "))
        or len(cells) < width
        or vector is None
        or (len(word) > 1 and _numbers(word[-1:]) is not None)
    ):
        raise TextmaxentError(f"line {number} is not a word and {width if width > 0 else 'its'} numbers")
    return " ".join(word), vector


def _numbers(cells: list[str]) -> States | None:
    try:
        numbers = np.array(cells, np.float32)
    except ValueError:
        return None
    return numbers if np.isfinite(numbers).all() else None


def read_spacy_vectors(folder: Path) -> StaticVectors:
    """Only the vocabulary is read, so none of the pipeline's code runs."""
    from spacy.strings import StringStore
    from spacy.vectors import Vectors

    vectors = Vectors(strings=(strings := StringStore())).from_disk(folder / "vocab", exclude=["strings"])
    if not vectors.size:
        raise TextmaxentError("this spaCy pipeline has no word vectors. Those that end in _md or _lg do")
    if vectors.mode == "floret":

        def from_pieces(words: Sequence[str]) -> States:
            return vectors.get_batch(list(words)) if words else np.zeros((0, vectors.shape[1]), np.float32)

        return StaticVectors(from_pieces, vectors.shape[1])
    rows = vectors.key2row
    return _in_table(lambda word, absent: rows.get(strings[word], absent), np.asarray(vectors.data))
