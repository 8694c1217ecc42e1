"""A model's predictions beside the gold labels. Every metric is computed from these.

An event is one thing that gets a label: a classifier's example, or a tagger's token. There are N events, and
the model has L labels.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats, running_total
from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.base.examples import Examples
from textmaxent.base.machine import map_threads
from textmaxent.model.classifying import as_probabilities, best_of, chosen_labels, log_softmax
from textmaxent.model.labels import Label, label_numbers, sorted_labels
from textmaxent.model.model import Model
from textmaxent.model.scored_spans import finds_spans, span_probabilities
from textmaxent.model.tagging import DEFAULT_BEAM, build_lattice, split_by_size
from textmaxent.sequence.marginals import marginals
from textmaxent.sequence.span_scoring import SentenceSpans, paired_spans
from textmaxent.sequence.spans import UNKNOWN, scheme_of, written_scheme
from textmaxent.sequence.viterbi import best_paths
from textmaxent.training.batches import Batch, check_examples, make_batches

# The fields of `Predictions` that have a row for each event, unless they are empty.
_EVENT_FIELDS = (
    "gold",
    "predicted",
    "probabilities",
    "losses",
    "is_unknown_word",
    "confidence",
    "gold_ranks",
    "span_probabilities",
)


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a model predicted for N events, and their gold labels."""

    is_tagged: bool
    labels: tuple[Label, ...]
    """The model's L labels, then those that only the data has."""
    bounds: NDArray[np.int64]
    """The first event of each example, then N."""
    gold: NDArray[Any]
    """N label numbers, with −1 for an unknown tag. For multi-label data, N × labels booleans."""
    predicted: NDArray[Any]
    """The same shape as `gold`."""
    probabilities: Floats
    """N × L. To save memory, a single-label model's are 0 × L unless `keep_probabilities` was set."""
    losses: Floats
    """N: −ln P(gold label), given the earlier gold tags. NaN where the model lacks the gold label."""
    is_unknown_word: NDArray[np.bool_]
    """N: whether the event is a token that training never saw."""
    confidence: Floats = field(default_factory=lambda: np.empty(0))
    """N: the probability of the predicted label, or the marginal of the tag. Empty if multi-label."""
    gold_ranks: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """N: how many labels rank above the gold one, or −1 if the model lacks it. Empty if multi-label."""
    span_probabilities: Floats = field(default_factory=lambda: np.empty(0))
    """N: each predicted span's probability at its first token, and NaN elsewhere. Empty unless asked for."""
    continues: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, np.bool_))
    """For each example, whether its first gold span began in the sentence before."""

    @property
    def multi_label(self) -> bool:
        return self.gold.ndim == 2

    @property
    def n_model_labels(self) -> int:
        return self.probabilities.shape[1]

    @property
    def correct(self) -> NDArray[np.bool_]:
        """Whether each event's prediction is right. A multi-label one must be right in every label."""
        return (self.gold == self.predicted).reshape(len(self.gold), -1).all(axis=1)

    @property
    def has_gold(self) -> NDArray[np.bool_]:
        return self.gold >= 0 if self.is_tagged else np.ones(len(self.gold), np.bool_)

    @property
    def has_span_probabilities(self) -> bool:
        return len(self.span_probabilities) == len(self.predicted)

    @cached_property
    def scorable(self) -> "Predictions":
        """Only the events that have a gold label. Spans cannot be read from these."""
        if (kept := self.has_gold).all():
            return self
        arrays = {name: array[kept] for name in _EVENT_FIELDS if len(array := getattr(self, name))}
        arrays["span_probabilities"] = np.empty(0)
        return replace(self, bounds=running_total(kept)[self.bounds], **arrays)

    @cached_property
    def scheme(self) -> str:
        """The span scheme of the gold tags. It does not depend on the model, so models are scored alike."""
        return written_scheme(self.sentences(self.gold))

    def label_names(self, answers: NDArray[Any], event: int) -> list[str]:
        """Return one event's labels as text. `answers` is `gold` or `predicted`."""
        numbers = np.flatnonzero(answers[event]) if self.multi_label else [answers[event]]
        return [str(self.labels[number]) for number in numbers]

    def sentences(self, answers: NDArray[Any]) -> list[list[str]]:
        """Return each sentence's tags as text. `answers` is `gold` or `predicted`."""
        tags = np.array([*map(str, self.labels), UNKNOWN], object)[answers].tolist()
        return [tags[start:end] for start, end in pairwise(self.bounds.tolist())]

    def position(self, event: int) -> tuple[int, int | None]:
        """Return the number of an event's example and, for a tagger, of its token in that sentence."""
        row = int(np.searchsorted(self.bounds, event, side="right")) - 1
        return row, int(event - self.bounds[row]) if self.is_tagged else None


