"""`FeatureExtractor` turns examples into a binary matrix, for one template and one schema.

    tables.table(examples)        tokenises a batch and computes its attributes, giving a `TokenTable`
    count_states, fit_states      learn what attributes need from the data, such as how rare each word is
    extract(table)                gives the keys of the predicates that fire in each event
    fit_transform(extracted)      chooses the vocabulary of predicates, and gives the matrix over it
    transform(extracted)          gives the matrix over a vocabulary that is already chosen

Prediction needs only `tables.table` and `extract`. An extractor never changes: fitting returns a copy.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import running_total
from textmaxent.base.errors import flag, listing
from textmaxent.base.examples import Examples, Schema
from textmaxent.base.files import check_inputs
from textmaxent.base.forking import cached_property
from textmaxent.base.keys import MAX_RULES, NO_COUNTS, RULE_MASK, Counts, Index, Keys, extend, hash_strings
from textmaxent.base.machine import map_threads, thread_count
from textmaxent.base.progress import count_progress
from textmaxent.base.sparse import BinaryMatrix
from textmaxent.encoders.encoder import ENCODING
from textmaxent.encoders.source import EncoderSource
from textmaxent.features.attributes import ATTRIBUTES, Atom, Attribute
from textmaxent.features.bins import read_numbers
from textmaxent.features.extraction import (
    NO_LABELS,
    FeatureKeys,
    assemble,
    extract_keys,
    extract_operand,
    history_bits,
)
from textmaxent.features.operands import OperandValues
from textmaxent.features.rules import Plan, compile_plan
from textmaxent.features.states import WORDS, State, WordCounts
from textmaxent.features.table import Choices, TokenTable, lay_out
from textmaxent.features.tokens import TextReader
from textmaxent.templates.template import Template

Sites = NDArray[np.int32]
"""Predicates × 4: one place where each fired, as the table's number and then a row of `FeatureKeys.sites`."""

# A batch is large enough that its words repeat, and small enough that its keys stay in the CPU's cache.
_BATCH_CHARACTERS = 400_000
# An encoder gives hundreds of predicates for each token or text. A wider one gets even smaller batches.
_ENCODED_BATCH_CHARACTERS, _USUAL_WIDTH = 60_000, 384
_MIN_CHARACTERS_PER_THREAD = 20_000
_CHARACTERS_PER_TOKEN = 6
# This many scores take as much memory as the keys of one character.
_SCORES_PER_CHARACTER = 5


