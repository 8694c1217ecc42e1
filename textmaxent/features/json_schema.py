"""The JSON Schema of template files, which editors use to complete and check them.

Pydantic's schema of `Template` describes a template after loading, so it is widened here. A file may also
have short forms, `extends`, empty entries and paths to lexicons. And an editor reads a word such as 007 as
a number, while the loader keeps it as text.
"""

from typing import Any

from textmaxent.features.attributes import SPACY_TESTS
from textmaxent.templates.template import Template

_EMPTY = {"type": "null"}
_TEXT = {"type": ["string", "number", "boolean"]}
_WORD = {"type": ["string", "number", "boolean", "null"]}
_WORDS = {"type": "array", "items": _WORD, "minItems": 1}
_NOTES = ("description", "default")
_EXPRESSIONS = [
    "lower",
    "lower@-2..2",
    "lower@-1 & lower",
    "prefix(1..4)",
    "suffix(1..4)",
    "chars(2..5)",
    "shape",
    "short_shape",
    "label@-1",
    "matches(NAME)",
    "text_matches(NAME)",
    "anywhere(in(NAME))",
    "anywhere(lower, -5..-1)",
    "count(is_upper)",
    "bins(NAME)",
    "in(NAME)",
    "in(NAME, ignore_case, bio)",
    "column(NAME)",
    "field(NAME)",
    *SPACY_TESTS,
]


def template_schema() -> dict[str, Any]:
    resolved = Template.model_json_schema()
    definitions, keys = resolved["$defs"], resolved["properties"]
    feature, training = definitions["Entry"]["properties"], definitions["Training"]["properties"]
    for field in (*keys.values(), *feature.values(), *training.values()):
        field.pop("title", None)

    feature["of"]["examples"] = _EXPRESSIONS
    feature["when"]["examples"] = ["rare(5)", "not rare(5)", "is_title & not first"]
    feature["labels"] = _any_of(feature["labels"], _WORDS)
    for holder, name in ((feature, "source"), (keys, "description")):
        holder[name] = _any_of(holder[name], _TEXT)
    for name, field in training.items():
        choices = field.get("anyOf") or [{key: field[key] for key in field if key not in _NOTES}]
        training[name] = _any_of(field, *(choice for choice in choices if choice != _EMPTY))
    keys["training"] = _any_of(definitions["Training"], {"$ref": "#/$defs/Training"})

    entries: dict[str, list[dict[str, Any]]] = {
        "features": [{"type": "string", "examples": _EXPRESSIONS}, {"$ref": "#/$defs/Entry"}],
        "patterns": [_TEXT],
        "columns": [
            {
                "type": "string",
                "minLength": 1,
                "description": "The path of a saved tagger, from this file's folder, or hf:OWNER/NAME.",
            }
        ],
        "lexicons": [
            {"type": "string", "description": "The path of a lexicon file, from this file's folder."},
            {"type": "array", "items": _WORD},
            {"type": "object", "additionalProperties": {"anyOf": [_WORD, _WORDS]}},
        ],
    }
    for section, forms in entries.items():
        keys[section] = _any_of(
            keys[section], {"type": "object", "additionalProperties": {"anyOf": [*forms, _EMPTY]}}
        )
    keys["extends"] = {
        "description": "A shipped template or a path to build on. An empty entry removes one that it has.",
        "type": ["string", "null"],
        "examples": ["text", "pos"],
    }
    no_empty_entries = {"additionalProperties": {"not": _EMPTY}}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "textmaxent feature template",
        "type": "object",
        "additionalProperties": False,
        "properties": keys,
        "if": {"required": ["extends"], "properties": {"extends": {"type": "string"}}},
        "else": {
            "required": ["features"],
            "properties": dict.fromkeys(entries, no_empty_entries)
            | {"features": {"type": "object", **no_empty_entries}},
        },
        "$defs": definitions,
    }


def _any_of(field: dict[str, Any], *forms: dict[str, Any]) -> dict[str, Any]:
    """Return a schema with the description and default of `field` that allows any of `forms`, or null."""
    return {key: field[key] for key in _NOTES if field.get(key)} | {"anyOf": [*forms, _EMPTY]}
