"""The recipe of an update: teaching a trained model new examples, without its old ones.

1. Find the types that the examples leave unmarked, which the model then keeps (`unmarked.py`).
2. Extract the features. Only the predicates that fire in the update are trained.
3. Set up a prior that holds the weights near the old ones (`prior.py`).
4. If the model has counts, draw pseudo-examples that stand in for its old data (`pseudo_examples.py`).
5. Fit, and merge the trained rows into the old model (`merging.py`).

With no dev data, steps 2 to 5 first run without a held-out part of the new examples. `recalibration.py`
adjusts the temperature and the thresholds on that part.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from textmaxent.base.errors import TextmaxentError, flag, listing, warn
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Counts
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.states import WORDS, WordCounts
from textmaxent.model.labels import is_label_list, label_numbers, sorted_labels
from textmaxent.model.model import Model
from textmaxent.sequence.spans import scheme_of
from textmaxent.templates.template import Training
from textmaxent.training.batches import Batch, check_examples, make_batches
from textmaxent.training.calibration import calibrate
from textmaxent.training.fit import Fitter, Observer
from textmaxent.training.held_out import HeldOut, set_aside
from textmaxent.training.prior import weight_unit
from textmaxent.training.privacy import protect_corpus, public_values
from textmaxent.training.pruning import prune
from textmaxent.training.settings import complete_settings
from textmaxent.training.training_set import TrainingSet, add_to_states, build_training_set
from textmaxent.training.updating.merging import UpdateData, merge_models
from textmaxent.training.updating.prior import add_to_biases, set_up_update
from textmaxent.training.updating.pseudo_examples import with_pseudo_examples
from textmaxent.training.updating.recalibration import recalibrate, step_size
from textmaxent.training.updating.unmarked import (
    Marking,
    check_dev_marks,
    find_marking,
    is_of_types,
    with_kept_spans,
    with_unmarked_counts,
)

# The default stiffness is 1 for every so many examples, from 1 up to the maximum.
_EXAMPLES_PER_UNIT_OF_STIFFNESS = 10
_MAX_DEFAULT_STIFFNESS, _MAX_DEFAULT_STIFFNESS_WITH_COUNTS = 3.0, 2.0
# Recalibration moves no further than this if it has only the old model's scores to go by.
_MAX_STEP_WITHOUT_SPLIT = 0.5


def update(
    model: Model,
    examples: Examples,
    *,
    replay: Examples | None = None,
    dev: Examples | None = None,
    stiffness: float | None = None,
    settings: Training | None = None,
    observe: Observer | None = None,
) -> Model:
    """Return a model that has also learnt from the examples.

    `replay` has examples that the model learnt from before: all of them, or a sample. `stiffness` is how
    firmly the old weights are held. `settings` are the model's own by default.
    """
    is_number = isinstance(stiffness, Real) and not isinstance(stiffness, bool)
    if stiffness is not None and not (is_number and 1e-3 <= stiffness <= 1e6):
        raise TextmaxentError(f"The stiffness should be a number from 0.001 to 1,000,000, not {stiffness!r}.")
    settings = _settings_for_update(model, settings or model.record.settings)
    model.warn_if_spacy_changed()
    fitter = Fitter(observe)
    fitter.report("extracting features")
    examples, marking = _fill_in_unmarked(model, examples)
    new = _make_batches(model, examples, "new")
    replayed = [] if replay is None else _make_batches(model, _fill_in_unmarked(model, replay)[0], "replayed")
    dev_batches = []
    if dev is not None:
        dev = _with_label_lists(model, dev)
        dev_batches = _make_batches(model, dev, "dev")
        check_dev_marks(model, marking, dev)
    _warn_of_absent_labels(model, new + replayed, marking.kept)
    step = 0.0 if marking.is_separate else step_size(model, new)
    stiffness = stiffness or _default_stiffness(model, new, is_random_sample=step > 0)
    learner = _Learner(model, replayed, marking, stiffness, settings, fitter)

    calibrated = model.with_record(held_out=None)
    if step and not dev_batches:
        # These settings always ask for a held-out part, and never refuse the examples as too few.
        part, aside = set_aside(model.extractor, Training(calibrate=True), examples)
        if aside is None:  # The examples are too few to split, but all of them are new to the old model.
            calibrated = recalibrate(calibrated, new, min(step, _MAX_STEP_WITHOUT_SPLIT))
        else:
            first = learner.learn(_make_batches(model, part, "new"), calibrated, "updating with a part")
            if first.record.interrupted:
                return first
            calibrated = recalibrate(first, _make_batches(model, aside, "new"), step)
    updated = learner.learn(new, calibrated, "updating")
    updated = updated.with_record(separate_types=tuple(sorted(marking.separate)))
    if dev_batches:
        updated = calibrate(updated, HeldOut.of(updated.extractor, dev_batches, is_dev=True))
    max_features, n_features = model.record.settings.max_features, len(updated.weights.values)
    if max_features and n_features > max_features:
        warn(
            f"The updated model has {n_features:,} features, above its max_features of "
            f"{max_features:,}. To keep within that, train again on all the data."
        )
    return updated


@dataclass(frozen=True)
class _Learner:
    """What stays the same between the fit on a part of the new examples and the fit on all of them."""

    model: Model
    replayed: list[Batch]
    marking: Marking
    stiffness: float
    settings: Training
    fitter: Fitter

    def learn(self, new: list[Batch], calibrated: Model, stage: str) -> Model:
        """Train on the new and the replayed examples. The temperature and thresholds are `calibrated`'s."""
        model, marking = self.model, self.marking
        data = UpdateData.of(model, self._extract_features(new), new)
        data = replace(
            data, all_data=with_unmarked_counts(model, marking, data.events.summary, data.all_data)
        )
        setup, bias_offsets = set_up_update(model, data, self.settings, marking, self.stiffness)
        events, start = data.events, None
        if model.has_counts:
            self.fitter.report("drawing pseudo-examples")
            # Pseudo-examples shift the prior's mean, where the solver would start, far from the optimum.
            events, start = with_pseudo_examples(model, data.events, data.n_new_events), model
        fitted = self.fitter.fit(events, self.settings, stage, start, setup)

        vocabulary, labels = events.extractor.vocabulary, events.labels
        weights = add_to_biases(fitted.weights_over(vocabulary, labels), vocabulary.keys, -bias_offsets)
        if model.multi_label and marking.kept:  # Each label is trained apart, so its old weights still hold.
            is_kept = is_of_types(model, labels, marking.kept)
            weights = (weights * ~is_kept + model.weights_over(vocabulary, labels) * is_kept).tocsr()
        fitted = replace(fitted, weights=prune(weights, model.record.pruned_below))
        return merge_models(model, fitted, data, calibrated)

    def _extract_features(self, new: list[Batch]) -> TrainingSet:
        """Build a matrix with the old and the new labels, over the predicates that fire in the update."""
        model, settings = self.model, self.settings
        found = list({label for batch in new + self.replayed for label in batch.labels})
        added = [label for label, at in zip(found, label_numbers(model.labels, found), strict=True) if at < 0]
        labels = sorted_labels([*model.labels, *added])
        public = public_values(model)
        new, replayed = protect_corpus(model.plan, settings, new, self.replayed, already_public=public)
        extractor = _with_replayed_words(add_to_states(model.extractor, new), replayed)
        n_examples = model.record.examples + sum(batch.table.n_examples for batch in new)
        events = build_training_set(extractor, labels, new + replayed, settings, n_examples)
        return replace(events, scheme=model.scheme and scheme_of(labels))


