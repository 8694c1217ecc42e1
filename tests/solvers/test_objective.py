import numpy as np
import pytest
from hypothesis import given, settings

from tests.solvers.problems import OPTIONS, plain_objective, problems
from textmaxent.solvers.objective import EventSums, Objective, objective


def some_weights(problem):
    start = np.random.default_rng(0).normal(size=(problem.matrix.n_predicates, problem.n_labels))
    return Objective(EventSums(problem), problem.prior).first_weights(start)


@settings(max_examples=25)
@given(problems((*OPTIONS, "l1")))
def test_objective_equals_the_plain_one(problem):
    weights = some_weights(problem)
    assert objective(problem, weights) == pytest.approx(plain_objective(problem, weights), rel=1e-12)


@settings(max_examples=25)
@given(problems())
def test_gradient_equals_finite_differences(problem):
    weights = some_weights(problem)
    _, gradient = Objective(EventSums(problem), problem.prior).value_and_gradient(weights)
    nudge = 1e-5 * np.sin(7 * weights)
    rise = plain_objective(problem, weights + nudge) - plain_objective(problem, weights - nudge)
    assert 2 * (gradient * nudge).sum() == pytest.approx(rise, rel=1e-6, abs=1e-11)
