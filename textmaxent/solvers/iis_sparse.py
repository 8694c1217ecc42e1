"""`iis` for a sparse problem, in which nothing has the size F × L or N × L. An iteration is

    1. admit the pairs that the model now expects                     active_pairs
    2. sweep a few times, with each event's candidates only           iis_candidates
    3. find J over all labels, and the next candidates                candidates

The sweeps lower a convex function that has the value and gradient of J where they start. If J falls by far
less than that does, the next sweeps are damped more, as in Levenberg and Marquardt's method. Sweeps that
raise J are taken back, so J never rises.
"""

from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from textmaxent.solvers.active_pairs import LEAST_WEIGHT, ActivePairs, Values, wanted_pairs, zeros
from textmaxent.solvers.candidates import Candidates, find_candidates
from textmaxent.solvers.iis import sweep_orders, sweeps
from textmaxent.solvers.iis_candidates import CandidateSweeper, SparsePrior, candidate_masses, penalty
from textmaxent.solvers.merged import MergedProblem, event_table
from textmaxent.solvers.monitor import Monitor
from textmaxent.solvers.pairs import count_pairs
from textmaxent.solvers.problem import Problem

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_SWEEPS = 25
# While pairs are admitted, sweeps go on as long as one gains this share of what the iteration has gained.
_LEAST_SHARE_OF_GAIN = 0.1
_MOST_TRIES = 8

_LEAST_DAMPING, _DAMPING_GROWTH = 0.25, 4.0
# Of the fall that the sweeps promised.
_POOR_SHARE, _GOOD_SHARE = 0.25, 0.75
# A column with this many events a label is frequent.
_FREQUENT = 0.1
# Once an iteration gains less than this share of J, the pairs are settled.
_LEAST_GAIN_TO_ADMIT = 0.02


class _Point(NamedTuple):
    weights: Values
    objective: float
    candidates: Candidates


def minimise(problem: Problem, start: "csr_array | None", monitor: Monitor) -> "csr_array":
    run = _Run(MergedProblem(problem), start)
    # At zero every label is expected alike, which says nothing of the pairs that will matter.
    is_cold = start is None and problem.prior.mean is None
    admits = not is_cold
    while True:
        admitted = admits and run.admit() > 0
        before, promised = run.point.objective, run.step(is_cold, admits, monitor.tol, is_cold or admitted)
        gain = before - run.point.objective
        if not (gain > 0 or admitted or is_cold):
            monitor.stall(promised)
        gap = np.inf if admitted or is_cold else max(promised, gain)
        if monitor.should_stop(run.point.objective, run.weights, gap):
            break
        admits, is_cold = is_cold or (admits and gain > _LEAST_GAIN_TO_ADMIT * before), False
    merged, weights = run.merged, run.pairs.as_matrix(run.point.weights)
    del run  # Its arrays are freed before the full weights are built.
    return merged.split_sparse(weights)


