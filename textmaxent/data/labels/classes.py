"""Reads a classifier's labels: names, ids, lists, scores, 0/1 vectors, or a column for each label."""

import re
import reprlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any

from textmaxent.base.errors import TextmaxentError, flag, listing
from textmaxent.data import names, values
from textmaxent.data.labels.coding import IGNORED_ID, NO_LABEL_IDS
from textmaxent.data.labels.column import Column
from textmaxent.data.offsets import SPAN_SHAPES
from textmaxent.data.refusals import refusal
from textmaxent.data.source import NO_CHOICE, ColumnChoice, Rows, Source
from textmaxent.data.tagsets import are_span_tags
from textmaxent.data.values import as_id

NONE = "none"
"""As a separator it keeps every label whole, and as the mark for no label it keeps every value."""
_MAX_LABELS_COMPARED = 10_000
_SCALES = ("sentiment", "polarity", "stance")


class LabelColumn(Column):
    """Gives a label for each row, or a list if the data is multi-label.

    If there are several `columns`, each stands for one label.
    """

    lack = "no label"

    def __init__(self, source: Source, columns: tuple[str, ...], chosen: ColumnChoice) -> None:
        self._columns, self._chosen = columns, chosen
        self._separator = None if chosen.label_separator == NONE else chosen.label_separator
        self._vector_width: int | None = None
        self._multi_label: bool | None = None
        self._seen: set[str] = set()
        self._streamed_ids = Counter[int | None]()
        self._dropped: Mapping[int, bool] = {}
        super().__init__(source, ",".join(columns))

    def read(self, rows: Rows) -> list[Any]:
        parsed = self._parsed(rows)
        parsed = self._without_no_label_ids(rows, parsed)
        labels = list(map(_distinct, self._final(rows, parsed)))
        self._refuse_joined_labels(labels)
        if self._multi_label is None:
            self._multi_label = self._chosen.multi_label or self.expected.multi_label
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

    def _parsed(self, rows: Rows) -> list[Any]:
        if len(self._columns) > 1:
            return self._converted(rows, self._scores_by_column(rows), labels_in)
        cells = self._class_vectors_as_scores(rows.columns[self.column])
        if self.column in self.source.notes:  # An export's answers are labels already, or lists of them.
            self._refuse_other_yes_or_no(cells)
            cells = [[] if self.expected.multi_label and cell == NO_CHOICE else cell for cell in cells]
            return self._converted(rows, cells, lambda cell: _split_each(cell, self._separator))
        parsed = self._converted(rows, cells, lambda cell: labels_in(cell, self._separator))
        if self._vector_width is None and any(isinstance(found, list) for found in parsed):
            found = vector_width(parsed)
            self._vector_width = 0 if found == 2 < len(self.expected.labels) else found
        if width := self._vector_width:
            return self._converted(rows, cells, lambda cell: labels_in(cell, self._separator, width))
        return parsed

    def _refuse_other_yes_or_no(self, cells: list[Any]) -> None:
        """Refuse an export's `not SPAM`, which would become one more class, unless it is a label."""
        known = self.expected.labels if self.source.format in ("prodigy", "spacy") else ()
        noes = (cell for cell in cells if isinstance(cell, str) and cell.startswith("not "))
        if known and (no := next((cell for cell in noes if cell not in known), None)):
            raise TextmaxentError(
                f"{self.source.name} says only whether {no[4:]!r:.60} applies, but the labels so far are "
                f"{listing(sorted(known), 5)}. Train a model for this question alone, or put each text's "
                "answers for all the labels in one export."
            )

    def _class_vectors_as_scores(self, cells: list[Any]) -> list[Any]:
        """Undo the naming of a 0/1 vector whose type is a list of `ClassLabel`.

        Its 0s and 1s were read as the first two class names, but each position stands for a class.
        """
        classes = list(self.source.class_names.get(self.column, ()))
        lists = [cell for cell in self.source.cells(self.column) if isinstance(cell, list)] if classes else []
        if not lists or not all(
            len(cell) == len(classes) > 1 and {*cell} <= {*classes[:2]} for cell in lists
        ):
            return cells
        return [
            cell and dict(zip(classes, (name != classes[0] for name in cell), strict=False)) for cell in cells
        ]

    def _scores_by_column(self, rows: Rows) -> Iterator[dict[str, Any]]:
        """Each row's score for each label column, or no scores if the row is unlabelled.

        An empty cell means 0 if the data never writes 0s. Otherwise it leaves the row unlabelled. So does a
        wholly empty row in a file from `suggest`, where all rows start out empty.
        """
        is_from_suggest = {*names.PLACE, names.UNCERTAINTY} <= rows.columns.keys()
        for cells in zip(*(rows.columns[column] for column in self._columns), strict=True):
            try:
                scores = list(map(values.score, cells))
            except values.BadCell as error:
                raise values.BadCell(
                    f"{error}. A classifier takes several label columns only if each marks one label; train "
                    "a model for each column of classes. Only a tagger joins columns, and it needs tokens"
                ) from None
            is_unknown = (None in scores and self._has_zeros) or (is_from_suggest and set(scores) == {None})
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
        return _count_ids(chain.from_iterable(map(self._parsed, self._all_batches())))

    def _without_no_label_ids(self, rows: Rows, parsed: list[Any]) -> list[Any]:
        """The labels, with None in place of a −1 or −100 that stands for no label."""
        if (given := self._chosen.no_label) is not None:
            self.lack = "no label" if given == NONE else f"no label, or {given},"
            spellings = () if given == NONE else (given, f"{given}.0")
            return [None if str(found).strip() in spellings else found for found in parsed]
        if self.source.once:
            self._streamed_ids.update(_count_ids(parsed))
        present = {as_id(found) for found in parsed if "-1" in str(found)}
        for mark in (mark for mark in NO_LABEL_IDS if mark in present or self._streamed_ids[mark]):
            drops = self._drops(mark)
            if self._dropped.get(mark, drops) != drops:
                raise TextmaxentError(
                    f"{rows.where(0)}: earlier rows and these disagree on whether {mark} in column "
                    f"{self.column!r} is a label. {_no_label_flags(mark)}"
                )
            self._dropped = {**self._dropped, mark: drops}
        marks = [mark for mark, drops in self._dropped.items() if drops]
        if not marks:
            return parsed
        self.lack = f"no label, or the {' or '.join(map(str, marks))} that stands for none,"
        return [None if as_id(found) in marks else found for found in parsed]

    def _drops(self, mark: int) -> bool:
        known = Counter(map(as_id, self.expected.labels))
        if mark in known or self._names or self.class_names or self.column in self.source.joined_columns:
            return False
        if known[0] and known[1] and None not in known:
            return True
        others = (self._streamed_ids or self._ids).keys() - set(NO_LABEL_IDS)
        if mark == IGNORED_ID:  # It is a label only on a scale such as −100, 0, 100.
            return 100 not in others or 99 in others
        if others and names.fold(self.column) in _SCALES:
            return False
        if others == {0, 1}:
            raise refusal(
                self.source,
                f"Column {self.column!r} of {self.source.name} holds -1, 0 and 1, so -1 could be the low end "
                f"of a scale or could mark unlabelled rows. {_no_label_flags(mark)}",
            )
        return not others or (0 in others and None not in others and len(others) > 1)

    def _refuse_joined_labels(self, labels: list[Any]) -> None:
        """Refuse labels such as `spam#scam`, which seem to be several, unless a separator was given."""
        is_settled = self._chosen.label_separator or self.class_names or self.column in self.source.notes
        new = set() if is_settled else {label for label in labels if isinstance(label, str)} - self._seen
        if not new or len(self._seen) > _MAX_LABELS_COMPARED:
            return
        self._seen |= new
        if any("," in label and are_span_tags(label.replace(" ", "").split(",")) for label in new):
            raise refusal(
                self.source,
                f"Column {self.column!r} of {self.source.name} holds a tag for each word, with commas "
                "between. For a tagger, put spaces in their place.",
            )
        if joined := _find_joining_separator(sorted(self._seen), self.expected.labels):
            raise refusal(
                self.source,
                f"Column {self.column!r} of {self.source.name} holds labels such as {joined[1][:60]!r}, "
                f"which may be several. Give {flag('label-separator', joined[0])} to split them, or "
                f"{flag('label-separator', NONE)} to keep each whole.",
            )


