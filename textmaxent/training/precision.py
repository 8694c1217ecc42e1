"""The thresholds from which each label's answers reach a wanted precision π.

Some answers assure π from the lowest threshold t at which

    right(t) / n(t)  ≥  π + z · (π (1 − π) / n(t))^½

n(t) counts those whose probability is t or more. The condition says that the lower end of Wilson's interval
reaches π. With z = 0, cross-validation fell short of π on new data two times in five.

1. No label's threshold is below the one that assures π for all held-out answers together, if there is one.
2. A label whose own answers assure π gets the threshold at which they do.
3. The other labels share the threshold that assures π for their answers together. If there is none they get π
   itself, which is enough where probabilities are calibrated. Each is then raised until the share π of its
   own answers is right, or none is left.

A classifier has one answer for each example, a span tagger one for each span that it finds, and a multi-label
model one for each example and label. A span tagger's "labels" here are its types of span.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import listing, warn
from textmaxent.base.keys import Floats
from textmaxent.base.machine import map_threads
from textmaxent.base.slices import row_slices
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
from textmaxent.training.training_set import HeldOut

# 90% on one side.
_Z = 1.28
# Past so many answers, and so many for each right one, no threshold is of use, and the rest count as one.
_MOST_RANKED = 1_000_000
_MOST_RANKED_A_RIGHT_ANSWER = 100


class Answers(NamedTuple):
    """N × L for a multi-label model, and N × 1 for any other. A threshold is one number, or broadcasts."""

    probabilities: Floats
    is_right: NDArray[np.bool_]
    weights: Floats
    """N."""
    labels: NDArray[Any] | None = None
    """N: the number of each answer's label. None if each label has a column."""

    def kept(self, threshold: float | Floats) -> tuple[float, float]:
        """How many reach the threshold, and how many of those are right."""
        is_kept = self.probabilities >= threshold
        return float(self.weights @ is_kept.sum(axis=1)), float(
            self.weights @ (is_kept & self.is_right).sum(axis=1)
        )

    def coverage(self, threshold: float | Floats) -> float:
        """The share of the rows that keep an answer."""
        is_covered = (self.probabilities >= threshold).any(axis=1)
        return float(self.weights @ is_covered / self.weights.sum()) if len(self.weights) else 0.0

    def of_labels(self, numbers: Sequence[int]) -> "Answers":
        """The answers that give one of these labels."""
        if self.labels is None:
            return Answers(self.probabilities[:, numbers], self.is_right[:, numbers], self.weights)
        rows = np.isin(self.labels, numbers)
        return Answers(self.probabilities[rows], self.is_right[rows], self.weights[rows], self.labels[rows])


def answer_kinds(labels: Sequence[Label], *, are_tags: bool) -> tuple[list[str], NDArray[np.int64]]:
    """The names of what has a precision of its own, and each label's number among them.

    They are a classifier's labels, or a span tagger's types: B-PER and I-PER share a number, and O has −1.
    """
    if not are_tags:
        return list(map(str, labels)), np.arange(len(labels))
    types = [None if role == OUTSIDE else kind or UNNAMED for role, kind in map(parse_tag, labels)]
    numbers = {name: number for number, name in enumerate(sorted(set(filter(None, types))))}
    return list(numbers), np.array([-1 if name is None else numbers[name] for name in types], np.int64)


def wilson_interval(proportion: Any, n: Any, z: float) -> tuple[Any, Any]:
    centre = (proportion + z**2 / (2 * n)) / (1 + z**2 / n)
    margin = z * (proportion * (1 - proportion) / n + z**2 / (4 * n**2)) ** 0.5 / (1 + z**2 / n)
    return centre - margin, centre + margin


def reach_precision(model: Model, held_out: HeldOut, wanted: float) -> tuple[Model, PrecisionReached]:
    """The model with its thresholds, and what they gave on the held-out data."""
    names, kinds = answer_kinds(model.labels, are_tags=model.layout.task == "tag")
    answers = _held_out_answers(model, held_out, kinds)
    lowest, thresholds = choose_thresholds(answers, len(names), wanted)
    per_label = {}
    for number, name in enumerate(names):
        given, right = answers.of_labels([number]).kept(thresholds[number])
        per_label[name] = LabelPrecision(answers=round(given), **_assurance(given, right, wanted))
    least = thresholds if answers.labels is None else thresholds[answers.labels, None]
    found = PrecisionReached(
        **_assurance(*answers.kept(least), wanted), coverage=answers.coverage(least), per_label=per_label
    )
    by_label = tuple(np.append(thresholds, lowest)[kinds].tolist())
    return model.deciding(min_probability=lowest, thresholds=by_label), found


