"""The `tag` command. Its output formats are in tag_writers.py."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option

from textmaxent.base.errors import TextmaxentError
from textmaxent.cli.cluster import ClusterOptions, ManyData
from textmaxent.cli.inputs import open_model, unlabelled_batches
from textmaxent.cli.options import Beam, DataOptions, EncoderPlace, Fields, ModelPath, Output, Texts
from textmaxent.cli.outputs import RECORD_FORMATS, TOOL_FORMATS, ExactCsv, output_format

if TYPE_CHECKING:
    from textmaxent.data.source import Rows

_FORMATS = ("table", *RECORD_FORMATS, "conll", "conllu", *TOOL_FORMATS)


def tag(
    model_path: ModelPath,
    reading: DataOptions,
    cluster: ClusterOptions,
    data: ManyData = None,
    texts: Texts = None,
    fields: Fields = None,
    form: Annotated[
        str | None,
        Option(
            "--format",
            help="table (default), jsonl, csv, xlsx, conll, conllu, label-studio, prodigy or doccano.",
        ),
    ] = None,
    output: Output = None,
    exact_csv: ExactCsv = False,
    marginals: Annotated[bool, Option("--marginals", help="Also give each tag's probability.")] = False,
    n_best: Annotated[int | None, Option(metavar="N", help="Also list the N likeliest sequences.")] = None,
    min_probability: Annotated[
        float | None,
        Option(metavar="P", help="Leave out spans less likely than P. Default: the model's own, if any."),
    ] = None,
    fixed_column: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="A column of DATA with tags to keep, or several for a joint tagger; _ leaves one free.",
        ),
    ] = None,
    split_sentences: Annotated[
        bool, Option(help="Find the sentences in raw text. Without this, each text or line is one sentence.")
    ] = True,
    beam: Beam = None,
    encoder: EncoderPlace = None,
) -> None:
    """Tag raw text or given tokens. Output in the input's own format keeps its other columns."""
    from textmaxent.cli.tag_writers import tag_output
    from textmaxent.data.labels.fixed import read_fixed_tags
    from textmaxent.model.raw_text import tag_inputs
    from textmaxent.model.scored_spans import check_spans, finds_spans
    from textmaxent.model.tagging import Search

    form = output_format(form, output, _FORMATS, exact_csv)
    is_conll = form in ("conll", "conllu")
    if (marginals or n_best is not None) and (is_conll or form in TOOL_FORMATS):
        raise TextmaxentError(f"The {form} format has no place for --marginals or --n-best. Use jsonl.")
    if min_probability is not None and n_best is not None:
        raise TextmaxentError(
            "--min-probability cannot filter the whole sequences that --n-best lists. Give one or the other."
        )
    cluster.check()
    model = open_model(model_path, encoder, "tag")
    if min_probability is not None:
        check_spans(model, "--min-probability")
        model.decision.threshold(min_probability)  # Refuses a bad value before any data is read.
    batches = unlabelled_batches(
        model,
        data,
        texts,
        fields,
        reading,
        same_columns=form in ("conll", "csv", "xlsx"),
        wanted=(fixed_column, *fixed_column.split(",")) if fixed_column else (),
    )

    def search(rows: "Rows") -> Search:
        return Search(
            None if fixed_column is None else read_fixed_tags(model.schema, rows, fixed_column), beam
        )

    jobs = (((examples, search(rows)), (examples, rows)) for examples, rows in batches)
    spans = not is_conll and finds_spans(model)
    tag_batch = partial(
        tag_inputs,
        marginals=marginals,
        n_best=n_best,
        spans=spans,
        min_probability=min_probability,
        finds_sentences=split_sentences,
    )
    opened = tag_output(
        output, form, model, exact_csv=exact_csv, marginals=marginals, n_best=n_best is not None
    )
    with cluster.map_jobs(model, tag_batch, jobs) as answers, opened as write:
        for tagged, (examples, rows) in answers:
            write(examples.inputs[model.schema.texts[0]], tagged, rows)
