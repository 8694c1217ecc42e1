"""Streaming writers of tagged sentences: CoNLL-U and column files."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TextIO

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Schema
from textmaxent.data.formats.conll import LOOKS_LIKE_MARKUP
from textmaxent.data.formats.conllu import COLUMNS, KEYED_COLUMNS, key_pattern, word_cells
from textmaxent.data.formats.sentences import DOCUMENT_MARKER
from textmaxent.data.names import LEMMAS, fold, tag_stem
from textmaxent.data.source import RawSentence, Rows
from textmaxent.sequence.joint import by_column
from textmaxent.sequence.morphology import are_bundles

_UPOS = re.compile("ADJ|ADP|ADV|AUX|CCONJ|DET|INTJ|NOUN|NUM|PART|PRON|PROPN|PUNCT|SCONJ|SYM|VERB|X")
_FEATURES = (
    "Abbr Animacy Aspect Case Clusivity Definite Degree Deixis DeixisRef Evident ExtPos Foreign Gender Mood "
    "NounClass NumForm NumType Number Person Polarity Polite Poss PronType Reflex Tense Typo VerbForm Voice"
)
_BREAKS = re.compile(r"[\t\n\v\f\r\x1c-\x1e\x85\u2028\u2029]+")
_NOT_A_WORD_LINE = re.compile(r"\d+[-.]\d+\s")
_POSITION_IN_MISC = re.compile(r"^(SpaceAfter=No\|)?TokenRange=\d+:\d+\|?")
_SURROGATE = re.compile("[\ud800-\udfff]")

Offsets = Sequence[tuple[int, int]]


class _SentenceWriter(ABC):
    """Writes a line for each token. `labels` names the model's columns of tags."""

    format: str

    def __init__(self, stream: TextIO, labels: Sequence[str] = ("label",)) -> None:
        self._stream, self._labels = stream, labels

    def write(
        self,
        sentences: Sequence[Sequence[str]],
        tags: Sequence[Sequence[str]],
        rows: Rows | None = None,
        comment: tuple[str, Sequence[str]] | None = None,
    ) -> None:
        """Write a batch. If `rows` were read from this format, everything else on their lines is kept.

        `comment` is a key and its values. Each sentence gets them as `# key = value`, in place of its own.
        """
        if rows is not None and rows.raw is not None and rows.format == self.format:
            columns = rows.raw_columns or tuple(rows.columns)
            pairs = zip(rows.raw, tags, strict=True)
            written = (raw._replace(lines=self._copied_lines(raw, own, columns)) for raw, own in pairs)
        else:
            made = (
                self._new_lines(tokens, own, None, None) for tokens, own in zip(sentences, tags, strict=True)
            )
            written = (
                RawSentence(lines, list(range(len(lines) - len(own), len(lines))))
                for lines, own in zip(made, tags, strict=True)
            )
        for raw in written:
            self._write_lines(with_comments(raw, *comment) if comment and raw.tokens else raw.lines)
        self._stream.flush()

    def write_sentence(
        self,
        tokens: Sequence[str],
        tags: Sequence[str],
        *,
        text: str | None = None,
        offsets: Offsets | None = None,
        multiwords: Sequence[range] = (),
    ) -> None:
        """Write a sentence cut from raw `text`, in which its tokens start and end at `offsets`."""
        lines = self._new_lines(tokens, tags, text, offsets)
        if self.format == "conllu" and text and offsets:
            _add_range_lines(lines, text, offsets, multiwords)
        self._write_lines(lines)
        self._stream.flush()

    def _cells(self, tags: Sequence[str]) -> Iterator[tuple[str, ...]]:
        """For each token, its cell in each column of tags."""
        return zip(*(map(_cell, column) for column in by_column(tags, len(self._labels))), strict=True)

    def _write_lines(self, lines: list[str]) -> None:
        if lines:
            self._stream.write("\n".join(lines) + ("\n\n" if lines[-1] else "\n"))

    @abstractmethod
    def _copied_lines(self, raw: RawSentence, tags: Sequence[str], columns: tuple[str, ...]) -> list[str]:
        """The lines of a sentence that was read in this format, with the tags put in."""

    @abstractmethod
    def _new_lines(
        self, tokens: Sequence[str], tags: Sequence[str], text: str | None, offsets: Offsets | None
    ) -> list[str]:
        """The lines of a sentence that was read in another format."""


