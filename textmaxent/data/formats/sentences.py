"""The shared reader of files with a line for each token and a blank line after each sentence."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from textmaxent.data.formats.lines import DataFile
from textmaxent.data.source import RawSentence, ReadOptions, Rows, in_batches

DOCUMENT_MARKER = "-DOCSTART-"
_DOCUMENT_OPENINGS = (DOCUMENT_MARKER, "# newdoc")
_MAX_SENTENCES_IN_DOCUMENT = 2000

Parsed = tuple[list[int], list[Any]]
"""The indexes of a sentence's lines that hold tokens, and the contents of those lines in one flat list."""

BlockParser = Callable[[int, list[str]], Parsed]
"""Parses the lines between two blank lines, given the number of the first."""

ColumnPicker = Callable[[list[Any], int], list[Any]]
"""Takes the contents of a sentence's lines and a column's position, and gives that column."""

_Sentence = tuple[int, list[Any], RawSentence]


class _LazyColumns(Mapping[str, list[Any]]):
    """Cuts out a column when it is first asked for. A tagger reads only two of CoNLL-U's ten."""

    def __init__(self, names: tuple[str, ...], sentences: Sequence[list[Any]], pick: ColumnPicker) -> None:
        self._positions = {name: at for at, name in enumerate(names)}
        self._sentences = sentences
        self._pick = pick
        self._picked: dict[str, list[Any]] = {}

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self._picked:
            at = self._positions[name]
            self._picked[name] = _share_equal_strings(
                [self._pick(sentence, at) for sentence in self._sentences]
            )
        return self._picked[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)


def _share_equal_strings(column: list[list[Any]]) -> list[list[Any]]:
    """Let equal cells be one object. A string for each token would take most of a corpus's memory."""
    if not isinstance(next(chain.from_iterable(column), None), str):
        return column
    first_like = dict[str, str]().setdefault
    return [list(map(first_like, cells, cells)) for cells in column]


def sentence_batches(
    file: DataFile,
    options: ReadOptions,
    format: str,
    names: tuple[str, ...],
    parse: BlockParser,
    pick: ColumnPicker | None = None,
) -> Iterator[Rows]:
    """Read the file in batches of whole documents.

    Without `pick`, `parse` must give the cells of the first token, then those of the second, and so on.
    """
    pick = pick or (lambda cells, at: cells[at :: len(names)])
    may_wait = not file.interactive or (options.schema is not None and options.schema.reads_documents)
    documents = _documents(_sentences(file, parse), may_wait=may_wait)
    for batch in in_batches(documents, _characters, file.is_waiting):
        numbers, contents, raw = zip(*chain.from_iterable(batch), strict=True)
        ids = [document[0][0] for document in batch for _ in document]
        yield Rows(
            _LazyColumns(names, contents, pick), file.name, numbers, documents=ids, raw=raw, format=format
        )


def _documents(sentences: Iterator[_Sentence], *, may_wait: bool) -> Iterator[list[_Sentence]]:
    """Group sentences into documents. Before the first document marker, each sentence is a document.

    Unless the reader `may_wait` for a document's end, every sentence is one.
    """
    document: list[_Sentence] = []
    for sentence in sentences:
        lines, tokens = sentence[2]
        opens = (
            may_wait
            and tokens[0] > 0
            and any(line.startswith(_DOCUMENT_OPENINGS) for line in lines[: tokens[0]])
        )
        if not (opens or document):
            yield [sentence]
            continue
        if document and (opens or len(document) == _MAX_SENTENCES_IN_DOCUMENT):
            yield document
            document = []
        document.append(sentence)
    if document:
        yield document


def _characters(document: list[_Sentence]) -> int:
    return sum(sum(map(len, raw.lines)) for _, _, raw in document)


def line_by_line(parse: Callable[[int, str], list[Any] | None], start: int, lines: list[str]) -> Parsed:
    """Parse a sentence with `parse`, which gives a line's cells, or None for a comment or a marker."""
    positions, cells = [], []
    for position, line in enumerate(lines):
        if (found := parse(start + position, line)) is not None:
            positions.append(position)
            cells += found
    return positions, cells


def _sentences(file: DataFile, parse: BlockParser) -> Iterator[_Sentence]:
    """Give every line of the file to a sentence. Comments go to the next one, or to the last at the end."""
    finished: _Sentence | None = None
    before: list[str] = []
    for start, lines in _blocks(file):
        positions, cells = parse(start, lines) if lines else ([], [])
        if not positions:
            before += [*lines, ""]
            continue
        if finished:
            yield finished
        raw = RawSentence(
            [*before, *lines, ""], [len(before) + at for at in positions] if before else positions
        )
        finished = (start + positions[0], cells, raw)
        before = []
        if file.is_waiting():
            yield finished
            finished = None
    if finished:
        finished[2].lines.extend(before)
        yield finished


def _blocks(file: DataFile) -> Iterator[tuple[int, list[str]]]:
    """The runs of lines between blank lines, each with the number of its first line."""
    start = 1
    lines: list[str] = []
    for number, line in file.lines():
        if line.isspace() or not line:
            yield start, lines
            start, lines = number + 1, []
        else:
            lines.append(line.rstrip("\r\n"))
    if lines:
        yield start, lines
