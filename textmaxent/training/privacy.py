"""Keeping single training texts out of a saved model.

A word, a value or a predicate is private if only one training text holds it. Unless `keep_rare` is set:

1. A private predicate is saved without its name. Its key, which is a hash, is enough to score it.
2. A guess can be checked against a hash, and a number takes few guesses. So a private word or value that has
   a digit or an @ is hidden: in training, no predicate that spells any part of it fires there.
3. All pairs of a model's named words can be tried too, and pairs chain into sentences. So a private
   predicate that joins several words is dropped.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import ranges
from textmaxent.base.jit import kernel
from textmaxent.base.keys import Index, Keys, hash_strings, total_by_key
from textmaxent.base.sparse import BinaryMatrix
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.rules import Plan
from textmaxent.features.table import Level, TokenTable
from textmaxent.model.model import Model
from textmaxent.templates.template import Training
from textmaxent.training.batches import Batch

_IDENTIFYING = re.compile(r"[\d@]")
# A duplicated row is still one text. But a text in this many rows is a stock phrase, such as "error 404".
_ROWS_OF_A_STOCK_PHRASE = 4
# In a toy corpus, such as "dog bites man" against "man bites dog", single pairs are all there is to learn.
_MIN_EXAMPLES_TO_DROP_PAIRS = 50


class Holders(NamedTuple):
    """For each key, enough about the texts that hold it to tell whether there are several.

    Only the lowest and the highest of the texts' hashes are kept: they differ if there are two texts.
    """

    keys: Keys
    """Sorted and distinct."""
    lowest: Keys
    highest: Keys
    n_rows: NDArray[np.int64]
    """How many examples hold the key. Sentences that were cut from longer texts are not counted."""

    @staticmethod
    def none(keys: Keys) -> "Holders":
        """Return the record for keys that no text holds yet."""
        size = len(keys)
        return Holders(keys, ~np.zeros(size, np.uint64), np.zeros(size, np.uint64), np.zeros(size, np.int64))

    @staticmethod
    def total(parts: Iterable["Holders"]) -> "Holders":
        """Combine the records of several parts of a corpus."""
        return total_by_key(Holders.none(np.empty(0, np.uint64)), parts, (np.minimum, np.maximum, np.add))

    def plus(self, other: "Holders") -> "Holders":
        return Holders.total([self, other])

    @property
    def is_private(self) -> NDArray[np.bool_]:
        return (self.lowest >= self.highest) & (self.n_rows < _ROWS_OF_A_STOCK_PHRASE)

    @property
    def public_keys(self) -> Keys:
        return self.keys[~self.is_private]


def min_ngram_count(settings: Training, n_examples: int) -> int:
    """Return how often a predicate that joins several words must occur. Above 1, private ones are dropped."""
    return 1 if settings.keep_rare or n_examples < _MIN_EXAMPLES_TO_DROP_PAIRS else 2


def is_private_ngram(extractor: FeatureExtractor, is_private: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return which of the extractor's predicates are private and join several words."""
    return is_private & extractor.plan.joins_words(extractor.vocabulary.keys)


def predicate_holders(extractor: FeatureExtractor, parts: Iterable[tuple[Batch, BinaryMatrix]]) -> Holders:
    """Find the holders of the extractor's predicates, given each batch with its rows of the matrix.

    If an example has several texts, a predicate is held by the one that its rule reads.
    """
    plan, holders = extractor.plan, Holders.none(extractor.vocabulary.keys)
    columns = np.array([rule.source for rule in plan.rules])[plan.rule_numbers(holders.keys)]
    for batch, matrix in parts:
        bounds = matrix.indptr[batch.event_bounds()]
        _add_holders(
            matrix.indices, bounds, batch.text_hashes, columns, _rows_per_example(batch), *holders[1:]
        )
    return holders


