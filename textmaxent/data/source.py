"""The interface between readers and the rest: a `Source` has named columns, and gives batches of `Rows`.

Predicting on a list of strings imports this file, so it must import no reader and no large library.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from textmaxent.base.errors import TextmaxentError, flag
from textmaxent.base.examples import Place, Schema, Task

BATCH_ROWS = 2048
BATCH_CHARACTERS = 2_000_000
"""A batch ends when it reaches either size, so memory stays bounded however large the data is."""

FILE_OPTIONS = ("split", "subset", "revision", "columns", "encoding", "format")
"""The fields of `ReadOptions` that apply only to some kinds of data."""

LIST_FORMAT, ROWS_FORMAT = "list", "list of rows"
"""The formats of a Python list of texts, and of a list of tuples of texts. Neither names its columns."""

NO_CHOICE = ""
"""An export's cell where the annotator chose nothing. That is an answer only for a multi-label model."""

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class ColumnChoice:
    """The columns that the user named, and how the labels are to be read."""

    texts: tuple[str, ...] = ()
    label: str | None = None
    weight: str | None = None
    label_separator: str | None = None
    multi_label: bool = False
    no_label: str | None = None
    """The value that marks a row as unlabelled, or "none" if every value is a label."""

    @staticmethod
    def of(text_column: Any, label_column: Any = None, **others: Any) -> "ColumnChoice":
        """Return the choice that an estimator's parameters make. The first two are each a name or a list."""
        texts = text_column or ()
        if not isinstance(texts, str | list | tuple):
            raise TextmaxentError(f"text_column should be a name or a list of names, not {texts!r:.60}.")
        label = ",".join(map(str, label_column)) if isinstance(label_column, list | tuple) else label_column
        return ColumnChoice((texts,) if isinstance(texts, str) else tuple(texts), label, **others)

    @property
    def label_options(self) -> list[str]:
        """The options that are set, of those that apply only to a classifier's labels."""
        given = {
            "label-separator": self.label_separator,
            "multi-label": self.multi_label,
            "no-label": self.no_label,
        }
        return [flag(name) for name, value in given.items() if value not in (None, False)]

    def __post_init__(self) -> None:
        if self.label_separator is not None and not (
            self.label_separator and isinstance(self.label_separator, str)
        ):
            raise TextmaxentError(
                f"{flag('label-separator')} should be a text such as '#', not {self.label_separator!r}."
            )

    @property
    def names(self) -> tuple[str, ...]:
        """Every name that the user may mean: `a,b` is either one column or two."""
        given = [name for name in (*self.texts, self.label, self.weight) if name]
        return (*given, *(part.strip() for name in given if "," in name for part in name.split(",")))


@dataclass(frozen=True)
class ReadOptions:
    """How to open data: the user's options, and what is already known about the data."""

    split: str | None = None
    default_split: str = "train"
    """"train", "dev" or "test": what to read when the data has splits and `split` names none."""
    subset: str | None = None
    revision: str | None = None
    columns: tuple[str, ...] | None = None
    """Names for a file that has no header."""
    encoding: str | None = None
    format: str | None = None
    streaming: bool = False
    schema: Schema | None = None
    """The schema of the model that the data is for. It helps to find the header, or stands in for one."""
    chosen: ColumnChoice = ColumnChoice()
    wanted: tuple[str, ...] = ()
    """Other columns that will be read, such as a template's."""
    task: Task | None = None
    labelled: bool = False
    """Whether data for a trained model must have labels, as for `evaluate`. It then cannot be plain lines."""
    reads_labels: bool = True
    """False if the data's own labels are of no use, as for `predict`. Its rows then stay as they are."""

    @property
    def known_task(self) -> Task | None:
        return self.schema.task if self.schema else self.task

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that the user, the template or a joint tagger asks for."""
        return (*self.chosen.names, *self.wanted, *(self.schema.label_parts if self.schema else ()))

    @property
    def texts(self) -> tuple[str, ...]:
        """The text columns that the user names, or else the model's."""
        return self.chosen.texts or (self.schema.texts if self.schema else ())

    def refuse_unused(self, name: str, what: str, *options: str) -> None:
        """Refuse any of `options` that is set: they do not apply to the data `name`, which is `what`."""
        for option in options:
            if getattr(self, option):
                shown = flag("input-format" if option == "format" else option)
                raise TextmaxentError(f"{shown} does not apply to {name}, which is {what}. Leave it out.")