def _no_label_flags(mark: int) -> str:
    return f"Give {flag('no-label', NONE)} if it is a label, or {flag('no-label', str(mark))} if it is not."


def _split_each(cell: Any, separator: str | None) -> Any:
    if not separator or not cell:
        return cell
    return [
        part
        for label in (cell if isinstance(cell, list) else [cell])
        for part in _split(str(label), separator)
    ]


def _distinct(label: Any) -> Any:
    """The label, or its list without repeats. None if it is empty, or a list of only empty labels."""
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


_SEPARATORS = ("##", *"#|;,+&/\n ")


def labels_in(cell: Any, separator: str | None = None, vector_width: int = 0) -> Any:
    """The cell's label, or its list of labels. None means unlabelled, and [] that no label applies."""
    cell = values.parse_literal(cell)
    scores = None if isinstance(cell, str) or not isinstance(cell, Mapping) else cell
    if scores is not None and isinstance(choices := scores.get("choices"), list):  # As Label Studio writes.
        return choices[0] if len(choices) == 1 else choices
    if values.is_nested(cell):
        raise values.BadCell(f"holds {reprlib.repr(cell)}, which is neither labels nor spans. {SPAN_SHAPES}")
    if scores is None:
        items = values.as_list(cell)
        if items is None and separator and (text := values.name(cell)):
            items = _split(text, separator)
        if items is None or not vector_width:
            return cell if items is None else items
        if len(items) != vector_width:
            raise values.BadCell(f"holds {len(items)} marks of 0 or 1, but other rows hold {vector_width}")
        scores = dict(enumerate(items))
    known = {label: score for label, cell in scores.items() if (score := values.score(cell)) is not None}
    found = [label for label, score in known.items() if score >= values.MIN_SCORE]
    return None if not known else found[0] if len(found) == 1 else found


