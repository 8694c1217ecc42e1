"""Merging the predicates that hold in exactly the same events, so that F × L weights become C × L.

Only the sum of such predicates' weights affects a probability. In text, they are a third to two thirds of
all predicates. A merged *column* has the sums of its predicates' weights, prior means and variances, and the
merged problem has the same optimum. The best way to split a column's weight again is by variance:

    w_p = μ_p + (σ_p² / Σσ²) · (Σw − Σμ)

Equal predicates are found by their *signatures*, which are sums over events and so can be streamed.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.jit import kernel
from textmaxent.base.sparse import ByPair, CsrArrays, as_dense, only_pairs, sparse_rows
from textmaxent.solvers.problem import Prior, Weights

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Signatures = NDArray[np.uint64]
"""3 × F. Over each predicate's events: the sums of a random key, of 1 and of the event's position.

Two predicates with different events have the same sum of keys with probability 2⁻⁶⁴.
"""
KEY_SUM, COUNT, POSITION_SUM = range(3)

# With no penalty, a step is damped as if its predicate also held in this many events of average loss.
# On the dev data of six corpora, accuracy changed little from 10 to 100, and more damping took more sweeps.
_DAMPING_EVENTS = 30.0


def add_signatures(rows: CsrArrays, positions: NDArray[np.int64], seed: int, signatures: Signatures) -> None:
    """Add a block of events to the signatures. Each block needs a different `seed`."""
    keys = np.random.PCG64(seed).random_raw(len(positions))
    _add_signatures(rows, keys, positions.view(np.uint64), signatures)


@kernel()
def _add_signatures(
    rows: CsrArrays, keys: NDArray[np.uint64], positions: NDArray[np.uint64], signatures: Signatures
) -> None:
    indptr, predicates = rows
    for n in range(len(keys)):
        key, position = keys[n], positions[n]
        for p in predicates[indptr[n] : indptr[n + 1]]:
            signatures[KEY_SUM, p] += key
            signatures[COUNT, p] += np.uint64(1)
            signatures[POSITION_SUM, p] += position


def prior_keys(prior: Prior) -> NDArray[np.uint64] | None:
    """Return keys that differ between predicates that the prior keeps apart, or None if it keeps none."""
    keys = None
    if prior.pairs is not None:  # Merged predicates must be paired with the same labels.
        pairs, by_label = prior.pairs, np.random.PCG64(0).jumped().random_raw(prior.pairs.shape[1])
        # A product of dense matrices would first copy the pairs as 64-bit numbers.
        keys = (
            np.einsum("py,y->p", pairs, by_label)
            if isinstance(pairs, np.ndarray)
            else (pairs != 0) @ by_label
        )
    if prior.l1 and prior.mean is not None:
        # Weights that are pulled to means other than 0 can differ in sign, and then Σ|w| is not |Σw|.
        has_mean = (prior.mean != 0).sum(axis=1) > 0
        unique = np.arange(1, len(has_mean) + 1, dtype=np.uint64) * has_mean
        keys = unique if keys is None else keys + unique
    return keys


def find_columns(
    signatures: Signatures, keys: NDArray[np.uint64] | None
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return each predicate's column, and one predicate of each column. `keys` is from `prior_keys`.

    The most frequent columns come first, and equally frequent ones follow the order of their events. A pass
    over the events then reads the weights from the cache, or in order.
    """
    hashes = signatures[KEY_SUM] if keys is None else signatures[KEY_SUM] + keys
    distinct, hash_numbers = np.unique(hashes, return_inverse=True)
    chosen = np.empty(len(distinct), np.int64)
    chosen[hash_numbers] = np.arange(len(hashes))
    counts, positions = signatures[COUNT, chosen].astype(np.float64), signatures[POSITION_SUM, chosen]
    order = np.argsort(positions / (positions.max(initial=0) + 1.0) - counts)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks[hash_numbers], chosen[order]


class Merging:
    """Converts the prior and the weights between F predicates and C columns."""

    def __init__(self, prior: Prior, column_of: NDArray[np.int64], predicate_of: NDArray[np.int64]) -> None:
        """The prior must be masked. The other two are from `find_columns`."""
        self._column_of, self._predicate_mean = column_of, prior.mean
        variances = np.ones(len(column_of)) if prior.variances is None else prior.variances
        self.variances = np.bincount(column_of, variances, len(predicate_of)).astype(np.float64)
        """Each column's σ². With no Gaussian term, each of its predicates counts as 1."""
        self._shares = variances / self.variances[column_of]
        self.prior = Prior(
            None if prior.variances is None else self.variances,
            None if prior.mean is None else self._add_up(prior.mean),
            None if prior.pairs is None else prior.pairs[predicate_of],
            prior.l1,
        )

    def damping(self, total_weight: float) -> Floats | None:
        """With no penalty, return the numbers that, times J, replace each column's 1/σ² in a relaxed step.

        Many sets of weights then fit the events equally well, and the steps decide among them. A rare
        predicate's slope and curvature vanish together, so without damping it would gain as much weight in
        each sweep as a frequent one, however certain its events already were. With damping it moves in
        proportion to its slope, which keeps the weights small. Damping changes neither J nor its optimum.
        """
        return None if self.prior.is_penalised else _DAMPING_EVENTS / total_weight / self.variances

    def merge(self, weights: ByPair | None) -> ByPair | None:
        """Return the C × L weights for these F × L. For None, return the merged prior's mean."""
        return self.prior.mean if weights is None else self.existing(self._add_up(weights))

    def existing(self, values: ByPair) -> ByPair:
        """Return these C × L values with 0 for the pairs that do not exist."""
        return values if self.prior.pairs is None else only_pairs(values, self.prior.pairs)

    def split(self, merged: Weights) -> Weights:
        """Return the F × L weights for these C × L, as a new array."""
        mean = self._predicate_mean
        weights = np.take(
            merged if mean is None else merged - as_dense(self.prior.mean), self._column_of, axis=0
        )
        weights *= self._shares.astype(weights.dtype)[:, None]
        if mean is None:
            return weights
        weights += as_dense(mean)
        if self.prior.l1:  # A weight that is exactly 0 must stay so, in spite of rounding.
            alone = np.flatnonzero(self._shares == 1)
            weights[alone] = merged[self._column_of[alone]]
        return weights

    def split_sparse(self, merged: "csr_array") -> "csr_array":
        """Split sparse weights. Stored zeros are kept only if the prior has no mean."""
        mean = self._predicate_mean
        weights: csr_array = self.prior.offsets(merged)[self._column_of]
        weights.data *= np.repeat(self._shares.astype(np.float32), np.diff(weights.indptr))
        if mean is not None:  # Under L1, a predicate with a mean has its own column, so 0 stays exact.
            weights = (weights + mean).astype(np.float32, copy=False)
        weights.sort_indices()
        return weights

    def _add_up(self, weights: ByPair) -> ByPair:
        n = len(self._column_of)
        members = sparse_rows(
            np.arange(n + 1), self._column_of, np.ones(n, np.float32), len(self.variances)
        ).T
        return members @ weights if isinstance(weights, np.ndarray) else members.tocsr() @ weights
