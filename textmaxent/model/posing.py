"""Settings × label counts → the prior, the pairs and the class weights of a training problem."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.keys import rule_numbers
from textmaxent.base.memory import free_bytes, readable_size
from textmaxent.decoding.scores import Floats
from textmaxent.maxent.priors import informed_variances
from textmaxent.maxent.solve import bytes_needed
from textmaxent.model.inventory import Inventory, entry_of, predicates_per_entry
from textmaxent.model.labels import Label, label_numbers
from textmaxent.model.settings import default_variance
from textmaxent.templates.plan import Plan
from textmaxent.templates.schema import Training

# Besides the solver's arrays: a start, the result, and the sparse copy of it.
_BYTES_A_WEIGHT = 16
_LEAST_MEAN_WEIGHT = 1e-15
_MOST_CHANCE_RATIO = 2.0


@dataclass(frozen=True, eq=False)
class Terms:
    variance: float
    """The mean over all firings of the variances in J."""
    unit: float
    """The weight that counts as one event. The solver is given J divided by this."""
    variances: Floats
    """One a predicate, for events of weight 1. With no prior all are 1, and only measure length."""
    reference_mass: float
    """The mean over events of their summed variances."""
    seen: NDArray[np.bool_] | None
    """F × L, if only seen pairs exist."""


def pose(plan: Plan, inventory: Inventory, settings: Training, counts: Floats, unit: float) -> Terms:
    """`counts` is F × L: the weighted number of events with each predicate and label.

    `unit` is the weight in J of an event that counts as 1 there.
    """
    keys = inventory.index.keys
    entries = entry_of(plan, keys)
    firings = counts.sum(axis=1)
    n_events = firings[entries == 0].sum()
    if settings.prior == "none":
        variance = 1.0
    elif isinstance(settings.variance, float):
        variance = settings.variance * unit
    else:
        variance = default_variance(plan, settings, inventory, n_events, firings.sum() / n_events)
    variances = np.full(len(keys), variance)
    if settings.prior == "informed":
        features = [plan.template.features[entry] for entry in plan.entries[1:]]
        emphases = np.array([1.0, *(feature.emphasis for feature in features)])
        use_idf = np.array([False, *(feature.idf for feature in features)])
        variances *= informed_variances(counts, entries, emphases, use_idf)
    return Terms(
        settings.variance if isinstance(settings.variance, float) else variance / unit,
        unit,
        variances,
        float((variances * firings).sum() / n_events),
        counts > 0 if settings.pairs == "seen" else None,
    )


def template_pairs(plan: Plan, inventory: Inventory) -> NDArray[np.bool_] | None:
    """F × L: the pairs that the template's `labels` allow; None if it restricts none."""
    if not any(rule.labels for rule in plan.rules):
        return None
    by_rule = np.ones((len(plan.rules), len(inventory.labels)), np.bool_)
    for number, rule in enumerate(plan.rules):
        if rule.labels:
            by_rule[number] = np.isin(
                np.arange(by_rule.shape[1]), label_numbers(inventory.labels, rule.labels)
            )
    return by_rule[rule_numbers(inventory.index.keys)]


def both(first: NDArray[np.bool_] | None, second: NDArray[np.bool_] | None) -> NDArray[np.bool_] | None:
    return first if second is None else second if first is None else first & second


def label_totals(targets: NDArray[np.int32], weights: Floats, n_labels: int) -> Floats:
    return np.asarray(np.bincount(targets, weights, n_labels), np.float64)


def weight_unit(total: float, n_events: int) -> float:
    """The weight that counts as one event: 1, or the mean if that is less, as when weights sum to 1."""
    if total < _LEAST_MEAN_WEIGHT * n_events:
        raise TextmaxentError(
            f"The weights average {total / n_events:.3g}, and the least that training can take is "
            f"{_LEAST_MEAN_WEIGHT:g}. Multiply them all by one number."
        )
    return min(total / n_events, 1.0)


def implied_class_weights(totals: Floats, sizes: NDArray[np.int64]) -> Floats:
    """How far example weights lift each label above the lightest, where that is more than chance would."""
    means = totals / np.maximum(sizes, 1)
    ratios = means / means[sizes > 0].min()
    return np.where(ratios > _MOST_CHANCE_RATIO, ratios, 1)


def class_weights(settings: Training, labels: Sequence[Label], totals: Floats) -> Floats:
    """A weight for each label, given the summed example weights of each."""
    if settings.class_weight == "balanced":
        return totals[totals > 0].mean() / np.where(totals > 0, totals, 1)
    weights = np.ones(len(labels))
    if isinstance(settings.class_weight, dict):
        numbers = label_numbers(labels, settings.class_weight)
        weights[numbers[numbers >= 0]] = np.array(list(settings.class_weight.values()))[numbers >= 0]
    if not (weights * totals).any():
        raise TextmaxentError("class_weight gives every example the weight 0.")
    return weights


def yes_or_no_weights(settings: Training, labels: Sequence[Label], totals: Floats, whole: float) -> Floats:
    """L × 2, for multi-label data: the class weights of the events without each label, and with it."""
    if settings.class_weight != "balanced":
        return np.stack([np.ones(len(labels)), class_weights(settings, labels, totals + 1)], axis=1)
    without = np.where(whole - totals > 1e-9 * whole, whole - totals, 0)
    return np.array([class_weights(settings, (False, True), pair) for pair in np.stack([without, totals], 1)])


def base_scores(settings: Training, inventory: Inventory, totals: Floats, whole: float) -> tuple[float, ...]:
    """The log of each label's weighted frequency or, for multi-label data, its log odds."""
    if inventory.multi_label:
        weighted = yes_or_no_weights(settings, inventory.labels, totals, whole) * np.stack(
            [whole - totals, totals], 1
        )
        against, totals = weighted.T
    else:
        totals = totals * class_weights(settings, inventory.labels, totals)
        against = totals.sum()
    scores = np.log(np.maximum(totals, 1e-300)) - np.log(np.maximum(against, 1e-300))
    return tuple(np.round(np.clip(scores, -20, 20), 6).tolist())


def training_bytes(solver: str, n_events: int, n_firings: int, n_predicates: int, n_labels: int) -> int:
    solving = bytes_needed(solver, n_events, n_firings, n_predicates, n_labels)
    return solving + _BYTES_A_WEIGHT * n_predicates * n_labels


def check_memory(plan: Plan, inventory: Inventory, needed: int) -> None:
    free = free_bytes()
    if needed > free:
        sizes = predicates_per_entry(plan, inventory.index.keys)
        largest = max(sizes, key=sizes.__getitem__)
        raise TextmaxentError(
            f"Training needs about {readable_size(needed)} for {sum(sizes.values()):,} predicates × "
            f"{len(inventory.labels):,} labels, and {readable_size(free)} of memory is free. The largest "
            f"template is {largest!r}, with {sizes[largest]:,} predicates. Give it a higher min_count or "
            "remove it, and check that the label column is the right one."
        )
