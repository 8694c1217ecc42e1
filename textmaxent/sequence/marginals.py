"""Each token's label probabilities over all valid sequences, by the forward–backward algorithm.

    P(y_t = y | x) = Σ_{states ending in y} α_t(state) β_t(state)

Marginals are T × L. α is rescaled to sum to 1 at every token, and β so that its mean under α is 1. A pruned
state keeps its α and takes that mean as its β, so any label that can follow a kept state has a marginal.

Every step's probabilities sum to 1 unless a label is barred or biased. Then β is 1 throughout, and the
forward pass is enough.
"""

import numpy as np

from textmaxent.base.arrays import Floats
from textmaxent.base.jit import kernel
from textmaxent.sequence.forward import forward, step_probabilities, successors
from textmaxent.sequence.lattice import Lattice


def marginals(lattice: Lattice) -> Floats:
    result = np.zeros(lattice.scores.shape)
    _forward_backward(lattice, not _is_normalised(lattice), result)
    return result


def log_totals(lattice: Lattice) -> Floats:
    """For each sentence, ln Σ exp(score) over its valid sequences."""
    if _is_normalised(lattice):
        return np.zeros(len(lattice.starts) - 1)
    return _forward_backward(lattice, False, np.empty((0, 0)))


def _is_normalised(lattice: Lattice) -> bool:
    return bool(lattice.allowed.all() and lattice.follows.all() and not lattice.bias.any())


@kernel()
def _forward_backward(lattice: Lattice, needs_beta: bool, result: Floats) -> Floats:
    """Returns the log totals, and fills in `result` unless it is empty."""
    n_labels, totals = len(lattice.bias), np.zeros(len(lattice.starts) - 1)
    step, boosts = np.empty(n_labels), np.exp(lattice.bias)
    beta, earlier_beta = np.empty(lattice.width), np.empty(lattice.width)
    states, alpha = np.empty(1024, np.int64), np.empty(1024)

    for sentence in range(len(totals)):
        start, length = lattice.starts[sentence], lattice.starts[sentence + 1] - lattice.starts[sentence]
        states, alpha, bounds, totals[sentence] = forward(lattice, sentence, states, alpha, result)
        beta[:] = 1.0
        for position in range(length - 1 if len(result) else -1, -1, -1):
            token, first, mean = start + position, bounds[position + 1], 0.0
            kept = 1 - _sum(result[token])
            for node in range(first, bounds[position + 2]):
                result[token, states[node] % n_labels] += kept * alpha[node] * beta[node - first]
            if not needs_beta:
                continue
            for node in range(bounds[position], first):
                step_probabilities(lattice, token, position, states[node], boosts, step)
                low, high, base = successors(lattice, states, bounds, position, node)
                for following in range(low, high):
                    step[states[following] - base] *= beta[following - first]
                earlier_beta[node - bounds[position]] = _sum(step)
                mean += alpha[node] * earlier_beta[node - bounds[position]]
            for at in range(first - bounds[position]):
                beta[at] = earlier_beta[at] / mean
    return totals


@kernel(fastmath={"reassoc"})
def _sum(values: Floats) -> float:
    total = 0.0
    for at in range(len(values)):
        total += values[at]
    return total
