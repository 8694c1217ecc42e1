"""Names the columns of a table or a column file that has no header."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from textmaxent.base.errors import flag
from textmaxent.base.examples import Schema
from textmaxent.data.formats.header import guess_column_names, without_labels
from textmaxent.data.names import TAGS, TOKENS, find_usual, is_usual, unique_names
from textmaxent.data.refusals import refusal
from textmaxent.data.schema.tag_columns import sample_tags
from textmaxent.data.source import ReadOptions, Rows, Source
from textmaxent.data.tagsets import are_tags

_NAMES_BY_WIDTH = {1: ("word",), 2: ("word", "label"), 3: ("word", "pos", "chunk")}
_MAX_TAGS = 100


def with_column_names(source: Source, options: ReadOptions) -> Source:
    """The source with guessed names for its columns, unless it has a header or the user gives positions."""
    if source.format == "conll":
        return _name_column_file(source, options.schema)
    if source.has_header or any(name.isdigit() for name in options.names):
        return source
    rows = list(zip(*map(source.cells, source.columns), strict=True))
    names = guess_column_names(rows, len(source.columns), options.schema)
    return _rename_columns(source, names) if names else source


def _rename_columns(source: Source, names: tuple[str, ...]) -> Source:
    new = dict(zip(source.columns, names, strict=False))

    def rename(batches: Iterator[Rows]) -> Iterator[Rows]:
        for rows in batches:
            yield replace(rows, columns={new.get(old, old): cells for old, cells in rows.columns.items()})

    return source.map_batches(rename, columns=names, token_columns=names if source.task == "tag" else ())


def _name_column_file(source: Source, schema: Schema | None) -> Source:
    """Name the columns, and make the last one the default for tags unless the model reads it as input."""
    if not source.has_header:
        source = _rename_columns(source, unique_names(_column_file_names(source, schema)))
        _refuse_misplaced_words(source, schema.texts[0] if schema and schema.texts else "word")
    names = source.columns
    is_input = schema and (
        names[-1] in schema.token_columns or names[-1] in without_labels(schema.header, schema)
    )
    if len(names) == 1 or is_input:
        return source
    return replace(source, label_column=(find_usual(TAGS[:1], names) or names)[-1])


def _column_file_names(source: Source, schema: Schema | None) -> tuple[str, ...]:
    """The model's own columns, if the words are in the same place. Otherwise the words come first."""
    width = len(source.columns)
    firsts = source.cells(source.columns[0]) if width > 1 else []
    is_numbered = any(len(cells) > 1 for cells in firsts) and all(
        cells == [str(at + (cells[0] != "0")) for at in range(len(cells))] for cells in firsts
    )
    if schema and schema.task == "tag":
        for order in (schema.header, without_labels(schema.header, schema)):
            at = order.index(schema.texts[0]) if schema.texts[0] in order else 0
            if not at or len(order) != width or not (order == schema.header or schema.token_columns):
                continue
            first, other = (sample_tags(source, source.columns[position]) for position in (0, at))
            has_words = len(set(other)) > 2 * len(set(first)) or are_tags(first) > are_tags(other)
            if order[0] not in schema.tag_columns if is_numbered else has_words:
                return order
    # Training data needs a word and a tag, so of two columns the first is the word even if it counts 1, 2, 3.
    if is_numbered and (width > 2 or schema):
        return ("id", *_word_first_names(width - 1, schema))
    return _word_first_names(width, schema)


def _word_first_names(width: int, schema: Schema | None) -> tuple[str, ...]:
    """Names for `width` columns that start with the words: the model's if they fit, or the usual."""
    if schema and schema.task == "tag":
        known = schema.header or (*schema.texts, *schema.token_columns, *schema.tag_columns)
        known = known[1:] if known[:2] == ("id", "word") else known
        unlabelled = without_labels(known, schema)
        # The training data's order applies only if it also began with the tokens.
        if known[0] == schema.texts[0] or is_usual(known[0], TOKENS):
            if width in (0, len(known)):
                return known
            if width == len(unlabelled) and schema.token_columns:
                return unlabelled
        needed = (*schema.texts, *(column for column in schema.token_columns if not column.isdecimal()))
        if width in (0, len(needed)):
            return needed
        if width == len(needed) + len(schema.label_parts):
            return (*needed, *schema.label_parts)
    middle = ("pos", "chunk") if width == 4 else ("pos", *map(str, range(2, width - 1)))
    return _NAMES_BY_WIDTH.get(width) or ("word", *middle, "label")


def _refuse_misplaced_words(source: Source, words: str) -> None:
    """Refuse a file whose column `words` looks like tags, while another column looks like words."""
    cells = {name: list(chain.from_iterable(source.cells(name))) for name in source.columns}
    distinct = {name: {cell for cell in set(cells[name]) if any(map(str.isalpha, cell))} for name in cells}
    wordiest = max(distinct, key=lambda name: len(distinct[name]))
    if words not in cells or wordiest == words or are_tags(cells[wordiest]):
        return
    n_words, n_wordiest = len(distinct[words]), len(distinct[wordiest])
    are_few = n_words <= _MAX_TAGS and 5 * n_words <= len(cells[words]) and n_wordiest > max(3 * n_words, 10)
    if not (are_few or (are_tags(cells[words]) and n_words < len(cells[words]))):
        return
    tags = words if are_tags(cells[words]) or wordiest == source.columns[-1] else source.columns[-1]
    roles = {wordiest: "word", tags: "label"}
    order = [roles.get(name, f"column{at}") for at, name in enumerate(source.columns, 1)]
    raise refusal(
        source,
        f"The words of {source.name} seem to be in column {source.columns.index(wordiest) + 1}, not "
        f"{source.columns.index(words) + 1}. Give {flag('columns', *order)} if they are, or "
        f"{flag('columns', *source.columns)} if not.",
    )
