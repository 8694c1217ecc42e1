"""`iis` for a sparse problem, in which no array has the size F × L or N × L. An iteration has three parts:

    1. Admit the pairs that the model now expects.                      active_pairs
    2. Sweep a few times, with only each event's candidate labels.      candidate_sweep
    3. Compute J over all the labels, and choose the next candidates.   candidates

The sweeps lower a convex function that has the value and gradient of J where they start. If J falls by far
less than that function does, the next sweeps are damped more, as in the Levenberg–Marquardt method. Sweeps
that raise J are undone, so J never rises.
"""

from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from textmaxent.base.sparse import ByPair
from textmaxent.solvers.active_pairs import ActivePairs, Values, find_new_pairs, zeros
from textmaxent.solvers.monitor import Monitor
from textmaxent.solvers.objective import count_pairs
from textmaxent.solvers.problem import Problem
from textmaxent.solvers.sequential.candidate_sweep import CandidateSweeper, SparsePrior, penalty
from textmaxent.solvers.sequential.candidates import Candidates, candidate_masses, find_candidates
from textmaxent.solvers.sequential.iis import sweep_orders, sweeps
from textmaxent.solvers.sequential.merged import MergedProblem

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MAX_SWEEPS = 25
# While pairs are admitted, sweeps go on as long as one gains this share of what the iteration has gained.
_MIN_SHARE_OF_GAIN = 0.1
_MAX_TRIES = 8

_MIN_DAMPING, _DAMPING_GROWTH = 0.25, 4.0
# The damping grows if J falls by less than the first share of what the sweeps promised, and shrinks above
# the second.
_POOR_SHARE, _GOOD_SHARE = 0.25, 0.75
# Only a column with this many events for each label may get a whole row.
_MIN_EVENTS_PER_LABEL = 0.1
# Once an iteration gains less than this share of J, no more pairs are admitted.
_MIN_GAIN_TO_ADMIT = 0.02


class _Point(NamedTuple):
    weights: Values
    objective: float
    candidates: Candidates


def minimise(problem: Problem, start: "csr_array | None", monitor: Monitor) -> "csr_array":
    run = _Run(MergedProblem(problem), start)
    # At zero every label is expected alike, which says nothing of the pairs that will matter.
    from_zero = start is None and problem.prior.mean is None
    is_admitting = not from_zero
    while True:
        admitted = is_admitting and run.admit()
        before, has_new_pairs = run.point.objective, from_zero or admitted
        promised = run.step(from_zero, is_admitting, monitor.tol, has_new_pairs)
        gain = before - run.point.objective
        if not (gain > 0 or has_new_pairs):
            monitor.stall(promised)
        gap = np.inf if has_new_pairs else max(promised, gain)
        if monitor.should_stop(run.point.objective, run.weights, gap):
            break
        is_admitting, from_zero = from_zero or (is_admitting and gain > _MIN_GAIN_TO_ADMIT * before), False
    merged, weights = run.merged, run.pairs.as_matrix(run.point.weights)
    del run  # Frees its arrays before the full weights are built.
    return merged.split_sparse(weights)


