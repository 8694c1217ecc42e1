"""Training set × settings → weights, for classifier and tagger alike.

Multi-label data is one yes-or-no problem a label, over the same events.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.keys import rule_numbers
from textmaxent.base.threads import stream_threads
from textmaxent.decoding.scores import Floats, SparseWeights
from textmaxent.features.extractor import Extractor
from textmaxent.maxent.problem import Progress, Solution, Weights
from textmaxent.maxent.solve import takes_a_start
from textmaxent.model.bundle import Model
from textmaxent.model.decision import Decision
from textmaxent.model.inventory import Inventory, predicates_per_entry
from textmaxent.model.posing import Terms, both, class_weights, pose, template_pairs
from textmaxent.model.record import Record, StopReason
from textmaxent.model.training_set import Encoded, Posed, Question
from textmaxent.templates.schema import Training


@dataclass(frozen=True, eq=False)
class Fit:
    """A model whose weights are still a dense matrix."""

    extractor: Extractor
    inventory: Inventory
    weights: Weights
    variances: Floats
    decision: Decision
    record: Record

    def model(self, smallest: float = 0.0) -> Model:
        weights = SparseWeights.of(self.weights, smallest)
        variances = self.variances.astype(np.float32)
        return Model(self.extractor, self.inventory, weights, variances, self.decision, self.record)


@dataclass(frozen=True, eq=False)
class Anchor:
    """Parts of the problem that the caller settles, each F × L or one a predicate."""

    start: Weights | None = None
    pairs: NDArray[np.bool_] | None = None
    mean: Weights | None = None
    variances: Floats | None = None
    """In place of the prior's own."""
    lengths: tuple[Floats, float] | None = None
    """The variances that measure an event's length and their reference mass, in place of the prior's own."""


def fit(
    data: Encoded,
    settings: Training,
    anchor: Anchor | None = None,
    watch: Callable[[Progress, Callable[[], Fit] | None], bool | None] | None = None,
) -> Fit:
    """`settings` are completed ones. `watch` is also given a way to build the fit as it stands."""
    anchor = anchor or Anchor()
    data.check_memory(settings.solver)
    if not can_start_warm(settings):
        anchor = replace(anchor, start=None)
    anchor = replace(anchor, pairs=both(anchor.pairs, template_pairs(data.extractor.plan, data.inventory)))
    if data.inventory.multi_label:
        return _fit_each_label(data, settings, anchor, watch)

    totals, _ = data.totals()
    question = Question(class_weights(settings, data.inventory.labels, totals))
    terms = pose(data.extractor.plan, data.inventory, settings, data.pair_counts(question))
    lengths = anchor.lengths or (terms.variances, terms.reference_mass)
    posed = _posed(settings, question, terms, anchor, lengths)
    features = len(terms.variances) * len(totals) if posed.pairs is None else int(posed.pairs.sum())

    def as_fit(solution: Solution) -> Fit:
        return make_fit(
            data.extractor,
            data.inventory,
            settings,
            solution,
            terms.variance,
            lengths,
            totals,
            data.n_events,
            features,
        )

    def report(progress: Progress) -> bool | None:
        return watch and watch(progress, lambda: as_fit(Solution(progress.weights(), (), "stopped")))

    return as_fit(data.solve(posed, settings, anchor.start, report))


def can_start_warm(settings: Training) -> bool:
    """Classic IIS is the textbook's, which starts from 0."""
    return takes_a_start(settings.solver) and settings.solver != "iis-classic"


def make_fit(
    extractor: Extractor,
    inventory: Inventory,
    settings: Training,
    solution: Solution,
    variance: float,
    lengths: tuple[Floats, float],
    label_counts: Floats,
    n_events: int,
    n_features: int,
) -> Fit:
    reason: StopReason = "interrupted" if solution.stop_reason == "stopped" else solution.stop_reason
    record = Record(
        template=extractor.template.name,
        settings=settings if settings.prior == "none" else settings.model_copy(update={"variance": variance}),
        events=n_events,
        label_counts=tuple(label_counts.tolist()),
        predicates=predicates_per_entry(extractor.plan, inventory.index.keys),
        trained_features=n_features,
        objective_history=solution.objective_history,
        stop_reason=reason,
    )
    decision = Decision(
        reference_mass=lengths[1] if settings.length_scaling else None,
        thresholds=(0.5,) * len(inventory.labels) if inventory.multi_label else (),
    )
    return Fit(extractor, inventory, solution.weights, lengths[0], decision, record)


