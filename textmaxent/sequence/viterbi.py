"""The n best label sequences: Viterbi, which becomes beam search when `width` is below the number of states.

    best_t(state) = max over earlier states of best_{t−1}(earlier) + step(earlier → state)

No step is above 0, so a prefix that scores below a whole sequence cannot begin the best one. A greedy
pass supplies such a sequence, and the exact pass then visits few states.

Paths are n × T; totals are sentences × n, and −inf where a sentence has fewer than n sequences.
"""

import numpy as np
from numpy.typing import NDArray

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


def best_paths(lattice: Lattice, width: int, n: int = 1) -> tuple[NDArray[np.int32], Floats]:
    lower_bounds = np.full(len(lattice.starts) - 1, -np.inf)
    if n > 1 or width < state_count(lattice):
        return _search(lattice, min(width, state_count(lattice)), n, lower_bounds)
    paths, totals = _search(lattice, 1, 1, lower_bounds)
    # A sequence with more than half of the probability has no rival, so its sentence is not searched again.
    undecided = totals[:, 0] <= np.log(0.5)
    if undecided.any():
        lower_bounds = np.where(undecided, totals[:, 0] - 1e-9 * (1 - totals[:, 0]), np.inf)
        exact_paths, exact_totals = _search(lattice, state_count(lattice), 1, lower_bounds)
        paths = np.where(np.repeat(undecided, np.diff(lattice.starts)), exact_paths, paths)
        totals[undecided] = exact_totals[undecided]
    return paths, totals


@kernel()
def _search(lattice: Lattice, width: int, n: int, lower_bounds: Floats) -> tuple[NDArray[np.int32], Floats]:
    n_labels, n_contexts = len(lattice.bias), lattice.powers[-1]
    paths = np.zeros((n, len(lattice.scores)), np.int32)
    totals = np.full((len(lower_bounds), n), -np.inf)
    step, top = np.empty(n_labels), np.empty(width)
    # Hypotheses alive at this token, those of one state together.
    states, scores = np.empty(width * n, np.int64), np.empty(width * n)
    # Candidates for the next: cell group · L + label holds its n best, in order.
    groups = np.empty(min(width, n_contexts), np.int64)
    best = np.empty((n, len(groups) * n_labels))
    origin = np.empty((n, len(groups) * n_labels), np.int64)
    # Every hypothesis of the sentence, as its parent · L + its label.
    backpointers = np.empty(1024, np.int64)

    for sentence in range(len(lower_bounds)):
        start, end = lattice.starts[sentence], lattice.starts[sentence + 1]
        states[0], scores[0] = 0, 0.0
        first, alive = 0, 1
        for token in range(start, end):
            n_groups = group = 0
            for live in range(alive):
                state = states[live]
                if live == 0 or state != states[live - 1]:
                    step_scores(lattice, token, token - start, state, step)
                    group = group_of(groups, n_groups, state % n_contexts)
                    if group == n_groups:
                        groups[group] = state % n_contexts
                        n_groups += 1
                        for rank in range(n):
                            for label in range(n_labels):
                                best[rank, group * n_labels + label] = -np.inf
                previous = state % n_labels if token > start else n_labels
                for label in range(n_labels):
                    score, cell, rank = scores[live] + step[label], group * n_labels + label, n - 1
                    if score < lower_bounds[sentence] or score <= best[rank, cell]:
                        continue
                    if lattice.allowed[token, label] and lattice.follows[previous, label]:
                        while rank > 0 and best[rank - 1, cell] < score:
                            best[rank, cell], origin[rank, cell] = (
                                best[rank - 1, cell],
                                origin[rank - 1, cell],
                            )
                            rank -= 1
                        best[rank, cell], origin[rank, cell] = score, first + live
            lowest, ties = -np.inf, 0
            if n_groups * n_labels > width:
                lowest, ties = beam_threshold(best[0], n_groups * n_labels, top)
            first, alive = first + alive, 0
            if first + width * n > len(backpointers):
                backpointers = with_capacity(backpointers, first + width * n)
            for group in range(n_groups):
                for label in range(n_labels):
                    cell = group * n_labels + label
                    if best[0, cell] < lowest or (best[0, cell] == lowest and ties == 0):
                        continue
                    ties -= best[0, cell] == lowest
                    for rank in range(n):
                        if best[rank, cell] > -np.inf:
                            states[alive], scores[alive] = groups[group] * n_labels + label, best[rank, cell]
                            backpointers[first + alive] = origin[rank, cell] * n_labels + label
                            alive += 1
        for rank in range(min(n, alive)):
            winner = 0
            for live in range(alive):
                winner = live if scores[live] > scores[winner] else winner
            totals[sentence, rank], scores[winner] = scores[winner], -np.inf
            node = first + winner
            for token in range(end - 1, start - 1, -1):
                node, paths[rank, token] = divmod(backpointers[node], n_labels)
    return paths, totals
