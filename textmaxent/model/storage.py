"""Saves and loads models, by converting them to and from named arrays.

`container.py` puts the arrays into a file, and `migration.py` brings an older file's up to date. A model file
is untrusted and kernels check no bounds, so everything that is loaded is checked here first.
docs/model-files.md lists the arrays.
"""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, StrictBool, StrictFloat, StrictInt, StrictStr, ValidationError

from textmaxent.base import hub
from textmaxent.base.arrays import running_total
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Schema
from textmaxent.base.keys import Index
from textmaxent.encoders.source import EncoderRecord, EncoderSource
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.chaining import MAX_CHAIN_LENGTH, ChainedTagger, chained_taggers
from textmaxent.model.container import damaged, read_arrays, write_arrays
from textmaxent.model.decision import Decision
from textmaxent.model.labels import sorted_labels
from textmaxent.model.migration import json_array
from textmaxent.model.model import HELPER_INPUTS, Model
from textmaxent.model.record import TrainingRecord
from textmaxent.model.weights import NO_ROWS, SparseWeights
from textmaxent.sequence.joint import parts_of
from textmaxent.sequence.spans import Scheme, scheme_of
from textmaxent.templates.template import Conventions, Template

_ARRAY_TYPES = {
    "description": np.uint8,
    "keys": np.uint64,
    "names": np.uint8,
    "variances": np.float32,
    "row_sizes": np.uint16,
    "weight_labels": np.uint16,
    "weight_values": np.float32,
    "word_tags": np.uint8,
    "count_rows": np.uint8,
    "count_values": np.uint8,
    "large_counts": np.float32,
}
CHAINED = "tagger "
"""The arrays of a model that fills a column are named "tagger 0/keys", "tagger 1/keys" and so on."""
# A look-up reads one whole bucket of the index. Real keys are hashes, so each bucket holds only a few.
_MAX_BUCKET_SIZE = 64
_MAX_BYTE = 255
_MAX_COUNT = 1e15


class _Description(BaseModel):
    """Everything in a model that is not an array. The file holds it as JSON."""

    model_config = ConfigDict(extra="forbid")

    template: dict[str, Any]
    conventions: Conventions = Conventions()
    encoder: EncoderRecord | None = None
    layout: Schema
    labels: tuple[StrictStr | StrictBool | StrictInt | StrictFloat, ...]
    multi_label: bool
    scheme: Scheme | None
    decision: Decision
    record: TrainingRecord


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model to a file, replacing any old one only when the new one is complete."""
    write_arrays(path, to_arrays(model))


def load_model(path: str | os.PathLike[str], encoder: str | os.PathLike[str] | None = None) -> Model:
    """Load a model, and open and verify any encoder. `encoder` overrides the location in its record."""
    return load_models([path], [] if encoder is None else [encoder])[0]


def load_models(
    paths: Sequence[str | os.PathLike[str]], encoders: Sequence[str | os.PathLike[str]]
) -> list[Model]:
    """Load several models, and open their encoders.

    `encoders` has a location for each model that has an encoder, in order. Or it has a single one, which
    serves all the models that were trained with an encoder on disk.
    """
    models = list(map(read_model, paths))
    sources = {at: model.extractor.encoder for at, model in enumerate(models) if model.extractor.encoder}
    if len(encoders) > len(sources):
        fault = (
            f"Only {len(sources)} of the models had an encoder"
            if sources
            else "The model was trained with no encoder"
        )
        raise TextmaxentError(f"{fault}, so one that is given has no effect. Leave it out.")
    places = dict(zip(sources, encoders, strict=False))
    on_disk = [at for at, source in sources.items() if source.record.origin == "path"]
    if len(encoders) == 1 and on_disk:
        places = dict.fromkeys(on_disk, encoders[0])
    for at, source in sources.items():
        models[at] = _with_encoder(models[at], source.at(places[at]) if at in places else source)
    return models


def _with_encoder(model: Model, source: EncoderSource) -> Model:
    source.open()
    old = model.extractor
    extractor = FeatureExtractor(old.template.with_encoder(source.name), old.schema, source)
    return replace(model, extractor=extractor.with_fitted(states=old.states, vocabulary=old.vocabulary))


def read_model(path: str | os.PathLike[str]) -> Model:
    """Read a model from a file or from `hf:OWNER/NAME`, without opening its encoder."""
    name = Path(path).as_posix()
    arrays = read_arrays(hub.model_file(name) if name.startswith(hub.HUB_PREFIX) else path)
    try:
        return from_arrays(arrays)
    except ValidationError as error:
        raise damaged(path, f"{'.'.join(map(str, error.errors()[0]['loc']))[:80]} is wrong") from None
    except TextmaxentError as error:
        raise damaged(path, str(error).rstrip(".")) from None
    except (ValueError, RecursionError):
        raise damaged(path, "its description cannot be read") from None


def with_taggers(template: Template) -> Template:
    """Return the template with the models that its `columns` names opened.

    This reads the paths in the template, so it is only for a user's template and never a model file's.
    """
    taggers = {}
    for name, given in template.columns.items():
        try:
            taggers[name] = ChainedTagger(read_model(given), given) if isinstance(given, str) else given
        except TextmaxentError as error:
            raise template.fault(("columns", name), str(error)) from None
    return template.with_columns(taggers)


def save_taggers(template: Template, folder: Path) -> dict[str, Any]:
    """Save the template's opened taggers in a folder, and return its content with their file names."""
    names = {}
    for name, given in template.columns.items():
        if isinstance(given, ChainedTagger):
            names[name] = f"tagger-{given.checksum[:12]}.tmx"
            save_model(given.model, folder / names[name])
    return template.with_columns(template.columns | names).content()


