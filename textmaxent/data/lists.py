"""Python lists of texts, of sentences or of rows of texts, which have no column names."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import MOST_CHARACTERS, is_doc
from textmaxent.data import values
from textmaxent.data.source import LIST_FORMAT, ReadOptions, Rows, Source, in_batches

_SAMPLE_SIZE = 200
# A token may be a name or a phrase, but seldom has this many words.
_MIN_WORDS_PER_TEXT = 4
_MIN_ROWS_PER_TABLE = 8
# Thai, Japanese and Chinese have no spaces, so a run of their characters counts as a word.
_UNSPACED_WORD = re.compile("[\u0e00-\u0e7f]{7}|[\u3040-\u30ff\u4e00-\u9fff]{3}")


@dataclass(frozen=True)
class Items:
    """A Python iterable whose first items have been looked at."""

    all: Iterator[Any]
    """Every item, the sample included. It can be read once."""
    sample: list[Any]
    index: Any
    """The index of a pandas Series, or None."""

    @property
    def are_records(self) -> bool:
        return bool(self.sample) and (
            isinstance(self.sample[0], Mapping) or values.is_spacy_pair(self.sample[0])
        )


def peek_items(data: Any) -> Items | None:
    """Return the items of a list, an array or a generator, or None if `data` is a path or a table."""
    if isinstance(data, Items):
        return data
    if isinstance(data, str | os.PathLike | Mapping) or hasattr(data, "column_names"):
        return None
    if isinstance(data, bytes) or is_doc(data) or not isinstance(data, Iterable):
        raise not_a_list(data)
    if hasattr(data, "columns"):
        return None
    if hasattr(data, "nnz"):
        raise TextmaxentError("This estimator reads text. For a matrix of ready-made features, use MaxEnt.")
    index = index_of(data)
    if isinstance(data, np.ndarray):
        # scikit-learn's transformers pass one column of texts on as an N × 1 array.
        data = data[:, 0] if data.shape[1:] == (1,) else data
        data = data.tolist() if data.ndim == 1 else map(tuple, data.tolist())
    rest = (item.tolist() if isinstance(item, np.ndarray) else item for item in data)
    sample = next(in_batches(islice(rest, _SAMPLE_SIZE), _length), [])
    return Items(chain(sample, rest), sample, index)


def not_a_list(data: Any) -> TextmaxentError:
    return TextmaxentError(f"Expected a list of examples, but got {data!r:.60}. Put a single one in a list.")


def index_of(data: Any) -> Any:
    """Return the index of a pandas object, or None."""
    return data.index if hasattr(data, "iloc") else None


def open_list(items: Items, column: str, options: ReadOptions) -> Source:
    """Return a source whose one column holds the texts exactly as they were given.

    Unless it is streamed, all of it is one batch.
    """
    texts = checked_texts(items)

    def number_rows(batches: Iterable[list[Any]]) -> Iterator[Rows]:
        end = 0
        for batch in batches:
            start, end = end, end + len(batch)
            index = None if items.index is None else items.index[start:end]
            yield Rows({column: batch}, "the data", range(start + 1, end + 1), "row", index)

    batches = in_batches(texts, _length) if options.streaming else [list(texts)]
    return Source(
        "the data",
        (column,),
        lambda: number_rows(batches),
        LIST_FORMAT,
        options.known_task or "classify",
        in_memory=True,
        once=options.streaming,
        streamed=options.streaming,
        sample=Rows({column: items.sample}, "the data", range(1, len(items.sample) + 1), "row"),
    )


def checked_texts(items: Items) -> Iterator[Any]:
    for row, text in enumerate(items.all):
        try:
            if type(text) is not str or len(text) > MOST_CHARACTERS:
                _check_text(text)
        except values.BadCell as error:
            index = row if items.index is None else items.index[row]
            raise TextmaxentError(f"Row {row + 1} of X (index {index}) {error}.") from None
        yield text


def _check_text(text: Any) -> None:
    if isinstance(text, str):
        values.text(text)
    elif isinstance(text, list | tuple):
        try:
            "".join(text)  # This is the quickest check that every token is a string.
        except TypeError:
            token = next(token for token in text if not isinstance(token, str))
            raise values.BadCell(f"holds {token!r:.60}, but a token should be a string") from None
    elif not is_doc(text):
        raise values.BadCell(
            f"is {text!r:.60}, of type {type(text).__name__}, but a text should be a string, a list of "
            "tokens or a spaCy Doc"
        )


def count_text_columns(sample: list[Any], n_expected: int, *, expects_tokens: bool) -> int:
    """Return how many texts each item holds if the items are rows of texts, and 0 if each item is one text.

    `["New", "York"]` is one text given as tokens, while `["my parcel is late", "where is it"]` is a row of
    two texts. `n_expected` is how many texts the model reads, and `expects_tokens` says that it was trained
    on lists of tokens.
    """
    if not sample or not all(isinstance(item, list | tuple) for item in sample):
        return 0
    widths, cells = set(map(len, sample)), list(chain.from_iterable(sample))
    if n_expected > 1 and widths == {n_expected}:
        return n_expected
    if len(widths) > 1:
        if _most_have_words(cells, _MIN_WORDS_PER_TEXT):
            raise TextmaxentError(
                f"The examples are lists of whole texts, of unequal lengths, such as {sample[0]!r:.80}. Join "
                'each into one string with " ".join(texts), or give every row the same columns.'
            )
        return 0
    # Tuples of one length are usually a table's rows, so cells of two words already count as texts there.
    (width,) = widths
    are_rows = isinstance(sample[0], tuple) and (width <= 2 or len(sample) >= _MIN_ROWS_PER_TABLE)
    is_table = not expects_tokens and (are_rows or _most_have_words(cells, 2))
    min_words = 2 if is_table else _MIN_WORDS_PER_TEXT
    return width if any(_most_have_words(column, min_words) for column in zip(*sample, strict=True)) else 0


def as_records(rows: Iterable[Any], names: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yield each row of texts as a dict with these column names."""
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list | tuple) or len(row) != len(names):
            raise TextmaxentError(
                f"Example {number} should be a row of {len(names)} text(s), as the first examples are, but "
                f"is {row!r:.80}."
            )
        yield dict(zip(names, map(missing_as_none, row), strict=True))


