"""JSON Lines, and JSON files that hold an array of objects."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from textmaxent.base.errors import TextmaxentError, listing, suggest
from textmaxent.data import names
from textmaxent.data.formats.label_studio import flattened, is_task
from textmaxent.data.formats.lines import Line, TextFile, is_fence
from textmaxent.data.formats.records import record_batches, record_source
from textmaxent.data.source import ReadOptions, Rows, Source

# Not strict: a tab typed inside a string means a tab.
_DECODER = json.JSONDecoder(strict=False)


def open_json(file: TextFile, options: ReadOptions) -> Source:
    """Either form goes by both extensions, so the first lines decide."""
    head = list(_filled(file.head(enough=lambda line: not (line.isspace() or is_fence(line)))))
    if not head:
        raise TextmaxentError(f"{file.name} is empty.")
    first = _whole_object(head[0][1])
    tables = {} if first is None else _tables(first, options.texts)
    # An object that holds a table is the whole file only if no line follows it.
    if first is not None and (not tables or len(list(_filled(file.head(lambda line: False)))) > 1):
        options.refuse(file.name, "a single file", "split", "subset")

        def read() -> Iterator[Rows]:
            records = ((line[0], flattened(_parse(file.name, [line]))) for line in _filled(file.lines()))
            return record_batches(file.name, records, "line", file.is_waiting)

        return record_source(file.name, read, "jsonl", once=file.once)
    if first is None:
        document = _parse(file.name, list(_filled(file.lines())))
        tables = _tables(document, options.texts) or {"": [document]}
    return _open_table(file.name, tables, options)


def _open_table(name: str, tables: dict[str, list[Any]], options: ReadOptions) -> Source:
    def opened(key: str) -> Source:
        title = f"{name} ({key})" if len(tables) > 1 else name
        items = [{"text": item} if isinstance(item, str) else flattened(item) for item in tables[key]]
        return record_source(title, lambda: record_batches(title, enumerate(items, 1), "item"), "json")

    if splits := names.splits_among(list(tables), options.subset):
        split = names.choose_split(name, splits, options.split, options.default_split)
        return opened(split).as_split(split, splits)
    options.refuse(name, "a single file", "split")
    if len(tables) == 1:
        options.refuse(name, "a single file", "subset")
        return opened(next(iter(tables)))
    if not options.subset:
        raise TextmaxentError(f"{name} holds several arrays. Choose one with --subset: {listing(tables)}.")
    if found := names.matching(options.subset, list(tables)):
        return opened(found[0])
    raise TextmaxentError(f"{name} has no array {options.subset!r}. {suggest(options.subset, tables)}")


def _tables(document: Any, asked: Sequence[str]) -> dict[str, list[Any]]:
    """The arrays of objects at any depth, by the keys that tell them apart: those with a text, if any has."""

    def has_text(item: dict[str, Any], ranks: names.Ranks = names.TOKENS + names.TEXTS[:2]) -> bool:
        keys = names.usual((tuple(map(names.fold, asked)), *ranks), list(item))
        return any(not isinstance(item[key], dict) and not _are_objects(item[key]) for key in keys)

    if is_task(document):
        return {}
    if isinstance(document, list) and document and is_task(document[0]):
        return {"": document}
    if isinstance(document, dict) and (rows := _rows_of_columns(document)):
        return {"": rows}
    # A wrapper may well have a `message` or a `query`.
    if isinstance(document, dict) and has_text(document, (*names.TOKENS, ("text", "sentence"))):
        return {}
    arrays: dict[tuple[str, ...], list[Any]] = {}
    unseen: list[tuple[tuple[str, ...], Any]] = [((), document)]
    for path, value in unseen:
        if isinstance(value, dict):
            unseen += [((*path, key), inner) for key, inner in value.items()]
        elif _are_objects(value):
            arrays[path] = value
            unseen += [(path, value[0])] if len(value) == 1 and not has_text(value[0]) else []
    found = {path: items for path, items in arrays.items() if has_text(items[0])}
    if not found and isinstance(document, list):
        return {"": document}
    found = found or ({} if isinstance(document, dict) and has_text(document) else arrays)
    shared = set.intersection(*map(set, found)) if found else set()
    return {".".join(key for key in path if key not in shared): items for path, items in found.items()}


def _are_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _rows_of_columns(document: dict[str, Any]) -> list[dict[str, Any]]:
    """From {"text": ["a b", "c d"], ...}, or from {"text": {"0": "a b", ...}, ...} as pandas writes it."""
    columns = list(document.values())
    indexes = {tuple(cells) if isinstance(cells, dict) else () for cells in columns}
    lengths = {len(cells) if isinstance(cells, list) else None for cells in columns}
    if len(indexes) == 1 and "".join(indexes.pop()).isdecimal():
        columns = [cells.values() for cells in columns]
    elif len(lengths) != 1 or None in lengths or names.usual(names.TOKENS, list(document)):
        return []
    elif not any(isinstance(cell, str) and " " in cell for cells in columns for cell in cells):
        return []  # Tokens, unlike texts, have no spaces.
    return [dict(zip(document, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _filled(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if line[1].strip() and not is_fence(line[1]))


def _whole_object(line: str) -> dict[str, Any] | None:
    try:
        return _DECODER.decode(line) if line.lstrip().startswith("{") else None
    except (ValueError, RecursionError):
        return None


def _parse(name: str, lines: list[Line]) -> Any:
    try:
        return _DECODER.decode("\n".join(line.rstrip("\r\n") for _, line in lines))
    except json.JSONDecodeError as error:
        raise TextmaxentError(
            f"{name}, line {lines[error.lineno - 1][0]} is not valid JSON: {error.msg.removesuffix(' at')} "
            f"at column {error.colno}. The file must hold one object a line, or one array of objects. "
            "For plain text, give --input-format lines."
        ) from error
    except (ValueError, RecursionError) as error:
        raise TextmaxentError(
            f"{name}, line {lines[0][0]}: the JSON is nested too deeply or holds too long a number."
        ) from error
