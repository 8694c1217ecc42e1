"""Finds the labels that are most likely wrong, using models that were trained without them.

    odds = max_{y ≠ given} P(y | x) / P(given | x)

P is N × L, for the N examples or tokens of a fold. A tagger's P holds its marginals. They do not depend on
the given tags, so one wrong tag casts no doubt on the next. In multi-label data each label is a yes-or-no
question of its own, and an example gets the odds of its worst answer.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.folds import Split, map_splits
from textmaxent.analysis.metrics.predictions import predict_labelled
from textmaxent.base.arrays import Floats
from textmaxent.base.copies import copy_keys
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.progress import count_progress
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.labels import Label
from textmaxent.model.model import Model
from textmaxent.model.scored_spans import finds_spans
from textmaxent.sequence.spans import OUTSIDE, Span, find_spans
from textmaxent.templates.template import Training
from textmaxent.training.data_checks import copied_events
from textmaxent.training.fit import Observer
from textmaxent.training.train import train

UNUSED_SETTINGS = ("recall_bias", "min_precision", "patience")
"""A recall bias would cast doubt on every O. An audit never abstains, and has no dev data to stop by."""
_DOUBTFUL_ODDS = 10.0
# Each copy of a text multiplies the odds of its own label by this, as if it were right four times in five.
_ODDS_PER_COPY = 4.0
_TINY = 1e-12


class Doubt(NamedTuple):
    """A label that may be wrong."""

    example: int
    tokens: range
    """For a tagger, the one token or the stretch of tokens that is in doubt. Otherwise it is empty."""
    given_label: Label | list[Label]
    given_probability: float | None
    """None if no other fold has the label."""
    suggested_label: Label | list[Label]
    suggested_probability: float
    odds: float
    is_doubtful: bool
    """Whether the odds are long or copies outvote the label. Others are listed only to fill `n` rows."""
    spans: tuple[list[Span], list[Span]] | None = None
    """For span tags, the stretch's given and suggested spans. The other fields are its worst token's."""


@dataclass(frozen=True)
class Audit:
    judged: int
    """The number of examples or tokens that have a label."""
    doubtful: int
    doubts: list[Doubt]
    """The most doubtful come first."""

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
    """List the `n` most doubtful labels or, if `n` is None, all the doubtful ones."""
    if n is not None:
        check_row_count(n)
    unused = dict.fromkeys(UNUSED_SETTINGS)
    if extractor.schema.task != "tag":  # Training should still refuse a classifier that has a recall bias.
        del unused["recall_bias"]
    settings = settings.model_copy(update=unused)

    def audit_fold(split: Split) -> Audit:
        model = train(extractor, split.training, settings, observe=split.observer(observe))
        return _FoldOdds(model, split).audit(n)

    folds = []
    with nullcontext(int) if observe else count_progress("folds", n_folds) as report:
        for fold in map_splits(audit_fold, extractor, examples, n_folds, score_all=True):
            folds.append(fold)
            report(len(folds))
    doubts = [doubt for fold in folds for doubt in fold.doubts]
    doubts.sort(key=lambda doubt: (not doubt.is_doubtful, -doubt.odds, doubt.example, doubt.tokens.start))
    return Audit(sum(fold.judged for fold in folds), sum(fold.doubtful for fold in folds), doubts[:n])


def check_row_count(n: object) -> None:
    if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
        raise TextmaxentError(f"The number of rows to list should be 1 or more, not {n!r:.60}.")


class _FoldOdds:
    """The odds against each given label of one fold.

    Each of the N events has Q questions, with A possible answers each. With one label for each event, Q = 1
    and A = L. For multi-label data, Q = L and A = 2.
    """

    def __init__(self, model: Model, split: Split) -> None:
        predictions = predict_labelled(model, split.held_out, keep_probabilities=True)
        n_labels, n_model_labels = len(predictions.labels), len(model.labels)
        probabilities = np.pad(predictions.probabilities, ((0, 0), (0, n_labels - n_model_labels)))
        if predictions.multi_label:
            probabilities = np.stack([1 - probabilities, probabilities], axis=2)
            given = predictions.gold.astype(np.int8)
            is_unseen = predictions.gold & (np.arange(n_labels) >= n_model_labels)
        else:
            probabilities, given = probabilities[:, None], predictions.gold[:, None]
            is_unseen = given >= n_model_labels
        np.maximum(probabilities, _TINY, out=probabilities)

        is_disputed = np.zeros(given.shape, np.bool_)
        for events, question in _disputes(model, split.held_out, predictions.bounds, given):
            votes = np.bincount(given[events, question], minlength=probabilities.shape[2])
            voted = probabilities[events, question] * _ODDS_PER_COPY ** (votes - votes.max()).clip(-100)
            probabilities[events, question] = voted / voted.sum(axis=1, keepdims=True)
            is_disputed[events, question] = True

        is_given = np.arange(probabilities.shape[2]) == given[:, :, None]
        of_given = probabilities.max(axis=2, where=is_given, initial=_TINY)
        of_best_other = probabilities.max(axis=2, where=~is_given, initial=0)
        # A label that the model never saw gets all the probability that the best other label leaves. So a
        # label is not doubted for being rare, but a misspelt label on a clear example is. Labels of
        # multi-label data do not compete, so there it is never doubted.
        of_given[is_unseen] = (
            1 if predictions.multi_label else np.maximum(1 - of_best_other[is_unseen], _TINY)
        )

        self._predictions, self._rows, self._has_spans = predictions, split.rows, finds_spans(model)
        self._probabilities = probabilities  # N × Q × A
        self._given, self._is_unseen = given, is_unseen  # N × Q
        self._odds: Floats = np.divide(of_best_other, of_given, out=of_best_other)  # N × Q
        is_doubtful = (self._odds >= _DOUBTFUL_ODDS) | (is_disputed & (self._odds > 1))
        self._is_doubtful = predictions.has_gold & is_doubtful.any(axis=1)  # N

    def audit(self, n: int | None) -> Audit:
        order = np.lexsort((-self._odds.max(axis=1), ~self._is_doubtful))
        order = order[self._predictions.has_gold[order]]
        if self._has_spans:
            return self._audit_spans(order, n)
        n_doubtful = int(self._is_doubtful.sum())
        return Audit(len(order), n_doubtful, list(map(self._doubt, order[: n or n_doubtful])))

    def _audit_spans(self, order: NDArray[np.int64], n: int | None) -> Audit:
        """List each stretch of overlapping given and suggested spans once, under its most doubtful token."""
        predictions, doubts = self._predictions, list[Doubt]()
        names = np.array([*predictions.labels, OUTSIDE], object)
        given, best = names[predictions.gold], names[self._probabilities[:, 0].argmax(axis=1)]
        is_listed = np.zeros(len(given), np.bool_)
        for event in order.tolist():
            if not self._is_doubtful[event] and len(doubts) >= (n or 0):
                break
            if is_listed[event]:
                continue
            doubt = self._doubt(event)
            first = event - doubt.tokens.start
            sentence = slice(first, predictions.bounds[predictions.position(event)[0] + 1])
            both = find_spans(given[sentence].tolist()), find_spans(best[sentence].tolist())
            stretch = _stretch_around(doubt.tokens, both[0] + both[1])
            is_listed[first + stretch.start : first + stretch.stop] = True
            old, new = ([span for span in spans if span.start in stretch] for spans in both)
            # Tags can differ and still mark the same spans, as B-PER and I-PER do after an O.
            doubts.append(
                doubt._replace(tokens=stretch, spans=(old, new), is_doubtful=doubt.is_doubtful and old != new)
            )
        doubts.sort(key=lambda doubt: not doubt.is_doubtful)
        n_doubtful = sum(doubt.is_doubtful for doubt in doubts)
        return Audit(len(order), n_doubtful, doubts[: n or n_doubtful])

    def _doubt(self, event: int) -> Doubt:
        labels, odds, probabilities = self._predictions.labels, self._odds[event], self._probabilities[event]
        given, is_unseen = self._given[event], self._is_unseen[event]
        worst, best = odds.argmax(), probabilities.argmax(axis=1)
        given_label: Label | list[Label]
        suggested_label: Label | list[Label]
        if self._predictions.multi_label:
            # Change the worst answer and any others with long odds. Changing all with odds above 1 would
            # drop many right labels, since few of those reach a probability of a half.
            is_changed = (odds >= min(_DOUBTFUL_ODDS, odds[worst])) & ~is_unseen
            given_label = [labels[at] for at in np.flatnonzero(given)]
            suggested_label = [labels[at] for at in np.flatnonzero(np.where(is_changed, best, given))]
        else:
            given_label, suggested_label = labels[given[0]], labels[best[0]]
        row, token = self._predictions.position(event)
        return Doubt(
            self._rows[row],
            range(0) if token is None else range(token, token + 1),
            given_label,
            None if is_unseen[worst] else float(probabilities[worst, given[worst]]),
            suggested_label,
            float(probabilities[worst, best[worst]]),
            float(odds[worst]),
            bool(self._is_doubtful[event]),
        )


def _stretch_around(tokens: range, spans: list[Span]) -> range:
    """Widen the tokens until no span crosses their edges."""
    while crossing := [s for s in spans if s.start < tokens.start < s.end or s.start < tokens.stop < s.end]:
        tokens = range(min(tokens.start, crossing[0].start), max(tokens.stop, crossing[0].end))
    return tokens


def _disputes(
    model: Model, examples: Examples, bounds: NDArray[np.int64], given: NDArray[Any]
) -> Iterator[tuple[NDArray[np.int64], int]]:
    """Yield the events and the question wherever copies of a text disagree. Copies always share a fold."""
    for group in copied_events(model.extractor, examples, copy_keys(examples)):
        events = np.array([bounds[row] + token for row, token in group])
        events = events[given[events, 0] >= 0]
        for question in np.flatnonzero((given[events] != given[events[:1]]).any(axis=0)).tolist():
            yield events, question
