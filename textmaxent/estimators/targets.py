"""A Python user's y and weights, read by the reader of tables as if they were two more columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Examples, Layout
from textmaxent.data import values
from textmaxent.data.labels.cells import LEAST_SCORE, vector_width
from textmaxent.data.names import PICKED_BY
from textmaxent.data.reading import ExampleReader
from textmaxent.data.roles.span_columns import holds_spans, span_items
from textmaxent.data.source import BATCH_ROWS, ColumnChoice, Rows, Source
from textmaxent.features.docs import copy_extensions
from textmaxent.model.coding import Coding
from textmaxent.model.labels import Label, is_label_list, label_numbers
from textmaxent.text.documents import in_documents
from textmaxent.text.sentences import Splitter

_NOTHING = object()


@dataclass(frozen=True)
class Targets:
    """Each is None unless it was given apart from X."""

    labels: Iterable[Any] | None
    weights: Iterable[Any] | None
    class_names: tuple[str, ...]
    """Those of a dataset's column."""
    coding: Coding
    index: Any = None
    column: str = "y"
    """A Series has its own index and name."""
    are_spans: bool = False

    def joined_to(self, batches: Iterable[Examples], layout: Layout, split: Splitter) -> Iterable[Examples]:
        """The examples with their labels and weights, less those that have no label."""
        if self.labels is None and self.weights is None:
            return batches
        return self._read(batches, layout, split)

    def _read(self, batches: Iterable[Examples], layout: Layout, split: Splitter) -> Iterator[Examples]:
        texts = tuple("X" if len(layout.texts) == 1 else f"X[{name}]" for name in layout.texts)
        renamed = {name: f"X[{name}]" for name in layout.inputs} | dict(zip(layout.texts, texts, strict=True))
        source = Source(
            "the data",
            (*renamed.values(), self.column, "sample_weight"),
            lambda: self._rows(batches, renamed, is_tagged=layout.task == "tag"),
            "python",
            layout.task,
            span_columns=(self.column,) * self.are_spans,
            in_memory=True,
            is_y=True,
            once=True,
            streamed=True,
            class_names={self.column: self.class_names},
        )
        reader = ExampleReader(
            source,
            Layout(
                layout.task, texts, label_separator=layout.label_separator, label_parts=layout.label_parts
            ),
            ColumnChoice(label=self.column, weight=None if self.weights is None else "sample_weight"),
            labelled=self.labels is not None,
            split=split,
        )
        for read, rows in self.coding.applied_to(reader):
            # The inputs stay as they were given: a Doc keeps its annotations.
            inputs = {name: rows.columns[column] for name, column in renamed.items()}
            if self.are_spans:
                inputs[layout.texts[0]] = list(map(_as_given, inputs[layout.texts[0]]))
            if layout.reads_documents and rows.documents:
                inputs[layout.texts[0]] = in_documents(inputs[layout.texts[0]], rows.documents)
            yield Examples(
                inputs,
                read.labels or rows.columns.get(self.column),
                read.weights or rows.columns.get("sample_weight"),
                read.texts,
                rows.columns.get("place") or read.places,
                picked_by=read.picked_by,
            )

    def _rows(
        self, batches: Iterable[Examples], renamed: Mapping[str, str], *, is_tagged: bool
    ) -> Iterator[Rows]:
        given = {"labels": self.labels, "weights": self.weights}
        streams = {name: iter(items) for name, items in given.items() if items is not None}
        seen, kinds = 0, set[bool]()
        for examples in filter(len, batches):
            taken: dict[str, Any] = {"labels": examples.labels, "weights": examples.weights}
            for name, stream in streams.items():
                taken[name] = list(map(or_none, islice(stream, len(examples))))
                if len(taken[name]) < len(examples):
                    raise TextmaxentError(
                        f"There are more examples than {name}, which end after {seen + len(taken[name]):,}."
                    )
            columns = {column: list(examples.inputs[name]) for name, column in renamed.items()}
            if self.labels is not None and not self.are_spans:
                if is_tagged:
                    _check_tokenised(columns["X"], seen)
                kinds |= _kinds(taken["labels"])
                if len(kinds) > 1:
                    raise TextmaxentError("The labels mix text and numbers. Make them all one or the other.")
            answers = {
                self.column: taken["labels"],
                "sample_weight": taken["weights"],
                "place": examples.places,
                PICKED_BY: examples.picked_by,
            }
            columns |= {name: cells for name, cells in answers.items() if cells is not None}
            index = None if self.index is None else self.index[seen : seen + len(examples)]
            yield Rows(columns, "the data", range(seen + 1, seen + len(examples) + 1), "row", index)
            seen += len(examples)
        for name, stream in streams.items():
            if next(stream, _NOTHING) is not _NOTHING:
                raise TextmaxentError(f"There are more {name} than examples, which end after {seen:,}.")

    def with_spans_seen(self, texts: list[Any] | None) -> "Targets":
        """The same, knowing whether it holds spans. `texts` are the first of X."""
        if self.labels is None:
            return self
        labels, first = self._peeked(BATCH_ROWS)
        # Tags would need tokens, so empty lists beside texts say that those have no spans.
        has_texts = any(
            len(text) and not isinstance(text, list | tuple)
            for text in texts or ()
            if isinstance(text, Sized)
        )
        are_empty = all(or_none(cell) is None or values.tried(span_items, cell, None) == [] for cell in first)
        are_spans = (has_texts and are_empty) or any(holds_spans(cell, may_have_ids=True) for cell in first)
        return replace(self, labels=labels, are_spans=are_spans)

    def with_tags_seen(self, most: int | None) -> tuple["Targets", list[list[str]]]:
        """The same, still unread, and the tags of its first labelled sentences."""
        labels, first = self._peeked(most)
        tags = []
        for cell in first:
            with suppress(values.BadCell):  # The reader refuses it, with its place.
                tags.append(values.tags(or_none(cell)))
        return replace(self, labels=labels), [list(filter(None, sentence)) for sentence in tags]

    def _peeked(self, most: int | None) -> tuple[Iterable[Any], list[Any]]:
        """The labels, as whole as before, and the first of them."""
        rest = iter(self.labels if self.labels is not None else ())
        first = list(islice(rest, most))
        return self.labels if isinstance(self.labels, Sized) else chain(first, rest), first

    def check_count(self, n_examples: int) -> None:
        for name, given in (("labels", self.labels), ("weights", self.weights)):
            if isinstance(given, Sized) and len(given) != n_examples:
                raise TextmaxentError(f"There are {n_examples:,} examples but {len(given):,} {name}.")


