"""Finds the columns of a model's `Schema` in a source. For each column, the first rule that applies wins:

1. the column that the user names;
2. the column with the name that it had in the training data;
3. the column that `inference.py` would choose, such as one with a usual name.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from textmaxent.base.errors import TextmaxentError, flag, listing
from textmaxent.base.examples import Schema
from textmaxent.data import names
from textmaxent.data.schema.columns import (
    Taken,
    exact_column,
    find_column,
    option_column,
    option_columns,
    require_column,
    require_token_column,
)
from textmaxent.data.schema.inference import (
    default_label,
    default_texts,
    exported_label,
    named_labels,
    refuse_tags_for_classifier,
)
from textmaxent.data.schema.pairs import named_pair
from textmaxent.data.schema.predictions import refuse_predictions
from textmaxent.data.source import ColumnChoice, Source


@dataclass(frozen=True)
class Binding:
    """The source's own name for each column that is read."""

    inputs: dict[str, str]
    """Maps each of `Schema.inputs` to a column of the source."""
    labels: tuple[str, ...]
    """One column, or a column for each label, or a column for each part of a joint tag."""
    weight: str | None

    @property
    def label(self) -> str | None:
        return ",".join(self.labels) or None


def bind_columns(source: Source, schema: Schema, chosen: ColumnChoice, *, labelled: bool) -> Binding:
    """Find the schema's columns in `source`. The labels are looked for only if the data is `labelled`."""
    weight = option_column(source, chosen.weight, flag("weight-column")) if chosen.weight else None
    inputs = _bind_texts(source, schema, chosen.texts)
    for name in schema.fields:
        inputs.setdefault(name, require_column(source, name, f"field({name})"))
    for name in schema.token_columns:
        inputs.setdefault(name, require_token_column(source, name, schema.header))
    taken = [*(inputs[text] for text in schema.texts), weight]
    binding = Binding(inputs, _bind_labels(source, schema, chosen.label, taken) if labelled else (), weight)
    _refuse_labels_as_input(source, schema, binding)
    return binding


def _bind_texts(source: Source, schema: Schema, given: Sequence[str]) -> dict[str, str]:
    named = list(dict.fromkeys(option_columns(source, given, flag("text-column"))))
    same_name = [exact_column(source, text) for text in schema.texts]
    if named and len(named) == len(schema.texts) and set(named) != set(same_name):
        return dict(zip(schema.texts, named, strict=True))
    if not set(named) <= set(same_name):
        raise TextmaxentError(
            f"{flag('text-column')} names {listing(named)}, but the model reads "
            f"{len(schema.texts)} text column(s){': ' * bool(schema.texts)}{listing(schema.texts)}."
        )
    if schema.texts and not any(same_name) and (renamed := _renamed_texts(source, schema)):
        return dict(zip(schema.texts, renamed, strict=True))
    found = {text: require_column(source, text, "the model") for text in schema.texts}
    # A tagger that was trained on raw text reads given tokens, if the data has both.
    if (
        schema.task == "tag"
        and not named
        and (tokens := names.find_usual(names.TOKENS, source.token_columns))
    ):
        return {text: own if own in source.token_columns else tokens[0] for text, own in found.items()}
    return found


def _renamed_texts(source: Source, schema: Schema) -> list[str]:
    """The model's texts under other names: one usual text, or a pair such as `premise` and `hypothesis`."""
    if len(schema.texts) > 1:
        return named_pair(source.columns) if named_pair(schema.texts) == list(schema.texts) else []
    taken = [exact_column(source, name) for name in (*schema.tag_columns, *schema.fields)]
    found = default_texts(source, schema.task, taken, schema.texts[0])
    return found if len(found) == 1 else []


def _bind_labels(source: Source, schema: Schema, given: str | None, taken: Taken) -> tuple[str, ...]:
    if not given and source.answers is not None:
        return (exported_label(source, schema.task),)
    if not given:
        refuse_predictions(source, schema, taken)
        return _remembered_labels(source, schema, taken) or (
            default_label(source, schema.task, taken, schema.label),
        )
    labels = named_labels(source, schema.task, given)
    if schema.task == "tag" and len(labels) not in (1, len(schema.label_parts)):
        raise TextmaxentError(
            f"{flag('label-column')} names {listing(labels)}, but the model gives {len(schema.tag_columns)} "
            f"column(s) of tags: {listing(schema.tag_columns)}."
        )
    # A joint tagger's own columns are read in its order, whichever order the user gives.
    parts = tuple(filter(None, (find_column(source, part) for part in schema.label_parts)))
    return parts if set(parts) == set(labels) and len(parts) == len(schema.label_parts) else labels


def _remembered_labels(source: Source, schema: Schema, taken: Taken) -> tuple[str, ...]:
    """The label columns under the names that they had in training, or none if the data lacks those."""
    parts = schema.label_parts
    if any(find_column(source, part) for part in parts):
        return tuple(find_column(source, part) or require_column(source, part, "the model") for part in parts)
    if schema.task == "classify":
        refuse_tags_for_classifier(source)
    if source.span_columns:
        return ()
    if (found := find_column(source, schema.label)) and found not in taken:
        return (found,)
    if schema.task == "classify" and "," in schema.label and names.all_matches(schema.label, source.columns):
        one_a_label = names.split_names(schema.label, source.columns)
        return tuple(require_column(source, name, "the model") for name in one_a_label)
    return ()


def _refuse_labels_as_input(source: Source, schema: Schema, binding: Binding) -> None:
    for name, column in binding.inputs.items():
        if column in binding.labels:
            reader = "It cannot be the text as well" if name in schema.texts else "The template reads it"
            spelled = "" if name == column else f" as {name!r}"
            raise TextmaxentError(
                f"Column {column!r} of {source.name} holds the labels. {reader}{spelled}: the model would "
                f"see the answer. Remove that feature or option, or choose another {flag('label-column')}."
            )
    if binding.weight in binding.labels:
        raise TextmaxentError(
            f"Column {binding.weight!r} of {source.name} cannot hold both labels and weights."
        )
