"""JSON Lines, and JSON files that hold an array of objects."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from textmaxent.base.errors import TextmaxentError, flag, listing, suggest
from textmaxent.data import names
from textmaxent.data.formats.header import known_names
from textmaxent.data.formats.lines import DataFile, Line, filled_lines, is_fence
from textmaxent.data.formats.records import as_record, record_batches, record_source
from textmaxent.data.source import ReadOptions, Rows, Source
from textmaxent.data.values import is_spacy_pair

# Not strict: a tab typed inside a string means a tab.
_DECODER = json.JSONDecoder(strict=False)


def is_json(file: DataFile, options: ReadOptions) -> bool:
    """Whether the file starts like a JSON array or object.

    A model may be asked to classify lines that happen to be JSON, so it needs a key that it knows.
    """
    lines = file.filled_head()
    if re.match(r'\s*(\[\s*[{\[]\s*"|\{\s*[\r\n]\s*")', " ".join(line[:100] for line in lines[:5])):
        return True
    record = _parse_line(lines[0])
    if not isinstance(record, dict) or options.schema is None:
        return record is not None
    are_objects = 2 * sum(line.lstrip().startswith("{") for line in lines) > len(lines)
    return are_objects and not known_names(options).isdisjoint(map(names.fold, record))


def open_json(file: DataFile, options: ReadOptions) -> Source:
    """Open JSON Lines or one JSON document. Both are saved under both extensions, so the content decides."""
    head = list(filled_lines(file.head(until=lambda line: not (line.isspace() or is_fence(line)))))
    if not head:
        raise TextmaxentError(f"{file.name} is empty.")
    first = _parse_line(head[0][1])
    tables = (
        (_arrays_of_pairs(first) or _find_arrays(first, options.texts)) if isinstance(first, dict) else {}
    )
    # An object that holds a table is the whole file only if no line follows it.
    if first is not None and (not tables or len(list(filled_lines(file.full_head()))) > 1):
        options.refuse_unused(file.name, "a single file", "split", "subset")

        def read() -> Iterator[Rows]:
            records = ((line[0], as_record(_parse(file.name, [line]))) for line in filled_lines(file.lines()))
            return record_batches(file.name, records, "line", file.is_waiting)

        return record_source(file.name, read, "spacy" if is_spacy_pair(first) else "jsonl", once=file.once)
    document = _parse(file.name, list(filled_lines(file.lines()))) if first is None else first
    if pairs := _arrays_of_pairs(document):
        return _open_array(file.name, pairs, options, "spacy")
    format = "rasa" if isinstance(document, dict) and "rasa_nlu_data" in document else "json"
    return _open_array(file.name, _find_arrays(document, options.texts) or {"": [document]}, options, format)


def is_label_studio_task(record: Any) -> bool:
    if not (isinstance(record, dict) and isinstance(record.get("data"), dict)):
        return False
    return any(isinstance(record.get(key), list) for key in ("annotations", "completions", "predictions"))


def _arrays_of_pairs(document: Any) -> dict[str, list[Any]]:
    """The arrays of spaCy's pairs: the document itself, or values of it. A skipped text may be null."""
    arrays = document if isinstance(document, dict) else {"": document}
    return {
        key: items
        for key, items in arrays.items()
        if isinstance(items, list) and is_spacy_pair(next(filter(None, items), None))
    }


def _open_array(name: str, tables: dict[str, list[Any]], options: ReadOptions, format: str) -> Source:
    """Open the array that --split or --subset chooses, or the only one."""

    def opened(key: str) -> Source:
        title = f"{name} ({key})" if len(tables) > 1 else name
        items = [
            (number, {"text": item} if isinstance(item, str) else as_record(item))
            for number, item in enumerate(tables[key], 1)
            if item is not None or format != "spacy"
        ]
        return record_source(title, lambda: record_batches(title, items, "item"), format)

    if splits := names.splits_among(list(tables), options.subset):
        split = names.choose_split(name, splits, options.split, options.default_split)
        return opened(split).as_split(split, splits)
    options.refuse_unused(name, "a single file", "split")
    if len(tables) == 1:
        options.refuse_unused(name, "a single file", "subset")
        return opened(next(iter(tables)))
    if not options.subset:
        raise TextmaxentError(
            f"{name} holds several arrays. Choose one with {flag('subset')}: {listing(tables)}."
        )
    if found := names.matches(options.subset, list(tables)):
        return opened(found[0])
    raise TextmaxentError(f"{name} has no array {options.subset!r}. {suggest(options.subset, tables)}")


def _find_arrays(document: Any, asked: Sequence[str]) -> dict[str, list[Any]]:
    """The arrays of objects at any depth, each named by the keys that lead only to it.

    If some arrays have a text, only those count. The result is empty if the document is itself one example.
    """

    def has_text(item: dict[str, Any], ranks: names.Ranks = names.TOKENS + names.TEXTS[:2]) -> bool:
        keys = names.find_usual((tuple(map(names.fold, asked)), *ranks), list(item))
        return any(not isinstance(item[key], dict) and not _are_objects(item[key]) for key in keys)

    if is_label_studio_task(document):
        return {}
    if isinstance(document, list) and document and is_label_studio_task(document[0]):
        return {"": document}
    if isinstance(document, dict) and (rows := _rows_of_columns(document)):
        return {"": rows}
    # Only these names mark one example: an object that wraps the examples may have a `message` too.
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
    """The rows of an object of columns: {"text": ["a b", ...]}, or pandas' {"text": {"0": "a b", ...}}."""
    columns = list(document.values())
    indexes = {tuple(cells) if isinstance(cells, dict) else () for cells in columns}
    lengths = {len(cells) if isinstance(cells, list) else None for cells in columns}
    if len(indexes) == 1 and "".join(indexes.pop()).isdecimal():
        columns = [cells.values() for cells in columns]
    elif len(lengths) != 1 or None in lengths or names.find_usual(names.TOKENS, list(document)):
        return []
    elif not any(isinstance(cell, str) and " " in cell for cells in columns for cell in cells):
        return []  # Lists with no spaces are the tokens and tags of one sentence.
    return [dict(zip(document, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _parse_line(line: str) -> Any:
    """The JSON object or spaCy's pair on the line, or None if the line holds anything else."""
    try:
        found = _DECODER.decode(line) if re.match(r'\s*(\{|\[\s*")', line) else None
        return found if isinstance(found, dict) or is_spacy_pair(found) else None
    except (ValueError, RecursionError):
        return None


def _parse(name: str, lines: list[Line]) -> Any:
    try:
        return _DECODER.decode("\n".join(line.rstrip("\r\n") for _, line in lines))
    except json.JSONDecodeError as error:
        raise TextmaxentError(
            f"{name}, line {lines[error.lineno - 1][0]} is not valid JSON: {error.msg.removesuffix(' at')} "
            f"at column {error.colno}. The file must hold one object a line, or one array of objects. "
            f"For plain text, give {flag('input-format', 'lines')}."
        ) from error
    except (ValueError, RecursionError) as error:
        raise TextmaxentError(
            f"{name}, line {lines[0][0]}: the JSON is nested too deeply or holds too long a number."
        ) from error
