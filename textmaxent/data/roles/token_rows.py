"""Data with a row for each token, as annotators keep it in a spreadsheet → a row for each sentence."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from textmaxent.data import names, values
from textmaxent.data.roles.doubt import doubt
from textmaxent.data.roles.tag_kinds import are_span_tags, are_tags, is_unspaced_text
from textmaxent.data.source import RawSentence, ReadOptions, Rows, Source, grouped

_ONE_TOKEN = (("word", "token", "form"),)
_LONGEST_LONE_SENTENCE = 100

_Token = tuple[Rows, int]


def as_sentences(source: Source, options: ReadOptions) -> Source:
    """The source as it is, unless its rows are tokens."""
    if options.known_task == "classify" or source.sample is None or not (words := _words(source, options)):
        return source
    others = [column for column in source.columns if column != words]
    asked = names.all_matching(options.chosen.label, others)
    tags = asked or names.usual(names.TAGS + names.LABELS, others) or others
    has_spans = any(are_span_tags(_filled(source, column)) for column in tags)
    is_for_tagger = has_spans or options.known_task == "tag"
    keys, blanks_count = _sentence_ends(source, others, options, may_guess=is_for_tagger)
    sizes = list(map(len, _sentences([source.sample], keys, blanks_count)))
    if not (is_for_tagger or _are_tagged(source, words, tags, keys, sizes)):
        return source
    n_ids = len(set(zip(*(map(_text, source.cells(key)) for key in keys), strict=True)))
    if keys and len(sizes) > max(2 * n_ids, sum(sizes) / 1.5):
        raise doubt(source, f"The rows of each sentence of {source.name} do not stand together. Sort them.")
    is_plain = has_spans or names.is_usual(words, _ONE_TOKEN)
    if len(sizes) == 1 and not keys and others and (options.layout is None or options.labelled):
        _check_lone_sentence(source, sizes[0], _LONGEST_LONE_SENTENCE if is_plain else 10)
    if not (is_plain or (max(sizes, default=0) > 1 and (keys or len(sizes) > 1))):
        return source

    def regrouped(batches: Iterator[Rows]) -> Iterator[Rows]:
        for batch in grouped(_sentences(batches, keys, blanks_count), lambda tokens: 8 * len(tokens)):
            yield _joined(batch, source.columns)

    per_token = (words, *(column for column in others if column not in keys))
    return source.mapped(regrouped, task="tag", token_columns=per_token)


def text_like(columns: list[str], options: ReadOptions) -> list[str]:
    """Those whose names say that they hold the tokens or the texts."""
    named = [column for name in options.texts for column in names.matching(name, columns)]
    return named or names.usual(names.TOKENS + names.TEXTS, columns)


def _are_tagged(source: Source, words: str, tags: list[str], keys: list[str], sizes: list[int]) -> bool:
    """With no span tags, single words may as well be texts to classify, in groups of some kind."""
    if any(names.SENTENCE_ID.fullmatch(names.fold(key)) and not _is_wordy(source, key) for key in keys):
        return max(sizes, default=0) > 1
    if not 2 < len(sizes) <= sum(sizes) / 2:
        return False
    if names.usual(names.TAGS[1:], tags):
        return True
    if not names.is_usual(words, names.TOKENS):
        return False
    if not keys and any(are_tags(_filled(source, column)) for column in tags):
        return True
    raise doubt(
        source,
        f"{source.name} has a word a row, in groups that may be sentences. Give -t pos for a tagger, or "
        "-t text for a classifier of single words.",
    )


def _check_lone_sentence(source: Source, size: int, longest: int) -> None:
    if size > longest:
        raise doubt(
            source,
            f"{source.name} has a token a row, but nothing shows where its sentences end. Put a blank "
            "row after each, or number them in a column named sentence_id.",
        )


def _words(source: Source, options: ReadOptions) -> str | None:
    """The column of texts or tokens, if each of its cells is one word."""
    named = text_like(list(source.columns), options)
    column = named[0] if named else max(source.columns, key=lambda one: _variety(source, one))
    return None if _is_wordy(source, column) or is_unspaced_text(_filled(source, column)) else column


def _variety(source: Source, column: str) -> int:
    return sum(any(map(str.isalpha, cell)) for cell in set(_filled(source, column)))


def _is_wordy(source: Source, column: str) -> bool:
    """A token may hold a space, as in `New York`, and an id may, as in `Sentence: 7`."""
    cells = _filled(source, column)
    spaced = sum(" " in cell.rstrip("0123456789").strip() for cell in cells)
    return not cells or spaced > (0.5 if names.is_usual(column, _ONE_TOKEN) else 0.2) * len(cells)


def _sentence_ends(
    source: Source, others: Sequence[str], options: ReadOptions, *, may_guess: bool
) -> tuple[list[str], bool]:
    """The columns in which a new value starts a sentence, and whether a blank row does too."""
    assert source.sample is not None

    def runs(column: str) -> list[str]:
        found = [value for value, _ in groupby(_filled(source, column))]
        return found if 1 < len(found) <= len(source.cells(column)) / 2 else []

    numbered = [column for column in others if names.SENTENCE_ID.fullmatch(names.fold(column))]
    keys = numbered + [
        column for column in others if names.OTHER_ID.fullmatch(names.fold(column)) and runs(column)
    ]
    if keys or not may_guess or len(list(_sentences([source.sample], (), True))) > 1:
        return keys, not numbered
    read = {*map(names.fold, options.names), *names.USUAL}
    unread = [one for one in others if names.fold(one) not in read and not are_tags(_filled(source, one))]
    return [column for column in unread if len(set(found := runs(column))) == len(found) > 2], True


def _sentences(batches: Iterable[Rows], keys: Sequence[str], blanks_count: bool) -> Iterator[list[_Token]]:
    sentence: list[_Token] = []
    previous, current = 0, [""] * len(keys)
    for rows in batches:
        for row, number in enumerate(rows.numbers):
            if all(cells[row] is None or _text(cells[row]) == "" for cells in rows.columns.values()):
                continue
            # An id may be filled in on its sentence's first row only.
            ids = [_text(rows.columns[key][row]) or old for key, old in zip(keys, current, strict=True)]
            if sentence and (ids != current or (blanks_count and number != previous + 1)):
                yield sentence
                sentence = []
            sentence.append((rows, row))
            previous, current = number, ids
    if sentence:
        yield sentence


def _joined(sentences: list[list[_Token]], columns: Sequence[str]) -> Rows:
    cells = {
        column: [[rows.columns[column][row] for rows, row in tokens] for tokens in sentences]
        for column in columns
    }
    lines = [[rows.numbers[row] for rows, row in tokens] for tokens in sentences]
    first, raw = sentences[0][0][0], [RawSentence([], numbers) for numbers in lines]
    return Rows(cells, first.origin, [numbers[0] for numbers in lines], first.unit, raw=raw)


def _filled(source: Source, column: str) -> list[str]:
    return list(filter(None, map(_text, source.cells(column))))


def _text(cell: Any) -> str:
    return values.tried(values.plain, cell, "no token").strip()