class TableMaker(TextReader):
    """Cuts examples into batches, and makes the token table of each."""

    def __init__(self, plan: Plan, schema: Schema, source: EncoderSource | None) -> None:
        super().__init__(plan.template, schema, plan.patterns, plan.annotations)
        self.source = source
        self._levels = tuple(attribute.level for attribute in plan.attributes)
        self._vector_keys = tuple(attribute.vector_key for attribute in plan.attributes)
        self._encoded = list(dict.fromkeys(found.vector_key for found in plan.attributes if found.is_encoded))
        self._numeric = {n: found.subject for n, found in enumerate(plan.attributes) if found.name == "bins"}
        self._column_makers = {
            number: partial(attribute.kind.values, attribute)
            for number, attribute in enumerate(plan.attributes)
            if attribute.kind.values
        }

    def table(self, examples: Examples) -> TokenTable:
        """Return the table of one batch. Columns that need a fitted state or another column stay empty."""
        batch = self.read(examples)
        columns = {number: make(batch) for number, make in self._column_makers.items()}
        values, slots, base, is_multi_valued = lay_out(batch.words, columns, len(self._levels))
        return TokenTable(
            n_examples=len(examples),
            starts=batch.numbered.starts,
            word_ids=batch.numbered.word_ids,
            n_words=len(batch.words),
            values=values,
            slots=slots,
            base=base,
            levels=self._levels,
            is_multi_valued=is_multi_valued,
            vectors={} if self.source is None else batch.encode(self.source.open(), self._encoded),
            vector_keys=self._vector_keys,
            numbers={n: read_numbers(name, examples.inputs[name]) for n, name in self._numeric.items()},
        )

    def batches(self, examples: Examples, *, shared: bool = False, n_scores: int = 0) -> Iterator[Examples]:
        """Cut examples into batches of bounded size, in order.

        With `shared`, make enough batches to give each thread one. `n_scores` is how many numbers the caller
        will hold for each example, which count towards the size.
        """
        sizes = [_CHARACTERS_PER_TOKEN + n_scores // _SCORES_PER_CHARACTER] * len(examples)
        for name in self.schema.texts:
            sizes = list(map(add, sizes, map(_count_characters, examples.inputs[name])))
        limit = _BATCH_CHARACTERS
        if self.source is not None:
            limit = _ENCODED_BATCH_CHARACTERS * _USUAL_WIDTH // max(self.source.open().width, _USUAL_WIDTH)
            limit //= len(self._encoded)
        if shared and sum(sizes) > 2 * _MIN_CHARACTERS_PER_THREAD:
            limit = min(limit, max(sum(sizes) // thread_count() + 1, _MIN_CHARACTERS_PER_THREAD))
        cuts, total = [0], 0
        for end, size in enumerate(sizes, 1):
            total += size
            if total >= limit and end < len(sizes):
                cuts.append(end)
                total = 0
        if len(cuts) == 1:
            yield examples
            return
        with count_progress(ENCODING, len(sizes)) if self.source else nullcontext(int) as report:
            for start, end in pairwise([*cuts, len(sizes)]):
                yield examples.take(range(start, end))
                report(end)


def _count_characters(text: Any) -> int:
    """Return the length of a string, or an estimate for a list of tokens or a Doc."""
    if isinstance(text, str):
        return len(text)
    return len(text) * _CHARACTERS_PER_TOKEN if hasattr(text, "__len__") else 0


class FeatureExtractor:
    """A compiled template, with the two things that it learns: `states` and `vocabulary`."""

    def __init__(self, template: Template, schema: Schema, source: EncoderSource | None = None) -> None:
        """Without `source`, any encoder is found by the name that the template gives."""
        if schema.task == "tag" and len(schema.texts) != 1:
            raise template.fault(
                ("features",),
                f"a tagger reads one column of tokens, not {list(schema.texts)}. "
                "Read another with column(NAME), not source.",
            )
        self.plan = plan = compile_plan(template, schema.task, schema.texts)
        _check_two_texts(plan)
        if source is None and template.encoder is not None:
            source = EncoderSource.find(template.encoder)
        reads_documents = schema.task == "tag" and Attribute("elsewhere") in plan.attributes
        self.schema = replace(schema, reads_documents=reads_documents)
        self.template, self.encoder = plan.template, source
        check_inputs([*self.template.files, *(() if source is None else source.files)])
        self.states: Mapping[str, Any] = {}
        """What the attributes have learnt, by `Attribute.state_name`."""
        self.vocabulary = Index.of(NO_COUNTS.keys)
        """The keys of the model's predicates."""

        static = [number for number, rule in enumerate(plan.rules) if not rule.history]
        self._all_rules = assemble(plan, list(range(len(plan.rules))))
        self._static_rules = assemble(plan, static)
        self._word_rules = assemble(plan, [n for n in static if plan.rules[n].reads_one_word])
        self._context_rules = assemble(plan, [n for n in static if not plan.rules[n].reads_one_word])
        self._history_rules = assemble(plan, [n for n, rule in enumerate(plan.rules) if rule.history])
        self.history_bits = np.zeros(MAX_RULES, np.int64)
        """For each rule code, a bit for each earlier label that the rule reads. The search needs it."""
        self.history_bits[plan.seeds & RULE_MASK] = [history_bits(rule.history) for rule in plan.rules]

        # Attributes by column number. A column that a tagger fills cannot be the wrong one, so has no state.
        columns = list(enumerate(plan.attributes))
        self._stateful = {n: found for n, found in columns if found.state and not plan.is_chained(found)}
        self._fitted = {n: found for n, found in columns if found.kind.fitted_values}
        self._derived = {n: found for n, found in columns if found.operand}
        # It is made on first use, because it imports spaCy, and all fitted copies share it.
        self._shared_table_maker = cache(partial(TableMaker, plan, self.schema, source))

    def __reduce__(self) -> tuple[Any, ...]:
        fitted = {"states": self.states, "vocabulary": self.vocabulary}
        return FeatureExtractor, (self.template, self.schema, self.encoder), fitted

    def with_fitted(
        self, *, states: Mapping[str, Any] | None = None, vocabulary: Index | None = None
    ) -> "FeatureExtractor":
        """Return a copy with other states or another vocabulary. It shares the rules and the tokeniser."""
        other = object.__new__(FeatureExtractor)
        vars(other).update({name: value for name, value in vars(self).items() if name != "table_maker"})
        other.states = self.states if states is None else states
        other.vocabulary = self.vocabulary if vocabulary is None else vocabulary
        return other

    # Examples → token table

    @cached_property
    def table_maker(self) -> TableMaker:
        known = partial(_are_known_words, self.plan, self.word_counts, self.vocabulary)
        return self._shared_table_maker().with_known_words(known)

    def cache_vectors(self) -> AbstractContextManager[None]:
        """Return a context in which the encoder keeps all its vectors, so each text is encoded once."""
        return nullcontext() if self.encoder is None else self.encoder.open().cache_vectors()

    # States

    @property
    def word_counts(self) -> Counts:
        """How often training saw each word. Empty for a classifier that does not read `rare`."""
        return self.states.get(WORDS, WordCounts()).seen

    @property
    def state_types(self) -> dict[str, tuple[type[State], int]]:
        """The class of each state, and the column that it is fitted to. A tagger always counts its words."""
        types: dict[str, Any] = {WORDS: (WordCounts, 0)} if self.schema.task == "tag" else {}
        types |= {found.state_name: (found.state, n) for n, found in self._stateful.items()}
        return types

    def count_states(self, tables: Callable[[], Iterable[TokenTable]]) -> dict[str, Any]:
        """Return each state's total over some tables. `tables` is called once for each state."""
        return {
            name: state_type.total(state_type.of(table, column) for table in tables())
            for name, (state_type, column) in self.state_types.items()
        }

    def fit_states(self, *counted: Mapping[str, Any], min_count: int = 1) -> "FeatureExtractor":
        """Return a copy whose states are fitted to the results of `count_states` for the data's parts."""
        rule_counts = (rule.min_count for rule in self.plan.rules[1:] if not rule.encoded)
        min_count = max(min_count, min(rule_counts, default=1))
        states = {
            name: state_type.fitted(state_type.total(part[name] for part in counted), min_count)
            for name, (state_type, _) in self.state_types.items()
        }
        return self.with_fitted(states=states)

    def without_rare_values(self, min_count: int) -> "FeatureExtractor":
        """Return a copy whose states hold no word or value that is too rare to be in any predicate."""
        rule_counts = (rule.min_count for rule in self.plan.rules if rule.quoted)
        min_count = max(min_count, min(rule_counts, default=1))
        return self.with_fitted(
            states={name: state.at_least(min_count) for name, state in self.states.items()}
        )

    def check(self, table: TokenTable) -> None:
        """Refuse new data whose columns do not fit the states."""
        for number, attribute in self._stateful.items():
            if attribute.kind.check and self.states:
                attribute.kind.check(attribute, table, number, self.states[attribute.state_name])

    def completed(self, table: TokenTable, wanted: Collection[Attribute] | None = None) -> TokenTable:
        """Fill in the columns that need a state or another column: all, or those that `wanted` needs."""
        fitted, derived = self._fitted, self._derived
        if wanted is not None:
            needed = {part for attribute in wanted for part in attribute.parts}
            fitted = {number: found for number, found in fitted.items() if found in needed}
            derived = {number: found for number, found in derived.items() if found in needed}
        if fitted:
            table = table.with_columns(self._fitted_columns(table, fitted))
        # An operand can have operands of its own, so the inner ones are filled first.
        for depth in sorted({attribute.depth for attribute in derived.values()}):
            at_depth = {number: found for number, found in derived.items() if found.depth == depth}
            table = table.with_columns(self._derived_columns(table, at_depth))
        return table

    def _fitted_columns(self, table: TokenTable, attributes: Mapping[int, Attribute]) -> dict[int, Choices]:
        """Attributes with one name and state, such as `tails(0.3)` and `tails(1)`, share one call."""
        groups: dict[tuple[str, str], dict[int, Attribute]] = {}
        for number, attribute in attributes.items():
            groups.setdefault((attribute.name, attribute.state_name), {})[number] = attribute
        columns: dict[int, Choices] = {}
        for (name, state_name), group in groups.items():
            if compute := ATTRIBUTES[name].fitted_values:
                columns.update(zip(group, compute(group, table, self.states.get(state_name)), strict=True))
        return columns

    def _derived_columns(self, table: TokenTable, attributes: Mapping[int, Attribute]) -> dict[int, Choices]:
        @cache
        def read(quotes: bool, operand: tuple[Atom, ...]) -> OperandValues:
            # Hidden values can be read as long as the result does not contain them, as with `shared`.
            visible = table if quotes else replace(table, hidden=table.hidden[:0])
            return extract_operand(self.plan, operand, visible)

        return {
            number: compute(attribute, partial(read, attribute.kind.quotes))
            for number, attribute in attributes.items()
            if (compute := attribute.kind.derived_values)
        }

    # Token table → keys

    def extract(self, table: TokenTable, history: Keys = NO_LABELS, **options: bool) -> FeatureKeys:
        """Apply all rules. A tagger's `history` has the hash of each token's label.

        The options are those of `extract_keys`.
        """
        return extract_keys(self._all_rules, self.completed(table), history, **options)

    def extract_without_history(self, table: TokenTable) -> FeatureKeys:
        """Apply the rules that read no earlier label."""
        return extract_keys(self._static_rules, self.completed(table))

    def extract_for_search(self, table: TokenTable) -> tuple[FeatureKeys, FeatureKeys, FeatureKeys]:
        """Return a tagger's keys in three groups, which its search scores in different ways.

        The first has an event for each distinct word, from the rules that read only that word. The second has
        each token's other keys that read no label. The third has partial keys, which lack the earlier labels.
        """
        table = self.completed(table)
        starts, word_ids = np.array([0, table.n_words]), np.arange(table.n_words, dtype=np.int32)
        return (
            extract_keys(self._word_rules, replace(table, n_examples=1, starts=starts, word_ids=word_ids)),
            extract_keys(self._context_rules, table),
            extract_keys(self._history_rules, table),
        )

    # Keys → matrix

    def fit_transform(
        self, extracted: Iterable[FeatureKeys], min_count: int, min_ngram_count: int = 1
    ) -> tuple["FeatureExtractor", BinaryMatrix, Sites]:
        """Choose the vocabulary, from the keys of each table, extracted with `trace=True`.

        A predicate is kept if it is frequent enough, or if it is in the present vocabulary.
        """
        parts = map_threads(_number_keys, extracted)
        keys, counts = Counts.total(part_counts for part_counts, _, _ in parts)
        is_frequent = self.plan.is_frequent(keys, counts, min_count, min_ngram_count)
        vocabulary = Index.of(keys[is_frequent | (self.vocabulary.find(keys) >= 0)])
        # Dropped keys have the column −1, so their sites go to a spare last row.
        sites, blocks = np.empty((len(vocabulary.keys) + 1, 4), np.int32), []
        while parts:  # Each part is freed as soon as its block is made.
            part_counts, block, part_sites = parts.pop()
            columns = vocabulary.find(part_counts.keys)
            sites[columns, 0], sites[columns, 1:] = len(parts), part_sites
            blocks.append(renumbered(block, columns, len(vocabulary.keys)))
        return self.with_fitted(vocabulary=vocabulary), stacked(blocks[::-1]), sites[:-1]

    def transform(self, extracted: FeatureKeys) -> BinaryMatrix:
        """Return the matrix of events × predicates. Keys that are not in the vocabulary are left out."""
        columns = self.vocabulary.find(extracted.keys)
        return _without_unknown(extracted.indptr, columns, len(self.vocabulary.keys))


def _check_two_texts(plan: Plan) -> None:
    """Refuse a template that compares two texts, unless the data has exactly two."""
    if (entry := plan.comparing_entry) is None or len(plan.sources) == 2:
        return
    if plan.task == "tag":
        reason = "a tagger reads one. Remove the entry, or train a classifier"
    else:
        reason = (
            f"there {'is' if len(plan.sources) == 1 else 'are'} {len(plan.sources)} here "
            f"({listing(plan.sources)}). Name two with {flag('text-column', 'FIRST', 'SECOND')} or, in "
            "Python, pass rows of two texts"
        )
    raise plan.template.fault(("features", entry), f"{entry!r} compares two texts, but {reason}.")


def _are_known_words(plan: Plan, counts: Counts, vocabulary: Index, words: list[str]) -> list[bool]:
    """Return whether training saw each word, as written or in lower case.

    Few classifiers count their words, so the predicates of the rules `text`, `lower` and `norm` count too.
    """
    written, lowered = hash_strings(words), hash_strings([word.lower() for word in words])
    is_known = counts.look_up(written) + counts.look_up(lowered) > 0
    hashes_by_name = {"text": written, "lower": lowered, "norm": lowered}
    for seed, rule in zip(plan.seeds, plan.rules, strict=True):
        if len(rule.atoms) == 1 and (hashes := hashes_by_name.get(str(rule.atoms[0]))) is not None:
            is_known |= vocabulary.find(np.array([extend(seed, value) for value in hashes], np.uint64)) >= 0
    return is_known.tolist()


def _number_keys(extracted: FeatureKeys) -> tuple[Counts, BinaryMatrix, NDArray[np.int32]]:
    """Return one table's distinct keys, its matrix over them, and one site of each.

    Together they take far less memory than the extracted keys and sites.
    """
    distinct = Counts.of(extracted.keys)
    columns = Index.of(distinct.keys).find(extracted.keys)
    firings = np.empty(len(distinct.keys), np.int32)
    firings[columns] = np.arange(len(columns), dtype=np.int32)
    return distinct, BinaryMatrix(extracted.indptr, columns, len(distinct.keys)), extracted.sites[firings]


def renumbered(matrix: BinaryMatrix, columns: NDArray[np.int32], n_columns: int) -> BinaryMatrix:
    """Return the matrix with column j moved to `columns[j]`, or dropped if that is −1."""
    return _without_unknown(matrix.indptr, columns[matrix.indices], n_columns)


def stacked(blocks: Sequence[BinaryMatrix]) -> BinaryMatrix:
    """Return one matrix with the rows of all the blocks."""
    indptr = running_total(np.concatenate([np.diff(block.indptr) for block in blocks]))
    return BinaryMatrix(indptr, np.concatenate([block.indices for block in blocks]), blocks[0].n_predicates)


def _without_unknown(indptr: NDArray[np.int64], columns: NDArray[np.int32], n_columns: int) -> BinaryMatrix:
    is_known = columns >= 0
    if is_known.all():
        return BinaryMatrix(indptr, columns, n_columns)
    return BinaryMatrix(running_total(is_known)[indptr], columns[is_known], n_columns)
