"""Prints lines, JSON and tables. Users' text never reaches the terminal as markup or as control codes."""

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
_WIDTH_WITHOUT_WRAPPING = 10_000


def visible(text: object) -> str:
    r"""Return the text on one line, with control codes written as escapes such as \n and \x1b."""
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(text: str = "") -> None:
    """Print a line of results on standard output."""
    sys.stdout.write(visible(text) + "\n")


def note(text: str) -> None:
    """Print a message on standard error."""
    sys.stderr.write(visible(text) + "\n")


def print_json(content: Any) -> None:
    sys.stdout.write(json.dumps(content, indent=2, allow_nan=False) + "\n")


def console() -> "Console":
    from rich.console import Console

    width = None if sys.stdout.isatty() else _WIDTH_WITHOUT_WRAPPING
    return Console(markup=False, highlight=False, emoji=False, width=width)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table, with numbers aligned right. An empty `header` gives a plain list of rows."""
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
    """Return the width of each column but the last, which is never padded."""
    from rich.cells import cell_len

    return [max(map(cell_len, column)) for column in list(zip(*lines, strict=True))[:-1]]


def aligned(lines: Sequence[Sequence[str]], widths: Sequence[int] | None = None) -> Iterator[str]:
    """Yield the lines of a plain table. This is for long output, on which Rich would be slow."""
    from rich.cells import cell_len

    widths = column_widths(lines) if widths is None else widths
    for line in lines:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=False))
        yield "  ".join([*cells, line[-1]]) + "\n"