def is_column(given: Any) -> bool:
    """Whether y, or the weights, leave it to a column of X."""
    return given is None or isinstance(given, str)


def index_of(given: Any) -> Any:
    return given.index if hasattr(given, "iloc") else None


def _place(y: Any) -> tuple[Any, str]:
    name = getattr(y, "name", None) if getattr(y, "ndim", 0) == 1 else None
    is_free = isinstance(name, str) and name.isidentifier() and name.lower() not in ("x", "sample_weight")
    return index_of(y), str(name) if is_free else "y"


def training_targets(y: Any, weights: Any, *, takes_matrix: bool) -> Targets:
    matrix = _indicators(y) if takes_matrix else None
    if matrix is None or matrix.shape[1] < 2:
        names = _class_names(y)
        coding = Coding(tuple(range(len(names))), class_names=names)
        return Targets(_items(y, "labels"), _items(weights, "weights"), names, coding, *_place(y))
    if not hasattr(y, "columns"):
        coding = Coding(multi_label=True, indicator_columns=matrix.shape[1])
    else:
        counts = matrix.sum(axis=1)
        is_one_hot = (counts[~np.isnan(counts)] == 1).all() and (matrix == 1).any(axis=0).sum() > 1
        coding = Coding(multi_label=not is_one_hot, indicator_names=_column_names(y))
    return Targets(_row_labels(matrix, coding.columns, coding), _items(weights, "weights"), (), coding)


def later_targets(y: Any, weights: Any, coding: Coding, *, takes_matrix: bool) -> Targets:
    matrix = _indicators(y, len(coding.columns)) if takes_matrix else None
    columns = None if matrix is None else _later_columns(y, matrix.shape[1], coding)
    if matrix is None or columns is None:
        names = _class_names(y)
        return Targets(
            _items(y, "labels"), _items(weights, "weights"), names, coding.meeting(names), *_place(y)
        )
    return Targets(_row_labels(matrix, columns, coding), _items(weights, "weights"), (), coding)


def or_none(cell: Any) -> Any:
    """None in place of pandas' own missing values, also within a list."""
    if isinstance(cell, str) or hasattr(cell, "_asdict"):
        return cell
    if isinstance(cell, list | tuple | np.ndarray):
        items = cell.tolist() if isinstance(cell, np.ndarray) else cell
        return items if values.are_clean(list(items)) else list(map(or_none, items))
    return None if type(cell).__name__ in ("NAType", "NaTType") else cell


def _later_columns(y: Any, width: int, coding: Coding) -> Sequence[Label] | None:
    """The label of each column, or None if the one column holds the labels themselves."""
    if hasattr(y, "columns"):
        names = _column_names(y)
        is_known = (label_numbers(coding.columns or coding.labels, names) >= 0).any()
        # A model that knows its labels only as positions has no names to match.
        if is_known or (width > 1 and not coding.indicator_columns):
            return names
    if width == 1:
        return None
    if coding.indicator_names and width != len(coding.indicator_names):
        raise TextmaxentError(
            f"The matrix of labels has {width} columns, but the model has {len(coding.indicator_names)}: "
            f"{listing(coding.indicator_names)}. Pass a DataFrame, whose columns are matched by name."
        )
    return coding.indicator_names or range(width)


