"""Directing a training run, for the commands and the estimators alike.

    job = open_job(data, spec, dev=..., test=...)      model = train_model(job)
    job = open_update(model, data, dev=..., ...)       model = update_model(model, job)

Opening a job finds the files and the columns. Its examples are read on the first use of `job.splits`.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

from textmaxent.base.errors import TextmaxentError, flag, listing, warn
from textmaxent.base.examples import Examples
from textmaxent.data.inputs import (
    Input,
    open_examples,
    open_for_schema,
    open_input,
    read_unlabelled,
    split_batches,
)
from textmaxent.data.labels.coding import Coding
from textmaxent.data.reading import ExampleReader
from textmaxent.data.source import ReadOptions
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.labels import sorted_labels
from textmaxent.model.model import Model
from textmaxent.templates.loading import TemplateSource
from textmaxent.templates.template import Training
from textmaxent.training.data_checks import check_scorable, warn_of_data_faults, warn_of_misused_attributes
from textmaxent.training.few_labels.descriptions import load_descriptions
from textmaxent.training.few_labels.extras import Extras
from textmaxent.training.fit import Checkpoints, Observer
from textmaxent.training.precision import warn_of_precision
from textmaxent.training.preparing import ModelSpec, open_training_data
from textmaxent.training.settings import complete_settings
from textmaxent.training.train import train, train_on
from textmaxent.training.treebank import SPACY, segmenter_template, with_helpers

if TYPE_CHECKING:
    from textmaxent.training.training_data import TrainingData


@dataclass(frozen=True)
class Scale:
    """How to train on a large corpus, or for a long time. By default all is done in memory, at one go."""

    memory_limit: int | str | None = None
    """For each process: a number of bytes, or a size such as "2GB"."""
    connect: Callable[[], Any] | None = None
    """Returns a Dask client. It is called only once the settings and the first examples have been checked."""
    checkpoint: str | os.PathLike[str] | None = None
    resume: bool = False
    checkpoint_seconds: float | None = None

    @property
    def streams(self) -> bool:
        return self.memory_limit is not None or self.connect is not None


@dataclass(frozen=True)
class Splits:
    """A job's examples. A streamed job has only the first batch of `train` here, and no `dev`."""

    train: Examples
    dev: Examples | None
    test: Examples | None
    replay: Examples | None
    readers: Mapping[str, ExampleReader]
    """The readers of the last three, by name, where they were given."""


@dataclass(frozen=True, eq=False)
class Job:
    extractor: FeatureExtractor
    settings: Training
    given: Input
    """The training data as the user gave it."""
    reader: ExampleReader
    others: Mapping[str, Input]
    """The open dev, test and replay data, by those names, where they were given."""
    known_labels: tuple[Any, ...] = ()
    """For an update, the labels that the model already has."""
    more: Sequence[Input] = ()
    """The open training data that follows the first."""
    extras: Extras = field(default_factory=Extras)
    segmentation: TemplateSource | None = None

    @cached_property
    def readers(self) -> list[ExampleReader]:
        """A reader for each DATA that `batches` has reached."""
        return [self.reader]

    @property
    def coding(self) -> Coding:
        return self.readers[-1].coding

    @cached_property
    def batches(self) -> Iterator[Examples]:
        """The training examples that are not in `splits` yet."""
        if not self.reader.labels:  # There are only descriptions of the labels.
            yield Examples({name: [] for name in self.extractor.schema.inputs}, [])
            return
        coding, task = self.reader.coding, self.extractor.schema.task
        for given in (None, *self.more):
            if given is not None:  # Its labels take the form of those before it.
                coding = replace(self.coding, labels=coding.labels, multi_label=coding.multi_label)
                self.readers.append(open_examples(given, self.extractor, coding))
            for examples in self.readers[-1].examples():
                coding = coding.with_labels_of(examples, task) if self.more else coding
                yield examples

    @cached_property
    def splits(self) -> Splits:
        """Read the data, and warn of its faults."""
        is_streamed = self.reader.source.streamed
        examples = next(self.batches, Examples({})) if is_streamed else Examples.join(self.batches)
        # Whether another split's labels are ids or names can be told only from the training labels.
        coding = self.reader.coding
        if not self.known_labels:
            coding = self.coding.with_labels_of(examples, self.extractor.schema.task)
        if self.extras.descriptions and self.extractor.schema.task == "classify":
            coding = replace(
                coding, labels=sorted_labels(self.extras.descriptions.spelled_as(coding.labels).texts)
            )
        readers = {name: open_examples(given, self.extractor, coding) for name, given in self.others.items()}
        names = [name for name in readers if not (is_streamed and name == "dev")]
        dev, test, replay = (readers[n].read_all() if n in names else None for n in ("dev", "test", "replay"))
        if not is_streamed:
            warn_of_data_faults(self.extractor, examples, {"dev": dev, "test": test}, self.known_labels)
        if not self.known_labels:
            warn_of_misused_attributes(self.extractor, examples)
        # With `min_precision`, dev data may have other labels on purpose, for the model to reject.
        if dev is not None and not self.known_labels and self.settings.min_precision is None:
            check_scorable(coding.labels, dev)
        return Splits(examples, dev, test, replay, readers)


