"""Weights as they are kept, and summed."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from textmaxent.base.arrays import running_total
from textmaxent.model.weights import DenseRows, SparseWeights, add_rows


@pytest.mark.parametrize("smallest", [0.0, 0.5, 9.0])
def test_a_sparse_array_is_pruned_as_its_dense_form_is(smallest):
    # One row is out of order and holds a 0, and one is empty.
    weights = csr_array(([0.25, 0.0, -2.0, 0.5, -0.1], [3, 1, 0, 2, 3], [0, 3, 3, 5]), (3, 4))
    for ours, dense in zip(
        SparseWeights.of(weights, smallest), SparseWeights.of(weights.toarray(), smallest), strict=True
    ):
        assert ours.dtype == dense.dtype
        assert ours.tolist() == dense.tolist()


@pytest.mark.parametrize("has_presences", [False, True])
@pytest.mark.parametrize("n_labels", [2, 17, 77])
def test_scores_are_the_sums_of_the_known_predicates_rows(n_labels, has_presences):
    random = np.random.default_rng(n_labels)
    is_kept = random.random((60, n_labels)) < random.random((60, 1)) ** 2
    dense = (random.normal(size=is_kept.shape) * is_kept).astype(np.float32)
    indptr = running_total(random.permutation(30))
    predicates = random.integers(-1, 60, indptr[-1], np.int32)
    presences = random.random(len(predicates) * has_presences, np.float32)
    weights, scores = SparseWeights.of(dense), np.zeros((30, n_labels))

    add_rows(indptr, predicates, presences, *weights, *DenseRows.of(weights, n_labels), scores)
    terms = (
        dense[predicates].astype(np.float64)
        * ((predicates >= 0) * (presences if has_presences else 1))[:, None]
    )
    np.testing.assert_allclose(
        scores, [part.sum(axis=0) for part in np.split(terms, indptr[1:-1])], atol=1e-12
    )
