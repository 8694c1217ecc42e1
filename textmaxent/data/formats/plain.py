"""A text a line: alone, even if it is empty, or after its label and a space. Or a text a file."""

from collections.abc import Iterator
from pathlib import Path

from textmaxent.base.errors import TextmaxentError
from textmaxent.data.formats.lines import LONGEST_LINE, TextFile, is_fence
from textmaxent.data.formats.records import record_batches
from textmaxent.data.source import ReadOptions, Rows, Source, grouped


def open_lines(file: TextFile, options: ReadOptions) -> Source:
    def read() -> Iterator[Rows]:
        for batch in grouped(file.lines(), lambda line: len(line[1]), file.is_waiting):
            texts = [line.rstrip("\r\n") for _, line in batch]
            yield Rows({"text": texts}, file.name, [number for number, _ in batch])

    return Source(file.name, ("text",), read, "lines", once=file.once)


def open_document(path: Path | None, options: ReadOptions) -> Source:
    name = "standard input" if path is None else str(path)
    columns = {"file": [str(path or "-")], "text": [document_text(path, options)]}
    return Source(name, tuple(columns), lambda: iter([Rows(columns, name, [1])]), "documents")


def document_text(path: Path | None, options: ReadOptions) -> str:
    """A tagger's offsets index the file's own text, so for it the line ends stay as they are."""
    file = TextFile(path, options.encoding, exact=options.known_task == "tag")
    lines, length = [], 0
    for _, line in file.lines():
        lines.append(line)
        length += len(line)
        if length > LONGEST_LINE:
            raise TextmaxentError(
                f"{file.name} is longer than the limit of {LONGEST_LINE:,} characters a document."
            )
    return "".join(lines) if options.known_task == "tag" else "\n".join(one.rstrip("\r\n") for one in lines)


def open_label_text(file: TextFile, options: ReadOptions) -> Source:
    def examples() -> Iterator[tuple[int, dict[str, str]]]:
        for number, line in file.lines():
            if line.strip() and not is_fence(line):
                label, *text = line.strip().split(maxsplit=1)
                yield number, {"label": label, "text": "".join(text)}

    def read() -> Iterator[Rows]:
        return record_batches(file.name, examples(), "line", file.is_waiting)

    return Source(file.name, ("label", "text"), read, "label-text", once=file.once)