def _with_replayed_words(extractor: FeatureExtractor, replayed: Sequence[Batch]) -> FeatureExtractor:
    """Replayed words are not counted twice. But the tag dictionary needs a row for any that were dropped."""
    if WORDS not in extractor.states:
        return extractor
    words = WordCounts.total(WordCounts.of(batch.table) for batch in replayed).seen.keys
    missing = words[extractor.word_counts.look_up(words) == 0]
    counts = Counts.total([extractor.word_counts, Counts(missing, np.ones(len(missing), np.int64))])
    return extractor.with_fitted(states={**extractor.states, WORDS: WordCounts(counts)})


def _default_stiffness(model: Model, new: Sequence[Batch], *, is_random_sample: bool) -> float:
    """A handful of examples could not move stiff weights, so the default rises from 1 with their number.

    A random sample of a multi-label model's own labels gets the maximum, since loose weights cost it recall.
    """
    maximum = _MAX_DEFAULT_STIFFNESS_WITH_COUNTS if model.has_counts else _MAX_DEFAULT_STIFFNESS
    numbers = label_numbers(model.labels, {label for batch in new for label in batch.labels})
    if model.multi_label and is_random_sample and (numbers >= 0).all():
        return maximum
    n_examples = sum(batch.table.n_examples for batch in new)
    return min(max(n_examples / _EXAMPLES_PER_UNIT_OF_STIFFNESS, 1), maximum)


