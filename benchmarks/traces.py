"""The objective against time, for our solvers and their peers on the same matrix."""

import time
import warnings
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from math import inf
from unittest.mock import patch

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.linear_model._linear_loss import LinearModelLoss
from threadpoolctl import threadpool_limits

from benchmarks.matrices import Matrix
from textmaxent.base.machine import thread_count
from textmaxent.solvers.objective import objective
from textmaxent.solvers.solve import solve

_UNLIMITED = 1_000_000


@dataclass
class Trace:
    """It runs from the call that starts training, so it includes every solver's preparation."""

    target: float
    limit: float
    seconds: list[float] = field(default_factory=list)
    objectives: list[float] = field(default_factory=list)
    began: float = field(default_factory=time.perf_counter)

    def is_over_after(self, reached: float) -> bool:
        self.seconds.append(time.perf_counter() - self.began)
        self.objectives.append(reached)
        return reached <= self.target or self.seconds[-1] > self.limit

    def seconds_to(self, target: float) -> float:
        return next((at for at, j in zip(self.seconds, self.objectives, strict=True) if j <= target), inf)


def trace_ours(matrix: Matrix, solver: str, target: float, limit: float = inf) -> Trace:
    problem = matrix.problem()
    trace = Trace(target, limit)
    solve(
        problem, solver, tol=1e-6, max_iter=_UNLIMITED, watch=lambda now: trace.is_over_after(now.objective)
    )
    return trace


class _Over(Exception):
    pass


def trace_scikit_learn(matrix: Matrix, solver: str, target: float, limit: float) -> Trace:
    """Not all its solvers report progress, so this listens to its loss. Points that a line search only
    tries count too, which is to its advantage. So is float32, in which it is faster."""
    x = matrix.x.astype(np.float32)
    last_weights = None

    def listening(method):
        def listen(loss, weights, *arguments, **options):
            nonlocal last_weights
            answer = method(loss, weights, *arguments, **options)
            last_weights = weights
            if trace.is_over_after(float(answer[0] if isinstance(answer, tuple) else answer) * x.shape[0]):
                raise _Over
            return answer

        return listen

    with ExitStack() as stack:
        for name in ["loss", "loss_gradient"]:
            stack.enter_context(
                patch.object(LinearModelLoss, name, listening(getattr(LinearModelLoss, name)))
            )
        stack.enter_context(threadpool_limits(thread_count()))
        stack.enter_context(suppress(_Over))
        trace = Trace(target, limit)
        fit_scikit_learn(x, matrix, solver, _UNLIMITED)
    ours = objective(matrix.problem(), last_weights.reshape(-1, matrix.n_labels).astype(np.float64))
    np.testing.assert_allclose(trace.objectives[-1], ours, rtol=1e-3, err_msg="The objectives differ.")
    return trace


def fit_scikit_learn(x, matrix: Matrix, solver: str, max_iter: int) -> None:
    model = LogisticRegression(
        C=matrix.variance, fit_intercept=False, solver=solver, tol=0, max_iter=max_iter
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(x, matrix.labels)


def nltk_updates(matrix: Matrix, count: int) -> tuple[float, float]:
    """NLTK's IIS, which has seen pairs and no prior: seconds an update, and the objective after `count`."""
    from nltk.classify import maxent

    rows = np.split(matrix.x.indices, matrix.x.indptr[1:-1])
    examples = [
        (dict.fromkeys(row.tolist(), True), int(y)) for row, y in zip(rows, matrix.labels, strict=True)
    ]
    starts, calculate = [], maxent.calculate_deltas

    def timed(*arguments):
        starts.append(time.perf_counter())
        return calculate(*arguments)

    with patch.object(maxent, "calculate_deltas", timed):
        # It counts iterations from 1, and stops on reaching max_iter.
        model = maxent.train_maxent_classifier_with_iis(examples, trace=0, max_iter=count + 1)
    each = (time.perf_counter() - starts[0]) / len(starts)
    return each, -sum(np.log(model.prob_classify(facts).prob(label)) for facts, label in examples)
