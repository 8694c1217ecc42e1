import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings

from tests.solvers.problems import OPTIONS, matrix_of, plain_objective, problems, random_problem
from textmaxent.base.lanes import aligned_zeros, as_padded
from textmaxent.solvers.sequential.columns import columns_of
from textmaxent.solvers.sequential.merged import MergedProblem, PaddedProblem, score


def as_lists(matrix):
    return [part.tolist() for part in np.split(matrix.indices, matrix.indptr[1:-1])]


def test_equal_columns_are_merged_and_the_most_frequent_come_first():
    columns = columns_of(matrix_of([[0, 1, 0, 1, 0, 0], [1, 1, 0, 1, 0, 1], [0, 1, 0, 1, 0, 1]]))
    assert columns.column_of.tolist() == [2, 0, 3, 0, 3, 1]
    assert as_lists(columns.by_column) == [[0, 1, 2], [1, 2], [1], []]
    assert as_lists(columns.by_row) == [[0], [0, 1, 2], [0, 1]]
    assert (columns.run_bounds[0], columns.run_bounds[-1]) == (0, 4)


def test_columns_are_worked_out_once_and_go_with_their_events():
    events = random_problem(0).matrix
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(columns_of, [events] * 8))) == 1
    columns = weakref.ref(columns_of(events))
    del events
    gc.collect()
    assert columns() is None


@settings(max_examples=40)
@given(problems((*OPTIONS, "l1")))
def test_merged_weights_have_the_objective_of_the_weights_they_split_into(problem):
    merged = MergedProblem(problem)
    some = merged.merge(np.random.default_rng(0).normal(size=(9, problem.n_labels)))
    weights, padded = as_padded(some, np.float32), PaddedProblem.of(merged, np.float32)
    loss = score(merged, padded, weights, aligned_zeros(30, weights.shape[1], np.float32))
    expected = plain_objective(problem, merged.split(weights[:, : problem.n_labels]))
    assert loss + merged.prior.penalty(some) == pytest.approx(expected, rel=1e-6)
    np.testing.assert_allclose(merged.merge(merged.split(some)), some, atol=1e-12)
