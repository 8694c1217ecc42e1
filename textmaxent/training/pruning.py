"""Making a model small by dropping the weights that hardly matter."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import running_total
from textmaxent.base.keys import Index, is_bias
from textmaxent.base.sparse import BinaryMatrix, ByPair, as_matrix
from textmaxent.model.model import Model
from textmaxent.model.weights import SparseWeights
from textmaxent.training.training_data import LengthScaling

# An event's lead is its best label's score less its second's. Pruning may change the leads by this much,
# as a root mean square.
_MAX_CHANGE = 0.05
# Under a strong prior all leads are small, so the change must also be within this share of them.
_MAX_RELATIVE_CHANGE = 0.02
_SIZES_TO_TRY = 0.2 * 2 ** (-np.arange(24) / 2)
# The change is measured on a sample of events, which is smaller where they are slow to score.
_SAMPLED_EVENTS, _SAMPLED_EVENTS_IF_SPARSE = 2000, 500
_MAX_SAMPLED_WEIGHTS = 20_000_000


def prune(weights: ByPair, min_size: float = 0.0) -> SparseWeights:
    """Return the weights that are not 0, and whose absolute value is at least `min_size`."""
    if isinstance(weights, np.ndarray):
        return SparseWeights.of(weights, min_size)
    weights.sort_indices()
    values, min_size = weights.data, max(min_size, 1e-30)
    return _select(weights.indptr, weights.indices, values, (values >= min_size) | (values <= -min_size))


def _select(
    indptr: NDArray[np.integer],
    labels: NDArray[np.integer],
    values: NDArray[np.floating],
    kept: NDArray[np.bool_],
) -> SparseWeights:
    indptr = np.searchsorted(np.flatnonzero(kept), indptr)
    return SparseWeights(indptr, labels.astype(np.uint16)[kept], values[kept].astype(np.float32, copy=False))


def negligible_size(
    weights: ByPair, events: BinaryMatrix, length_scaling: LengthScaling | None, multi_label: bool
) -> float:
    """Return the largest size below which weights can be dropped with hardly a change to the events' leads.

    For multi-label data, the lead is the best label's log odds.
    """
    is_dense = isinstance(weights, np.ndarray)
    stride = max(len(events) // (_SAMPLED_EVENTS if is_dense else _SAMPLED_EVENTS_IF_SPARSE), 1)
    if is_dense:
        stride = max(len(events.indices) * weights.shape[1] // _MAX_SAMPLED_WEIGHTS, stride)
    sample = matrix_of_rows(every_nth_row(events, stride), events.n_predicates)
    sums = as_matrix(sample, np.float32) @ weights
    ranked = np.argsort(sums if is_dense else sums.toarray(), axis=1, kind="stable")
    # For each firing: its event, and its weights for that event's best and second labels.
    owners = np.repeat(np.arange(len(sample)), np.diff(sample.indptr))
    best = weights[sample.indices, ranked[owners, -1]]
    second = np.zeros_like(best) if multi_label else weights[sample.indices, ranked[owners, -2]]
    scales = length_scaling.scales(sample) if length_scaling else 1.0

    def root_mean_square(by_firing: NDArray[np.floating]) -> float:
        return float(np.sqrt(np.mean((np.bincount(owners, by_firing) * scales) ** 2)))

    max_change = min(_MAX_CHANGE, _MAX_RELATIVE_CHANGE * root_mean_square(best - second))
    for size in _SIZES_TO_TRY:
        if root_mean_square(best * (np.abs(best) < size) - second * (np.abs(second) < size)) <= max_change:
            return float(f"{size:.2g}")
    return 0.0


def every_nth_row(matrix: BinaryMatrix, n: int, first: int = 0) -> list[NDArray[np.int32]]:
    """Return copies of the predicates of every nth event."""
    bounds = matrix.indptr
    return [matrix.indices[bounds[row] : bounds[row + 1]].copy() for row in range(first, len(matrix), n)]


def matrix_of_rows(rows: list[NDArray[np.int32]], n_predicates: int) -> BinaryMatrix:
    return BinaryMatrix(running_total(list(map(len, rows))), np.concatenate(rows), n_predicates)


def keep_strongest(weights: SparseWeights, predicate_counts: NDArray[np.int64], n_kept: int) -> SparseWeights:
    """Return the weights that matter most, judged by their size and by how often their predicate fires."""
    strengths = np.abs(weights.values) * (predicate_counts**0.25)[weights.rows()]
    kept = np.zeros(len(strengths), np.bool_)
    kept[np.argsort(-strengths, kind="stable")[:n_kept]] = True
    return _select(*weights, kept)


def is_cut_down(model: Model) -> bool:
    """Return whether the model was made small, and so may lack predicates that were common in training."""
    settings = model.record.settings
    drops_idle_predicates = model.decision.reference_mass is None
    return bool(settings.max_features or (drops_idle_predicates and (settings.l1 or settings.prune)))


def without_idle_predicates(model: Model) -> Model:
    """Drop the predicates that have no weight. With length scaling they stay, as they add to the length."""
    if model.decision.reference_mass is not None:
        return model
    keys, counts = model.extractor.vocabulary.keys, model.pair_counts
    kept = (np.diff(model.weights.indptr) > 0) | is_bias(keys)
    return replace(
        model,
        extractor=model.extractor.with_fitted(vocabulary=Index.of(keys[kept])),
        weights=model.weights.only(kept),
        pair_counts=counts.only(kept) if len(counts.values) else counts,
        variances=model.variances[kept],
    )
