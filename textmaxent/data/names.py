"""The usual names of columns and splits, and how a name is matched."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from textmaxent.base.errors import TextmaxentError, flag, suggest

Ranks = tuple[tuple[str, ...], ...]
"""Usual names, in groups from best to worst. Two names of the same group are ambiguous."""

TOKENS: Ranks = (("tokens",), ("words", "word", "token", "form", "forms"))
ONE_TOKEN: Ranks = (("word", "token", "form"),)
"""Names in the singular, which suggest a row for each token."""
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
PLAIN_LABELS = LABELS[:2]
"""`label` and `labels`, which say that this is the column to learn, even beside tags or spans."""
TAGS: Ranks = (
    ("label", "labels", "tag", "tags"),
    ("upos", "ner_tags", "ner"),
    ("pos_tags", "pos", "xpos", "chunk_tags", "chunk"),
)
SPANS: Ranks = (("ents", "entities", "spans"), ("label", "labels"))
LEMMAS = ("lemma", "lemmas")
MORPHOLOGY = ("feats", "morph")
EXPORTED_LABELS: Ranks = (("cats", "accept"),)
"""The label columns of spaCy and Prodigy. They are common words, so they do not mark a row as a header."""
PLACE = ("found_in", "found_at")
UNCERTAINTY = "uncertainty"
"""`audit` and `suggest` add these columns, by which their files are recognised."""
PICKED_BY = "picked_by"
"""The column, or the key of a sentence's comment, that says how `suggest` picked a row."""
_FINDINGS = re.compile(
    r"(given|suggested)_(label|tags|spans|probability)|found_(in|at)|uncertainty|picked_by|doubts|doubt_rank"
)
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
    """The name as it is compared: without case, outer spaces or differences in how accents are encoded."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def matches(name: str, columns: Sequence[str]) -> list[str]:
    """The columns called `name`. An exact match wins over those that differ in case or spaces."""
    if name in columns:
        return [name]
    return [column for column in columns if fold(column) == fold(name)]


def split_names(given: str, columns: Sequence[str]) -> list[str]:
    """Split `a,b` into column names. A comma that is part of a column's name does not split."""
    pieces, found = given.split(","), []
    longest = 1 + max((column.count(",") for column in columns), default=0)
    while pieces:
        size = next((n for n in range(longest, 1, -1) if matches(",".join(pieces[:n]), columns)), 1)
        found.append(",".join(pieces[:size]).strip())
        del pieces[:size]
    return found


def all_matches(given: str | None, columns: Sequence[str]) -> list[str]:
    """The columns that match any of the comma-separated names in `given`."""
    return [column for name in split_names(given or "", columns) for column in matches(name, columns)]


def is_finding(column: str) -> bool:
    """Whether `audit` or `suggest` added the column. It then holds neither a text nor a true label."""
    return bool(_FINDINGS.fullmatch(fold(column)))


def renamed_inputs(inputs: Iterable[str], results: Iterable[str]) -> dict[str, str]:
    """Map each input column to its name beside the results. One with a result's name becomes `input_NAME`."""
    renamed = {name: name for name in inputs}
    reserved = set(map(fold, results))
    for name in (name for name in renamed if fold(name) in reserved):
        new = name
        while new in renamed or new in renamed.values() or fold(new) in reserved:
            new = f"input_{new}"
        renamed[name] = new
    return renamed


def tag_stem(name: str) -> str:
    """The name without a final `_tags`, so that a dataset's `pos_tags` matches a column file's `pos`."""
    return re.sub(r"[_ -]tags?$", "", fold(name))


def find_usual(ranks: Ranks, columns: Sequence[str]) -> list[str]:
    """The columns that have a name from the best rank that any column has."""
    for rank in ranks:
        if found := [column for column in columns if fold(column) in rank]:
            return found
    return []


def is_usual(name: str, ranks: Ranks) -> bool:
    return bool(find_usual(ranks, [name]))


def unique_names(header: Iterable[str]) -> tuple[str, ...]:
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
    """The usual name of a split: `dev` for `validation`, and so on. Other names are only folded."""
    return next((role for role, names in SPLITS.items() if fold(name) in names), fold(name))


def splits_among(tables: Sequence[str], subset: str | None) -> list[str]:
    """The sheets or arrays of a file that are named as splits, if there are at least two."""
    found = [] if subset else [table for table in tables if split_role(table) in SPLITS]
    return found if len(found) > 1 else []


def choose_split(name: str, splits: Sequence[str], asked: str | None, default: str) -> str:
    """The data's own name for the split that was `asked` for, or else for the `default` one."""
    wanted = asked or default
    found = matches(wanted, splits) or [split for split in splits if split_role(split) == split_role(wanted)]
    if found:
        return found[0]
    raise TextmaxentError(
        f"{name} has no split {wanted!r}. Name one with {flag('split')}. {suggest(wanted, splits)}"
    )
