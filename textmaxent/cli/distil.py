"""The `distil` command, which trains a fast model on a slow one's answers."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from textmaxent.analysis.summary import score_name
from textmaxent.base.machine import readable_size
from textmaxent.cli.options import AsJson, Batches, DataOptions, Dev, EncoderPlace, ModelPath, TrainingOptions
from textmaxent.cli.progress import train_and_save
from textmaxent.cli.scoreboard import print_training, warn_of_unseen_labels
from textmaxent.cli.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from textmaxent.model.model import Model
    from textmaxent.training.fit import Observer


def distil(
    model_path: ModelPath,
    data: Batches,
    output: Annotated[
        Path, Option("--output", "-o", metavar="NEW", help="The student's model file.", readable=False)
    ],
    training: TrainingOptions,
    reading: DataOptions,
    template: Annotated[
        str | None,
        Option(
            "--template", "-t", help="The student's template. Default: the teacher's, without its encoder."
        ),
    ] = None,
    dev: Dev = None,
    test: Annotated[str | None, Option(metavar="DATA", help="Evaluate on this data afterwards.")] = None,
    encoder: EncoderPlace = None,
    as_json: AsJson = False,
) -> None:
    """Train a model with no encoder on what MODEL answers. Rows of DATA that have a label keep it."""
    from textmaxent.analysis import distilling
    from textmaxent.analysis.evaluation import evaluate
    from textmaxent.analysis.summary import training_summary
    from textmaxent.data.inputs import open_examples, open_for_schema
    from textmaxent.data.labels.coding import Coding
    from textmaxent.model.storage import load_model

    teacher, compared = load_model(model_path, encoder), dict[str, Any]()
    given, held = reading.input(data, "train"), reading.input_beside(data[0], dev, "dev")
    if tested := reading.input_beside(data[0], test, "test"):  # A fault in it should show before training.
        tested = open_for_schema(tested, teacher.schema, labelled=True)

    def train(observe: "Observer") -> "Model":
        student, found = distilling.distil(teacher, given, template, training.overrides(), held, observe)
        compared.update(found)
        return student

    model = train_and_save(train, output)
    summary = training_summary(model) | {"distillation": compared}
    if tested:
        reader = open_examples(tested, model.extractor, Coding.of(model))
        summary["test"] = evaluate(model, reader.read_all(), origin=reader.origin)
        warn_of_unseen_labels(summary["test"])
    if as_json:
        print_json(summary)
        return
    print_training(summary, test)
    unit = "sentences" if summary["task"] == "tag" else "texts"
    say()
    say(
        f"Agreement with the teacher on {compared['held_out']:,} held-out {unit}: "
        f"{compared['agreement']:.4f} ({score_name(compared['metric'])})"
    )
    rows = [
        (
            name,
            round(own["examples_per_second"]),
            readable_size(own["bytes"]),
            readable_size(own["encoder_bytes"]) if own["encoder_bytes"] else None,
        )
        for name in ("teacher", "student")
        for own in [compared[name]]
    ]
    print_table(("", f"{unit} a second", "file", "encoder"), rows)
