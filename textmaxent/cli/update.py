from pathlib import Path
from typing import Annotated

from typer import Option

from textmaxent.base.examples import Examples
from textmaxent.cli.options import AsJson, Data, DataOptions, EncoderPlace, ModelPath, WeightColumn
from textmaxent.cli.saving import train_and_save
from textmaxent.cli.scoreboard import print_training, warn_of_unseen_labels
from textmaxent.cli.terminal import note, print_json


def update(
    model_path: ModelPath,
    data: Data,
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="NEW",
            help="The model file to write, which may be MODEL.",
            readable=False,
        ),
    ],
    reading: DataOptions,
    replay: Annotated[
        str | None, Option(metavar="DATA", help="Old training examples, or a sample, so as not to forget.")
    ] = None,
    stiffness: Annotated[
        float | None,
        Option(metavar="K", help="How firmly to hold old weights. Default: from 1 to 3, by the data."),
    ] = None,
    dev: Annotated[
        str | None, Option(metavar="DATA", help="Calibrate on this data, not on a part of the new examples.")
    ] = None,
    test: Annotated[str | None, Option(metavar="DATA", help="Evaluate on this data afterwards.")] = None,
    max_iter: Annotated[int | None, Option(help="The most iterations. Default: the model's.")] = None,
    tol: Annotated[
        float | None, Option(help="How close to the optimum to stop. Default: the model's.")
    ] = None,
    weight_column: WeightColumn = None,
    encoder: EncoderPlace = None,
    as_json: AsJson = False,
) -> None:
    """Teach a saved model new examples, words and labels."""
    from textmaxent.analysis.data_checks import warn_of_data_faults
    from textmaxent.analysis.evaluation import evaluate
    from textmaxent.analysis.summary import setup_summary, training_summary
    from textmaxent.base.errors import listing
    from textmaxent.data.reading import ExampleReader
    from textmaxent.model.coding import Coding
    from textmaxent.model.storage import load_model
    from textmaxent.training import update as updating
    from textmaxent.training.preparing import open_for

    old = load_model(model_path, encoder)
    settings = old.record.settings.overridden({"max_iter": max_iter, "tol": tol})

    def open_beside(other: str | None, split: str) -> ExampleReader | None:
        if other is None:
            return None
        options = reading.beside(data, other)
        # The update's own column names are not remembered, so a file of the same kind may need them too.
        columns = reading.choice() if Path(data).suffix == Path(other).suffix else options.choice()
        return coding.applied_to(open_for(old.extractor, other, options.reading(split), columns))

    reader = open_for(old.extractor, data, reading.reading("train"), reading.choice(weight_column))
    coding = Coding.of(old).meeting(reader.class_names)
    reader = coding.applied_to(reader)
    examples, summary = reader.read_all(), setup_summary(old.record.template, reader.origin)

    def read_beside(other: str | None, split: str, role: str) -> Examples | None:
        if (beside := open_beside(other, split)) is None:
            return None
        summary[f"{role}_split"] = beside.origin["split"]
        return beside.read_all()

    revision = updating.Revision(
        examples, read_beside(replay, "train", "replay"), read_beside(dev, "dev", "dev")
    )
    test_reader = open_beside(test, "test")
    test_examples = None if test_reader is None else test_reader.read_all()
    warn_of_data_faults(old.extractor, examples, {"dev": revision.dev, "test": test_examples}, old.labels)
    model = train_and_save(
        lambda _, observe: coding.recorded_in(updating.update(old, revision, stiffness, settings, observe)),
        output,
    )

    added = [label for label in model.labels if label not in old.labels]
    summary |= training_summary(model) | {"new_labels": added}
    if added:
        note(f"New labels: {listing(added)}.")
    if test_reader is not None and test_examples is not None:
        summary["test"] = evaluate(model, test_examples, origin=test_reader.origin)
        summary["test"]["unlabelled"] = test_reader.unlabelled
        warn_of_unseen_labels(summary["test"])
    if as_json:
        print_json(summary)
    else:
        print_training(summary, test)
