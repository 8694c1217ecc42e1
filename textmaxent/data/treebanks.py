"""Treebanks as datasets or tables, whose token lists include CoNLL-U's multiword tokens and empty nodes."""

from dataclasses import replace
from typing import Any

from textmaxent.data import names, values
from textmaxent.data.source import Rows, Source

_EMPTY_VALUES = ("_", "None", None)


def is_treebank(source: Source) -> bool:
    """Whether the source is such a treebank. A CoNLL-U file is not: its reader has left those items out."""
    columns = set(_token_columns(source))
    return source.format not in ("conllu", "conll") and ("upos" in columns or {"head", "deprel"} <= columns)


def word_positions(rows: Rows) -> list[list[int] | None]:
    """For each sentence, the indexes of the items that are words, or None if all are."""
    marks = [rows.columns[column] for column in ("head", "upos") if column in rows.columns]
    return [_word_indexes(cells) for cells in zip(*marks, strict=True)]


def _word_indexes(marks: tuple[Any, ...]) -> list[int] | None:
    """Only words have a head. In a sentence that has no heads, only words have a part of speech."""
    for cells in map(_items, marks):
        words = [at for at, cell in enumerate(cells) if cell not in _EMPTY_VALUES]
        if words:
            return words if len(words) < len(cells) else None
    return None


def drop_non_words(rows: Rows, source: Source) -> Rows:
    """The rows with only their words. `Rows.whole` keeps every item, for writers."""
    positions = word_positions(rows)
    if not any(positions):
        return rows
    whole, columns = dict(rows.columns), dict(rows.columns)
    sizes = [len(_items(cell)) for cell in rows.columns["upos" if "upos" in rows.columns else "head"]]
    for column in _token_columns(source):
        cells = rows.columns[column]
        lists = list(map(_items, cells))
        cut = {row: words for row, words in enumerate(positions) if words and len(lists[row]) == sizes[row]}
        if cut:
            whole[column] = [items or cell for items, cell in zip(lists, cells, strict=True)]
            columns[column] = [
                [cell[at] for at in cut[row]] if row in cut else cell
                for row, cell in enumerate(whole[column])
            ]
    return replace(rows, columns=columns, whole=replace(rows, columns=whole))


def _token_columns(source: Source) -> tuple[str, ...]:
    """In a CSV file lists are strings, so any column but the text may have a value for each token."""
    if source.token_columns or not names.find_usual(names.TOKENS, source.columns):
        return source.token_columns
    return tuple(column for column in source.columns if not names.is_usual(column, names.TEXTS))


def _items(cell: Any) -> list[Any]:
    return values.convert_or(values.per_token, cell, [])
