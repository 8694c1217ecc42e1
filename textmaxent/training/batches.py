"""Labelled examples → tokenised batches. Each batch stands alone, so it can be put on disk or on a worker."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, count, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats, running_total
from textmaxent.base.copies import copy_key, copy_keys
from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import AT_RANDOM, Examples
from textmaxent.base.keys import Keys, hash_strings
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

Targets = NDArray[Any]
"""Each event's label number. For multi-label data, events × labels: whether the event has the label."""

# If more than this share of the spans break a scheme's rules, the data follows another one, such as IOB1.
_MAX_ILL_FORMED_SHARE = 0.1


class Shares(dict[Label, float]):
    """A fractional label for a classifier: each label's share of one example.

    IIS is stated over the observed distribution p̃(x, y), so the example simply becomes one weighted event for
    each of these labels.
    """


@dataclass(frozen=True, eq=False)
class Batch:
    """Tokenised examples, with the label and the weight of each event."""

    table: TokenTable
    labels: tuple[Label, ...]
    """The distinct labels of this batch."""
    label_ids: NDArray[np.int32]
    """Each event's index into `labels`. For multi-label data, the indices of all events, end to end."""
    label_bounds: NDArray[np.int64] | None
    """For multi-label data, where each event's part of `label_ids` starts, and then where the last ends."""
    weights: Floats
    """Each event's weight."""
    is_tagged: bool
    """Whether the events are tokens, as they are for a tagger."""
    text_hashes: Keys
    """Examples × text columns. Copies of a text have the same hash."""
    is_cut: bool
    """Whether the examples are sentences cut from longer texts. `text_hashes` are then those texts'."""
    continues: NDArray[np.bool_]
    """For each example, whether its first span began in the sentence before. Here that span opens with B-."""
    known: NDArray[np.bool_] | None = None
    """If some tags are unknown, which tokens have a known one. Only those tokens are events."""
    n_random_picks: int = 0
    """How many of the examples `suggest` picked at random."""
    n_events_of: NDArray[np.int64] | None = None
    """If some labels are fractional: how many events each example has, one for each label with a share."""
    is_public: bool = False
    """Whether the texts are descriptions of the labels, which are nobody's private text."""

    @property
    def multi_label(self) -> bool:
        return self.label_bounds is not None

    def keys(self, extractor: FeatureExtractor, **options: bool) -> FeatureKeys:
        """Extract the keys of each event's predicates. The options go to `FeatureExtractor.extract`."""
        extracted = extractor.extract(self.table, self.history(), **options)
        if self.n_events_of is not None:
            return extracted.of_events(np.repeat(np.arange(self.table.n_examples), self.n_events_of))
        return extracted if self.known is None else extracted.of_events(self.known)

    def event_bounds(self) -> NDArray[np.int64]:
        """Return the first event of each example, and then the number of events."""
        if self.n_events_of is not None:
            return running_total(self.n_events_of)
        if not self.is_tagged:
            return np.arange(len(self.weights) + 1)
        return self.table.starts if self.known is None else running_total(self.known)[self.table.starts]

    def by_token(self, by_event: NDArray[np.int32]) -> NDArray[np.int32]:
        """Turn one number for each event into one for each token, with −1 where the tag is unknown."""
        if self.known is None:
            return by_event
        numbers = np.full(len(self.known), -1, np.int32)
        numbers[self.known] = by_event
        return numbers

    def targets(self, labels: Sequence[Label]) -> Targets:
        """Return the gold labels, numbered by `labels`. A label that is not among them gets the number −1."""
        numbers = label_numbers(labels, self.labels)[self.label_ids]
        if self.label_bounds is None:
            return numbers
        targets = np.zeros((len(self.weights), len(labels) + 1), np.bool_)  # The extra column takes the −1s.
        targets[np.repeat(np.arange(len(targets)), np.diff(self.label_bounds)), numbers] = True
        return targets[:, :-1]

    def history(self) -> Keys:
        """Return the hash of each token's gold tag, for the rules that read earlier tags."""
        if not self.is_tagged:
            return NO_LABELS
        return label_hashes((*self.labels, UNKNOWN))[self.by_token(self.label_ids)]

    def tags(self) -> list[str]:
        """Return each token's gold tag. A classifier's batch has none."""
        names = [*map(str, self.labels), UNKNOWN]
        return [names[number] for number in self.by_token(self.label_ids).tolist()] if self.is_tagged else []


