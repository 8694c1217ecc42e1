"""JSON Lines, and JSON files that hold an array of objects."""

import json
from collections.abc import Container, Iterable, Iterator
from typing import Any

from textmaxent.base.errors import TextmaxentError, listing, suggest
from textmaxent.data import names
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
    asked = (*options.chosen.texts, *(options.layout.texts if options.layout else ()))
    texts = {*map(names.fold, asked), *(name for rank in names.TOKENS + names.TEXTS[:2] for name in rank)}
    first = _whole_object(head[0][1])
    tables = {} if first is None else _tables(first, texts)
    # An object that holds a table is the whole file only if no line follows it.
    if first is not None and (not tables or len(list(_filled(file.head(lambda line: False)))) > 1):
        options.refuse(file.name, "a single file", "split", "subset")

        def read() -> Iterator[Rows]:
            records = ((line[0], _parse(file.name, [line])) for line in _filled(file.lines()))
            return record_batches(file.name, records, "line", file.is_waiting)

        return record_source(file.name, read, "jsonl", once=file.once)
    if first is None:
        document = _parse(file.name, list(_filled(file.lines())))
        tables = _tables(document, texts) or {"": [document]}
    return _open_table(file.name, tables, options)


def _open_table(name: str, tables: dict[str, list[Any]], options: ReadOptions) -> Source:
    def opened(key: str) -> Source:
        title = f"{name} ({key})" if len(tables) > 1 else name
        items = [{"text": item} if isinstance(item, str) else item for item in tables[key]]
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


def _tables(document: Any, texts: Container[str]) -> dict[str, list[Any]]:
    """The arrays of objects at any depth, by their keys: those with one of `texts`, if any has."""

    def has_text(item: Any) -> bool:
        keys = [key for key in item if names.fold(key) in texts] if isinstance(item, dict) else []
        return any(not isinstance(item[key], dict) and not _are_objects(item[key]) for key in keys)

    if isinstance(document, list):
        return {"": document}
    if not isinstance(document, dict):
        return {}
    if rows := _rows_of_columns(document):
        return {"": rows}
    arrays: dict[str, list[Any]] = {}
    unseen = [] if has_text(document) else [("", document)]
    for path, holder in unseen:
        for key, value in holder.items():
            if isinstance(value, dict):
                unseen.append((f"{key}.", value))
            elif _are_objects(value):
                arrays[path + key if key in arrays else key] = value
    return {key: items for key, items in arrays.items() if has_text(items[0])} or arrays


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
