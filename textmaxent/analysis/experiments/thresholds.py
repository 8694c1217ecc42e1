"""Chooses a trained model's thresholds on labelled data. Its weights and probabilities stay as they are."""

from dataclasses import replace
from typing import Any

import numpy as np

from textmaxent.analysis.metrics.predictions import Predictions, predict_labelled
from textmaxent.analysis.metrics.primary import F1_OF, metric_for_model, primary_metric
from textmaxent.analysis.metrics.scores import label_counts, label_scores
from textmaxent.analysis.summary import training_summary
from textmaxent.base.errors import TextmaxentError, flag, warn
from textmaxent.base.examples import Examples
from textmaxent.model.classifying import best_of, chosen_labels
from textmaxent.model.model import Model
from textmaxent.training.batches import make_batches
from textmaxent.training.calibration import calibrate
from textmaxent.training.data_checks import check_scorable
from textmaxent.training.held_out import HeldOut, judged_rows
from textmaxent.training.precision import warn_of_precision
from textmaxent.training.settings import check_against_labels

# The thresholds to try. They reach far down, because a rare label is seldom given a high probability.
_THRESHOLDS = np.r_[0.001, 0.002, 0.005, np.arange(1, 100) / 100, 0.995, 0.998, 0.999]
_FEW_EXAMPLES = 10


def choose_threshold(
    model: Model, examples: Examples, min_precision: float | None, metric: str | None
) -> tuple[Model, dict[str, Any]]:
    """Return the model with new thresholds, and the object that `threshold --json` prints."""
    if (min_precision is None) == (metric is None):
        raise TextmaxentError(
            f"Give either {flag('min-precision', '0.95')}, to withhold unsure answers, or "
            f"{flag('metric', 'f1:LABEL')}, to give one label more or less readily."
        )
    examples = examples.without_weightless()
    examples = examples.parted(judged_rows(examples))[0]
    if min_precision is None:
        return _for_metric(model, examples, str(metric_for_model(metric, model)))
    settings = model.record.settings.overridden({"min_precision": min_precision})
    check_against_labels(settings, model.plan, model.labels, model.multi_label)
    model = model.with_decision(cutoffs={}).with_record(settings=settings)
    model = calibrate(model, _held_out(model, examples), keeps_probabilities=True)
    warn_of_precision(model)
    summary = training_summary(model)
    kept = ("task", "min_precision", "min_probability", "label_thresholds", "held_out")
    return model, {"examples": len(examples), **{key: summary[key] for key in kept}}


def _held_out(model: Model, examples: Examples) -> HeldOut:
    return HeldOut.of(model.extractor, list(make_batches(model.extractor, examples)), is_dev=True)


def _for_metric(model: Model, examples: Examples, metric: str) -> tuple[Model, dict[str, Any]]:
    """Try each threshold for one label. Of those that score best, take the middle one."""
    if model.schema.task == "tag":
        raise TextmaxentError(
            f"A tagger has no threshold for a metric. For spans, give {flag('min-precision')}, or train with "
            f"{flag('recall-bias')}."
        )
    check_scorable(model.labels, examples)
    before = predict_labelled(model, examples, keep_probabilities=True)
    label = _label_to_move(before, metric)
    name, support = str(model.labels[label]), label_counts(before)[2][label]
    if support in (0, len(examples)):
        raise TextmaxentError(
            f"{'Every' if support else 'No'} example has the label {name!r}, so its threshold cannot be "
            "chosen. Give examples with and without it, in the shares that you expect."
        )
    if support < _FEW_EXAMPLES:
        warn(f"The threshold rests on only {support} example{'s' * int(support > 1)} of {name!r}. Give more.")
    if model.record.settings.min_precision is not None:
        warn("The model's thresholds for min_precision are replaced, so that precision is no longer assured.")
        settings = model.record.settings.model_copy(update={"min_precision": None})
        kept = model.decision.thresholds if model.multi_label else ()
        model = model.with_decision(min_probability=None, thresholds=kept).with_record(settings=settings)

    def tried(threshold: float) -> tuple[Model, Predictions]:
        if not model.multi_label:
            others = model.decision.cutoffs if len(model.labels) > 2 else {}  # Two labels have one boundary.
            moved = model.with_decision(cutoffs={**others, name: threshold})
            return moved, replace(before, predicted=best_of(moved, before.probabilities))
        thresholds = model.decision.label_thresholds(len(model.labels))
        thresholds[label] = threshold
        moved, predicted = model.with_decision(thresholds=tuple(thresholds.tolist())), before.predicted.copy()
        predicted[:, : len(model.labels)] = chosen_labels(moved, before.probabilities)
        return moved, replace(before, predicted=predicted)

    scores = np.array([primary_metric(tried(one)[1], metric).score for one in _THRESHOLDS.tolist()])
    best = _THRESHOLDS[scores >= scores.max() - 1e-12].tolist()
    threshold = best[len(best) // 2]
    moved, after = tried(threshold)
    results = {
        when: {"score": primary_metric(found, metric).score, **label_scores(found)[name]}
        for when, found in (("before", before), ("after", after))
    }
    summary = {"examples": len(examples), "metric": metric, "label": name, "threshold": threshold, **results}
    return moved.with_record(held_out=None), summary


def _label_to_move(predictions: Predictions, metric: str) -> int:
    """Return the label that the metric names or, if there are only two, the rarer one."""
    labels = list(map(str, predictions.labels[: predictions.n_model_labels]))
    if metric.startswith(F1_OF):
        return labels.index(metric.removeprefix(F1_OF))
    if metric == "log_loss":
        raise TextmaxentError(
            "A threshold does not change the probabilities, so it cannot lower the log loss."
        )
    rarest = int(label_counts(predictions)[2][: len(labels)].argmin())
    if len(labels) > 2 or predictions.multi_label:
        raise TextmaxentError(
            "A threshold is chosen for one label at a time. Name it, as in "
            f"{flag('metric', F1_OF + labels[rarest])}."
        )
    return rarest