def _settings_for_update(model: Model, settings: Training) -> Training:
    changes: dict[str, object] = {"patience": None, "prune": 0.0, "max_features": None}
    if settings.prior == "none":  # Only a prior can hold the old weights. Such a model stores variances of 1.
        changes |= {"prior": "flat", "variance": 1.0}
    if isinstance(settings.variance, float):  # The update's example weights are scaled to a unit of 1.
        unit = model.record.weight_unit
        changes |= {"variance": settings.variance * unit, "l1": settings.l1 / unit}
    return complete_settings(settings.model_copy(update=changes), model.plan, has_dev=False)


def _with_label_lists(model: Model, examples: Examples) -> Examples:
    """For a multi-label model, turn each single label into a list of one."""
    if model.multi_label and not any(map(is_label_list, examples.labels or ())):
        return replace(examples, labels=[[label] for label in examples.labels or ()])
    return examples


def _fill_in_unmarked(model: Model, examples: Examples) -> tuple[Examples, Marking]:
    """Find the types that the examples leave unmarked, and add the model's own spans of those types."""
    examples = _with_label_lists(model, examples)
    check_examples(model.extractor, examples)
    marking = find_marking(model, examples)
    return with_kept_spans(model, examples, marking.kept), marking


def _make_batches(model: Model, examples: Examples, role: str) -> list[Batch]:
    """Tokenise the examples. Their weights are raised to a mean of 1, or small ones would teach nothing."""
    has_lists = model.schema.task == "classify" and any(map(is_label_list, examples.labels or ()))
    if has_lists and not model.multi_label:
        raise TextmaxentError(
            f"The {role} data has lists of labels, but the model gives one label an example."
        )
    batches = list(make_batches(model.extractor, examples, len(model.labels)))
    if not sum(len(batch.weights) for batch in batches):
        raise TextmaxentError(f"The {role} data has no example with both a label and a weight above 0.")
    model.extractor.check(batches[0].table)
    weights = np.concatenate([batch.weights for batch in batches])
    unit = weight_unit(weights.sum(), len(weights))
    return [replace(batch, weights=batch.weights / unit) for batch in batches]


def _warn_of_absent_labels(model: Model, batches: Sequence[Batch], kept: frozenset[str]) -> None:
    if kept:
        warn(
            f"The update never marks {listing(sorted(kept), 5)}, so the model keeps what it knows of "
            f"{'them' if len(kept) > 1 else 'it'}. To correct one, mark it wherever it applies in the update."
        )
    elif not model.has_counts:
        present = set(label_numbers(model.labels, [label for batch in batches for label in batch.labels]))
        if absent := [label for number, label in enumerate(model.labels) if number not in present]:
            warn(
                f"The update has no example of {len(absent):,} of the model's {len(model.labels):,} labels "
                f"({listing(absent, 5)}), so the model will give them less often. Replay the old examples if "
                f"you have them ({flag('replay')}), and score the result on old test data."
            )
