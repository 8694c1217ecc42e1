"""Tags that are bundles of attributes, as in CoNLL-U's FEATS: `Case=Nom|Number=Sing`, or `_` for none."""

import re
from collections.abc import Iterable

_BUNDLE = re.compile(r"[^\s=|]+=[^\s=|]+(?:\|[^\s=|]+=[^\s=|]+)*")


def are_bundles(tags: Iterable[object]) -> bool:
    names = set(map(str, tags)) - {"_"}
    return bool(names) and all(map(_BUNDLE.fullmatch, names))


def attributes_of(tag: object) -> set[tuple[str, str]]:
    """Names with their values. A tag that is no bundle has none."""
    items = str(tag).split("|") if _BUNDLE.fullmatch(str(tag)) else ()
    return {(name, value) for name, _, value in (item.partition("=") for item in items)}
