"""The trainer's entry point for events that are not in memory, and give only sums over themselves.

`lbfgs` and `iis-classic` run as they do in memory. `iis_summed` runs on fewer weights:

    Predicates that hold in the same events are merged, as in `merged`: F × L becomes C × L.

    A sparse problem starts from the pairs that were seen. Once J has settled, and again each time the run
    has doubled, another pair is admitted where σ² × its expected count, about the weight that it would get,
    is large enough.
"""

from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.base.keys import Floats, running_total
from textmaxent.solvers.active_pairs import LEAST_WEIGHT
from textmaxent.solvers.iis_summed import Features, PairSums, iterations
from textmaxent.solvers.merged import DAMPING_EVENTS
from textmaxent.solvers.monitor import Monitor
from textmaxent.solvers.objective import first_weights
from textmaxent.solvers.pair_sums import Pairs
from textmaxent.solvers.pairs import as_dense, as_sparse, sparse_rows
from textmaxent.solvers.problem import ByPair, Prior, Solution, Watcher, Weights, only_pairs
from textmaxent.solvers.solve import VARIANCE_LIMITS, check_limits

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SOLVERS = ("iis", "iis-classic", "lbfgs")
# A model whose J falls by more than this in so many iterations still expects nearly every pair.
_SETTLED_FALL, _SETTLING_ITERATIONS = 0.2, 4
# If memory is short, a pair must matter this many times as much.
_RAISED_BARS = (1, 2, 4, 8, 16, 64, 256)
# A whole row is read in lanes, which is several times as fast for each pair.
_SHARE_MADE_WHOLE = 0.25


class AdmittingSums(PairSums, Protocol):
    def expected_elsewhere(self, weights: Weights, floors: Floats) -> "csr_array":
        """As `pair_sums.expected_elsewhere` sums them."""


class ColumnSums(Protocol):
    def columns(self) -> NDArray[np.uint64]:
        """As `add_columns` sums them."""

    def seen(self) -> "csr_array":
        """F × L: the observed counts."""

    def over(self, pairs: Pairs) -> AdmittingSums: ...


def solve_summed(
    sums: Any,
    prior: Prior,
    n_predicates: int,
    n_labels: int,
    solver: str = "iis",
    *,
    tol: float = 1e-4,
    max_iter: int = 100,
    start: ByPair | None = None,
    watch: Watcher | None = None,
    most_pairs: int | None = None,
) -> Solution:
    """As `solve`. With `most_pairs`, the problem is sparse, and no pair is admitted beyond that many."""
    if solver not in _SOLVERS:
        raise TextmaxentError(
            f"The solver {solver!r} needs all the events in memory. These do not: {listing(_SOLVERS)}."
        )
    if prior.l1:
        raise TextmaxentError("An L1 penalty needs all the events in memory.")
    check_limits(tol, max_iter)
    monitor = Monitor(tol, max_iter, watch, penalised=prior.is_penalised)
    if solver == "iis":
        return monitor.solution(solver, _iis(sums, prior, start, monitor, most_pairs))
    prior = replace(prior, mean=as_dense(prior.mean), pairs=as_dense(prior.pairs)).masked()
    descend = import_module(f"textmaxent.solvers.{solver.replace('-', '_')}").descend
    first = first_weights(prior, as_dense(start), (n_predicates, n_labels))
    return monitor.solution(solver, descend(sums, prior, first, monitor))


def _iis(
    sums: ColumnSums, prior: Prior, start: ByPair | None, monitor: Monitor, most_pairs: int | None
) -> ByPair:
    merged = _Merged(sums, prior.masked(), most_pairs)
    known = merged.mean if start is None else merged.within_room(merged.add_up(start))
    pairs, history = merged.first_pairs(known), monitor.history
    while True:
        over_pairs, due = sums.over(pairs), max(2 * len(history), _SETTLING_ITERATIONS)
        run = iterations(over_pairs, merged.features(pairs), pairs.flat(known))
        del known
        for weights, objective, promised_fall in run:
            if promised_fall is not None:
                monitor.stall(promised_fall)
            if monitor.should_stop(objective, partial(merged.split, pairs, weights)):
                break
            is_due = merged.admits and len(history) >= due
            if is_due and objective >= (1 - _SETTLED_FALL) * history[-_SETTLING_ITERATIONS]:
                break
        del run  # Its arrays are freed before larger ones are built.
        if monitor.stop_reason is not None:
            return merged.split(pairs, weights)
        known, pairs = pairs.matrix(weights), merged.widened(pairs, over_pairs, weights)


