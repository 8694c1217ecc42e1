"""Describes a trained model: how it was trained, the size of each template entry, and its weights."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.summary import training_summary
from textmaxent.base.arrays import running_total
from textmaxent.base.errors import TextmaxentError, flag, suggest
from textmaxent.base.examples import Examples
from textmaxent.base.keys import is_bias
from textmaxent.data.writing.opening import records_to_file
from textmaxent.features.names import list_predicates
from textmaxent.model.labels import Label, label_numbers
from textmaxent.model.model import Model
from textmaxent.model.raw_text import as_sentences
from textmaxent.model.tagging import Search, best_tags

_ROWS_PER_WRITE = 50_000


def inspect_model(model: Model, top: int, labels: Sequence[Label] | None = None) -> dict[str, Any]:
    """Return the object that `inspect --json` prints."""
    record = model.record
    return training_summary(model) | {
        "columns": list(model.schema.inputs),
        "label_column": model.schema.label,
        "multi_label": model.multi_label,
        "label_counts": dict(zip(map(str, model.labels), record.label_counts, strict=True)),
        "settings": record.settings.model_dump(exclude_none=True),
        "updates": record.updates,
        "versions": dict(record.versions),
        "objective_history": list(record.objective_history),
        "templates": template_sizes(model),
        "strongest": strongest_features(model, top, labels),
        "unnamed_predicates": _count_unnamed(model),
    }


def _count_unnamed(model: Model) -> int:
    """Count the predicates with weights that were saved unnamed, because only one training text had them."""
    has_weight, keys = np.diff(model.weights.indptr) > 0, model.extractor.vocabulary.keys
    return int((has_weight & ~is_bias(keys) & (np.array(model.names(), object) == "")).sum())


def template_sizes(model: Model) -> list[dict[str, Any]]:
    """Count the predicates of each entry before pruning, and its features after."""
    plan = model.plan
    entry_of_predicate = plan.entry_numbers(model.extractor.vocabulary.keys)
    features = np.bincount(entry_of_predicate, np.diff(model.weights.indptr), len(plan.entries))
    written = {
        name: feature.of + (f" when {feature.when}" if feature.when else "")
        for name, feature in plan.template.features.items()
    }
    return [
        {
            "template": entry,
            "expression": written.get(entry, entry),
            "predicates": model.record.predicates[entry],
            "features": int(count),
        }
        for entry, count in zip(plan.entries, features, strict=True)
    ]


def strongest_features(
    model: Model, top: int, labels: Sequence[Label] | None = None
) -> dict[str, list[dict[str, Any]]]:
    """Return the largest weights in favour of each label, among the predicates that have a name.

    The bias and an encoder's dimensions are left out.
    """
    if top < 0:
        raise TextmaxentError(f"The number of features to list should be 0 or more, not {top}.")
    weights, names, rows = model.weights, model.names(), model.weights.rows()
    rules = model.plan.rule_numbers(model.extractor.vocabulary.keys)
    is_listed = np.array([bool(rule.atoms) and not rule.reads_dimensions for rule in model.plan.rules])
    is_listed = is_listed[rules] & (np.array(names, object) != "")
    strongest: dict[str, list[dict[str, Any]]] = {}
    for label, indices in _weights_by_label(model, labels):
        indices = indices[(weights.values[indices] > 0) & is_listed[rows[indices]]][:top]
        strongest[str(label)] = [
            {
                "template": model.plan.rules[rules[row]].entry,
                "expression": model.plan.expression(rules[row]),
                "value": names[row],
                "weight": weight,
            }
            for row, weight in zip(rows[indices].tolist(), weights.values[indices].tolist(), strict=True)
        ]
    return strongest


def export_weights(
    model: Model,
    path: str | os.PathLike[str],
    labels: Sequence[Label] | None = None,
    *,
    exact_csv: bool = False,
) -> None:
    """Write a row for each weight, label by label and largest first. The file is CSV, or else .xlsx."""
    form = "xlsx" if Path(path).suffix.lower() == ".xlsx" else "csv"
    if exact_csv and form != "csv":
        raise TextmaxentError(f"{flag('exact-csv')} has no effect on the xlsx format. Leave it out.")
    parts = _weight_columns(model, _weights_by_label(model, labels))
    with records_to_file(path, form, exact_csv=exact_csv) as writer:
        for columns in parts:
            writer.write(columns | {"label": list(map(str, columns["label"]))})


def weight_records(model: Model, labels: Sequence[Label] | None = None) -> list[dict[str, Any]]:
    """Return the rows that `export_weights` writes."""
    parts = _weight_columns(model, _weights_by_label(model, labels))
    return [dict(zip(part, row, strict=True)) for part in parts for row in zip(*part.values(), strict=True)]


def _weight_columns(
    model: Model, by_label: list[tuple[Label, NDArray[np.intp]]]
) -> Iterator[dict[str, list[Any]]]:
    plan, rows = model.plan, model.weights.rows()
    rules = model.plan.rule_numbers(model.extractor.vocabulary.keys)
    names = np.array(model.names(), object)
    entries = np.array([rule.entry for rule in plan.rules], object)
    expressions = np.array([plan.expression(number) for number in range(len(plan.rules))], object)
    for label, indices in by_label:
        for part in np.array_split(indices, len(indices) // _ROWS_PER_WRITE + 1):
            yield {
                "label": [label] * len(part),
                "template": entries[rules[rows[part]]].tolist(),
                "expression": expressions[rules[rows[part]]].tolist(),
                "value": names[rows[part]].tolist(),
                # Converting through text keeps 0.1 from becoming 0.10000000149.
                "weight": [float(str(weight)) for weight in model.weights.values[part]],
            }


def feature_records(model: Model, example: Examples) -> list[dict[str, Any]]:
    """Return the predicates that fire in one example. A tagger's are given the tags that it predicts."""
    plan, is_tagger, tags = model.plan, model.schema.task == "tag", []
    if is_tagger:
        if isinstance(example.inputs[model.schema.texts[0]][0], str):
            example = as_sentences(model, example)[0]
        tags = [str(tag) for sentence in best_tags(model, example, Search()) for tag in sentence]
    table = model.table_maker.table(example)
    words, has_weight = (
        table.tokens(0, len(table.word_ids)),
        np.append(np.diff(model.weights.indptr) > 0, False),
    )
    records = []
    for event, fired in enumerate(list_predicates(model.extractor, table, tags)):
        rows = model.extractor.vocabulary.find(np.array([predicate.key for predicate in fired], np.uint64))
        records += [
            ({"token_index": event, "token": words[event]} if is_tagger else {})
            | {"template": plan.rules[predicate.rule].entry, "expression": plan.expression(predicate.rule)}
            | {"value": predicate.value, "has_weight": bool(has_weight[row])}
            for predicate, row in zip(fired, rows, strict=True)
            if predicate.rule
        ]
    return records


def label_number(model: Model, label: Label) -> int:
    (number,) = label_numbers(model.labels, [label]).tolist()
    if number < 0:
        raise TextmaxentError(
            f"The model has no label {label!r}. {suggest(str(label), map(str, model.labels))}"
        )
    return number


def _weights_by_label(model: Model, labels: Sequence[Label] | None) -> list[tuple[Label, NDArray[np.intp]]]:
    """Return each label with the indices of its weights, largest weight first."""
    if isinstance(labels, str):
        raise TextmaxentError(f"labels should be a list, such as [{labels!r:.60}].")
    numbers = range(len(model.labels)) if labels is None else [label_number(model, one) for one in labels]
    order = np.argsort(model.weights.labels, kind="stable")
    bounds = running_total(np.bincount(model.weights.labels, minlength=len(model.labels)))
    groups = ((number, order[bounds[number] : bounds[number + 1]]) for number in dict.fromkeys(numbers))
    return [
        (model.labels[number], indices[np.argsort(-model.weights.values[indices], kind="stable")])
        for number, indices in groups
    ]
