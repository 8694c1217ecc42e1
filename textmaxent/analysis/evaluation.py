"""Scores a model on labelled examples, or a template by cross-validation."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from textmaxent.analysis.explaining.report import Page, draws_curves, write_report
from textmaxent.analysis.folds import Split, map_splits
from textmaxent.analysis.metrics.abstention import Thresholds
from textmaxent.analysis.metrics.comparison import compare_answers, compare_scores
from textmaxent.analysis.metrics.lemmas import with_lemma_scores
from textmaxent.analysis.metrics.predictions import Evaluated, Predictions, pool_predictions, predict_labelled
from textmaxent.analysis.metrics.primary import metric_for_data, metric_for_model, primary_metric
from textmaxent.analysis.metrics.raw_text import raw_text_scores
from textmaxent.analysis.metrics.scores import compute_metrics
from textmaxent.analysis.summary import setup_summary
from textmaxent.base.examples import Examples
from textmaxent.base.files import check_writable
from textmaxent.base.progress import count_progress
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.model import Model
from textmaxent.templates.template import Training
from textmaxent.training.data_checks import check_scorable
from textmaxent.training.few_labels.extras import Extras
from textmaxent.training.fit import Observer
from textmaxent.training.held_out import judged_rows
from textmaxent.training.train import train


class OtherModel(NamedTuple):
    """A model to compare with."""

    name: str
    model: Model
    examples: Examples
    """The examples being evaluated, with the columns that this model reads."""


def evaluate(
    model: Model,
    examples: Examples,
    *,
    origin: Mapping[str, Any] | None = None,
    name: str = "this model",
    rivals: Sequence[OtherModel] = (),
    page: Page | None = None,
    metric: str | None = None,
    beam: int | None = None,
    strict: bool = False,
    top_k: int | None = None,
    min_probability: float | None = None,
) -> dict[str, Any]:
    """Return the object that `evaluate --json` prints, and write the report if a `page` is given.

    `origin` says which split and columns of a table the examples came from. `rivals` are the models to
    compare with, and `name` is what the comparisons call this one.
    """
    if page is not None:
        check_writable(page.path)
    if page or metric not in (None, "accuracy") or top_k:
        model.schema.require_tags("A report, and any score but accuracy,")
    metric = "accuracy" if model.schema.gives_only_lemmas else metric_for_model(metric, model)
    has_threshold = model.decision.threshold(min_probability) is not None
    abstains = has_threshold and model.decision.label_thresholds(len(model.labels), min_probability).any()
    # A classifier that abstains may be given unknown labels on purpose, to see whether it rejects them.
    if not abstains or model.schema.task == "tag":
        check_scorable(model.labels, examples)
    predictions = predict_labelled(
        model, examples, beam, spans=True, keep_probabilities=draws_curves(page, model)
    )
    evaluated = Evaluated(model, examples.placed(), predictions)
    decisions = [(model.labels, model.decision, len(predictions.gold))]
    scores = setup_summary(model.record.template, origin) | compute_metrics(
        predictions,
        metric=metric,
        top_k=top_k,
        thresholds=Thresholds.of(decisions, predictions, min_probability),
        strict=strict,
        tag_columns=model.schema.label_parts,
    )
    if model.schema.lemma_column and examples.lemmas:
        scores = with_lemma_scores(evaluated, scores)
    if from_raw_text := raw_text_scores(model, examples.without_weightless(), beam):
        scores["raw_text"] = from_raw_text
    with count_progress("comparing models", len(rivals)) as report:
        for n_done, other in enumerate(rivals):
            report(n_done)
            theirs = predict_labelled(other.model, other.examples, beam)
            comparison = compare_scores(predictions, theirs, metric, strict)
            comparison["other_template"] = other.model.record.template
            scores.setdefault("comparison", comparison)
            names = {"name": name, "other_name": other.name}
            answers = compare_answers(evaluated, theirs, strict)
            scores.setdefault("comparisons", []).append(names | comparison | answers)
    if page is not None:
        write_report(page, scores, evaluated, beam=beam)
    return scores


def cross_validate(
    extractor: FeatureExtractor,
    settings: Training,
    examples: Examples,
    n_folds: int,
    dev: Examples | None = None,
    observe: Observer | None = None,
    *,
    page: Page | None = None,
    metric: str | None = None,
    extras: Extras | None = None,
) -> dict[str, Any]:
    """Score each example by a model that was trained without it, and return the scores of all together.

    Each fold's model is trained in full, with calibration, and abstains by its own thresholds.
    """
    if page is not None:
        check_writable(page.path)
    metric, decisions = metric_for_data(metric, extractor, examples), []
    extras = None if extras is None else extras.without_copies_of(examples)
    rows: list[int] = []
    model_of_example: list[Model] = []

    def train_and_predict(split: Split) -> Predictions:
        model = train(
            extractor, split.training, settings, dev, extras=extras, observe=split.observer(observe)
        )
        predictions = predict_labelled(
            model, split.held_out, spans=True, keep_probabilities=draws_curves(page, model)
        )
        decisions.append((model.labels, model.decision, len(predictions.gold)))
        if page is not None:  # Only a report needs to keep every model in memory.
            rows.extend(split.rows)
            model_of_example.extend([model] * len(split.rows))
        return predictions

    by_fold = list(map_splits(train_and_predict, extractor, examples, n_folds))
    predictions = pool_predictions(by_fold)
    thresholds = Thresholds.of(decisions, predictions)
    scores = {
        "folds": n_folds,
        "judged_on": _judged_on(examples.without_weightless()),
        "fold_scores": [primary_metric(part, metric).score for part in by_fold],
        **compute_metrics(
            predictions, metric=metric, thresholds=thresholds, tag_columns=extractor.schema.label_parts
        ),
    }
    if page is not None:
        evaluated = Evaluated(model_of_example[0], examples.placed().take(rows), predictions)
        shown = setup_summary(extractor.template.name, None) | scores
        write_report(page, shown, evaluated, model_of_example=model_of_example)
    return scores


def _judged_on(examples: Examples) -> str:
    """Name the rows that were scored. They are not all the rows if some were picked by `suggest`."""
    is_judged = judged_rows(examples)
    if examples.picked_by is None or is_judged.all():
        return "all"
    is_unmarked = np.array([mark is None for mark in examples.picked_by])
    return "random_and_unmarked" if is_unmarked.any() and is_judged[is_unmarked].all() else "random"
