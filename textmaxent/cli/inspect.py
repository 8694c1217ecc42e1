"""The `inspect` command, which describes a saved model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from textmaxent.analysis.summary import setup_rows, summary_rows
from textmaxent.base.errors import TextmaxentError
from textmaxent.cli.options import AsJson, ModelPath
from textmaxent.cli.outputs import ExactCsv
from textmaxent.cli.scoreboard import print_assurance
from textmaxent.cli.terminal import note, print_json, print_table, say


def inspect(
    model_path: ModelPath,
    top: Annotated[int, Option(metavar="N", help="How many features to list for each label.")] = 5,
    labels: Annotated[
        list[str] | None, Option("--label", help="List or export this label only. Repeat it for several.")
    ] = None,
    weights: Annotated[
        Path | None,
        Option(metavar="FILE.csv", help="Write every weight to this CSV or .xlsx file.", readable=False),
    ] = None,
    exact_csv: ExactCsv = False,
    as_json: AsJson = False,
) -> None:
    """Show how a model was trained, its templates' sizes and its strongest features."""
    from textmaxent.analysis.explaining.inspection import export_weights, inspect_model
    from textmaxent.model.storage import read_model

    if exact_csv and weights is None:
        raise TextmaxentError("--exact-csv has no effect without --weights. Leave it out.")
    model = read_model(model_path)
    found = inspect_model(model, top, labels or None)
    if weights is not None:
        export_weights(model, weights, labels or None, exact_csv=exact_csv)
        note(f"Wrote {weights}.")
    if as_json:
        print_json(found)
    else:
        _print(found)


def _print(found: Mapping[str, Any]) -> None:
    kind = "tagger" if found["task"] == "tag" else "multi-label " * found["multi_label"] + "classifier"
    rows = [
        ("model", kind),
        *setup_rows({"template": found["template"]}),
        ("reads", ", ".join(found["columns"])),
        ("predicts", found["label_column"]),
        *summary_rows(found),
        ("temperature", found["temperature"]),
        ("updates", found["updates"]),
        ("made with", ", ".join(f"{name} {found['versions'].get(name)}" for name in ("textmaxent", "spacy"))),
    ]
    print_table((), rows)
    print_assurance(found)
    say()
    print_table(tuple(found["templates"][0]), [tuple(row.values()) for row in found["templates"]])
    strongest = [
        ("" if rank else label, *feature.values())
        for label, features in found["strongest"].items()
        for rank, feature in enumerate(features)
    ]
    if strongest:
        say()
        print_table(("label", "template", "expression", "value", "weight"), strongest)
    if unnamed := found["unnamed_predicates"]:
        say()
        say(
            f"{unnamed:,} predicates that only one training text holds were saved without their names, and "
            "are not listed. To keep every name, train with --keep-rare."
        )
