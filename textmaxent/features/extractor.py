"""`FeatureExtractor`: token tables → a binary matrix, for one template and one layout.

    fit_states      what attributes learn by counting, such as how rare each word is
    extract         a table → the keys of the predicates that fire in each event
    fit_transform   those keys → the vocabulary of predicates, and the matrix over it

Each `fit` returns a new extractor, so one that a model holds never changes.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import listing
from textmaxent.base.examples import Layout
from textmaxent.base.forking import cached_property
from textmaxent.base.keys import (
    NO_COUNTS,
    RULE_MASK,
    Counts,
    Index,
    Keys,
    extend,
    hash_strings,
    running_total,
)
from textmaxent.base.machine import map_threads
from textmaxent.base.overwriting import check_inputs
from textmaxent.encoders.source import EncoderSource
from textmaxent.features.attributes import WORDS, Attribute, State, WordCounts
from textmaxent.features.comparing import Sides
from textmaxent.features.extraction import (
    NO_LABELS,
    FeatureKeys,
    assemble,
    extract_keys,
    extract_operand,
    history_bits,
)
from textmaxent.features.rules import MOST_RULES, Atom, Plan, compile_plan
from textmaxent.features.table import Choices, TableMaker, TokenTable
from textmaxent.solvers.problem import BinaryMatrix
from textmaxent.templates.schema import Template

Sites = NDArray[np.int32]
"""For each predicate, a place where it fired: the table's number, then as in `FeatureKeys.sites`."""


