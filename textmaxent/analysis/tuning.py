"""The variance and the cutoff that score best in cross-validation."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from textmaxent.analysis.folds import as_step
from textmaxent.analysis.significance import LEVEL, difference
from textmaxent.analysis.trials import Split, Trial, splits
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.templates.schema import Training
from textmaxent.training.fit import Observer
from textmaxent.training.prior import untrained_model
from textmaxent.training.settings import complete

DEFAULT_FOLDS = 3
_CUTOFFS = (1, 2, 3)
_STEP = 3.0
_FIRST_STEPS = (-1, 0, 1)
_MOST_FURTHER_STEPS = 3


class Grid(NamedTuple):
    """The values to try; None for the usual ones."""

    variances: Sequence[Any] | None = None
    min_counts: Sequence[Any] | None = None


class _GridPoint(NamedTuple):
    min_count: int
    variance: Any
    """None with no prior."""


def tune(
    extractor: FeatureExtractor,
    settings: Training,
    examples: Examples,
    dev: Examples | None = None,
    n_folds: int | None = None,
    grid: Grid | None = None,
    observe: Observer | None = None,
) -> dict[str, Any]:
    """The object that `tune --json` prints.

    Unless variances are given, the search starts around the template's and goes on while an end of it wins.
    """
    variances, min_counts = grid or Grid()
    settings = complete(settings, extractor.plan, has_dev=dev is not None)
    if variances is not None and settings.prior == "none":
        raise TextmaxentError("There is no variance to choose with no prior. Leave out one or the other.")
    cutoffs = _checked("min_count", {*_CUTOFFS, settings.min_count} if min_counts is None else min_counts)
    given = None if variances is None else _checked("variance", variances)
    n_folds = DEFAULT_FOLDS if dev is None and n_folds is None else n_folds
    lowest = settings.model_copy(update={"min_count": min(*cutoffs, settings.min_count)})
    with extractor.remembering():
        folds = [Split(extractor, lowest, *parts) for parts in splits(extractor, examples, dev, n_folds)]

    own = _GridPoint(settings.min_count, _own_variance(folds[0], settings))
    first = given or [_stepped(own.variance, step) for step in _FIRST_STEPS]
    candidates = {_GridPoint(*pair) for pair in product(cutoffs, first)}
    trials = _try(folds, settings, candidates | {own}, observe)

    def rank(point: _GridPoint) -> tuple[float, float, _GridPoint]:
        return -trials[point].primary_metric.score, trials[point].log_loss, point

    for _ in range(_MOST_FURTHER_STEPS if given is None and own.variance is not None else 0):
        best = min(candidates, key=rank)
        tried = [point.variance for point in candidates if point.min_count == best.min_count]
        if min(tried) < best.variance < max(tried):
            break
        further = best._replace(variance=_stepped(best.variance, 1 if best.variance == max(tried) else -1))
        candidates.add(further)
        trials |= _try(folds, settings, {further}, observe)

    ranked = sorted(trials, key=rank)
    best = next(point for point in ranked if point in candidates)
    return {
        "metric": trials[best].primary_metric.name,
        "level": LEVEL,
        "examples": len(trials[best].primary_metric.terms),
        "folds": n_folds,
        "best": {name: value for name, value in best._asdict().items() if value is not None},
        "score": trials[best].primary_metric.score,
        "before": {**own._asdict(), "score": trials[own].primary_metric.score},
        "gain": difference(trials[best].primary_metric, trials[own].primary_metric),
        "trials": [{**point._asdict(), **trials[point].figures()} for point in ranked],
    }


def _checked(name: str, values: Iterable[Any]) -> list[Any]:
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if not listed or any(value is None or value == "auto" for value in listed):
        raise TextmaxentError(f"The values of {name} to try should be a list of numbers, not {values!r:.60}.")
    return [getattr(Training().overridden({name: value}), name) for value in listed]


def _own_variance(split: Split, settings: Training) -> Any:
    data = split.data.restricted(_frequent(split, settings.min_count))
    return untrained_model(data, settings).record.settings.variance


def _stepped(variance: float | None, steps: int) -> float | None:
    return variance if variance is None or not steps else float(f"{variance * _STEP**steps:.3g}")


def _frequent(split: Split, min_count: int) -> np.ndarray:
    extractor = split.data.extractor
    return extractor.plan.is_frequent(extractor.vocabulary.keys, split.data.uses(), min_count)


def _try(
    folds: list[Split], settings: Training, points: set[_GridPoint], observe: Observer | None
) -> dict[_GridPoint, Trial]:
    """Within a cutoff the variance rises, and each fit starts from the one before."""
    parts: dict[_GridPoint, list[Trial]] = defaultdict(list)
    for number, split in enumerate(folds, 1):
        starts: dict[int, Any] = {}
        for point in sorted(points):
            step = f"fold {number} of {len(folds)}, min_count {point.min_count}"
            trial, model = split.run(
                settings.model_copy(update=point._asdict()),
                as_step(observe, step),
                _frequent(split, point.min_count),
                starts.get(point.min_count),
            )
            starts = {point.min_count: model}
            parts[point].append(trial)
    return {point: Trial.join(found) for point, found in parts.items()}
