"""Shares the encoder's part of a decision among the words, by taking each word out in turn (occlusion).

    loss_i = lead(all the words) − lead(all but word i)
    share_i = a · loss_i where that is positive, and loss_i / a where it is not

The lead is what the encoder's predicates add to the label's score, minus what they add to the runner-up's.
a is chosen so that the shares sum to it. Only the vectors change: if an entry joins a vector with a word,
that word stays.

Encoding a long text again for each word would be slow. So its phrases are encoded separately, and the text
without one phrase is approximated by the sum of the other phrases' vectors.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from textmaxent.base.arrays import Floats
from textmaxent.encoders.encoder import Encoder, Passage, Vectors, View, unit_vectors
from textmaxent.features.extractor import TableMaker
from textmaxent.features.table import Level, TokenTable
from textmaxent.features.tokens import text_views
from textmaxent.text.tokeniser import find_tokens

Lead = Callable[[TokenTable], float]
_Cases = Iterator[tuple[slice, Sequence[Vectors]]]
"""A case has the tokens to take out, and each view's vectors without them. The first takes out none."""

# A longer text is taken out phrase by phrase.
_MAX_SINGLE_WORDS = 40
_PHRASE_TOKENS = 8
_MAX_PHRASES = 50
# For a tagger, this many tokens are taken out on each side of the one that is explained.
_NEIGHBOURS = 4
# And this many are encoded on each side of it.
_CONTEXT = 40


def token_losses(
    maker: TableMaker, table: TokenTable, texts: list[Any], token: int | None, lead: Lead
) -> Floats:
    """Return the fall in `lead` when each token is taken out.

    The `table` holds one example, and `texts` are its texts as given. `token` is the one that a tagger tags.
    """
    assert maker.source is not None
    encoder, losses = maker.source.open(), np.zeros(len(table.word_ids))
    views = text_views(table.vectors)
    for segment, (start, end) in enumerate(pairwise(table.starts.tolist())):
        tokens, found = table.tokens(start, end), list[tuple[slice, float]]()
        if views:
            cases = _text_cases(encoder, maker.passage(texts[segment], tokens), list(views.values()))
            found += _losses(table, list(views), slice(segment, segment + 1), cases, lead)
        if Level.TOKEN in table.vectors:
            if token is None:
                rows = slice(start, end)
                cases = _token_cases(table.vectors[Level.TOKEN][rows])
            else:
                rows = slice(max(token - _CONTEXT, 0), token + _CONTEXT + 1)
                cases = _context_cases(encoder, tokens, rows, token)
            found += _losses(table, [Level.TOKEN], rows, cases, lead)
        for taken, loss in found:
            losses[start:end][taken] += loss / (taken.stop - taken.start)
    return losses


def _losses(
    table: TokenTable, keys: Sequence[Level | View], rows: slice, cases: _Cases, lead: Lead
) -> Iterator[tuple[slice, float]]:
    """Put each case's vectors in these rows of the table, and yield its tokens with the fall in `lead`."""

    def lead_with(by_key: Sequence[Vectors]) -> float:
        changed = {key: vectors.copy() for key, vectors in table.vectors.items()}
        for key, vectors in zip(keys, by_key, strict=True):
            changed[key][rows] = vectors
        return lead(replace(table, vectors=changed))

    whole = lead_with(next(cases)[1])
    return ((taken, whole - lead_with(vectors)) for taken, vectors in cases)


def _runs(n_tokens: int) -> list[slice]:
    """Return the words to take out or, for a long text, the phrases."""
    size = 1 if n_tokens <= _MAX_SINGLE_WORDS else max(_PHRASE_TOKENS, math.ceil(n_tokens / _MAX_PHRASES))
    return [slice(first, min(first + size, n_tokens)) for first in range(0, n_tokens, size)]


def _text_cases(encoder: Encoder, passage: Passage, views: list[View]) -> _Cases:
    """The cases for a vector of the whole text."""
    text, tokens = passage.text, list(passage.tokens)
    runs, spans = _runs(len(tokens)), find_tokens(text, tokens)
    cuts = [(spans[run.start][0], spans[run.stop - 1][1], run) for run in runs]
    if len(runs) == len(tokens):
        rests = [
            Passage(" ".join((text[:start] + text[end:]).split()), tokens[: run.start] + tokens[run.stop :])
            for start, end, run in cuts
        ]
        by_view = encoder.view_vectors([passage, *rests], views)
    else:
        parts = [Passage(text[start:end], tokens[run]) for start, end, run in cuts]
        by_view = []
        for phrases in encoder.view_vectors(parts, views):
            whole = phrases.sum(axis=0, dtype=np.float32)
            by_view.append(unit_vectors(np.vstack([whole, whole - phrases])))
    return zip([slice(0), *runs], zip(*by_view, strict=True), strict=True)


def _token_cases(vectors: Vectors) -> _Cases:
    """The cases for a classifier that reads token vectors. Taking a token out sets its vector to 0."""
    for run in [slice(0), *_runs(len(vectors))]:
        rest = vectors.copy()
        rest[run] = 0
        yield run, [rest]


def _context_cases(encoder: Encoder, sentence: list[str], rows: slice, token: int) -> _Cases:
    """The cases for a tagger. The context is encoded again without each neighbour of the token."""
    tokens, own = sentence[rows], token - rows.start
    places = range(max(own - _NEIGHBOURS, 0), min(own + _NEIGHBOURS + 1, len(tokens)))
    vectors = encoder.token_vectors([tokens, *(tokens[:at] + tokens[at + 1 :] for at in places)])
    yield slice(0), [vectors[: len(tokens)]]
    for at, rest in zip(places, np.split(vectors[len(tokens) :], len(places)), strict=True):
        yield slice(rows.start + at, rows.start + at + 1), [np.insert(rest, at, 0, axis=0)]


def summing_to(lead: float, losses: Floats) -> Floats:
    """Scale the losses so that they sum to `lead`. If none has its sign, shift them all equally."""
    if lead < 0:
        return -summing_to(-lead, -losses)
    gains, against = losses[losses > 0].sum(), -losses[losses < 0].sum()
    if not gains:
        return losses + (lead + against) / max(len(losses), 1)
    factor = (lead + math.sqrt(lead**2 + 4 * gains * against)) / (2 * gains)
    return np.where(losses > 0, losses * factor, losses / (factor or 1))
