"""The attributes that compare the two texts of a pair.

Each takes an expression, its operand. Let A be the set of the operand's values in the text that the rule
reads, and B the set in the other text.

    shared      holds at a token that has a value in B
    crossed     at a token with a in A − B: "a → b" for each b in B − A, if both differences are small
    overlap     |A ∩ B| / |A|, in buckets
    differing   |A − B|, in buckets
    other       B, if it is small
    similarity  the cosine of the two texts' standardised vectors, in buckets

Segments 2i and 2i + 1 are the texts of example i, so `segment ^ 1` is the other text.
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from textmaxent.base.arrays import ranges, running_total
from textmaxent.features.operands import Numbers, OperandValues, bucket_column, count_buckets
from textmaxent.features.table import Choices, Level, TokenTable, Values
from textmaxent.features.vectors import Scales


def shared(operand: OperandValues, _: int) -> Choices:
    holds = np.zeros(len(operand.table.word_ids), np.bool_)
    holds[operand.tokens[operand.is_shared[operand.members]]] = True
    return Choices.test(holds)


def crossed(operand: OperandValues, max_size: int) -> Choices:
    sizes = operand.sizes(~operand.is_shared)
    chosen = ~operand.is_shared & (np.maximum(sizes, _swap_pairs(sizes)) <= max_size)[operand.segments]
    members, names = operand.list_values(chosen)
    bounds, others = running_total(operand.sizes(chosen)).tolist(), (operand.segments[members] ^ 1).tolist()
    crossings = [
        f"{name} → {opposite}"
        for name, at in zip(names, others, strict=True)
        for opposite in names[bounds[at] : bounds[at + 1]]
    ]
    widths, first_codes = np.where(chosen, sizes[operand.segments ^ 1], 0), np.zeros(len(chosen), np.int64)
    first_codes[members] = running_total(widths[members])[:-1]
    counts = widths[operand.members]
    by_token = np.bincount(operand.tokens, counts, len(operand.table.word_ids)).astype(np.int64)
    codes = ranges(first_codes[operand.members], counts).astype(np.int32)
    return Choices(Values.of(crossings), codes, by_token)


def overlap(operand: OperandValues, n_buckets: int) -> Choices:
    sizes, in_both = operand.sizes(), operand.sizes(operand.is_shared)
    buckets = np.where(in_both > 0, in_both * n_buckets // np.maximum(sizes, 1) + 1, 0)
    return bucket_column(overlap_names(n_buckets), buckets, sizes > 0)


def differing(operand: OperandValues, _: int) -> Choices:
    return count_buckets(operand.sizes(~operand.is_shared))


def other(operand: OperandValues, max_size: int) -> Choices:
    chosen = (operand.sizes() <= max_size)[operand.segments]
    sizes = operand.sizes(chosen)
    codes = ranges(_swap_pairs(running_total(sizes)[:-1]), _swap_pairs(sizes)).astype(np.int32)
    return Choices(Values.of(operand.list_values(chosen)[1]), codes, _swap_pairs(sizes))


def similarity(scales: Scales, table: TokenTable, bucket_counts: Sequence[int]) -> list[Choices]:
    """Return a column for each number of buckets.

    The vectors are standardised first, so that unrelated texts have a cosine near 0 with any encoder.
    """
    scores = scales.standardised(table.vectors[Level.TEXT]).astype(np.float64)
    lengths = np.repeat(np.linalg.norm(scores, axis=1).reshape(-1, 2).prod(axis=1), 2)
    cosines = np.repeat((scores[::2] * scores[1::2]).sum(axis=1), 2) / np.where(lengths > 0, lengths, 1)
    return [
        bucket_column(_cosine_names(n), np.clip(np.floor(cosines * n) + 1, 0, n), lengths > 0)
        for n in bucket_counts
    ]


@cache
def overlap_names(n_buckets: int) -> list[str]:
    bounds = (f"{100 * step / n_buckets:.3g}" for step in range(n_buckets + 1))
    return ["none", *(f"{low}-{high}%" for low, high in pairwise(bounds)), "all"]


@cache
def _cosine_names(n_buckets: int) -> list[str]:
    bounds = (f"{step / n_buckets:.3g}" for step in range(n_buckets + 1))
    return ["below 0", *(f"{low}-{high}" for low, high in pairwise(bounds))]


def _swap_pairs(by_segment: Numbers) -> Numbers:
    """Return, for each segment, the entry for the other text of its pair."""
    return by_segment.reshape(-1, 2)[:, ::-1].ravel()
