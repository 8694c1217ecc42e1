"""Batches of examples, from a reader to the partitions: checked, sampled and shared out."""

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
from textmaxent.templates.schema import Training
from textmaxent.training.batches import (
    FEWEST_TO_SPLIT,
    check_examples,
    grouping_keys,
    held_out_part,
    is_enough_held_out,
    judged_rows,
)

MOST_HELD_OUT = 10_000
MOST_HELD_OUT_CHARACTERS = 8_000_000
# A given token is an object of its own and has a score for each label, so it weighs far more than its text.
_CHARACTERS_A_GIVEN_TOKEN = 40


def sizes_of(examples: Examples) -> list[int]:
    """Roughly, in characters."""
    return [
        sum(
            len(cell) * (1 if isinstance(cell, str) else _CHARACTERS_A_GIVEN_TOKEN)
            for cell in row
            if isinstance(cell, Sized)
        )
        for row in zip(*examples.inputs.values(), strict=True)
    ]


class Sample:
    """A seeded random sample of a stream of unknown length. When it is full, it lets about half go."""

    def __init__(
        self, most: float = MOST_HELD_OUT, most_characters: float = MOST_HELD_OUT_CHARACTERS
    ) -> None:
        self._most, self._most_characters = most, most_characters
        # NumPy promises that this older generator's stream never changes.
        self._random = np.random.RandomState(0)
        self.share = 1.0
        self._characters = 0
        self._kept: list[Examples] = []
        self.offered = 0

    @property
    def examples(self) -> Examples:
        return Examples.join(self._kept)

    def offer(self, examples: Examples) -> list[Examples]:
        """Returns what it does not keep, and what it no longer keeps."""
        self.offered += len(examples)
        taken, left = examples.parted(self._chosen(examples, self.share))
        self._kept.append(taken)
        self._characters += sum(sizes_of(taken))
        released = [left]
        while (size := sum(map(len, self._kept))) > self._most or (
            self._characters > self._most_characters and size > FEWEST_TO_SPLIT
        ):
            kept, self.share = self.examples, self.share / 2
            taken, left = kept.parted(self._chosen(kept, 0.5))
            self._kept, self._characters = [taken], sum(sizes_of(taken))
            released.append(left)
        return released

    def _chosen(self, examples: Examples, chance: float) -> NDArray[np.bool_]:
        """`chance` is what makes these examples a `share` of those that they came from."""
        return self._random.random_sample(len(examples)) < chance


def sample_of(batches: Iterable[Examples], sample: Sample) -> Examples:
    for examples in batches:
        sample.offer(examples)
    return sample.examples


def shared_out(batches: Iterable[Examples], n_partitions: int) -> Iterator[Examples]:
    """A batch for each partition in turn, of every `n_partitions`th example, as large as those given."""
    remaining = iter(batches)
    while group := list(islice(remaining, n_partitions)):
        examples = Examples.join(group)
        yield from (
            examples.take(range(number, len(examples), n_partitions)) for number in range(n_partitions)
        )


def opening(batches: Iterator[Examples], enough: int, enough_characters: float = math.inf) -> Examples:
    """The next few batches as one."""
    taken, count, characters = [], 0, 0
    for examples in batches:
        taken.append(examples)
        count, characters = count + len(examples), characters + sum(sizes_of(examples))
        if count >= enough or characters >= enough_characters:
            break
    return Examples.join(taken)


def checked(extractor: FeatureExtractor, batches: Iterable[Examples]) -> Iterator[Examples]:
    """Without the examples of weight 0."""
    seen = 0
    for examples in batches:
        try:
            check_examples(extractor, examples)
        except TextmaxentError as error:
            raise TextmaxentError(f"After the first {seen:,} examples: {error}" if seen else error) from None
        seen += len(examples)
        yield examples.without_weightless()


_FOLDS = 5


class HeldOutSample(Sample):
    """A text's hash decides, so its copies go the same way in every batch and on every worker."""

    def sift(self, batches: Iterable[Examples]) -> Iterator[Examples]:
        """The examples to train on. A corpus of moderate size is split exactly as it is in memory."""
        remaining = iter(batches)
        first = opening(remaining, _FOLDS * MOST_HELD_OUT, 3 * MOST_HELD_OUT_CHARACTERS)
        if following := list(islice(remaining, 1)):
            yield from self.sift_part(chain([first], following, remaining))
        else:
            offered, rest = first.parted(held_out_part(first, _FOLDS))
            yield Examples.join([rest, *self.offer(offered)])

    def sift_part(self, batches: Iterable[Examples]) -> Iterator[Examples]:
        """The same, for examples whose copies may be elsewhere."""
        self.share = 1 / _FOLDS
        return (Examples.join(self.offer(examples)) for examples in batches)

    def _chosen(self, examples: Examples, chance: float) -> NDArray[np.bool_]:
        return (hash_strings(grouping_keys(examples)) >> np.uint64(11)) < self.share * 2**53


def settled(
    parts: Sequence[HeldOutSample], taught: Iterable[Label], settings: Training
) -> tuple[Examples, Examples]:
    """What stays held out of all that was set aside, and what is to be trained on after all."""
    whole = HeldOutSample()
    whole.share = min(part.share for part in parts)
    released = whole.offer(Examples.join(part.examples for part in parts))
    held, known = whole.examples, set(taught)
    is_fair = [is_label_list(label) or plain_label(label) in known for label in held.labels or ()]
    held, untaught = held.parted(judged_rows(held) & np.array(is_fair, np.bool_))
    if is_enough_held_out(len(held), settings):
        return held, Examples.join([*released, untaught])
    return Examples({}), Examples.join([*released, untaught, held])