def make_batches(extractor: FeatureExtractor, examples: Examples, n_scores: int = 0) -> Iterator[Batch]:
    """Check and tokenise the examples. Those of weight 0 are left out, and so add no predicate or label.

    `n_scores` is how many numbers the caller will hold for each example. More make the batches smaller.
    """
    check_examples(extractor, examples)
    multi_label = extractor.schema.task == "classify" and any(map(is_label_list, examples.labels or ()))
    examples = examples.without_weightless()
    for batch in extractor.table_maker.batches(examples, n_scores=n_scores):
        if len(batch):
            yield _make_batch(extractor, batch, multi_label)


def check_examples(extractor: FeatureExtractor, examples: Examples) -> None:
    """Raise an error unless the labels and weights match the examples and suit the task."""
    labels = examples.labels if examples.labels is not None else ()
    if len(labels) != len(examples):
        raise TextmaxentError(f"There are {len(examples):,} examples but {len(labels):,} labels.")
    if examples.weights is not None:
        weights = np.asarray(examples.weights)
        if weights.shape != (len(examples),) or weights.dtype.kind not in "iufb":
            raise TextmaxentError(f"The weights should be {len(examples):,} numbers, one for each example.")
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise TextmaxentError("Example weights should be finite, and 0 or more.")
    if extractor.schema.task == "classify":
        is_multi_label(map(is_label_list, labels))
        return
    sentences = examples.inputs[extractor.schema.texts[0]]
    for number, (sentence, tags) in enumerate(zip(sentences, labels, strict=True)):
        if isinstance(sentence, str) or not is_label_list(tags):
            raise TextmaxentError(
                f"Sentence {number + 1} should be a list of tokens with a list of tags, but is "
                f"{sentence!r:.60} with {tags!r:.40}."
            )
        tokens = extractor.table_maker.tokens(sentence)
        if len(tokens) != len(tags):
            raise TextmaxentError(
                f"Sentence {number + 1} (index {number}), {' '.join(map(str, tokens[:8]))!r:.80}, has "
                f"{len(tokens)} tokens but {len(tags)} tags."
            )


def is_multi_label(have_lists: Iterable[bool]) -> bool:
    """Return whether every part of the data has lists of labels. Raise an error if only some do."""
    kinds = set(have_lists)
    if len(kinds) > 1:
        raise TextmaxentError("Some labels are lists and some are not. For multi-label data, make all lists.")
    return True in kinds