def _shared_terms(data: Encoded, settings: Training) -> Terms:
    """One prior for all labels of multi-label data. A label's own few examples would overrate rare words."""
    n_labels = len(data.inventory.labels)
    counts = np.empty((data.events.n_predicates, n_labels + 1))
    questions = (Question(np.ones(2), label) for label in range(n_labels))
    for label, by_answer in enumerate(stream_threads(data.pair_counts, questions)):
        counts[:, label] = by_answer[:, 1]
    # The last column stands for having no label.
    counts[:, -1] = np.maximum(by_answer.sum(axis=1) - counts[:, :-1].sum(axis=1), 0)
    # Examples with several labels can hide all of those with none from the bias, which every event has.
    counts[rule_numbers(data.inventory.index.keys) == 0, -1] = counts[:, -1].max()
    return pose(data.extractor.plan, data.inventory, settings, counts)


def _posed(
    settings: Training, question: Question, terms: Terms, anchor: Anchor, lengths: tuple[Floats, float]
) -> Posed:
    variances = terms.variances if anchor.variances is None else anchor.variances
    seen = terms.seen if terms.seen is None or anchor.mean is None else terms.seen | (anchor.mean != 0)
    return Posed(
        question,
        None if settings.prior == "none" else variances,
        both(seen, anchor.pairs),
        anchor.mean,
        lengths if settings.length_scaling else None,
    )


def _fit_each_label(
    data: Encoded,
    settings: Training,
    anchor: Anchor,
    watch: Callable[[Progress, None], bool | None] | None,
) -> Fit:
    labels = data.inventory.labels
    totals, whole = data.totals()

    terms = _shared_terms(data, settings)
    lengths = anchor.lengths or (terms.variances, terms.reference_mass)

    def solve_label(label: int) -> Solution:
        if settings.class_weight == "balanced":
            without = whole - totals[label] if whole - totals[label] > 1e-9 * whole else 0.0
            by_answer = class_weights(settings, (False, True), np.array([without, totals[label]]))
        else:
            by_answer = np.array([1, class_weights(settings, labels, totals + 1)[label]])
        question = Question(by_answer, label)
        seen = data.pair_counts(question) > 0 if settings.pairs == "seen" else None
        own = replace(
            anchor,
            pairs=_as_two_labels(anchor.pairs, label, (True, True)),
            mean=_as_two_labels(anchor.mean, label, (-0.5, 0.5)),
        )
        posed = _posed(settings, question, replace(terms, seen=seen), own, lengths)
        start = _as_two_labels(anchor.start, label, (-0.5, 0.5))
        return data.solve(posed, settings, start, lambda progress: watch and watch(progress, None))

    log_odds = np.empty((data.events.n_predicates, len(labels)), np.float32)
    histories, reasons = [], set()
    for label, solution in enumerate(stream_threads(solve_label, range(len(labels)))):
        log_odds[:, label] = solution.weights[:, 1] - solution.weights[:, 0]
        histories.append(solution.objective_history)
        reasons.add(solution.stop_reason)
    longest = max(map(len, histories))
    history = np.sum([np.pad(one, (0, longest - len(one)), "edge") for one in histories], axis=0)
    reason = next(reason for reason in ("stopped", "max_iter", "converged") if reason in reasons)
    solution = Solution(log_odds, tuple(history.tolist()), reason)
    features = log_odds.size if anchor.pairs is None else int(anchor.pairs.sum())
    return make_fit(
        data.extractor,
        data.inventory,
        settings,
        solution,
        terms.variance,
        lengths,
        totals,
        data.n_events,
        features,
    )


def _as_two_labels(matrix: NDArray[Any] | None, label: int, shares: tuple[Any, Any]) -> NDArray[Any] | None:
    return None if matrix is None else matrix[:, label, None] * np.array(shares, matrix.dtype)
