"""Labels that are given as `ClassLabel` ids or as their names → whichever of the two a model has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.data import values
from textmaxent.data.labels.column import Expected
from textmaxent.data.labels.ids import MOST_IDS, NO_LABEL_IDS, as_id
from textmaxent.data.reading import ExampleReader
from textmaxent.model.labels import Label, label_numbers
from textmaxent.model.model import Model


@dataclass(frozen=True)
class Coding:
    """A model's labels, and the other forms in which they may be given. See also `TrainingRecord`."""

    labels: tuple[Label, ...] = ()
    multi_label: bool = False
    class_names: tuple[str, ...] = ()
    indicator_names: tuple[Label, ...] = ()
    indicator_columns: int = 0

    @staticmethod
    def of(model: Model) -> "Coding":
        record, labels = model.record, model.labels
        columns = record.indicator_names
        if columns:
            # An update may have brought labels that had no column.
            found = zip(labels, label_numbers(columns, labels), strict=True)
            columns += tuple(label for label, column in found if column < 0)
        return Coding(labels, model.multi_label, record.class_names, columns, record.indicator_columns)

    @staticmethod
    def of_training(reader: ExampleReader) -> "Coding":
        """Before there is a model, the first rows show whether its labels will be names or ids."""
        labels = reader.labels.first_labels() if reader.labels else ()
        return Coding(tuple(sorted(labels))).meeting(reader.class_names)

    @property
    def columns(self) -> Sequence[Label]:
        """If the labels were given as a matrix, the label of each of its columns."""
        return self.indicator_names or range(self.indicator_columns)

    def recorded_in(self, model: Model) -> Model:
        return model.recording(
            class_names=self.class_names,
            indicator_names=self.indicator_names,
            indicator_columns=self.indicator_columns,
        )

    def meeting(self, names: Sequence[str]) -> "Coding":
        """With the class names of more data. A class keeps the id that it has."""
        if not names:
            return self
        names = tuple(map(values.name, names))
        if self.class_names:
            known = set(self.class_names)
            return replace(self, class_names=self.class_names + tuple(n for n in names if n not in known))
        spelled = self._spelled
        ids = [as_id(label) for label in spelled]
        if ids and None not in ids and spelled.isdisjoint(names):  # A column of names may lack the last ids.
            names += tuple(map(str, range(len(names), min(max(filter(None, ids), default=0) + 1, MOST_IDS))))
        if not self._has_numbers:
            return replace(self, class_names=names)
        if not spelled <= set(map(str, range(len(names)))):
            return self
        if spelled <= set(names) and any(names[int(label)] != label for label in spelled):
            raise TextmaxentError(
                f"The model's labels ({listing(self.labels, 5)}) could be the ids or the names of the data's "
                f"classes ({listing(map(repr, names), 5)}). Pass y as a list of the model's own labels."
            )
        return replace(self, class_names=names)

    def applied_to(self, reader: ExampleReader) -> ExampleReader:
        """A reader that gives the model's own labels."""
        coding = self.meeting(reader.class_names)
        has_names = coding.class_names or reader.class_names
        recode = coding._recoder(reader.class_names, is_typed=reader.source.in_memory) if has_names else None
        known = frozenset(map(values.name, self.labels))
        return reader.expecting(Expected(known, self.multi_label or None, recode))

    @property
    def _has_numbers(self) -> bool:
        return bool(self.labels) and not isinstance(self.labels[0], str)

    @property
    def _spelled(self) -> set[str]:
        """Ids that are only numbers, as in a data frame, bring the −1 of unlabelled rows with them."""
        return set(map(values.name, self.labels)) - set(map(str, NO_LABEL_IDS))

    @property
    def _has_ids(self) -> bool:
        """Whether the labels are the classes' ids. Those that were read from a file are strings."""
        if not self.class_names or self._has_numbers:
            return bool(self.class_names)
        spelled, ids = self._spelled, set(map(str, range(len(self.class_names))))
        return spelled <= ids and not spelled <= set(self.class_names)

    def _recoder(self, own_names: Sequence[str], *, is_typed: bool) -> Callable[[Any], Any]:
        """In Python data a number is an id and a string is a name. A file spells both alike."""
        names = tuple(map(values.name, own_names)) or self.class_names
        ids = {name: number for number, name in enumerate(self.class_names)}
        by_id = {str(number): name for number, name in enumerate(names)}
        gives_ids = self._has_ids
        has_digit_names = any(name.isdecimal() and by_id.get(name) != name for name in names)
        learnt = {label for label in self.labels if isinstance(label, str)}
        classes = f"the classes are {listing(f'{number} = {name!r}' for number, name in by_id.items())}"

        def is_id(item: Any, spelled: str) -> bool:
            if not spelled.removeprefix("-").isdecimal():
                return False
            if is_typed or own_names:
                return not isinstance(item, str)
            if spelled in ids or spelled in learnt:
                return False
            if has_digit_names and spelled in by_id:
                raise values.BadCell(f"holds {spelled}, but {classes}. Write the names, not the ids")
            return not has_digit_names

        def recode(item: Any) -> Any:
            name = values.name(item)
            if not (is_typed or own_names or name in ids or name in learnt):
                name = values.whole_number(name) or name
            if is_id(item, name):
                if name.startswith("-"):
                    return None
                if name not in by_id and gives_ids and not own_names:
                    return item
                if name not in by_id:
                    raise values.BadCell(f"holds the id {name}, but {classes}. Give a name as a string")
                name = by_id[name]
            if not (gives_ids and name):
                return name
            if name not in ids:
                raise values.BadCell(f"holds {name!r:.60}, but the model's labels are ids, and {classes}")
            return ids[name]

        return recode
