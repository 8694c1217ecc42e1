"""One fit: matrix → problem → solver → model. Multi-label data is one yes-or-no problem a label."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from textmaxent.base.keys import Floats
from textmaxent.base.machine import stream_threads
from textmaxent.model.model import Model
from textmaxent.model.record import StopReason
from textmaxent.model.weights import SparseWeights
from textmaxent.solvers.problem import Prior, Progress, Solution, Watcher, Weights
from textmaxent.solvers.solve import takes_a_start
from textmaxent.templates.schema import Training
from textmaxent.training.calibration import scored
from textmaxent.training.prior import class_weights, prior_of, untrained_model, yes_or_no_weights
from textmaxent.training.pruning import negligible_size
from textmaxent.training.training_set import HeldOut, TrainingData

Observer = Callable[[str, Progress | None], bool | None]
"""Told the stage and, after each iteration, the progress. Returning True ends training with what it has."""

Solve = Callable[[Weights | None, Watcher], Solution]
"""Given the weights to start from."""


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
    data.check_memory(settings.solver)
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

    def solve(prior: Prior, by_answer: Floats, first: Weights | None, label: int | None = None) -> Solution:
        problem = data.problem(prior, by_answer / unit, scaling, label)
        run: Solve = partial(data.solve, problem, settings)
        return (checkpoints.resumable(run, data, settings, name, label) if checkpoints else run)(first, watch)

    totals, whole = data.totals()
    if data.multi_label:
        by_answer = yes_or_no_weights(settings, data.labels, totals, whole)

        def solve_label(label: int) -> Solution:
            own = _with_seen_pairs(_for_label(prior, label), data, settings, by_answer[label], label)
            return solve(own, by_answer[label], _halves(first, label), label)

        solution = _as_log_odds(model, stream_threads(solve_label, range(len(totals))))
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
    fitted = replace(model, weights=SparseWeights.of(weights, size)).recording(pruned_below=size)
    if settings.tag_dictionary:
        fitted = replace(fitted, word_tags=data.word_tags())
    if isinstance(settings.recall_bias, float):
        fitted = fitted.deciding(recall_bias=settings.recall_bias)
    n_features = len(model.variances) * len(totals) if prior.pairs is None else int(prior.pairs.sum())
    return fitted.recording(objective_history=history, stop_reason=reason, trained_features=n_features)


def _with_seen_pairs(
    prior: Prior, data: TrainingData, settings: Training, by_answer: Floats, label: int | None = None
) -> Prior:
    if settings.pairs != "seen":
        return prior
    seen = data.pair_counts(by_answer, label).toarray() > 0
    if prior.mean is not None:
        seen |= prior.mean != 0
    return replace(prior, pairs=seen if prior.pairs is None else seen & prior.pairs)


def _for_label(prior: Prior, label: int) -> Prior:
    pairs = None if prior.pairs is None else np.repeat(prior.pairs[:, label, None], 2, axis=1)
    return replace(prior, mean=_halves(prior.mean, label), pairs=pairs)


def _halves(log_odds: Weights | None, label: int) -> Weights | None:
    """One label's log odds, as the weights of no and yes."""
    return None if log_odds is None else log_odds[:, label, None] * np.array([-0.5, 0.5], log_odds.dtype)


def _as_log_odds(model: Model, solutions: Iterable[Solution]) -> Solution:
    log_odds = np.empty((len(model.variances), len(model.labels)), np.float32)
    histories, reasons = [], set()
    for label, solution in enumerate(solutions):
        log_odds[:, label] = solution.weights[:, 1] - solution.weights[:, 0]
        histories.append(solution.objective_history)
        reasons.add(solution.stop_reason)
    longest = max(map(len, histories))
    history = np.sum([np.pad(one, (0, longest - len(one)), "edge") for one in histories], axis=0)
    reason = next(reason for reason in ("stopped", "max_iter", "converged") if reason in reasons)
    return Solution(log_odds, tuple(history.tolist()), reason)


class _EarlyStopper:
    def __init__(self, held_out: HeldOut, patience: int) -> None:
        self._held_out, self._patience = held_out, patience
        self.best: tuple[float, int, Weights] | None = None
        self.stopped = False

    def is_stale(self, progress: Progress, model: Model) -> bool:
        weights = progress.weights()  # Unpruned, since the first ones may all be small.
        loss = scored(replace(model, weights=SparseWeights.of(weights)), self._held_out)[1].log_loss()
        if self.best is None or loss < self.best[0]:
            self.best = (loss, progress.iteration, weights)
        self.stopped = progress.iteration - self.best[1] >= self._patience
        return self.stopped
