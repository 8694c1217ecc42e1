"""What `audit` and `suggest` share: how their lists are written."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from textmaxent.analysis.summary import cell_text
from textmaxent.base.errors import TextmaxentError
from textmaxent.cli.outputs import RECORD_FORMATS, output_format, record_output, text_output
from textmaxent.cli.terminal import aligned, visible

if TYPE_CHECKING:
    from textmaxent.analysis.worklists import Entry

SENTENCE_FORMATS = ("conll", "conllu")
Format = Annotated[
    str | None,
    Option("--format", help="table (default), csv, xlsx, jsonl or json; for a tagger, conll or conllu."),
]

_FORMATS = ("table", *RECORD_FORMATS, "json", *SENTENCE_FORMATS)
_LONG = 20
_LONGEST_SHOWN = 200


def list_format(form: str | None, as_json: bool, output: Path | None, exact_csv: bool) -> str:
    if as_json and form not in (None, "json"):
        raise TextmaxentError("--json is short for --format json. Give one or the other.")
    return output_format("json" if as_json else form, output, _FORMATS, exact_csv)


def write_entries(
    path: Path | None, form: str, entries: Sequence["Entry"], summary: Mapping[str, Any], exact_csv: bool
) -> None:
    """Only `json` has a place for the `summary`."""
    from textmaxent.data.writing.records import as_json

    records = [entry.record() for entry in entries]
    results = list(entries[0].results) if entries else []
    own = list(dict.fromkeys(name for record in records for name in record if name not in results))
    if form in RECORD_FORMATS:
        with record_output(path, form, exact_csv) as writer:
            if records:
                writer.write({name: [record.get(name) for record in records] for name in (*own, *results)})
        return
    with text_output(path) as stream:
        if form == "json":
            stream.write(json.dumps(as_json({**summary, "rows": records}), indent=2) + "\n")
        elif records:
            stream.writelines(aligned(_table(entries, records, own)))


def _table(
    entries: Sequence["Entry"], records: Sequence[Mapping[str, Any]], own: list[str]
) -> list[list[str]]:
    """The findings come first, and long columns last in their order. One that says nothing is left out."""
    columns = {
        name: [
            _shown(record.get(name), ", " if name.endswith(("label", "labels")) else " ")
            for record in records
        ]
        for name in (*entries[0].results, *own)
    }
    if len(set(columns["found_in"])) == 1:
        del columns["found_in"]
    headings = {"found_at": entries[0].row.unit, "given_probability": "p", "suggested_probability": "p"}
    shown = [name for name, cells in columns.items() if name not in own or set("".join(cells)) - set("-_ ")]
    shown.sort(key=lambda name: min(max(map(len, columns[name])), _LONG) if name in (*own, "context") else 0)
    header = [visible(name if name in own else headings.get(name, name.replace("_", " "))) for name in shown]
    return [header, *map(list, zip(*(columns[name] for name in shown), strict=True))]


def _shown(cell: Any, separator: str) -> str:
    if isinstance(cell, list):
        text = separator.join(map(str, cell)) or "-"
    else:
        text = str(cell) if isinstance(cell, int) else cell_text(cell)
    return visible(text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "…")
