from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, TextIO

from typer import Argument, Option

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.cli.options import AsJson, DataOptions, EncoderPlace, ModelPath, Output
from textmaxent.cli.outputs import ExactCsv, text_output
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
    random_share: Annotated[
        float, Option(metavar="SHARE", help="How many of the picks are random, for honest scores: 0 to 1.")
    ] = 0.2,
    form: Format = None,
    output: Output = None,
    exact_csv: ExactCsv = False,
    encoder: EncoderPlace = None,
    as_json: AsJson = False,
) -> None:
    """Pick the texts most worth labelling: unsure, and unlike each other."""
    from textmaxent.analysis import suggestion
    from textmaxent.analysis.worklists import label_column, labelled_places, pick_entries
    from textmaxent.data.finding.opening import open_source
    from textmaxent.data.reading import ExampleReader
    from textmaxent.model.storage import load_model

    form = list_format(form, as_json, output, exact_csv)
    model, columns = load_model(model_path, encoder), reading.choice()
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
    labelled = {place for source in sources for place in labelled_places(model, source, columns)}
    picks = suggestion.suggest(model, examples, n, random_share, labelled)
    entries = pick_entries(picks, model.layout, examples, sources, columns.label)
    if form in SENTENCE_FORMATS:
        with text_output(output) as stream:
            _write_sentences(stream, form, model, zip(picks, entries, strict=True), label_columns)
    else:
        write_entries(output, form, entries, {"pool": len(examples), "labelled": len(labelled)}, exact_csv)


def _write_sentences(
    stream: TextIO,
    form: str,
    model: "Model",
    picks: Iterable[tuple["Pick", "Entry"]],
    label_columns: Sequence[str],
) -> None:
    """With the model's tags wherever the pool has none, to be corrected."""
    from textmaxent.data.names import PICKED_BY, all_matching
    from textmaxent.data.writing.conll import ConlluWriter, ConllWriter, without_last_column
    from textmaxent.sequence.joint import by_column, joint_tag

    labels, tagset = model.layout.tag_columns, list(map(str, model.labels))
    writer = ConllWriter(stream, labels) if form == "conll" else ConlluWriter(stream, labels, tagset)
    for pick, (row, cells, _) in picks:
        assert pick.sentence is not None
        found = (all_matching(name, list(cells)) for name in label_columns)
        own = next((columns for columns in found if len(columns) == len(labels)), [])
        parts = by_column(pick.suggested, len(labels))
        if own and not pick.sentence.offsets:
            parts = [_filled_in(cells[column], tags) for column, tags in zip(own, parts, strict=True)]
        if row.format == form == "conll" and own == list(cells)[-len(labels) :]:
            for _ in own:
                row = without_last_column(row)
        tags = list(map(joint_tag, zip(*parts, strict=True))) if len(parts) > 1 else parts[0]
        writer.write(
            [pick.sentence.tokens], [tags], row, (PICKED_BY, [pick.picked_by] if pick.picked_by else [])
        )


def _filled_in(given: object, suggested: list[str]) -> list[str]:
    from textmaxent.data.roles.tag_kinds import UNKNOWN_TAGS

    if not isinstance(given, list) or len(given) != len(suggested):
        return suggested
    pairs = zip(given, suggested, strict=True)
    return [tag if own in (None, "", *UNKNOWN_TAGS) else str(own) for own, tag in pairs]
