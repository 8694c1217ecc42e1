"""Training set × settings → weights, for classifier and tagger alike.

Multi-label data is one yes-or-no problem a label, over the same events.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.keys import rule_numbers
from textmaxent.base.threads import stream_threads
from textmaxent.decoding.scores import Floats, SparseWeights
from textmaxent.features.extractor import Extractor
from textmaxent.maxent.problem import Progress, Solution, Weights
from textmaxent.maxent.solve import takes_a_start
from textmaxent.model.bundle import NO_BITS, Model
from textmaxent.model.decision import Decision, training_range
from textmaxent.model.inventory import Inventory, predicates_per_entry
from textmaxent.model.posing import (
    Terms,
    base_scores,
    both,
    class_weights,
    implied_class_weights,
    pose,
    template_pairs,
    weight_unit,
    yes_or_no_weights,
)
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
    seen_pairs: NDArray[np.uint8] = field(default_factory=NO_BITS.copy)

    def model(self, smallest: float = 0.0) -> Model:
        weights = SparseWeights.of(self.weights, smallest)
        variances = self.variances.astype(np.float32)
        return Model(
            self.extractor,
            self.inventory,
            weights,
            variances,
            self.decision,
            self.record,
            seen_pairs=self.seen_pairs,
        )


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
    if not takes_a_start(settings.solver):
        anchor = replace(anchor, start=None)
    anchor = replace(anchor, pairs=both(anchor.pairs, template_pairs(data.extractor.plan, data.inventory)))
    if data.inventory.multi_label:
        return _fit_each_label(data, settings, anchor, watch)

    totals, _ = data.totals()
    question = Question(class_weights(settings, data.inventory.labels, totals))
    terms, seen_pairs = _single_label_terms(data, settings, question)
    posed = _posed(settings, question, terms, anchor)
    features = len(terms.variances) * len(totals) if posed.pairs is None else int(posed.pairs.sum())

    def as_fit(solution: Solution) -> Fit:
        return replace(_as_fit(data, settings, terms, anchor, features, solution), seen_pairs=seen_pairs)

    def report(progress: Progress) -> bool | None:
        return watch and watch(
            replace(progress, objective=progress.objective * terms.unit),
            lambda: as_fit(Solution(progress.weights(), (), "stopped")),
        )

    return as_fit(data.solve(posed, _for_solver(settings, terms), anchor.start, report))


def _as_fit(
    data: Encoded,
    settings: Training,
    terms: Terms,
    anchor: Anchor,
    n_features: int,
    solution: Solution,
) -> Fit:
    extractor, inventory, (totals, whole) = data.extractor, data.inventory, data.totals()
    reason: StopReason = "interrupted" if solution.stop_reason == "stopped" else solution.stop_reason
    if settings.prior != "none":
        settings = settings.model_copy(update={"variance": terms.variance})
    record = Record(
        template=extractor.template.name,
        settings=settings,
        events=data.n_events,
        weight_unit=terms.unit,
        label_counts=tuple((totals / weight_unit(whole, data.n_events)).tolist()),
        predicates=predicates_per_entry(extractor.plan, inventory.index.keys),
        trained_features=n_features,
        objective_history=tuple(value * terms.unit for value in solution.objective_history),
        stop_reason=reason,
    )
    variances, reference_mass = _lengths(terms, anchor)
    decision = Decision(thresholds=(0.5,) * len(inventory.labels) if inventory.multi_label else ())
    if settings.length_scaling:
        is_bias = rule_numbers(inventory.index.keys) == 0
        scope = training_range(data.events, np.where(is_bias, 0, variances))
        base = base_scores(settings, inventory, totals, whole)
        decision = decision.model_copy(
            update={"reference_mass": reference_mass, "base_scores": base, **scope}
        )
    return Fit(extractor, inventory, solution.weights, variances, decision, record)


def _single_label_terms(
    data: Encoded, settings: Training, question: Question
) -> tuple[Terms, NDArray[np.uint8]]:
    """The prior, and the seen pairs as bits if calibration will want them.

    Class weights say what an error costs, not what was seen, so the prior counts without them. With them, a
    rare label would look common and its own words uninformative: more weight would cost it recall.
    """
    totals, _ = data.totals()
    even = 1 / implied_class_weights(totals, data.label_sizes())
    counts = data.pair_counts(Question(even / weight_unit(float(totals @ even), data.n_events)))
    unit = weight_unit(float(totals @ question.by_answer), data.n_events)
    terms = pose(data.extractor.plan, data.inventory, settings, counts, unit)
    if terms.seen is not None:
        terms = replace(terms, seen=terms.seen & (question.by_answer > 0))
    return terms, np.packbits(
        counts > 0, axis=1
    ) if settings.calibrate and settings.length_scaling else NO_BITS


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
    unit = weight_unit(data.totals()[1], data.n_events)
    counts /= unit
    return pose(data.extractor.plan, data.inventory, settings, counts, unit)


def _for_solver(settings: Training, terms: Terms) -> Training:
    return settings.model_copy(update={"l1": settings.l1 / terms.unit})


def _lengths(terms: Terms, anchor: Anchor) -> tuple[Floats, float]:
    return anchor.lengths or (terms.variances, terms.reference_mass)


def _posed(settings: Training, question: Question, terms: Terms, anchor: Anchor) -> Posed:
    variances = terms.variances if anchor.variances is None else anchor.variances
    seen = terms.seen if terms.seen is None or anchor.mean is None else terms.seen | (anchor.mean != 0)
    return Posed(
        replace(question, by_answer=question.by_answer / terms.unit),
        None if settings.prior == "none" else variances,
        both(seen, anchor.pairs),
        anchor.mean,
        _lengths(terms, anchor) if settings.length_scaling else None,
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
    by_answer = yes_or_no_weights(settings, labels, totals, whole)

    def solve_label(label: int) -> Solution:
        question = Question(by_answer[label], label)
        seen = data.pair_counts(question) > 0 if settings.pairs == "seen" else None
        own = replace(
            anchor,
            pairs=_as_two_labels(anchor.pairs, label, (True, True)),
            mean=_as_two_labels(anchor.mean, label, (-0.5, 0.5)),
        )
        posed = _posed(settings, question, replace(terms, seen=seen), own)
        start = _as_two_labels(anchor.start, label, (-0.5, 0.5))
        return data.solve(
            posed, _for_solver(settings, terms), start, lambda progress: watch and watch(progress, None)
        )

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
    return _as_fit(data, settings, terms, anchor, features, solution)


def _as_two_labels(matrix: NDArray[Any] | None, label: int, shares: tuple[Any, Any]) -> NDArray[Any] | None:
    return None if matrix is None else matrix[:, label, None] * np.array(shares, matrix.dtype)
