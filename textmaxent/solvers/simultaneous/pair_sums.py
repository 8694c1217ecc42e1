"""The sums that streamed `iis` needs from one block of events, for the K pairs that have a weight.

With the masses m_ny = c_n s_n P(y|x_n), and each sum over the events that have the pair's predicate:

    slope     = Σ m_ny − observed
    moment    = Σ m_ny f#_ny                  f#_ny = s_n × the number of event n's features with label y
    curvature = Σ m_ny s_n (1 − P(y|x_n))     the diagonal of the loss's Hessian

Weights and sums are flat, with one number for each pair.
"""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.jit import inlined, kernel
from textmaxent.base.lanes import (
    WIDTH,
    add_to,
    aligned_zeros,
    exp,
    filled,
    four_items,
    item,
    larger,
    largest,
    load,
    prefetch,
    store,
    whole_lanes,
)
from textmaxent.base.sparse import ByPair, as_sparse, sparse_rows
from textmaxent.solvers.active_pairs import ActivePairs, Labels
from textmaxent.solvers.merging import Signatures, add_signatures
from textmaxent.solvers.problem import Weights

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array

SLOPE, MOMENT, CURVATURE = range(3)
# The rows of `_Scratch.terms` that follow those three.
_PROBABILITY, _SIZE = 3, 4
# Keeps probabilities clear of subnormal numbers, which are slow.
_MIN_SCORE = -40.0
_MAX_EXPONENT = 300.0
_MAX_MASSES = 8_000_000
_PARTIAL = -2


class Events(NamedTuple):
    """A block of events: the rows of the binary matrix, and each event's y_n, c_n and s_n."""

    indptr: NDArray[np.int64]
    predicates: NDArray[np.uint32]
    labels: NDArray[np.int32]
    weights: Floats
    scales: Floats


class Pairs(NamedTuple):
    """The pairs that have a weight, as C rows of ascending labels. A row is *whole* if it has all L.

    Unlike those of `ActivePairs`, the rows are not padded, because the weights are sent to workers in each
    pass.
    """

    row_of: NDArray[np.int32]
    """F: each predicate's row, or −1 if it is merged into another predicate."""
    indptr: NDArray[np.int64]
    labels: Labels
    n_labels: int
    starts: NDArray[np.int64]
    """F: the start of each predicate's row if it is whole, −1 if there is none, else `_PARTIAL` − row."""

    @staticmethod
    def of(row_of: NDArray[np.integer], pattern: "csr_array") -> "Pairs":
        pattern.sort_indices()
        labels = pattern.indices.astype(np.uint16)
        return _build_pairs(row_of, pattern.indptr.astype(np.int64), labels, pattern.shape[1])

    @staticmethod
    def whole(row_of: NDArray[np.integer], n_labels: int) -> "Pairs":
        n_rows = int(row_of.max(initial=-1)) + 1
        labels = np.tile(np.arange(n_labels, dtype=np.uint16), n_rows)
        return _build_pairs(row_of, np.arange(n_rows + 1) * n_labels, labels, n_labels)

    def matrix(self, values: NDArray[np.generic]) -> "csr_array":
        """Return flat values as a sparse C × L matrix that shares them."""
        return sparse_rows(self.indptr, self.labels, values, self.n_labels)

    def flat(self, values: ByPair | None) -> Weights:
        """Flatten C × L values, which must be 0 for all other pairs, into a new array. None gives zeros."""
        if values is None:
            return np.zeros(len(self.labels), np.float32)
        if isinstance(values, np.ndarray) and values.size == len(self.labels):
            return values.astype(np.float32, order="C").ravel()
        given = as_sparse(values)
        given.eliminate_zeros()
        layout = ActivePairs(self.indptr, self.labels, np.diff(self.indptr), self.n_labels)
        return layout.place_values(given.indptr, given.indices, given.data)


def _build_pairs(
    row_of: NDArray[np.integer], indptr: NDArray[np.int64], labels: Labels, n_labels: int
) -> Pairs:
    """A whole row's last lanes reach into the next row, so rows at the very end are read as partial ones."""
    is_whole = (np.diff(indptr) == n_labels) & (indptr[1:] + -n_labels % WIDTH <= len(labels))
    starts = np.append(np.where(is_whole, indptr[:-1], _PARTIAL - np.arange(len(is_whole))), -1)
    return Pairs(row_of.astype(np.int32), indptr, labels, n_labels, starts[row_of])


def add_columns(events: Events, first_event: int, signatures: Signatures) -> None:
    """Add these events, which are numbered from `first_event`, to the predicates' signatures."""
    positions = first_event + np.arange(len(events.labels))
    add_signatures((events.indptr, events.predicates), positions, first_event, signatures)


class _Scratch(NamedTuple):
    """Room for the work on one event."""

    terms: Weights
    """5 × L, padded to whole lanes."""
    whole: NDArray[np.int64]
    """Where each of its whole rows starts."""
    partial: NDArray[np.int64]
    """Its other rows."""


