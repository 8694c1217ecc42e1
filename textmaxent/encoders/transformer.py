"""A transformer's vectors: text → word pieces → windows → hidden states → one vector a text or a token.

    text    the model's own pooling of its last layer; over several windows, their mean by length
    token   the mean of its pieces over the middle layers, in the window that gives them the most context

A batch holds only windows of one length. With no padding, a vector is the same in any batch, to the last
bit, as it must be: a predicate is a threshold on it.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.progress import counting
from textmaxent.encoders.encoder import ENCODING, Passage, States
from textmaxent.encoders.word_pieces import Ids, WordPieces

_LONGEST_WINDOW = 512
_POOLINGS: dict[str, Callable[[States], States]] = {
    "mean": lambda states: states.mean(axis=0),
    "cls": lambda states: states[0],
    "max": lambda states: states.max(axis=0),
    "lasttoken": lambda states: states[-1],
    "mean_sqrt_len": lambda states: states.sum(axis=0) / len(states) ** 0.5,
    "weightedmean": lambda states: np.average(states, axis=0, weights=np.arange(1, len(states) + 1)),
}


class Network(Protocol):
    """A back end."""

    pieces_a_batch: int
    fewest_pieces: int

    def map(self, work: Callable[[Any], Any], batches: Sequence[Any]) -> Iterator[Any]:
        """`map`, on as many threads as this back end leaves idle."""

    def last_layer(self, ids: Ids) -> States:
        """Windows × pieces → windows × pieces × width."""

    def middle_layers(self, ids: Ids) -> States:
        """The same shape: the mean of the layers that `middle` names."""


def middle(n_layers: int) -> range:
    """Layers 5 to 10 of 12, counted from 1. The last ones serve the model's own task more than the word."""
    return range(max(round(n_layers * 5 / 12), 1), max(round(n_layers * 10 / 12), 1) + 1)


class _Window(NamedTuple):
    owner: int
    start: int
    end: int
    used: slice
    """The pieces of its owner that take their states from it."""


