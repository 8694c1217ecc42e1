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
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.jit import kernel
from textmaxent.base.keys import Index, Keys, hash_strings, ranges, total_by_key
from textmaxent.features.rules import Plan
from textmaxent.features.table import Level, TokenTable
from textmaxent.model.model import Model
from textmaxent.templates.schema import Training
from textmaxent.training.batches import Batch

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
    rows: NDArray[np.int64]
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

    def add(self, places: NDArray[np.int32], bounds: NDArray[np.int64], batch: Batch) -> None:
        """Count a batch. Example i holds the keys at `places[bounds[i] : bounds[i + 1]]`."""
        _add_holders(places, bounds, batch.texts, not batch.is_cut, self.lowest, self.highest, self.rows)

    @property
    def is_private(self) -> NDArray[np.bool_]:
        return (self.lowest >= self.highest) & (self.rows < _ROWS_OF_A_STOCK_PHRASE)

    @property
    def public_keys(self) -> Keys:
        return self.keys[~self.is_private]


def min_pair_count(settings: Training, n_examples: int) -> int:
    """How often a predicate that joins several words must occur. Above 1, it must be in several texts too."""
    return 1 if settings.keep_rare or n_examples < _FEWEST_EXAMPLES_TO_DROP_PAIRS else 2


def value_holders(plan: Plan, batch: Batch) -> Holders:
    """The holders of the batch's words, and of the values that its fields and token columns have."""
    table = batch.table
    # Two spellings of one word, such as "it's" and "it’s", have two numbers but one hash.
    words, places = np.unique(table.word_hashes, return_inverse=True)
    parts = [Holders.none(words)]
    parts[0].add(places.astype(np.int32)[table.word_ids], _token_bounds(plan, table), batch)
    for numbers, bounds in _given_values(plan, table):
        values, places = np.unique(table.values.hashes[numbers], return_inverse=True)
        parts.append(Holders.none(values))
        parts[-1].add(places.astype(np.int32), bounds, batch)
    return Holders.total(parts)


def protected(plan: Plan, batch: Batch, public: Index) -> Batch:
    """The batch with its private and hidden values marked. `public` has the hashes of all other values."""
    table = batch.table
    given = (numbers for numbers, _ in _given_values(plan, table))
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


def _given_values(plan: Plan, table: TokenTable) -> Iterable[tuple[NDArray[np.int64], NDArray[np.int64]]]:
    """For each column that spells something other than the words: its values, and each example's bounds."""
    for column, attribute in enumerate(plan.attributes):
        kind = attribute.kind
        if kind.quotes and kind.values and kind.level != Level.WORD:
            is_field = kind.level == Level.ROW
            n_slots = table.n_examples if is_field else len(table.word_ids)
            slots = table.slots[table.base[column] : table.base[column] + n_slots + 1]
            bounds = slots if is_field else slots[_token_bounds(plan, table)]
            yield np.arange(slots[0], slots[-1]), bounds - slots[0]


def _token_bounds(plan: Plan, table: TokenTable) -> NDArray[np.int64]:
    """Each example's first token, then the number of tokens."""
    return np.ascontiguousarray(table.starts[:: max(len(plan.sources), 1)])


@kernel()
def _add_holders(
    places: NDArray[np.int32],
    bounds: NDArray[np.int64],
    texts: Keys,
    counts_rows: bool,
    lowest: Keys,
    highest: Keys,
    rows: NDArray[np.int64],
) -> None:
    last_example = np.full(len(rows), -1, np.int32)
    for example, text in enumerate(texts):
        for place in places[bounds[example] : bounds[example + 1]]:
            if last_example[place] != example:
                last_example[place] = example
                lowest[place], highest[place] = min(lowest[place], text), max(highest[place], text)
                rows[place] += counts_rows
