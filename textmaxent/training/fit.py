"""One fit: matrix → problem → solver → model. Multi-label data is one yes-or-no problem a label."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from textmaxent.base.keys import Floats, running_total
from textmaxent.base.machine import stream_threads
from textmaxent.model.model import Model
from textmaxent.model.record import StopReason
from textmaxent.solvers.pairs import as_dense, sparse_rows
from textmaxent.solvers.problem import ByPair, Prior, Progress, Solution, Watcher, Weights
from textmaxent.solvers.solve import takes_a_start
from textmaxent.templates.schema import Training
from textmaxent.training.calibration import fit_temperature, scored
from textmaxent.training.prior import class_weights, prior_of, untrained_model, yes_or_no_weights
from textmaxent.training.pruning import negligible_size, pruned
from textmaxent.training.settings import is_sparse
from textmaxent.training.training_set import HeldOut, TrainingData

Observer = Callable[[str, Progress | None], bool | None]
"""Told the stage and, after each iteration, the progress. Returning True ends training with what it has."""

Solve = Callable[[ByPair | None, Watcher], Solution]
"""Given the weights to start from."""

# With many labels, a log odds matters from this share of its label's largest.
_LEAST_SHARE_OF_LOG_ODDS = 1e-3


class Checkpoints(Protocol):
    def resumable(
        self, solve: Solve, data: TrainingData, settings: Training, fit_name: str, label: int | None
    ) -> Solve:
        """`solve`, saving its weights as it goes, and going on from those that were saved."""


def fit(
    data: TrainingData,
    settings: Training,
    stage: str,
    start: Model | None = None,
    given_prior: tuple[Model, Prior] | None = None,
    *,
    observe: Observer,
    checkpoints: Checkpoints | None,
) -> Model:
    observe(stage, None)
    data.check_memory(settings)
    model, prior = given_prior or (untrained := untrained_model(data, settings), prior_of(untrained))
    is_warm = start is not None and takes_a_start(settings.solver)
    first = start.weights_over(data.extractor.vocabulary, data.labels) if start and is_warm else None
    unit, reference_mass = model.record.weight_unit, model.decision.reference_mass
    scaling = None if reference_mass is None else (model.variances, reference_mass)
    # A longer run may choose other strongest weights, whose refit is then another fit.
    name = f"{stage} {data.extractor.vocabulary.keys.sum()}" if given_prior else stage
    stopper = _EarlyStopper(data.held_out, settings.patience) if data.held_out and settings.patience else None

    def watch(progress: Progress) -> bool:
        is_stale = stopper and stopper.is_stale(progress, model)
        return bool(observe(stage, replace(progress, objective=progress.objective * unit)) or is_stale)

    def solve(prior: Prior, by_answer: Floats, first: ByPair | None, label: int | None = None) -> Solution:
        problem = data.problem(prior, by_answer / unit, scaling, label)
        run: Solve = partial(data.solve, problem, settings)
        return (checkpoints.resumable(run, data, settings, name, label) if checkpoints else run)(first, watch)

    (totals, whole), shape = data.totals(), (len(model.variances), len(data.labels))
    if data.multi_label:
        by_answer = yes_or_no_weights(settings, data.labels, totals, whole)
        first, mean, pairs = map(_by_columns, (first, prior.mean, prior.pairs))

        def solve_label(label: int) -> Solution:
            own_pairs = None if pairs is None else np.repeat(as_dense(pairs[:, [label]]), 2, axis=1)
            own = replace(prior, mean=_halves(mean, label), pairs=own_pairs)
            own = _with_seen_pairs(own, data, settings, by_answer[label], label)
            return solve(own, by_answer[label], _halves(first, label), label)

        solution = _as_log_odds(
            stream_threads(solve_label, range(len(totals))), shape, is_sparse(settings, *shape)
        )
    else:
        by_answer = class_weights(settings, data.labels, totals)
        prior = _with_seen_pairs(prior, data, settings, by_answer)
        solution = solve(prior, by_answer, first)

    weights, history = solution.weights, tuple(objective * unit for objective in solution.objective_history)
    reason: StopReason = "interrupted" if solution.stop_reason == "stopped" else solution.stop_reason
    if stopper and stopper.best and stopper.stopped:
        _, iteration, weights = stopper.best
        history, reason = history[:iteration], "early"
    size = negligible_size(model, weights, data.matrix) if settings.prune is None else settings.prune
    fitted = replace(model, weights=pruned(weights, size)).recording(pruned_below=size)
    if settings.tag_dictionary:
        fitted = replace(fitted, word_tags=data.word_tags())
    if isinstance(settings.recall_bias, float):
        fitted = fitted.deciding(recall_bias=settings.recall_bias)
    if isinstance(weights, np.ndarray) or data.multi_label:
        n_features = shape[0] * shape[1] if prior.pairs is None else int(prior.pairs.sum())
    else:
        n_features = int(weights.nnz)
    return fitted.recording(objective_history=history, stop_reason=reason, trained_features=n_features)


def _with_seen_pairs(
    prior: Prior, data: TrainingData, settings: Training, by_answer: Floats, label: int | None = None
) -> Prior:
    if settings.pairs != "seen":
        return prior
    from scipy.sparse import csr_array

    seen = data.pair_counts(by_answer, label) > 0
    if prior.mean is not None:
        seen = seen + csr_array(prior.mean != 0)
    return replace(prior, pairs=seen if prior.pairs is None else csr_array(seen.multiply(prior.pairs)) != 0)


def _by_columns(values: ByPair | None) -> ByPair | None:
    return values if values is None or isinstance(values, np.ndarray) else values.tocsc()


def _halves(log_odds: ByPair | None, label: int) -> Weights | None:
    """One label's log odds, as the weights of no and yes."""
    return (
        None if log_odds is None else as_dense(log_odds[:, [label]]) * np.array([-0.5, 0.5], log_odds.dtype)
    )