class _Merged:
    """The problem over C merged columns. The most frequent come first, and the rare ones in the order of
    their events, so that a pass reads the weights from the cache or in order."""

    def __init__(self, sums: ColumnSums, prior: Prior, most_pairs: int | None) -> None:
        hashes, uses, places = sums.columns()
        if prior.pairs is not None:  # Only predicates with the same labels may be merged.
            hashes = hashes + _row_hashes(prior.pairs)
        _, chosen, numbers = np.unique(hashes, return_index=True, return_inverse=True)
        order = np.lexsort((places[chosen], -uses[chosen].astype(np.int64)))
        chosen, self._column_of = chosen[order], np.argsort(order)[numbers]
        self._row_of = np.full(len(hashes), -1)
        self._row_of[chosen] = np.arange(len(chosen))
        self._exists = None if prior.pairs is None else prior.pairs[chosen]
        self._uses, self._seen = uses[chosen], self._existing(as_sparse(sums.seen()[chosen]))
        self._most_pairs = most_pairs
        # As in memory, a sparse matrix of pairs says which to train, and a dense one which may be.
        self.admits = most_pairs is not None and not hasattr(prior.pairs, "nnz")

        variances = (
            np.ones(len(hashes)) if prior.variances is None else np.clip(prior.variances, *VARIANCE_LIMITS)
        )
        self._variances = np.bincount(self._column_of, variances)
        self._shares = (variances / self._variances[self._column_of]).astype(np.float32)
        self._precisions = ((prior.variances is not None) / self._variances).astype(np.float32)
        self._damping = None
        if not prior.is_penalised:
            total_weight = self._seen.sum(axis=1).max()  # Every event has the bias.
            self._damping = (DAMPING_EVENTS / total_weight / self._variances).astype(np.float32)
        self._own_mean = as_sparse(prior.mean)
        self.mean = None if prior.mean is None else self.add_up(self._own_mean)

    def add_up(self, weights: ByPair) -> ByPair:
        """C × L, from F × L."""
        n = len(self._column_of)
        members = sparse_rows(np.arange(n + 1), self._column_of, np.ones(n, np.float32), len(self._uses))
        return self._existing(members.T.tocsr() @ weights)

    def within_room(self, start: ByPair) -> ByPair:
        """A start that was trained with more room loses its unseen pairs, until they are admitted again."""
        if not self.admits or (as_sparse(start) != 0).nnz <= (self._most_pairs or 0):
            return start
        return only_pairs(as_sparse(start), self._seen != 0)

    def first_pairs(self, start: ByPair | None) -> Pairs:
        if self.admits:
            given = (as_sparse(values) != 0 for values in (start, self.mean) if values is not None)
            pattern = sum(given, self._seen != 0)
            return self._filled(pattern, self._most_pairs or 0) or Pairs.of(self._row_of, pattern)
        if self._exists is None:
            return Pairs.whole(self._row_of, self._seen.shape[1])
        return Pairs.of(self._row_of, as_sparse(self._exists) != 0)

    def features(self, pairs: Pairs) -> Features:
        mean = np.empty(0, np.float32) if self.mean is None else pairs.flat(self.mean)
        sizes = np.diff(pairs.indptr)
        damping = None if self._damping is None else np.repeat(self._damping, sizes)
        return Features(pairs, pairs.flat(self._seen), np.repeat(self._precisions, sizes), mean, damping)

    def widened(self, pairs: Pairs, sums: AdmittingSums, weights: Weights) -> Pairs:
        """With the pairs that matter now, as far as there is room."""
        assert self._most_pairs is not None
        # The floors hide up to half of the least weight, so the other half must do.
        least = LEAST_WEIGHT / 2
        sizes = self._existing(
            sums.expected_elsewhere(weights, least / self._variances / np.maximum(self._uses, 1))
        )
        sizes.data *= np.repeat(self._variances, np.diff(sizes.indptr))
        own = pairs.matrix(np.ones(len(weights), np.bool_))
        for factor in _RAISED_BARS:
            if wider := self._filled(own + (sizes > least * factor), max(self._most_pairs, len(weights))):
                pairs = wider
                break
        if factor > 1:
            self.admits = False
            warn(
                "The memory limit has no room for some pairs that matter. "
                "A higher one may give a better model."
            )
        return pairs

    def split(self, pairs: Pairs, weights: Weights) -> ByPair:
        """F × L, as a new array. A column's w − μ is shared out by variance."""
        offsets = weights if self.mean is None else weights - pairs.flat(self.mean)
        if self._most_pairs is None and self._exists is None:
            split: ByPair = offsets.reshape(-1, pairs.n_labels)[self._column_of]
            split *= self._shares[:, None]
        else:
            split = pairs.matrix(offsets)[self._column_of]
            split.data *= np.repeat(self._shares, np.diff(split.indptr))
        if self._own_mean is not None:
            split = split + self._own_mean
        return as_dense(split) if self._most_pairs is None else split

    def _filled(self, pattern: "csr_array", room: float) -> Pairs | None:
        """With its long rows made whole, if there is room."""
        lengths, n_labels = np.diff(pattern.indptr), pattern.shape[1]
        is_open = True if self._exists is None else self._exists.all(axis=1)
        is_whole = is_open & (lengths >= _SHARE_MADE_WHOLE * n_labels)
        if np.where(is_whole, n_labels, lengths).sum() > room:
            return None
        labels = np.tile(np.arange(n_labels, dtype=np.int32), is_whole.sum())
        ones = np.ones(len(labels), np.bool_)
        whole = sparse_rows(running_total(is_whole) * n_labels, labels, ones, n_labels)
        return Pairs.of(self._row_of, pattern + whole)

    def _existing(self, values: ByPair) -> ByPair:
        return values if self._exists is None else only_pairs(values, self._exists)


def _row_hashes(pairs: ByPair) -> NDArray[np.uint64]:
    keys = np.random.PCG64(0).random_raw(pairs.shape[1])
    # A product of dense matrices would first copy the pairs as 64-bit numbers.
    return np.einsum("py,y->p", pairs, keys) if isinstance(pairs, np.ndarray) else (pairs != 0) @ keys
