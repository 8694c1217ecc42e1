"""Column files, as in the CoNLL shared tasks: a token a line, the word first and the label last."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Layout
from textmaxent.data.header import known_names
from textmaxent.data.lines import Line, TextFile, is_fence
from textmaxent.data.names import TAGS, TOKENS, distinct, fold, is_usual, usual
from textmaxent.data.sentences import Parsed, line_by_line, sentence_batches
from textmaxent.data.source import ReadOptions, Source

DOCUMENT_MARKER = "-DOCSTART-"

# `#` and `#nlp` are tokens. Only `# name = value` and `# name<TAB>key=value` are surely comments.
_METADATA = re.compile(r"# ?\w[\w .:-]* = |# \w[\w .:-]*\t\w+=")
_TAG = re.compile(r"[A-Z$.,:#()`'\"_+*|-]+\d*|[BIOELSU][-_]\S+")
_NAMES = {1: ("word",), 2: ("word", "label"), 3: ("word", "pos", "chunk")}


def is_column_file(head: Sequence[Line], options: ReadOptions) -> bool:
    """Tell a column file from a table, or from raw text whose lines happen to be alike."""
    rows = token_rows(head)
    if not rows:
        return False
    width, count = Counter(map(len, rows)).most_common(1)[0]
    spaced = sum(any(" " in cell for cell in row) for row in rows)
    if count < 0.8 * len(rows) or spaced > 0.1 * len(rows):
        return False
    sentences = sum(filled for filled, _ in groupby(bool(line.strip()) for _, line in head))
    has_tags = are_tags([row[-1] if len(row) > 1 else "" for row in rows])
    tabbed = _is_tabbed(head)
    if len(rows) == sentences and not (tabbed or options.columns or (has_tags and width <= 3)):
        return False
    if options.known_task == "tag":
        is_given = options.layout is None or options.layout.token_columns or options.columns
        words = width == 1 and len(rows) > sentences and sum(len(row[0]) for row in rows) < 12 * len(rows)
        unspaced = options.layout is not None and width == 1 and _is_unspaced_text(rows)
        return not unspaced and bool(is_given or tabbed or has_tags or words or len(rows) > 2 * sentences > 2)
    # A stray blank line in a table of words and classes does not make sentences of it.
    divided = len(rows) > sentences > 1 and len(rows) < 100 * sentences
    return width > 1 and ((divided and (has_tags or sentences > 2)) or (has_tags and not tabbed))


def are_tags(cells: Sequence[str]) -> bool:
    tags = list(filter(_TAG.fullmatch, cells))
    return len(tags) >= 0.8 * len(cells) and any(map(str.isupper, tags))


def open_conll(file: TextFile, options: ReadOptions) -> Source:
    head = file.head(enough=str.isspace)
    rows = token_rows(head)
    if not rows and not file.live:
        raise TextmaxentError(f"{file.name} is empty.")
    tabbed = _is_tabbed(head)
    header = rows[0] if rows and is_header(rows[0], options) else None
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    numbered = _is_numbered(head)
    if header or options.columns:
        names = _stated_names(file.name, len(header) if header else width, header, options)
    else:
        names = _guessed_names([row for row in rows if len(row) == width], width, numbered, options.layout)
    width = len(names)

    # Whatever could make a line other than plain cells with one separator between them.
    unusual = ("#", "```", DOCUMENT_MARKER, " " if tabbed else "\t", *(header or ())[:1])

    def parse_block(start: int, lines: list[str]) -> Parsed:
        cells = _split_evenly(lines, "\t" if tabbed else " ", width)
        if cells and all(cells) and not any(map("".join(cells).__contains__, unusual)):
            return list(range(len(lines))), cells
        return line_by_line(parse, start, lines)

    def parse(number: int, line: str) -> list[str] | None:
        cells = _cells(line, tabbed)
        if line[0] in "#-`" and ((numbered and line[0] == "#") or _is_marker(line, cells, width)):
            return None
        if len(cells) != width:
            cells = _mended(line, cells, width)
        if len(cells) != width:
            raise TextmaxentError(
                f"{file.name}, line {number} has {len(cells)} column(s), but other lines have {width} "
                f"({listing(names)}): {line[:60]!r}. If a token holds a space, put tabs between the columns. "
                "For raw text, give --input-format lines."
            )
        return None if cells == header else cells

    has_label = width > 1 and not _lacks_label(names, options)
    return Source(
        file.name,
        names,
        lambda: sentence_batches(file, "conll", names, parse_block),
        "conll",
        "tag",
        label_column=(usual(TAGS[:1], names) or names)[-1] if has_label else None,
        token_columns=names,
        has_header=bool(header or options.columns),
    )


def _is_tabbed(head: Sequence[Line]) -> bool:
    lines = [line.strip() for _, line in head if line.strip() and not line.startswith("# ")]
    return 2 * sum("\t" in line for line in lines) > len(lines)


def _cells(line: str, tabbed: bool) -> list[str]:
    if tabbed:
        return [cell.strip(" ") or cell for cell in line.split("\t")] if " " in line else line.split("\t")
    # Not `split()`: a no-break space may be part of a token.
    cells = line.replace("\t", " ").split(" ")
    return list(filter(None, cells)) if "" in cells else cells


def _split_evenly(lines: list[str], separator: str, width: int) -> list[str] | None:
    """All cells in one step, which is far quicker, if each line has `width` of them."""
    cells = f"{separator}\n{separator}".join(lines).split(separator)
    if len(cells) != len(lines) * (width + 1) - 1 or cells[width :: width + 1].count("\n") != len(lines) - 1:
        return None
    del cells[width :: width + 1]
    return cells


def _mended(line: str, cells: list[str], width: int) -> list[str]:
    """Allow for tabs at the end of a line, and for spaces or several tabs in the place of one."""
    if len(cells) > width and not "".join(cells[width:]).strip():
        return cells[:width]
    loose = _cells(line, tabbed=False)
    return loose if len(loose) == width else cells


def _is_marker(line: str, cells: list[str], width: int) -> bool:
    if line.startswith("# "):
        return len(cells) != width or bool(_METADATA.match(line))
    if line.startswith("#"):
        return len(cells) != width and bool(_METADATA.match(line))
    return line.split(maxsplit=1)[0] == DOCUMENT_MARKER or (width > 1 and len(cells) == 1 and is_fence(line))


def token_rows(head: Sequence[Line]) -> list[list[str]]:
    tabbed = _is_tabbed(head)
    lines = (line.rstrip("\r\n\t ") for _, line in head if line.strip())
    markers = ("#" if _is_numbered(head) else "# ", DOCUMENT_MARKER, "```")
    return [_cells(line, tabbed) for line in lines if not line.startswith(markers)]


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


def _is_unspaced_text(rows: Sequence[list[str]]) -> bool:
    """A sentence of Chinese or Japanese has no spaces, but unlike a word it has punctuation in it."""
    return any(len(row[0]) > 2 and re.search(r"\w[。！？，、]|[\u3040-\u9fff][,.!?]", row[0]) for row in rows)


def is_header(cells: list[str], options: ReadOptions) -> bool:
    """A sentence may start with `Word`, but its tag is then no column's name."""
    known = known_names(options)
    named = [fold(cell) in known for cell in cells]
    tagged = any(cell in ("POS", "TAG") for cell in cells[1:]) and not cells[0].isupper() and not all(named)
    return len(cells) > 1 and named[0] and any(named[1:]) and not tagged


