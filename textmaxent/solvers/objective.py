"""The objective and its gradient, in float64.

    J(w)  = loss(w) + penalty(w)
    loss  = Σ_n c_n · (−ln P(y_n|x_n))
    ∇loss = expected − observed
    expected_py = Σ_n c_n s_n x_np P(y|x_n)        observed_py = Σ_n c_n s_n x_np [y_n = y]

The loss and both counts (F × L) are sums over events, so those of several partitions add up. The prior
depends on w alone.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.keys import Floats
from textmaxent.solvers.problem import BinaryMatrix, Prior, Problem, Weights

if TYPE_CHECKING:
    from scipy.sparse import csr_array


# Keeps every probability above 0, so that an expected count has a logarithm.
_LOWEST_SCORE = -500.0
_LEAST_CURVATURE = 1e-100


class Sums(Protocol):
    """The events, for a solver that needs only sums over them."""

    def observed(self) -> Floats: ...

    def loss_and_expected(self, weights: Weights) -> tuple[float, Floats]: ...


class EventSums:
    """The sums over events that are in memory."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        ones = np.ones(len(problem.matrix))
        self.event_weights = ones if problem.event_weights is None else problem.event_weights
        self.event_scales = ones if problem.event_scales is None else problem.event_scales

    @cached_property
    def matrix(self) -> "csr_array":
        return as_matrix(self.problem.matrix)

    def observed(self) -> Floats:
        gold = np.zeros((len(self.problem.labels), self.problem.n_labels))
        gold[np.arange(len(gold)), self.problem.labels] = self.event_weights * self.event_scales
        return self.matrix.T @ gold

    def loss_and_masses(self, weights: Weights) -> tuple[float, Floats]:
        """The loss, and c_n s_n P(y|x_n) as N × L."""
        scores = self.matrix @ weights
        scores *= self.event_scales[:, None]
        scores -= scores.max(axis=1, keepdims=True)
        gold_scores = scores[np.arange(len(scores)), self.problem.labels]
        masses = np.exp(np.maximum(scores, _LOWEST_SCORE, out=scores), out=scores)
        normalisers = masses.sum(axis=1)
        masses *= (self.event_weights * self.event_scales / normalisers)[:, None]
        return float((self.event_weights * (np.log(normalisers) - gold_scores)).sum()), masses

    def loss_and_expected(self, weights: Weights) -> tuple[float, Floats]:
        loss, masses = self.loss_and_masses(weights)
        return loss, self.matrix.T @ masses


def objective(problem: Problem, weights: Weights) -> float:
    """J(w)."""
    return EventSums(problem).loss_and_masses(weights)[0] + problem.prior.masked().penalty(weights)


def objective_and_gradient(
    sums: Sums, observed: Floats, prior: Prior, weights: Weights
) -> tuple[float, Floats]:
    """J(w), and the gradient of all but its L1 term, which is 0 for pairs that do not exist."""
    loss, expected = sums.loss_and_expected(weights)
    gradient = expected - observed
    gradient += prior.gradient(weights)
    if prior.pairs is not None:
        gradient *= prior.pairs
    return loss + prior.penalty(weights), gradient


def predicted_fall(weights: Floats, gradient: Floats, observed: Floats, prior: Prior) -> float:
    """What each weight would gain by a cautious step of its own, summed.

    When a few events far outweigh the rest, J can stand still for many iterations while this is large.
    """
    curvature = observed + np.abs(gradient) + prior.precisions(len(observed))[:, None] + _LEAST_CURVATURE
    step = np.clip(-weights, (-gradient - prior.l1) / curvature, (prior.l1 - gradient) / curvature)
    lasso = prior.l1 * (np.abs(weights + step) - np.abs(weights))
    return -float((step * (gradient + step * curvature / 2) + lasso).sum())


def as_matrix(matrix: BinaryMatrix, dtype: type = np.float64) -> "csr_array":
    from scipy.sparse import csr_array

    # SciPy would widen the indices to match a 64-bit indptr, which copies them.
    narrow = len(matrix.indices) < 2**31
    indptr = matrix.indptr.astype(np.int32) if narrow else matrix.indptr
    ones: NDArray[np.generic] = np.ones(len(matrix.indices), dtype)
    return csr_array((ones, matrix.indices, indptr), shape=(len(matrix), matrix.n_predicates))


def first_weights(prior: Prior, start: Weights | None, shape: tuple[int, int]) -> Weights:
    """A fresh array to begin from: `start`, or else the prior's mean."""
    given = prior.mean if start is None else start
    if given is None:
        return np.zeros(shape)
    return np.array(given if prior.pairs is None else given * prior.pairs, np.float64, order="C")
