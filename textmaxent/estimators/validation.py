"""`cross_validate` and `learning_curve`: how an estimator would score, which leave it unchanged."""

import os
from typing import Any

from textmaxent.analysis import folds as folding
from textmaxent.analysis import learning_curve as curves
from textmaxent.analysis.report import Page
from textmaxent.base.overwriting import protecting_inputs
from textmaxent.estimators.base import TemplateEstimator
from textmaxent.estimators.experiments import _experiment


def cross_validate(
    estimator: TemplateEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    folds: int = 5,
    dev: Any = None,
    report: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Score each example by a model trained without it: the `cross_validation` of `textmaxent train --json`.

    `dev` calibrates each fold's model, and `report` is an HTML file to write.
    """
    with protecting_inputs(report):
        extractor, settings, examples, held = _experiment(estimator, X, y, sample_weight, dev)
    page = None if report is None else Page(report, f"{type(estimator).__name__} in {folds} folds")
    return folding.cross_validate(extractor, settings, examples, folds, held, page=page)


def learning_curve(
    estimator: TemplateEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    dev: Any = None,
    folds: int | None = None,
) -> dict[str, Any]:
    """Whether more labels would help: the `learning_curve` of `textmaxent train --json`.

    Scores come from `dev` (a table, or a pair of X and y), or from `folds`. By default they come from five
    folds or, if X is large, from the first of them.
    """
    return curves.learning_curve(*_experiment(estimator, X, y, sample_weight, dev), folds)
