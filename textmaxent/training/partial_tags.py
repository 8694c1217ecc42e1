"""Refusing data in which only the spans are tagged, and every other token's tag is unknown.

A tagger trained on such data would put every word in a span, and a score on it would miss most false spans.
Tag sets that have no O at all, as in word segmentation, are allowed. They can be told apart because their
unknown tags are few, or also fall inside spans.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, pairwise

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.model.labels import Label
from textmaxent.sequence.spans import OUTSIDE, UNKNOWN, parse_tag, scheme_of

_NEGLIGIBLE_SHARE = 0.1

TagPairs = Counter[tuple[str, str]]
"""How often each tag follows each. The tag before a sentence is the empty string."""


def tag_pairs(sentences: Iterable[Iterable[object]]) -> TagPairs:
    named = (["", *(UNKNOWN if tag is None else str(tag) for tag in tags)] for tags in sentences)
    return Counter(chain.from_iterable(map(pairwise, named)))


def check_training_tags(labels: Sequence[Label], pairs: Callable[[], TagPairs], dev: Examples | None) -> None:
    """Check the training and dev tags. `pairs` takes a pass over the data, so it is called only if needed."""
    if OUTSIDE not in labels and scheme_of(labels):
        check_outside_is_tagged(pairs())
    if dev is not None:
        check_outside_is_tagged(tag_pairs(dev.labels or ()), labels)


def check_outside_is_tagged(pairs: TagPairs, model_tags: Sequence[Label] | None = None) -> None:
    """Refuse data in which only the spans are tagged. To score a model, give its `model_tags`."""
    tags = {tag for _, tag in pairs} - {UNKNOWN}
    has_spans = scheme_of(tags) if model_tags is None else OUTSIDE in model_tags and scheme_of(model_tags)
    n_unknown = sum(count for (_, tag), count in pairs.items() if tag == UNKNOWN)
    if not (tags and has_spans) or OUTSIDE in tags or n_unknown <= _NEGLIGIBLE_SHARE * pairs.total():
        return
    # Where unknown tags stand for O, what follows them opens a span: always with B or U, or always with I.
    opening = inner = 0
    for (before, tag), count in pairs.items():
        if before == UNKNOWN and tag != UNKNOWN:
            is_opening = parse_tag(tag)[0] in "BU"
            opening, inner = opening + count * is_opening, inner + count * (not is_opening)
    if min(opening, inner) <= _NEGLIGIBLE_SHARE * (opening + inner):
        raise TextmaxentError(
            f"Only the spans are tagged: no token has the tag O, and the tags of {n_unknown:,} of "
            f"{pairs.total():,} tokens are unknown. Such data cannot show what is not a span, either to "
            "train a model or to score one. Give the tag O to the tokens outside the spans."
        )
