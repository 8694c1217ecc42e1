"""`ablate`, `tune` and `induce`: experiments with an estimator's template, which leave it unchanged."""

import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

from sklearn.base import clone

from textmaxent.analysis import ablation, tuning, writing
from textmaxent.analysis.data_checks import check_scorable, warn_of_data_faults
from textmaxent.analysis.induction import search
from textmaxent.analysis.induction.columns import NO_FEATURES, Spare, has_text, starting_point
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.overwriting import protecting_inputs
from textmaxent.base.progress import bar, has_display
from textmaxent.data.finding.opening import open_source
from textmaxent.data.source import ReadOptions, Source
from textmaxent.estimators.base import TemplateEstimator
from textmaxent.estimators.inputs import later_input, peeked, table_or_pair
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.templates.loading import TemplateSource
from textmaxent.templates.schema import Training
from textmaxent.training.preparing import DEFAULT_TEMPLATES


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
    with protecting_inputs(output):
        extractor, settings, examples, held = _experiment(estimator, X, y, sample_weight, dev)
    source = extractor.template.name if estimator.template is None else estimator.template
    assert source is not None
    found = tuning.tune(extractor, settings, examples, held, folds, tuning.Grid(variances, min_counts))
    if output is not None:
        writing.write_tuned(output, source, extractor, settings, found)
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
) -> dict[str, Any]:
    """Find entries that improve the template, and return what `textmaxent induce --json` prints.

    Pass the result's "template" to `set_params`, or give `output` to have it written as a template file.
    `use_columns` names the other columns of X that may be read; by default, those that look safe.
    """
    clock = search.Clock(max_seconds)
    check_estimator(estimator)
    if isinstance(use_columns, str):
        raise TextmaxentError(f"use_columns should be a list of names, such as [{use_columns!r}].")
    # The data is looked at for its columns before it is read with them.
    X, y, sample_weight, dev_X, dev_y = (
        list(one) if isinstance(one, Iterator) else one for one in (X, y, sample_weight, *table_or_pair(dev))
    )
    with protecting_inputs(output):
        wide, template, extractor, spare = _widened(estimator, X, y, sample_weight, dev_X, use_columns)
        _, settings, examples, held = _experiment(
            wide, X, y, sample_weight, None if dev is None else (dev_X, dev_y)
        )
    source, extractor, spare = starting_point(template, extractor, spare, examples)
    with bar("starting") if has_display() else nullcontext() as update:
        observe = (lambda step, _: update(description=step)) if update else None
        found = search.induce(extractor, settings, examples, held, spare, clock, observe)
    if output is not None:
        writing.write_induced(output, source, extractor, settings, found)
    return found | {"template": writing.induced_content(extractor, found)}


def _widened(
    estimator: TemplateEstimator, X: Any, y: Any, weights: Any, dev_X: Any, use_columns: Sequence[str] | None
) -> tuple[TemplateEstimator, TemplateSource, FeatureExtractor, Spare]:
    """A copy that reads the spare columns too; the template without them, and its extractor; the columns."""
    table, dev_table = (
        _table(estimator, X, "train", use_columns),
        _table(estimator, dev_X, "dev", use_columns),
    )
    template: TemplateSource | None = estimator.template
    is_default = template == DEFAULT_TEMPLATES["classify"] and not (
        estimator.text_column or estimator.encoder
    )
    if table and is_default and not has_text(table):
        template = NO_FEATURES
    wide = clone(estimator).set_params(template=template)
    data = wide._training_input(X, y, weights)
    extractor, spare = data.extractor, Spare(data.extractor.layout)
    if table and data.origin:
        in_dev = None if dev_X is None else dev_table.columns if dev_table else ()
        spare = Spare.of(extractor, table, data.origin, use_columns, in_dev)
    elif use_columns:
        raise TextmaxentError("use_columns names columns, but X is a plain list, which has none.")
    if spare.columns and data.origin:
        content = extractor.template.content()
        content["features"] |= {f"spare {name}": of for name, of in spare.expressions.items()}
        wide.set_params(template=content, label_column=data.origin["label_column"])
    return wide, template or str(extractor.template.name), extractor, spare


def _table(estimator: TemplateEstimator, X: Any, split: str, wanted: Sequence[str] | None) -> Source | None:
    """None for a plain list, which has no columns."""
    if X is None or peeked(X, may_be_path=True)[1] is not None:
        return None
    chosen, task = estimator._columns(), estimator._task
    return open_source(
        X, ReadOptions(default_split=split, chosen=chosen, wanted=tuple(wanted or ()), task=task)
    )


def check_estimator(estimator: object) -> None:
    if not isinstance(estimator, TemplateEstimator):
        raise TextmaxentError(
            f"The first argument should be a TextClassifier or a SequenceTagger, not {estimator!r:.60}."
        )


def _experiment(
    estimator: TemplateEstimator, X: Any, y: Any, weights: Any, dev: Any
) -> tuple[FeatureExtractor, Training, Examples, Examples | None]:
    check_estimator(estimator)
    columns, data = estimator._columns(), estimator._training_input(X, y, weights)
    extractor, examples = data.extractor, data.read_all()
    if dev is not None:
        habits = data.habits(examples)
        dev = later_input(habits, columns, *table_or_pair(dev), split="dev").read_all()
        check_scorable(habits.coding.labels, dev)
    warn_of_data_faults(extractor, examples, {"dev": dev})
    return extractor, extractor.template.training.overridden(estimator._overrides()), examples, dev
