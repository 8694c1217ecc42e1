"""What holds for every solver."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from sklearn.linear_model import LogisticRegression

from tests.solvers.problems import (
    OPTIONS,
    check_descent,
    matrix_of,
    plain_objective,
    plain_probabilities,
    problems,
    random_problem,
    recomputing,
    rows_of,
    with_prior,
)
from textmaxent.base.sparse import BinaryMatrix, as_matrix
from textmaxent.solvers.objective import EventSums, Objective, objective, seen_pairs
from textmaxent.solvers.problem import Prior, Problem
from textmaxent.solvers.solve import SOLVERS, solve

SCALING = [name for name in SOLVERS if "is" in name]
# The solvers that need no prior and can start from any weights.
PRIMAL = [name for name in SOLVERS if name != "dual"]


def optimum(problem, solver="lbfgs", **options):
    return solve(problem, solver, tol=1e-10, max_iter=20_000, **options)


@pytest.mark.parametrize("solver", [name for name in SOLVERS if name != "lbfgs"])
@settings(max_examples=12)
@given(problems())
def test_all_solvers_reach_one_optimum(solver, problem):
    ours, best = optimum(problem, solver), optimum(problem)
    assert ours.stop_reason == "converged"
    assert ours.objective_history[-1] == pytest.approx(best.objective_history[-1], rel=1e-8)
    assert ours.objective_history[-1] == pytest.approx(plain_objective(problem, ours.weights), rel=1e-9)
    np.testing.assert_allclose(ours.weights, best.weights, atol=2e-3)
    if problem.prior.pairs is not None:
        assert not ours.weights[~problem.prior.pairs].any()


@settings(max_examples=40)
@given(problems().map(lambda problem: with_prior(problem, l1=0.3)))
def test_an_l1_penalty_gives_exact_zeros_at_the_optimum(problem):
    for solver in ["iis", "lbfgs"]:
        solution = optimum(problem, solver)
        weights = solution.weights
        assert solution.objective_history[-1] == pytest.approx(plain_objective(problem, weights), rel=1e-9)
        _, gradient = Objective(EventSums(problem), problem.prior).value_and_gradient(weights)
        np.testing.assert_allclose(gradient[weights != 0], -0.3 * np.sign(weights[weights != 0]), atol=2e-3)
        assert (np.abs(gradient[weights == 0]) <= 0.302).all()


@pytest.mark.parametrize("n_labels", [2, 3, 4])
def test_an_l1_penalty_with_no_prior(n_labels):
    problem = random_problem(1, ["l1"], n_labels=n_labels, prior=False)
    ours, best = optimum(problem, "iis"), optimum(problem)
    assert plain_objective(problem, ours.weights) == pytest.approx(best.objective_history[-1], rel=1e-7)
    assert not ours.weights[0].any()


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("seed", range(3))
def test_the_optimum_is_scikit_learns(solver, seed):
    problem = random_problem(seed, ["weights"], n_events=60)
    peer = LogisticRegression(C=2.0, fit_intercept=False, tol=1e-10, solver="newton-cg")
    peer.fit(as_matrix(problem.matrix), problem.labels, problem.event_weights)
    np.testing.assert_allclose(optimum(problem, solver).weights, peer.coef_.T, atol=1e-3)


@pytest.mark.parametrize("solver", SCALING)
@settings(max_examples=30)
@given(problems() | problems(("pairs", "weights", "scales"), prior=False))
def test_the_objective_never_rises(solver, problem):
    reached = []
    history = solve(
        problem, solver, tol=0, max_iter=40, watch=recomputing(problem, reached)
    ).objective_history
    assert len(history) == 40
    check_descent(history, reached, rounding=1e-6 if solver == "iis" else 1e-12)


@pytest.mark.parametrize("solver", SOLVERS)
@settings(max_examples=10)
@given(problems())
def test_converged_means_close_to_the_optimum(solver, problem):
    reached = objective(problem, solve(problem, solver, max_iter=5000).weights)
    assert reached <= optimum(problem).objective_history[-1] * (1 + 5e-4)


@pytest.mark.parametrize("solver", PRIMAL)
def test_with_no_prior_expected_counts_approach_the_observed(solver):
    problem = random_problem(5, n_events=300, prior=False)
    sums = EventSums(problem)
    _, expected = sums.loss_and_expected(optimum(problem, solver).weights)
    np.testing.assert_allclose(expected, sums.observed(), atol=5e-3)


@pytest.mark.parametrize("solver", PRIMAL)
def test_five_outcomes_with_one_constraint(solver):
    """P(A) + P(B) = 3/10. Weights are not shared between labels, so the data has A and B equally often."""
    labels = np.array([0] * 3 + [1] * 3 + [2] * 11 + [3] * 2 + [4], np.int32)
    pairs = np.array([[True, True, False, False, False]])
    problem = Problem(matrix_of(np.ones((20, 1))), labels, 5, Prior(pairs=pairs))
    probabilities = plain_probabilities(problem, optimum(problem, solver).weights)[0]
    np.testing.assert_allclose(probabilities, [3 / 20, 3 / 20, 7 / 30, 7 / 30, 7 / 30], atol=1e-5)


@pytest.mark.parametrize("solver", PRIMAL)
@pytest.mark.parametrize("variance", [None, np.full(6000, 10.0)])
@pytest.mark.parametrize("seen", [False, True])
def test_an_event_with_5000_features_leaves_every_weight_finite(solver, variance, seen):
    dense = np.random.default_rng(0).random((12, 6000)) < 0.02
    dense[0, :5000] = True
    events, labels = matrix_of(dense), np.arange(12, dtype=np.int32) % 3
    problem = Problem(
        events, labels, 3, Prior(variance, pairs=seen_pairs(events, labels, 3) if seen else None)
    )
    solution = solve(problem, solver, tol=0, max_iter=15)
    assert np.isfinite(solution.weights).all()
    assert solution.objective_history[-1] < 12 * np.log(3)
    assert plain_probabilities(problem, solution.weights)[0].argmax() == 0


@pytest.mark.parametrize("solver", PRIMAL)
def test_separable_data_with_no_prior_keeps_modest_weights(solver):
    problem = Problem(matrix_of(np.eye(3)), np.arange(3, dtype=np.int32), 3)
    assert solve(problem, solver).stop_reason == "converged"
    weights = solve(problem, solver, tol=0, max_iter=500).weights
    assert np.abs(weights).max() < 200
    np.testing.assert_allclose(plain_probabilities(problem, weights), np.eye(3), atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_whole_event_weights_equal_repeated_events(solver):
    problem = random_problem(2)
    repeats = np.arange(30) % 3
    dense = as_matrix(problem.matrix).toarray()
    repeated = replace(
        problem, matrix=matrix_of(dense.repeat(repeats, axis=0)), labels=problem.labels.repeat(repeats)
    )
    weighted = replace(problem, event_weights=repeats.astype(float))
    np.testing.assert_allclose(
        optimum(weighted, solver).weights, optimum(repeated, solver).weights, atol=1e-3
    )


@pytest.mark.parametrize("solver", PRIMAL)
def test_a_warm_start_is_used_and_left_unchanged(solver):
    problem = random_problem(4, OPTIONS)
    best = optimum(problem)
    start = best.weights.copy()
    warm = solve(problem, solver, tol=0, max_iter=1, start=start)
    assert warm.objective_history[0] == pytest.approx(best.objective_history[-1], rel=1e-6)
    np.testing.assert_array_equal(start, best.weights)


@pytest.mark.parametrize("solver", SOLVERS)
def test_runs_repeat_bit_for_bit(solver):
    first, second = (solve(random_problem(6, OPTIONS), solver, tol=0, max_iter=12) for _ in range(2))
    assert first.weights.tobytes() == second.weights.tobytes()
    assert first.objective_history == second.objective_history


@pytest.mark.parametrize("solver", SOLVERS)
def test_an_event_may_list_its_predicates_in_any_order(solver):
    problem = random_problem(7)
    backwards = np.array([p for row in rows_of(problem.matrix) for p in reversed(row)], np.int32)
    shuffled = replace(problem, matrix=BinaryMatrix(problem.matrix.indptr, backwards, 9))
    np.testing.assert_allclose(optimum(shuffled, solver).weights, optimum(problem).weights, atol=1e-3)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("n_predicates", "n_labels"), [(0, 3), (2, 3), (2, 2), (2, 1)])
def test_with_nothing_to_learn_the_weights_stay_zero(solver, n_predicates, n_labels):
    events = matrix_of(np.full((4, n_predicates), n_labels == 1))
    solution = solve(Problem(events, np.zeros(4, np.int32), n_labels, Prior(np.ones(n_predicates))), solver)
    assert solution.stop_reason == "converged"
    assert solution.objective_history[-1] == pytest.approx(4 * np.log(n_labels), abs=1e-6)
    np.testing.assert_allclose(solution.weights, np.zeros((n_predicates, n_labels)), atol=1e-12)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_watcher_sees_each_iteration_and_can_end_the_run(solver):
    problem, seen = random_problem(8, OPTIONS), []

    def watch(progress):
        seen.append((progress.iteration, progress.objective, progress.weights()))
        return progress.iteration == 3

    solution = solve(problem, solver, watch=watch)
    assert solution.stop_reason == "stopped"
    assert [step[:2] for step in seen] == list(enumerate(solution.objective_history, 1))
    np.testing.assert_array_equal(solution.weights, seen[2][2])
    for _, reported, weights in seen:
        assert reported == pytest.approx(plain_objective(problem, weights), rel=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("unit", [1e-40, 1e40])
def test_the_unit_of_the_event_weights_does_not_matter(solver, unit):
    problem = random_problem(9, ["weights"])
    scaled = replace(
        problem, event_weights=problem.event_weights * unit, prior=Prior(problem.prior.variances / unit)
    )
    usual, other = (solve(each, solver, max_iter=1000) for each in [problem, scaled])
    assert other.objective_history[-1] / unit == pytest.approx(usual.objective_history[-1], rel=2e-4)
    np.testing.assert_allclose(other.weights, usual.weights, atol=0.02)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_tiny_variance_switches_a_predicate_off(solver):
    problem = random_problem(9)
    problem.prior.variances[5] = 1e-300
    solution = solve(problem, solver, max_iter=1000)
    assert np.abs(solution.weights[5]).max() < 1e-20
    assert solution.objective_history[-1] == pytest.approx(optimum(problem).objective_history[-1], rel=5e-4)


@pytest.mark.parametrize("solver", ["iis", "dual"])
def test_a_mean_that_makes_gold_labels_hopeless(solver):
    problem = random_problem(1, ["mean"], n_events=80, n_predicates=30, n_labels=4)
    problem = with_prior(problem, mean=30 * problem.prior.mean)
    reached = objective(problem, solve(problem, solver, tol=1e-6).weights)
    assert reached == pytest.approx(optimum(problem).objective_history[-1], rel=1e-5)


@pytest.mark.parametrize("solver", ["iis", "dual"])
def test_a_very_weak_prior(solver):
    problem = with_prior(
        random_problem(1, n_events=80, n_predicates=30, n_labels=2), variances=np.full(30, 1e6)
    )
    reached = objective(problem, solve(problem, solver, max_iter=2000).weights)
    assert reached == pytest.approx(optimum(problem).objective_history[-1], rel=5e-4)


@pytest.mark.parametrize("options", [(), ("mean", "scales")])
@pytest.mark.parametrize("variance", [1e4, 1e9])
def test_dual_never_returns_weights_worse_than_its_first(options, variance):
    problem = with_prior(random_problem(2, options, n_events=200), variances=np.full(9, variance))
    first = np.zeros((9, 3)) if problem.prior.mean is None else problem.prior.mean
    reached = []
    solution = solve(problem, "dual", tol=0, max_iter=20, watch=recomputing(problem, reached))
    check_descent(solution.objective_history, reached, rounding=1e-5)
    assert plain_objective(problem, solution.weights) <= plain_objective(problem, first) * (1 + 1e-6)
