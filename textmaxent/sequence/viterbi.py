"""The n best label sequences: Viterbi, which becomes beam search when the lattice is pruned.

    best_t(state) = max over earlier states of best_{t−1}(earlier) + step(earlier → state)

No step is above 0, so a prefix that scores below a whole sequence cannot begin the best one. A greedy
pass supplies such a sequence, and the exact pass then visits few states, or none.

Paths are n × T; totals are sentences × n, and −inf where a sentence has fewer than n sequences.
"""

import math

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.jit import kernel
from textmaxent.sequence.beam import choose_cells, list_contexts, place_of, push, with_capacity
from textmaxent.sequence.lattice import Lattice, is_exact, local_scores


def best_paths(lattice: Lattice, n: int = 1) -> tuple[NDArray[np.int32], Floats]:
    paths = np.zeros((n, len(lattice.scores)), np.int32)
    totals = np.full((len(lattice.starts) - 1, n), -np.inf)
    lower_bounds = np.full(len(totals), -np.inf)
    if n == 1 and is_exact(lattice):
        _greedy(lattice, paths, totals, lower_bounds)
    _search(lattice, paths, totals, lower_bounds)
    return paths, totals


@kernel()
def _just_below(score: float) -> float:
    """Leaves room for rounding, however low the score."""
    return score - 1e-9 * (1 - score)


@kernel()
def _greedy(lattice: Lattice, paths: NDArray[np.int32], totals: Floats, lower_bounds: Floats) -> None:
    """A sentence's bound is infinite if every turn off the greedy path scores below the whole of it."""
    n_labels = len(lattice.bias)
    step = np.empty(n_labels)
    for sentence in range(len(totals)):
        start, state, previous, total, rival = lattice.starts[sentence], 0, n_labels, 0.0, -np.inf
        for token in range(start, lattice.starts[sentence + 1]):
            total -= math.log(local_scores(lattice, token, token - start, state, step, False))
            winner, best, second = 0, -np.inf, -np.inf
            for label in range(n_labels):
                if lattice.allowed[token, label] & lattice.follows[previous, label]:
                    score = step[label] + lattice.bias[label]
                    winner = label if score > best else winner
                    best, second = max(best, score), max(second, min(best, score))
            total, rival = total + best, max(rival, total + second)
            paths[0, token], previous, state = winner, winner, state % lattice.powers[-1] * n_labels + winner
        totals[sentence, 0], bound = total, _just_below(total)
        lower_bounds[sentence] = bound if rival > bound else np.inf


@kernel()
def _search(lattice: Lattice, paths: NDArray[np.int32], totals: Floats, lower_bounds: Floats) -> None:
    n, n_labels, modulus, width = len(paths), len(lattice.bias), lattice.powers[-1], lattice.width
    step, top, leaders, margin = np.empty(n_labels), np.empty(width), np.empty(n), np.log(lattice.floor)
    # Hypotheses alive at this token, those of one state together and in order.
    states, scores = np.empty(width * n, np.int64), np.empty(width * n)
    # Candidates for the next: each cell holds its `sizes[cell]` best, in order.
    contexts = np.empty(min(width, modulus), np.int64)
    n_cells = len(contexts) * n_labels
    best, origin = np.empty((n, n_cells)), np.empty((n, n_cells), np.int64)
    firsts, sizes, chosen = best[0], np.empty(n_cells, np.int32), np.empty(n_cells, np.int64)
    # Every hypothesis of the sentence, as its parent · L + its label.
    backpointers = np.empty(1024, np.int64)

    for sentence in range(len(lower_bounds)):
        if lower_bounds[sentence] == np.inf:
            continue
        start, end = lattice.starts[sentence], lattice.starts[sentence + 1]
        states[0], scores[0] = 0, 0.0
        first, alive = 0, 1
        for token in range(start, end):
            n_contexts = list_contexts(states, 0, alive, modulus, contexts)
            for cell in range(n_contexts * n_labels):
                firsts[cell], sizes[cell] = -np.inf, 0
            # The floor is measured from the nth best prefix, so that n always remain.
            leaders[:], lowest, high = -np.inf, lower_bounds[sentence], 0
            while high < alive:
                low, state = high, states[high]
                while high < alive and states[high] == state:
                    high += 1
                log_total = math.log(local_scores(lattice, token, token - start, state, step, False))
                row = place_of(contexts, 0, n_contexts, state % modulus)
                previous, head = state % n_labels if token > start else n_labels, scores[low] - log_total
                for label in range(n_labels):
                    gain = step[label] + lattice.bias[label]
                    if head + gain <= lowest:
                        continue
                    if not lattice.allowed[token, label] & lattice.follows[previous, label]:
                        continue
                    cell = row * n_labels + label
                    for live in range(low, high):
                        score, rank = scores[live] - log_total + gain, min(sizes[cell], n - 1)
                        if score <= lowest or (sizes[cell] == n and score <= best[rank, cell]):
                            break
                        while rank > 0 and best[rank - 1, cell] < score:
                            best[rank, cell] = best[rank - 1, cell]
                            origin[rank, cell] = origin[rank - 1, cell]
                            rank -= 1
                        best[rank, cell], origin[rank, cell] = score, first + live
                        sizes[cell] = min(sizes[cell] + 1, n)
                        if lattice.floor and score > leaders[n - 1]:
                            push(leaders, score)
                            lowest = _just_below(leaders[n - 1]) + margin
            count = choose_cells(firsts, n_contexts * n_labels, lowest, top, chosen)
            first, alive = first + alive, 0
            if first + count * n > len(backpointers):
                backpointers = with_capacity(backpointers, first + count * n)
            for at in range(count):
                cell = chosen[at]
                row, label = divmod(cell, n_labels)
                for rank in range(sizes[cell]):
                    states[alive], scores[alive] = contexts[row] * n_labels + label, best[rank, cell]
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
