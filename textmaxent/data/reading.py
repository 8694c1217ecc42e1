"""A source's rows as examples, under the names of a layout."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any

from textmaxent.base.copies import text_digests
from textmaxent.base.errors import TextmaxentError, warn
from textmaxent.base.examples import AT_RANDOM, BY_MODEL, Examples, Layout, Place
from textmaxent.data import names, values
from textmaxent.data.labels.classes import LabelColumn
from textmaxent.data.labels.column import Expected
from textmaxent.data.labels.joint import JointColumns
from textmaxent.data.labels.spans import SpanAligner
from textmaxent.data.labels.tags import TagColumn
from textmaxent.data.roles.columns import bind
from textmaxent.data.roles.multiword import is_treebank, only_words
from textmaxent.data.roles.predictions import doubts_of
from textmaxent.data.roles.readings import text_columns, verdict_column
from textmaxent.data.source import ColumnChoice, Rows, Source
from textmaxent.data.tally import Tally
from textmaxent.text.documents import in_documents
from textmaxent.text.sentences import Splitter


class ExampleReader:
    """Yields each batch of examples with the rows that it came from, one for one.

    A text with spans is `split` into sentences, and its row is repeated for each.
    """

    def __init__(
        self,
        source: Source,
        layout: Layout,
        chosen: ColumnChoice,
        *,
        labelled: bool = True,
        split: Splitter | None = None,
    ) -> None:
        if (labelled or source.in_memory) and source.once and not source.streamed:
            # What some labels mean depends on the whole column, and a Python caller may ask for rows back.
            source = source.held()
        self.source, self.layout, self.split = source, layout, split
        self.binding = bind(source, layout, chosen, labelled=labelled)
        self._separator = chosen.label_separator or layout.label_separator
        if labelled and chosen.label_separator and (layout.task == "tag" or len(self.binding.labels) > 1):
            raise TextmaxentError("--label-separator applies only to a classifier's one column of labels.")
        self._has_spans = self.binding.label in source.span_columns
        self.labels = self._label_column()
        self.unlabelled = 0
        """How many rows the latest pass left out."""
        self._verdicts = verdict_column(source, self._columns_read) if labelled else None
        self._doubts = [] if chosen.label else doubts_of(source, self.binding.label)
        self._warned = False
        self._is_whole = True

    @property
    def origin(self) -> dict[str, Any]:
        """The split and the columns that are read, under the data's own names."""
        inputs = self.binding.inputs
        texts = list(dict.fromkeys(inputs[name] for name in self.layout.texts))
        return {
            "split": self.source.split,
            "text_columns": texts,
            "other_columns": [column for column in dict.fromkeys(inputs.values()) if column not in texts],
            "label_column": self.binding.label,
            "weight_column": self.binding.weight,
        }

    @property
    def unread_texts(self) -> list[str]:
        """Other columns of text, which a classifier could read too."""
        is_reading_text = self.layout.task == "classify" and self.layout.texts
        return text_columns(self.source, self._columns_read) if is_reading_text else []

    @property
    def class_names(self) -> tuple[str, ...]:
        """If the labels are ids with names, those in the order of the ids."""
        return self.labels.class_names if self.labels else ()

    def expecting(self, expected: Expected) -> "ExampleReader":
        reader = copy(self)
        reader.labels = self.labels and self.labels.expecting(expected)
        return reader

    def of_parts(self, parts: slice, *, multi_label: bool) -> "ExampleReader":
        """A reader of some of the files. They may hold no example, and no list even if the data has lists."""
        reader = self.expecting(Expected(multi_label=multi_label))
        reader.source, reader._is_whole = self.source.made_of(self.source.parts[parts]), False
        return reader

    def __iter__(self) -> Iterator[tuple[Examples, Rows]]:
        self.unlabelled = 0
        tally = Tally(self.source, self.layout, self.binding)
        # A Python caller gets no rows back, so its answers must line up with the items that it gave.
        keeps_all = self.source.in_memory and not self.labels
        drops_items = self.layout.task == "tag" and is_treebank(self.source) and not keeps_all
        aligner = self._aligner()
        for rows in self.source.read():
            if drops_items:
                rows = only_words(rows, self.source)
            if self._verdicts:
                rejected = [
                    str(answer).strip() in ("reject", "ignore") for answer in rows.columns[self._verdicts]
                ]
                rows = tally.without(rows, rejected, "the answer reject or ignore")
            if aligner:
                marks = aligner.marks(rows)
                rows = tally.without(rows, [own is None for own in marks], "no annotation")
                rows = aligner.as_sentences(rows, [own for own in marks if own is not None])
            labels = self.labels.read(rows) if self.labels else None
            if self.labels and labels and None in labels:
                reason = f"{self.labels.lack} in column {self.binding.label!r}"
                rows = tally.without(rows, [label is None for label in labels], reason)
                labels = [label for label in labels if label is not None]
            self.unlabelled = tally.left_out
            if len(rows):
                examples = self._examples(rows, labels)
                tally.add(examples, rows)
                yield examples, rows
        if self._is_whole:
            tally.check(labelled=bool(self.labels))
        if not self._warned:
            self._warned = True
            for doubt in (*self._doubts, *tally.doubts(), *(aligner.doubts() if aligner else ())):
                warn(doubt)

    def examples(self) -> Iterator[Examples]:
        """Batch by batch."""
        return (examples for examples, _ in self)

    def read_all(self) -> Examples:
        whole = Examples.join(self.examples())
        return replace(whole, inputs=whole.inputs or {name: [] for name in self.layout.inputs})

    def labelled_places(self) -> set[Place]:
        """The rows whose labels are complete. Here it is no fault that others, or all, have none."""
        reader = copy(self)
        reader._is_whole, reader._warned = False, True
        whole, partial = set[Place](), set[Place]()
        for examples, rows in reader:
            for place, label in zip(rows.places, examples.labels or (), strict=True):
                (partial if isinstance(label, list) and None in label else whole).add(place)
        return whole - partial

    @property
    def _columns_read(self) -> list[str | None]:
        binding = self.binding
        return [
            *binding.inputs.values(),
            *binding.labels,
            binding.weight,
            self.labels.name_column if self.labels else None,
        ]

    def _aligner(self) -> SpanAligner | None:
        if not self._has_spans:
            return None
        assert self.split is not None
        return SpanAligner(self.binding.inputs[self.layout.texts[0]], self.binding.labels[0], self.split)

    def _label_column(self) -> LabelColumn | TagColumn | JointColumns | None:
        labels = self.binding.labels
        if labels and self.layout.task == "tag":
            # The sample of a column of spans has no tags yet.
            source = replace(self.source, sample=None, class_names={}) if self._has_spans else self.source
            tokens, parts = self.binding.inputs[self.layout.texts[0]], self.layout.label_parts
            return (
                JointColumns(source, labels, parts, tokens) if parts else TagColumn(source, labels[0], tokens)
            )
        return LabelColumn(self.source, labels, self._separator) if labels else None

    def _examples(self, rows: Rows, labels: list[Any] | None) -> Examples:
        layout, columns = self.layout, self.binding.inputs
        inputs = {name: _converted(rows, columns[name], values.field) for name in layout.fields}
        inputs |= {
            name: _converted(rows, columns[name], values.token_values) for name in layout.token_columns
        }
        inputs |= {name: _converted(rows, columns[name], self._text_reader(name)) for name in layout.texts}
        if layout.task == "tag":
            beside = {columns[name]: inputs[name] for name in layout.token_columns}
            _check_lengths(
                rows, inputs[layout.texts[0]], beside | ({self.binding.label: labels} if labels else {})
            )
        if layout.reads_documents and rows.documents:
            inputs[layout.texts[0]] = in_documents(inputs[layout.texts[0]], rows.documents)
        weight = self.binding.weight
        weights = None if weight is None else _converted(rows, weight, values.weight)
        places = rows.places
        texts = text_digests(inputs[layout.texts[0]], places) if self._has_spans else None
        inputs = {name: inputs[name] for name in layout.inputs}
        return Examples(inputs, labels, weights, texts, places, picked_by=_picked_by(rows))

    def _text_reader(self, name: str) -> Callable[[Any], Any]:
        """Given tokens are never tokenised again."""
        column = self.binding.inputs[name]
        is_named = names.is_usual(column, names.TOKENS)
        if self.layout.task == "classify":
            return (lambda cell: values.text(values.as_list(cell) or cell)) if is_named else values.text
        if self._has_spans:
            return lambda tokens: list(map(str, tokens))
        are_given = (
            is_named or self.labels or self.layout.token_columns or column in self.source.token_columns
        )
        return values.tokens if are_given else values.text