@dataclass(frozen=True, eq=False)
class Evaluated:
    """A model, some labelled examples, and the model's predictions for them."""

    model: Model
    examples: Examples
    predictions: Predictions

    def where(self, row: int, token: int | None = None) -> str:
        """Return a place such as "test.csv, line 7". It omits the folder, since a report may be shared."""
        assert self.examples.places is not None
        place = self.examples.places[row]
        text = replace(place, origin=PurePath(place.origin).name).where(token or 0)
        return text if token is None else f"{text}, token {token}"

    def tokens(self, row: int) -> list[str]:
        """Return the tokens of a tagger's sentence, spelt as in the data."""
        sentence = self.examples.inputs[self.model.schema.texts[0]][row]
        return list(self.model.table_maker.tokens_as_given(sentence))


def predict_labelled(
    model: Model,
    examples: Examples,
    beam: int | None = None,
    *,
    spans: bool = False,
    keep_probabilities: bool = False,
) -> Predictions:
    """Tokenise labelled examples and predict them. The options are those of `predict_batches`."""
    model.warn_if_spacy_changed()
    runs = [examples]
    if model.schema.task == "tag":
        check_examples(
            model.extractor, examples
        )  # Before splitting, so that errors number sentences rightly.
        runs = list(split_by_size(model, examples))
    batches = [batch for run in runs for batch in make_batches(model.extractor, run, len(model.labels))]
    return predict_batches(model, batches, beam, spans=spans, keep_probabilities=keep_probabilities)


def predict_batches(
    model: Model,
    batches: Sequence[Batch],
    beam: int | None = None,
    *,
    spans: bool = False,
    keep_probabilities: bool = False,
) -> Predictions:
    """Predict examples that are already tokenised.

    `spans` also finds the probability of each predicted span, which takes one more pass.
    `keep_probabilities` keeps the probability of every label for every event.
    """
    if not sum(len(batch.weights) for batch in batches):
        raise TextmaxentError("There are no labelled examples to evaluate.")
    if beam is not None and not batches[0].is_tagged:
        raise TextmaxentError("A beam applies only to a tagger, and this is a classifier.")
    if batches[0].label_bounds is not None and not model.multi_label:
        raise TextmaxentError("The data has lists of labels, but the model gives one label for each example.")
    labels = _all_labels(model, (label for batch in batches for label in batch.labels))

    def predict(batch: Batch) -> Predictions:
        if model.multi_label:
            return _predict_label_sets(model, batch, labels)
        return _predict_single_labels(model, batch, labels, beam, spans, keep_probabilities)

    return _concatenate(list(map_threads(predict, batches)))


def pool_predictions(parts: Sequence[Predictions]) -> Predictions:
    """Join the predictions of several models. A model gives probability 0 to any label that it lacks."""
    labels = sorted_labels(label for part in parts for label in part.labels)

    def renumber(part: Predictions) -> Predictions:
        numbers = label_numbers(labels, part.labels)

        def widen(matrix: NDArray[Any]) -> NDArray[Any]:
            wide = np.zeros((len(matrix), len(labels)), matrix.dtype)
            wide[:, numbers[: matrix.shape[1]]] = matrix
            return wide

        # The appended −1 keeps an unknown tag unknown.
        gold, predicted = (
            widen(answers) if part.multi_label else np.append(numbers, -1)[answers]
            for answers in (part.gold, part.predicted)
        )
        return replace(
            part, labels=labels, gold=gold, predicted=predicted, probabilities=widen(part.probabilities)
        )

    return _concatenate(list(map(renumber, parts)))


def sentence_spans(predictions: Predictions, strict: bool = False) -> SentenceSpans | None:
    """Return each sentence's gold and predicted spans, or None if the labels are not span tags."""
    if not (predictions.is_tagged and scheme_of(predictions.labels[: predictions.n_model_labels])):
        return None
    gold, predicted = map(predictions.sentences, (predictions.gold, predictions.predicted))
    return paired_spans(gold, predicted, set(np.flatnonzero(predictions.continues).tolist()), strict)


