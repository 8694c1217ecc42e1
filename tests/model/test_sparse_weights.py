"""Weights as they are kept, and summed."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from textmaxent.base.keys import running_total
from textmaxent.model.weights import NO_ROWS, DenseRows, SeenPairs, SparseWeights, score_events


@pytest.mark.parametrize("smallest", [0.0, 0.5, 9.0])
def test_a_sparse_array_is_pruned_as_its_dense_form_is(smallest):
    # One row is out of order and holds a 0, and one is empty.
    weights = csr_array(([0.25, 0.0, -2.0, 0.5, -0.1], [3, 1, 0, 2, 3], [0, 3, 3, 5]), (3, 4))
    for ours, dense in zip(
        SparseWeights.of(weights, smallest), SparseWeights.of(weights.toarray(), smallest), strict=True
    ):
        assert ours.dtype == dense.dtype
        assert ours.tolist() == dense.tolist()


@pytest.mark.parametrize("by_chance", [False, True])
@pytest.mark.parametrize("n_labels", [2, 17, 77])
def test_scores_are_the_sums_of_the_known_predicates_rows(n_labels, by_chance):
    random = np.random.default_rng(n_labels)
    is_kept = random.random((60, n_labels)) < random.random((60, 1)) ** 2
    dense = (random.normal(size=is_kept.shape) * is_kept).astype(np.float32)
    indptr = running_total(random.permutation(30))
    predicates = random.integers(-1, 60, indptr[-1], np.int32)
    chances = random.random(len(predicates) * by_chance, np.float32)
    weights, no_variances = SparseWeights.of(dense), np.empty(0, np.float32)
    rows, seen = DenseRows.of(weights, n_labels), SeenPairs.of(NO_ROWS, n_labels)

    scores, _ = score_events(indptr, predicates, chances, weights, rows, no_variances, seen)
    terms = (
        dense[predicates].astype(np.float64) * ((predicates >= 0) * (chances if by_chance else 1))[:, None]
    )
    np.testing.assert_allclose(
        scores, [part.sum(axis=0) for part in np.split(terms, indptr[1:-1])], atol=1e-12
    )
