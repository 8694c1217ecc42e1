"""The `ablate` command, which scores a model without each entry of its template in turn."""

from collections.abc import Mapping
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
    parse_groups,
)
from textmaxent.cli.progress import watching_steps
from textmaxent.cli.scoreboard import format_interval, word_columns
from textmaxent.cli.terminal import print_json, print_table, say

_VERDICTS = {
    "keep": "keep it: worse without",
    "drop": "drop it: better without",
    "unclear": "unclear",
    "never fired": "never fired",
}


def ablate(
    data: Data,
    training: TrainingOptions,
    reading: DataOptions,
    template: TemplateName = None,
    folds: Annotated[
        int | None,
        Option(metavar="K", help="Cross-validate. Default: score one fifth, or 5 folds of small data."),
    ] = None,
    groups: Annotated[
        list[str] | None,
        Option(
            "--group", metavar="NAME=A,B", help="Drop these entries together. Repeat it for several groups."
        ),
    ] = None,
    metric: Metric = None,
    dev: Dev = None,
    encoder: EncoderName = None,
    language: Language = None,
    weight_column: WeightColumn = None,
    as_json: AsJson = False,
) -> None:
    """Drop each entry of a template in turn, and show what that does to the held-out score."""
    from textmaxent.analysis.experiments import ablation
    from textmaxent.training.run import open_job

    training.refuse("an ablation", "min_precision")
    named = parse_groups(groups)
    given, spec = reading.input(data, "train", weight_column), training.spec(template, encoder, language)
    job = open_job(given, spec, dev=reading.input_beside(data, dev, "dev"))
    examples, held = job.splits.train, job.splits.dev
    with watching_steps() as observe:
        found = ablation.ablate(
            job.extractor, job.settings, examples, held, folds, observe, metric=metric, groups=named
        )
    if as_json:
        print_json(found)
        return
    name, words = score_name(found["metric"]), word_columns(found["full"])
    others = words | ({} if found["metric"] == "log_loss" else {"log_loss": "log loss"})

    def figures(row: Mapping[str, Any]) -> tuple[Any, ...]:
        return *map(row.get, others), row["features"], f"{row['seconds']:7.2f}"

    header = ("dropped", name, "change", f"{found['level']:.0%} interval", "verdict", *others.values())
    rows = [("(nothing)", found["full"]["score"], None, "", "", *figures(found["full"]))]
    rows += [
        (
            row["template"],
            row["score"],
            row["difference"],
            format_interval(row),
            _VERDICTS[row["verdict"]],
            *figures(row),
        )
        for row in found["without"]
    ]
    print_table((*header, "features", "seconds"), rows)
    say()
    folded = f", in {found['folds']} folds" if found["folds"] else ""
    say(f"Scored on {found['examples']:,} held-out examples{folded}.")
