"""Plain text: a text a line, a label and a text a line, or a whole file as one text."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import pairwise
from pathlib import Path

from textmaxent.base.errors import TextmaxentError, flag
from textmaxent.data.formats.lines import MAX_LINE_LENGTH, DataFile, filled_lines
from textmaxent.data.formats.records import record_batches
from textmaxent.data.source import ReadOptions, Rows, Source, in_batches

_MIN_WRAP_WIDTH, _MIN_BROKEN_SHARE = 20, 0.3
# These three are relative to the width at which the text seems to be wrapped.
_FULL_SHARE, _CASELESS_FULL_SHARE, _MAX_OVERHANG = 0.7, 0.85, 1.3
_SENTENCE_END = re.compile(r"[.!?…؟।](\s|$)|[。！？]")


class Verdict(Enum):
    """Whether lines that resemble a format are really in it, or are ordinary sentences."""

    STRUCTURED = auto()
    PLAIN = auto()
    UNCLEAR = auto()


def open_lines(file: DataFile, options: ReadOptions) -> Source:
    """Every line is a text, even a blank one, so that answers line up with the input."""

    def read() -> Iterator[Rows]:
        for batch in in_batches(file.lines(), lambda line: len(line[1]), file.is_waiting):
            texts = [line.rstrip("\r\n") for _, line in batch]
            yield Rows({"text": texts}, file.name, [number for number, _ in batch])

    return Source(file.name, ("text",), read, "lines", states_layout=True, once=file.once)


def refuse_wrapped_lines(source: Source) -> None:
    """Refuse to tag line by line if many lines are nearly full and stop in the middle of a sentence."""
    lines = [line.strip() for line in source.cells("text")]
    pairs = [pair for pair in pairwise(lines) if all(pair)]
    lengths = sorted(filter(None, map(len, lines))) or [0]
    width = lengths[len(lengths) * 2 // 3]  # The longest line may be one long address.

    def is_broken(line: str, after: str) -> bool:
        # In a script with no capitals, only a line's length shows that its sentence goes on.
        is_caseless = after[0].isalpha() and after[0].lower() == after[0].upper()
        is_full = len(line) > (_CASELESS_FULL_SHARE if is_caseless else _FULL_SHARE) * width
        return is_full and not _SENTENCE_END.match(line[-1]) and (is_caseless or after[0].islower())

    broken = [line for line, after in pairs if is_broken(line, after)]
    is_even = sum(length > _MAX_OVERHANG * width for length in lengths) <= max(len(lengths) // 20, 1)
    has_sentences = any(map(_SENTENCE_END.search, lines))
    if (
        has_sentences
        and is_even
        and width >= _MIN_WRAP_WIDTH
        and len(broken) >= max(2, _MIN_BROKEN_SHARE * len(pairs))
    ):
        raise TextmaxentError(
            f"The lines of {source.name} seem to stop in the middle of sentences, as in "
            f"'…{broken[0][-30:]}'. Give {flag('input-format', 'document')} to read it as running text, or "
            f"{flag('input-format', 'lines')} if each line is a text of its own."
        )


def open_document(file: DataFile, options: ReadOptions) -> Source:
    columns = {"file": [str(file.path or "-")], "text": [document_text(file.path, options)]}
    rows = Rows(columns, file.name, [1])
    return Source(file.name, tuple(columns), lambda: iter([rows]), "documents", states_layout=True)


def document_text(path: Path | None, options: ReadOptions) -> str:
    """The whole text of a file. For a tagger the line ends stay as they are, so that offsets fit the file."""
    file = DataFile(path, options.encoding, exact=options.known_task == "tag")
    lines, length = [], 0
    for _, line in file.lines():
        lines.append(line)
        length += len(line)
        if length > MAX_LINE_LENGTH:
            raise TextmaxentError(
                f"{file.name} is longer than the limit of {MAX_LINE_LENGTH:,} characters a document."
            )
    return "".join(lines) if options.known_task == "tag" else "\n".join(one.rstrip("\r\n") for one in lines)


def open_label_text(file: DataFile, options: ReadOptions) -> Source:
    def examples() -> Iterator[tuple[int, dict[str, str]]]:
        for number, line in filled_lines(file.lines()):
            label, *text = line.strip().split(maxsplit=1)
            yield number, {"label": label, "text": "".join(text)}

    def read() -> Iterator[Rows]:
        return record_batches(file.name, examples(), "line", file.is_waiting)

    return Source(file.name, ("label", "text"), read, "label-text", states_layout=True, once=file.once)
