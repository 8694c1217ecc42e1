"""Finding a table's header below any title rows, or that it has none."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.data.names import TEXTS, USUAL, distinct, fold, is_usual
from textmaxent.data.source import ReadOptions

_MOST_TITLE_ROWS = 30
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
    """False when the names are mere positions."""


def known_names(options: ReadOptions) -> frozenset[str]:
    layout = options.layout
    remembered = (*layout.header, *layout.inputs, layout.label) if layout else ()
    given = (*options.names, *(options.columns or ()), *remembered)
    return USUAL | {fold(name) for name in given if not name.isdigit()}


def filled(cells: Cells) -> int:
    return sum(1 for cell in cells if cell.strip())


def used_width(cells: Cells) -> int:
    return max((position for position, cell in enumerate(cells, 1) if cell.strip()), default=0)


def named_row(rows: Sequence[Cells], known: frozenset[str]) -> tuple[int, int] | None:
    """The index of the row that holds known column names, and how many it holds."""
    best: tuple[int, int] | None = None
    widest_above = 0
    for index, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        hits = [at for at, cell in enumerate(row) if len(cell) < 500 and fold(cell) in known]
        count = len({fold(row[at]) for at in hits if not _is_value(rows, index, at)})
        if count > 1 or (count == 1 and filled(row) > widest_above):
            below_title = best is not None and used_width(rows[best[0]]) == 1
            if best is None or count > best[1] or below_title:
                best = (index, count)
        widest_above = max(widest_above, filled(row))
    return best


def find_header(name: str, rows: Sequence[Cells], options: ReadOptions) -> Header:
    """`rows` are the table's first rows that are not blank."""
    found = named_row(rows, known_names(options))
    if found and options.columns and found[1] < min(2, len(options.columns)):
        found = None
    index = found[0] if found else _first_full_row(rows)
    body = rows[index:]
    if found or _is_header(body, is_doubted=bool(options.columns)):
        cells = rows[index]
        # A last column may lack a name. One that is seldom filled holds what spilt over.
        width = max(used_width(cells), median_low(used_width(row[: len(cells)]) for row in body[1:] or body))
        given, own = ([fold(cell) for cell in row] for row in (options.columns or (), cells[:width]))
        if given != own and sorted(given) == sorted(own):
            raise TextmaxentError(
                f"--columns gives {listing(given)}, but the header of {name} has the order {listing(own)}."
            )
        names = _given_names(name, options.columns, width, len(cells)) if options.columns else cells[:width]
        return Header(distinct(names), index + 1, len(cells), cells)
    most = Counter(map(len, body)).most_common(1)[0][0]
    width = max(used_width(row[:most]) for row in body)
    if options.columns:
        return Header(distinct(_given_names(name, options.columns, width, most)), index, most)
    return Header(distinct([""] * width), index, most, named=False)


def label_position(rows: Sequence[Cells]) -> int | None:
    """Which of two columns holds labels, if one has short values that repeat and the other longer ones."""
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


def _repeats(rows: Sequence[Cells], index: int, at: int) -> int:
    """How often a cell comes again in its column. A repeated header, as in joined files, does not count."""
    row = rows[index]
    return sum(at < len(other) and other[at] == row[at] and other != row for other in rows)


def _is_value(rows: Sequence[Cells], index: int, at: int) -> bool:
    """A label may be `question` or `review`. Unlike a name, it comes again or stands beside a sentence."""
    row = rows[index]
    if fold(row[at]) not in USUAL - {"text", "label"}:
        return _repeats(rows, index, at) > 1
    beside_sentence = len(row) == 2 and is_usual(row[at], TEXTS) and len(row[1 - at].split()) > 3
    return beside_sentence or _repeats(rows, index, at) > 0


def _first_full_row(rows: Sequence[Cells]) -> int:
    """Title rows have one cell. They stand above a row of names, or where a label would."""
    index = next((at for at, row in enumerate(rows[:_MOST_TITLE_ROWS]) if filled(row) > 1), 0)
    if index and label_position(rows[index:]) == 0 and all(used_width(row) == 1 for row in rows[:index]):
        return next((at for at in range(index) if _repeats(rows, at, 0)), index)
    return index if _is_header(rows[index:]) else 0


def are_names(rows: Sequence[Cells]) -> bool:
    cells = [(at, cell.strip()) for at, cell in enumerate(rows[0]) if cell.strip()]
    return all(len(cell) <= 40 and _NAME.fullmatch(cell) and not _repeats(rows, 0, at) for at, cell in cells)


def _is_header(rows: Sequence[Cells], *, is_doubted: bool = False) -> bool:
    """A first row that may be a header is taken for one, so that doubt ends in a message, not a guess.

    It `is_doubted` if the user has named the columns, as for a file with none.
    """
    first = [cell.strip() for cell in rows[0]]
    if len(first) == 1:
        return not is_doubted and len(rows) > 1 and " " not in first[0] and are_names(rows)
    named = [at for at, cell in enumerate(first) if cell]
    below = [Counter(row[at] for row in rows[1:] if at < len(row) and row[at].strip()) for at in named]
    are_numbers = [cells.total() > 1 and all(map(_NUMBER.fullmatch, cells)) for cells in below]
    if len(named) > 1 and [first[at] for at in named] == list(map(str, range(len(named)))):
        return not all(are_numbers)  # As pandas writes columns that have no names.
    if any(_NUMBER.fullmatch(first[at]) or _repeats(rows, 0, at) for at in named):
        return False
    is_brief = all(len(cell) <= 80 and not cell.endswith((".", "!")) for cell in first)
    tops_categories = is_brief and any(cells.total() >= 10 and min(cells.values()) > 2 for cells in below)
    if is_doubted:
        return any(are_numbers) or (tops_categories and are_names(rows) and " " not in "".join(first))
    return any(are_numbers) or tops_categories or are_names(rows)


def _given_names(name: str, given: tuple[str, ...], least: int, most: int) -> tuple[str, ...]:
    if not least <= len(given) <= most:
        raise TextmaxentError(
            f"--columns gives {len(given)} names ({listing(given)}), but {name} has {least} columns."
        )
    return given
