"""The output formats of `tag`. Each writes a batch: its inputs, their tagged sentences and their rows."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, TextIO
from zlib import crc32

from textmaxent.cli.outputs import RECORD_FORMATS, TOOL_FORMATS, record_output, text_output, tool_output
from textmaxent.cli.terminal import aligned, console, visible
from textmaxent.data.source import Rows
from textmaxent.data.treebanks import word_positions
from textmaxent.data.writing.conll import ConlluWriter, ConllWriter, conllu_writer
from textmaxent.data.writing.records import RecordWriter
from textmaxent.data.writing.tools import Draft, Project, spans_in_joined
from textmaxent.model.model import Model
from textmaxent.model.raw_text import TaggedSentence, text_spans
from textmaxent.model.scored_spans import finds_spans
from textmaxent.sequence.joint import by_column

_Batch = list[list[TaggedSentence]]
_Writer = Callable[[Sequence[Any], _Batch, Rows], None]
_SPAN_COLOURS = ("cyan", "green", "magenta", "yellow", "bright_blue", "red")


@contextmanager
def tag_output(
    path: Path | None, form: str, model: Model, *, exact_csv: bool, marginals: bool, n_best: bool
) -> Iterator[_Writer]:
    """Open the output, and yield the function that writes a batch in the format `form`."""
    labels = model.schema.output_columns
    parts = labels if len(labels) > 1 else ()
    if form in RECORD_FORMATS:
        with record_output(path, form, exact_csv) as writer:
            yield partial(
                _write_with_non_words,
                partial(_write_records, writer, parts, finds_spans(model), marginals, n_best),
            )
        return
    if form in TOOL_FORMATS:
        with tool_output(path, form, Project.of_model(model)) as write:
            yield partial(_write_drafts, write)
        return
    with text_output(path) as stream:
        if form == "conllu":
            yield partial(_write_conll, conllu_writer(stream, labels, model.schema, model.labels))
        elif form == "conll":
            yield partial(_write_with_non_words, partial(_write_conll, ConllWriter(stream, labels)))
        else:
            on_screen = path is None and sys.stdout.isatty()
            yield partial(_write_with_non_words, partial(_write_table, stream, parts or ("tag",), on_screen))


def _write_with_non_words(write: _Writer, inputs: Sequence[Any], batch: _Batch, rows: Rows) -> None:
    """Call `write` with a treebank's multiword tokens and empty nodes put back, tagged `_`."""
    if rows.whole is not None:
        column = next((name for name, cells in rows.columns.items() if cells == inputs), None)
        if column is not None:
            sentences = zip(batch, rows.whole.columns[column], word_positions(rows.whole), strict=True)
            batch = [
                [_restore_non_words(sentence, items, words) if words else sentence]
                for (sentence,), items, words in sentences
            ]
            rows = rows.whole
    write(inputs, batch, rows)


def _restore_non_words(sentence: TaggedSentence, items: list[str], words: list[int]) -> TaggedSentence:
    """Return the sentence with `items` as its tokens. `words` are the positions of those it has tagged."""

    def spread(values: Sequence[Any], gap: Any) -> list[Any]:
        placed = dict(zip(words, values, strict=True))
        return [placed.get(at, gap) for at in range(len(items))]

    return TaggedSentence(
        items,
        [],
        spread(sentence.tags, "_"),
        sentence.probabilities and spread(sentence.probabilities, 1.0),
        sentence.alternatives and [(spread(tags, "_"), share) for tags, share in sentence.alternatives],
        sentence.spans
        and [span._replace(start=words[span.start], end=words[span.end - 1] + 1) for span in sentence.spans],
    )


def _write_conll(
    writer: ConllWriter | ConlluWriter, inputs: Sequence[Any], batch: _Batch, rows: Rows
) -> None:
    if not any(isinstance(text, str) for text in inputs):
        writer.write(
            [sentence.tokens for (sentence,) in batch],
            [list(map(str, sentence.tags)) for (sentence,) in batch],
            rows,
        )
        return
    for text, sentences in zip(inputs, batch, strict=True):
        for sentence in sentences:
            writer.write_sentence(
                sentence.tokens,
                list(map(str, sentence.tags)),
                text=text if sentence.offsets else None,
                offsets=sentence.offsets,
                multiwords=sentence.multiwords,
            )


