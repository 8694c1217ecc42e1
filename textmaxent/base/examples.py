"""Examples, the first of the frozen types: examples → token table → events → weights."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

Task = Literal["classify", "tag"]

MOST_CHARACTERS = 10_000_000
"""In one text."""

AT_RANDOM, BY_MODEL = "random", "model"
"""The two ways in which `suggest` picks an example."""


def is_doc(text: Any) -> bool:
    """A spaCy Doc or Span."""
    return hasattr(text, "has_annotation") or hasattr(text, "as_doc")


@dataclass(frozen=True)
class Layout:
    """The columns that a model reads, under the names they had in its training data."""

    task: Task
    texts: tuple[str, ...]
    """A classifier's text columns (none, if it reads only fields), or a tagger's one column of tokens."""
    label: str = "label"
    """With a column for each label, or for each part of a tag, their names with commas between."""
    fields: tuple[str, ...] = ()
    """Read by `field(NAME)`: one value a row."""
    token_columns: tuple[str, ...] = ()
    """Read by `column(NAME)`: one value a token."""
    header: tuple[str, ...] = ()
    """All columns of the training data, in order, which name those of a later file that has no header."""
    label_separator: str | None = None
    reads_documents: bool = False
    """Whether a sentence needs to know of the others in its document."""
    label_parts: tuple[str, ...] = ()
    """A joint tagger's columns of tags."""

    @property
    def tag_columns(self) -> tuple[str, ...]:
        """Those that a tagger fills."""
        return self.label_parts or (self.label,)

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.texts + self.fields + self.token_columns))


@dataclass(frozen=True, slots=True)
class Place:
    """Where a row starts, so that a user can find it again."""

    origin: str
    number: int
    """Counted from 1, in `unit`s."""
    unit: str = "row"
    alias: Any = field(default=None, compare=False)
    """What else it goes by: pandas' index, or a document's path."""
    token_lines: Sequence[int] = field(default=(), compare=False)
    """If each token has a line to itself, which of the sentence's lines that is."""

    def number_of(self, token: int) -> int:
        lines = self.token_lines
        return self.number + (lines[token] - lines[0] if token < len(lines) else 0)

    def where(self, token: int = 0) -> str:
        alias = "" if self.alias is None else f" ({'index ' * (self.unit == 'row')}{self.alias})"
        return f"{self.origin}, {self.unit} {self.number_of(token)}{alias}"


@dataclass(frozen=True)
class Examples:
    """Documents or sentences, column by column. All sequences have one item an example."""

    inputs: Mapping[str, Sequence[Any]]
    """Keyed by `Layout.inputs`. A text is a string, a list of tokens or a spaCy Doc. A field is a string or
    a list of strings. A token column is a list with a string, or a list of strings, for each token."""
    labels: Sequence[Any] | None = None
    """A label, a list of labels (multi-label), or a list with one tag a token."""
    weights: Sequence[float] | None = None
    texts: Sequence[str] | None = None
    """If the sentences were cut from whole texts, a digest of the one that each is from. Copies share it."""
    places: Sequence[Place] | None = field(default=None, compare=False)
    """The row that each was read from."""
    picked_by: Sequence[str | None] | None = None
    """If some were picked by `suggest`: `AT_RANDOM` or `BY_MODEL` for those, and None for the others."""

    def __len__(self) -> int:
        return len(next(iter(self.inputs.values()), self.labels or ()))

    def placed(self) -> "Examples":
        """Those that were read from no table go by their numbers."""
        return replace(self, places=self.places or [Place("the data", row + 1) for row in range(len(self))])

    def take(self, rows: Iterable[int]) -> "Examples":
        chosen = list(rows)
        return Examples(
            {name: [column[row] for row in chosen] for name, column in self.inputs.items()},
            None if self.labels is None else [self.labels[row] for row in chosen],
            None if self.weights is None else [self.weights[row] for row in chosen],
            None if self.texts is None else [self.texts[row] for row in chosen],
            None if self.places is None else [self.places[row] for row in chosen],
            picked_by=None if self.picked_by is None else [self.picked_by[row] for row in chosen],
        )

    def parted(self, chosen: Collection[Any]) -> tuple["Examples", "Examples"]:
        """Those for which `chosen` is true, and the others."""
        return (
            self.take(row for row, is_chosen in enumerate(chosen) if is_chosen),
            self.take(row for row, is_chosen in enumerate(chosen) if not is_chosen),
        )

    def without_weightless(self) -> "Examples":
        """A weight of 0 removes an example."""
        return self if self.weights is None or all(self.weights) else self.parted(self.weights)[0]

    @staticmethod
    def join(parts: Iterable["Examples"]) -> "Examples":
        inputs: dict[str, list[Any]] = {}
        labels: list[Any] = []
        weights: list[float] = []
        texts: list[str] = []
        places: list[Place] = []
        picked_by: list[str | None] = []
        for part in parts:
            for name, column in part.inputs.items():
                inputs.setdefault(name, []).extend(column)
            labels.extend(part.labels or ())
            weights.extend(part.weights or ())
            texts.extend(part.texts or ())
            places.extend(part.places or ())
            picked_by.extend(part.picked_by or [None] * len(part))
        if labels and isinstance(labels[-1], list):  # Data may show late that it is multi-label.
            labels = [label if isinstance(label, list) else [label] for label in labels]
        whole = Examples(
            inputs, labels or None, weights or None, texts if len(texts) == len(labels) > 0 else None
        )
        whole = replace(whole, picked_by=picked_by if any(picked_by) else None)
        return replace(whole, places=places) if len(places) == len(whole) else whole
