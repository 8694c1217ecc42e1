"""Model ↔ named arrays. Kernels check no bounds, so whatever is loaded is checked here first."""

import json
import os
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, StrictBool, StrictFloat, StrictInt, StrictStr, ValidationError

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Layout
from textmaxent.base.keys import Index, rule_numbers, running_total
from textmaxent.decoding.scores import SparseWeights
from textmaxent.decoding.spans import scheme_of
from textmaxent.features.counting import Counts
from textmaxent.features.extractor import Extractor
from textmaxent.model.bundle import Model
from textmaxent.model.container import damaged, read_arrays, write_arrays
from textmaxent.model.decision import Decision
from textmaxent.model.inventory import Inventory
from textmaxent.model.labels import sorted_labels
from textmaxent.model.record import Record
from textmaxent.templates.schema import Template

_ARRAYS = {
    "description": np.uint8,
    "keys": np.uint64,
    "names": np.uint8,
    "variances": np.float32,
    "row_sizes": np.uint16,
    "weight_labels": np.uint16,
    "weight_values": np.float32,
    "words": np.uint64,
    "word_counts": np.uint32,
    "word_tags": np.uint8,
    "seen_pairs": np.uint8,
}
# A look-up reads through one bucket. Real keys are spread evenly, a few to a bucket.
_FULLEST_BUCKET = 64


class _Description(BaseModel):
    model_config = ConfigDict(extra="forbid")

    template: dict[str, Any]
    folds_text: StrictBool = False
    """Format 1 has no such entry, and its models go on reading text as they were trained to."""
    layout: Layout
    labels: tuple[StrictStr | StrictBool | StrictInt | StrictFloat, ...]
    multi_label: bool
    scheme: Literal["bio", "bilou"] | None
    column_values: dict[str, tuple[str, ...]] = {}
    decision: Decision
    record: Record


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    write_arrays(path, to_arrays(model))


def load_model(path: str | os.PathLike[str]) -> Model:
    arrays = read_arrays(path)
    try:
        return from_arrays(arrays)
    except ValidationError as error:
        raise damaged(path, f"{'.'.join(map(str, error.errors()[0]['loc']))[:80]} is wrong") from None
    except TextmaxentError as error:
        raise damaged(path, str(error).rstrip(".")) from None
    except (ValueError, RecursionError):
        raise damaged(path, "its description cannot be read") from None


def to_arrays(model: Model) -> dict[str, NDArray[Any]]:
    inventory = model.inventory
    description = _Description(
        template=model.extractor.template.content(),
        folds_text=model.extractor.template.folds_text,
        layout=model.layout,
        labels=model.labels,
        multi_label=inventory.multi_label,
        scheme=inventory.scheme,
        column_values=inventory.column_values,
        decision=model.decision,
        record=model.record,
    )
    arrays: dict[str, NDArray[Any]] = {
        "description": np.frombuffer(json.dumps(description.model_dump()).encode(), np.uint8),
        "keys": inventory.index.keys,
        "names": model.packed_names,
        "variances": model.variances,
        "row_sizes": np.diff(model.weights.indptr),
        "weight_labels": model.weights.labels,
        "weight_values": model.weights.values,
        "words": inventory.vocabulary.keys,
        "word_counts": np.minimum(inventory.vocabulary.counts, np.iinfo(np.uint32).max),
        "word_tags": model.word_tags.ravel(),
        "seen_pairs": model.seen_pairs.ravel(),
    }
    return {name: array.astype(_ARRAYS[name], copy=False) for name, array in arrays.items()}


