"""Column files, as in the CoNLL shared tasks: a token a line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from textmaxent.base.errors import TextmaxentError, flag, listing
from textmaxent.data.formats.header import known_names
from textmaxent.data.formats.lines import DataFile, Line, is_fence
from textmaxent.data.formats.sentences import DOCUMENT_MARKER, Parsed, line_by_line, sentence_batches
from textmaxent.data.names import fold, unique_names
from textmaxent.data.source import ReadOptions, Source

# `#` and `#nlp` are tokens. Only `# name = value` and `# name<TAB>key=value` are surely comments.
_METADATA = re.compile(r"# ?\w[\w .:-]* = |# \w[\w .:-]*\t\w+=")
LOOKS_LIKE_MARKUP = re.compile(rf"\\*({DOCUMENT_MARKER}|```|# )")
"""A token that starts so is written with a backslash before it, which is taken off when it is read."""


def open_conll(file: DataFile, options: ReadOptions) -> Source:
    head = _first_sentences(file)
    rows = token_rows(head)
    if not rows and not file.interactive:
        raise TextmaxentError(f"{file.name} is empty.")
    tabbed, numbered = is_tabbed(head), _is_numbered(head)
    header = rows[0] if rows and is_header(rows[0], options) else None
    width = len(header) if header else Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    if options.columns and width not in (0, len(options.columns)):
        raise TextmaxentError(
            f"{flag('columns')} gives {len(options.columns)} names ({listing(options.columns)}), "
            f"but {file.name} has {width} column(s)."
        )
    names = unique_names(options.columns or header or [""] * width)

    # A sentence that contains any of these is parsed line by line. Others are split in one step.
    unusual = ("#", "```", DOCUMENT_MARKER, " " if tabbed else "\t", *(header or ())[:1])

    def parse_block(start: int, lines: list[str]) -> Parsed:
        cells = _split_evenly(lines, "\t" if tabbed else " ", width)
        if cells and all(cells) and not any(map("".join(cells).__contains__, unusual)):
            return list(range(len(lines))), cells
        return line_by_line(parse, start, lines)

    def parse(number: int, line: str) -> list[str] | None:
        cells = _cells(line, tabbed)
        if line[0] in "#-`" and ((numbered and line[0] == "#") or _is_comment_or_marker(line, cells, width)):
            return None
        if len(cells) != width:
            cells = _repair_cells(line, cells, width)
        if len(cells) != width:
            raise TextmaxentError(
                f"{file.name}, line {number} has {len(cells)} column(s), but other lines have {width}: "
                f"{line[:60]!r}. If a token holds a space, put tabs between the columns. "
                f"For raw text, give {flag('input-format', 'lines')}."
            )
        if line[0] == "\\" and LOOKS_LIKE_MARKUP.match(cells[0]):
            cells[0] = cells[0][1:]
        return None if cells == header else cells

    return Source(
        file.name,
        names,
        lambda: sentence_batches(file, options, "conll", names, parse_block),
        "conll",
        "tag",
        token_columns=names,
        has_header=bool(header or options.columns),
        states_layout=True,
        once=file.once,
    )


def _first_sentences(file: DataFile) -> list[Line]:
    """The file's first lines. An interactive file is read only to the end of its first sentence."""
    has_token = False

    def ends_sentence(line: str) -> bool:
        nonlocal has_token
        has_token = has_token or bool(token_rows([(0, line)]))
        return has_token and line.isspace()

    return file.head(until=ends_sentence)


def is_tabbed(head: Sequence[Line]) -> bool:
    """Whether the columns are separated by tabs, and not by spaces."""
    lines = [line for _, line in head if line.strip() and not line.startswith("# ")]
    return 2 * sum("\t" in line.strip() for line in lines) > sum(not _lacks_tag(line) for line in lines)


def _lacks_tag(line: str) -> bool:
    return line.rstrip("\r\n").endswith("\t") and len(line.split()) == 1


def _cells(line: str, tabbed: bool) -> list[str]:
    if tabbed:
        return [cell.strip(" ") or cell for cell in line.split("\t")] if " " in line else line.split("\t")
    # Not `split()`: a no-break space may be part of a token.
    cells = line.replace("\t", " ").split(" ")
    return list(filter(None, cells)) if "" in cells else cells


def _split_evenly(lines: list[str], separator: str, width: int) -> list[str] | None:
    """The cells of all lines in one list, or None unless each line has `width` cells.

    One split of the whole sentence is far quicker than a split of each line.
    """
    cells = f"{separator}\n{separator}".join(lines).split(separator)
    if len(cells) != len(lines) * (width + 1) - 1 or cells[width :: width + 1].count("\n") != len(lines) - 1:
        return None
    del cells[width :: width + 1]
    return cells


def _repair_cells(line: str, cells: list[str], width: int) -> list[str]:
    """Allow for tabs at the end of a line, and for spaces or several tabs in the place of one."""
    if len(cells) > width and not "".join(cells[width:]).strip():
        return cells[:width]
    loose = _cells(line, tabbed=False)
    return loose if len(loose) == width else cells


def _is_comment_or_marker(line: str, cells: list[str], width: int) -> bool:
    if line.startswith("# "):
        return len(cells) != width or bool(_METADATA.match(line))
    if line.startswith("#"):
        return len(cells) != width and bool(_METADATA.match(line))
    return line.split(maxsplit=1)[0] == DOCUMENT_MARKER or (width > 1 and len(cells) == 1 and is_fence(line))


def token_rows(head: Sequence[Line]) -> list[list[str]]:
    """The cells of each line that holds a token."""
    tabbed = is_tabbed(head)
    markers = ("#" if _is_numbered(head) else "# ", DOCUMENT_MARKER, "```")
    lines = [line for _, line in head if line.strip() and not line.startswith(markers)]
    rows = [_cells(line.rstrip("\r\n\t "), tabbed) for line in lines]
    if not tabbed:
        return rows
    # A final tab marks an empty last cell only if other lines fill that column.
    widths = Counter(line.count("\t") + 1 for line in lines)
    width = widths.most_common(1)[0][0] if widths else 0
    is_filled = any(len(row) == width for row in rows)
    pairs = zip(rows, lines, strict=True)
    return [
        row + [""] * (width - len(row)) * (is_filled and line.count("\t") >= width - 1) for row, line in pairs
    ]


def _is_numbered(head: Sequence[Line]) -> bool:
    """Whether the first of several columns counts each sentence's tokens, from 0 or 1."""
    rows = (line.split() for _, line in head if not line.startswith(("#", DOCUMENT_MARKER, "```")))
    longest = 0
    for filled, sentence in groupby(rows, bool):
        if filled:
            numbers = [row[0] if len(row) > 1 else "" for row in sentence]
            if numbers != [str(at + (numbers[0] != "0")) for at in range(len(numbers))]:
                return False
            longest = max(longest, len(numbers))
    return longest > 1


def is_header(cells: list[str], options: ReadOptions) -> bool:
    """Whether the cells are column names. A sentence may start with `Word`, but its tag is not a name too."""
    known = known_names(options)
    named = [fold(cell) in known for cell in cells]
    tagged = any(cell in ("POS", "TAG") for cell in cells[1:]) and not cells[0].isupper() and not all(named)
    return len(cells) > 1 and named[0] and any(named[1:]) and not tagged