class _Run:
    def __init__(self, merged: MergedProblem, start: "csr_array | None") -> None:
        self.merged, self._events, self._orders = (
            merged,
            event_table(merged, np.float32),
            sweep_orders(merged.columns),
        )
        prior, start, n_columns = merged.prior, merged.merge(start), len(merged.columns)
        self._is_fixed = prior.pairs is not None and not isinstance(prior.pairs, np.ndarray)
        self._exists, self._is_open = np.zeros((0, 0), np.bool_), np.full(n_columns, not self._is_fixed)
        first: Any = prior.pairs
        if not self._is_fixed:
            first = (
                count_pairs(merged.columns.by_row, merged.labels, merged.n_labels, merged.event_weights) > 0
            )
            for given in (start, prior.mean):
                first = first if given is None else first + (given != 0)
            if prior.pairs is not None:
                self._exists, self._is_open, first = prior.pairs, prior.pairs.all(axis=1), first * prior.pairs
        self._is_open &= np.diff(merged.columns.by_column.indptr) >= _FREQUENT * merged.n_labels
        first = (first != 0).tocsr().sorted_indices()
        self.pairs = ActivePairs.none(n_columns, merged.n_labels).plus(
            first.indptr, first.indices, self._is_open
        )
        precision = prior.precisions(n_columns).astype(np.float32)
        mean = zeros(0) if prior.mean is None else self._placed(prior.mean)
        self._prior, self._damping = SparsePrior(precision, mean, float(prior.l1)), _LEAST_DAMPING
        if start is None:
            # At zero, scores need no pairs, and the one rough sweep from there needs no corrections.
            none = ActivePairs.none(n_columns, merged.n_labels)
            loss, candidates = find_candidates(merged, self._events, none, zeros(0))
            weights = zeros(len(self.pairs.labels))
            self.point = _Point(weights, loss, candidates._replace(corrections=weights))
        else:
            self.point = self._evaluate(self._placed(start))

    def weights(self) -> "csr_array":
        return self.merged.split_sparse(self.pairs.as_matrix(self.point.weights))

    def admit(self) -> int:
        """Return how many pairs. Their corrections are 0 until the next pass."""
        if self._is_fixed:
            return 0
        old, (weights, objective, candidates), prior = self.pairs, self.point, self._prior
        indptr, labels = wanted_pairs(
            old, self.merged.columns.by_column.arrays(), *candidate_masses(self._events, candidates),
            prior.precision, prior.l1, self._exists, LEAST_WEIGHT,
        )  # fmt: skip
        self.pairs = old.plus(indptr, labels, self._is_open)

        def moved(values: Values) -> Values:
            return self.pairs.values_from(old.bounds, old.labels, values)

        self._prior = prior._replace(mean=moved(prior.mean)) if self.merged.prior.mean is not None else prior
        self.point = _Point(
            moved(weights), objective, candidates._replace(corrections=moved(candidates.corrections))
        )
        return len(labels)

    def step(self, is_cold: bool, admits: bool, tol: float, is_new: bool) -> float:
        """Sweep, and keep what lowers J. Return the fall that undamped sweeps would have promised."""
        origin, before = self.point.weights, self.point.objective
        for _ in range(_MOST_TRIES):
            weights, promised = self._swept(is_cold, admits, tol)
            undamped = promised * max(self._damping, 1)
            if not is_new and (weights is origin or undamped <= tol * before):
                break  # There is too little to repay a pass over all labels.
            del self.point  # Its corrections are freed before the next are made.
            self.point = self._evaluate(weights)
            gain = before - self.point.objective
            if not gain > _POOR_SHARE * promised:
                self._damping *= _DAMPING_GROWTH
            elif gain > _GOOD_SHARE * promised:
                self._damping = max(self._damping / _DAMPING_GROWTH, _LEAST_DAMPING)
            if gain > 0 or weights is origin:
                break
            del self.point, weights
            self.point = self._evaluate(origin)
        return undamped

    def _swept(self, is_cold: bool, admits: bool, tol: float) -> tuple[Values, float]:
        weights, _, candidates = self.point
        sweeper = CandidateSweeper(
            self.merged, self._events, self.pairs, self._prior, weights, candidates, self._damping
        )
        first = last = sweeper.objective
        for _ in islice(sweeps(sweeper, self._orders, is_cold), 1 if is_cold else _MOST_SWEEPS):
            gain, last = last - sweeper.objective, sweeper.objective
            if gain <= max(admits * _LEAST_SHARE_OF_GAIN * (first - last), tol * last / 4):
                break
        return sweeper.weights(), first - last if last < first else sweeper.promised_fall

    def _evaluate(self, weights: Values) -> _Point:
        loss, candidates = find_candidates(self.merged, self._events, self.pairs, weights)
        return _Point(weights, loss + penalty(self.pairs, self._prior, weights), candidates)

    def _placed(self, matrix: "csr_array") -> Values:
        matrix.eliminate_zeros()
        return self.pairs.values_from(matrix.indptr, matrix.indices, matrix.data)
