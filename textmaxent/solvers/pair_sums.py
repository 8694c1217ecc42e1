"""One block of events' part of the sums that `iis_summed` reads, for the K pairs that have a weight.

With the masses m_ny = c_n s_n P(y|x_n), and each sum over the events that have the pair's predicate:

    slope     = Σ m_ny − observed
    moment    = Σ m_ny f#_ny                  f#_ny = s_n × the number of event n's features with label y
    curvature = Σ m_ny s_n (1 − P(y|x_n))     the diagonal of the loss's Hessian

Weights and sums are flat, with one number a pair. "All pairs" is the case in which every row is whole.
"""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.base.keys import Floats
from textmaxent.solvers.active_pairs import ActivePairs, Labels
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
    prefetch,
    store,
)
from textmaxent.solvers.pairs import as_sparse, sparse_rows
from textmaxent.solvers.problem import ByPair, Weights

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array

SLOPE, MOMENT, CURVATURE = range(3)
# The rows of `_Event.terms` that follow those three.
_PROBABILITY, _SIZE = 3, 4
# Keeps probabilities clear of denormal numbers, which are slow.
_LOWEST_SCORE = -40.0
_HIGHEST_EXPONENT = 300.0
_MASSES_AT_ONCE = 8_000_000
_PARTIAL = -2


class Events(NamedTuple):
    indptr: NDArray[np.int64]
    predicates: NDArray[np.uint32]
    labels: NDArray[np.int32]
    weights: Floats
    scales: Floats


class Pairs(NamedTuple):
    """C rows of labels, in order. A row is whole if it has all L. None is padded, since they travel."""

    row_of: NDArray[np.int32]
    """F: each predicate's row, or −1 if another that holds in the same events stands for it."""
    indptr: NDArray[np.int64]
    labels: Labels
    n_labels: int
    starts: NDArray[np.int64]
    """F: where each predicate's row starts if it is whole, and else −1 for none, or `_PARTIAL` − the row."""

    @staticmethod
    def of(row_of: NDArray[Any], pattern: "csr_array") -> "Pairs":
        pattern.sort_indices()
        labels = pattern.indices.astype(np.uint16)
        return _pairs(row_of, pattern.indptr.astype(np.int64), labels, pattern.shape[1])

    @staticmethod
    def whole(row_of: NDArray[Any], n_labels: int) -> "Pairs":
        n_rows = int(row_of.max(initial=-1)) + 1
        labels = np.tile(np.arange(n_labels, dtype=np.uint16), n_rows)
        return _pairs(row_of, np.arange(n_rows + 1) * n_labels, labels, n_labels)

    def matrix(self, values: NDArray[Any]) -> "csr_array":
        """C × L, sharing the values."""
        return sparse_rows(self.indptr, self.labels, values, self.n_labels)

    def flat(self, values: ByPair | None) -> Weights:
        """A new array, from C × L values that are 0 but for these pairs. None is 0 for all."""
        if values is None:
            return np.zeros(len(self.labels), np.float32)
        if isinstance(values, np.ndarray) and values.size == len(self.labels):
            return values.astype(np.float32, order="C").ravel()
        given, layout = (
            as_sparse(values),
            ActivePairs(self.indptr, self.labels, np.diff(self.indptr), self.n_labels),
        )
        given.eliminate_zeros()
        return layout.values_from(given.indptr, given.indices, given.data)


def _pairs(row_of: NDArray[Any], indptr: NDArray[np.int64], labels: Labels, n_labels: int) -> Pairs:
    """A whole row's last lanes run on into the next row, so the very last count as partial."""
    is_whole = (np.diff(indptr) == n_labels) & (indptr[1:] + -n_labels % WIDTH <= len(labels))
    starts = np.append(np.where(is_whole, indptr[:-1], _PARTIAL - np.arange(len(is_whole))), -1)
    return Pairs(row_of.astype(np.int32), indptr, labels, n_labels, starts[row_of])


def add_columns(events: Events, first_event: int, sums: NDArray[np.uint64]) -> None:
    """`sums` is 3 × F: over each predicate's events, the sum of a random key, of 1 and of the event's number.

    Two different columns get the same sum of keys with probability 2⁻⁶⁴.
    """
    _add_columns(events, first_event, np.random.PCG64(first_event).random_raw(len(events.labels)), sums)


@kernel()
def _add_columns(
    events: Events, first_event: int, keys: NDArray[np.uint64], sums: NDArray[np.uint64]
) -> None:
    for n, key in enumerate(keys):
        for p in events.predicates[events.indptr[n] : events.indptr[n + 1]]:
            sums[0, p] += key
            sums[1, p] += np.uint64(1)
            sums[2, p] += np.uint64(first_event + n)


class _Event(NamedTuple):
    """Room for the work on one event."""

    terms: Weights
    """5 × L, padded to whole lanes."""
    whole: NDArray[np.int64]
    """Where each of its whole rows starts."""
    partial: NDArray[np.int64]
    """Its other rows."""


