"""Converting a source's rows into `Examples`, whose inputs have the names in a schema."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any

from textmaxent.base.copies import text_digests
from textmaxent.base.errors import TextmaxentError, flag, warn
from textmaxent.base.examples import AT_RANDOM, BY_MODEL, Examples, Place, Schema, is_doc
from textmaxent.data import names, values
from textmaxent.data.checks import DataChecks
from textmaxent.data.labels.classes import LabelColumn
from textmaxent.data.labels.coding import Coding
from textmaxent.data.labels.column import Expected
from textmaxent.data.labels.joint import JointColumns
from textmaxent.data.labels.spans import SpanAligner
from textmaxent.data.labels.tags import TagColumn
from textmaxent.data.schema.binding import bind_columns
from textmaxent.data.schema.columns import find_column, text_columns
from textmaxent.data.schema.predictions import prediction_warnings
from textmaxent.data.source import LIST_FORMAT, ColumnChoice, Rows, Source
from textmaxent.data.treebanks import drop_non_words, is_treebank
from textmaxent.features.spacy_docs import copy_extensions
from textmaxent.text.documents import in_documents
from textmaxent.text.sentences import Splitter


class ExampleReader:
    """Yields each batch of examples together with the rows that it came from, one row for each example.

    Rows with no label are left out, with a warning. A text with spans is cut into sentences by `split`, and
    its row is repeated for each. If there is a `coding`, the labels come in the form that it describes.
    """

    def __init__(
        self,
        source: Source,
        schema: Schema,
        chosen: ColumnChoice,
        *,
        labelled: bool = True,
        split: Splitter | None = None,
        coding: Coding | None = None,
    ) -> None:
        if labelled and source.once and not source.streamed:
            source = source.with_all_rows_loaded()  # What some labels mean depends on the whole column.
        self.source, self.schema, self.split = source, schema, split
        self._lemmas = find_column(source, schema.lemma_column) if labelled and schema.lemma_column else None
        if self._lemmas and chosen.label:
            others = [
                name
                for name in names.split_names(chosen.label, source.columns)
                if find_column(source, name) != self._lemmas
            ]
            chosen = replace(chosen, label=",".join(others) or chosen.label)
        self.binding = bind_columns(source, schema, chosen, labelled=labelled)
        if labelled and schema.task == "tag" and chosen.label_options:
            raise TextmaxentError(f"{chosen.label_options[0]} applies only to a classifier.")
        if labelled and chosen.label_separator and len(self.binding.labels) > 1:
            raise TextmaxentError(
                f"{flag('label-separator')} applies only to a classifier's one column of labels."
            )
        self._has_spans = self.binding.label in source.span_columns
        self._has_own_labels = labelled and self.binding.label not in source.joined_columns
        self.labels = self._label_column(
            replace(chosen, label_separator=chosen.label_separator or schema.label_separator)
        )
        self._coding = coding or Coding()
        if coding and self.labels:
            recode = self.coding.recoder(
                self.labels.class_names, is_typed=source.is_typed(self.binding.label)
            )
            known = frozenset(map(values.name, coding.labels))
            self.labels = self.labels.with_expected(Expected(known, coding.multi_label or None, recode))
        self.unlabelled = 0
        """How many rows the latest pass left out."""
        self._warnings = [] if chosen.label else prediction_warnings(source, self.binding.label)
        self._has_warned = False
        self._reads_all_parts = True

    @property
    def origin(self) -> dict[str, Any]:
        """The split and the columns that are read, under the data's own names."""
        inputs = self.binding.inputs
        texts = list(dict.fromkeys(inputs[name] for name in self.schema.texts))
        weight = self.binding.weight
        return {
            "split": self.source.split,
            "text_columns": texts,
            "other_columns": [column for column in dict.fromkeys(inputs.values()) if column not in texts],
            "label_column": (",".join(self.schema.outputs) or self.binding.label)
            if self._has_own_labels
            else None,
            "weight_column": None if weight in self.source.joined_columns else weight,
        }

    @property
    def unread_texts(self) -> list[str]:
        """Other columns of text, which a classifier could read too."""
        reads_text = self.schema.task == "classify" and self.schema.texts
        return text_columns(self.source, self._columns_read) if reads_text else []

    @property
    def coding(self) -> Coding:
        """The given coding with this data's class names. A stream may bring more names as it is read."""
        return self._coding.with_class_names(self.labels.class_names if self.labels else ())

    def of_parts(self, parts: slice, *, multi_label: bool) -> "ExampleReader":
        """Return a reader of some of the files, which alone may not show if the data is multi-label."""
        reader = copy(self)
        reader.labels = self.labels and self.labels.with_expected(Expected(multi_label=multi_label))
        reader.source, reader._reads_all_parts = self.source.with_parts(self.source.parts[parts]), False
        return reader

    def __iter__(self) -> Iterator[tuple[Examples, Rows]]:
        self.unlabelled = 0
        checks, aligner = DataChecks(self.source, self.schema, self.binding), self._aligner()
        # A Python caller's own tags, and the tags that it gets back, line up with every item that it gave.
        keeps_all = self.source.in_memory and not self._has_own_labels
        drops_non_words = self.schema.task == "tag" and is_treebank(self.source) and not keeps_all
        for rows in self.source.read():
            if drops_non_words:
                rows = drop_non_words(rows, self.source)
            if aligner:
                marks = aligner.marks(rows)
                rows = checks.without(rows, [own is None for own in marks], "no annotation")
                rows = aligner.as_sentences(rows, [own for own in marks if own is not None])
            labels = self.labels.read(rows) if self.labels else None
            if self.labels and labels and None in labels:
                reason = f"{self.labels.lack} in column {self.binding.label!r}"
                rows = checks.without(rows, [label is None for label in labels], reason)
                labels = [label for label in labels if label is not None]
            self.unlabelled = checks.left_out
            if len(rows):
                examples = self._examples(rows, labels)
                checks.add(examples, rows)
                yield examples, rows
        for note in () if self._has_warned else self.source.notes.get(self.binding.label or "", ()):
            warn(note)  # These come first, since they may explain why no example is left.
        if self._reads_all_parts:
            checks.check(labelled=bool(self.labels))
        if not self._has_warned:
            self._has_warned = True
            for message in (*self._warnings, *checks.doubts(), *(aligner.doubts() if aligner else ())):
                warn(message)

    def examples(self) -> Iterator[Examples]:
        """Yield the examples batch by batch."""
        return (examples for examples, _ in self)

    def read_all(self) -> Examples:
        whole = Examples.join(self.examples())
        return replace(whole, inputs=whole.inputs or {name: [] for name in self.schema.inputs})

    def leniently(self) -> "ExampleReader":
        """Return a reader that leaves out rows with no label in silence, even if no row is left."""
        reader = copy(self)
        reader._reads_all_parts, reader._has_warned = False, True
        return reader

    def labelled_places(self) -> set[Place]:
        """Return the places of the rows whose labels are complete. Rows with no label are no fault here."""
        complete, partial = set[Place](), set[Place]()
        for examples, rows in self.leniently():
            for place, label in zip(rows.places, examples.labels or (), strict=True):
                (partial if isinstance(label, list) and None in label else complete).add(place)
        return complete - partial

    @property
    def _columns_read(self) -> list[str | None]:
        binding, name_column = self.binding, self.labels.name_column if self.labels else None
        return [*binding.inputs.values(), *binding.labels, binding.weight, name_column]

    def _aligner(self) -> SpanAligner | None:
        if not self._has_spans:
            return None
        assert self.split is not None
        return SpanAligner(self.binding.inputs[self.schema.texts[0]], self.binding.labels[0], self.split)

    def _label_column(self, chosen: ColumnChoice) -> LabelColumn | TagColumn | JointColumns | None:
        labels, source = self.binding.labels, self.source
        if not labels:
            return None
        if self.schema.task == "classify":
            return LabelColumn(source, labels, chosen)
        if self._has_spans:  # The sample holds spans, which are not yet tags.
            source = replace(source, sample=None, class_names={})
        tokens, parts = self.binding.inputs[self.schema.texts[0]], self.schema.label_parts
        return JointColumns(source, labels, parts, tokens) if parts else TagColumn(source, labels[0], tokens)

    def _examples(self, rows: Rows, labels: list[Any] | None) -> Examples:
        schema, columns = self.schema, self.binding.inputs
        converters = (
            dict.fromkeys(schema.fields, values.field)
            | dict.fromkeys(schema.token_columns, values.token_values)
            | {name: self._text_converter(columns[name]) for name in schema.texts}
        )
        inputs = {name: _convert(rows, columns[name], converters[name]) for name in schema.inputs}
        if schema.task == "tag":
            per_token = {columns[name]: inputs[name] for name in schema.token_columns}
            per_token |= {str(self.binding.label): labels} if labels else {}
            _check_lengths(rows, inputs[schema.texts[0]], per_token)
        if schema.reads_documents and rows.documents:
            inputs[schema.texts[0]] = in_documents(inputs[schema.texts[0]], rows.documents)
        weights = _convert(rows, self.binding.weight, values.weight) if self.binding.weight else None
        places = rows.places
        texts = text_digests(inputs[schema.texts[0]], places) if self._has_spans else None
        lemmas = lines = None
        if self._lemmas and labels:
            lemmas = _read_lemmas(rows, self._lemmas, inputs[schema.texts[0]])
            if schema.gives_only_lemmas:
                labels = [
                    list(map(_kind_of_lemma, *pair))
                    for pair in zip(inputs[schema.texts[0]], lemmas, strict=True)
                ]
        is_conllu = (
            rows.format == "conllu" and rows.raw_columns[:2] == ("id", columns.get(schema.texts[0]))
            if schema.texts
            else False
        )
        if labels and is_conllu and schema.task == "tag" and not self.source.streamed:
            lines = [raw.lines for raw in rows.raw or ()]
        return Examples(inputs, labels, weights, texts, places, _picked_by(rows), lemmas, lines)

    def _text_converter(self, column: str) -> Callable[[Any], Any]:
        """Tokens that are given are never tokenised again, and a Doc keeps its annotations."""
        if self._has_spans:
            return _as_sentence
        if self.source.format == LIST_FORMAT:
            return _tagged_sentence if self.schema.task == "tag" and self.labels else lambda text: text
        is_named_tokens = names.is_usual(column, names.TOKENS)
        if self.schema.task == "classify":
            return (
                (lambda cell: values.text(values.as_list(cell) or cell)) if is_named_tokens else values.text
            )
        if is_named_tokens or self.labels or self.schema.token_columns or column in self.source.token_columns:
            return lambda cell: cell if is_doc(cell) else values.tokens(cell)
        return values.text


