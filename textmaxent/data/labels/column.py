"""What the labels of classifiers and taggers share: names for ids, and the model's own form."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any, Self

from textmaxent.data import names, values
from textmaxent.data.labels.ids import MOST_IDS, as_id, name_column, names_beside, names_in_file
from textmaxent.data.source import Rows, Source


@dataclass(frozen=True)
class Expected:
    """What a model asks of later data."""

    labels: frozenset[str] = frozenset()
    multi_label: bool | None = None
    recode: Callable[[Any], Any] | None = None
    """Gives a label in the model's own form."""


class Column(ABC):
    """`read` gives an item a row: None if it has no label."""

    lack: str
    """What such a row has."""

    def __init__(self, source: Source, column: str) -> None:
        self.source, self.column, self.expected = source, column, Expected()
        self.name_column: str | None = None
        self._names: dict[int, str] = {}
        if not source.class_names.get(column):
            self._find_names()

    @property
    def class_names(self) -> tuple[str, ...]:
        """In the order of their ids. An id with no name stands for itself."""
        if self._names and 0 <= min(self._names) <= max(self._names) < MOST_IDS:
            return tuple(self._names.get(number, str(number)) for number in range(max(self._names) + 1))
        return tuple(self.source.class_names.get(self.column, ()))

    def expecting(self, expected: Expected) -> Self:
        column = copy(self)
        column.expected = expected
        return column

    def first_labels(self) -> set[str]:
        """Those of the sample."""
        sample = self.source.sample
        return (
            set(map(values.name, items_of(self._final(sample, self._parsed(sample))))) - {""}
            if sample
            else set()
        )

    @abstractmethod
    def _parsed(self, rows: Rows) -> list[Any]:
        """For each row an item, a list of them, or None."""

    def _whole(self) -> Iterable[Rows]:
        """All rows, for a look ahead, where a second pass is to be had."""
        return filter(None, [self.source.sample]) if self.source.once else self.source.read()

    def _find_names(self) -> None:
        source, column = self.source, self.column
        beside = name_column(source, column)
        # Of several columns of ids, one file can name only the usual one.
        usual = names.usual(names.TAGS if source.task == "tag" else names.LABELS, source.columns)
        file = source.label_file if usual == [column] else None
        if not (source.sample and (beside or file)):
            return
        items = [item for item in items_of(self._parsed(source.sample)) if item not in (None, "")]
        if not items or any(as_id(item) is None for item in items):
            return
        if beside:
            pairs = (zip(self._parsed(rows), rows.columns[beside], strict=True) for rows in self._whole())
            self._names = names_beside(chain.from_iterable(pairs))
            self.name_column = beside if self._names else None
        if file and not self._names:
            self._names = names_in_file(file)

    def _final(self, rows: Rows, parsed: list[Any]) -> list[Any]:
        """The items by their names, in the model's form; or as they are, if Python gave numbers."""
        if self.name_column and self.source.once:
            self._names = names_beside(zip(parsed, rows.columns[self.name_column], strict=True)) | self._names
        for change in filter(None, (self._name_of if self._names else None, self.expected.recode)):
            parsed = self._converted(rows, parsed, partial(_each, change=change))
        labels = self._converted(rows, parsed, _spelled)
        if not self.source.in_memory:
            return self._without_decimals(labels) if self._has_whole_numbers else labels
        if any(isinstance(item, str) and item.strip() for item in items_of(parsed)):
            return labels
        typed = {
            values.name(item): item
            for item in items_of(parsed)
            if isinstance(item, bool | int | float) or hasattr(item, "dtype")
        }
        typed.pop("", None)
        return [_each(label, lambda name: typed.get(name, name)) for label in labels]

    @cached_property
    def _has_whole_numbers(self) -> bool:
        """Whether the sample has no other labels. Beside `1.5`, the label `1.0` stays as it was typed."""
        items = items_of(self._parsed(self.source.sample)) if self.source.sample else ()
        spelled = (values.tried(values.name, item, "") for item in items)
        return all(values.whole_number(label) for label in spelled if label not in ("", "_"))

    def _without_decimals(self, labels: list[Any]) -> list[Any]:
        """The labels with `1.0` spelled `1`, unless the model has the label `1.0`."""
        new = set(items_of(labels)) - self.expected.labels
        respelled = {label: values.whole_number(label) or label for label in new if "." in label}
        return (
            [_each(found, lambda one: respelled.get(one, one)) for found in labels] if respelled else labels
        )

    def _name_of(self, item: Any) -> Any:
        number = as_id(item)
        if number is None or number in self._names:
            return item if number is None else self._names[number]
        if number >= 0 and not self.name_column:
            raise values.BadCell(f"holds the id {number}, which {self.source.label_file} does not name")
        return str(number) if number >= 0 else None

    def _converted(self, rows: Rows, cells: Iterable[Any], convert: Callable[[Any], Any]) -> list[Any]:
        return values.converted(cells, convert, lambda row: f"{rows.where(row)}: column {self.column!r}")


def items_of(parsed: Iterable[Any]) -> Iterator[Any]:
    return chain.from_iterable(found if isinstance(found, list) else (found,) for found in parsed)


def _each(found: Any, change: Callable[[Any], Any]) -> Any:
    return list(map(change, found)) if isinstance(found, list) else change(found)


def _spelled(found: Any) -> str | list[str]:
    return values.names(found) if isinstance(found, list) else values.name(found)
