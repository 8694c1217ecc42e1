"""Recognises a table with a row for each token, and joins its rows into a row for each sentence.

Such a table has single words as its texts. So has a list of words to classify, and so it also needs span
tags, sentence ids, or several sentences of what are plainly tags.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from textmaxent.base.errors import flag
from textmaxent.data import names, values
from textmaxent.data.refusals import refusal
from textmaxent.data.source import RawSentence, ReadOptions, Rows, Source, in_batches
from textmaxent.data.tagsets import are_span_tags, are_tags, is_unspaced_text

_MAX_WORDS_PER_TOKEN = 4

_Token = tuple[Rows, int]
"""A batch, and the index of a row in it."""


def as_token_rows(source: Source, options: ReadOptions) -> Source | None:
    """The source with a row for each sentence, or None if its rows are not tokens."""
    if options.known_task == "classify" or source.sample is None:
        return None
    words = _word_column(source, options)
    if not words:
        return None
    others = [column for column in source.columns if column != words]
    asked = names.all_matches(options.chosen.label, others)
    tags = asked or names.find_usual(names.TAGS + names.LABELS, others) or others
    has_span_tags = any(are_span_tags(_filled(source, column)) for column in tags)
    is_for_tagger = has_span_tags or options.known_task == "tag"
    id_columns, blanks_count = _sentence_ends(source, others, options, may_guess=is_for_tagger)
    sizes = list(map(len, _sentences([source.sample], id_columns, blanks_count)))
    if not (is_for_tagger or _are_tagged_sentences(source, words, tags, id_columns, sizes)):
        return None
    _refuse_shuffled(source, id_columns, sizes)
    are_surely_tokens = has_span_tags or names.is_usual(words, names.ONE_TOKEN)
    has_ends = bool(id_columns) or len(sizes) > 1
    needs_tags = options.schema is None or options.labelled
    if not has_ends and others and needs_tags and sum(sizes) > (100 if are_surely_tokens else 10):
        raise refusal(
            source,
            f"{source.name} has a token a row, but nothing shows where its sentences end. Put a blank "
            "row after each, or number them in a column named sentence_id.",
        )
    if not (are_surely_tokens or (has_ends and max(sizes, default=0) > 1)):
        return None

    def join_rows(batches: Iterator[Rows]) -> Iterator[Rows]:
        sentences = _sentences(batches, id_columns, blanks_count)
        for batch in in_batches(sentences, lambda tokens: 8 * len(tokens)):
            yield _sentence_rows(batch, source.columns)

    per_token = (words, *(column for column in others if column not in id_columns))
    return source.map_batches(join_rows, task="tag", token_columns=per_token)


def named_as_text(columns: Sequence[str], options: ReadOptions) -> list[str]:
    """The columns that the user or the model names as texts, or else those with a usual name for them."""
    named = [column for name in options.texts for column in names.matches(name, columns)]
    return named or names.find_usual(names.TOKENS + names.TEXTS, columns)


def _are_tagged_sentences(
    source: Source, words: str, tags: list[str], id_columns: list[str], sizes: list[int]
) -> bool:
    """Whether groups of words with no span tags are sentences. They could also be words to classify."""
    if any(
        names.SENTENCE_ID.fullmatch(names.fold(key)) and not _holds_phrases(source, key) for key in id_columns
    ):
        return max(sizes, default=0) > 1
    if not 2 < len(sizes) <= sum(sizes) / 2:
        return False
    if names.find_usual(names.TAGS[1:], tags):
        return True
    if not names.is_usual(words, names.TOKENS):
        return False
    if not id_columns and any(are_tags(_filled(source, column)) for column in tags):
        return True
    raise refusal(
        source,
        f"{source.name} has a word a row, in groups that may be sentences. Give {flag('t', 'pos')} for a "
        f"tagger, or {flag('t', 'text')} for a classifier of single words.",
    )


def _refuse_shuffled(source: Source, id_columns: list[str], sizes: list[int]) -> None:
    """In shuffled rows each id comes back many times, and most runs of one id are a single token."""
    n_ids = len(set(zip(*(map(_text, source.cells(column)) for column in id_columns), strict=True)))
    if id_columns and len(sizes) > max(2 * n_ids, sum(sizes) / 1.5):
        raise refusal(source, f"The rows of each sentence of {source.name} do not stand together. Sort them.")


def _word_column(source: Source, options: ReadOptions) -> str | None:
    """The column of texts or tokens, if its cells are single words."""
    named = named_as_text(source.columns, options)
    column = named[0] if named else max(source.columns, key=lambda one: _count_distinct_words(source, one))
    return None if _holds_phrases(source, column) or is_unspaced_text(_filled(source, column)) else column


def _count_distinct_words(source: Source, column: str) -> int:
    return sum(any(map(str.isalpha, cell)) for cell in set(_filled(source, column)))


def _holds_phrases(source: Source, column: str) -> bool:
    """Whether the cells are texts, and not tokens. A token may have a space or two, as `New York` does."""
    cells = set(_filled(source, column))
    # An id such as `Sentence: 7` counts as one word.
    sizes = {len(cell.rstrip("0123456789").split()) or 1 for cell in cells}
    may_be_names = names.is_usual(column, names.TOKENS) or _has_span_tags(source)
    return 1 not in sizes or max(sizes) > (_MAX_WORDS_PER_TOKEN if may_be_names else 1)


def _has_span_tags(source: Source) -> bool:
    return any(are_span_tags(_filled(source, column)) for column in source.columns)


def _sentence_ends(
    source: Source, others: Sequence[str], options: ReadOptions, *, may_guess: bool
) -> tuple[list[str], bool]:
    """The columns in which a new value starts a sentence, and whether a blank row starts one too.

    If the table has no id column and no blank rows, `may_guess` allows a column of any name whose values each
    come in one run.
    """
    assert source.sample is not None

    def runs(column: str) -> list[str]:
        """The value of each run of equal cells, if there are several runs that average two rows or more."""
        found = [value for value, _ in groupby(_filled(source, column))]
        return found if 1 < len(found) <= len(source.cells(column)) / 2 else []

    numbered = [column for column in others if names.SENTENCE_ID.fullmatch(names.fold(column))]
    id_columns = numbered + [
        column for column in others if names.OTHER_ID.fullmatch(names.fold(column)) and runs(column)
    ]
    if id_columns or not may_guess or len(list(_sentences([source.sample], (), True))) > 1:
        return id_columns, not numbered
    read = {*map(names.fold, options.names), *names.USUAL}
    unread = [one for one in others if names.fold(one) not in read and not are_tags(_filled(source, one))]
    return [column for column in unread if len(set(found := runs(column))) == len(found) > 2], True


def _sentences(
    batches: Iterable[Rows], id_columns: Sequence[str], blanks_count: bool
) -> Iterator[list[_Token]]:
    sentence: list[_Token] = []
    previous, current = 0, [""] * len(id_columns)
    for rows in batches:
        for row, number in enumerate(rows.numbers):
            if all(cells[row] is None or _text(cells[row]) == "" for cells in rows.columns.values()):
                continue
            # An id may be filled in on its sentence's first row only.
            ids = [_text(rows.columns[key][row]) or old for key, old in zip(id_columns, current, strict=True)]
            if sentence and (ids != current or (blanks_count and number != previous + 1)):
                yield sentence
                sentence = []
            sentence.append((rows, row))
            previous, current = number, ids
    if sentence:
        yield sentence


def _sentence_rows(sentences: list[list[_Token]], columns: Sequence[str]) -> Rows:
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
    return values.convert_or(values.plain, cell, "no token").strip()