def _scratch(events: Events, weights: Weights, n_labels: int) -> _Scratch:
    whole, partial = np.empty((2, np.diff(events.indptr).max(initial=0)), np.int64)
    return _Scratch(aligned_zeros(_SIZE + 1, whole_lanes(n_labels), weights.dtype.type), whole, partial)


@inlined
def _predict(
    n: int, events: Events, pairs: Pairs, weights: Weights, scratch: _Scratch
) -> tuple[float, int, int]:
    """Fill in `scratch` for event n. Return −ln P(y_n|x_n), and its numbers of whole and of partial rows."""
    terms, whole, partial = scratch
    n_labels, width, n_whole, n_partial = pairs.n_labels, terms.shape[1], 0, 0
    for at in range(events.indptr[n], events.indptr[n + 1]):
        start = item(pairs.starts, item(events.predicates, at))
        # There is no branch here, because a mispredicted one would hold up the loads that follow.
        whole[np.uint64(n_whole)], partial[np.uint64(n_partial)] = start, _PARTIAL - start
        n_whole, n_partial = n_whole + (start >= 0), n_partial + (start <= _PARTIAL)
    for j in range(0, width, WIDTH):
        store(terms, _PROBABILITY, j, 0)
        store(terms, _SIZE, j, n_whole)
    # Four rows at a time, each read from end to end, so that the processor can prefetch them.
    for k in range(0, n_whole - 3, 4):
        a, b, c, d = four_items(whole, k)
        for j in range(0, width, WIDTH):
            two = load(weights, 0, a + j) + load(weights, 0, b + j)
            add_to(terms, _PROBABILITY, j, two + (load(weights, 0, c + j) + load(weights, 0, d + j)))
    for k in range(n_whole - n_whole % 4, n_whole):
        for j in range(0, width, WIDTH):
            add_to(terms, _PROBABILITY, j, load(weights, 0, item(whole, k) + j))
    for k in range(n_partial):
        for at in range(pairs.indptr[partial[k]], pairs.indptr[partial[k] + 1]):
            terms[_PROBABILITY, item(pairs.labels, at)] += item(weights, at)
            terms[_SIZE, item(pairs.labels, at)] += 1
    for y in range(n_labels, width):
        terms[_PROBABILITY, y] = terms[_PROBABILITY, 0]

    highest, scale = filled(terms, -np.inf), events.scales[n]
    for j in range(0, width, WIDTH):
        highest = larger(highest, load(terms, _PROBABILITY, j))
    top = largest(highest)
    gold_deficit = (np.float64(top) - terms[_PROBABILITY, events.labels[n]]) * scale
    for j in range(0, width, WIDTH):
        store(terms, _PROBABILITY, j, exp(larger((load(terms, _PROBABILITY, j) - top) * scale, _MIN_SCORE)))
    normaliser = 0.0
    for y in range(n_labels):
        normaliser += item(terms, _PROBABILITY * width + y)
    for y in range(n_labels, width):
        terms[_PROBABILITY, y] = 0
    for j in range(0, width, WIDTH):
        store(terms, _PROBABILITY, j, load(terms, _PROBABILITY, j) * (1 / normaliser))
        store(terms, _SIZE, j, load(terms, _SIZE, j) * scale)
    return gold_deficit + math.log(normaliser), n_whole, n_partial


@inlined
def _prefetch_rows(n: int, events: Events, pairs: Pairs, weights: Weights, sums: Weights) -> None:
    """Start bringing both ends of each of event n's whole rows into the cache."""
    for at in range(events.indptr[n], events.indptr[n + 1]):
        start = max(item(pairs.starts, item(events.predicates, at)), 0)
        prefetch(weights, start)
        prefetch(weights, start + pairs.n_labels)
        prefetch(sums, start)
        prefetch(sums, start + pairs.n_labels)


def add_slopes(events: Events, pairs: Pairs, weights: Weights, sums: Weights) -> float:
    """Add these events to `sums`, and return their loss. `sums` is 3 × K, or 1 × K for the slopes alone.

    Each event adds its expected minus its observed count, so no large terms cancel and float32 is enough.
    """
    return _add_slopes(events, pairs, weights, _scratch(events, weights, pairs.n_labels), sums)


@kernel()
def _add_slopes(events: Events, pairs: Pairs, weights: Weights, scratch: _Scratch, sums: Weights) -> float:
    terms, whole, partial = scratch
    width, loss = terms.shape[1], 0.0
    for n in range(len(events.labels)):
        _prefetch_rows(min(n + 1, len(events.labels) - 1), events, pairs, weights, sums)
        own_loss, n_whole, n_partial = _predict(n, events, pairs, weights, scratch)
        loss += events.weights[n] * own_loss
        mass = events.weights[n] * events.scales[n]
        for j in range(0, width, WIDTH):
            probabilities = load(terms, _PROBABILITY, j)
            masses = probabilities * mass
            store(terms, SLOPE, j, masses)
            store(terms, MOMENT, j, masses * load(terms, _SIZE, j))
            store(terms, CURVATURE, j, masses * events.scales[n] * larger(1 - probabilities, 0))
        terms[SLOPE, events.labels[n]] -= mass
        for kind in range(len(sums)):
            for k in range(n_whole):
                start = item(whole, k)
                for j in range(0, width, WIDTH):
                    add_to(sums, kind, start + j, load(terms, kind, j))
            for k in range(n_partial):
                for at in range(pairs.indptr[partial[k]], pairs.indptr[partial[k] + 1]):
                    sums[kind, np.uint64(at)] += item(terms, kind * width + item(pairs.labels, at))
    return loss


