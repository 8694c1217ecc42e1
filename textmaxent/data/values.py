"""Cells as texts, labels, lists and weights. Each function raises `BadCell` for a value it cannot use."""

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

_PRINTED_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^\s,'"\[\]{}]+""")
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)(\.0+)?")
_MARKS = {**dict.fromkeys(("true", "yes", "y", "x"), 1.0), **dict.fromkeys(("false", "no", "n"), 0.0)}


class BadCell(Exception):
    """Says what is wrong with a value. The caller adds where it stands."""


def converted(cells: Iterable[Any], convert: Callable[[Any], Any], place: Callable[[int], str]) -> list[Any]:
    done = []
    try:
        for cell in cells:
            done.append(convert(cell))
    except BadCell as error:
        raise TextmaxentError(f"{place(len(done))} {error}.") from None
    return done


def tried(convert: Callable[[Any], _Value], cell: Any, default: _Value) -> _Value:
    """For a look at the data. A bad cell is left for the reader to report, with its place."""
    try:
        return convert(cell)
    except BadCell:
        return default


def plain(value: Any) -> str:
    """A single value as a person would type it. A missing one is empty."""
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
    """A label or a category."""
    text = plain(value).strip()
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadCell(f"holds {reprlib.repr(text)}, which has half of a surrogate pair") from None
    return unicodedata.normalize("NFC", text)


def whole_number(label: str) -> str | None:
    """`1` for `1` or `1.0`, as pandas writes it in a column with a gap. None for others, such as `007`."""
    found = _WHOLE_NUMBER.fullmatch(label)
    return found[1] if found else None


def names(items: list[Any]) -> list[str]:
    return items if are_clean(items) else [name(item) for item in items]


def are_clean(items: list[Any]) -> bool:
    """A quick test that all items are strings which `name` would leave as they are."""
    try:
        joined = "".join(items)
    except TypeError:
        return False
    return joined.isascii() and joined.isprintable() and " " not in joined


def as_list(value: Any) -> list[Any] | None:
    """The items of a list, also one that a CSV cell spells as JSON, Python or NumPy does. Otherwise None."""
    if isinstance(value, list):
        return value
    if isinstance(value, str):
        return _spelled_list(value.strip()) if "[" in value[:3] else None
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return value.tolist() if getattr(value, "ndim", 0) > 0 else None


def unspelled(value: Any) -> Any:
    """The dictionary, tuple or set that a CSV cell spells. Any other value stays as it is."""
    found = _literal(value.strip()) if isinstance(value, str) and value.lstrip()[:1] in ("{", "(") else None
    return found if isinstance(found, dict | tuple | set) else value


def _spelled_list(text: str) -> list[Any] | None:
    if not (text.startswith("[") and text.endswith("]")):
        return None
    # NumPy prints ['a' 'b'], which Python would read as one string.
    if _PRINTED_ITEM.sub("", text[1:-1]).isspace():
        printed = _PRINTED_ITEM.findall(text)
        if "..." in printed:
            raise BadCell(
                "holds a list that was cut short with '...'. Save the data as JSON Lines or Parquet"
            )
        text = f"[{','.join(printed)}]"
    items = _literal(text)
    return items if isinstance(items, list) else None


def _literal(text: str) -> Any:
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
    items = None if isinstance(value, str) else as_list(value)
    if any(isinstance(item, float) and math.isfinite(item) and not item.is_integer() for item in items or ()):
        raise BadCell("holds real numbers, but features are binary. Give their buckets, such as int(10 * x)")
    return name(value) if items is None else names(items)


def score(value: Any) -> float | None:
    """How far a label applies, from 0 to 1. None if that is not known, as −1 says too."""
    spelled = plain(value).strip().lower()
    with suppress(ValueError):
        number = _MARKS[spelled] if spelled in _MARKS else float(spelled.replace(",", ".") or -1)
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
