"""Shows what each entry of a template does on some data, with no training: how often it fires, and where."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.explaining.idle import why_idle
from textmaxent.base.copies import as_text
from textmaxent.base.examples import Examples
from textmaxent.base.keys import NO_COUNTS, Counts
from textmaxent.features.extraction import NO_LABELS, FeatureKeys
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.names import name_keys
from textmaxent.features.table import TokenTable
from textmaxent.model.labels import is_label_list, label_hashes
from textmaxent.sequence.spans import UNKNOWN
from textmaxent.training.data_checks import warn_of_misused_attributes

_N_EXAMPLES = _N_VALUES = 3
_CONTEXT_TOKENS = 6


@dataclass
class _Tally:
    """What one entry has done so far."""

    texts: int = 0
    events: int = 0
    predicates: Counts = NO_COUNTS
    labels: Counter[str] = field(default_factory=Counter)
    examples: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class _Firings:
    """One batch, with its keys."""

    examples: Examples
    table: TokenTable
    found: FeatureKeys
    labels: list[list[str]]
    """The labels of each event, or none if it is unlabelled."""
    tags: list[str]

    def events(self, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the event of each of these keys."""
        return np.searchsorted(self.found.indptr, positions, side="right") - 1

    def count_labels(self, events: NDArray[np.int64]) -> Counter[str]:
        return Counter(chain.from_iterable(map(self.labels.__getitem__, events.tolist())))


def describe_features(extractor: FeatureExtractor, examples: Examples) -> dict[str, Any]:
    """Return the object that `features TEMPLATE DATA --json` prints. The examples need no labels."""
    examples = examples.without_weightless()
    warn_of_misused_attributes(extractor, examples)
    with extractor.cache_vectors():
        batches = [
            (batch, extractor.table_maker.table(batch)) for batch in extractor.table_maker.batches(examples)
        ]
    extractor = extractor.fit_states(extractor.count_states(lambda: (table for _, table in batches)))
    plan, labels, n_events = extractor.plan, Counter[str](), 0
    tallies = [_Tally() for _ in plan.entries]
    for firings in _extract(extractor, batches):
        labels.update(chain.from_iterable(firings.labels))
        n_events += len(firings.labels)
        entries = plan.entry_numbers(firings.found.keys)
        for number, tally in enumerate(tallies[1:], 1):
            _add_firings(tally, extractor, firings, np.flatnonzero(entries == number))
    values = _commonest_values(extractor, batches, tallies)
    rows = []
    for entry, tally, own_values in list(zip(plan.entries, tallies, values, strict=True))[1:]:
        feature = plan.template.features[entry]
        rows.append(
            {
                "template": entry,
                "expression": feature.of + (f" when {feature.when}" if feature.when else ""),
                "texts": tally.texts,
                "share": tally.texts / max(len(examples), 1),
                **({"token_share": tally.events / max(n_events, 1)} if plan.task == "tag" else {}),
                "predicates": len(tally.predicates.keys),
                "labels": dict(tally.labels.most_common()),
                "values": own_values,
                "examples": tally.examples,
                "reason": _reason(extractor, examples, entry, tally),
            }
        )
    return {
        "task": plan.task,
        "examples": len(examples),
        "labels": dict(labels.most_common()),
        "entries": rows,
    }


def _extract(extractor: FeatureExtractor, batches: list[tuple[Examples, TokenTable]]) -> Iterator[_Firings]:
    """Yield each batch's keys in turn. They are not kept, since they take far more memory than the tables."""
    is_tagged = extractor.schema.task == "tag"
    for examples, table in batches:
        cells = examples.labels or ()
        cells = list(chain.from_iterable(cells)) if is_tagged else cells
        cells = cells or [None] * (len(table.word_ids) if is_tagged else len(examples))
        labels = [
            [str(one) for one in (cell if is_label_list(cell) else [cell]) if one is not None]
            for cell in cells
        ]
        tags = [own[0] if own else UNKNOWN for own in labels] if is_tagged else []
        found = extractor.extract(table, label_hashes(tags) if is_tagged else NO_LABELS, trace=True)
        yield _Firings(examples, table, found, labels, tags)


def _add_firings(
    tally: _Tally, extractor: FeatureExtractor, firings: _Firings, own: NDArray[np.int64]
) -> None:
    """`own` has the positions of the entry's keys."""
    keys, sites = firings.found.keys[own], firings.found.sites[own]
    events, firsts = np.unique(firings.events(own)), np.unique(sites[:, 0], return_index=True)[1]
    tally.texts += len(firsts)
    tally.events += len(events)
    tally.predicates = Counts.total([tally.predicates, Counts.of(keys)])
    tally.labels += firings.count_labels(events)
    # Data is often sorted by label, so the examples are spread over the batch.
    wanted = min(_N_EXAMPLES - len(tally.examples), len(firsts))
    for at in firsts[np.linspace(0, len(firsts), wanted, endpoint=False).astype(np.int64)].tolist():
        row, token, _ = sites[at].tolist()
        if extractor.schema.task == "tag":
            start, end = firings.table.starts[row : row + 2].tolist()
            before = firings.table.tokens(max(start, token - _CONTEXT_TOKENS), token)
            word, *after = firings.table.tokens(token, min(end, token + _CONTEXT_TOKENS + 1))
            text = " ".join([*before, f"[{word}]", *after])
        else:
            text = " | ".join(as_text(column[row]).strip() for column in firings.examples.inputs.values())
        tally.examples.append({"text": text, "labels": firings.labels[int(firings.events(own[at]))]})


def _commonest_values(
    extractor: FeatureExtractor, batches: list[tuple[Examples, TokenTable]], tallies: list[_Tally]
) -> list[list[dict[str, Any]]]:
    """Name each entry's commonest predicates, and count their labels. This takes a second pass."""
    top = [
        one.predicates.keys[np.argsort(-one.predicates.counts, kind="stable")[:_N_VALUES]] for one in tallies
    ]
    rows: dict[int, dict[str, Any]] = {}
    for firings in _extract(extractor, batches):
        chosen = np.flatnonzero(np.isin(firings.found.keys, np.concatenate(top)))
        keys, firsts = np.unique(firings.found.keys[chosen], return_index=True)
        names = name_keys(extractor, firings.table, keys, firings.found.sites[chosen[firsts]], firings.tags)
        for key, name in zip(keys, names, strict=True):
            events = firings.events(chosen[firings.found.keys[chosen] == key])
            row = rows.setdefault(int(key), {"value": name, "count": 0, "labels": {}})
            row["count"] += len(events)
            row["labels"] = dict((firings.count_labels(events) + Counter(row["labels"])).most_common())
    return [[rows[key] for key in keys.tolist()] for keys in top]


def _reason(extractor: FeatureExtractor, examples: Examples, entry: str, tally: _Tally) -> str | None:
    """Say why training would learn nothing from the entry, if that is so."""
    if not tally.events:
        return why_idle(extractor, examples, entry)
    if len(tally.predicates.keys) == 1 and tally.texts == len(examples) and extractor.schema.task != "tag":
        return "It has the same value in every text, so it cannot tell them apart."
    needed = max(extractor.template.features[entry].min_count, extractor.template.training.min_count)
    if (most := tally.predicates.counts.max()) < needed:
        return f"Its commonest predicate has a count of {most:,}, which is below its min_count of {needed:,}."
    return None
