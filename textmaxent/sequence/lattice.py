"""The label sequences of a batch of sentences, as a maximum-entropy Markov model scores them.

    score(y₁ … y_T) = Σ_t ln P(y_t | x, y_{t−K} … y_{t−1}) + bias[y_t]

T tokens, L labels, order K. A state is the last K labels, as the digits of a number in base L. Rules that
read no label are summed beforehand into `scores`. Each of the others leaves a partial key at the token,
which a state's labels extend to a predicate's key.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.base.keys import RULE_MASK, Floats, Keys, extend, find, padding

# exp of this is below the precision of a sum that includes exp(0).
_NEGLIGIBLE = -37.0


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


def state_count(lattice: Lattice) -> int:
    return int(lattice.powers[-1]) * len(lattice.bias)


@kernel(inline="always")
def step_scores(lattice: Lattice, token: int, position: int, state: int, out: Floats) -> None:
    """ln P(y | x, state) + bias[y] for the token at `position` in its sentence."""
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
            for at in range(lattice.weight_indptr[predicate], lattice.weight_indptr[predicate + 1]):
                out[lattice.weight_labels[at]] += lattice.weight_values[at]
    highest = -np.inf
    for label in range(n_labels):
        highest = max(highest, out[label])
    total = 0.0
    for label in range(n_labels):
        out[label] = (out[label] - highest) * lattice.inverse_temperature
        if out[label] > _NEGLIGIBLE:
            total += math.exp(out[label])
    log_total = math.log(total)
    for label in range(n_labels):
        out[label] += lattice.bias[label] - log_total


@kernel()
def remove_dead_ends(
    starts: NDArray[np.int64], allowed: NDArray[np.bool_], follows: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Narrows `allowed` to labels from which a sentence can be finished, so that no beam gets stuck.

    Returns whether each sentence has a valid sequence at all.
    """
    edge = allowed.shape[1]
    possible = np.ones(len(starts) - 1, np.bool_)
    for sentence in range(len(possible)):
        start, end = starts[sentence], starts[sentence + 1]
        for token in range(end - 1, start - 1, -1):
            can_start = False
            for label in range(edge):
                can_finish = token == end - 1 and follows[label, edge]
                if token < end - 1 and allowed[token, label]:
                    for following in range(edge):
                        if allowed[token + 1, following] and follows[label, following]:
                            can_finish = True
                            break
                allowed[token, label] &= can_finish
                can_start |= allowed[token, label] and follows[edge, label]
            possible[sentence] = can_start
    return possible


@kernel()
def group_of(groups: NDArray[np.int64], count: int, context: int) -> int:
    """The place of `context` among the first `count` groups; if it has none, `count`.

    A context is a state less its oldest label. States that share one lead to the same next states.
    """
    for group in range(count):
        if groups[group] == context:
            return group
    return count


@kernel()
def beam_threshold(values: Floats, count: int, top: Floats) -> tuple[float, int]:
    """The lowest of the `len(top)` highest among the first `count` values, and how many of them equal it."""
    top[:] = -np.inf
    for value in values[:count]:
        at = len(top) - 1
        if value > top[at]:
            while at > 0 and top[at - 1] < value:
                top[at] = top[at - 1]
                at -= 1
            top[at] = value
    ties = 0
    for value in top:
        ties += value == top[-1]
    return top[-1], ties


@kernel()
def with_capacity(array: NDArray[Any], size: int) -> NDArray[Any]:
    """The array, or a longer copy if it has fewer than `size` places."""
    if size <= len(array):
        return array
    larger = np.empty(size + size // 2, array.dtype)
    for at in range(len(array)):
        larger[at] = array[at]
    return larger
