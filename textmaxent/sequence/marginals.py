"""Each token's label probabilities over all valid sequences, by the forward–backward algorithm.

    P(y_t = y | x) ∝ Σ_{states ending in y} α_t(state) β_t(state)

Marginals are T × L. α and β are rescaled at every token. When `width` is below the number of states, only
that many are kept at each token, and the sums run over the sequences through them.
"""

import numpy as np

from textmaxent.base.jit import kernel
from textmaxent.base.keys import Floats
from textmaxent.sequence.forward import forward, step_probabilities
from textmaxent.sequence.lattice import Lattice, group_of, state_count


def marginals(lattice: Lattice, width: int) -> tuple[Floats, Floats]:
    """The marginals, and for each sentence ln Σ exp(score) over its valid sequences."""
    return _forward_backward(lattice, min(width, state_count(lattice)))


@kernel()
def _forward_backward(lattice: Lattice, width: int) -> tuple[Floats, Floats]:
    n_labels, n_contexts = len(lattice.bias), lattice.powers[-1]
    result = np.zeros((len(lattice.scores), n_labels))
    log_totals = np.zeros(len(lattice.starts) - 1)
    step, beta = np.empty(n_labels), np.empty(width)
    groups = np.empty(min(width, n_contexts), np.int64)
    cells = np.empty(len(groups) * n_labels)
    states, alpha = np.empty(1024, np.int64), np.empty(1024)

    for sentence in range(len(log_totals)):
        start, length = lattice.starts[sentence], lattice.starts[sentence + 1] - lattice.starts[sentence]
        states, alpha, bounds, log_totals[sentence] = forward(lattice, sentence, width, 0.0, states, alpha)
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
                    step_probabilities(lattice, token, position, states[node], step)
                    for label in range(n_labels):
                        beta[node - bounds[position]] += step[label] * cells[group * n_labels + label]
    return result, log_totals
