"""Choosing the examples to hold out of a fit, so that it can be calibrated or scored on them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.copies import copy_keys, first_copies
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import AT_RANDOM, BY_MODEL, Examples
from textmaxent.base.machine import map_threads
from textmaxent.features.extraction import FeatureKeys
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.labels import is_label_list
from textmaxent.templates.template import Training
from textmaxent.training.batches import Batch, check_examples, continues_a_span

MIN_EXAMPLES_TO_SPLIT = 50
# One example in this many is held out, but only up to about the maximum.
HELD_OUT_FOLDS, MAX_HELD_OUT = 5, 10_000
_MIN_HELD_OUT = 5
_MIN_TEXTS_PER_FOLD = 2
# Scores rest on random picks alone once there is one for every 20 rows that `suggest` did not pick.
# The number that is needed stays within the bounds.
_RANDOM_PICKS_PER_ROW = 0.05
_RANDOM_PICKS_BOUNDS = (20, 500)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Examples that a fit does not see, with their features extracted. The fit is calibrated on them."""

    batches: Sequence[Batch]
    keys: Sequence[FeatureKeys]
    """The predicates of each batch's events."""
    states: Mapping[str, Any]
    """What the extractor learnt from the other examples alone, such as their word counts."""
    is_dev: bool
    """True for dev data, which is never trained on. Otherwise these are the last training examples."""

    @staticmethod
    def of(extractor: FeatureExtractor, batches: Sequence[Batch], *, is_dev: bool) -> "HeldOut":
        if not batches:
            raise TextmaxentError("The dev data has no examples.")
        if is_dev:
            for batch in batches:
                extractor.check(batch.table)

        def extract(batch: Batch) -> FeatureKeys:
            return batch.keys(extractor, count=True).compact()

        return HeldOut(batches, map_threads(extract, batches), extractor.states, is_dev)


