"""The `update` command."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from textmaxent.base.errors import listing
from textmaxent.cli.options import (
    AsJson,
    Batches,
    DataOptions,
    EncoderPlace,
    ModelPath,
    NewModel,
    WeightColumn,
)
from textmaxent.cli.progress import train_and_save
from textmaxent.cli.scoreboard import print_training
from textmaxent.cli.scoring import ScoringOptions
from textmaxent.cli.terminal import note, print_json

if TYPE_CHECKING:
    from textmaxent.data.inputs import Input


def update(
    model_path: ModelPath,
    data: Batches,
    output: NewModel,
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
    from textmaxent.analysis.summary import setup_summary, training_summary
    from textmaxent.model.storage import load_model
    from textmaxent.training.run import open_update, update_model

    def beside(other: str | None, split: str) -> "Input | None":
        given = reading.input_beside(data[0], other, split)
        if given is None or Path(data[0]).suffix != Path(str(other)).suffix:
            return given
        # The model does not remember this update's column names, so a file of the same kind needs them too.
        return given.with_options(chosen=reading.input(data[0], split).options.chosen)

    old = load_model(model_path, encoder)
    job = open_update(
        old,
        reading.input(data, "train", weight_column),
        {"max_iter": max_iter, "tol": tol},
        replay=beside(replay, "train"),
        dev=beside(dev, "dev"),
        test=beside(test, "test"),
    )
    model = train_and_save(partial(update_model, old, job, stiffness), output)

    added = [label for label in model.labels if label not in old.labels]
    if added:
        note(f"New labels: {listing(added)}.")
    summary = setup_summary(old.record.template, job.reader.origin)
    summary |= {f"{name}_split": given.source.split for name, given in job.others.items() if name != "test"}
    summary |= training_summary(model) | {"new_labels": added}
    summary |= ScoringOptions(test=test).evaluate(model, "The model", job)
    if as_json:
        print_json(summary)
    else:
        print_training(summary, test)