def _make_batch(extractor: FeatureExtractor, examples: Examples, multi_label: bool) -> Batch:
    assert examples.labels is not None
    table = extractor.table_maker.table(examples)
    is_tagged = extractor.schema.task == "tag"
    labels = list(chain.from_iterable(examples.labels) if is_tagged or multi_label else examples.labels)
    weights = np.ones(len(examples)) if examples.weights is None else np.asarray(examples.weights, np.float64)
    continues, known, n_events_of = continues_a_span(examples), None, None
    if any(isinstance(label, Shares) for label in examples.labels):
        shares = [label if isinstance(label, Shares) else {label: 1.0} for label in labels]
        labels, n_events_of = list(chain.from_iterable(shares)), np.array(list(map(len, shares)))
        weights = np.repeat(weights, n_events_of) * [share for own in shares for share in own.values()]
    if is_tagged:
        # A tagger sees one sentence at a time, so it learns each part of a divided span as a whole span.
        for first in table.starts[:-1][continues].tolist():
            labels[first] = f"B{labels[first][1:]}"
        weights = np.repeat(weights, np.diff(table.starts))
        if None in labels:
            known = np.array([tag is not None for tag in labels])
            labels, weights = list(compress(labels, known)), weights[known]
    try:
        numbers = dict(zip(dict.fromkeys(labels), count()))
    except TypeError:
        raise TextmaxentError("A label should be text or a number, not a list or a mapping.") from None
    return Batch(
        table,
        labels=tuple(map(plain_label, numbers)),
        label_ids=np.fromiter(map(numbers.__getitem__, labels), np.int32, len(labels)),
        label_bounds=running_total(list(map(len, examples.labels))) if multi_label else None,
        weights=weights,
        is_tagged=is_tagged,
        text_hashes=_hash_texts(examples, extractor.schema.texts),
        is_cut=examples.text_digests is not None,
        continues=continues,
        known=known,
        n_random_picks=sum(mark == AT_RANDOM for mark in examples.picked_by or ()),
        n_events_of=n_events_of,
    )


def _hash_texts(examples: Examples, columns: Sequence[str]) -> Keys:
    """Return `Batch.text_hashes`. An example that has only fields counts as one text."""
    if examples.text_digests or not columns:
        return hash_strings(examples.text_digests or copy_keys(examples)).reshape(-1, 1)
    return np.column_stack([hash_strings(list(map(copy_key, examples.inputs[name]))) for name in columns])


def continues_a_span(examples: Examples) -> NDArray[np.bool_]:
    """Return whether each example is a sentence that was cut from its text in the middle of a span."""
    if examples.text_digests is None or examples.labels is None:
        return np.zeros(len(examples), np.bool_)
    return np.array([str(tags[0]).startswith("I-") for tags in examples.labels], np.bool_)


def gold_sentences(batches: Sequence[Batch]) -> tuple[list[list[str]], set[int]]:
    """Return each sentence's tags, and the indices of the sentences whose first span began earlier."""
    sentences = []
    for batch in batches:
        tags = batch.tags()
        sentences += [tags[start:end] for start, end in pairwise(batch.table.starts.tolist())]
    return sentences, set(np.flatnonzero(np.concatenate([batch.continues for batch in batches])).tolist())


def training_labels(found: Iterable[Label], multi_label: bool) -> tuple[Label, ...]:
    """Return the distinct labels in order. Raise an error if there are too few to train on."""
    labels = sorted_labels(found)
    if not labels:
        raise TextmaxentError(
            "There is nothing to train on: no example has both a label and a weight above 0."
        )
    if len(labels) < 2 and not multi_label:
        raise TextmaxentError(f"Every example has the label {listing(labels)}. Training needs at least two.")
    return labels


def count_transitions(batches: Iterable[Batch], labels: Sequence[Label]) -> NDArray[np.int64]:
    """Count how often each span tag follows each. The last row and column stand for a sentence's edge."""
    if not scheme_of(labels):
        return np.zeros((1, 1), np.int64)
    edge = len(labels)
    counts = np.zeros((edge + 1, edge + 1), np.int64)
    for batch in batches:
        path = np.insert(batch.by_token(batch.targets(labels)), batch.table.starts, edge)
        np.add.at(counts, (path[:-1], path[1:]), (path[:-1] >= 0) & (path[1:] >= 0))
    return counts


def choose_scheme(labels: Sequence[Label], transitions: NDArray[np.int64]) -> Scheme | None:
    """Return the span scheme that the tags suggest, unless the data often breaks its rules."""
    scheme = scheme_of(labels)
    if scheme is None:
        return None
    valid = valid_transitions(labels, scheme)
    n_spans = transitions[:, :-1][:, valid[-1, :-1] & (np.array(labels) != "O")].sum()
    return scheme if transitions[~valid].sum() <= _MAX_ILL_FORMED_SHARE * n_spans else None
