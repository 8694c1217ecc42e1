"""The examples that training adds to the labelled ones: descriptions, and texts with guessed labels.

They are only ever trained on. Whatever is held out, to calibrate or to score, has a real label.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from textmaxent.base.arrays import Floats
from textmaxent.base.copies import copy_keys
from textmaxent.base.errors import TextmaxentError, flag, warn
from textmaxent.base.examples import Examples
from textmaxent.base.progress import count_progress
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.labels import Label, is_label_list, label_numbers, sorted_labels
from textmaxent.training.batches import Shares
from textmaxent.training.few_labels.descriptions import Descriptions
from textmaxent.training.few_labels.guessing import Known, guess_labels, sharpened
from textmaxent.training.few_labels.vectors import example_vectors

# A label's name is worth adding as an example while the labels have at most this many on average.
_FEW_EXAMPLES = 20
# A pool is guessed in random parts of at most this size, so that time and memory grow only linearly.
_MAX_PART_SIZE = 15_000
# With MiniLM and 77 labels, each thousand texts take about 23 MB to train on.
_MAX_POOL_SIZE = 40_000
_MAX_LABELLED_IN_PART = 10_000
# A fractional label keeps only the shares from this size up, since each is one more event to train on.
_MIN_SHARE = 0.15


@dataclass(frozen=True)
class Extras:
    """What the user gave beside the labelled examples."""

    descriptions: Descriptions | None = None
    pool: Examples | None = None
    """Unlabelled texts."""
    taught: Examples | None = None
    """Texts with another model's answers as their labels."""
    uses_names: bool = True
    """Whether the labels may describe themselves, if there are no `descriptions`."""

    def __bool__(self) -> bool:
        return bool(self.descriptions or self.pool or self.taught)

    def for_data(self, extractor: FeatureExtractor, examples: Examples, dev: Examples | None) -> "Extras":
        """Check them against the labelled data, and add the labels' names where those are likely to help."""
        cells, schema = examples.labels or (), extractor.schema
        has_lists = any(map(is_label_list, cells))
        describes = schema.task == "classify" and schema.texts and not extractor.plan.comparing_entry
        if self.descriptions and not (describes and not schema.token_columns):
            raise TextmaxentError(
                f"{flag('labels')} describes whole texts, so it needs a classifier that reads each text by "
                "itself."
            )
        if self.pool is not None and (has_lists or schema.task == "tag"):
            raise TextmaxentError(
                f"{flag('unlabelled')} needs a classifier with one label for each text. To use unlabelled "
                "text for this task, train with an encoder, and then distil that model on the text."
            )
        descriptions = self.descriptions
        if descriptions:
            descriptions = descriptions.spelled_as(chain.from_iterable(cells) if has_lists else cells)
        elif (
            self.uses_names
            and (extractor.encoder or self.pool)
            and schema.inputs == schema.texts
            and describes
        ):
            labels = () if has_lists else sorted_labels(cells)
            is_few = len(labels) > 1 and len(cells) <= _FEW_EXAMPLES * len(labels)
            descriptions = Descriptions.of_names(labels) if is_few else None
        pool = self.pool and new_texts(self.pool, examples, dev)
        if pool is not None and not pool:
            warn(f"{flag('unlabelled')} has no effect: all its texts are blank or already have a label.")
        if pool and len(pool) > _MAX_POOL_SIZE:
            warn(
                f"Training uses a random {_MAX_POOL_SIZE:,} of the {len(pool):,} unlabelled texts, to bound "
                "memory."
            )
            pool = pool.take(np.random.RandomState(0).permutation(len(pool))[:_MAX_POOL_SIZE].tolist())
        return replace(self, descriptions=descriptions, pool=pool)

    def without_copies_of(self, *labelled: Examples | None) -> "Extras":
        """Keep each unlabelled text once, unless it also has a real label."""
        return replace(self, pool=self.pool and new_texts(self.pool, *labelled))

    def added_to(self, extractor: FeatureExtractor, labelled: Examples) -> tuple[Examples, Examples]:
        """Return the texts to train on, and the descriptions. Guesses rest only on `labelled`."""
        parts, described = [labelled], Examples({})
        if self.descriptions:
            multi_label = any(map(is_label_list, labelled.labels or ()))
            described = self.descriptions.examples(extractor.schema, multi_label=multi_label)
        if self.pool:
            parts += self._guessed(extractor, self.pool, labelled, described)
        if self.taught:
            parts.append(self.taught)
        if labelled.weights:  # The others' weights are for examples of weight 1.
            parts[0] = replace(
                labelled, weights=(np.array(labelled.weights) / np.mean(labelled.weights)).tolist()
            )
        if any(part.text_digests for part in parts):
            parts = [replace(part, text_digests=part.text_digests or copy_keys(part)) for part in parts]
        return Examples.join(parts) if parts[1:] else parts[0], described

    def _guessed(
        self, extractor: FeatureExtractor, pool: Examples, labelled: Examples, described: Examples
    ) -> list[Examples]:
        labels = sorted_labels([*(labelled.labels or ()), *(described.labels or ())])
        shares = self.descriptions.expected_shares(labels) if self.descriptions else None
        random = np.random.RandomState(0)
        labelled = labelled.take(random.permutation(len(labelled))[:_MAX_LABELLED_IN_PART].tolist())
        known = Examples.join([replace(labelled, weights=None), described])
        numbers, weights = (
            label_numbers(labels, known.labels or ()),
            np.array(known.weights or [1.0] * len(known)),
        )
        guessed = []
        with count_progress("guessing labels", len(pool)) as report:
            for rows in np.array_split(random.permutation(len(pool)), -(-len(pool) // _MAX_PART_SIZE)):
                part = pool.take(rows.tolist())
                vectors = example_vectors(extractor, Examples(Examples.join([known, part]).inputs))
                given = Known(vectors[: len(known)], numbers, weights, len(labelled), len(labels), shares)
                guessed.append(with_guesses(part, labels, guess_labels(given, vectors[len(known) :])))
                report(sum(map(len, guessed)))
        return guessed


def with_guesses(texts: Examples, labels: Sequence[Label], probabilities: Floats) -> Examples:
    """Give the texts fractional labels, and more weight to those whose best label is sure."""
    targets, weights = sharpened(probabilities)
    fractional = []
    for row in targets:
        kept = np.flatnonzero(row >= min(_MIN_SHARE, row.max()))[: round(1 / _MIN_SHARE)]
        fractional.append(
            Shares(zip(map(labels.__getitem__, kept), (row[kept] / row[kept].sum()).tolist(), strict=True))
        )
    return Examples(texts.inputs, fractional, weights.tolist())


def new_texts(pool: Examples, *labelled: Examples | None) -> Examples:
    """Return the first copy of each text that is not blank, and is in none of the `labelled` examples."""
    firsts: dict[str, int] = {}
    for row, key in enumerate(copy_keys(pool)):
        firsts.setdefault(key, row)
    taken = {key for examples in labelled if examples for key in copy_keys(examples)}
    return pool.take(row for key, row in firsts.items() if key.strip() and key not in taken)
