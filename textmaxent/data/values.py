"""Converts cells to texts, labels, lists and weights. A value that does not fit raises `BadCell`."""

import ast
import datetime
import decimal
import json
import math
import numbers
import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import MOST_CHARACTERS

_Value = TypeVar("_Value")

MIN_SCORE = 0.5
"""A label applies if its score is at least this."""

_NUMPY_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^\s,'"\[\]{}]+""")
_SCORE_WORDS = {**dict.fromkeys(("true", "yes", "y", "x"), 1.0), **dict.fromkeys(("false", "no", "n"), 0.0)}


class BadCell(Exception):
    """Says what is wrong with a value, as in "holds 3, where a list belongs". The caller adds the place."""


def convert_cells(
    cells: Iterable[Any], convert: Callable[[Any], Any], place: Callable[[int], str]
) -> list[Any]:
    """Convert every cell. A `BadCell` becomes an error that starts with `place(row)`."""
    done = []
    try:
        for cell in cells:
            done.append(convert(cell))
    except BadCell as error:
        raise TextmaxentError(f"{place(len(done))} {error}.") from None
    return done


def convert_or(convert: Callable[[Any], _Value], cell: Any, default: _Value) -> _Value:
    """Convert a cell, or return `default` if it is bad. The reader reports it later, with its place."""
    try:
        return convert(cell)
    except BadCell:
        return default


def plain(value: Any) -> str:
    """A single value as a person would type it. A missing value gives an empty string."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        # A column of integers with one gap comes out of pandas as floats and NaN.
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, numbers.Integral | decimal.Decimal | datetime.date | datetime.time):
        return str(value)
    if getattr(value, "ndim", None) == 0:
        return plain(value.item())
    raise BadCell(f"holds {reprlib.repr(value)}, where a text or a number belongs")


def name(value: Any) -> str:
    """A label or a category, without outer spaces and with accents composed (NFC)."""
    text = plain(value).strip()
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadCell(f"holds {reprlib.repr(text)}, which has half of a surrogate pair") from None
    return unicodedata.normalize("NFC", text)


def names(items: list[Any]) -> list[str]:
    return items if are_clean(items) else [name(item) for item in items]


def are_clean(items: list[Any]) -> bool:
    """A quick test that all items are strings which `name` would not change."""
    try:
        joined = "".join(items)
    except TypeError:
        return False
    return joined.isascii() and joined.isprintable() and " " not in joined


def as_list(value: Any) -> list[Any] | None:
    """The items of a list, or of a string that writes one as JSON, Python or NumPy does. Otherwise None."""
    if isinstance(value, list):
        return value
    if isinstance(value, str):
        return _parse_list(value.strip()) if "[" in value[:3] else None
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return value.tolist() if getattr(value, "ndim", 0) > 0 else None


def is_nested(value: Any) -> bool:
    """Whether the value is a list or a dictionary that holds other lists or dictionaries."""
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return any(isinstance(item, list | tuple | Mapping) for item in items)


def is_spacy_pair(value: Any) -> bool:
    """Whether the value is a text and its annotations, as in `("Bo left", {"entities": [(0, 2, "PER")]})`."""
    if not (isinstance(value, list | tuple) and len(value) == 2):
        return False
    return isinstance(value[0], str) and isinstance(value[1], Mapping)


def parse_literal(value: Any) -> Any:
    """The dictionary, tuple or set that a string such as a CSV cell writes. Other values are unchanged."""
    found = (
        _parse_json_or_python(value.strip())
        if isinstance(value, str) and value.lstrip()[:1] in ("{", "(")
        else None
    )
    return found if isinstance(found, dict | tuple | set) else value


def _parse_list(text: str) -> list[Any] | None:
    if not (text.startswith("[") and text.endswith("]")):
        return None
    # NumPy prints ['a' 'b'], which Python would read as one string.
    if _NUMPY_ITEM.sub("", text[1:-1]).isspace():
        printed = _NUMPY_ITEM.findall(text)
        if "..." in printed:
            raise BadCell(
                "holds a list that was cut short with '...'. Save the data as JSON Lines or Parquet"
            )
        text = f"[{','.join(printed)}]"
    items = _parse_json_or_python(text)
    return items if isinstance(items, list) else None


def _parse_json_or_python(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return None


def text(value: Any) -> Any:
    """A classifier's text: a string, a list of tokens or a spaCy Doc."""
    if isinstance(value, str) and len(value) > MOST_CHARACTERS:
        raise BadCell(f"has {len(value):,} characters, and the limit is {MOST_CHARACTERS:,}. Split it up")
    if isinstance(value, str) or hasattr(value, "vocab"):
        return value
    items = as_list(value)
    return plain(value) if items is None else [plain(item) for item in items]


def field(value: Any) -> str | list[str]:
    """The value that `field(NAME)` reads: a category, or a list of them."""
    items = None if isinstance(value, str) else as_list(value)
    if any(isinstance(item, float) and math.isfinite(item) and not item.is_integer() for item in items or ()):
        raise BadCell("holds real numbers, but features are binary. Give their buckets, such as int(10 * x)")
    return name(value) if items is None else names(items)


def score(value: Any) -> float | None:
    """How far a label applies, from 0 to 1. None for an empty cell or -1, which mean unknown."""
    spelled = plain(value).strip().lower()
    with suppress(ValueError):
        number = _SCORE_WORDS[spelled] if spelled in _SCORE_WORDS else float(spelled.replace(",", ".") or -1)
        if number == -1 or 0 <= number <= 1:
            return None if number == -1 else number
    raise BadCell(f"holds {reprlib.repr(value)}, where a label's score from 0 to 1 belongs")


def per_token(value: Any) -> list[Any]:
    """One value a token, from a list or from a string with spaces between them."""
    if hasattr(value, "vocab"):
        return [token.text for token in value]
    if isinstance(value, Mapping):
        raise BadCell(f"holds {reprlib.repr(value)}, where a list belongs")
    items = as_list(value)
    return plain(value).split() if items is None else items


def tokens(value: Any) -> list[str]:
    items = per_token(value)
    return items if are_clean(items) else [plain(item) for item in items]


def tags(value: Any) -> list[str]:
    return names(per_token(value))


def token_values(value: Any) -> list[Any]:
    """For each token a string, or a list of them."""
    items = per_token(value)
    return items if are_clean(items) else [field(item) for item in items]


def weight(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number < math.inf:
        shown = "nothing" if value is None or value == "" else reprlib.repr(value)
        raise BadCell(f"holds {shown}, but a weight is a number of 0 or more, such as 1 or 0.5")
    return number


_ID = re.compile(r"(-100|-1|0|[1-9]\d{0,8})(\.0)?")


def as_id(item: Any) -> int | None:
    """The item as a class id, or None if it is not one. `7` and `7.0` are ids, but `007` is a name."""
    found = _ID.fullmatch(convert_or(plain, item, "").strip())
    return int(found[1]) if found else None
