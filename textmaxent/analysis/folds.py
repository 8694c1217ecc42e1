"""Cross-validation: every example is scored by a model that was trained without it."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.abstaining import Thresholds
from textmaxent.analysis.metrics import compute_metrics
from textmaxent.analysis.predictions import Evaluated, pooled, predict_labelled
from textmaxent.analysis.report import Page, write_report
from textmaxent.analysis.significance import primary_metric
from textmaxent.analysis.summary import setup_summary
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.files import check_writable
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.model import Model
from textmaxent.templates.schema import Training
from textmaxent.training.batches import assign_folds, check_examples, judged_rows
from textmaxent.training.fit import Observer
from textmaxent.training.train import train


class Fold(NamedTuple):
    model: Model
    """Trained on the other folds."""
    aside: Examples
    rows: NDArray[np.int64]
    """Where those examples stand among all."""


def fold_numbers(extractor: FeatureExtractor, examples: Examples, n_folds: int) -> NDArray[np.int64]:
    """Each example's fold, or −1 if its weight is 0."""
    if isinstance(n_folds, bool) or not isinstance(n_folds, Integral) or n_folds < 2:
        raise TextmaxentError(f"The number of folds should be 2 or more, not {n_folds!r}.")
    check_examples(extractor, examples)
    counted = assign_folds(examples.without_weightless(), n_folds)
    if (distinct := len(np.unique(counted))) < n_folds:
        raise TextmaxentError(f"{n_folds} folds need {n_folds} different examples, and there are {distinct}.")
    folds = np.full(len(examples), -1)
    folds[slice(None) if examples.weights is None else np.flatnonzero(examples.weights)] = counted
    return folds


def split_folds(
    extractor: FeatureExtractor, examples: Examples, n_folds: int
) -> Iterator[tuple[Examples, Examples]]:
    """What to train on and what to score, for each fold."""
    return ((kept, examples.take(rows.tolist())) for kept, rows in _splits(extractor, examples, n_folds))


def _splits(
    extractor: FeatureExtractor, examples: Examples, n_folds: int, *, scores_all: bool = False
) -> Iterator[tuple[Examples, NDArray[np.int64]]]:
    """For each fold: the examples of the other folds, and its own rows that are to be scored."""
    folds = fold_numbers(extractor, examples, n_folds)
    is_scored = folds >= 0
    if not scores_all:
        is_scored[folds >= 0] = judged_rows(examples.without_weightless())
    if (distinct := len(np.unique(folds[is_scored]))) < n_folds:
        raise TextmaxentError(
            f"{n_folds} folds need {n_folds} different examples to score, and there are {distinct}. The rows "
            "that a model picked are not scored, so give fewer folds or label more random picks."
        )
    return (
        (
            examples.take(np.flatnonzero((folds != fold) & (folds >= 0)).tolist()),
            np.flatnonzero(is_scored & (folds == fold)),
        )
        for fold in range(n_folds)
    )


def as_step(observe: Observer | None, step: str) -> Observer:
    """An observer that reports every stage of one training run under the name of that run."""
    return lambda _, progress: observe and observe(step, progress)


def train_folds(
    extractor: FeatureExtractor,
    settings: Training,
    examples: Examples,
    n_folds: int,
    dev: Examples | None = None,
    observe: Observer | None = None,
    *,
    scores_all: bool = False,
) -> Iterator[Fold]:
    """Each fold is trained in full, calibration included. `scores_all` sets a model's own picks aside too."""
    splits = _splits(extractor, examples, n_folds, scores_all=scores_all)
    with extractor.remembering():
        for number, (kept, rows) in enumerate(splits, 1):
            name = f"fold {number} of {n_folds}"
            try:
                model = train(extractor, kept, settings, dev, observe=as_step(observe, name))
            except TextmaxentError as error:
                raise TextmaxentError(f"In {name}: {error}") from None
            yield Fold(model, examples.take(rows.tolist()), rows)


def cross_validate(
    extractor: FeatureExtractor,
    settings: Training,
    examples: Examples,
    n_folds: int,
    dev: Examples | None = None,
    observe: Observer | None = None,
    *,
    page: Page | None = None,
) -> dict[str, Any]:
    """The scores of all folds' answers together. Each fold abstains by its own thresholds."""
    if page is not None:
        check_writable(page.path)
    parts, deciders, kept = [], [], []
    for fold in train_folds(extractor, settings, examples, n_folds, dev, observe):
        parts.append(predict_labelled(fold.model, fold.aside, spans=True))
        deciders.append((fold.model.labels, fold.model.decision, len(parts[-1].gold)))
        if page is not None:  # Only a report needs every model at once.
            kept.append(fold)
    predictions = pooled(parts)
    thresholds = Thresholds.of(deciders, predictions)
    scores = {
        "folds": n_folds,
        "judged_on": _judged_on(examples.without_weightless()),
        "fold_scores": [primary_metric(part).score for part in parts],
        **compute_metrics(predictions, thresholds=thresholds, parts=extractor.layout.label_parts),
    }
    if page is not None:
        rows = np.concatenate([fold.rows for fold in kept]).tolist()
        evaluated = Evaluated(kept[0].model, examples.placed().take(rows), predictions)
        makers = [fold.model for fold in kept for _ in fold.rows]
        write_report(page, setup_summary(extractor.template.name, None) | scores, evaluated, makers=makers)
    return scores


def _judged_on(examples: Examples) -> str:
    is_judged = judged_rows(examples)
    if examples.picked_by is None or is_judged.all():
        return "all"
    unmarked = np.array([mark is None for mark in examples.picked_by])
    return "random_and_unmarked" if unmarked.any() and is_judged[unmarked].all() else "random"
