"""The learning curve: held-out scores of models that are trained on growing shares of the data."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import chain
from statistics import fmean
from typing import Any

import numpy as np

from textmaxent.analysis.experiments.trials import ExtractedSplit, Trial
from textmaxent.analysis.folds import DEFAULT_FOLDS, Split, map_held_out
from textmaxent.analysis.metrics.primary import PrimaryMetric, metric_for_data
from textmaxent.analysis.metrics.significance import LEVEL, difference, gain_bounds, interval
from textmaxent.base.errors import TextmaxentError, TextmaxentWarning
from textmaxent.base.examples import Examples
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.labels import is_label_list
from textmaxent.templates.template import Training
from textmaxent.training.batches import check_examples
from textmaxent.training.fit import Observer
from textmaxent.training.held_out import assign_folds
from textmaxent.training.settings import complete_settings

# The models are trained on 1/16 of the data, on 1/8, and so on.
_DIVISORS = (16, 8, 4, 2, 1)
_MIN_EXAMPLES = 5
# Unless the user sets the number of folds, no more are run once this many examples have been scored.
_ENOUGH_SCORED = 3000
# The curve is flat if the last doubling surely gained less than this.
_SMALL_GAIN = 0.01
# By the rule of three, seeing no change in n examples shows only that fewer than 3 in n would change.
_MIN_SCORED_FOR_FLAT = 3 / _SMALL_GAIN


def learning_curve(
    extractor: FeatureExtractor,
    settings: Training,
    examples: Examples,
    dev: Examples | None = None,
    n_folds: int | None = None,
    observe: Observer | None = None,
    *,
    metric: str | None = None,
) -> dict[str, Any]:
    """Return the `learning_curve` of `train --json`. Every share is scored on the same examples."""
    check_examples(extractor, examples)
    metric = metric_for_data(metric, extractor, examples)
    settings = complete_settings(settings, extractor.plan, has_dev=dev is not None)
    settings = settings.model_copy(update={"min_precision": None})

    def run_trials(split: Split) -> dict[int, tuple[int, Trial]]:
        """Return the number of training examples and the trial, by divisor."""
        results = {}
        for divisor, share in nested_shares(split.training.without_weightless()):
            step = split.observer(observe, f"learning curve at {len(share):,} examples")
            step("extracting features", None)
            with warnings.catch_warnings():
                if divisor > 1:  # An entry may well never fire in a small share.
                    warnings.simplefilter("ignore", TextmaxentWarning)
                extracted = ExtractedSplit(extractor, settings, split._replace(training=share))
                results[divisor] = len(share), extracted.run_trial(settings, metric, step)[0]
        return results

    stops_early = dev is None and n_folds is None
    by_split = []
    for results in map_held_out(
        run_trials, extractor, examples, dev, DEFAULT_FOLDS if stops_early else n_folds
    ):
        by_split.append(results)
        if stops_early and sum(done[1][1].metric.effective_size for done in by_split) >= _ENOUGH_SCORED:
            break
    # A share that was too small in some fold is left out, since it was not scored on all the examples.
    divisors = [divisor for divisor in _DIVISORS if all(divisor in results for results in by_split)]
    trials = {divisor: Trial.join([results[divisor][1] for results in by_split]) for divisor in divisors}
    gain = difference(trials[1].metric, trials[2].metric)
    return {
        "metric": trials[1].metric.name,
        "level": LEVEL,
        "folds": len(by_split) if dev is None else None,
        "examples": trials[1].metric.n_examples,
        "points": [
            _point(1 / divisor, [results[divisor][0] for results in by_split], trial)
            for divisor, trial in trials.items()
        ],
        "last_doubling": gain,
        "verdict": _verdict(gain, trials[1].metric),
    }


def nested_shares(examples: Examples) -> Iterator[tuple[int, Examples]]:
    """Yield each divisor with its share of the examples. Each share contains the one before.

    Labels are spread evenly, and copies of a text stay together.
    """
    parts = assign_folds(examples, _DIVISORS[0])
    for divisor in _DIVISORS:
        # A rare label is dealt to neighbouring parts, so a share takes parts that are evenly spaced.
        share = examples.take(np.flatnonzero(parts % divisor == 0).tolist())
        cells = share.labels or ()
        labels = set(chain.from_iterable(cells) if any(map(is_label_list, cells[:1])) else cells) - {None}
        if len(share) >= _MIN_EXAMPLES and len(labels) > 1:
            yield divisor, share
        elif divisor <= 2:
            raise TextmaxentError(
                "There is too little data for a learning curve: half of the training data should hold "
                f"{_MIN_EXAMPLES} different examples and two labels."
            )


def _point(share: float, sizes: Sequence[int], trial: Trial) -> dict[str, float | None]:
    bounds = interval(trial.metric)
    return {
        "share": share,
        "examples": round(fmean(sizes)),
        "score": trial.metric.score,
        "low": bounds["low"],
        "high": bounds["high"],
        **trial.word_scores(),
    }


def _verdict(gain: dict[str, float], metric: PrimaryMetric) -> str:
    low, high = gain_bounds(gain, metric)
    if low > 0:
        return "rising"
    return "flat" if high < _SMALL_GAIN and metric.effective_size >= _MIN_SCORED_FOR_FLAT else "unclear"
