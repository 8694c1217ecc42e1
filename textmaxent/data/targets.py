"""An estimator's `y` and `sample_weight`, joined to the data as two more columns.

After that they are read and checked exactly as a table's own columns are.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import is_doc
from textmaxent.data import values
from textmaxent.data.labels.classes import vector_width
from textmaxent.data.labels.coding import Coding
from textmaxent.data.lists import index_of, missing_as_none
from textmaxent.data.offsets import entities_of, holds_spans, span_items
from textmaxent.data.source import (
    BATCH_ROWS,
    LIST_FORMAT,
    ROWS_FORMAT,
    ColumnChoice,
    ReadOptions,
    Rows,
    Source,
)
from textmaxent.model.labels import Label, label_numbers

_ENTITIES = "doc.ents"


def join_targets(
    source: Source, options: ReadOptions, y: Any, weights: Any, coding: Coding | None
) -> tuple[Source, ColumnChoice, Coding | None]:
    """Return the source with a column for each of `y` and `weights` that is given, and their names.

    `coding` is None for a model's first training data. The coding that comes back includes what `y` shows:
    its class names, or the columns of its matrix.
    """
    columns, is_tagged = options.chosen, options.known_task == "tag"
    texts = source.cells(source.columns[0]) if source.format == LIST_FORMAT else []
    if y is not None:
        name, class_names = _free_name(_series_name(y), source), _class_names(y)
        labels, coding = _read_y(y, coding, takes_matrix=not is_tagged)
        labels, first = _peek(labels)
        source = replace(
            _with_column(source, name, labels, "labels", index_of(y)),
            class_names={**source.class_names, name: class_names},
            span_columns=(name,) if is_tagged and _are_spans(first, texts) else (),
        )
        columns = replace(columns, label=name)
    elif is_tagged and any(is_doc(text) and entities_of(text) is not None for text in texts):
        source, columns = _with_entities(source), replace(columns, label=_ENTITIES)
    elif source.format in (LIST_FORMAT, ROWS_FORMAT):
        raise TextmaxentError("The labels are missing: pass them as y or, for dev data, in a tuple (X, y).")
    if weights is not None:
        name, cells = _free_name("sample_weight", source), _as_items(weights, "weights")
        source = _with_column(source, name, cells, "weights")
        columns = replace(columns, weight=name)
    return source, columns, coding


def _with_column(source: Source, name: str, cells: Iterable[Any], what: str, index: Any = None) -> Source:
    """Return the source with one more column. `what` the cells are is said if their number is wrong."""
    n_cells = len(cells) if isinstance(cells, Sized) else None

    def join(batches: Iterator[Rows]) -> Iterator[Rows]:
        rest, end = iter(cells), 0
        for rows in batches:
            own = list(map(missing_as_none, islice(rest, len(rows))))
            start, end = end, end + len(rows)
            if len(own) < len(rows):
                if source.streamed:
                    raise TextmaxentError(
                        f"There are more examples than {what}, which end after {start + len(own):,}."
                    )
                raise _counts_differ(end + sum(map(len, batches)), start + len(own), what)
            rows = replace(rows, columns={**rows.columns, name: own})
            yield rows if index is None else replace(rows, index=index[start:end])
        if list(islice(rest, 1)):
            if n_cells is None:
                raise TextmaxentError(f"There are more {what} than examples, which end after {end:,}.")
            raise _counts_differ(end, n_cells, what)

    once = source.once or n_cells is None
    return replace(source, parts=()).map_batches(
        join, columns=(*source.columns, name), joined_columns=(*source.joined_columns, name), once=once
    )


def _with_entities(source: Source) -> Source:
    """Return a list of Docs with their own entities as a column of spans."""
    (texts,) = source.columns

    def join(batches: Iterator[Rows]) -> Iterator[Rows]:
        for rows in batches:
            spans = [entities_of(doc) if is_doc(doc) else None for doc in rows.columns[texts]]
            yield replace(rows, columns={**rows.columns, _ENTITIES: spans})

    return source.map_batches(
        join, columns=(texts, _ENTITIES), span_columns=(_ENTITIES,), joined_columns=(_ENTITIES,)
    )


def _counts_differ(n_examples: int, n_cells: int, what: str) -> TextmaxentError:
    return TextmaxentError(f"There are {n_examples:,} examples but {n_cells:,} {what}.")


def _series_name(y: Any) -> str:
    """Return the name under which messages refer to y."""
    name = getattr(y, "name", None) if getattr(y, "ndim", 0) == 1 else None
    return name if isinstance(name, str) and name.isidentifier() else "y"


def _free_name(name: str, source: Source) -> str:
    while name.lower() in (column.lower() for column in source.columns):
        name += "_"
    return name


def _class_names(y: Any) -> tuple[str, ...]:
    """Return the names of the `ClassLabel` if y is a dataset's column. A streamed column asks its dataset."""
    feature = getattr(y, "features", None)
    if feature is None and hasattr(y, "column_name"):
        feature = (getattr(y.source, "features", None) or {}).get(y.column_name)
    return tuple(map(values.name, getattr(getattr(feature, "feature", feature), "names", ())))


