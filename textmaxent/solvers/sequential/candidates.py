"""The pass of sparse `iis` over all the labels. It gives the exact loss, and each event's candidates.

An event's wrong labels are summarised by at most K *candidates*. A label with P(y|x_n) ≥ ε is a candidate
with its own probability. The rest of the probability is shared equally among a few labels, which are drawn in
proportion to it. If Q is the candidates' distribution, a pair's expected count is exactly

    Σ_n c_n s_n x_np Q(y|x_n) + correction_py        correction_py = Σ_n c_n s_n x_np (P − Q)(y|x_n)

The candidates and their *margins*, ln(Q(y|x_n) / P(y_n|x_n)), are N × K, in the order of `position`. There is
one correction for each active pair. P is held for only one block of events at a time.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats, running_total
from textmaxent.base.jit import inlined, kernel
from textmaxent.base.lanes import (
    WIDTH,
    Lanes,
    Padded,
    add_to,
    aligned_zeros,
    exp,
    filled,
    four_items,
    item,
    larger,
    largest,
    load,
    smaller,
    store,
    total,
    whole_lanes,
)
from textmaxent.base.machine import map_threads, thread_count
from textmaxent.base.sparse import CsrArrays
from textmaxent.solvers.active_pairs import ActivePairs, Labels, SparseRows, Values, zeros
from textmaxent.solvers.sequential.merged import (
    LABEL,
    MIN_SCORE,
    SCALE,
    WEIGHTED_SCALE,
    MergedProblem,
    over_events,
)

MAX_CANDIDATES = 32
_LAST_LABEL = 2**16 - 1
# ε. It is raised for an event that would otherwise have too many candidates.
_MIN_PROBABILITY = 0.004
_SCORES_PER_BLOCK = 1_000_000
_NO_MARGIN = -1e4
_Count = Any
"""An integer. Kernels start some as `np.int64`, because Numba compiles a callee again for a literal."""


class Candidates(NamedTuple):
    sizes: NDArray[np.int32]
    """N: each event's number of candidates, rounded up to whole lanes."""
    labels: Labels
    margins: Values
    corrections: Values


