"""Computes the prior, the class weights and the length scaling from counts.

The informed prior gives each predicate p its own variance. It does for binary features what TF-IDF does:

    q_py = (n_py + α π_y) / (n_p + α)           the predicate's smoothed label distribution
    d_p  = KL(q_p ‖ π), times 1 + ln(N / n_p) if its template entry asks for IDF
    σ_p² ∝ emphasis · d_p / (Σ_{p' in p's entry} n_p' d_p')^β

n is F × L, the weighted count of the events with predicate p and label y. π is the labels' distribution.
The divisor evens out the entries, so that many weak predicates do not drown a few strong ones.

An event's mass is the sum of its predicates' variances. An encoder's predicates are treated apart, under the
flat prior too: each of the encoder's rules gets a fixed share of the words' mass, spread evenly over what it
fires. So neither the encoder's width nor a threshold changes how much the encoder counts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.keys import Keys, is_bias
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.rules import Plan
from textmaxent.model.decision import EXTREME_SHARE, Decision
from textmaxent.model.labels import Label, label_numbers
from textmaxent.model.weights import NO_ROWS, SparseWeights
from textmaxent.sequence.spans import OUTSIDE
from textmaxent.solvers.problem import Prior
from textmaxent.templates.template import Training
from textmaxent.training.training_data import DataSummary, LengthScaling, TrainingData, event_masses

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SMOOTHING = 1.0  # α
_EVENING_POWER = 0.6  # β
_MIN_DIVERGENCE = 1e-4
_MIN_MEAN_WEIGHT = 1e-15
# A label whose examples weigh this many times as much as another's was weighted on purpose.
_MAX_CHANCE_RATIO = 2.0
# Texts of up to this many times the longest usual length are read whole, as one with a long footer should be.
_MAX_WHOLE_LENGTH = 2.5
# The default mass of an average event, by task and prior.
_DEFAULT_MASS = {
    ("classify", "informed"): 30.0,
    ("classify", "flat"): 60.0,
    ("tag", "informed"): 50.0,
    ("tag", "flat"): 100.0,
}
_MULTI_LABEL_MASS_FACTOR = 0.2
# That mass is divided as if an event had at least this many predicates.
_MIN_FIRINGS_PER_EVENT = 10


class _MassShares(NamedTuple):
    """How a model with an encoder divides an event's mass. 1 is what the words have with no encoder."""

    dimensions: float
    """For a rule that reads the vector's dimensions, if each label has one event. The share falls with the
    square root of the events per label, because more data makes the words more useful."""
    neighbourhoods: float
    words: float


_MASS_SHARES = {
    "classify": _MassShares(6, 0.05, 1),
    "multi-label": _MassShares(2, 0.01, 0.5),
    "tag": _MassShares(30, 0.05, 1),
    # Most names in new text are unseen. With a full share, the words would memorise the training data's
    # names, and leave the encoder nothing to learn.
    "entities": _MassShares(30, 0.05, 0.3),
}
_MAX_DIMENSIONS_SHARE = 2.0


@dataclass(frozen=True, eq=False)
class FitSetup:
    """The prior of a fit, and all else that was settled by counting."""

    settings: Training
    """With the default variance filled in."""
    prior: Prior
    """For the objective divided by `weight_unit`, which is what the solver minimises."""
    class_weights: Floats
    """One for each label. For multi-label data, L × 2: for the events without each label, and with it."""
    weight_unit: float
    """The example weight that counts as one event."""
    length_variances: NDArray[np.float32]
    """The variances by which the model measures an event's mass. With no prior, all are 1."""
    decision: Decision
    """How the model turns sums of weights into scores, before it is calibrated."""
    pair_counts: SparseWeights
    """For a classifier of single labels, the number of events with each predicate and label."""

    @property
    def length_scaling(self) -> LengthScaling | None:
        reference_mass = self.decision.reference_mass
        return None if reference_mass is None else LengthScaling(self.length_variances, reference_mass)


