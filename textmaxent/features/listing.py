"""The predicates of one example, with their templates and words, for showing to a person."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from textmaxent.base.keys import hash_strings, rule_numbers
from textmaxent.features.counting import Counts
from textmaxent.features.extractor import Extractor
from textmaxent.features.names import name_firings, tokens_read
from textmaxent.text.table import TokenTable


@dataclass(frozen=True)
class Fired:
    key: int
    rule: int
    value: str
    tokens: list[int] = field(default_factory=list)
    """Every token that it read, wherever it fired, counted from the start of its rule's text column."""
    count: int = 1


def list_predicates(
    extractor: Extractor, table: TokenTable, vocabulary: Counts, tags: Sequence[str] = ()
) -> list[list[Fired]]:
    """Each event's distinct predicates, in the template's order. A tagger gives its `tags`."""
    plan = extractor.plan
    firings = extractor.fire(table, vocabulary, hash_strings(tags), trace=True, repeats=True)
    values = name_firings(plan, table, firings.keys, firings.sites, tags)
    owners = np.repeat(np.arange(len(firings.indptr) - 1), np.diff(firings.indptr))
    starts = table.starts.tolist()
    events: list[dict[int, Fired]] = [{} for _ in firings.indptr[1:]]
    repeats: Counter[tuple[int, int]] = Counter()
    columns = (owners, firings.keys, rule_numbers(firings.keys), firings.sites)
    for value, event, key, number, (example, token, _) in zip(
        values, *(column.tolist() for column in columns), strict=True
    ):
        rule = plan.rules[number]
        segment = example * max(len(plan.sources), 1) + rule.source
        fired = events[event].setdefault(key, Fired(key, number, value))
        repeats[event, key] += 1
        fired.tokens.extend(tokens_read(rule, token, starts[segment], starts[segment + 1]))
    return [
        [Fired(f.key, f.rule, f.value, sorted(set(f.tokens)), repeats[at, f.key]) for f in event.values()]
        for at, event in enumerate(events)
    ]