def from_arrays(arrays: Mapping[str, NDArray[Any]]) -> Model:
    arrays = {"seen_pairs": np.empty(0, np.uint8), **arrays}  # Format 1 has none.
    _require(set(arrays) == set(_ARRAYS), "it has the wrong set of arrays")
    for name, dtype in _ARRAYS.items():
        _require(
            arrays[name].dtype == dtype and arrays[name].ndim == 1, f"the array {name} has the wrong type"
        )
    described = _Description.model_validate(json.loads(arrays["description"].tobytes()))
    template = Template.checked(described.template, {(): "the model's template"})
    extractor = Extractor(template if described.folds_text else template.unfolded(), described.layout)
    _check_description(described, extractor)
    _check_arrays(arrays, described, len(extractor.plan.rules))
    index = Index.of(arrays["keys"])
    _require(np.diff(index.directory).max() <= _FULLEST_BUCKET, "its keys are not hashes")
    vocabulary = Counts(arrays["words"], arrays["word_counts"].astype(np.int64))
    word_tags = arrays["word_tags"].reshape(-1, _bytes_a_row(described))
    return Model(
        extractor.knowing(vocabulary, index),
        Inventory(
            described.labels,
            described.multi_label,
            vocabulary,
            index,
            described.scheme,
            described.column_values,
        ),
        SparseWeights(running_total(arrays["row_sizes"]), arrays["weight_labels"], arrays["weight_values"]),
        arrays["variances"],
        described.decision,
        described.record,
        arrays["names"],
        word_tags,
        arrays["seen_pairs"].reshape(-1, _bytes_a_row(described)),
    )


def _check_description(described: _Description, extractor: Extractor) -> None:
    labels, layout, record, plan = described.labels, described.layout, described.record, extractor.plan
    _require(bool(labels) and labels == sorted_labels(labels), "its labels are not sorted and distinct")
    _require(len(labels) > 1 or described.multi_label, "it has only one label")
    _require(
        len(described.decision.thresholds) == len(labels) * described.multi_label, "its thresholds are wrong"
    )
    _require(
        len(record.label_counts) == len(labels) and bool(record.objective_history), "its record is incomplete"
    )
    decision = described.decision
    _require(
        {len(decision.base_scores), len(decision.usual_familiarity)} <= {0, len(labels)}
        and not (described.multi_label and (decision.usual_familiarity or decision.flattening)),
        "its calibration does not fit its labels",
    )
    _require(
        decision.reference_mass is not None or not (decision.usual_familiarity or decision.most_predicates),
        "its calibration needs length scaling",
    )
    _require(list(record.predicates) == plan.entries, "its record does not fit its template")
    if record.indicator_columns:
        _require(
            all(type(label) is int and 0 <= label < record.indicator_columns for label in labels),
            "its labels are not columns",
        )
    _require(described.scheme in (None, scheme_of(labels)), "its labels do not fit its span scheme")
    _require(
        (layout.fields, layout.token_columns) == (plan.subjects("field"), plan.subjects("column")),
        "its columns do not fit its template",
    )
    if layout.task == "tag":
        is_plain = (
            not described.multi_label
            and described.decision.reference_mass is None
            and not described.decision.flattening
        )
        _require(is_plain and len(layout.texts) == 1, "it is not laid out as a tagger is")


def _check_arrays(arrays: Mapping[str, NDArray[Any]], described: _Description, n_rules: int) -> None:
    keys, words, values = arrays["keys"], arrays["words"], arrays["weight_values"]
    _require(0 < len(keys) < 2**31 and (keys[1:] > keys[:-1]).all(), "its keys are not sorted")
    _require(rule_numbers(keys).max() < n_rules, "a predicate belongs to no template")
    _require(len(arrays["row_sizes"]) == len(arrays["variances"]) == len(keys), "its arrays differ in length")
    _require(np.count_nonzero(arrays["names"] == 0) == len(keys), "its predicates' names are incomplete")
    _require(
        arrays["row_sizes"].sum(dtype=np.int64) == len(values) == len(arrays["weight_labels"]),
        "its weights are incomplete",
    )
    _require(arrays["weight_labels"].max(initial=0) < len(described.labels), "a weight belongs to no label")
    _require(np.isfinite(values).all(), "a weight is not a finite number")
    _require(
        (np.isfinite(arrays["variances"]) & (arrays["variances"] > 0)).all(), "a variance is not above 0"
    )
    _require(
        len(words) == len(arrays["word_counts"]) and (words[1:] > words[:-1]).all(), "its vocabulary is wrong"
    )
    sizes = {len(keys) * _bytes_a_row(described)} | (set() if described.decision.usual_familiarity else {0})
    _require(len(arrays["seen_pairs"]) in sizes, "its seen pairs are incomplete")
    listed = len(words) if described.record.settings.tag_dictionary else 0
    _require(len(arrays["word_tags"]) == listed * _bytes_a_row(described), "its tag dictionary is incomplete")


def _bytes_a_row(described: _Description) -> int:
    return (len(described.labels) + 7) // 8


def _require(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise TextmaxentError(fault)
