"""The `tune` command, which searches for the best variance and minimum count."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from textmaxent.analysis.summary import score_name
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
from textmaxent.cli.scoreboard import format_interval
from textmaxent.cli.terminal import note, print_json, print_table, say


def tune(
    data: Data,
    training: TrainingOptions,
    reading: DataOptions,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.yaml", help="Write the best template.", readable=False),
    ] = None,
    template: TemplateName = None,
    variances: Annotated[
        str | None, Option(metavar="A,B,C", help="The variances to try. Default: around the template's.")
    ] = None,
    min_counts: Annotated[
        str | None, Option(metavar="A,B,C", help="The minimum counts to try. Default: 1,2,3.")
    ] = None,
    folds: Annotated[int | None, Option(metavar="K", help="The number of folds. Default: 3.")] = None,
    metric: Metric = None,
    dev: Dev = None,
    encoder: EncoderName = None,
    language: Language = None,
    weight_column: WeightColumn = None,
    as_json: AsJson = False,
) -> None:
    """Choose the variance and the minimum count by cross-validation."""
    from textmaxent.analysis.experiments import template_files, tuning
    from textmaxent.training.run import open_job

    if output is None:
        training.refuse("tuning without -o", "min_precision")
    given, spec = reading.input(data, "train", weight_column), training.spec(template, encoder, language)
    job = open_job(given, spec, dev=reading.input_beside(data, dev, "dev"))
    examples, held = job.splits.train, job.splits.dev
    extractor = job.extractor
    source = template or str(extractor.template.name)
    grid = tuning.Grid(*(None if given is None else given.split(",") for given in (variances, min_counts)))
    with watching_steps() as observe:
        found = tuning.tune(extractor, job.settings, examples, held, folds, grid, observe, metric=metric)
    if output is not None:
        template_files.write_tuned(output, source, extractor, job.settings, found)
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
    columns = {"variance": "variance", "min_count": "min_count", "score": name}
    columns |= {} if found["metric"] == "log_loss" else {"log_loss": "log loss"}
    rows = [(*map(row.get, columns), row["features"]) for row in found["trials"]]
    print_table((*columns.values(), "features"), rows)
    say()
    print_table(
        (),
        [
            ("best", f"{described(found['best'])}: {name} {found['score']:.4f}"),
            ("before", f"{described(found['before'])}: {name} {found['before']['score']:.4f}"),
            ("change", f"{gain['difference']:+.4f} ({found['level']:.0%} interval {format_interval(gain)})"),
        ],
    )
