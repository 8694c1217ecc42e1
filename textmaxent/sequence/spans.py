"""Chunk tags: which may follow which, and the spans they stand for."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Scheme = Literal["bio", "bilou", "io"]
"""The transitions to which a tagger can be held."""
OUTSIDE = "O"
UNKNOWN = "<unknown>"
"""In place of a tag that the data does not give."""
UNNAMED = "ENTITY"
"""What users see as the kind of a span whose tags are a bare B and I."""

_CHUNK_TAG = re.compile(r"([BIMELUSW])(?:[-_](.+))?", re.DOTALL)
_SYNONYMS = {"M": "I", "E": "L", "S": "U", "W": "U"}
# `b-per` and `PER-B` are no types: they mark roles in a way that is not read.
_BARE_TYPE = re.compile(r"(?![bi][-_])[^\W\d_].+(?<![-_][BIbi])")
# Some sets of parts of speech have an O too.
_PARTS_OF_SPEECH = {"NOUN", "VERB", "ADJ", "NN", "VB", "JJ"}
# The roles with which a span may begin and end. Lower case: only where it touches a span of its own kind.
_EDGES = {
    "IOB2": ("B", "BI"),
    "IOB1": ("Ib", "IB"),
    "IOE2": ("IL", "L"),
    "IOE1": ("IL", "Il"),
    "BILOU": ("BU", "LU"),
    "BIOES": ("BU", "LU"),
    # IOB1 and IOE1 data look like this where no two spans touch.
    "IO": ("IbL", "IBl"),
}


class Span(NamedTuple):
    kind: str
    start: int
    end: int


def has_role(tag: object) -> bool:
    return _CHUNK_TAG.fullmatch(str(tag)) is not None


def parse_tag(tag: object) -> tuple[str, str]:
    """The role, one of BILOU, and the span's kind. A bare type such as PER is inside; all else is outside."""
    if match := _CHUNK_TAG.fullmatch(str(tag)):
        return _SYNONYMS.get(match[1], match[1]), match[2] or ""
    return ("I", str(tag)) if _BARE_TYPE.fullmatch(str(tag)) else (OUTSIDE, "")


def scheme_of(tags: Iterable[object]) -> Scheme | None:
    """None unless all tags have roles, as INTJ and SYM do not, or all are bare types beside O."""
    given = set(map(str, tags))
    names = given - {OUTSIDE}
    parsed = list(map(parse_tag, names))
    roles = {role for role, _ in parsed}
    if not roles or OUTSIDE in roles:
        return None
    if not all(map(has_role, names)):
        are_types = OUTSIDE in given and not any(
            has_role(name) or name.upper() in _PARTS_OF_SPEECH for name in names
        )
        return "io" if are_types else None
    # Bare letters could be any tag set, unless they include both B and I.
    if not all(kind for _, kind in parsed) and not {"B", "I"} <= roles:
        return None
    return "bilou" if roles & {"L", "U"} else "bio"


def valid_transitions(tags: Sequence[object], scheme: Scheme | None) -> NDArray[np.bool_]:
    """(L + 1) × (L + 1): whether the column's tag may follow the row's. L stands for a sentence's edge."""
    if scheme in (None, "io"):
        return np.ones((len(tags) + 1, len(tags) + 1), np.bool_)
    roles, _, continues = _continuations(tags)
    may_stop = ~np.isin(roles, ("B", "I"))[:, None] if scheme == "bilou" else True
    return np.where(np.isin(roles, ("I", "L")), continues, may_stop)


def span_tables(tags: Sequence[object]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """How `find_spans` reads these L tags.

    Each one's kind as a number, or −1 outside spans; and (L + 1) × L, whether the column's tag continues the
    span of the row's. L stands for a sentence's start.
    """
    _, kinds, continues = _continuations(tags)
    return kinds[:-1], np.ascontiguousarray(continues[:, :-1])


def _continuations(tags: Sequence[object]) -> tuple[NDArray[np.str_], NDArray[np.int64], NDArray[np.bool_]]:
    """Of the tags and then O: the roles, the kinds, and whether the column's continues the row's span."""
    roles, names = map(np.array, zip(*map(parse_tag, [*tags, OUTSIDE]), strict=True))
    kinds = np.where(roles == OUTSIDE, -1, np.unique(names, return_inverse=True)[1]).astype(np.int64)
    continues = np.isin(roles, ("B", "I"))[:, None] & np.isin(roles, ("I", "L")) & (kinds[:, None] == kinds)
    return roles, kinds, continues


def find_spans(tags: Sequence[object], strict: str | None = None) -> list[Span]:
    """As conlleval reads them, so that I-NP after O opens a span; or those well formed in a scheme."""
    spans = []
    for span, first, last in _marked_spans(tags):
        if strict is None or _is_well_formed(first, last, strict):
            spans.append(span)
        elif strict in ("IOB1", "IO") and first == "B" and last in "Ii":
            spans.append(span._replace(start=span.start + 1))  # Here I opens a span, so only the B is lost.
    return spans


def written_scheme(sentences: Sequence[Sequence[object]]) -> str:
    """The scheme in which the most of these spans are well formed. Those that are wholly known decide."""
    marked = [
        ((first, last), touches_unknown(span, tags))
        for tags in sentences
        for span, first, last in _marked_spans(tags)
    ]
    edges = Counter(ends for ends, is_open in marked if not is_open) or Counter(ends for ends, _ in marked)
    if set(edges) <= {("I", "I")}:
        return "IO"
    best = max(_EDGES, key=lambda name: sum(n for ends, n in edges.items() if _is_well_formed(*ends, name)))
    if best == "BILOU" and any(
        str(tag)[:2] in ("E", "S", "E-", "S-", "E_", "S_") for tags in sentences for tag in tags
    ):
        return "BIOES"
    return best


def touches_unknown(span: Span, tags: Sequence[object]) -> bool:
    """Whether a tag in it or beside it is unknown."""
    return UNKNOWN in tags[max(span.start - 1, 0) : span.end + 1]


def _marked_spans(tags: Sequence[object]) -> Iterator[tuple[Span, str, str]]:
    """Each span with its first and last roles, in lower case where it touches a span of its own kind."""
    parsed = {tag: parse_tag(tag) for tag in set(tags)}
    start, kind, first, last = -1, "", OUTSIDE, OUTSIDE
    for at, (role, this_kind) in enumerate([*map(parsed.__getitem__, tags), (OUTSIDE, "")]):
        if not (role in "IL" and last in "BI" and this_kind == kind):
            touches = this_kind == kind and OUTSIDE not in (role, last)
            if last != OUTSIDE:
                yield Span(kind, start, at), first, last.lower() if touches else last
            start, kind, first = at, this_kind, role.lower() if touches else role
        last = role


def _is_well_formed(first: str, last: str, scheme: str) -> bool:
    firsts, lasts = _EDGES[scheme]
    return (first in firsts or first.upper() in firsts) and (last in lasts or last.upper() in lasts)
