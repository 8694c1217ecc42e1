from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from textmaxent.base.errors import TextmaxentError
from textmaxent.cli.cluster import ClusterOptions
from textmaxent.cli.options import (
    AsJson,
    Data,
    DataOptions,
    Dev,
    EncoderName,
    Language,
    TemplateName,
    TrainingOptions,
    WeightColumn,
)
from textmaxent.cli.process import import_spacy_for
from textmaxent.cli.saving import train_and_save
from textmaxent.cli.scale import ScaleOptions, print_forecast
from textmaxent.cli.scoreboard import print_training
from textmaxent.cli.scoring import ScoringOptions
from textmaxent.cli.terminal import print_json


def train(
    data: Data,
    training: TrainingOptions,
    reading: DataOptions,
    scoring: ScoringOptions,
    scale: ScaleOptions,
    cluster: ClusterOptions,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="MODEL", help="The model file to write.", readable=False),
    ] = None,
    template: TemplateName = None,
    dev: Dev = None,
    encoder: EncoderName = None,
    language: Language = None,
    weight_column: WeightColumn = None,
    as_json: AsJson = False,
) -> None:
    """Train a classifier or a tagger, and save it."""
    from textmaxent.analysis.data_checks import warn_of_data_faults
    from textmaxent.analysis.summary import setup_summary, training_summary
    from textmaxent.data.reading import ExampleReader
    from textmaxent.data.source import ColumnChoice
    from textmaxent.model.coding import Coding
    from textmaxent.model.model import Model
    from textmaxent.training.fit import Observer
    from textmaxent.training.preparing import DatasetReference, open_for, prepare
    from textmaxent.training.settings import complete
    from textmaxent.training.train import train as train_model
    from textmaxent.training.training_set import TrainingData

    test = scoring.test
    if output is None and not scoring.refitting and not scale.dry_run:
        raise TextmaxentError(
            "Say where to save the model, with -o MODEL; or only score it, with --folds K or "
            "--learning-curve."
        )
    scoring.check(dry_run=scale.dry_run)
    cluster.check(must_start=not scale.dry_run)
    scale.check(cluster, scoring.refitting)
    limit = scale.limit()
    streams = limit is not None or cluster.is_used
    options = replace(reading.reading("train"), streaming=streams or scale.dry_run)
    columns = reading.choice(weight_column)
    prepared = prepare(data, options, columns, template, language, training.overrides(), encoder=encoder)
    extractor, coding = prepared.extractor, Coding.of_training(prepared.reader)
    import_spacy_for(extractor.plan)

    def open_beside(other: str | None, split: str) -> ExampleReader | None:
        if other is None:
            return None
        beside = replace(reading.beside(data, other).reading(split), streaming=options.streaming)
        return coding.applied_to(open_for(extractor, other, beside, ColumnChoice(), chosen=columns.label))

    dev_reader, test_reader = open_beside(dev, "dev"), open_beside(test, "test")
    summary = setup_summary(extractor.template.name, prepared.reader.origin, prepared.reader.unread_texts)
    if dev_reader is not None:
        summary["dev_split"] = dev_reader.origin["split"]
    if scale.dry_run:
        print_forecast(summary, prepared, limit, cluster, has_dev=dev is not None, as_json=as_json)
        return
    settings = complete(prepared.settings, extractor.plan, has_dev=dev is not None)
    if streams:
        from textmaxent.distributed.streaming import Stream

        stream = Stream(extractor, settings, limit)
    checkpoints = scale.checkpoints(extractor, settings)
    test_examples, dev_examples = None, None
    if test_reader is not None:
        test_examples = stream.read(test_reader.read_all) if streams else test_reader.read_all()
    if not streams:
        examples = prepared.reader.read_all()
        dev_examples = None if dev_reader is None else dev_reader.read_all()
        warn_of_data_faults(extractor, examples, {"dev": dev_examples, "test": test_examples})

    def extracted(client: Any, observe: Observer) -> TrainingData:
        observe("extracting features", None)
        reference, dev_batches = (
            DatasetReference.of(data, options, columns),
            None if dev_reader is None else dev_reader.examples(),
        )
        return stream.extract_features(prepared.reader.examples(), reference, dev_batches, client)

    def fit(client: Any, observe: Observer) -> Model:
        given = extracted(client, observe) if streams else examples
        model = train_model(
            extractor, given, settings, dev_examples, observe=observe, checkpoints=checkpoints
        )
        # A stream may have brought more names for its ids.
        return replace(coding, class_names=prepared.reader.class_names).recorded_in(model)

    def train_and_test() -> None:
        model = train_and_save(fit, output, cluster.client(extractor.plan))
        summary.update(training_summary(model))
        if test_reader is not None and test_examples is not None:
            name = output.name if output else "The model"
            summary["test"] = scoring.evaluate(model, name, test_reader, test_examples)

    show = print_json if as_json else partial(print_training, test_name=test)
    with extractor.remembering() if scoring.refitting else nullcontext():
        try:
            if scoring.folds is not None:
                summary["cross_validation"] = scoring.cross_validate(prepared, data, examples, dev_examples)
            if scoring.learning_curve:
                summary["learning_curve"] = scoring.curve(prepared, examples, dev_examples)
            if output is not None or test_examples is not None:
                train_and_test()
        except KeyboardInterrupt:
            if summary.keys() & {"cross_validation", "learning_curve"}:  # Their scores are finished work too.
                show(summary)
            raise
    show(summary)