class RawSentence(NamedTuple):
    """A sentence of a file with a line for each token, kept so that a writer can copy its lines."""

    lines: list[str]
    """The lines as they were read, with the comments and markers around the sentence."""
    tokens: list[int]
    """The indexes of the lines that hold tokens."""


@dataclass(frozen=True)
class Rows:
    """A batch of texts or sentences, with the cells of every column as they were read."""

    columns: Mapping[str, list[Any]]
    origin: str
    numbers: Sequence[int]
    """Where each row starts in `origin`, counted from 1 in `unit`s."""
    unit: str = "line"
    index: Sequence[Any] | None = None
    """Another name for each row in messages: pandas' index, or a document's path."""
    documents: Sequence[int] | None = None
    """For each sentence, a number that is shared by the sentences of one document."""
    raw: Sequence[RawSentence] | None = None
    format: str | None = None
    """The format of the `raw` lines. A writer of that format copies them, and changes only the tags."""
    raw_columns: tuple[str, ...] = ()
    """The columns of a `raw` line, if `columns` has others too, such as the keys of CoNLL-U's MISC."""
    alignments: Sequence[Any] | None = None
    """For each sentence that was cut from a text with spans, its `Alignment` with that text."""
    whole: "Rows | None" = None
    """These rows before a treebank's multiword tokens and empty nodes were dropped, if any were."""

    def __len__(self) -> int:
        return len(self.numbers)

    def place(self, row: int) -> Place:
        alias = None if self.index is None else self.index[row]
        return Place(
            self.origin, self.numbers[row], self.unit, alias, self.raw[row].tokens if self.raw else ()
        )

    @property
    def places(self) -> list[Place]:
        return list(map(self.place, range(len(self))))

    def cells(self, row: int) -> dict[str, Any]:
        return {name: cells[row] for name, cells in self.columns.items()}

    def where(self, row: int, token: int = 0) -> str:
        return self.place(row).where(token)

    def take(self, rows: Sequence[int]) -> "Rows":
        def taken(items: Sequence[Any] | None) -> Any:
            return None if items is None else [items[row] for row in rows]

        return replace(
            self,
            columns={name: taken(cells) for name, cells in self.columns.items()},
            numbers=taken(self.numbers),
            index=taken(self.index),
            documents=taken(self.documents),
            raw=taken(self.raw),
            alignments=taken(self.alignments),
            whole=None if self.whole is None else self.whole.take(rows),
        )


Reader = Callable[[], Iterator[Rows]]


