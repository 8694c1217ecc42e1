"""Streamed `iis`, over three pieces of the events on disk."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings

from tests.solvers.problems import (
    OPTIONS,
    check_descent,
    matrix_of,
    plain_objective,
    plain_update,
    problems,
    random_problem,
    recomputing,
)
from textmaxent import TextmaxentWarning
from textmaxent.base.sparse import as_matrix, as_sparse
from textmaxent.solvers.objective import EventSums, objective
from textmaxent.solvers.problem import Prior, Problem
from textmaxent.solvers.simultaneous import accelerated
from textmaxent.solvers.simultaneous.accelerated import Features, iterations
from textmaxent.solvers.simultaneous.pair_sums import Pairs
from textmaxent.solvers.solve import solve, solve_streamed
from textmaxent.training.streaming.blocks import PartitionSums, ProblemPartition
from textmaxent.training.streaming.engine import LocalPartitions
from textmaxent.training.streaming.store import Store

pytestmark = pytest.mark.filterwarnings("ignore:The solver")


def sums_of(problem):
    plain, dense, pieces = EventSums(problem), as_matrix(problem.matrix).toarray(), []
    for number, rows in enumerate(np.array_split(np.arange(len(dense)), 3)):
        answers = (problem.labels[rows], plain.event_weights[rows], plain.event_scales[rows])
        stores = Store(0, [(matrix_of(dense[rows]),)]), Store(0, [answers])
        pieces.append(ProblemPartition(number, *stores, problem.weights_shape, None))
    return PartitionSums(LocalPartitions(pieces))


def descend(problem, **options):
    return solve_streamed(sums_of(problem), problem.prior, **options)


def unmerged(problem):
    """The sums and features of the problem as it is, and the mask that makes F × L values flat."""
    prior, shape = problem.prior.masked(), problem.weights_shape
    exists = np.ones(shape, bool) if prior.pairs is None else prior.pairs
    pairs = Pairs.of(np.arange(shape[0]), as_sparse(exists))
    precisions = np.broadcast_to(prior.precisions(shape[0])[:, None], shape)
    mean = np.empty(0) if prior.mean is None else prior.mean[exists]
    known = (EventSums(problem).observed()[exists], precisions[exists], mean)
    return sums_of(problem).over(pairs), Features(pairs, *(one.astype(np.float32) for one in known)), exists


def plain_iterations(problem, start, count):
    """The weights and J after each."""
    sums, features, exists = unmerged(problem)
    run = iterations(sums, features, start[exists].astype(np.float32), accelerated=False)
    return [(features.pairs.matrix(one.weights).toarray(), one.objective) for one in islice(run, count)]


def random_start(problem, size):
    weights = np.random.default_rng(0).normal(0, size, problem.weights_shape)
    return weights if problem.prior.pairs is None else weights * problem.prior.pairs


@pytest.mark.parametrize("n_labels", [3, 19])
@pytest.mark.parametrize("options", [("weights", "scales"), OPTIONS])
def test_sums_over_pieces_equal_those_over_all_events(options, n_labels):
    problem = random_problem(0, options, n_events=120, n_predicates=30, n_labels=n_labels)
    (sums, _, exists), plain, weights = unmerged(problem), EventSums(problem), random_start(problem, 1)
    loss, masses = plain.loss_and_masses(weights)
    shares = masses / np.maximum(masses.sum(axis=1, keepdims=True), 1e-300)
    scales = problem.event_scales[:, None]
    sizes = (plain.matrix @ exists.astype(float)) * scales
    expected = [plain.matrix.T @ terms for terms in (masses, masses * sizes, masses * (1 - shares) * scales)]
    expected[0] -= plain.observed()
    ours, found = sums.loss_and_slopes(weights[exists].astype(np.float32), True)
    assert ours == pytest.approx(loss, rel=1e-5)
    np.testing.assert_allclose(found, [one[exists] for one in expected], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(sums_of(problem).observed(), plain.observed())


@settings(max_examples=20)
@given(problems())
def test_a_plain_step_takes_the_roots_of_the_iis_equation(problem):
    before = random_start(problem, 1)
    for weights, _ in plain_iterations(problem, before, 2):
        np.testing.assert_allclose(weights, plain_update(problem, before), atol=1e-4)
        before = weights.astype(float)


@settings(max_examples=30)
@given(problems() | problems(("pairs", "weights", "scales"), prior=False))
def test_a_plain_step_lowers_j(problem):
    start = random_start(problem, 2)
    reached, history = zip(*plain_iterations(problem, start, 4), strict=True)
    recomputed = [plain_objective(problem, weights) for weights in (start, *reached)]
    assert (np.diff(recomputed) < 0).all()
    np.testing.assert_allclose(history, recomputed[1:], rtol=1e-5)


def test_an_accelerated_step_starts_from_the_roots(monkeypatch):
    """Where every event has as many predicates, the mean f# is the true one."""
    fires = np.random.default_rng(0).permuted(np.tile(np.arange(9) < 4, (30, 1)), axis=1)
    problem = replace(random_problem(0, ["variances", "mean", "weights"]), matrix=matrix_of(fires))
    (sums, features, exists), start, roots = unmerged(problem), random_start(problem, 1), []
    monkeypatch.setattr(accelerated, "_relax", lambda steps, *_: roots.append(steps.copy()))
    next(iterations(sums, features, start[exists].astype(np.float32)))
    np.testing.assert_allclose(roots[0], (plain_update(problem, start) - start)[exists], rtol=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_j_reaches_the_optimum(seed):
    options = OPTIONS if seed % 2 else ("variances", "scales")
    problem = random_problem(seed, options, n_events=120, n_predicates=30, n_labels=2 + seed)
    solution = descend(problem, tol=1e-6, max_iter=300)
    best = solve(problem, "lbfgs", tol=1e-9, max_iter=1000).objective_history[-1]
    assert solution.objective_history[-1] == pytest.approx(objective(problem, solution.weights), rel=1e-5)
    assert solution.objective_history[-1] == pytest.approx(best, rel=1e-4)
    assert problem.prior.pairs is None or not solution.weights[~problem.prior.pairs].any()


@settings(max_examples=20)
@given(problems() | problems(("pairs", "weights", "scales"), prior=False))
def test_j_never_rises(problem):
    reached = []
    history = descend(problem, max_iter=20, tol=0, watch=recomputing(problem, reached)).objective_history
    check_descent(history, reached, rounding=1e-5)


def test_an_accelerated_step_that_fails_gives_way_to_the_plain_one(monkeypatch):
    monkeypatch.setattr(accelerated, "_accelerated_target", lambda _, here, *__: here.weights + here.gradient)
    problem = random_problem(0, OPTIONS)
    (sums, features, exists), start = unmerged(problem), random_start(problem, 1)
    reached = next(iterations(sums, features, start[exists].astype(np.float32))).weights
    np.testing.assert_allclose(reached, plain_update(problem, start)[exists], atol=1e-4)


def test_a_stall_is_convergence_only_at_the_optimum(monkeypatch):
    problem = random_problem(0, OPTIONS)
    best = solve(problem, "lbfgs", tol=1e-12, max_iter=1000).weights
    monkeypatch.setattr(
        accelerated, "_accelerated_target", lambda _, here, *__: here.weights + 9 * here.gradient
    )
    monkeypatch.setattr(accelerated, "_plain_step", lambda *_: np.float32(0))
    with pytest.warns(TextmaxentWarning, match="could lower the objective no further"):
        assert descend(problem).stop_reason == "stalled"
    assert descend(problem, start=best).stop_reason == "converged"


def test_thousands_of_active_features_leave_the_weights_finite():
    solution = descend(random_problem(2, n_events=12, n_predicates=6000), max_iter=20)
    assert np.isfinite(solution.weights).all()
    assert solution.objective_history[-1] < solution.objective_history[0]


@pytest.fixture(scope="module")
def wide():
    """Each of 60 labels has 5 predicates of its own, and an event has a few of them and one other."""
    random = np.random.default_rng(0)
    labels, fires = random.integers(60, size=400).astype(np.int32), np.zeros((400, 301), bool)
    own = labels[:, None] * 5 + random.integers(5, size=(400, 3))
    fires[np.arange(400)[:, None], np.c_[own, random.integers(300, size=400), np.full(400, 300)]] = True
    return Problem(matrix_of(fires), labels, 60, Prior(np.full(301, 4.0)))


def test_a_sparse_problem_admits_the_pairs_that_matter(wide):
    best = solve(wide, tol=1e-6).objective_history[-1]
    solution = descend(wide, max_pairs=10**6)
    assert solution.weights.nnz < 301 * 60
    assert objective(wide, solution.weights.toarray()) == pytest.approx(best, rel=0.01)
    again = descend(wide, max_pairs=10**6, start=solution.weights, max_iter=1)
    assert again.objective_history[0] <= solution.objective_history[-1] * (1 + 1e-6)


@pytest.mark.parametrize("is_warm", [False, True])
def test_no_pair_is_held_beyond_the_room_for_them(wide, is_warm):
    start = solve(wide).weights if is_warm else None
    n_seen = np.count_nonzero(EventSums(wide).observed())
    with pytest.warns(TextmaxentWarning, match="no room for some pairs"):
        solution = descend(wide, max_pairs=2 * n_seen, start=start)
    assert n_seen < solution.weights.nnz <= 2.1 * n_seen
