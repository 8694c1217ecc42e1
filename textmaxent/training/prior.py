"""All that counting settles before any weight is fitted: the prior, the class weights and the length scale.

The informed prior gives each predicate a variance, which does for binary features what TF-IDF does:

    q_py = (n_py + α π_y) / (n_p + α)           the predicate's smoothed label distribution
    d_p  = KL(q_p ‖ π), times 1 + ln(N / n_p) if its group asks for IDF
    σ_p² ∝ emphasis · d_p / (Σ_{p' in p's group} n_p' d_p')^β

n is F × L, the weighted count of events with predicate p and label y, and π is the labels' distribution.
The divisor evens out the groups, so that many weak predicates do not drown a few strong ones.

An encoder's predicates stand apart, under the flat prior too. Each of its rules gets a share of the sum
that an event's other variances would have alone, spread evenly over what it fires there, so
neither the encoder's width nor a threshold changes how much it counts.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.keys import Floats, Keys, is_bias
from textmaxent.features.rules import Plan
from textmaxent.model.decision import EXTREME_SHARE, Decision
from textmaxent.model.labels import Label, label_numbers
from textmaxent.model.model import Model
from textmaxent.model.record import TrainingRecord
from textmaxent.model.weights import NO_ROWS, SparseWeights
from textmaxent.sequence.spans import OUTSIDE
from textmaxent.solvers.problem import Prior
from textmaxent.templates.schema import Training
from textmaxent.training.training_set import TrainingData, TrainingSet, event_masses

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SMOOTHING = 1.0
_EVENING = 0.6
_LEAST_DIVERGENCE = 1e-4
_LEAST_MEAN_WEIGHT = 1e-15
_MOST_CHANCE_RATIO = 2.0
# Texts of up to this many times the longest usual length are read whole, as one with a long footer should be.
_LONGEST_WHOLE = 2.5
_MULTI_LABEL_SHARE = 0.2
_FEWEST_ACTIVE = 10
_LARGEST_TAILS_SHARE = 2.0
# The sum of an average event's variances, by task and prior.
_DEFAULT_MASS = {
    ("classify", "informed"): 30.0,
    ("classify", "flat"): 60.0,
    ("tag", "informed"): 50.0,
    ("tag", "flat"): 100.0,
}


class _Shares(NamedTuple):
    """Of the sum that the words' variances have in an average event, with no encoder."""

    tails: float
    """With one event a label. It falls with the root of their number, as words come to be known."""
    neighbourhoods: float
    words: float


_SHARES = {
    "classify": _Shares(6, 0.05, 1),
    "multi-label": _Shares(2, 0.01, 0.5),
    "tag": _Shares(30, 0.05, 1),
    # Most names are new. Left free, words would learn the old ones in the encoder's place.
    "entities": _Shares(30, 0.05, 0.3),
}


def untrained_model(data: TrainingData, settings: Training) -> Model:
    """A model with its variances and its decision's ranges, and no weights yet.

    Its variances are for events of weight 1. With no prior all are 1, and only measure an event's length.
    """
    plan, keys, (totals, whole) = data.extractor.plan, data.extractor.vocabulary.keys, data.totals()
    if data.multi_label:
        counts, unit = _multi_label_counts(data)
    else:
        counts, unit = _single_label_counts(data, settings, sizes := data.label_sizes())
    firings, pair_counts = counts.sum(axis=1), NO_ROWS
    if plan.task == "classify" and not data.multi_label:
        pair_counts = SparseWeights.of_matrix(in_whole_events(counts, keys, sizes))
    n_events, encoded = firings[is_bias(keys)].sum(), plan.is_encoded(keys)
    of_words: Any = ~encoded if encoded.any() else slice(None)
    words_part = _shares(data).words if encoded.any() else 1.0
    active = max(firings[of_words].sum() / n_events, _FEWEST_ACTIVE)
    if settings.prior == "none":
        variance = 1.0
    elif isinstance(settings.variance, float):
        variance = settings.variance * unit
    else:
        variance = _default_variance(data, settings, n_events, active / words_part)
        settings = settings.model_copy(update={"variance": variance / unit})
    variances = np.full(len(keys), variance)
    if settings.prior == "informed":
        variances[of_words] *= word_variances(plan, keys[of_words], counts[of_words])
    if settings.prior != "none" and encoded.any():
        shares = encoder_shares(data, firings, n_events)
        variances[encoded] *= (settings.encoder_emphasis or 1) * active / words_part * shares[encoded]

    decision = Decision(thresholds=(0.5,) * len(totals) if data.multi_label else ())
    if settings.length_scaling:
        scaling = {
            "reference_mass": float((variances * firings).sum() / n_events),
            "base_scores": base_scores(settings, data.labels, data.multi_label, totals, whole),
        }
        decision = decision.model_copy(update=scaling | training_range(data, variances))
    record = TrainingRecord(
        template=plan.template.name,
        settings=settings,
        examples=data.n_examples,
        events=data.n_events,
        weight_unit=unit,
        label_counts=tuple((totals / weight_unit(whole, data.n_events)).tolist()),
        predicates=plan.entry_sizes(keys),
    )
    return Model(
        data.extractor,
        data.labels,
        data.multi_label,
        data.scheme,
        SparseWeights.of(np.empty((len(keys), 0))),
        variances.astype(np.float32),
        decision,
        record,
        pair_counts=pair_counts,
    )


