from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, TextIO

from typer import Argument, Option

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.cli.options import AsJson, DataOptions, EncoderPlace, ModelPath, Output
from textmaxent.cli.outputs import check_output, text_output
from textmaxent.cli.worklists import SENTENCE_FORMATS, Format, list_format, write_entries

if TYPE_CHECKING:
    from textmaxent.analysis.suggestion import Pick
    from textmaxent.analysis.worklists import Entry
    from textmaxent.model.model import Model


def suggest(
    model_path: ModelPath,
    pool: Annotated[
        list[str], Argument(metavar="POOL...", help="Texts to choose from: any DATA of predict or tag.")
    ],
    reading: DataOptions,
    n: Annotated[int, Option("--top", "-n", metavar="K", min=1, help="How many to pick.")] = 20,
    form: Format = None,
    output: Output = None,
    encoder: EncoderPlace = None,
    as_json: AsJson = False,
) -> None:
    """Pick the texts most worth labelling: unsure, and unlike each other."""
    from textmaxent.analysis import suggestion
    from textmaxent.analysis.worklists import label_column, labelled_places, pick_entries
    from textmaxent.data.finding.opening import open_source
    from textmaxent.data.reading import ExampleReader
    from textmaxent.model.storage import load_model

    form = list_format(form, as_json, output)
    check_output(output, model_path, *pool)
    model, columns = load_model(model_path, encoder), reading.choice()
    check_output(output, *model.extractor.files)
    if form in SENTENCE_FORMATS and model.layout.task != "tag":
        raise TextmaxentError(
            f"The {form} format is for a tagger, and this is a classifier. Use csv or jsonl."
        )
    options = replace(reading.reading("test"), layout=model.layout, chosen=columns)
    sources = [open_source(name, options) for name in pool]
    sources = [source.held() if source.once else source for source in sources]
    label_columns = [
        name for source in sources if (name := label_column(model.layout, source, columns.label))
    ]
    if columns.label_separator and not label_columns:
        raise TextmaxentError("--label-separator has no effect, since the pool has no labels. Leave it out.")
    readers = [ExampleReader(source, model.layout, columns, labelled=False) for source in sources]
    examples = Examples.join(reader.read_all() for reader in readers)
    check_output(output, *{place.origin for place in examples.places or ()})
    labelled = {place for source in sources for place in labelled_places(model, source, columns)}
    picks = suggestion.suggest(model, examples, n, labelled)
    entries = pick_entries(picks, model.layout, examples, sources, columns.label)
    with text_output(output) as stream:
        if form in SENTENCE_FORMATS:
            _write_sentences(stream, form, model, zip(picks, entries, strict=True), label_columns)
        else:
            write_entries(stream, form, entries, {"pool": len(examples), "labelled": len(labelled)})


def _write_sentences(
    stream: TextIO,
    form: str,
    model: "Model",
    picks: Iterable[tuple["Pick", "Entry"]],
    label_columns: Sequence[str],
) -> None:
    """With the model's tags wherever the pool has none, to be corrected."""
    from textmaxent.data.roles.tag_kinds import UNKNOWN_TAGS
    from textmaxent.data.writing.conll import ConlluWriter, ConllWriter, without_last_column

    tagset = list(map(str, model.labels))
    writer = ConllWriter(stream) if form == "conll" else ConlluWriter(stream, model.layout.label, tagset)
    for pick, (row, cells, _) in picks:
        assert pick.sentence is not None
        tags, column = list(map(str, pick.suggested)), next(filter(cells.__contains__, label_columns), "")
        given = cells.get(column)
        if isinstance(given, list) and len(given) == len(tags) and not pick.sentence.offsets:
            pairs = zip(given, tags, strict=True)
            tags = [tag if own in (None, "", *UNKNOWN_TAGS) else str(own) for own, tag in pairs]
        if row.format == form == "conll" and column == list(cells)[-1]:
            row = without_last_column(row)
        writer.write([pick.sentence.tokens], [tags], row)