@inlined
def position(candidates: Candidates, n: int, k: int) -> int:
    """Return the flat position of event n's candidate k.

    The first eight of all the events come first, so that events with few candidates lie close together.
    """
    return (k // WIDTH * len(candidates.sizes) + n) * WIDTH + k % WIDTH


@inlined
def find_odds(candidates: Candidates, n: int, odds: Values) -> Lanes:
    """Fill in the odds of an event's candidates against its gold label, and return their sum."""
    summed = filled(odds, 0)
    for k in range(0, item(candidates.sizes, n), WIDTH):
        margins = load(candidates.margins, 0, position(candidates, n, k))
        lanes = exp(smaller(larger(margins, MIN_SCORE), -MIN_SCORE))
        store(odds, 0, k, lanes)
        summed += lanes
    return total(summed)


def candidate_masses(events: Padded, candidates: Candidates) -> SparseRows:
    """Return each event's candidates as a sparse row, with the values c_n s_n Q(y|x_n)."""
    indptr = running_total(candidates.sizes)
    rows = indptr, np.empty(indptr[-1], np.uint16), np.empty(indptr[-1], np.float32)
    _fill_masses(events, candidates, zeros(MAX_CANDIDATES), rows)
    return rows


@kernel()
def _fill_masses(events: Padded, candidates: Candidates, odds: Values, rows: SparseRows) -> None:
    indptr, labels, masses = rows
    for n in range(len(events)):
        gold_mass = events[n, WEIGHTED_SCALE] / (1 + find_odds(candidates, n, odds))
        for k in range(candidates.sizes[n]):
            labels[indptr[n] + k] = candidates.labels[position(candidates, n, k)]
            masses[indptr[n] + k] = odds[k] * gold_mass


def find_candidates(
    merged: MergedProblem, events: Padded, pairs: ActivePairs, weights: Values
) -> tuple[float, Candidates]:
    """Return the loss, and the candidates with their corrections."""
    n_events, width, by_row = len(events), whole_lanes(pairs.n_labels), merged.columns.by_row.arrays()
    found = Candidates(
        np.empty(n_events, np.int32),
        np.zeros(n_events * MAX_CANDIDATES, np.uint16),
        zeros(n_events * MAX_CANDIDATES),
        zeros(len(weights)),
    )
    # Every pass makes the same draws, so that the candidates change only as the probabilities do.
    draws, losses = np.random.default_rng(0).random(n_events), np.empty(n_events)
    block = aligned_zeros(min(_SCORES_PER_BLOCK // width + 1, n_events), width, np.float32)

    by_column = merged.columns.by_column.arrays()
    parts = thread_count() if n_events > len(block) else 1
    cursors = [by_column[0][part:-1:parts].copy() for part in range(parts)]

    def pass_over(first: int, count: int) -> None:
        cost = int(by_row[0][first + count] - by_row[0][first]) * width

        def score(begin: int, end: int) -> None:
            starts = np.empty(len(pairs.sizes), np.int64)
            _choose(first, begin, end, by_row, events, pairs, weights, draws, starts, block, found, losses)

        def correct(part: int) -> None:
            starts = np.empty(count, np.int64)
            _correct(first, part, parts, by_column, pairs, block, cursors[part], starts, found.corrections)

        over_events(score, count, cost)
        # Each column belongs to one thread, so the order of its sum never changes.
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
    whole_rows: NDArray[np.int64],
    block: Padded,
    found: Candidates,
    losses: Floats,
) -> None:
    """Find the losses and candidates of some rows. Row r is event first + r, and ends as c s (P − Q)."""
    (indptr, columns), width = by_row, block.shape[1]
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
            store(block, row, j, exp(larger((load(block, row, j) - top) * scale, MIN_SCORE)))
        gold_share, block[row, label], block[row, pairs.n_labels :] = np.float64(block[row, label]), 0, 0
        wrong_share = _sum_of(block, row)
        losses[n] = deficit + math.log(gold_share + wrong_share)
        threshold = max(_MIN_PROBABILITY * (gold_share + wrong_share), wrong_share / (MAX_CANDIDATES - 1.01))
        _draw(n, row, threshold, deficit, draws[n], pairs.n_labels, block, found)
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
    """Write the sum of the columns' weights to block[row]. `whole_rows` is scratch space."""
    scores, n_whole = block[row], np.int64(0)
    for j in range(0, len(scores), WIDTH):
        store(block, row, j, 0)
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
    source: Padded, starts: NDArray[np.int64], count: _Count, width: int, out: Padded, at: int
) -> None:
    """Add `count` rows of `source`, which begin at `starts`, to `out`. Both arrays are read as flat."""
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
    threshold: float,
    deficit: float,
    draw: float,
    n_labels: int,
    block: Padded,
    found: Candidates,
) -> None:
    """Choose event n's candidates, and subtract their shares from block[row].

    The row has the wrong labels' unnormalised probabilities. That of the gold label is exp(−deficit).
    """
    size = _take_likely(n, row, threshold, deficit, np.int64(0), np.int64(MAX_CANDIDATES), block, found)
    rest = _sum_of(block, row)
    needed = size + int(rest / threshold) + 1 if rest < np.inf else MAX_CANDIDATES
    stop = found.sizes[n] = min((needed + WIDTH - 1) // WIDTH * WIDTH, MAX_CANDIDATES)
    # A label that is certain to be drawn is also taken with its own probability.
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
    # The padding has several labels, because additions to one label's sums must wait for each other.
    for k in range(size, stop):
        _put(found, n, k, min(n_labels + k % WIDTH, _LAST_LABEL), _NO_MARGIN)


@inlined
def _take_likely(
    n: int,
    row: int,
    threshold: float,
    deficit: float,
    size: _Count,
    stop: _Count,
    block: Padded,
    found: Candidates,
) -> _Count:
    """Add the labels above `threshold` to the `size` candidates. Return their number, under `stop`."""
    for j in range(0, block.shape[1], WIDTH):
        if largest(load(block, row, j)) > threshold:
            for y in range(j, j + WIDTH):
                if block[row, y] > threshold and size < stop - 1:
                    _put(found, n, size, y, math.log(block[row, y]) + deficit)
                    block[row, y] = 0
                    size += 1
    return size


@inlined
def _put(found: Candidates, n: int, k: int, label: int, margin: float) -> None:
    found.labels[position(found, n, k)], found.margins[position(found, n, k)] = label, margin


@kernel()
def _correct(
    first: int,
    part: int,
    parts: int,
    by_column: CsrArrays,
    pairs: ActivePairs,
    block: Padded,
    cursors: NDArray[np.int64],
    starts: NDArray[np.int64],
    corrections: Values,
) -> None:
    """Add a block's P − Q to the corrections of the columns part, part + parts, and so on.

    A column's cursor is at the first of its events that is not yet added. `starts` is scratch space.
    """
    (indptr, members), width, count = by_column, block.shape[1], len(starts)
    for c, cursor in enumerate(cursors):
        p, n_rows = part + c * parts, np.int64(0)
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
