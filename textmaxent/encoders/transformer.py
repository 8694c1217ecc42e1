"""A transformer's vectors: text → word pieces → windows → hidden states → one vector a text or a token.

    text    as its `Recipe` says; a long text's windows are pooled one by one, and averaged by length
    view    the mean of some of a text's pieces, in one layer
    token   the mean of its pieces over the middle layers, in the window that gives them the most context

A batch holds only windows of one length, so it needs no padding, and a vector is exactly the same in any
batch. That matters, because predicates are thresholds on it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from operator import add
from typing import Any, NamedTuple, Protocol

import numpy as np

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.forking import delay_forks
from textmaxent.base.progress import count_progress
from textmaxent.encoders.encoder import ENCODING, OWN_VIEW, Float32s, Passage, View
from textmaxent.encoders.recipe import Recipe
from textmaxent.encoders.word_pieces import Ids, WordPieces


class Network(Protocol):
    """What each back end implements: running the transformer on windows of piece ids."""

    n_layers: int
    """The number of its last layer. Layer 0 is the embeddings."""
    pieces_per_batch: int
    min_batch_pieces: int
    """A smaller batch is filled up with copies of its first window."""

    def map(self, work: Callable[[Any], Any], batches: Sequence[Any]) -> Iterator[Any]:
        """Like the built-in `map`, but on several threads if the back end does not use them itself."""

    def layers(self, ids: Ids, numbers: Sequence[int]) -> list[Float32s]:
        """Return these layers' states, windows × pieces × width, for ids of windows × pieces."""


def middle_layer_numbers(n_layers: int) -> range:
    """Return the layers for token vectors, such as 5 to 10 of 12. Later ones are too specific to a task."""
    return range(max(round(n_layers * 5 / 12), 1), max(round(n_layers * 10 / 12), 1) + 1)


class _Window(NamedTuple):
    """A range of the pieces of one text or sentence, which the network reads at once."""

    owner: int
    """The number of its text or sentence."""
    start: int
    end: int
    used: slice
    """The owner's pieces whose states are taken from this window."""


