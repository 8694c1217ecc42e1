"""A span tagger's spans, each with its probability."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Floats
from textmaxent.model.labels import Label
from textmaxent.model.model import Model
from textmaxent.model.tagging import DEFAULT_BEAM, Search, each_batch
from textmaxent.sequence.lattice import Lattice
from textmaxent.sequence.span_marginals import span_marginals
from textmaxent.sequence.spans import UNNAMED, find_spans, scheme_of, span_tables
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


def finds_spans(model: Model) -> bool:
    """Not `model.scheme`, which is None where the rules are not enforced, as for IOB1."""
    return model.layout.task == "tag" and scheme_of(model.labels) is not None


def check_spans(model: Model, asker: str, min_probability: float | None = None) -> None:
    if not finds_spans(model):
        raise TextmaxentError(
            f"{asker} applies only to a model of span tags, such as B-PER and I-PER. This one's tags are "
            f"{listing(model.labels, 5)}."
        )
    if min_probability is not None and not 0 <= min_probability <= 1:
        raise TextmaxentError(f"The minimum probability should be from 0 to 1, not {min_probability}.")


def tags_and_spans(
    model: Model, examples: Examples, search: Search | None = None
) -> list[tuple[list[Label], list[ScoredSpan]]]:
    """Each sentence's best tags, and the spans that they stand for."""

    def work(lattice: Lattice, width: int) -> list[tuple[list[Label], list[ScoredSpan]]]:
        path = best_paths(lattice, width)[0][0]
        tags = np.array(model.labels, object)[path].tolist()
        shares = span_probabilities(model, lattice, width, path).tolist()
        return [
            (tags[start:end], _scored(tags[start:end], shares[start:end]))
            for start, end in pairwise(lattice.starts.tolist())
        ]

    return each_batch(model, examples, search, work)


def span_probabilities(model: Model, lattice: Lattice, width: int, path: NDArray[np.int32]) -> Floats:
    """T: at the first token of each span of `path`, its probability, and NaN elsewhere."""
    tempered = lattice._replace(bias=lattice.bias * _SHARE_OF_BIAS)
    # A narrow beam holds so few rivals that every span would seem certain, or impossible.
    return span_marginals(tempered, max(width, DEFAULT_BEAM), path, *_tables(model.labels))


def _scored(tags: Sequence[Label], shares: Sequence[float]) -> list[ScoredSpan]:
    return [ScoredSpan(kind or UNNAMED, start, end, shares[start]) for kind, start, end in find_spans(tags)]
