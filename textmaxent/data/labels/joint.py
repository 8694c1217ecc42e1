"""Reads a joint tagger's tags, such as `NOUN+Number=Sing`, which join the tags of several columns."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

from textmaxent.base.errors import TextmaxentError, flag, listing
from textmaxent.data import values
from textmaxent.data.labels.column import Expected
from textmaxent.data.labels.tags import TagColumn
from textmaxent.data.names import MORPHOLOGY, fold
from textmaxent.data.source import Rows, Source
from textmaxent.data.tagsets import are_span_tags
from textmaxent.sequence.joint import joint_tag, parts_of
from textmaxent.sequence.morphology import are_bundles


class JointColumns:
    """Reads each part as `TagColumn` would. If any part of a token's tag is unknown, the whole tag is.

    The data has a column for each of the model's `parts`, or else one column of whole tags.
    """

    lack = "no tag with all its parts"
    class_names: tuple[str, ...] = ()
    name_column: str | None = None

    def __init__(self, source: Source, columns: Sequence[str], parts: Sequence[str], tokens: str) -> None:
        self._whole = columns[0] if len(columns) == 1 else None
        if self._whole:
            source, columns = replace(source, sample=None, class_names={}), parts
        self._parts = [_with_class_names(TagColumn(source, column, tokens)) for column in columns]

    def with_expected(self, expected: Expected) -> Self:
        """The tags are always names, so a model has no other form to ask for."""
        return self

    def read(self, rows: Rows) -> list[Any]:
        if self._whole:
            rows = self._with_part_columns(rows, self._whole)
        columns = [_read_part(part, rows) for part in self._parts]
        return [self._join_parts(rows, row, cells) for row, cells in enumerate(zip(*columns, strict=True))]

    def _join_parts(self, rows: Rows, row: int, cells: Sequence[Any]) -> list[str | None] | None:
        if None in cells:
            return None
        if len(set(map(len, cells))) > 1:
            sizes = (f"{len(tags)} in {part.column!r}" for part, tags in zip(self._parts, cells, strict=True))
            raise TextmaxentError(
                f"{rows.where(row)}: the numbers of tags differ: {listing(sizes)}. Give each token one."
            )
        tags = [None if None in parts else joint_tag(parts) for parts in zip(*cells, strict=True)]
        return tags if any(tags) or not tags else None

    def _with_part_columns(self, rows: Rows, column: str) -> Rows:
        names = [part.column for part in self._parts]
        sentences = values.convert_cells(
            rows.columns[column],
            lambda cell: [_split_tag(tag, names) for tag in values.per_token(cell)],
            lambda row: f"{rows.where(row)}: column {column!r}",
        )
        parts = {name: [[tag[at] for tag in tags] for tags in sentences] for at, name in enumerate(names)}
        return replace(rows, columns={**rows.columns, **parts})


def _split_tag(tag: Any, names: Sequence[str]) -> Sequence[Any]:
    """The parts of a whole tag, which is a string with + between them or a list."""
    if isinstance(tag, list | tuple):
        parts = tag
    else:
        parts = [None] * len(names) if (name := values.name(tag)) in ("", "_") else list(parts_of(name))
    if len(parts) != len(names):
        raise values.BadCell(
            f"holds {tag!r:.60}, but the model's tags have a part for each of {listing(names)}. Name a "
            f"column for each with {flag('label-column')}, or put + between the parts"
        )
    return parts


def _with_class_names(column: TagColumn) -> TagColumn:
    """Make the column give names, since a dataset in Python gives its classes as ids."""
    names = column.source.class_names.get(column.column)
    return column.with_expected(Expected(recode=partial(_class_name, names))) if names else column


def _class_name(names: Sequence[str], item: Any) -> Any:
    if item is None or isinstance(item, str):
        return item
    if item >= len(names):
        raise values.BadCell(f"holds the id {item}, but has only {len(names)} classes")
    return names[item] if item >= 0 else None


def _read_part(part: TagColumn, rows: Rows) -> list[Any]:
    sentences = part.read(rows)
    if are_span_tags(part.counts):
        raise TextmaxentError(
            f"Column {part.column!r} of {part.source.name} holds span tags, which a joint tagger could not "
            "keep well formed. Train a tagger for that column alone. Its template can read another tagger's "
            "tags, as `columns: {pos: pos.tmx}` does."
        )
    # Tables and datasets leave a gap for a word that has no features, where CoNLL-U writes `_`.
    is_morphology = fold(part.column) in MORPHOLOGY or are_bundles(part.counts.keys() - {""})
    gap = "_" if is_morphology and "_" not in part.counts else None
    return [tags and [gap if tag is None else str(tag) for tag in tags] for tags in sentences]
