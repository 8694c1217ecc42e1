"""Guards CSV cells that a spreadsheet would run as formulas."""

import re

EXACT_SHEET = "textmaxent"
"""The title of the sheet in a workbook that textmaxent writes. Its cells are text, so none is guarded."""

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def spreadsheet_safe(cell: str, *, reversible: bool = False) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula. Numbers stay numbers.

    If `reversible`, a cell that already looks guarded gets one too, so that `as_written` restores it.
    """
    bare = cell.lstrip("'") if reversible else cell
    return "'" + cell if _FORMULA.match(bare) and not _NUMBER.fullmatch(bare) else cell


def as_written(cell: str) -> str:
    """Undo `spreadsheet_safe(cell, reversible=True)`."""
    return cell[1:] if cell[:1] == "'" and spreadsheet_safe(cell[1:], reversible=True) == cell else cell
