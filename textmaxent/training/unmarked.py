"""Updates that mark some types and say nothing of the others.

A type is a kind of span, or a label of a multi-label model. Whoever adds the type ITEM seldom marks the
people and places in those sentences too, and their O must not be learnt as a correction. So a type that an
update never marks is kept as the model has it:

- every such type, if the update marks only types that are new or were added separately;
- for a tagger, also if it marks a new type beside some old ones, since spans are often marked type by type;
- otherwise, only the types that were added separately, since the old data does not mark those either.

An update that marks nothing at all is made of negative examples, and is taken at its word.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Floats
from textmaxent.model.labels import Label, is_label_list, label_numbers
from textmaxent.model.model import Model
from textmaxent.model.tagging import best_tags
from textmaxent.sequence.spans import OUTSIDE, find_spans, parse_tag, scheme_of
from textmaxent.training.training_set import TrainingSet


class Marking(NamedTuple):
    kept: frozenset[str] = frozenset()
    """The model's types of which the examples say nothing."""
    separate: frozenset[str] = frozenset()
    """The types that, after this update, have been marked only apart from the others."""
    is_separate: bool = False
    """Whether the examples mark only such types."""


def _known_and_marked(model: Model, examples: Examples) -> tuple[set[str], set[str]]:
    """The model's types, and those that the examples mark. Both are empty for a model with no types."""
    rows = examples.without_weightless().labels or ()
    given = list({label for row in rows for label in (row if is_label_list(row) else [row])} - {None})
    if model.multi_label:
        known, numbers = set(map(str, model.labels)), label_numbers(model.labels, given)
        marked = {str(model.labels[at] if at >= 0 else one) for one, at in zip(given, numbers, strict=True)}
        return known, marked
    if model.layout.task == "tag" and scheme_of(model.labels) and OUTSIDE in model.labels:
        return _kinds(model.labels), _kinds(given)
    return set(), set()


def marking_of(model: Model, examples: Examples) -> Marking:
    """Which of the model's types these examples speak of."""
    known, marked = _known_and_marked(model, examples)
    new, separate = marked - known, frozenset(model.record.separate_types)
    if not marked:
        return Marking(separate=separate)
    if marked <= new | separate:
        return Marking(frozenset(known - marked), separate | new, is_separate=True)
    unspoken = known if new and not model.multi_label else separate
    return Marking(frozenset(unspoken - marked), separate - marked)


def check_dev_marks(model: Model, update: Marking, dev: Examples) -> None:
    """Refuse dev data that leaves a type unmarked, since every answer of that type would count as wrong."""
    own = marking_of(model, dev)
    # Dev data that marks old types may lack a rare one by chance, unless the update leaves it out too.
    unmarked = own.kept if own.is_separate else own.kept & update.kept
    if unmarked := unmarked | (update.separate - _known_and_marked(model, dev)[1]):
        raise TextmaxentError(
            f"The dev data never marks {listing(sorted(unmarked), 5)}, so calibrating on it would count "
            "every such answer as wrong. Give dev data that marks the old and the new types, or give none."
        )


def _kinds(tags: Iterable[Label]) -> set[str]:
    return {kind for role, kind in map(parse_tag, tags) if role != OUTSIDE}


def with_kept_spans(model: Model, examples: Examples, kept: frozenset[str]) -> Examples:
    """The sentences with the spans of the kept types that the model finds among their O tokens."""
    if model.layout.task != "tag" or not kept:
        return examples
    completed = [list(tags) for tags in examples.labels or ()]
    # Spans that only the recall bias finds would be learnt as true, and the bias would then count twice.
    for tags, found in zip(completed, best_tags(model.deciding(recall_bias=0.0), examples), strict=True):
        for kind, start, end in find_spans(found):
            if kind in kept and all(tag == OUTSIDE for tag in tags[start:end]):
                tags[start:end] = found[start:end]
    return replace(examples, labels=completed)


def of_types(model: Model, labels: Sequence[Label], types: frozenset[str]) -> NDArray[np.bool_]:
    """Whether each label belongs to one of these types."""
    return np.array([bool(types & ({str(one)} if model.multi_label else _kinds([one]))) for one in labels])


def with_unmarked_counts(
    model: Model, marking: Marking, data: TrainingSet, counts: Floats, total: float
) -> tuple[Floats, float]:
    """The totals of all events, old and new, with a guess for the events that do not mark a label."""
    old_total, counts = max(model.record.events, *model.record.label_counts), counts.copy()
    if model.multi_label:  # A tagger's kept spans have been filled in, and are counted already.
        counts[of_types(model, data.labels, marking.kept)] *= total / old_total
    if marking.is_separate:
        # The old data is taken to have a separate type at the update's rate. But examples may have been
        # gathered for that type, so the rate is at most an average label's, and is 0 if all of them have it.
        shown, n_shown = data.totals()
        rates = shown / n_shown
        rates = np.minimum(rates, np.mean(model.record.label_counts) / old_total) * (1 - rates)
        counts = np.maximum(counts, of_types(model, data.labels, marking.separate) * rates * total)
    return counts, total
