"""An open encoder: unit vectors for texts and tokens, with a memory of the latest ones.

Vectors are rows of float16. A row of zeros stands for a text or token of which the encoder can read nothing.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.forking import fork_safe_lock

Vectors = NDArray[np.float16]
States = NDArray[np.float32]

FILE_NAME = r"^(\w+/)*\w([\w.-]|::)*$"
"""A path that stays inside an encoder's folder. PyTorch names files of weights like onnx::MatMul_12."""
ENCODING = "encoding"
"""The name of its progress bar."""
# Enough for scikit-learn's folds over a usual corpus, and for a tagger's several searches of one batch.
_REMEMBERED_BYTES = 64_000_000
_BYTES_AN_ENTRY = 300
_lock = fork_safe_lock()


class Passage(NamedTuple):
    text: str
    tokens: Sequence[str]


class Embedder(Protocol):
    """What each kind of encoder provides. Its vectors have any length."""

    text_width: int
    token_width: int
    is_contextual: bool

    def embed_texts(self, passages: Sequence[Passage]) -> States:
        """Passages × text_width."""

    def embed_tokens(self, sentences: Sequence[Sequence[str]]) -> list[States]:
        """For each sentence, tokens × token_width."""


class Encoder:
    """Safe to share between threads."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self.width = max(embedder.text_width, embedder.token_width)
        """The most dimensions that one of its vectors has."""
        self._remembered: OrderedDict[bytes, Vectors] = OrderedDict()
        self._bytes = self._holds = 0

    def text_vectors(self, passages: Sequence[Passage]) -> Vectors:
        """One a passage."""
        if not self._embedder.is_contextual:
            return unit_vectors(self._embedder.embed_texts(passages))
        keys = [_digest(b"text", passage.text) for passage in passages]
        embedder = self._embedder
        return self._recalled(
            keys, passages, lambda new: embedder.embed_texts(new)[:, None], embedder.text_width
        )

    def token_vectors(self, sentences: Sequence[Sequence[str]]) -> Vectors:
        """One a token, for all the sentences end to end."""
        keys = [_digest(b"tokens", repr(list(tokens))) for tokens in sentences]
        return self._recalled(keys, sentences, self._embedder.embed_tokens, self._embedder.token_width)

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Meanwhile no vector is forgotten, so data that is read many times is encoded once."""
        with _lock:
            self._holds += 1
        try:
            yield
        finally:
            with _lock:
                self._holds -= 1
                self._forget(_REMEMBERED_BYTES)

    def forget(self) -> None:
        with _lock:
            self._forget(0)

    def _recalled(
        self, keys: list[bytes], items: Sequence[Any], embed: Callable[[list[Any]], Any], width: int
    ) -> Vectors:
        with _lock:
            found = {key: self._remembered[key] for key in keys if key in self._remembered}
        new = {key: item for key, item in zip(keys, items, strict=True) if key not in found}
        if new:
            found.update(zip(new, map(unit_vectors, embed(list(new.values()))), strict=True))
        with _lock:
            for key, vectors in found.items():
                if key not in self._remembered:
                    self._remembered[key] = vectors
                    self._bytes += vectors.nbytes + _BYTES_AN_ENTRY
                self._remembered.move_to_end(key)
            self._forget(_REMEMBERED_BYTES)
        return np.concatenate([np.empty((0, width), np.float16), *map(found.__getitem__, keys)])

    def _forget(self, kept_bytes: int) -> None:
        while self._bytes > kept_bytes and not self._holds:
            self._bytes -= self._remembered.popitem(last=False)[1].nbytes + _BYTES_AN_ENTRY


def _digest(kind: bytes, text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16, person=kind).digest()


def unit_vectors(states: States) -> Vectors:
    lengths = np.sqrt((states * states).sum(axis=1, keepdims=True))
    return (states / np.maximum(lengths, np.float32(1e-30))).astype(np.float16)
