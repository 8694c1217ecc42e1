"""The base of the columns of labels and of tags.

A cell is parsed into items. Ids among them become names, if the data names them, and then take the model's
form. The names of ids come from a `ClassLabel`, from a column such as `label_text`, or from a label.json.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np

from textmaxent.base.errors import TextmaxentError
from textmaxent.data import names, values
from textmaxent.data.formats.lines import DataFile
from textmaxent.data.labels.coding import MAX_IDS
from textmaxent.data.source import Rows, Source
from textmaxent.data.values import as_id
from textmaxent.model.labels import whole_number


@dataclass(frozen=True)
class Expected:
    """What a trained model expects of a column of labels."""

    labels: frozenset[str] = frozenset()
    """The model's labels, as text."""
    multi_label: bool | None = None
    """None leaves it to the data."""
    recode: Callable[[Any], Any] | None = None
    """Turns an id into a name or a name into an id, whichever the model has."""


class Column(ABC):
    """A subclass's `read` returns the label of each row, or None for a row that has none."""

    lack: str
    """How a message describes such a row, as in "no label"."""

    def __init__(self, source: Source, column: str) -> None:
        self.source, self.column, self.expected = source, column, Expected()
        self.name_column: str | None = None
        self._names: dict[int, str] = {}
        if not source.class_names.get(column) and column not in source.joined_columns:
            self._find_names()

    @property
    def class_names(self) -> tuple[str, ...]:
        """The names of the classes, in the order of their ids. An id with no name stands for itself."""
        if self._names and 0 <= min(self._names) <= max(self._names) < MAX_IDS:
            return tuple(self._names.get(number, str(number)) for number in range(max(self._names) + 1))
        return tuple(self.source.class_names.get(self.column, ()))

    def with_expected(self, expected: Expected) -> Self:
        column = copy(self)
        column.expected = expected
        return column

    @abstractmethod
    def _parsed(self, rows: Rows) -> list[Any]:
        """Return each row's cell as one item, a list of items, or None."""

    def _all_batches(self) -> Iterable[Rows]:
        """Return all the batches if the source can be read twice, and otherwise only the first."""
        return filter(None, [self.source.sample]) if self.source.once else self.source.read()

    def _find_names(self) -> None:
        source, column = self.source, self.column
        beside = name_column(source, column)
        # If there are several columns of ids, a label.json names only the one with the usual name.
        usual = names.find_usual(names.TAGS if source.task == "tag" else names.LABELS, source.columns)
        file = source.label_file if usual == [column] else None
        if not (source.sample and (beside or file)):
            return
        items = [item for item in items_of(self._parsed(source.sample)) if item not in (None, "")]
        if not items or any(as_id(item) is None for item in items):
            return
        if beside:
            pairs = (
                zip(self._parsed(rows), rows.columns[beside], strict=True) for rows in self._all_batches()
            )
            self._names = names_beside(chain.from_iterable(pairs))
            self.name_column = beside if self._names else None
        if file and not self._names:
            self._names = names_in_file(file)

    def _final(self, rows: Rows, parsed: list[Any]) -> list[Any]:
        """Return the labels in the model's form. They are text, unless Python gave numbers."""
        if self.name_column and self.source.once:
            self._names = names_beside(zip(parsed, rows.columns[self.name_column], strict=True)) | self._names
        for change in filter(None, (self._name_of if self._names else None, self.expected.recode)):
            parsed = self._converted(rows, parsed, partial(_each, change=change))
        labels = self._converted(rows, parsed, _spelled)
        if not self.source.is_typed(self.column):
            return self._without_decimals(labels) if self._has_whole_numbers else labels
        if set(map(type, items_of(parsed))) <= {str, type(None)}:
            return labels
        typed = {
            values.name(item): item
            for item in items_of(parsed)
            if isinstance(item, int | float | np.number | np.bool_)
        }
        typed.pop("", None)
        if any(isinstance(item, str) and item.strip() for item in items_of(parsed)):
            if typed and self.column in self.source.joined_columns:
                raise TextmaxentError("The labels mix text and numbers. Make them all one or the other.")
            return labels
        return [_each(label, lambda name: typed.get(name, name)) for label in labels]

    @cached_property
    def _has_whole_numbers(self) -> bool:
        """Whether the first labels are all whole numbers. Beside `1.5`, a `1.0` stays as it was typed."""
        items = items_of(self._parsed(self.source.sample)) if self.source.sample else ()
        spelled = (values.convert_or(values.name, item, "") for item in items)
        return all(whole_number(label) for label in spelled if label not in ("", "_"))

    def _without_decimals(self, labels: list[Any]) -> list[Any]:
        """Return the labels with `1.0` spelled `1`, unless the model has the label `1.0`."""
        new = set(items_of(labels)) - self.expected.labels
        respelled = {label: whole_number(label) or label for label in new if "." in label}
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
        return values.convert_cells(cells, convert, lambda row: f"{rows.where(row)}: column {self.column!r}")


def items_of(parsed: Iterable[Any]) -> Iterator[Any]:
    return chain.from_iterable(found if isinstance(found, list) else (found,) for found in parsed)


def _each(found: Any, change: Callable[[Any], Any]) -> Any:
    return list(map(change, found)) if isinstance(found, list) else change(found)


def _spelled(found: Any) -> str | list[str]:
    return values.names(found) if isinstance(found, list) else values.name(found)


_NO_NAME = re.compile(r"(?i)unlabell?ed|unknown|none|n/?a|-1?")


def name_column(source: Source, column: str) -> str | None:
    """Return the column that may hold the names of the ids in `column`, such as `label_text`."""
    usual = ["label_text"] if names.is_usual(column, names.LABELS[:2]) else []
    wanted = (f"{column}_text", f"{column}_name", *usual)
    return next((found[0] for name in wanted if (found := names.matches(name, source.columns))), None)


def names_beside(rows: Iterable[tuple[Any, Any]]) -> dict[int, str]:
    """Return each id's name, given each row's ids and names. It is empty unless they match one for one."""
    pairs: set[tuple[int, str]] = set()
    for row in rows:
        with suppress(values.BadCell):
            for item, name in zip(*(values.as_list(cell) or [cell] for cell in row), strict=False):
                if (number := as_id(item)) is not None and (name := values.name(name)):
                    pairs.add((number, name))
        if len(pairs) > MAX_IDS:
            return {}
    if len(dict(pairs)) != len(pairs) or len({name for _, name in pairs}) != len(pairs):
        return {}
    return {number: name for number, name in pairs if number >= 0 or not _NO_NAME.fullmatch(name)}


def names_in_file(path: Path) -> dict[int, str]:
    """Return each id's name from a JSON list of names, or an object of ids by name or of names by id."""
    with suppress(json.JSONDecodeError, RecursionError, values.BadCell):
        content = json.loads("".join(line for _, line in DataFile(path, None).lines()))
        pairs = list(content.items() if isinstance(content, dict) else ())
        if isinstance(content, list):
            pairs = list(enumerate(content))
        elif all(isinstance(number, int) for _, number in pairs) or any(
            as_id(key) is None for key, _ in pairs
        ):
            pairs = [(number, name) for name, number in pairs]
        found = {number: values.name(name) for key, name in pairs if (number := as_id(key)) is not None}
        if found and len(set(filter(None, found.values()))) == len(pairs):
            return found
    raise TextmaxentError(
        f'{path} should give each label an id of its own, as in {{"ham": 0, "spam": 1}}. Fix it, or move it '
        "away from the data."
    )
