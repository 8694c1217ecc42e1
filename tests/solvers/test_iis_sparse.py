"""Training only the pairs that matter, against training them all."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.special import softmax

from tests.solvers.problems import OPTIONS, check_descent, matrix_of, plain_objective, problems, with_prior
from textmaxent import TextmaxentError
from textmaxent.base.sparse import as_matrix, as_sparse
from textmaxent.solvers.active_pairs import ActivePairs
from textmaxent.solvers.objective import count_pairs, objective
from textmaxent.solvers.problem import Prior, Problem
from textmaxent.solvers.sequential import iis_sparse
from textmaxent.solvers.sequential.candidates import MAX_CANDIDATES, candidate_masses, find_candidates
from textmaxent.solvers.sequential.merged import MergedProblem
from textmaxent.solvers.solve import solve


def catalogue(n_labels=150, n_events=1200, seed=0):
    """An event has a bias, a word of its department, two that are mostly its label's, and one at random."""
    rng = np.random.default_rng(seed)
    labels, dense = rng.integers(n_labels, size=n_events), np.zeros((n_events, 4 * n_labels + 301), bool)
    like = np.where(
        rng.random((2, n_events)) < 0.8, labels, labels // 10 * 10 + rng.integers(10, size=n_events)
    )
    own = 301 + 4 * like + rng.integers(4, size=(2, n_events))
    for words in (0, 1 + labels // 10, *own, rng.integers(100, 300, n_events)):
        dense[np.arange(n_events), words] = True
    prior, scales = Prior(np.full(dense.shape[1], 5.0)), rng.uniform(0.7, 1.3, n_events)
    return Problem(
        matrix_of(dense), labels.astype(np.int32), n_labels, prior, event_scales=scales, sparse=True
    )


def test_a_few_of_the_pairs_give_the_dense_models_answers():
    problem, fresh = catalogue(600, 4000), as_matrix(catalogue(600, 2000, seed=1).matrix)
    ours, best = solve(problem), solve(replace(problem, sparse=False))
    assert ours.stop_reason == "converged"
    assert count_pairs(problem.matrix, problem.labels, 600).nnz < ours.weights.nnz < best.weights.size / 3
    assert ours.objective_history[-1] == pytest.approx(objective(problem, ours.weights.toarray()), rel=1e-5)
    assert ours.objective_history[-1] == pytest.approx(best.objective_history[-1], rel=0.01)
    agree = (fresh @ ours.weights.toarray()).argmax(axis=1) == (fresh @ best.weights).argmax(axis=1)
    assert agree.mean() > 0.99


@settings(max_examples=40)
@given(problems((*OPTIONS, "l1")))
def test_with_every_option_j_never_rises_and_nears_the_optimum(problem):
    reached = []

    def watch(progress):
        reached.append(plain_objective(problem, progress.weights().toarray()))

    ours = solve(replace(problem, sparse=True), watch=watch)
    check_descent(ours.objective_history, reached, rounding=1e-5)
    assert ours.stop_reason == "converged"
    assert reached[-1] == pytest.approx(
        solve(problem, tol=1e-7, max_iter=1000).objective_history[-1], rel=0.005
    )
    if problem.prior.pairs is not None:
        assert not ours.weights.toarray()[~problem.prior.pairs].any()


@pytest.mark.parametrize("has_prior", [True, False])
def test_given_pairs_are_trained_to_their_own_optimum(has_prior):
    problem = catalogue()
    seen = count_pairs(problem.matrix, problem.labels, 150) > 0
    problem = with_prior(
        problem, pairs=seen, variances=problem.prior.variances if has_prior else None, l1=0.05
    )
    ours, best = solve(problem), solve(replace(problem, sparse=False), max_iter=1000)
    assert ours.weights.nnz == seen.nnz
    assert ours.objective_history[-1] == pytest.approx(best.objective_history[-1], rel=1e-3)


@pytest.mark.parametrize("weight", [1e4, 1e6])
def test_a_few_heavy_events_do_not_stall_it(weight):
    problem = replace(catalogue(), event_weights=np.where(np.arange(1200) < 10, weight, 1.0))
    ours, best = solve(problem), solve(replace(problem, sparse=False), max_iter=1000)
    assert ours.stop_reason == "converged"
    assert ours.objective_history[-1] == pytest.approx(best.objective_history[-1], rel=0.02)


def test_with_no_prior_it_nears_the_least_loss():
    """Each event comes twice, some with two labels, so that the loss cannot reach 0."""
    once = catalogue()
    labels = np.concatenate([once.labels, np.where(np.arange(1200) < 300, once.labels[::-1], once.labels)])
    matrix = matrix_of(np.tile(as_matrix(once.matrix).toarray() != 0, (2, 1)))
    ours = solve(Problem(matrix, labels, 150, Prior(None), sparse=True))
    assert ours.stop_reason == "converged"
    least = 2 * np.log(2) * (labels[:1200] != labels[1200:]).sum()
    assert ours.objective_history[-1] == pytest.approx(least, rel=0.02)


def test_candidates_and_corrections_give_the_exact_expected_counts():
    merged = MergedProblem(catalogue(n_events=300))
    rng, x = np.random.default_rng(0), as_matrix(merged.columns.by_row)
    rows = as_sparse(rng.normal(0, 2, (x.shape[1], 150)) * (rng.random((x.shape[1], 150)) < 0.1))
    pairs = ActivePairs.none(*rows.shape).with_pairs(rows, np.arange(rows.shape[0]) % 2 == 0)
    events = merged.event_table(np.float32)
    _, found = find_candidates(
        merged, events, pairs, pairs.place_values(rows.indptr, rows.indices, rows.data)
    )

    scales = merged.event_scales[:, None]
    exact, summed = (
        softmax(x @ rows.toarray() * scales, axis=1) * scales,
        np.zeros((300, 150 + MAX_CANDIDATES)),
    )
    indptr, labels, masses = candidate_masses(events, found)
    np.add.at(summed, (np.repeat(np.arange(300), np.diff(indptr)), labels), masses)
    exact[np.arange(300), merged.labels] = 0
    np.testing.assert_allclose(summed.sum(axis=1), exact.sum(axis=1), rtol=1e-4)
    is_active = pairs.as_matrix(np.ones(len(pairs.labels), np.float32)).toarray()
    missing = x.T @ (exact - summed[:, :150]) * is_active
    assert np.abs(missing).max() > 0.1
    np.testing.assert_allclose(pairs.as_matrix(found.corrections).toarray(), missing, atol=1e-4)


def test_a_warm_start_is_used_and_left_unchanged():
    problem = catalogue()
    cold = solve(problem)
    start = cold.weights.copy()
    warm = solve(problem, start=start)
    assert warm.objective_history[0] <= cold.objective_history[-1] * (1 + 1e-6)
    assert len(warm.objective_history) < len(cold.objective_history)
    assert (start != cold.weights).nnz == 0


def test_the_weights_do_not_depend_on_the_number_of_threads(monkeypatch):
    monkeypatch.setattr("textmaxent.solvers.sequential.merged._MIN_WORK_PER_THREAD", 10)
    monkeypatch.setattr("textmaxent.solvers.sequential.candidates._SCORES_PER_BLOCK", 50_000)
    found = set()
    for threads in "13":
        monkeypatch.setenv("TEXTMAXENT_THREADS", threads)
        found.add(solve(catalogue()).weights.data.tobytes())
    assert len(found) == 1


def test_sweeps_that_go_wrong_are_a_stall(monkeypatch):
    monkeypatch.setattr(iis_sparse.CandidateSweeper, "weights", lambda self: self._weights * np.nan)
    with pytest.warns(UserWarning, match="no further"):
        solution = solve(catalogue())
    assert solution.stop_reason == "stalled"
    assert not solution.weights.toarray().any()


def test_so_are_sweeps_that_all_fail(monkeypatch):
    start, attempt = solve(catalogue(), tol=0, max_iter=2).weights, iis_sparse.CandidateSweeper.attempt
    monkeypatch.setattr(iis_sparse.CandidateSweeper, "attempt", lambda *given: attempt(*given) * np.nan)
    with pytest.warns(UserWarning, match="no further"):
        assert solve(catalogue(), start=start).stop_reason == "stalled"


def test_only_iis_chooses_among_pairs():
    with pytest.raises(TextmaxentError, match="Only 'iis'"):
        solve(catalogue(), "lbfgs")


@given(problems(("weights",)))
@settings(max_examples=15)
def test_pairs_are_counted_as_a_dense_product_would(problem):
    weights = np.ones(30) if problem.event_weights is None else problem.event_weights
    expected = as_matrix(problem.matrix).T @ (np.eye(problem.n_labels)[problem.labels] * weights[:, None])
    counts = count_pairs(problem.matrix, problem.labels, problem.n_labels, problem.event_weights)
    np.testing.assert_allclose(counts.toarray(), expected)
    assert counts.nnz == np.count_nonzero(expected)
