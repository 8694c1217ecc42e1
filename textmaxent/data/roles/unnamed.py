"""Names for the columns of a table or a column file that has no header."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from textmaxent.base.examples import Layout
from textmaxent.data.formats.header import Cells, label_position
from textmaxent.data.names import TAGS, TOKENS, distinct, is_usual, usual
from textmaxent.data.roles.doubt import doubt, flag
from textmaxent.data.roles.tag_kinds import are_tags, tags_of
from textmaxent.data.source import ReadOptions, Rows, Source

_NAMES = {1: ("word",), 2: ("word", "label"), 3: ("word", "pos", "chunk")}
_MOST_TAGS = 100


def with_names(source: Source, options: ReadOptions) -> Source:
    if source.format == "conll":
        return _named_column_file(source, options.layout)
    if source.has_header or any(name.isdigit() for name in options.names):
        return source
    rows = list(zip(*map(source.cells, source.columns), strict=True))
    names = table_names(rows, len(source.columns), options.layout)
    return _renamed(source, names) if names else source


def table_names(rows: Sequence[Cells], width: int, layout: Layout | None) -> tuple[str, ...] | None:
    one_text = layout is None or (len(layout.inputs) == 1 and layout.inputs == layout.texts)
    text, label = (layout.inputs[0], layout.label) if layout and one_text else ("text", "label")
    if one_text and width == 1:
        return (text,)
    if one_text and width == 2 and (position := label_position(rows)) is not None:
        return (text, label) if position else (label, text)
    if layout and one_text and width == 2:
        # Too few rows for labels to repeat. A space after the separator tells of a comma in a sentence.
        single = [at for at in (0, 1) if not any(" " in cell for row in rows for cell in row[at : at + 1])]
        if len(single) != 1 or any(row[-1].startswith(" ") for row in rows):
            return None
        return (text, label) if single[0] else (label, text)
    if layout and width == len(layout.header):
        return layout.header
    if layout and width == len(unlabelled := _without_labels(layout.header, layout)):
        return unlabelled
    return None


def _without_labels(columns: Sequence[str], layout: Layout) -> tuple[str, ...]:
    return tuple(column for column in columns if column not in layout.tag_columns)


def _renamed(source: Source, names: tuple[str, ...]) -> Source:
    new = dict(zip(source.columns, names, strict=False))

    def rename(batches: Iterator[Rows]) -> Iterator[Rows]:
        for rows in batches:
            yield replace(rows, columns={new.get(old, old): cells for old, cells in rows.columns.items()})

    return source.mapped(rename, columns=names, token_columns=names if source.task == "tag" else ())


def _named_column_file(source: Source, layout: Layout | None) -> Source:
    if not source.has_header:
        source = _renamed(source, distinct(_token_names(source, layout)))
        _check_words(source, layout.texts[0] if layout and layout.texts else "word")
    names = source.columns
    is_input = layout and (
        names[-1] in layout.token_columns or names[-1] in _without_labels(layout.header, layout)
    )
    if len(names) == 1 or is_input:
        return source
    return replace(source, label_column=(usual(TAGS[:1], names) or names)[-1])


def _token_names(source: Source, layout: Layout | None) -> tuple[str, ...]:
    """The model's own order if the words are where it has them; otherwise the words come first."""
    width = len(source.columns)
    firsts = source.cells(source.columns[0]) if width > 1 else []
    is_numbered = any(len(cells) > 1 for cells in firsts) and all(
        cells == [str(at + (cells[0] != "0")) for at in range(len(cells))] for cells in firsts
    )
    if layout and layout.task == "tag":
        for order in (layout.header, _without_labels(layout.header, layout)):
            at = order.index(layout.texts[0]) if layout.texts[0] in order else 0
            if not at or len(order) != width or not (order == layout.header or layout.token_columns):
                continue
            first, other = (tags_of(source, source.columns[position]) for position in (0, at))
            has_words = len(set(other)) > 2 * len(set(first)) or are_tags(first) > are_tags(other)
            if order[0] not in layout.tag_columns if is_numbered else has_words:
                return order
    # Two columns to train on are a word and a tag, even if the words count up.
    if is_numbered and (width > 2 or layout):
        return ("id", *_word_first_names(width - 1, layout))
    return _word_first_names(width, layout)


def _word_first_names(width: int, layout: Layout | None) -> tuple[str, ...]:
    if layout and layout.task == "tag":
        known = layout.header or (*layout.texts, *layout.token_columns, *layout.tag_columns)
        known = known[1:] if known[:2] == ("id", "word") else known
        unlabelled = _without_labels(known, layout)
        # Only training data that began with its tokens says anything of such a file's order.
        if known[0] == layout.texts[0] or is_usual(known[0], TOKENS):
            if width in (0, len(known)):
                return known
            if width == len(unlabelled) and layout.token_columns:
                return unlabelled
        needed = (*layout.texts, *(column for column in layout.token_columns if not column.isdecimal()))
        if width in (0, len(needed)):
            return needed
        if width == len(needed) + len(layout.label_parts):
            return (*needed, *layout.label_parts)
    middle = ("pos", "chunk") if width == 4 else ("pos", *map(str, range(2, width - 1)))
    return _NAMES.get(width) or ("word", *middle, "label")


def _check_words(source: Source, words: str) -> None:
    """Refuse a file whose words look like tags, while another column looks like words."""
    cells = {name: list(chain.from_iterable(source.cells(name))) for name in source.columns}
    kinds = {name: {cell for cell in set(cells[name]) if any(map(str.isalpha, cell))} for name in cells}
    wordiest = max(kinds, key=lambda name: len(kinds[name]))
    if words not in cells or wordiest == words or are_tags(cells[wordiest]):
        return
    n_ours, n_theirs = len(kinds[words]), len(kinds[wordiest])
    are_few = n_ours <= _MOST_TAGS and 5 * n_ours <= len(cells[words]) and n_theirs > max(3 * n_ours, 10)
    if not (are_few or (are_tags(cells[words]) and n_ours < len(cells[words]))):
        return
    tags = words if are_tags(cells[words]) or wordiest == source.columns[-1] else source.columns[-1]
    roles = {wordiest: "word", tags: "label"}
    order = [roles.get(name, f"column{at}") for at, name in enumerate(source.columns, 1)]
    raise doubt(
        source,
        f"The words of {source.name} seem to be in column {source.columns.index(wordiest) + 1}, not "
        f"{source.columns.index(words) + 1}. Give {flag('columns', *order)} if they are, or "
        f"{flag('columns', *source.columns)} if not.",
    )
