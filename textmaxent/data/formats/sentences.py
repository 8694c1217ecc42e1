"""Files with a line for each token and a blank line after each sentence."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from textmaxent.data.formats.lines import TextFile
from textmaxent.data.source import RawSentence, ReadOptions, Rows, grouped

DOCUMENT_MARKER = "-DOCSTART-"
_OPENINGS = (DOCUMENT_MARKER, "# newdoc")
_MOST_SENTENCES = 2000

Parsed = tuple[list[int], list[Any]]
"""Which lines of a block are tokens, and what they hold, in one list."""

BlockParser = Callable[[int, list[str]], Parsed]
"""Takes the number of a block's first line, and its lines."""

Picker = Callable[[list[Any], int], list[Any]]
"""Takes what a block's tokens hold and a column's position, and gives that column."""

_Sentence = tuple[int, list[Any], RawSentence]


class _Columns(Mapping[str, list[Any]]):
    """Cuts out a column when it is first asked for. A tagger reads only two of CoNLL-U's ten."""

    def __init__(self, names: tuple[str, ...], sentences: Sequence[list[Any]], pick: Picker) -> None:
        self._positions = {name: at for at, name in enumerate(names)}
        self._sentences = sentences
        self._pick = pick
        self._picked: dict[str, list[Any]] = {}

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self._picked:
            at = self._positions[name]
            self._picked[name] = _sharing_strings([self._pick(sentence, at) for sentence in self._sentences])
        return self._picked[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)


def _sharing_strings(column: list[list[Any]]) -> list[list[Any]]:
    """Words and tags repeat, and a string for each token would take most of a corpus's memory."""
    if not isinstance(next(chain.from_iterable(column), None), str):
        return column
    first_like = dict[str, str]().setdefault
    return [list(map(first_like, cells, cells)) for cells in column]


def sentence_batches(
    file: TextFile,
    options: ReadOptions,
    format: str,
    names: tuple[str, ...],
    parse: BlockParser,
    pick: Picker | None = None,
) -> Iterator[Rows]:
    """Without `pick`, `parse` must give the cells of the first token, then of the second, and so on."""
    pick = pick or (lambda cells, at: cells[at :: len(names)])
    may_wait = not file.live or (options.layout is not None and options.layout.reads_documents)
    documents = _documents(_sentences(file, parse), may_wait=may_wait)
    for batch in grouped(documents, _characters, file.is_waiting):
        numbers, contents, raw = zip(*chain.from_iterable(batch), strict=True)
        ids = [document[0][0] for document in batch for _ in document]
        yield Rows(_Columns(names, contents, pick), file.name, numbers, documents=ids, raw=raw, format=format)


def _documents(sentences: Iterator[_Sentence], *, may_wait: bool) -> Iterator[list[_Sentence]]:
    """Until a marker opens one, each sentence stands alone."""
    document: list[_Sentence] = []
    for sentence in sentences:
        lines, tokens = sentence[2]
        opens = may_wait and tokens[0] > 0 and any(line.startswith(_OPENINGS) for line in lines[: tokens[0]])
        if not (opens or document):
            yield [sentence]
            continue
        if document and (opens or len(document) == _MOST_SENTENCES):
            yield document
            document = []
        document.append(sentence)
    if document:
        yield document


def _characters(document: list[_Sentence]) -> int:
    return sum(sum(map(len, raw.lines)) for _, _, raw in document)


def line_by_line(parse: Callable[[int, str], list[Any] | None], start: int, lines: list[str]) -> Parsed:
    """`parse` gives the cells of a numbered line, or None if it is a comment or a marker."""
    positions, cells = [], []
    for position, line in enumerate(lines):
        if (found := parse(start + position, line)) is not None:
            positions.append(position)
            cells += found
    return positions, cells


def _sentences(file: TextFile, parse: BlockParser) -> Iterator[_Sentence]:
    """Each line of the file goes with one sentence: the next one, or the last if none follows."""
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


def _blocks(file: TextFile) -> Iterator[tuple[int, list[str]]]:
    """The lines before each blank line, and after the last."""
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