def _picked_by(rows: Rows) -> list[str | None] | None:
    """How `suggest` picked each row. A sentence of a column file says so in a comment."""
    if rows.raw:
        opening = f"# {names.PICKED_BY} = "
        comments = (raw.lines[: raw.tokens[0]] if raw.tokens else () for raw in rows.raw)
        cells = [
            next((line[len(opening) :] for line in own if line.startswith(opening)), "") for own in comments
        ]
    elif found := names.matching(names.PICKED_BY, list(rows.columns)):
        cells = list(map(str, rows.columns[found[0]]))
    else:
        return None
    marks = [mark if mark in (AT_RANDOM, BY_MODEL) else None for mark in map(names.fold, cells)]
    return marks if any(marks) else None


def _check_lengths(rows: Rows, sentences: list[Any], beside: dict[Any, list[Any]]) -> None:
    for column, cells in beside.items():
        for row, (tokens, items) in enumerate(zip(sentences, cells, strict=True)):
            if len(tokens) != len(items):
                raise TextmaxentError(
                    f"{rows.where(row)}: the sentence {' '.join(tokens[:8])[:80]!r} has {len(tokens)} "
                    f"tokens but {len(items)} values in column {column!r}. Each token needs one."
                )


def _converted(rows: Rows, column: str, convert: Callable[[Any], Any]) -> list[Any]:
    return values.converted(
        rows.columns[column], convert, lambda row: f"{rows.where(row)}: column {column!r}"
    )
