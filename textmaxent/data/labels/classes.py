"""A classifier's labels, with what only the column as a whole can tell."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any

from textmaxent.base.errors import TextmaxentError
from textmaxent.data import names, values
from textmaxent.data.labels.cells import joining_separator, labels_in, vector_width
from textmaxent.data.labels.column import Column
from textmaxent.data.labels.ids import NO_LABEL_IDS, as_id, is_a_class
from textmaxent.data.roles.doubt import doubt
from textmaxent.data.roles.tag_kinds import are_span_tags
from textmaxent.data.source import Rows, Source

NO_SEPARATOR = "none"
_MOST_LABELS_COMPARED = 10_000


class LabelColumn(Column):
    """A classifier's. With several `columns`, each is one label."""

    lack = "no label"

    def __init__(self, source: Source, columns: tuple[str, ...], separator: str | None) -> None:
        self._columns, self._has_separator = columns, separator is not None
        self._separator = None if separator == NO_SEPARATOR else separator
        self._vector_width: int | None = None
        self._multi_label: bool | None = None
        self._seen: set[str] = set()
        self._streamed_ids = Counter[int | None]()
        self._dropped: Mapping[int, bool] = {}
        super().__init__(source, ",".join(columns))

    def read(self, rows: Rows) -> list[Any]:
        parsed = self._parsed(rows)
        parsed = self._without_marks(rows, parsed)
        labels = list(map(_distinct, self._final(rows, parsed)))
        self._refuse_joined(labels)
        if self._multi_label is None:
            self._multi_label = self.expected.multi_label
        lists = [row for row, label in enumerate(labels) if isinstance(label, list)]
        if lists and self._multi_label is False and self.source.streamed:
            raise TextmaxentError(
                f"{rows.where(lists[0])}: column {self.column!r} holds a list of labels, but earlier rows "
                "hold one label each. To stream multi-label data, move such a row to its start."
            )
        if lists or (self._multi_label is None and any(label is not None for label in labels)):
            self._multi_label = bool(lists)
        if self._multi_label:
            return [label if isinstance(label, list | None) else [label] for label in labels]
        return labels

    def first_labels(self) -> set[str]:
        """Those of the sample, with −1 or −100 only if the whole column makes it a class."""
        labels = super().first_labels()
        if labels == {"0", "1"} and not self.source.streamed and self._ids[-1]:
            labels.add("-1")
        return labels - {str(mark) for mark in NO_LABEL_IDS if str(mark) in labels and self._drops(mark)}

    def _parsed(self, rows: Rows) -> list[Any]:
        if len(self._columns) > 1:
            return self._converted(rows, self._marks(rows), labels_in)
        cells = self._marked_classes(rows.columns[self.column])
        parsed = self._converted(rows, cells, lambda cell: labels_in(cell, self._separator))
        if self._vector_width is None and any(isinstance(found, list) for found in parsed):
            found = vector_width(parsed)
            self._vector_width = 0 if found == 2 < len(self.expected.labels) else found
        if width := self._vector_width:
            return self._converted(rows, cells, lambda cell: labels_in(cell, self._separator, width))
        return parsed

    def _marked_classes(self, cells: list[Any]) -> list[Any]:
        """A 0/1 vector that is stored as a list of `ClassLabel` comes spelt with the first two names."""
        classes = list(self.source.class_names.get(self.column, ()))
        lists = [cell for cell in self.source.cells(self.column) if isinstance(cell, list)] if classes else []
        if not lists or not all(
            len(cell) == len(classes) > 1 and {*cell} <= {*classes[:2]} for cell in lists
        ):
            return cells
        return [
            cell and dict(zip(classes, (name != classes[0] for name in cell), strict=False)) for cell in cells
        ]

    def _marks(self, rows: Rows) -> Iterator[dict[str, Any]]:
        """Where 0s are written out, a gap leaves the row unlabelled.

        So do only gaps in a list from `suggest`, whose rows all start out that way.
        """
        is_to_fill = {*names.PLACE, names.UNCERTAINTY} <= rows.columns.keys()
        for cells in zip(*(rows.columns[column] for column in self._columns), strict=True):
            try:
                scores = list(map(values.score, cells))
            except values.BadCell as error:
                raise values.BadCell(
                    f"{error}. A classifier takes several label columns only if each marks one label; train "
                    "a model for each column of classes. Only a tagger joins columns, and it needs tokens"
                ) from None
            is_unknown = (None in scores and self._has_zeros) or (is_to_fill and set(scores) == {None})
            yield (
                {}
                if is_unknown
                else {name: score or 0 for name, score in zip(self._columns, scores, strict=True)}
            )

    @cached_property
    def _has_zeros(self) -> bool:
        with suppress(values.BadCell):
            return 0 in map(values.score, chain.from_iterable(map(self.source.cells, self._columns)))
        return False

    @cached_property
    def _ids(self) -> Counter[int | None]:
        return _count_ids(chain.from_iterable(map(self._parsed, self._whole())))

    def _without_marks(self, rows: Rows, parsed: list[Any]) -> list[Any]:
        """The labels, with None in place of a −1 or −100 that stands for no label."""
        if self.source.once:
            self._streamed_ids.update(_count_ids(parsed))
        present = {as_id(found) for found in parsed if "-1" in str(found)}
        for mark in (mark for mark in NO_LABEL_IDS if mark in present or self._streamed_ids[mark]):
            drops = self._drops(mark)
            if self._dropped.get(mark, drops) != drops:
                raise TextmaxentError(
                    f"{rows.where(0)}: earlier rows and these disagree on whether {mark} in column "
                    f"{self.column!r} is a label. Save the data to a file, or leave unlabelled rows empty "
                    f"and give {mark} a name."
                )
            self._dropped = {**self._dropped, mark: drops}
        marks = [mark for mark, drops in self._dropped.items() if drops]
        if not marks:
            return parsed
        self.lack = f"no label, or the {' or '.join(map(str, marks))} that stands for none,"
        return [None if as_id(found) in marks else found for found in parsed]

    def _drops(self, mark: int) -> bool:
        known = Counter(map(as_id, self.expected.labels))
        if mark in known or self._names or self.class_names or self.source.is_y:
            return False
        if known[0] and known[1] and None not in known:
            return True
        return not is_a_class(mark, self._streamed_ids or self._ids, self.column)

    def _refuse_joined(self, labels: list[Any]) -> None:
        is_settled = self._has_separator or self.class_names
        new = set() if is_settled else {label for label in labels if isinstance(label, str)} - self._seen
        if not new or len(self._seen) > _MOST_LABELS_COMPARED:
            return
        self._seen |= new
        if any("," in label and are_span_tags(label.replace(" ", "").split(",")) for label in new):
            raise doubt(
                self.source,
                f"Column {self.column!r} of {self.source.name} holds a tag for each word, with commas "
                "between. For a tagger, put spaces in their place.",
            )
        if joined := joining_separator(sorted(self._seen), self.expected.labels):
            raise doubt(
                self.source,
                f"Column {self.column!r} of {self.source.name} holds labels such as {joined[1][:60]!r}, "
                f"which may be several. Give --label-separator {shlex.quote(joined[0])} to split them, or "
                f"--label-separator {NO_SEPARATOR} to keep each whole.",
            )


def _distinct(label: Any) -> Any:
    """None for an empty label, and for a list of nothing but such."""
    if not isinstance(label, list):
        return None if label == "" else label
    found = [item for item in dict.fromkeys(label) if item != ""]
    return None if label and not found else found


def _count_ids(parsed: Iterable[Any]) -> Counter[int | None]:
    spellings = Counter(str(found).strip() for found in parsed if found is not None and found == found)
    ids = Counter[int | None]()
    for spelling, count in spellings.items():
        if spelling:
            ids[as_id(spelling)] += count
    return ids
