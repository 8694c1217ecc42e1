"""Recognises the output of `predict` and `tag`, so that predictions are not mistaken for gold labels.

The position of a column says that it may hold predictions. The data is refused only if another column looks
like the gold labels: by its name, or because the two often agree.
"""

import re
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import Any

from textmaxent.base.errors import TextmaxentError, flag, listing
from textmaxent.base.examples import Schema
from textmaxent.data import names, values
from textmaxent.data.refusals import refusal
from textmaxent.data.schema.columns import Taken
from textmaxent.data.source import Source

_PREDICTIONS_BY_NEIGHBOURS = {
    ("label", "probability"): "label",
    ("labels", "probabilities"): "labels",
    ("tokens", "tags"): "tags",
}
"""Two columns that `predict` or `tag` writes side by side, and the one of them that has the predictions."""
_NO_TAG = {"O", "_", ""}
_MAX_TOKENS_A_ROW = 1000
_GOLD_NAME = re.compile(r"(?<![a-z])(gold|true|truth|actual|expected|correct|reference)(?![a-z])")

_Pairs = list[tuple[set[str], set[str]]]
"""For each text or token, its labels in the possible gold column and in the predicted column."""


def _predicted_column(source: Source) -> str | None:
    """The column in the place where `predict` or `tag` writes predictions. Ordinary data may have one too."""
    columns = source.columns
    if source.format == "conll":
        is_added = len(columns) > 2 and (not source.has_header or columns[-1].startswith("predicted"))
        return columns[-1] if is_added and source.label_column == columns[-1] else None
    found = [
        _PREDICTIONS_BY_NEIGHBOURS[pair] for pair in pairwise(columns) if pair in _PREDICTIONS_BY_NEIGHBOURS
    ]
    # A list from `audit` or `suggest` renames an export's own `label`, and has no predictions under that
    # name.
    folded = set() if set(names.PLACE) <= set(columns) else set(map(names.fold, columns))
    found += [
        name for name in _PREDICTIONS_BY_NEIGHBOURS.values() if name in columns and f"input_{name}" in folded
    ]
    return found[-1] if found else None


def refuse_predictions(source: Source, schema: Schema | None, taken: Taken) -> None:
    """Refuse data with both predicted and gold labels, unless the model's training settled which is which."""
    parts = schema.label_parts if schema else ()
    if schema and parts and source.has_header and set(parts) <= set(source.columns):
        # In JSON Lines a joint tagger writes its columns, such as `upos`, and renames the gold `input_upos`.
        added = set(source.columns) - set(schema.header)
        gold = tuple(f"input_{part}" if f"input_{part}" in added else part for part in parts)
        if gold != parts:
            raise _joint_tags_error(source, gold, parts)
        return
    predicted = _predicted_column(source)
    if predicted is None:
        return
    others = [
        column
        for column in source.columns
        if column not in (predicted, *taken) and _may_be_gold(source, column, predicted, schema)
    ]
    if not others or (schema and _was_settled_in_training(source, schema, predicted, others)):
        return
    if schema and source.format == "conll" and len(source.columns) > 2 * (n := len(parts)) > 0:
        had_header = len(source.columns) == len(schema.header) + n and set(parts) <= set(schema.header)
        places = map(schema.header.index, parts) if had_header else range(-2 * n, -n)
        raise _joint_tags_error(source, [source.columns[at] for at in places], source.columns[-n:])
    shown = source.describe_column
    choices = " or ".join(flag("label-column", column) for column in others)
    raise refusal(
        source,
        f"{source.name} seems to hold a model's predictions in {shown(predicted)} beside the true labels in "
        f"{listing(map(shown, others))}. Give {choices} for the true labels, or "
        f"{flag('label-column', predicted)} for the predictions. In test, dev or replay data, remove the "
        "other column.",
    )


