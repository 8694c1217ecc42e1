"""A model's predictions beside the gold labels, event by event: what every metric is computed from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Floats, running_total
from textmaxent.base.machine import map_threads
from textmaxent.model.classifying import as_probabilities, chosen_labels
from textmaxent.model.labels import Label, label_numbers, sorted_labels
from textmaxent.model.model import Model
from textmaxent.model.scored_spans import finds_spans, span_probabilities
from textmaxent.model.tagging import DEFAULT_BEAM, build_lattice, short_runs
from textmaxent.model.weights import log_softmax
from textmaxent.sequence.marginals import marginals
from textmaxent.sequence.span_scoring import SentenceSpans, paired_spans
from textmaxent.sequence.spans import UNKNOWN, scheme_of, written_scheme
from textmaxent.sequence.viterbi import best_paths
from textmaxent.training.batches import Batch, check_examples, make_batches


@dataclass(frozen=True, eq=False)
class Predictions:
    """N events: a classifier's examples, or a tagger's tokens."""

    is_tagged: bool
    labels: tuple[Label, ...]
    """The model's L labels, then those that only the data has."""
    bounds: NDArray[np.int64]
    """Where each example's events lie."""
    gold: NDArray[Any]
    """N label numbers, with −1 for an unknown tag; for multi-label data, N × labels truth values."""
    predicted: NDArray[Any]
    """Shaped as `gold` is."""
    probabilities: Floats
    """N × L. With one label an event they are too many to keep unasked, and are then 0 × L."""
    losses: Floats
    """−ln P of the gold label (given the gold earlier tags); NaN where the model lacks that label."""
    is_unknown_word: NDArray[np.bool_]
    """For a tagger, whether training never saw the token."""
    span_probabilities: Floats = field(default_factory=lambda: np.empty(0))
    """N: each predicted span's, at its first token, and NaN elsewhere. Empty if spans were not scored."""
    own_probabilities: Floats = field(default_factory=lambda: np.empty(0))
    """N: each predicted label's; for a tag, its marginal. Empty for multi-label data."""
    gold_ranks: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """N: how many labels come before the gold one, by probability; −1 where the model lacks it."""
    continues: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, np.bool_))
    """For each example, whether its first gold span began in the sentence before."""

    @property
    def multi_label(self) -> bool:
        return self.gold.ndim == 2

    @property
    def correct(self) -> NDArray[np.bool_]:
        return (self.gold == self.predicted).reshape(len(self.gold), -1).all(axis=1)

    @property
    def has_gold(self) -> NDArray[np.bool_]:
        return self.gold >= 0 if self.is_tagged else np.ones(len(self.gold), np.bool_)

    @property
    def has_span_probabilities(self) -> bool:
        return len(self.span_probabilities) == len(self.predicted)

    @cached_property
    def scorable(self) -> "Predictions":
        """Without the tokens whose tags are unknown. Spans cannot be read from these."""
        if (kept := self.has_gold).all():
            return self
        names = ["gold", "predicted", "probabilities", "losses", "is_unknown_word"]
        names += ["own_probabilities", "gold_ranks"]
        arrays = {name: array[kept] for name in names if len(array := getattr(self, name))}
        return replace(
            self, bounds=running_total(kept)[self.bounds], span_probabilities=np.empty(0), **arrays
        )

    @property
    def confidence(self) -> Floats:
        """The probability of each predicted label. Not for multi-label data."""
        if len(self.own_probabilities):
            return self.own_probabilities
        return self.probabilities[np.arange(len(self.predicted)), self.predicted]

    def names(self, answers: NDArray[Any], event: int) -> list[str]:
        """One event's labels in `gold` or `predicted`."""
        numbers = np.flatnonzero(answers[event]) if self.multi_label else [answers[event]]
        return [str(self.labels[number]) for number in numbers]

    def position(self, event: int) -> tuple[int, int | None]:
        """An event's example and, for a tagger, its token there."""
        row = int(np.searchsorted(self.bounds, event, side="right")) - 1
        return row, int(event - self.bounds[row]) if self.is_tagged else None

    @cached_property
    def scheme(self) -> str:
        """That of the gold span tags. No model has a say in it, so that two are scored alike."""
        return written_scheme(self.sentences(self.gold))

    def sentences(self, numbers: NDArray[Any]) -> list[list[str]]:
        """`gold` or `predicted` as each sentence's tags."""
        tags = np.array([*map(str, self.labels), UNKNOWN], object)[numbers].tolist()
        return [tags[start:end] for start, end in pairwise(self.bounds.tolist())]


