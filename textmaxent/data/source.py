"""What every reader gives: a source with named columns, read in bounded batches of rows."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Layout, Task

BATCH_ROWS = 2048
BATCH_CHARACTERS = 2_000_000

_Item = TypeVar("_Item")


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
    wanted: tuple[str, ...] = ()
    """Column names from the user or the template, which help to find the header."""
    task: Task | None = None
    labelled: bool = False
    """Whether a model's data must have labels, and so cannot be plain lines."""

    @property
    def known_task(self) -> Task | None:
        return self.layout.task if self.layout else self.task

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
    raw: Sequence[RawSentence] | None = None
    format: str | None = None
    """That of the `raw` lines, which let a writer keep all that it does not change."""
    whole: "Rows | None" = None
    """These rows as they were read, if items that are no words have been taken out."""

    def __len__(self) -> int:
        return len(self.numbers)

    def where(self, row: int) -> str:
        return f"{self.origin}, {self.unit} {self.numbers[row]}"

    def take(self, rows: Sequence[int]) -> "Rows":
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        raw = None if self.raw is None else [self.raw[row] for row in rows]
        numbers = [self.numbers[row] for row in rows]
        whole = None if self.whole is None else self.whole.take(rows)
        return replace(self, columns=columns, numbers=numbers, raw=raw, whole=whole)


@dataclass(frozen=True)
class Source:
    name: str
    columns: tuple[str, ...]
    read: Callable[[], Iterator[Rows]] = field(repr=False)
    format: str
    task: Task = "classify"
    template: str | None = None
    language: str | None = None
    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    """These four are what a card or the format suggests."""
    fallback_label: str | None = None
    """The labels, if no column has a usual name for them: the only `ClassLabel`."""
    token_columns: tuple[str, ...] = ()
    """The columns that have one value a token, in order."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each `ClassLabel` column, its names in the order of their ids."""
    has_header: bool = True
    in_memory: bool = False
    """Given as Python objects, so labels that are numbers stay numbers."""
    split: str | None = None
    other_splits: tuple[str, ...] = ()
    parts: tuple[Callable[[], Iterator[Rows]], ...] = field(default=(), repr=False)
    """If the data is several files, a reader of each. `read` gives the same rows, part after part."""
    sample: Sequence[Rows] = field(default=(), repr=False)
    """The first batch, once `sampled` has read it."""

    def batches(self) -> Iterator[Rows]:
        """All rows, in order. Only standard input and generators cannot be read a second time."""
        return self.read()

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
        return replace(self, read=lambda: unread.pop() if unread else self.read(), sample=list(ahead)[:1])

    def made_of(self, parts: Sequence[Callable[[], Iterator[Rows]]]) -> "Source":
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


def peeked(
    name: str, read: Callable[[], Iterator[Rows]], *, once: bool
) -> tuple[Rows | None, Callable[[], Iterator[Rows]]]:
    """The first batch, and a reader that still starts with it even if the data can be read only `once`."""
    batches = read()
    first = next(batches, None)
    if not once:
        return first, read
    unread = [chain([] if first is None else [first], batches)]

    def read_once() -> Iterator[Rows]:
        if not unread:
            raise TextmaxentError(f"Cannot read {name} a second time. Save the data to a file first.")
        return unread.pop()

    return first, read_once
