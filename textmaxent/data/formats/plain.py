"""A text a line: alone, even if it is empty, or after its label and a space."""

from collections.abc import Iterator

from textmaxent.data.formats.lines import TextFile, is_fence
from textmaxent.data.formats.records import record_batches
from textmaxent.data.source import ReadOptions, Rows, Source, grouped


def open_lines(file: TextFile, options: ReadOptions) -> Source:
    def read() -> Iterator[Rows]:
        for batch in grouped(file.lines(), lambda line: len(line[1]), file.is_waiting):
            texts = [line.rstrip("\r\n") for _, line in batch]
            yield Rows({"text": texts}, file.name, [number for number, _ in batch])

    return Source(file.name, ("text",), read, "lines", once=file.once)


def open_label_text(file: TextFile, options: ReadOptions) -> Source:
    def examples() -> Iterator[tuple[int, dict[str, str]]]:
        for number, line in file.lines():
            if line.strip() and not is_fence(line):
                label, *text = line.strip().split(maxsplit=1)
                yield number, {"label": label, "text": "".join(text)}

    def read() -> Iterator[Rows]:
        return record_batches(file.name, examples(), "line", file.is_waiting)

    return Source(file.name, ("label", "text"), read, "label-text", once=file.once)
