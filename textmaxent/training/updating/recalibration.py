"""Keeping a model's temperature, thresholds and recall bias current as it is updated.

An update's held-out examples are often few, and may have only some of the labels. So each value moves only a
part of the way from the model's own to the one that is best on those examples:

    new value = old value + step · (best value − old value)
    step      = (1 − (old events / all events)²) · (label coverage)²

The first factor is the update's share of all the evidence, where an example counts in proportion to the
amount of data that the model had when it scored that example. Label coverage is 1 for a random sample of the
old data, and near 0 for a few labels out of many. A list of the model's mistakes is far from a random sample,
and its step is 0.
"""

from collections.abc import Sequence

import numpy as np

from textmaxent.model.classifying import as_probabilities
from textmaxent.model.decision import Decision
from textmaxent.model.labels import label_numbers
from textmaxent.model.model import Model
from textmaxent.training.batches import Batch
from textmaxent.training.calibration import calibrate, fit_temperature, score_held_out
from textmaxent.training.held_out import MIN_EXAMPLES_TO_SPLIT, HeldOut
from textmaxent.training.precision import threshold_groups

# From this step on the model is calibrated from scratch. It takes an update of over twice the old data.
_MIN_STEP_FROM_SCRATCH = 0.9
# The examples are taken to be a list of mistakes if the model's accuracy on them is below this share of the
# accuracy that its probabilities expect.
_MIN_SHARE_OF_EXPECTED_ACCURACY = 0.25


def step_size(model: Model, batches: Sequence[Batch]) -> float:
    """Return how far, from 0 to 1, these new examples should move the model's `Decision`."""
    record, settings = model.record, model.record.settings
    is_calibrated = settings.calibrate or settings.recall_bias == "auto" or settings.min_precision is not None
    n_examples = record.examples + sum(batch.table.n_examples for batch in batches)
    if not (is_calibrated or model.multi_label) or n_examples < MIN_EXAMPLES_TO_SPLIT:
        return 0.0
    if model.schema.task == "classify" and _are_mistakes(model, batches):
        return 0.0
    n_old, n_new = max(record.events, 1), sum(len(batch.weights) for batch in batches)
    rates = np.clip(np.array(record.label_counts) / max(n_old, *record.label_counts), 0, 1)
    shown = label_numbers(model.labels, {label for batch in batches for label in batch.labels})
    # The share of the old data that has the update's labels, over the share expected for a random sample.
    coverage = min(rates[shown[shown >= 0]].sum() / max(rates @ (1 - (1 - rates) ** n_new), 1e-12), 1)
    return float((1 - (n_old / (n_old + n_new)) ** 2) * coverage**2)


def _are_mistakes(model: Model, batches: Sequence[Batch]) -> bool:
    """Whether these examples seem to have been chosen because the model gets them wrong."""
    n_correct = n_expected = 0.0
    for batch in batches:
        scores, targets = model.scores(batch.table), batch.targets(model.labels)
        best, confidences = scores.argmax(axis=1), as_probabilities(model, scores).max(axis=1)
        n_correct += (targets[np.arange(len(best)), best] if model.multi_label else targets == best).sum()
        n_expected += confidences.sum() if model.multi_label else confidences[targets >= 0].sum()
    return n_correct < _MIN_SHARE_OF_EXPECTED_ACCURACY * n_expected


def recalibrate(model: Model, batches: Sequence[Batch], step: float) -> Model:
    """Move the model's `Decision` by `step` toward the best one for these examples, which are new to it."""
    held_out, settings = HeldOut.of(model.extractor, batches, is_dev=False), model.record.settings
    if step >= _MIN_STEP_FROM_SCRATCH:
        return calibrate(model, held_out)
    if settings.calibrate:
        # The scores already include the model's temperature and offset, so these two are relative to those.
        temperature, offset = fit_temperature(score_held_out(model, held_out)[1])
        factor, old = 1 + step * (1 / temperature - 1), model.decision
        model = model.with_decision(
            temperature=round(float(np.clip(old.temperature / factor, 0.05, 20)), 4),
            offset=round(old.offset * factor + step * offset, 4),
        )
    best_on_update = calibrate(model, held_out, keeps_probabilities=True)
    target = best_on_update.decision
    if settings.min_precision is not None:
        target = _keep_unassured_thresholds(model, best_on_update)

    def move(old_value: float, best_value: float) -> float:
        return float(np.round(old_value + step * (best_value - old_value), 4))

    old = model.decision
    model = model.with_decision(recall_bias=move(old.recall_bias, target.recall_bias))
    if target.thresholds:
        thresholds = map(move, old.label_thresholds(len(model.labels)), target.thresholds)
        model = model.with_decision(thresholds=tuple(thresholds))
    if old.min_probability is not None and target.min_probability is not None:
        model = model.with_decision(min_probability=move(old.min_probability, target.min_probability))
    # The held-out score was measured with the best values and not these, so it is not recorded.
    return model.with_record(held_out=None)


def _keep_unassured_thresholds(model: Model, best_on_update: Model) -> Decision:
    """Return the decision that is best on the update, but with no threshold lowered without evidence.

    A label's threshold may fall only if that label's own held-out predictions assure the precision.
    """
    assert best_on_update.record.held_out is not None
    assert best_on_update.record.held_out.at_threshold is not None
    found = best_on_update.record.held_out.at_threshold.per_label
    names, groups = threshold_groups(model.labels, are_tags=model.schema.task == "tag")
    # The tag O has the group −1, which picks the False at the end.
    is_assured = np.array([*(found[name].reached for name in names), False])[groups]
    old, new = (
        model.decision.label_thresholds(len(model.labels)),
        np.array(best_on_update.decision.thresholds),
    )
    thresholds = np.where(is_assured, new, np.maximum(old, new)).tolist()
    return best_on_update.with_decision(
        thresholds=tuple(thresholds), min_probability=min(thresholds)
    ).decision