class Transformer:
    is_contextual = True

    def __init__(self, files: Mapping[str, bytes], network: Network) -> None:
        """`files` has the tokeniser and the settings, by their names in the model's folder."""
        self._network = network
        settings = defaultdict(dict, {name: json.loads(content) for name, content in files.items()})
        self._pieces, limit = WordPieces(settings["tokenizer.json"]), _length_limit(settings)
        self._opening, self._closing = self._pieces.opening, self._pieces.closing
        self._room = max(limit - len(self._opening) - len(self._closing), 1)
        self._lowers = bool(settings["sentence_bert_config.json"].get("do_lower_case"))
        self._poolings = _poolings(settings["1_Pooling/config.json"])
        probe = self._opening + self._pieces.sample + self._closing
        self.width = network.last_layer(np.array([probe], np.int64)).shape[2]

    def embed_texts(self, passages: Sequence[Passage]) -> States:
        pieces = [self._pieces.of_text(self._cased(passage.text)) for passage in passages]
        windows = [
            _Window(owner, start, end, slice(start, end))
            for owner, ids in enumerate(pieces)
            if any(piece != self._pieces.unknown for piece in ids)
            for start, end in pairwise(_even_cuts(len(ids), self._room))
        ]

        def pool(window: _Window, states: States) -> States:
            pooled = sum(pooling(states) for pooling in self._poolings)
            return np.asarray(pooled, np.float32) * np.float32(window.end - window.start)

        vectors = np.zeros((len(passages), self.width), np.float32)
        for window, pooled in self._run(self._network.last_layer, pieces, windows, pool):
            vectors[window.owner] += pooled
        return vectors

    def embed_tokens(self, sentences: Sequence[Sequence[str]]) -> list[States]:
        pieces, owners = [], []
        for tokens in sentences:
            ids, own = self._pieces.of_words(list(map(self._cased, tokens)))
            pieces.append(ids)
            owners.append(own)
        windows = [window for at, ids in enumerate(pieces) for window in _sliding(at, len(ids), self._room)]

        def sum_by_token(window: _Window, states: States) -> tuple[Ids, States]:
            shift = len(self._opening) - window.start
            used = states[window.used.start + shift : window.used.stop + shift]
            tokens, firsts = np.unique(owners[window.owner][window.used], return_index=True)
            return tokens, np.add.reduceat(used, firsts)

        vectors = [np.zeros((len(tokens), self.width), np.float32) for tokens in sentences]
        for window, (tokens, sums) in self._run(self._network.middle_layers, pieces, windows, sum_by_token):
            vectors[window.owner][tokens] += sums
        return vectors

    def _cased(self, text: str) -> str:
        return text.lower() if self._lowers else text

    def _run(
        self,
        layers: Callable[[Ids], States],
        pieces: list[list[int]],
        windows: list[_Window],
        reduce: Callable[[_Window, States], Any],
    ) -> Iterator[tuple[_Window, Any]]:
        """Each window with what `reduce` makes of its states. An owner's windows always come in one order."""
        by_length = defaultdict(list)
        for window in windows:
            by_length[window.end - window.start].append(window)
        batches = []
        for length, alike in sorted(by_length.items(), reverse=True):
            size = max(self._network.pieces_a_batch // (length + 2), 1)
            batches += [alike[first : first + size] for first in range(0, len(alike), size)]

        def run(batch: list[_Window]) -> list[tuple[_Window, Any]]:
            rows = [self._opening + pieces[one.owner][one.start : one.end] + self._closing for one in batch]
            rows += rows[:1] * (-(-self._network.fewest_pieces // len(rows[0])) - len(rows))
            states = layers(np.array(rows, np.int64))
            if not np.isfinite(states).all():
                raise TextmaxentError("The encoder gave numbers that are not finite. Use another one.")
            return [(window, reduce(window, own)) for window, own in zip(batch, states, strict=False)]

        done = 0
        with counting(ENCODING, len(windows)) as report:
            for results in self._network.map(run, batches):
                report(done := done + len(results))
                yield from results


def _even_cuts(length: int, room: int) -> list[int]:
    count = -(-length // room)
    return [length * part // count for part in range(count + 1)]


def _sliding(owner: int, length: int, room: int) -> Iterator[_Window]:
    """Full windows that overlap, so that each piece has an eighth of one on both sides if the text does."""
    cuts = _even_cuts(length, room if length <= room else room - room // 4) if length else []
    for first, last in pairwise(cuts):
        start = max(min((first + last - room) // 2, length - room), 0)
        yield _Window(owner, start, min(start + room, length), slice(first, last))


def _length_limit(settings: Mapping[str, Any]) -> int:
    """In word pieces. A sentence model names the length that it was trained for."""
    config, truncation = settings["config.json"], settings["tokenizer.json"].get("truncation") or {}
    limits = [
        settings["sentence_bert_config.json"].get("max_seq_length") or truncation.get("max_length"),
        settings["tokenizer_config.json"].get("model_max_length"),
        config.get("n_positions"),
    ]
    if positions := config.get("max_position_embeddings"):
        # RoBERTa and its kin number positions from after the padding id, and so have two more than they use.
        limits.append(positions - 2 if positions % 8 == 2 else positions)
    return int(min([_LONGEST_WINDOW, *filter(None, limits)]))


def _poolings(config: dict[str, Any]) -> list[Callable[[States], States]]:
    """sentence-transformers writes either a name, or a flag for each."""
    flags = [key for key, is_set in config.items() if key.startswith("pooling_mode_") and is_set]
    named = config.get("pooling_mode") or [flag.removeprefix("pooling_mode_") for flag in flags] or "mean"
    names = [
        name.removesuffix("_tokens").removesuffix("_token")
        for name in ([named] if isinstance(named, str) else named)
    ]
    if unknown := [name for name in names if name not in _POOLINGS]:
        raise TextmaxentError(f"its pooling {unknown[0]!r} is none of {listing(_POOLINGS)}")
    return [_POOLINGS[name] for name in names]
