from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from typer import Option

from textmaxent.analysis.summary import shortened
from textmaxent.base.examples import Examples
from textmaxent.cli.cluster import ClusterOptions, ManyData
from textmaxent.cli.inputs import open_model, row_texts, unlabelled_batches
from textmaxent.cli.options import DataOptions, EncoderPlace, Fields, ModelPath, Output, Texts
from textmaxent.cli.outputs import RECORD_FORMATS, ExactCsv, output_format, record_output, text_output
from textmaxent.cli.terminal import aligned, column_widths, note, visible

if TYPE_CHECKING:
    from textmaxent.base.keys import Floats
    from textmaxent.model.model import Model

_FORMATS = ("table", *RECORD_FORMATS)


def predict(
    model_path: ModelPath,
    reading: DataOptions,
    cluster: ClusterOptions,
    data: ManyData = None,
    texts: Texts = None,
    fields: Fields = None,
    form: Annotated[str | None, Option("--format", help="table (default), jsonl, csv or xlsx.")] = None,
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
    cluster.check()
    model = open_model(model_path, encoder, "classify")
    may_abstain = model.decision.threshold(min_probability) is not None
    batches = unlabelled_batches(model, data, texts, fields, reading, same_columns=form in ("csv", "xlsx"))
    jobs = (((examples, top_k, min_probability), (examples, rows)) for examples, rows in batches)
    total = answered = 0
    opened = _table_output(output, model) if form == "table" else record_output(output, form, exact_csv)
    with cluster.applying(model, _results, jobs) as answers, opened as writer:
        for results, (examples, rows) in answers:
            total += len(examples)
            answered += sum(answer not in (None, []) for answer in next(iter(results.values())))
            if isinstance(writer, _TableWriter):
                writer.write(results, row_texts(examples))
            else:
                writer.write(results, rows)
    if may_abstain and total:
        note(f"Answered {answered:,} of {total:,} (coverage {answered / total:.4f}).")


def _results(
    model: "Model", examples: Examples, top_k: int | None, min_probability: float | None
) -> dict[str, list[Any]]:
    from textmaxent.model.classifying import by_batch

    parts = by_batch(model, examples, partial(_batch_results, model, top_k, min_probability))
    return {name: [cell for part in parts for cell in part[name]] for name in parts[0]}


def _batch_results(
    model: "Model", top_k: int | None, min_probability: float | None, scores: "Floats"
) -> dict[str, list[Any]]:
    from textmaxent.model.classifying import as_probabilities, chosen_labels, ranked_labels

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
            "probability": probabilities.max(axis=1).tolist(),
        }
    if top_k is not None:
        ranked = ranked_labels(model, probabilities, top_k)
        results["top"] = [[{"label": label, "probability": share} for label, share in row] for row in ranked]
    return results


class _TableWriter:
    """Columns as wide as the first batch needs, so that nothing is held back."""

    def __init__(self, stream: TextIO, model: "Model") -> None:
        self._stream = stream
        self._heading = " | ".join(model.layout.inputs)
        self._widths: list[int] = []

    def write(self, results: dict[str, list[Any]], texts: Iterable[str]) -> None:
        lines = [list(map(_shown, row)) for row in zip(*results.values(), map(shortened, texts), strict=True)]
        if not self._widths:
            lines.insert(0, [*results, visible(self._heading)])
            self._widths = column_widths(lines)
        self._stream.writelines(aligned(lines, self._widths))
        self._stream.flush()


@contextmanager
def _table_output(path: Path | None, model: "Model") -> Iterator[_TableWriter]:
    with text_output(path) as stream:
        yield _TableWriter(stream, model)


def _shown(cell: Any) -> str:
    if isinstance(cell, list):
        return ", ".join(map(_shown, cell)) or "-"
    if isinstance(cell, dict):
        return " ".join(map(_shown, cell.values()))
    return "-" if cell is None else f"{cell:.4f}" if isinstance(cell, float) else visible(cell)