class _Run:
    """The state of a run: the active pairs, the current point, and the damping."""

    def __init__(self, merged: MergedProblem, start: "csr_array | None") -> None:
        self.merged, self._events = merged, merged.event_table(np.float32)
        self._orders, self._damping = sweep_orders(merged.columns), _MIN_DAMPING
        prior, start, n_columns = merged.prior, merged.merge(start), len(merged.columns)
        # A sparse `prior.pairs` lists the pairs to train. A dense one lists those that may be admitted.
        is_mask = isinstance(prior.pairs, np.ndarray)
        self._may_admit = is_mask or prior.pairs is None
        self._exists = prior.pairs if isinstance(prior.pairs, np.ndarray) else np.zeros((0, 0), np.bool_)
        is_frequent = np.diff(merged.columns.by_column.indptr) >= _MIN_EVENTS_PER_LABEL * merged.n_labels
        self._may_be_whole = is_frequent & (self._exists.all(axis=1) if is_mask else self._may_admit)

        first: ByPair = _seen_or_given(merged, start) if self._may_admit else prior.pairs
        no_pairs = ActivePairs.none(n_columns, merged.n_labels)
        self.pairs = no_pairs.with_pairs((first != 0).tocsr().sorted_indices(), self._may_be_whole)
        mean = zeros(0) if prior.mean is None else self._flatten(prior.mean)
        self._prior = SparsePrior(prior.precisions(n_columns).astype(np.float32), mean, float(prior.l1))
        if start is None:
            # At zero the scores need no pairs, and the one rough sweep from there needs no corrections.
            loss, candidates = find_candidates(merged, self._events, no_pairs, zeros(0))
            weights = zeros(len(self.pairs.labels))
            self.point = _Point(weights, loss, candidates._replace(corrections=weights))
        else:
            self.point = self._evaluate(self._flatten(start))

    def weights(self) -> "csr_array":
        return self.merged.split_sparse(self.pairs.as_matrix(self.point.weights))

    def admit(self) -> bool:
        """Admit the pairs that now matter, with corrections of 0. Return whether there were any."""
        if not self._may_admit:
            return False
        old, (weights, objective, candidates), prior = self.pairs, self.point, self._prior
        by_column, masses = self.merged.columns.by_column.arrays(), candidate_masses(self._events, candidates)
        new = find_new_pairs(old, by_column, masses, prior.precision, prior.l1, self._exists)
        self.pairs, any_new = old.with_pairs(new, self._may_be_whole), bool(new.nnz)
        del masses, new  # Frees them before the larger arrays are built.

        def moved(values: Values) -> Values:
            return self.pairs.place_values(old.bounds, old.labels, values)

        if self.merged.prior.mean is not None:
            self._prior = prior._replace(mean=moved(prior.mean))
        candidates = candidates._replace(corrections=moved(candidates.corrections))
        self.point = _Point(moved(weights), objective, candidates)
        return any_new

    def step(self, from_zero: bool, is_admitting: bool, tol: float, has_new_pairs: bool) -> float:
        """Sweep, and keep the result if J fell. Return the fall that undamped sweeps would have promised."""
        origin, before = self.point.weights, self.point.objective
        for _ in range(_MAX_TRIES):
            weights, promised = self._sweep(from_zero, is_admitting, tol)
            undamped = promised * max(self._damping, 1)
            if not has_new_pairs and (weights is origin or undamped <= tol * before):
                break  # The gain is too small to repay a pass over all the labels.
            del self.point  # Frees its corrections before the next are built.
            self.point = self._evaluate(weights)
            gain = before - self.point.objective
            if not gain > _POOR_SHARE * promised:
                self._damping *= _DAMPING_GROWTH
            elif gain > _GOOD_SHARE * promised:
                self._damping = max(self._damping / _DAMPING_GROWTH, _MIN_DAMPING)
            if gain > 0 or weights is origin:
                break
            del self.point, weights
            self.point = self._evaluate(origin)
        return undamped

    def _sweep(self, from_zero: bool, is_admitting: bool, tol: float) -> tuple[Values, float]:
        """Sweep until the gains are small. Return the weights, and the fall in J that they promise."""
        weights, _, candidates = self.point
        sweeper = CandidateSweeper(
            self.merged, self._events, self.pairs, self._prior, weights, candidates, self._damping
        )
        first = last = sweeper.objective
        for _ in islice(sweeps(sweeper, self._orders, from_zero), 1 if from_zero else _MAX_SWEEPS):
            gain, last = last - sweeper.objective, sweeper.objective
            if gain <= max(is_admitting * _MIN_SHARE_OF_GAIN * (first - last), tol * last / 4):
                break
        return sweeper.weights(), first - last if last < first else sweeper.promised_fall

    def _evaluate(self, weights: Values) -> _Point:
        loss, candidates = find_candidates(self.merged, self._events, self.pairs, weights)
        return _Point(weights, loss + penalty(self.pairs, self._prior, weights), candidates)

    def _flatten(self, matrix: "csr_array") -> Values:
        matrix.eliminate_zeros()
        return self.pairs.place_values(matrix.indptr, matrix.indices, matrix.data)


def _seen_or_given(merged: MergedProblem, start: "csr_array | None") -> ByPair:
    """Return the pairs that occur in the events, or that have a starting weight or a prior mean."""
    pairs = count_pairs(merged.columns.by_row, merged.labels, merged.n_labels, merged.event_weights) > 0
    for given in (start, merged.prior.mean):
        pairs = pairs if given is None else pairs + (given != 0)
    return merged.existing(pairs)
