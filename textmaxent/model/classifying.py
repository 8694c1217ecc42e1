"""A classifier's predictions: `Model.scores` → probabilities → the labels to give.

Scores and probabilities are examples × labels. Batches of examples are scored on several threads.
"""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.machine import map_threads
from textmaxent.features.table import TokenTable
from textmaxent.model.model import Model

_Result = TypeVar("_Result")


def map_batch_scores(model: Model, examples: Examples, convert: Callable[[Floats], _Result]) -> list[_Result]:
    """Return `convert` of each batch's scores. The scores of all the examples are never in memory at once."""
    return map_threads(lambda table: convert(model.scores(table)), model.tables(examples, len(model.labels)))


def best_classes(model: Model, examples: Examples) -> NDArray[np.int64]:
    """Return the index of each example's best label. This is faster than finding all the scores."""

    def best(table: TokenTable) -> NDArray[np.int64]:
        if model.decision.cutoffs:
            return best_of(model, softmax(model.scores(table)))
        return model.decision.best_labels(model.evidence(model.extract(table)))

    return np.concatenate(map_threads(best, model.tables(examples, len(model.labels))))


def class_scores(
    model: Model, examples: Examples, convert: Callable[[Floats], NDArray[Any]] = np.asarray
) -> NDArray[Any]:
    """Return the scores, or the rows that `convert` turns them into."""
    parts = map_batch_scores(model, examples, convert)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def as_probabilities(model: Model, scores: Floats) -> Floats:
    """Turn scores into probabilities. A multi-label model's scores are each label's own log odds."""
    return sigmoid(scores) if model.multi_label else softmax(scores)


def class_probabilities(model: Model, examples: Examples) -> Floats:
    """Return each label's probability. The rows of a multi-label model need not sum to 1."""
    return class_scores(model, examples, partial(as_probabilities, model))


def best_of(model: Model, probabilities: Floats) -> NDArray[np.int64]:
    """Return each example's best label, which is the likeliest unless some labels have cutoffs.

    A label with the cutoff t beats its best rival if p / (p + p_rival) is above t. With only two labels,
    that is its own probability.
    """
    return with_cutoffs(model, probabilities).argmax(axis=1)


def with_cutoffs(model: Model, probabilities: Floats) -> Floats:
    """Return the probabilities that would give the model's answers if it had no cutoffs."""
    if not model.decision.cutoffs:
        return probabilities
    cutoffs = np.array([model.decision.cutoffs.get(str(label), 0.5) for label in model.labels])
    moved = probabilities * (1 - cutoffs) / cutoffs
    return moved / moved.sum(axis=1, keepdims=True)


def chosen_labels(
    model: Model, probabilities: Floats, min_probability: float | None = None
) -> NDArray[np.bool_]:
    """Return which labels are predicted: the best or, in a multi-label model, any that reach their threshold.

    No label is predicted below its threshold. `min_probability` replaces all the model's thresholds.
    """
    reaches_threshold = probabilities >= model.decision.label_thresholds(len(model.labels), min_probability)
    if model.multi_label:
        return reaches_threshold
    return reaches_threshold & (np.arange(probabilities.shape[1]) == best_of(model, probabilities)[:, None])


def ranked_labels(model: Model, probabilities: Floats, k: int) -> list[list[tuple[Any, float]]]:
    """Return each example's `k` likeliest labels, with their probabilities."""
    if not isinstance(k, Integral) or k < 1:
        raise TextmaxentError(f"The number of labels to list should be 1 or more, not {k}.")
    order = np.argsort(-probabilities, axis=1, kind="stable")[:, :k]
    ranked = zip(order.tolist(), np.take_along_axis(probabilities, order, 1).tolist(), strict=True)
    return [
        [(model.labels[label], probability) for label, probability in zip(*row, strict=True)]
        for row in ranked
    ]


def log_softmax(scores: Floats) -> Floats:
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def softmax(scores: Floats) -> Floats:
    unnormalised = np.exp(scores - scores.max(axis=1, keepdims=True))
    return unnormalised / unnormalised.sum(axis=1, keepdims=True)


def sigmoid(scores: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -scores))
