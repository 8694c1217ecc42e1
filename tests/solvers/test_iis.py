"""What is particular to the accelerated solver."""

from dataclasses import replace

import numpy as np
import pytest

from tests.solvers.problems import (
    OPTIONS,
    check_descent,
    matrix_of,
    plain_objective,
    random_problem,
    recomputing,
    with_prior,
)
from textmaxent.base.sparse import BinaryMatrix
from textmaxent.solvers.problem import Prior, Problem
from textmaxent.solvers.sequential import iis
from textmaxent.solvers.sequential.many_labels import ManyLabels
from textmaxent.solvers.sequential.two_labels import TwoLabels
from textmaxent.solvers.solve import solve


@pytest.mark.parametrize(("kind", "n_labels"), [(ManyLabels, 3), (TwoLabels, 2)])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_relaxed_sweep_that_fails_is_taken_back(monkeypatch, kind, n_labels):
    problem, attempt = random_problem(0, n_labels=n_labels), kind.attempt
    best = solve(problem).objective_history[-1]

    def spoiled(self, order, momentum, relaxation):
        return attempt(self, order, np.nan if relaxation else momentum, relaxation)

    monkeypatch.setattr(kind, "attempt", spoiled)
    reached = []
    solution = solve(problem, max_iter=1000, watch=recomputing(problem, reached))
    check_descent(solution.objective_history, reached, rounding=1e-6)
    assert plain_objective(problem, solution.weights) == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize(("kind", "n_labels"), [(ManyLabels, 3), (TwoLabels, 2)])
@pytest.mark.parametrize("l1", [0, 0.3])
def test_a_stall_is_convergence_only_at_the_optimum(monkeypatch, kind, n_labels, l1):
    problem = with_prior(random_problem(0, n_labels=n_labels), l1=l1)
    best = solve(problem, tol=1e-8).weights
    monkeypatch.setattr(kind, "attempt", lambda *step: np.inf)
    with pytest.warns(UserWarning, match="no further"):
        assert solve(problem).stop_reason == "stalled"
    assert solve(problem, start=best).stop_reason == "converged"


def test_without_the_fallback_j_rises_and_the_history_shows_it(monkeypatch):
    def keeps_every_sweep(sweeper, *step):
        sweeper.attempt(*step)
        sweeper.accept()
        return True

    monkeypatch.setattr(iis, "_try_sweep", keeps_every_sweep)
    problem, reached = random_problem(306, ["pairs", "variances"], n_labels=11), []
    history = solve(problem, tol=0, max_iter=40, watch=recomputing(problem, reached)).objective_history
    np.testing.assert_allclose(history, reached, rtol=1e-6)
    with pytest.raises(AssertionError, match="J rose"):
        check_descent(history, reached, rounding=1e-6)


def overlapping(n_labels):
    """Each of 60 words brings 30 predicates that nearly always fire together, as character n-grams do."""
    rng = np.random.default_rng(0)
    words = rng.random((600, 60)) < 0.5 / np.arange(1, 61) ** 0.7
    dense = words.repeat(30, axis=1) & (rng.random((600, 1800)) < 0.97)
    labels = (words @ rng.normal(0, 3, (60, n_labels)) + rng.gumbel(size=(600, n_labels))).argmax(axis=1)
    return Problem(matrix_of(dense), labels.astype(np.int32), n_labels, Prior(10 ** rng.uniform(-2, 0, 1800)))


@pytest.mark.parametrize("n_labels", [2, 9])
def test_overlapping_predicates_converge_in_few_sweeps(n_labels):
    problem = overlapping(n_labels)
    history = solve(problem).objective_history
    assert len(history) < 60
    assert history[-1] == pytest.approx(
        solve(problem, "dual", tol=1e-6, max_iter=500).objective_history[-1], rel=3e-4
    )


def test_a_warm_start_saves_sweeps():
    problem = overlapping(9)
    nearby = solve(with_prior(problem, variances=problem.prior.variances * 0.9)).weights
    assert len(solve(problem, start=nearby).objective_history) < len(solve(problem).objective_history)


@pytest.mark.parametrize("solver", ["iis", "dual"])
def test_the_weights_do_not_depend_on_the_number_of_threads(monkeypatch, solver):
    monkeypatch.setattr("textmaxent.solvers.sequential.merged._MIN_WORK_PER_THREAD", 10)
    found = set()
    for threads in "137":
        monkeypatch.setenv("TEXTMAXENT_THREADS", threads)
        found.add(solve(random_problem(0, OPTIONS), solver, max_iter=500).weights.tobytes())
    assert len(found) == 1


@pytest.mark.parametrize("solver", ["iis", "dual"])
def test_read_only_and_strided_arrays_will_do(solver):
    problem = random_problem(0, OPTIONS)

    def awkward(array):
        view = array.repeat(2, axis=-1)[..., ::2]
        view.flags.writeable = False
        return view

    def arrays(owner):
        return {name: awkward(value) for name, value in vars(owner).items() if isinstance(value, np.ndarray)}

    prior = replace(problem.prior, **arrays(problem.prior))
    events = BinaryMatrix(awkward(problem.matrix.indptr), awkward(problem.matrix.indices), 9)
    other = solve(replace(problem, matrix=events, prior=prior, **arrays(problem)), solver, max_iter=500)
    np.testing.assert_array_equal(other.weights, solve(problem, solver, max_iter=500).weights)