def _read_lemmas(rows: Rows, column: str, sentences: list[Any]) -> list[list[str | None]]:
    """`_` stands for an unknown lemma, unless it is the word too."""
    cells = _convert(rows, column, values.per_token)
    _check_lengths(rows, sentences, {column: cells})
    return [
        [
            None if lemma in (None, "", "_") and lemma != str(word) else str(lemma)
            for word, lemma in zip(*pair, strict=True)
        ]
        for pair in zip(sentences, cells, strict=True)
    ]


def _kind_of_lemma(word: Any, lemma: str | None) -> str | None:
    """A tagger that gives only lemmas predicts this in context, for its lemmatiser to read as the tag."""
    if lemma is None:
        return None
    return "same" if lemma == str(word) else "recased" if lemma.lower() == str(word).lower() else "changed"


def _as_sentence(words: list[Any]) -> Any:
    """Make some of a Doc's tokens a Doc of their own, with their annotations but without the entities."""
    if not words or isinstance(words[0], str):
        return words
    spaces = [bool(word.whitespace_) for word in words]
    doc = type(words[0].doc)(words[0].vocab, words=list(map(str, words)), spaces=spaces)
    for old, new in zip(words, doc, strict=True):
        new.tag, new.pos, new.lemma, new.dep = old.tag, old.pos, old.lemma, old.dep
        new.set_morph(old.morph if old.has_morph() else None)
    copy_extensions(words, doc)
    return doc


