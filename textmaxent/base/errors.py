"""The one exception and the one warning that users see."""

import difflib
import warnings
from collections.abc import Iterable

_MOST_CHOICES_SHOWN = 20


class TextmaxentError(ValueError):
    """A fault in the user's input. The message names the cause and, where there is one, the fix.

    Further arguments are further lines.
    """

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))


class TextmaxentWarning(UserWarning):
    """The work went on, but the user should know something about it."""


def warn(message: str) -> None:
    warnings.warn(message, TextmaxentWarning, stacklevel=3)


def listing(names: Iterable[object], most: int = _MOST_CHOICES_SHOWN) -> str:
    """Join names for a message, cutting a long list short."""
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the nearest choice, then all of them."""
    known = list(choices)
    if not known:
        return "There are none to choose from."
    nearest = difflib.get_close_matches(wrong[:100], known, n=1)
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{guess}Choose from: {listing(known)}."
