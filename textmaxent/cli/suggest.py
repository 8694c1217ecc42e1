"""The `suggest` command, which picks the texts to label next."""

from typing import Annotated

from typer import Argument, Option

from textmaxent.base.errors import TextmaxentError
from textmaxent.cli.options import AsJson, DataOptions, EncoderPlace, ModelPath, Output
from textmaxent.cli.outputs import TOOL_FORMATS, ExactCsv, text_output, tool_output
from textmaxent.cli.worklists import SENTENCE_FORMATS, Format, list_format, write_entries


def suggest(
    model_path: ModelPath,
    pool: Annotated[
        list[str], Argument(metavar="POOL...", help="Texts to choose from: any DATA of predict or tag.")
    ],
    reading: DataOptions,
    n: Annotated[int, Option("--top", "-n", metavar="K", min=1, help="How many to pick.")] = 20,
    random_share: Annotated[
        float, Option(metavar="SHARE", help="The share of random picks, for unbiased scores: 0 to 1.")
    ] = 0.2,
    form: Format = None,
    output: Output = None,
    exact_csv: ExactCsv = False,
    encoder: EncoderPlace = None,
    as_json: AsJson = False,
) -> None:
    """Pick varied texts that the model is unsure of, to be labelled next."""
    from textmaxent.analysis.labelling.conll import write_picked_sentences
    from textmaxent.analysis.labelling.worklists import suggest_from
    from textmaxent.data.writing.tools import Project
    from textmaxent.model.storage import load_model

    form = list_format(form, as_json, output, exact_csv)
    model = load_model(model_path, encoder)
    if form in SENTENCE_FORMATS and model.schema.task != "tag":
        raise TextmaxentError(
            f"The {form} format is for a tagger, and this is a classifier. Use csv or jsonl."
        )
    project = Project.of_model(model) if form in TOOL_FORMATS else None
    given = [reading.input(name, "test") for name in pool]
    found = suggest_from(model, given, n, random_share, by_sentence=form in SENTENCE_FORMATS)
    for option in () if found.label_columns else given[0].options.chosen.label_options:
        raise TextmaxentError(f"{option} has no effect, since the pool has no labels. Leave it out.")
    if form in SENTENCE_FORMATS:
        with text_output(output) as stream:
            picks = zip(found.picks, found.entries, strict=True)
            write_picked_sentences(stream, form, model, picks, found.label_columns)
    elif project:
        with tool_output(output, form, project) as write:
            for draft in found.drafts():
                write(draft)
    else:
        write_entries(output, form, found.entries, found.summary, exact_csv)
