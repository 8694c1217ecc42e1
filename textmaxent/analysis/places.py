"""Where an example stands in its data, so that a user can find it again."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import PurePath

from textmaxent.base.examples import Examples
from textmaxent.data.reading import ExampleReader
from textmaxent.data.source import Rows


@dataclass(frozen=True)
class Places:
    """With no rows, as for plain lists, examples go by their numbers."""

    rows: Sequence[Rows] = ()
    starts: Sequence[int] = ()
    order: Sequence[int] | None = None
    """If the examples have been rearranged, where each stood."""

    def where(self, row: int, token: int | None = None) -> str:
        row = row if self.order is None else self.order[row]
        within = "" if token is None else f", token {token}"
        if not self.rows:
            return f"{'Example' if token is None else 'Sentence'} {row + 1:,}{within}"
        batch = bisect_right(self.starts, row) - 1
        return self.rows[batch].where(row - self.starts[batch], token or 0) + within


def read_with_places(reader: ExampleReader) -> tuple[Examples, Places]:
    """Files go by their names alone, since a report may be shared."""
    parts, kept = [], []
    for examples, rows in reader:
        parts.append(examples)
        kept.append(replace(rows, columns={}, whole=None, origin=PurePath(rows.origin).name))
    return Examples.join(parts), Places(kept, list(accumulate(map(len, kept), initial=0)))
