"""Keeping single training texts out of a saved model.

A word, a value or a predicate is private if only one training text holds it. Unless `keep_rare` is set:

1. A private predicate is saved without its name. Its key, which is a hash, is enough to score it.
2. A guess can be checked against a hash, and a number takes few guesses. So a private word or value with a
   digit or an @ is hidden: no predicate that spells any of it fires there in training.
3. All pairs of a model's named words can be tried too, and pairs chain into sentences. So a private
   predicate that joins several words is dropped.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.base.keys import Index, Keys, hash_strings, ranges, total_by_key
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.rules import Plan
from textmaxent.features.table import Level, TokenTable
from textmaxent.model.model import Model
from textmaxent.solvers.problem import BinaryMatrix
from textmaxent.templates.schema import Training
from textmaxent.training.batches import Batch

_Numbers = NDArray[np.int64]

_IDENTIFYING = re.compile(r"[\d@]")
# A duplicated row is still one text. One that recurs this often is a stock phrase, such as "error 404".
_ROWS_OF_A_STOCK_PHRASE = 4
# In a toy corpus, such as "dog bites man" against "man bites dog", single pairs are all there is to learn.
_FEWEST_EXAMPLES_TO_DROP_PAIRS = 50


class Holders(NamedTuple):
    """For sorted, distinct keys, enough about the texts that hold each to tell whether they are several."""

    keys: Keys
    lowest: Keys
    highest: Keys
    """The least and the greatest hash among those texts."""
    rows: _Numbers
    """How many examples hold it, not counting sentences that were cut from longer texts."""

    @staticmethod
    def none(keys: Keys) -> "Holders":
        size = len(keys)
        return Holders(keys, ~np.zeros(size, np.uint64), np.zeros(size, np.uint64), np.zeros(size, np.int64))

    @staticmethod
    def total(parts: Iterable["Holders"]) -> "Holders":
        return total_by_key(Holders.none(np.empty(0, np.uint64)), parts, (np.minimum, np.maximum, np.add))

    def plus(self, other: "Holders") -> "Holders":
        return Holders.total([self, other])

    @property
    def is_private(self) -> NDArray[np.bool_]:
        return (self.lowest >= self.highest) & (self.rows < _ROWS_OF_A_STOCK_PHRASE)

    @property
    def public_keys(self) -> Keys:
        return self.keys[~self.is_private]


def min_pair_count(settings: Training, n_examples: int) -> int:
    """How often a predicate that joins several words must occur. Above 1, it must be in several texts too."""
    return 1 if settings.keep_rare or n_examples < _FEWEST_EXAMPLES_TO_DROP_PAIRS else 2


def predicate_holders(extractor: FeatureExtractor, parts: Iterable[tuple[Batch, BinaryMatrix]]) -> Holders:
    """From each batch with its rows of the matrix. A predicate is held by the text that its rule reads."""
    plan, holders = extractor.plan, Holders.none(extractor.vocabulary.keys)
    columns = np.array([rule.source for rule in plan.rules])[plan.rule_numbers(holders.keys)]
    for batch, matrix in parts:
        bounds = matrix.indptr[batch.event_bounds()]
        _add_holders(matrix.indices, bounds, batch.texts, columns, not batch.is_cut, *holders[1:])
    return holders


def value_holders(plan: Plan, batch: Batch) -> Holders:
    """The holders of the batch's words, and of the values that its fields and token columns have."""
    table = batch.table
    texts, parts = batch.texts.reshape(-1, 1), []

    def add(hashes: Keys, numbers: Any, bounds: _Numbers, holding: Keys) -> None:
        keys, places = np.unique(hashes, return_inverse=True)
        found, columns = Holders.none(keys), np.zeros(len(keys), np.int64)
        _add_holders(places.astype(np.int32)[numbers], bounds, holding, columns, not batch.is_cut, *found[1:])
        parts.append(found)

    add(table.word_hashes, table.word_ids, table.starts, texts)
    for level, slots in _given_slots(plan, table):
        bounds, holding = (slots, batch.texts) if level == Level.ROW else (slots[table.starts], texts)
        add(table.values.hashes[slots[0] : slots[-1]], slice(None), bounds - slots[0], holding)
    return Holders.total(parts)


def protected(plan: Plan, batch: Batch, public: Index) -> Batch:
    """The batch with its private and hidden values marked. `public` has the hashes of all other values."""
    table = batch.table
    given = (np.arange(slots[0], slots[-1]) for _, slots in _given_slots(plan, table))
    numbers = np.concatenate([np.arange(table.n_words), *given])
    private = numbers[public.find(table.values.hashes[numbers]) < 0]
    spellings = table.values.pick(private)
    identifying = [at for at, spelling in enumerate(spellings) if _IDENTIFYING.search(spelling)]
    lowered = hash_strings([spellings[at].lower() for at in identifying])
    secrets = private[identifying][public.find(lowered) < 0]
    words = secrets[secrets < table.n_words]
    hidden = [secrets]
    for column, attribute in enumerate(plan.attributes):
        if attribute.kind.quotes and attribute.kind.level == Level.WORD:
            starts, ends = (table.slots[table.base[column] + words + step] for step in (0, 1))
            hidden.append(ranges(starts, ends - starts))
    return replace(batch, table=replace(table, private=private, hidden=np.concatenate(hidden)))


def all_protected(
    plan: Plan, settings: Training, *groups: Sequence[Batch], known: Iterable[str] = ()
) -> list[list[Batch]]:
    """Each group of batches, protected as parts of one corpus. The `known` values are public already."""
    if settings.keep_rare:
        return list(map(list, groups))
    holders = Holders.total(value_holders(plan, batch) for group in groups for batch in group)
    public = Index.of(np.union1d(holders.public_keys, hash_strings(list(known))))
    return [[protected(plan, batch, public) for batch in group] for group in groups]


def public_values(model: Model) -> list[str]:
    """The whole words and values that the model's file names."""
    is_whole = np.array([rule.quotes_one_whole_value for rule in model.plan.rules])
    chosen = is_whole[model.plan.rule_numbers(model.extractor.vocabulary.keys)]
    return np.array(model.names(), object)[chosen & ~model.is_private].tolist()


def _given_slots(plan: Plan, table: TokenTable) -> Iterable[tuple[Level, _Numbers]]:
    """For each column that spells something other than the words: its level, and the bounds of its slots."""
    for column, attribute in enumerate(plan.attributes):
        kind = attribute.kind
        if kind.quotes and kind.values and kind.level != Level.WORD:
            n_slots = table.n_examples if kind.level == Level.ROW else len(table.word_ids)
            yield kind.level, table.slots[table.base[column] : table.base[column] + n_slots + 1]


@kernel()
def _add_holders(
    places: NDArray[np.int32],
    bounds: _Numbers,
    texts: Keys,
    columns: _Numbers,
    counts_rows: bool,
    lowest: Keys,
    highest: Keys,
    rows: _Numbers,
) -> None:
    """Row i has the keys at `places[bounds[i] : bounds[i + 1]]`. Key k is held by `texts[i, columns[k]]`."""
    last_row = np.full(len(rows), -1, np.int32)
    for row in range(len(texts)):
        for place in places[bounds[row] : bounds[row + 1]]:
            if last_row[place] != row:
                last_row[place], text = row, texts[row, columns[place]]
                lowest[place], highest[place] = min(lowest[place], text), max(highest[place], text)
                rows[place] += counts_rows
