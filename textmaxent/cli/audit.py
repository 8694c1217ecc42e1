import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, TextIO

from typer import Option

from textmaxent.base.errors import TextmaxentError
from textmaxent.cli.options import (
    AsJson,
    Data,
    DataOptions,
    EncoderName,
    Language,
    Output,
    TemplateName,
    TrainingOptions,
    WeightColumn,
)
from textmaxent.cli.outputs import ExactCsv, text_output
from textmaxent.cli.progress import watching_steps
from textmaxent.cli.terminal import note
from textmaxent.cli.worklists import SENTENCE_FORMATS, Format, list_format, write_entries

if TYPE_CHECKING:
    from textmaxent.analysis.worklists import Entry


def audit(
    data: Data,
    training: TrainingOptions,
    reading: DataOptions,
    n: Annotated[
        int | None,
        Option("--top", "-n", metavar="K", min=1, help="List K labels. Default: the doubtful ones."),
    ] = None,
    everything: Annotated[
        bool, Option("--all", help="Write the other rows too, so that the file can replace DATA.")
    ] = False,
    form: Format = None,
    output: Output = None,
    exact_csv: ExactCsv = False,
    template: TemplateName = None,
    folds: Annotated[int, Option(metavar="K", help="How many folds to train.")] = 5,
    encoder: EncoderName = None,
    language: Language = None,
    weight_column: WeightColumn = None,
    as_json: AsJson = False,
) -> None:
    """List the labels that are most likely wrong, by models trained without them."""
    from textmaxent.analysis import audit as auditing
    from textmaxent.analysis.data_checks import warn_of_data_faults
    from textmaxent.analysis.worklists import audit_entries, marked_rows
    from textmaxent.training.preparing import prepare

    form = list_format(form, as_json, output, exact_csv)
    if everything and form == "table":
        raise TextmaxentError(
            "--all writes data to train on, which a table is not. Give --format, or -o FILE.csv."
        )
    training.refuse("an audit", *auditing.UNUSED_SETTINGS)
    columns = reading.choice(weight_column)
    prepared = prepare(
        data, reading.reading("train"), columns, template, language, training.overrides(), encoder=encoder
    )
    extractor, source, layout = prepared.extractor, prepared.reader.source, prepared.extractor.layout
    if form in SENTENCE_FORMATS and form != source.format:
        raise TextmaxentError(
            f"The {form} format copies the lines of DATA, which is {source.format}. Use jsonl."
        )
    examples = prepared.reader.read_all()
    warn_of_data_faults(extractor, examples)
    with watching_steps() as observe:
        found = auditing.audit(extractor, prepared.settings, examples, n, folds, observe)

    if form in SENTENCE_FORMATS:
        with text_output(output) as stream:
            _write_sentences(stream, marked_rows(found, layout, examples, source, everything=everything))
    else:
        if everything:
            rows = marked_rows(found, layout, examples, source, everything=True)
            entries = sorted(rows, key=lambda entry: entry.results["doubt_rank"] or math.inf)
        else:
            entries = audit_entries(found, layout, examples, source)
        write_entries(output, form, entries, found.summary(), exact_csv)
    note(
        f"Doubtful {'tags' if layout.task == 'tag' else 'examples'}: {found.doubtful:,} of {found.judged:,}."
    )


def _write_sentences(stream: TextIO, entries: Iterable["Entry"]) -> None:
    """They stay in the data's order, which keeps its documents whole."""
    from textmaxent.data.writing.conll import with_comments

    comment = "{doubt_rank}: token {0}, {token}, is {given_label}; suggested {suggested_label}"
    for row, _, results in entries:
        assert row.raw is not None
        comments = [comment.format(one["token_index"] + 1, **one) for one in results["doubts"] or ()]
        stream.writelines(line + "\n" for line in with_comments(row.raw[0], "doubt", comments))
