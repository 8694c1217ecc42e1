"""The `data` command, which shows how a dataset would be read."""

from typing import Annotated, Any

from typer import Option

from textmaxent.analysis.summary import setup_rows, setup_summary
from textmaxent.cli.options import AsJson, Data, DataOptions, TemplateName, WeightColumn
from textmaxent.cli.terminal import print_json, print_table, say

_MAX_LABELS_SHOWN = 30
_MAX_CELL_CHARACTERS = 200


def data(
    data: Data,
    reading: DataOptions,
    template: TemplateName = None,
    weight_column: WeightColumn = None,
    first: Annotated[int, Option(metavar="N", min=0, help="How many examples to show.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Show how data would be read, without training."""
    from textmaxent.data.overview import summarise_examples
    from textmaxent.data.schema.hints import label_text_advice
    from textmaxent.training.preparing import ModelSpec, open_training_data

    given = reading.input(data, "train", weight_column)
    extractor, reader = open_training_data(given, ModelSpec(template), labelled="unless bare")
    summary = {
        "format": reader.source.format,
        "columns": list(reader.source.columns),
        "task": reader.schema.task,
        **setup_summary(extractor.template.name, reader.origin, reader.unread_texts),
        "other_splits": list(reader.source.other_splits),
        **summarise_examples(reader, first),
    }
    if as_json:
        print_json(summary)
    else:
        _print(summary, label_text_advice(reader.source) if summary["format"] == "lines" else None)


def _print(summary: dict[str, Any], advice: str | None) -> None:
    task = "tag" if summary["task"] == "tag" else "classify" + ", multi-label" * summary["multi_label"]
    sizes = {"examples": "examples", "tokens": "tokens", "unlabelled": "left out", "labels": "labels"}
    print_table(
        (),
        [
            ("format", summary["format"]),
            ("columns", ", ".join(summary["columns"])),
            ("task", task),
            *setup_rows(summary),
            *[("other splits", ", ".join(summary["other_splits"]))] * bool(summary["other_splits"]),
            *((name, summary[key]) for key, name in sizes.items() if key in summary),
        ],
    )
    if advice is not None:
        say(f"Plain lines have no labels.{advice}")
    if counts := list(summary["label_counts"].items()):
        say()
        print_table(("label", "count"), counts[:_MAX_LABELS_SHOWN])
    if len(counts) > _MAX_LABELS_SHOWN:
        say(f"and {len(counts) - _MAX_LABELS_SHOWN:,} rarer labels, which --json lists")
    for example in summary["first"]:
        cells = [*example["inputs"].items(), *[(summary["label_column"], example["label"])] * bool(counts)]
        say()
        say(example["place"])
        print_table(
            (), [(f"  {name}", _format_cell(cell, " " if task == "tag" else ", ")) for name, cell in cells]
        )


def _format_cell(cell: Any, separator: str) -> str:
    text = (
        separator.join("_" if item is None else str(item) for item in cell)
        if isinstance(cell, list)
        else str(cell)
    )
    return text if len(text) <= _MAX_CELL_CHARACTERS else text[:_MAX_CELL_CHARACTERS] + "…"