def _tagged_sentence(cell: Any) -> Any:
    if isinstance(cell, str):
        raise values.BadCell(
            f"should be a list of tokens, but is the string {cell!r:.60}. X is a list of sentences, and y "
            "has a list of tags for each: put a single one in a list. For raw texts, y has a list of "
            "(start, end, label) for each"
        )
    return cell


def _picked_by(rows: Rows) -> list[str | None] | None:
    """Return how `suggest` picked each row. A sentence of a CoNLL file says so in a comment."""
    if rows.raw:
        opening = f"# {names.PICKED_BY} = "
        comments = (raw.lines[: raw.tokens[0]] if raw.tokens else () for raw in rows.raw)
        cells = [
            next((line[len(opening) :] for line in own if line.startswith(opening)), "") for own in comments
        ]
    elif found := names.matches(names.PICKED_BY, list(rows.columns)):
        cells = list(map(str, rows.columns[found[0]]))
    else:
        return None
    marks = [mark if mark in (AT_RANDOM, BY_MODEL) else None for mark in map(names.fold, cells)]
    return marks if any(marks) else None


def _check_lengths(rows: Rows, sentences: list[Any], per_token: dict[str, list[Any]]) -> None:
    for column, cells in per_token.items():
        for row, (tokens, items) in enumerate(zip(sentences, cells, strict=True)):
            if len(tokens) != len(items):
                raise TextmaxentError(
                    f"{rows.where(row)}: the sentence {' '.join(map(str, tokens[:8]))[:80]!r} has "
                    f"{len(tokens)} tokens but {len(items)} values in column {column!r}. "
                    "Each token needs one."
                )


def _convert(rows: Rows, column: str, convert: Callable[[Any], Any]) -> list[Any]:
    return values.convert_cells(
        rows.columns[column], convert, lambda row: f"{rows.where(row)}: column {column!r}"
    )
