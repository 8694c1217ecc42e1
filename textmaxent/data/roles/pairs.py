"""Which two columns hold texts that are to be compared."""

import re
from collections.abc import Collection, Sequence
from itertools import combinations

from textmaxent.data import names
from textmaxent.data.roles.doubt import doubt, either, flag
from textmaxent.data.roles.readings import header_advice, quoted, text_columns
from textmaxent.data.source import Source

PAIR_LABELS: names.Ranks = (
    ("gold_label", "entailment_judgment", "entailment_label", "entailment", "is_duplicate", "duplicate"),
    ("is_paraphrase", "paraphrase", "quality", "is_match", "match", "relevance", "relevant", "is_relevant"),
)
"""They are common words, so they count only beside a pair of texts."""

_PARTNERS = {
    "premise": ("hypothesis",),
    "claim": ("evidence",),
    "query": ("title", "passage", "document", "product_title"),
    "question": ("sentence", "passage"),
    "#1 string": ("#2 string",),
}
_FIRST = re.compile(r"(?P<stem>(?:sent(?:ence)?|s|question|q|text|title)[ _.-]*)(?P<mark>[1a])")
_HEADINGS: names.Ranks = (("title", "subject", "headline", "summary"),)


def named_pair(columns: Sequence[str]) -> list[str]:
    """The two whose names make a pair, as `premise` and `hypothesis` or `sentence1` and `sentence2` do."""
    folded = {names.fold(column): column for column in columns}
    pairs = [
        [column, folded[partner]]
        for name, column in folded.items()
        for partner in _partners(name, folded)
        if partner in folded
    ]
    return pairs[0] if len(pairs) == 1 else []


def _partners(name: str, others: Collection[str]) -> tuple[str, ...]:
    if first := _FIRST.fullmatch(name):
        second, third = (first["stem"] + chr(ord(first["mark"]) + step) for step in (1, 2))
        return () if third in others else (second,)
    return _PARTNERS.get(name, ())


def may_be_pair(columns: Sequence[str]) -> bool:
    """Two texts may be, unless they are named as a heading and its body."""
    return len(columns) == 2 and bool(named_pair(columns) or not names.usual(_HEADINGS, columns))


def find_pair(source: Source, taken: Collection[str | None]) -> list[str]:
    """By their names, or as the only two columns of text."""
    texts = named_pair([column for column in source.columns if column not in taken])
    texts = texts or text_columns(source, taken)
    if len(texts) == 2:
        return texts
    readings = (flag("text-column", *two) for two in combinations(texts, 2))
    found = f"has {len(texts)} ({quoted(texts)})" if texts else "seems to have none"
    raise doubt(
        source,
        f"The template compares two columns of text, but {source.name} {found}.{header_advice(source)} "
        f"Give {either(readings) or 'two with --text-column FIRST,SECOND, or use another template'}",
    )
