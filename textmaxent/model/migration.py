"""Converts the content of an older model file to the current format. No other file knows the old formats.

Each step takes one model from format N to format N + 1. It edits the model's description (parsed JSON) and
its arrays in place, so that today's code gives the answers that the model always gave.

To change the format: raise `FORMAT`, add a step to `_STEPS`, and run `tests/fixtures/write_fixtures.py`.
If old models need other behaviour, keep it behind a setting or a flag of `Conventions`, which the step sets.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMAT = 4
"""The format that this version writes."""

Arrays = dict[str, NDArray[Any]]
_Description = dict[str, Any]


def migrate(arrays: Mapping[str, NDArray[Any]], file_format: int) -> Arrays:
    """Return the arrays of a model file as the current format would hold them.

    Nothing is checked here. Malformed content raises one of Python's own errors, or is refused by `storage`.
    """
    migrated = dict(arrays)
    if file_format == FORMAT:
        return migrated
    # A model can hold other models, whose arrays have a prefix such as "tagger 0/".
    for prefix in [name.removesuffix("description") for name in arrays if name.endswith("description")]:
        names = [name for name in migrated if name.startswith(prefix)]
        own = {name.removeprefix(prefix): migrated.pop(name) for name in names}
        description = json.loads(own["description"].tobytes())
        for number in range(file_format, FORMAT):
            _STEPS[number](description, own)
        own["description"] = json_array(description)
        migrated |= {prefix + name: array for name, array in own.items()}
    return migrated


def json_array(value: object) -> NDArray[np.uint8]:
    """Return a value as the bytes of its JSON."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _from_format_1(description: _Description, arrays: Arrays) -> None:
    """Format 1 had other names for the word counts, and did not count labels or the values of columns."""
    description["format_1"] = True
    arrays["words/keys"], arrays["words/counts"] = arrays.pop("words"), arrays.pop("word_counts")
    arrays["count_rows"] = arrays["count_values"] = np.empty(0, np.uint8)
    arrays["large_counts"] = np.empty(0, np.float32)
    for attribute, names in (("field", "fields"), ("column", "token_columns")):
        for name in description["layout"].get(names, ()):
            arrays[f"{attribute}({name})/counts"] = json_array(None)
    description["decision"].setdefault("flattened_by", "spread")


def _from_format_2(description: _Description, arrays: Arrays) -> None:
    """Format 2 knew only the first way to make an encoder's vectors, unless its record names another."""
    if description.get("encoder"):
        description["encoder"].setdefault("version", 1)


def _from_format_3(description: _Description, arrays: Arrays) -> None:
    """A file of format 2 or 3 may hold an older model that was saved again, so those are handled here."""
    if description.pop("format_1"):
        description["conventions"] = {
            "folds_text": False,
            "segments_unspaced_text": False,
            "checks_extensions": False,
            "keys_from_expressions": False,
        }
    description["layout"]["given_tokens"] = description["record"].pop("given_tokens", False)
    # Before format 3, `min_precision` chose one threshold for all labels.
    decision = description["decision"]
    if decision.get("min_probability") is not None and not decision["thresholds"]:
        decision["thresholds"] = [decision["min_probability"]] * len(description["labels"])


_STEPS: dict[int, Callable[[_Description, Arrays], None]] = {
    1: _from_format_1,
    2: _from_format_2,
    3: _from_format_3,
}
