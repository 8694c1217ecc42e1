"""Works out what a source's rows are, and so whether the data is for a classifier or a tagger.

The first rule that applies wins. A row is

1. whatever the reader states, as the readers of CoNLL-U and fastText's format do;
2. a text with spans, if a column holds labelled character offsets (`span_rows.py`);
3. a sentence, if a column of tokens holds lists, or if tags with spaces between them match a text's words;
4. a token, if the texts are single words in groups that are sentences (`token_rows.py`);
5. otherwise, a text to classify.

Only the first batch is looked at. A sentence with one label, and not a tag for each token, is classified.
"""

from dataclasses import replace
from typing import Any

from textmaxent.base.errors import flag
from textmaxent.data import names, values
from textmaxent.data.refusals import either, refusal
from textmaxent.data.schema.columns import text_columns
from textmaxent.data.schema.headerless import with_column_names
from textmaxent.data.schema.span_rows import as_span_rows
from textmaxent.data.schema.tag_columns import sample_tags
from textmaxent.data.schema.token_rows import as_token_rows, named_as_text
from textmaxent.data.source import ReadOptions, Source
from textmaxent.data.tagsets import are_span_tags, are_tags


def infer_layout(source: Source, options: ReadOptions) -> Source:
    """The source with names for its columns, and with `task`, `token_columns` and `span_columns` set."""
    source = with_column_names(source, options)
    if source.states_layout:
        return source
    if with_spans := as_span_rows(source, options):
        return with_spans
    return _as_sentence_rows(source, options) or as_token_rows(source, options) or source


def _as_sentence_rows(source: Source, options: ReadOptions) -> Source | None:
    """The source with its `token_columns` set, or None if it has no such columns."""
    per_token = _token_columns(source, options)
    if not per_token:
        return None
    asked = names.all_matches(options.chosen.label, source.columns)
    candidates = asked or names.find_usual(names.LABELS + names.EXPORTED_LABELS, source.columns)
    sentence_labels = [column for column in candidates if column not in per_token]
    if not sentence_labels:
        return replace(source, task="tag", token_columns=per_token)
    if not (asked or options.known_task or names.is_usual(sentence_labels[0], names.PLAIN_LABELS)):
        _refuse_two_tasks(source, sentence_labels, per_token)
    if options.known_task == "tag" or any(map(_is_list, source.cells(per_token[0]))):
        return replace(source, task="classify", token_columns=per_token)
    return source


def _refuse_two_tasks(source: Source, labels: list[str], per_token: tuple[str, ...]) -> None:
    """Refuse data such as intents with slots, which could train a classifier or a tagger."""
    if tags := [column for column in per_token if are_span_tags(sample_tags(source, column))]:
        classify, tag = (either(flag("label-column", one) for one in found) for found in (labels, tags))
        raise refusal(
            source,
            f"{source.name} has a label for each sentence and a tag for each token. Give {classify} for a "
            f"classifier, or {tag} for a tagger.",
        )


def _token_columns(source: Source, options: ReadOptions) -> tuple[str, ...]:
    """The column of tokens, and the columns that have a value for each of its tokens."""
    # A classifier's text may look like a list, so for a classifier only real lists count.
    may_parse_text = options.known_task != "classify"
    lists = [column for column in source.columns if _holds_lists(source, column, may_parse_text)]
    if tokens := named_as_text(lists, options):
        return _lists_as_long_as(source, tokens[0], lists)
    if lists and not named_as_text(source.columns, options):
        # No name shows the tokens. They are the first list if another matches it and no column has texts.
        found = _lists_as_long_as(source, lists[0], lists)
        return found if len(found) > 1 and not text_columns(source, found) else ()
    return _spaced_columns(source, options) if may_parse_text else ()


def _holds_lists(source: Source, column: str, may_parse_text: bool) -> bool:
    cells = source.cells(column)
    if any(_is_list(cell) and len(cell) and isinstance(cell[0], dict) for cell in cells):
        return False
    return any(map(_is_list, cells)) or (may_parse_text and any(map(_list_length, cells[:10])))


def _lists_as_long_as(source: Source, tokens: str, lists: list[str]) -> tuple[str, ...]:
    """Those of `lists` that have an item for each token, or whose name says that they hold tags."""
    sizes = list(map(_list_length, source.cells(tokens)))

    def is_per_token(column: str) -> bool:
        is_named = names.is_usual(column, names.TAGS) and not names.is_usual(column, names.PLAIN_LABELS)
        cells = (values.convert_or(values.as_list, cell, None) for cell in source.cells(column))
        return is_named or _runs_beside([pair for pair in zip(sizes, cells, strict=True) if pair[1]])

    return tuple(filter(is_per_token, lists))


def _spaced_columns(source: Source, options: ReadOptions) -> tuple[str, ...]:
    """Tokens and tags with spaces between them, as in `Dogs bark,NOUN VERB`."""
    tokens = next(iter(named_as_text(source.columns, options)), None)
    sizes = [len(cell.split()) if isinstance(cell, str) else 0 for cell in source.cells(tokens or "")]
    if tokens is None or max(sizes, default=0) < 2:
        return ()
    is_likely = options.known_task == "tag" or names.is_usual(tokens, names.TOKENS) or len(set(sizes)) > 2

    def is_per_token(column: str) -> bool:
        cells = (values.convert_or(values.per_token, cell, list[Any]()) for cell in source.cells(column))
        pairs = [(size, items) for size, items in zip(sizes, cells, strict=True) if size > 1 and items]
        is_named = names.is_usual(column, names.TAGS) or names.matches(column, options.names)
        is_meant = bool(is_named and is_likely)
        return bool(pairs) and _runs_beside(pairs) and (is_meant or are_tags(sample_tags(source, column)))

    found = tuple(column for column in source.columns if column == tokens or is_per_token(column))
    return found if len(found) > 1 else ()


def _runs_beside(rows: list[tuple[Any, Any]]) -> bool:
    """Whether a column has an item for each token, given each row's number of tokens and its items.

    Labels may fit a row by chance, but they never repeat within it as tags do. So a row with a repeat that
    fits is enough, and the rows that do not fit are then refused with their lines.
    """
    fitting = [items for size, items in rows if size == len(items)]
    return len(fitting) == len(rows) or any(len(set(map(str, items))) < len(items) for items in fitting)


def _list_length(cell: object) -> int | None:
    items = values.convert_or(values.as_list, cell, None)
    return None if items is None else len(items)


def _is_list(cell: object) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) == 1
