"""The values that training saw in each column of few values, by which the wrong column is recognised.

Unknown values fire nothing, so a chunker that is given another tag set would fail in silence.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.templates.attributes import Attribute
from textmaxent.templates.plan import Plan
from textmaxent.text.table import TokenTable

Tallies = dict[str, Counter[str] | None]
"""For each `column(NAME)` and `field(NAME)`, its values' counts; None if they are too many to be a set."""

_MOST_VALUES = 1000
# The share of values seen once estimates how many of the next will be new (Good–Turing).
_MOST_SEEN_ONCE = 0.05
# A column with nearly as many values as there are words is the words, or their lemmas.
_MOST_VALUES_A_WORD = 0.8
_LEAST_KNOWN_SHARE = 0.2
_FEWEST_TOKENS = 3
_FEWEST_ROWS = 20


def tally_columns(plan: Plan, tables: Iterable[TokenTable]) -> Tallies:
    def tally(table: TokenTable) -> Tallies:
        found: Tallies = {}
        for name, attribute in _columns(plan).items():
            counts = _count(plan, table, attribute)
            is_like_words = attribute.name == "column" and len(counts) > _MOST_VALUES_A_WORD * table.n_words
            is_telling = len(table.word_ids) > 2 * table.n_words
            found[name] = None if is_like_words and is_telling else counts
        return found

    return add_tallies(map(tally, tables)) if _columns(plan) else {}


def add_tallies(parts: Iterable[Tallies]) -> Tallies:
    total: Tallies = {}
    for part in parts:
        for name, counts in part.items():
            before = total.get(name, Counter())
            both = None if counts is None or before is None else before + counts
            total[name] = both if both is not None and len(both) <= _MOST_VALUES else None
    return total


def closed_sets(tallies: Tallies) -> dict[str, tuple[str, ...]]:
    """The values, commonest first, of the columns in which new data should bring few new ones."""
    return {
        name: tuple(sorted(counts, key=lambda value: (-counts[value], value)))
        for name, counts in tallies.items()
        if counts and list(counts.values()).count(1) <= _MOST_SEEN_ONCE * counts.total()
    }


def check_columns(plan: Plan, sets: Mapping[str, Sequence[str]], table: TokenTable) -> None:
    for name, attribute in _columns(plan).items() if sets else ():
        if name not in sets:
            continue
        counts, known = _count(plan, table, attribute), set(sets[name])
        unknown = Counter({value: count for value, count in counts.items() if value not in known})
        is_field = attribute.name == "field"
        if unknown.total() <= (1 - _LEAST_KNOWN_SHARE) * counts.total():
            continue
        given = (value for value, _ in unknown.most_common())
        fault = (
            f"The model reads {name}, and training never saw {unknown.total() / counts.total():.0%} of the "
            f"values given for it: {listing(map(_quoted, given), 5)}. It was trained on "
            f"{listing(map(_quoted, sets[name]), 5)}."
        )
        if is_field and counts.total() >= _FEWEST_ROWS:  # A field's values may well move on, as months do.
            warn(f"{fault} The model has learnt nothing about those.")
        elif not is_field and counts.total() >= _FEWEST_TOKENS:
            raise TextmaxentError(
                f"{fault} Give it that column (--columns names those of a file), or train on such values."
            )


def _columns(plan: Plan) -> dict[str, Attribute]:
    given = (attribute for attribute in plan.attributes if attribute.name in ("column", "field"))
    return {f"{attribute.name}({attribute.subject})": attribute for attribute in given}


def _count(plan: Plan, table: TokenTable, attribute: Attribute) -> Counter[str]:
    """An empty cell counts as the empty string."""
    first = table.base[plan.attributes.index(attribute)]
    n_cells = table.n_examples if attribute.name == "field" else len(table.word_ids)
    bounds = table.slots[first : first + n_cells + 1]
    hashes = table.values.hashes[bounds[0] : bounds[-1]]
    _, places, counts = np.unique(hashes, return_index=True, return_counts=True)
    found = Counter(dict(zip(table.values.pick(bounds[0] + places), counts.tolist(), strict=True)))
    return found + Counter({"": int(np.count_nonzero(bounds[1:] == bounds[:-1]))})


def _quoted(value: str) -> str:
    return f"{value!r:.40}"
