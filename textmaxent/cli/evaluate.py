from pathlib import Path
from typing import Annotated

from typer import Option

from textmaxent.cli.options import AsJson, Beam, Data, DataOptions, ModelPath, Report
from textmaxent.cli.process import import_spacy_for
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
    from textmaxent.analysis.comparison import check_comparable
    from textmaxent.analysis.report import Page
    from textmaxent.data.reading import ExampleReader
    from textmaxent.model.coding import Coding
    from textmaxent.model.storage import load_models
    from textmaxent.training.preparing import open_for

    paths = [model_path, *(compare or ())]
    model, *others = load_models(paths, encoders or [])
    for other in others:
        check_comparable(model, other)
    import_spacy_for(*(one.plan for one in (model, *others)))
    are_alike = len({path.name for path in paths}) < len(set(paths))
    name, *other_names = (str(path) if are_alike else path.name for path in paths)
    reader = open_for(model.extractor, data, reading.reading("test"), reading.choice())
    rivals = []
    for other_name, other in zip(other_names, others, strict=True):
        # Each model may read other columns.
        theirs = ExampleReader(reader.source, other.layout, reading.choice(), split=reader.split)
        rivals.append(evaluation.Rival(other_name, other, Coding.of(other).applied_to(theirs).read_all()))
    reader = Coding.of(model).applied_to(reader)
    scores = evaluation.evaluate(
        model,
        reader.read_all(),
        origin=reader.origin,
        name=name,
        rivals=rivals,
        page=None if report is None else Page(report, f"{model_path.name} on {Path(data).name}"),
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
