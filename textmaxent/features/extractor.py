"""The whole way from examples to predicate keys, for one template and one layout."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.examples import Layout
from textmaxent.base.keys import Index, Keys
from textmaxent.features.counting import Counts
from textmaxent.features.firing import NO_LABELS, Firings, assemble, fire, history_bits
from textmaxent.features.known_words import WordLookUp
from textmaxent.templates.plan import compile_plan
from textmaxent.templates.schema import Template
from textmaxent.text.table import TableMaker, TokenTable

_UNUSED_COUNTS = np.empty(0, np.int64)


class Extractor:
    def __init__(self, template: Template, layout: Layout) -> None:
        self.template = template
        self.layout = layout
        if layout.task == "tag" and len(layout.texts) != 1:
            raise template.fault(
                ("features",),
                f"a tagger reads one column of tokens, not {list(layout.texts)}. "
                "Read another with column(NAME), not source.",
            )
        self.plan = compile_plan(template, layout.task, layout.texts)
        rules = self.plan.rules
        self._counts_words = self.plan.needs_word_counts
        self._all = assemble(self.plan, list(range(len(rules))))
        self._static = assemble(self.plan, [at for at, rule in enumerate(rules) if not rule.history])
        self._history = assemble(self.plan, [at for at, rule in enumerate(rules) if rule.history])
        self.history_bits = np.array([history_bits(rule.history) for rule in rules], np.int64)
        self._known: WordLookUp | None = None

    def __reduce__(self) -> tuple[type["Extractor"], tuple[Template, Layout], dict[str, Any]]:
        return Extractor, (self.template, self.layout), {"_known": self._known}

    def __copy__(self) -> "Extractor":
        """Without this, `copy` would compile the plan again."""
        extractor = object.__new__(Extractor)
        vars(extractor).update(vars(self))
        return extractor

    @cached_property
    def tables(self) -> TableMaker:
        """Made on first use, because it imports spaCy."""
        return TableMaker(self.plan, self.layout).knowing(self._known)

    def knowing(self, vocabulary: Counts, index: Index) -> "Extractor":
        """The extractor of a trained model, whose words tell whether a zero-width space parts two."""
        word_rules = tuple(
            (seed, rule.atoms[0].attribute.name != "text")
            for seed, rule in zip(self._all.seeds, self.plan.rules, strict=True)
            if [str(atom) for atom in rule.atoms] in (["text"], ["lower"], ["norm"])
        )
        extractor = copy(self)
        extractor._known = WordLookUp(vocabulary, index, word_rules)
        if "tables" in vars(self):
            extractor.tables = self.tables.knowing(extractor._known)
        return extractor

    def fire(
        self,
        table: TokenTable,
        vocabulary: Counts,
        label_hashes: Keys = NO_LABELS,
        *,
        trace: bool = False,
        repeats: bool = False,
        count: bool = False,
    ) -> Firings:
        """Every rule. A tagger gives the hash of each token's label."""
        words = self.word_counts(table, vocabulary)
        return fire(self._all, table, words, label_hashes, trace=trace, repeats=repeats, count=count)

    def fire_for_decoding(self, table: TokenTable, word_counts: NDArray[np.int64]) -> tuple[Firings, Firings]:
        """The keys of the rules that read no label, and the stems of those that do."""
        return fire(self._static, table, word_counts), fire(self._history, table, word_counts)

    def word_counts(self, table: TokenTable, vocabulary: Counts) -> NDArray[np.int64]:
        """How often training saw each of the table's distinct words."""
        return vocabulary.look_up(table.word_hashes) if self._counts_words else _UNUSED_COUNTS
