"""`Examples` holds texts with their labels, and `Schema` says which column of the data is what."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from textmaxent.base.errors import TextmaxentError, flag

Task = Literal["classify", "tag"]

MOST_CHARACTERS = 10_000_000
"""The longest text that is accepted."""

AT_RANDOM, BY_MODEL = "random", "model"
"""The two ways in which `suggest` picks an example."""

_WHOLE_OR_NOT = ("text_digests", "places", "lemmas", "conllu_lines")


def is_doc(text: Any) -> bool:
    """Return whether `text` is a spaCy Doc or Span, without importing spaCy."""
    return hasattr(text, "has_annotation") or hasattr(text, "as_doc")


@dataclass(frozen=True)
class Schema:
    """The columns that a model reads, under the names they had in its training data."""

    task: Task
    texts: tuple[str, ...]
    """A classifier's text columns (none, if it reads only fields), or a tagger's one column of tokens."""
    label: str = "label"
    """The label column. Several columns, one per label or per part of a tag, are joined with commas."""
    fields: tuple[str, ...] = ()
    """The columns that `field(NAME)` reads, with one value per example."""
    token_columns: tuple[str, ...] = ()
    """The columns that `column(NAME)` reads, with one value per token."""
    header: tuple[str, ...] = ()
    """All columns of the training data, in order. A later file with no header gets these names."""
    label_separator: str | None = None
    reads_documents: bool = False
    """Whether the features of a sentence depend on the other sentences of its document."""
    label_parts: tuple[str, ...] = ()
    """A joint tagger's columns of tags."""
    given_tokens: bool = False
    """Whether the training texts were lists of tokens. A later list is then likely to be one text too."""
    lemma_column: str | None = None
    """The column of lemmas, if a tagger gives them. They are no part of its own labels."""
    outputs: tuple[str, ...] = ()
    """If it does: that column and the columns of tags, in the order in which the user named them."""

    @property
    def output_columns(self) -> tuple[str, ...]:
        """The columns of a tagger's answers."""
        return self.outputs or self.tag_columns

    @property
    def gives_only_lemmas(self) -> bool:
        return self.outputs == (self.lemma_column,)

    def require_tags(self, subject: str) -> None:
        """Refuse what concerns tags if there are only lemmas. Such a model's own labels are not for users."""
        if self.gives_only_lemmas:
            raise TextmaxentError(
                f"{subject} works on tags, and this model gives only lemmas. Train it with a column of tags "
                f"too, as in {flag('label-column', f'upos,{self.lemma_column}')}."
            )

    @property
    def tag_columns(self) -> tuple[str, ...]:
        """The columns of a tagger's own labels."""
        return self.label_parts or (self.label,)

    @property
    def inputs(self) -> tuple[str, ...]:
        """Every column that the features read."""
        return tuple(dict.fromkeys(self.texts + self.fields + self.token_columns))


@dataclass(frozen=True, slots=True)
class Place:
    """Where a row starts, so that a user can find it again."""

    origin: str
    number: int
    """The number of the row, line or other `unit`, counted from 1."""
    unit: str = "row"
    alias: Any = field(default=None, compare=False)
    """Another name for the row: its index in a pandas frame, or a document's path."""
    token_lines: Sequence[int] = field(default=(), compare=False)
    """In a format with one token per line, each token's line within the sentence."""

    def number_of(self, token: int) -> int:
        """Return the line of a token, or the row's own number if tokens do not have their own lines."""
        lines = self.token_lines
        return self.number + (lines[token] - lines[0] if token < len(lines) else 0)

    def where(self, token: int = 0) -> str:
        """Return the place as a message gives it, such as "train.csv, row 7"."""
        alias = "" if self.alias is None else f" ({'index ' * (self.unit == 'row')}{self.alias})"
        return f"{self.origin}, {self.unit} {self.number_of(token)}{alias}"


@dataclass(frozen=True)
class Examples:
    """Documents or sentences, stored by column. Every sequence has one item per example."""

    inputs: Mapping[str, Sequence[Any]]
    """Keyed by `Schema.inputs`. A text is a string, a list of tokens or a spaCy Doc. A field is a string or
    a list of strings. A token column is a list with a string, or a list of strings, for each token."""
    labels: Sequence[Any] | None = None
    """A label, a list of labels (multi-label), or a list with one tag per token."""
    weights: Sequence[float] | None = None
    text_digests: Sequence[str] | None = None
    """If the sentences were cut from whole texts, a digest of each one's text. Copies share a digest."""
    places: Sequence[Place] | None = field(default=None, compare=False)
    """The row that each example was read from."""
    picked_by: Sequence[str | None] | None = None
    """`AT_RANDOM` or `BY_MODEL` for each example that `suggest` picked, and None for the others."""
    lemmas: Sequence[Sequence[str | None]] | None = None
    """Each word's lemma, or None where it is unknown, if the model gives lemmas."""
    conllu_lines: Sequence[Sequence[str]] | None = field(default=None, compare=False)
    """The lines of each sentence of a treebank, which may show its raw text."""

    def __len__(self) -> int:
        return len(next(iter(self.inputs.values()), self.labels or ()))

    def placed(self) -> "Examples":
        """Return the examples with `places`. Examples that have none are numbered from 1."""
        return replace(self, places=self.places or [Place("the data", row + 1) for row in range(len(self))])

    def take(self, rows: Iterable[int]) -> "Examples":
        """Return the examples at these positions, in this order."""
        chosen = list(rows)
        others = {name: cells for name, cells in vars(self).items() if name != "inputs" and cells is not None}
        return Examples(
            {name: [column[row] for row in chosen] for name, column in self.inputs.items()},
            **{name: [cells[row] for row in chosen] for name, cells in others.items()},
        )

    def parted(self, chosen: Collection[Any]) -> tuple["Examples", "Examples"]:
        """Return the examples for which `chosen` is true, and then the others."""
        return (
            self.take(row for row, is_chosen in enumerate(chosen) if is_chosen),
            self.take(row for row, is_chosen in enumerate(chosen) if not is_chosen),
        )

    def without_weightless(self) -> "Examples":
        """Return the examples whose weight is not 0."""
        return self if self.weights is None or all(self.weights) else self.parted(self.weights)[0]

    @staticmethod
    def join(parts: Iterable["Examples"]) -> "Examples":
        """Concatenate batches. The fields in `_WHOLE_OR_NOT` are kept only if every batch has them."""
        inputs: dict[str, list[Any]] = {}
        labels: list[Any] = []
        weights: list[float] = []
        others: dict[str, list[Any]] = {name: [] for name in _WHOLE_OR_NOT}
        picked_by: list[str | None] = []
        is_weighted = False
        for part in parts:
            for name, column in part.inputs.items():
                inputs.setdefault(name, []).extend(column)
            labels.extend(part.labels or ())
            weights.extend(part.weights or [1.0] * len(part))
            is_weighted |= bool(part.weights)
            for name, cells in others.items():
                cells.extend(getattr(part, name) or ())
            picked_by.extend(part.picked_by or [None] * len(part))
        if list in set(map(type, labels)):  # Some batches may have had only single labels.
            labels = [label if isinstance(label, list) else [label] for label in labels]
        whole = Examples(inputs, labels or None, weights if is_weighted else None)
        whole = replace(whole, picked_by=picked_by if any(picked_by) else None)
        kept: dict[str, Any] = {name: cells for name, cells in others.items() if len(cells) == len(whole) > 0}
        return replace(whole, **kept)
