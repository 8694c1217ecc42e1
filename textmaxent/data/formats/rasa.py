"""Rasa's YAML, as the records of its JSON: `text`, `intent` and `entities`.

An example marks an entity as `[Rome](city)`, `[NYC](city:New York)`, `[Rome]{"entity": "city"}`, or with a
list of such objects. Synonyms, regular expressions and lookup tables are not examples.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from textmaxent.base.errors import TextmaxentError, flag, warn
from textmaxent.data.formats.lines import DataFile, is_fence
from textmaxent.data.formats.records import record_batches, record_source
from textmaxent.data.source import ReadOptions, Source

_ENTITY = re.compile(
    r"\[(?P<words>[^\[\]]+)\](?:\((?P<type>[^():]+)(?::[^()]+)?\)|(?P<json>\{[^{}]+\}|\[\s*\{[^\[\]]+\}\s*\]))"
)


def is_rasa(file: DataFile, options: ReadOptions) -> bool:
    return any(line.rstrip() == "nlu:" for line in file.filled_head())


def open_rasa(file: DataFile, options: ReadOptions) -> Source:
    from ruamel.yaml import YAML, YAMLError

    content = "".join("\n" if is_fence(line) else line for _, line in file.lines())
    try:
        # Nodes keep their lines, and leave an intent such as `no` or `007` as it was typed.
        items = _field(YAML(typ="safe", pure=True).compose(content), "nlu")
    except (YAMLError, RecursionError, AssertionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = file.name if mark is None else f"{file.name}, line {mark.line + 1}"
        raise TextmaxentError(
            f"{place} is not valid YAML: {getattr(error, 'problem', 'it cannot be read')}."
        ) from None
    if items is None or items.id != "sequence":
        raise TextmaxentError(
            f"{file.name} has no list under `nlu`, so it is not Rasa's training data. No other YAML is read "
            f"as data. For a text a line, give {flag('input-format', 'lines')}."
        )
    found = [
        (line, _parse_example(f"{file.name}, line {line}", text) | {"intent": intent.value})
        for item in items.value
        if (intent := _field(item, "intent")) is not None and intent.id == "scalar"
        for line, text in _examples(file.name, item)
    ]
    return record_source(file.name, lambda: record_batches(file.name, found, "line"), "rasa")


def _field(node: Any, name: str) -> Any:
    pairs = node.value if node is not None and node.id == "mapping" else ()
    return next((value for key, value in pairs if key.value == name), None)


def _examples(name: str, intent: Any) -> Iterator[tuple[int, str]]:
    """Yield each example with its line. They are a block of lines that start with `-`, or a list."""
    if (node := _field(intent, "examples")) is None:
        raise TextmaxentError(f"{name}, line {intent.start_mark.line + 1}: this intent has no `examples:`.")
    if node.id != "scalar":
        for item in node.value if node.id == "sequence" else [node]:
            text = _field(item, "text") or item
            if text.id != "scalar":
                raise TextmaxentError(
                    f"{name}, line {item.start_mark.line + 1}: an example in a list needs `text:`."
                )
            yield text.start_mark.line + 1, text.value.strip()
        return
    if node.style == ">":
        raise TextmaxentError(
            f"{name}, line {node.start_mark.line + 1}: `>` joins the examples into one. Write `|`."
        )
    for number, line in enumerate(node.value.split("\n"), node.start_mark.line + 1 + (node.style == "|")):
        if line.startswith("-"):
            yield number, line[1:].strip()
        elif line.strip() and not line.lstrip().startswith("#"):
            warn(f"{name}, line {number} does not start with a dash, so it is no example, and is left out.")


def _parse_example(place: str, marked: str) -> dict[str, Any]:
    text, entities, done = "", [], 0
    for match in _ENTITY.finditer(marked):
        text += marked[done : match.start()]
        try:
            given = json.loads(match["json"]) if match["json"] else {"entity": match["type"]}
            types = [one["entity"] for one in (given if isinstance(given, list) else [given])]
        except (ValueError, KeyError, TypeError):
            raise TextmaxentError(
                f"{place}: {match[0][:60]!r} should name its entity in JSON, as in "
                '[Rome]{"entity": "city"}.'
            ) from None
        entities += [
            {"start": len(text), "end": len(text) + len(match["words"]), "entity": one} for one in types
        ]
        text, done = text + match["words"], match.end()
    return {"text": text + marked[done:], "entities": entities}
