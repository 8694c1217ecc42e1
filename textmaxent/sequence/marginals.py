"""Each token's label probabilities over all valid sequences, by the forward–backward algorithm.

    P(y_t = y | x) ∝ Σ_{states ending in y} α_t(state) β_t(state)

Marginals are T × L. α and β are rescaled at every token. When `width` is below the number of states, only
that many are kept at each token, and the sums run over the sequences through them.
"""

import math

import numpy as np

from textmaxent.base.jit import kernel
from textmaxent.base.keys import Floats
from textmaxent.sequence.lattice import (
    Lattice,
    beam_threshold,
    group_of,
    state_count,
    step_scores,
    with_capacity,
)

# Keeps a forced but very unlikely label from leaving a sentence with no probability at all.
_LOWEST_STEP = -300.0


def marginals(lattice: Lattice, width: int) -> tuple[Floats, Floats]:
    """The marginals, and for each sentence ln Σ exp(score) over its valid sequences."""
    return _forward_backward(lattice, min(width, state_count(lattice)))


@kernel()
def _forward_backward(lattice: Lattice, width: int) -> tuple[Floats, Floats]:
    n_labels, n_contexts = len(lattice.bias), lattice.powers[-1]
    result = np.zeros((len(lattice.scores), n_labels))
    log_totals = np.zeros(len(lattice.starts) - 1)
    step, top, beta = np.empty(n_labels), np.empty(width), np.empty(width)
    groups = np.empty(min(width, n_contexts), np.int64)
    cells = np.empty(len(groups) * n_labels)
    states, alpha = np.empty(1024, np.int64), np.empty(1024)

    for sentence in range(len(log_totals)):
        start, length = lattice.starts[sentence], lattice.starts[sentence + 1] - lattice.starts[sentence]
        # Nodes bounds[i] up to bounds[i + 1] are the states after i tokens.
        bounds = np.zeros(length + 2, np.int64)
        states[0], alpha[0], bounds[1] = 0, 1.0, 1
        for position in range(length):
            n_groups, total = 0, 0.0
            for node in range(bounds[position], bounds[position + 1]):
                _step_probabilities(lattice, start + position, position, states[node], step)
                group = group_of(groups, n_groups, states[node] % n_contexts)
                if group == n_groups:
                    groups[group] = states[node] % n_contexts
                    cells[group * n_labels : (group + 1) * n_labels] = 0.0
                    n_groups += 1
                for label in range(n_labels):
                    cells[group * n_labels + label] += alpha[node] * step[label]
                    total += alpha[node] * step[label]
            lowest, ties = 0.0, 0
            if n_groups * n_labels > width:
                lowest, ties = beam_threshold(cells, n_groups * n_labels, top)
            node = bounds[position + 1]
            states, alpha = with_capacity(states, node + width), with_capacity(alpha, node + width)
            for cell in range(n_groups * n_labels):
                if cells[cell] > lowest or (cells[cell] == lowest > 0 and ties > 0):
                    ties -= cells[cell] == lowest
                    states[node] = groups[cell // n_labels] * n_labels + cell % n_labels
                    alpha[node] = cells[cell] / total
                    node += 1
            bounds[position + 2] = node
            log_totals[sentence] += math.log(total)

        beta[:] = 1.0
        for position in range(length - 1, -1, -1):
            token, n_groups, total = start + position, 0, 0.0
            for node in range(bounds[position + 1], bounds[position + 2]):
                total += alpha[node] * beta[node - bounds[position + 1]]
            for node in range(bounds[position + 1], bounds[position + 2]):
                context, label = divmod(states[node], n_labels)
                group = group_of(groups, n_groups, context)
                if group == n_groups:
                    groups[group] = context
                    cells[group * n_labels : (group + 1) * n_labels] = 0.0
                    n_groups += 1
                cells[group * n_labels + label] = beta[node - bounds[position + 1]] / total
                result[token, label] += alpha[node] * cells[group * n_labels + label]
            for node in range(bounds[position], bounds[position + 1]):
                group = group_of(groups, n_groups, states[node] % n_contexts)
                beta[node - bounds[position]] = 0.0
                if group < n_groups:
                    _step_probabilities(lattice, token, position, states[node], step)
                    for label in range(n_labels):
                        beta[node - bounds[position]] += step[label] * cells[group * n_labels + label]
    return result, log_totals


@kernel()
def _step_probabilities(lattice: Lattice, token: int, position: int, state: int, out: Floats) -> None:
    step_scores(lattice, token, position, state, out)
    previous = state % len(out) if position else len(out)
    for label in range(len(out)):
        is_valid = lattice.allowed[token, label] and lattice.follows[previous, label]
        out[label] = math.exp(max(out[label], _LOWEST_STEP)) if is_valid else 0.0
