"""Small problems, and the model written as plain loops to check the fast code against."""

import math
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st
from scipy.optimize import brentq

from textmaxent.base.sparse import BinaryMatrix
from textmaxent.solvers.objective import seen_pairs
from textmaxent.solvers.problem import Prior, Problem

OPTIONS = ("variances", "pairs", "mean", "weights", "scales")


def matrix_of(dense):
    dense = np.asarray(dense)
    indptr = np.concatenate([[0], np.cumsum((dense != 0).sum(axis=1))]).astype(np.int64)
    return BinaryMatrix(indptr, np.nonzero(dense)[1].astype(np.int32), dense.shape[1])


def rows_of(events):
    return [events.indices[events.indptr[n] : events.indptr[n + 1]].tolist() for n in range(len(events))]


def random_problem(seed, options=(), n_events=30, n_predicates=9, n_labels=3, prior=True):
    """It has an empty event, an empty column, and columns that are copies of each other."""
    rng = np.random.default_rng(seed)
    dense = rng.random((n_events, n_predicates)) < rng.uniform(0.05, 0.7, n_predicates)
    dense[0], dense[:, 0], dense[:, 2] = False, False, dense[:, 1]
    shape = (n_predicates, n_labels)
    noisy_scores = dense @ rng.normal(size=shape) + rng.gumbel(size=(n_events, n_labels))
    events, labels = matrix_of(dense), noisy_scores.argmax(axis=1).astype(np.int32)
    variance = (
        10 ** rng.uniform(-1, 1, n_predicates) if "variances" in options else np.full(n_predicates, 2.0)
    )
    pairs = seen_pairs(events, labels, n_labels) & (rng.random(shape) < 0.8)
    return Problem(
        events,
        labels,
        n_labels,
        Prior(
            variances=variance if prior else None,
            pairs=pairs if "pairs" in options else None,
            mean=rng.normal(size=shape) if "mean" in options else None,
            l1=0.3 if "l1" in options else 0.0,
        ),
        event_weights=rng.choice([0, 0.3, 1, 4], n_events) if "weights" in options else None,
        event_scales=rng.uniform(0.2, 1.5, n_events) if "scales" in options else None,
    )


def with_prior(problem, **changes):
    return replace(problem, prior=replace(problem.prior, **changes))


def problems(options=OPTIONS, prior=True):
    return st.builds(
        random_problem,
        st.integers(0, 10_000),
        st.sets(st.sampled_from(options)),
        n_labels=st.sampled_from([2, 3, 5, 11]),
        prior=st.just(prior),
    )


def _or(array, default, shape):
    return np.full(shape, default) if array is None else array


def _parts(problem):
    shape = (problem.matrix.n_predicates, problem.n_labels)
    pairs = _or(problem.prior.pairs, True, shape)
    return (
        _or(problem.event_weights, 1.0, len(problem.labels)),
        _or(problem.event_scales, 1.0, len(problem.labels)),
        _or(problem.prior.variances, math.inf, shape[0]),
        _or(problem.prior.mean, 0.0, shape) * pairs,
        pairs,
    )


def plain_probabilities(problem, weights):
    scales = _parts(problem)[1]
    table = []
    for row, scale in zip(rows_of(problem.matrix), scales, strict=True):
        scores = [scale * sum(float(weights[p, y]) for p in row) for y in range(problem.n_labels)]
        shares = [math.exp(score - max(scores)) for score in scores]
        table.append([share / sum(shares) for share in shares])
    return np.array(table)


def plain_objective(problem, weights):
    event_weights, _, variance, mean, _ = _parts(problem)
    table = plain_probabilities(problem, weights)
    total = -sum(c * math.log(table[n, problem.labels[n]]) for n, c in enumerate(event_weights) if c)
    for (p, y), weight in np.ndenumerate(weights.astype(float)):
        total += (weight - mean[p, y]) ** 2 / (2 * variance[p]) + problem.prior.l1 * abs(weight)
    return total


def recomputing(problem, reached):
    """A watcher that adds J of each iteration's weights to `reached`."""
    return lambda progress: reached.append(plain_objective(problem, progress.weights()))


def check_descent(history, reached, rounding):
    assert (np.diff(reached) <= rounding * reached[0]).all(), "J rose"
    assert np.allclose(history, reached, rtol=0, atol=rounding * reached[0]), "The history is not J"


def plain_update(problem, weights, constant_size=False):
    """One IIS update, feature by feature; with `constant_size`, one GIS update."""
    event_weights, scales, variance, mean, pairs = _parts(problem)
    rows, table = rows_of(problem.matrix), plain_probabilities(problem, weights)
    sizes = np.array([pairs[row].sum(axis=0) * scale for row, scale in zip(rows, scales, strict=True)])
    if constant_size:
        sizes[:] = sizes[event_weights > 0].max()
    updated = weights.copy()
    for p, y in zip(*np.nonzero(pairs), strict=True):
        holders = [n for n, row in enumerate(rows) if p in row and event_weights[n]]
        observed = sum(event_weights[n] * scales[n] for n in holders if problem.labels[n] == y)

        def excess(delta, p=p, y=y, holders=holders, observed=observed):
            expected = sum(
                event_weights[n] * scales[n] * table[n, y] * math.exp(delta * sizes[n, y]) for n in holders
            )
            return expected + (weights[p, y] + delta - mean[p, y]) / variance[p] - observed

        if excess(0):
            updated[p, y] += brentq(excess, -40, 40, xtol=1e-14)
    return updated


def plain_sweep(problem, weights, predicates, split_evenly=False):
    """Sequential scaling: each predicate's features take their IIS roots. f# is the event's scale."""
    event_weights, scales, variance, mean, pairs = _parts(problem)
    rows, weights, l1 = rows_of(problem.matrix), weights.astype(float), problem.prior.l1
    for p in predicates:
        table, holders = plain_probabilities(problem, weights), [n for n, row in enumerate(rows) if p in row]
        masses = event_weights[holders] * scales[holders]
        for y in np.flatnonzero(pairs[p]):
            expected, observed = masses * table[holders, y], masses[problem.labels[holders] == y].sum()

            def excess(weight, pull, p=p, y=y, holders=holders, expected=expected, observed=observed):
                grown = expected @ np.exp((weight - weights[p, y]) * scales[holders])
                return grown + (weight - mean[p, y]) / variance[p] - observed + pull

            at_zero = excess(0, 0)
            pull = -l1 * np.sign(at_zero)
            weights[p, y] = 0 if abs(at_zero) <= l1 else brentq(excess, -40, 40, (pull,), xtol=1e-14)
        if split_evenly:
            weights[p] -= (weights[p] - mean[p]).mean()
    return weights
