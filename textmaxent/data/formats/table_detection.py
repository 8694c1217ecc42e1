"""Recognises a CSV or TSV table in a file with no known extension, and tells it from prose with commas."""

from collections import Counter
from collections.abc import Sequence

from textmaxent.data import names
from textmaxent.data.formats.delimited import guess_separator
from textmaxent.data.formats.header import (
    Cells,
    count_filled,
    find_header,
    find_named_row,
    first_row_is_names,
    guess_column_names,
    known_names,
    label_position,
)
from textmaxent.data.formats.lines import DataFile
from textmaxent.data.formats.plain import Verdict
from textmaxent.data.source import ReadOptions

_MIN_SHARE_OF_EVEN_ROWS = 0.7


def is_table(file: DataFile, options: ReadOptions) -> bool:
    """Whether the file has a header of known names, or rows that mostly have the same number of cells."""
    schema = options.schema
    if options.columns or (schema and (schema.fields or len(schema.texts) > 1)):
        return True
    head = file.unfenced_head()
    separator, records = guess_separator(head, options, "\t")
    rows = [cells for _, cells in records]
    start, n_known = find_named_row(rows, known_names(options)) or (0, 0)
    if not rows or (len(rows[start]) if n_known else max(map(count_filled, rows))) < 2:
        return False
    if n_known > 1:
        return True
    if file.interactive:  # Only the first line is there to judge.
        return n_known == 1 and " " not in head[0][1].strip()
    n_even = max(Counter(map(len, rows[start:])).values())
    is_even = len(rows) > 1 and n_even >= _MIN_SHARE_OF_EVEN_ROWS * len(rows[start:])
    # A model may be given plain lines, whose commas are no separators.
    return is_even and (n_known == 1 or schema is None or separator == "\t")


def table_or_plain(file: DataFile, options: ReadOptions) -> Verdict:
    # Answer prose at once: the program that writes to the pipe may be waiting.
    if file.interactive and any(_is_prose(row) for _, row in guess_separator(file.head(), options, "\t")[1]):
        return Verdict.PLAIN
    records = guess_separator(file.full_head(), options, "\t")[1]
    rows = [cells for _, cells in records]
    if found := find_named_row(rows, known_names(options)):
        return _judge_header(rows[found[0]], rows[found[0] + 1 :], is_first_row=found[0] == 0)
    return _judge_rows(file.name, rows, options, has_blank_lines=records[-1][0] != len(rows))


def _judge_header(header: Cells, body: Sequence[Cells], *, is_first_row: bool) -> Verdict:
    """Judge a row with known column names. A sentence may have them too: "I tried email, text, and phone"."""
    is_even = sum(len(row) == len(header) for row in body) >= _MIN_SHARE_OF_EVEN_ROWS * len(body)
    is_typical, is_names = _is_typical_header(header), first_row_is_names([header])
    if _is_prose(header):
        return Verdict.UNCLEAR if is_even and len(body) > 4 else Verdict.PLAIN
    if not body and not is_first_row:
        return Verdict.PLAIN
    if not is_even:
        has_cells = 2 * sum(len(row) > 1 for row in body) > len(body)
        return Verdict.UNCLEAR if is_names and (has_cells or (is_typical and is_first_row)) else Verdict.PLAIN
    if _has_spaces_after_separators(header):
        is_clear = is_typical and bool(body)
    else:
        is_clear = is_typical or len(body) > 2 or (is_names and is_first_row and bool(body))
    return Verdict.STRUCTURED if is_clear else Verdict.UNCLEAR


def _judge_rows(name: str, rows: Sequence[Cells], options: ReadOptions, *, has_blank_lines: bool) -> Verdict:
    """Judge rows with no known column names, by whether they are all alike or have a column of labels."""
    is_even = len(set(map(len, rows))) == 1 and not has_blank_lines
    has_labels = len(rows) > 10 and label_position(rows) is not None
    if not (is_even or has_labels):
        return Verdict.PLAIN
    header = find_header(name, rows, options)
    if not header.cells and not header.start and guess_column_names(rows, len(header.names), options.schema):
        return Verdict.STRUCTURED
    has_one_word_column = any(" " not in "".join(column) for column in zip(*rows, strict=False))
    return Verdict.UNCLEAR if has_one_word_column or len(rows) > 10 else Verdict.PLAIN


def _has_spaces_after_separators(row: Cells) -> bool:
    return any(cell.startswith(" ") for cell in row[1:])


def _is_prose(row: Cells) -> bool:
    """A sentence has a space after its commas, and several words between some of them."""
    has_phrase = any(len(cell.split()) > 1 for cell in row)
    is_header = _is_typical_header(row) and first_row_is_names([row])
    return _has_spaces_after_separators(row) and has_phrase and not is_header


def _is_typical_header(row: Cells) -> bool:
    """Whether the row names a text and an id or a label. A sentence would hardly list `text` and `id`."""
    others = (("id", "idx", ""), *names.LABELS, *names.TAGS)
    return bool(names.find_usual(names.TEXTS + names.TOKENS, row) and names.find_usual(others, row))