def value_holders(plan: Plan, batch: Batch) -> Holders:
    """Find the holders of the batch's words, and of the values in its fields and token columns."""

    def find_holders(
        hashes: Keys, occurrences: NDArray[np.integer] | slice, bounds: NDArray[np.int64], texts: Keys
    ) -> Holders:
        """Row i holds the values `hashes[occurrences][bounds[i] : bounds[i + 1]]`."""
        keys, places = np.unique(hashes, return_inverse=True)
        holders, columns = Holders.none(keys), np.zeros(len(keys), np.int64)
        ids = places.astype(np.int32)[occurrences]
        _add_holders(ids, bounds, texts, columns, _rows_per_example(batch), *holders[1:])
        return holders

    table, each_text = batch.table, batch.text_hashes.reshape(-1, 1)
    parts = [find_holders(table.word_hashes, table.word_ids, table.starts, each_text)]
    for level, slots in _given_columns(plan, table):
        bounds, texts = (slots, batch.text_hashes) if level == Level.ROW else (slots[table.starts], each_text)
        hashes = table.values.hashes[slots[0] : slots[-1]]
        parts.append(find_holders(hashes, slice(None), bounds - slots[0], texts))
    return Holders.total(parts)


def protect_corpus(
    plan: Plan, settings: Training, *groups: Sequence[Batch], already_public: Iterable[str] = ()
) -> list[list[Batch]]:
    """Mark the private values in each group of batches. The groups together count as one corpus."""
    if settings.keep_rare:
        return list(map(list, groups))
    holders = Holders.total(value_holders(plan, batch) for group in groups for batch in group)
    public = Index.of(np.union1d(holders.public_keys, hash_strings(list(already_public))))
    return [[protect_batch(plan, batch, public) for batch in group] for group in groups]


def protect_batch(plan: Plan, batch: Batch, public: Index) -> Batch:
    """Mark the batch's private values, and hide the identifying ones. `public` has all others' hashes."""
    table = batch.table
    given = (np.arange(slots[0], slots[-1]) for _, slots in _given_columns(plan, table))
    values = np.concatenate([np.arange(table.n_words), *given])
    private = values[public.find(table.values.hashes[values]) < 0]
    spellings = table.values.pick(private)
    identifying = [at for at, spelling in enumerate(spellings) if _IDENTIFYING.search(spelling)]
    # "MP3" is no secret if other texts have "mp3".
    lowered = hash_strings([spellings[at].lower() for at in identifying])
    secrets = private[identifying][public.find(lowered) < 0]
    # A secret word's prefixes, suffixes and the like are hidden with it.
    words, hidden = secrets[secrets < table.n_words], [secrets]
    for column, attribute in enumerate(plan.attributes):
        if attribute.kind.quotes and attribute.level == Level.WORD:
            starts, ends = (table.slots[table.base[column] + words + step] for step in (0, 1))
            hidden.append(ranges(starts, ends - starts))
    return replace(batch, table=replace(table, private=private, hidden=np.concatenate(hidden)))


def public_values(model: Model) -> list[str]:
    """Return the whole words and values that the model's file spells out."""
    is_whole = np.array([rule.quotes_one_whole_value for rule in model.plan.rules])
    chosen = is_whole[model.plan.rule_numbers(model.extractor.vocabulary.keys)]
    return np.array(model.names(), object)[chosen & ~model.is_private].tolist()


def _rows_per_example(batch: Batch) -> int:
    """A description of a label counts as a stock phrase. A sentence that was cut from a text is no row."""
    return _ROWS_OF_A_STOCK_PHRASE if batch.is_public else int(not batch.is_cut)


def _given_columns(plan: Plan, table: TokenTable) -> Iterator[tuple[Level, NDArray[np.int64]]]:
    """Yield the level and the slots' bounds of each attribute that spells a field or a token column."""
    for column, attribute in enumerate(plan.attributes):
        kind = attribute.kind
        if kind.quotes and kind.values and kind.level != Level.WORD:
            n_slots = table.n_examples if kind.level == Level.ROW else len(table.word_ids)
            yield kind.level, table.slots[table.base[column] : table.base[column] + n_slots + 1]


@kernel()
def _add_holders(
    ids: NDArray[np.int32],
    bounds: NDArray[np.int64],
    texts: Keys,
    columns: NDArray[np.int64],
    rows_each: int,
    lowest: Keys,
    highest: Keys,
    n_rows: NDArray[np.int64],
) -> None:
    """Record that row i has the keys `ids[bounds[i] : bounds[i + 1]]`, key k in `texts[i, columns[k]]`."""
    last_row = np.full(len(n_rows), -1, np.int32)
    for row in range(len(texts)):
        for key in ids[bounds[row] : bounds[row + 1]]:
            if last_row[key] != row:
                last_row[key], text = row, texts[row, columns[key]]
                lowest[key], highest[key] = min(lowest[key], text), max(highest[key], text)
                n_rows[key] += rows_each
