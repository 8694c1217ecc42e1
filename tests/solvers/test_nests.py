from dataclasses import replace

import numpy as np
import pytest

from tests.solvers.problems import matrix_of, with_prior
from textmaxent.solvers.objective import objective, seen_pairs
from textmaxent.solvers.problem import Prior, Problem
from textmaxent.solvers.sequential.columns import columns_of
from textmaxent.solvers.sequential.merged import MergedProblem
from textmaxent.solvers.solve import solve


def tagging(n_labels=4, n_events=1500):
    """Fields for a bias, a word, its suffix and its shape; an optional flag; the last word and the pair."""
    rng = np.random.default_rng(0)
    word, last = np.minimum(rng.zipf(1.3, (2, n_events)), 80)
    shape = word % 3
    shape[0] = (shape[0] + 1) % 3

    def one_of(values):
        return values[:, None] == np.unique(values)

    flag = rng.random((n_events, 1)) < 0.2
    dense = np.hstack(
        [*map(one_of, [0 * word, word, word % 10, shape]), flag, one_of(last), one_of(word * 99 + last)]
    )
    scores = rng.normal(0, 3, (81, n_labels))[word] + rng.gumbel(size=(n_events, n_labels))
    variance = rng.uniform(1, 5, dense.shape[1])
    return Problem(matrix_of(dense), scores.argmax(axis=1).astype(np.int32), n_labels, Prior(variance))


def with_gaps():
    """Templates for a word, its suffix and a shape. Some words, and one suffix, have no predicate."""
    word = np.minimum(np.random.default_rng(0).zipf(1.3, 1500), 200)
    fields = [np.where(word % 17 == 16, -1, word), np.where(word % 40 == 3, -1, word % 40), word % 4]
    parts = [values[:, None] == np.unique(values[values >= 0]) for values in fields]
    templates = np.repeat(np.arange(3), [part.shape[1] for part in parts])
    return replace(matrix_of(np.hstack(parts)), rule_numbers=templates)


@pytest.mark.parametrize("make", [lambda: tagging().matrix, with_gaps], ids=["by place", "by template"])
@pytest.mark.parametrize("sampled", [1000, 2])
def test_children_partition_their_parent_whatever_the_sample_missed(monkeypatch, sampled, make):
    monkeypatch.setattr("textmaxent.solvers.sequential.columns._SAMPLED_EVENTS", sampled)
    columns = columns_of(make())
    holders = np.split(columns.by_column.indices, columns.by_column.indptr[1:-1])
    parents, children = columns.nest_parents, columns.nest_children
    assert len(parents) > 20
    for parent, members in zip(parents, np.split(children.indices, children.indptr[1:-1]), strict=True):
        assert len(members) > 1
        assert sorted(np.concatenate([holders[child] for child in members])) == list(holders[parent])


def test_the_events_of_a_word_are_put_side_by_side():
    events = tagging().matrix
    words = events.indices[events.indptr[:-1] + 1][columns_of(events).event_order]
    assert np.count_nonzero(np.diff(words)) < 0.2 * len(words)


def test_bags_of_words_have_no_nests():
    assert not len(columns_of(matrix_of(np.random.default_rng(0).random((50, 40)) < 0.3)).nest_parents)


@pytest.mark.parametrize("n_labels", [2, 4])
def test_rebalancing_saves_sweeps(monkeypatch, n_labels):
    problem = tagging(n_labels)
    problem = with_prior(problem, variances=10 * problem.prior.variances)
    sweeps = len(solve(problem).objective_history)
    monkeypatch.setattr(MergedProblem, "can_rebalance", False)
    assert sweeps < 0.7 * len(solve(problem, max_iter=500).objective_history)


@pytest.mark.parametrize("n_labels", [2, 10])
@pytest.mark.parametrize("restricted", [False, True])
def test_rebalancing_keeps_the_optimum(n_labels, restricted):
    problem = tagging(n_labels, n_events=200)
    problem = replace(
        problem,
        event_weights=np.linspace(0, 2, 200),
        event_scales=np.linspace(1.5, 0.5, 200),
        prior=Prior(
            problem.prior.variances,
            mean=np.random.default_rng(1).normal(size=(problem.matrix.n_predicates, n_labels)),
            pairs=seen_pairs(problem.matrix, problem.labels, n_labels) if restricted else None,
        ),
    )
    ours, best = (solve(problem, solver, tol=1e-10, max_iter=2000) for solver in ["iis", "lbfgs"])
    np.testing.assert_allclose(ours.weights, best.weights, atol=2e-3)
    early = solve(problem, tol=0, max_iter=2)
    assert early.objective_history[-1] == pytest.approx(objective(problem, early.weights), rel=1e-5)
