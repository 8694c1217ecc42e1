"""Streaming writers of JSON Lines and CSV: the input's columns, then the results."""

import csv
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TextIO

from textmaxent.base.errors import warn
from textmaxent.data.formulas import spreadsheet_safe
from textmaxent.data.names import fold
from textmaxent.data.source import Rows

_SURROGATE = re.compile("[\ud800-\udfff]")
# JSON leaves these as they are, but a terminal obeys some, and other readers end a line at the rest.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def with_results(inputs: Mapping[str, Any], results: Mapping[str, Any]) -> dict[str, Any]:
    """An input column with the name of a result is kept as `input_NAME`."""
    result_names = set(map(fold, results))
    merged: dict[str, Any] = {}
    for name, cells in inputs.items():
        if fold(name) in result_names:
            while name in inputs or name in merged or fold(name) in result_names:
                name = f"input_{name}"
        merged[name] = cells
    return merged | dict(results)


class _RecordWriter:
    """The input columns that are `replaced` are left out."""

    def __init__(self, stream: TextIO, *, replaced: Sequence[str] = ()) -> None:
        self._stream = stream
        self._replaced = replaced

    def _merged(self, results: Mapping[str, Sequence[Any]], rows: Rows | None) -> dict[str, Sequence[Any]]:
        columns = rows.columns if rows else {}
        return with_results({name: columns[name] for name in columns if name not in self._replaced}, results)


class JsonLinesWriter(_RecordWriter):
    def write(self, results: Mapping[str, Sequence[Any]], rows: Rows | None = None) -> None:
        """`results` has one value a row under each name."""
        columns = self._merged(results, rows)
        for cells in zip(*columns.values(), strict=True):
            self._stream.write(_json(dict(zip(columns, cells, strict=True))) + "\n")
        self._stream.flush()


class CsvWriter(_RecordWriter):
    def __init__(self, stream: TextIO, *, replaced: Sequence[str] = ()) -> None:
        super().__init__(stream, replaced=replaced)
        self._header: list[str] | None = None
        self._late: set[str] = set()

    def write(self, results: Mapping[str, Sequence[Any]], rows: Rows | None = None) -> None:
        """`results` has one value a row under each name. The first call writes the header."""
        columns = self._merged(results, rows)
        if self._header is None:
            self._header = list(columns)
            self._write_rows(iter([self._header]))
        for name in sorted(columns.keys() - self._header - self._late):
            self._late.add(name)
            warn(
                f"Column {name!r} first appears after the CSV header was written. Use JSON Lines to keep it."
            )
        empty = [None] * len(next(iter(columns.values())))
        self._write_rows(zip(*(columns.get(name, empty) for name in self._header), strict=True))
        self._stream.flush()

    def _write_rows(self, rows: Iterator[Sequence[Any]]) -> None:
        # Only with its default line end does `csv` quote a lone carriage return in every Python version.
        csv.writer(_Newlines(self._stream)).writerows(map(_cell, row) for row in rows)


class _Newlines:
    """Ends each row as the stream ends its lines."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, row: str) -> None:
        self._stream.write(row.removesuffix("\r\n") + "\n")


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return spreadsheet_safe(value if value.isascii() else _SURROGATE.sub("\ufffd", value))
    value = as_json(value)
    if value is None:
        return ""
    return _cell(value) if isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError):
        text = json.dumps(as_json(value), ensure_ascii=False)
    return _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def as_json(value: Any) -> Any:
    """The value in the types that JSON has."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    return value if value is None or isinstance(value, str | int) else str(value)
