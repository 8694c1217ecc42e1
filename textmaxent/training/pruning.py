"""Small models: which weights can go."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.keys import Index, is_bias, running_total
from textmaxent.model.decision import length_scales
from textmaxent.model.model import Model
from textmaxent.model.weights import SparseWeights
from textmaxent.solvers.objective import as_matrix
from textmaxent.solvers.problem import BinaryMatrix, ByPair
from textmaxent.training.training_set import event_masses

# Pruning may move the lead of an event's best label over its second by this much, as a root mean square.
_TOLERATED_SHIFT = 0.05
# Under a strong prior all leads are small, and the shift must be small beside them too.
_TOLERATED_SHARE = 0.02
_THRESHOLDS = 0.2 * 2 ** (-np.arange(24) / 2)
_SAMPLED_EVENTS = 2000
_MOST_SAMPLED_WEIGHTS = 20_000_000
_SAMPLED_WITH_SPARSE_WEIGHTS = 500


def pruned(weights: ByPair, smallest: float = 0.0) -> SparseWeights:
    """Without the weights that are 0, or smaller in size than `smallest`."""
    if isinstance(weights, np.ndarray):
        return SparseWeights.of(weights, smallest)
    weights.sort_indices()
    values, smallest = weights.data, max(smallest, 1e-30)
    return _kept(weights.indptr, weights.indices, values, (values >= smallest) | (values <= -smallest))


def _kept(
    indptr: NDArray[Any], labels: NDArray[Any], values: NDArray[Any], kept: NDArray[np.bool_]
) -> SparseWeights:
    indptr = np.searchsorted(np.flatnonzero(kept), indptr)
    return SparseWeights(indptr, labels.astype(np.uint16)[kept], values[kept].astype(np.float32, copy=False))


def negligible_size(model: Model, weights: ByPair, events: BinaryMatrix) -> float:
    """The largest size below which weights can go with hardly a change to these events' decisions."""
    is_dense = isinstance(weights, np.ndarray)
    stride = max(len(events) // (_SAMPLED_EVENTS if is_dense else _SAMPLED_WITH_SPARSE_WEIGHTS), 1)
    if is_dense:
        stride = max(len(events.indices) * weights.shape[1] // _MOST_SAMPLED_WEIGHTS, stride)
    rows = [
        events.indices[events.indptr[event] : events.indptr[event + 1]]
        for event in range(0, len(events), stride)
    ]
    indptr, predicates = running_total(list(map(len, rows))), np.concatenate(rows)
    owners = np.repeat(np.arange(len(rows)), np.diff(indptr))
    sums = as_matrix(BinaryMatrix(indptr, predicates, events.n_predicates), np.float32) @ weights
    ranked = np.argsort(sums if is_dense else sums.toarray(), axis=1, kind="stable")
    best = weights[predicates, ranked[owners, -1]]
    second = np.zeros_like(best) if model.multi_label else weights[predicates, ranked[owners, -2]]
    scales = np.ones(len(rows))
    if model.decision.reference_mass is not None:
        masses = event_masses(indptr, predicates, model.variances)
        scales = length_scales(masses, model.decision.reference_mass)
    leads = np.bincount(owners, best - second) * scales
    tolerated = min(_TOLERATED_SHIFT, _TOLERATED_SHARE * np.sqrt(np.mean(leads**2)))
    for size in _THRESHOLDS:
        dropped = best * (np.abs(best) < size) - second * (np.abs(second) < size)
        if np.sqrt(np.mean((np.bincount(owners, dropped) * scales) ** 2)) <= tolerated:
            return float(f"{size:.2g}")
    return 0.0


def strongest(weights: SparseWeights, uses: NDArray[np.int64], most: int) -> SparseWeights:
    """The `most` weights that matter most, by their size and by how often they are used."""
    kept = np.zeros(len(weights.values), np.bool_)
    kept[np.argsort(-np.abs(weights.values) * (uses**0.25)[weights.rows()], kind="stable")[:most]] = True
    return _kept(*weights, kept)


def is_cut_down(model: Model) -> bool:
    """Whether it was made small, so that a predicate that it lacks may yet be common in its training data."""
    settings = model.record.settings
    return bool(
        settings.max_features or (model.decision.reference_mass is None and (settings.l1 or settings.prune))
    )


def without_idle_predicates(model: Model) -> Model:
    """Predicates with no weight left go, unless they still count toward an event's length."""
    if model.decision.reference_mass is not None:
        return model
    keys, counts = model.extractor.vocabulary.keys, model.pair_counts
    kept = (np.diff(model.weights.indptr) > 0) | is_bias(keys)
    return replace(
        model,
        extractor=model.extractor.having(vocabulary=Index.of(keys[kept])),
        weights=model.weights.only(kept),
        pair_counts=counts.only(kept) if len(counts.values) else counts,
        variances=model.variances[kept],
    )
