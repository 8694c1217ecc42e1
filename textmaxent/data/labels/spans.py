"""Texts with labelled character offsets → sentences of tokens with BIO tags."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, chain, pairwise
from typing import Any

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import is_doc
from textmaxent.data import names, values
from textmaxent.data.formats.docbin import UNKNOWN
from textmaxent.data.labels.offsets import Mark, located, marks_in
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

_Tagged = tuple[list[Any], list[str]]


class SpanAligner:
    """For one pass over the data. The tokens of a Doc stay spaCy's own objects."""

    def __init__(self, texts: str, spans: str, split: Splitter) -> None:
        self._texts, self._spans, self._split = texts, spans, split
        self._n_spans, self._counts = 0, Counter[str]()
        self._firsts: dict[str, str] = {}

    def marks(self, rows: Rows) -> list[list[Mark] | None]:
        """None where nobody annotated the text. Prodigy and Label Studio write no list if it is empty."""
        found = values.converted(
            rows.columns[self._spans], marks_in, lambda row: f"{rows.where(row)}: column {self._spans!r}"
        )
        columns = {names.fold(name).replace(" ", "_"): cells for name, cells in rows.columns.items()}
        answers, ids = (columns.get(name, [None] * len(rows)) for name in ("answer", "annotation_id"))
        return [
            [] if marks is None and (answer == "accept" or id not in (None, "")) else marks
            for marks, answer, id in zip(found, answers, ids, strict=True)
        ]

    def as_sentences(self, rows: Rows, marks: list[list[Mark]]) -> Rows:
        """A row for each sentence. Those of one text are consecutive, and share its other cells.

        The sentences are those that `tag` finds. One that begins inside a span has I- as its first tag.
        """
        by_row = [self._sentences(rows, row, own) for row, own in enumerate(marks)]
        spread = rows.take([row for row, sentences in enumerate(by_row) for _ in sentences])
        flat = list(chain.from_iterable(by_row))
        made = {self._texts: [tokens for tokens, _ in flat], self._spans: [tags for _, tags in flat]}
        return replace(spread, columns={**spread.columns, **made}, documents=spread.numbers)

    def doubts(self) -> Iterator[str]:
        for note, count in self._counts.items():
            yield f"{note.format(f'{count:,} of {self._n_spans:,}')} The first is {self._firsts[note]}."

    def _sentences(self, rows: Rows, row: int, marks: list[Mark]) -> list[_Tagged]:
        try:
            text, tokens, offsets, openings = self._tokenised(rows.columns[self._texts][row])
        except values.BadCell as error:
            raise TextmaxentError(f"{rows.where(row)}: column {self._texts!r} {error}.") from None
        except TextmaxentError as error:
            raise TextmaxentError(f"{rows.where(row)}: {error}") from None
        starts, ends = [start for start, _ in offsets], [end for _, end in offsets]

        def covered(mark: Mark) -> range:
            last = bisect_left(starts, mark.end) if mark.start < mark.end else 0
            return range(bisect_right(ends, mark.start), last)

        def cuts(mark: Mark) -> bool:
            inside = covered(mark)
            return not inside or starts[inside[0]] < mark.start or ends[inside[-1]] > mark.end

        def note(what: str, mark: Mark) -> None:
            self._counts[what] += 1
            self._firsts.setdefault(what, f"{text[mark.start : mark.end][:60]!r} at {rows.where(row)}")

        try:
            placed, is_recounted = located(marks, text, cuts)
        except values.BadCell as error:
            raise TextmaxentError(f"{rows.where(row)}: column {self._spans!r} {error}.") from None
        tags, ends_of_sentences = [OUTSIDE] * len(tokens), set(openings)
        distinct = dict.fromkeys(mark._replace(text=None) for mark in placed if mark.label != OUTSIDE)
        for mark in sorted(distinct, key=lambda one: (one.label == UNKNOWN, one.start - one.end, one.start)):
            inside = covered(mark)
            if mark.label == UNKNOWN:
                for at in (at for at in inside if tags[at] == OUTSIDE):
                    tags[at] = ""  # Unlike "-", this is unknown even in data that has no O.
                continue
            self._n_spans += 1
            if is_recounted:
                note(_RECOUNTED, mark)
            if not inside or any(tags[at] != OUTSIDE for at in inside):
                note(_OVERLAP if inside else _EMPTY, mark)
                continue
            if cuts(mark):
                note(_CUT, mark)
            if not ends_of_sentences.isdisjoint(inside[1:]):
                note(_CROSSING, mark)
            tags[inside.start : inside.stop] = [f"B-{mark.label}"] + [f"I-{mark.label}"] * (len(inside) - 1)
        bounds = {0, *openings, len(tags)}
        return [(tokens[start:end], tags[start:end]) for start, end in pairwise(sorted(bounds))]

    def _tokenised(self, cell: Any) -> tuple[str, list[Any], list[tuple[int, int]], list[int]]:
        """The text, its tokens, their offsets, and the tokens that open a sentence."""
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
