"""Choosing the thresholds for `min_precision`: those at which each label's predictions have precision π.

Among some held-out predictions, n(t) have a probability of at least t, and correct(t) of those are correct.
The threshold t *assures* π if

    correct(t) / n(t)  ≥  π + z · (π (1 − π) / n(t))^½

This says that the lower end of Wilson's interval reaches π. Without that margin, the precision on new data
fell short of π two times in five in cross-validation.

1. If a threshold assures π for all the predictions together, no label's threshold is lower than that.
2. A label whose own predictions can assure π gets the lowest threshold at which they do.
3. The other labels start from the threshold that assures π for their predictions together. If there is none
   they start from π itself, which is enough if the probabilities are calibrated. Each label's threshold then
   rises until its predictions have precision π, with no margin, or until none is left.

A classifier makes one prediction for each example, a multi-label model one for each example and label, and a
span tagger one for each span that it finds. For a span tagger, "label" here means a type of span.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats, row_slices
from textmaxent.base.errors import flag, listing, warn
from textmaxent.base.machine import map_threads
from textmaxent.features.extraction import FeatureKeys
from textmaxent.model.classifying import as_probabilities
from textmaxent.model.labels import Label
from textmaxent.model.model import Model
from textmaxent.model.record import LabelPrecision, PrecisionReached
from textmaxent.model.scored_spans import best_spans
from textmaxent.model.tagging import build_lattice
from textmaxent.sequence.span_scoring import paired_spans
from textmaxent.sequence.spans import OUTSIDE, UNNAMED, parse_tag
from textmaxent.training.batches import Batch, gold_sentences
from textmaxent.training.held_out import HeldOut

# The z of a one-sided 90% confidence interval.
_Z = 1.28
# To save memory, only the likeliest predictions are sorted: this many, or this many for each correct one if
# that is more. No useful threshold is lower than those, so the rest are treated as having one probability.
_MAX_RANKED = 1_000_000
_MAX_RANKED_PER_CORRECT = 100

_Numbers = TypeVar("_Numbers", float, Floats)


class Answers(NamedTuple):
    """A model's predictions, and whether each is correct.

    The first two arrays are N × L for a multi-label model, and N × 1 for any other. A `threshold` is one
    number, or an array that broadcasts against them.
    """

    probabilities: Floats
    is_right: NDArray[np.bool_]
    weights: Floats
    """N: the weight of each row."""
    labels: NDArray[Any] | None = None
    """N: the index of each predicted label. None for a multi-label model, where each label has a column."""

    def kept(self, threshold: float | Floats) -> tuple[float, float]:
        """Return the weighted number of predictions that reach the threshold, and of correct ones that do."""
        is_kept = self.probabilities >= threshold
        n_kept, n_correct = is_kept.sum(axis=1), (is_kept & self.is_right).sum(axis=1)
        return float(self.weights @ n_kept), float(self.weights @ n_correct)

    def coverage(self, threshold: float | Floats) -> float:
        """Return the share of the rows in which some prediction reaches the threshold."""
        is_covered = (self.probabilities >= threshold).any(axis=1)
        return float(self.weights @ is_covered / self.weights.sum()) if len(self.weights) else 0.0

    def of_labels(self, numbers: Sequence[int]) -> "Answers":
        """Return the predictions of the labels with these indices."""
        if self.labels is None:
            return Answers(self.probabilities[:, numbers], self.is_right[:, numbers], self.weights)
        rows = np.isin(self.labels, numbers)
        return Answers(self.probabilities[rows], self.is_right[rows], self.weights[rows], self.labels[rows])


def threshold_groups(labels: Sequence[Label], *, are_tags: bool) -> tuple[list[str], NDArray[np.int64]]:
    """Return the names of the groups of labels that share a threshold, and the index of each label's group.

    In a classifier each label is its own group. In a span tagger each type of span is one: B-PER and I-PER
    are both in the group PER. The tag O has no group, and gets −1.
    """
    if not are_tags:
        return list(map(str, labels)), np.arange(len(labels))
    types = [None if role == OUTSIDE else kind or UNNAMED for role, kind in map(parse_tag, labels)]
    numbers = {name: number for number, name in enumerate(sorted(set(filter(None, types))))}
    return list(numbers), np.array([-1 if name is None else numbers[name] for name in types], np.int64)


def wilson_interval(proportion: _Numbers, n: _Numbers, z: float) -> tuple[_Numbers, _Numbers]:
    """Return Wilson's confidence interval for a proportion that was observed in `n` trials."""
    centre = (proportion + z**2 / (2 * n)) / (1 + z**2 / n)
    margin = z * (proportion * (1 - proportion) / n + z**2 / (4 * n**2)) ** 0.5 / (1 + z**2 / n)
    return centre - margin, centre + margin


