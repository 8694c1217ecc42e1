"""One fit: training data → prior → solver → pruned model.

Multi-label data is solved as one yes-or-no problem for each label.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from textmaxent.base.arrays import running_total
from textmaxent.base.machine import stream_threads
from textmaxent.base.sparse import ByPair, as_dense, sparse_rows
from textmaxent.model.model import Model
from textmaxent.model.record import StopReason, TrainingRecord
from textmaxent.model.weights import SparseWeights
from textmaxent.solvers.problem import Prior, Progress, Solution, Watcher, Weights
from textmaxent.solvers.solve import supports_warm_start
from textmaxent.templates.template import Training
from textmaxent.training.calibration import fit_temperature, score_held_out
from textmaxent.training.held_out import HeldOut
from textmaxent.training.prior import FitSetup, set_up_fit, weight_unit
from textmaxent.training.pruning import negligible_size, prune
from textmaxent.training.settings import is_sparse
from textmaxent.training.training_data import ProblemSpec, TrainingData

Observer = Callable[[str, Progress | None], bool | None]
"""Called with a stage's name and None as it starts, and with its progress after each iteration.

Returning True ends training with the weights reached so far.
"""

# A sparse multi-label fit keeps only the log odds that reach this share of their label's largest.
_MIN_SHARE_OF_LOG_ODDS = 1e-3


class Checkpoints(Protocol):
    def solve(
        self,
        fit_name: str,
        data: TrainingData,
        spec: ProblemSpec,
        settings: Training,
        start: ByPair | None,
        watch: Watcher,
    ) -> Solution:
        """Call `data.solve`, saving the weights as it goes. Resume from any saved under this name."""


@dataclass(frozen=True)
class Fitter:
    """Runs the fits of one training, reporting their progress and keeping their checkpoints."""

    observe: Observer | None = None
    checkpoints: Checkpoints | None = None

    def report(self, stage: str, progress: Progress | None = None) -> bool:
        """Tell the observer, and return whether it asks to stop."""
        return bool(self.observe and self.observe(stage, progress))

    def fit(
        self,
        data: TrainingData,
        settings: Training,
        stage: str,
        start: Model | None = None,
        setup: FitSetup | None = None,
    ) -> Model:
        """Fit a model, from the weights of `start` if the solver can. It is not yet calibrated or named.

        `stage` names the fit in progress reports. A `setup` replaces the one that the data would give.
        """
        self.report(stage)
        data.check_memory(settings)
        # With max_features, a resumed run may keep other predicates. Their fit needs its own checkpoint.
        name = stage if setup is None else f"{stage} {data.extractor.vocabulary.keys.sum()}"
        setup = setup or set_up_fit(data, settings)
        first_weights = None
        if start is not None and supports_warm_start(settings.solver):
            first_weights = start.weights_over(data.extractor.vocabulary, data.summary.labels)
        stopper = None
        if data.held_out and settings.patience:
            stopper = _EarlyStopper(data, setup, data.held_out, settings.patience)

        def watch(progress: Progress) -> bool:
            is_stale = stopper is not None and stopper.is_stale(progress)
            scaled = replace(progress, objective=progress.objective * setup.weight_unit)
            return self.report(stage, scaled) or is_stale

        def solve(spec: ProblemSpec, start: ByPair | None) -> Solution:
            if self.checkpoints is None:
                return data.solve(spec, settings, start, watch)
            return self.checkpoints.solve(name, data, spec, settings, start, watch)

        solve_all = _solve_multi_label if data.summary.multi_label else _solve_single_label
        solution, n_trained = solve_all(solve, data, setup, first_weights)

        weights, history = solution.weights, solution.objective_history
        reason: StopReason = "interrupted" if solution.stop_reason == "stopped" else solution.stop_reason
        if stopper is not None and stopper.has_stopped:
            weights, history, reason = stopper.best_weights, history[: stopper.best_iteration], "early"
        min_size = settings.prune
        if min_size is None:
            min_size = negligible_size(weights, data.sample(), setup.length_scaling, data.summary.multi_label)
        model = build_model(data, setup, prune(weights, min_size)).with_record(
            pruned_below=min_size,
            objective_history=tuple(objective * setup.weight_unit for objective in history),
            stop_reason=reason,
            trained_features=n_trained,
        )
        if settings.tag_dictionary:
            model = replace(model, word_tags=data.word_tags())
        if isinstance(settings.recall_bias, float):
            model = model.with_decision(recall_bias=settings.recall_bias)
        return model


def build_model(data: TrainingData, setup: FitSetup, weights: SparseWeights) -> Model:
    """Put weights together with what the data and the setup say about them."""
    summary, plan = data.summary, data.extractor.plan
    label_counts = summary.label_weights / weight_unit(summary.total_weight, summary.n_events)
    record = TrainingRecord(
        template=plan.template.name,
        settings=setup.settings,
        examples=summary.n_examples,
        events=summary.n_events,
        weight_unit=setup.weight_unit,
        label_counts=tuple(label_counts.tolist()),
        predicates=plan.entry_sizes(data.extractor.vocabulary.keys),
    )
    return Model(
        data.extractor,
        summary.labels,
        summary.multi_label,
        summary.scheme,
        weights,
        setup.length_variances,
        setup.decision,
        record,
        pair_counts=setup.pair_counts,
    )


_Solve = Callable[[ProblemSpec, ByPair | None], Solution]


def _solve_single_label(
    solve: _Solve, data: TrainingData, setup: FitSetup, start: ByPair | None
) -> tuple[Solution, int]:
    """Return the solution, and the number of weights that were trained."""
    spec = _specify_problem(data, setup, setup.prior)
    solution = solve(spec, start)
    if not isinstance(solution.weights, np.ndarray):
        return solution, int(solution.weights.nnz)
    return solution, solution.weights.size if spec.prior.pairs is None else int(spec.prior.pairs.sum())


def _solve_multi_label(
    solve: _Solve, data: TrainingData, setup: FitSetup, start: ByPair | None
) -> tuple[Solution, int]:
    """Return a solution whose weights are each label's log odds, and the number that were trained."""
    shape = (len(setup.length_variances), len(data.summary.labels))
    start, mean, pairs = map(_by_columns, (start, setup.prior.mean, setup.prior.pairs))

    def solve_label(label: int) -> Solution:
        own_pairs = None if pairs is None else np.repeat(as_dense(pairs[:, [label]]), 2, axis=1)
        prior = replace(setup.prior, mean=_no_and_yes_weights(mean, label), pairs=own_pairs)
        return solve(_specify_problem(data, setup, prior, label), _no_and_yes_weights(start, label))

    solutions = stream_threads(solve_label, range(shape[1]))
    solution = _join_as_log_odds(solutions, shape, is_sparse(setup.settings, *shape))
    return solution, shape[0] * shape[1] if pairs is None else int(pairs.sum())


