"""Whether rows hold texts to classify, texts with spans, a sentence each to tag, or a token each."""

from dataclasses import replace
from typing import Any

from textmaxent.data import names, values
from textmaxent.data.roles.doubt import doubt, either, flag
from textmaxent.data.roles.readings import text_columns
from textmaxent.data.roles.span_columns import with_spans
from textmaxent.data.roles.tag_kinds import are_span_tags, are_tags, tags_of
from textmaxent.data.roles.token_rows import as_sentences, text_like
from textmaxent.data.source import ReadOptions, Source


def with_task(source: Source, options: ReadOptions) -> Source:
    """A format that is made for tokens has settled it already."""
    if source.token_columns or source.format in ("lines", "documents", "fasttext", "label-text"):
        return source
    if spanned := with_spans(source, options):
        return spanned
    if source.format == "spacy":  # It has no columns of tokens.
        return source
    lists = _token_columns(source, options)
    if not lists:
        return as_sentences(source, options)
    asked = names.all_matching(options.chosen.label, source.columns)
    labels = [
        column
        for column in asked or names.usual(names.LABELS + names.EXPORTED_LABELS, source.columns)
        if column not in lists
    ]
    if labels and not (asked or options.known_task or names.is_usual(labels[0], names.LABELS[:2])):
        _refuse_two_tasks(source, labels, lists)
    is_listed = any(map(_is_list, source.cells(lists[0])))
    if labels and not is_listed and options.known_task != "tag":
        return source
    return replace(source, task="classify" if labels else "tag", token_columns=lists)


def _refuse_two_tasks(source: Source, labels: list[str], lists: tuple[str, ...]) -> None:
    if spans := [column for column in lists if are_span_tags(tags_of(source, column))]:
        classify, tag = (either(flag("label-column", one) for one in found) for found in (labels, spans))
        raise doubt(
            source,
            f"{source.name} has a label for each sentence and a tag for each token. Give {classify} for a "
            f"classifier, or {tag} for a tagger.",
        )


def _token_columns(source: Source, options: ReadOptions) -> tuple[str, ...]:
    """The column of tokens and those that run beside it: lists, or else values with spaces between."""
    is_spelled = options.known_task != "classify"
    lengths = {}
    for column in source.columns:
        cells = source.cells(column)
        has_lists = any(map(_is_list, cells)) or (is_spelled and any(map(_length, cells[:10])))
        if has_lists and not any(
            _is_list(cell) and len(cell) and isinstance(cell[0], dict) for cell in cells
        ):
            lengths[column] = list(map(_length, cells))
    tokens = text_like(list(lengths), options) or list(lengths)[:1]
    if not tokens or not (text_like(tokens, options) or not text_like(list(source.columns), options)):
        return _spaced_columns(source, options) if is_spelled else ()

    def runs_beside(column: str) -> bool:
        pairs = [pair for pair in zip(lengths[tokens[0]], lengths[column], strict=True) if pair[1]]
        is_named = names.is_usual(column, names.TAGS) and not names.is_usual(column, names.LABELS[:2])
        return is_named or 2 * sum(ours == theirs for ours, theirs in pairs) >= len(pairs)

    found = tuple(filter(runs_beside, lengths))
    return found if text_like(tokens, options) or (len(found) > 1 and not text_columns(source, found)) else ()


def _spaced_columns(source: Source, options: ReadOptions) -> tuple[str, ...]:
    """As in `Dogs bark,NOUN VERB`. A text may have as many words as its label, but not each time."""
    tokens = next(iter(text_like(list(source.columns), options)), None)
    sizes = [len(cell.split()) if isinstance(cell, str) else 0 for cell in source.cells(tokens or "")]
    if tokens is None or max(sizes, default=0) < 2:
        return ()
    is_likely = options.known_task == "tag" or names.is_usual(tokens, names.TOKENS) or len(set(sizes)) > 2

    def runs_beside(column: str) -> bool:
        lengths = (len(values.tried(values.per_token, cell, [])) for cell in source.cells(column))
        fits = [size == length for size, length in zip(sizes, lengths, strict=True) if size > 1 and length]
        if sum(fits) <= 0.8 * len(fits):
            return False
        is_named = names.is_usual(column, names.TAGS) or names.matching(column, options.names)
        return bool(is_named and is_likely) or are_tags(tags_of(source, column))

    found = tuple(column for column in source.columns if column == tokens or runs_beside(column))
    return found if len(found) > 1 else ()


def _length(cell: Any) -> int | None:
    items = values.tried(values.as_list, cell, None)
    return None if items is None else len(items)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
