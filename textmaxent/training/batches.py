"""Labelled examples: checked, dealt into folds, and tokenised in batches that know nothing of each other."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, count, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.copies import copy_key, copy_keys, first_copies
from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import AT_RANDOM, BY_MODEL, Examples
from textmaxent.base.keys import Keys, hash_strings, running_total
from textmaxent.features.extraction import NO_LABELS, FeatureKeys
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.table import TokenTable
from textmaxent.model.labels import (
    Label,
    is_label_list,
    label_hashes,
    label_numbers,
    plain_label,
    sorted_labels,
)
from textmaxent.sequence.spans import UNKNOWN, Scheme, scheme_of, valid_transitions
from textmaxent.templates.schema import Training

FEWEST_TO_SPLIT = 50
_FEWEST_HELD_OUT = 5
_FEWEST_TEXTS_A_FOLD = 2
_MOST_HELD_OUT = 10_000
# Random picks are judged alone once they number this share of the unmarked rows, within these bounds.
_RANDOM_SHARE_OF_UNMARKED = 0.05
_ENOUGH_RANDOM = (20, 500)
# Above this share of ill-formed spans the data follows another convention, such as IOB1.
_MOST_ILL_FORMED = 0.1


@dataclass(frozen=True, eq=False)
class Batch:
    table: TokenTable
    labels: tuple[Label, ...]
    """The distinct labels of this batch."""
    label_ids: NDArray[np.int32]
    """One an event; for multi-label data, those of all events end to end."""
    label_bounds: NDArray[np.int64] | None
    """For multi-label data, where each event's labels lie."""
    weights: NDArray[np.float64]
    """One an event."""
    is_tagged: bool
    texts: Keys
    """Examples × text columns: a hash of each text, which its copies share."""
    is_cut: bool
    """Whether the examples are sentences cut from longer texts, which `texts` then stands for."""
    continues: NDArray[np.bool_]
    """For each example, whether its first span began in the sentence before. Here it opens with B-."""
    known: NDArray[np.bool_] | None = None
    """If some tags are unknown, which tokens have one. Only those are events."""
    n_random_picks: int = 0
    """How many of the examples `suggest` picked at random."""

    def keys(self, extractor: FeatureExtractor, **options: bool) -> FeatureKeys:
        """Those of each event. Options are `extract_keys`'s."""
        extracted = extractor.extract(self.table, self.history(), **options)
        return extracted if self.known is None else extracted.of_events(self.known)

    def event_bounds(self) -> NDArray[np.int64]:
        """The first event of each example, then the number of events."""
        if not self.is_tagged:
            return np.arange(len(self.weights) + 1)
        return self.table.starts if self.known is None else running_total(self.known)[self.table.starts]

    def by_token(self, numbers: NDArray[np.int32]) -> NDArray[np.int32]:
        """A number for each event → one for each token, with −1 where its tag is unknown."""
        if self.known is None:
            return numbers
        spread = np.full(len(self.known), -1, np.int32)
        spread[self.known] = numbers
        return spread

    def targets(self, known: Sequence[Label]) -> NDArray[Any]:
        """Each event's label number, −1 if unknown; for multi-label data, events × labels of truth values."""
        numbers = label_numbers(known, self.labels)[self.label_ids]
        if self.label_bounds is None:
            return numbers
        targets = np.zeros((len(self.weights), len(known) + 1), np.bool_)
        targets[np.repeat(np.arange(len(targets)), np.diff(self.label_bounds)), numbers] = True
        return targets[:, :-1]

    def history(self) -> Keys:
        if not self.is_tagged:
            return NO_LABELS
        return label_hashes((*self.labels, UNKNOWN))[self.by_token(self.label_ids)]

    def tags(self) -> list[str]:
        names = [*map(str, self.labels), UNKNOWN]
        return [names[number] for number in self.by_token(self.label_ids).tolist()] if self.is_tagged else []


def make_batches(extractor: FeatureExtractor, examples: Examples, n_scores: int = 0) -> Iterator[Batch]:
    """Examples of weight 0 are left out, so that they add no predicate and no label.

    `n_scores` is how many numbers the caller will hold for each example.
    """
    check_examples(extractor, examples)
    assert examples.labels is not None
    multi_label = extractor.layout.task == "classify" and any(map(is_label_list, examples.labels))
    examples = examples.without_weightless()
    for batch in extractor.tables.batches(examples, n_scores=n_scores):
        if len(batch):
            yield _batch(extractor, batch, multi_label)


