"""Experiments with an estimator's template and settings. They leave the estimator unchanged."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from textmaxent.analysis import evaluation
from textmaxent.analysis.experiments import ablation, template_files, tuning
from textmaxent.analysis.experiments import learning_curve as curves
from textmaxent.analysis.experiments.induction import search
from textmaxent.analysis.experiments.induction.start import read_start
from textmaxent.analysis.explaining import firing
from textmaxent.analysis.explaining.report import Page
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.files import protect_inputs
from textmaxent.base.progress import has_display, progress_bar
from textmaxent.estimators.base import TemplateEstimator
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.templates.template import Training
from textmaxent.training.preparing import DEFAULT_TEMPLATES, open_training_data


def cross_validate(
    estimator: TemplateEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    folds: int = 5,
    labels: Any = None,
    unlabelled: Any = None,
    dev: Any = None,
    report: str | os.PathLike[str] | None = None,
    metric: str | None = None,
) -> dict[str, Any]:
    """Score each example with a model that was trained without it.

    Parameters
    ----------
    estimator : TextClassifier or SequenceTagger
        It gives the template and the settings, and need not be fitted.
    X, y, sample_weight
        Labelled examples, as for `fit`.
    folds : int, default 5
        The number of folds.
    labels, unlabelled : optional
        Descriptions of the labels, and more texts for every fold to learn from, as for `fit`.
    dev : table or tuple of (X, y), optional
        Data on which to calibrate each fold's model.
    report : path, optional
        An HTML file to write, with the scores, the confusions and the errors.
    metric : str, optional
        The score to judge by: "accuracy", "macro_f1", "log_loss", "f1:LABEL", "micro_f1" for multi-label
        data, or a tagger's, such as "span_f1". The default follows the task, and is "macro_f1" if a label is
        rare.

    Returns
    -------
    dict
        The `cross_validation` of `textmaxent train --folds K --json`.

    Examples
    --------
    >>> from textmaxent import TextClassifier, cross_validate
    >>> cross_validate(TextClassifier("words"), "demo", folds=2)["accuracy"] > 0.3
    True
    """
    check_estimator(estimator)
    with protect_inputs(report):
        job = estimator._open_job(X, y, sample_weight, dev, labels, unlabelled)
        examples, dev = job.splits.train, job.splits.dev
    page = None if report is None else Page(report, f"{type(estimator).__name__} in {folds} folds")
    return evaluation.cross_validate(
        job.extractor, job.settings, examples, folds, dev, page=page, metric=metric, extras=job.extras
    )


def learning_curve(
    estimator: TemplateEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    dev: Any = None,
    folds: int | None = None,
    metric: str | None = None,
) -> dict[str, Any]:
    """Train on growing parts of the data, to show whether more labels would help.

    Parameters
    ----------
    estimator : TextClassifier or SequenceTagger
        It gives the template and the settings, and need not be fitted.
    X, y, sample_weight
        Labelled examples, as for `fit`.
    dev : table or tuple of (X, y), optional
        Data to score on.
    folds : int, optional
        Score by this many folds. With neither option, five are used, or only the first if X is large.
    metric : str, optional
        The score to judge by, as for `cross_validate`.

    Returns
    -------
    dict
        The `learning_curve` of `textmaxent train --learning-curve --json`.

    Examples
    --------
    >>> from textmaxent import TextClassifier, learning_curve
    >>> learning_curve(TextClassifier("words"), "demo", folds=2)["metric"]
    'accuracy'
    """
    return curves.learning_curve(*_read(estimator, X, y, sample_weight, dev), folds, metric=metric)


def ablate(
    estimator: TemplateEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    dev: Any = None,
    folds: int | None = None,
    metric: str | None = None,
    groups: Mapping[str, Sequence[str]] | None = None,
) -> dict[str, Any]:
    """Drop each entry of the template in turn, and measure how the score changes.

    Parameters
    ----------
    estimator : TextClassifier or SequenceTagger
        It gives the template and the settings, and need not be fitted.
    X, y, sample_weight
        Labelled examples, as for `fit`.
    dev : table or tuple of (X, y), optional
        Data to score on.
    folds : int, optional
        Score by this many folds. With neither option, one fifth of X is used, or five folds if X is small.
    metric : str, optional
        The score to judge by, as for `cross_validate`.
    groups : dict, optional
        Lists of entries to drop together, by a name for each list. The other entries are dropped one by one.

    Returns
    -------
    dict
        What `textmaxent ablate --json` prints.

    Examples
    --------
    >>> from textmaxent import TextClassifier, ablate
    >>> template = {"features": {"word": "lower", "ending": "suffix(3)"}}
    >>> ablate(TextClassifier(template), "demo", folds=2)["metric"]
    'accuracy'
    """
    return ablation.ablate(*_read(estimator, X, y, sample_weight, dev), folds, metric=metric, groups=groups)


def tune(
    estimator: TemplateEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    variances: Sequence[float] | None = None,
    min_counts: Sequence[int] | None = None,
    dev: Any = None,
    folds: int | None = None,
    output: str | os.PathLike[str] | None = None,
    metric: str | None = None,
) -> dict[str, Any]:
    """Choose the prior's variance and `min_count` by their held-out scores.

    Parameters
    ----------
    estimator : TextClassifier or SequenceTagger
        It gives the template and the other settings, and need not be fitted.
    X, y, sample_weight
        Labelled examples, as for `fit`.
    variances, min_counts : list, optional
        The values to try. By default, some around the present ones.
    dev, folds
        What to score on, as for `ablate`.
    output : path, optional
        A template file to write, with the best settings.
    metric : str, optional
        The score to judge by, as for `cross_validate`.

    Returns
    -------
    dict
        What `textmaxent tune --json` prints. Its "best" can be passed to `set_params`.

    Examples
    --------
    >>> from textmaxent import TextClassifier, tune
    >>> found = tune(TextClassifier("words"), "demo", variances=[1, 10], min_counts=[1], folds=2)
    >>> model = TextClassifier("words").set_params(**found["best"])
    """
    with protect_inputs(output):
        extractor, settings, examples, dev = _read(estimator, X, y, sample_weight, dev)
    found = tuning.tune(
        extractor, settings, examples, dev, folds, tuning.Grid(variances, min_counts), metric=metric
    )
    if output is not None:
        template = estimator.template or str(extractor.template.name)
        template_files.write_tuned(output, template, extractor, settings, found)
    return found


def induce(
    estimator: TemplateEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    dev: Any = None,
    use_columns: Sequence[str] | None = None,
    max_seconds: float | None = None,
    output: str | os.PathLike[str] | None = None,
    metric: str | None = None,
) -> dict[str, Any]:
    """Find new entries that improve the template, by their gain in held-out likelihood.

    Parameters
    ----------
    estimator : TextClassifier or SequenceTagger
        It gives the template and the settings, and need not be fitted.
    X, y, sample_weight
        Labelled examples, as for `fit`.
    dev : table or tuple of (X, y), optional
        Data on which to confirm the entries. By default a part of X is used.
    use_columns : list of str, optional
        The other columns of X that the entries may read. By default, those that look safe.
    max_seconds : float, optional
        Stop after this long, and keep what has been confirmed by then.
    output : path, optional
        A file to write the improved template to.
    metric : str, optional
        The score to judge by, as for `cross_validate`.

    Returns
    -------
    dict
        What `textmaxent induce --json` prints, and a "template" that can be passed to `set_params`.

    Examples
    --------
    >>> from textmaxent import TextClassifier, induce
    >>> found = induce(TextClassifier("words"), "demo", max_seconds=1)
    >>> model = TextClassifier(found["template"])
    """
    clock = search.Clock(max_seconds)
    check_estimator(estimator)
    if isinstance(use_columns, str):
        raise TextmaxentError(f"use_columns should be a list of names, such as [{use_columns!r}].")
    with protect_inputs(output):
        start = read_start(
            estimator._input(X, y, sample_weight, split="train"),
            estimator._spec(),
            estimator._other_input(dev, "dev"),
            use_columns,
            is_default=estimator.template == DEFAULT_TEMPLATES["classify"],
        )
    template, extractor, settings, examples, dev, spare = start
    with progress_bar("starting") if has_display() else nullcontext() as update:
        observe = (lambda step, _: update(description=step)) if update else None
        found = search.induce(extractor, settings, examples, dev, spare, clock, observe, metric)
    if output is not None:
        template_files.write_induced(output, template, extractor, settings, found)
    return found | {"template": template_files.induced_content(extractor, found)}


def describe_features(estimator: TemplateEstimator, X: Any, y: Any = None) -> dict[str, Any]:
    """Show how often each entry of the template fires, with which labels, and where. Nothing is trained.

    Parameters
    ----------
    estimator : TextClassifier or SequenceTagger
        It gives the template, and need not be fitted.
    X, y
        Examples, as for `fit`. They need no labels.

    Returns
    -------
    dict
        What `textmaxent features TEMPLATE DATA --json` prints. Its "entries" are records for a DataFrame.

    Examples
    --------
    >>> from textmaxent import TextClassifier, describe_features
    >>> template = {"features": {"shouts": "is_upper"}}
    >>> describe_features(TextClassifier(template), ["WIN now", "hello"])["entries"][0]["share"]
    0.5
    """
    check_estimator(estimator)
    given = estimator._input(X, y, split="train")
    extractor, reader = open_training_data(
        given, estimator._spec(), labelled="if found" if y is None else True
    )
    return firing.describe_features(extractor, reader.read_all())


def check_estimator(estimator: object) -> None:
    if not isinstance(estimator, TemplateEstimator):
        raise TextmaxentError(
            f"The first argument should be a TextClassifier or a SequenceTagger, not {estimator!r:.60}."
        )


def _read(
    estimator: TemplateEstimator, X: Any, y: Any, weights: Any, dev: Any
) -> tuple[FeatureExtractor, Training, Examples, Examples | None]:
    check_estimator(estimator)
    job = estimator._open_job(X, y, weights, dev)
    return job.extractor, job.settings, job.splits.train, job.splits.dev
