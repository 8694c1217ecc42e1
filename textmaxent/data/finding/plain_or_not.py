"""Whether input for a model, which looks like some format, may be plain lines after all.

Any other format joins lines or leaves some unanswered. So it needs plain evidence, and doubt is refused.
"""

import re
from collections.abc import Sequence

from textmaxent.base.errors import TextmaxentError
from textmaxent.data import names
from textmaxent.data.formats.conll import is_header, token_rows
from textmaxent.data.formats.delimited import sniff
from textmaxent.data.formats.header import (
    Cells,
    are_names,
    find_header,
    known_names,
    label_position,
    named_row,
)
from textmaxent.data.formats.lines import Line, TextFile, is_fence
from textmaxent.data.formats.slashed import tag_separator
from textmaxent.data.roles.tag_kinds import are_tags
from textmaxent.data.roles.unnamed import table_names
from textmaxent.data.source import ReadOptions

Verdict = bool | None
"""Whether the lines are in the format. None if they may well be either."""

_COMMON_TAG = re.compile(
    r"NN[PS]*|VB[DGNPZ]?|DT|JJ|PRP|NOUN|PROPN|PRON|VERB|DET|PUNCT|\$?[.,]|O|[BIELUS]-\w+"
)


def confirmed(format: str, file: TextFile, options: ReadOptions) -> str:
    """`format`, or else "lines"."""
    layout = options.layout
    may_be_plain = layout is not None and len(layout.inputs) == 1 and layout.inputs == layout.texts
    if not may_be_plain or options.labelled or options.columns or options.names:
        return format
    head = [line for line in file.head() if not is_fence(line[1])]
    lines = [line.strip() for _, line in head if line.strip()]
    verdict: Verdict = True
    if format == "csv":
        verdict = _is_table(file, options)
    elif format == "conll":
        verdict = _is_column_file(file, options)
    elif format == "word/tag":
        separator = tag_separator(head) or "/"
        verdict = _are_labels([item.rpartition(separator)[2] for line in lines for item in line.split()])
    elif format == "jsonl":
        verdict = 2 * sum(line[0] in '{["]}' for line in lines) > len(lines)
    elif format == "fasttext":
        verdict = any(re.search(r"^__label__|\s__label__\S+$", line) for line in lines)
    elif format == "crfsuite":
        verdict = None
    if verdict is None:
        raise TextmaxentError(
            f"Cannot tell whether {file.name} is plain lines or has columns: it starts with "
            f"{lines[0][:60]!r}. Give --input-format lines for one answer a line, or --input-format {format}."
        )
    return format if verdict else "lines"


def _is_table(file: TextFile, options: ReadOptions) -> Verdict:
    def sampled(head: Sequence[Line]) -> tuple[list[int], list[Cells]]:
        sample = sniff(head, options, "\t")[1]
        return [number for number, _ in sample], [cells for _, cells in sample]

    # The writer of a pipe may be waiting for the answer to its first line.
    if file.live and any(_is_prose(row) for row in sampled(file.head())[1]):
        return False
    numbers, rows = sampled(file.head(enough=lambda line: False))
    found = named_row(rows, known_names(options))
    if found is None:
        return _is_table_without_header(file.name, numbers, rows, options)
    header, body = rows[found[0]], rows[found[0] + 1 :]
    is_regular = sum(len(row) == len(header) for row in body) >= 0.7 * len(body)
    is_titled, is_telling = found[0] > 0, _is_telling(header)
    if _is_prose(header):
        return None if is_regular and len(body) > 4 else False
    if not body:
        return False if is_titled else (is_telling and not _is_spaced(header)) or None
    if is_regular and _is_spaced(header):
        return is_telling or None
    if is_regular:
        return is_telling or len(body) > 2 or (are_names([header]) and not is_titled) or None
    has_cells = 2 * sum(len(row) > 1 for row in body) > len(body)
    return None if are_names([header]) and (has_cells or (is_telling and not is_titled)) else False


def _is_spaced(row: Cells) -> bool:
    return any(cell.startswith(" ") for cell in row[1:])


def _is_prose(row: Cells) -> bool:
    """A sentence has a space after each comma, and several words somewhere between them."""
    is_wordy = any(len(cell.split()) > 1 for cell in row)
    return _is_spaced(row) and is_wordy and not (_is_telling(row) and are_names([row]))


def _is_telling(header: Cells) -> bool:
    """A sentence may list `text` and `message`, but hardly `text` and `id`."""
    beside = (("id", "idx", ""), *names.LABELS, *names.TAGS)
    return bool(names.usual(names.TEXTS + names.TOKENS, header) and names.usual(beside, header))


def _is_table_without_header(
    name: str, numbers: Sequence[int], rows: Sequence[Cells], options: ReadOptions
) -> Verdict:
    header = find_header(name, rows, options)
    is_even = len(set(map(len, rows))) == 1 and numbers[-1] == len(rows)
    has_labels = len(rows) > 10 and label_position(rows) is not None
    is_named = not header.cells and table_names(rows, len(header.names), options.layout)
    if is_named and not header.start and (is_even or has_labels):
        return True
    has_keys = any(not any(" " in cell for cell in column) for column in zip(*rows, strict=False))
    return None if has_labels or (is_even and (has_keys or len(rows) > 10)) else False


def _is_column_file(file: TextFile, options: ReadOptions) -> Verdict:
    rows = token_rows(file.head())
    if file.live and not (rows and (_are_tokens(rows) or are_tags([rows[0][-1]]))):
        return False
    head = file.head(enough=str.isspace)
    rows = token_rows(head)
    shape = "".join("x" if line.strip() else " " for _, line in head)
    if all(len(row) == 1 for row in rows):
        return "x " in shape or rows[-1][0] in (".", "!", "?") or None
    tabbed = any("\t" in line for _, line in head)
    if "xx" not in shape and not tabbed:
        return False
    are_labels = _are_labels([row[-1] for row in rows if len(row) > 1])
    if is_header(rows[0], options) or are_labels or (are_labels is None and tabbed):
        return True
    if are_labels is None:
        # Lines may each start with a capital, but the words of a sentence do not.
        return False if all(row[0][:1].isupper() for row in rows) else None
    if rows[0][0].isdecimal() or (tabbed and _are_tokens(rows)):
        return (len(set(map(len, rows))) == 1 and "xx " in shape) or None
    return False


def _are_tokens(rows: Sequence[Cells]) -> bool:
    return not any(" " in cell for row in rows for cell in row)


def _are_labels(cells: Sequence[str]) -> Verdict:
    """A few of them come again and again, or they are well-known tags. Other capitals may be acronyms."""
    if len(cells) > 10 and 2 * len(set(cells)) < len(cells) and _are_tokens([cells]):
        return True
    return are_tags(cells) and (
        5 * sum(bool(_COMMON_TAG.fullmatch(cell)) for cell in cells) >= len(cells) or None
    )
