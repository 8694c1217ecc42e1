"""The format of a text file whose extension does not settle it.

A model must answer each line of a pipe as it comes, so there the first line alone decides.
"""

import json
import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from textmaxent.base.errors import TextmaxentError
from textmaxent.data.finding.plain_or_not import confirmed
from textmaxent.data.formats.conll import is_tabbed, token_rows
from textmaxent.data.formats.conllu import is_conllu
from textmaxent.data.formats.crfsuite import is_crfsuite
from textmaxent.data.formats.delimited import sniff
from textmaxent.data.formats.fasttext import is_fasttext
from textmaxent.data.formats.header import filled, known_names, named_row
from textmaxent.data.formats.lines import Line, TextFile, is_fence
from textmaxent.data.formats.slashed import tag_separator
from textmaxent.data.names import SENTENCE_ID, fold
from textmaxent.data.roles.tag_kinds import are_tags, is_unspaced_text
from textmaxent.data.source import ReadOptions

_WORDS = ("sent", "sentence")
_CONLLU_COMMENT = re.compile(r"# (sent_id\b|new(doc|par)( id\b|\s*$)|text =)")


def detect_format(file: TextFile, by_extension: str | None, options: ReadOptions) -> str:
    """A .tsv file may hold tokens, and a .conll file may be CoNLL-U. Other extensions are believed."""
    if by_extension not in (None, "tsv", "conll"):
        return by_extension
    head = [line for line in file.head() if not is_fence(line[1])]
    if not any(line.strip() for _, line in head):
        if options.layout is None:
            raise TextmaxentError(f"{file.name} is empty.")
        return by_extension or "lines"
    format = _likeliest(file, head, by_extension, options)
    return format if by_extension else confirmed(format, file, options)


def _likeliest(file: TextFile, head: Sequence[Line], by_extension: str | None, options: ReadOptions) -> str:
    if by_extension is None and _is_json(head, options):
        return "jsonl"
    if by_extension is None and is_fasttext(head):
        return "fasttext"
    may_be_tokens = options.known_task != "classify" or by_extension == "conll"
    if may_be_tokens and (format := _token_format(head, by_extension, options, file.live)):
        return format
    return by_extension or ("csv" if _is_table(head, options, file.live) else "lines")


def _token_format(
    head: Sequence[Line], by_extension: str | None, options: ReadOptions, live: bool
) -> str | None:
    first = next(line for _, line in head if line.strip())
    if not options.columns and (is_conllu(head) or (live and _CONLLU_COMMENT.match(first))):
        return "conllu"
    if not options.columns and is_crfsuite(head):
        return "crfsuite"
    if by_extension != "conll" and _is_table_header(first, options):
        return None
    if live and options.layout:
        needs_columns = options.layout.token_columns and 1 < len(first.split()) <= len(options.layout.header)
        return "conll" if "\t" in first.strip() or needs_columns or options.columns else None
    if by_extension is None and tag_separator(head) and any(" " in line.strip() for _, line in head):
        return "word/tag"
    return "conll" if _is_column_file(head, options) else None


def _is_column_file(head: Sequence[Line], options: ReadOptions) -> bool:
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
    tabbed = is_tabbed(head)
    if len(rows) == sentences and not (tabbed or options.columns or (has_tags and width <= 3)):
        return False
    if options.known_task == "tag":
        is_given = options.layout is None or options.layout.token_columns or options.columns
        words = width == 1 and len(rows) > sentences and sum(len(row[0]) for row in rows) < 12 * len(rows)
        unspaced = options.layout is not None and width == 1 and is_unspaced_text(row[0] for row in rows)
        return not unspaced and bool(is_given or tabbed or has_tags or words or len(rows) > 2 * sentences > 2)
    # A stray blank line in a table of words and classes does not make sentences of it.
    divided = len(rows) > sentences > 1 and len(rows) < 100 * sentences
    return width > 1 and ((divided and (has_tags or sentences > 2)) or (has_tags and not tabbed))


def _is_table_header(line: str, options: ReadOptions) -> bool:
    """A column file's header, if it has one, starts with its words and has no commas."""
    cells = [fold(cell) for cell in re.split(r"[\t,;]", line)]
    known = len(known_names(options).intersection(cells))
    if len(cells) > 1 and any(SENTENCE_ID.fullmatch(cell) and cell not in _WORDS for cell in cells):
        return True
    is_table = len(cells) > 1 and (known > 1 or "text" in cells[1:])
    return is_table and (cells[0] not in ("word", "token", "form") or "\t" not in line)


def _is_json(head: Sequence[Line], options: ReadOptions) -> bool:
    start = " ".join(line[:100] for _, line in head[:5])
    if re.match(r'\s*(\[\s*\{\s*"|\{\s*[\r\n]\s*")', start):
        return True
    try:
        record = json.loads(next(line for _, line in head if line.strip()))
    except (ValueError, RecursionError):
        return False
    return isinstance(record, dict) and (
        options.layout is None or not known_names(options).isdisjoint(map(fold, record))
    )


def _is_table(head: Sequence[Line], options: ReadOptions, live: bool) -> bool:
    """A model may be given plain lines, whose commas must not pass for separators."""
    layout = options.layout
    if options.columns or (layout and (layout.fields or len(layout.texts) > 1)):
        return True
    separator, sample = sniff(head, options, "\t")
    rows = [cells for _, cells in sample]
    index, names = named_row(rows, known_names(options)) or (0, 0)
    if not rows or (not names and max(map(filled, rows)) < 2) or (names and len(rows[index]) < 2):
        return False
    if live:
        return names > 1 or (names == 1 and " " not in head[0][1].strip())
    _, count = Counter(map(len, rows[index:])).most_common(1)[0]
    regular = len(rows) > 1 and count >= 0.7 * len(rows[index:])
    return names > 1 or (regular and (names == 1 or layout is None or separator == "\t"))
