"""The forward pass over one sentence, which the marginals of tokens and of spans share.

    α_t(state) ∝ Σ_{earlier states} α_{t−1}(earlier) · exp step(earlier → state)

A node is a state that is kept at a token, and `states` and `alpha` have one place a node. Nodes bounds[i] up
to bounds[i + 1] are those after i tokens. At every token α is rescaled to sum to 1, and at most `width` nodes
are kept, each with an α above `floor`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.base.keys import Floats
from textmaxent.sequence.lattice import Lattice, beam_threshold, group_of, step_scores, with_capacity

# Keeps a forced but very unlikely label from leaving a sentence with no probability at all.
_LOWEST_STEP = -300.0


@kernel()
def forward(
    lattice: Lattice, sentence: int, width: int, floor: float, states: NDArray[np.int64], alpha: Floats
) -> tuple[NDArray[np.int64], Floats, NDArray[np.int64], float]:
    """`states` and `alpha`, which are reused if long enough; the bounds; and ln Σ exp(score)."""
    n_labels, n_contexts = len(lattice.bias), lattice.powers[-1]
    step, top = np.empty(n_labels), np.empty(width)
    groups = np.empty(min(width, n_contexts), np.int64)
    cells = np.empty(len(groups) * n_labels)
    start, length = lattice.starts[sentence], lattice.starts[sentence + 1] - lattice.starts[sentence]
    bounds, log_total = np.zeros(length + 2, np.int64), 0.0
    states[0], alpha[0], bounds[1] = 0, 1.0, 1
    for position in range(length):
        n_groups, total = 0, 0.0
        for node in range(bounds[position], bounds[position + 1]):
            step_probabilities(lattice, start + position, position, states[node], step)
            group = group_of(groups, n_groups, states[node] % n_contexts)
            if group == n_groups:
                groups[group] = states[node] % n_contexts
                cells[group * n_labels : (group + 1) * n_labels] = 0.0
                n_groups += 1
            for label in range(n_labels):
                cells[group * n_labels + label] += alpha[node] * step[label]
                total += alpha[node] * step[label]
        lowest, ties, above = floor * total, 0, 0
        for cell in range(n_groups * n_labels):
            above += cells[cell] > lowest
        if above > width:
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
        log_total += math.log(total)
    return states, alpha, bounds, log_total


@kernel()
def step_probabilities(lattice: Lattice, token: int, position: int, state: int, out: Floats) -> None:
    step_scores(lattice, token, position, state, out)
    previous = state % len(out) if position else len(out)
    for label in range(len(out)):
        is_valid = lattice.allowed[token, label] and lattice.follows[previous, label]
        out[label] = math.exp(max(out[label], _LOWEST_STEP)) if is_valid else 0.0