def set_up_fit(data: TrainingData, settings: Training) -> FitSetup:
    """Count the data, and choose the prior and what goes with it."""
    summary, keys = data.summary, data.extractor.vocabulary.keys
    class_weights = choose_class_weights(settings, summary)
    pair_counts = NO_ROWS
    if summary.multi_label:
        unit = weight_unit(summary.total_weight, summary.n_events)
        counts = _count_multi_label(data, unit)
    else:
        unit = weight_unit(float(summary.label_weights @ class_weights), summary.n_events)
        counts = _count_single_label(data, settings)
        if data.extractor.plan.task == "classify":
            pair_counts = SparseWeights.of_matrix(in_whole_events(counts, keys, summary.label_sizes))
    firings = counts.sum(axis=1)

    variances = np.ones(len(keys))
    if settings.prior != "none":
        settings, variances = _choose_variances(data, settings, counts, firings, unit)
    decision = Decision(thresholds=(0.5,) * len(summary.labels) if summary.multi_label else ())
    if settings.length_scaling:
        scaling = {
            "reference_mass": float((variances * firings).sum() / firings[is_bias(keys)].sum()),
            "base_scores": base_scores(settings, summary),
        }
        decision = decision.model_copy(update=scaling | training_range(data, variances))
    saved = variances.astype(np.float32)
    prior = Prior(
        None if settings.prior == "none" else saved.astype(np.float64),
        pairs=_allowed_pairs(data.extractor, summary.labels),
        l1=settings.l1 / unit,
    )
    return FitSetup(settings, prior, class_weights, unit, saved, decision, pair_counts)


def _count_single_label(data: TrainingData, settings: Training) -> "csr_array | Floats":
    """Return n. A tagger with a flat prior needs only the sums of its rows, which may come as one column.

    Class weights say what an error costs, not what was seen, so n leaves them out. With them, a rare label
    would look common and its words uninformative, so more weight would cost it recall. Example weights that
    lift a whole label above another act as class weights, and are evened out for the same reason.
    """
    summary = data.summary
    needs_labels = data.extractor.plan.task == "classify" or settings.prior == "informed"
    if not needs_labels and not summary.is_weighted:  # This way does not import SciPy.
        return data.predicate_counts().astype(np.float64)[:, None]
    mean_weights = summary.label_weights / np.maximum(summary.label_sizes, 1)
    ratios = mean_weights / mean_weights[summary.label_sizes > 0].min()
    evening = 1 / np.where(ratios > _MAX_CHANCE_RATIO, ratios, 1)
    return data.pair_counts(evening / weight_unit(float(summary.label_weights @ evening), summary.n_events))


def _count_multi_label(data: TrainingData, unit: float) -> "csr_array":
    """Return n, with one more column for the events that have no label.

    All labels share one prior, because a label's own few examples would overrate rare words.
    """
    from scipy.sparse import csr_array, hstack

    counts = data.pair_counts(np.ones(len(data.summary.labels) + 1) / unit)
    by_label, of_all_events = counts[:, :-1], counts[:, -1:].toarray()[:, 0]
    unlabelled = np.maximum(of_all_events - by_label.sum(axis=1), 0)
    # Events with several labels make this an underestimate. The bias must still have the highest count.
    unlabelled[is_bias(data.extractor.vocabulary.keys)] = unlabelled.max()
    return hstack([by_label, csr_array(unlabelled[:, None])], format="csr")


def in_whole_events(counts: "csr_array", keys: Keys, label_sizes: NDArray[np.int64]) -> "csr_array":
    """Scale each label's weighted counts to its number of events. Rounding them keeps the file small."""
    whole, labels = counts.copy(), counts.indices
    totals = counts[is_bias(keys)].sum(axis=0)
    whole.data = np.maximum(np.rint(counts.data / totals[labels] * label_sizes[labels]), 1)
    return whole


def _choose_variances(
    data: TrainingData, settings: Training, counts: "csr_array", firings: Floats, unit: float
) -> tuple[Training, Floats]:
    """Return the settings with their variance filled in, and each predicate's σ² for events of weight 1."""
    plan, keys = data.extractor.plan, data.extractor.vocabulary.keys
    n_events, is_encoded = firings[is_bias(keys)].sum(), plan.is_encoded(keys)
    has_encoder = is_encoded.any()
    words = ~is_encoded if has_encoder else slice(None)  # A slice copies nothing.
    # The mass of an average event, in units of the variance.
    relative_mass = max(firings[words].sum() / n_events, _MIN_FIRINGS_PER_EVENT)
    if has_encoder:
        relative_mass /= _mass_shares(data).words
    if isinstance(settings.variance, float):
        variance = settings.variance * unit
    else:
        variance = _default_variance(data, settings, n_events, relative_mass)
        settings = settings.model_copy(update={"variance": variance / unit})
    variances = np.full(len(keys), variance)
    if settings.prior == "informed":
        variances[words] *= word_variances(plan, keys[words], counts[words])
    if has_encoder:
        shares = _encoder_shares(data, firings, n_events)
        variances[is_encoded] *= (settings.encoder_emphasis or 1) * relative_mass * shares[is_encoded]
    return settings, variances