def _assurance(given: float, right: float, wanted: float) -> dict[str, Any]:
    assured = float(_assured_precision(given, right)) if given else 0.0
    precision = right / given if given else None
    return {"reached": assured >= wanted, "precision": precision, "assured_precision": assured}


def _assured_precision(given: Any, right: Any) -> Any:
    return np.clip(wilson_interval(np.minimum(right / given, 1), given, _Z)[0], 0, 1)


def warn_of_precision(model: Model) -> None:
    """For a model that the user keeps, and not for each that is trained on the way."""
    wanted, held_out = model.record.settings.min_precision, model.record.held_out
    if wanted is None:
        return
    if not (held_out and (found := held_out.at_threshold)):
        warn(
            "The thresholds were chosen before the update, and may no longer give a precision of "
            f"{wanted:g}. To choose them again, give dev data with old and new labels (--dev)."
        )
        return
    why_few = ""
    if held_out.random_picks:
        why_few = (
            f" The data has picked_by marks, so the held-out examples are {held_out.random_picks:,} random "
            "picks of suggest, and unmarked rows only while those are few. Label more random picks, or give "
            "dev data."
        )
    if not found.reached:
        assured = math.floor(found.assured_precision * 1000) / 1000
        warn(
            f"On {held_out.examples:,} held-out examples, no threshold assures a precision of {wanted:g} "
            f"over all answers. The model's thresholds assure {assured:g}, at a coverage of "
            f"{found.coverage:.4f}. Ask for less, or give more examples or more dev data.{why_few}"
        )
    if unassured := [name for name, own in found.per_label.items() if not own.reached]:
        kind = "span type" if model.layout.task == "tag" else "label"
        fewest = math.ceil(_Z**2 * wanted / (1 - wanted))
        warn(
            f"A precision of {wanted:g} is not assured for {len(unassured):,} of the "
            f"{len(found.per_label):,} {kind}s: {listing(map(repr, unassured), 10)}. A {kind} needs at least "
            f"{fewest:,} right answers on held-out data, and more if any are wrong."
            + (why_few if found.reached else "")
        )


def choose_thresholds(answers: Answers, n_labels: int, wanted: float) -> tuple[float, Floats]:
    """The threshold below which no label is given, and each label's own."""
    shared = assuring_threshold(answers, wanted)
    floor = shared or 0.0
    found = [assuring_threshold(answers.of_labels([label]), wanted, floor) for label in range(n_labels)]
    others = [label for label, threshold in enumerate(found) if threshold is None]
    together = assuring_threshold(answers.of_labels(others), wanted, floor)
    start = max(wanted, floor) if together is None else together
    if shared is None and together is None:  # π may be so far out of reach that no probability nears it.
        start = min(start, _most_precise_threshold(answers))
    for label in others:
        found[label] = _uncontradicted_threshold(answers.of_labels([label]), wanted, start)
    thresholds = np.array(found, np.float64)
    return float(thresholds.min()) if shared is None else shared, thresholds


def assuring_threshold(answers: Answers, wanted: float, floor: float = 0.0) -> float | None:
    """The lowest threshold from `floor` up at which the answers assure the precision, if there is one."""
    levels, given, right = _counts_by_level(answers, floor)
    enough = np.flatnonzero(_assured_precision(given, right) >= wanted)
    if not len(enough):
        return None
    if enough[0]:
        return _roundest(levels[enough[0] - 1], levels[enough[0]])
    # Nothing has been checked below the least sure answer, so only a probability of π is trusted there.
    return max(min(_roundest(-1, levels[0]), wanted), floor)


def _most_precise_threshold(answers: Answers) -> float:
    levels, given, right = _counts_by_level(answers, 0.0)
    # One more right and one more wrong answer keep a lucky few from seeming the most precise.
    at = int(np.argmax((right + 1) / (given + 2))) if len(levels) else 0
    return _roundest(levels[at - 1], levels[at]) if at else 0.0


