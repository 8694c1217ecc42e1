"""Streaming writers of records: the input's columns, then the results."""

import csv
import json
import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from textmaxent.base.errors import warn
from textmaxent.data.formulas import spreadsheet_safe
from textmaxent.data.names import PLACE, renamed_inputs
from textmaxent.data.source import Rows

_SURROGATE = re.compile("[\ud800-\udfff]")
# JSON leaves these as they are, but a terminal obeys some, and other readers end a line at the rest.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def with_results(inputs: Mapping[str, Any], results: Mapping[str, Any]) -> dict[str, Any]:
    """The input's columns and then the results. An input with a result's name is renamed `input_NAME`."""
    return {new: inputs[old] for old, new in renamed_inputs(inputs, results).items()} | dict(results)


class RecordWriter(ABC):
    """Writes a record for each row of input."""

    def write(
        self, results: Mapping[str, Sequence[Any]], rows: Rows | None = None, replaced: Sequence[str] = ()
    ) -> None:
        """`results` has one value a row under each name. Input columns that are `replaced` are left out."""
        inputs = {name: cells for name, cells in rows.columns.items() if name not in replaced} if rows else {}
        self._write_columns(with_results(inputs, results))

    @abstractmethod
    def _write_columns(self, columns: Mapping[str, Sequence[Any]]) -> None: ...


class JsonLinesWriter(RecordWriter):
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def _write_columns(self, columns: Mapping[str, Sequence[Any]]) -> None:
        for cells in zip(*columns.values(), strict=True):
            self._stream.write(json_text(dict(zip(columns, cells, strict=True))) + "\n")
        self._stream.flush()


class TableWriter(RecordWriter):
    """Writes rows under a header, which has the columns of the first batch."""

    def __init__(self) -> None:
        self._header: list[str] = []
        self._late_columns: set[str] = set()

    def _write_columns(self, columns: Mapping[str, Sequence[Any]]) -> None:
        if not self._header:
            self._header = list(columns)
            self._write_rows([self._header])
        for name in sorted(columns.keys() - self._header - self._late_columns):
            self._late_columns.add(name)
            warn(f"Column {name!r} first appears after the header was written. Use JSON Lines to keep it.")
        empty = [None] * len(next(iter(columns.values())))
        self._write_rows(zip(*(columns.get(name, empty) for name in self._header), strict=True))

    @abstractmethod
    def _write_rows(self, rows: Iterable[Sequence[Any]]) -> None: ...


class CsvWriter(TableWriter):
    """Writes CSV. Unless it is `exact`, it guards the cells that a spreadsheet would run as formulas."""

    def __init__(self, stream: TextIO, *, exact: bool = False) -> None:
        super().__init__()
        self._stream, self._is_exact = stream, exact
        self.guarded = Counter[str]()
        """How many cells were guarded in each column."""

    def _write_rows(self, rows: Iterable[Sequence[Any]]) -> None:
        # Files from `audit` and `suggest` have these columns, and lose their guards when they are read back.
        is_list = set(PLACE) <= set(self._header)

        def written(column: str, value: Any) -> str:
            text = cell_text(value)
            safe = text if self._is_exact else spreadsheet_safe(text, reversible=is_list)
            if safe != text:
                self.guarded[column] += 1
            return safe

        # Only with its default line end does `csv` quote a lone carriage return in every Python version.
        csv.writer(_RowsEndingInNewline(self._stream)).writerows(
            map(written, self._header, row) for row in rows
        )
        self._stream.flush()


class _RowsEndingInNewline:
    """A stream for `csv.writer` that replaces the CRLF after each row with the stream's own line end."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, row: str) -> None:
        self._stream.write(row.removesuffix("\r\n") + "\n")


def cell_text(value: Any) -> str:
    """A value as the text of a table's cell. Lists and dictionaries are written as JSON."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    value = as_json(value)
    if value is None:
        return ""
    return cell_text(value) if isinstance(value, str) else json_text(value)


def json_text(value: Any) -> str:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError):
        text = json.dumps(as_json(value), ensure_ascii=False)
    return _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def as_json(value: Any) -> Any:
    """The value converted to the types that JSON has. NaN and infinities become None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    return value if value is None or isinstance(value, str | int) else str(value)