@kernel()
def _room(events: Events, weights: Weights, n_labels: int) -> _Event:
    longest = 0
    for n in range(len(events.labels)):
        longest = max(longest, events.indptr[n + 1] - events.indptr[n])
    terms = np.zeros((5, -(-n_labels // WIDTH) * WIDTH), weights.dtype)
    return _Event(terms, np.empty(longest, np.int64), np.empty(longest, np.int64))


@inlined
def _predict(n: int, events: Events, pairs: Pairs, weights: Weights, event: _Event) -> tuple[float, int, int]:
    """Fill in event n's rows, P and f#. Returns −ln P(y_n|x_n), and how many rows are whole and partial.

    `weights` is 1 × K.
    """
    terms, whole, partial = event
    n_labels, width, n_whole, n_partial = pairs.n_labels, terms.shape[1], 0, 0
    for at in range(events.indptr[n], events.indptr[n + 1]):
        start = item(pairs.starts, item(events.predicates, at))
        # No branch, since a wrong guess would hold up the loads that follow.
        whole[np.uint64(n_whole)], partial[np.uint64(n_partial)] = start, _PARTIAL - start
        n_whole, n_partial = n_whole + (start >= 0), n_partial + (start <= _PARTIAL)
    for j in range(0, width, WIDTH):
        store(terms, _PROBABILITY, j, 0)
        store(terms, _SIZE, j, n_whole)
    # Four rows at a time, each read from end to end, which the processor can foresee.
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
        store(
            terms, _PROBABILITY, j, exp(larger((load(terms, _PROBABILITY, j) - top) * scale, _LOWEST_SCORE))
        )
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
def _fetch(n: int, events: Events, pairs: Pairs, weights: Weights, sums: Weights) -> None:
    """Start bringing both ends of each of event n's whole rows into the cache."""
    for at in range(events.indptr[n], events.indptr[n + 1]):
        start = max(item(pairs.starts, item(events.predicates, at)), 0)
        prefetch(weights, start)
        prefetch(weights, start + pairs.n_labels)
        prefetch(sums, start)
        prefetch(sums, start + pairs.n_labels)


@kernel()
def add_slopes(events: Events, pairs: Pairs, weights: Weights, sums: Weights) -> float:
    """These events' loss. `sums` is 3 × K, or 1 × K for the slopes alone.

    A slope's difference is summed, not its two large terms, so float32 is enough.
    """
    event, flat, loss = _room(events, weights, pairs.n_labels), weights.reshape(1, -1), 0.0
    terms, whole, partial = event
    width = terms.shape[1]
    for n in range(len(events.labels)):
        _fetch(min(n + 1, len(events.labels) - 1), events, pairs, flat, sums)
        own_loss, n_whole, n_partial = _predict(n, events, pairs, flat, event)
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


@kernel()
def add_scaled_masses(events: Events, pairs: Pairs, weights: Weights, steps: Weights, sums: Floats) -> None:
    """`sums` is 2 × K: Σ m exp(δ f#), which is the IIS equation's first term, and its derivative in δ."""
    event, flat = _room(events, weights, pairs.n_labels), weights.reshape(1, -1)
    for n in range(len(events.labels)):
        _predict(n, events, pairs, flat, event)
        _add_event_masses(n, events, pairs, event.terms, steps, sums)


@kernel()
def _add_event_masses(
    n: int, events: Events, pairs: Pairs, terms: Weights, steps: Weights, sums: Floats
) -> None:
    for p in events.predicates[events.indptr[n] : events.indptr[n + 1]]:
        row = pairs.row_of[p]
        if row >= 0:
            for at in range(pairs.indptr[row], pairs.indptr[row + 1]):
                size = np.float64(terms[_SIZE, pairs.labels[at]])
                mass = events.weights[n] * events.scales[n] * terms[_PROBABILITY, pairs.labels[at]]
                mass *= math.exp(min(steps[at] * size, _HIGHEST_EXPONENT))
                sums[0, at] += mass
                sums[1, at] += mass * size


def expected_elsewhere(
    events: Events, pairs: Pairs, weights: Weights, floors: Floats
) -> Iterator["csr_array"]:
    """C × L: Σ m for pairs that have no weight, over some of the events at a time. A sum is left out unless
    the mean of its terms is above the row's floor."""
    stride = max(_MASSES_AT_ONCE // pairs.n_labels, 1)
    for first in range(0, len(events.labels), stride):
        rest: list[Any] = [column[first : first + stride] for column in events[2:]]
        part = Events(events.indptr[first : first + stride + 1], events.predicates, *rest)
        by_row = _by_row(part, pairs)
        holders = (by_row.indptr.astype(np.int64), by_row.indices.astype(np.int64))
        yield sparse_rows(*_large_sums(holders, _masses(part, pairs, weights), pairs, floors), pairs.n_labels)


def _by_row(events: Events, pairs: Pairs) -> "csc_array":
    """Each row's events. The last column is for the predicates that have no row."""
    rows, n_rows = (
        pairs.row_of[events.predicates[events.indptr[0] : events.indptr[-1]]],
        len(pairs.indptr) - 1,
    )
    rows[rows < 0] = n_rows
    return sparse_rows(
        events.indptr - events.indptr[0], rows, np.ones(len(rows), np.bool_), n_rows + 1
    ).tocsc()


@kernel()
def _masses(events: Events, pairs: Pairs, weights: Weights) -> Weights:
    event, flat = _room(events, weights, pairs.n_labels), weights.reshape(1, -1)
    masses = np.empty((len(events.labels), event.terms.shape[1]), weights.dtype)
    for n in range(len(masses)):
        _predict(n, events, pairs, flat, event)
        for j in range(0, masses.shape[1], WIDTH):
            store(masses, n, j, load(event.terms, _PROBABILITY, j) * (events.weights[n] * events.scales[n]))
    return masses


@kernel()
def _large_sums(
    holders: tuple[NDArray[np.int64], NDArray[np.int64]], masses: Weights, pairs: Pairs, floors: Floats
) -> tuple[NDArray[np.int64], NDArray[np.int64], Weights]:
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
