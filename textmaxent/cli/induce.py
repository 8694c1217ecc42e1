"""The `induce` command, which searches for new template entries."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from textmaxent.analysis.summary import score_name
from textmaxent.base.errors import listing
from textmaxent.cli.options import (
    AsJson,
    Data,
    DataOptions,
    Dev,
    EncoderName,
    Language,
    Metric,
    TemplateName,
    TrainingOptions,
    WeightColumn,
)
from textmaxent.cli.progress import watching_steps
from textmaxent.cli.running import INTERRUPTED
from textmaxent.cli.scoreboard import format_interval
from textmaxent.cli.terminal import note, print_json, print_table, say

_STOP_MESSAGES = {
    "max_seconds": "--max-seconds cut the search short.",
    "interrupted": "The search was interrupted.",
}


def induce(
    data: Data,
    training: TrainingOptions,
    reading: DataOptions,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.yaml", help="Write the better template.", readable=False),
    ] = None,
    template: TemplateName = None,
    max_seconds: Annotated[
        float | None, Option(help="Stop after this long, and keep what is confirmed by then.")
    ] = None,
    use_columns: Annotated[
        str | None,
        Option(metavar="A,B|none", help="The other columns that it may read. Default: those that look safe."),
    ] = None,
    metric: Metric = None,
    dev: Dev = None,
    encoder: EncoderName = None,
    language: Language = None,
    weight_column: WeightColumn = None,
    as_json: AsJson = False,
) -> None:
    """Find entries that improve a template, by their gain in held-out likelihood."""
    began = time.monotonic()
    from textmaxent.analysis.experiments import template_files
    from textmaxent.analysis.experiments.induction import search
    from textmaxent.analysis.experiments.induction.start import read_start

    clock = search.Clock(max_seconds, began)
    if output is None:
        training.refuse("induction without -o", "min_precision")
    named = None if use_columns is None else [name.strip() for name in use_columns.split(",")]
    source, extractor, settings, examples, held, spare = read_start(
        reading.input(data, "train", weight_column),
        training.spec(template, encoder, language),
        reading.input_beside(data, dev, "dev"),
        [] if use_columns == "none" else named,
        is_default=template is None,
    )
    with watching_steps() as observe:
        found = search.induce(extractor, settings, examples, held, spare, clock, observe, metric)
    if output is not None:
        template_files.write_induced(output, source, extractor, settings, found)
        note(f"Wrote {output}. Train with -t {output}.")
    if as_json:
        print_json(found)
    else:
        _print(found)
    if found["stopped"] == "interrupted":
        raise Exit(INTERRUPTED)


def _print(found: Mapping[str, Any]) -> None:
    loss, score = found["log_loss"], found["score"]
    held = f"{found['examples']['confirming']:,} held-out examples"
    if loss:
        rows = [
            (row["name"], _expression(row), f"{row['gain']:.5f}") for row in found["added"] + found["removed"]
        ]
        print_table(("entry", "expression", "gain"), rows)
        say()
        say(f"On {held}, log loss went from {loss['before']:.4f} to {loss['after']:.4f}.")
    elif score:
        say(f"Nothing helps: the best changes lower the loss on {held}, but make the score worse.")
    elif found["stopped"] == "finished":
        say(f"Nothing helps: of {found['candidates']:,} candidates, none was confirmed on {held}.")
    else:
        say("Nothing was confirmed in time.")
    if score:
        say(
            f"Trained in full, {score_name(score['metric'])} went from {score['before']:.4f} to "
            f"{score['after']:.4f} ({score['level']:.0%} interval of the change {format_interval(score)})."
        )
    if found["stopped"] in _STOP_MESSAGES:
        say(_STOP_MESSAGES[found["stopped"]])
    if found["needs_columns"]:
        say(f"To predict, data now needs these columns too: {', '.join(found['needs_columns'])}.")
    for reason in dict.fromkeys(found["unused_columns"].values()):
        names = [name for name, its_reason in found["unused_columns"].items() if its_reason == reason]
        say(f"Columns not tried: {listing(names)} ({reason}).")


def _expression(change: Mapping[str, Any]) -> str:
    return change.get("of", "(removed)") + (f" in {change['source']}" if "source" in change else "")
