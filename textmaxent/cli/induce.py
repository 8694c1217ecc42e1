import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from textmaxent.analysis.summary import score_name
from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.cli.experiments import bounds, open_dev, read_examples
from textmaxent.cli.options import (
    AsJson,
    Data,
    DataOptions,
    Dev,
    EncoderName,
    Language,
    TemplateName,
    TrainingOptions,
    WeightColumn,
)
from textmaxent.cli.progress import watching_steps
from textmaxent.cli.running import INTERRUPTED
from textmaxent.cli.terminal import note, print_json, print_table, say

_ENDINGS = {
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
    dev: Dev = None,
    encoder: EncoderName = None,
    language: Language = None,
    weight_column: WeightColumn = None,
    as_json: AsJson = False,
) -> None:
    """Find entries that improve a template, by their gain in held-out likelihood."""
    began = time.monotonic()
    from textmaxent.analysis import writing
    from textmaxent.analysis.induction import search
    from textmaxent.analysis.induction.columns import NO_FEATURES, Spare, has_text, starting_point
    from textmaxent.training.preparing import prepare

    clock = search.Clock(max_seconds, began)
    if output is None:
        training.refuse("induction without -o", "min_precision")
    named = () if use_columns in (None, "none") else tuple(map(str.strip, str(use_columns).split(",")))
    options, columns = replace(reading.reading("train"), wanted=named), reading.choice(weight_column)
    opened = partial(prepare, data, options, columns, language=language, overrides=training.overrides())
    try:
        prepared = opened(template, encoder=encoder)
        source: Any = template or str(prepared.extractor.template.name)
    except TextmaxentError:
        if template or encoder or columns.texts or data == "-":
            raise
        source, prepared = NO_FEATURES, opened(NO_FEATURES)
        if has_text(prepared.reader.source):
            raise
    extractor, reader = prepared.extractor, prepared.reader
    dev_reader = None if dev is None else open_dev(extractor, data, dev, reading, named)
    chosen, in_dev = None if use_columns is None else named, dev_reader.source.columns if dev_reader else None
    spare = Spare.of(extractor, reader.source, reader.origin, chosen, in_dev)
    examples, held = read_examples(
        extractor, spare.added_to(reader), dev_reader and spare.added_to(dev_reader)
    )
    source, extractor, spare = starting_point(source, extractor, spare, examples)
    with watching_steps() as observe:
        found = search.induce(extractor, prepared.settings, examples, held, spare, clock, observe)
    if output is not None:
        writing.write_induced(output, source, extractor, prepared.settings, found)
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
            (row["name"], _written(row), f"{row['gain']:.5f}") for row in found["added"] + found["removed"]
        ]
        print_table(("entry", "expression", "gain"), rows)
        say()
        say(f"On {held}, log loss went from {loss['before']:.4f} to {loss['after']:.4f}.")
    elif score:
        say(f"Nothing helps: the best changes lower the loss on {held}, but also the score.")
    elif found["stopped"] == "finished":
        say(f"Nothing helps: of {found['candidates']:,} candidates, none was confirmed on {held}.")
    else:
        say("Nothing was confirmed in time.")
    if score:
        say(
            f"Trained in full, {score_name(score['metric'])} went from {score['before']:.4f} to "
            f"{score['after']:.4f} ({score['level']:.0%} interval of the change {bounds(score)})."
        )
    if found["stopped"] in _ENDINGS:
        say(_ENDINGS[found["stopped"]])
    if found["needs_columns"]:
        say(f"To predict, data now needs these columns too: {', '.join(found['needs_columns'])}.")
    for reason in dict.fromkeys(found["unused_columns"].values()):
        names = [name for name, own in found["unused_columns"].items() if own == reason]
        say(f"Columns not tried: {listing(names)} ({reason}).")


def _written(change: Mapping[str, Any]) -> str:
    return change.get("of", "(removed)") + (f" in {change['source']}" if "source" in change else "")
