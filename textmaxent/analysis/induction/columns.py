"""The data's spare columns: those that a template does not read yet, and that it safely could."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from textmaxent.base.errors import TextmaxentError, listing, suggest
from textmaxent.base.examples import Examples, Layout
from textmaxent.data import names, values
from textmaxent.data.formats.conllu import COLUMNS
from textmaxent.data.reading import ExampleReader
from textmaxent.data.roles.multiword import is_treebank
from textmaxent.data.roles.readings import text_columns
from textmaxent.data.roles.tag_kinds import column_kind
from textmaxent.data.source import Source
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.templates.loading import TemplateSource, load_template

NO_FEATURES: Mapping[str, Any] = {"task": "classify", "features": {}}
"""The template by which data with no text is opened."""
_SPELLABLE = re.compile(r"""(?!['"])[^\s()]+( [^\s()]+)*(?<!['"])""")
# One column gives another away if it leaves less than this share of the errors of a blind guess.
_LEAST_ERRORS = 0.1
_MOST_DISTINCT = 0.9
_STAGES = ("pos", "chunk", "ner")


@dataclass(frozen=True)
class Spare:
    given: Layout
    columns: Mapping[str, str] = field(default_factory=dict)
    """The attribute that reads each: field or column."""
    refused: Mapping[str, str] = field(default_factory=dict)
    """The reason for each."""
    is_chosen: bool = False
    """The user named them, so their values are not judged."""

    @staticmethod
    def of(
        extractor: FeatureExtractor,
        source: Source,
        origin: Mapping[str, Any],
        chosen: Sequence[str] | None,
        in_dev: Collection[str] | None,
    ) -> "Spare":
        """Judged by their names and first rows. `origin` is the reader's; `in_dev` are the dev columns."""
        layout, label = extractor.layout, origin["label_column"] or ""
        taken = [*origin["text_columns"], *origin["other_columns"], origin["weight_column"], label]
        taken += [*names.listed(label, source.columns), *extractor.template.columns, *source.span_columns]
        free = [name for name in source.columns if name not in taken]
        for name in chosen or ():
            if not names.matching(name, free):
                raise TextmaxentError(f"{source.name} has no spare column {name!r}. {suggest(name, free)}")
        columns, refused = {}, {}
        for name in free if chosen is None else [names.matching(name, free)[0] for name in chosen]:
            attribute = "column" if layout.task == "tag" and name in source.token_columns else "field"
            fault = _fault(source, name, attribute, label, in_dev)
            if chosen is not None and fault:
                raise TextmaxentError(f"Column {name!r} of {source.name} cannot be used: {fault}.")
            if reason := fault or (chosen is None and _doubt(source, name, attribute, label)):
                refused[name] = reason
            else:
                columns[name] = attribute
        return Spare(layout, columns, refused, chosen is not None)

    @property
    def layout(self) -> Layout:
        """The given one, with these columns too."""
        fields = [name for name, attribute in self.columns.items() if attribute == "field"]
        others = [name for name in self.columns if name not in fields]
        given = self.given
        return replace(given, fields=(*given.fields, *fields), token_columns=(*given.token_columns, *others))

    def added_to(self, reader: ExampleReader) -> ExampleReader:
        """A reader of the same data that gives these columns too."""
        wide, found = (
            copy(reader),
            {name: names.matching(name, reader.source.columns)[0] for name in self.columns},
        )
        wide.layout, wide.binding = self.layout, replace(reader.binding, inputs=reader.binding.inputs | found)
        return wide

    @property
    def expressions(self) -> dict[str, str]:
        return {name: f"{attribute}({name})" for name, attribute in self.columns.items()}

    def vetted(self, examples: Examples) -> "Spare":
        """Without the columns whose values show them to be ids, or the labels in another form."""
        if self.is_chosen:
            return self
        reasons = {name: self._leak(examples, name) for name in self.columns}
        return replace(
            self,
            columns={name: attribute for name, attribute in self.columns.items() if not reasons[name]},
            refused={**self.refused, **{name: reason for name, reason in reasons.items() if reason}},
        )

    def kept_in(self, examples: Examples) -> Examples:
        return replace(examples, inputs={name: examples.inputs[name] for name in self.layout.inputs})

    def _leak(self, examples: Examples, name: str) -> str | None:
        cells, labels = examples.inputs[name], examples.labels or ()
        if self.columns[name] == "column":
            cells, labels = list(chain.from_iterable(cells)), list(chain.from_iterable(labels))
        cells, labels = list(map(_hashable, cells)), list(map(_hashable, labels))
        if not any(isinstance(cell, frozenset) for cell in cells) and len({*cells}) > _MOST_DISTINCT * len(
            cells
        ):
            return "nearly all values differ"
        if self.given.task == "tag" and self.columns[name] == "field":
            return None
        if _gives_away(cells, labels):
            return "would give the label away"
        return "would follow from the label" if _gives_away(labels, cells) else None


def starting_point(
    source: TemplateSource, extractor: FeatureExtractor, spare: Spare, examples: Examples
) -> tuple[TemplateSource, FeatureExtractor, Spare]:
    """The template to extend, and the columns to draw on. `NO_FEATURES` becomes an entry for each field."""
    spare = spare.vetted(examples)
    if source is not NO_FEATURES:
        return source, extractor, spare
    if not spare.columns:
        reasons = listing(f"{name!r} ({reason})" for name, reason in spare.refused.items())
        raise TextmaxentError(
            f"The data has no text, and no field to learn from. Left out: {reasons or 'none'}. "
            "Name the text with --text-column, or the fields with --use-columns."
        )
    # No entry may be called bias.
    features = {name + "_" * (name == "bias"): of for name, of in spare.expressions.items()}
    bare = {**NO_FEATURES, "label_column": extractor.layout.label, "features": features}
    template = load_template(bare).in_language(extractor.template.language)
    return bare, FeatureExtractor(template, spare.layout), Spare(spare.layout, refused=spare.refused)


def has_text(source: Source) -> bool:
    return bool(
        source.text_columns
        or text_columns(source)
        or names.usual(names.TEXTS[:2] + names.TOKENS, source.columns)
    )


def _fault(
    source: Source, name: str, attribute: str, label: str, in_dev: Collection[str] | None
) -> str | None:
    """Why it cannot be read."""
    if not _SPELLABLE.fullmatch(name) or (attribute == "column" and name.isdecimal()):
        return "a name that a template cannot spell"
    if in_dev is not None and not names.matching(name, list(in_dev)):
        return "absent from the dev data"
    if attribute == "column" and label in source.span_columns:
        return "not lined up with the tokens"
    read: Any = values.field if attribute == "field" else values.token_values
    if any(values.tried(read, cell, None) is None for cell in source.cells(name)):
        return "cells that are not categories"
    return None


def _doubt(source: Source, name: str, attribute: str, label: str) -> str | None:
    """Why it should not be read unless the user says so."""
    folded = names.fold(name)
    if names.OTHER_ID.fullmatch(folded) or names.SENTENCE_ID.fullmatch(folded):
        return "ids"
    if name in names.added_by_suggest(source.columns):
        return "added by suggest"
    if any(word in folded for word in ("label", "score", "judgment", "judgement", "annotat")):
        return "named as labels are"
    if attribute == "field":
        return (
            "text, which --text-column can name"
            if name in text_columns(source) and _is_varied(source.cells(name))
            else None
        )
    is_annotation = source.format == "conllu" or (
        (is_treebank(source) or "upos" in source.columns) and folded in COLUMNS
    )
    # Spans are marked after parts of speech, and entities last.
    stages = [column_kind(source, column) for column in (name, names.listed(label, source.columns)[0])]
    is_later = None not in stages and _STAGES.index(str(stages[0])) >= _STAGES.index(str(stages[1]))
    is_known = stages[0] != "pos" or names.is_usual(name, names.TAGS)
    return "annotation that new text will lack" if is_annotation or (is_later and is_known) else None


def _is_varied(cells: Sequence[Any]) -> bool:
    return 2 * len(set(map(str, cells))) > len(cells)


def _hashable(cell: Any) -> Hashable:
    return frozenset(cell) if isinstance(cell, list | tuple) else cell


def _gives_away(clues: Sequence[Hashable], answers: Sequence[Hashable]) -> bool:
    """Whether each clue's commonest answer is nearly always right. A clue seen once proves nothing."""
    best: dict[Hashable, int] = {}
    for (clue, _), count in Counter(zip(clues, answers, strict=True)).items():
        best[clue] = max(best.get(clue, 0), count)
    repeats, errors = len(clues) - len(best), len(clues) - sum(best.values())
    blind = 1 - max(Counter(answers).values()) / len(answers)
    return 2 * repeats > len(clues) and errors < _LEAST_ERRORS * blind * repeats
