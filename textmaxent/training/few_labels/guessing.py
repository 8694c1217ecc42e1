"""Guesses the labels of unlabelled texts, by self-training on their vectors.

X is N × D for the pool, and P is N × L. The known examples are the labelled ones and the descriptions.

    W ← logistic regression on the known examples, or each label's mean vector
    four times:
        P ← softmax(X W)
        P ← P · b, normalised, with b such that each label has its expected share
        P ← the fixed point of 0.9 · (its mean over mutual neighbours) + 0.1 · P, if neighbours tend to agree
        W ← logistic regression on the known examples and on P², each text weighted by max(P)²

Holding the shares fixed keeps one label from taking over. Only the last P is kept: the model that users get
is fitted to it by IIS, over binary features. The constants were chosen on parts of the training splits of
banking77, trec and sst2, with even, skewed and half off-topic pools. Plain neighbours, in place of mutual
ones, let common labels swallow rare ones.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from textmaxent.base.arrays import Floats, row_slices
from textmaxent.encoders.encoder import Float32s
from textmaxent.model.classifying import softmax
from textmaxent.training.few_labels.vectors import unit_rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_ROUNDS = 4
_VARIANCE = 12.0
_KNOWN_WEIGHT = 3.0
# If some label has no example, the first scores are this multiple of the cosine to each label's mean vector.
_COSINE_SCALE = 25.0
_NEIGHBOURS, _SMOOTHING, _SMOOTHING_STEPS = 10, 0.9, 5
# Cohen's kappa of the guesses of neighbours. Below this, similar texts share a subject and not a label.
_MIN_AGREEMENT = 0.6
# The pull of the examples' shares is greatest with no examples, and halves with this many of each label.
_MAX_PULL, _EXAMPLES_TO_HALVE = 0.8, 4


class Known(NamedTuple):
    """The examples whose labels are not guessed. The labelled ones come first, and then the descriptions."""

    vectors: Float32s
    labels: np.ndarray
    weights: Floats
    n_labelled: int
    n_labels: int
    shares: Floats | None
    """The share of each label that the user expects in the pool."""


def guess_labels(known: Known, pool: Float32s) -> Floats:
    """Return P."""
    answers, n_pool = np.eye(known.n_labels, dtype=np.float32)[known.labels], len(pool)
    given = answers[: known.n_labelled]
    # The vectors are centred, so without an intercept the guesses would split even a skewed pool evenly.
    vectors = np.pad(np.vstack([pool, known.vectors]), ((0, 0), (0, 1)), constant_values=1)
    pool, of_known = vectors[:n_pool], vectors[n_pool:]
    has_examples = given.any(axis=0)
    if has_examples.all():
        weights = _fit(of_known, answers, known.weights, np.zeros((pool.shape[1], known.n_labels)), 30)
    else:  # Regression would slight the labels that have only descriptions.
        weights = np.pad(_COSINE_SCALE * unit_rows(answers.T @ known.vectors).T, ((0, 1), (0, 0)))
    shares = known.shares
    if shares is None:  # Examples that leave some labels out say nothing about the shares.
        shares = _likely_shares(given if has_examples.all() else given[:0], (pool @ weights).argmax(axis=1))
    graph = _smoothing_matrix(vectors[: n_pool + len(given)], weights)

    def guess() -> Floats:
        probabilities = _rebalanced(softmax((pool @ weights).astype(np.float64)), shares)
        if graph is None:
            return probabilities
        first = smoothed = np.vstack([probabilities, given])
        for _ in range(_SMOOTHING_STEPS):
            smoothed = _SMOOTHING * (graph @ smoothed) + (1 - _SMOOTHING) * first
            smoothed[n_pool:] = given
        return smoothed[:n_pool]

    for _ in range(_ROUNDS):
        targets, trust = sharpened(guess())
        weights = _fit(
            vectors, np.vstack([targets, answers]), np.r_[trust, _KNOWN_WEIGHT * known.weights], weights, 12
        )
    return guess()


def sharpened(probabilities: Floats) -> tuple[Floats, Floats]:
    """Return the fractional labels to train on, and each text's weight."""
    squares = probabilities**2
    return squares / squares.sum(axis=1, keepdims=True), squares.max(axis=1)


def _likely_shares(given: Float32s, first_guesses: np.ndarray) -> Floats:
    """Return the shares of the first guesses, moved towards the examples' own if those are few."""
    n_given, n_labels = given.shape
    pull = _MAX_PULL / (1 + n_given / n_labels / _EXAMPLES_TO_HALVE)
    sizes = given.sum(axis=0)
    shares = (np.bincount(first_guesses, minlength=n_labels) + 1) ** (1 - pull) * (sizes + 1) ** pull
    return shares / shares.sum()


def _rebalanced(probabilities: Floats, shares: Floats) -> Floats:
    factors = np.ones(len(shares))
    for _ in range(20):
        means = factors * (probabilities.T @ (1 / (probabilities @ factors))) / len(probabilities)
        factors *= shares / np.maximum(means, 1e-9)
        factors /= factors.max()
    moved = probabilities * factors
    return moved / moved.sum(axis=1, keepdims=True)


def _smoothing_matrix(vectors: Float32s, weights: Float32s) -> "csr_array | None":
    """Return a matrix that averages each text's neighbours. One that is not mutual counts as the text."""
    from scipy.sparse import csr_array, diags_array

    if (n := len(vectors)) <= 2 * _NEIGHBOURS:
        return None
    nearest = np.empty((n, _NEIGHBOURS), np.int64)
    for rows in row_slices(n, n):
        distances = -vectors[rows] @ vectors.T
        distances[np.arange(len(distances)), np.arange(n)[rows]] = np.inf
        nearest[rows] = np.argpartition(distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
    best = (vectors @ weights).argmax(axis=1)
    agreement, by_chance = (best[nearest] == best[:, None]).mean(), ((np.bincount(best) / n) ** 2).sum()
    if agreement - by_chance <= _MIN_AGREEMENT * (1 - by_chance):
        return None
    links = csr_array((np.ones(nearest.size), nearest.ravel(), np.arange(n + 1) * _NEIGHBOURS), (n, n))
    mutual = links.multiply(links.T) / _NEIGHBOURS
    return csr_array(mutual + diags_array(1 - mutual.sum(axis=1)))


def _fit(
    vectors: Float32s, targets: np.ndarray, weights: Floats, start: np.ndarray, n_steps: int
) -> Float32s:
    """Fit logistic regression to fractional targets, which scikit-learn's does not take."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    counts = weights.astype(np.float32)[:, None]
    observed = counts * targets.astype(np.float32)

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        matrix = point.reshape(start.shape).astype(np.float32)
        logs = log_softmax(vectors @ matrix, axis=1)
        gradient = vectors.T @ (counts * np.exp(logs) - observed) + matrix / _VARIANCE
        return float(point @ point / (2 * _VARIANCE) - (observed * logs).sum()), gradient.ravel().astype(
            np.float64
        )

    options = {"maxiter": n_steps, "maxcor": 5}
    found = minimize(loss_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(start.shape).astype(np.float32)