def to_arrays(model: Model) -> dict[str, NDArray[Any]]:
    """Return a model, with its states and the taggers inside it, as one-dimensional arrays."""
    encoder = None if model.extractor.encoder is None else model.extractor.encoder.record
    template, taggers = model.extractor.template, chained_taggers(model.plan)
    prefixes = _tagger_prefixes(template)
    description = _Description(
        template=template.with_encoder(encoder.name if encoder else None).with_columns(prefixes).content(),
        encoder=encoder,
        conventions=template.conventions,
        layout=model.schema,
        labels=model.labels,
        multi_label=model.multi_label,
        scheme=model.scheme,
        decision=model.decision,
        record=model.record,
    )
    arrays: dict[str, NDArray[Any]] = {
        "description": json_array(description.model_dump()),
        "keys": model.extractor.vocabulary.keys,
        "names": model.public_names(),
        "variances": model.variances,
        "row_sizes": np.diff(model.weights.indptr),
        "weight_labels": model.weights.labels,
        "weight_values": model.weights.values,
        "word_tags": model.word_tags.ravel(),
        **_pack_counts(model.pair_counts, len(model.labels)),
    }
    states = {
        f"{name}/{part}": array
        for name, state in model.extractor.states.items()
        for part, array in state.to_arrays().items()
    }
    models = {prefixes[name]: tagger.model for name, tagger in taggers.items()}
    models |= {f"{name}/": helper for name, helper in model.helpers.items()}
    inner = {prefix + part: array for prefix, one in models.items() for part, array in to_arrays(one).items()}
    return (
        {name: array.astype(_ARRAY_TYPES[name], copy=False) for name, array in arrays.items()}
        | states
        | inner
    )


def _pack_counts(counts: SparseWeights, n_labels: int) -> dict[str, NDArray[Any]]:
    """Store the counts by label compactly. Most fit a byte, and a 0 stands for the next of `large_counts`."""
    is_small = counts.values <= _MAX_BYTE
    rows = np.concatenate([np.diff(counts.indptr), counts.labels]).astype(_label_type(n_labels))
    return {
        "count_rows": rows.view(np.uint8),
        "count_values": np.where(is_small, counts.values, 0),
        "large_counts": counts.values[~is_small],
    }


def _label_type(n_labels: int) -> np.dtype[Any]:
    return np.dtype("u1" if n_labels <= _MAX_BYTE else "<u2")


def _tagger_prefixes(template: Template) -> dict[str, str]:
    return {name: f"{CHAINED}{number}/" for number, name in enumerate(template.columns)}