def _stated_names(name: str, width: int, header: list[str] | None, options: ReadOptions) -> tuple[str, ...]:
    if options.columns:
        if width and len(options.columns) != width:
            raise TextmaxentError(
                f"--columns gives {len(options.columns)} names ({listing(options.columns)}), "
                f"but {name} has {width} column(s)."
            )
        return distinct(options.columns)
    return distinct(header or ())


def _guessed_names(
    rows: Sequence[list[str]], width: int, numbered: bool, layout: Layout | None
) -> tuple[str, ...]:
    if layout and layout.task == "tag":
        for order in (layout.header, tuple(column for column in layout.header if column != layout.label)):
            at = order.index(layout.texts[0]) if layout.texts[0] in order else 0
            is_whole = len(order) == width and (order == layout.header or layout.token_columns)
            if at and is_whole and (order[0] != layout.label if numbered else _has_words_at(rows, at)):
                return distinct(order)
    # Two columns to train on are a word and a tag, even if the words count up.
    if numbered and (width > 2 or layout):
        return distinct(("id", *_word_first_names(width - 1, layout)))
    return _word_first_names(width, layout)


def _has_words_at(rows: Sequence[list[str]], position: int) -> bool:
    """Whether the words are in that column rather than the first: they vary more, and look less like tags."""
    first, other = ([row[at] for row in rows] for at in (0, position))
    tags = [sum(bool(_TAG.fullmatch(cell)) for cell in cells) for cells in (first, other)]
    return len(set(other)) > 2 * len(set(first)) or tags[0] > 0.8 * len(rows) > tags[1]


def _word_first_names(width: int, layout: Layout | None) -> tuple[str, ...]:
    if layout and layout.task == "tag":
        known = layout.header or (*layout.texts, *layout.token_columns, layout.label)
        known = known[1:] if known[:2] == ("id", "word") else known
        unlabelled = tuple(column for column in known if column != layout.label)
        # Only training data that began with its tokens says anything of such a file's order.
        if known[0] == layout.texts[0] or is_usual(known[0], TOKENS):
            if width in (0, len(known)):
                return distinct(known)
            if width == len(unlabelled) and layout.token_columns:
                return distinct(unlabelled)
        needed = (*layout.texts, *(column for column in layout.token_columns if not column.isdecimal()))
        if width in (0, len(needed)):
            return distinct(needed)
    middle = ("pos", "chunk") if width == 4 else ("pos", *map(str, range(2, width - 1)))
    return _NAMES.get(width) or ("word", *middle, "label")


def _lacks_label(names: tuple[str, ...], options: ReadOptions) -> bool:
    layout = options.layout
    return layout is not None and (
        names[-1] in layout.token_columns or (names[-1] in layout.header and names[-1] != layout.label)
    )
