"""Faults in labelled data that training or scoring would accept in silence."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from textmaxent.base.arrays import running_total
from textmaxent.base.copies import as_text, copy_key, copy_keys
from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.base.examples import Examples
from textmaxent.features.bins import is_measurement, numbers_if_numeric
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.syntax import quote_column
from textmaxent.model.labels import Label, is_label_list, label_numbers
from textmaxent.training.batches import check_examples
from textmaxent.training.partial_tags import check_outside_is_tagged, tag_pairs

# A label is rare if it has fewer events than this, and the commonest has this many times as many.
_RARE = 5
_LONGEST_QUOTE = 60
_MAX_SAMPLED = 20_000
_MOST_UNKNOWN_SHARE = 0.1


def warn_of_data_faults(
    extractor: FeatureExtractor,
    examples: Examples,
    held_out: Mapping[str, Examples | None] | None = None,
    learnt: Sequence[Any] = (),
) -> None:
    """`held_out` has the data that should share nothing with the training data, by name.

    Labels that a model has already `learnt` are not rare, however few their examples here.
    """
    check_examples(extractor, examples)
    examples = examples.without_weightless()
    is_tagged = extractor.schema.task == "tag"
    keys = copy_keys(examples)
    _warn_of_conflicts(extractor, examples, keys)
    _warn_of_rare_labels(examples.labels or (), is_tagged, set(map(str, learnt)))
    for name, other in (held_out or {}).items():
        if other is not None:
            _warn_of_overlap(set(keys), other, name)


def warn_of_misused_attributes(extractor: FeatureExtractor, examples: Examples) -> None:
    """Warn where `text_matches` is meant and `matches` is written, or `bins` is meant and `field` written."""
    plan = extractor.plan
    for name in (found.subject for found in plan.attributes if found.name == "field"):
        numbers = numbers_if_numeric(examples.inputs.get(name, ()))
        if numbers is not None and is_measurement(numbers):
            warn(
                f"field({name}) reads each of {len(np.unique(numbers)):,} different numbers as a category "
                f"of its own. If they are amounts, write bins({quote_column(name)})."
            )
    names = [name for name in plan.subjects("matches") if name not in plan.subjects("text_matches")]
    if not (names and len(examples)):
        return
    sample = examples.take(range(0, len(examples), len(examples) // _MAX_SAMPLED + 1))
    batch = extractor.table_maker.read(sample)
    for name in names:
        occurs_in = plan.patterns[name].occurs_in
        is_match = np.array(list(map(occurs_in, batch.words)), np.bool_)[batch.numbered.word_ids]
        in_tokens = np.diff(running_total(is_match)[batch.numbered.starts]) > 0
        n_missed = sum(occurs_in(batch.lines[at]) for at in np.flatnonzero(~in_tokens))
        if n_missed > max(in_tokens.sum(), 2):
            warn(
                f"matches({name}) sees one token at a time, so it fires in {in_tokens.sum():,} of "
                f"{len(in_tokens):,} texts, and misses {n_missed:,} more that match across tokens. "
                f"Write text_matches({name})."
            )


def check_scorable(learnt: Sequence[Label], examples: Examples) -> None:
    """A score on labels that the model lacks says nothing of the model."""
    labels = examples.without_weightless().labels or ()
    counts = Counter(chain.from_iterable(labels) if any(map(is_label_list, labels[:1])) else labels)
    if counts.pop(None, 0) and all(map(is_label_list, labels)):
        check_outside_is_tagged(tag_pairs(labels), learnt)
    unknown = [label for label, at in zip(counts, label_numbers(learnt, counts), strict=True) if at < 0]
    if not unknown:
        return
    advice = (
        f"Its own are {listing(map(repr, learnt), 5)}. Spell them as in training. If these are folds of "
        "sorted data, pass y so that they are stratified, or shuffle them."
    )
    shown = listing(map(repr, unknown), 5)
    if len(unknown) == len(counts):
        raise TextmaxentError(f"The model has none of these labels: {shown}. {advice}")
    if (share := sum(map(counts.__getitem__, unknown)) / counts.total()) > _MOST_UNKNOWN_SHARE:
        warn(f"The model lacks {share:.0%} of the right answers: {shown}. {advice}")


def copied_events(
    extractor: FeatureExtractor, examples: Examples, keys: Sequence[str]
) -> Iterator[list[tuple[int, int]]]:
    """Each group of (row, token) that are copies and should have one label. `keys` are the `copy_keys`.

    A classifier's token is 0. Copies of a sentence may differ in length, so a token is matched by its
    spelling: the second "the" of one copy goes with the second "the" of another.
    """
    counts, schema = Counter(keys), extractor.schema
    groups: dict[tuple[str, str, int], list[tuple[int, int]]] = {}
    for row, key in enumerate(keys):
        if counts[key] > 1:
            is_tagged, seen = schema.task == "tag", Counter[str]()
            tokens = (
                extractor.table_maker.tokens(examples.inputs[schema.texts[0]][row]) if is_tagged else [""]
            )
            for token, word in enumerate(map(copy_key, tokens)):
                seen[word] += 1
                groups.setdefault((key, word, seen[word]), []).append((row, token))
    return (group for group in groups.values() if len(group) > 1)


def _quoted(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…")


def _quoted_example(examples: Examples, row: int) -> str:
    return _quoted(as_text([column[row] for column in examples.inputs.values()]).strip())


def _warn_of_conflicts(extractor: FeatureExtractor, examples: Examples, keys: Sequence[str]) -> None:
    is_tagged, labels = extractor.schema.task == "tag", examples.labels or ()

    def shown(label: Any) -> str:
        return ", ".join(sorted(set(map(str, label)))) if is_label_list(label) else str(label)

    conflicts: dict[str, tuple[int, int, list[str]]] = {}
    for group in copied_events(extractor, examples, keys):
        given = (labels[row][token] if is_tagged else labels[row] for row, token in group)
        rivals = list(dict.fromkeys(shown(label) for label in given if label is not None))
        if len(rivals) > 1:
            conflicts.setdefault(keys[group[0][0]], (*group[0], rivals))
    if conflicts:
        row, token, rivals = next(iter(conflicts.values()))
        place = f"token {token + 1}: " if is_tagged else ""
        kind = "sentence" if is_tagged else "text"
        subject = f"1 {kind} occurs" if len(conflicts) == 1 else f"{len(conflicts):,} {kind}s occur"
        warn(
            f"{subject} more than once with different labels, such as {_quoted_example(examples, row)} "
            f"({place}{listing(map(_quoted, rivals), 3)}). Copies may differ in case, spaces and punctuation."
        )


def _warn_of_rare_labels(labels: Any, is_tagged: bool, learnt: set[str]) -> None:
    flat = chain.from_iterable(labels) if any(map(is_label_list, labels[:1])) else labels
    counts = Counter(str(label) for label in flat if label is not None)
    commonest = max(counts.values(), default=0)
    few = ((n, label) for label, n in counts.items() if n < _RARE and n * _RARE <= commonest)
    rare = sorted((n, label) for n, label in few if label not in learnt)
    if rare:
        warn(
            f"Labels with fewer than {_RARE} {'tokens' if is_tagged else 'examples'} are hard to learn: "
            f"{listing((f'{label!r:.60} ({n})' for n, label in rare), 10)}. Check their spelling, or add "
            "examples."
        )


def _warn_of_overlap(trained_on: set[str], others: Examples, name: str) -> None:
    shared = [row for row, key in enumerate(copy_keys(others)) if key in trained_on]
    if shared:
        warn(
            f"{len(shared):,} of the {len(others):,} {name} examples {'is' if len(shared) == 1 else 'are'} "
            f"also in the training data, such as {_quoted_example(others, shared[0])}. The {name} score may "
            "be too high."
        )
