"""The objective J and its gradient, in float64.

    J(w)  = loss(w) + penalty(w)
    loss  = Σ_n c_n · (−ln P(y_n|x_n))
    ∇loss = expected − observed
    expected_py = Σ_n c_n s_n x_np P(y|x_n)        observed_py = Σ_n c_n s_n x_np [y_n = y]

The loss and both counts (F × L) are sums over events, so those of several blocks of events add up. `Sums`
gives them, wherever the events are. `Objective` adds the penalty, which depends on w alone.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats, running_total
from textmaxent.base.jit import kernel
from textmaxent.base.sparse import BinaryMatrix, CsrArrays, as_dense, as_matrix, sparse_rows
from textmaxent.solvers.problem import Prior, Problem, Weights

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Keeps every probability above 0, so that an expected count has a logarithm.
_MIN_SCORE = -500.0
_MIN_CURVATURE = 1e-100


class Sums(Protocol):
    """Sums over all the events, which may be in memory or streamed."""

    def observed(self) -> Floats: ...

    def loss_and_expected(self, weights: Weights) -> tuple[float, Floats]: ...


_Sums = TypeVar("_Sums", bound=Sums, covariant=True)


class Objective(Generic[_Sums]):
    """J as a function of the weights."""

    def __init__(self, sums: _Sums, prior: Prior) -> None:
        self.sums, self.prior, self.observed = sums, prior.masked(), sums.observed()

    def first_weights(self, start: Weights | None) -> Floats:
        """Return a copy of `start`, or else of the prior's mean, with 0 for the pairs that do not exist."""
        given, pairs = self.prior.mean if start is None else start, self.prior.pairs
        if given is None:
            return np.zeros(self.observed.shape)
        return np.array(given if pairs is None else given * pairs, np.float64, order="C")

    def value_and_gradient(self, weights: Weights) -> tuple[float, Floats]:
        """Return J, and the gradient of all but its L1 term, which is 0 for the pairs that do not exist."""
        loss, expected = self.sums.loss_and_expected(weights)
        gradient = expected - self.observed
        gradient += self.prior.gradient(weights)
        if self.prior.pairs is not None:
            gradient *= self.prior.pairs
        return loss + self.prior.penalty(weights), gradient

    def promised_fall(self, weights: Floats, gradient: Floats) -> float:
        """Return the sum, over the weights, of the fall in J from a cautious step of that weight alone.

        When a few events far outweigh the rest, J can stand still for many iterations while this is large.
        """
        l1, precisions = self.prior.l1, self.prior.precisions(len(weights))[:, None]
        curvature = self.observed + np.abs(gradient) + precisions + _MIN_CURVATURE
        step = np.clip(-weights, (-gradient - l1) / curvature, (l1 - gradient) / curvature)
        lasso = l1 * (np.abs(weights + step) - np.abs(weights))
        return -float((step * (gradient + step * curvature / 2) + lasso).sum())


class EventSums:
    """The `Sums` of events that are in memory."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.event_weights, self.event_scales = problem.weights_and_scales()

    @cached_property
    def matrix(self) -> "csr_array":
        return as_matrix(self.problem.matrix)

    def observed(self) -> Floats:
        gold = np.zeros((len(self.problem.labels), self.problem.n_labels))
        gold[np.arange(len(gold)), self.problem.labels] = self.event_weights * self.event_scales
        return self.matrix.T @ gold

    def loss_and_masses(self, weights: Weights) -> tuple[float, Floats]:
        """Return the loss, and the masses c_n s_n P(y|x_n) as N × L."""
        scores = self.matrix @ weights
        scores *= self.event_scales[:, None]
        scores -= scores.max(axis=1, keepdims=True)
        gold_scores = scores[np.arange(len(scores)), self.problem.labels]
        masses = np.exp(np.maximum(scores, _MIN_SCORE, out=scores), out=scores)
        normalisers = masses.sum(axis=1)
        masses *= (self.event_weights * self.event_scales / normalisers)[:, None]
        return float((self.event_weights * (np.log(normalisers) - gold_scores)).sum()), masses

    def loss_and_expected(self, weights: Weights) -> tuple[float, Floats]:
        loss, masses = self.loss_and_masses(weights)
        return loss, self.matrix.T @ masses


def objective(problem: Problem, weights: Weights) -> float:
    """Return J(w)."""
    return EventSums(problem).loss_and_masses(weights)[0] + problem.prior.masked().penalty(weights)


def seen_pairs(matrix: BinaryMatrix, labels: NDArray[np.integer], n_labels: int) -> NDArray[np.bool_]:
    """Return F × L: whether the predicate holds in some event that has the label."""
    return as_dense(count_pairs(matrix, labels, n_labels) > 0)


def count_pairs(
    matrix: BinaryMatrix, labels: NDArray[np.integer], n_labels: int, event_weights: Floats | None = None
) -> "csr_array":
    """Return a sparse F × L: the total weight of the events that have the predicate and the label.

    A product of SciPy's matrices would need a float for each entry of the binary matrix.
    """
    weights = np.ones(len(labels)) if event_weights is None else np.array(event_weights, np.float64)
    events = np.flatnonzero(weights)
    events = events[np.argsort(labels[events], kind="stable")]
    rows, gold = matrix.arrays(), labels.astype(np.int32)
    sizes = np.zeros((matrix.n_predicates, 2), np.int32)
    _count_labels(rows, events, gold, sizes)
    indptr = running_total(sizes[:, 0])
    found, counts = np.full(indptr[-1], -1, np.int32), np.zeros(indptr[-1])
    _add_counts(rows, events, gold, weights, indptr[:-1].copy(), found, counts)
    return sparse_rows(indptr, found, counts, n_labels)


@kernel()
def _count_labels(
    rows: CsrArrays, events: NDArray[np.int64], gold: NDArray[np.int32], sizes: NDArray[np.int32]
) -> None:
    """Count each predicate's distinct labels in sizes[:, 0].

    The events are sorted by label, so it is enough to remember the latest label, plus 1, in sizes[:, 1].
    """
    indptr, predicates = rows
    for n in events:
        for p in predicates[indptr[n] : indptr[n + 1]]:
            sizes[p, 0] += sizes[p, 1] != gold[n] + 1
            sizes[p, 1] = gold[n] + 1


@kernel()
def _add_counts(
    rows: CsrArrays,
    events: NDArray[np.int64],
    gold: NDArray[np.int32],
    weights: Floats,
    cursors: NDArray[np.int64],
    labels: NDArray[np.int32],
    counts: Floats,
) -> None:
    """Fill in the labels and counts of the sparse rows. A row's cursor moves on when the label changes."""
    indptr, predicates = rows
    for n in events:
        for p in predicates[indptr[n] : indptr[n + 1]]:
            at = cursors[p]
            at += (labels[at] >= 0) & (labels[at] != gold[n])
            cursors[p], labels[at] = at, gold[n]
            counts[at] += weights[n]