def _uncontradicted_threshold(answers: Answers, wanted: float, floor: float) -> float:
    """The lowest threshold from `floor` up at which enough of the answers are right, or none is left."""
    levels, given, right = _counts_by_level(answers, floor)
    at = int(np.argmax(np.append(right / given >= wanted, True)))
    if at == 0:
        return floor
    if at < len(levels):
        return _roundest(levels[at - 1], levels[at])
    halfway = (levels[-1] + 1) / 2
    return _roundest(levels[-1], halfway) if halfway > levels[-1] else 1.0


def _counts_by_level(answers: Answers, floor: float) -> tuple[Floats, Floats, Floats]:
    """The distinct probabilities from `floor` up, with how many answers reach each and how many are right."""
    probabilities, cut = answers.probabilities, -np.inf
    most = max(_MOST_RANKED, _MOST_RANKED_A_RIGHT_ANSWER * int(answers.is_right.sum()))
    if probabilities.size > most:
        cut = np.partition(probabilities, -most, axis=None)[-most]
    ranked = np.nonzero((probabilities > cut) & (probabilities >= floor))
    # Equal probabilities are kept or dropped together.
    levels, places = np.unique(probabilities[ranked], return_inverse=True)
    weights = answers.weights[ranked[0]]
    given, right = (
        np.bincount(places, counted)[::-1].cumsum()[::-1]
        for counted in (weights, weights * answers.is_right[ranked])
    )
    if cut >= floor:
        all_given, all_right = answers.kept(floor)
        levels, given, right = np.r_[cut, levels], np.r_[all_given, given], np.r_[all_right, right]
    return levels, given, right


def _roundest(low: float, high: float) -> float:
    """Above `low` and at most `high`, in the fewest digits, so that it can be shown and typed as it is."""
    floors = (
        math.floor(high * 10**digits) / 10**digits if digits < 16 else float(high) for digits in count(2)
    )
    return next(floor for floor in floors if low < floor <= high)


def _held_out_answers(model: Model, held_out: HeldOut, kinds: NDArray[np.int64]) -> Answers:
    """An answer to an example whose label the model lacks is a wrong one."""
    labels: NDArray[Any] | None
    if model.layout.task == "tag":
        spans = np.array(list(_judged_spans(model, held_out.batches)), np.float64).reshape(-1, 4)
        probabilities, is_right, weights = spans[:, :1], spans[:, 1:2] > 0, spans[:, 2]
        labels = kinds[spans[:, 3].astype(np.int64)]
    else:
        judged_labels = map_threads(
            lambda given: _judged_labels(model, *given), zip(held_out.batches, held_out.keys, strict=True)
        )
        probabilities, is_right, best = map(np.concatenate, zip(*judged_labels, strict=True))
        labels = None if model.multi_label else best
        weights = np.concatenate([batch.weights for batch in held_out.batches])
    # Large weights are no more evidence than small ones.
    return Answers(probabilities, is_right, weights / weights.mean() if len(weights) else weights, labels)


def _judged_labels(model: Model, batch: Batch, keys: FeatureKeys) -> tuple[NDArray[Any], ...]:
    """The probability of each answer, whether it is right, and each example's best label."""
    probabilities, targets = model.decision.scores(model.evidence(keys)), batch.targets(model.labels)
    for rows in row_slices(*probabilities.shape):
        probabilities[rows] = as_probabilities(model, probabilities[rows])
    best = probabilities.argmax(axis=1)
    if model.multi_label:
        return probabilities, targets, best
    return probabilities.max(axis=1, keepdims=True), (best == targets)[:, None], best


def _judged_spans(model: Model, batches: Sequence[Batch]) -> Iterator[tuple[float, bool, float, int]]:
    """Each found span's probability, whether it is right, its weight and its first tag's number."""
    parts = map_threads(lambda batch: best_spans(model, build_lattice(model, batch.table)), batches)
    sentences, (gold, continued) = list(chain.from_iterable(parts)), gold_sentences(batches)
    pairs = paired_spans(gold, [given for given, _ in sentences], continued)
    # A sentence's events share its weight. One with no known tag has no event, and no span that is judged.
    weights = np.concatenate([np.append(batch.weights, 0)[batch.event_bounds()[:-1]] for batch in batches])
    for (given, scored), (right, found), weight in zip(sentences, pairs, weights, strict=True):
        shares = {span.start: span.probability for span in scored}
        for span in sorted(found):
            yield shares[span.start], span in right, weight, model.labels.index(given[span.start])