def _specify_problem(
    data: TrainingData, setup: FitSetup, prior: Prior, label: int | None = None
) -> ProblemSpec:
    """With `pairs: seen`, only the pairs that occur in the data, or in the prior's mean, get a weight."""
    class_weights = setup.class_weights if label is None else setup.class_weights[label]
    if setup.settings.pairs == "seen":
        from scipy.sparse import csr_array

        seen = data.pair_counts(class_weights, label) > 0
        if prior.mean is not None:
            seen = seen + csr_array(prior.mean != 0)
        if prior.pairs is not None:
            seen = csr_array(seen.multiply(prior.pairs)) != 0
        prior = replace(prior, pairs=seen)
    return ProblemSpec(prior, class_weights / setup.weight_unit, setup.length_scaling, label)


def _by_columns(values: ByPair | None) -> ByPair | None:
    """Return the values in a form whose columns are quick to take."""
    return values if values is None or isinstance(values, np.ndarray) else values.tocsc()


def _no_and_yes_weights(log_odds: ByPair | None, label: int) -> Weights | None:
    """Split one label's log odds evenly into weights for "no" and "yes", as F × 2."""
    if log_odds is None:
        return None
    return as_dense(log_odds[:, [label]]) * np.array([-0.5, 0.5], log_odds.dtype)


def _join_as_log_odds(solutions: Iterable[Solution], shape: tuple[int, int], sparse: bool) -> Solution:
    """Join each label's F × 2 solution into one of F × L. The objectives add up."""
    log_odds: ByPair = None if sparse else np.empty(shape, np.float32)
    predicates, values, histories, reasons = [], [], [], set()
    for label, solution in enumerate(solutions):
        column = (solution.weights[:, 1] - solution.weights[:, 0]).astype(np.float32)
        if sparse:
            kept = np.flatnonzero(np.abs(column) > _MIN_SHARE_OF_LOG_ODDS * np.abs(column).max())
            predicates.append(kept.astype(np.int32))
            values.append(column[kept])
        else:
            log_odds[:, label] = column
        histories.append(solution.objective_history)
        reasons.add(solution.stop_reason)
    if sparse:
        bounds = running_total(list(map(len, values)))
        log_odds = sparse_rows(bounds, np.concatenate(predicates), np.concatenate(values), shape[0]).T.tocsr()
    longest = max(map(len, histories))
    history = np.sum([np.pad(one, (0, longest - len(one)), "edge") for one in histories], axis=0)
    worst = next(reason for reason in ("stopped", "max_iter", "stalled", "converged") if reason in reasons)
    return Solution(log_odds, tuple(history.tolist()), worst)


def held_out_loss(model: Model, held_out: HeldOut) -> tuple[float, int]:
    """Return the mean log loss at the best temperature, and the number of predictions that it averages.

    That loss judges how the labels are ranked. Without the temperature, it would rise as soon as the model
    was overconfident, even while its answers improved.
    """
    _, held = score_held_out(model, held_out)
    return held.log_loss(*fit_temperature(held)), held.targets.size


@dataclass
class _EarlyStopper:
    """Keeps the weights with the lowest held-out loss, and stops `patience` iterations after them."""

    data: TrainingData
    setup: FitSetup
    held_out: HeldOut
    patience: int
    best_loss: float = np.inf
    best_iteration: int = 0
    best_weights: ByPair = None
    has_stopped: bool = False

    def is_stale(self, progress: Progress) -> bool:
        # The first iteration is only a rough start, but it would seem the best if the second overshot.
        if progress.iteration == 1:
            return False
        weights = progress.weights()  # They are scored unpruned, since early weights may all be small.
        loss, _ = held_out_loss(build_model(self.data, self.setup, prune(weights)), self.held_out)
        if self.best_weights is None or loss < self.best_loss:
            self.best_loss, self.best_iteration, self.best_weights = loss, progress.iteration, weights
        self.has_stopped = progress.iteration - self.best_iteration >= self.patience
        return self.has_stopped
