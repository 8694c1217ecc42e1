"""The errors and warnings about data that can be given only after all of it has been read."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from textmaxent.base.errors import TextmaxentError, flag, listing
from textmaxent.base.examples import Examples, Schema
from textmaxent.data.names import fold, is_usual
from textmaxent.data.schema.binding import Binding
from textmaxent.data.source import Rows, Source
from textmaxent.data.values import as_id

_MAX_LABELS_COMPARED = 10_000


class DataChecks:
    """Counts the rows that one pass keeps and leaves out, and what is odd about them."""

    def __init__(self, source: Source, schema: Schema, binding: Binding) -> None:
        self._source = source
        self._schema = schema
        self._binding = binding
        self.kept = self._n_empty = self._n_tokens = self._n_unknown = 0
        self._first_empty = self._first_unknown = ""
        self._has_weight = False
        self._labels: dict[str, None] = {}
        self._tag_ids: Counter[object] | None = Counter()
        """How often each tag occurs, or None once a tag is not an id."""
        self._reasons = Counter[str]()
        self._firsts: dict[str, str] = {}

    @property
    def left_out(self) -> int:
        return self._reasons.total()

    def without(self, rows: Rows, are_out: list[bool], reason: str) -> Rows:
        """The rows without those that `are_out`, which are counted under `reason`."""
        if not any(are_out):
            return rows
        self._reasons[reason] += sum(are_out)
        self._firsts.setdefault(reason, rows.where(are_out.index(True)))
        return rows.take([row for row, is_out in enumerate(are_out) if not is_out])

    def add(self, examples: Examples, rows: Rows) -> None:
        """Count a batch of examples that were kept."""
        self.kept += len(rows)
        self._has_weight = self._has_weight or examples.weights is None or any(examples.weights)
        labels = examples.labels
        if labels is None:
            return
        if len(self._labels) < _MAX_LABELS_COMPARED:
            found = dict.fromkeys(chain.from_iterable(labels) if isinstance(labels[0], list) else labels)
            self._labels |= dict.fromkeys(label for label in found if isinstance(label, str))
        if self._schema.task == "classify":
            texts = zip(*(examples.inputs[name] for name in self._schema.texts), strict=True)
            empty = [row for row, cells in enumerate(texts) if not any(cells)]
            self._n_empty += len(empty)
            self._first_empty = self._first_empty or (rows.where(empty[0]) if empty else "")
            return
        self._n_tokens += sum(map(len, labels))
        if self._tag_ids is not None:
            self._tag_ids.update(tag for tag in chain.from_iterable(labels) if tag is not None)
            if None in map(as_id, self._tag_ids):
                self._tag_ids = None
        for row in (row for row, tags in enumerate(labels) if None in tags):
            self._n_unknown += labels[row].count(None)
            self._first_unknown = self._first_unknown or rows.where(row, labels[row].index(None))

    def check(self, *, labelled: bool) -> None:
        """Refuse data that has no examples, no labels, or no weight above 0."""
        name, splits = self._source.name, self._source.other_splits
        if self.kept and not self._has_weight:
            raise TextmaxentError(f"Every weight in column {self._binding.weight!r} of {name} is 0.")
        if self.kept or not labelled:
            return
        others = f" Other splits, for {flag('split')}: {listing(splits)}." if splits else ""
        if not self.left_out:
            raise TextmaxentError(f"{name} has no examples.{others}")
        if self._schema.label_parts:
            raise TextmaxentError(
                f"No token of {name} has a tag in each of {listing(self._schema.label_parts)}. Fill them "
                f"in, or name others with {flag('label-column')}.{others}"
            )
        raise TextmaxentError(
            f"None of the {self.left_out:,} examples of {name} has a label in column "
            f"{self._binding.label!r}. Fill it in, or name another with {flag('label-column')}.{others}"
        )

    def doubts(self) -> Iterator[str]:
        """The warnings about the whole pass."""
        for reason, count in self._reasons.items():
            yield (
                f"Left out {count:,} of {self.left_out + self.kept:,} examples for having {reason}. "
                f"The first is at {self._firsts[reason]}."
            )
        if self._n_unknown:
            yield (
                f"The tag is unknown for {self._n_unknown:,} of {self._n_tokens:,} tokens, which are neither "
                f"learnt nor scored. The first is at {self._first_unknown}."
            )
        if self._has_unnamed_span_tags():
            yield (
                f"The tags in column {self._binding.label!r} of {self._source.name} are ids with no names, "
                "so no spans can be found or scored. List their names, in the order of the ids, in "
                'a label.json beside the data, as in ["O", "B-PER", "I-PER"], or give the names as the tags.'
            )
        if self._n_empty:
            yield (
                f"The text is empty in {self._n_empty:,} of {self.kept:,} examples. "
                f"The first is at {self._first_empty}."
            )
        spellings: dict[str, list[str]] = {}
        for label in self._labels:
            spellings.setdefault(" ".join(fold(label).split()).rstrip(".") or label, []).append(label)
        if alike := [" and ".join(map(repr, group)) for group in spellings.values() if len(group) > 1]:
            yield (
                f"Some labels of {self._source.name} look alike but count as different: {listing(alike, 3)}. "
                "If they mean the same, spell them the same."
            )

    def _has_unnamed_span_tags(self) -> bool:
        """Ids stand for span tags if the column's name says so, or if one is on most tokens, as `O` is."""
        if not self._tag_ids or self._source.class_names.get(self._binding.label or ""):
            return False
        is_named = is_usual(self._binding.label or "", (("ner_tags", "ner", "chunk_tags", "chunk"),))
        return is_named or (
            len(self._tag_ids) > 2 and 2 * max(self._tag_ids.values()) > self._tag_ids.total()
        )