def check_examples(extractor: FeatureExtractor, examples: Examples) -> None:
    labels = examples.labels if examples.labels is not None else ()
    if len(labels) != len(examples):
        raise TextmaxentError(f"There are {len(examples):,} examples but {len(labels):,} labels.")
    if examples.weights is not None:
        weights = np.asarray(examples.weights)
        if weights.shape != (len(examples),) or weights.dtype.kind not in "iufb":
            raise TextmaxentError(f"The weights should be {len(examples):,} numbers, one for each example.")
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise TextmaxentError("Example weights should be finite, and 0 or more.")
    if extractor.layout.task == "classify":
        if len(set(map(is_label_list, labels))) > 1:
            raise TextmaxentError(
                "Some labels are lists and some are not. For multi-label data, make all lists."
            )
        return
    for number, (sentence, tags) in enumerate(
        zip(examples.inputs[extractor.layout.texts[0]], labels, strict=True)
    ):
        if isinstance(sentence, str) or not is_label_list(tags):
            raise TextmaxentError(
                f"Sentence {number + 1} should be a list of tokens with a list of tags, but is "
                f"{sentence!r:.60} with {tags!r:.40}."
            )
        tokens = extractor.tables.tokens(sentence)
        if len(tokens) != len(tags):
            raise TextmaxentError(
                f"Sentence {number + 1} (index {number}), {' '.join(map(str, tokens[:8]))!r:.80}, has "
                f"{len(tokens)} tokens but {len(tags)} tags."
            )


def _batch(extractor: FeatureExtractor, examples: Examples, multi_label: bool) -> Batch:
    assert examples.labels is not None
    table = extractor.tables.table(examples)
    is_tagged = extractor.layout.task == "tag"
    flat = list(chain.from_iterable(examples.labels)) if is_tagged or multi_label else examples.labels
    continues = continues_a_span(examples)
    if continues.any():  # A tagger sees one sentence at a time, so it learns each part as a span.
        flat = list(flat)
        for first in table.starts[:-1][continues].tolist():
            flat[first] = f"B{flat[first][1:]}"
    known = np.array([tag is not None for tag in flat]) if is_tagged and None in flat else None
    flat = flat if known is None else list(compress(flat, known))
    try:
        numbers = dict(zip(dict.fromkeys(flat), count()))
    except TypeError:
        raise TextmaxentError("A label should be text or a number, not a list or a mapping.") from None
    weights = np.ones(len(examples)) if examples.weights is None else np.asarray(examples.weights, np.float64)
    weights = np.repeat(weights, np.diff(table.starts)) if is_tagged else weights
    return Batch(
        table,
        tuple(map(plain_label, numbers)),
        np.fromiter(map(numbers.__getitem__, flat), np.int32, len(flat)),
        running_total(list(map(len, examples.labels))) if multi_label else None,
        weights if known is None else weights[known],
        is_tagged,
        _text_hashes(examples, extractor.layout.texts),
        examples.texts is not None,
        continues,
        known,
        sum(mark == AT_RANDOM for mark in examples.picked_by or ()),
    )


def _text_hashes(examples: Examples, columns: Sequence[str]) -> Keys:
    """An example that has only fields counts as one text."""
    if examples.texts or not columns:
        return hash_strings(examples.texts or copy_keys(examples)).reshape(-1, 1)
    return np.column_stack([hash_strings(list(map(copy_key, examples.inputs[name]))) for name in columns])


def continues_a_span(examples: Examples) -> NDArray[np.bool_]:
    """Whether each example is a sentence that was cut from its text in the middle of a span."""
    if examples.texts is None or examples.labels is None:
        return np.zeros(len(examples), np.bool_)
    return np.array([str(tags[0]).startswith("I-") for tags in examples.labels], np.bool_)


def gold_sentences(batches: Sequence[Batch]) -> tuple[list[list[str]], set[int]]:
    """Each sentence's tags, and the numbers of those whose first span began in the one before."""
    sentences = []
    for batch in batches:
        tags = batch.tags()
        sentences += [tags[start:end] for start, end in pairwise(batch.table.starts.tolist())]
    return sentences, set(np.flatnonzero(np.concatenate([batch.continues for batch in batches])).tolist())


def grouping_keys(examples: Examples) -> list[str]:
    """Equal for examples that must be held out together: copies, and the sentences that a span joins."""
    keys = list(copy_keys(examples))
    for row in np.flatnonzero(continues_a_span(examples)[1:]).tolist():
        keys[row + 1] = keys[row]
    return keys


def assign_folds(examples: Examples, n_folds: int) -> NDArray[np.int64]:
    """A fold for each example: seeded, and spreading each single label evenly.

    Copies of a text stay together, as do its sentences: apart, one would give the other away.
    """
    seen: dict[str, int] = {}
    keys = grouping_keys(examples)
    if examples.texts is not None and len(set(examples.texts)) >= _FEWEST_TEXTS_A_FOLD * n_folds:
        keys = list(examples.texts)
    originals = [seen.setdefault(key, row) for row, key in enumerate(keys)]
    firsts = list(seen.values())
    labels = [(examples.labels or ())[row] for row in firsts]
    # NumPy promises that this older generator's stream never changes.
    order = np.random.RandomState(0).permutation(len(labels))
    if not any(map(is_label_list, labels)):
        order = order[np.argsort(np.array([str(labels[at]) for at in order], object), kind="stable")]
    if examples.picked_by is not None:  # Each fold gets its share of the rows that are judged.
        order = order[np.argsort(judged_rows(examples)[firsts][order], kind="stable")]
    folds = np.empty(len(labels), np.int64)
    folds[order] = np.arange(len(labels)) % n_folds
    return folds[np.searchsorted(firsts, originals)]