class ConllWriter(_SentenceWriter):
    """The predicted tag becomes a new last column, as `conlleval` expects. A joint tag becomes several."""

    format = "conll"

    def _copied_lines(self, raw: RawSentence, tags: Sequence[str], columns: tuple[str, ...]) -> list[str]:
        lines = list(raw.lines)
        first = lines[raw.tokens[0]]
        separator = "\t" if "\t" in first.strip() or first.count("\t") == len(columns) - 1 else " "
        added = dict(zip(raw.tokens, self._cells(tags), strict=True))
        for position, line in enumerate(lines):
            if position in added:
                cells = added[position]
            elif line.startswith(DOCUMENT_MARKER):
                cells = ("O",) * len(self._labels)
            elif tuple(line.split()) == columns:
                cells = self._headings(columns)
            else:
                continue
            # A tab at the end may stand before an empty cell.
            kept = line if line.count("\t") == len(columns) - 1 > 0 else line.rstrip(" \t")
            lines[position] = separator.join((kept, *cells))
        return lines

    def _headings(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        if len(self._labels) == 1:
            return ("predicted",)
        return tuple("predicted_" * (label in columns) + "_".join(label.split()) for label in self._labels)

    def _new_lines(
        self, tokens: Sequence[str], tags: Sequence[str], text: str | None, offsets: Offsets | None
    ) -> list[str]:
        words = ("\\" * bool(LOOKS_LIKE_MARKUP.match(word)) + word for word in map(_cell, tokens))
        return ["\t".join((word, *cells)) for word, cells in zip(words, self._cells(tags), strict=True)]


class ConlluWriter(_SentenceWriter):
    """Writes CoNLL-U. Tags that have no column go under a key of FEATS or MISC."""

    format = "conllu"

    def __init__(
        self,
        stream: TextIO,
        labels: Sequence[str] = ("upos",),
        tagsets: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        super().__init__(stream, labels)
        self._targets: list[_ConlluTarget] = []
        for label in labels:
            taken = [*map(fold, labels), *(target.column for target in self._targets)]
            self._targets.append(_ConlluTarget(label, (tagsets or {}).get(label, ()), taken))
        self._written = 0

    def _copied_lines(self, raw: RawSentence, tags: Sequence[str], columns: tuple[str, ...]) -> list[str]:
        lines = list(raw.lines)
        for position, parts in zip(raw.tokens, self._cells(tags), strict=True):
            cells = lines[position].split("\t")
            cells = cells if len(cells) == len(columns) else word_cells(lines[position], len(columns))
            lines[position] = self._word_line(cells, parts, columns)
        return lines

    def _new_lines(
        self, tokens: Sequence[str], tags: Sequence[str], text: str | None, offsets: Offsets | None
    ) -> list[str]:
        if not tokens:
            return []
        self._written += 1
        shown = (
            text[offsets[0][0] : offsets[-1][1]] if text is not None and offsets else text or " ".join(tokens)
        )
        lines = [f"# sent_id = {self._written}", f"# text = {_cell(' '.join(shown.split()))}"]
        for position, (token, parts) in enumerate(zip(tokens, self._cells(tags), strict=True)):
            misc = _misc_for_offsets(position, text, offsets) if offsets else "_"
            lines.append(self._word_line([str(position + 1), _cell(token), *"_______", misc], parts, COLUMNS))
        return lines

    def _word_line(self, cells: list[str], parts: Sequence[str], columns: tuple[str, ...]) -> str:
        for target, tag in zip(self._targets, parts, strict=True):
            target.put(tag, cells, columns)
        return "\t".join(cells)


def conllu_writer(
    stream: TextIO, columns: Sequence[str], schema: Schema, labels: Iterable[object]
) -> ConlluWriter:
    """Return a writer of these columns, for a model with this schema and these labels."""
    return ConlluWriter(
        stream,
        columns,
        dict(zip(schema.tag_columns, by_column(labels, len(schema.tag_columns)), strict=True)),
    )


class _ConlluTarget:
    """Where one column of tags goes in CoNLL-U.

    That is the column of the same name, or else a column that suits the tags and is not `taken`, or else a
    key of FEATS or MISC.
    """

    def __init__(self, label: str, tagset: Collection[str], taken: Collection[str]) -> None:
        self.column = fold(label)
        suited = {
            "upos": tagset and all(map(_UPOS.fullmatch, tagset)),
            "feats": are_bundles(tagset),
            "xpos": tag_stem(label) == "pos",
            "lemma": fold(label) in LEMMAS,
        }
        if self.column not in COLUMNS:
            self.column = next((name for name in suited if suited[name] and name not in taken), self.column)
        feature = next((name for name in _FEATURES.split() if fold(name) == fold(label)), None)
        self._key = feature or "".join(re.findall(r"[^\W_]+", tag_stem(label).title())) or "Label"
        self._pattern, self._keyed_column = key_pattern(label), "feats" if feature else "misc"

    def put(self, tag: str, cells: list[str], columns: tuple[str, ...]) -> None:
        if self.column in columns:
            cells[columns.index(self.column)] = tag
            return
        keyed = {name: cells[columns.index(name)] for name in KEYED_COLUMNS if name in columns}
        found = {name: match for name, cell in keyed.items() if (match := self._pattern.search(cell))}
        keyed_column = next(iter(found), self._keyed_column)
        if keyed_column not in keyed:
            raise TextmaxentError(
                f"The input has no column {self.column!r} or {keyed_column.upper()} to take the tags."
            )
        items = [
            item for item in keyed[keyed_column].split("|") if item != "_" and not self._pattern.match(item)
        ]
        if tag != "_":
            items.append(f"{found[keyed_column][1] if found else self._key}={tag}")
        cells[columns.index(keyed_column)] = (
            "|".join(sorted(items, key=str.lower) if keyed_column == "feats" else items) or "_"
        )


def with_comments(raw: RawSentence, key: str, comments: Sequence[str]) -> list[str]:
    """A sentence's lines, with `comments` in place of any comments of the form `# key = ...`."""
    start, opening = raw.tokens[0], f"# {key} = "
    while start and _NOT_A_WORD_LINE.match(raw.lines[start - 1]):
        start -= 1
    before = [line for line in raw.lines[:start] if not line.startswith(opening)]
    return [*before, *(opening + _cell(comment) for comment in comments), *raw.lines[start:]]


def without_last_column(rows: Rows) -> Rows:
    """A column file's rows without their last column, so that `ConllWriter` puts its tags in that place."""

    def cut(raw: RawSentence) -> RawSentence:
        lines = list(raw.lines)
        for at in raw.tokens:
            is_tabbed = lines[at].count("\t") == len(rows.columns) - 1
            lines[at] = lines[at].rpartition("\t")[0] if is_tabbed else lines[at].rsplit(maxsplit=1)[0]
        return raw._replace(lines=lines)

    return replace(rows, columns=dict(list(rows.columns.items())[:-1]), raw=list(map(cut, rows.raw or ())))


def _add_range_lines(lines: list[str], text: str, offsets: Offsets, multiwords: Sequence[range]) -> None:
    """Put each multiword token's line before its words'. Spacing and offsets belong on that line alone."""
    first = len(lines) - len(offsets)
    for words in reversed(multiwords):
        span = offsets[words.start][0], offsets[words.stop - 1][1]
        for at in range(first + words.start, first + words.stop):
            cells, _, misc = lines[at].rpartition("\t")
            lines[at] = f"{cells}\t{_POSITION_IN_MISC.sub('', misc) or '_'}"
        misc = _misc_for_offsets(0, text, [span, *offsets[words.stop : words.stop + 1]])
        range_cells = [f"{words.start + 1}-{words.stop}", _cell(text[slice(*span)]), *"_______", misc]
        lines.insert(first + words.start, "\t".join(range_cells))


def _misc_for_offsets(position: int, text: str | None, offsets: Offsets) -> str:
    start, end = offsets[position]
    if position + 1 < len(offsets):
        joined = offsets[position + 1][0] == end
    else:
        joined = bool(text and text[end : end + 1].strip())
    return "SpaceAfter=No|" * joined + f"TokenRange={start}:{end}"


def _cell(value: str) -> str:
    """The value as a cell: `_` if it is empty, and with spaces for tabs and line breaks."""
    if value.isprintable():
        return value or "_"
    return _SURROGATE.sub("\ufffd", _BREAKS.sub(" ", value))
