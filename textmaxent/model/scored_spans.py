"""A span tagger's spans, each with its probability."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Examples
from textmaxent.model.labels import Label
from textmaxent.model.model import Model
from textmaxent.model.tagging import DEFAULT_BEAM, Fixed, Search, best_tags, map_lattices
from textmaxent.sequence.lattice import Lattice, widened
from textmaxent.sequence.span_marginals import span_marginals
from textmaxent.sequence.spans import OUTSIDE, UNNAMED, find_spans, scheme_of, span_tables
from textmaxent.sequence.viterbi import best_paths

# Span probabilities apply half of `recall_bias`. On dev data the full bias made them overconfident, and no
# bias made them underconfident.
_SHARE_OF_BIAS = 0.5
_span_tables = lru_cache(maxsize=16)(span_tables)


class ScoredSpan(NamedTuple):
    """A span whose `start` and `end` count the tokens of its sentence."""

    label: str
    start: int
    end: int
    probability: float


_Tagged = tuple[list[Label], list[ScoredSpan]]


def finds_spans(model: Model) -> bool:
    """Whether the model's tags mark spans. `model.scheme` cannot tell, because it is None for IOB1 tags."""
    return model.schema.task == "tag" and scheme_of(model.labels) is not None


def check_spans(model: Model, option: str) -> None:
    """Refuse a model whose tags do not mark spans. `option` names the option or method that needs them."""
    if not finds_spans(model):
        raise TextmaxentError(
            f"{option} applies only to a model of span tags, such as B-PER and I-PER. This one's tags are "
            f"{listing(model.labels, 5)}."
        )


def predict_tags(
    model: Model, examples: Examples, search: Search | None = None, min_probability: float | None = None
) -> list[list[Label]]:
    """Return each sentence's best tags, with O in place of any span that is below its threshold.

    `min_probability` replaces the thresholds that the model has for each type of span.
    """
    if model.decision.label_thresholds(len(model.labels), min_probability).any():
        return [tags for tags, _ in tags_and_spans(model, examples, search, min_probability)]
    return best_tags(model, examples, search)


def tags_and_spans(
    model: Model, examples: Examples, search: Search | None = None, min_probability: float | None = None
) -> list[_Tagged]:
    """Return the tags of `predict_tags`, together with the spans that they mark."""
    thresholds = model.decision.label_thresholds(len(model.labels), min_probability)
    found = list(map_lattices(model, examples, search, partial(best_spans, model)))
    if not thresholds.any():
        return found
    by_tag = dict(zip(model.labels, thresholds.tolist(), strict=True))
    fixed = [None] * len(found) if search is None or search.fixed is None else search.fixed
    return [
        _drop_unlikely_spans(*sentence, by_tag, given) for sentence, given in zip(found, fixed, strict=True)
    ]


def best_spans(model: Model, lattice: Lattice) -> list[_Tagged]:
    """Return each sentence's best tags and all their spans, with no threshold applied."""
    path = best_paths(lattice)[0][0]
    tags = np.array(model.labels, object)[path].tolist()
    probabilities = span_probabilities(model, lattice, path).tolist()
    return [
        (tags[start:end], _spans_of(tags[start:end], probabilities[start:end]))
        for start, end in pairwise(lattice.starts.tolist())
    ]


def span_probabilities(model: Model, lattice: Lattice, path: NDArray[np.int32]) -> Floats:
    """Return one number a token: a span's probability where one starts in `path`, and NaN elsewhere."""
    less_biased = lattice._replace(bias=lattice.bias * _SHARE_OF_BIAS)
    # A narrow beam holds so few other sequences that every span would seem either certain or impossible.
    return span_marginals(widened(less_biased, DEFAULT_BEAM), path, *_span_tables(model.labels))


def _spans_of(tags: Sequence[Label], probabilities: Sequence[float]) -> list[ScoredSpan]:
    return [
        ScoredSpan(kind or UNNAMED, start, end, probabilities[start]) for kind, start, end in find_spans(tags)
    ]


def _drop_unlikely_spans(
    tags: list[Label], spans: list[ScoredSpan], thresholds: Mapping[Label, float], fixed: Fixed
) -> _Tagged:
    """Replace the spans below their thresholds with O. A span that includes a fixed tag always stays."""
    pairs = fixed.items() if isinstance(fixed, Mapping) else enumerate(() if fixed is None else fixed)
    fixed_tokens = {at for at, tag in pairs if tag is not None}
    tags, kept = list(tags), []
    for span in spans:
        if span.probability >= thresholds[tags[span.start]] or not fixed_tokens.isdisjoint(
            range(span.start, span.end)
        ):
            kept.append(span)
        else:
            tags[span.start : span.end] = [OUTSIDE] * (span.end - span.start)
    return tags, kept
