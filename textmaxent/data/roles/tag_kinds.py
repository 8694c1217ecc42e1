"""Whether a column holds words, parts of speech, phrase chunks or entities."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from textmaxent.data import names, values
from textmaxent.data.roles.doubt import doubt, either, flag
from textmaxent.data.source import Source
from textmaxent.sequence.spans import OUTSIDE, has_role, parse_tag, scheme_of

Kind = Literal["pos", "chunk", "ner"]

UNKNOWN_TAGS = ("-", "_")
"""Among span tags."""

_NAMED: dict[str, Kind] = {"upos": "pos", "pos": "pos", "xpos": "pos", "chunk": "chunk", "ner": "ner"}
_TAG = re.compile(r"[A-Z$.,:#()`'\"_+*|-]+\d*|[BIMOELSU][-_]\S+")


def are_tags(cells: Sequence[str]) -> bool:
    tags = list(filter(_TAG.fullmatch, cells))
    return len(tags) >= 0.8 * (len(cells) - cells.count("")) and any(map(str.isupper, tags))


def is_unspaced_text(cells: Iterable[str]) -> bool:
    """A sentence of Chinese or Japanese has no spaces, but unlike a word it has punctuation in it."""
    return any(len(cell) > 2 and re.search(r"\w[。！？，、]|[\u3040-\u9fff][,.!?]", cell) for cell in cells)


def are_span_tags(tags: Iterable[str]) -> bool:
    """Whether nearly all are `O` or have a role, as `B-PER` has. A few stray ones change nothing."""
    counts = Counter(tags)
    marked = [tag for tag in counts if has_role(tag)]
    unknown = UNKNOWN_TAGS if OUTSIDE in counts else UNKNOWN_TAGS[:1]
    n_stray = sum(count for tag, count in counts.items() if tag not in (OUTSIDE, "", *unknown))
    n_stray -= (n_marked := sum(counts[tag] for tag in marked))
    most = max(0.1 * counts.total(), OUTSIDE in counts)
    has_roles = (
        OUTSIDE in counts or len({tag[0] for tag in marked}) > 1 or any(tag[:2] == "B-" for tag in marked)
    )
    return bool(scheme_of(marked)) and has_roles and n_stray <= min(n_marked, most)


def are_bare_types(tags: Iterable[str]) -> bool:
    return scheme_of(set(tags) - {"", *UNKNOWN_TAGS}) == "io"


def kind_of(tags: Collection[str]) -> Kind:
    """Tags that mark no spans count as parts of speech."""
    if are_span_tags(tags):
        return "chunk" if any(parse_tag(tag)[1] in ("NP", "NC") for tag in set(tags)) else "ner"
    return "ner" if set(tags) == {OUTSIDE} or are_bare_types(tags) else "pos"


def tags_of(source: Source, column: str) -> list[str]:
    """Those of the sample."""
    return [tag for cell in source.cells(column) for tag in values.tried(values.tags, cell, list[str]())]


def column_of_kind(source: Source, kind: Kind, read: Sequence[str | None]) -> str | None:
    """The column for a template of that kind to learn, if there is one. It has `read` some as input."""
    pool = source.token_columns or source.columns
    usual = [source.label_column] if source.label_column else names.usual(names.TAGS, pool)
    named = [
        column for stem in _NAMED for column in pool if source.has_header and names.tag_stem(column) == stem
    ]
    # Under a header, only a name tells parts of speech from other tags without spans.
    others = [] if source.has_header and kind == "pos" else [one for one in pool if one not in ("id", "word")]
    found = [one for one in dict.fromkeys([*usual, *named, *others]) if column_kind(source, one) == kind]
    free = [column for column in found if column not in read]
    if kind == "chunk" and found and not free and not source.has_header:
        raise doubt(
            source,
            f"Column {pool.index(found[0]) + 1} of {source.name} holds phrase chunks where the template "
            "needs parts of speech. Choose another template, or name the columns with --columns.",
        )
    if kind == "pos" and not source.has_header:
        # Any tags without spans pass for parts of speech, but real ones come early and are mostly capitals.
        free.sort(key=lambda column: (not are_tags(tags_of(source, column)), pool.index(column)))
    elif kind == "pos":
        free.sort(key=lambda column: named_kind(source, column) is None)
    return free[0] if free else None


def refuse_rival_tags(source: Source, label: str, read: Sequence[str | None], *, suits: bool) -> None:
    """Refuse a column of tags that no name chose, if another would serve as well. It `suits` the template."""
    if source.template or (source.has_header and names.is_usual(label, names.TAGS)):
        return
    kind = column_kind(source, label)
    others = [one for one in source.token_columns if one not in (label, "id", *read)]
    kinds = {one: column_kind(source, one) for one in others if set(tags_of(source, one)) != {OUTSIDE}}
    unsuited = None if suits else "pos"
    rivals = [
        one
        for one, its in kinds.items()
        if its and (kind is None or (its != "pos" and kind in (its, unsuited)))
    ]
    if rivals:
        found = sorted([*rivals, label], key=source.columns.index)
        raise doubt(
            source,
            f"The tags of {source.name} could be in {' or '.join(map(source.shown, found))}. "
            f"Give {either(flag('label-column', column) for column in found)}.",
        )


def named_kind(source: Source, column: str) -> Kind | None:
    """The names of a column file's columns may be mere guesses, and then they say nothing."""
    return _NAMED.get(names.tag_stem(column)) if source.has_header else None


def column_kind(source: Source, column: str) -> Kind | None:
    """None for lemmas, and for a column that is mostly left blank."""
    if named := named_kind(source, column):
        return named
    if column not in source.columns:
        return None
    tags = tags_of(source, column)
    if not source.has_header and "word" in source.columns:
        words = tags_of(source, "word")
        are_lemmas = 2 * sum(tag.lower() == word.lower() for tag, word in zip(tags, words, strict=False))
        if are_lemmas > len(tags) or 2 * sum(map(tags.count, UNKNOWN_TAGS)) > len(tags):
            return None
    kind = kind_of(tags)
    return "ner" if kind == "pos" and 2 * tags.count(OUTSIDE) > len(tags) else kind
