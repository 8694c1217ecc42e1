"""The forward pass over one sentence, which the marginals of tokens and of spans share.

    α_t(state) ∝ Σ_{earlier states} α_{t−1}(earlier) · exp step(earlier → state)

A node is a state that is kept at a token, and `states` and `alpha` have one place a node. Nodes bounds[i] up
to bounds[i + 1] are those after i tokens. Their α is rescaled to sum to 1, so they stand in for the states
that were pruned.
"""

import math

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.jit import kernel
from textmaxent.sequence.beam import choose_cells, list_contexts, place_of, with_capacity
from textmaxent.sequence.lattice import Lattice, highest, local_scores


@kernel()
def forward(
    lattice: Lattice, sentence: int, states: NDArray[np.int64], alpha: Floats, pruned: Floats
) -> tuple[NDArray[np.int64], Floats, NDArray[np.int64], float]:
    """`states` and `alpha`, which are reused if long enough; the bounds; and ln Σ exp(score).

    Unless it is empty, `pruned` is T × L, and gains the share of α that was pruned at each token and label.
    """
    n_labels, modulus = len(lattice.bias), lattice.powers[-1]
    step, top, boosts = np.empty(n_labels), np.empty(lattice.width), np.exp(lattice.bias)
    contexts = np.empty(min(lattice.width, modulus), np.int64)
    cells, chosen = np.empty(len(contexts) * n_labels), np.empty(len(contexts) * n_labels, np.int64)
    start, length = lattice.starts[sentence], lattice.starts[sentence + 1] - lattice.starts[sentence]
    bounds, log_total = np.zeros(length + 2, np.int64), 0.0
    states[0], alpha[0], bounds[1] = 0, 1.0, 1
    for position in range(length):
        token, first, total, kept = start + position, bounds[position + 1], 0.0, 0.0
        n_contexts = list_contexts(states, bounds[position], first, modulus, contexts)
        used = cells[: n_contexts * n_labels]
        used[:] = 0.0
        for node in range(bounds[position], first):
            total += alpha[node] * step_probabilities(lattice, token, position, states[node], boosts, step)
            row = place_of(contexts, 0, n_contexts, states[node] % modulus)
            _add(cells[row * n_labels :], alpha[node], step)
        count = choose_cells(cells, len(used), lattice.floor * highest(used), top, chosen)
        states, alpha = with_capacity(states, first + count), with_capacity(alpha, first + count)
        for at in range(count):
            kept += cells[chosen[at]]
        for at in range(count):
            row, label = divmod(chosen[at], n_labels)
            states[first + at], alpha[first + at] = contexts[row] * n_labels + label, cells[chosen[at]] / kept
            cells[chosen[at]] = 0.0
        for row in range(n_contexts if len(pruned) else 0):
            _add(pruned[token], 1 / total, cells[row * n_labels : (row + 1) * n_labels])
        bounds[position + 2] = first + count
        log_total += math.log(total)
    return states, alpha, bounds, log_total


@kernel(fastmath={"reassoc", "contract"})
def step_probabilities(
    lattice: Lattice, token: int, position: int, state: int, boosts: Floats, out: Floats
) -> float:
    """Writes exp step(state → y), or 0 where y is not valid, and returns the sum. `boosts` is exp bias."""
    scale, total = 1 / local_scores(lattice, token, position, state, out, True), 0.0
    allowed, follows = lattice.allowed[token], lattice.follows[state % len(out) if position else len(out)]
    for label in range(len(out)):
        out[label] *= scale * boosts[label] * (allowed[label] & follows[label])
        total += out[label]
    return total


@kernel()
def successors(
    lattice: Lattice, states: NDArray[np.int64], bounds: NDArray[np.int64], position: int, node: int
) -> tuple[int, int, int]:
    """The range of nodes that this one leads to, and what their states exceed their labels by."""
    base = states[node] % lattice.powers[-1] * len(lattice.bias)
    low = place_of(states, bounds[position + 1], bounds[position + 2], base)
    return low, place_of(states, low, bounds[position + 2], base + len(lattice.bias)), base


@kernel()
def _add(sums: Floats, factor: float, values: Floats) -> None:
    for at in range(len(values)):
        sums[at] += factor * values[at]
