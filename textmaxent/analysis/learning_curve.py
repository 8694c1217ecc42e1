"""Whether more labels would help: held-out scores of models trained on nested shares of the data."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from textmaxent.analysis.folds import as_step
from textmaxent.analysis.significance import LEVEL, difference, interval
from textmaxent.analysis.trials import USUAL_FOLDS, Split, Trial, splits
from textmaxent.base.errors import TextmaxentError, TextmaxentWarning
from textmaxent.base.examples import Examples
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.labels import is_label_list
from textmaxent.templates.schema import Training
from textmaxent.training.batches import assign_folds, check_examples
from textmaxent.training.fit import Observer
from textmaxent.training.settings import complete

_PARTS = 16
_PARTS_TRAINED_ON = (1, 2, 4, 8, 16)
_FEWEST_EXAMPLES = 5
# By default no more folds are scored once they hold this many examples.
_ENOUGH_SCORED = 3000
_SMALL_GAIN = 0.01
# That no answer changed among n shows only that fewer than about 3 in n would.
_FEWEST_TO_SHOW_NO_GAIN = 3 / _SMALL_GAIN


def learning_curve(
    extractor: FeatureExtractor,
    settings: Training,
    examples: Examples,
    dev: Examples | None = None,
    n_folds: int | None = None,
    observe: Observer | None = None,
) -> dict[str, Any]:
    """The `learning_curve` of `train --json`. Every share is scored on the same examples."""
    check_examples(extractor, examples)
    settings = complete(settings, extractor.plan, has_dev=dev is not None)
    settings = settings.model_copy(update={"min_precision": None})
    stops_early = dev is None and n_folds is None
    trials: dict[int, list[Trial]] = defaultdict(list)
    sizes: dict[int, list[int]] = defaultdict(list)
    n_scored = 0
    held_out = splits(extractor, examples, dev, USUAL_FOLDS if stops_early else n_folds)
    with extractor.remembering():
        for fold, (kept, aside) in enumerate(held_out, 1):
            where = f"fold {fold}, " if dev is None else ""
            for parts, share in _nested_shares(kept.without_weightless()):
                step = as_step(observe, f"learning curve: {where}{len(share):,} examples")
                step("extracting features", None)
                with warnings.catch_warnings():
                    if parts < _PARTS:  # A template that is idle on a small share is no fault.
                        warnings.simplefilter("ignore", TextmaxentWarning)
                    trials[parts].append(Split(extractor, settings, share, aside).run(settings, step)[0])
                sizes[parts].append(len(share))
            n_scored += len(aside.without_weightless())
            if stops_early and n_scored >= _ENOUGH_SCORED:
                break
    # A share that some fold could not train on would be scored on other examples than the rest.
    points = {parts: Trial.join(trials[parts]) for parts in sorted(trials) if len(trials[parts]) == fold}
    gain = difference(points[_PARTS].primary_metric, points[_PARTS // 2].primary_metric)
    return {
        "metric": points[_PARTS].primary_metric.name,
        "level": LEVEL,
        "folds": fold if dev is None else None,
        "examples": n_scored,
        "points": [_point(parts / _PARTS, sizes[parts], trial) for parts, trial in points.items()],
        "last_doubling": gain,
        "verdict": _verdict(gain, n_scored),
    }


def _nested_shares(examples: Examples) -> Iterator[tuple[int, Examples]]:
    """Each holds the one before it. Labels are spread evenly, and copies of a text come in together."""
    dealt = assign_folds(examples, _PARTS)
    for parts in _PARTS_TRAINED_ON:
        # Every second part, every fourth and so on, since each label is dealt to parts that are neighbours.
        share = examples.take(np.flatnonzero(dealt % (_PARTS // parts) == 0).tolist())
        cells = share.labels or ()
        labels = set(chain.from_iterable(cells) if any(map(is_label_list, cells[:1])) else cells) - {None}
        if len(share) >= _FEWEST_EXAMPLES and len(labels) > 1:
            yield parts, share
        elif parts >= _PARTS // 2:
            raise TextmaxentError(
                f"There is too little data for a learning curve: half of what is trained on should hold "
                f"{_FEWEST_EXAMPLES} different examples and two labels."
            )


def _point(share: float, sizes: list[int], trial: Trial) -> dict[str, Any]:
    bounds = interval(trial.primary_metric)
    return {
        "share": share,
        "examples": round(sum(sizes) / len(sizes)),
        "score": trial.primary_metric.score,
        "low": bounds["low"],
        "high": bounds["high"],
    }


def _verdict(gain: dict[str, Any], n_scored: int) -> str:
    if gain["low"] > 0:
        return "rising"
    return "flat" if gain["high"] < _SMALL_GAIN and n_scored >= _FEWEST_TO_SHOW_NO_GAIN else "unclear"
