"""A classifier's probabilities and answers."""

from collections.abc import Callable, Iterator
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Floats
from textmaxent.base.machine import map_threads
from textmaxent.features.table import TokenTable
from textmaxent.model.model import Model
from textmaxent.model.weights import sigmoid, softmax

_Answers = TypeVar("_Answers")


def by_batch(model: Model, examples: Examples, answer: Callable[[Floats], _Answers]) -> list[_Answers]:
    """What `answer` makes of each batch's scores. Those of all the examples are never held at once."""
    return map_threads(lambda table: answer(model.scores(table)), _tables(model, examples))


def best_classes(model: Model, examples: Examples) -> NDArray[np.int64]:
    """The number of each example's likeliest label."""

    def best(table: TokenTable) -> NDArray[np.int64]:
        return model.decision.best_labels(model.evidence(model.extract(table)))

    return np.concatenate(map_threads(best, _tables(model, examples)))


def _tables(model: Model, examples: Examples) -> Iterator[TokenTable]:
    maker = model.table_maker
    return map(maker.table, maker.batches(examples, shared=True, n_scores=len(model.labels)))


def class_scores(
    model: Model, examples: Examples, answer: Callable[[Floats], NDArray[Any]] = np.asarray
) -> NDArray[Any]:
    """Examples × labels, or what `answer` makes of each row."""
    parts = by_batch(model, examples, answer)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def as_probabilities(model: Model, scores: Floats) -> Floats:
    return sigmoid(scores) if model.multi_label else softmax(scores)


def class_probabilities(model: Model, examples: Examples) -> Floats:
    """Examples × labels. The rows of a multi-label model need not sum to 1."""
    return class_scores(model, examples, partial(as_probabilities, model))


def chosen_labels(
    model: Model, probabilities: Floats, min_probability: float | None = None
) -> NDArray[np.bool_]:
    """Examples × labels. None is chosen below `min_probability`, which replaces the model's thresholds."""
    is_sure = probabilities >= model.decision.label_thresholds(len(model.labels), min_probability)
    if model.multi_label:
        return is_sure
    return is_sure & (np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1)[:, None])


def ranked_labels(model: Model, probabilities: Floats, k: int) -> list[list[tuple[Any, float]]]:
    """Each example's `k` likeliest labels, with their probabilities."""
    if not isinstance(k, Integral) or k < 1:
        raise TextmaxentError(f"The number of labels to list should be 1 or more, not {k}.")
    order = np.argsort(-probabilities, axis=1, kind="stable")[:, :k]
    ranked = zip(order.tolist(), np.take_along_axis(probabilities, order, 1).tolist(), strict=True)
    return [[(model.labels[label], share) for label, share in zip(*row, strict=True)] for row in ranked]
