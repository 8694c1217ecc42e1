"""Finds a table's header below any title rows, and names the columns of a table that has none."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

from textmaxent.base.errors import TextmaxentError, flag, listing
from textmaxent.base.examples import Schema
from textmaxent.data.names import TEXTS, USUAL, fold, is_usual, unique_names
from textmaxent.data.source import ReadOptions

_MAX_TITLE_ROWS = 30
_NUMBER = re.compile(r"\s*[-+]?\d*[.,]?\d+\s*")
_NAME = re.compile(r"[^\W\d][\w.#/()-]*( [\w.#/()-]+){0,2}(?<!\.)|\w+\.")

Cells = Sequence[str]


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    start: int
    """The index of the first row of data."""
    width: int
    """How many cells a row has, counting those that are empty throughout."""
    cells: Cells = ()
    """The header as it stands in the file, if there is one."""
    named: bool = True
    """False if the columns have no names, and go by their positions."""


def known_names(options: ReadOptions) -> frozenset[str]:
    """The folded names that mark a row as a header: the usual ones, the user's and the model's."""
    schema = options.schema
    remembered = (*schema.header, *schema.inputs, schema.label) if schema else ()
    given = (*options.names, *(options.columns or ()), *remembered)
    return USUAL | {fold(name) for name in given if not name.isdigit()}


def count_filled(cells: Cells) -> int:
    return sum(1 for cell in cells if cell.strip())


def used_width(cells: Cells) -> int:
    """The number of cells, without empty ones at the end."""
    return max((position for position, cell in enumerate(cells, 1) if cell.strip()), default=0)


def find_named_row(rows: Sequence[Cells], known: frozenset[str]) -> tuple[int, int] | None:
    """The index of the row with the most `known` column names, and their number. None if no row has any."""
    best: tuple[int, int] | None = None
    widest_above = 0
    for index, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        hits = [at for at, cell in enumerate(row) if len(cell) < 500 and fold(cell) in known]
        count = len({fold(row[at]) for at in hits if not _is_value(rows, index, at)})
        if count > 1 or (count == 1 and count_filled(row) > widest_above):
            below_title = best is not None and used_width(rows[best[0]]) == 1
            if best is None or count > best[1] or below_title:
                best = (index, count)
        widest_above = max(widest_above, count_filled(row))
    return best


def find_header(name: str, rows: Sequence[Cells], options: ReadOptions) -> Header:
    """Find the header among `rows`, the table's first rows that are not blank."""
    found = find_named_row(rows, known_names(options))
    if found and options.columns and found[1] < min(2, len(options.columns)):
        found = None
    index = found[0] if found else _skip_titles(rows)
    body = rows[index:]
    if found or _is_header(body, has_given_names=bool(options.columns)):
        cells = rows[index]
        # A last column may lack a name. If it is seldom filled, it holds only the overflow of broken rows.
        width = max(used_width(cells), median_low(used_width(row[: len(cells)]) for row in body[1:] or body))
        given, own = ([fold(cell) for cell in row] for row in (options.columns or (), cells[:width]))
        if given != own and sorted(given) == sorted(own):
            raise TextmaxentError(
                f"{flag('columns')} gives {listing(given)}, but the header of {name} has the order "
                f"{listing(own)}."
            )
        names = _given_names(name, options.columns, width, len(cells)) if options.columns else cells[:width]
        return Header(unique_names(names), index + 1, len(cells), cells)
    most = Counter(map(len, body)).most_common(1)[0][0]
    width = max(used_width(row[:most]) for row in body)
    if options.columns:
        return Header(unique_names(_given_names(name, options.columns, width, most)), index, most)
    return Header(unique_names([""] * width), index, most, named=False)


def label_position(rows: Sequence[Cells]) -> int | None:
    """Which of two columns holds the labels, if one clearly has shorter values that repeat."""
    pairs = [row for row in rows if len(row) >= 2]
    kinds = [len({row[at] for row in pairs}) for at in (0, 1)]
    lengths = [sum(len(row[at]) for row in pairs) for at in (0, 1)]
    spaced = [sum(" " in row[at].strip() for row in pairs) for at in (0, 1)]
    for label, text in ((0, 1), (1, 0)):
        wordier = lengths[label] < lengths[text] or spaced[label] < spaced[text] / 2
        plain = spaced[label] == 0 and 2 * spaced[text] > len(pairs)
        if kinds[label] < 0.8 * (len(pairs) if plain else kinds[text]) and wordier:
            return label
    return None


def _count_repeats(rows: Sequence[Cells], index: int, at: int) -> int:
    """How often a cell comes again in its column. A repeated header, as in joined files, does not count."""
    row = rows[index]
    return sum(at < len(other) and other[at] == row[at] and other != row for other in rows)


