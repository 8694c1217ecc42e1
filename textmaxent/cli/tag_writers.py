"""The output formats of `tag`. Each writes a batch: its inputs, their tagged sentences and their rows."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, TextIO

from textmaxent.cli.highlighting import write_highlighted
from textmaxent.cli.outputs import RECORD_FORMATS, record_output, text_output
from textmaxent.cli.terminal import aligned, visible
from textmaxent.data.roles.multiword import word_positions
from textmaxent.data.source import Rows
from textmaxent.data.writing.conll import ConlluWriter, ConllWriter
from textmaxent.data.writing.records import RecordWriter
from textmaxent.model.model import Model
from textmaxent.model.raw_text import TaggedSentence, text_spans
from textmaxent.model.scored_spans import finds_spans
from textmaxent.sequence.joint import by_column

_Batch = list[list[TaggedSentence]]
_Writer = Callable[[Sequence[Any], _Batch, Rows], None]


@contextmanager
def tag_output(
    path: Path | None, form: str, model: Model, *, exact_csv: bool, marginals: bool, n_best: bool
) -> Iterator[_Writer]:
    labels, parts = model.layout.tag_columns, model.layout.label_parts
    if form in RECORD_FORMATS:
        with record_output(path, form, exact_csv) as writer:
            yield partial(
                _lined_up, partial(_write_records, writer, parts, finds_spans(model), marginals, n_best)
            )
        return
    with text_output(path) as stream:
        if form == "conllu":
            yield partial(_write_conll, ConlluWriter(stream, labels, list(map(str, model.labels))))
        elif form == "conll":
            yield partial(_lined_up, partial(_write_conll, ConllWriter(stream, labels)))
        else:
            on_screen = path is None and sys.stdout.isatty()
            yield partial(_lined_up, partial(_write_table, stream, parts or ("tag",), on_screen))


def _lined_up(write: _Writer, inputs: Sequence[Any], batch: _Batch, rows: Rows) -> None:
    """Put back the items of a treebank that are no words, with `_` for a tag."""
    if rows.whole is not None:
        column = next((name for name, cells in rows.columns.items() if cells == inputs), None)
        if column is not None:
            sentences = zip(batch, rows.whole.columns[column], word_positions(rows.whole), strict=True)
            batch = [[_spread(one, items, words) if words else one] for (one,), items, words in sentences]
            rows = rows.whole
    write(inputs, batch, rows)


def _spread(one: TaggedSentence, items: list[str], words: list[int]) -> TaggedSentence:
    def spread(values: Sequence[Any], gap: Any) -> list[Any]:
        placed = dict(zip(words, values, strict=True))
        return [placed.get(at, gap) for at in range(len(items))]

    return TaggedSentence(
        items,
        [],
        spread(one.tags, "_"),
        one.probabilities and spread(one.probabilities, 1.0),
        one.alternatives and [(spread(tags, "_"), share) for tags, share in one.alternatives],
        one.spans
        and [span._replace(start=words[span.start], end=words[span.end - 1] + 1) for span in one.spans],
    )


def _write_conll(
    writer: ConllWriter | ConlluWriter, inputs: Sequence[Any], batch: _Batch, rows: Rows
) -> None:
    if not any(isinstance(text, str) for text in inputs):
        writer.write([one.tokens for (one,) in batch], [list(map(str, one.tags)) for (one,) in batch], rows)
        return
    for text, sentences in zip(inputs, batch, strict=True):
        for one in sentences:
            writer.write_sentence(
                one.tokens, list(map(str, one.tags)), text=text if one.offsets else None, offsets=one.offsets
            )


def _write_records(
    writer: RecordWriter,
    parts: Sequence[str],
    spans: bool,
    marginals: bool,
    n_best: bool,
    inputs: Sequence[Any],
    batch: _Batch,
    rows: Rows,
) -> None:
    def joined(name: str) -> list[list[Any]]:
        return [[item for one in sentences for item in getattr(one, name)] for sentences in batch]

    results = {"tokens": joined("tokens"), "tags": joined("tags")}
    if parts:
        split = [by_column(tags, len(parts)) for tags in results["tags"]]
        results |= {part: [columns[at] for columns in split] for at, part in enumerate(parts)}
    if any(isinstance(text, str) for text in inputs):
        results["offsets"] = joined("offsets")
        results["sentences"] = [
            list(pairwise(accumulate((len(one.tokens) for one in found), initial=0))) for found in batch
        ]
    if spans:
        results["spans"] = [[span._asdict() for span in found] for found in map(text_spans, inputs, batch)]
    if marginals:
        results["probabilities"] = joined("probabilities")
    if n_best:
        results["n_best"] = [
            [
                {"sentence": number, "tags": tags, "probability": probability}
                for number, one in enumerate(sentences)
                for tags, probability in one.alternatives or ()
            ]
            for sentences in batch
        ]
    is_same = rows.columns.get("tokens") == results["tokens"]
    writer.write(results, rows, replaced=("tokens",) * is_same)


def _write_table(
    stream: TextIO, headings: Sequence[str], on_screen: bool, inputs: Sequence[Any], batch: _Batch, rows: Rows
) -> None:
    for one in (one for sentences in batch for one in sentences):
        if one.spans is not None and one.tokens:
            write_highlighted(stream, one, on_screen=on_screen)
        columns = [["token", *map(visible, one.tokens)]]
        for heading, parts in zip(headings, by_column(one.tags, len(headings)), strict=True):
            columns.append(list(map(visible, (heading, *parts))))
        if one.probabilities is not None:
            columns.append(["probability", *(f"{share:.4f}" for share in one.probabilities)])
        if one.offsets:
            columns.append(["offsets", *(f"{start}:{end}" for start, end in one.offsets)])
        for rank, (tags, probability) in enumerate(one.alternatives or (), 1):
            columns.append([f"#{rank} {probability:.4f}", *map(visible, tags)])
        stream.write("".join(aligned(list(zip(*columns, strict=True)))) + "\n")
    stream.flush()