def predicted_spans(
    predictions: Predictions, sentences: SentenceSpans
) -> tuple[NDArray[np.int64], Floats, NDArray[np.bool_]]:
    """Return each predicted span's first event, its probability, and whether it is a gold span."""
    pairs = [
        (start + span.start, span in gold)
        for start, (gold, predicted) in zip(predictions.bounds[:-1].tolist(), sentences, strict=True)
        for span in sorted(predicted)
    ]
    firsts, is_gold = np.array(pairs, np.int64).reshape(-1, 2).T
    # Strict scoring can trim a span's ill-formed first tag, so the probability may lie before its start.
    scored = np.flatnonzero(~np.isnan(predictions.span_probabilities))
    probabilities = predictions.span_probabilities[scored[np.searchsorted(scored, firsts, "right") - 1]]
    return firsts, probabilities, is_gold > 0


def _concatenate(parts: Sequence[Predictions]) -> Predictions:
    """Join predictions that number their labels in the same way."""
    names = (*_EVENT_FIELDS, "continues")
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    bounds = running_total(np.concatenate([np.diff(part.bounds) for part in parts]))
    return Predictions(parts[0].is_tagged, parts[0].labels, bounds, **arrays)


def _all_labels(model: Model, gold: Iterable[Label]) -> tuple[Label, ...]:
    """Return the model's labels, then the gold labels that it lacks."""
    distinct = sorted_labels(gold)
    numbers = label_numbers(model.labels, distinct)
    if distinct and (numbers < 0).all():
        warn(
            f"The model has none of these labels: {listing(distinct, 5)}. "
            f"Its own are {listing(model.labels, 5)}."
        )
    return model.labels + tuple(label for label, number in zip(distinct, numbers, strict=True) if number < 0)


def _predict_label_sets(model: Model, batch: Batch, labels: tuple[Label, ...]) -> Predictions:
    gold, n_labels = batch.targets(labels), len(model.labels)
    if gold.ndim == 1:  # The data has one label for each example.
        gold = gold[:, None] == np.arange(len(labels))
    scores = model.scores(batch.table, batch.history())
    probabilities = as_probabilities(model, scores)
    return Predictions(
        is_tagged=False,
        labels=labels,
        bounds=np.arange(len(gold) + 1),
        gold=gold,
        predicted=np.pad(chosen_labels(model, probabilities), ((0, 0), (0, len(labels) - n_labels))),
        probabilities=probabilities,
        losses=np.logaddexp(0, np.where(gold[:, :n_labels], -scores, scores)).mean(axis=1),
        is_unknown_word=np.zeros(len(gold), np.bool_),
        continues=batch.continues,
    )


def _predict_single_labels(
    model: Model,
    batch: Batch,
    labels: tuple[Label, ...],
    beam: int | None,
    spans: bool,
    keep_probabilities: bool,
) -> Predictions:
    gold, n_labels, table = batch.by_token(batch.targets(labels)), len(model.labels), batch.table
    scores, events = model.scores(table, batch.history()), np.arange(len(gold))
    losses = np.where(gold < n_labels, -log_softmax(scores)[events, gold % n_labels], np.nan)
    is_unknown_word, of_spans = np.zeros(len(gold), np.bool_), np.empty(0)
    if batch.is_tagged:
        lattice = build_lattice(model, table, beam=beam)
        is_unknown_word = model.extractor.word_counts.look_up(table.word_hashes)[table.word_ids] == 0
        # With a long history, exact marginals would take far longer than the tagging itself.
        probabilities = marginals(lattice._replace(width=min(lattice.width, max(n_labels, DEFAULT_BEAM))))
        predicted = best_paths(lattice)[0][0]
        if spans and finds_spans(model):
            of_spans = span_probabilities(model, lattice, predicted)
    else:
        probabilities = as_probabilities(model, scores)
        predicted = best_of(model, probabilities)
    return Predictions(
        is_tagged=batch.is_tagged,
        labels=labels,
        bounds=table.starts if batch.is_tagged else np.arange(len(gold) + 1),
        gold=gold,
        predicted=predicted,
        probabilities=probabilities if keep_probabilities else np.empty((0, n_labels)),
        losses=losses,
        is_unknown_word=is_unknown_word,
        confidence=probabilities[events, predicted],
        gold_ranks=_gold_ranks(probabilities, gold),
        span_probabilities=of_spans,
        continues=batch.continues,
    )


def _gold_ranks(probabilities: Floats, gold: NDArray[Any]) -> NDArray[np.int64]:
    """Count the labels that rank above each gold label. In a tie, the lower label number ranks higher."""
    n_labels = probabilities.shape[1]
    of_gold = probabilities[np.arange(len(gold)), gold % n_labels, None]
    is_earlier = np.arange(n_labels) < gold[:, None]
    is_above = np.where(is_earlier, probabilities >= of_gold, probabilities > of_gold)
    return np.where((gold >= 0) & (gold < n_labels), is_above.sum(axis=1), -1)
