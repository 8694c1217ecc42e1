"""A model's labels. They keep the type that the user gave them: all strings, all numbers or all booleans."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.keys import Keys, hash_strings
from textmaxent.base.typography import normalise
from textmaxent.model.weights import MAX_LABELS

Label = str | bool | int | float

_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)(\.0+)?")


def sorted_labels(labels: Iterable[Any]) -> tuple[Label, ...]:
    """Return the distinct labels in the order that a model keeps them. None is skipped."""
    distinct = {plain_label(label) for label in labels if label is not None}
    if len({isinstance(label, str) for label in distinct}) > 1:
        raise TextmaxentError("The labels mix text and numbers. Make them all one or the other.")
    if len(distinct) > MAX_LABELS:
        raise TextmaxentError(
            f"There are {len(distinct):,} different labels, and the limit is {MAX_LABELS:,}. "
            "Is that the right label column?"
        )
    return tuple(sorted(distinct))


def plain_label(label: Any) -> Label:
    """Return a label as a built-in type, and refuse a value that cannot be a label."""
    if isinstance(label, np.generic):
        label = label.item()
    if not isinstance(label, Label) or label == "" or (isinstance(label, float) and not math.isfinite(label)):
        raise TextmaxentError(
            f"A label should be text or a number, but one is {label!r:.60}. Leave unlabelled examples out."
        )
    return label


def label_numbers(known: Sequence[Label], labels: Iterable[Any]) -> NDArray[np.int32]:
    """Return each label's index among the known ones, or −1 if it is unknown.

    If there is no exact match, another spelling is accepted: "1", "1.0" and 1 match, as do "true" and True.
    """
    numbers: dict[Any, int] = {
        spelling: number for number, label in enumerate(known) for spelling in _spellings(label)
    }
    numbers |= {label: number for number, label in enumerate(known)}

    def number_of(label: Any) -> int:
        if label in numbers:
            return numbers[label]
        return next((numbers[spelling] for spelling in _spellings(label) if spelling in numbers), -1)

    return np.fromiter(map(number_of, labels), np.int32)


def _spellings(label: Any) -> tuple[str, ...]:
    text = normalise(str(label))
    return text, text.lower() if isinstance(label, bool) else whole_number(text) or text


def whole_number(label: str) -> str | None:
    """Return "1" for "1" or "1.0", as pandas writes it in a column with a gap. For "007", return None."""
    found = _WHOLE_NUMBER.fullmatch(label)
    return found[1] if found else None


def label_hashes(labels: Sequence[Label]) -> Keys:
    """Return the hashes by which a tagger's predicates refer to earlier labels."""
    return hash_strings(list(map(str, labels)))


def is_label_list(label: Any) -> bool:
    """Whether this is the collection of labels of a multi-label example."""
    return isinstance(label, list | tuple | set | frozenset | np.ndarray)
