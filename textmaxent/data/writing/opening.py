"""Opens a writer of records: JSON Lines, CSV or an Excel workbook."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from textmaxent.base.errors import flag, listing, warn
from textmaxent.base.files import open_atomic, open_atomic_text
from textmaxent.data.writing.records import CsvWriter, JsonLinesWriter, RecordWriter


@contextmanager
def records_to_file(path: str | os.PathLike[str], form: str, *, exact_csv: bool) -> Iterator[RecordWriter]:
    """`form` is "jsonl", "csv" or "xlsx". The file is replaced only if the block ends without an error."""
    if form == "xlsx":
        from textmaxent.data.writing.workbook import workbook_writer

        with open_atomic(path) as file, workbook_writer(file) as writer:
            yield writer
    else:
        with (
            open_atomic_text(path) as stream,
            records_to_stream(stream, form, exact_csv=exact_csv) as records,
        ):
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
            f"runs no formula: {columns}. For exact cells, write .xlsx or give {flag('exact-csv')}."
        )
