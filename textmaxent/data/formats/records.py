"""Data whose rows name their own columns: Python dictionaries, data frames, JSON and Arrow."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import permutations
from typing import Any

from textmaxent.base.errors import TextmaxentError
from textmaxent.data.names import fold, unique_names
from textmaxent.data.source import BATCH_ROWS, Reader, Rows, Source, in_batches
from textmaxent.data.values import is_spacy_pair


def open_mappings(data: Iterable[Any], format: str = "python") -> Source:
    name = "the data"

    def read() -> Iterator[Rows]:
        return record_batches(name, enumerate(map(as_record, data), 1), "row")

    return record_source(name, read, format, once=isinstance(data, Iterator))


def as_record(item: Any) -> Any:
    """Return one of spaCy's pairs as a dictionary with a `text`. Any other item is unchanged."""
    return {**item[1], "text": item[0]} if is_spacy_pair(item) else item


def open_columns(data: Mapping[Any, Any]) -> Source:
    """A mapping of names to columns, such as `Dataset.map` passes with `batched=True`."""
    columns = {key: data[key] for key in data}
    lengths = {len(cells) if hasattr(cells, "__len__") else None for cells in columns.values()}
    if len(lengths) != 1 or None in lengths or any(isinstance(cells, str) for cells in columns.values()):
        raise TextmaxentError("A dictionary of data must map column names to lists of one length.")
    rows = zip(*columns.values(), strict=True)
    return open_mappings([dict(zip(columns, cells, strict=True)) for cells in rows])


def open_frame(frame: Any) -> Source:
    name = "the data frame"
    names = unique_names(map(str, frame.columns))

    def records() -> Iterator[dict[str, Any]]:
        for start in range(0, len(frame), BATCH_ROWS):
            part = frame.iloc[start : start + BATCH_ROWS].astype(object)
            for cells in part.where(part.notna(), None).itertuples(index=False, name=None):
                yield dict(zip(names, cells, strict=True))

    def read() -> Iterator[Rows]:
        for rows in record_batches(name, enumerate(records(), 1), "row"):
            yield replace(rows, index=frame.index[rows.numbers[0] - 1 : rows.numbers[-1]])

    return record_source(name, read, "python", names)


def record_batches(
    name: str, records: Iterable[tuple[int, Any]], unit: str, pause: Callable[[], bool] | None = None
) -> Iterator[Rows]:
    """Batch numbered dictionaries. A record that lacks a key gets None in that column."""

    def size(numbered: tuple[int, Any]) -> int:
        number, record = numbered
        if not isinstance(record, Mapping):
            raise TextmaxentError(
                f"{name}, {unit} {number} is of type {type(record).__name__}, but each example must name "
                'its columns, as in {"text": "...", "label": "..."}.'
            )
        return sum(map(_characters, record.values()))

    for batch in in_batches(records, size, pause):
        keys = dict.fromkeys(key for _, record in batch for key in record)
        columns = {str(key): [record.get(key) for _, record in batch] for key in keys}
        yield Rows(columns, name, [number for number, _ in batch], unit)


def _characters(value: Any) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    return 8 * len(value) if isinstance(value, list | tuple | dict) else 8


def record_source(
    name: str, read: Reader, format: str, columns: tuple[str, ...] = (), *, once: bool = False
) -> Source:
    """A source whose batches all have the same `columns`: by default, those of the first batch."""
    source = Source(name, columns, read, format, once=once).with_sample()
    if source.sample is None and not columns:
        raise TextmaxentError(f"{name} is empty.")
    columns = columns or tuple(source.sample.columns if source.sample else ())

    def completed(rows: Rows) -> Rows:
        whole = {column: [None] * len(rows) for column in columns} | dict(rows.columns)
        _fill_from_other_spellings(whole)
        return replace(rows, columns=whole)

    return source.map_batches(lambda batches: map(completed, batches), columns=columns)


def _fill_from_other_spellings(columns: dict[str, list[Any]]) -> None:
    """Fill the gaps in `text` from a column such as `Text`: records may spell a key differently."""
    spellings: dict[str, list[str]] = {}
    for column in columns:
        spellings.setdefault(fold(column), []).append(column)
    for alike in spellings.values():
        for column, other in permutations(alike[:10], 2):
            pairs = zip(columns[column], columns[other], strict=True)
            columns[column] = [theirs if mine is None else mine for mine, theirs in pairs]
