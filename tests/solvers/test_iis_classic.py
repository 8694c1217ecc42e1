import numpy as np
import pytest
from hypothesis import given, settings

from tests.solvers.problems import matrix_of, plain_update, problems, random_problem, with_prior
from textmaxent.solvers.objective import EventSums, seen_pairs
from textmaxent.solvers.problem import Problem
from textmaxent.solvers.solve import solve


def assert_updates_equal_the_reference(problem, solver="iis-classic"):
    weights = np.zeros((problem.matrix.n_predicates, problem.n_labels))
    found = []
    solve(problem, solver, tol=0, max_iter=3, start=weights, watch=lambda now: found.append(now.weights()))
    assert len(found) == 3
    for update in found:
        weights = plain_update(problem, weights, constant_size=solver == "gis")
        np.testing.assert_allclose(update, weights, rtol=0, atol=1e-8)


def one_value_a_field():
    """Three fields of three values each, so f# is always 3."""
    rng = np.random.default_rng(1)
    dense = np.hstack([np.eye(3)[rng.integers(3, size=90)] for _ in range(3)])
    return Problem(matrix_of(dense), rng.integers(3, size=90).astype(np.int32), 3)


@settings(max_examples=25)
@given(problems())
def test_updates_with_a_prior(problem):
    assert_updates_equal_the_reference(problem)


@pytest.mark.parametrize("options", [(), ("scales",)])
@pytest.mark.parametrize("seed", range(3))
def test_updates_with_no_prior(seed, options):
    problem = random_problem(seed, options, prior=False)
    assert_updates_equal_the_reference(
        with_prior(problem, pairs=seen_pairs(problem.matrix, problem.labels, 3))
    )


@pytest.mark.parametrize("variance", [None, np.full(9, 0.5)])
def test_updates_with_a_constant_number_of_features(variance):
    assert_updates_equal_the_reference(with_prior(one_value_a_field(), variances=variance))


def test_closed_form():
    problem = one_value_a_field()
    observed = EventSums(problem).observed()
    expected = observed.mean(axis=1, keepdims=True)
    weights = solve(problem, "iis-classic", tol=0, max_iter=1).weights
    np.testing.assert_allclose(weights, np.log(observed / expected) / 3, rtol=0, atol=1e-14)


@pytest.mark.parametrize("variance", [1e-8, 1e-2, 1e4, 1e12])
@pytest.mark.parametrize("spread", [0.1, 30])
def test_roots_are_found_from_any_start_under_any_prior(variance, spread):
    problem = with_prior(random_problem(3), variances=np.full(9, variance))
    start = np.random.default_rng(0).normal(0, spread, (9, 3))
    solution = solve(problem, "iis-classic", tol=0, max_iter=20, start=start)
    assert np.isfinite(solution.weights).all()
    assert (np.diff(solution.objective_history) <= 1e-9).all()


@settings(max_examples=15)
@given(problems())
def test_gis_takes_the_largest_number_of_features_for_every_event(problem):
    assert_updates_equal_the_reference(problem, "gis")


def test_gis_is_iis_when_the_number_of_features_is_constant():
    gis, iis = (solve(one_value_a_field(), name, tol=0, max_iter=5) for name in ["gis", "iis-classic"])
    np.testing.assert_allclose(gis.weights, iis.weights, rtol=0, atol=1e-13)
