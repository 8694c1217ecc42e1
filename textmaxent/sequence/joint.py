r"""Joint tags: a part for each of several columns, with + between, as in `NOUN+Number=Sing`.

A + or a \ within a part has a \ before it, so that any parts can be told apart again.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

_PART = re.compile(r"(?:\\.|[^+])+", re.DOTALL)
_ESCAPED = re.compile(r"\\([+\\])")
_MOST_REMEMBERED = 2**14


@lru_cache(_MOST_REMEMBERED)
def joint_tag(parts: tuple[str, ...]) -> str:
    """No part may be empty."""
    return "+".join(part.replace("\\", "\\\\").replace("+", "\\+") for part in parts)


@lru_cache(_MOST_REMEMBERED)
def parts_of(tag: str) -> tuple[str, ...]:
    return tuple(_ESCAPED.sub(r"\1", part) for part in _PART.findall(tag))


def by_column(tags: Iterable[object], n_columns: int) -> list[list[str]]:
    """The tags of each column. One column's are not joint, and a bare `_` stands for `_` in all."""
    if n_columns == 1:
        return [list(map(str, tags))]
    split = [("_",) * n_columns if tag == "_" else parts_of(str(tag)) for tag in tags]
    return [[parts[at] for parts in split] for at in range(n_columns)]