def add_scaled_masses(events: Events, pairs: Pairs, weights: Weights, steps: Weights, sums: Floats) -> None:
    """Add to `sums` (2 × K) the first term of the IIS equation, Σ m exp(δ f#), and its derivative in δ."""
    _add_scaled_masses(events, pairs, weights, _scratch(events, weights, pairs.n_labels), steps, sums)


@kernel()
def _add_scaled_masses(
    events: Events, pairs: Pairs, weights: Weights, scratch: _Scratch, steps: Weights, sums: Floats
) -> None:
    terms = scratch.terms
    for n in range(len(events.labels)):
        _predict(n, events, pairs, weights, scratch)
        for k in range(events.indptr[n], events.indptr[n + 1]):
            row = pairs.row_of[events.predicates[k]]
            if row < 0:
                continue
            for at in range(pairs.indptr[row], pairs.indptr[row + 1]):
                size = np.float64(terms[_SIZE, pairs.labels[at]])
                mass = events.weights[n] * events.scales[n] * terms[_PROBABILITY, pairs.labels[at]]
                mass *= math.exp(min(steps[at] * size, _MAX_EXPONENT))
                sums[0, at] += mass
                sums[1, at] += mass * size


def expected_elsewhere(
    events: Events, pairs: Pairs, weights: Weights, floors: Floats
) -> Iterator["csr_array"]:
    """Yield the expected counts (C × L) of the pairs that have no weight, for some of the events at a time.

    A count is left out unless the mean of its terms is above its row's floor.
    """
    stride, scratch = max(_MAX_MASSES // pairs.n_labels, 1), _scratch(events, weights, pairs.n_labels)
    for first in range(0, len(events.labels), stride):
        some, indptr = slice(first, first + stride), events.indptr[first : first + stride + 1]
        part = Events(
            indptr, events.predicates, events.labels[some], events.weights[some], events.scales[some]
        )
        by_row = _events_by_row(part, pairs)
        holders = (by_row.indptr.astype(np.int64), by_row.indices.astype(np.int64))
        masses = np.empty((len(part.labels), scratch.terms.shape[1]), weights.dtype)
        _fill_masses(part, pairs, weights, scratch, masses)
        counts = sparse_rows(*_large_sums(holders, masses, pairs, floors), pairs.n_labels)
        del masses  # Frees them before the next are built.
        yield counts


def _events_by_row(events: Events, pairs: Pairs) -> "csc_array":
    """Return each row's events, as columns. The last column is for the predicates that have no row."""
    rows, n_rows = (
        pairs.row_of[events.predicates[events.indptr[0] : events.indptr[-1]]],
        len(pairs.indptr) - 1,
    )
    rows[rows < 0] = n_rows
    return sparse_rows(
        events.indptr - events.indptr[0], rows, np.ones(len(rows), np.bool_), n_rows + 1
    ).tocsc()


@kernel()
def _fill_masses(events: Events, pairs: Pairs, weights: Weights, scratch: _Scratch, masses: Weights) -> None:
    for n in range(len(masses)):
        _predict(n, events, pairs, weights, scratch)
        for j in range(0, masses.shape[1], WIDTH):
            store(masses, n, j, load(scratch.terms, _PROBABILITY, j) * (events.weights[n] * events.scales[n]))


@kernel()
def _large_sums(
    holders: tuple[NDArray[np.int64], NDArray[np.int64]], masses: Weights, pairs: Pairs, floors: Floats
) -> tuple[NDArray[np.int64], NDArray[np.int64], Weights]:
    """Return the bounds, labels and values of the sums of masses that are above their floors."""
    (indptr, members), width = holders, masses.shape[1]
    sums, bounds = np.empty((1, width), masses.dtype), np.zeros(len(floors) + 1, np.int64)
    labels, values = [], []
    for row in range(len(floors)):
        count = indptr[row + 1] - indptr[row]
        if count and pairs.indptr[row + 1] - pairs.indptr[row] < pairs.n_labels:
            for j in range(0, width, WIDTH):
                store(sums, 0, j, 0)
            for k in range(indptr[row], indptr[row + 1]):
                for j in range(0, width, WIDTH):
                    store(sums, 0, j, load(sums, 0, j) + load(masses, members[k], j))
            for at in range(pairs.indptr[row], pairs.indptr[row + 1]):
                sums[0, pairs.labels[at]] = 0
            for j in range(0, width, WIDTH):
                if largest(load(sums, 0, j)) > floors[row] * count:
                    for y in range(j, j + WIDTH):
                        if sums[0, y] > floors[row] * count:
                            labels.append(y)
                            values.append(sums[0, y])
        bounds[row + 1] = len(labels)
    return bounds, np.array(labels), np.array(values)
