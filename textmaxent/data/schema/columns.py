"""Looks up a source's columns: by name, by position, or by what their cells hold."""

import re
from collections.abc import Collection, Sequence

from textmaxent.base.errors import TextmaxentError, flag, listing, suggest, warn
from textmaxent.data import names, values
from textmaxent.data.refusals import quoted, refusal
from textmaxent.data.source import Source

Taken = Collection[str | None]
"""Columns that already have a role, and so cannot be given another."""

# In Thai, Chinese and Japanese, which have no spaces, two characters count as a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{2}|(?<!\S)[^\W\d_]+(?![^\s,.!?:;])")
_OTHER_TEXTS: names.Ranks = (("subject", "summary", "abstract", "passage", "context"),)
_N_CELLS_JUDGED = 200
_FEW_ROWS = 10
_NOT_LABELS = re.compile(
    rf"{names.OTHER_ID.pattern}|.*[ _.-](id|at)|uu?id|guid|file|url|date|time(stamp)?|probability"
    r"|(input|_data)_.*"
)


def exact_column(source: Source, name: str) -> str | None:
    """The column called `name`, whatever its case and outer spaces."""
    found = names.matches(name, source.columns)
    if len(found) > 1:
        raise TextmaxentError(f"{source.name} has several columns named {name!r}: {quoted(found)}.")
    return found[0] if found else None


def find_column(source: Source, name: str) -> str | None:
    """Like `exact_column`, but tags may go by another name: `pos` finds `pos_tags`, `xpos` or `upos`."""
    if found := exact_column(source, name):
        return found
    stem = names.tag_stem(name)
    has_tokens = names.find_usual(names.TOKENS[:1], source.columns)
    candidates = source.token_columns or (source.columns if has_tokens else ())
    alike = [column for column in candidates if names.tag_stem(column) == stem]
    if not alike and stem == "pos":
        alike = names.find_usual((("xpos",), ("upos",)), candidates)
    return source.aliases.get(stem) or (alike[0] if len(alike) == 1 else None)


def require_column(source: Source, name: str, needed_by: str) -> str:
    if found := exact_column(source, name):
        return found
    raise refusal(
        source,
        f"{source.name} has no column {name!r}, which {needed_by} needs. "
        f"{suggest(name, (column[:60] for column in source.columns))}{header_advice(source)}",
    )


def option_column(source: Source, name: str, option: str) -> str:
    """The column that an option names. It may be a position, from 1, unless other numbers are names."""
    by_position = {str(at): column for at, column in enumerate(source.columns, 1)}
    are_positions_clear = all(by_position.get(one) == one for one in source.columns if one.isdecimal())
    if exact_column(source, name) or name not in by_position or not are_positions_clear:
        return require_column(source, name, option)
    if _header_may_be_example(source):
        warn(
            f"The first row of {source.name} is read as a header. If it is an example, give "
            f"{flag('columns')}."
        )
    return by_position[name]


def option_columns(source: Source, given: Sequence[str], option: str) -> list[str]:
    """The columns that an option names. Each item of `given` may have several, with commas between."""
    asked = (name for item in given for name in names.split_names(item, source.columns))
    return [option_column(source, name, option) for name in asked]


def require_token_column(source: Source, name: str, training_header: Sequence[str] = ()) -> str:
    """The column that a template's `column(NAME)` reads. NAME may be a position, from 0."""
    if name.isdecimal() and source.token_columns:
        return _token_column_at(source, int(name), tuple(training_header))
    if found := find_column(source, name):
        return found
    tokens = names.find_usual(names.TOKENS, source.token_columns)
    if tokens and names.is_usual(name, names.TOKENS):
        return tokens[0]
    return require_column(source, name, f"column({name})")


