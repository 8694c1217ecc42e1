"""Recognises a column file (a token a line), and tells it from a table and from short lines of prose."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from textmaxent.data.formats.conll import is_header, is_tabbed, token_rows
from textmaxent.data.formats.header import Cells, known_names
from textmaxent.data.formats.lines import DataFile, Line
from textmaxent.data.formats.plain import Verdict
from textmaxent.data.names import ONE_TOKEN, SENTENCE_ID, fold, is_usual
from textmaxent.data.source import ReadOptions
from textmaxent.data.tagsets import are_tags, is_unspaced_text

_WELL_KNOWN_TAG = re.compile(
    r"NN[PS]*|VB[DGNPZ]?|DT|JJ|PRP|NOUN|PROPN|PRON|VERB|DET|PUNCT|\$?[.,]|O|[BIELUS]-\w+"
)


def is_column_file(file: DataFile, options: ReadOptions) -> bool:
    first_line, schema = file.filled_head()[0], options.schema
    if _is_table_header(first_line, options):
        return False
    if file.interactive and schema:  # Only the first line is there to judge.
        has_needed_columns = schema.token_columns and 1 < len(first_line.split()) <= len(schema.header)
        return bool("\t" in first_line.strip() or has_needed_columns or options.columns)
    return _has_token_lines(file.unfenced_head(), options)


def _is_table_header(line: str, options: ReadOptions) -> bool:
    """A column file's header starts with the word column, has tabs or spaces, and has no sentence id."""
    cells = [fold(cell) for cell in re.split(r"[\t,;]", line)]
    if len(cells) < 2:
        return False
    if any(SENTENCE_ID.fullmatch(cell) and cell not in ("sent", "sentence") for cell in cells):
        return True
    has_names = len(known_names(options).intersection(cells)) > 1 or "text" in cells[1:]
    return has_names and not (is_usual(cells[0], ONE_TOKEN) and "\t" in line)


def _has_token_lines(head: Sequence[Line], options: ReadOptions) -> bool:
    """Whether the lines have the same number of one-word cells, with tags or in several sentences."""
    rows = token_rows(head)
    if not rows:
        return False
    width, n_even = Counter(map(len, rows)).most_common(1)[0]
    if n_even < 0.8 * len(rows) or sum(_has_spaces(row) for row in rows) > 0.1 * len(rows):
        return False
    n_sentences = sum(is_filled for is_filled, _ in groupby(bool(line.strip()) for _, line in head))
    has_tags = are_tags([row[-1] if len(row) > 1 else "" for row in rows])
    has_tabs = is_tabbed(head)
    # Single lines between blank lines are more likely paragraphs than sentences of one token.
    if len(rows) == n_sentences and not (has_tabs or options.columns or (has_tags and width <= 3)):
        return False
    if options.known_task != "tag":
        # One stray blank line in a table of words and classes does not make two sentences of it.
        has_sentences = 1 < n_sentences < len(rows) < 100 * n_sentences
        return width > 1 and (
            (has_sentences and (has_tags or n_sentences > 2)) or (has_tags and not has_tabs)
        )
    if options.schema and width == 1 and is_unspaced_text(row[0] for row in rows):
        return False
    needs_columns = options.schema is None or options.schema.token_columns or options.columns
    has_words = width == 1 and len(rows) > n_sentences and sum(len(row[0]) for row in rows) < 12 * len(rows)
    return bool(needs_columns or has_tabs or has_tags or has_words or len(rows) > 2 * n_sentences > 2)


def column_file_or_plain(file: DataFile, options: ReadOptions) -> Verdict:
    rows = token_rows(file.head())
    # Answer prose at once: the program that writes to the pipe may be waiting.
    if file.interactive and (not rows or (any(map(_has_spaces, rows)) and not are_tags([rows[0][-1]]))):
        return Verdict.PLAIN
    head = file.head(until=str.isspace)
    rows = token_rows(head)
    outline = "".join("x" if line.strip() else " " for _, line in head)  # "xx x": a sentence, then a line.
    if all(len(row) == 1 for row in rows):
        return Verdict.STRUCTURED if "x " in outline or rows[-1][0] in (".", "!", "?") else Verdict.UNCLEAR
    has_tabs = any("\t" in line for _, line in head)
    if "xx" not in outline and not has_tabs:
        return Verdict.PLAIN
    tags = tags_or_words([row[-1] for row in rows if len(row) > 1])
    if is_header(rows[0], options) or tags is Verdict.STRUCTURED or (tags is Verdict.UNCLEAR and has_tabs):
        return Verdict.STRUCTURED
    if tags is Verdict.UNCLEAR:
        # Every line may start with a capital letter, but every word of a sentence does not.
        return Verdict.PLAIN if all(row[0][:1].isupper() for row in rows) else Verdict.UNCLEAR
    if rows[0][0].isdecimal() or (has_tabs and not any(map(_has_spaces, rows))):
        return Verdict.STRUCTURED if len(set(map(len, rows))) == 1 and "xx " in outline else Verdict.UNCLEAR
    return Verdict.PLAIN


def tags_or_words(cells: Sequence[str]) -> Verdict:
    """Cells are tags if a few values repeat or if they are well known. Other capitals may be acronyms."""
    if len(cells) > 10 and 2 * len(set(cells)) < len(cells) and not _has_spaces(cells):
        return Verdict.STRUCTURED
    if not are_tags(cells):
        return Verdict.PLAIN
    n_well_known = sum(bool(_WELL_KNOWN_TAG.fullmatch(cell)) for cell in cells)
    return Verdict.STRUCTURED if 5 * n_well_known >= len(cells) else Verdict.UNCLEAR


def _has_spaces(cells: Cells) -> bool:
    return any(" " in cell for cell in cells)
