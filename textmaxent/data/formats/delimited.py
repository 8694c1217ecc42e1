"""CSV and TSV, with commas, tabs, semicolons or bars between the cells.

A CSV writer puts quotes around cells that need them, but many TSV files hold quotes as ordinary text. The
`csv` module reads a whole file in one of these two ways.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile
from typing import Any

from textmaxent.base.errors import TextmaxentError, warn
from textmaxent.data.formats.header import count_filled, find_header, find_named_row, known_names, used_width
from textmaxent.data.formats.lines import MAX_LINE_LENGTH, DataFile, Line, is_fence
from textmaxent.data.formats.table import Record, table_batches
from textmaxent.data.source import ReadOptions, Rows, Source

_SEPARATORS = {",": "a comma", "\t": "a tab", ";": "a semicolon", "|": "a bar"}
_ONE_COLUMN = "\x1f"
"""A separator that no file uses, with which every line is one cell."""
_N_SAMPLE_ROWS = 200
_VALID_CELL = re.compile(r'[^"]*| ?"[^"]*(""[^"]*)*"')


def open_csv(file: DataFile, options: ReadOptions) -> Source:
    return _open_delimited(file, options, ",")


def open_tsv(file: DataFile, options: ReadOptions) -> Source:
    return _open_delimited(file, options, "\t")


def _open_delimited(file: DataFile, options: ReadOptions, expected_separator: str) -> Source:
    head = file.full_head()
    separator, sample = guess_separator(head, options, expected_separator)
    if not sample:
        raise TextmaxentError(f"{file.name} is empty.")
    header = find_header(file.name, [cells for _, cells in sample], options)
    is_padded = len(header.cells) > 1 and all(cell[:1] == " " for cell in header.cells[1:])
    if is_padded:
        header = replace(header, cells=[cell.lstrip(" ") for cell in header.cells])
    start = sample[header.start - bool(header.cells)][0]
    separator_name = _SEPARATORS.get(separator, "the separator")
    advice = f"Put double quotes around a cell that holds {separator_name}, and double each quote inside it."

    def body(lines: Iterable[Line]) -> Iterator[Line]:
        return dropwhile(lambda line: line[0] < start, lines)

    def read() -> Iterator[Rows]:
        # The start of a pipe may end inside a quoted cell, which is then no sign of a stray quote.
        can_tell = separator == "\t" or not file.once or file.head_is_whole_file
        stray = can_tell and _find_stray_quote(
            lambda: body(head if file.once else file.lines()), separator, header.width
        )
        if stray and separator != "\t":
            warn(f"{file.name}, line {stray} has a stray double quote, so all quotes are read as text.")
        quoting = csv.QUOTE_NONE if stray else csv.QUOTE_MINIMAL
        lines = body(file.lines())
        records = _records(file.name, lines, separator, quoting=quoting, skipinitialspace=is_padded)
        if header.cells:
            next(records, None)
        yield from table_batches(file.name, header, records, "line", advice, file.is_waiting)

    format = "tsv" if separator == "\t" else "csv"
    return Source(file.name, header.names, read, format, has_header=header.named, once=file.once)


def guess_separator(head: Sequence[Line], options: ReadOptions, expected: str) -> tuple[str, list[Record]]:
    """The separator that makes the best table of `head`, and the rows of that table that are not blank."""
    separators = list(dict.fromkeys([expected, *_SEPARATORS, _ONE_COLUMN]))
    if len(options.columns or ()) == 1:
        separators = [_ONE_COLUMN]
    elif head and (declared := re.fullmatch(r'"?sep=([^"\r\n])"?\s*', head[0][1])):
        head, separators = head[1:], [declared[1]]
    known = known_names(options)

    def merit(separator: str) -> tuple[int, float]:
        """How many known names the header has, and then the share of rows that have the usual width."""
        rows = [cells for _, cells in samples[separator]]
        index, names = find_named_row(rows, known) or (0, 0)
        if not rows or (separator != _ONE_COLUMN and names and len(rows[index]) == 1):
            return -1, 0
        width, count = Counter(map(len, rows[index:])).most_common(1)[0]
        if separator == _ONE_COLUMN:
            # A title may be a known name too, so this counts only if no other row of names is found.
            return (names, 0) if names else (0, 0.7)
        if names:
            return names, count / len(rows[index:])
        if width == 1:
            return 0, 0
        # Commas may well occur once in every text; tabs do not.
        return 0, count / len(rows) + 0.15 * (separator == "\t") + 0.1 * (separator == expected)

    samples = {separator: _sample(head, separator) for separator in separators}
    best = max(separators, key=merit)
    return best, samples[best]


def _sample(head: Sequence[Line], separator: str) -> list[Record]:
    widths = Counter(line.count("\t") + 1 for _, line in head if "\t" in line)
    has_stray_quote = (
        separator == "\t" and widths and _find_stray_quote(lambda: head, "\t", widths.most_common(1)[0][0])
    )
    quoting = csv.QUOTE_NONE if has_stray_quote else csv.QUOTE_MINIMAL
    records = _records("The data", head, separator, quoting=quoting, strict=False)
    return [record for record in records if count_filled(record[1])][:_N_SAMPLE_ROWS]


def _find_stray_quote(lines: Callable[[], Iterable[Line]], separator: str, width: int) -> int | None:
    """The number of the first line whose quotes break the CSV rules, if all quotes should be read as text.

    That is so if every row has `width` cells without the help of quotes, and most rows have none.
    """
    stray, n_lines, n_quoted = None, 0, 0
    for number, line in lines():
        n_lines += not line.isspace()
        if '"' in line:
            cells = line.rstrip("\r\n").split(separator)
            if not used_width(cells) <= width <= len(cells):
                return None
            if all(map(_VALID_CELL.fullmatch, cells)):
                n_quoted += 1
            else:
                stray = stray or number
    if stray is None or 2 * n_quoted > n_lines:
        return None
    if separator == "\t":
        return stray
    # The lines of a quoted text may each hold as many commas as a row does.
    try:
        deque(_records("", lines(), separator), maxlen=0)
    except TextmaxentError:
        return stray
    return None


def _records(name: str, lines: Iterable[Line], separator: str, **dialect: Any) -> Iterator[Record]:
    """Parse the lines with the `csv` module. Each record has the number of its first line."""
    dialect.setdefault("strict", True)
    taken: list[Line] = []
    # The module's limit on a cell's size is process-wide, so it is raised only while a long row is parsed.
    usual_limit, is_raised = csv.field_size_limit(), False

    def feed() -> Iterator[str]:
        nonlocal is_raised
        for line in lines:
            if taken or len(line[1]) > usual_limit:
                is_raised = True
                csv.field_size_limit(max(usual_limit, MAX_LINE_LENGTH))
            taken.append(line)
            yield line[1]

    def restore_limit() -> None:
        nonlocal is_raised
        if is_raised:
            is_raised = False
            csv.field_size_limit(usual_limit)

    try:
        for cells in csv.reader(feed(), delimiter=separator, **dialect):
            restore_limit()
            number, line = taken[0]
            if len(taken) > 1 and separator == "\t" and dialect["strict"]:
                _refuse_merged_rows(taken, len(cells))
            taken.clear()
            if not is_fence(line):
                yield number, [] if line.isspace() else cells
    except csv.Error as error:
        raise TextmaxentError(
            f"{name}, line {taken[0][0]} has a stray double quote, or too long a cell ({error}). Put double "
            "quotes around a cell that holds one, and double each quote inside it."
        ) from None
    finally:
        restore_limit()


def _refuse_merged_rows(lines: Sequence[Line], width: int) -> None:
    """Refuse a quoted cell that spans several lines which each look like a whole row."""
    if width > 1 and all(line.count("\t") + 1 >= width for _, line in lines):
        raise csv.Error(f"it would join {len(lines)} rows")