def _indicators(y: Any, width: int | None = None) -> NDArray[Any] | None:
    """y if it is a matrix of 0s and 1s, or lists that make one. A data frame's gaps are NaN."""
    if isinstance(y, list | tuple) and all(isinstance(row, list | tuple | np.ndarray) for row in y):
        width = vector_width(map(tuple, y[:BATCH_ROWS])) if width is None else width
        if width and all(len(row) == width for row in y):
            with suppress(ValueError):
                y = np.array(y)
    if getattr(y, "ndim", 0) != 2:
        return None
    if hasattr(y, "iloc"):
        try:
            matrix = y.astype("Float32").to_numpy(np.float32, na_value=np.nan)
        except (TypeError, ValueError):
            return None
        if matrix.shape[1] > 1 and not ((matrix > 1) | ((matrix < 0) & (matrix != -1))).any():
            is_unknown = np.isnan(matrix) | ((matrix == -1) & (matrix == 0).any())
            return np.where(is_unknown, np.nan, matrix >= LEAST_SCORE)
        return matrix if (np.isin(matrix, (0, 1)) | np.isnan(matrix)).all() else None
    matrix = _dense(y)
    return matrix if matrix.dtype.kind in "biuf" and np.isin(matrix, (0, 1)).all() else None


def _row_labels(matrix: NDArray[Any], columns: Sequence[Label], coding: Coding) -> list[Any]:
    labels: list[Any] = []
    for number, row in enumerate(matrix, 1):
        found = [columns[column] for column in np.flatnonzero(row).tolist()]
        if np.isnan(row).any():
            labels.append(None)
        elif coding.multi_label:
            labels.append(found)
        elif len(found) > 1:
            raise TextmaxentError(
                f"Row {number} of y has the labels {listing(found)}, but the model gives one an example, as "
                "its training data had. For a multi-label model, train on lists of labels or on y.to_numpy()."
            )
        else:
            labels.append(found[0] if found else None)
    return labels


def _column_names(frame: Any) -> tuple[Label, ...]:
    given = frame.columns.tolist()
    are_numbers = all(isinstance(name, int | float) and np.isfinite(name) for name in given)
    names = tuple(given if are_numbers else (values.name(str(name)) for name in given))
    if "" in names or len(set(names)) < len(names):
        raise TextmaxentError(
            f"Each column of y needs a name of its own, but they are {listing(map(repr, given))}."
        )
    return names


def _class_names(y: Any) -> tuple[str, ...]:
    """A column of a dataset knows its `ClassLabel`; that of a streamed one leaves it to its source."""
    feature = getattr(y, "features", None)
    if feature is None and hasattr(y, "column_name"):
        feature = (getattr(y.source, "features", None) or {}).get(y.column_name)
    return tuple(map(values.name, getattr(getattr(feature, "feature", feature), "names", ())))


def _dense(y: Any) -> NDArray[Any]:
    return y.toarray() if hasattr(y, "toarray") else np.asarray(y)


def _items(given: Any, name: str) -> Iterable[Any] | None:
    if is_column(given):
        return None
    if name == "labels" and getattr(given, "ndim", 0) == 2:
        given = _dense(given)[:, 0] if given.shape[1] == 1 else _dense(given)
    if not isinstance(given, Iterable) or isinstance(given, Mapping) or getattr(given, "ndim", 1) == 0:
        raise TextmaxentError(f"The {name} should be a list with one item an example, not {given!r:.60}.")
    return given.tolist() if hasattr(given, "tolist") else given


def _kinds(cells: list[Any]) -> set[bool]:
    """For the labels that are there, whether they are text. A table's would all become text."""
    flat = chain.from_iterable(cell if is_label_list(cell) else (cell,) for cell in cells)
    return {
        isinstance(item, str)
        for item in flat
        if (item.strip() if isinstance(item, str) else isinstance(item, int | float) and item == item)
    }


def _as_given(words: list[Any]) -> Any:
    """Tokens of a Doc as a Doc of their own, with their annotations but not the entities to be learnt."""
    if isinstance(words[0], str):
        return words
    spaces = [bool(word.whitespace_) for word in words]
    doc = type(words[0].doc)(words[0].vocab, words=list(map(str, words)), spaces=spaces)
    for old, new in zip(words, doc, strict=True):
        new.tag, new.pos, new.lemma, new.dep = old.tag, old.pos, old.lemma, old.dep
        new.set_morph(old.morph if old.has_morph() else None)
    copy_extensions(words, doc)
    return doc


def _check_tokenised(sentences: list[Any], before: int) -> None:
    for number, sentence in enumerate(sentences, before + 1):
        if isinstance(sentence, str):
            raise TextmaxentError(
                f"Sentence {number} should be a list of tokens, but is the string {sentence!r:.60}. X is a "
                "list of sentences, and y has a list of tags for each: put a single one in a list. For raw "
                "texts, y has a list of (start, end, label) for each."
            )