class FeatureExtractor:
    def __init__(self, template: Template, layout: Layout, source: EncoderSource | None = None) -> None:
        """With no `source`, the encoder is found by the name that the template gives."""
        if layout.task == "tag" and len(layout.texts) != 1:
            raise template.fault(
                ("features",),
                f"a tagger reads one column of tokens, not {list(layout.texts)}. "
                "Read another with column(NAME), not source.",
            )
        self.plan = plan = compile_plan(template, layout.task, layout.texts)
        _check_pair(plan)
        if source is None and template.encoder is not None:
            source = EncoderSource.find(template.encoder)
        reads_documents = layout.task == "tag" and any(one.name == "elsewhere" for one in plan.attributes)
        layout = replace(layout, reads_documents=reads_documents)
        self.template, self.layout, self.source = plan.template, layout, source
        check_inputs([*self.template.files, *(() if source is None else source.files)])
        self.states: Mapping[str, Any] = {}
        self.vocabulary = Index.of(NO_COUNTS.keys)
        self._all = assemble(plan, list(range(len(plan.rules))))
        static = [at for at, rule in enumerate(plan.rules) if not rule.history]
        self._static = assemble(plan, static)
        self._of_words = assemble(plan, [at for at in static if plan.rules[at].reads_one_word])
        self._of_contexts = assemble(plan, [at for at in static if not plan.rules[at].reads_one_word])
        self._history = assemble(plan, [at for at, rule in enumerate(plan.rules) if rule.history])
        self.history_bits = np.zeros(MOST_RULES, np.int64)
        self.history_bits[plan.seeds & RULE_MASK] = [history_bits(rule.history) for rule in plan.rules]
        # A chained column cannot be the wrong one, so its values need not be remembered.
        self._stateful = [
            (at, found)
            for at, found in enumerate(plan.attributes)
            if found.kind.state and not plan.is_chained(found)
        ]
        self._compared = [(at, found) for at, found in enumerate(plan.attributes) if found.operand]
        self._table_maker: list[TableMaker] = []

    def __reduce__(self) -> tuple[Any, ...]:
        fitted = {"states": self.states, "vocabulary": self.vocabulary}
        return FeatureExtractor, (self.template, self.layout, self.source), fitted

    def having(
        self, *, states: Mapping[str, Any] | None = None, vocabulary: Index | None = None
    ) -> "FeatureExtractor":
        """A copy that shares the compiled rules and the tokeniser."""
        other = object.__new__(FeatureExtractor)
        vars(other).update({name: value for name, value in vars(self).items() if name != "tables"})
        other.states = self.states if states is None else states
        other.vocabulary = self.vocabulary if vocabulary is None else vocabulary
        return other

    @cached_property
    def tables(self) -> TableMaker:
        """Made on first use, because it imports spaCy."""
        if not self._table_maker:
            self._table_maker.append(TableMaker(self.plan, self.layout, self.source))
        word_rules = [
            (seed, rule.atoms[0].attribute.name != "text")
            for seed, rule in zip(self.plan.seeds, self.plan.rules, strict=True)
            if [str(atom) for atom in rule.atoms] in (["text"], ["lower"], ["norm"])
        ]
        return self._table_maker[0].knowing(partial(_knows, self.word_counts, self.vocabulary, word_rules))

    def remembering(self) -> AbstractContextManager[None]:
        """Meanwhile, whatever is read many times is encoded once."""
        return nullcontext() if self.source is None else self.source.open().remembering()

    @property
    def word_counts(self) -> Counts:
        return self.states.get(WORDS, WordCounts()).seen

    @property
    def state_types(self) -> dict[str, tuple[type[State], int]]:
        """By name, with the column that each is fitted to. A tagger always counts its words."""
        types: dict[str, Any] = {WORDS: (WordCounts, 0)} if self.layout.task == "tag" else {}
        types |= {found.state_name: (found.kind.state, at) for at, found in self._stateful}
        return types

    def count_states(self, tables: Callable[[], Iterable[TokenTable]]) -> dict[str, Any]:
        return {
            name: kind.total(kind.of(table, column) for table in tables())
            for name, (kind, column) in self.state_types.items()
        }

    def fit_states(self, *counted: Mapping[str, Any], min_count: int = 1) -> "FeatureExtractor":
        """With the sum of what `count_states` found in each part of the data."""
        others = (rule.min_count for rule in self.plan.rules[1:] if not rule.encoded)
        min_count = max(min_count, min(others, default=1))
        states = {
            name: kind.settled(kind.total(part[name] for part in counted), min_count)
            for name, (kind, _) in self.state_types.items()
        }
        return self.having(states=states)

    def without_rare_values(self, min_count: int) -> "FeatureExtractor":
        """With no word or value in its states that `min_count` keeps out of every predicate."""
        quoting = (rule.min_count for rule in self.plan.rules if rule.quoted)
        least = max(min_count, min(quoting, default=1))
        return self.having(states={name: state.at_least(least) for name, state in self.states.items()})

    def check(self, table: TokenTable) -> None:
        """Refuse new data that does not fit what was learnt."""
        for at, attribute in self._stateful:
            if attribute.kind.check and self.states:
                attribute.kind.check(attribute, table, at, self.states[attribute.state_name])

    def completed(self, table: TokenTable, wanted: Collection[Attribute] | None = None) -> TokenTable:
        """With the columns that are computed from a state or from others, or those that are `wanted`."""
        wanted = None if wanted is None else {part for attribute in wanted for part in attribute.parts}
        by_name: dict[str, dict[int, Attribute]] = {}
        for at, attribute in self._stateful:
            if attribute.kind.fitted_values and (wanted is None or attribute in wanted):
                by_name.setdefault(attribute.name, {})[at] = attribute
        columns: dict[int, Choices] = {}
        for alike in by_name.values():
            first, *_ = attributes = list(alike.values())
            assert first.kind.fitted_values is not None
            found = first.kind.fitted_values(attributes, table, self.states.get(first.state_name))
            columns.update(zip(alike, found, strict=True))
        table = table.with_columns(columns) if columns else table
        compared = {at: found for at, found in self._compared if wanted is None or found in wanted}
        for depth in sorted({found.depth for found in compared.values()}):
            sides = cache(partial(_compared_sides, self.plan, table))
            table = table.with_columns(
                {
                    at: found.kind.compared_values(sides(found.operand, found.kind.quotes), found.number)
                    for at, found in compared.items()
                    if found.depth == depth and found.kind.compared_values
                }
            )
        return table

    def extract(self, table: TokenTable, history: Keys = NO_LABELS, **options: bool) -> FeatureKeys:
        """A tagger gives the hash of each token's label as the `history`. Options are `extract_keys`'s."""
        return extract_keys(self._all, self.completed(table), history, **options)

    def extract_without_history(self, table: TokenTable) -> FeatureKeys:
        return extract_keys(self._static, self.completed(table))

    def extract_for_search(self, table: TokenTable) -> tuple[FeatureKeys, FeatureKeys, FeatureKeys]:
        """The keys of each distinct word, each token's other keys, and its partial keys that await labels."""
        table = self.completed(table)
        starts, word_ids = np.array([0, table.n_words]), np.arange(table.n_words, dtype=np.int32)
        return (
            extract_keys(self._of_words, replace(table, n_examples=1, starts=starts, word_ids=word_ids)),
            extract_keys(self._of_contexts, table),
            extract_keys(self._history, table),
        )

    def fit_transform(
        self, extracted: Iterable[FeatureKeys], min_count: int, min_pair_count: int = 1
    ) -> tuple["FeatureExtractor", BinaryMatrix, Sites]:
        """From each table's traced keys. A predicate that is already known stays, however seldom it fires."""
        parts = map_threads(_number_keys, extracted)
        keys, counts = Counts.total(own for own, _, _ in parts)
        kept = self.plan.is_frequent(keys, counts, min_count, min_pair_count) | (
            self.vocabulary.find(keys) >= 0
        )
        vocabulary = Index.of(keys[kept])
        # The spare last row takes the sites of the keys that were dropped.
        sites, blocks = np.empty((len(vocabulary.keys) + 1, 4), np.int32), []
        while parts:
            own, block, own_sites = parts.pop()
            columns = vocabulary.find(own.keys)
            sites[columns, 0], sites[columns, 1:] = len(parts), own_sites
            blocks.append(renumbered(block, columns, len(vocabulary.keys)))
        return self.having(vocabulary=vocabulary), stacked(blocks[::-1]), sites[:-1]

    def transform(self, extracted: FeatureKeys) -> BinaryMatrix:
        return _without_unknown(
            extracted.indptr, self.vocabulary.find(extracted.keys), len(self.vocabulary.keys)
        )


