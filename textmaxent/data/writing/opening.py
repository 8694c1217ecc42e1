"""The writer for a format of records: JSON Lines, CSV or an Excel workbook."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from textmaxent.base.errors import listing, warn
from textmaxent.base.files import replacing, replacing_text
from textmaxent.data.writing.records import CsvWriter, JsonLinesWriter, RecordWriter


@contextmanager
def records_to_file(path: str | os.PathLike[str], form: str, *, exact_csv: bool) -> Iterator[RecordWriter]:
    """`form` is "jsonl", "csv" or "xlsx". The file is replaced only if the block ends without an error."""
    if form == "xlsx":
        from textmaxent.data.writing.workbook import workbook_writer

        with replacing(path) as file, workbook_writer(file) as writer:
            yield writer
    else:
        with replacing_text(path) as stream, records_to_stream(stream, form, exact_csv=exact_csv) as records:
            yield records


@contextmanager
def records_to_stream(stream: TextIO, form: str, *, exact_csv: bool) -> Iterator[RecordWriter]:
    """`form` is "jsonl" or "csv". At the end, a warning counts the CSV cells that were guarded."""
    if form == "jsonl":
        yield JsonLinesWriter(stream)
        return
    writer = CsvWriter(stream, exact=exact_csv)
    yield writer
    if total := writer.guarded.total():
        columns = listing((f"{count:,} in {name!r}" for name, count in writer.guarded.items()), 5)
        warn(
            f"Guarded {total:,} cell{'s' * (total > 1)} with a leading apostrophe, so that a spreadsheet "
            f"runs no formula: {columns}. For exact cells, write .xlsx or give --exact-csv "
            "(exact_csv=True in Python)."
        )
