"""Stopping, and what is refused."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

from tests.solvers.problems import OPTIONS, matrix_of, random_problem, with_prior
from textmaxent.base.errors import TextmaxentError, TextmaxentWarning
from textmaxent.solvers.monitor import estimated_gap
from textmaxent.solvers.objective import EventSums, seen_pairs
from textmaxent.solvers.problem import Prior
from textmaxent.solvers.simultaneous.iis_classic import GroupedEventSums
from textmaxent.solvers.solve import SOLVERS, check_options, solve, solve_streamed


@pytest.mark.parametrize("solver", SOLVERS)
def test_running_out_of_iterations_warns(solver):
    with pytest.warns(TextmaxentWarning, match="max_iter=2"):
        solution = solve(random_problem(0), solver, max_iter=2)
    assert (solution.stop_reason, len(solution.objective_history)) == ("max_iter", 2)


@pytest.mark.parametrize("solver", SOLVERS)
def test_tol_zero_runs_every_iteration_without_a_warning(solver):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        solution = solve(random_problem(0), solver, tol=0, max_iter=150)
    assert (solution.stop_reason, len(solution.objective_history)) == ("max_iter", 150)


def test_the_gap_of_a_geometric_fall_is_found():
    assert estimated_gap(5 + 0.99 ** np.arange(60)) == pytest.approx(0.99**59)


def test_a_crawl_is_not_taken_for_convergence():
    assert estimated_gap(5 + 1 / np.arange(1, 10_001)) > 0.3 / 10_000
    assert estimated_gap(5 - 1e-9 * np.arange(50) ** 2) == np.inf


@pytest.mark.parametrize("solver", ["iis", "dual", "lbfgs"])
def test_with_a_prior_a_steep_fall_is_not_taken_for_convergence(solver):
    separable = with_prior(random_problem(0, n_events=40, n_predicates=100), variances=np.full(100, 1e6))
    best = solve(separable, tol=1e-7, max_iter=1000).objective_history[-1]
    solution = solve(separable, solver, tol=0.1, max_iter=1000)
    assert solution.stop_reason == "converged"
    assert solution.objective_history[-1] < 1.3 * best


@pytest.mark.parametrize("solver", ["iis", "lbfgs"])
@pytest.mark.parametrize("options", [(), ("l1",), ("pairs",)])
@pytest.mark.filterwarnings("ignore:The solver")
def test_one_heavy_event_does_not_bring_a_false_convergence(solver, options):
    weights = np.where(np.arange(60) == 5, 1e9, 1.0)
    problem = replace(random_problem(3, options, n_events=60, n_predicates=20), event_weights=weights)
    best = solve(problem, tol=1e-9, max_iter=1000).objective_history[-1]
    solution = solve(problem, solver, max_iter=200)
    assert solution.stop_reason == "max_iter" or solution.objective_history[-1] < 1.01 * best


def test_seen_pairs():
    seen = seen_pairs(matrix_of([[1, 0, 0], [0, 0, 0], [1, 1, 0]]), np.array([0, 0, 1]), 2)
    assert seen.tolist() == [[True, True], [False, True], [False, False]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "lbgfs"}, "Did you mean 'lbfgs'"),
        ({"tol": -1}, "tol must"),
        ({"tol": float("nan")}, "tol must"),
        ({"tol": "1e-4"}, "tol must"),
        ({"max_iter": 0}, "max_iter must"),
        ({"max_iter": 2.5}, "max_iter must"),
        ({"start": np.zeros((3, 9))}, r"starting weights have shape \(3, 9\)"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(TextmaxentError, match=message):
        solve(random_problem(0), **options)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"prior": Prior(np.zeros(9))}, "variance must be above 0"),
        ({"prior": Prior(np.full(9, np.inf))}, "must be finite"),
        ({"event_weights": np.zeros(30)}, "cannot all be zero"),
        ({"event_weights": np.arange(-1.0, 29)}, "cannot be negative"),
        ({"event_weights": np.full(30, 1e308)}, "largest example weight must"),
        ({"event_weights": np.eye(30)[0] * 5e-324}, "largest example weight must"),
        ({"event_scales": np.ones(29)}, "event scales have shape"),
        ({"n_labels": 2}, "Label numbers must run from 0 to 1"),
        ({"prior": Prior(l1=-1.0)}, "L1 penalty must"),
    ],
)
def test_bad_problems_are_refused(fields, message):
    with pytest.raises(TextmaxentError, match=message):
        solve(replace(random_problem(0), **fields))


@pytest.mark.parametrize(
    ("solver", "asked", "message"),
    [
        ("iis-classic", {"l1": True}, "cannot apply an L1 penalty. These can: iis, lbfgs"),
        ("gis", {"l1": True}, "L1"),
        ("dual", {"l1": True}, "L1"),
        ("dual", {"prior": False}, "cannot train without a prior"),
        ("dual", {"warm_start": True}, "cannot start from given weights"),
    ],
)
def test_what_a_solver_cannot_honour_is_refused(solver, asked, message):
    options = {"prior": True, "l1": False, "warm_start": False} | asked
    with pytest.raises(TextmaxentError, match=message):
        check_options(solver, **options)
    problem = random_problem(0, ["l1"] if options["l1"] else [], prior=options["prior"])
    with pytest.raises(TextmaxentError, match=message):
        solve(problem, solver, start=np.zeros((9, 3)) if options["warm_start"] else None)


@pytest.mark.parametrize("solver", ["iis-classic", "lbfgs"])
def test_sums_over_the_events_give_the_weights_that_the_events_give(solver):
    problem = random_problem(0, OPTIONS)
    summed = solve_streamed(GroupedEventSums(problem), problem.prior, solver, tol=0, max_iter=5)
    np.testing.assert_array_equal(summed.weights, solve(problem, solver, tol=0, max_iter=5).weights)


@pytest.mark.parametrize(
    ("solver", "options", "message"),
    [
        ("gis", [], "These do not: iis, iis-classic, lbfgs"),
        ("dual", [], "needs all the events in memory"),
        ("iis", ["l1"], "An L1 penalty needs"),
    ],
)
def test_what_sums_cannot_give_is_refused(solver, options, message):
    problem = random_problem(0, options)
    with pytest.raises(TextmaxentError, match=message):
        solve_streamed(EventSums(problem), problem.prior, solver)
