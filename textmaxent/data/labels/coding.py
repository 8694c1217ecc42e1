"""How a model's labels are given, so that later data can give them in another form.

A dataset's `ClassLabel` has ids and names. A model has whichever of the two it was trained on, and remembers
which id is which name. Labels may also have been given as a matrix, with a column for each.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Examples, Task
from textmaxent.data import values
from textmaxent.model.labels import Label, is_label_list, label_numbers, sorted_labels, whole_number
from textmaxent.model.model import Model

MAX_IDS = 65_535
IGNORED_ID = -100
"""PyTorch's mark for an example or a token that has no label."""
NO_LABEL_IDS = (-1, IGNORED_ID)


@dataclass(frozen=True)
class Coding:
    """A model's labels, and their other forms. `TrainingRecord` describes the last three fields."""

    labels: tuple[Label, ...] = ()
    multi_label: bool = False
    class_names: tuple[str, ...] = ()
    indicator_names: tuple[Label, ...] = ()
    indicator_columns: int = 0

    @staticmethod
    def of(model: Model) -> "Coding":
        record, labels = model.record, model.labels
        columns = record.indicator_names
        if columns:  # An update may have brought labels that had no column.
            numbers = label_numbers(columns, labels)
            columns += tuple(label for label, number in zip(labels, numbers, strict=True) if number < 0)
        return Coding(labels, model.multi_label, record.class_names, columns, record.indicator_columns)

    @property
    def columns(self) -> Sequence[Label]:
        """If the labels were given as a matrix, the label of each of its columns."""
        return self.indicator_names or range(self.indicator_columns)

    def record_in(self, model: Model) -> Model:
        width = self.indicator_columns
        if width:  # An update may have brought more columns, or labels that are no positions.
            are_positions = all(type(label) is int and 0 <= label < MAX_IDS for label in model.labels)
            width = max(width, int(model.labels[-1]) + 1) if are_positions else 0
        return model.with_record(
            class_names=self.class_names,
            indicator_names=self.indicator_names,
            indicator_columns=width,
        )

    def with_labels_of(self, examples: Examples, task: Task) -> "Coding":
        """Return the coding of a model that has also learnt these examples."""
        labels = examples.labels or ()
        has_lists = any(map(is_label_list, labels[:1]))
        distinct = sorted_labels({*self.labels, *(chain.from_iterable(labels) if has_lists else labels)})
        return replace(
            self, labels=distinct, multi_label=self.multi_label or (has_lists and task == "classify")
        )

    def with_class_names(self, names: Sequence[str]) -> "Coding":
        """Add the class names of more data. A class that already has an id keeps it."""
        if not names:
            return self
        names = tuple(map(values.name, names))
        if self.class_names:
            return replace(self, class_names=tuple(dict.fromkeys(self.class_names + names)))
        spellings = self._spellings
        ids = [values.as_id(label) for label in spellings]
        if ids and None not in ids and spellings.isdisjoint(names):
            # A column of names may lack the last ids, which then stand for themselves.
            names += tuple(map(str, range(len(names), min(max(filter(None, ids), default=0) + 1, MAX_IDS))))
        if not self._are_numbers:
            return replace(self, class_names=names)
        if not spellings <= set(map(str, range(len(names)))):
            return self
        if spellings <= set(names) and any(names[int(label)] != label for label in spellings):
            raise TextmaxentError(
                f"The model's labels ({listing(self.labels, 5)}) could be the ids or the names of the data's "
                f"classes ({listing(map(repr, names), 5)}). Pass y as a list of the model's own labels."
            )
        return replace(self, class_names=names)

    def recoder(self, data_names: Sequence[str], *, is_typed: bool) -> Callable[[Any], Any] | None:
        """Return a function from one of the data's labels to the model's, or None if no class has a name.

        `data_names` are the data's own class names. If it `is_typed`, as Python objects are, a number is an
        id and a string is a name. A file spells both alike.
        """
        if not (self.class_names or data_names):
            return None
        names = tuple(map(values.name, data_names)) or self.class_names
        model_ids = {name: number for number, name in enumerate(self.class_names)}
        data_ids = {str(number): name for number, name in enumerate(names)}
        known_names = {*model_ids, *(label for label in self.labels if isinstance(label, str))}
        is_typed, model_has_ids = is_typed or bool(data_names), self._are_ids
        has_digit_names = any(name.isdecimal() and data_ids.get(name) != name for name in names)
        classes = f"the classes are {listing(f'{number} = {name!r}' for number, name in data_ids.items())}"

        def is_id(item: Any, spelling: str) -> bool:
            if not spelling.removeprefix("-").isdecimal():
                return False
            if is_typed:
                return not isinstance(item, str)
            if spelling in known_names:
                return False
            if has_digit_names and spelling in data_ids:
                raise values.BadCell(f"holds {spelling}, but {classes}. Write the names, not the ids")
            return not has_digit_names

        def recode(item: Any) -> Any:
            name = values.name(item)
            if not (is_typed or name in known_names):
                name = whole_number(name) or name
            if is_id(item, name):
                if name.startswith("-"):
                    return None
                if name not in data_ids and model_has_ids and not data_names:
                    return item
                if name not in data_ids:
                    raise values.BadCell(f"holds the id {name}, but {classes}. Give a name as a string")
                name = data_ids[name]
            if not (model_has_ids and name):
                return name
            if name not in model_ids:
                raise values.BadCell(f"holds {name!r:.60}, but the model's labels are ids, and {classes}")
            return model_ids[name]

        return recode

    @property
    def _are_numbers(self) -> bool:
        return bool(self.labels) and not isinstance(self.labels[0], str)

    @property
    def _spellings(self) -> set[str]:
        """The labels as text, without the −1 that a plain column of ids has for its unlabelled rows."""
        return set(map(values.name, self.labels)) - set(map(str, NO_LABEL_IDS))

    @property
    def _are_ids(self) -> bool:
        """Whether the labels are the classes' ids. Ids that were read from a file are strings."""
        if not self.class_names or self._are_numbers:
            return bool(self.class_names)
        spellings, ids = self._spellings, set(map(str, range(len(self.class_names))))
        return spellings <= ids and not spellings <= set(self.class_names)
