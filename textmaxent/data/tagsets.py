"""Tells from its values whether a column holds words, parts of speech, phrase chunks or entities."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from textmaxent.sequence.spans import OUTSIDE, has_role, parse_tag, scheme_of

TagType = Literal["pos", "chunk", "ner"]

UNKNOWN_TAGS = ("-", "_")
"""Among span tags, these mean that a token's tag is unknown."""
_TAG = re.compile(r"[A-Z$.,:#()`'\"_+*|-]+\d*|[BIMOELSU][-_]\S+")


def are_tags(cells: Sequence[str]) -> bool:
    """Whether the values look like tags: `NNP`, `B-per` or punctuation. One in five of the kinds need not."""
    kinds = set(cells) - {""}
    tags = list(filter(_TAG.fullmatch, kinds))
    return len(tags) >= 0.8 * len(kinds) and any(map(str.isupper, tags))


def is_unspaced_text(cells: Iterable[str]) -> bool:
    """Whether some cell is a Chinese or Japanese sentence. It has no spaces, but has punctuation inside."""
    return any(len(cell) > 2 and re.search(r"\w[。！？，、]|[\u3040-\u9fff][,.!?]", cell) for cell in cells)


def are_span_tags(tags: Iterable[str]) -> bool:
    """Whether the tags are `O` or have a prefix, as `B-PER` has. Beside `O`, a few kinds may be stray."""
    kinds = set(tags)
    marked = set(filter(has_role, kinds))
    stray = kinds - marked - {OUTSIDE, "", *(UNKNOWN_TAGS if OUTSIDE in kinds else UNKNOWN_TAGS[:1])}
    has_roles = (
        OUTSIDE in kinds or len({tag[0] for tag in marked}) > 1 or any(tag[:2] == "B-" for tag in marked)
    )
    max_stray = len(marked) if OUTSIDE in kinds else len(marked) // 4
    return bool(scheme_of(marked)) and has_roles and len(stray) <= max_stray


def are_bare_types(tags: Iterable[str]) -> bool:
    """Whether the tags mark spans with no prefixes, as `PER` beside `O` does."""
    return scheme_of(set(tags) - {"", *UNKNOWN_TAGS}) == "io"


def tag_type_of(tags: Collection[str]) -> TagType:
    """The type of the tags. Any that mark no spans count as parts of speech."""
    if are_span_tags(tags):
        return "chunk" if any(parse_tag(tag)[1] in ("NP", "NC") for tag in set(tags)) else "ner"
    return "ner" if set(tags) == {OUTSIDE} or are_bare_types(tags) else "pos"
