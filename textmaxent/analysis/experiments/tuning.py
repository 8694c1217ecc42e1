"""Tuning: finds the variance and the `min_count` that score best on held-out examples."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.experiments.trials import ExtractedSplit, Trial
from textmaxent.analysis.folds import map_held_out
from textmaxent.analysis.metrics.primary import metric_for_data
from textmaxent.analysis.metrics.significance import LEVEL, difference
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.templates.template import Training
from textmaxent.training.fit import Observer
from textmaxent.training.prior import set_up_fit
from textmaxent.training.settings import complete_settings

_DEFAULT_FOLDS = 3
_DEFAULT_MIN_COUNTS = (1, 2, 3)
# Each step of the search multiplies or divides the variance by this.
_VARIANCE_FACTOR = 3.0
_MAX_FURTHER_STEPS = 3


class Grid(NamedTuple):
    """The values to try, as numbers or as their text. None stands for the defaults."""

    variances: Sequence[float | str] | None = None
    min_counts: Sequence[int | str] | None = None


class _Point(NamedTuple):
    min_count: int
    variance: Any
    """A number, or None if there is no prior."""


def tune(
    extractor: FeatureExtractor,
    settings: Training,
    examples: Examples,
    dev: Examples | None = None,
    n_folds: int | None = None,
    grid: Grid | None = None,
    observe: Observer | None = None,
    *,
    metric: str | None = None,
) -> dict[str, Any]:
    """Return the object that `tune --json` prints.

    Unless variances are given, the search tries the template's and one step to either side. It then takes
    further steps while the lowest or the highest variance is the best.
    """
    variances, min_counts = grid or Grid()
    metric = metric_for_data(metric, extractor, examples)
    settings = complete_settings(settings, extractor.plan, has_dev=dev is not None)
    if variances is not None and settings.prior == "none":
        raise TextmaxentError("With no prior there is no variance to choose. Leave out one or the other.")
    if min_counts is None:
        min_counts = [*_DEFAULT_MIN_COUNTS, settings.min_count]
    cutoffs = _parse_values("min_count", min_counts)
    given = None if variances is None else _parse_values("variance", variances)
    if dev is None and n_folds is None:
        n_folds = _DEFAULT_FOLDS
    widest = settings.model_copy(update={"min_count": min(*cutoffs, settings.min_count)})
    splits = list(map_held_out(partial(ExtractedSplit, extractor, widest), extractor, examples, dev, n_folds))

    # The template's own settings are always tried, as the baseline, but can win only if they are in the grid.
    data = splits[0].data.restricted(_is_frequent(splits[0], settings.min_count))
    baseline = _Point(settings.min_count, set_up_fit(data, settings).settings.variance)
    first_variances = given or [_step(baseline.variance, steps) for steps in (-1, 0, 1)]
    points = {_Point(*pair) for pair in product(cutoffs, first_variances)}
    trials = _try_points(splits, settings, metric, points | {baseline}, observe)

    def rank(point: _Point) -> tuple[float, float, _Point]:
        return -trials[point].metric.merit, trials[point].log_loss, point

    for _ in range(_MAX_FURTHER_STEPS if given is None and baseline.variance is not None else 0):
        best = min(points, key=rank)
        tried = [point.variance for point in points if point.min_count == best.min_count]
        if min(tried) < best.variance < max(tried):
            break
        further = best._replace(variance=_step(best.variance, 1 if best.variance == max(tried) else -1))
        points.add(further)
        trials |= _try_points(splits, settings, metric, {further}, observe)

    best = min(points, key=rank)
    best_metric, baseline_metric = trials[best].metric, trials[baseline].metric
    return {
        "metric": best_metric.name,
        "level": LEVEL,
        "examples": best_metric.n_examples,
        "folds": n_folds,
        "best": {name: value for name, value in best._asdict().items() if value is not None},
        "score": best_metric.score,
        "before": {**baseline._asdict(), "score": baseline_metric.score},
        "gain": difference(best_metric, baseline_metric),
        "trials": [{**point._asdict(), **trials[point].figures()} for point in sorted(trials, key=rank)],
    }


def _parse_values(setting: str, values: Iterable[float | str]) -> list[Any]:
    """Check and convert each value as the training setting of that name would be."""
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if not listed or any(value is None or value == "auto" for value in listed):
        raise TextmaxentError(
            f"The values of {setting} to try should be a list of numbers, not {values!r:.60}."
        )
    return [getattr(Training().overridden({setting: value}), setting) for value in listed]


def _step(variance: float | None, steps: int) -> float | None:
    """Move the variance up or down, and round it to three digits."""
    return variance if variance is None or not steps else float(f"{variance * _VARIANCE_FACTOR**steps:.3g}")


def _is_frequent(split: ExtractedSplit, min_count: int) -> NDArray[np.bool_]:
    extractor = split.data.extractor
    return extractor.plan.is_frequent(extractor.vocabulary.keys, split.data.predicate_counts(), min_count)


def _try_points(
    splits: Sequence[ExtractedSplit],
    settings: Training,
    metric: str | None,
    points: set[_Point],
    observe: Observer | None,
) -> dict[_Point, Trial]:
    """Score each point on all the splits. A fit starts from that of the next lower variance, if any."""
    ordered = sorted(points)

    def run_trials(split: ExtractedSplit) -> list[Trial]:
        trials, model = [], None
        for at, point in enumerate(ordered):
            trial, model = split.run_trial(
                settings.model_copy(update=point._asdict()),
                metric,
                split.observer(observe, f"min_count {point.min_count}"),
                _is_frequent(split, point.min_count),
                start=model if ordered[at - 1].min_count == point.min_count else None,
            )
            trials.append(trial)
        return trials

    by_point = zip(*map(run_trials, splits), strict=True)
    return dict(zip(ordered, map(Trial.join, by_point), strict=True))
