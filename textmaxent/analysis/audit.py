"""Which labels are most likely wrong, by models that were trained without them.

    odds = max_{y ≠ given} P(y | x) / P(given | x)

P is N × L, over a fold's examples or tokens. A tagger's are its marginals, which read no given tag, so one
wrong tag casts no doubt on the next. Each label of multi-label data is a question of yes or no, and an
example has the odds of its worst answer.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.data_checks import copied_events
from textmaxent.analysis.folds import Fold, train_folds
from textmaxent.analysis.predictions import predict_labelled
from textmaxent.base.copies import copy_keys
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Floats
from textmaxent.base.progress import counting
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.templates.schema import Training
from textmaxent.training.fit import Observer

# A recall bias would cast doubt on every O, no answer is withheld, and there is no dev data to stop by.
UNUSED_SETTINGS = ("recall_bias", "min_precision", "patience")
_DOUBTFUL_ODDS = 10.0
# A copy's label multiplies that label's odds by this, as a witness would who is right four times in five.
_ODDS_OF_A_COPY = 4.0
_TINY = 1e-12


class Doubt(NamedTuple):
    example: int
    token: int | None
    given_label: Any
    given_probability: float | None
    """None if no other fold has the label."""
    suggested_label: Any
    suggested_probability: float
    odds: float


@dataclass(frozen=True)
class Audit:
    judged: int
    """How many examples, or tokens."""
    doubtful: int
    doubts: list[Doubt]
    """The most doubtful first."""

    def summary(self) -> dict[str, int]:
        return {"judged": self.judged, "doubtful": self.doubtful}


def audit(
    extractor: FeatureExtractor,
    settings: Training,
    examples: Examples,
    n: int | None,
    n_folds: int,
    observe: Observer | None = None,
) -> Audit:
    """The first `n`, or else all that are doubtful: those of long odds, and copies that were outvoted."""
    if n is not None:
        check_count(n)
    unused = dict.fromkeys(UNUSED_SETTINGS)
    if extractor.layout.task != "tag":
        del unused["recall_bias"]
    settings = settings.model_copy(update=unused)
    judged = doubtful = 0
    ranked: list[tuple[bool, Doubt]] = []
    with nullcontext(int) if observe else counting("folds", n_folds) as report:
        folds = train_folds(extractor, settings, examples, n_folds, observe=observe, scores_all=True)
        for done, fold in enumerate(folds, 1):
            verdicts = _Verdicts(fold)
            order = np.lexsort((-verdicts.odds, ~verdicts.is_doubtful))
            order = order[verdicts.has_label[order]]
            judged, found = judged + len(order), int(verdicts.is_doubtful.sum())
            doubtful += found
            ranked += [(verdicts.is_doubtful[at], verdicts.doubt(at)) for at in order[: n or found]]
            del verdicts  # They are events × labels, and the next fold is yet to be trained.
            report(done)
    ranked.sort(key=lambda pair: (not pair[0], -pair[1].odds, pair[1].example, pair[1].token))
    return Audit(judged, doubtful, [doubt for _, doubt in ranked[:n]])


def check_count(n: Any) -> None:
    if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
        raise TextmaxentError(f"The number of rows to list should be 1 or more, not {n!r:.60}.")


class _Verdicts:
    """On each event of one fold. An event has Q questions, each with A answers: 1 × L, or L × 2."""

    def __init__(self, fold: Fold) -> None:
        found = predict_labelled(fold.model, fold.aside, keep_marginals=True)
        self._fold, self._found = fold, found
        self.has_label, n_learnt = found.has_gold, len(fold.model.labels)
        shares = np.pad(found.probabilities, ((0, 0), (0, len(found.labels) - n_learnt)))
        if found.multi_label:
            shares, given = np.stack([1 - shares, shares], axis=2), found.gold.astype(np.int8)
            is_new = found.gold & (np.arange(len(found.labels)) >= n_learnt)
        else:
            shares, given = shares[:, None], found.gold[:, None]
            is_new = given >= n_learnt
        np.maximum(shares, _TINY, out=shares)
        is_disputed = np.zeros(given.shape, np.bool_)
        for events, question in _disputes(fold, found.bounds, given):
            votes = np.bincount(given[events, question], minlength=shares.shape[2])
            weighed = shares[events, question] * _ODDS_OF_A_COPY ** (votes - votes.max()).clip(-100)
            shares[events, question] = weighed / weighed.sum(axis=1, keepdims=True)
            is_disputed[events, question] = True
        is_given = np.arange(shares.shape[2]) == given[:, :, None]
        own = shares.max(axis=2, where=is_given, initial=_TINY)
        rival = shares.max(axis=2, where=~is_given, initial=0)
        # A label that the model never met has no probability. It gets all that its best rival leaves, so
        # it is not blamed for being rare, while a misspelt one on a clear example is. Where an example may
        # have several labels, the others are no rivals.
        own[is_new] = 1 if found.multi_label else np.maximum(1 - rival[is_new], _TINY)
        odds = np.divide(rival, own, out=rival)
        self.odds: Floats = odds.max(axis=1)
        is_doubted = (odds >= _DOUBTFUL_ODDS) | (is_disputed & (odds > 1))
        self.is_doubtful = self.has_label & is_doubted.any(axis=1)
        self._shares, self._given, self._is_new, self._odds = shares, given, is_new, odds

    def doubt(self, event: int) -> Doubt:
        found, odds = self._found, self._odds[event]
        shares, given, is_new = self._shares[event], self._given[event], self._is_new[event]
        worst, best = odds.argmax(), shares.argmax(axis=1)
        labels: list[Any]
        if found.multi_label:
            # Beside the worst answer, only those of long odds change: few right labels reach a half.
            changes = (odds >= min(_DOUBTFUL_ODDS, odds[worst])) & ~is_new
            labels = [
                [found.labels[at] for at in np.flatnonzero(one)]
                for one in (given, np.where(changes, best, given))
            ]
        else:
            labels = [found.labels[one[0]] for one in (given, best)]
        example = int(np.searchsorted(found.bounds, event, "right")) - 1
        return Doubt(
            int(self._fold.rows[example]),
            int(event - found.bounds[example]) if found.is_tagged else None,
            labels[0],
            None if is_new[worst] else float(shares[worst, given[worst]]),
            labels[1],
            float(shares[worst, best[worst]]),
            float(self.odds[event]),
        )


def _disputes(
    fold: Fold, bounds: NDArray[np.int64], given: NDArray[Any]
) -> Iterator[tuple[NDArray[np.int64], int]]:
    """The events and the question, wherever copies of a text give different answers. Copies share a fold."""
    for group in copied_events(fold.model.extractor, fold.aside, copy_keys(fold.aside)):
        events = np.array([bounds[row] + token for row, token in group])
        events = events[given[events, 0] >= 0]
        for question in np.flatnonzero((given[events] != given[events[:1]]).any(axis=0)).tolist():
            yield events, question
