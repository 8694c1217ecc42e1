"""The `threshold` command, which chooses a saved model's thresholds on new data."""

from typing import Annotated

from typer import Option

from textmaxent.analysis.summary import score_name, threshold_rows
from textmaxent.cli.options import AsJson, Data, DataOptions, EncoderPlace, ModelPath, NewModel
from textmaxent.cli.scoreboard import print_assurance
from textmaxent.cli.terminal import note, print_json, print_table, say


def threshold(
    model_path: ModelPath,
    data: Data,
    output: NewModel,
    reading: DataOptions,
    min_precision: Annotated[
        float | None, Option(metavar="P", help="Withhold the answers that fall short of this precision.")
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="f1:LABEL", help="Give the label from the probability that scores best.")
    ] = None,
    encoder: EncoderPlace = None,
    as_json: AsJson = False,
) -> None:
    """Choose a saved model's thresholds on labelled data, without training again."""
    from textmaxent.analysis.experiments.thresholds import choose_threshold
    from textmaxent.data.inputs import open_examples
    from textmaxent.data.labels.coding import Coding
    from textmaxent.model.storage import load_model, save_model

    model = load_model(model_path, encoder)
    examples = open_examples(reading.input(data, "dev"), model.extractor, Coding.of(model)).read_all()
    model, found = choose_threshold(model, examples, min_precision, metric)
    save_model(model, output)
    note(f"Wrote {output}.")
    if as_json:
        print_json(found)
    elif metric is None:
        print_table((), [("examples", found["examples"]), *threshold_rows(found)])
        print_assurance(found)
    else:
        say(
            f"The threshold of {found['label']} is now {found['threshold']:g}. On these "
            f"{found['examples']:,} examples:"
        )
        say()
        keys = ("score", "precision", "recall")
        rows = [(when, *(found[when][key] for key in keys)) for when in ("before", "after")]
        print_table(("", score_name(metric), *(f"{key} of {found['label']}" for key in keys[1:])), rows)
