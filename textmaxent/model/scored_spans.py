"""A span tagger's spans, each with its probability."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Floats
from textmaxent.model.labels import Label
from textmaxent.model.model import Model
from textmaxent.model.tagging import DEFAULT_BEAM, Fixed, Search, best_tags, each_sentence
from textmaxent.sequence.lattice import Lattice, widened
from textmaxent.sequence.span_marginals import span_marginals
from textmaxent.sequence.spans import OUTSIDE, UNNAMED, find_spans, scheme_of, span_tables
from textmaxent.sequence.viterbi import best_paths

# On dev data, spans were too sure with all of the recall bias, and too unsure with none of it.
_SHARE_OF_BIAS = 0.5
_tables = lru_cache(maxsize=16)(span_tables)


class ScoredSpan(NamedTuple):
    """In tokens of its sentence."""

    label: str
    start: int
    end: int
    probability: float


_Tagged = tuple[list[Label], list[ScoredSpan]]


def finds_spans(model: Model) -> bool:
    """Not `model.scheme`, which is None where the rules are not enforced, as for IOB1."""
    return model.layout.task == "tag" and scheme_of(model.labels) is not None


def check_spans(model: Model, asker: str) -> None:
    if not finds_spans(model):
        raise TextmaxentError(
            f"{asker} applies only to a model of span tags, such as B-PER and I-PER. This one's tags are "
            f"{listing(model.labels, 5)}."
        )


def given_tags(
    model: Model, examples: Examples, search: Search | None = None, min_probability: float | None = None
) -> list[list[Label]]:
    """Each sentence's best tags, with O for a span below `min_probability`, or else its type's threshold."""
    if model.decision.label_thresholds(len(model.labels), min_probability).any():
        return [tags for tags, _ in tags_and_spans(model, examples, search, min_probability)]
    return best_tags(model, examples, search)


def tags_and_spans(
    model: Model, examples: Examples, search: Search | None = None, min_probability: float | None = None
) -> list[_Tagged]:
    """The same tags, and the spans that they stand for."""
    thresholds = model.decision.label_thresholds(len(model.labels), min_probability)
    found = list(each_sentence(model, examples, search, partial(best_spans, model)))
    if not thresholds.any():
        return found
    least = dict(zip(model.labels, thresholds.tolist(), strict=True))
    fixed = [None] * len(found) if search is None or search.fixed is None else search.fixed
    return [_filtered(*sentence, least, given) for sentence, given in zip(found, fixed, strict=True)]


def best_spans(model: Model, lattice: Lattice) -> list[_Tagged]:
    """Each sentence's best tags and all their spans, however unlikely."""
    path = best_paths(lattice)[0][0]
    tags = np.array(model.labels, object)[path].tolist()
    shares = span_probabilities(model, lattice, path).tolist()
    return [
        (tags[start:end], _scored(tags[start:end], shares[start:end]))
        for start, end in pairwise(lattice.starts.tolist())
    ]


def span_probabilities(model: Model, lattice: Lattice, path: NDArray[np.int32]) -> Floats:
    """T: at the first token of each span of `path`, its probability, and NaN elsewhere."""
    tempered = lattice._replace(bias=lattice.bias * _SHARE_OF_BIAS)
    # A narrow beam holds so few rivals that every span would seem certain, or impossible.
    return span_marginals(widened(tempered, DEFAULT_BEAM), path, *_tables(model.labels))


def _scored(tags: Sequence[Label], shares: Sequence[float]) -> list[ScoredSpan]:
    return [ScoredSpan(kind or UNNAMED, start, end, shares[start]) for kind, start, end in find_spans(tags)]


def _filtered(
    tags: list[Label], spans: list[ScoredSpan], least: Mapping[Label, float], fixed: Fixed
) -> _Tagged:
    """A span that holds a fixed tag stays, however unsure its other end is."""
    pairs = fixed.items() if isinstance(fixed, Mapping) else enumerate(() if fixed is None else fixed)
    held = {at for at, tag in pairs if tag is not None}
    tags, kept = list(tags), []
    for span in spans:
        if span.probability >= least[tags[span.start]] or not held.isdisjoint(range(span.start, span.end)):
            kept.append(span)
        else:
            tags[span.start : span.end] = [OUTSIDE] * (span.end - span.start)
    return tags, kept