@dataclass(frozen=True)
class Source:
    """Data that has been opened. A reader fills in the first four fields, and any others that it knows."""

    name: str
    columns: tuple[str, ...]
    read: Reader = field(repr=False)
    format: str
    task: Task = "classify"
    template: str | None = None
    language: str | None = None
    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    """These four are defaults from a corpus card or the format. The user's options override them."""
    states_layout: bool = False
    """Whether the reader has set `task`, `token_columns` and `span_columns`, so they are not inferred."""
    token_columns: tuple[str, ...] = ()
    """The columns that have one value a token, in order."""
    span_columns: tuple[str, ...] = ()
    """The columns that hold labelled character offsets into a text."""
    answers: tuple[str, ...] | None = None
    """For an annotation tool's export, the columns of answers that could be meant. None for other data."""
    notes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each column of answers, the warnings to give if it is read."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Other names for columns, such as `pos` for `upos`."""
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each `ClassLabel` column, its names in the order of their ids; none if a transform changed them."""
    label_file: Path | None = None
    """A label.json beside the data."""
    has_header: bool = True
    in_memory: bool = False
    """Whether the data was given as Python objects. Labels that are numbers then stay numbers."""
    joined_columns: tuple[str, ...] = ()
    """The columns that hold an estimator's `y` and `sample_weight`, which were given beside the data."""
    once: bool = False
    """Whether the data can be read only once, like a pipe or a generator."""
    streamed: bool = False
    """Whether each batch is used before the next is read, so that the data is never all in memory."""
    split: str | None = None
    other_splits: tuple[str, ...] = ()
    parts: tuple[Reader, ...] = field(default=(), repr=False)
    """If the data is several files, a reader of each. `read` gives the same rows, part after part."""
    sample: Rows | None = field(default=None, repr=False)
    """The first batch, once `with_sample` has read it."""

    def cells(self, column: str) -> list[Any]:
        """The column's cells in the first batch."""
        return self.sample.columns.get(column, []) if self.sample else []

    def is_typed(self, column: str | None) -> bool:
        """Return whether the column's cells are Python objects, in which 1 and "1" differ."""
        return self.in_memory or column in self.joined_columns

    def describe_column(self, column: str) -> str:
        """The column's name for a message, with its position if the file has no header."""
        return repr(column) + f" (column {self.columns.index(column) + 1})" * (not self.has_header)

    def with_sample(self, enough: Callable[[Rows], bool] = lambda rows: True) -> "Source":
        """Read ahead until `enough` accepts a batch, and keep the first batch as `sample`.

        The next call of `read` starts with the batches that were read ahead, so even a pipe loses none.
        """
        rest, ahead = self.read(), deque[Rows]()
        for rows in rest:
            ahead.append(rows)
            if enough(rows):
                break
        unread = [chain((ahead.popleft() for _ in range(len(ahead))), rest)]

        def read() -> Iterator[Rows]:
            if self.once and not unread:
                raise TextmaxentError(
                    f"Cannot read {self.name} a second time. Save the data to a file first."
                )
            return unread.pop() if unread else self.read()

        return replace(self, read=read, sample=ahead[0] if ahead else None)

    def map_batches(self, change: Callable[[Iterator[Rows]], Iterator[Rows]], **fields: Any) -> "Source":
        """A copy whose batches pass through `change`, and whose `fields` are replaced."""

        def changed(read: Reader) -> Iterator[Rows]:
            return change(read())

        parts = tuple(partial(changed, part) for part in self.parts)
        return replace(self, read=partial(changed, self.read), parts=parts, **fields).with_sample()

    def with_all_rows_loaded(self) -> "Source":
        """A copy that keeps all rows in memory, so that it can be read more than once."""
        batches = list(self.read())
        return replace(self, read=lambda: iter(batches), once=False)

    def with_parts(self, parts: Sequence[Reader]) -> "Source":
        """A copy that reads `parts`, one after the other."""
        return replace(self, read=lambda: chain.from_iterable(part() for part in parts), parts=tuple(parts))

    def as_split(self, split: str, splits: Iterable[str]) -> "Source":
        """A copy that records that it is `split`, one of the data's `splits`."""
        return replace(
            self, split=split, other_splits=tuple(str(other) for other in splits if other != split)
        )


def in_batches(
    items: Iterable[_Item], size: Callable[[_Item], int], pause: Callable[[], bool] | None = None
) -> Iterator[list[_Item]]:
    """Cut `items` into batches. `size` counts an item's characters.

    A batch also ends when `pause` returns true, so that a slow pipe gets its answers at once.
    """
    batch: list[_Item] = []
    characters = 0
    for item in items:
        batch.append(item)
        characters += size(item)
        if len(batch) >= BATCH_ROWS or characters >= BATCH_CHARACTERS or (pause and pause()):
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
