"""What a model holds: its record, its templates' sizes and its weights."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from textmaxent.analysis.summary import training_summary
from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.base.keys import is_bias, running_total
from textmaxent.data.writing.opening import records_to_file
from textmaxent.model.labels import label_numbers
from textmaxent.model.model import Model

_ROWS_AT_ONCE = 50_000


def inspect_model(model: Model, top: int, labels: Sequence[Any] | None = None) -> dict[str, Any]:
    """The object that `inspect --json` prints."""
    record = model.record
    return training_summary(model) | {
        "columns": list(model.layout.inputs),
        "label_column": model.layout.label,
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
    """How many predicates have a weight, but were saved with no name since only one text held them."""
    has_weight, keys = np.diff(model.weights.indptr) > 0, model.extractor.vocabulary.keys
    return int((has_weight & ~is_bias(keys) & (np.array(model.names(), object) == "")).sum())


def template_sizes(model: Model) -> list[dict[str, Any]]:
    plan = model.plan
    owners = plan.entry_numbers(model.extractor.vocabulary.keys)
    features = np.bincount(owners, np.diff(model.weights.indptr), len(plan.entries))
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
    model: Model, top: int, labels: Sequence[Any] | None = None
) -> dict[str, list[dict[str, Any]]]:
    """The largest weights in favour of each label, among the predicates that have a name.

    The bias and an encoder's dimensions are left out.
    """
    if top < 0:
        raise TextmaxentError(f"The number of features to list should be 0 or more, not {top}.")
    weights, names, rows = model.weights, model.names(), model.weights.rows()
    rules = model.plan.rule_numbers(model.extractor.vocabulary.keys)
    is_listed = np.array([bool(rule.atoms) and not rule.reads_dimensions for rule in model.plan.rules])
    is_listed = is_listed[rules] & (np.array(names, object) != "")
    strongest: dict[str, list[dict[str, Any]]] = {}
    for label, places in _weights_by_label(model, labels):
        places = places[(weights.values[places] > 0) & is_listed[rows[places]]][:top]
        strongest[str(label)] = [
            {
                "template": model.plan.rules[rules[row]].entry,
                "expression": model.plan.expression(rules[row]),
                "value": names[row],
                "weight": weight,
            }
            for row, weight in zip(rows[places].tolist(), weights.values[places].tolist(), strict=True)
        ]
    return strongest


def export_weights(
    model: Model,
    path: str | os.PathLike[str],
    labels: Sequence[Any] | None = None,
    *,
    exact_csv: bool = False,
) -> None:
    """One row a weight: label by label, largest first. The file is CSV unless its name ends in .xlsx."""
    form = "xlsx" if Path(path).suffix.lower() == ".xlsx" else "csv"
    if exact_csv and form != "csv":
        raise TextmaxentError("--exact-csv has no effect on the xlsx format. Leave it out.")
    plan, rows = model.plan, model.weights.rows()
    rules = model.plan.rule_numbers(model.extractor.vocabulary.keys)
    names = np.array(model.names(), object)
    entries = np.array([rule.entry for rule in plan.rules], object)
    expressions = np.array([plan.expression(number) for number in range(len(plan.rules))], object)
    by_label = _weights_by_label(model, labels)
    with records_to_file(path, form, exact_csv=exact_csv) as writer:
        for label, places in by_label:
            for part in np.array_split(places, len(places) // _ROWS_AT_ONCE + 1):
                columns = {
                    "label": [str(label)] * len(part),
                    "template": entries[rules[rows[part]]].tolist(),
                    "expression": expressions[rules[rows[part]]].tolist(),
                    "value": names[rows[part]].tolist(),
                    # By way of its text, a 32-bit weight gains no false digits.
                    "weight": [float(str(weight)) for weight in model.weights.values[part]],
                }
                writer.write(columns)


def label_number(model: Model, label: Any) -> int:
    (number,) = label_numbers(model.labels, [label]).tolist()
    if number < 0:
        raise TextmaxentError(
            f"The model has no label {label!r}. {suggest(str(label), map(str, model.labels))}"
        )
    return number


def _weights_by_label(model: Model, labels: Sequence[Any] | None) -> list[tuple[Any, np.ndarray]]:
    """Each label, with the places of its weights, largest first."""
    if isinstance(labels, str):
        raise TextmaxentError(f"labels should be a list, such as [{labels!r:.60}].")
    numbers = range(len(model.labels)) if labels is None else [label_number(model, one) for one in labels]
    order = np.argsort(model.weights.labels, kind="stable")
    bounds = running_total(np.bincount(model.weights.labels, minlength=len(model.labels)))
    groups = ((number, order[bounds[number] : bounds[number + 1]]) for number in dict.fromkeys(numbers))
    return [
        (model.labels[number], places[np.argsort(-model.weights.values[places], kind="stable")])
        for number, places in groups
    ]
