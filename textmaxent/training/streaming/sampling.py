"""Operations on a stream of batches of examples: checking it, sampling it, and holding out a part of it."""

import math
from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.keys import hash_strings
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.labels import Label, is_label_list, plain_label
from textmaxent.templates.template import Training
from textmaxent.training.batches import check_examples
from textmaxent.training.held_out import (
    HELD_OUT_FOLDS,
    MAX_HELD_OUT,
    MIN_EXAMPLES_TO_SPLIT,
    grouping_keys,
    held_out_part,
    is_enough_held_out,
    judged_rows,
)

MAX_HELD_OUT_CHARACTERS = 8_000_000
# A token in a list is an object of its own and has a score for each label, so it costs more than its text.
_CHARACTERS_PER_LISTED_TOKEN = 40


def check_stream(extractor: FeatureExtractor, batches: Iterable[Examples]) -> Iterator[Examples]:
    """Check each batch, and yield it without its examples of weight 0."""
    n_seen = 0
    for examples in batches:
        try:
            check_examples(extractor, examples)
        except TextmaxentError as error:
            place = f"After the first {n_seen:,} examples: " if n_seen else ""
            raise TextmaxentError(f"{place}{error}") from None
        n_seen += len(examples)
        yield examples.without_weightless()


def count_characters(examples: Examples) -> int:
    """Return the size of the examples, roughly, in characters."""
    return sum(
        len(cell) * (1 if isinstance(cell, str) else _CHARACTERS_PER_LISTED_TOKEN)
        for column in examples.inputs.values()
        for cell in column
        if isinstance(cell, Sized)
    )


def read_at_least(batches: Iterator[Examples], n_examples: int, n_characters: float = math.inf) -> Examples:
    """Take batches until there are so many examples or characters, or none is left, and join them."""
    taken = []
    for examples in batches:
        taken.append(examples)
        n_examples, n_characters = n_examples - len(examples), n_characters - count_characters(examples)
        if n_examples <= 0 or n_characters <= 0:
            break
    return Examples.join(taken)


def interleave(batches: Iterable[Examples], n_partitions: int) -> Iterator[Examples]:
    """Regroup the examples into a batch for each partition in turn, so that each gets every nth example."""
    remaining = iter(batches)
    while group := list(islice(remaining, n_partitions)):
        examples = Examples.join(group)
        for number in range(n_partitions):
            yield examples.take(range(number, len(examples), n_partitions))


class Sample:
    """A seeded random sample of a stream of unknown length. Whenever it is full, it releases about half."""

    def __init__(
        self, max_examples: float = MAX_HELD_OUT, max_characters: float = MAX_HELD_OUT_CHARACTERS
    ) -> None:
        self._max_examples, self._max_characters = max_examples, max_characters
        # NumPy promises that this older generator's stream never changes.
        self._random = np.random.RandomState(0)
        self._kept: list[Examples] = []
        self._n_characters = 0
        self.rate = 1.0
        self.n_offered = 0

    @property
    def examples(self) -> Examples:
        return Examples.join(self._kept)

    def offer(self, examples: Examples) -> list[Examples]:
        """Sample these examples. Return those that were not taken, and any earlier ones now released."""
        self.n_offered += len(examples)
        taken, left = examples.parted(self._choose(examples, self.rate))
        self._kept.append(taken)
        self._n_characters += count_characters(taken)
        released = [left]
        while self._is_overfull():
            kept, self.rate = self.examples, self.rate / 2
            taken, left = kept.parted(self._choose(kept, 0.5))
            self._kept, self._n_characters = [taken], count_characters(taken)
            released.append(left)
        return released

    def _is_overfull(self) -> bool:
        size = sum(map(len, self._kept))
        is_too_long = self._n_characters > self._max_characters and size > MIN_EXAMPLES_TO_SPLIT
        return size > self._max_examples or is_too_long

    def _choose(self, examples: Examples, chance: float) -> NDArray[np.bool_]:
        """Choose each example with this chance, which leaves it sampled from the stream at `self.rate`."""
        return self._random.random_sample(len(examples)) < chance


class HeldOutSample(Sample):
    """A sample chosen by each text's hash, so that copies go the same way in every batch and worker."""

    def hold_out_of_corpus(self, batches: Iterable[Examples]) -> Iterator[Examples]:
        """Yield the examples to train on. A corpus of moderate size is split exactly as it is in memory."""
        remaining = iter(batches)
        first = read_at_least(remaining, HELD_OUT_FOLDS * MAX_HELD_OUT, 3 * MAX_HELD_OUT_CHARACTERS)
        if following := list(islice(remaining, 1)):
            yield from self.hold_out_by_hash(chain([first], following, remaining))
        else:
            held, rest = first.parted(held_out_part(first, HELD_OUT_FOLDS))
            yield Examples.join([rest, *self.offer(held)])

    def hold_out_by_hash(self, batches: Iterable[Examples]) -> Iterator[Examples]:
        """Yield the examples to train on. These batches may be only a part of the corpus."""
        self.rate = 1 / HELD_OUT_FOLDS
        return (Examples.join(self.offer(examples)) for examples in batches)

    def _choose(self, examples: Examples, chance: float) -> NDArray[np.bool_]:
        return (hash_strings(grouping_keys(examples)) >> np.uint64(11)) < self.rate * 2**53


def merge_held_out(
    samples: Sequence[HeldOutSample], trained_labels: Iterable[Label], settings: Training
) -> tuple[Examples, Examples]:
    """Merge the workers' samples. Return the examples that stay held out, and those to train on after all."""
    merged = HeldOutSample()
    merged.rate = min(sample.rate for sample in samples)
    released = merged.offer(Examples.join(sample.examples for sample in samples))
    held, trained = merged.examples, set(trained_labels)
    has_trained_label = [is_label_list(label) or plain_label(label) in trained for label in held.labels or ()]
    held, unsuitable = held.parted(judged_rows(held) & np.array(has_trained_label, np.bool_))
    if is_enough_held_out(len(held), settings):
        return held, Examples.join([*released, unsuitable])
    return Examples({}), Examples.join([*released, unsuitable, held])
