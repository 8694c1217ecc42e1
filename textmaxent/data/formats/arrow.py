"""Parquet files and Arrow tables, with the class names that Hugging Face stores beside them."""

import json
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from textmaxent.base.errors import TextmaxentError
from textmaxent.data.formats.lines import DataFile, translate_read_errors
from textmaxent.data.formats.records import record_source
from textmaxent.data.source import BATCH_CHARACTERS, BATCH_ROWS, ReadOptions, Rows, Source


def open_parquet(file: DataFile, options: ReadOptions) -> Source:
    import pyarrow
    import pyarrow.parquet

    path = file.disk_path("parquet")

    def contents() -> Iterator[Any]:
        """Yield the Arrow schema, and then the batches."""
        try:
            with translate_read_errors(str(path)), open(path, "rb") as stream:
                parquet = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
                yield parquet.schema_arrow
                yield from parquet.iter_batches(BATCH_ROWS, use_threads=False)
        except pyarrow.ArrowException as error:
            raise TextmaxentError(f"Cannot read {path}: it is not a whole Parquet file ({error})") from error

    def tables() -> Iterator[Any]:
        batches = contents()
        next(batches)
        return batches

    schema = next(contents())
    stored = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    features = stored.get("info", {}).get("features") or {}
    return arrow_source(str(path), tables, "parquet", tuple(schema.names), features)


def arrow_source(
    name: str,
    tables: Callable[[], Iterable[Any]],
    format: str,
    columns: tuple[str, ...],
    features: Mapping[str, Any],
) -> Source:
    """A source of the Arrow `tables`. Those with long texts are cut into smaller batches."""

    def read() -> Iterator[Rows]:
        done = 0
        for table in tables():
            step = max(1, table.num_rows * BATCH_CHARACTERS // max(table.nbytes, BATCH_CHARACTERS))
            for start in range(0, table.num_rows, step):
                part = table.slice(start, step)
                yield Rows(part.to_pydict(), name, range(done + 1, done + part.num_rows + 1), "row")
                done += part.num_rows

    return with_class_names(name, read, format, columns, features)


def with_class_names(
    name: str,
    read: Callable[[], Iterator[Rows]],
    format: str,
    columns: tuple[str, ...],
    features: Mapping[str, Any],
    changed: Callable[[list[str]], Container[str]] = lambda columns: (),
) -> Source:
    """A source whose `ClassLabel` columns hold names in place of ids.

    `features` is what `datasets.Features.to_dict` gives. `changed` says which columns a transform has
    altered: their names no longer apply.
    """
    declared = {column: names for column, feature in features.items() if (names := _class_names(feature))}
    stale = changed(list(declared)) if declared else ()
    classes = {column: names for column, names in declared.items() if column not in stale}

    def read_named() -> Iterator[Rows]:
        for rows in read():
            named = {
                column: _ids_to_names(rows, column, classes[column])
                for column in classes
                if column in rows.columns
            }
            yield replace(rows, columns={**rows.columns, **named})

    class_names = {column: classes.get(column, []) for column in declared}
    return replace(record_source(name, read_named, format, columns), class_names=class_names)


def _class_names(feature: Any) -> list[str] | None:
    if isinstance(feature, list) and feature:
        return _class_names(feature[0])
    if not isinstance(feature, dict):
        return None
    return (
        feature.get("names") if feature.get("_type") == "ClassLabel" else _class_names(feature.get("feature"))
    )


def _ids_to_names(rows: Rows, column: str, names: list[str]) -> list[Any]:
    def look_up(value: Any, row: int) -> Any:
        if isinstance(value, list):
            return [look_up(item, row) for item in value]
        if type(value) is not int:
            return value
        if value >= len(names):
            raise TextmaxentError(
                f"{rows.where(row)}: column {column!r} holds class {value}, but has only {len(names)} names."
            )
        return names[value] if value >= 0 else None

    return [look_up(value, row) for row, value in enumerate(rows.columns[column])]