def _joint_tags_error(source: Source, gold: Sequence[str], predicted: Sequence[str]) -> TextmaxentError:
    return refusal(
        source,
        f"{source.name} seems to hold a model's predictions in "
        f"{listing(map(source.describe_column, predicted))} "
        f"beside the true tags. Give {flag('label-column', *gold)} for the true tags, or "
        f"{flag('label-column', *predicted)} for the predictions.",
    )


def prediction_warnings(source: Source, label: str | None) -> list[str]:
    """Warn of what may be predictions with no gold column. They could also be labels with a confidence."""
    if label == "tags" or source.format == "conll" or not label or label != _predicted_column(source):
        return []
    return [
        f"{source.name} has the columns that `predict` writes. If {label!r} holds a model's own answers, "
        "a score on them shows agreement, not accuracy."
    ]


def _was_settled_in_training(source: Source, schema: Schema, predicted: str, others: Sequence[str]) -> bool:
    """Whether the training data had these columns too, so that the user has already chosen among them."""
    if predicted not in schema.header or not set(schema.tag_columns).isdisjoint(others):
        return predicted in schema.header
    if not set(others) <= set(schema.header):
        return False
    # With no header, a narrower file plus the output of `tag` has the same width. Its columns mostly agree.
    tagged = (
        [
            bool(gold & answered)
            for gold, answered in _label_pairs(source, other, predicted)
            if gold | answered != {"O"}
        ]
        for other in others
    )
    return source.has_header or all(sum(agreed) < 0.7 * len(agreed) for agreed in tagged)


def _may_be_gold(source: Source, column: str, predicted: str, schema: Schema | None) -> bool:
    if re.fullmatch(f"(input_)+{predicted}", names.fold(column)):
        return True
    position = source.columns.index(column)
    if source.format == "conll":
        is_wider = schema is not None and len(source.columns) > len(schema.header)
        is_named = bool(
            is_wider and schema and set(schema.header[position : position + 1]) & set(schema.tag_columns)
        )
        is_named = is_named or source.has_header
        if position == 0:
            return False
    elif _GOLD_NAME.search(names.fold(column)):
        is_named = True
    elif predicted == "tags" and position > source.columns.index(predicted):
        return False  # Many datasets start with `tokens` and `tags`.
    elif schema and names.matches(schema.label, [column]):
        return True
    else:
        is_named = names.is_usual(column, names.TAGS if predicted == "tags" else names.LABELS)
    return _have_similar_labels(source, column, predicted, is_named)


def _have_similar_labels(source: Source, column: str, predicted: str, is_named: bool) -> bool:
    """Whether `column` uses the predicted labels, and either `is_named` like a label or often agrees."""
    pairs = _label_pairs(source, column, predicted)
    known = set[str]().union(*(gold for gold, _ in pairs))
    answers = [answer for _, answered in pairs for answer in answered - _NO_TAG]
    if is_named:
        return not known.isdisjoint(answers or {"O"})
    agreed = [bool(gold & answered) for gold, answered in pairs if gold - _NO_TAG and answered - _NO_TAG]
    return sum(map(known.__contains__, answers)) > 0.8 * len(answers) and sum(agreed) > 0.3 * len(agreed)


def _label_pairs(source: Source, column: str, predicted: str) -> _Pairs:
    pairs: _Pairs = []
    is_tagged = predicted == "tags" or source.format == "conll"
    for cells in zip(source.cells(column), source.cells(predicted), strict=True):
        gold, answered = (_labels_in(cell, is_tagged) for cell in cells)
        if not is_tagged:
            pairs.append((set(gold), set(answered)))
        elif len(gold) == len(answered):
            tokens = islice(zip(gold, answered, strict=True), _MAX_TOKENS_A_ROW)
            pairs += [({one}, {other}) for one, other in tokens]
    return pairs


def _labels_in(cell: Any, is_tagged: bool) -> list[str]:
    return values.convert_or(
        values.tags if is_tagged else lambda one: values.names(values.as_list(one) or [one]), cell, []
    )
