"""Turns rows of cells under a header into batches, for CSV, TSV and Excel alike."""

from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest

from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.data.formats.header import Header, used_width
from textmaxent.data.formulas import as_written
from textmaxent.data.names import PLACE, unique_names
from textmaxent.data.source import Rows, in_batches

Record = tuple[int, list[str]]
"""A row's number and its cells. A blank line has none."""


def table_batches(
    name: str,
    header: Header,
    records: Iterable[Record],
    unit: str,
    advice: str | None = None,
    pause: Callable[[], bool] | None = None,
    *,
    exact: bool = False,
) -> Iterator[Rows]:
    """Batch the records below the header.

    A row that is too wide is refused if there is `advice` on how to fix it. In a file from `audit` or
    `suggest`, the apostrophes that guard formulas are removed, unless its cells are `exact`.
    """
    fitted = _fit_to_header(f"{name}, {unit}", header, records, advice)
    for batch in in_batches(fitted, lambda record: sum(map(len, record[1])), pause):
        numbers, rows = zip(*batch, strict=True)
        columns = list(map(list, zip_longest(*rows, fillvalue="")))
        if set(PLACE) <= set(header.names) and not exact:
            columns = [list(map(as_written, cells)) for cells in columns]
        names = unique_names([*header.names, *[""] * (len(columns) - len(header.names))])
        yield Rows(dict(zip(names, columns, strict=True)), name, numbers, unit)


def _fit_to_header(
    place: str, header: Header, records: Iterable[Record], advice: str | None
) -> Iterator[Record]:
    """Skip blank rows and repeated headers, pad short rows, and report rows that are too wide."""
    width, columns = len(header.names), listing(header.names)
    blanks = 0
    has_short = has_unnamed = False
    for number, cells in records:
        if not any(map(str.strip, cells)) and not len(cells) == width == 1:
            blanks += 1
            continue
        if width == 1:
            # In a table of one column, a blank row between two others is an empty text.
            yield from ((blank, [""]) for blank in range(number - blanks, number))
            blanks = 0
        elif cells == header.cells:
            continue
        if len(cells) > width:
            used = used_width(cells)
            if used > width and advice and len(cells) != header.width:
                raise TextmaxentError(
                    f"{place} {number} has {used} cells, but the table has {width} columns ({columns}). "
                    + advice
                )
            if used > width and not has_unnamed:
                has_unnamed = True
                warn(f"{place} {number} has cells after those of {columns}, in columns with no name.")
            cells = cells[: max(used, width)]
        elif len(cells) < width:
            if not has_short:
                has_short = True
                warn(
                    f"{place} {number} has only {len(cells)} of the {width} columns ({columns}). "
                    "Missing cells are read as empty."
                )
            cells = cells + [""] * (width - len(cells))
        yield number, cells
