import numpy as np
import pytest

from tests.solvers.problems import check_descent, recomputing
from textmaxent.base.keys import running_total
from textmaxent.solvers import iis_summed
from textmaxent.solvers.objective import EventSums, objective
from textmaxent.solvers.problem import BinaryMatrix, Prior, Problem
from textmaxent.solvers.solve import seen_pairs, solve, solve_summed

pytestmark = pytest.mark.filterwarnings("ignore:The solver")


def random_problem(seed, n_events=120, n_predicates=30, density=0.2, prior=True):
    random = np.random.default_rng(seed)
    n_labels = int(random.integers(2, 6))
    fires = random.random((n_events, n_predicates)) < density
    events = BinaryMatrix(running_total(fires.sum(axis=1)), fires.nonzero()[1].astype(np.int32), n_predicates)
    labels = random.integers(n_labels, size=n_events).astype(np.int32)
    return Problem(
        events,
        labels,
        n_labels,
        prior=Prior(
            variances=10 ** random.uniform(-1, 1.5, n_predicates) if prior else None,
            pairs=seen_pairs(events, labels, n_labels) if seed % 2 or not prior else None,
        ),
        event_weights=random.choice([0, 0.5, 1, 4], n_events),
        event_scales=random.uniform(0.3, 2, n_events),
    )


class CompiledSums(EventSums):
    def largest_size(self):
        return (np.diff(self.problem.matrix.indptr) * self.event_scales).max()

    def loss_and_slopes(self, weights):
        matrix, sums = self.problem.matrix, (np.zeros_like(weights), np.zeros_like(weights))
        events = (matrix.indptr, matrix.indices, self.problem.labels, self.event_weights, self.event_scales)
        return iis_summed.add_slopes(*events, weights, *sums), *sums


def descend(problem, max_iter=300, tol=1e-7, watch=None):
    solution = solve_summed(
        CompiledSums(problem), problem.prior, *problem.weights_shape, tol=tol, max_iter=max_iter, watch=watch
    )
    return solution.weights, solution.objective_history


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-10)])
def test_the_compiled_pass_equals_the_plain_sums(dtype, tolerance):
    problem = random_problem(0)
    weights = np.random.default_rng(1).normal(size=(30, problem.n_labels)).astype(dtype)
    plain, sums = EventSums(problem), CompiledSums(problem)
    loss, masses = plain.loss_and_masses(weights.astype(float))
    shares = masses / np.maximum(masses.sum(axis=1, keepdims=True), 1e-300)
    ours, slopes, hessian_diagonal = sums.loss_and_slopes(weights)
    assert ours == pytest.approx(loss, rel=tolerance)
    np.testing.assert_allclose(slopes, plain.matrix.T @ masses - plain.observed(), atol=tolerance)
    squares = masses * (1 - shares) * problem.event_scales[:, None]
    np.testing.assert_allclose(hessian_diagonal, plain.matrix.T @ squares, atol=tolerance)


@pytest.mark.parametrize("seed", range(12))
def test_j_reaches_the_optimum(seed):
    problem = random_problem(seed, n_events=120 if seed < 10 else 900, prior=seed < 10)
    weights, history = descend(problem)
    assert history[-1] == pytest.approx(objective(problem, weights), rel=1e-5)
    best = solve(problem, "lbfgs", tol=1e-9, max_iter=1000).objective_history[-1]
    assert history[-1] == pytest.approx(best, rel=1e-4)
    assert problem.prior.pairs is None or not weights[~problem.prior.pairs].any()


@pytest.mark.parametrize("seed", range(6))
def test_j_never_rises(seed):
    problem, reached = random_problem(seed, prior=seed < 4), []
    _, history = descend(problem, max_iter=30, tol=0, watch=recomputing(problem, reached))
    check_descent(history, reached, rounding=1e-6)


def test_a_relaxed_step_that_fails_is_taken_back(monkeypatch):
    monkeypatch.setattr(iis_summed, "_relaxed_target", lambda here, *_, **__: here.weights + here.gradient)
    problem, reached = random_problem(0), []
    _, history = descend(problem, max_iter=10, tol=0, watch=recomputing(problem, reached))
    check_descent(history, reached, rounding=1e-6)
    assert (np.diff(reached) < 0).all()


def test_the_plain_step_alone_lowers_j(monkeypatch):
    monkeypatch.setattr(iis_summed, "_RELAXED_TRIES", 0)
    monkeypatch.setattr(iis_summed, "_ROWS_A_BLOCK", 7)
    for seed in (0, 1):
        assert (np.diff(descend(random_problem(seed), max_iter=10, tol=0)[1]) < 0).all()


def test_thousands_of_active_features_leave_the_weights_finite():
    weights, history = descend(random_problem(2, n_events=12, n_predicates=6000, density=0.9), max_iter=20)
    assert np.isfinite(weights).all()
    assert history[-1] < history[0]
