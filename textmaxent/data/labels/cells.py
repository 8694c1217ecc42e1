"""A cell as labels: a name or an id, a list, a 0/1 vector, a dictionary of scores, or a separated string.

A column for each label comes here as a dictionary of scores.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

from textmaxent.data import values

_SEPARATORS = ("##", *"#|;,+&/\n ")
LEAST_SCORE = 0.5


def labels_in(cell: Any, separator: str | None = None, vector_width: int = 0) -> Any:
    """One label, a list of them, or None if the cell says nothing. An empty list says: none of them."""
    cell = values.unspelled(cell)
    scores = None if isinstance(cell, str) or not isinstance(cell, Mapping) else cell
    if scores is not None and isinstance(choices := scores.get("choices"), list):  # As Label Studio writes.
        return choices[0] if len(choices) == 1 else choices
    if scores is None:
        items = values.as_list(cell)
        if items is None and separator and (text := values.name(cell)):
            items = _split(text, separator)
        if items is None or not vector_width:
            return cell if items is None else items
        if len(items) != vector_width:
            raise values.BadCell(f"holds {len(items)} marks of 0 or 1, but other rows hold {vector_width}")
        scores = dict(enumerate(items))
    known = {label: score for label, cell in scores.items() if (score := values.score(cell)) is not None}
    found = [label for label, score in known.items() if score >= LEAST_SCORE]
    return None if not known else found[0] if len(found) == 1 else found


def vector_width(labels: Iterable[Any]) -> int:
    """How many labels there are, if these are lists with a score for each. For lists of ids, 0."""
    lists = [tuple(items) for items in labels if isinstance(items, list | tuple)]
    with suppress(values.BadCell, TypeError):
        vectors = {tuple(map(values.score, items)) for items in set(lists)}
        if any(isinstance(item, str) and item.isalpha() for items in set(lists) for item in items):
            return 0
        width = Counter(map(len, lists)).most_common(1)[0][0] if lists else 0
        are_ids = vectors <= {(), (0,), (1,), (0, 1), (1, 0)}
        # The ids of two labels would not both be given every time.
        if width > 1 and (not are_ids or set(map(len, vectors)) == {2}):
            return width
    return 0


def joining_separator(labels: Collection[str], known: Collection[str] = ()) -> tuple[str, str] | None:
    """A character that seems to join several labels into one, and an example of it.

    The parts of `spam#scam` stand alone too, or change sides. Those of `food#price` do neither.
    """
    alone = {*(label.strip("[]") for label in labels), *known, "0", "1"}
    for separator in _SEPARATORS:
        joined = {label: _split(label, separator) for label in labels if separator in label}
        joined = {label: parts for label, parts in joined.items() if len(parts) > 1 and all(parts)}
        if not joined or any(separator in label for label in known):
            continue
        firsts = {parts[0] for parts in joined.values()}
        others = {part for parts in joined.values() for part in parts[1:]}
        # The words of ordinary names change sides too, but are not so few.
        moving = (
            firsts & others if separator not in " /&" or len(joined) > 2 * len(firsts | others) else set()
        )
        found = [
            label for label, parts in joined.items() if alone.issuperset(parts) or moving.intersection(parts)
        ]
        if 2 * len(found) >= len(joined):
            return separator, found[0]
    return None


def _split(text: str, separator: str) -> list[str]:
    """Brackets around it all are those of a list typed without quotes."""
    inside = re.sub(r"(?s)^\[([^\[\]]*)\]$", r"\1", text)
    return [part.strip() for part in inside.split(separator)] if inside else []
