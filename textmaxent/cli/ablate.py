from collections.abc import Mapping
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
from textmaxent.cli.terminal import print_json, print_table, say


def ablate(
    data: Data,
    training: TrainingOptions,
    reading: DataOptions,
    template: TemplateName = None,
    folds: Annotated[
        int | None,
        Option(metavar="K", help="Cross-validate. Default: score one fifth, or 5 folds of small data."),
    ] = None,
    dev: Dev = None,
    encoder: EncoderName = None,
    language: Language = None,
    weight_column: WeightColumn = None,
    as_json: AsJson = False,
) -> None:
    """Drop each template in turn, and show what that does to the held-out score."""
    from textmaxent.analysis import ablation

    training.refuse("an ablation", "min_precision")
    prepared, examples, held = read_experiment(
        data, dev, template, encoder, language, weight_column, training, reading
    )
    with watching_steps() as observe:
        found = ablation.ablate(prepared.extractor, prepared.settings, examples, held, folds, observe)
    if as_json:
        print_json(found)
        return
    header = ("without", score_name(found["metric"]), "change", f"{found['level']:.0%} interval", "verdict")
    rows = [("(nothing)", found["full"]["score"], None, "", "", *_costs(found["full"]))]
    rows += [
        (row["template"], row["score"], row["difference"], bounds(row), _verdict(row), *_costs(row))
        for row in found["without"]
    ]
    print_table((*header, "log loss", "features", "seconds"), rows)
    say()
    folded = f", in {found['folds']} folds" if found["folds"] else ""
    say(f"Scored on {found['examples']:,} held-out examples{folded}.")


def _costs(row: Mapping[str, Any]) -> tuple[Any, ...]:
    return row["log_loss"], row["features"], f"{row['seconds']:7.2f}"


def _verdict(row: Mapping[str, Any]) -> str:
    return "it helps" if row["high"] < 0 else "it hurts" if row["low"] > 0 else "unclear"