@dataclass(frozen=True, eq=False)
class Evaluated:
    """A model with its answers to these examples."""

    model: Model
    examples: Examples
    predictions: Predictions

    def where(self, row: int, token: int | None = None) -> str:
        """A file goes by its name alone, since a report may be shared."""
        assert self.examples.places is not None
        place = self.examples.places[row]
        found = replace(place, origin=PurePath(place.origin).name).where(token or 0)
        return found if token is None else f"{found}, token {token}"


def predict_labelled(
    model: Model,
    examples: Examples,
    beam: int | None = None,
    *,
    spans: bool = False,
    keep_marginals: bool = False,
) -> Predictions:
    model.table_maker  # noqa: B018  It warns if the tokeniser has changed.
    runs = [examples]
    if model.layout.task == "tag":
        check_examples(model.extractor, examples)  # So that an error counts sentences from the very first.
        runs = list(short_runs(model, examples))
    batches = [batch for run in runs for batch in make_batches(model.extractor, run, len(model.labels))]
    return predict_batches(model, batches, beam, spans=spans, keep_marginals=keep_marginals)


def predict_batches(
    model: Model,
    batches: Sequence[Batch],
    beam: int | None = None,
    *,
    spans: bool = False,
    keep_marginals: bool = False,
) -> Predictions:
    """With `spans`, a span tagger's spans get their probabilities, which takes one more pass.

    With `keep_marginals`, the probability of every label is kept for every event.
    """
    if not sum(len(batch.weights) for batch in batches):
        raise TextmaxentError("There are no labelled examples to evaluate.")
    is_tagged = batches[0].is_tagged
    if beam is not None and not is_tagged:
        raise TextmaxentError("A beam applies only to a tagger, and this is a classifier.")
    if batches[0].label_bounds is not None and not model.multi_label:
        raise TextmaxentError("The data has lists of labels, but the model gives one label an example.")
    labels = _all_labels(model, (label for batch in batches for label in batch.labels))
    parts = map_threads(
        lambda batch: _predict_batch(model, batch, labels, beam, spans, keep_marginals), batches
    )
    sizes = [
        np.diff(batch.table.starts) if is_tagged else np.ones(len(batch.weights), int) for batch in batches
    ]
    by_event = map(np.concatenate, zip(*parts, strict=True))
    found = Predictions(is_tagged, labels, running_total(np.concatenate(sizes)), *by_event)
    return replace(found, continues=np.concatenate([batch.continues for batch in batches]))


def sentence_spans(predictions: Predictions, strict: bool = False) -> SentenceSpans | None:
    """Each sentence's gold and predicted spans; None unless the tags are chunk tags."""
    if not (predictions.is_tagged and scheme_of(predictions.labels[: predictions.probabilities.shape[1]])):
        return None
    gold, predicted = map(predictions.sentences, (predictions.gold, predictions.predicted))
    return paired_spans(gold, predicted, set(np.flatnonzero(predictions.continues).tolist()), strict)


def found_spans(
    predictions: Predictions, sentences: SentenceSpans
) -> tuple[NDArray[np.int64], Floats, NDArray[np.bool_]]:
    """Each predicted span's first event, its probability, and whether it is gold."""
    pairs = [
        (start + span.start, span in gold)
        for start, (gold, found) in zip(predictions.bounds[:-1].tolist(), sentences, strict=True)
        for span in sorted(found)
    ]
    firsts, is_gold = np.array(pairs, np.int64).reshape(-1, 2).T
    # Strict scoring can trim a span's ill-formed first tag, so the probability may lie before its start.
    scored = np.flatnonzero(~np.isnan(predictions.span_probabilities))
    shares = predictions.span_probabilities[scored[np.searchsorted(scored, firsts, "right") - 1]]
    return firsts, shares, is_gold > 0


