"""What every reader gives: a source with named columns, read in bounded batches of rows."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Layout, Place, Task

BATCH_ROWS = 2048
BATCH_CHARACTERS = 2_000_000

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class ColumnChoice:
    """What the user said of the columns."""

    texts: tuple[str, ...] = ()
    label: str | None = None
    weight: str | None = None
    label_separator: str | None = None

    def __post_init__(self) -> None:
        if self.label_separator is not None and not (
            self.label_separator and isinstance(self.label_separator, str)
        ):
            raise TextmaxentError(
                f"--label-separator should be a text such as '#', not {self.label_separator!r}."
            )

    @property
    def names(self) -> tuple[str, ...]:
        """Commas join several names, unless they are part of one."""
        given = [name for name in (*self.texts, self.label, self.weight) if name]
        return (*given, *(part.strip() for name in given if "," in name for part in name.split(",")))


@dataclass(frozen=True)
class ReadOptions:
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
    layout: Layout | None = None
    """A trained model's. It helps to find the header, or names the columns where there is none."""
    chosen: ColumnChoice = ColumnChoice()
    wanted: tuple[str, ...] = ()
    """Other columns that will be read, such as a template's."""
    task: Task | None = None
    labelled: bool = False
    """Whether a model's data must have labels, and so cannot be plain lines."""

    @property
    def known_task(self) -> Task | None:
        return self.layout.task if self.layout else self.task

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that the user, the template or a joint tagger asks for."""
        return (*self.chosen.names, *self.wanted, *(self.layout.label_parts if self.layout else ()))

    @property
    def texts(self) -> tuple[str, ...]:
        """The text columns that the user names, or else the model's."""
        return self.chosen.texts or (self.layout.texts if self.layout else ())

    def refuse(self, name: str, what: str, *options: str) -> None:
        """Refuse those of `options` that are set: they mean nothing for `name`, which is `what`."""
        for option in options:
            if getattr(self, option):
                flag = "--input-format" if option == "format" else f"--{option}"
                raise TextmaxentError(f"{flag} does not apply to {name}, which is {what}. Leave it out.")


class RawSentence(NamedTuple):
    lines: list[str]
    """As they were read, with the comments and markers around the sentence."""
    tokens: list[int]
    """Which of the lines are its tokens."""


@dataclass(frozen=True)
class Rows:
    """A batch of documents or sentences, with every column as it was read."""

    columns: Mapping[str, list[Any]]
    origin: str
    numbers: Sequence[int]
    """Where each row starts in `origin`, counted from 1 in `unit`s."""
    unit: str = "line"
    index: Sequence[Any] | None = None
    """What else each row goes by: pandas' index, or a document's path."""
    documents: Sequence[int] | None = None
    """If sentences belong to documents, a number for that of each."""
    raw: Sequence[RawSentence] | None = None
    format: str | None = None
    """That of the `raw` lines, which let a writer keep all that it does not change."""
    raw_columns: tuple[str, ...] = ()
    """The cells of a `raw` line, if there are more columns than those."""
    whole: "Rows | None" = None
    """These rows as they were read, if items that are no words have been taken out."""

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
            whole=None if self.whole is None else self.whole.take(rows),
        )


Reader = Callable[[], Iterator[Rows]]


@dataclass(frozen=True)
class Source:
    name: str
    columns: tuple[str, ...]
    read: Reader = field(repr=False)
    format: str
    task: Task = "classify"
    template: str | None = None
    language: str | None = None
    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    """These four are what a card or the format suggests."""
    token_columns: tuple[str, ...] = ()
    """The columns that have one value a token, in order."""
    span_columns: tuple[str, ...] = ()
    """The columns that hold labelled character offsets into a text."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each `ClassLabel` column, its names in the order of their ids; none if a transform changed them."""
    label_file: Path | None = None
    """A label.json beside the data."""
    has_header: bool = True
    in_memory: bool = False
    """Given as Python objects, so labels that are numbers stay numbers."""
    is_y: bool = False
    """The labels are an estimator's `y`, in which every number is a class, as it is to scikit-learn."""
    once: bool = False
    """It cannot be read a second time, as a pipe or a generator cannot."""
    streamed: bool = False
    """Each batch is used before the next is read."""
    split: str | None = None
    other_splits: tuple[str, ...] = ()
    parts: tuple[Reader, ...] = field(default=(), repr=False)
    """If the data is several files, a reader of each. `read` gives the same rows, part after part."""
    sample: Rows | None = field(default=None, repr=False)
    """The first batch, once `sampled` has read it."""

    def cells(self, column: str) -> list[Any]:
        """Those of the sample."""
        return self.sample.columns.get(column, []) if self.sample else []

    def shown(self, column: str) -> str:
        """For a message. A name that was only guessed needs its position."""
        return repr(column) + f" (column {self.columns.index(column) + 1})" * (not self.has_header)

    def sampled(self, enough: Callable[[Rows], bool] = lambda rows: True) -> "Source":
        """Read ahead until a batch is `enough`. The next pass starts with those batches: none is lost."""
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

    def mapped(self, change: Callable[[Iterator[Rows]], Iterator[Rows]], **fields: Any) -> "Source":
        """The source whose rows, and whose parts' rows, have gone through `change`."""

        def changed(read: Reader) -> Iterator[Rows]:
            return change(read())

        parts = tuple(partial(changed, part) for part in self.parts)
        return replace(self, read=partial(changed, self.read), parts=parts, **fields).sampled()

    def held(self) -> "Source":
        """All rows in memory, so that they can be read again."""
        batches = list(self.read())
        return replace(self, read=lambda: iter(batches), once=False)

    def made_of(self, parts: Sequence[Reader]) -> "Source":
        return replace(self, read=lambda: chain.from_iterable(part() for part in parts), parts=tuple(parts))

    def as_split(self, split: str, splits: Iterable[str]) -> "Source":
        return replace(
            self, split=split, other_splits=tuple(str(other) for other in splits if other != split)
        )


def grouped(
    items: Iterable[_Item], size: Callable[[_Item], int], pause: Callable[[], bool] | None = None
) -> Iterator[list[_Item]]:
    """Cut `items` into batches. `pause` ends one early, so that a slow pipe gets its answers at once."""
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
