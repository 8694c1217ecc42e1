"""The threshold from which a model's answers reach a wanted precision π.

    t = the lowest at which    right(t) / n(t)  ≥  π + z · (π (1 − π) / n(t))^½

n(t) counts the held-out answers whose probability is t or more. The condition says that the lower end of
Wilson's interval reaches π. With z = 0, cross-validation fell short of π on new data two times in five.

Answers are N × K. A classifier has one for each example, a span tagger one for each span that it finds, and a
multi-label model one for each example and label.
"""

import math
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import warn
from textmaxent.base.keys import Floats
from textmaxent.base.machine import map_threads
from textmaxent.base.slices import row_slices
from textmaxent.features.extraction import FeatureKeys
from textmaxent.model.classifying import as_probabilities
from textmaxent.model.model import Model
from textmaxent.model.record import PrecisionReached
from textmaxent.model.scored_spans import best_spans
from textmaxent.model.tagging import build_lattice
from textmaxent.sequence.spans import find_spans, judged
from textmaxent.training.batches import Batch
from textmaxent.training.training_set import HeldOut

# 90% on one side.
_Z = 1.28
# Past so many answers, and so many for each right one, no threshold is of use, and the rest count as one.
_MOST_RANKED = 1_000_000
_MOST_RANKED_A_RIGHT_ANSWER = 100


class Answers(NamedTuple):
    probabilities: Floats
    is_right: NDArray[np.bool_]
    weights: Floats
    """N."""

    def kept(self, threshold: float | Floats) -> tuple[float, float]:
        """How many reach a threshold, or each row's own, and how many of those are right."""
        is_kept = self.probabilities >= np.reshape(threshold, (-1, 1))
        return float(self.weights @ is_kept.sum(axis=1)), float(
            self.weights @ (is_kept & self.is_right).sum(axis=1)
        )

    def coverage(self, threshold: float) -> float:
        """The share of the rows that keep an answer."""
        is_covered = self.probabilities.max(axis=1) >= threshold
        return float(self.weights @ is_covered / self.weights.sum()) if len(is_covered) else 0.0


def wilson_interval(proportion: Any, n: Any, z: float) -> tuple[Any, Any]:
    centre = (proportion + z**2 / (2 * n)) / (1 + z**2 / n)
    margin = z * (proportion * (1 - proportion) / n + z**2 / (4 * n**2)) ** 0.5 / (1 + z**2 / n)
    return centre - margin, centre + margin


def reach_precision(model: Model, held_out: HeldOut, wanted: float) -> tuple[Model, PrecisionReached]:
    """The model with its threshold, and what that gave on the held-out data."""
    answers = _held_out_answers(model, held_out)
    threshold, assured = choose_threshold(answers, wanted)
    given, right = answers.kept(threshold)
    found = PrecisionReached(
        reached=assured >= wanted,
        precision=right / given if given else None,
        assured_precision=assured,
        coverage=answers.coverage(threshold),
    )
    thresholds = (threshold,) * len(model.decision.thresholds)
    return model.deciding(min_probability=threshold, thresholds=thresholds), found


def warn_of_precision(model: Model) -> None:
    """For a model that the user keeps, and not for each that is trained on the way."""
    wanted, held_out = model.record.settings.min_precision, model.record.held_out
    if wanted is None:
        return
    threshold, found = model.decision.min_probability, held_out and held_out.at_threshold
    if not (held_out and found):
        warn(
            f"The threshold of {threshold} was chosen before the update, and may no longer give a precision "
            f"of {wanted:g}. To choose it again, give dev data with old and new labels (--dev)."
        )
    elif not found.reached:
        warn(
            f"On {held_out.examples:,} held-out examples, no threshold assures a precision of {wanted:g}. "
            f"The model keeps the most precise, {threshold}, which assures "
            f"{math.floor(found.assured_precision * 1000) / 1000:g} at a coverage of {found.coverage:.4f}. "
            "Ask for less, or give more examples or more dev data."
        )


