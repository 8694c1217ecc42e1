"""Labels as the user gave them: all strings, or all numbers, or all truth values."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.keys import Keys, hash_strings
from textmaxent.base.typography import normalise
from textmaxent.data.values import plain, whole_number
from textmaxent.model.weights import MOST_LABELS

Label = str | bool | int | float


def sorted_labels(labels: Iterable[Any]) -> tuple[Label, ...]:
    distinct = {plain_label(label) for label in labels if label is not None}
    if len({isinstance(label, str) for label in distinct}) > 1:
        raise TextmaxentError("The labels mix text and numbers. Make them all one or the other.")
    if len(distinct) > MOST_LABELS:
        raise TextmaxentError(
            f"There are {len(distinct):,} different labels, and the limit is {MOST_LABELS:,}. "
            "Is that the right label column?"
        )
    return tuple(sorted(distinct))


def plain_label(label: Any) -> Label:
    if isinstance(label, np.generic):
        label = label.item()
    if not isinstance(label, Label) or label == "" or (isinstance(label, float) and not math.isfinite(label)):
        raise TextmaxentError(
            f"A label should be text or a number, but one is {label!r:.60}. Leave unlabelled examples out."
        )
    return label


def label_numbers(known: Sequence[Label], labels: Iterable[Any]) -> NDArray[np.int32]:
    """Each label's place among the known ones, or −1.

    Failing an exact match, another spelling serves: "1", "1.0" and 1 are one label, as are "true" and True.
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
    return text, plain(label) if isinstance(label, bool | float) else whole_number(text) or text


def label_hashes(labels: Sequence[Label]) -> Keys:
    return hash_strings(list(map(str, labels)))


def is_label_list(label: Any) -> bool:
    return isinstance(label, list | tuple | set | frozenset | np.ndarray)
