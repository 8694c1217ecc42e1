"""Cross-validation: every example is scored by a model that was trained without it."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from textmaxent.analysis.metrics import compute_metrics
from textmaxent.analysis.predictions import pooled, predict_labelled
from textmaxent.analysis.significance import primary_metric
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.templates.schema import Training
from textmaxent.training.batches import assign_folds, check_examples
from textmaxent.training.fit import Observer
from textmaxent.training.train import train


def split_folds(
    extractor: FeatureExtractor, examples: Examples, n_folds: int
) -> Iterator[tuple[Examples, Examples]]:
    """What to train on and what to score, for each fold."""
    if isinstance(n_folds, bool) or not isinstance(n_folds, Integral) or n_folds < 2:
        raise TextmaxentError(f"The number of folds should be 2 or more, not {n_folds!r}.")
    check_examples(extractor, examples)
    examples = examples.without_weightless()
    folds = assign_folds(examples, n_folds)
    if (distinct := len(np.unique(folds))) < n_folds:
        raise TextmaxentError(f"{n_folds} folds need {n_folds} different examples, and there are {distinct}.")
    for fold in range(n_folds):
        yield examples.parted(folds != fold)


def as_step(observe: Observer | None, step: str) -> Observer:
    """An observer that reports every stage of one training run under the name of that run."""
    return lambda _, progress: observe and observe(step, progress)


def cross_validate(
    extractor: FeatureExtractor,
    settings: Training,
    examples: Examples,
    n_folds: int,
    dev: Examples | None = None,
    observe: Observer | None = None,
) -> dict[str, Any]:
    """The scores of all folds' answers together. Each fold is trained in full, calibration included."""
    parts = []
    with extractor.remembering():
        for number, (kept, aside) in enumerate(split_folds(extractor, examples, n_folds), 1):
            try:
                model = train(
                    extractor, kept, settings, dev, observe=as_step(observe, f"fold {number} of {n_folds}")
                )
            except TextmaxentError as error:
                raise TextmaxentError(f"In fold {number} of {n_folds}: {error}") from None
            parts.append(predict_labelled(model, aside, spans=True))
    return {
        "folds": n_folds,
        "fold_scores": [primary_metric(part).score for part in parts],
        **compute_metrics(pooled(parts)),
    }
