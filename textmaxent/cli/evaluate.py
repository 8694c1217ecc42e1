"""The `evaluate` command, which scores and compares saved models."""

from pathlib import Path
from typing import Annotated

from typer import Option

from textmaxent.cli.options import AsJson, Beam, Data, DataOptions, Metric, ModelPath, Report
from textmaxent.cli.scoreboard import print_scores, warn_of_unseen_labels
from textmaxent.cli.terminal import note, print_json


def evaluate(
    model_path: ModelPath,
    data: Data,
    reading: DataOptions,
    report: Report = None,
    compare: Annotated[
        list[Path] | None,
        Option(
            metavar="MODEL",
            help="Show what changed from this other model. Repeat it for several.",
            readable=False,
        ),
    ] = None,
    metric: Metric = None,
    top_k: Annotated[
        int | None, Option(metavar="K", help="Also score whether the label is among the K likeliest.")
    ] = None,
    min_probability: Annotated[
        float | None,
        Option(metavar="P", help="Also score abstaining below P. Default: the model's own, if any."),
    ] = None,
    strict: Annotated[
        bool, Option("--strict", help="Count only well-formed spans, unlike conlleval.")
    ] = False,
    beam: Beam = None,
    encoders: Annotated[
        list[str] | None,
        Option(
            "--encoder",
            metavar="PATH",
            help="Where the encoder is, if not on the hub. Repeat it for those of --compare.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled data."""
    from textmaxent.analysis import evaluation
    from textmaxent.analysis.explaining.report import Page
    from textmaxent.analysis.metrics.comparison import check_comparable
    from textmaxent.data.inputs import open_examples, open_for_schema
    from textmaxent.data.labels.coding import Coding
    from textmaxent.model.storage import load_models

    paths = [model_path, *(compare or ())]
    model, *others = load_models(paths, encoders or [])
    for other in others:
        check_comparable(model, other)
    names_clash = len({path.name for path in paths}) < len(set(paths))
    name, *other_names = (str(path) if names_clash else path.name for path in paths)
    given = open_for_schema(reading.input(data, "test"), model.schema, labelled=True)
    reader = open_examples(given, model.extractor, Coding.of(model))
    rivals = [  # Each model may read other columns.
        evaluation.OtherModel(
            other_name, other, open_examples(given, other.extractor, Coding.of(other)).read_all()
        )
        for other_name, other in zip(other_names, others, strict=True)
    ]
    scores = evaluation.evaluate(
        model,
        reader.read_all(),
        origin=reader.origin,
        name=name,
        rivals=rivals,
        page=None if report is None else Page(report, f"{model_path.name} on {Path(data).name}"),
        metric=metric,
        beam=beam,
        strict=strict,
        top_k=top_k,
        min_probability=min_probability,
    )
    if report is not None:
        note(f"Wrote {report}.")
    scores["unlabelled"] = reader.unlabelled
    warn_of_unseen_labels(scores)
    if as_json:
        print_json(scores)
    else:
        print_scores(scores)
