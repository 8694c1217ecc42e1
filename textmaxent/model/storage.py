"""Model ↔ named arrays. Kernels check no bounds, so whatever is loaded is checked here first."""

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
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Layout
from textmaxent.base.keys import Index, running_total
from textmaxent.encoders.source import EncoderRecord, EncoderSource
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.chaining import LONGEST_CHAIN, ChainedTagger, chained
from textmaxent.model.container import damaged, read_arrays, write_arrays
from textmaxent.model.decision import Decision
from textmaxent.model.labels import sorted_labels
from textmaxent.model.model import Model
from textmaxent.model.record import TrainingRecord
from textmaxent.model.weights import NO_ROWS, SparseWeights
from textmaxent.sequence.joint import parts_of
from textmaxent.sequence.spans import Scheme, scheme_of
from textmaxent.templates.schema import Template

_ARRAYS = {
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
"""With a number and a slash, this opens the name of each array of a model that fills a column."""
_FORMAT_1_NAMES = {"words": "words/keys", "word_counts": "words/counts"}
# A look-up reads through one bucket. Real keys are spread evenly, a few to a bucket.
_FULLEST_BUCKET = 64
_LARGEST_BYTE = 255
_MOST_EVENTS = 1e15


class _Description(BaseModel):
    model_config = ConfigDict(extra="forbid")

    template: dict[str, Any]
    format_1: StrictBool = True
    """Such a model goes on reading text and making keys as it was trained to, also once it is saved again."""
    encoder: EncoderRecord | None = None
    layout: Layout
    labels: tuple[StrictStr | StrictBool | StrictInt | StrictFloat, ...]
    multi_label: bool
    scheme: Scheme | None
    decision: Decision
    record: TrainingRecord


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    write_arrays(path, to_arrays(model))


def load_model(path: str | os.PathLike[str], encoder: str | os.PathLike[str] | None = None) -> Model:
    """With its encoder found and checked. `encoder` says where that is, in place of the model's record."""
    return load_models([path], [] if encoder is None else [encoder])[0]


def load_models(
    paths: Sequence[str | os.PathLike[str]], encoders: Sequence[str | os.PathLike[str]]
) -> list[Model]:
    """`encoders` has one for each model that has an encoder, or else one for all whose own is on disk."""
    models = list(map(read_model, paths))
    sources = {at: model.extractor.source for at, model in enumerate(models) if model.extractor.source}
    if len(encoders) > len(sources):
        fault = "Only one model has an encoder" if sources else "The model was trained with no encoder"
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
    extractor = FeatureExtractor(old.template.with_encoder(source.name), old.layout, source)
    return replace(model, extractor=extractor.having(states=old.states, vocabulary=old.vocabulary))


def read_model(path: str | os.PathLike[str]) -> Model:
    """From a file or the hub. Its encoder is left alone."""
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
    """With the models that its `columns` names opened. Only for a user's template, never a model file's."""
    taggers = {}
    for name, given in template.columns.items():
        try:
            taggers[name] = ChainedTagger(read_model(given), given) if isinstance(given, str) else given
        except TextmaxentError as error:
            raise template.fault(("columns", name), str(error)) from None
    return template.with_columns(taggers)


def save_taggers(template: Template, folder: Path) -> dict[str, Any]:
    """Its content as plain data. A tagger that has no file gets one in the folder, named by its checksum."""
    names = {}
    for name, given in template.columns.items():
        if isinstance(given, ChainedTagger):
            names[name] = f"tagger-{given.checksum[:12]}.tmx"
            save_model(given.model, folder / names[name])
    return template.with_columns(template.columns | names).content()


def to_arrays(model: Model) -> dict[str, NDArray[Any]]:
    encoder = None if model.extractor.source is None else model.extractor.source.record
    template, taggers = model.extractor.template, chained(model.plan)
    prefixes = _prefixes(template)
    description = _Description(
        template=template.with_encoder(encoder.name if encoder else None).with_columns(prefixes).content(),
        encoder=encoder,
        format_1=template.is_format_1,
        layout=model.layout,
        labels=model.labels,
        multi_label=model.multi_label,
        scheme=model.scheme,
        decision=model.decision,
        record=model.record,
    )
    arrays: dict[str, NDArray[Any]] = {
        "description": np.frombuffer(json.dumps(description.model_dump()).encode(), np.uint8),
        "keys": model.extractor.vocabulary.keys,
        "names": model.public_names(),
        "variances": model.variances,
        "row_sizes": np.diff(model.weights.indptr),
        "weight_labels": model.weights.labels,
        "weight_values": model.weights.values,
        "word_tags": model.word_tags.ravel(),
        **_count_arrays(model.pair_counts, len(model.labels)),
    }
    states = {
        f"{name}/{part}": array
        for name, state in model.extractor.states.items()
        for part, array in state.to_arrays().items()
    }
    inner = {
        prefixes[name] + part: array
        for name, tagger in taggers.items()
        for part, array in to_arrays(tagger.model).items()
    }
    return {name: array.astype(_ARRAYS[name], copy=False) for name, array in arrays.items()} | states | inner


def _count_arrays(counts: SparseWeights, n_labels: int) -> dict[str, NDArray[Any]]:
    """Most counts fit a byte. A 0 stands for the next of the others."""
    is_small = counts.values <= _LARGEST_BYTE
    rows = np.concatenate([np.diff(counts.indptr), counts.labels]).astype(_label_type(n_labels))
    return {
        "count_rows": rows.view(np.uint8),
        "count_values": np.where(is_small, counts.values, 0),
        "large_counts": counts.values[~is_small],
    }


def _label_type(n_labels: int) -> np.dtype[Any]:
    return np.dtype("u1" if n_labels <= _LARGEST_BYTE else "<u2")


def _prefixes(template: Template) -> dict[str, str]:
    return {name: f"{CHAINED}{number}/" for number, name in enumerate(template.columns)}


def _inner_taggers(
    template: Template, arrays: Mapping[str, NDArray[Any]], depth: int
) -> dict[str, ChainedTagger]:
    _require(template.columns == _prefixes(template), "it names a model that it does not hold")
    _require(depth < LONGEST_CHAIN or not template.columns, "its models are nested too deeply")
    taggers = {}
    for name, prefix in _prefixes(template).items():
        own = {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
        try:
            taggers[name] = ChainedTagger(from_arrays(own, depth + 1), "it")
        except TextmaxentError as error:
            raise TextmaxentError(f"in its model for column({name:.60}), {error}") from None
    return taggers


def from_arrays(arrays: Mapping[str, NDArray[Any]], depth: int = 1) -> Model:
    """`depth` is the model's place in a chain, from the outermost."""
    arrays = {_FORMAT_1_NAMES.get(name, name): array for name, array in arrays.items()}
    seen_pairs = arrays.pop("seen_pairs", np.empty(0, np.uint8))
    if "count_rows" not in arrays:
        arrays |= {name: np.empty(0, _ARRAYS[name]) for name in _count_arrays(NO_ROWS, 0)}
    _require({name for name in arrays if "/" not in name} == set(_ARRAYS), "it has the wrong set of arrays")
    for name, array in arrays.items():
        _require(
            array.dtype == _ARRAYS.get(name, array.dtype) and array.ndim == 1,
            f"the array {name:.60} has the wrong type",
        )
    described = _Description.model_validate(json.loads(arrays["description"].tobytes()))
    template = Template.checked(described.template, {(): "the model's template"})
    _require(template.encoder == (described.encoder and described.encoder.name), "its encoder has no record")
    source = None if described.encoder is None else EncoderSource(described.encoder)
    template = template.with_columns(_inner_taggers(template, arrays, depth))
    template = template.as_format_1() if described.format_1 else template
    extractor = FeatureExtractor(template, described.layout, source)
    _check_description(described, extractor)
    extractor = extractor.having(states=_states(extractor, arrays))
    _check_arrays(arrays, described, extractor)
    vocabulary = Index.of(arrays["keys"])
    _require(np.diff(vocabulary.directory).max() <= _FULLEST_BUCKET, "its keys are not hashes")
    return Model(
        extractor.having(vocabulary=vocabulary),
        described.labels,
        described.multi_label,
        described.scheme,
        SparseWeights(running_total(arrays["row_sizes"]), arrays["weight_labels"], arrays["weight_values"]),
        arrays["variances"],
        described.decision,
        described.record,
        arrays["names"],
        arrays["word_tags"].reshape(-1, _bytes_a_row(described)),
        _uncounted(seen_pairs, arrays, described) if seen_pairs.size else _pair_counts(arrays, described),
        np.zeros(len(vocabulary.keys), np.bool_),
    )


def _pair_counts(arrays: Mapping[str, NDArray[Any]], described: _Description) -> SparseWeights:
    n_keys, small, large = len(arrays["keys"]), arrays["count_values"], arrays["large_counts"]
    if not (len(small) or described.decision.usual_familiarity):
        return NO_ROWS
    _require(described.layout.task == "classify" and not described.multi_label, "it should have no counts")
    kind, fault = _label_type(len(described.labels)), "its counts are incomplete"
    _require(len(arrays["count_rows"]) == (n_keys + len(small)) * kind.itemsize, fault)
    sizes, labels = np.split(arrays["count_rows"].view(kind), [n_keys])
    indptr, values, places = running_total(sizes), small.astype(np.float32), np.flatnonzero(small == 0)
    _require(0 < indptr[-1] == len(small) and len(places) == len(large), fault)
    _require(labels.max() < len(described.labels), "a count belongs to no label")
    _require(not ((large <= _LARGEST_BYTE) | (large > _MOST_EVENTS)).any(), "a count is out of range")
    values[places] = large
    return SparseWeights(indptr, labels.astype(np.uint16), values)


def _uncounted(
    seen_pairs: NDArray[Any], arrays: Mapping[str, NDArray[Any]], described: _Description
) -> SparseWeights:
    """Some files have a bit for each predicate and label, in place of counts."""
    shape = (len(arrays["keys"]), _bytes_a_row(described))
    is_whole = seen_pairs.dtype == np.uint8 and seen_pairs.size == shape[0] * shape[1]
    _require(is_whole, "its seen pairs are incomplete")
    seen = SparseWeights.of(np.unpackbits(seen_pairs.reshape(shape), axis=1, count=len(described.labels)))
    return seen._replace(values=np.full_like(seen.values, np.nan))


def _states(extractor: FeatureExtractor, arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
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


def _check_description(described: _Description, extractor: FeatureExtractor) -> None:
    labels, layout, record, plan = described.labels, described.layout, described.record, extractor.plan
    _require(bool(labels) and labels == sorted_labels(labels), "its labels are not sorted and distinct")
    _require(len(labels) > 1 or described.multi_label, "it has only one label")
    n_thresholds = len(described.decision.thresholds)
    _require(
        n_thresholds == len(labels) or not (n_thresholds or described.multi_label), "its thresholds are wrong"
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
    if parts := layout.label_parts:
        sizes = {len(parts_of(str(label))) for label in labels}
        _require(layout.task == "tag" and sizes == {len(parts)}, "its labels do not fit its columns")


def _check_arrays(
    arrays: Mapping[str, NDArray[Any]], described: _Description, extractor: FeatureExtractor
) -> None:
    keys, values = arrays["keys"], arrays["weight_values"]
    _require(0 < len(keys) < 2**31 and (keys[1:] > keys[:-1]).all(), "its keys are not sorted")
    _require(extractor.plan.rule_numbers(keys).min() >= 0, "a predicate belongs to no template")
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
    listed = len(extractor.word_counts.keys) if described.record.settings.tag_dictionary else 0
    _require(len(arrays["word_tags"]) == listed * _bytes_a_row(described), "its tag dictionary is incomplete")


def _bytes_a_row(described: _Description) -> int:
    return (len(described.labels) + 7) // 8


def _require(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise TextmaxentError(fault)
