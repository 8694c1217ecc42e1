"""The one pass of a sparse problem over all labels. It gives the exact loss, and each event's candidates.

An event's wrong labels are summed up by at most K candidates. Those with P(y|x_n) ≥ ε stand for themselves.
The rest of the probability is shared equally by a few labels that are drawn in proportion to it. Calling the
candidates' distribution Q, a column's expected count is exactly

    Σ_n c_n s_n x_np Q(y|x_n) + correction_py        correction_py = Σ_n c_n s_n x_np (P − Q)(y|x_n)

Candidates and their margins, ln(Q(y|x_n) / P(y_n|x_n)), are N × K, in the order of `place`. Corrections
are one an active pair. P is held for a block of events at a time.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.base.keys import Floats
from textmaxent.base.machine import map_threads, thread_count
from textmaxent.solvers.active_pairs import ActivePairs, Labels, Values, zeros
from textmaxent.solvers.lanes import (
    WIDTH,
    add_to,
    exp,
    filled,
    four_items,
    inlined,
    item,
    larger,
    largest,
    load,
    store,
    total,
)
from textmaxent.solvers.merged import (
    LABEL,
    LOWEST_SCORE,
    SCALE,
    WEIGHTED_SCALE,
    MergedProblem,
    Padded,
    aligned_zeros,
    over_events,
    whole_lanes,
)
from textmaxent.solvers.problem import CsrArrays

MOST_CANDIDATES = 32
_LAST_LABEL = 2**16 - 1
# ε is this or, if that would give too many candidates, a share of the wrong labels' probability.
_LEAST_PROBABILITY = 0.004
_SCORES_A_BLOCK = 1_000_000
_NO_MARGIN = -1e4


class Candidates(NamedTuple):
    sizes: NDArray[np.int32]
    """N, in whole lanes."""
    labels: Labels
    margins: Values
    corrections: Values


@inlined
def place(candidates: Candidates, n: int, k: int) -> int:
    """All events' first lanes come first, so that those with few candidates lie close together."""
    return (k // WIDTH * len(candidates.sizes) + n) * WIDTH + k % WIDTH


def find_candidates(
    merged: MergedProblem, events: Padded, pairs: ActivePairs, weights: Values
) -> tuple[float, Candidates]:
    """With the loss."""
    n_events, width, by_row = len(events), whole_lanes(pairs.n_labels), merged.columns.by_row.arrays()
    found = Candidates(
        np.empty(n_events, np.int32),
        np.zeros(n_events * MOST_CANDIDATES, np.uint16),
        zeros(n_events * MOST_CANDIDATES),
        zeros(len(weights)),
    )
    # The same draws in every pass, so that candidates change only as probabilities do.
    draws, losses = np.random.default_rng(0).random(n_events), np.empty(n_events)
    block = aligned_zeros(min(_SCORES_A_BLOCK // width + 1, n_events), width, np.float32)

    by_column = merged.columns.by_column.arrays()
    parts = thread_count() if n_events > len(block) else 1
    cursors = [by_column[0][part:-1:parts].copy() for part in range(parts)]

    def pass_over(first: int, count: int) -> None:
        cost = int(by_row[0][first + count] - by_row[0][first]) * width

        def score(begin: int, end: int) -> None:
            _choose(first, begin, end, by_row, events, pairs, weights, draws, block, found, losses)

        def correct(part: int) -> None:
            _correct(first, count, part, parts, by_column, pairs, block, cursors[part], found.corrections)

        over_events(score, count, cost)
        # Each column is one thread's, so the order of its sum never changes.
        map_threads(correct, range(parts))

    for first in range(0, n_events, len(block)):
        pass_over(first, min(len(block), n_events - first))
    return float((losses * merged.event_weights).sum()), found


@kernel()
def _choose(
    first: int,
    begin: int,
    end: int,
    by_row: CsrArrays,
    events: Padded,
    pairs: ActivePairs,
    weights: Values,
    draws: Floats,
    block: Padded,
    found: Candidates,
    losses: Floats,
) -> None:
    """Row r of the block is event first + r, and is left holding c s (P − Q)."""
    (indptr, columns), width = by_row, block.shape[1]
    whole_rows = np.empty(len(pairs.sizes), np.int64)
    for row in range(begin, end):
        n, label = first + row, int(events[first + row, LABEL])
        _add_weights(columns[indptr[n] : indptr[n + 1]], pairs, weights, whole_rows, block, row)
        block[row, pairs.n_labels :] = -np.inf
        highest, scale = filled(block, -np.inf), events[n, SCALE]
        for j in range(0, width, WIDTH):
            highest = larger(highest, load(block, row, j))
        top = largest(highest)
        deficit = np.float64(top - block[row, label]) * scale
        for j in range(0, width, WIDTH):
            store(block, row, j, exp(larger((load(block, row, j) - top) * scale, LOWEST_SCORE)))
        gold_share, block[row, label], block[row, pairs.n_labels :] = np.float64(block[row, label]), 0, 0
        wrong_share = _sum_of(block, row)
        losses[n] = deficit + math.log(gold_share + wrong_share)
        least = max(_LEAST_PROBABILITY * (gold_share + wrong_share), wrong_share / (MOST_CANDIDATES - 1.01))
        _draw(n, row, least, deficit, draws[n], pairs.n_labels, block, found)
        factor = events[n, WEIGHTED_SCALE] / (gold_share + wrong_share)
        for j in range(0, width, WIDTH):
            store(block, row, j, load(block, row, j) * factor)


@inlined
def _add_weights(
    columns: NDArray[np.uint32],
    pairs: ActivePairs,
    weights: Values,
    whole_rows: NDArray[np.int64],
    block: Padded,
    row: int,
) -> None:
    scores, n_whole = block[row], 0
    scores[:] = 0
    for p in columns:
        if pairs.sizes[p] == pairs.n_labels:
            whole_rows[n_whole] = pairs.bounds[p]
            n_whole += 1
        else:
            for at in range(np.uint64(pairs.bounds[p]), np.uint64(pairs.bounds[p] + pairs.sizes[p])):
                scores[pairs.labels[at]] += weights[at]
    _add_rows(weights, whole_rows, n_whole, block.shape[1], block, row * block.shape[1])


@inlined
def _add_rows(
    source: Padded, starts: NDArray[np.int64], count: int, width: int, out: Padded, at: int
) -> None:
    """Both arrays are read as flat ones."""
    fours = count - count % 4
    for k in range(0, fours, 4):
        a, b, c, d = four_items(starts, k)
        for j in range(0, width, WIDTH):
            lanes = load(source, 0, a + j) + load(source, 0, b + j)
            add_to(out, 0, at + j, lanes + load(source, 0, c + j) + load(source, 0, d + j))
    for k in range(fours, count):
        for j in range(0, width, WIDTH):
            add_to(out, 0, at + j, load(source, 0, item(starts, k) + j))


@inlined
def _sum_of(block: Padded, row: int) -> float:
    summed = filled(block, 0)
    for j in range(0, block.shape[1], WIDTH):
        summed += load(block, row, j)
    return np.float64(total(summed))


@inlined
def _draw(
    n: int,
    row: int,
    least: float,
    deficit: float,
    draw: float,
    n_labels: int,
    block: Padded,
    found: Candidates,
) -> None:
    """The row has the wrong labels' shares, less the candidates' once it ends. The gold's is e^−deficit."""
    size = _take_likely(n, row, least, deficit, 0, MOST_CANDIDATES, block, found)
    rest = _sum_of(block, row)
    needed = size + int(rest / least) + 1 if rest < np.inf else MOST_CANDIDATES
    stop = found.sizes[n] = min((needed + WIDTH - 1) // WIDTH * WIDTH, MOST_CANDIDATES)
    # A label that is sure to be drawn stands for itself too.
    size = _take_likely(n, row, rest / (stop - size), deficit, size, stop, block, found)
    # Systematic sampling: a label is drawn each time that the running total passes a mark.
    each = _sum_of(block, row) / (stop - size)
    to_mark = draw * each
    for j in range(0, block.shape[1], WIDTH):
        ahead = total(load(block, row, j))
        if ahead <= to_mark:
            to_mark -= ahead
            continue
        for y in range(j, j + WIDTH):
            to_mark -= block[row, y]
            if to_mark < 0 and size < stop:
                share = math.ceil(-to_mark / each) * each
                _put(found, n, size, y, math.log(share) + deficit)
                block[row, y] -= share
                to_mark, size = to_mark + share, size + 1
    # The padding's labels differ, since sums for one label must wait for each other.
    for k in range(size, stop):
        _put(found, n, k, min(n_labels + k % WIDTH, _LAST_LABEL), _NO_MARGIN)


@inlined
def _take_likely(
    n: int, row: int, least: float, deficit: float, size: int, stop: int, block: Padded, found: Candidates
) -> int:
    """One place is always left for the rest."""
    for j in range(0, block.shape[1], WIDTH):
        if largest(load(block, row, j)) > least:
            for y in range(j, j + WIDTH):
                if block[row, y] > least and size < stop - 1:
                    _put(found, n, size, y, math.log(block[row, y]) + deficit)
                    block[row, y] = 0
                    size += 1
    return size


@inlined
def _put(found: Candidates, n: int, k: int, label: int, margin: float) -> None:
    found.labels[place(found, n, k)], found.margins[place(found, n, k)] = label, margin


@kernel()
def _correct(
    first: int,
    count: int,
    part: int,
    parts: int,
    by_column: CsrArrays,
    pairs: ActivePairs,
    block: Padded,
    cursors: NDArray[np.int64],
    corrections: Values,
) -> None:
    """For one column in every `parts`. Its cursor is at the first of its events that is not yet added."""
    (indptr, members), width, starts = by_column, block.shape[1], np.empty(count, np.int64)
    for c, cursor in enumerate(cursors):
        p, n_rows = part + c * parts, 0
        while cursor + n_rows < indptr[p + 1] and members[cursor + n_rows] < first + count:
            starts[n_rows] = (members[cursor + n_rows] - first) * width
            n_rows += 1
        cursors[c], start = cursor + n_rows, pairs.bounds[p]
        if pairs.sizes[p] == pairs.n_labels:
            _add_rows(block, starts, n_rows, width, corrections, start)
        else:
            for k in range(n_rows):
                errors = block[starts[k] // width]
                for at in range(np.uint64(start), np.uint64(start + pairs.sizes[p])):
                    corrections[at] += errors[pairs.labels[at]]
