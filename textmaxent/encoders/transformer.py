"""A transformer's vectors: text → word pieces → windows → hidden states → one vector a text or a token.

    text    as its `Recipe` says; a long text's windows are pooled one by one, and averaged by length
    token   the mean of its pieces over the middle layers, in the window that gives them the most context

A batch holds only windows of one length. With no padding, a vector is the same in any batch, to the last
bit, as it must be: a predicate is a threshold on it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.forking import delaying_forks
from textmaxent.base.progress import counting
from textmaxent.encoders.encoder import ENCODING, Passage, States
from textmaxent.encoders.recipe import Recipe
from textmaxent.encoders.word_pieces import Ids, WordPieces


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

    def __init__(self, pieces: WordPieces, recipe: Recipe, network: Network) -> None:
        self._pieces, self._recipe, self._network = pieces, recipe, network
        self._opening, self._closing = pieces.opening, pieces.closing
        self._room = max(recipe.window - len(self._opening) - len(self._closing), 1)
        # A prompt's last space can become part of the text's first piece.
        self._prompt_length = len(pieces.of_text(self._cased(recipe.prompt.rstrip())))
        if self._prompt_length >= self._room:
            raise TextmaxentError(f"its prompt fills its window of {recipe.window} word pieces")
        self._first_pooled = 0
        if recipe.prompt and not recipe.pools_prompt:
            self._first_pooled = len(self._opening + pieces.of_text(self._cased(recipe.prompt)))
        with delaying_forks():
            (states,) = network.last_layer(
                np.array([self._opening + pieces.sample + self._closing], np.int64)
            )
        self.token_width, self.text_width = states.shape[1], len(recipe.finish(recipe.pool(states, 0)))

    def embed_texts(self, passages: Sequence[Passage]) -> States:
        recipe, prompted = self._recipe, self._prompt_length
        with delaying_forks():
            pieces = [self._pieces.of_text(self._cased(recipe.prompt + one.text)) for one in passages]
        windows = [
            _Window(owner, prompted + start, prompted + end, slice(start, end))
            for owner, ids in enumerate(pieces)
            if passages[owner].text and any(piece != self._pieces.unknown for piece in ids[prompted:])
            for start, end in pairwise(_even_cuts(len(ids) - prompted, self._room - prompted))
        ]

        def pool(window: _Window, states: States) -> States:
            pooled = recipe.pool(states, min(self._first_pooled, len(states) - 1))
            return pooled * np.float32(window.end - window.start)

        sums: dict[int, States] = {}
        for window, pooled in self._run(self._network.last_layer, pieces, windows, pool, prompted):
            sums[window.owner] = sums.get(window.owner, 0) + pooled
        vectors = np.zeros((len(passages), self.text_width), np.float32)
        for owner, total in sums.items():
            # Only the layers need the mean. Without them, a division would only add rounding.
            length = np.float32(len(pieces[owner]) - prompted if recipe.layers else 1)
            vectors[owner] = recipe.finish(total / length)
        return vectors

    def embed_tokens(self, sentences: Sequence[Sequence[str]]) -> list[States]:
        pieces, owners = [], []
        for tokens in sentences:
            with delaying_forks():
                ids, own = self._pieces.of_words(list(map(self._cased, tokens)))
            pieces.append(ids)
            owners.append(own)
        windows = [window for at, ids in enumerate(pieces) for window in _sliding(at, len(ids), self._room)]

        def sum_by_token(window: _Window, states: States) -> tuple[Ids, States]:
            shift = len(self._opening) - window.start
            used = states[window.used.start + shift : window.used.stop + shift]
            tokens, firsts = np.unique(owners[window.owner][window.used], return_index=True)
            return tokens, np.add.reduceat(used, firsts)

        vectors = [np.zeros((len(tokens), self.token_width), np.float32) for tokens in sentences]
        for window, (tokens, sums) in self._run(self._network.middle_layers, pieces, windows, sum_by_token):
            vectors[window.owner][tokens] += sums
        return vectors

    def _cased(self, text: str) -> str:
        return text.lower() if self._recipe.lowers else text

    def _run(
        self,
        layers: Callable[[Ids], States],
        pieces: list[list[int]],
        windows: list[_Window],
        reduce: Callable[[_Window, States], Any],
        prompted: int = 0,
    ) -> Iterator[tuple[_Window, Any]]:
        """Each window with what `reduce` makes of its states. An owner's windows always come in one order.

        The first `prompted` pieces of an owner are its prompt, which is repeated in each of its windows.
        """
        by_length = defaultdict(list)
        for window in windows:
            by_length[window.end - window.start].append(window)
        batches = []
        for length, alike in sorted(by_length.items(), reverse=True):
            size = max(self._network.pieces_a_batch // (prompted + length + 2), 1)
            batches += [alike[first : first + size] for first in range(0, len(alike), size)]

        def run(batch: list[_Window]) -> list[tuple[_Window, Any]]:
            owned = ((pieces[one.owner], one) for one in batch)
            rows = [
                self._opening + ids[:prompted] + ids[one.start : one.end] + self._closing
                for ids, one in owned
            ]
            rows += rows[:1] * (-(-self._network.fewest_pieces // len(rows[0])) - len(rows))
            with delaying_forks():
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