class Transformer:
    def __init__(self, pieces: WordPieces, recipe: Recipe, network: Network) -> None:
        self._pieces, self._recipe, self._network = pieces, recipe, network
        self.n_layers = network.n_layers
        self._opening, self._closing = pieces.opening, pieces.closing
        self._capacity = max(recipe.window - len(self._opening) - len(self._closing), 1)
        # A prompt's last space can become part of the text's first piece.
        self._prompt_length = len(pieces.of_text(self._apply_case(recipe.prompt.rstrip())))
        if self._prompt_length >= self._capacity:
            raise TextmaxentError(f"its prompt fills its window of {recipe.window} word pieces")
        self._first_pooled = 0
        if recipe.prompt and not recipe.pools_prompt:
            self._first_pooled = len(self._opening + pieces.of_text(self._apply_case(recipe.prompt)))
        with delay_forks():
            ids = np.array([self._opening + pieces.sample + self._closing], np.int64)
            ((states,),) = network.layers(ids, [self.n_layers])
        self.token_width, self.text_width = states.shape[1], len(recipe.finish(recipe.pool(states, 0)))

    def embed_texts(self, passages: Sequence[Passage], views: Sequence[View]) -> list[Float32s]:
        recipe, prompt_length = self._recipe, self._prompt_length
        with delay_forks():
            pieces = [self._pieces.of_text(self._apply_case(recipe.prompt + one.text)) for one in passages]
        windows = [
            _Window(owner, prompt_length + start, prompt_length + end, slice(start, end))
            for owner, ids in enumerate(pieces)
            if passages[owner].text and any(piece != self._pieces.unknown for piece in ids[prompt_length:])
            for start, end in pairwise(_even_cuts(len(ids) - prompt_length, self._capacity - prompt_length))
        ]

        def pool(view: View, window: _Window, states: Float32s) -> Float32s:
            if view == OWN_VIEW:
                pooled = recipe.pool(states, min(self._first_pooled, len(states) - 1))
                return pooled * np.float32(window.end - window.start)
            wanted, used = view.positions(len(pieces[window.owner]) - prompt_length), window.used
            own = states[len(self._opening) + prompt_length :][: used.stop - used.start]
            return own[max(wanted.start - used.start, 0) : max(wanted.stop - used.start, 0)].sum(axis=0)

        def pool_each(window: _Window, layers: Sequence[Float32s]) -> list[Float32s]:
            return [pool(view, window, states) for view, states in zip(views, layers, strict=True)]

        numbers = [self.n_layers if view.layer is None else view.layer for view in views]
        sums: dict[int, list[Any]] = defaultdict(lambda: [0] * len(views))
        for window, pooled in self._run(numbers, pieces, windows, pool_each, prompt_length):
            sums[window.owner] = list(map(add, sums[window.owner], pooled))
        widths = (self.text_width if view == OWN_VIEW else self.token_width for view in views)
        by_view = [np.zeros((len(passages), width), np.float32) for width in widths]
        for owner, totals in sums.items():
            # Only the layers need the mean. Without them, a division would only add rounding.
            length = np.float32(len(pieces[owner]) - prompt_length if recipe.layers else 1)
            for view, vectors, total in zip(views, by_view, totals, strict=True):
                vectors[owner] = recipe.finish(total / length) if view == OWN_VIEW else total
        return by_view

    def embed_tokens(self, sentences: Sequence[Sequence[str]]) -> list[Float32s]:
        pieces, owners = [], []
        for tokens in sentences:
            with delay_forks():
                ids, own = self._pieces.of_words(list(map(self._apply_case, tokens)))
            pieces.append(ids)
            owners.append(own)
        windows = [
            window for at, ids in enumerate(pieces) for window in _sliding(at, len(ids), self._capacity)
        ]

        def sum_by_token(window: _Window, layers: Sequence[Float32s]) -> tuple[Ids, Float32s]:
            states, shift = sum(layers[1:], layers[0]) / len(layers), len(self._opening) - window.start
            used = states[window.used.start + shift : window.used.stop + shift]
            tokens, firsts = np.unique(owners[window.owner][window.used], return_index=True)
            return tokens, np.add.reduceat(used, firsts)

        vectors = [np.zeros((len(tokens), self.token_width), np.float32) for tokens in sentences]
        for window, (tokens, sums) in self._run(
            middle_layer_numbers(self.n_layers), pieces, windows, sum_by_token
        ):
            vectors[window.owner][tokens] += sums
        return vectors

    def _apply_case(self, text: str) -> str:
        return text.lower() if self._recipe.lowers else text

    def _run(
        self,
        layer_numbers: Sequence[int],
        pieces: list[list[int]],
        windows: list[_Window],
        reduce: Callable[[_Window, Sequence[Float32s]], Any],
        prompt_length: int = 0,
    ) -> Iterator[tuple[_Window, Any]]:
        """Yield each window with what `reduce` makes of its layers. An owner's windows keep a fixed order.

        An owner's first `prompt_length` pieces are its prompt, which is repeated in each of its windows.
        """
        by_length = defaultdict(list)
        for window in windows:
            by_length[window.end - window.start].append(window)
        batches = []
        for length, alike in sorted(by_length.items(), reverse=True):
            size = max(self._network.pieces_per_batch // (prompt_length + length + 2), 1)
            batches += [alike[first : first + size] for first in range(0, len(alike), size)]

        def run(batch: list[_Window]) -> list[tuple[_Window, Any]]:
            owned = ((pieces[one.owner], one) for one in batch)
            rows = [
                self._opening + ids[:prompt_length] + ids[one.start : one.end] + self._closing
                for ids, one in owned
            ]
            rows += rows[:1] * (-(-self._network.min_batch_pieces // len(rows[0])) - len(rows))
            with delay_forks():
                layers = self._network.layers(np.array(rows, np.int64), layer_numbers)
            if not all(np.isfinite(states).all() for states in layers):
                raise TextmaxentError("The encoder gave numbers that are not finite. Use another one.")
            return [(window, reduce(window, own)) for window, *own in zip(batch, *layers, strict=False)]

        done = 0
        with count_progress(ENCODING, len(windows)) as report:
            for results in self._network.map(run, batches):
                report(done := done + len(results))
                yield from results


def _even_cuts(length: int, capacity: int) -> list[int]:
    """Return the bounds of the fewest equal parts that each fit the capacity."""
    count = -(-length // capacity)
    return [length * part // count for part in range(count + 1)]


def _sliding(owner: int, length: int, capacity: int) -> Iterator[_Window]:
    """Yield overlapping windows that give each piece an eighth of a window of context on both sides."""
    cuts = _even_cuts(length, capacity if length <= capacity else capacity - capacity // 4) if length else []
    for first, last in pairwise(cuts):
        start = max(min((first + last - capacity) // 2, length - capacity), 0)
        yield _Window(owner, start, min(start + capacity, length), slice(first, last))
