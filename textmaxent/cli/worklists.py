"""Writes the lists of `audit` and `suggest`, as a table, records or JSON."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from textmaxent.analysis.summary import cell_text
from textmaxent.base.errors import TextmaxentError
from textmaxent.cli.outputs import RECORD_FORMATS, TOOL_FORMATS, output_format, record_output, text_output
from textmaxent.cli.terminal import aligned, visible

if TYPE_CHECKING:
    from textmaxent.analysis.labelling.worklists import Entry

SENTENCE_FORMATS = ("conll", "conllu")
Format = Annotated[
    str | None,
    Option(
        "--format",
        help="table (default), csv, xlsx, jsonl, json, label-studio, prodigy, doccano, conll or conllu.",
    ),
]

_FORMATS = ("table", *RECORD_FORMATS, "json", *SENTENCE_FORMATS, *TOOL_FORMATS)
_SAID_BY_OTHER_COLUMNS = ("token_index", "given_spans", "suggested_spans")
_WIDE_COLUMN = 20
_MAX_CELL_CHARACTERS = 200


def list_format(form: str | None, as_json: bool, output: Path | None, exact_csv: bool) -> str:
    if as_json and form not in (None, "json"):
        raise TextmaxentError("--json is short for --format json. Give one or the other.")
    return output_format("json" if as_json else form, output, _FORMATS, exact_csv)


def write_entries(
    path: Path | None, form: str, entries: Sequence["Entry"], summary: Mapping[str, Any], exact_csv: bool
) -> None:
    """Write the entries in the format `form`. Only JSON includes the `summary`."""
    from textmaxent.data.writing.records import as_json

    records = [entry.record() for entry in entries]
    results = list(entries[0].results) if entries else []
    data_columns = list(dict.fromkeys(name for record in records for name in record if name not in results))
    if form in RECORD_FORMATS:
        with record_output(path, form, exact_csv) as writer:
            if records:
                writer.write(
                    {name: [record.get(name) for record in records] for name in (*data_columns, *results)}
                )
        return
    with text_output(path) as stream:
        if form == "json":
            stream.write(json.dumps(as_json({**summary, "rows": records}), indent=2) + "\n")
        elif records:
            stream.writelines(aligned(_table(entries, records, data_columns)))


def _table(
    entries: Sequence["Entry"], records: Sequence[Mapping[str, Any]], data_columns: list[str]
) -> list[list[str]]:
    """Return the header and rows: the findings, then the data's columns from narrow to wide.

    Columns of the data that are blank in every row are left out.
    """
    columns = {
        name: [
            _format_cell(record.get(name), ", " if name.endswith(("label", "labels")) else " ")
            for record in records
        ]
        for name in (*entries[0].results, *data_columns)
        if not ("span" in entries[0].results and name in _SAID_BY_OTHER_COLUMNS)
    }
    if len(set(columns["found_in"])) == 1:
        del columns["found_in"]
    headings = {"found_at": entries[0].row.unit, "given_probability": "p", "suggested_probability": "p"}
    shown = [
        name
        for name, cells in columns.items()
        if name not in data_columns or set("".join(cells)) - set("-_ ")
    ]
    shown.sort(
        key=lambda name: (
            min(max(map(len, columns[name])), _WIDE_COLUMN) if name in (*data_columns, "context") else 0
        )
    )
    header = [
        visible(name if name in data_columns else headings.get(name, name.replace("_", " ")))
        for name in shown
    ]
    return [header, *map(list, zip(*(columns[name] for name in shown), strict=True))]


def _format_cell(cell: Any, separator: str) -> str:
    if isinstance(cell, list):
        text = separator.join(map(_format_item, cell)) or "-"
    else:
        text = str(cell) if isinstance(cell, int) else cell_text(cell)
    return visible(text if len(text) <= _MAX_CELL_CHARACTERS else text[:_MAX_CELL_CHARACTERS] + "…")


def _format_item(item: Any) -> str:
    is_span = isinstance(item, dict) and {"text", "label"} <= item.keys()
    return "[{text} | {label}]".format(**item) if is_span else str(item)
