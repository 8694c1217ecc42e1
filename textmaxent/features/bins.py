"""Turns a column of numbers into binary predicates.

With the thresholds 30 and 365, the number 400 has the values "≥30" and "≥365", 12 has "<30", and an empty
cell has "empty". Close numbers share most of their predicates, so the model learns a smooth staircase.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats, ranges
from textmaxent.base.errors import TextmaxentError
from textmaxent.features.table import Choices, TokenTable, Values

_N_QUANTILES = 16
_MAX_CATEGORIES = 20
# A threshold may move this far from its quantile, as a share of the rows, to land on a round number.
_LEEWAY = 1 / 64
# Beyond this many distinct numbers, neighbours are counted together. That bounds the memory for any data.
_MAX_COUNTED = 20_000
_MISSING = frozenset(("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none"))
# A comma before exactly three digits could also separate thousands.
_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))")


def parse_number(cell: Any) -> float:
    """Return a cell's number, or NaN if it is empty. Raise ValueError if it holds anything else."""
    text = "" if cell is None else str(cell).strip().lower().replace("−", "-")
    if text in _MISSING:
        return math.nan
    return float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)


def read_numbers(name: str, cells: Sequence[Any]) -> Floats:
    numbers = np.empty(len(cells))
    for row, cell in enumerate(cells):
        try:
            numbers[row] = parse_number(cell)
        except ValueError:
            raise TextmaxentError(
                f"bins({name}) needs a number or an empty cell, but one holds {cell!r:.60}. Write numbers "
                f"without units or thousands separators, or read categories with field({name})."
            ) from None
    return numbers


def numbers_if_numeric(cells: Sequence[Any]) -> Floats | None:
    """Return a column's numbers, or None if any cell holds something else."""
    try:
        return np.fromiter(map(parse_number, cells), np.float64, len(cells))
    except ValueError:
        return None


def is_measurement(numbers: Floats) -> bool:
    """Return whether a column has too many different numbers for `field` to learn each by itself."""
    return len(np.unique(numbers)) > _MAX_CATEGORIES


def at_least(numbers: Floats, thresholds: Floats) -> Choices:
    """Return the column for these numbers. The thresholds are in rising order."""
    is_empty = np.isnan(numbers)
    reached = np.where(is_empty, 0, np.searchsorted(thresholds, numbers, side="right"))
    first_codes, counts = np.where(reached > 0, 2, ~is_empty), np.maximum(reached, 1)
    return Choices(Values.of(bin_names(thresholds)), ranges(first_codes, counts).astype(np.int32), counts)


def bin_names(thresholds: Floats) -> list[str]:
    """Return the values for an empty cell, for a number below all thresholds, and for each threshold."""
    shown = list(map(spell, thresholds))
    return ["empty", f"<{shown[0]}" if shown else "any", *(f"≥{threshold}" for threshold in shown)]


def spell(number: float) -> str:
    """Write a threshold in the shortest way that reads back as the same number."""
    return repr(float(number) + 0.0).removesuffix(".0")


def roundest(low: float, high: float) -> float:
    """Return the number with the fewest significant digits that is above `low` and at most `high`."""
    low, high = float(low), float(high)
    if low < 0 <= high:
        return 0.0
    largest = math.floor(math.log10(max(abs(low), abs(high))))
    places = range(-largest, 17 - largest)
    rounded = (round(number, place) for place in places for number in (low / 2 + high / 2, high))
    return next((number for number in rounded if low < number <= high), high)


class Quantiles(NamedTuple):
    """The state of `bins`. It counts the column's numbers, and once fitted it holds only the thresholds."""

    numbers: Floats
    """Distinct and in rising order."""
    counts: Floats | None
    """How often each number was seen, or None if they are the thresholds."""

    @classmethod
    def of(cls, table: TokenTable, column: int) -> Self:
        numbers = table.numbers[column]
        finite = numbers[np.isfinite(numbers)]
        return cls.total([cls(finite, np.ones(len(finite)))])

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        """Thresholds that are already fitted stay, because a model's weights depend on them."""
        numbers, counts = np.empty(0), np.empty(0)
        for part in parts:
            if part.counts is None:
                return part
            numbers, places = np.unique(np.concatenate([numbers, part.numbers]), return_inverse=True)
            counts = np.bincount(places, np.concatenate([counts, part.counts])).astype(np.float64)
            if len(numbers) > _MAX_COUNTED:
                shares = np.cumsum(counts) / counts.sum()
                firsts = np.unique((shares * (_MAX_COUNTED // 2)).astype(np.int64), return_index=True)[1]
                numbers, counts = numbers[firsts], np.add.reduceat(counts, firsts)
        return cls(numbers, counts)

    @classmethod
    def fitted(cls, total: Self, min_count: int) -> Self:
        if total.counts is None:
            return total
        if len(total.numbers) < 2:
            return cls(np.empty(0), None)
        # Cut i lies between the numbers i and i + 1, and has this share of the rows below it.
        shares, thresholds = np.cumsum(total.counts)[:-1] / total.counts.sum(), set()
        for quantile in np.arange(1, _N_QUANTILES) / _N_QUANTILES:
            nearest = shares[np.abs(shares - quantile).argmin()]
            cuts = np.flatnonzero(np.abs(shares - nearest) <= _LEEWAY)
            thresholds.add(roundest(total.numbers[cuts[0]], total.numbers[cuts[-1] + 1]))
        return cls(np.array(sorted(thresholds)), None)

    def at_least(self, min_count: int) -> Self:
        return self

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"thresholds": self.numbers}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        thresholds = arrays["thresholds"]
        is_valid = thresholds.dtype == np.float64 and len(thresholds) < _N_QUANTILES
        if not (is_valid and np.isfinite(thresholds).all() and (np.diff(thresholds) > 0).all()):
            raise ValueError
        return cls(thresholds, None)