def _token_column_at(source: Source, position: int, training_header: tuple[str, ...]) -> str:
    """A position refers to the training data, since later data may lack the tags or have another order."""
    columns = source.token_columns
    if source.format == "conllu":
        raise TextmaxentError(
            f"The template reads column({position}), but the columns of {source.name} go by name, as in "
            f"column(form). {suggest(str(position), columns)}"
        )
    is_other_layout = training_header != columns and position < len(training_header)
    if is_other_layout and (found := find_column(source, training_header[position])):
        return found
    tokens = names.find_usual(names.TOKENS, columns)
    if tokens and tokens[0] != columns[0] and source.format != "conll":
        raise TextmaxentError(
            f"The template reads column({position}), but the tokens of {source.name} are not its first "
            f"column, so positions are ambiguous. Name the column in the template: {listing(columns)}."
        )
    if position >= len(columns):
        raise TextmaxentError(
            f"The template reads column({position}), but {source.name} has only {len(columns)} "
            f"token column(s), counted from 0: {listing(columns)}."
        )
    return columns[position]


def header_advice(source: Source) -> str:
    """A sentence, with a space before it, on how else the columns of this source can be named."""
    if source.format == "lines":
        return f" It was read as plain lines of text; name another format with {flag('input-format')}."
    if source.format == "conll":
        return f" Name the columns of a column file, in order, with {flag('columns')}."
    if source.format == "conllu":
        return " A key of its FEATS or MISC can be named as a column too."
    if not source.has_header:
        return f" The file has no header: name its columns, in order, with {flag('columns')}."
    if _header_may_be_example(source):
        return f" If that row is not a header, name the columns, in order, with {flag('columns')}."
    return ""


def _header_may_be_example(source: Source) -> bool:
    return source.format in ("csv", "tsv", "excel") and names.USUAL.isdisjoint(
        map(names.fold, source.columns)
    )


def text_columns(source: Source, taken: Taken = ()) -> list[str]:
    """The columns whose cells average 2.5 words or more. Under the name of a text, one word is enough."""

    def holds_texts(column: str) -> bool:
        cells = source.cells(column)[:_N_CELLS_JUDGED]
        starts = [cell[:200] for cell in cells if isinstance(cell, str) and cell]
        min_words = 1 if names.is_usual(column, names.TEXTS + _OTHER_TEXTS) else 2.5
        return sum(len(_WORD.findall(start)) for start in starts) >= min_words * max(len(starts), 1)

    return [column for column in source.columns if column not in taken and holds_texts(column)]


def may_have_labels(source: Source) -> bool:
    """Whether the source has any column besides texts, ids and file names."""
    if source.answers is not None:
        return bool(source.answers)
    others = (one for one in source.columns if not names.is_usual(one, names.TEXTS + names.TOKENS))
    return any(name != "file" and not names.OTHER_ID.fullmatch(name) for name in map(names.fold, others))


def label_like_columns(source: Source, taken: Taken = ()) -> list[str]:
    """The columns that could hold labels: not texts, ids, places, empty cells or nested objects.

    Their values must differ and repeat, unless they have a usual name or there are only a few rows.
    """
    texts = text_columns(source, taken)
    unnamed = [] if names.find_usual(names.TEXTS[:2], source.columns) else texts
    longest = max(
        unnamed, key=lambda column: sum(len(str(cell)) for cell in source.cells(column)), default=None
    )

    def is_label_like(column: str) -> bool:
        cells = [cell for cell in source.cells(column) if str(cell).strip() not in ("", "None", "[]", "nan")]
        if not cells or any(values.is_nested(values.parse_literal(cell)) for cell in cells[:_N_CELLS_JUDGED]):
            return False
        if source.token_columns or names.is_usual(column, names.LABELS):
            return True
        distinct = set(map(str, cells))
        if len(distinct) < len(cells):
            return len(distinct) > 1 or len(cells) < len(source.cells(column))
        may_be_ids = len(cells) > 2 and re.search(r"\d", "".join(distinct))
        return len(cells) <= _FEW_ROWS and column not in texts and not may_be_ids

    return [
        column
        for column in source.token_columns or source.columns
        if column not in (*taken, longest)
        and not (names.is_usual(column, names.TEXTS) or names.is_finding(column))
        and not _NOT_LABELS.fullmatch(names.fold(column))
        and is_label_like(column)
    ]
