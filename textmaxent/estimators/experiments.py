"""`ablate` and `tune`: experiments with an estimator's template and settings, which leave it unchanged."""

import os
from collections.abc import Sequence
from typing import Any

from textmaxent.analysis import ablation, tuning
from textmaxent.analysis.data_checks import check_scorable, warn_of_data_faults
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.estimators.base import TemplateEstimator
from textmaxent.estimators.inputs import later_input, table_or_pair
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.templates.schema import Training


def ablate(
    estimator: TemplateEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    dev: Any = None,
    folds: int | None = None,
) -> dict[str, Any]:
    """Drop each template in turn, and return what `textmaxent ablate --json` prints.

    Scores come from `dev` (a table, or a pair of X and y), or from `folds`. By default they come from one
    fifth of X or, if X is small, from five folds.
    """
    return ablation.ablate(*_experiment(estimator, X, y, sample_weight, dev), folds)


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
) -> dict[str, Any]:
    """Choose the variance and the cutoff, and return what `textmaxent tune --json` prints.

    Pass the result's "best" to `set_params`, or give `output` to have it written as a template file.
    """
    extractor, settings, examples, held = _experiment(estimator, X, y, sample_weight, dev)
    source = extractor.template.name if estimator.template is None else estimator.template
    assert source is not None
    if output is not None:
        tuning.check_destination(output, extractor)
    found = tuning.tune(extractor, settings, examples, held, folds, tuning.Grid(variances, min_counts))
    if output is not None:
        tuning.write_tuned(output, source, extractor, settings, found)
    return found


def _experiment(
    estimator: TemplateEstimator, X: Any, y: Any, weights: Any, dev: Any
) -> tuple[FeatureExtractor, Training, Examples, Examples | None]:
    if not isinstance(estimator, TemplateEstimator):
        raise TextmaxentError(
            f"The first argument should be a TextClassifier or a SequenceTagger, not {estimator!r:.60}."
        )
    columns, data = estimator._columns(), estimator._training_input(X, y, weights)
    extractor, examples = data.extractor, data.read_all()
    if dev is not None:
        habits = data.habits(examples)
        dev = later_input(habits, columns, *table_or_pair(dev), split="dev").read_all()
        check_scorable(habits.coding.labels, dev)
    warn_of_data_faults(extractor, examples, {"dev": dev})
    return extractor, extractor.template.training.overridden(estimator._overrides()), examples, dev
