"""Whether a column holds parts of speech, phrase chunks or entities."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from textmaxent.base.errors import TextmaxentError
from textmaxent.data import names, values
from textmaxent.data.conll import are_tags
from textmaxent.data.source import Rows, Source

Kind = Literal["pos", "chunk", "ner"]

_NAMED: dict[str, Kind] = {"upos": "pos", "pos": "pos", "xpos": "pos", "chunk": "chunk", "ner": "ner"}
_SPAN_TAG = re.compile(r"([BIELUSM])(?:[-_](.+))?")


def kind_of(tags: Counter[str]) -> Kind:
    """Tags that mark no spans count as parts of speech. A few stray ones change nothing."""
    spans = {tag: found for tag in tags if (found := _SPAN_TAG.fullmatch(tag))}
    has_spans = not spans or any(found[2] or found[1] in "BI" for found in spans.values())
    if not tags or not has_spans or sum(tags[tag] for tag in (*spans, "O")) < 0.9 * tags.total():
        return "pos"
    return "chunk" if any(found[2] == "NP" for found in spans.values()) else "ner"


def tags_in(batches: Iterable[Rows], column: str) -> Iterator[list[str]]:
    """Each sentence's. A bad cell is left for the reader to report."""
    for rows in batches:
        for cell in rows.columns[column]:
            try:
                yield values.tags(cell)
            except values.BadCell:
                yield []


def column_of_kind(source: Source, kind: Kind, read: Sequence[str | None]) -> str | None:
    """The column for a template of that kind to learn, if there is one. It has `read` some as input."""
    pool = source.token_columns or source.columns
    usual = [source.label_column] if source.label_column else names.usual(names.TAGS, pool)
    if source.has_header:
        others = [column for stem in _NAMED for column in pool if names.tag_stem(column) == stem]
    else:
        others = [column for column in pool if column not in ("id", "word")]
    found = [column for column in dict.fromkeys([*usual, *others]) if column_kind(source, column) == kind]
    free = [column for column in found if column not in read]
    if kind == "chunk" and found and not free and not source.has_header:
        raise TextmaxentError(
            f"Column {pool.index(found[0]) + 1} of {source.name} holds phrase chunks where the template "
            "needs parts of speech. Choose another template, or name the columns with --columns."
        )
    if kind == "pos" and not source.has_header:
        # Any tags without spans pass for parts of speech, but real ones come early and are mostly capitals.
        free.sort(key=lambda column: (not are_tags(_sampled_tags(source, column)), pool.index(column)))
    elif kind == "pos":
        free.sort(key=lambda column: named_kind(source, column) is None)
    return free[0] if free else None


def named_kind(source: Source, column: str) -> Kind | None:
    """The names of a column file's columns may be mere guesses, and then they say nothing."""
    return _NAMED.get(names.tag_stem(column)) if source.has_header else None


def column_kind(source: Source, column: str) -> Kind | None:
    if named := named_kind(source, column):
        return named
    if column not in source.columns:
        return None
    tags = _sampled_tags(source, column)
    if not source.has_header and "word" in source.columns:
        words = _sampled_tags(source, "word")
        are_lemmas = 2 * sum(tag.lower() == word.lower() for tag, word in zip(tags, words, strict=False))
        if are_lemmas > len(tags) or set(tags) <= {"_", "-"}:
            return None
    kind = kind_of(Counter(tags))
    return "ner" if kind == "pos" and 2 * tags.count("O") > len(tags) else kind


def _sampled_tags(source: Source, column: str) -> list[str]:
    return [tag for sentence in tags_in(source.sample, column) for tag in sentence]
