"""Keeping a model's temperature, thresholds and recall bias current as it is updated.

An update's held-out examples are often few, and may show only some of the labels. They therefore move each of
these values only a part of the way to the one that they favour:

    step = (1 − (old events / all events)²) · (label coverage)²

The first factor is the update's share of the evidence, if each example counts in proportion to the size of
the model that scored it. The second is 1 for a random sample, and near 0 for a few labels out of many.
A list of the model's mistakes is no sample at all, and its step is 0.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from textmaxent.model.classifying import as_probabilities
from textmaxent.model.decision import Decision
from textmaxent.model.labels import label_numbers
from textmaxent.model.model import Model
from textmaxent.training.batches import FEWEST_TO_SPLIT, Batch
from textmaxent.training.calibration import calibrate, fit_temperature, scored
from textmaxent.training.precision import answer_kinds
from textmaxent.training.training_set import HeldOut

# An update of over twice the old data has far more to hold out, so it is calibrated from scratch.
_WHOLE_STEP = 0.9
# Examples that a model gets right this much less often than it expects were chosen for being its mistakes.
_LEAST_SHARE_OF_EXPECTED = 0.25


def step_size(model: Model, fresh: Sequence[Batch]) -> float:
    """How far, from 0 to 1, these new examples should move the model's decisions."""
    record, settings = model.record, model.record.settings
    is_asked = settings.calibrate or settings.recall_bias == "auto" or settings.min_precision is not None
    n_examples = record.examples + sum(batch.table.n_examples for batch in fresh)
    if not (is_asked or model.multi_label) or n_examples < FEWEST_TO_SPLIT:
        return 0.0
    if model.layout.task == "classify" and _are_corrections(model, fresh):
        return 0.0
    n_old, n_new = max(record.events, 1), sum(len(batch.weights) for batch in fresh)
    rates = np.clip(np.array(record.label_counts) / max(n_old, *record.label_counts), 0, 1)
    shown = label_numbers(model.labels, {label for batch in fresh for label in batch.labels})
    # The share of the old data whose labels the update shows, against what a random sample would show.
    coverage = min(rates[shown[shown >= 0]].sum() / max(rates @ (1 - (1 - rates) ** n_new), 1e-12), 1)
    return float((1 - (n_old / (n_old + n_new)) ** 2) * coverage**2)


def _are_corrections(model: Model, fresh: Sequence[Batch]) -> bool:
    """Whether the model gets nearly all the examples of known labels wrong, though it expects not to."""
    right = expected = 0.0
    for batch in fresh:
        scores, targets = model.scores(batch.table), batch.targets(model.labels)
        best, confidences = scores.argmax(axis=1), as_probabilities(model, scores).max(axis=1)
        right += (targets[np.arange(len(best)), best] if model.multi_label else targets == best).sum()
        expected += confidences.sum() if model.multi_label else confidences[targets >= 0].sum()
    return right < _LEAST_SHARE_OF_EXPECTED * expected


def recalibrated(model: Model, batches: Sequence[Batch], step: float) -> Model:
    """The model with its decisions moved by that step toward what these unseen examples favour."""
    held_out, settings = HeldOut.of(model.extractor, batches, is_dev=False), model.record.settings
    if step >= _WHOLE_STEP:
        return calibrate(model, held_out)
    if settings.calibrate:
        # The scores have the present temperature and offset in them, so these two are corrections.
        temperature, offset = fit_temperature(scored(model, held_out)[1])
        factor, old = 1 + step * (1 / temperature - 1), model.decision
        model = model.deciding(
            temperature=round(float(np.clip(old.temperature / factor, 0.05, 20)), 4),
            offset=round(old.offset * factor + step * offset, 4),
        )
    favoured = calibrate(model, held_out, keeps_probabilities=True)
    target = favoured.decision
    if settings.min_precision is not None:
        target = _lowered_only_where_assured(model, favoured)

    def moved(old: Any, new: Any) -> Any:
        return np.round(np.add(old, step * np.subtract(new, old)), 4).tolist()

    old = model.decision
    changes = {"recall_bias": moved(old.recall_bias, target.recall_bias)}
    if target.thresholds:
        changes["thresholds"] = tuple(moved(old.label_thresholds(len(model.labels)), target.thresholds))
    if old.min_probability is not None:
        changes["min_probability"] = moved(old.min_probability, target.min_probability)
    # The held-out score was that of other decisions than these, so none is recorded.
    return model.deciding(**changes).recording(held_out=None)


def _lowered_only_where_assured(model: Model, favoured: Model) -> Decision:
    """The favoured decision, but a label's threshold falls only if its own answers assure the precision."""
    assert favoured.record.held_out is not None
    assert favoured.record.held_out.at_threshold is not None
    found = favoured.record.held_out.at_threshold.per_label
    names, kinds = answer_kinds(model.labels, are_tags=model.layout.task == "tag")
    # The tag O has the kind −1, and no answers.
    is_assured = np.array([*(found[name].reached for name in names), False])[kinds]
    old, new = model.decision.label_thresholds(len(model.labels)), np.array(favoured.decision.thresholds)
    thresholds = np.where(is_assured, new, np.maximum(old, new)).tolist()
    return favoured.deciding(thresholds=tuple(thresholds), min_probability=min(thresholds)).decision
