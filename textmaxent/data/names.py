"""The usual names of columns and splits, and how a name is matched."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from textmaxent.base.errors import TextmaxentError, suggest

# Each role has ranks. A name of an earlier rank wins; two names of one rank are ambiguous.
Ranks = tuple[tuple[str, ...], ...]

TOKENS: Ranks = (("tokens",), ("words", "word", "token", "form", "forms"))
TEXTS: Ranks = (
    ("text",),
    (
        *("texts", "sentence", "review", "content", "document", "message", "body", "comment", "tweet"),
        *("utterance", "question", "query", "sms", "review_text", "comment_text", "tweet_text", "phrase"),
    ),
    ("description", "headline", "title"),
)
LABELS: Ranks = (
    ("label",),
    ("labels",),
    ("category", "intent", "class", "target", "sentiment", "topic", "polarity", "emotion", "categories"),
    ("tag", "tags", "y"),
)
TAGS: Ranks = (
    ("label", "labels", "tag", "tags"),
    ("upos", "ner_tags", "ner"),
    ("pos_tags", "pos", "xpos", "chunk_tags", "chunk"),
)
MORPHOLOGY = ("feats", "morph")
EXPORTED_LABELS: Ranks = (("cats", "accept"),)
"""spaCy's and Prodigy's. As common words, they are no sign of a header."""
PLACE = ("found_in", "found_at")
UNCERTAINTY = "uncertainty"
"""Added by `audit` and `suggest`, whose files they mark."""
PICKED_BY = "picked_by"
"""The column, or the key of a sentence's comment, that says how `suggest` picked a row."""
_SUGGESTIONS = ("suggested_label", "suggested_tags")
_NUMBER = r"[ _.-]*(#|id|idx|index|n[or]|num|number)\.?"
SENTENCE_ID = re.compile(rf"sent(ence)?({_NUMBER})?")
OTHER_ID = re.compile(rf"(doc(ument)?|utt(erance)?|tweet|post|text|seq(uence)?|s)?{_NUMBER}")
USUAL = frozenset(name for ranks in (TOKENS, TEXTS, LABELS, TAGS) for rank in ranks for name in rank)

SPLITS = {
    "train": ("train", "training"),
    "dev": ("dev", "validation", "valid", "val", "devel", "development", "testa"),
    "test": ("test", "testing", "testb"),
}


def fold(name: str) -> str:
    """The form in which names are compared: case, outer spaces and the encoding of accents do not count."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def matching(name: str, columns: Sequence[str]) -> list[str]:
    if name in columns:
        return [name]
    return [column for column in columns if fold(column) == fold(name)]


def listed(given: str, columns: Sequence[str]) -> list[str]:
    """The names that commas join. A comma within a column's own name joins nothing."""
    pieces, found = given.split(","), []
    longest = 1 + max((column.count(",") for column in columns), default=0)
    while pieces:
        size = next((n for n in range(longest, 1, -1) if matching(",".join(pieces[:n]), columns)), 1)
        found.append(",".join(pieces[:size]).strip())
        del pieces[:size]
    return found


def all_matching(given: str | None, columns: Sequence[str]) -> list[str]:
    return [column for name in listed(given or "", columns) for column in matching(name, columns)]


def added_by_suggest(columns: Sequence[str]) -> list[str]:
    """If the data came from `suggest`, its columns that describe the pick and not the text."""
    folded = list(map(fold, columns))
    is_listed = any(name in folded for name in _SUGGESTIONS)
    added = (PICKED_BY, *((*PLACE, UNCERTAINTY, *_SUGGESTIONS) if is_listed else ()))
    return [column for column, name in zip(columns, folded, strict=True) if name in added]


def tag_stem(name: str) -> str:
    """`pos_tags` in a dataset is `pos` in a column file."""
    return re.sub(r"[_ -]tags?$", "", fold(name))


def usual(ranks: Ranks, columns: Sequence[str]) -> list[str]:
    """The columns whose names are of the first rank that has any."""
    for rank in ranks:
        if found := [column for column in columns if fold(column) in rank]:
            return found
    return []


def is_usual(name: str, ranks: Ranks) -> bool:
    return bool(usual(ranks, [name]))


def distinct(header: Iterable[str]) -> tuple[str, ...]:
    """Column names from a header. An empty one becomes its position; repeated ones are numbered."""
    names = [cell.strip() or str(position) for position, cell in enumerate(header, 1)]
    while len(set(names)) < len(names):
        counts, seen = Counter(names), Counter[str]()
        for position, name in enumerate(names):
            if counts[name] > 1:
                seen[name] += 1
                names[position] = f"{name} ({seen[name]})"
    return tuple(names)


def split_role(name: str) -> str:
    """ "dev" for `validation`, and so on. Any other name stands for itself."""
    return next((role for role, names in SPLITS.items() if fold(name) in names), fold(name))


def splits_among(tables: Sequence[str], subset: str | None) -> list[str]:
    """Those of a file's sheets or arrays that are its splits. One alone is none."""
    found = [] if subset else [table for table in tables if split_role(table) in SPLITS]
    return found if len(found) > 1 else []


def choose_split(name: str, splits: Sequence[str], asked: str | None, default: str) -> str:
    wanted = asked or default
    found = matching(wanted, splits) or [split for split in splits if split_role(split) == split_role(wanted)]
    if found:
        return found[0]
    raise TextmaxentError(f"{name} has no split {wanted!r}. Name one with --split. {suggest(wanted, splits)}")
