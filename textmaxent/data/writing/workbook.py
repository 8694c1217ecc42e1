"""Writes a table as an Excel workbook, in which text stays text: never a formula, a number or a date."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import openpyxl
from openpyxl.cell import WriteOnlyCell

from textmaxent.base.errors import TextmaxentError
from textmaxent.data.formulas import EXACT_SHEET
from textmaxent.data.writing.records import TableWriter, as_json, cell_text

# Excel's own limits. It cuts off whatever is beyond them.
MAX_ROWS = 1_048_576
_MAX_COLUMNS = 16_384
_MAX_CELL_LENGTH = 32_767
_MAX_DIGITS = 15

_TEXT_FORMAT = "@"
# A workbook spells a character that XML would refuse or change as _x001B_. Text that already looks like
# that has its first underscore escaped.
_ESCAPED = re.compile(
    "[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}[_\x00-\x08\x0b-\x1f\ufffe\uffff])"
)


@contextmanager
def workbook_writer(file: BinaryIO) -> Iterator[TableWriter]:
    book = openpyxl.Workbook(write_only=True)
    try:
        yield _SheetWriter(book.create_sheet(EXACT_SHEET))
    finally:
        book.save(file)  # After an error too, since only this removes the library's temporary file.


class _SheetWriter(TableWriter):
    def __init__(self, sheet: Any) -> None:
        super().__init__()
        self._sheet = sheet
        self._n_rows = 0

    def _write_rows(self, rows: Iterable[Sequence[Any]]) -> None:
        if len(self._header) > _MAX_COLUMNS:
            raise _too_large(f"The table has {len(self._header):,} columns", f"{_MAX_COLUMNS:,}")
        for row in rows:
            self._n_rows += 1
            if self._n_rows > MAX_ROWS:
                raise _too_large("The table has too many rows", f"{MAX_ROWS:,}")
            self._sheet.append(list(map(self._cell, self._header, row)))

    def _cell(self, column: str, value: Any) -> Any:
        value = as_json(value)
        text = _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", cell_text(value))
        if (length := len(text.encode("utf-16-le")) // 2) > _MAX_CELL_LENGTH:
            problem = (
                f"Row {self._n_rows:,} of the output needs {length:,} characters in column {column!r:.60}"
            )
            raise _too_large(problem, f"{_MAX_CELL_LENGTH:,} in a cell")
        cell = WriteOnlyCell(self._sheet, text)
        if type(value) is float or (type(value) is int and abs(value) < 10**_MAX_DIGITS):
            cell.data_type = "n"  # Given the number itself, the library would drop its last digit.
        else:
            # The format keeps what a person types into the cell later as text too.
            cell.data_type, cell.number_format = "s", _TEXT_FORMAT
        return cell


def _too_large(problem: str, limit: str) -> TextmaxentError:
    return TextmaxentError(f"{problem}, and Excel holds at most {limit}. Write .csv or .jsonl instead.")
