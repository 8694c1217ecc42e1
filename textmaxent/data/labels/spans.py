"""Turns texts with labelled character offsets into sentences of tokens with BIO tags."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import is_doc
from textmaxent.data import values
from textmaxent.data.offsets import UNKNOWN, CharSpan, fit_to_text, parse_spans
from textmaxent.data.source import Rows
from textmaxent.sequence.spans import OUTSIDE
from textmaxent.text.sentences import Splitter

_CUT = "Widened {} spans to whole tokens, as they began or ended inside one."
_OVERLAP = "Left out {} spans that share a token with a longer one, or with an earlier one as long."
_CROSSING = (
    "{} spans cross the end of a sentence, where raw text is split. `tag` cannot find them whole, so they "
    "are learnt in parts and scored as missed."
)
_EMPTY = "Left out {} spans that hold no token."
_RECOUNTED = "Moved {} spans whose offsets fit only if an emoji counts as two characters, or CRLF as one."


class Alignment(NamedTuple):
    """Where a sentence stands in the text that it was cut from."""

    text: str
    offsets: list[tuple[int, int]]
    """Those of the sentence's tokens."""
    spans: list[CharSpan]
    """All the spans of the text, with Python's offsets."""


_Tagged = tuple[list[Any], list[str], Alignment]


class SpanAligner:
    """Aligns spans with tokens for one pass over the data, and counts the spans that it had to change."""

    def __init__(self, texts: str, spans: str, split: Splitter) -> None:
        self._texts, self._spans, self._split = texts, spans, split
        self._n_spans, self._counts = 0, Counter[str]()
        self._first_cases: dict[str, str] = {}

    def marks(self, rows: Rows) -> list[list[CharSpan] | None]:
        """Each row's spans, or None if nobody annotated its text."""
        return values.convert_cells(
            rows.columns[self._spans], parse_spans, lambda row: f"{rows.where(row)}: column {self._spans!r}"
        )

    def as_sentences(self, rows: Rows, marks: list[list[CharSpan]]) -> Rows:
        """Split each text as `tag` would, and give a row for each sentence with the text's other cells.

        A sentence that begins inside a span has I- as its first tag.
        """
        by_row = [self._sentences(rows, row, own) for row, own in enumerate(marks)]
        spread = rows.take([row for row, sentences in enumerate(by_row) for _ in sentences])
        flat = list(chain.from_iterable(by_row))
        tokens, tags, alignments = ([sentence[at] for sentence in flat] for at in range(3))
        columns = {**spread.columns, self._texts: tokens, self._spans: tags}
        return replace(spread, columns=columns, documents=spread.numbers, alignments=alignments)

    def doubts(self) -> Iterator[str]:
        """A warning for each kind of change that was made to spans."""
        for note, count in self._counts.items():
            yield f"{note.format(f'{count:,} of {self._n_spans:,}')} The first is {self._first_cases[note]}."

    def _sentences(self, rows: Rows, row: int, marks: list[CharSpan]) -> list[_Tagged]:
        """One text's sentences with their tags. Where spans overlap, the longer one wins."""
        try:
            text, tokens, offsets, sentence_starts = self._tokenise(rows.columns[self._texts][row])
        except values.BadCell as error:
            raise TextmaxentError(f"{rows.where(row)}: column {self._texts!r} {error}.") from None
        except TextmaxentError as error:
            raise TextmaxentError(f"{rows.where(row)}: {error}") from None
        starts, ends = [start for start, _ in offsets], [end for _, end in offsets]

        def covered(span: CharSpan) -> range:
            """The tokens that the span touches."""
            last = bisect_left(starts, span.end) if span.start < span.end else 0
            return range(bisect_right(ends, span.start), last)

        def cuts(span: CharSpan) -> bool:
            """Whether the span begins or ends inside a token."""
            inside = covered(span)
            return not inside or starts[inside[0]] < span.start or ends[inside[-1]] > span.end

        def note(what: str, span: CharSpan) -> None:
            self._counts[what] += 1
            self._first_cases.setdefault(what, f"{text[span.start : span.end][:60]!r} at {rows.where(row)}")

        try:
            placed, is_recounted = fit_to_text(marks, text, cuts)
        except values.BadCell as error:
            raise TextmaxentError(f"{rows.where(row)}: column {self._spans!r} {error}.") from None
        tags, boundaries = [OUTSIDE] * len(tokens), set(sentence_starts)
        distinct = dict.fromkeys(
            span._replace(text=None, value=None) for span in placed if span.label != OUTSIDE
        )
        for span in sorted(distinct, key=lambda one: (one.label == UNKNOWN, one.start - one.end, one.start)):
            inside = covered(span)
            if span.label == UNKNOWN:
                for at in (at for at in inside if tags[at] == OUTSIDE):
                    tags[at] = ""  # Unlike "-", this is unknown even in data that has no O.
                continue
            self._n_spans += 1
            if is_recounted:
                note(_RECOUNTED, span)
            if not inside or any(tags[at] != OUTSIDE for at in inside):
                note(_OVERLAP if inside else _EMPTY, span)
                continue
            if cuts(span):
                note(_CUT, span)
            if not boundaries.isdisjoint(inside[1:]):
                note(_CROSSING, span)
            tags[inside.start : inside.stop] = [f"B-{span.label}"] + [f"I-{span.label}"] * (len(inside) - 1)
        bounds = {0, *sentence_starts, len(tags)}
        return [
            (tokens[start:end], tags[start:end], Alignment(text, offsets[start:end], placed))
            for start, end in pairwise(sorted(bounds))
        ]

    def _tokenise(self, cell: Any) -> tuple[str, list[Any], list[tuple[int, int]], list[int]]:
        """The text, its tokens, their offsets, and the tokens that start a sentence."""
        if is_doc(cell):
            text, words = cell.text, [token for token in cell if not token.is_space]
            first = cell[0].idx if words else 0
            offsets = [(word.idx - first, word.idx - first + len(word)) for word in words]
            if cell.doc.has_annotation("SENT_START"):
                places = [token.idx - first for token in cell if token.is_sent_start]
            else:
                places = [one.offsets[0][0] for one in self._split(text, list(map(str, words)))]
            ends = [end for _, end in offsets]
            return text, words, offsets, [bisect_right(ends, place) for place in places]
        text = values.text(cell)
        if not isinstance(text, str):
            raise values.BadCell("holds tokens, but spans count the characters of a text. Give the text")
        found = self._split(text, None)
        return (
            text,
            [token for one in found for token in one.tokens],
            [offsets for one in found for offsets in one.offsets],
            list(accumulate(len(one.tokens) for one in found)),
        )
