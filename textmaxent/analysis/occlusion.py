"""Which words caused the encoder's share of a decision: what it loses when each is taken out.

    loss_i = lead(all the words) − lead(all but word i)
    share_i = a · loss_i where that is positive, and loss_i / a where it is not

a is chosen so that the shares sum to the lead. Only the vectors change: words that an entry joins to them
stay as they are. A long text is not encoded again for each word. Its phrases are encoded apart, and the sum
of the others stands for the text without one.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from textmaxent.base.keys import Floats
from textmaxent.encoders.encoder import Encoder, Passage, Vectors, unit_vectors
from textmaxent.features.table import Level, TableMaker, TokenTable
from textmaxent.text.tokeniser import find_tokens

Lead = Callable[[TokenTable], float]
_Loss = tuple[slice, float]

_MOST_TAKEN_OUT = 40
_PHRASE_TOKENS = 8
_MOST_PHRASES = 50
# A tagger's decision is put down to its own token and so many on each side, in a context of so many.
_NEIGHBOURS, _CONTEXT = 4, 40


def token_losses(
    maker: TableMaker, table: TokenTable, texts: list[Any], token: int | None, lead: Lead
) -> Floats:
    """One for each token of a table of one example. `token` is a tagger's, and `texts` are as given."""
    assert maker.source is not None
    encoder, losses = maker.source.open(), np.zeros(len(table.word_ids))
    for level in table.vectors:
        for segment, (start, end) in enumerate(pairwise(table.starts.tolist())):
            tokens = table.tokens(start, end)
            if level == Level.TEXT:
                rows, cases = (
                    slice(segment, segment + 1),
                    _texts(encoder, maker.passage(texts[segment], tokens)),
                )
                found = _losses(table, level, rows, cases, lead)
            elif token is None:
                found = _losses(
                    table, level, slice(start, end), _silenced(table.vectors[level][start:end]), lead
                )
            else:
                rows = slice(max(token - _CONTEXT, 0), token + _CONTEXT + 1)
                found = _losses(table, level, rows, _contexts(encoder, tokens, rows, token), lead)
            for taken, loss in found:
                losses[start:end][taken] += loss / (taken.stop - taken.start)
    return losses


def _losses(
    table: TokenTable, level: Level, rows: slice, cases: Iterator[tuple[slice, Vectors]], lead: Lead
) -> Iterator[_Loss]:
    """Each case has the tokens that were taken out, and new vectors for the rows. The first takes none."""

    def lead_with(vectors: Vectors) -> float:
        changed = table.vectors[level].copy()
        changed[rows] = vectors
        return lead(replace(table, vectors={**table.vectors, level: changed}))

    whole = lead_with(next(cases)[1])
    return ((taken, whole - lead_with(vectors)) for taken, vectors in cases)


def _runs(n_tokens: int) -> list[slice]:
    size = 1 if n_tokens <= _MOST_TAKEN_OUT else max(_PHRASE_TOKENS, math.ceil(n_tokens / _MOST_PHRASES))
    return [slice(first, min(first + size, n_tokens)) for first in range(0, n_tokens, size)]


def _texts(encoder: Encoder, passage: Passage) -> Iterator[tuple[slice, Vectors]]:
    text, tokens = passage.text, list(passage.tokens)
    runs, spans = _runs(len(tokens)), find_tokens(text, tokens)
    cuts = [(spans[run.start][0], spans[run.stop - 1][1], run) for run in runs]
    if len(runs) == len(tokens):
        rests = [
            Passage(" ".join((text[:start] + text[end:]).split()), tokens[: run.start] + tokens[run.stop :])
            for start, end, run in cuts
        ]
        vectors = encoder.text_vectors([passage, *rests])
    else:
        phrases = encoder.text_vectors([Passage(text[start:end], tokens[run]) for start, end, run in cuts])
        whole = phrases.sum(axis=0, dtype=np.float32)
        vectors = unit_vectors(np.vstack([whole, whole - phrases]))
    return zip([slice(0), *runs], vectors[:, None], strict=True)


def _silenced(vectors: Vectors) -> Iterator[tuple[slice, Vectors]]:
    """A classifier that reads each token's vector loses it."""
    for run in [slice(0), *_runs(len(vectors))]:
        rest = vectors.copy()
        rest[run] = 0
        yield run, rest


def _contexts(
    encoder: Encoder, sentence: list[str], rows: slice, token: int
) -> Iterator[tuple[slice, Vectors]]:
    tokens, own = sentence[rows], token - rows.start
    places = range(max(own - _NEIGHBOURS, 0), min(own + _NEIGHBOURS + 1, len(tokens)))
    vectors = encoder.token_vectors([tokens, *(tokens[:at] + tokens[at + 1 :] for at in places)])
    yield slice(0), vectors[: len(tokens)]
    for at, rest in zip(places, np.split(vectors[len(tokens) :], len(places)), strict=True):
        yield slice(rows.start + at, rows.start + at + 1), np.insert(rest, at, 0, axis=0)


def summing_to(lead: float, losses: Floats) -> Floats:
    """If no word's loss has the lead's sign, they all caused it alike."""
    if lead < 0:
        return -summing_to(-lead, -losses)
    gains, against = losses[losses > 0].sum(), -losses[losses < 0].sum()
    if not gains:
        return losses + (lead + against) / max(len(losses), 1)
    factor = (lead + math.sqrt(lead**2 + 4 * gains * against)) / (2 * gains)
    return np.where(losses > 0, losses * factor, losses / (factor or 1))
