"""A source's rows as examples, under the names of a layout."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from textmaxent.base.errors import TextmaxentError, warn
from textmaxent.base.examples import Examples, Layout
from textmaxent.data import names, values
from textmaxent.data.layout import bind
from textmaxent.data.multiword import is_treebank, only_words
from textmaxent.data.predictions import doubts_of
from textmaxent.data.source import Rows, Source
from textmaxent.data.tally import Tally


class ExampleReader:
    """Yields each batch of examples with the rows that it came from, one for one."""

    def __init__(
        self,
        source: Source,
        layout: Layout,
        *,
        labelled: bool,
        text_columns: Sequence[str] = (),
        label_column: str | None = None,
        weight_column: str | None = None,
    ) -> None:
        self.source = source
        self.layout = layout
        self.labelled = labelled
        self.binding = bind(
            source,
            layout,
            labelled=labelled,
            text_columns=text_columns,
            label_column=label_column,
            weight_column=weight_column,
        )
        self.unlabelled = 0
        """How many rows the latest pass left out."""
        self._doubts = [] if label_column else doubts_of(source, self.binding.label)
        self._warned = False
        self._multi_label: bool | None = None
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
    def class_names(self) -> tuple[str, ...]:
        """The label column's `ClassLabel` names in the order of their ids, if it has any."""
        return tuple(self.source.class_names.get(self.binding.label or "", ()))

    def of_parts(self, parts: slice, *, multi_label: bool) -> "ExampleReader":
        """A reader of some of the files. They may hold no example, and no list even if the data has lists."""
        reader = copy(self)
        reader.source = self.source.made_of(self.source.parts[parts])
        reader._multi_label, reader._is_whole = multi_label, False
        return reader

    def __iter__(self) -> Iterator[tuple[Examples, Rows]]:
        self.unlabelled = 0
        tally = Tally(self.source, self.layout, self.binding)
        # A Python caller gets no rows back, so its answers must line up with the items that it gave.
        keeps_all = self.source.in_memory and not self.labelled
        drops_items = self.layout.task == "tag" and is_treebank(self.source) and not keeps_all
        for rows in self.source.batches():
            if drops_items:
                rows = only_words(rows, self.source)
            labels = self._labels(rows) if self.labelled else None
            if labels is not None and None in labels:
                chosen = [row for row, label in enumerate(labels) if label is not None]
                tally.leave_out(len(rows) - len(chosen), rows.where(labels.index(None)))
                self.unlabelled = tally.unlabelled
                rows, labels = rows.take(chosen), [labels[row] for row in chosen]
            if len(rows):
                examples = self._examples(rows, labels)
                tally.add(examples, rows)
                yield examples, rows
        if self._is_whole:
            tally.check(labelled=self.labelled)
        if not self._warned:
            self._warned = True
            for doubt in (*self._doubts, *tally.doubts()):
                warn(doubt)

    def examples(self) -> Iterator[Examples]:
        """Batch by batch."""
        return (examples for examples, _ in self)

    def read_all(self) -> Examples:
        whole = Examples.join(examples for examples, _ in self)
        return replace(whole, inputs=whole.inputs or {name: [] for name in self.layout.inputs})

    def _examples(self, rows: Rows, labels: list[Any] | None) -> Examples:
        layout, columns = self.layout, self.binding.inputs
        inputs = {name: _converted(rows, columns[name], values.field) for name in layout.fields}
        if layout.task == "tag":
            inputs |= self._sentences(rows, labels)
        else:
            inputs |= {name: _converted(rows, columns[name], values.text) for name in layout.texts}
            inputs |= {
                name: _converted(rows, columns[name], values.token_values) for name in layout.token_columns
            }
        weight = self.binding.weight
        weights = None if weight is None else _converted(rows, weight, values.weight)
        return Examples({name: inputs[name] for name in layout.inputs}, labels, weights)

    def _sentences(self, rows: Rows, tags: list[Any] | None) -> dict[str, list[Any]]:
        columns = self.binding.inputs
        text = self.layout.texts[0]
        may_be_raw = not (
            self.labelled or self.layout.token_columns or names.is_usual(columns[text], names.TOKENS)
        )
        sentences = _converted(rows, columns[text], values.text if may_be_raw else values.tokens)
        beside = {
            name: _converted(rows, columns[name], values.token_values) for name in self.layout.token_columns
        }
        checked = {columns[name]: cells for name, cells in beside.items()}
        if tags is not None and self.binding.label is not None:
            checked[self.binding.label] = tags
        for column, cells in checked.items():
            for row, (tokens, items) in enumerate(zip(sentences, cells, strict=True)):
                if len(tokens) != len(items):
                    raise TextmaxentError(
                        f"{rows.where(row)}: the sentence {' '.join(tokens[:8])[:80]!r} has {len(tokens)} "
                        f"tokens but {len(items)} values in column {column!r}. Each token needs one."
                    )
        return beside | {text: sentences}

    def _labels(self, rows: Rows) -> list[Any]:
        column = self.binding.label
        assert column is not None
        if self.layout.task == "tag":
            return self._as_given(rows.columns[column], self._tags(rows, column))
        labels = self._as_given(rows.columns[column], _converted(rows, column, values.label))
        lists = [row for row, label in enumerate(labels) if isinstance(label, list)]
        if self._multi_label is None and any(label is not None for label in labels):
            self._multi_label = bool(lists)
        if self._multi_label:
            return [label if isinstance(label, list | None) else [label] for label in labels]
        if lists:
            raise TextmaxentError(
                f"{rows.where(lists[0])}: column {column!r} holds a list, but earlier rows hold one label "
                "each. For multi-label data, make every row's labels a list."
            )
        return labels

    def _as_given(self, cells: list[Any], labels: list[Any]) -> list[Any]:
        """If Python data's labels are all numbers or truth values, those in place of their spellings."""
        if not self.source.in_memory:
            return labels
        given: dict[str, Any] = {}
        for cell, label in zip(cells, labels, strict=True):
            for item in () if label is None else values.as_list(cell) or [cell] * (label != []):
                if isinstance(item, str):
                    return labels
                given[values.name(item)] = (
                    item
                    if isinstance(item, bool | int | float) or hasattr(item, "dtype")
                    else values.name(item)
                )
        return [
            [given[name] for name in label] if isinstance(label, list) else given.get(label)
            for label in labels
        ]

    def _tags(self, rows: Rows, column: str) -> list[Any]:
        """A sentence is unlabelled if a tag is missing. In CoNLL-U `_` may also be a value, as in FEATS."""
        sentences = _converted(rows, column, values.tags)
        tokens = _converted(rows, self.binding.inputs[self.layout.texts[0]], values.per_token)
        blank = "_" if self.source.format == "conllu" or is_treebank(self.source) else None
        for row, tags in enumerate(sentences):
            if (
                (not tags and tokens[row])
                or "" in tags
                or (column == "upos" and blank in tags)
                or (column == "xpos" and set(tags) == {blank})
            ):
                sentences[row] = None
        return sentences


def _converted(rows: Rows, column: str, convert: Callable[[Any], Any]) -> list[Any]:
    converted = []
    try:
        for cell in rows.columns[column]:
            converted.append(convert(cell))
    except values.BadCell as error:
        raise TextmaxentError(f"{rows.where(len(converted))}: column {column!r} {error}.") from None
    return converted
