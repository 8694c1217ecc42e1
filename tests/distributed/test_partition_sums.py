import numpy as np
import pytest

from tests.solvers.problems import random_problem
from textmaxent.distributed.blocks import PartitionSums, ProblemPartition
from textmaxent.distributed.engine import LocalPartitions
from textmaxent.distributed.store import Store
from textmaxent.solvers.objective import EventSums
from textmaxent.solvers.problem import BinaryMatrix


def sums_of(problem):
    """Over three pieces, on disk."""
    events, pieces = problem.matrix, []
    for number, rows in enumerate(np.array_split(np.arange(len(events)), 3)):
        indptr = events.indptr[rows[0] : rows[-1] + 2]
        block = BinaryMatrix(indptr - indptr[0], events.indices[indptr[0] : indptr[-1]], events.n_predicates)
        answers = (problem.labels[rows], problem.event_weights[rows], problem.event_scales[rows])
        shape = (events.n_predicates, problem.n_labels)
        pieces.append(ProblemPartition(number, Store(0, [(block,)]), Store(0, [answers]), shape, problem.prior.pairs))
    return PartitionSums(LocalPartitions(pieces))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-10)])
def test_sums_over_pieces_equal_those_over_all_events(dtype, tolerance):
    problem = random_problem(0, ["weights", "scales"], n_events=120, n_predicates=30)
    weights = np.random.default_rng(1).normal(size=(30, problem.n_labels)).astype(dtype)
    plain, sums = EventSums(problem), sums_of(problem)
    loss, masses = plain.loss_and_masses(weights.astype(float))
    shares = masses / np.maximum(masses.sum(axis=1, keepdims=True), 1e-300)
    ours, slopes, hessian_diagonal = sums.loss_and_slopes(weights)
    assert ours == pytest.approx(loss, rel=tolerance)
    np.testing.assert_allclose(sums.observed(), plain.observed())
    np.testing.assert_allclose(slopes, plain.matrix.T @ masses - plain.observed(), atol=tolerance)
    squares = masses * (1 - shares) * problem.event_scales[:, None]
    np.testing.assert_allclose(hessian_diagonal, plain.matrix.T @ squares, atol=tolerance)
