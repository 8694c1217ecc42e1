"""Printing. Users' text never reaches the terminal as markup or as control codes."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from textmaxent.analysis.summary import cell_text

if TYPE_CHECKING:
    from rich.console import Console

# Control codes, line separators, the marks that reorder a line, and surrogates.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNWRAPPED = 10_000


def visible(text: object) -> str:
    """One line, with anything that a terminal would obey written as its escape."""
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(text: str = "") -> None:
    sys.stdout.write(visible(text) + "\n")


def note(text: str) -> None:
    sys.stderr.write(visible(text) + "\n")


def print_json(content: Any) -> None:
    sys.stdout.write(json.dumps(content, indent=2, allow_nan=False) + "\n")


def console() -> "Console":
    from rich.console import Console

    width = None if sys.stdout.isatty() else _UNWRAPPED
    return Console(markup=False, highlight=False, emoji=False, width=width)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers are set right. With an empty `header`, the rows stand alone."""
    from rich.table import Table
    from rich.text import Text

    listed = list(rows)
    table = Table(box=None, pad_edge=False, show_header=bool(header))
    for at, name in enumerate(header or [""] * len(listed[0])):
        is_numeric = bool(header) and all(isinstance(row[at], int | float | None) for row in listed)
        table.add_column(Text(visible(name)), justify="right" if is_numeric else "left", overflow="fold")
    for row in listed:
        table.add_row(*(Text(visible(cell_text(cell))) for cell in row))
    screen = console()
    with screen.capture() as captured:
        screen.print(table)
    sys.stdout.writelines(line.rstrip(" ") + "\n" for line in captured.get().split("\n")[:-1])


def column_widths(lines: Sequence[Sequence[str]]) -> list[int]:
    """Of all but the last column, which is never padded."""
    from rich.cells import cell_len

    return [max(map(cell_len, column)) for column in list(zip(*lines, strict=True))[:-1]]


def aligned(lines: Sequence[Sequence[str]], widths: Sequence[int] | None = None) -> Iterator[str]:
    """A plain table, for output too long to lay out with Rich."""
    from rich.cells import cell_len

    widths = column_widths(lines) if widths is None else widths
    for line in lines:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=False))
        yield "  ".join([*cells, line[-1]]) + "\n"