def fit_precision_thresholds(
    model: Model, held_out: HeldOut, wanted: float
) -> tuple[Model, PrecisionReached]:
    """Return the model with thresholds for the `wanted` precision, and their results on held-out data."""
    names, groups = threshold_groups(model.labels, are_tags=model.schema.task == "tag")
    answers = _held_out_answers(model, held_out, groups)
    lowest, thresholds = choose_thresholds(answers, len(names), wanted)
    per_label = {}
    for number, name in enumerate(names):
        n_kept, n_correct = answers.of_labels([number]).kept(thresholds[number])
        per_label[name] = LabelPrecision(
            answers=round(n_kept), **_precision_fields(n_kept, n_correct, wanted)
        )
    by_row = thresholds if answers.labels is None else thresholds[answers.labels, None]
    found = PrecisionReached(
        **_precision_fields(*answers.kept(by_row), wanted),
        coverage=answers.coverage(by_row),
        per_label=per_label,
    )
    by_label = tuple(np.append(thresholds, lowest)[groups].tolist())
    return model.with_decision(min_probability=lowest, thresholds=by_label), found


def _precision_fields(n_kept: float, n_correct: float, wanted: float) -> dict[str, Any]:
    """Return the fields that `LabelPrecision` and `PrecisionReached` share."""
    assured = float(_assured_precision(n_kept, n_correct)) if n_kept else 0.0
    precision = n_correct / n_kept if n_kept else None
    return {"reached": assured >= wanted, "precision": precision, "assured_precision": assured}


def _assured_precision(n_kept: float | Floats, n_correct: float | Floats) -> Floats:
    return np.clip(wilson_interval(np.minimum(n_correct / n_kept, 1), np.asarray(n_kept), _Z)[0], 0, 1)


def warn_of_precision(model: Model) -> None:
    """Warn if the model's thresholds do not assure its `min_precision`.

    Training does not call this, because the models of folds and trials should not each give a warning.
    """
    wanted, held_out = model.record.settings.min_precision, model.record.held_out
    if wanted is None:
        return
    if not (held_out and (found := held_out.at_threshold)):
        warn(
            "The thresholds were chosen before the update, and may no longer give a precision of "
            f"{wanted:g}. To choose them again, give dev data with old and new labels ({flag('dev')})."
        )
        return
    why_few = ""
    if held_out.random_picks:
        why_few = (
            f" The data has picked_by marks, so the held-out examples are {held_out.random_picks:,} random "
            "picks of suggest. Unmarked rows are added only if the random picks are few. Label more random "
            "picks, or give dev data."
        )
    if not found.reached:
        assured = math.floor(found.assured_precision * 1000) / 1000
        warn(
            f"On {held_out.examples:,} held-out examples, no threshold assures a precision of {wanted:g}. "
            f"The model's thresholds give a precision of at least {assured:g}, and answer "
            f"{found.coverage:.1%} of the cases. Ask for a lower precision, or give more examples or more "
            f"dev data.{why_few}"
        )
    if unassured := [name for name, own in found.per_label.items() if not own.reached]:
        kind = "span type" if model.schema.task == "tag" else "label"
        min_correct = math.ceil(_Z**2 * wanted / (1 - wanted))
        warn(
            f"A precision of {wanted:g} is not assured for {len(unassured):,} of the "
            f"{len(found.per_label):,} {kind}s: {listing(map(repr, unassured), 10)}. A {kind} needs at least "
            f"{min_correct:,} correct predictions on held-out data, and more if any are wrong."
            + (why_few if found.reached else "")
        )


def choose_thresholds(answers: Answers, n_labels: int, wanted: float) -> tuple[float, Floats]:
    """Return the lowest threshold of any label, and each label's own, by the three rules at the top."""
    shared = assuring_threshold(answers, wanted)
    floor = shared or 0.0
    found = [assuring_threshold(answers.of_labels([label]), wanted, floor) for label in range(n_labels)]
    others = [label for label, threshold in enumerate(found) if threshold is None]
    together = assuring_threshold(answers.of_labels(others), wanted, floor)
    start = max(wanted, floor) if together is None else together
    if shared is None and together is None:
        # The model may be too weak ever to give a probability near π. Starting there would leave it silent.
        start = min(start, _most_precise_threshold(answers))
    for label in others:
        found[label] = _threshold_without_margin(answers.of_labels([label]), wanted, start)
    thresholds = np.array(found, np.float64)
    return float(thresholds.min()) if shared is None else shared, thresholds


def assuring_threshold(answers: Answers, wanted: float, floor: float = 0.0) -> float | None:
    """Return the lowest threshold from `floor` up that assures the `wanted` precision, if there is one."""
    levels, n_kept, n_correct = _counts_by_level(answers, floor)
    enough = np.flatnonzero(_assured_precision(n_kept, n_correct) >= wanted)
    if not len(enough):
        return None
    if enough[0]:
        return _roundest_between(levels[enough[0] - 1], levels[enough[0]])
    # All the predictions together assure π. That shows nothing about lower probabilities than theirs, so the
    # threshold is the lowest of theirs, or π if that is lower still.
    return max(min(_roundest_between(-1, levels[0]), wanted), floor)


def _most_precise_threshold(answers: Answers) -> float:
    levels, n_kept, n_correct = _counts_by_level(answers, 0.0)
    # Adding one correct and one wrong prediction keeps a lucky few from seeming the most precise.
    at = int(np.argmax((n_correct + 1) / (n_kept + 2))) if len(levels) else 0
    return _roundest_between(levels[at - 1], levels[at]) if at else 0.0