def _as_log_odds(solutions: Iterable[Solution], shape: tuple[int, int], sparse: bool) -> Solution:
    log_odds: ByPair = None if sparse else np.empty(shape, np.float32)
    predicates, values, histories, reasons = [], [], [], set()
    for label, solution in enumerate(solutions):
        own = (solution.weights[:, 1] - solution.weights[:, 0]).astype(np.float32)
        if sparse:
            kept = np.flatnonzero(np.abs(own) > _LEAST_SHARE_OF_LOG_ODDS * np.abs(own).max())
            predicates.append(kept.astype(np.int32))
            values.append(own[kept])
        else:
            log_odds[:, label] = own
        histories.append(solution.objective_history)
        reasons.add(solution.stop_reason)
    if sparse:
        bounds = running_total(list(map(len, values)))
        log_odds = sparse_rows(bounds, np.concatenate(predicates), np.concatenate(values), shape[0]).T.tocsr()
    longest = max(map(len, histories))
    history = np.sum([np.pad(one, (0, longest - len(one)), "edge") for one in histories], axis=0)
    reason = next(reason for reason in ("stopped", "max_iter", "stalled", "converged") if reason in reasons)
    return Solution(log_odds, tuple(history.tolist()), reason)


class _EarlyStopper:
    """Follows the held-out log loss at the best temperature.

    Uncalibrated, that loss rises as soon as the model is overconfident, even while its answers improve.
    """

    def __init__(self, held_out: HeldOut, patience: int) -> None:
        self._held_out, self._patience = held_out, patience
        self.best: tuple[float, int, ByPair] | None = None
        self.stopped = False

    def is_stale(self, progress: Progress, model: Model) -> bool:
        # The first iteration is a rough start. The second can overshoot, and so make it seem the best.
        if progress.iteration == 1:
            return False
        weights = progress.weights()  # Unpruned, since the first ones may all be small.
        _, held = scored(replace(model, weights=pruned(weights)), self._held_out)
        loss = held.log_loss(*fit_temperature(held))
        if self.best is None or loss < self.best[0]:
            self.best = (loss, progress.iteration, weights)
        self.stopped = progress.iteration - self.best[1] >= self._patience
        return self.stopped
