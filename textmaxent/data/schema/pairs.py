"""Finds two columns that make a pair of texts, such as `premise` and `hypothesis`."""

import re
from collections.abc import Collection, Sequence
from itertools import combinations

from textmaxent.base.errors import flag
from textmaxent.data import names
from textmaxent.data.refusals import either, quoted, refusal
from textmaxent.data.schema.columns import Taken, header_advice, option_columns, text_columns
from textmaxent.data.source import ColumnChoice, Source

PAIR_LABELS: names.Ranks = (
    ("gold_label", "entailment_judgment", "entailment_label", "entailment", "is_duplicate", "duplicate"),
    ("is_paraphrase", "paraphrase", "quality", "is_match", "match", "relevance", "relevant", "is_relevant"),
)
"""Usual names for a pair's label. They are common words, so they count only beside a pair of texts."""

_PARTNERS = {
    "premise": ("hypothesis",),
    "claim": ("evidence",),
    "query": ("title", "passage", "document", "product_title"),
    "question": ("sentence", "passage"),
    "#1 string": ("#2 string",),
}
_FIRST_OF_TWO = re.compile(r"(?P<stem>(?:sent(?:ence)?|s|question|q|text|title)[ _.-]*)(?P<mark>[1a])")
_HEADINGS: names.Ranks = (("title", "subject", "headline", "summary"),)


def named_pair(columns: Sequence[str]) -> list[str]:
    """The two columns whose names make a pair, in order. The result is empty unless exactly two do."""
    folded = {names.fold(column): column for column in columns}
    pairs = [
        [column, folded[partner]]
        for name, column in folded.items()
        for partner in _partners(name, folded)
        if partner in folded
    ]
    return pairs[0] if len(pairs) == 1 else []


def _partners(name: str, all_names: Collection[str]) -> tuple[str, ...]:
    """The names that could follow `name` in a pair. `text2` follows `text1` only if there is no `text3`."""
    if first := _FIRST_OF_TWO.fullmatch(name):
        second, third = (first["stem"] + chr(ord(first["mark"]) + step) for step in (1, 2))
        return () if third in all_names else (second,)
    return _PARTNERS.get(name, ())


def holds_pair(source: Source, chosen: ColumnChoice) -> bool:
    """Whether the texts are named as a pair. If only one has a text's usual name, it is read alone."""
    if chosen.texts or source.text_columns:
        texts = option_columns(source, chosen.texts or source.text_columns, flag("text-column"))
        return len(texts) == 2 and bool(named_pair(texts))
    pair, usual = named_pair(source.columns), names.find_usual(names.TEXTS + names.TOKENS, source.columns)
    return bool(pair) and set(usual) in (set(), set(pair))


def may_be_pair(columns: Sequence[str]) -> bool:
    """Whether these are two texts that might be compared, and not a heading with its body."""
    return len(columns) == 2 and bool(named_pair(columns) or not names.find_usual(_HEADINGS, columns))


def find_pair(source: Source, taken: Taken) -> list[str]:
    """The two columns that are named as a pair, or else the only two that hold text."""
    texts = named_pair([column for column in source.columns if column not in taken])
    texts = texts or text_columns(source, taken)
    if len(texts) == 2:
        return texts
    readings = (flag("text-column", *two) for two in combinations(texts, 2))
    found = f"has {len(texts)} ({quoted(texts)})" if texts else "seems to have none"
    raise refusal(
        source,
        f"The template compares two columns of text, but {source.name} {found}.{header_advice(source)} "
        f"Give {either(readings) or flag('text-column', 'FIRST', 'SECOND') + ', or use another template'}",
    )