def judged_rows(examples: Examples) -> NDArray[np.bool_]:
    """The examples that scores and calibration should rest on: all, unless `suggest` picked some.

    A model's own picks are its hardest texts, so a score on them is far below that on new data. The random
    picks are judged instead. While those are few, so are the rows that `suggest` did not pick.
    """
    if examples.picked_by is None:
        return np.ones(len(examples), np.bool_)
    is_random, is_chosen = (np.array(examples.picked_by, object) == mark for mark in (AT_RANDOM, BY_MODEL))
    n_unmarked = len(examples) - is_random.sum() - is_chosen.sum()
    has_enough = is_random.sum() >= np.clip(_RANDOM_SHARE_OF_UNMARKED * n_unmarked, *_ENOUGH_RANDOM)
    is_judged = is_random if has_enough else ~is_chosen
    if is_judged.sum() < _FEWEST_HELD_OUT:
        return np.ones(len(examples), np.bool_)
    originals = np.array(first_copies(examples))
    return np.isin(originals, originals[is_judged])


def held_out_part(examples: Examples, n_folds: int) -> NDArray[np.bool_]:
    """About one fold's worth of the judged rows, without those of any label that the other examples lack."""
    aside = judged_rows(examples)
    if (n_parts := round(n_folds * aside.sum() / max(len(aside), 1))) > 1:
        aside &= assign_folds(examples, n_parts) == 1
    labels = examples.labels or ()
    if any(map(is_label_list, labels)):
        return aside
    taught = {str(label) for label, is_aside in zip(labels, aside, strict=True) if not is_aside}
    return aside & np.array([str(label) in taught for label in labels], np.bool_)


def needs_held_out(extractor: FeatureExtractor, settings: Training, labels: Sequence[object]) -> bool:
    """Whether training with no dev data holds out a part of the examples that have these labels."""
    multi_label = extractor.plan.task == "classify" and any(map(is_label_list, labels))
    choice = _needed_choice(settings)
    if not (settings.calibrate or multi_label or choice or settings.recall_bias == "auto"):
        return False
    if len(labels) < FEWEST_TO_SPLIT and choice:
        raise TextmaxentError(
            f"Choosing {choice} needs dev data or at least {FEWEST_TO_SPLIT} examples, and there are "
            f"{len(labels)}."
        )
    return len(labels) >= FEWEST_TO_SPLIT


def set_aside(
    extractor: FeatureExtractor, settings: Training, examples: Examples
) -> tuple[Examples, Examples | None]:
    """What to train on first and, if the settings need it, what to hold out."""
    check_examples(extractor, examples)
    examples = examples.without_weightless()
    labels = examples.labels or []
    if not needs_held_out(extractor, settings, labels):
        return examples, None
    aside = held_out_part(examples, max(5, len(labels) // _MOST_HELD_OUT))
    if is_enough_held_out(int(aside.sum()), settings):
        return examples.parted(~aside)
    return examples, None


def is_enough_held_out(count: int, settings: Training) -> bool:
    if count < _FEWEST_HELD_OUT and (choice := _needed_choice(settings)):
        raise TextmaxentError(f"Choosing {choice} needs dev data, or more different examples of each label.")
    return count >= _FEWEST_HELD_OUT


def _needed_choice(settings: Training) -> str | None:
    """What was asked for that has no default to fall back on, should there be too little to hold out."""
    if settings.variance == "auto":
        return "the variance"
    return None if settings.min_precision is None else "the threshold for min_precision"


def training_labels(found: Iterable[Label], multi_label: bool) -> tuple[Label, ...]:
    labels = sorted_labels(found)
    if not labels:
        raise TextmaxentError(
            "There is nothing to train on: no example has both a label and a weight above 0."
        )
    if len(labels) < 2 and not multi_label:
        raise TextmaxentError(f"Every example has the label {listing(labels)}. Training needs at least two.")
    return labels


def count_transitions(batches: Iterable[Batch], labels: Sequence[Label]) -> NDArray[np.int64]:
    """For chunk tags, how often each follows each, laid out as `valid_transitions` is."""
    edge = len(labels) if scheme_of(labels) else 0
    counts = np.zeros((edge + 1, edge + 1), np.int64)
    for batch in batches if edge else ():
        path = np.insert(batch.by_token(batch.targets(labels)), batch.table.starts, edge)
        np.add.at(counts, (path[:-1], path[1:]), (path[:-1] >= 0) & (path[1:] >= 0))
    return counts


def choose_scheme(labels: Sequence[Label], transitions: NDArray[np.int64]) -> Scheme | None:
    scheme = scheme_of(labels)
    if scheme is None:
        return None
    valid = valid_transitions(labels, scheme)
    openings = transitions[:, :-1][:, valid[-1, :-1] & (np.array(labels) != "O")].sum()
    return scheme if transitions[~valid].sum() <= _MOST_ILL_FORMED * openings else None
