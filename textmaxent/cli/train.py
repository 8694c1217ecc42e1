"""The `train` command."""

from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from textmaxent.base.errors import TextmaxentError
from textmaxent.cli.cluster import ClusterOptions
from textmaxent.cli.options import (
    AsJson,
    DataOptions,
    Dev,
    EncoderName,
    Language,
    TemplateName,
    TrainingOptions,
    WeightColumn,
)
from textmaxent.cli.progress import train_and_save
from textmaxent.cli.scale import ScaleOptions, print_forecast
from textmaxent.cli.scoreboard import print_training
from textmaxent.cli.scoring import ScoringOptions
from textmaxent.cli.terminal import print_json


def train(
    training: TrainingOptions,
    reading: DataOptions,
    scoring: ScoringOptions,
    scale: ScaleOptions,
    cluster: ClusterOptions,
    data: Annotated[
        list[str] | None,
        Argument(
            metavar="[DATA...]", help="Labelled files, folders or datasets. With --labels, there may be none."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="MODEL", help="The model file to write.", readable=False),
    ] = None,
    template: TemplateName = None,
    labels: Annotated[
        str | None,
        Option(
            metavar="FILE|none",
            help="The labels' names, with any descriptions. With none, names are not used.",
        ),
    ] = None,
    unlabelled: Annotated[
        list[str] | None, Option(metavar="DATA", help="Also learn from these texts. Repeat it for several.")
    ] = None,
    segmentation: Annotated[
        str | None,
        Option(
            metavar="spacy|TEMPLATE",
            help="How a tagger splits raw text. Default: learnt, if DATA shows its text.",
        ),
    ] = None,
    dev: Dev = None,
    encoder: EncoderName = None,
    language: Language = None,
    weight_column: WeightColumn = None,
    as_json: AsJson = False,
) -> None:
    """Train a classifier or a tagger, and save it."""
    from textmaxent.analysis.summary import setup_summary, training_summary
    from textmaxent.training.run import open_job, train_model

    if output is None and not scoring.refitting and not scale.dry_run:
        raise TextmaxentError(
            "Say where to save the model, with -o MODEL; or only score it, with --folds K or "
            "--learning-curve."
        )
    scoring.check(dry_run=scale.dry_run)
    cluster.check(must_start=not scale.dry_run)
    scale.check(cluster, scoring.refitting)
    if scoring.learning_curve and (unlabelled or labels not in (None, "none")):
        raise TextmaxentError(
            "--learning-curve trains on DATA alone, so it does not go with --labels or --unlabelled."
        )
    if not (data or unlabelled) and (reading != DataOptions() and not (dev or scoring.test)):
        raise TextmaxentError("The options for reading DATA have no effect without any. Leave them out.")
    of_labels = (
        (reading.label_column, reading.label_separator, reading.no_label) if not (dev or scoring.test) else ()
    )
    if not data and any((weight_column, reading.multi_label, *of_labels)):
        raise TextmaxentError(
            "The options for reading labels and weights have no effect without labelled DATA."
        )
    first = [*(data or ()), *(unlabelled or ()), dev or scoring.test or ""][0]
    job = open_job(
        reading.input(data, "train", weight_column) if data else None,
        replace(training.spec(template, encoder, language), segmentation=segmentation),
        dev=reading.input_beside(first, dev, "dev"),
        test=reading.input_beside(first, scoring.test, "test"),
        labels=False if labels == "none" else labels,
        unlabelled=reading.pool(first, unlabelled) if unlabelled else None,
        streaming=scale.memory_limit is not None or cluster.is_used or scale.dry_run,
    )
    summary = setup_summary(job.extractor.template.name, job.reader.origin, job.reader.unread_texts)
    if dev is not None:
        summary["dev_split"] = job.others["dev"].source.split
    if scale.dry_run:
        print_forecast(summary, job, scale, cluster, as_json=as_json)
        return

    scoring.check_metric(job)
    show = print_json if as_json else partial(print_training, test_name=scoring.test)
    with job.extractor.cache_vectors() if scoring.refitting else nullcontext():
        try:
            summary |= scoring.cross_validate(job, first)
            summary |= scoring.curve(job)
            if output is not None or scoring.test is not None:
                stack = ExitStack()
                model = train_and_save(partial(train_model, job, scale.scale(cluster, stack)), output, stack)
                summary |= training_summary(model)
                summary |= scoring.evaluate(model, output.name if output else "The model", job)
        except KeyboardInterrupt:
            if summary.keys() & {"cross_validation", "learning_curve"}:  # Finished scores are still shown.
                show(summary)
            raise
    show(summary)
