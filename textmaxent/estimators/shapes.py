"""What a Python user's X is: a table, texts, lists of tokens or rows of several texts."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from textmaxent.base.errors import TextmaxentError
from textmaxent.data.source import grouped
from textmaxent.estimators.targets import or_none
from textmaxent.text.annotations import is_doc

_MOST_ROWS_JUDGED = 200
# A token may be a name or a phrase, but seldom one this long.
_WORDS_OF_A_TEXT = 4
_ROWS_OF_A_TABLE = 8
# Thai, Japanese and Chinese have no spaces. About three characters are taken for a word.
_UNSPACED_WORD = re.compile("[\u0e00-\u0e7f]{7}|[\u3040-\u30ff\u4e00-\u9fff]{3}")


def peeked(X: Any, *, may_be_path: bool) -> tuple[Any, list[Any] | None]:
    """X, which is as whole as before, and its first items; or None for those if X has named columns."""
    if isinstance(X, os.PathLike) or (isinstance(X, str) and may_be_path):
        return X, None
    if isinstance(X, str | bytes) or is_doc(X) or not isinstance(X, Iterable):
        raise TextmaxentError(f"Expected a list of examples, but got {X!r:.60}. Put a single one in a list.")
    if isinstance(X, Mapping) or hasattr(X, "column_names") or hasattr(X, "columns"):
        return X, None
    if hasattr(X, "nnz"):
        raise TextmaxentError("This estimator reads text. For a matrix of ready-made features, use MaxEnt.")
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] == 1:
        X = X[:, 0]  # One column of texts, as scikit-learn's transformers pass it on.
    if isinstance(X, np.ndarray):
        X = X.tolist() if X.ndim == 1 else map(tuple, X.tolist())
    items = (item.tolist() if isinstance(item, np.ndarray) else item for item in X)
    first = next(grouped(items, size_of), [])
    return chain(first, items), None if first and isinstance(first[0], Mapping) else first[:_MOST_ROWS_JUDGED]


def size_of(item: Any) -> int:
    return len(item) if hasattr(item, "__len__") else 0


def text_width(first: list[Any], n_texts: int = 1, *, expects_tokens: bool = False) -> int:
    """How many texts each item holds if the items are rows of texts; 0 if they are texts or lists of tokens.

    `n_texts` is how many the model reads. One that `expects_tokens` was trained on lists of them.
    """
    if not first or not all(isinstance(item, list | tuple) for item in first):
        return 0
    widths = set(map(len, first))
    if n_texts > 1 and widths == {n_texts}:
        return n_texts
    if len(widths) > 1:
        if _mostly(list(chain.from_iterable(first)), _WORDS_OF_A_TEXT):
            raise TextmaxentError(
                f"The examples are lists of whole texts, of unequal lengths, such as {first[0]!r:.80}. Join "
                'each into one string with " ".join(texts), or give every row the same columns.'
            )
        return 0
    columns = list(zip(*first, strict=True))
    # Tokens come in lists, and lists of one length are seldom tokens if there are many.
    if expects_tokens:
        least = _WORDS_OF_A_TEXT
    elif isinstance(first[0], tuple) and (len(columns) <= 2 or len(first) >= _ROWS_OF_A_TABLE):
        least = 2
    else:
        least = 2 if _mostly(list(chain.from_iterable(first)), 2) else _WORDS_OF_A_TEXT
    return len(columns) if any(_mostly(column, least) for column in columns) else 0


def as_records(rows: Iterable[Any], names: Sequence[str]) -> Iterator[dict[str, Any]]:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list | tuple) or len(row) != len(names):
            raise TextmaxentError(
                f"Example {number} should be a row of {len(names)} text(s), as the first are, but is "
                f"{row!r:.80}."
            )
        yield dict(zip(names, map(or_none, row), strict=True))


def check_sentences(first: list[Any], tags: Sequence[Any] = ()) -> None:
    """Refuse what is often taken for a tagger's input. `tags` are those of a trained one."""
    sentences = [item for item in first if isinstance(item, list | tuple) and item]
    known = {tag for tag in tags if isinstance(tag, str)}
    are_pairs = all(
        isinstance(item, tuple) and len(item) == 2 and str(item[1]) in known for item in sentences
    )
    if sentences and (are_pairs or isinstance(sentences[0][0], list | tuple)):
        raise TextmaxentError(
            f"A sentence should be a list of tokens alone, but one is {sentences[0]!r:.80}. For sentences of "
            "(word, tag) pairs, pass X = [[word for word, _ in s] for s in sentences], and the tags as y."
        )
    if _mostly(list(chain.from_iterable(sentences)), _WORDS_OF_A_TEXT, unspaced=False):
        raise TextmaxentError(
            f"A sentence should be a list of tokens, but one holds whole texts: {sentences[0]!r:.80}. Split "
            "them into tokens; for raw text, use tag."
        )


def _mostly(cells: Sequence[Any], least: int, *, unspaced: bool = True) -> bool:
    """Whether most cells that hold anything have `least` words or more."""

    def is_long(cell: Any) -> bool:
        if not isinstance(cell, str):
            return isinstance(cell, list | np.ndarray) or is_doc(cell)
        start = cell[:200]
        return max(len(start.split()), unspaced * len(_UNSPACED_WORD.findall(start))) >= least

    filled = [cell for cell in cells if size_of(cell)]
    return 2 * sum(map(is_long, filled)) > len(filled)