def _compared_sides(plan: Plan, table: TokenTable, operand: tuple[Atom, ...], quotes: bool) -> Sides:
    """Hidden values are still compared where the result does not spell them, as in `shared`."""
    return extract_operand(plan, operand, table if quotes else replace(table, hidden=table.hidden[:0]))


def _check_pair(plan: Plan) -> None:
    if (entry := plan.comparing_entry) is None or len(plan.sources) == 2:
        return
    if plan.task == "tag":
        reason = "a tagger reads one. Remove the entry, or train a classifier"
    else:
        reason = (
            f"there {'is' if len(plan.sources) == 1 else 'are'} {len(plan.sources)} here "
            f"({listing(plan.sources)}). Name two with --text-column FIRST,SECOND or, in Python, "
            "give rows of two texts"
        )
    raise plan.template.fault(("features", entry), f"{entry!r} compares two texts, but {reason}.")


def renumbered(matrix: BinaryMatrix, columns: NDArray[np.int32], n_columns: int) -> BinaryMatrix:
    """With each column moved to its new place, or dropped for −1."""
    return _without_unknown(matrix.indptr, columns[matrix.indices], n_columns)


def stacked(blocks: Sequence[BinaryMatrix]) -> BinaryMatrix:
    indptr = running_total(np.concatenate([np.diff(block.indptr) for block in blocks]))
    return BinaryMatrix(indptr, np.concatenate([block.indices for block in blocks]), blocks[0].n_predicates)


def _without_unknown(indptr: NDArray[np.int64], columns: NDArray[np.int32], n_columns: int) -> BinaryMatrix:
    known = columns >= 0
    if known.all():
        return BinaryMatrix(indptr, columns, n_columns)
    return BinaryMatrix(running_total(known)[indptr], columns[known], n_columns)


def _number_keys(extracted: FeatureKeys) -> tuple[Counts, BinaryMatrix, NDArray[np.int32]]:
    """One table's own vocabulary, its matrix over that, and a site of each key: far less than the keys."""
    own = Counts.of(extracted.keys)
    columns = Index.of(own.keys).find(extracted.keys)
    firings = np.empty(len(own.keys), np.int32)
    firings[columns] = np.arange(len(columns), dtype=np.int32)
    return own, BinaryMatrix(extracted.indptr, columns, len(own.keys)), extracted.sites[firings]


def _knows(
    counts: Counts, vocabulary: Index, word_rules: list[tuple[np.uint64, bool]], words: list[str]
) -> list[bool]:
    """Few classifiers count their words, but most have a rule for each word, perhaps in lower case."""
    hashes = hash_strings(words), hash_strings([word.lower() for word in words])
    known = counts.look_up(hashes[0]) + counts.look_up(hashes[1]) > 0
    for seed, is_lower in word_rules:
        known |= (
            vocabulary.find(np.array([extend(seed, value) for value in hashes[is_lower]], np.uint64)) >= 0
        )
    return known.tolist()