def prior_of(model: Model) -> Prior:
    """For J divided by the weight unit, which is what the solver is given."""
    settings, plan = model.record.settings, model.plan
    pairs = None
    if any(rule.labels for rule in plan.rules):
        by_rule = np.ones((len(plan.rules), len(model.labels)), np.bool_)
        for number, rule in enumerate(plan.rules):
            if rule.labels:
                by_rule[number] = np.isin(
                    np.arange(len(model.labels)), label_numbers(model.labels, rule.labels)
                )
        pairs = by_rule[plan.rule_numbers(model.extractor.vocabulary.keys)]
    variances = None if settings.prior == "none" else model.variances.astype(np.float64)
    return Prior(variances, pairs=pairs, l1=settings.l1 / model.record.weight_unit)


def training_range(data: TrainingData, variances: NDArray[np.floating]) -> dict[str, float]:
    """A decision's `least_mass` and `most_predicates`."""
    matrix, without_bias = data.matrix, np.where(is_bias(data.extractor.vocabulary.keys), 0, variances)
    masses = event_masses(matrix.indptr, matrix.indices, without_bias.astype(np.float32))
    return {
        "least_mass": float(f"{np.quantile(masses, EXTREME_SHARE, method='lower'):.4g}"),
        "most_predicates": _LONGEST_WHOLE
        * float(np.quantile(np.diff(matrix.indptr), 1 - EXTREME_SHARE, method="higher")),
    }


def in_whole_events(counts: "csr_array", keys: Keys, sizes: NDArray[np.int64]) -> "csr_array":
    """Each label's weighted counts, scaled to its number of events. Whole numbers keep the file small."""
    whole, labels = counts.copy(), counts.indices
    totals = counts[is_bias(keys)].sum(axis=0)
    whole.data = np.maximum(np.rint(counts.data / totals[labels] * sizes[labels]), 1)
    return whole


def _single_label_counts(
    data: TrainingData, settings: Training, sizes: NDArray[np.int64]
) -> tuple["csr_array | Floats", float]:
    """n, and the weight unit. Where only its rows' sums matter, n may be one column, which needs no SciPy.

    Class weights say what an error costs, not what was seen, so n leaves them out. With them, a rare label
    would look common and its own words uninformative: more weight would cost it recall. Example weights are
    class weights too, where they lift one label above another by more than chance would.
    """
    totals, _ = data.totals()
    unit = weight_unit(float(totals @ class_weights(settings, data.labels, totals)), data.n_events)
    needs_labels = data.extractor.plan.task == "classify" or settings.prior == "informed"
    if not needs_labels and isinstance(data, TrainingSet) and (data.weights == 1).all():
        return data.uses().astype(np.float64)[:, None], unit
    means = totals / np.maximum(sizes, 1)
    ratios = means / means[sizes > 0].min()
    even = 1 / np.where(ratios > _MOST_CHANCE_RATIO, ratios, 1)
    return data.pair_counts(even / weight_unit(float(totals @ even), data.n_events)), unit


def _multi_label_counts(data: TrainingData) -> tuple["csr_array", float]:
    """All labels share one prior: a label's own few examples would overrate rare words."""
    from scipy.sparse import csr_array, hstack

    unit = weight_unit(data.totals()[1], data.n_events)
    counts = data.pair_counts(np.ones(len(data.labels) + 1) / unit)
    by_label = counts[:, :-1]
    # The last column stands for having no label.
    with_none = np.maximum(counts[:, -1:].toarray()[:, 0] - by_label.sum(axis=1), 0)
    # Examples with several labels can hide all of those with none from the bias, which every event has.
    with_none[is_bias(data.extractor.vocabulary.keys)] = with_none.max()
    return hstack([by_label, csr_array(with_none[:, None])], format="csr"), unit


def _default_variance(data: TrainingData, settings: Training, n_events: float, active: float) -> float:
    """The variance at which an average event's `active` predicates sum to the default mass."""
    task = data.extractor.layout.task
    mass = _DEFAULT_MASS[task, str(settings.prior)]
    if task == "classify" and settings.prior == "informed":
        # In cross-validation the best mass fell as data grew, and rose with more labels and longer texts.
        mass *= (7000 / min(max(n_events, 100), 100_000)) ** 0.25
        mass *= min(max(active / 200, 1), 4) ** 0.5
        mass *= _MULTI_LABEL_SHARE if data.multi_label else (min(len(data.labels), 12) / 6) ** 0.5
    return float(f"{mass / active:.3g}")


