"""`iis` for events that are not in memory. This file chooses the pairs, and `accelerated` trains them.

Equal predicates are merged, as they are in memory, so the weights are C × L.

A sparse problem starts with the pairs that occur in the events. Once J has settled, and again each time the
run has doubled in length, it admits the pairs whose weight would be large enough. That weight is estimated as
σ² times the pair's expected count.
"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Protocol

import numpy as np

from textmaxent.base.arrays import Floats, running_total
from textmaxent.base.errors import warn
from textmaxent.base.sparse import ByPair, as_dense, as_sparse, only_pairs, sparse_rows
from textmaxent.solvers.active_pairs import MIN_WEIGHT
from textmaxent.solvers.merging import COUNT, Merging, Signatures, find_columns, prior_keys
from textmaxent.solvers.monitor import Monitor
from textmaxent.solvers.problem import Prior, Weights
from textmaxent.solvers.simultaneous.accelerated import Features, PairSums, iterations
from textmaxent.solvers.simultaneous.iis_classic import GroupedSums
from textmaxent.solvers.simultaneous.pair_sums import Pairs

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# J has settled once it falls by less than this share over this many iterations. Until then, the model still
# expects nearly every pair.
_SETTLED_FALL, _SETTLING_ITERATIONS = 0.2, 4
# If memory is short, the weight that a pair needs for admission is multiplied by each of these in turn.
_THRESHOLD_FACTORS = (1, 2, 4, 8, 16, 64, 256)
# A row with this share of the labels gets them all, because a whole row is several times faster for each
# pair.
_SHARE_MADE_WHOLE = 0.25


class AdmittingSums(PairSums, Protocol):
    def expected_elsewhere(self, weights: Weights, floors: Floats) -> "csr_array":
        """Return the total of `pair_sums.expected_elsewhere` over all the events."""


class StreamedSums(GroupedSums, Protocol):
    """The sums that the solvers need from events that are not in memory. Each call is a pass over them."""

    def columns(self) -> Signatures:
        """Return the total of `pair_sums.add_columns` over all the events."""

    def seen(self) -> "csr_array":
        """Return the observed counts as a sparse F × L."""

    def over(self, pairs: Pairs) -> AdmittingSums:
        """Return the sums for flat weights of these pairs."""


def minimise(
    sums: StreamedSums, prior: Prior, start: ByPair | None, monitor: Monitor, max_pairs: int | None
) -> ByPair:
    problem = _StreamedProblem(sums, prior, max_pairs)
    known = problem.first_weights(start)
    pairs, history = problem.first_pairs(known), monitor.history
    while True:
        pair_sums, next_admission = sums.over(pairs), max(2 * len(history), _SETTLING_ITERATIONS)
        run = iterations(pair_sums, problem.features(pairs), pairs.flat(known))
        del known
        for weights, objective, promised_fall in run:
            if promised_fall is not None:
                monitor.stall(promised_fall)
            if monitor.should_stop(objective, partial(problem.split_flat, pairs, weights)):
                break
            is_due = problem.may_admit and len(history) >= next_admission
            if is_due and objective >= (1 - _SETTLED_FALL) * history[-_SETTLING_ITERATIONS]:
                break
        del run  # Frees its arrays before larger ones are built.
        if monitor.stop_reason is not None:
            return problem.split_flat(pairs, weights)
        known, pairs = pairs.matrix(weights), problem.admit(pairs, pair_sums, weights)


class _StreamedProblem(Merging):
    """The merged problem, and the rules by which its pairs are chosen."""

    def __init__(self, sums: StreamedSums, prior: Prior, max_pairs: int | None) -> None:
        prior, signatures = prior.masked(), sums.columns()
        column_of, predicate_of = find_columns(signatures, prior_keys(prior))
        super().__init__(replace(prior, mean=as_sparse(prior.mean)), column_of, predicate_of)
        self._row_of = np.full(len(column_of), -1)
        self._row_of[predicate_of] = np.arange(len(predicate_of))
        self._counts = signatures[COUNT, predicate_of]
        self._seen = self.existing(as_sparse(sums.seen()[predicate_of]))
        self._max_pairs = max_pairs
        # A sparse `prior.pairs` lists the pairs to train. A dense one lists those that may be admitted.
        self.may_admit = max_pairs is not None and not hasattr(prior.pairs, "nnz")

    def first_weights(self, start: ByPair | None) -> ByPair | None:
        """Merge the start. If it has too many pairs, the unseen ones must be admitted again."""
        merged = self.merge(start)
        if start is None or not self.may_admit or (as_sparse(merged) != 0).nnz <= (self._max_pairs or 0):
            return merged
        return only_pairs(as_sparse(merged), self._seen != 0)

    def first_pairs(self, start: ByPair | None) -> Pairs:
        if self.may_admit:
            given = (as_sparse(values) != 0 for values in (start, self.prior.mean) if values is not None)
            pattern = sum(given, self._seen != 0)
            return self._with_whole_rows(pattern, self._max_pairs or 0) or Pairs.of(self._row_of, pattern)
        if self.prior.pairs is None:
            return Pairs.whole(self._row_of, self._seen.shape[1])
        return Pairs.of(self._row_of, as_sparse(self.prior.pairs) != 0)

    def features(self, pairs: Pairs) -> Features:
        def by_pair(by_column: Floats) -> Weights:
            return np.repeat(by_column.astype(np.float32), np.diff(pairs.indptr))

        # Every event has the bias, so the largest sum of a row is the total weight of the events.
        damping = self.damping(self._seen.sum(axis=1).max(initial=np.finfo(np.float32).tiny))
        return Features(
            pairs,
            pairs.flat(self._seen),
            by_pair(self.prior.precisions(len(self._counts))),
            np.empty(0, np.float32) if self.prior.mean is None else pairs.flat(self.prior.mean),
            None if damping is None else by_pair(damping),
        )

    def admit(self, pairs: Pairs, sums: AdmittingSums, weights: Weights) -> Pairs:
        """Return these pairs together with those that now matter, as far as there is room."""
        assert self._max_pairs is not None
        # The floors can hide up to half of the smallest weight to admit, so the other half must suffice.
        threshold = MIN_WEIGHT / 2
        floors = threshold / self.variances / np.maximum(self._counts, 1)
        estimates = self.existing(sums.expected_elsewhere(weights, floors))
        estimates.data *= np.repeat(self.variances, np.diff(estimates.indptr))
        current, room = pairs.matrix(np.ones(len(weights), np.bool_)), max(self._max_pairs, len(weights))
        for factor in _THRESHOLD_FACTORS:
            if wider := self._with_whole_rows(current + (estimates > threshold * factor), room):
                pairs = wider
                break
        if factor > 1:
            self.may_admit = False
            warn(
                "The memory limit has no room for some pairs that matter. More memory may improve the model."
            )
        return pairs

    def split_flat(self, pairs: Pairs, weights: Weights) -> ByPair:
        """Return the F × L weights for these flat ones. They are sparse only if the problem is."""
        if self._max_pairs is None and self.prior.pairs is None:
            return self.split(weights.reshape(-1, pairs.n_labels))
        split = self.split_sparse(pairs.matrix(weights))
        return as_dense(split) if self._max_pairs is None else split

    def _with_whole_rows(self, pattern: "csr_array", room: int) -> Pairs | None:
        """Return the pattern's pairs with its long rows made whole, or None if they are more than `room`."""
        lengths, n_labels = np.diff(pattern.indptr), pattern.shape[1]
        has_all_labels = True if self.prior.pairs is None else self.prior.pairs.all(axis=1)
        is_whole = has_all_labels & (lengths >= _SHARE_MADE_WHOLE * n_labels)
        if np.where(is_whole, n_labels, lengths).sum() > room:
            return None
        labels = np.tile(np.arange(n_labels, dtype=np.int32), is_whole.sum())
        whole = sparse_rows(
            running_total(is_whole) * n_labels, labels, np.ones(len(labels), np.bool_), n_labels
        )
        return Pairs.of(self._row_of, pattern + whole)
