"""Updates that mark some types and say nothing about the others.

A type is a kind of span, or a label of a multi-label model. Someone who adds the type ITEM seldom marks the
people and places in those sentences too, and the O on those words must not be learnt as a correction. ITEM
is then called a separate type: no data has marked it together with the others.

Of the types that an update never marks, the model keeps these as they are:

- all of them, if the update marks only new or separate types;
- all of them, if a tagger's update marks any new type, since spans are often marked one type at a time;
- otherwise only the separate types, since the old data does not mark those either.

An update that marks nothing at all is learnt as negative examples.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Examples
from textmaxent.model.labels import Label, is_label_list, label_numbers
from textmaxent.model.model import Model
from textmaxent.model.tagging import best_tags
from textmaxent.sequence.spans import OUTSIDE, find_spans, parse_tag, scheme_of
from textmaxent.training.training_data import DataSummary


class Marking(NamedTuple):
    """Which types an update's examples mark."""

    kept: frozenset[str] = frozenset()
    """The model's types that the examples say nothing about, which stay as they are."""
    separate: frozenset[str] = frozenset()
    """The types that are separate after this update."""
    is_separate: bool = False
    """Whether the examples mark only separate types."""


def _known_and_marked(model: Model, examples: Examples) -> tuple[set[str], set[str]]:
    """Return the model's types, and those that the examples mark. A model with no types gives neither."""
    rows = examples.without_weightless().labels or ()
    given = list({label for row in rows for label in (row if is_label_list(row) else [row])} - {None})
    if model.multi_label:
        known, numbers = set(map(str, model.labels)), label_numbers(model.labels, given)
        marked = {str(model.labels[at] if at >= 0 else one) for one, at in zip(given, numbers, strict=True)}
        return known, marked
    if model.schema.task == "tag" and scheme_of(model.labels) and OUTSIDE in model.labels:
        return _span_types(model.labels), _span_types(given)
    return set(), set()


def find_marking(model: Model, examples: Examples) -> Marking:
    known, marked = _known_and_marked(model, examples)
    new, separate = marked - known, frozenset(model.record.separate_types)
    if not marked:
        return Marking(separate=separate)
    if marked <= new | separate:
        return Marking(frozenset(known - marked), separate | new, is_separate=True)
    keepable = known if new and not model.multi_label else separate
    return Marking(frozenset(keepable - marked), separate - marked)


def check_dev_marks(model: Model, update: Marking, dev: Examples) -> None:
    """Refuse dev data that leaves a type unmarked, since every answer of that type would count as wrong."""
    own = find_marking(model, dev)
    # Dev data that marks old types may lack a rare one by chance, unless the update leaves it out too.
    unmarked = own.kept if own.is_separate else own.kept & update.kept
    if unmarked := unmarked | (update.separate - _known_and_marked(model, dev)[1]):
        raise TextmaxentError(
            f"The dev data never marks {listing(sorted(unmarked), 5)}, so calibrating on it would count "
            "every such answer as wrong. Give dev data that marks the old and the new types, or give none."
        )


def _span_types(tags: Iterable[Label]) -> set[str]:
    return {kind for role, kind in map(parse_tag, tags) if role != OUTSIDE}


def with_kept_spans(model: Model, examples: Examples, kept: frozenset[str]) -> Examples:
    """Add the spans of the `kept` types that the model finds among the sentences' O tokens."""
    if model.schema.task != "tag" or not kept:
        return examples
    completed = [list(tags) for tags in examples.labels or ()]
    # Spans that only the recall bias finds would be learnt as true, and the bias would then count twice.
    for tags, found in zip(completed, best_tags(model.with_decision(recall_bias=0.0), examples), strict=True):
        for kind, start, end in find_spans(found):
            if kind in kept and all(tag == OUTSIDE for tag in tags[start:end]):
                tags[start:end] = found[start:end]
    return replace(examples, labels=completed)


def is_of_types(model: Model, labels: Sequence[Label], types: frozenset[str]) -> NDArray[np.bool_]:
    """Return whether each label belongs to one of these types."""
    return np.array(
        [bool(types & ({str(one)} if model.multi_label else _span_types([one]))) for one in labels]
    )


def with_unmarked_counts(
    model: Model, marking: Marking, update: DataSummary, all_data: DataSummary
) -> DataSummary:
    """Add to the counts of `all_data` an estimate for the events that leave each label unmarked."""
    old_total = max(model.record.events, *model.record.label_counts)
    counts, total = all_data.label_weights.copy(), all_data.total_weight
    if model.multi_label:  # A tagger's kept spans have been filled in, and so are counted already.
        counts[is_of_types(model, update.labels, marking.kept)] *= total / old_total
    if marking.is_separate:
        # The old data is assumed to have a separate type at the update's rate. But the examples may have been
        # collected for that type, so the rate is at most an average label's, and is 0 if all of them have it.
        rates = update.label_weights / update.total_weight
        rates = np.minimum(rates, np.mean(model.record.label_counts) / old_total) * (1 - rates)
        counts = np.maximum(counts, is_of_types(model, update.labels, marking.separate) * rates * total)
    return replace(all_data, label_weights=counts)