def vector_width(labels: Iterable[Any]) -> int:
    """The number of labels, if the lists have a score for each label. 0 if they are lists of ids."""
    lists = [tuple(items) for items in labels if isinstance(items, list | tuple)]
    with suppress(values.BadCell, TypeError):
        vectors = {tuple(map(values.score, items)) for items in set(lists)}
        if any(isinstance(item, str) and item.isalpha() for items in set(lists) for item in items):
            return 0
        width = Counter(map(len, lists)).most_common(1)[0][0] if lists else 0
        are_ids = vectors <= {(), (0,), (1,), (0, 1), (1, 0)}
        # [0, 1] could be two ids, but not every row would have both of two labels.
        if width > 1 and (not are_ids or set(map(len, vectors)) == {2}):
            return width
    return 0


def _find_joining_separator(labels: Collection[str], known: Collection[str] = ()) -> tuple[str, str] | None:
    """A separator that seems to join several labels into one, and a label that shows it.

    `spam#scam` is two labels if `spam` and `scam` also occur alone, or on either side of the `#`. Parts of a
    name such as `food#price` do neither.
    """
    alone = {*(label.strip("[]") for label in labels), *known, "0", "1"}
    for separator in _SEPARATORS:
        joined = {label: _split(label, separator) for label in labels if separator in label}
        joined = {label: parts for label, parts in joined.items() if len(parts) > 1 and all(parts)}
        if not joined or any(separator in label for label in known):
            continue
        firsts = {parts[0] for parts in joined.values()}
        others = {part for parts in joined.values() for part in parts[1:]}
        # The words of ordinary names are on both sides too, so there it takes few words in many labels.
        on_both_sides = (
            firsts & others if separator not in " /&" or len(joined) > 2 * len(firsts | others) else set()
        )
        found = [
            label
            for label, parts in joined.items()
            if alone.issuperset(parts) or on_both_sides.intersection(parts)
        ]
        if 2 * len(found) >= len(joined):
            return separator, found[0]
    return None


def _split(text: str, separator: str) -> list[str]:
    """Split a cell into labels. Brackets around it, as in `[spam, scam]`, are dropped."""
    inside = re.sub(r"(?s)^\[([^\[\]]*)\]$", r"\1", text)
    return [part.strip() for part in inside.split(separator)] if inside else []