def pooled(parts: Sequence[Predictions]) -> Predictions:
    """Several models' predictions as one model's. A label that some model lacked has probability 0 there."""
    labels = sorted_labels(label for part in parts for label in part.labels)

    def relabelled(part: Predictions) -> tuple[NDArray[Any], ...]:
        numbers = label_numbers(labels, part.labels)

        def widened(matrix: NDArray[Any]) -> NDArray[Any]:
            wide = np.zeros((len(matrix), len(labels)), matrix.dtype)
            wide[:, numbers[: matrix.shape[1]]] = matrix
            return wide

        answers = map(
            widened if part.multi_label else np.append(numbers, -1).take, (part.gold, part.predicted)
        )
        return (
            *answers,
            widened(part.probabilities),
            part.losses,
            part.is_unknown_word,
            part.span_probabilities,
            part.own_probabilities,
            part.gold_ranks,
            part.continues,
        )

    return Predictions(
        parts[0].is_tagged,
        labels,
        running_total(np.concatenate([np.diff(part.bounds) for part in parts])),
        *map(np.concatenate, zip(*map(relabelled, parts), strict=True)),
    )


def _all_labels(model: Model, found: Iterable[Label]) -> tuple[Label, ...]:
    distinct = sorted_labels(found)
    numbers = label_numbers(model.labels, distinct)
    if distinct and (numbers < 0).all():
        warn(
            f"The model has none of these labels: {listing(distinct, 5)}. "
            f"Its own are {listing(model.labels, 5)}."
        )
    return model.labels + tuple(label for label, number in zip(distinct, numbers, strict=True) if number < 0)


def _predict_batch(
    model: Model, batch: Batch, labels: tuple[Label, ...], beam: int | None, spans: bool, keep_marginals: bool
) -> tuple[NDArray[Any], ...]:
    gold, n_known = batch.by_token(batch.targets(labels)), len(model.labels)
    scores = model.scores(batch.table, batch.history())
    is_unknown_word = np.zeros(len(gold), np.bool_)
    if model.multi_label:
        gold = gold if gold.ndim == 2 else gold[:, None] == np.arange(len(labels))
        probabilities = as_probabilities(model, scores)
        predicted = np.pad(chosen_labels(model, probabilities), ((0, 0), (0, len(labels) - n_known)))
        losses = np.logaddexp(0, np.where(gold[:, :n_known], -scores, scores)).mean(axis=1)
        return gold, predicted, probabilities, losses, is_unknown_word
    losses = np.where(gold < n_known, -log_softmax(scores)[np.arange(len(gold)), gold % n_known], np.nan)
    if not batch.is_tagged:
        path, probabilities, shares = scores.argmax(axis=1), as_probabilities(model, scores), np.empty(0)
    else:
        table, lattice = batch.table, build_lattice(model, batch.table, beam=beam)
        is_unknown_word = model.extractor.word_counts.look_up(table.word_hashes)[table.word_ids] == 0
        # Exact marginals of a long history would take far longer than the tagging that is being scored.
        probabilities = marginals(lattice._replace(width=min(lattice.width, max(n_known, DEFAULT_BEAM))))
        path = best_paths(lattice)[0][0]
        shares = span_probabilities(model, lattice, path) if spans and finds_spans(model) else np.empty(0)
    kept = probabilities if keep_marginals else np.empty((0, n_known))
    own = probabilities[np.arange(len(path)), path]
    return gold, path, kept, losses, is_unknown_word, shares, own, _ranks(probabilities, gold)


def _ranks(probabilities: Floats, gold: NDArray[Any]) -> NDArray[np.int64]:
    """Of two equally likely labels, the first comes first."""
    n_known = probabilities.shape[1]
    own = probabilities[np.arange(len(gold)), gold % n_known, None]
    is_ahead = np.where(np.arange(n_known) < gold[:, None], probabilities >= own, probabilities > own)
    return np.where((gold >= 0) & (gold < n_known), is_ahead.sum(axis=1), -1)
