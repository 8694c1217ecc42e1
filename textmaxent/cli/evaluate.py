from pathlib import Path
from typing import Annotated

from typer import Option

from textmaxent.cli.options import AsJson, Beam, Data, DataOptions, ModelPath
from textmaxent.cli.outputs import check_output
from textmaxent.cli.scoreboard import print_scores, warn_of_unseen_labels
from textmaxent.cli.terminal import note, print_json


def evaluate(
    model_path: ModelPath,
    data: Data,
    reading: DataOptions,
    report: Annotated[
        Path | None,
        Option(
            metavar="FILE.html", help="Write a page with the scores, confusions and errors.", readable=False
        ),
    ] = None,
    compare: Annotated[
        Path | None, Option(metavar="MODEL", help="Test whether this other model differs.", readable=False)
    ] = None,
    top_k: Annotated[
        int | None, Option(metavar="K", help="Also score whether the label is among the K likeliest.")
    ] = None,
    min_probability: Annotated[
        float | None, Option(metavar="P", help="Also score what is left when abstaining below P.")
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
            help="Where the encoder is, if not on the hub. Repeat it for that of --compare.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled data."""
    from textmaxent.analysis import evaluation
    from textmaxent.data.reading import ExampleReader
    from textmaxent.model.coding import Coding
    from textmaxent.model.storage import load_models
    from textmaxent.training.preparing import open_for

    check_output(report, model_path, data, compare)
    model, *others = load_models([model_path] if compare is None else [model_path, compare], encoders or [])
    check_output(report, *(file for one in (model, *others) for file in one.extractor.files))
    rival = others[0] if others else None
    if rival is not None:
        evaluation.check_comparable(model, rival)
    reader = open_for(model.extractor, data, reading.reading("test"), reading.choice())
    other = None
    if rival is not None:
        # Each model may read other columns.
        theirs = ExampleReader(reader.source, rival.layout, reading.choice(), split=reader.split)
        other = (rival, Coding.of(rival).applied_to(theirs).read_all())
    reader = Coding.of(model).applied_to(reader)
    scores = evaluation.evaluate(
        model,
        reader.read_all(),
        origin=reader.origin,
        other=other,
        page=None if report is None else evaluation.Page(report, f"{model_path.name} on {Path(data).name}"),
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
