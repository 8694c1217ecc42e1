"""The loop over folds, which cross-validation, the audit and every experiment share.

`map_folds` is the loop itself, over any rows. `map_splits` runs it over examples, and `map_held_out` also
allows dev data or a single held-out part.
"""

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, warn
from textmaxent.base.examples import Examples
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.training.batches import check_examples
from textmaxent.training.fit import Observer
from textmaxent.training.held_out import assign_folds, held_out_part, judged_rows

DEFAULT_FOLDS = 5

_Result = TypeVar("_Result")


class Fold(NamedTuple):
    """Which rows to train on, and which to hold out."""

    number: int
    """Counted from 0."""
    name: str
    """Such as "fold 2 of 5"."""
    is_training: NDArray[np.bool_]
    is_held_out: NDArray[np.bool_]


class Split(NamedTuple):
    """Examples to train on, and others to score the model on."""

    training: Examples
    held_out: Examples
    name: str = ""
    """Such as "fold 2 of 5". It is empty if this is the only split."""
    rows: tuple[int, ...] = ()
    """For a fold, the index of each held-out example in the whole data."""

    def observer(self, observe: Observer | None, step: str = "") -> Observer:
        """Return an observer that reports every stage of a training run as "fold 2 of 5, STEP"."""
        name = ", ".join(filter(None, (self.name, step)))
        return lambda _, progress: observe and observe(name, progress)


def map_folds(
    work: Callable[[Fold], _Result], fold_of_row: NDArray[np.int64], n_folds: int
) -> Iterator[_Result]:
    """Call `work` on each fold in turn, and name the fold in any error. Rows of fold −1 are left out."""
    for number in range(n_folds):
        name, is_held_out = f"fold {number + 1} of {n_folds}", fold_of_row == number
        try:
            yield work(Fold(number, name, ~is_held_out & (fold_of_row >= 0), is_held_out))
        except TextmaxentError as error:
            raise TextmaxentError(f"In {name}: {error}") from None


def map_splits(
    work: Callable[[Split], _Result],
    extractor: FeatureExtractor,
    examples: Examples,
    n_folds: int,
    *,
    score_all: bool = False,
) -> Iterator[_Result]:
    """Deal the examples into folds, and call `work` with each fold held out in turn.

    Examples that a model picked in `suggest` are trained on but not held out, unless `score_all` is set.
    """
    fold_of_row = fold_numbers(extractor, examples, n_folds)
    is_scored = fold_of_row >= 0
    if not score_all:
        is_scored[fold_of_row >= 0] = judged_rows(examples.without_weightless())
    if (n_distinct := len(np.unique(fold_of_row[is_scored]))) < n_folds:
        raise TextmaxentError(
            f"{n_folds} folds need {n_folds} different examples to score, and there are {n_distinct}. The "
            "rows that a model picked are not scored, so give fewer folds or label more random picks."
        )

    def work_on_examples(fold: Fold) -> _Result:
        training = examples.take(np.flatnonzero(fold.is_training).tolist())
        rows = tuple(np.flatnonzero(fold.is_held_out & is_scored).tolist())
        return work(Split(training, examples.take(rows), fold.name, rows))

    with extractor.cache_vectors():
        yield from map_folds(work_on_examples, fold_of_row, n_folds)


def map_held_out(
    work: Callable[[Split], _Result],
    extractor: FeatureExtractor,
    examples: Examples,
    dev: Examples | None,
    n_folds: int | None,
) -> Iterator[_Result]:
    """Call `work` on each of `n_folds`, or once with `dev` held out. With neither, a fifth is held out."""
    if dev is not None and n_folds is not None:
        raise TextmaxentError("Dev data and folds are two ways to hold data out. Give one or the other.")
    if n_folds is not None:
        yield from map_splits(work, extractor, examples, n_folds)
        return
    if dev is None and examples.picked_by is not None:  # One fold would hold too few of the random picks.
        examples = examples.without_weightless()
        dev, examples = examples.parted(held_out_part(examples, DEFAULT_FOLDS))
    elif dev is None:
        dev, examples = examples.parted(fold_numbers(extractor, examples, DEFAULT_FOLDS) == 0)
    _check_lemmas(extractor)
    with extractor.cache_vectors():
        yield work(Split(examples, dev))


def fold_numbers(extractor: FeatureExtractor, examples: Examples, n_folds: int) -> NDArray[np.int64]:
    """Return each example's fold, or −1 if its weight is 0."""
    if isinstance(n_folds, bool) or not isinstance(n_folds, Integral) or n_folds < 2:
        raise TextmaxentError(f"The number of folds should be 2 or more, not {n_folds!r}.")
    check_examples(extractor, examples)
    _check_lemmas(extractor)
    dealt = assign_folds(examples.without_weightless(), n_folds)
    if (n_distinct := len(np.unique(dealt))) < n_folds:
        raise TextmaxentError(
            f"{n_folds} folds need {n_folds} different examples, and there are {n_distinct}."
        )
    folds = np.full(len(examples), -1)
    folds[slice(None) if examples.weights is None else np.flatnonzero(examples.weights)] = dealt
    return folds


def _check_lemmas(extractor: FeatureExtractor) -> None:
    extractor.schema.require_tags("Scoring on held-out data")
    if extractor.schema.lemma_column:
        warn("Held-out data scores only the tags. To score the lemmas too, evaluate a trained model.")