def _is_value(rows: Sequence[Cells], index: int, at: int) -> bool:
    """Whether a cell with a known name is really a label, as `question` or `review` may be.

    Unlike a column's name, a label repeats in its column or stands beside a sentence.
    """
    row = rows[index]
    if fold(row[at]) not in USUAL - {"text", "label"}:
        return _count_repeats(rows, index, at) > 1
    beside_sentence = len(row) == 2 and is_usual(row[at], TEXTS) and len(row[1 - at].split()) > 3
    return beside_sentence or _count_repeats(rows, index, at) > 0


def _skip_titles(rows: Sequence[Cells]) -> int:
    """The index of the first row after any titles, which are rows with only one filled cell."""
    index = next((at for at, row in enumerate(rows[:_MAX_TITLE_ROWS]) if count_filled(row) > 1), 0)
    if index and label_position(rows[index:]) == 0 and all(used_width(row) == 1 for row in rows[:index]):
        return next((at for at in range(index) if _count_repeats(rows, at, 0)), index)
    return index if _is_header(rows[index:]) else 0


def first_row_is_names(rows: Sequence[Cells]) -> bool:
    """Whether every cell of the first row is short like a name, and does not repeat below."""
    cells = [(at, cell.strip()) for at, cell in enumerate(rows[0]) if cell.strip()]
    return all(
        len(cell) <= 40 and _NAME.fullmatch(cell) and not _count_repeats(rows, 0, at) for at, cell in cells
    )


def _is_header(rows: Sequence[Cells], *, has_given_names: bool = False) -> bool:
    """Whether a first row of unknown names is a header.

    A doubtful row counts as one, because that ends in a message which asks for the columns. If the user has
    given --columns, as for a file with no header, only a clear header counts.
    """
    first = [cell.strip() for cell in rows[0]]
    if len(first) == 1:
        return not has_given_names and len(rows) > 1 and " " not in first[0] and first_row_is_names(rows)
    named = [at for at, cell in enumerate(first) if cell]
    below = [Counter(row[at] for row in rows[1:] if at < len(row) and row[at].strip()) for at in named]
    are_numbers = [cells.total() > 1 and all(map(_NUMBER.fullmatch, cells)) for cells in below]
    if len(named) > 1 and [first[at] for at in named] == list(map(str, range(len(named)))):
        return not all(are_numbers)  # As pandas writes columns that have no names.
    if any(_NUMBER.fullmatch(first[at]) or _count_repeats(rows, 0, at) for at in named):
        return False
    is_brief = all(len(cell) <= 80 and not cell.endswith((".", "!")) for cell in first)
    tops_categories = is_brief and any(cells.total() >= 10 and min(cells.values()) > 2 for cells in below)
    if has_given_names:
        return any(are_numbers) or (
            tops_categories and first_row_is_names(rows) and " " not in "".join(first)
        )
    return any(are_numbers) or tops_categories or first_row_is_names(rows)


def _given_names(name: str, given: tuple[str, ...], least: int, most: int) -> tuple[str, ...]:
    if not least <= len(given) <= most:
        raise TextmaxentError(
            f"{flag('columns')} gives {len(given)} names ({listing(given)}), but {name} has {least} columns."
        )
    return given


def guess_column_names(rows: Sequence[Cells], width: int, schema: Schema | None) -> tuple[str, ...] | None:
    """Names for the columns of a table with no header, or None if they are unclear.

    One column is the text. Of two, the one with short, repeating values is the label. More columns are named
    only by a model, in the order of its training data.
    """
    one_text = schema is None or (len(schema.inputs) == 1 and schema.inputs == schema.texts)
    text, label = (schema.inputs[0], schema.label) if schema and one_text else ("text", "label")
    if one_text and width == 1:
        return (text,)
    if one_text and width == 2 and (position := label_position(rows)) is not None:
        return (text, label) if position else (label, text)
    if schema and one_text and width == 2:
        # There are too few rows for labels to repeat. A space after the comma suggests a sentence.
        single = [at for at in (0, 1) if not any(" " in cell for row in rows for cell in row[at : at + 1])]
        if len(single) != 1 or any(row[-1].startswith(" ") for row in rows):
            return None
        return (text, label) if single[0] else (label, text)
    if schema and width == len(schema.header):
        return schema.header
    if schema and width == len(unlabelled := without_labels(schema.header, schema)):
        return unlabelled
    return None


def without_labels(columns: Sequence[str], schema: Schema) -> tuple[str, ...]:
    return tuple(column for column in columns if column not in schema.tag_columns)
