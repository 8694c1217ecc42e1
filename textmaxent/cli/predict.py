"""The `predict` command, which classifies texts."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from typer import Option

from textmaxent.analysis.summary import shortened
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.cli.cluster import ClusterOptions, ManyData
from textmaxent.cli.inputs import open_model, row_texts, unlabelled_batches
from textmaxent.cli.options import DataOptions, EncoderPlace, Fields, ModelPath, Output, Texts
from textmaxent.cli.outputs import (
    RECORD_FORMATS,
    TOOL_FORMATS,
    ExactCsv,
    output_format,
    record_output,
    text_output,
    tool_output,
)
from textmaxent.cli.terminal import aligned, column_widths, note, visible

if TYPE_CHECKING:
    from textmaxent.base.arrays import Floats
    from textmaxent.data.source import Rows
    from textmaxent.model.model import Model

_FORMATS = ("table", *RECORD_FORMATS, *TOOL_FORMATS)
_Writer = Callable[[dict[str, list[Any]], Examples, "Rows"], None]


def predict(
    model_path: ModelPath,
    reading: DataOptions,
    cluster: ClusterOptions,
    data: ManyData = None,
    texts: Texts = None,
    fields: Fields = None,
    form: Annotated[
        str | None,
        Option("--format", help="table (default), jsonl, csv, xlsx, label-studio, prodigy or doccano."),
    ] = None,
    output: Output = None,
    exact_csv: ExactCsv = False,
    top_k: Annotated[int | None, Option(metavar="K", min=1, help="Also list the K likeliest labels.")] = None,
    min_probability: Annotated[
        float | None,
        Option(metavar="P", help="Give no label less likely than P. Default: the model's own, if any."),
    ] = None,
    encoder: EncoderPlace = None,
) -> None:
    """Classify texts. Every format but the table keeps the input's columns."""
    form = output_format(form, output, _FORMATS, exact_csv)
    if top_k is not None and form in TOOL_FORMATS:
        raise TextmaxentError(f"The {form} format has no place for --top-k. Use jsonl.")
    cluster.check()
    model = open_model(model_path, encoder, "classify")
    may_abstain = model.decision.threshold(min_probability) is not None
    batches = unlabelled_batches(model, data, texts, fields, reading, same_columns=form in ("csv", "xlsx"))
    jobs = (((examples, top_k, min_probability), (examples, rows)) for examples, rows in batches)
    total = answered = 0
    with (
        cluster.map_jobs(model, result_columns, jobs) as answers,
        _output(output, form, model, exact_csv) as write,
    ):
        for results, (examples, rows) in answers:
            total += len(examples)
            answered += sum(answer not in (None, []) for answer in next(iter(results.values())))
            write(results, examples, rows)
    if may_abstain and total:
        note(f"Answered {answered:,} of {total:,} (coverage {answered / total:.4f}).")


def result_columns(
    model: "Model", examples: Examples, top_k: int | None, min_probability: float | None
) -> dict[str, list[Any]]:
    """Classify the examples, and return the output columns by name. This may run on a Dask worker."""
    from textmaxent.model.classifying import map_batch_scores

    parts = map_batch_scores(model, examples, partial(_batch_columns, model, top_k, min_probability))
    return {name: [cell for part in parts for cell in part[name]] for name in parts[0]}


def _batch_columns(
    model: "Model", top_k: int | None, min_probability: float | None, scores: "Floats"
) -> dict[str, list[Any]]:
    from textmaxent.model.classifying import as_probabilities, best_of, chosen_labels, ranked_labels

    probabilities = as_probabilities(model, scores)
    chosen = chosen_labels(model, probabilities, min_probability)
    results: dict[str, list[Any]]
    if model.multi_label:
        given = [
            sorted(row.nonzero()[0], key=lambda at: -shares[at])
            for row, shares in zip(chosen, probabilities, strict=True)
        ]
        results = {
            "labels": [[model.labels[at] for at in row] for row in given],
            "probabilities": [shares[row].tolist() for row, shares in zip(given, probabilities, strict=True)],
        }
    else:
        answers = zip(chosen.argmax(axis=1).tolist(), chosen.sum(axis=1).tolist(), strict=True)
        results = {
            "label": [model.labels[best] if is_sure else None for best, is_sure in answers],
            "probability": probabilities[range(len(chosen)), best_of(model, probabilities)].tolist(),
        }
    if top_k is not None:
        ranked = ranked_labels(model, probabilities, top_k)
        results["top"] = [[{"label": label, "probability": share} for label, share in row] for row in ranked]
    return results


class _TableWriter:
    """Writes each batch at once, so the first batch sets the widths of the columns."""

    def __init__(self, stream: TextIO, model: "Model") -> None:
        self._stream = stream
        self._heading = " | ".join(model.schema.inputs)
        self._widths: list[int] = []

    def write(self, results: dict[str, list[Any]], texts: Iterable[str]) -> None:
        lines = [
            list(map(_format_cell, row)) for row in zip(*results.values(), map(shortened, texts), strict=True)
        ]
        if not self._widths:
            lines.insert(0, [*results, visible(self._heading)])
            self._widths = column_widths(lines)
        self._stream.writelines(aligned(lines, self._widths))
        self._stream.flush()


@contextmanager
def _output(path: Path | None, form: str, model: "Model", exact_csv: bool) -> Iterator[_Writer]:
    """Open the output, and yield the function that writes a batch in the format `form`."""
    if form in RECORD_FORMATS:
        with record_output(path, form, exact_csv) as writer:
            yield lambda results, examples, rows: writer.write(results, rows)
    elif form in TOOL_FORMATS:
        from textmaxent.data.writing.tools import Draft, Project

        def write_drafts(results: dict[str, list[Any]], examples: Examples, rows: "Rows") -> None:
            answers, scores = next(iter(results.values())), results.get("probability")
            for row, text in enumerate(examples.inputs[model.schema.texts[0]]):
                write(Draft.of(text, rows.cells(row), answers[row], score=scores[row] if scores else None))

        with tool_output(path, form, Project.of_model(model)) as write:
            yield write_drafts
    else:
        with text_output(path) as stream:
            table = _TableWriter(stream, model)
            yield lambda results, examples, rows: table.write(results, row_texts(examples))


def _format_cell(cell: Any) -> str:
    if isinstance(cell, list):
        return ", ".join(map(_format_cell, cell)) or "-"
    if isinstance(cell, dict):
        return " ".join(map(_format_cell, cell.values()))
    return "-" if cell is None else f"{cell:.4f}" if isinstance(cell, float) else visible(cell)