def _write_drafts(write: Callable[[Draft], None], inputs: Sequence[Any], batch: _Batch, rows: Rows) -> None:
    for row, (text, sentences) in enumerate(zip(inputs, batch, strict=True)):
        if isinstance(text, str):
            write(Draft.of(text, rows.cells(row), [span._asdict() for span in text_spans(text, sentences)]))
        else:
            (one,) = sentences
            write(Draft.of(one.tokens, rows.cells(row), spans_in_joined(one.tokens, one.tags)))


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
        return [[item for sentence in sentences for item in getattr(sentence, name)] for sentences in batch]

    results = {"tokens": joined("tokens"), "tags": joined("tags")}
    if parts:
        split = [by_column(tags, len(parts)) for tags in results["tags"]]
        results |= {part: [columns[at] for columns in split] for at, part in enumerate(parts)}
    if any(isinstance(text, str) for text in inputs):
        results["offsets"] = joined("offsets")
        results["sentences"] = [
            list(pairwise(accumulate((len(sentence.tokens) for sentence in found), initial=0)))
            for found in batch
        ]
    if spans:
        results["spans"] = [[span._asdict() for span in found] for found in map(text_spans, inputs, batch)]
    if marginals:
        results["probabilities"] = joined("probabilities")
    if n_best:
        results["n_best"] = [
            [
                {"sentence": number, "tags": tags, "probability": probability}
                for number, sentence in enumerate(sentences)
                for tags, probability in sentence.alternatives or ()
            ]
            for sentences in batch
        ]
    is_same = rows.columns.get("tokens") == results["tokens"]
    writer.write(results, rows, replaced=("tokens",) * is_same)


def _write_table(
    stream: TextIO, headings: Sequence[str], on_screen: bool, inputs: Sequence[Any], batch: _Batch, rows: Rows
) -> None:
    for sentence in (sentence for sentences in batch for sentence in sentences):
        if sentence.spans is not None and sentence.tokens:
            _write_highlighted(stream, sentence, on_screen=on_screen)
        columns = [["token", *map(visible, sentence.tokens)]]
        for heading, parts in zip(headings, by_column(sentence.tags, len(headings)), strict=True):
            columns.append(list(map(visible, (heading, *parts))))
        if sentence.probabilities is not None:
            columns.append(["probability", *(f"{share:.4f}" for share in sentence.probabilities)])
        if sentence.offsets:
            columns.append(["offsets", *(f"{start}:{end}" for start, end in sentence.offsets)])
        for rank, (tags, probability) in enumerate(sentence.alternatives or (), 1):
            columns.append([f"#{rank} {probability:.4f}", *map(visible, tags)])
        stream.write("".join(aligned(list(zip(*columns, strict=True)))) + "\n")
    stream.flush()


def _write_highlighted(stream: TextIO, sentence: TaggedSentence, *, on_screen: bool) -> None:
    """Write a sentence on one line with its spans marked: `We met [Ada Lovelace | PER 0.97] there`."""
    pieces = list(_styled_pieces(sentence))
    if not on_screen:
        stream.write("".join(piece for piece, _ in pieces) + "\n")
        return
    from rich.text import Text

    # `stream` would escape the colour codes, so Rich prints directly.
    console().print(Text.assemble(*pieces), soft_wrap=True)


def _styled_pieces(sentence: TaggedSentence) -> Iterator[tuple[str, str]]:
    """Yield the spans and the text between them, each with its Rich style."""
    tokens, offsets = sentence.tokens, sentence.offsets

    def gap(at: int) -> str:
        touches = bool(offsets) and at < len(tokens) and offsets[at - 1][1] == offsets[at][0]
        return "" if touches or at in (0, len(tokens)) else " "

    def words(start: int, end: int) -> str:
        return visible("".join(gap(at) * (at > start) + tokens[at] for at in range(start, end)))

    done = 0
    for label, start, end, probability in sentence.spans or ():
        if done < start:
            yield gap(done) + words(done, start), ""
        yield gap(start), ""
        colour = _SPAN_COLOURS[crc32(ascii(label).encode()) % len(_SPAN_COLOURS)]
        yield f"[{words(start, end)} | {visible(label)} {probability:.2f}]", f"bold {colour}"
        done = end
    yield gap(done) + words(done, len(tokens)), ""