def word_variances(plan: Plan, keys: Keys, counts: "csr_array") -> Floats:
    """The informed prior's relative variances, for predicates that are not an encoder's."""
    features = [plan.template.features[entry] for entry in plan.entries[1:]]
    emphases = np.array([1.0, *(feature.emphasis for feature in features)])
    use_idf = np.array([False, *(feature.idf for feature in features)])
    return informed_variances(counts, plan.entry_numbers(keys), emphases, use_idf)


def informed_variances(
    counts: "csr_array", groups: NDArray[np.int64], emphases: Floats, use_idf: NDArray[np.bool_]
) -> Floats:
    """Relative variances, whose mean over all firings is 1. Group 0 is the bias, which every event has.

    `emphases` and `use_idf` have one item a group.
    """
    of_bias = groups == 0
    overall, firings = counts[of_bias].sum(axis=0), counts.sum(axis=1)
    variances = np.maximum(_divergences(counts, firings, overall / overall.sum()), _LEAST_DIVERGENCE)
    variances *= 1 + use_idf[groups] * np.log((1 + overall.sum()) / (1 + firings))
    # A group that seldom fires is evened out by what it weighs where it does fire.
    share_of_events = np.minimum(np.bincount(groups, firings) / overall.sum(), 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        group_masses = np.bincount(groups, firings * variances) / share_of_events / overall.sum()
    group_masses = np.nan_to_num(group_masses, nan=1.0)
    typical = np.median(group_masses[1:]) if len(group_masses) > 1 else 1.0
    variances /= np.maximum(group_masses, typical / 10)[groups] ** _EVENING
    variances *= emphases[groups]
    variances[of_bias] = 0
    if (mass := variances @ firings) > 0:
        variances *= firings[~of_bias].sum() / mass
    variances[of_bias] = max(1.0, firings.sum() / overall.sum() / 20)
    return variances


def _shares(data: TrainingData) -> _Shares:
    """Entities differ from chunks in that most tokens are outside them."""
    totals, whole = data.totals()
    if data.scheme and OUTSIDE in data.labels and totals[data.labels.index(OUTSIDE)] > whole / 2:
        return _SHARES["entities"]
    return _SHARES["multi-label" if data.multi_label else data.extractor.plan.task]


def encoder_shares(data: TrainingData, firings: Floats, n_events: float) -> Floats:
    """Each predicate's variance, as a share of what an event's other predicates have together."""
    extractor, plan, usual_shares = data.extractor, data.extractor.plan, _shares(data)
    rules = plan.rule_numbers(extractor.vocabulary.keys)
    found = np.bincount(rules, firings, len(plan.rules)) / n_events
    of_tails = min(usual_shares.tails / math.sqrt(n_events / max(len(data.labels), 2)), _LARGEST_TAILS_SHARE)
    shares = np.zeros(len(plan.rules))
    for number, rule in enumerate(plan.rules):
        if rule.encoded:
            # A rule that fires in few events is sized by what it has in those.
            usual = math.prod(one.width(extractor.states[one.state_name]) for one in rule.encoded)
            share = of_tails if rule.reads_dimensions else usual_shares.neighbourhoods
            shares[number] = (
                plan.template.features[rule.entry].emphasis * share / max(usual, found[number], 1)
            )
    return shares[rules]


def _divergences(counts: "csr_array", firings: Floats, overall: Floats) -> Floats:
    """d. For all the labels that a predicate was not seen with, q / π is the same."""
    rows, usual = np.repeat(np.arange(len(firings)), np.diff(counts.indptr)), overall[counts.indices]
    shares = (counts.data + _SMOOTHING * usual) / (firings[rows] + _SMOOTHING)
    ratio, unseen = _SMOOTHING / (firings + _SMOOTHING), 1 - np.bincount(rows, usual, len(firings))
    return np.bincount(rows, shares * np.log(shares / usual), len(firings)) + unseen * ratio * np.log(ratio)


def weight_unit(total: float, n_events: int) -> float:
    """The weight that counts as one event: 1, or the mean if that is less, as when weights sum to 1."""
    if total < _LEAST_MEAN_WEIGHT * n_events:
        raise TextmaxentError(
            f"The weights average {total / n_events:.3g}, and the least that training can take is "
            f"{_LEAST_MEAN_WEIGHT:g}. Multiply them all by one number."
        )
    return min(total / n_events, 1.0)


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


def base_scores(
    settings: Training, labels: Sequence[Label], multi_label: bool, totals: Floats, whole: float
) -> tuple[float, ...]:
    """The log of each label's weighted frequency or, for multi-label data, its log odds."""
    if multi_label:
        weighted = yes_or_no_weights(settings, labels, totals, whole) * np.stack([whole - totals, totals], 1)
        against, totals = weighted.T
    else:
        totals = totals * class_weights(settings, labels, totals)
        against = totals.sum()
    scores = np.log(np.maximum(totals, 1e-300)) - np.log(np.maximum(against, 1e-300))
    return tuple(np.round(np.clip(scores, -20, 20), 6).tolist())
