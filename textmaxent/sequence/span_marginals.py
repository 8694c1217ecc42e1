"""The probability of whole spans: the share of the sequences in which `find_spans` finds each one.

    P(kind k from s to e) = Σ_state α_s(state) γ_s(state) / Σ_state α_s(state) β_s(state)

γ is β over only those sequences in which y_s opens a span of kind k, y_{s+1} … y_{e−1} continue it, and y_e
does not. So it covers every way of spelling the span, such as B-PER or I-PER after O. Spans do not overlap,
so one γ, carried beside β, serves all of a sentence's in one backward pass.

Paths and probabilities have T places. `kinds` is L, and `continues` (L + 1) × L, as `span_tables` gives them.
"""

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.jit import kernel
from textmaxent.sequence.forward import forward, step_probabilities, successors
from textmaxent.sequence.lattice import Lattice

# Even an exact search drops states so far below the best. With a history of two labels, that is most of them.
_FLOOR = 1e-5


def span_marginals(
    lattice: Lattice,
    path: NDArray[np.int32],
    kinds: NDArray[np.int64],
    continues: NDArray[np.bool_],
) -> Floats:
    """At the first token of each span of `path`, the span's probability. NaN at the other tokens."""
    previous = np.roll(path, 1)
    previous[lattice.starts[lattice.starts < len(path)]] = len(kinds)
    goes_on = continues[previous, path]
    return _backward(lattice._replace(floor=_FLOOR), kinds[path], goes_on, kinds, continues)


@kernel()
def _backward(
    lattice: Lattice,
    kind_at: NDArray[np.int64],
    goes_on: NDArray[np.bool_],
    kinds: NDArray[np.int64],
    continues: NDArray[np.bool_],
) -> Floats:
    n_labels, result = len(lattice.bias), np.full(len(kind_at), np.nan)
    step, boosts, nowhere = np.empty(n_labels), np.exp(lattice.bias), np.empty((0, 0))
    beta, gamma = np.empty(lattice.width), np.empty(lattice.width)
    next_beta, next_gamma = np.empty(lattice.width), np.empty(lattice.width)
    states, alpha = np.empty(1024, np.int64), np.empty(1024)

    for sentence in range(len(lattice.starts) - 1):
        start, end = lattice.starts[sentence], lattice.starts[sentence + 1]
        first = start
        while first < end and kind_at[first] < 0:
            first += 1
        if first == end:
            continue
        states, alpha, bounds, _ = forward(lattice, sentence, states, alpha, nowhere)
        next_beta[:], next_gamma[:] = 1.0, 1.0
        for token in range(end - 1, first - 1, -1):
            position = token - start
            total = opened = 0.0
            for node in range(bounds[position], bounds[position + 1]):
                low, high, base = successors(lattice, states, bounds, position, node)
                previous = states[node] % n_labels if position else n_labels
                free = inside = closed = opening = 0.0
                if low < high:
                    step_probabilities(lattice, token, position, states[node], boosts, step)
                for following in range(low, high):
                    label, at = states[following] - base, following - bounds[position + 1]
                    free += step[label] * next_beta[at]
                    if continues[previous, label]:
                        inside += step[label] * next_gamma[at]
                    else:
                        closed += step[label] * next_beta[at]
                        if kinds[label] == kind_at[token]:
                            opening += step[label] * next_gamma[at]
                beta[node - bounds[position]] = free
                # Unless a span goes on here, γ starts afresh for one that may end just before.
                gamma[node - bounds[position]] = inside if goes_on[token] else closed
                total += alpha[node] * free
                opened += alpha[node] * opening
            for at in range(bounds[position + 1] - bounds[position]):
                next_beta[at], next_gamma[at] = beta[at] / total, gamma[at] / total
            if kind_at[token] >= 0 and not goes_on[token]:
                result[token] = min(opened / total, 1.0)
    return result
