import numpy as np
import pytest

from tests.maxent.problems import check_descent, recomputing
from textmaxent.base.keys import running_total
from textmaxent.maxent.monitor import Monitor
from textmaxent.maxent.objective import EventSums, Prior, first_weights, objective
from textmaxent.maxent.problem import Events, Problem
from textmaxent.maxent.solve import seen_pairs, solve
from textmaxent.maxent.solvers import iis_summed
from textmaxent.outofcore.engine import LocalPieces
from textmaxent.outofcore.passes import PosedPiece
from textmaxent.outofcore.solving import PieceSums
from textmaxent.outofcore.store import Store


def random_problem(seed, n_events=120, n_predicates=30, density=0.2, prior=True):
    random = np.random.default_rng(seed)
    n_labels = int(random.integers(2, 6))
    fires = random.random((n_events, n_predicates)) < density
    events = Events(running_total(fires.sum(axis=1)), fires.nonzero()[1].astype(np.int32), n_predicates)
    labels = random.integers(n_labels, size=n_events).astype(np.int32)
    return Problem(
        events,
        labels,
        n_labels,
        variance=10 ** random.uniform(-1, 1.5, n_predicates) if prior else None,
        pairs=seen_pairs(events, labels, n_labels) if seed % 2 or not prior else None,
        event_weights=random.choice([0, 0.5, 1, 4], n_events),
        event_scales=random.uniform(0.3, 2, n_events),
    )


def sums_of(problem):
    """Over three pieces, on disk."""
    events, pieces = problem.events, []
    for rows in np.array_split(np.arange(len(events)), 3):
        indptr = events.indptr[rows[0] : rows[-1] + 2]
        block = Events(indptr - indptr[0], events.indices[indptr[0] : indptr[-1]], events.n_predicates)
        answers = (problem.labels[rows], problem.event_weights[rows], problem.event_scales[rows])
        shape = (events.n_predicates, problem.n_labels)
        pieces.append(PosedPiece(Store(0, [(block,)]), Store(0, [answers]), shape, problem.pairs))
    return PieceSums(LocalPieces(pieces))


def descend(problem, max_iter=300, tol=1e-7, watch=None):
    prior, monitor = Prior.of(problem), Monitor(tol, max_iter, watch)
    start = first_weights(prior, None, problem.n_labels)
    return iis_summed.descend(sums_of(problem), prior, start, monitor), monitor.history


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-10)])
def test_the_compiled_pass_equals_the_plain_sums(dtype, tolerance):
    problem = random_problem(0)
    weights = np.random.default_rng(1).normal(size=(30, problem.n_labels)).astype(dtype)
    plain, sums = EventSums(problem), sums_of(problem)
    loss, masses = plain.loss_and_masses(weights.astype(float))
    shares = masses / np.maximum(masses.sum(axis=1, keepdims=True), 1e-300)
    ours, slopes, spread = sums.loss_and_slopes(weights)
    assert ours == pytest.approx(loss, rel=tolerance)
    np.testing.assert_allclose(sums.observed(), plain.observed())
    np.testing.assert_allclose(slopes, plain.matrix.T @ masses - plain.observed(), atol=tolerance)
    squares = masses * (1 - shares) * problem.event_scales[:, None]
    np.testing.assert_allclose(spread, plain.matrix.T @ squares, atol=tolerance)


@pytest.mark.parametrize("seed", range(12))
def test_j_reaches_the_optimum(seed):
    problem = random_problem(seed, n_events=120 if seed < 10 else 900, prior=seed < 10)
    weights, history = descend(problem)
    assert history[-1] == pytest.approx(objective(problem, weights), rel=1e-5)
    best = solve(problem, "lbfgs", tol=1e-9, max_iter=1000).objective_history[-1]
    assert history[-1] == pytest.approx(best, rel=1e-4)
    assert problem.pairs is None or not weights[~problem.pairs].any()


@pytest.mark.parametrize("seed", range(6))
def test_j_never_rises(seed):
    problem, reached = random_problem(seed, prior=seed < 4), []
    _, history = descend(problem, max_iter=30, tol=0, watch=recomputing(problem, reached))
    check_descent(history, reached, rounding=1e-6)


def test_a_bold_step_that_fails_is_taken_back(monkeypatch):
    monkeypatch.setattr(iis_summed, "_bold_target", lambda here, *_, **__: here.weights + here.gradient)
    problem, reached = random_problem(0), []
    _, history = descend(problem, max_iter=10, tol=0, watch=recomputing(problem, reached))
    check_descent(history, reached, rounding=1e-6)
    assert (np.diff(reached) < 0).all()


def test_the_plain_step_alone_lowers_j(monkeypatch):
    monkeypatch.setattr(iis_summed, "_BOLD_TRIES", 0)
    monkeypatch.setattr(iis_summed, "_ROWS_A_BLOCK", 7)
    for seed in (0, 1):
        assert (np.diff(descend(random_problem(seed), max_iter=10, tol=0)[1]) < 0).all()


def test_thousands_of_active_features_leave_the_weights_finite():
    weights, history = descend(random_problem(2, n_events=12, n_predicates=6000, density=0.9), max_iter=20)
    assert np.isfinite(weights).all()
    assert history[-1] < history[0]
