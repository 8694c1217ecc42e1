"""Reads the tags that a tagger must keep, from the columns that --fixed-column names."""

from itertools import zip_longest

from textmaxent.base.errors import TextmaxentError, listing, suggest
from textmaxent.base.examples import Schema
from textmaxent.data.names import all_matches, matches, split_names
from textmaxent.data.source import Rows

_FixedTags = list[str | None] | list[dict[str, str | None]] | None


def read_fixed_tags(schema: Schema, rows: Rows, columns: str) -> list[_FixedTags]:
    """Return each sentence's fixed tags, with None for a free token and for a sentence with an empty cell.

    For a joint tagger, `columns` may name one column of whole tags, some of the model's own tag columns,
    or one column for each of them in order. In the last two cases a token gets a dict of its parts.
    """
    names, parts = split_names(columns, tuple(rows.columns)), schema.tag_columns
    named_parts = all_matches(columns, schema.label_parts)
    if len(names) == 1 and not named_parts:
        return [tags or None for tags in _read_column(rows, columns)]
    if len(names) not in (len(named_parts), len(parts)):
        raise TextmaxentError(
            f"--fixed-column names {listing(names)}, but only {listing(parts)} can be fixed."
        )
    keys = named_parts if len(named_parts) == len(names) else parts
    sentences = zip(*(_read_column(rows, name) for name in names), strict=True)
    return [[dict(zip(keys, tag, strict=True)) for tag in zip_longest(*cells)] or None for cells in sentences]


def _read_column(rows: Rows, name: str) -> list[list[str | None]]:
    found = matches(name, tuple(rows.columns))
    if len(found) != 1:
        raise TextmaxentError(f"The data has no column {name!r} of fixed tags. {suggest(name, rows.columns)}")
    cells = (cell if isinstance(cell, list) else str(cell or "").split() for cell in rows.columns[found[0]])
    return [[None if tag in ("_", "", None) else tag for tag in cell] for cell in cells]
