"""Treebanks as datasets, which keep CoNLL-U's multiword lines and empty nodes among the words."""

from dataclasses import replace
from typing import Any

from textmaxent.data.source import Rows, Source

_NOTHING = ("_", "None", None)


def is_treebank(source: Source) -> bool:
    """A file in CoNLL-U marks such lines by their ids, and its reader has left them out."""
    columns = set(source.token_columns)
    return source.format not in ("conllu", "conll") and ("upos" in columns or {"head", "deprel"} <= columns)


def word_positions(rows: Rows) -> list[list[int] | None]:
    """For each sentence, which of its items are words. None if all are."""
    marks = [rows.columns[column] for column in ("head", "upos") if column in rows.columns]
    return [_words(cells) for cells in zip(*marks, strict=True)]


def _words(marks: tuple[Any, ...]) -> list[int] | None:
    """Only words have a head. In a sentence that is not parsed, only they have a part of speech."""
    for cells in marks:
        words = [
            at for at, cell in enumerate(cells if isinstance(cells, list) else ()) if cell not in _NOTHING
        ]
        if words:
            return words if len(words) < len(cells) else None
    return None


def only_words(rows: Rows, token_columns: tuple[str, ...]) -> Rows:
    positions = word_positions(rows)
    if not any(positions):
        return rows
    columns = dict(rows.columns)
    sizes = [len(cells or ()) for cells in columns["upos" if "upos" in token_columns else "head"]]
    for column in token_columns:
        columns[column] = [
            [cells[at] for at in words] if words and cells is not None and len(cells) == size else cells
            for cells, words, size in zip(columns[column], positions, sizes, strict=True)
        ]
    return replace(rows, columns=columns, whole=rows)
