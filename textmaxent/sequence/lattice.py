"""The label sequences of a batch of sentences, as a maximum-entropy Markov model scores them.

    score(y₁ … y_T) = Σ_t ln P(y_t | x, y_{t−K} … y_{t−1}) + bias[y_t]

T tokens, L labels, order K. A state is the last K labels, as the digits of a number in base L. Rules that
read no label are summed beforehand into `scores`. Each of the others leaves a partial key at the token,
which a state's labels extend to a predicate's key.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.jit import kernel
from textmaxent.base.keys import RULE_MASK, Keys, extend, find, padding

# Keeps a forced but very unlikely label from leaving a sentence with no probability at all.
_LOWEST_SCORE = -300.0
_SERIES = tuple(1 / math.factorial(power) for power in range(12))
# These let loops over labels run several labels at a time. Infinities keep their meaning.
_VECTORISE = {"reassoc", "contract", "nnan", "nsz"}


class Lattice(NamedTuple):
    starts: NDArray[np.int64]
    """Each sentence's first token, and then T."""
    scores: Floats
    """T × L."""
    partial_key_indptr: NDArray[np.int64]
    partial_keys: Keys
    """Token t has partial_keys[partial_key_indptr[t] : partial_key_indptr[t + 1]]."""
    history_bits: NDArray[np.int64]
    """For each rule, bit d is set if it reads the label d tokens back."""
    keys: Keys
    directory: NDArray[np.int32]
    shift: np.uint64
    """With `keys` and `directory`, the `Index` of the model's predicates."""
    weight_indptr: NDArray[np.int64]
    weight_labels: NDArray[np.uint16]
    weight_values: NDArray[np.float32]
    """With the two before it, the weights as a sparse matrix of predicates × labels."""
    label_hashes: Keys
    powers: NDArray[np.int64]
    """L⁰ … L^(K−1), with K at least 1."""
    inverse_temperature: float
    bias: Floats
    """L, none above 0."""
    allowed: NDArray[np.bool_]
    """T × L, already narrowed by `remove_dead_ends`."""
    follows: NDArray[np.bool_]
    """(L + 1) × (L + 1): whether a label may follow another. L stands for a sentence's edge."""
    width: int
    """The most states that a search keeps at a token. No more than there are."""
    floor: float
    """A state is kept only if it has more than this share of the best one's probability."""


def state_count(lattice: Lattice) -> int:
    return int(lattice.powers[-1]) * len(lattice.bias)


def is_exact(lattice: Lattice) -> bool:
    return lattice.width == state_count(lattice) and not lattice.floor


def widened(lattice: Lattice, width: int) -> Lattice:
    return lattice._replace(width=max(lattice.width, min(width, state_count(lattice))))


@kernel(fastmath=_VECTORISE)
def local_scores(
    lattice: Lattice, token: int, position: int, state: int, out: Floats, exponentiate: bool
) -> float:
    """Writes ln(Z · P(y | x, state)), or its exp, and returns Z. `position` is within the sentence."""
    n_labels = len(out)
    for label in range(n_labels):
        out[label] = lattice.scores[token, label]
    for entry in range(lattice.partial_key_indptr[token], lattice.partial_key_indptr[token + 1]):
        key = lattice.partial_keys[entry]
        bits = lattice.history_bits[np.int64(key & RULE_MASK)]
        for distance in range(len(lattice.powers), 0, -1):
            if bits >> distance & 1:
                if distance > position:
                    key = extend(key, padding(position - distance))
                else:
                    key = extend(key, lattice.label_hashes[state // lattice.powers[distance - 1] % n_labels])
        predicate = find(lattice.keys, lattice.directory, lattice.shift, key)
        if predicate >= 0:
            # Unsigned positions spare the loop a test for negative indices.
            low, high = lattice.weight_indptr[predicate], lattice.weight_indptr[predicate + 1]
            for at in range(np.uint64(low), np.uint64(high)):
                out[lattice.weight_labels[at]] += lattice.weight_values[at]
    most, total = highest(out), 0.0
    for label in range(n_labels):
        score = (out[label] - most) * lattice.inverse_temperature
        share = _exp(score if score > _LOWEST_SCORE else _LOWEST_SCORE)
        out[label] = share if exponentiate else score
        total += share
    return total


@kernel(fastmath=_VECTORISE)
def highest(values: Floats) -> float:
    most = values[0]
    for at in range(len(values)):
        most = values[at] if values[at] > most else most
    return float(most)


@kernel(fastmath=_VECTORISE)
def _exp(x: float) -> float:
    """eˣ = 2ᵏ · eʳ to 13 digits, for x from −700 to 0. A loop that calls `math.exp` is not vectorised."""
    k = np.floor(x * (1 / math.log(2)) + 0.5)
    r = x - k * math.log(2)
    # Two halves of the series, so that neither waits for the other.
    even, odd = _SERIES[10], _SERIES[11]
    for power in range(8, -1, -2):
        even, odd = even * (r * r) + _SERIES[power], odd * (r * r) + _SERIES[power + 1]
    return float((even + odd * r) * np.int64((np.int32(k) + 1023) << 52).view(np.float64))


@kernel()
def remove_dead_ends(
    starts: NDArray[np.int64], allowed: NDArray[np.bool_], follows: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Narrows `allowed` to labels from which a sentence can be finished, so that no beam gets stuck.

    Returns whether each sentence has a valid sequence at all.
    """
    edge = allowed.shape[1]
    possible = np.ones(len(starts) - 1, np.bool_)
    # The labels that can come next, and for each label the last that could follow it, which often still can.
    ahead, witnesses = np.empty(edge, np.int64), np.zeros(edge, np.int64)
    for sentence in range(len(possible)):
        start, end = starts[sentence], starts[sentence + 1]
        n_ahead = 0
        for token in range(end - 1, start - 1, -1):
            for label in range(edge):
                witness = witnesses[label]
                if token == end - 1:
                    allowed[token, label] &= follows[label, edge]
                elif allowed[token, label] and not (allowed[token + 1, witness] and follows[label, witness]):
                    allowed[token, label] = False
                    for at in range(n_ahead):
                        if follows[label, ahead[at]]:
                            allowed[token, label], witnesses[label] = True, ahead[at]
                            break
            n_ahead, possible[sentence] = 0, False
            for label in range(edge):
                if allowed[token, label]:
                    ahead[n_ahead] = label
                    n_ahead += 1
                    possible[sentence] |= follows[edge, label]
    return possible
