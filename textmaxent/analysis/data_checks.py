"""Faults in labelled data that training or scoring would accept in silence."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import Any

from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.base.examples import Examples
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.labels import Label, is_label_list, label_numbers
from textmaxent.training.batches import check_examples, identities

# A label is rare if it has fewer events than this, and the commonest has this many times as many.
_RARE = 5
_LONGEST_QUOTE = 60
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
    is_tagged = extractor.layout.task == "tag"
    inputs = identities(examples)
    _warn_of_conflicts(inputs, examples.labels or (), is_tagged)
    _warn_of_rare_labels(examples.labels or (), is_tagged, set(map(str, learnt)))
    for name, other in (held_out or {}).items():
        if other is not None:
            _warn_of_overlap(set(inputs), identities(other), name)


def check_scorable(learnt: Sequence[Label], examples: Examples) -> None:
    """A score on labels that the model lacks says nothing of the model."""
    labels = examples.without_weightless().labels or ()
    counts = Counter(chain.from_iterable(labels) if any(map(is_label_list, labels[:1])) else labels)
    del counts[None]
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


def _quoted(identity: Hashable) -> str:
    def words(part: Any) -> str:
        return part if isinstance(part, str) else " ".join(map(words, part))

    text = words(identity)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…")


def _warn_of_conflicts(inputs: list[Hashable], labels: Any, is_tagged: bool) -> None:
    def shown(label: Any) -> tuple[str, ...]:
        if not is_label_list(label):
            return (str(label),)
        return tuple(map(str, label)) if is_tagged else (", ".join(sorted(set(map(str, label)))),)

    repeated = {identity for identity, count in Counter(inputs).items() if count > 1}
    answers: dict[Hashable, dict[tuple[str, ...], None]] = {}
    for identity, label in zip(inputs, labels, strict=True):
        if identity in repeated and not (is_tagged and None in label):
            answers.setdefault(identity, {})[shown(label)] = None
    conflicts = [(identity, found) for identity, found in answers.items() if len(found) > 1]
    if conflicts:
        identity, found = conflicts[0]
        choices = (dict.fromkeys(at_token) for at_token in zip(*found, strict=False))
        at, rivals = next((at, rivals) for at, rivals in enumerate(choices, 1) if len(rivals) > 1)
        place = f"token {at}: " if is_tagged else ""
        kind = "sentence" if is_tagged else "text"
        subject = f"1 {kind} occurs" if len(conflicts) == 1 else f"{len(conflicts):,} {kind}s occur"
        warn(
            f"{subject} more than once with different labels, such as {_quoted(identity)} "
            f"({place}{listing(map(_quoted, rivals), 3)}). No model can get every copy right."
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


def _warn_of_overlap(trained_on: set[Hashable], others: list[Hashable], name: str) -> None:
    shared = [identity for identity in others if identity in trained_on]
    if shared:
        warn(
            f"{len(shared):,} of the {len(others):,} {name} examples {'is' if len(shared) == 1 else 'are'} "
            f"also in the training data, such as {_quoted(shared[0])}. The {name} score may be too high."
        )
