"""An open encoder, which gives unit vectors for texts and tokens and caches the latest ones.

Vectors are rows of float16. A row of zeros stands for a text or token of which the encoder can read nothing.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.forking import fork_safe_lock

Vectors = NDArray[np.float16]
Float32s = NDArray[np.float32]
RecipeVersion = Literal[1, 2]
"""A way to make vectors from an encoder's files. A model keeps the one that it was trained with."""
LATEST_RECIPE: RecipeVersion = 2

FILE_NAME = r"^(\w+/)*\w([\w.-]|::)*$"
"""Matches a path that stays inside an encoder's folder. PyTorch exports names like onnx::MatMul_12."""
ENCODING = "encoding"
"""The name of the progress bar for encoding."""
# Enough for scikit-learn's folds over a usual corpus, and for a tagger's several searches of one batch.
_CACHE_BYTES = 64_000_000
_BYTES_PER_ENTRY = 300
_lock = fork_safe_lock()


class Passage(NamedTuple):
    """One text. A transformer reads the string, and static word vectors read the tokens."""

    text: str
    tokens: Sequence[str]


class View(NamedTuple):
    """A way to make a text's vector: the mean of some of its word pieces, in one layer."""

    layer: int | None = None
    """Layer 0 is the embeddings, and None is the last layer."""
    pieces: range | None = None
    """Positions from 0, or from −1 backwards. None stands for all."""

    def positions(self, length: int) -> range:
        """Return the positions that are pooled in a text of this length."""
        if self.pieces is None:
            return range(length)
        return range(length)[self.pieces.start : self.pieces.stop or None]


OWN_VIEW = View()
"""The encoder's own vector of a text, which follows its recipe."""


class Embedder(Protocol):
    """What each kind of encoder implements. Its vectors need not have unit length."""

    text_width: int
    token_width: int
    n_layers: int
    """0 for static vectors."""

    def embed_texts(self, passages: Sequence[Passage], views: Sequence[View]) -> list[Float32s]:
        """Return a row for each passage in each view. The own view has `text_width`, others `token_width`."""

    def embed_tokens(self, sentences: Sequence[Sequence[str]]) -> list[Float32s]:
        """Return an array of tokens × token_width for each sentence."""


class Encoder:
    """An `Embedder` with a least-recently-used cache. Threads can share it."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self.width = max(embedder.text_width, embedder.token_width)
        """The larger of the dimensions of its text vectors and its token vectors."""
        self.n_layers = embedder.n_layers
        self._cache: OrderedDict[bytes, Vectors] = OrderedDict()
        self._bytes = self._n_keep_all = 0

    def text_vectors(self, passages: Sequence[Passage]) -> Vectors:
        """Return one vector for each passage."""
        return self.view_vectors(passages, [OWN_VIEW])[0]

    def view_vectors(self, passages: Sequence[Passage], views: Sequence[View]) -> list[Vectors]:
        """Return the passages' vectors in each of the views. A passage is encoded once for all of them."""
        embedder = self._embedder
        if (deepest := max(view.layer or 0 for view in views)) > self.n_layers:
            raise TextmaxentError(
                f"The template reads layer {deepest}, but the encoder has {self.n_layers} layers."
            )
        if not (self.n_layers and passages):
            return list(map(unit_vectors, embedder.embed_texts(passages, views)))

        def embed(new: list[tuple[int, int]]) -> list[Float32s]:
            rows = {row: at for at, row in enumerate(dict.fromkeys(row for _, row in new))}
            by_view = embedder.embed_texts([passages[row] for row in rows], views)
            return [by_view[view][rows[row], None] for view, row in new]

        items = list(product(range(len(views)), range(len(passages))))
        keys = [_digest(b"text", f"{views[view]}{passages[row].text}") for view, row in items]
        found, size = self._cached_vectors(keys, items, embed), len(passages)
        return [np.concatenate(found[first : first + size]) for first in range(0, len(found), size)]

    def token_vectors(self, sentences: Sequence[Sequence[str]]) -> Vectors:
        """Return one vector for each token of all the sentences."""
        keys = [_digest(b"tokens", repr(list(tokens))) for tokens in sentences]
        found = self._cached_vectors(keys, sentences, self._embedder.embed_tokens)
        return np.concatenate([np.empty((0, self._embedder.token_width), np.float16), *found])

    @contextmanager
    def cache_vectors(self) -> Iterator[None]:
        """Keep every vector within this context, so that data that is read many times is encoded once."""
        with _lock:
            self._n_keep_all += 1
        try:
            yield
        finally:
            with _lock:
                self._n_keep_all -= 1
                self._shrink_cache(_CACHE_BYTES)

    def forget(self) -> None:
        """Empty the cache."""
        with _lock:
            self._shrink_cache(0)

    def _cached_vectors(
        self, keys: list[bytes], items: Sequence[Any], embed: Callable[[list[Any]], list[Float32s]]
    ) -> list[Vectors]:
        """Return each item's vectors, calling `embed` only for those that are not in the cache."""
        with _lock:
            found = {key: self._cache[key] for key in keys if key in self._cache}
        new = {key: item for key, item in zip(keys, items, strict=True) if key not in found}
        if new:
            found.update(zip(new, map(unit_vectors, embed(list(new.values()))), strict=True))
        with _lock:
            for key, vectors in found.items():
                if key not in self._cache:
                    self._cache[key] = vectors
                    self._bytes += vectors.nbytes + _BYTES_PER_ENTRY
                self._cache.move_to_end(key)
            self._shrink_cache(_CACHE_BYTES)
        return [found[key] for key in keys]

    def _shrink_cache(self, max_bytes: int) -> None:
        while self._bytes > max_bytes and not self._n_keep_all:
            self._bytes -= self._cache.popitem(last=False)[1].nbytes + _BYTES_PER_ENTRY


def _digest(kind: bytes, text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16, person=kind).digest()


def unit_vectors(states: Float32s) -> Vectors:
    lengths = np.sqrt((states * states).sum(axis=1, keepdims=True))
    return (states / np.maximum(lengths, np.float32(1e-30))).astype(np.float16)
