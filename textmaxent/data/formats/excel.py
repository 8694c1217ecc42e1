"""Excel workbooks. A sheet is chosen by --subset, by its split's name, or as the only one with a header."""

import datetime
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from textmaxent.base.errors import TextmaxentError, flag, listing, suggest, warn
from textmaxent.data import values
from textmaxent.data.formats.header import count_filled, find_header, find_named_row, known_names
from textmaxent.data.formats.lines import DataFile, translate_read_errors
from textmaxent.data.formats.table import Record, table_batches
from textmaxent.data.formulas import EXACT_SHEET
from textmaxent.data.names import choose_split, matches, splits_among
from textmaxent.data.source import ReadOptions, Rows, Source

_N_SAMPLE_ROWS = 200
# How a workbook spells control characters, and an underscore that would otherwise start such an escape.
_ESCAPE = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_")


def open_excel(file: DataFile, options: ReadOptions) -> Source:
    path = file.disk_path("excel")
    with _workbook(path) as book:
        samples = {
            sheet.title: list(
                islice((row for row in _records(sheet) if count_filled(row[1])), _N_SAMPLE_ROWS)
            )
            for sheet in book.worksheets
            if sheet.sheet_state == "visible" or options.subset
        }
    samples = {title: sample for title, sample in samples.items() if sample}
    if not samples:
        raise TextmaxentError(f"{path} is empty.")
    splits = splits_among(list(samples), options.subset)
    if not splits:
        options.refuse_unused(str(path), "read as one sheet", "split")
        return _open_sheet(path, _choose_sheet(path, samples, options), samples, options)
    split = choose_split(str(path), splits, options.split, options.default_split)
    return _open_sheet(path, split, samples, options).as_split(split, splits)


def _choose_sheet(path: Path, samples: dict[str, list[Record]], options: ReadOptions) -> str:
    if options.subset:
        if found := matches(options.subset, list(samples)):
            return found[0]
        raise TextmaxentError(
            f"{path} has no data on a sheet {options.subset!r}. {suggest(options.subset, samples)}"
        )
    known = known_names(options)
    names = {
        title: (find_named_row([cells for _, cells in sample], known) or (0, 0))[1]
        for title, sample in samples.items()
    }
    best = [title for title, count in names.items() if min(count, 2) == min(max(names.values()), 2)]
    if len(best) > 1:
        raise TextmaxentError(
            f"{path} has several sheets of data. Choose one with {flag('subset')}: {listing(best)}."
        )
    return best[0]


def _open_sheet(path: Path, title: str, samples: dict[str, list[Record]], options: ReadOptions) -> Source:
    name = f"{path} (sheet {title})"
    sample = samples[title]
    width = max(len(cells) for _, cells in sample)

    def padded(cells: list[str]) -> list[str]:
        return cells + [""] * (width - len(cells)) if count_filled(cells) else []

    header = find_header(name, [padded(cells) for _, cells in sample], options)
    start = sample[header.start - 1][0] + 1 if header.cells else sample[header.start][0]

    def read() -> Iterator[Rows]:
        with _workbook(path) as book, _workbook(path, formulas=True) as formulas:
            records = _checked_records(name, book[title], formulas[title], start)
            rows = ((number, padded(cells)) for number, cells in records)
            yield from table_batches(name, header, rows, "row", exact=title == EXACT_SHEET)

    return Source(name, header.names, read, "excel", has_header=header.named)


@contextmanager
def _workbook(path: Path, *, formulas: bool = False) -> Iterator[Any]:
    import openpyxl

    with ExitStack() as stack:
        with translate_read_errors(str(path)):
            file = stack.enter_context(open(path, "rb"))
        try:
            with warnings.catch_warnings(action="ignore"):  # They are about styles.
                book = openpyxl.load_workbook(file, read_only=True, data_only=not formulas)
            stack.callback(book.close)
            yield book
        except (TextmaxentError, Warning):
            raise
        except Exception as error:  # The library passes on the errors of its ZIP and XML parsers.
            raise TextmaxentError(
                f"Cannot read {path} as an Excel workbook ({error}). Save it again as .xlsx with no "
                f"password, or name its true format with {flag('input-format')}."
            ) from error


def _cells(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # Some programs store wrong ones, which would cut the table short.
    return enumerate(sheet.iter_rows(), 1)


def _records(sheet: Any) -> Iterator[Record]:
    return ((number, [_cell_text(cell) for cell in row]) for number, row in _cells(sheet))


def _checked_records(name: str, sheet: Any, formulas: Any, start: int) -> Iterator[Record]:
    """The records from row `start` on, with a warning of the first cell whose formula gave no value."""
    sources = _cells(formulas)
    warned = False
    for number, row in islice(_cells(sheet), start - 1, None):
        lost = [at for at, cell in enumerate(row) if cell.data_type == "e"]
        empty = [at for at, cell in enumerate(row) if cell.value is None and cell.data_type == "n"]
        if empty and not warned:
            written = next(cells for other, cells in sources if other == number)
            lost += [at for at in empty if written[at].data_type == "f"]
        if lost and not warned:
            warned = True
            warn(
                f"{name}, cell {row[lost[0]].coordinate} holds an error, or a formula that was never "
                "calculated. Such cells are read as empty. Fix them in a spreadsheet and save it again."
            )
        yield number, [_cell_text(cell) for cell in row]


def _cell_text(cell: Any) -> str:
    value = cell.value
    if cell.data_type == "e":
        return ""
    if isinstance(value, str):
        return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value) if isinstance(value, datetime.timedelta) else values.plain(value)