def _threshold_without_margin(answers: Answers, wanted: float, floor: float) -> float:
    """Return the lowest threshold from `floor` up that has the precision, or else one that keeps nothing."""
    levels, n_kept, n_correct = _counts_by_level(answers, floor)
    at = int(np.argmax(np.append(n_correct / n_kept >= wanted, True)))
    if at == 0:
        return floor
    if at < len(levels):
        return _roundest_between(levels[at - 1], levels[at])
    halfway = (levels[-1] + 1) / 2
    return _roundest_between(levels[-1], halfway) if halfway > levels[-1] else 1.0


def _counts_by_level(answers: Answers, floor: float) -> tuple[Floats, Floats, Floats]:
    """Return the distinct probabilities from `floor` up, with the `Answers.kept` counts at each of them."""
    probabilities, cut = answers.probabilities, -np.inf
    n_ranked = max(_MAX_RANKED, _MAX_RANKED_PER_CORRECT * int(answers.is_right.sum()))
    if probabilities.size > n_ranked:
        cut = np.partition(probabilities, -n_ranked, axis=None)[-n_ranked]
    ranked = np.nonzero((probabilities > cut) & (probabilities >= floor))
    # Equal probabilities are kept or dropped together.
    levels, places = np.unique(probabilities[ranked], return_inverse=True)
    weights = answers.weights[ranked[0]]
    n_kept, n_correct = (
        np.bincount(places, counted)[::-1].cumsum()[::-1]
        for counted in (weights, weights * answers.is_right[ranked])
    )
    if cut >= floor:
        all_kept, all_correct = answers.kept(floor)
        levels, n_kept, n_correct = np.r_[cut, levels], np.r_[all_kept, n_kept], np.r_[all_correct, n_correct]
    return levels, n_kept, n_correct


def _roundest_between(low: float, high: float) -> float:
    """Return a number above `low` and at most `high`, with as few decimals as possible (two at least).

    Users can then read a threshold and type it back exactly: (0.9137, 0.9262) gives 0.92.
    """
    floors = (
        math.floor(high * 10**digits) / 10**digits if digits < 16 else float(high) for digits in count(2)
    )
    return next(floor for floor in floors if low < floor <= high)


def _held_out_answers(model: Model, held_out: HeldOut, groups: NDArray[np.int64]) -> Answers:
    """Predict the held-out examples. If the model lacks an example's gold label, it gets that one wrong."""
    labels: NDArray[Any] | None
    if model.schema.task == "tag":
        spans = np.array(list(_judge_spans(model, held_out.batches)), np.float64).reshape(-1, 4)
        probabilities, is_right, weights = spans[:, :1], spans[:, 1:2] > 0, spans[:, 2]
        labels = groups[spans[:, 3].astype(np.int64)]
    else:
        judged_labels = map_threads(
            lambda pair: _judge_labels(model, *pair), zip(held_out.batches, held_out.keys, strict=True)
        )
        probabilities, is_right, best = map(np.concatenate, zip(*judged_labels, strict=True))
        labels = None if model.multi_label else best
        weights = np.concatenate([batch.weights for batch in held_out.batches])
    # The weights are scaled to average 1, so that large weights do not narrow the confidence interval.
    return Answers(probabilities, is_right, weights / weights.mean() if len(weights) else weights, labels)


def _judge_labels(model: Model, batch: Batch, keys: FeatureKeys) -> tuple[NDArray[Any], ...]:
    """Return each prediction's probability, whether it is correct, and each example's best label."""
    probabilities, targets = model.decision.scores(model.evidence(keys)), batch.targets(model.labels)
    for rows in row_slices(*probabilities.shape):
        probabilities[rows] = as_probabilities(model, probabilities[rows])
    best = probabilities.argmax(axis=1)
    if model.multi_label:
        return probabilities, targets, best
    return probabilities.max(axis=1, keepdims=True), (best == targets)[:, None], best


def _judge_spans(model: Model, batches: Sequence[Batch]) -> Iterator[tuple[float, bool, float, int]]:
    """Yield each predicted span's probability, whether it is correct, its weight and its first tag."""
    parts = map_threads(lambda batch: best_spans(model, build_lattice(model, batch.table)), batches)
    sentences, (gold, continued) = list(chain.from_iterable(parts)), gold_sentences(batches)
    pairs = paired_spans(gold, [tags for tags, _ in sentences], continued)
    # All of a sentence's events have its weight. A sentence with no known tag has no event, and the 0 that is
    # appended keeps its index in range. None of its spans is judged.
    weights = np.concatenate([np.append(batch.weights, 0)[batch.event_bounds()[:-1]] for batch in batches])
    for (tags, spans), (gold_spans, judged), weight in zip(sentences, pairs, weights, strict=True):
        by_start = {span.start: span.probability for span in spans}
        for span in sorted(judged):
            yield by_start[span.start], span in gold_spans, weight, model.labels.index(tags[span.start])
