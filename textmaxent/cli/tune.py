from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from textmaxent.analysis.summary import score_name
from textmaxent.cli.experiments import bounds, read_experiment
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
from textmaxent.cli.terminal import note, print_json, print_table, say


def tune(
    data: Data,
    training: TrainingOptions,
    reading: DataOptions,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.yaml", help="Write the winner as a template.", readable=False),
    ] = None,
    template: TemplateName = None,
    variances: Annotated[
        str | None, Option(metavar="A,B,C", help="The variances to try. Default: around the template's.")
    ] = None,
    min_counts: Annotated[
        str | None, Option(metavar="A,B,C", help="The cutoffs to try. Default: 1,2,3.")
    ] = None,
    folds: Annotated[int | None, Option(metavar="K", help="The number of folds. Default: 3.")] = None,
    dev: Dev = None,
    encoder: EncoderName = None,
    language: Language = None,
    weight_column: WeightColumn = None,
    as_json: AsJson = False,
) -> None:
    """Choose the variance and the cutoff by cross-validation."""
    from textmaxent.analysis import tuning, writing

    if output is None:
        training.refuse("tuning without -o", "min_precision")
    prepared, examples, held = read_experiment(
        data, dev, template, encoder, language, weight_column, training, reading
    )
    extractor = prepared.extractor
    source = template or str(extractor.template.name)
    grid = tuning.Grid(*(None if given is None else given.split(",") for given in (variances, min_counts)))
    with watching_steps() as observe:
        found = tuning.tune(extractor, prepared.settings, examples, held, folds, grid, observe)
    if output is not None:
        writing.write_tuned(output, source, extractor, prepared.settings, found)
        note(f"Wrote {output}. Train with -t {output}.")
    if as_json:
        print_json(found)
    else:
        _print(found)


def _print(found: Mapping[str, Any]) -> None:
    def described(point: Mapping[str, Any]) -> str:
        variance = "" if point.get("variance") is None else f"variance {point['variance']:g}, "
        return f"{variance}min_count {point['min_count']}"

    name, gain = score_name(found["metric"]), found["gain"]
    rows = [
        (row["variance"], row["min_count"], row["score"], row["log_loss"], row["features"])
        for row in found["trials"]
    ]
    print_table(("variance", "min_count", name, "log loss", "features"), rows)
    say()
    print_table(
        (),
        [
            ("best", f"{described(found['best'])}: {name} {found['score']:.4f}"),
            ("before", f"{described(found['before'])}: {name} {found['before']['score']:.4f}"),
            ("gain", f"{gain['difference']:+.4f} ({found['level']:.0%} interval {bounds(gain)})"),
        ],
    )
