"""Finds the spare columns of the data: those that the template does not read yet, and safely could.

A column is unsafe if it holds ids, gives the label away, or will be missing from new data.
"""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from textmaxent.analysis.experiments.induction.numbers import field_expressions
from textmaxent.base.arrays import Floats
from textmaxent.base.errors import TextmaxentError, flag, listing, suggest
from textmaxent.base.examples import Examples, Schema
from textmaxent.data import names, values
from textmaxent.data.formats.conllu import COLUMNS
from textmaxent.data.reading import ExampleReader
from textmaxent.data.schema.columns import text_columns
from textmaxent.data.schema.tag_columns import column_tag_type
from textmaxent.data.source import Source
from textmaxent.data.treebanks import is_treebank
from textmaxent.features.bins import is_measurement, numbers_if_numeric
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.templates.loading import TemplateSource, load_template

NO_FEATURES: Mapping[str, Any] = {"task": "classify", "features": {}}
"""The template with which to open data that has no text."""
_SPELLABLE = re.compile(r"""(?!['"])[^\s()]+( [^\s()]+)*(?<!['"])""")
# A column gives another away if guessing from it makes under this share of the errors of a blind guess.
_MAX_ERROR_SHARE = 0.1
# A column holds ids if more than this share of its values are different.
_MAX_DISTINCT_SHARE = 0.9
# The order in which a pipeline adds these kinds of tag.
_STAGES = ("pos", "chunk", "ner")


@dataclass(frozen=True)
class SpareColumns:
    """The spare columns that the search may read, and those that it may not."""

    given: Schema
    """The columns that the template already reads."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Each usable column, with the attribute that reads it: "field" or "column"."""
    refused: Mapping[str, str] = field(default_factory=dict)
    """Each column that is left out, with the reason."""
    is_chosen: bool = False
    """Whether the user named the columns. They are then used even if they look unsafe."""

    @staticmethod
    def of(
        extractor: FeatureExtractor,
        source: Source,
        origin: Mapping[str, Any],
        chosen: Sequence[str] | None,
        in_dev: Collection[str] | None,
    ) -> "SpareColumns":
        """Judge the columns of `source` by their names and their first rows.

        `origin` names the columns that training reads, `chosen` those that the user asked for, and `in_dev`
        those of the dev data.
        """
        schema, label = extractor.schema, origin["label_column"] or ""
        taken = [*origin["text_columns"], *origin["other_columns"], origin["weight_column"], label]
        taken += [
            *names.split_names(label, source.columns),
            *extractor.template.columns,
            *source.span_columns,
            *source.joined_columns,
        ]
        free = [name for name in source.columns if name not in taken]
        for name in chosen or ():
            if not names.matches(name, free):
                raise TextmaxentError(f"{source.name} has no spare column {name!r}. {suggest(name, free)}")
        columns, refused = {}, {}
        for name in free if chosen is None else [names.matches(name, free)[0] for name in chosen]:
            attribute = "column" if schema.task == "tag" and name in source.token_columns else "field"
            fault = _why_unreadable(source, name, attribute, label, in_dev)
            if chosen is not None and fault:
                raise TextmaxentError(f"Column {name!r} of {source.name} cannot be used: {fault}.")
            if reason := fault or (chosen is None and _why_unsafe(source, name, attribute, label)):
                refused[name] = reason
            else:
                columns[name] = attribute
        return SpareColumns(schema, columns, refused, chosen is not None)

    @property
    def schema(self) -> Schema:
        """The given schema, with the usable columns added."""
        fields = [name for name, attribute in self.columns.items() if attribute == "field"]
        others = [name for name in self.columns if name not in fields]
        given = self.given
        return replace(given, fields=(*given.fields, *fields), token_columns=(*given.token_columns, *others))

    def added_to(self, reader: ExampleReader) -> ExampleReader:
        """Return a reader of the same data that also reads the usable columns."""
        wide = copy(reader)
        found = {name: names.matches(name, reader.source.columns)[0] for name in self.columns}
        wide.schema, wide.binding = self.schema, replace(reader.binding, inputs=reader.binding.inputs | found)
        return wide

    def without_leaks(self, examples: Examples) -> "SpareColumns":
        """Refuse the columns whose values show them to be ids, or the labels in another form."""
        if self.is_chosen:
            return self
        reasons = {name: self._why_leaky(examples, name) for name in self.columns}
        return replace(
            self,
            columns={name: attribute for name, attribute in self.columns.items() if not reasons[name]},
            refused={**self.refused, **{name: reason for name, reason in reasons.items() if reason}},
        )

    def select(self, examples: Examples) -> Examples:
        """Return the examples with only the columns of `schema`."""
        return replace(examples, inputs={name: examples.inputs[name] for name in self.schema.inputs})

    def _why_leaky(self, examples: Examples, name: str) -> str | None:
        """Return why the column's values make it unsafe, or None."""
        cells, labels = examples.inputs[name], examples.labels or ()
        if (numbers := numbers_if_numeric(cells)) is not None and is_measurement(numbers):
            return _why_not_a_measurement(numbers[np.isfinite(numbers)])
        if self.columns[name] == "column":
            cells, labels = list(chain.from_iterable(cells)), list(chain.from_iterable(labels))
        cells, labels = list(map(_hashable, cells)), list(map(_hashable, labels))
        has_lists = any(isinstance(cell, frozenset) for cell in cells)
        if not has_lists and len(set(cells)) > _MAX_DISTINCT_SHARE * len(cells):
            return "nearly all values differ"
        if self.given.task == "tag" and self.columns[name] == "field":
            return None
        if _gives_away(cells, labels):
            return "would give the label away"
        return "would follow from the label" if _gives_away(labels, cells) else None


