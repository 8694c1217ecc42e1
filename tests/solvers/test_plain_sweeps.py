"""With no acceleration, `iis` is sequential scaling, as a root finder would do it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from tests.solvers.problems import OPTIONS, matrix_of, plain_objective, plain_sweep, problems, random_problem
from textmaxent.base.sparse import as_matrix, as_sparse
from textmaxent.solvers.active_pairs import ActivePairs, zeros
from textmaxent.solvers.sequential.candidate_sweep import CandidateSweeper, SparsePrior
from textmaxent.solvers.sequential.candidates import find_candidates
from textmaxent.solvers.sequential.many_labels import ManyLabels
from textmaxent.solvers.sequential.merged import MergedProblem
from textmaxent.solvers.sequential.two_labels import TwoLabels


def distinct(problem):
    """With no two predicates alike, so that none are merged."""
    dense = as_matrix(problem.matrix).toarray() != 0
    dense[1:10] = np.eye(9)
    return replace(problem, matrix=matrix_of(dense))


def shuffled(merged, seed):
    """An order of the runs of columns, and their predicates in that order."""
    bounds = merged.columns.run_bounds
    order = np.random.default_rng(seed).permutation(len(bounds) - 1)
    return order, [merged.columns.predicate_of[c] for run in order for c in range(*bounds[run : run + 2])]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-6)])
@settings(max_examples=25)
@given(problems((*OPTIONS, "l1")).map(distinct))
def test_a_plain_sweep_takes_the_roots_of_the_iis_equation(dtype, tolerance, problem):
    merged = MergedProblem(problem)
    start = merged.merge(np.random.default_rng(0).normal(0, 1, problem.weights_shape))
    for kind in [ManyLabels, TwoLabels] if TwoLabels.can_solve(merged) else [ManyLabels]:
        sweeper = kind(merged, start, dtype)
        for seed in range(2):
            (order, predicates), before = shuffled(merged, seed), merged.split(sweeper.weights())
            sweeper.attempt(order, 0.0, 0.0)
            sweeper.accept()
            expected = plain_sweep(problem, before, predicates, split_evenly=kind is TwoLabels)
            np.testing.assert_allclose(merged.split(sweeper.weights()), expected, atol=tolerance)


@pytest.mark.parametrize(
    "options", [(), ("scales",), ("variances", "pairs", "mean", "weights", "scales", "l1")]
)
def test_so_does_a_sweep_over_candidates_when_every_label_is_one(options):
    problem = distinct(random_problem(3, options, n_labels=5))
    merged = MergedProblem(problem)
    prior, n_columns = merged.prior, len(merged.columns)
    start = merged.merge(np.random.default_rng(0).normal(0, 0.3, problem.weights_shape))
    first = as_sparse(np.ones_like(start) if prior.pairs is None else prior.pairs)
    pairs = ActivePairs.none(n_columns, 5).with_pairs(first, np.zeros(n_columns, bool))

    def flat(values):
        rows = as_sparse(values)
        return pairs.place_values(rows.indptr, rows.indices, rows.data)

    mean = zeros(0) if prior.mean is None else flat(prior.mean)
    own = SparsePrior(prior.precisions(n_columns).astype(np.float32), mean, prior.l1)
    events = merged.event_table(np.float32)
    _, candidates = find_candidates(merged, events, pairs, flat(start))
    sweeper = CandidateSweeper(merged, events, pairs, own, flat(start), candidates, 0.0)
    order, predicates = shuffled(merged, 0)
    sweeper.attempt(order, 0.0, 0.0)
    sweeper.accept()
    reached = merged.split(pairs.as_matrix(sweeper.weights()).toarray())
    np.testing.assert_allclose(reached, plain_sweep(problem, merged.split(start), predicates), atol=1e-4)
    assert sweeper.objective == pytest.approx(plain_objective(problem, reached), rel=1e-5)


@settings(max_examples=60)
@given(problems((*OPTIONS, "l1")) | problems(("pairs", "weights", "scales", "l1"), prior=False))
def test_a_plain_sweep_lowers_j(problem):
    merged = MergedProblem(problem)
    start = merged.merge(np.random.default_rng(0).normal(0, 2, (9, problem.n_labels)))
    for kind in [ManyLabels, TwoLabels] if TwoLabels.can_solve(merged) else [ManyLabels]:
        sweeper = kind(merged, start, np.float32)
        for seed in range(4):
            before = sweeper.objective
            assert sweeper.attempt(shuffled(merged, seed)[0], 0.0, 0.0) < before
            sweeper.accept()
        reached = plain_objective(problem, merged.split(sweeper.weights()))
        assert sweeper.objective == pytest.approx(reached, rel=1e-5)
