"""The `audit` command, which finds labels that are probably wrong."""

import math
from typing import Annotated

from typer import Option

from textmaxent.base.errors import TextmaxentError
from textmaxent.cli.options import (
    AsJson,
    Batches,
    DataOptions,
    EncoderName,
    Language,
    Output,
    TemplateName,
    TrainingOptions,
    WeightColumn,
)
from textmaxent.cli.outputs import TOOL_FORMATS, ExactCsv, text_output, tool_output
from textmaxent.cli.progress import watching_steps
from textmaxent.cli.terminal import note
from textmaxent.cli.worklists import SENTENCE_FORMATS, Format, list_format, write_entries


def audit(
    data: Batches,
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
    """List the labels that are most likely wrong, as judged by cross-validation."""
    from textmaxent.analysis.labelling import audit as auditing
    from textmaxent.analysis.labelling.conll import write_audited_sentences
    from textmaxent.analysis.labelling.worklists import AuditList
    from textmaxent.data.writing.tools import Project
    from textmaxent.sequence.spans import scheme_of
    from textmaxent.training.run import open_job

    form = list_format(form, as_json, output, exact_csv)
    if everything and form == "table":
        raise TextmaxentError(
            "--all writes data to train on, so it cannot print a table. Give --format, or -o FILE.csv."
        )
    training.refuse("an audit", *auditing.UNUSED_SETTINGS)
    job = open_job(reading.input(data, "train", weight_column), training.spec(template, encoder, language))
    examples, schema = job.splits.train, job.extractor.schema
    for source in (reader.source for reader in job.readers):
        if form in SENTENCE_FORMATS and form != source.format:
            raise TextmaxentError(
                f"The {form} format copies the lines of DATA, which is {source.format}. Use jsonl."
            )
    coding = job.coding.with_labels_of(examples, schema.task)
    has_spans = schema.task == "tag" and scheme_of(coding.labels) is not None
    if form in TOOL_FORMATS:
        project = Project.of(schema, coding.labels, multi_label=coding.multi_label, has_spans=has_spans)
    with watching_steps() as observe:
        found = auditing.audit(job.extractor, job.settings, examples, n, folds, observe)

    listed = AuditList(found, schema, examples, job.readers)
    if form in SENTENCE_FORMATS:
        with text_output(output) as stream:
            write_audited_sentences(stream, listed.marked_rows(everything=everything))
    elif everything or form in TOOL_FORMATS:
        rows = listed.marked_rows(everything=everything)
        entries = sorted(rows, key=lambda entry: entry.results["doubt_rank"] or math.inf)
        if form in TOOL_FORMATS:
            with tool_output(output, form, project) as write:
                for entry in entries:
                    write(listed.draft(entry))
        else:
            write_entries(output, form, entries, found.summary(), exact_csv)
    else:
        write_entries(output, form, listed.doubts(), found.summary(), exact_csv)
    if has_spans:
        note(f"Doubtful spans: {found.doubtful:,}, among {found.judged:,} tokens.")
    else:
        note(
            f"Doubtful {'tags' if schema.task == 'tag' else 'examples'}: {found.doubtful:,} of "
            f"{found.judged:,}."
        )
