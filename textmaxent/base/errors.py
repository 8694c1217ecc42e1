"""The exception and the warning that users see, and helpers for writing their messages."""

import difflib
import shlex
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_MAX_NAMES_SHOWN = 20

_names_flags = ContextVar("names_flags", default=False)
_OTHER_KEYWORDS = {"weight-column": "sample_weight", "t": "template"}
_SWITCHES = ("multi-label", "exact-csv", "resume")
_KEYWORDS_OF_DATA = ("split", "subset", "revision", "columns", "encoding", "input-format")


class TextmaxentError(ValueError):
    """An error in the user's input. The message names the cause and, where there is one, the fix.

    Each argument is one line of the message.
    """

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))


class TextmaxentWarning(UserWarning):
    """A problem that did not stop the work, but that the user should know about."""


def warn(message: str) -> None:
    """Issue a `TextmaxentWarning`."""
    warnings.warn(message, TextmaxentWarning, stacklevel=3)


def listing(names: Iterable[object], limit: int = _MAX_NAMES_SHOWN) -> str:
    """Join names for a message, cutting a long list short: "a, b, c and 7 more"."""
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def suggest(name: str, choices: Iterable[str]) -> str:
    """Return the advice that follows an unknown name: the nearest choice, then all the choices."""
    known = list(choices)
    if not known:
        return "There are none to choose from."
    nearest = difflib.get_close_matches(name[:100], known, n=1)
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{guess}Choose from: {listing(known)}."


def flag(name: str, *values: str) -> str:
    """Return an option as this user would write it: `--text-column a,b`, or `text_column=['a', 'b']`."""
    if _names_flags.get():
        spelled = f"-{name}" if len(name) == 1 else f"--{name}"
        return f"{spelled} {shlex.quote(','.join(values))}" if values else spelled
    keyword = _OTHER_KEYWORDS.get(name, name.replace("-", "_"))
    value = repr(values[0] if len(values) == 1 else list(values)) if values else "..."
    if name in _KEYWORDS_OF_DATA:
        return f"Data(path, {keyword}={value})"
    return f"{keyword}={value}" if values else f"{keyword}=True" if name in _SWITCHES else keyword


@contextmanager
def naming_flags() -> Iterator[None]:
    """Make messages name the command line's flags, and not Python's keywords."""
    token = _names_flags.set(True)
    try:
        yield
    finally:
        _names_flags.reset(token)
