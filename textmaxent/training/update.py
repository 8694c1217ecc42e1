"""Continuing from a trained model, whose weights μ become the prior's mean.

    J(w) = Σ_{new n} c_n · (−ln P(y_n|x_n)) + Σ_py k_p (w_py − μ_py)² / (2σ_p²)

k_p is the stiffness for a predicate that the model had, and 1 for a new one. A predicate that fires in no new
event stays at μ, so only the others are trained. The model keeps its reference length, and the variances that
measure an event's, so a text that the update does not touch keeps its scores.

A model that has counts also trains on stand-ins for its old events, which `rehearsal.py` draws, and the
informed prior's σ² then follows from the old and new counts together.

Without them, an update seldom shows the labels in their true proportions, and training would explain that by
tying every common word to the labels it does show. So while training, and only then, each bias is raised by

    ln( (its count in the update + ε) / (its count in a fair sample of all data, of the same size, + ε) )

With no dev data, the update is first made without a held-out part of the new examples, on which
`recalibration.py` then adjusts the decisions. `unmarked.py` finds the types that the examples say nothing of.
"""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Counts, Floats, Keys, is_bias
from textmaxent.features.attributes import WORDS, WordCounts
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.decision import Decision
from textmaxent.model.labels import is_label_list, label_numbers, sorted_labels
from textmaxent.model.model import Model
from textmaxent.model.weights import SparseWeights, sigmoid
from textmaxent.sequence.spans import scheme_of
from textmaxent.templates.schema import Training
from textmaxent.training.batches import Batch, check_examples, make_batches, set_aside
from textmaxent.training.calibration import calibrate
from textmaxent.training.fit import Observer
from textmaxent.training.merging import merged_counts, merged_decision, merged_model, placed, with_record
from textmaxent.training.prior import (
    class_weights,
    prior_of,
    untrained_model,
    weight_unit,
    word_variances,
)
from textmaxent.training.privacy import all_protected, public_values
from textmaxent.training.pruning import is_cut_down, pruned
from textmaxent.training.recalibration import recalibrated, step_size
from textmaxent.training.rehearsal import rehearsed
from textmaxent.training.settings import complete
from textmaxent.training.train import train
from textmaxent.training.training_set import HeldOut, TrainingSet, extracted
from textmaxent.training.unmarked import (
    Marking,
    check_dev_marks,
    marking_of,
    of_types,
    with_kept_spans,
    with_unmarked_counts,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# ε, by which a handful of examples is taken at face value.
_SMOOTHING = 3.0
_EXAMPLES_A_UNIT_OF_STIFFNESS = 10
_STIFFEST_BY_DEFAULT = 3.0
_STIFFEST_WITH_COUNTS = 2.0
# An encoder's predicates fire in nearly every old example too. Unrehearsed, they need a firmer hold.
_ENCODER_STIFFNESS = 5.0
# A model that has not learnt from the update says only so much about one that has.
_LARGEST_STEP_UNSPLIT = 0.5


@dataclass(frozen=True)
class Revision:
    """What to learn from."""

    examples: Examples
    replay: Examples | None = None
    """Examples that the model has already learnt from: all of them, or a sample."""
    dev: Examples | None = None


def update(
    model: Model,
    revision: Revision,
    stiffness: float | None = None,
    settings: Training | None = None,
    observe: Observer | None = None,
) -> Model:
    is_number = isinstance(stiffness, Real) and not isinstance(stiffness, bool)
    if stiffness is not None and not (is_number and 1e-3 <= stiffness <= 1e6):
        raise TextmaxentError(f"The stiffness should be a number from 0.001 to 1,000,000, not {stiffness!r}.")
    observe = observe or (lambda stage, progress: None)
    settings = _update_settings(model, settings or model.record.settings)
    model.table_maker  # noqa: B018  It warns if the tokeniser has changed.
    observe("extracting features", None)
    examples, marking = _completed(model, revision.examples)
    fresh = _batches(model, examples, "new")
    replayed = []
    if revision.replay is not None:
        replayed = _batches(model, _completed(model, revision.replay)[0], "replayed")
    dev = []
    if revision.dev is not None:
        dev_examples = _with_label_lists(model, revision.dev)
        dev = _batches(model, dev_examples, "dev")
        check_dev_marks(model, marking, dev_examples)
    _warn_of_absent_labels(model, fresh + replayed, marking.kept)
    step = 0.0 if marking.is_separate else step_size(model, fresh)
    stiffness = stiffness or _default_stiffness(model, fresh, is_sample=step > 0)
    learn = partial(_learn, model, replayed, marking, stiffness, settings, observe)

    decided = model.recording(held_out=None)
    if step and not dev:
        # These settings always ask for a held-out part, and never refuse the examples as too few.
        part, aside = set_aside(model.extractor, Training(calibrate=True), examples)
        if aside is None:  # They are too few to split, but the model as it stands has seen none of them.
            decided = recalibrated(decided, fresh, min(step, _LARGEST_STEP_UNSPLIT))
        else:
            first = learn(_batches(model, part, "new"), decided, "updating with a part")
            if first.record.interrupted:
                return first
            decided = recalibrated(first, _batches(model, aside, "new"), step)
    updated = learn(fresh, decided, "updating").recording(separate_types=tuple(sorted(marking.separate)))
    if dev:
        updated = calibrate(updated, HeldOut.of(updated.extractor, dev, is_dev=True))
    if (most := model.record.settings.max_features) and len(updated.weights.values) > most:
        warn(
            f"The updated model has {len(updated.weights.values):,} features, above its max_features of "
            f"{most:,}. To keep within that, train again on all the data."
        )
    return updated


def _default_stiffness(model: Model, fresh: list[Batch], *, is_sample: bool) -> float:
    """A handful of examples could not move stiff weights, so the default rises from 1 with their number.

    The exception is a sample of a multi-label model's own labels: loose weights would lower its recall.
    """
    stiffest = _STIFFEST_WITH_COUNTS if model.has_counts else _STIFFEST_BY_DEFAULT
    shown = label_numbers(model.labels, {label for batch in fresh for label in batch.labels})
    if model.multi_label and is_sample and (shown >= 0).all():
        return stiffest
    n_examples = sum(batch.table.n_examples for batch in fresh)
    return min(max(n_examples / _EXAMPLES_A_UNIT_OF_STIFFNESS, 1), stiffest)


def _learn(
    model: Model,
    replayed: list[Batch],
    marking: Marking,
    stiffness: float,
    settings: Training,
    observe: Observer,
    fresh: list[Batch],
    decided: Model,
    stage: str,
) -> Model:
    """The model trained on the fresh and replayed examples, with the decisions of `decided`."""
    data = _extracted(model, fresh, replayed, settings)
    n_fresh = sum(len(batch.weights) for batch in fresh)
    learnt = with_unmarked_counts(model, marking, data, *_all_totals(model, data, n_fresh))
    keys, counts = merged_counts(model, data, n_fresh)
    events = replace(data, sites=None)
    allowance: Floats = np.zeros(len(data.labels))
    if model.has_counts:
        observe("rehearsing", None)
        events = rehearsed(model, events, n_fresh, learnt)
    else:
        allowance = _allowance(data, learnt, settings)

    vocabulary = data.extractor.vocabulary
    old, bias = model.extractor.vocabulary.find(vocabulary.keys), is_bias(vocabulary.keys)
    mean = _raised(model.weights_over(vocabulary, data.labels), bias, allowance)
    if model.multi_label:
        # A new label starts at its share of all examples: log odds of 0 would give it to every text.
        is_new = label_numbers(model.labels, data.labels) < 0
        log_odds = np.log((learnt[0] + 0.5) / (learnt[1] - learnt[0] + 0.5))
        mean = _raised(mean, bias, np.where(is_new, log_odds, 0.0))
    untrained = untrained_model(data, settings).deciding(reference_mass=model.decision.reference_mass)
    # Separate labels learn from updates alone, and the old variances were informed by other labels.
    # Informing new ones takes examples without those labels as well.
    informs = model.multi_label and marking.is_separate and not data.targets.any(axis=1).all()
    keeps_variance = (old >= 0) & (not informs)
    variances = np.where(keeps_variance, model.variances[old], untrained.variances).astype(np.float64)
    if model.has_counts and settings.prior == "informed" and not is_cut_down(model):
        _inform(variances, data, keys, counts, settings)
    untrained = replace(
        untrained, variances=np.where(old >= 0, model.variances[old], variances.astype(np.float32))
    )
    if model.multi_label:
        shortfall = _shortfall(model, untrained, fresh) * n_fresh / data.n_events
        allowance, mean = allowance + shortfall, _raised(mean, bias, np.full(len(allowance), shortfall))
    variances /= np.where(old >= 0, stiffness, 1)
    if model.multi_label and not marking.is_separate and data.labels == model.labels:
        # A text's rare words explain its own labels, so its absent ones would drag every bias down. But the
        # old events have fixed the biases: each adds r (1 − r) to the precision, for a label of rate r.
        rate = np.mean(learnt[0]) / learnt[1]
        variances[bias] = 1 / (1 / variances[bias] + model.record.events * rate * (1 - rate))
    if not model.has_counts:
        variances[model.plan.is_encoded(vocabulary.keys) & (old >= 0)] /= _ENCODER_STIFFNESS
    prior = replace(prior_of(untrained), variances=variances, mean=mean)
    trained = train(
        data.extractor,
        events,
        settings,
        start=model if model.has_counts else None,  # Rehearsal moves the prior's mean far from the optimum.
        given_prior=(untrained, prior),
        observe=lambda _, progress: observe(stage, progress),
    )
    weights = _raised(trained.weights_over(vocabulary, data.labels), bias, -allowance)
    if model.multi_label and marking.kept:  # Each label is trained apart, so its old weights still hold.
        is_kept = of_types(model, data.labels, marking.kept)
        weights = (weights * ~is_kept + model.weights_over(vocabulary, data.labels) * is_kept).tocsr()
    result = replace(untrained, weights=pruned(weights, model.record.pruned_below), record=trained.record)

    updated = merged_model(model, result, data, keys, counts)
    updated = replace(updated, decision=merged_decision(decided, result, data, learnt))
    updated = with_record(updated, model, result, fresh)
    return updated.recording(label_counts=tuple(learnt[0].tolist()), held_out=decided.record.held_out)


def _raised(weights: "csr_array", rows: NDArray[np.bool_], amounts: Floats) -> "csr_array":
    """With an amount for each label added to those rows."""
    from scipy.sparse import csr_array

    if not amounts.any():
        return weights
    return (weights + csr_array(rows[:, None]) @ csr_array(amounts[None])).astype(np.float32)


def _update_settings(model: Model, settings: Training) -> Training:
    """A model with no prior gets one, of the variance 1 that it stores, or nothing would hold its weights."""
    changes: dict[str, Any] = {"patience": None, "prune": 0.0, "max_features": None}
    changes |= {"prior": "flat", "variance": 1.0} if settings.prior == "none" else {}
    if isinstance(settings.variance, float):  # The update's own weights are scaled to count as whole events.
        unit = model.record.weight_unit
        changes |= {"variance": settings.variance * unit, "l1": settings.l1 / unit}
    return complete(settings.model_copy(update=changes), model.plan, has_dev=False)


def _with_label_lists(model: Model, examples: Examples) -> Examples:
    """For a multi-label model, a single label is a list of one."""
    if model.multi_label and not any(map(is_label_list, examples.labels or ())):
        return replace(examples, labels=[[label] for label in examples.labels or ()])
    return examples


def _completed(model: Model, examples: Examples) -> tuple[Examples, Marking]:
    """The examples with the spans that they leave unmarked, and which types they mark."""
    examples = _with_label_lists(model, examples)
    check_examples(model.extractor, examples)
    marking = marking_of(model, examples)
    return with_kept_spans(model, examples, marking.kept), marking


def _batches(model: Model, examples: Examples, name: str) -> list[Batch]:
    """With weights that average 1 at least, since all small ones would leave the model as it is."""
    has_lists = model.layout.task == "classify" and any(map(is_label_list, examples.labels or ()))
    if has_lists and not model.multi_label:
        raise TextmaxentError(
            f"The {name} data has lists of labels, but the model gives one label an example."
        )
    batches = list(make_batches(model.extractor, examples, len(model.labels)))
    if not sum(len(batch.weights) for batch in batches):
        raise TextmaxentError(f"The {name} data has no example with both a label and a weight above 0.")
    model.extractor.check(batches[0].table)
    weights = np.concatenate([batch.weights for batch in batches])
    unit = weight_unit(weights.sum(), len(weights))
    return [replace(batch, weights=batch.weights / unit) for batch in batches]


def _extracted(model: Model, fresh: list[Batch], replayed: list[Batch], settings: Training) -> TrainingSet:
    """With all labels and words, and the predicates that fire in the update's events."""
    found = list({label for batch in fresh + replayed for label in batch.labels})
    added = [label for label, at in zip(found, label_numbers(model.labels, found), strict=True) if at < 0]
    labels = sorted_labels([*model.labels, *added])
    fresh, replayed = all_protected(model.plan, settings, fresh, replayed, known=public_values(model))
    extractor = _with_new_states(model.extractor, fresh, replayed)
    n_examples = model.record.examples + sum(batch.table.n_examples for batch in fresh)
    data = extracted(extractor, labels, fresh + replayed, settings, n_examples)
    return replace(data, scheme=model.scheme and scheme_of(labels))


def _with_new_states(old: FeatureExtractor, fresh: list[Batch], replayed: list[Batch]) -> FeatureExtractor:
    extractor = old.fit_states(old.states, old.count_states(lambda: (batch.table for batch in fresh)))
    if WORDS not in old.states:
        return extractor
    # Replayed words have been counted already, but the tag dictionary needs a row for each.
    listed = WordCounts.total(WordCounts.of(batch.table) for batch in replayed).seen.keys
    unseen = listed[extractor.word_counts.look_up(listed) == 0]
    words = Counts.total([extractor.word_counts, Counts(unseen, np.ones(len(unseen), np.int64))])
    return extractor.having(states={**extractor.states, WORDS: WordCounts(words)})


def _all_totals(model: Model, data: TrainingSet, n_fresh: int) -> tuple[Floats, float]:
    """As `TrainingSet.totals`, over old and new data. Replayed events come last, and count only once."""
    counts, total = replace(data, targets=data.targets[:n_fresh], weights=data.weights[:n_fresh]).totals()
    counts[label_numbers(data.labels, model.labels)] += model.record.label_counts
    return counts, total + max(model.record.events, *model.record.label_counts)


def _inform(
    variances: Floats, data: TrainingSet, keys: Keys, counts: SparseWeights, settings: Training
) -> None:
    """A word that said nothing of the old labels may tell them from a new one, so it is weighed again."""
    assert isinstance(settings.variance, float)
    plan, active = data.extractor.plan, data.extractor.vocabulary.keys
    of_words, own, n_labels = ~plan.is_encoded(keys), ~plan.is_encoded(active), len(data.labels)
    words = keys[of_words]
    matrix = placed(counts.only(of_words), np.arange(len(words)), np.arange(n_labels), (len(words), n_labels))
    variances[own] = (
        settings.variance * word_variances(plan, words, matrix)[np.searchsorted(words, active[own])]
    )


def _allowance(data: TrainingSet, learnt: tuple[Floats, float], settings: Training) -> Floats:
    """What is added to each label's bias during training."""

    def excess(shown: Floats, fair: Floats) -> Floats:
        return np.log((shown + _SMOOTHING) / (fair + _SMOOTHING))

    shown, total = data.totals()
    if not data.multi_label:
        shown, fair = (one * class_weights(settings, data.labels, one) for one in (shown, learnt[0]))
        return excess(shown, fair * shown.sum() / fair.sum())
    if settings.class_weight == "balanced":
        return np.zeros_like(shown)
    fair = learnt[0] * total / learnt[1]
    return excess(shown, fair) - excess(total - shown, total - fair)


def _shortfall(model: Model, untrained: Model, fresh: list[Batch]) -> float:
    """How far below a multi-label model's calibrated log odds training would score the new texts.

    Training knows no temperature or offset. Left alone, it would make up for them in the weights, and they
    would then count twice: on goemotions, one update raised all probabilities by 7%.
    """
    in_training = replace(
        untrained,
        labels=model.labels,
        weights=pruned(model.weights_over(untrained.extractor.vocabulary, model.labels)),
        decision=Decision(reference_mass=model.decision.reference_mass),
    )

    def log_odds_of_mean(scorer: Model) -> float:
        means = np.concatenate([sigmoid(scorer.scores(batch.table)).mean(axis=1) for batch in fresh])
        probability = np.clip(means.mean(), 1e-9, 1 - 1e-9)
        return float(np.log(probability / (1 - probability)))

    return log_odds_of_mean(model) - log_odds_of_mean(in_training)


def _warn_of_absent_labels(model: Model, batches: list[Batch], kept: frozenset[str]) -> None:
    if kept:
        warn(
            f"The update never marks {listing(sorted(kept), 5)}, so the model keeps what it knows of "
            f"{'them' if len(kept) > 1 else 'it'}. To correct one, mark it wherever it applies in the update."
        )
    elif not model.has_counts:
        shown = set(label_numbers(model.labels, [label for batch in batches for label in batch.labels]))
        if absent := [label for number, label in enumerate(model.labels) if number not in shown]:
            warn(
                f"The update has no example of {len(absent):,} of the model's {len(model.labels):,} labels "
                f"({listing(absent, 5)}), so the model will give them less often. Replay the old examples if "
                "you have them (--replay), and score the result on old test data."
            )
