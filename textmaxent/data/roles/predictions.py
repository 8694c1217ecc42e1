"""Recognising the output of `predict` and `tag`, whose answers must not pass for the true labels."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import Any

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Layout
from textmaxent.data import names, values
from textmaxent.data.roles.doubt import doubt, flag
from textmaxent.data.source import Source

_RESULTS = {
    ("label", "probability"): "label",
    ("labels", "probabilities"): "labels",
    ("tokens", "tags"): "tags",
}
_NO_TAG = {"O", "_", ""}
_MOST_TOKENS_A_ROW = 1000
_GOLD = re.compile(r"(?<![a-z])(gold|true|truth|actual|expected|correct|reference)(?![a-z])")

_Pairs = list[tuple[set[str], set[str]]]
"""What two columns hold for each text or token."""


def result_column(source: Source) -> str | None:
    """The column that stands where `predict` or `tag` writes its answers. Other data may have one too."""
    columns = source.columns
    if source.format == "conll":
        is_added = len(columns) > 2 and (not source.has_header or columns[-1].startswith("predicted"))
        return columns[-1] if is_added and source.label_column == columns[-1] else None
    found = [_RESULTS[pair] for pair in pairwise(columns) if pair in _RESULTS]
    folded = set(map(names.fold, columns))
    found += [name for name in _RESULTS.values() if name in columns and f"input_{name}" in folded]
    return found[-1] if found else None


def refuse_predictions(source: Source, layout: Layout | None, taken: Sequence[str | None]) -> None:
    """Refuse data with both answers and true labels, unless the model was told which is which."""
    parts = layout.label_parts if layout else ()
    if layout and parts and source.has_header and set(parts) <= set(source.columns):
        # In JSON Lines a joint tagger's answers take the names of its columns, and the true tags make way.
        added = set(source.columns) - set(layout.header)
        gold = tuple(f"input_{part}" if f"input_{part}" in added else part for part in parts)
        if gold != parts:
            raise _joint_doubt(source, gold, parts)
        return
    predicted = result_column(source)
    if predicted is None:
        return
    others = [
        column
        for column in source.columns
        if column not in (predicted, *taken) and _may_be_gold(source, column, predicted, layout)
    ]
    if not others or (layout and _was_chosen(source, layout, predicted, others)):
        return
    if layout and source.format == "conll" and len(source.columns) > 2 * (n := len(parts)) > 0:
        had_header = len(source.columns) == len(layout.header) + n and set(parts) <= set(layout.header)
        places = map(layout.header.index, parts) if had_header else range(-2 * n, -n)
        raise _joint_doubt(source, [source.columns[at] for at in places], source.columns[-n:])
    shown = source.shown
    choices = " or ".join(f"--label-column {column}" for column in others)
    raise doubt(
        source,
        f"{source.name} seems to hold a model's predictions in {shown(predicted)} beside the true labels in "
        f"{listing(map(shown, others))}. Give {choices} for the true labels, or --label-column {predicted} "
        "for the predictions. In data for --test, --dev or --replay, remove the other column.",
    )


def _joint_doubt(source: Source, gold: Sequence[str], predicted: Sequence[str]) -> TextmaxentError:
    return doubt(
        source,
        f"{source.name} seems to hold a model's predictions in {listing(map(source.shown, predicted))} "
        f"beside the true tags. Give {flag('label-column', *gold)} for the true tags, or "
        f"{flag('label-column', *predicted)} for the predictions.",
    )


def doubts_of(source: Source, label: str | None) -> list[str]:
    """Answers with no true labels beside them cannot be told from labels that have a confidence."""
    if label == "tags" or source.format == "conll" or not label or label != result_column(source):
        return []
    return [
        f"{source.name} has the columns that `predict` writes. If {label!r} holds a model's own answers, "
        "a score on them shows agreement, not accuracy."
    ]


def _was_chosen(source: Source, layout: Layout, predicted: str, others: Sequence[str]) -> bool:
    """Whether the training data had these columns too, so that the choice among them was made then."""
    if predicted not in layout.header or not set(layout.tag_columns).isdisjoint(others):
        return predicted in layout.header
    if not set(others) <= set(layout.header):
        return False
    # With no header, `tag` can bring a narrower file to the same width. Its answers are then mostly right.
    tagged = (
        [bool(theirs & ours) for theirs, ours in _pairs(source, other, predicted) if theirs | ours != {"O"}]
        for other in others
    )
    return source.has_header or all(sum(agreed) < 0.7 * len(agreed) for agreed in tagged)


def _may_be_gold(source: Source, column: str, predicted: str, layout: Layout | None) -> bool:
    if re.fullmatch(f"(input_)+{predicted}", names.fold(column)):
        return True
    position = source.columns.index(column)
    if source.format == "conll":
        is_wider = layout is not None and len(source.columns) > len(layout.header)
        is_named = bool(
            is_wider and layout and set(layout.header[position : position + 1]) & set(layout.tag_columns)
        )
        is_named = is_named or source.has_header
        if position == 0:
            return False
    elif _GOLD.search(names.fold(column)):
        is_named = True
    elif predicted == "tags" and position > source.columns.index(predicted):
        return False  # Many datasets start with `tokens` and `tags`.
    elif layout and names.matching(layout.label, [column]):
        return True
    else:
        is_named = names.is_usual(column, names.TAGS if predicted == "tags" else names.LABELS)
    return _are_alike(source, column, predicted, is_named)


def _are_alike(source: Source, column: str, predicted: str, is_named: bool) -> bool:
    """A column with a label's name need only draw on the same labels. Another must often agree too."""
    pairs = _pairs(source, column, predicted)
    known = set[str]().union(*(theirs for theirs, _ in pairs))
    answers = [answer for _, ours in pairs for answer in ours - _NO_TAG]
    if is_named:
        return not known.isdisjoint(answers or {"O"})
    agreed = [bool(theirs & ours) for theirs, ours in pairs if theirs - _NO_TAG and ours - _NO_TAG]
    return sum(map(known.__contains__, answers)) > 0.8 * len(answers) and sum(agreed) > 0.3 * len(agreed)


def _pairs(source: Source, column: str, predicted: str) -> _Pairs:
    pairs: _Pairs = []
    is_tagged = predicted == "tags" or source.format == "conll"
    for cells in zip(source.cells(column), source.cells(predicted), strict=True):
        theirs, ours = (_items(cell, is_tagged) for cell in cells)
        if not is_tagged:
            pairs.append((set(theirs), set(ours)))
        elif len(theirs) == len(ours):
            tokens = islice(zip(theirs, ours, strict=True), _MOST_TOKENS_A_ROW)
            pairs += [({one}, {other}) for one, other in tokens]
    return pairs


def _items(cell: Any, is_tagged: bool) -> list[str]:
    return values.tried(
        values.tags if is_tagged else lambda one: values.names(values.as_list(one) or [one]), cell, []
    )