def _read_taggers(
    template: Template, arrays: Mapping[str, NDArray[Any]], depth: int
) -> dict[str, ChainedTagger]:
    _require(template.columns == _tagger_prefixes(template), "it names a model that it does not hold")
    _require(depth < MAX_CHAIN_LENGTH or not template.columns, "its models are nested too deeply")
    taggers = {}
    for name, prefix in _tagger_prefixes(template).items():
        try:
            taggers[name] = ChainedTagger(from_arrays(_arrays_under(prefix, arrays), depth + 1), "it")
        except TextmaxentError as error:
            raise TextmaxentError(f"in its model for column({name:.60}), {error}") from None
    return taggers


def _arrays_under(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}


def _read_helpers(schema: Schema, arrays: Mapping[str, NDArray[Any]]) -> dict[str, Model]:
    """A helper is read at the greatest depth, so it can hold no further tagger."""
    helpers = {}
    for name, (task, columns) in HELPER_INPUTS.items():
        if own := _arrays_under(f"{name}/", arrays):
            _require(
                not any(key.partition("/")[0] in HELPER_INPUTS for key in own), "it is nested too deeply"
            )
            helpers[name] = helper = from_arrays(own, MAX_CHAIN_LENGTH)
            fits = (schema.task, helper.schema.task, helper.schema.texts) == ("tag", task, columns[:1])
            _require(fits and {*helper.schema.inputs} <= {*columns}, f"its {name} reads other columns")
    expected = {*schema.tag_columns, schema.lemma_column} if "lemmatiser" in helpers else set()
    _require(
        {*schema.outputs} == expected and bool(expected) == bool(schema.lemma_column), "its lemmas do not fit"
    )
    return helpers


def from_arrays(arrays: Mapping[str, NDArray[Any]], depth: int = 1) -> Model:
    """Check the arrays and build the model. `depth` is 1, or more for a tagger inside another model."""
    _require(
        {name for name in arrays if "/" not in name} == set(_ARRAY_TYPES), "it has the wrong set of arrays"
    )
    for name, array in arrays.items():
        _require(
            array.dtype == _ARRAY_TYPES.get(name, array.dtype) and array.ndim == 1,
            f"the array {name:.60} has the wrong type",
        )
    description = _Description.model_validate(json.loads(arrays["description"].tobytes()))
    template = Template.checked(description.template, {(): "the model's template"})
    _require(
        template.encoder == (description.encoder and description.encoder.name), "its encoder has no record"
    )
    source = None if description.encoder is None else EncoderSource(description.encoder)
    template = template.with_columns(_read_taggers(template, arrays, depth))
    template = template.with_conventions(description.conventions)
    extractor = FeatureExtractor(template, description.layout, source)
    _check_description(description, extractor)
    extractor = extractor.with_fitted(states=_read_states(extractor, arrays))
    _check_arrays(arrays, description, extractor)
    vocabulary = Index.of(arrays["keys"])
    _require(np.diff(vocabulary.directory).max() <= _MAX_BUCKET_SIZE, "its keys are not hashes")
    return Model(
        extractor.with_fitted(vocabulary=vocabulary),
        description.labels,
        description.multi_label,
        description.scheme,
        SparseWeights(running_total(arrays["row_sizes"]), arrays["weight_labels"], arrays["weight_values"]),
        arrays["variances"],
        description.decision,
        description.record,
        arrays["names"],
        arrays["word_tags"].reshape(-1, _bytes_per_word(description)),
        _unpack_counts(arrays, description),
        np.zeros(len(vocabulary.keys), np.bool_),
        _read_helpers(extractor.schema, arrays),
    )


def _unpack_counts(arrays: Mapping[str, NDArray[Any]], description: _Description) -> SparseWeights:
    """Check and reverse what `_pack_counts` did."""
    n_keys, small, large = len(arrays["keys"]), arrays["count_values"], arrays["large_counts"]
    if not (len(small) or description.decision.usual_familiarity):
        return NO_ROWS
    _require(
        description.layout.task == "classify" and not description.multi_label, "it should have no counts"
    )
    kind, fault = _label_type(len(description.labels)), "its counts are incomplete"
    _require(len(arrays["count_rows"]) == (n_keys + len(small)) * kind.itemsize, fault)
    sizes, labels = np.split(arrays["count_rows"].view(kind), [n_keys])
    indptr, values, places = running_total(sizes), small.astype(np.float32), np.flatnonzero(small == 0)
    _require(0 < indptr[-1] == len(small) and len(places) == len(large), fault)
    _require(labels.max() < len(description.labels), "a count belongs to no label")
    _require(((large > _MAX_BYTE) & (large <= _MAX_COUNT)).all(), "a count is out of range")
    values[places] = large
    return SparseWeights(indptr, labels.astype(np.uint16), values)