def set_aside(
    extractor: FeatureExtractor, settings: Training, examples: Examples
) -> tuple[Examples, Examples | None]:
    """Split the examples into those to train on first and, if the settings need any, those to hold out."""
    check_examples(extractor, examples)
    examples = examples.without_weightless()
    labels = examples.labels or []
    if not needs_held_out(extractor, settings, labels):
        return examples, None
    is_held_out = held_out_part(examples, max(HELD_OUT_FOLDS, len(labels) // MAX_HELD_OUT))
    if is_enough_held_out(int(is_held_out.sum()), settings):
        return examples.parted(~is_held_out)
    return examples, None


def needs_held_out(extractor: FeatureExtractor, settings: Training, labels: Sequence[object]) -> bool:
    """Return whether training with no dev data should hold out some examples. `labels` has each one's."""
    multi_label = extractor.plan.task == "classify" and any(map(is_label_list, labels))
    choice = _required_choice(settings)
    if choice and len(labels) < MIN_EXAMPLES_TO_SPLIT:
        raise TextmaxentError(
            f"Choosing {choice} needs dev data or at least {MIN_EXAMPLES_TO_SPLIT} examples, and there are "
            f"{len(labels)}."
        )
    is_wanted = settings.calibrate or multi_label or choice or settings.recall_bias == "auto"
    return bool(is_wanted) and len(labels) >= MIN_EXAMPLES_TO_SPLIT


def is_enough_held_out(n_held_out: int, settings: Training) -> bool:
    """Return whether so many examples are enough to calibrate on. If not, a required choice is an error."""
    if n_held_out < _MIN_HELD_OUT and (choice := _required_choice(settings)):
        raise TextmaxentError(f"Choosing {choice} needs dev data, or more different examples of each label.")
    return n_held_out >= _MIN_HELD_OUT


def _required_choice(settings: Training) -> str | None:
    """Name what the settings ask to have chosen on held-out data, if it has no default to fall back on."""
    if settings.variance == "auto":
        return "the variance"
    return None if settings.min_precision is None else "the threshold for min_precision"


def held_out_part(examples: Examples, n_folds: int) -> NDArray[np.bool_]:
    """Choose about one example in `n_folds` to hold out, from the `judged_rows`."""
    is_held_out = judged_rows(examples)
    if (n_parts := round(n_folds * is_held_out.sum() / max(len(examples), 1))) > 1:
        is_held_out &= assign_folds(examples, n_parts) == 1
    if any(map(is_label_list, examples.labels or ())):
        return is_held_out
    return _at_most_half_of_each_label(examples, is_held_out)


def _at_most_half_of_each_label(examples: Examples, is_chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the chosen examples, less those that would leave under half of a label to train on.

    An easy label may have few examples but the random picks. A fit without them would get it wrong, and the
    calibration would then make the final model far too unsure.
    """
    labels, chosen = list(map(str, examples.labels or ())), np.flatnonzero(is_chosen).tolist()
    room = Counter({label: count // 2 for label, count in Counter(labels).items()})
    copies = defaultdict(list)
    for row, key in zip(chosen, copy_keys(examples.take(chosen)), strict=True):
        copies[key].append(row)
    is_held_out = np.zeros(len(examples), np.bool_)
    for rows in copies.values():
        wanted = Counter(labels[row] for row in rows)
        if all(count <= room[label] for label, count in wanted.items()):
            room.subtract(wanted)
            is_held_out[rows] = True
    return is_held_out


def assign_folds(examples: Examples, n_folds: int) -> NDArray[np.int64]:
    """Return each example's fold. The folds are seeded, and stratified if the labels are single.

    Copies of a text share a fold, as do the sentences of one text. Apart, one would give the other away.
    """
    keys = grouping_keys(examples)
    if examples.text_digests is not None and len(set(examples.text_digests)) >= _MIN_TEXTS_PER_FOLD * n_folds:
        keys = list(examples.text_digests)
    first_rows: dict[str, int] = {}
    first_of_group = [first_rows.setdefault(key, row) for row, key in enumerate(keys)]
    firsts = list(first_rows.values())
    labels = [(examples.labels or ())[row] for row in firsts]
    # NumPy promises that this older generator's stream never changes.
    order = np.random.RandomState(0).permutation(len(labels))
    if not any(map(is_label_list, labels)):
        order = order[np.argsort(np.array([str(labels[at]) for at in order], object), kind="stable")]
    if examples.picked_by is not None:  # Each fold gets its share of the judged rows.
        order = order[np.argsort(judged_rows(examples)[firsts][order], kind="stable")]
    folds = np.empty(len(labels), np.int64)
    folds[order] = np.arange(len(labels)) % n_folds
    return folds[np.searchsorted(firsts, first_of_group)]


def grouping_keys(examples: Examples) -> list[str]:
    """Return a key for each example. Copies share a key, and so do sentences that a span runs across."""
    keys = list(copy_keys(examples))
    for row in np.flatnonzero(continues_a_span(examples)[1:]).tolist():
        keys[row + 1] = keys[row]
    return keys


def judged_rows(examples: Examples) -> NDArray[np.bool_]:
    """Return which examples scores and calibration should rest on: all, unless `suggest` picked some.

    The examples that a model picked are its hardest, so a score on them is far below that on new data. The
    random picks are judged instead. While those are few, the rows that `suggest` did not pick join them.
    """
    if examples.picked_by is None:
        return np.ones(len(examples), np.bool_)
    picked_by = np.array(examples.picked_by, object)
    is_random, is_by_model = picked_by == AT_RANDOM, picked_by == BY_MODEL
    n_unpicked = len(examples) - is_random.sum() - is_by_model.sum()
    has_enough = is_random.sum() >= np.clip(_RANDOM_PICKS_PER_ROW * n_unpicked, *_RANDOM_PICKS_BOUNDS)
    is_judged = is_random if has_enough else ~is_by_model
    if is_judged.sum() < _MIN_HELD_OUT:
        return np.ones(len(examples), np.bool_)
    originals = np.array(first_copies(examples))
    return np.isin(originals, originals[is_judged])
