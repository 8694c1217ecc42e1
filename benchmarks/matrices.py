"""Binary matrices of real corpora, on which solvers and their peers are compared."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer

from textmaxent.base.sparse import BinaryMatrix
from textmaxent.solvers.problem import Prior, Problem

_WORD = r"\w+|[^\w\s]"


@dataclass(frozen=True)
class Matrix:
    x: sparse.csr_matrix
    labels: np.ndarray
    variance: float
    """The same for all predicates, since scikit-learn has only one."""

    @property
    def n_labels(self) -> int:
        return int(self.labels.max()) + 1

    def problem(self) -> Problem:
        """A new one each time, so that no run gains from what an earlier one worked out."""
        n_predicates = self.x.shape[1]
        events = BinaryMatrix(self.x.indptr.astype(np.int64), self.x.indices.astype(np.int32), n_predicates)
        return Problem(events, self.labels, self.n_labels, Prior(np.full(n_predicates, self.variance)))

    def tenth(self) -> "Matrix":
        """Every tenth event, with only the predicates that they have."""
        x = self.x[::10]
        return Matrix(x[:, np.flatnonzero(x.getnnz(axis=0))], self.labels[::10], self.variance)

    def __str__(self) -> str:
        return f"{self.x.shape[0]:,} × {self.x.shape[1]:,} × {self.n_labels}"


def trec_words(corpora: Path) -> Matrix:
    texts, labels = _read_csv(corpora / "trec/train.csv")
    return _matrix(_words(texts), labels, variance=10.0)


def banking77_words(corpora: Path) -> Matrix:
    texts, labels = _read_csv(corpora / "banking77/train.csv")
    return _matrix(_words(texts), labels, variance=10.0)


def banking77_characters(corpora: Path) -> Matrix:
    texts, labels = _read_csv(corpora / "banking77/train.csv")
    characters = CountVectorizer(binary=True, analyzer="char_wb", ngram_range=(2, 5)).fit_transform(texts)
    return _matrix(sparse.hstack([_words(texts), characters]), labels, variance=1.0)


def ewt_tagger(corpora: Path) -> Matrix:
    """A window of words, affixes, shape and the previous tag."""
    rows, labels = [], []
    for block in (corpora / "ud_english_ewt/en_ewt-ud-train.conllu").read_text("utf-8").split("\n\n"):
        tokens = [cells for line in block.split("\n") if (cells := line.split("\t"))[0].isdigit()]
        words, tags = [cells[1] for cells in tokens], [cells[3] for cells in tokens]
        lower = ["<2>", "<1>", *(word.lower() for word in words), "</1>", "</2>"]
        for i, word in enumerate(words):
            window = lower[i : i + 5]
            rows.append(_token_facts(word, window, previous_tag=tags[i - 1] if i else "<1>"))
        labels += tags
    return _matrix(DictVectorizer().fit_transform(rows), labels, variance=1.0)


MATRICES: dict[str, Callable[[Path], Matrix]] = {
    "trec-words": trec_words,
    "banking77-words": banking77_words,
    "banking77-characters": banking77_characters,
    "ewt-tagger": ewt_tagger,
}


def _token_facts(word: str, window: list[str], previous_tag: str) -> dict[str, str]:
    kinds = ("X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word)
    return {
        "bias": "",
        "text": word,
        "shape": "".join(dict.fromkeys(kinds)),
        "previous_tag": previous_tag,
        "left_pair": f"{window[1]} {window[2]}",
        "right_pair": f"{window[2]} {window[3]}",
        "left_suffix": window[1][-3:],
        "right_suffix": window[3][-3:],
        **{f"word{offset}": other for offset, other in enumerate(window, -2)},
        **{f"prefix{n}": window[2][:n] for n in range(1, 5)},
        **{f"suffix{n}": window[2][-n:] for n in range(1, 5)},
    }


def _read_csv(path: Path) -> tuple[list[str], list[str]]:
    with open(path, newline="", encoding="utf-8") as file:
        _, *rows = csv.reader(file)
    return [text for text, _ in rows], [label for _, label in rows]


def _words(texts: list[str]) -> sparse.csr_matrix:
    return CountVectorizer(binary=True, ngram_range=(1, 2), token_pattern=_WORD).fit_transform(texts)


def _matrix(x: sparse.spmatrix, labels: list[str], variance: float) -> Matrix:
    numbers = np.unique(labels, return_inverse=True)[1].astype(np.int32)
    x = sparse.csr_matrix(x, dtype=np.float64)
    x.sort_indices()
    return Matrix(sparse.csr_matrix((x.data, x.indices, x.indptr), shape=x.shape), numbers, variance)
