from collections import Counter
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from textmaxent.analysis.summary import setup_rows, setup_summary
from textmaxent.cli.options import AsJson, Data, DataOptions, TemplateName, WeightColumn
from textmaxent.cli.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from textmaxent.data.reading import ExampleReader

_MOST_LABELS_SHOWN = 30
_LONGEST_SHOWN = 200


def data(
    data: Data,
    reading: DataOptions,
    template: TemplateName = None,
    weight_column: WeightColumn = None,
    first: Annotated[int, Option(metavar="N", min=0, help="How many examples to show.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Show how data would be read, without training."""
    from textmaxent.training.preparing import prepare

    prepared = prepare(data, reading.reading("train"), reading.choice(weight_column), template, labelled=None)
    reader = prepared.reader
    summary = {
        "format": reader.source.format,
        "columns": list(reader.source.columns),
        "task": reader.layout.task,
        **setup_summary(prepared.extractor.template.name, reader.origin, reader.unread_texts),
        "other_splits": list(reader.source.other_splits),
        **_contents(reader, first),
    }
    print_json(summary) if as_json else _print(summary)


def _contents(reader: "ExampleReader", n_first: int) -> dict[str, Any]:
    is_tagged = reader.layout.task == "tag"
    counts, firsts = Counter[str](), list[dict[str, Any]]()
    n_examples = n_tokens = 0
    multi_label = False
    for examples, rows in reader:
        labels = examples.labels or ()
        has_lists = any(isinstance(label, list) for label in labels[:1])
        counts.update(
            one for one in (chain.from_iterable(labels) if has_lists else labels) if one is not None
        )
        multi_label |= has_lists and not is_tagged
        n_examples += len(examples)
        if is_tagged:
            n_tokens += sum(
                len(one) for one in examples.inputs[reader.layout.texts[0]] if isinstance(one, list)
            )
        for row in islice(range(len(rows)), n_first - len(firsts)):
            inputs = {name: cells[row] for name, cells in examples.inputs.items()}
            firsts.append(
                {"place": rows.where(row), "inputs": inputs, "label": labels[row] if labels else None}
            )
    return {
        "multi_label": multi_label,
        "examples": n_examples,
        **({"tokens": n_tokens} if is_tagged else {}),
        "unlabelled": reader.unlabelled,
        "labels": len(counts),
        "label_counts": dict(counts.most_common()),
        "first": firsts,
    }


def _print(summary: dict[str, Any]) -> None:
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
    if summary["format"] == "lines":
        say("Plain lines have no labels. If each starts with one, give --input-format label-text")
    if counts := list(summary["label_counts"].items()):
        say()
        print_table(("label", "count"), counts[:_MOST_LABELS_SHOWN])
    if len(counts) > _MOST_LABELS_SHOWN:
        say(f"and {len(counts) - _MOST_LABELS_SHOWN:,} rarer labels, which --json lists")
    for example in summary["first"]:
        cells = [*example["inputs"].items(), *[(summary["label_column"], example["label"])] * bool(counts)]
        say()
        say(example["place"])
        print_table((), [(f"  {name}", _shown(cell, " " if task == "tag" else ", ")) for name, cell in cells])


def _shown(cell: Any, separator: str) -> str:
    text = (
        separator.join("_" if item is None else str(item) for item in cell)
        if isinstance(cell, list)
        else str(cell)
    )
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "…"