def _peek(items: Iterable[Any]) -> tuple[Iterable[Any], list[Any]]:
    """Return the items, still whole, and the first of them."""
    rest = iter(items)
    first = list(islice(rest, BATCH_ROWS))
    return items if isinstance(items, Sized) else chain(first, rest), first


def _are_spans(labels: list[Any], texts: list[Any]) -> bool:
    if any(holds_spans(cell, may_have_ids=True) for cell in labels):
        return True
    # Tags would need tokens, so empty lists beside whole texts mean that those texts have no spans.
    has_whole_texts = any(
        isinstance(text, str) or is_doc(text) for text in texts if text is not None and len(text)
    )
    return has_whole_texts and all(
        missing_as_none(cell) is None or values.convert_or(span_items, cell, None) == [] for cell in labels
    )


def _as_items(given: Any, what: str) -> Iterable[Any]:
    if not isinstance(given, Iterable) or isinstance(given, Mapping) or getattr(given, "ndim", 1) == 0:
        raise TextmaxentError(
            f"The {what} should be a list with one item for each example, not {given!r:.60}."
        )
    return given.tolist() if hasattr(given, "tolist") else given


def _read_y(y: Any, coding: Coding | None, *, takes_matrix: bool) -> tuple[Iterable[Any], Coding]:
    """Return a label, or a list of them, for each example; and the coding with what y shows."""
    matrix = _as_indicators(y, None if coding is None else len(coding.columns)) if takes_matrix else None
    if matrix is not None and coding is None and matrix.shape[1] > 1:
        coding = _matrix_coding(y, matrix)
        return _row_labels(matrix, coding.columns, coding), coding
    if matrix is not None and coding is not None and (columns := _column_labels(y, matrix.shape[1], coding)):
        return _row_labels(matrix, columns, coding), coding
    names = _class_names(y)
    if getattr(y, "ndim", 0) == 2:
        y = _dense(y)[:, 0] if y.shape[1] == 1 else _dense(y)
    # A model that is trained on a `ClassLabel`'s ids answers with those ids.
    return _as_items(y, "labels"), coding or Coding(tuple(range(len(names))), class_names=names)


def _as_indicators(y: Any, width: int | None) -> NDArray[Any] | None:
    """Return y as a matrix of 0s and 1s, or None if it is not one. A data frame's gaps become NaN.

    Lists count as a matrix if all have this `width`. With None, the width is inferred.
    """
    if isinstance(y, list | tuple) and all(isinstance(row, list | tuple | np.ndarray) for row in y):
        width = vector_width(map(tuple, y[:BATCH_ROWS])) if width is None else width
        if width and all(len(row) == width for row in y):
            with suppress(ValueError):
                y = np.array(y)
    if getattr(y, "ndim", 0) != 2:
        return None
    if not hasattr(y, "iloc"):
        matrix = _dense(y)
        return matrix if matrix.dtype.kind in "biuf" and np.isin(matrix, (0, 1)).all() else None
    try:
        matrix = y.astype("Float32").to_numpy(np.float32, na_value=np.nan)
    except (TypeError, ValueError):
        return None
    # As in a file's label columns, a cell is a score from 0 to 1, and −1 beside 0s means unknown.
    if matrix.shape[1] > 1 and not ((matrix > 1) | ((matrix < 0) & (matrix != -1))).any():
        is_unknown = np.isnan(matrix) | ((matrix == -1) & (matrix == 0).any())
        return np.where(is_unknown, np.nan, matrix >= values.MIN_SCORE)
    return matrix if (np.isin(matrix, (0, 1)) | np.isnan(matrix)).all() else None


def _matrix_coding(y: Any, matrix: NDArray[Any]) -> Coding:
    """A matrix makes a multi-label model, except for a data frame with exactly one 1 in each row."""
    if not hasattr(y, "columns"):
        return Coding(multi_label=True, indicator_columns=matrix.shape[1])
    counts = matrix.sum(axis=1)
    is_one_hot = (counts[~np.isnan(counts)] == 1).all() and (matrix == 1).any(axis=0).sum() > 1
    return Coding(multi_label=not is_one_hot, indicator_names=_column_names(y))


def _column_labels(y: Any, width: int, coding: Coding) -> Sequence[Label]:
    """Return the model's label for each column of y, or nothing if its one column holds the labels."""
    if hasattr(y, "columns"):
        names = _column_names(y)
        is_known = (label_numbers(coding.columns or coding.labels, names) >= 0).any()
        # A model that knows its labels only as positions has no names to match.
        if is_known or (width > 1 and not coding.indicator_columns):
            return names
    if width == 1:
        return ()
    if coding.indicator_names and width != len(coding.indicator_names):
        raise TextmaxentError(
            f"The matrix of labels has {width} columns, but the model has {len(coding.indicator_names)}: "
            f"{listing(coding.indicator_names)}. Pass a DataFrame, whose columns are matched by name."
        )
    return coding.indicator_names or range(width)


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
                f"Row {number} of y has the labels {listing(found)}, but the model gives each example one, "
                "as in its training. For a multi-label model, train on lists of labels or on y.to_numpy()."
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


def _dense(y: Any) -> NDArray[Any]:
    return y.toarray() if hasattr(y, "toarray") else np.asarray(y)
