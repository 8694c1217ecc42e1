"""Labels that are whole numbers: where their names are found, and whether −1 or −100 stands for none."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from textmaxent.base.errors import TextmaxentError
from textmaxent.data import names, values
from textmaxent.data.formats.lines import TextFile
from textmaxent.data.source import Source

MOST_IDS = 65_535
IGNORED_ID = -100
"""PyTorch's mark for an example or a token that has no label."""
NO_LABEL_IDS = (-1, IGNORED_ID)

_ID = re.compile(r"(-100|-1|0|[1-9]\d{0,8})(\.0)?")
_NO_NAME = re.compile(r"(?i)unlabell?ed|unknown|none|n/?a|-1?")
# In data with the labels −1, 0 and 1, this much of −1 is the negative end of a scale.
_LEAST_SHARE_OF_A_CLASS = 0.15


def as_id(item: Any) -> int | None:
    """`007` is a name."""
    found = _ID.fullmatch(values.tried(values.plain, item, "").strip())
    return int(found[1]) if found else None


def is_a_class(mark: int, ids: Counter[int | None], column: str) -> bool:
    """Whether `mark`, one of `NO_LABEL_IDS`, is a label like the others in its column.

    `ids` counts the column's labels, with None for those that are no ids.
    """
    others = ids.keys() - set(NO_LABEL_IDS)
    if mark == IGNORED_ID:  # It is a class only on a scale such as −100, 0, 100.
        return 100 in others and 99 not in others
    if others and names.fold(column) in ("sentiment", "polarity", "stance"):
        return True
    if others == {0, 1}:
        return ids[-1] >= _LEAST_SHARE_OF_A_CLASS * (ids[-1] + ids[0] + ids[1])
    return None in others or len(others) == 1 or (bool(others) and 0 not in others)


def name_column(source: Source, column: str) -> str | None:
    usual = ["label_text"] if names.is_usual(column, names.LABELS[:2]) else []
    wanted = (f"{column}_text", f"{column}_name", *usual)
    return next((found[0] for name in wanted if (found := names.matching(name, source.columns))), None)


def names_beside(rows: Iterable[tuple[Any, Any]]) -> dict[int, str]:
    """Each id's name, from each row's ids and names. There are none unless they match one for one."""
    pairs: set[tuple[int, str]] = set()
    for row in rows:
        with suppress(values.BadCell):
            for item, name in zip(*(values.as_list(cell) or [cell] for cell in row), strict=False):
                if (number := as_id(item)) is not None and (name := values.name(name)):
                    pairs.add((number, name))
        if len(pairs) > MOST_IDS:
            return {}
    if len(dict(pairs)) != len(pairs) or len({name for _, name in pairs}) != len(pairs):
        return {}
    return {number: name for number, name in pairs if number >= 0 or not _NO_NAME.fullmatch(name)}


def names_in_file(path: Path) -> dict[int, str]:
    """From a list of names, or an object of ids by name or of names by id."""
    with suppress(json.JSONDecodeError, RecursionError, values.BadCell):
        content = json.loads("".join(line for _, line in TextFile(path, None).lines()))
        pairs = list(content.items() if isinstance(content, dict) else ())
        if isinstance(content, list):
            pairs = list(enumerate(content))
        elif all(isinstance(number, int) for _, number in pairs) or any(
            as_id(key) is None for key, _ in pairs
        ):
            pairs = [(number, name) for name, number in pairs]
        found = {number: values.name(name) for key, name in pairs if (number := as_id(key)) is not None}
        if found and len(set(filter(None, found.values()))) == len(pairs):
            return found
    raise TextmaxentError(
        f'{path} should give each label an id of its own, as in {{"ham": 0, "spam": 1}}. Mend it, or move it '
        "away from the data."
    )