def _default_variance(data: TrainingData, settings: Training, n_events: float, n_firings: float) -> float:
    """Return the variance at which an event with `n_firings` predicates has the default mass."""
    task, summary = data.extractor.schema.task, data.summary
    mass = _DEFAULT_MASS[task, str(settings.prior)]
    if task == "classify" and settings.prior == "informed":
        # In cross-validation the best mass fell as data grew, and rose with longer texts and more labels.
        mass *= (7000 / min(max(n_events, 100), 100_000)) ** 0.25
        mass *= min(max(n_firings / 200, 1), 4) ** 0.5
        mass *= _MULTI_LABEL_MASS_FACTOR if summary.multi_label else (min(len(summary.labels), 12) / 6) ** 0.5
    return float(f"{mass / n_firings:.3g}")


def word_variances(plan: Plan, keys: Keys, counts: "csr_array") -> Floats:
    """Return the informed prior's relative variances, for predicates that are not an encoder's."""
    features = [plan.template.features[entry] for entry in plan.entries[1:]]
    emphases = np.array([1.0, *(feature.emphasis for feature in features)])
    use_idf = np.array([False, *(feature.idf for feature in features)])
    return informed_variances(counts, plan.entry_numbers(keys), emphases, use_idf)


def informed_variances(
    counts: "csr_array", entries: NDArray[np.int64], emphases: Floats, use_idf: NDArray[np.bool_]
) -> Floats:
    """Return relative variances, whose mean over all firings is 1.

    `entries` has the number of each predicate's template entry, and entry 0 is the bias. `emphases` and
    `use_idf` have one item for each entry.
    """
    of_bias = entries == 0
    label_counts, firings = counts[of_bias].sum(axis=0), counts.sum(axis=1)
    n_events = label_counts.sum()
    variances = np.maximum(_divergences(counts, firings, label_counts / n_events), _MIN_DIVERGENCE)
    variances *= 1 + use_idf[entries] * np.log((1 + n_events) / (1 + firings))
    # An entry that seldom fires is measured by its mass in the events where it does fire.
    share_of_events = np.minimum(np.bincount(entries, firings) / n_events, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        entry_masses = np.bincount(entries, firings * variances) / share_of_events / n_events
    entry_masses = np.nan_to_num(entry_masses, nan=1.0)
    typical = np.median(entry_masses[1:]) if len(entry_masses) > 1 else 1.0
    variances /= np.maximum(entry_masses, typical / 10)[entries] ** _EVENING_POWER
    variances *= emphases[entries]
    variances[of_bias] = 0
    if (mass := variances @ firings) > 0:
        variances *= firings[~of_bias].sum() / mass
    variances[of_bias] = max(1.0, firings.sum() / n_events / 20)
    return variances


def _divergences(counts: "csr_array", firings: Floats, label_shares: Floats) -> Floats:
    """Return KL(q_p ‖ π). The labels that p was never seen with all have the same q / π, and are one term."""
    rows, pi = np.repeat(np.arange(len(firings)), np.diff(counts.indptr)), label_shares[counts.indices]
    q = (counts.data + _SMOOTHING * pi) / (firings[rows] + _SMOOTHING)
    ratio, unseen_share = _SMOOTHING / (firings + _SMOOTHING), 1 - np.bincount(rows, pi, len(firings))
    return np.bincount(rows, q * np.log(q / pi), len(firings)) + unseen_share * ratio * np.log(ratio)


def _mass_shares(data: TrainingData) -> _MassShares:
    """Spans are taken for entities, and not for chunks, if most tokens are outside them."""
    summary = data.summary
    if summary.scheme and OUTSIDE in summary.labels:
        outside_weight = summary.label_weights[summary.labels.index(OUTSIDE)]
        return _MASS_SHARES["entities" if outside_weight > summary.total_weight / 2 else "tag"]
    return _MASS_SHARES["multi-label" if summary.multi_label else data.extractor.plan.task]


def _encoder_shares(data: TrainingData, firings: Floats, n_events: float) -> Floats:
    """Return each predicate's variance as a share of the words' mass. It is 0 for all but the encoder's."""
    extractor, plan, mass_shares = data.extractor, data.extractor.plan, _mass_shares(data)
    rules = plan.rule_numbers(extractor.vocabulary.keys)
    mean_firings = np.bincount(rules, firings, len(plan.rules)) / n_events
    events_per_label = n_events / max(len(data.summary.labels), 2)
    dimensions_share = min(mass_shares.dimensions / math.sqrt(events_per_label), _MAX_DIMENSIONS_SHARE)
    shares = np.zeros(len(plan.rules))
    for number, rule in enumerate(plan.rules):
        if rule.encoded:
            # A rule that fires in few events is measured by how many predicates it has in those.
            width = math.prod(one.width(extractor.states[one.state_name]) for one in rule.encoded)
            share = dimensions_share if rule.reads_dimensions else mass_shares.neighbourhoods
            emphasis = plan.template.features[rule.entry].emphasis
            shares[number] = emphasis * share / max(width, mean_firings[number], 1)
    return shares[rules]


def _allowed_pairs(extractor: FeatureExtractor, labels: Sequence[Label]) -> NDArray[np.bool_] | None:
    """Return F × L, the pairs that may have a weight, if the template limits any entry to some labels."""
    plan = extractor.plan
    if not any(rule.labels for rule in plan.rules):
        return None
    by_rule = np.ones((len(plan.rules), len(labels)), np.bool_)
    for number, rule in enumerate(plan.rules):
        if rule.labels:
            by_rule[number] = np.isin(np.arange(len(labels)), label_numbers(labels, rule.labels))
    return by_rule[plan.rule_numbers(extractor.vocabulary.keys)]


def weight_unit(total_weight: float, n_events: int) -> float:
    """Return the weight that counts as one event: 1, or the mean if it is less, as when weights sum to 1."""
    if total_weight < _MIN_MEAN_WEIGHT * n_events:
        raise TextmaxentError(
            f"The weights average {total_weight / n_events:.3g}, and the least that training can take is "
            f"{_MIN_MEAN_WEIGHT:g}. Multiply them all by one number."
        )
    return min(total_weight / n_events, 1.0)


def choose_class_weights(settings: Training, summary: DataSummary) -> Floats:
    """Return a weight for each label. For multi-label data, L × 2: for the events without it, and with it."""
    totals, whole = summary.label_weights, summary.total_weight
    if settings.class_weight == "balanced":
        if not summary.multi_label:
            return _balancing_weights(totals)
        without = np.where(whole - totals > 1e-9 * whole, whole - totals, 0)
        return np.array([_balancing_weights(pair) for pair in np.stack([without, totals], axis=1)])
    weights = np.ones(len(totals))
    if isinstance(settings.class_weight, dict):
        numbers = label_numbers(summary.labels, settings.class_weight)
        weights[numbers[numbers >= 0]] = np.array(list(settings.class_weight.values()))[numbers >= 0]
    if not (weights if summary.multi_label else weights * totals).any():
        raise TextmaxentError("class_weight gives every example the weight 0.")
    return np.stack([np.ones(len(weights)), weights], axis=1) if summary.multi_label else weights


def _balancing_weights(totals: Floats) -> Floats:
    return totals[totals > 0].mean() / np.where(totals > 0, totals, 1)


def base_scores(settings: Training, summary: DataSummary) -> tuple[float, ...]:
    """Return the log of each label's weighted frequency or, for multi-label data, its log odds."""
    class_weights, totals = choose_class_weights(settings, summary), summary.label_weights
    if summary.multi_label:
        against, totals = (class_weights * np.stack([summary.total_weight - totals, totals], axis=1)).T
    else:
        totals = totals * class_weights
        against = totals.sum()
    scores = np.log(np.maximum(totals, 1e-300)) - np.log(np.maximum(against, 1e-300))
    return tuple(np.round(np.clip(scores, -20, 20), 6).tolist())


def training_range(data: TrainingData, variances: NDArray[np.floating]) -> dict[str, float]:
    """Return the size of unusually short and long events, as `least_mass` and `most_predicates`."""
    events, without_bias = data.sample(), np.where(is_bias(data.extractor.vocabulary.keys), 0, variances)
    masses = event_masses(events.indptr, events.indices, without_bias.astype(np.float32))
    longest_usual = float(np.quantile(np.diff(events.indptr), 1 - EXTREME_SHARE, method="higher"))
    return {
        "least_mass": float(f"{np.quantile(masses, EXTREME_SHARE, method='lower'):.4g}"),
        "most_predicates": _MAX_WHOLE_LENGTH * longest_usual,
    }