def starting_point(
    source: TemplateSource, extractor: FeatureExtractor, spare: SpareColumns, examples: Examples
) -> tuple[TemplateSource, FeatureExtractor, SpareColumns]:
    """Return the template to extend, its extractor, and the spare columns that are safe.

    For data with no text, `NO_FEATURES` is replaced by a template with an entry for each safe field.
    """
    spare = spare.without_leaks(examples)
    if source is not NO_FEATURES:
        return source, extractor, spare
    if not spare.columns:
        reasons = listing(f"{name!r} ({reason})" for name, reason in spare.refused.items())
        raise TextmaxentError(
            f"The data has no text, and no field to learn from. Left out: {reasons or 'none'}. "
            f"Name the text with {flag('text-column')}, or the fields with {flag('use-columns')}."
        )
    expressions = {name: next(field_expressions(name, examples, "classify")) for name in spare.columns}
    # The name "bias" is reserved, so a column of that name gets the entry "bias_".
    features = {name + "_" * (name == "bias"): of for name, of in expressions.items()}
    bare = {**NO_FEATURES, "label_column": extractor.schema.label, "features": features}
    template = load_template(bare).in_language(extractor.template.language)
    return bare, FeatureExtractor(template, spare.schema), SpareColumns(spare.schema, refused=spare.refused)


def has_text(source: Source) -> bool:
    """Return whether any column holds text, or is named as if it did."""
    return bool(
        source.text_columns
        or text_columns(source)
        or names.find_usual(names.TEXTS[:2] + names.TOKENS, source.columns)
    )


def _why_unreadable(
    source: Source, name: str, attribute: str, label: str, in_dev: Collection[str] | None
) -> str | None:
    """Return why a template cannot read the column, or None."""
    if not _SPELLABLE.fullmatch(name) or (attribute == "column" and name.isdecimal()):
        return "a name that a template cannot spell"
    if in_dev is not None and not names.matches(name, list(in_dev)):
        return "absent from the dev data"
    if attribute == "column" and label in source.span_columns:
        return "not lined up with the tokens"
    read: Any = values.field if attribute == "field" else values.token_values
    if any(values.convert_or(read, cell, None) is None for cell in source.cells(name)):
        return "cells that are not categories"
    return None


def _why_unsafe(source: Source, name: str, attribute: str, label: str) -> str | None:
    """Return why the column should be read only if the user asks for it, or None."""
    folded = names.fold(name)
    if names.OTHER_ID.fullmatch(folded) or names.SENTENCE_ID.fullmatch(folded):
        return "ids"
    if names.is_finding(name):
        return "added by suggest"
    if any(word in folded for word in ("label", "score", "judgment", "judgement", "annotat")):
        return "named as labels are"
    if attribute == "field":
        cells = source.cells(name)
        is_text = name in text_columns(source) and 2 * len(set(map(str, cells))) > len(cells)
        return f"text, which {flag('text-column')} can name" if is_text else None
    is_annotation = source.format == "conllu" or (
        (is_treebank(source) or "upos" in source.columns) and folded in COLUMNS
    )
    # New text will lack any kind of tag that a pipeline adds at the label's stage or later.
    stages = [
        column_tag_type(source, column) for column in (name, names.split_names(label, source.columns)[0])
    ]
    is_later = None not in stages and _STAGES.index(str(stages[0])) >= _STAGES.index(str(stages[1]))
    # Any column of short codes can look like parts of speech, so those must also have a usual name.
    is_known = stages[0] != "pos" or names.is_usual(name, names.TAGS)
    return "annotation that new text will lack" if is_annotation or (is_later and is_known) else None


def _why_not_a_measurement(numbers: Floats) -> str | None:
    steps = np.diff(np.sort(numbers))
    if steps.min() == np.median(steps) == 1:
        return "ids"
    in_order = np.diff(numbers)
    return (
        "in the order of the rows, as ids and times are"
        if in_order.min() >= 0 or in_order.max() <= 0
        else None
    )


def _hashable(cell: Hashable | list[str]) -> Hashable:
    return frozenset(cell) if isinstance(cell, list | tuple) else cell


def _gives_away(clues: Sequence[Hashable], answers: Sequence[Hashable]) -> bool:
    """Return whether guessing the commonest answer for each clue is nearly always right.

    The first occurrence of a clue is not counted, since that guess is right by construction.
    """
    best: dict[Hashable, int] = {}
    for (clue, _), count in Counter(zip(clues, answers, strict=True)).items():
        best[clue] = max(best.get(clue, 0), count)
    repeats, errors = len(clues) - len(best), len(clues) - sum(best.values())
    blind_error_rate = 1 - max(Counter(answers).values()) / len(answers)
    return 2 * repeats > len(clues) and errors < _MAX_ERROR_SHARE * blind_error_rate * repeats