def choose_threshold(answers: Answers, wanted: float) -> tuple[float, float]:
    """With the precision that it assures. If none assures enough, the most precise one."""
    if not answers.probabilities.size:
        return 0.0, 0.0
    probabilities, floor = answers.probabilities, -np.inf
    most = max(_MOST_RANKED, _MOST_RANKED_A_RIGHT_ANSWER * int(answers.is_right.sum()))
    if probabilities.size > most:
        floor = np.partition(probabilities, -most, axis=None)[-most]
    ranked = np.nonzero(probabilities > floor)
    # Equal probabilities are kept or dropped together.
    levels, places = np.unique(probabilities[ranked], return_inverse=True)
    weights = answers.weights[ranked[0]]
    given, right = (
        np.bincount(places, counted)[::-1].cumsum()[::-1]
        for counted in (weights, weights * answers.is_right[ranked])
    )
    if probabilities.size > most:
        all_given, all_right = answers.kept(0)
        levels, given, right = np.r_[floor, levels], np.r_[all_given, given], np.r_[all_right, right]
    assured = wilson_interval(np.minimum(right / given, 1), given, _Z)[0].clip(0, 1)
    # One more right and one more wrong answer keep a lucky few from seeming the most precise.
    at = int(np.argmax(assured >= wanted if assured.max() >= wanted else (right + 1) / (given + 2)))
    return _roundest(levels[at - 1], levels[at]) if at else 0.0, float(assured[at])


def _roundest(low: float, high: float) -> float:
    """Above `low` and at most `high`, in the fewest digits, so that it can be shown and typed as it is."""
    floors = (
        math.floor(high * 10**digits) / 10**digits if digits < 16 else float(high) for digits in count(2)
    )
    return next(floor for floor in floors if low < floor <= high)


def _held_out_answers(model: Model, held_out: HeldOut) -> Answers:
    """An answer to an example whose label the model lacks is a wrong one."""
    if model.layout.task == "tag":
        parts = map_threads(lambda batch: list(_judged_spans(model, batch)), held_out.batches)
        spans = np.array([span for part in parts for span in part], np.float64).reshape(-1, 3)
        probabilities, is_right, weights = spans[:, :1], spans[:, 1:2] > 0, spans[:, 2]
    else:
        judged_labels = map_threads(
            lambda given: _judged_labels(model, *given), zip(held_out.batches, held_out.keys, strict=True)
        )
        probabilities, is_right = map(np.concatenate, zip(*judged_labels, strict=True))
        weights = np.concatenate([batch.weights for batch in held_out.batches])
    # Large weights are no more evidence than small ones.
    return Answers(probabilities, is_right, weights / weights.mean() if len(weights) else weights)


def _judged_labels(model: Model, batch: Batch, keys: FeatureKeys) -> tuple[Floats, NDArray[np.bool_]]:
    """The probability of each answer, and whether it is right."""
    probabilities, targets = model.decision.scores(model.evidence(keys)), batch.targets(model.labels)
    for rows in row_slices(*probabilities.shape):
        probabilities[rows] = as_probabilities(model, probabilities[rows])
    if model.multi_label:
        return probabilities, targets
    return probabilities.max(axis=1, keepdims=True), (probabilities.argmax(axis=1) == targets)[:, None]


def _judged_spans(model: Model, batch: Batch) -> Iterator[tuple[float, bool, float]]:
    """The probability of each span that is found, whether it is right, and its weight."""
    tags, events = batch.tags(), batch.by_token(np.arange(len(batch.weights), dtype=np.int32))
    sentences = best_spans(model, build_lattice(model, batch.table))
    for start, (given, scored) in zip(batch.table.starts.tolist(), sentences, strict=False):
        gold = tags[start : start + len(given)]
        right, shares = set(find_spans(gold)), {span.start: span.probability for span in scored}
        for span in sorted(judged(find_spans(given), gold)):
            yield shares[span.start], span in right, batch.weights[events[start + span.start]]