def open_job(
    data: Input | None,
    spec: ModelSpec,
    *,
    dev: Input | None = None,
    test: Input | None = None,
    labels: Any = None,
    unlabelled: Input | None = None,
    streaming: bool = False,
) -> Job:
    """Open the data for a new model. With `streaming`, it is read in batches that are not kept.

    `labels` is what `load_descriptions` reads, or False to keep the labels' names from being used.
    """
    descriptions = None if labels is None or labels is False else load_descriptions(labels)
    if data is None and descriptions is None:
        raise TextmaxentError(f"There is nothing to learn from. Give labelled data, or {flag('labels')}.")
    if streaming and (descriptions or unlabelled):
        raise TextmaxentError(
            f"{flag('labels')} and {flag('unlabelled')} need the data in memory, so it cannot be streamed "
            "or forecast."
        )
    pools = split_batches(unlabelled) if unlabelled else []
    if data is None:  # The pool shows which columns new data will have.
        data, rest = open_input(pools[0]) if pools else Input([], ReadOptions(task="classify")), []
        pools[:1] = [data] if pools else []
        extractor, reader = open_training_data(data, spec, labelled=False)
    else:
        data, *rest = (one.with_options(streaming=streaming) for one in split_batches(data))
        extractor, reader = open_training_data(data, spec)
    settings = extractor.template.training.overridden(spec.overrides)
    segmenter_template(spec.segmentation, extractor)  # A fault in it should show before training.
    if streaming and (extractor.schema.lemma_column or spec.segmentation not in (None, SPACY)):
        raise TextmaxentError("Lemmas and segmentation are learnt in memory, so the data cannot be streamed.")
    more = [open_for_schema(one, extractor.schema, labelled=True) for one in rest]
    pool = Examples(Examples.join(read_unlabelled(one, extractor) for one in pools).inputs) if pools else None
    others = _open_others(data, extractor, dev=dev, test=test)
    extras = Extras(descriptions, pool, uses_names=labels is not False)
    return Job(
        extractor, settings, data, reader, others, more=more, extras=extras, segmentation=spec.segmentation
    )


def train_model(job: Job, scale: Scale | None = None, observe: Observer | None = None) -> Model:
    """Train a new model. If `scale` streams, the job must have been opened with `streaming`."""
    scale = scale or Scale()
    settings = complete_settings(job.settings, job.extractor.plan, has_dev="dev" in job.others)
    checkpoints = _open_checkpoints(job.extractor, settings, scale)
    if scale.streams:
        data = _extract_stream(job, settings, scale, observe)
        model = train_on(data, settings, observe=observe, checkpoints=checkpoints)
    else:
        examples, dev = job.splits.train, job.splits.dev
        model = train(
            job.extractor,
            examples,
            settings,
            dev,
            extras=job.extras,
            observe=observe,
            checkpoints=checkpoints,
        )
        if model.schema.task == "tag":
            model = with_helpers(model, examples, job.segmentation, observe)
    warn_of_precision(model)
    return job.coding.record_in(model)


def open_update(model: Model, data: Input, overrides: Mapping[str, Any], **others: Input | None) -> Job:
    """Open more data for a trained model. `others` are named dev, test and replay."""
    extractor, settings = model.extractor, model.record.settings.overridden(overrides)
    model.schema.require_tags("An update")
    if model.helpers:
        warn(
            f"An update changes only the tags. To change the model's {listing(model.helpers)}, train it "
            "again."
        )
    data, *rest = split_batches(data)
    reader = open_examples(data, extractor, Coding.of(model))
    more = [open_for_schema(one, extractor.schema, labelled=True) for one in rest]
    return Job(extractor, settings, data, reader, _open_others(data, extractor, **others), model.labels, more)


def update_model(
    model: Model, job: Job, stiffness: float | None = None, observe: Observer | None = None
) -> Model:
    """Return the model after it has also learnt the job's examples."""
    from textmaxent.training.updating.update import update

    splits = job.splits
    updated = update(
        model,
        splits.train,
        replay=splits.replay,
        dev=splits.dev,
        stiffness=stiffness,
        settings=job.settings,
        observe=observe,
    )
    warn_of_precision(updated)
    return job.coding.record_in(replace(updated, helpers=model.helpers))


def _open_others(data: Input, extractor: FeatureExtractor, **others: Input | None) -> dict[str, Input]:
    schema, opened = extractor.schema, {}
    for name, given in others.items():
        if given is not None:
            given = open_for_schema(
                given.with_options(streaming=data.options.streaming), schema, labelled=True
            )
            # A label column that the user chose also holds for other data with the same columns.
            label = given.options.chosen.label or (given.source.columns == schema.header and schema.label)
            opened[name] = given.with_columns(label=label) if data.options.chosen.label and label else given
    return opened


def _open_checkpoints(extractor: FeatureExtractor, settings: Training, scale: Scale) -> Checkpoints | None:
    if scale.checkpoint is None and not scale.resume:
        return None
    from textmaxent.training.streaming.checkpoints import CheckpointFolder

    return CheckpointFolder(
        scale.checkpoint, extractor, settings, resume=scale.resume, seconds=scale.checkpoint_seconds
    )


def _extract_stream(job: Job, settings: Training, scale: Scale, observe: Observer | None) -> "TrainingData":
    from textmaxent.training.streaming.budget import parse_size
    from textmaxent.training.streaming.reference import DatasetReference
    from textmaxent.training.streaming.stream import Stream

    limit = None if scale.memory_limit is None else parse_size(scale.memory_limit)
    stream = Stream(job.extractor, settings, limit)
    first = stream.read(lambda: job.splits.train)
    stream.read(lambda: job.splits.test or Examples({}))
    dev = job.splits.readers["dev"].examples() if "dev" in job.others else None
    client = scale.connect() if scale.connect else None
    if observe:
        observe("extracting features", None)
    reference = None if job.more else DatasetReference.of(job.given)
    return stream.extract_features(chain([first], job.batches), reference, dev, client)
