"""The prior of an update, whose mean is the old weights μ.

    J(w) = Σ_{new n} c_n · (−ln P(y_n|x_n)) + Σ_py k_p (w_py − μ_py)² / (2σ_p²)

k_p is the stiffness for a predicate that the model has, and 1 for a new one. The model keeps its reference
mass and the variances that measure an event's mass, so a text that the update misses keeps its scores.

An update seldom has the labels in their true proportions. Training would explain that by tying every common
word to the labels that the update does have. Pseudo-examples prevent this. For a model that has no counts to
draw them from, each label's bias gets this offset during training, and loses it afterwards:

    ln( (its count in the update + ε) / (its count in a fair sample of all data, of the same size, + ε) )
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.keys import Keys, is_bias
from textmaxent.model.classifying import sigmoid
from textmaxent.model.decision import Decision
from textmaxent.model.labels import label_numbers
from textmaxent.model.model import Model
from textmaxent.templates.template import Training
from textmaxent.training.prior import FitSetup, choose_class_weights, set_up_fit, word_variances
from textmaxent.training.pruning import is_cut_down, prune
from textmaxent.training.training_data import DataSummary
from textmaxent.training.updating.merging import UpdateData, place_rows
from textmaxent.training.updating.unmarked import Marking

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# ε. It keeps the offsets small for a handful of examples.
_SMOOTHING = 3.0
# An encoder's predicates fired in nearly every old example. Without pseudo-examples they need a firmer hold.
_ENCODER_STIFFNESS = 5.0


def set_up_update(
    model: Model, data: UpdateData, settings: Training, marking: Marking, stiffness: float
) -> tuple[FitSetup, Floats]:
    """Return the setup of the update's fit, and the offset that each label's bias has during that fit."""
    events, vocabulary = data.events, data.events.extractor.vocabulary
    setup = set_up_fit(events, settings)
    old_rows = model.extractor.vocabulary.find(vocabulary.keys)
    is_old, old_variances = old_rows >= 0, model.variances[old_rows]

    variances = np.where(is_old, old_variances, setup.length_variances).astype(np.float64)
    if model.multi_label and marking.is_separate and not events.targets.any(axis=1).all():
        # The old variances reflect other labels. The update can give its own, as it has negative examples.
        variances = setup.length_variances.astype(np.float64)
    if model.has_counts and settings.prior == "informed" and not is_cut_down(model):
        variances[~model.plan.is_encoded(vocabulary.keys)] = _word_variances_from_all_data(data, settings)
    length_variances = np.where(is_old, old_variances, variances.astype(np.float32))
    variances[is_old] /= stiffness

    if model.has_counts:
        offsets = np.zeros(len(events.labels))
        setup = replace(setup, class_weights=choose_class_weights(settings, data.all_data))
    else:
        offsets = _sampling_offsets(events.summary, data.all_data, settings)
        variances[is_old & model.plan.is_encoded(vocabulary.keys)] /= _ENCODER_STIFFNESS
    mean = model.weights_over(vocabulary, events.labels)
    if model.multi_label:
        counts, total = data.all_data.label_weights, data.all_data.total_weight
        # A new label starts at its share of all examples. Log odds of 0 would give it to every text.
        is_new = label_numbers(model.labels, events.labels) < 0
        log_odds = np.log((counts + 0.5) / (total - counts + 0.5))
        mean = add_to_biases(mean, vocabulary.keys, np.where(is_new, log_odds, 0.0))
        offsets += _calibration_offset(model, data, length_variances) * data.n_new_events / events.n_events
        if not marking.is_separate and not is_new.any():
            # A text's rare words explain the labels that it has, so those that it lacks would drag every
            # bias down. But each old event adds r (1 − r) to a bias's precision, for a label of rate r.
            rate, bias = np.mean(counts) / total, is_bias(vocabulary.keys)
            variances[bias] = 1 / (1 / variances[bias] + model.record.events * rate * (1 - rate))

    prior = replace(setup.prior, variances=variances, mean=add_to_biases(mean, vocabulary.keys, offsets))
    decision = setup.decision.model_copy(update={"reference_mass": model.decision.reference_mass})
    return replace(setup, prior=prior, length_variances=length_variances, decision=decision), offsets


def add_to_biases(weights: "csr_array", keys: Keys, amounts: Floats) -> "csr_array":
    """Add an amount to each label's bias. `keys` are those of the weights' rows."""
    from scipy.sparse import csr_array

    if not amounts.any():
        return weights
    return (weights + csr_array(is_bias(keys)[:, None]) @ csr_array(amounts[None])).astype(np.float32)


def _word_variances_from_all_data(data: UpdateData, settings: Training) -> Floats:
    """Return informed variances for the update's predicates, an encoder's aside, from old and new counts.

    A word that said nothing about the old labels may tell them from a new one.
    """
    assert isinstance(settings.variance, float)
    plan, trained = data.events.extractor.plan, data.events.extractor.vocabulary.keys
    is_word, n_labels = ~plan.is_encoded(data.all_keys), len(data.events.labels)
    words = data.all_keys[is_word]
    rows, columns = np.arange(len(words)), np.arange(n_labels)
    counts = place_rows(data.all_pair_counts.only(is_word), rows, columns, (len(words), n_labels))
    wanted = np.searchsorted(words, trained[~plan.is_encoded(trained)])
    return settings.variance * word_variances(plan, words, counts)[wanted]


def _sampling_offsets(update: DataSummary, all_data: DataSummary, settings: Training) -> Floats:
    """Return the offset for each label's bias that makes up for the update's proportions of labels."""

    def log_ratio(actual: Floats, fair: Floats) -> Floats:
        return np.log((actual + _SMOOTHING) / (fair + _SMOOTHING))

    if not update.multi_label:
        actual, fair = (one.label_weights * choose_class_weights(settings, one) for one in (update, all_data))
        return log_ratio(actual, fair * actual.sum() / fair.sum())
    actual, total = update.label_weights, update.total_weight
    if settings.class_weight == "balanced":
        return np.zeros_like(actual)
    fair = all_data.label_weights * total / all_data.total_weight
    return log_ratio(actual, fair) - log_ratio(total - actual, total - fair)


def _calibration_offset(model: Model, data: UpdateData, length_variances: NDArray[np.float32]) -> float:
    """Return how much calibration raises a multi-label model's log odds on the new texts.

    Training knows nothing of the temperature and the offset. Left alone, it would make up for them in the
    weights, and they would then count twice: on goemotions, one update raised all probabilities by 7%.
    """
    extractor = data.events.extractor
    uncalibrated = replace(
        model,
        extractor=extractor,
        weights=prune(model.weights_over(extractor.vocabulary, model.labels)),
        variances=length_variances,
        decision=Decision(reference_mass=model.decision.reference_mass),
    )

    def log_odds_of_mean_probability(scorer: Model) -> float:
        means = np.concatenate([sigmoid(scorer.scores(batch.table)).mean(axis=1) for batch in data.new])
        probability = np.clip(means.mean(), 1e-9, 1 - 1e-9)
        return float(np.log(probability / (1 - probability)))

    return log_odds_of_mean_probability(model) - log_odds_of_mean_probability(uncalibrated)
