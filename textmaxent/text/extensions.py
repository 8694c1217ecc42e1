"""What a user's token extension returns → the values that fire."""

import numbers
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from textmaxent.base.errors import TextmaxentError


def extension_values(name: str, value: Any, *, is_checked: bool) -> list[str]:
    """Unchecked, as in a model of format 1, anything but a list stands for the text that it prints as."""
    if type(value) is str:
        return [value]
    if value is None or isinstance(value, bool | np.bool_):
        return ["true"] if value else []
    if callable(value):
        raise TextmaxentError(f"Register the extension {name!r} with getter=, not method=.")
    if not is_checked:
        return sorted(map(str, value)) if isinstance(value, list | tuple | set | frozenset) else [str(value)]
    if hasattr(value, "tolist"):
        if getattr(value, "dtype", None) == np.bool_ and value.ndim:
            raise _refusal(name, "an array of truth values", value, "Return the positions of the true ones")
        return extension_values(name, _plain(value), is_checked=True)
    items = [_plain(item) for item in value if item is not None] if _is_collection(value) else [value]
    for item in items:
        _check(name, item)
    return sorted(map(str, items))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _is_collection(value: Any) -> bool:
    # A spaCy Span or morphology prints as its text.
    is_text = isinstance(value, str | bytes) or hasattr(value, "vocab")
    return isinstance(value, Iterable) and not is_text and not isinstance(value, Mapping)


def _check(name: str, item: Any) -> None:
    if isinstance(item, str | numbers.Integral):
        return
    if isinstance(item, numbers.Number):
        fix = "Features are binary, so return the number's bucket, such as int(10 * x) or x > 0.5"
        raise _refusal(name, "a real number", item, fix)
    if isinstance(item, Mapping):
        raise _refusal(name, "a mapping", item, "Return a list of strings, such as ['case=upper']")
    kind: Any = type(item)
    if kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__:
        raise _refusal(name, "an object that has no text", item, "Return a string or a whole number")
    for part in item if _is_collection(item) else ():
        if part is not None:
            _check(name, _plain(part))


def _refusal(name: str, kind: str, value: Any, fix: str) -> TextmaxentError:
    return TextmaxentError(
        f"ext({name}) gave {kind}, {reprlib.repr(value)}, which cannot be a feature. {fix}."
    )
