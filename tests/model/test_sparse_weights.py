"""Weights as they are kept, and summed."""

import pytest
from scipy.sparse import csr_array

from textmaxent.model.weights import SparseWeights


@pytest.mark.parametrize("smallest", [0.0, 0.5, 9.0])
def test_a_sparse_array_is_pruned_as_its_dense_form_is(smallest):
    # One row is out of order and holds a 0, and one is empty.
    weights = csr_array(([0.25, 0.0, -2.0, 0.5, -0.1], [3, 1, 0, 2, 3], [0, 3, 3, 5]), (3, 4))
    for ours, dense in zip(
        SparseWeights.of(weights, smallest), SparseWeights.of(weights.toarray(), smallest), strict=True
    ):
        assert ours.dtype == dense.dtype
        assert ours.tolist() == dense.tolist()