def _read_states(extractor: FeatureExtractor, arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    states = {}
    for name, (kind, _) in extractor.state_types.items():
        own = {
            key.rpartition("/")[2]: array for key, array in arrays.items() if key.rpartition("/")[0] == name
        }
        try:
            states[name] = kind.from_arrays(own)
        except (KeyError, ValueError):
            raise TextmaxentError(f"what it learnt of {name:.60} is wrong") from None
    return states


def _check_description(description: _Description, extractor: FeatureExtractor) -> None:
    """Check that the parts of the description agree with each other and with the template."""
    labels, schema, record, plan = description.labels, description.layout, description.record, extractor.plan
    _require(bool(labels) and labels == sorted_labels(labels), "its labels are not sorted and distinct")
    _require(len(labels) > 1 or description.multi_label, "it has only one label")
    n_thresholds = len(description.decision.thresholds)
    _require(
        n_thresholds == len(labels) or not (n_thresholds or description.multi_label),
        "its thresholds are wrong",
    )
    _require(
        len(record.label_counts) == len(labels) and bool(record.objective_history), "its record is incomplete"
    )
    decision = description.decision
    _require(
        {len(decision.base_scores), len(decision.usual_familiarity)} <= {0, len(labels)}
        and not (description.multi_label and (decision.usual_familiarity or decision.flattening)),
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
    _require(description.scheme in (None, scheme_of(labels)), "its labels do not fit its span scheme")
    _require(
        (schema.fields, schema.token_columns) == (plan.subjects("field"), plan.subjects("column")),
        "its columns do not fit its template",
    )
    if schema.task == "tag":
        is_plain = (
            not description.multi_label
            and description.decision.reference_mass is None
            and not description.decision.flattening
        )
        _require(is_plain and len(schema.texts) == 1, "it is not laid out as a tagger is")
    if parts := schema.label_parts:
        sizes = {len(parts_of(str(label))) for label in labels}
        _require(schema.task == "tag" and sizes == {len(parts)}, "its labels do not fit its columns")


def _check_arrays(
    arrays: Mapping[str, NDArray[Any]], description: _Description, extractor: FeatureExtractor
) -> None:
    """Check that the arrays' lengths and indices agree, so that no kernel reads out of bounds."""
    keys, values = arrays["keys"], arrays["weight_values"]
    _require(0 < len(keys) < 2**31 and (keys[1:] > keys[:-1]).all(), "its keys are not sorted")
    _require(extractor.plan.rule_numbers(keys).min() >= 0, "a predicate belongs to no template")
    _require(len(arrays["row_sizes"]) == len(arrays["variances"]) == len(keys), "its arrays differ in length")
    _require(np.count_nonzero(arrays["names"] == 0) == len(keys), "its predicates' names are incomplete")
    _require(
        arrays["row_sizes"].sum(dtype=np.int64) == len(values) == len(arrays["weight_labels"]),
        "its weights are incomplete",
    )
    _require(arrays["weight_labels"].max(initial=0) < len(description.labels), "a weight belongs to no label")
    _require(np.isfinite(values).all(), "a weight is not a finite number")
    _require(
        (np.isfinite(arrays["variances"]) & (arrays["variances"] > 0)).all(), "a variance is not above 0"
    )
    listed = len(extractor.word_counts.keys) if description.record.settings.tag_dictionary else 0
    _require(
        len(arrays["word_tags"]) == listed * _bytes_per_word(description), "its tag dictionary is incomplete"
    )


def _bytes_per_word(description: _Description) -> int:
    """Return the size of a word's row in the tag dictionary, which has one bit for each label."""
    return (len(description.labels) + 7) // 8


def _require(condition: bool | np.bool_, problem: str) -> None:
    if not condition:
        raise TextmaxentError(problem)