def missing_as_none(cell: Any) -> Any:
    """Replace pandas' missing values with None, also inside a list."""
    if isinstance(cell, str) or hasattr(cell, "_asdict"):
        return cell
    if isinstance(cell, list | tuple | np.ndarray):
        items = cell.tolist() if isinstance(cell, np.ndarray) else cell
        return items if values.are_clean(list(items)) else list(map(missing_as_none, items))
    return None if type(cell).__name__ in ("NAType", "NaTType") else cell


def check_sentences(sample: list[Any]) -> None:
    """Refuse two common mistakes in a tagger's input: (word, tag) pairs, and whole texts as tokens."""
    sentences = [item for item in sample if isinstance(item, list | tuple) and item]
    if sentences and isinstance(sentences[0][0], list | tuple):
        raise _tags_among_tokens(sentences[0])
    if _most_have_words(list(chain.from_iterable(sentences)), _MIN_WORDS_PER_TEXT, counts_unspaced=False):
        raise TextmaxentError(
            f"A sentence should be a list of tokens, but one holds whole texts: {sentences[0]!r:.80}. Split "
            "them into tokens; for raw text, use tag."
        )


def refuse_tagged_words(sentences: Sequence[Any], tags: Sequence[Any]) -> None:
    """Refuse one sentence of (word, tag) pairs that was passed where a list of sentences belongs."""
    if sentences and all(
        isinstance(item, tuple) and len(item) == 2 and item[1] in tags for item in sentences
    ):
        raise _tags_among_tokens(sentences[0])


def _tags_among_tokens(sentence: Any) -> TextmaxentError:
    return TextmaxentError(
        f"A sentence should be a list of tokens alone, but one is {sentence!r:.80}. For sentences of "
        "(word, tag) pairs, pass X = [[word for word, _ in s] for s in sentences], and the tags as y."
    )


def _most_have_words(cells: Sequence[Any], min_words: int, *, counts_unspaced: bool = True) -> bool:
    """Return whether most of the cells that are not empty have at least `min_words` words."""

    def has_enough(cell: Any) -> bool:
        if not isinstance(cell, str):
            return isinstance(cell, list | np.ndarray) or is_doc(cell)
        start = cell[:200]
        n_unspaced = len(_UNSPACED_WORD.findall(start)) if counts_unspaced else 0
        return max(len(start.split()), n_unspaced) >= min_words

    filled = [cell for cell in cells if (cell if isinstance(cell, str) else _length(cell))]
    # Most tokens have too few characters for that many words, which saves splitting them.
    long = [cell for cell in filled if not isinstance(cell, str) or len(cell) >= 2 * min_words - 1]
    return 2 * len(long) > len(filled) and 2 * sum(map(has_enough, long)) > len(filled)


def _length(item: Any) -> int:
    return len(item) if hasattr(item, "__len__") else 0
