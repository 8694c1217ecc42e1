"""JSON Lines, and JSON files that hold an array of objects."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.data.lines import Line, TextFile, is_fence
from textmaxent.data.names import TOKENS, usual
from textmaxent.data.records import record_batches, record_source
from textmaxent.data.source import Rows, Source

# Not strict: a tab typed inside a string means a tab.
_DECODER = json.JSONDecoder(strict=False)


def open_json(file: TextFile) -> Source:
    """Either form goes by both extensions, so the first line decides."""

    def read() -> Iterator[Rows]:
        lines: Iterator[Line] = (line for line in file.lines() if line[1].strip() and not is_fence(line[1]))
        first = next(lines, None)
        if first is None:
            return
        record = _whole_object(first[1])
        if record is not None and (_holds_columns(record) or _holds_indexed_columns(record)):
            # Alone in the file it is a table. With more lines it is the first of many examples.
            more = list(islice(lines, 1))
            record, lines = record if more else None, chain(more, lines)
        if record is not None and not _is_wrapper(record):
            records = ((line[0], _parse(file.name, [line])) for line in chain([first], lines))
            yield from record_batches(file.name, records, "line", file.is_waiting)
        else:
            items = _items(file.name, _parse(file.name, [first, *lines]))
            yield from record_batches(file.name, enumerate(items, 1), "item")

    return record_source(file.name, read, "jsonl", once=file.once)


def _whole_object(line: str) -> dict[str, Any] | None:
    try:
        return _DECODER.decode(line) if line.lstrip().startswith("{") else None
    except (ValueError, RecursionError):
        return None


def _holds_columns(document: dict[str, Any]) -> bool:
    """As in {"text": ["a b", "c d"], "label": ["x", "y"]}. Tokens, unlike texts, have no spaces."""
    lengths = {len(cells) if isinstance(cells, list) else None for cells in document.values()}
    if len(lengths) != 1 or None in lengths or usual(TOKENS, list(document)):
        return False
    return any(isinstance(cell, str) and " " in cell for cells in document.values() for cell in cells)


def _holds_indexed_columns(document: dict[str, Any]) -> bool:
    """As pandas writes by default: {"text": {"0": "a b", "1": "c d"}, "label": {"0": "x", "1": "y"}}."""
    indexes = {tuple(cells) if isinstance(cells, dict) else () for cells in document.values()}
    return len(indexes) == 1 and "".join(indexes.pop()).isdecimal()


def _is_wrapper(document: dict[str, Any]) -> bool:
    """As in {"version": 1, "data": [{...}, ...]}, unlike an example that has a list of annotations."""
    has_text = any(re.search("text|sentence|token|word|label", key, re.IGNORECASE) for key in document)
    return bool(_arrays(document)) and not has_text


def _arrays(document: dict[str, Any]) -> list[str]:
    return [
        key
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]


def _items(name: str, document: Any) -> list[Any]:
    if isinstance(document, dict) and (_holds_columns(document) or _holds_indexed_columns(document)):
        columns = (cells.values() if isinstance(cells, dict) else cells for cells in document.values())
        return [dict(zip(document, cells, strict=True)) for cells in zip(*columns, strict=True)]
    if isinstance(document, dict) and (keys := _arrays(document)):
        if len(keys) > 1:
            raise TextmaxentError(
                f"{name} holds several arrays ({listing(keys)}). Save each in its own file."
            )
        document = document[keys[0]]
    if not isinstance(document, list):
        return [document]
    return [{"text": item} if isinstance(item, str) else item for item in document]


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
