"""A model's answers on labelled examples, event by event: what every score is computed from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.base.examples import Examples
from textmaxent.base.keys import running_total
from textmaxent.base.threads import map_threads
from textmaxent.decoding.marginals import marginals
from textmaxent.decoding.scores import Floats, log_softmax
from textmaxent.decoding.spans import Span, find_spans, scheme_of, written_scheme
from textmaxent.decoding.viterbi import best_paths
from textmaxent.model.bundle import Model
from textmaxent.model.classifying import as_probabilities, chosen_labels
from textmaxent.model.labels import Label, label_numbers, sorted_labels
from textmaxent.model.shards import Shard, make_shards
from textmaxent.model.tagging import DEFAULT_BEAM, build_lattice, search_width


@dataclass(frozen=True, eq=False)
class Outcomes:
    """N events: a classifier's examples, or a tagger's tokens."""

    is_tagged: bool
    labels: tuple[Label, ...]
    """The model's L labels, then those that only the data has."""
    bounds: NDArray[np.int64]
    """Where each example's events lie."""
    gold: NDArray[Any]
    """N label numbers; for multi-label data, N × labels truth values."""
    predicted: NDArray[Any]
    """Shaped as `gold` is."""
    probabilities: Floats
    """N × L. A tagger's are its marginals."""
    losses: Floats
    """−ln P of the right answer (given the right earlier tags); NaN where the model lacks that label."""
    is_new_word: NDArray[np.bool_]
    """For a tagger, whether training never saw the token."""

    @property
    def multi_label(self) -> bool:
        return self.gold.ndim == 2

    @property
    def correct(self) -> NDArray[np.bool_]:
        return (self.gold == self.predicted).reshape(len(self.gold), -1).all(axis=1)

    @property
    def confidence(self) -> Floats:
        """The probability of each predicted label. Not for multi-label data."""
        return self.probabilities[np.arange(len(self.predicted)), self.predicted]

    @cached_property
    def scheme(self) -> str:
        """That of the right span tags. No model has a say in it, so that two are scored alike."""
        return written_scheme(self.sentences(self.gold))

    def sentences(self, numbers: NDArray[Any]) -> list[list[str]]:
        """`gold` or `predicted` as each sentence's tags."""
        tags = np.array(list(map(str, self.labels)), object)[numbers].tolist()
        return [tags[start:end] for start, end in pairwise(self.bounds.tolist())]


def judge(model: Model, examples: Examples, beam: int | None = None) -> Outcomes:
    model.table_maker  # noqa: B018  It warns if the tokeniser has changed.
    return judge_shards(model, list(make_shards(model.extractor, examples)), beam)


def judge_shards(model: Model, shards: Sequence[Shard], beam: int | None = None) -> Outcomes:
    if not sum(len(shard.weights) for shard in shards):
        raise TextmaxentError("There are no labelled examples to evaluate.")
    is_tagged = shards[0].is_tagged
    if beam is not None and not is_tagged:
        raise TextmaxentError("A beam applies only to a tagger, and this is a classifier.")
    if shards[0].label_bounds is not None and not model.inventory.multi_label:
        raise TextmaxentError("The data has lists of labels, but the model gives one label an example.")
    labels = _all_labels(model, (label for shard in shards for label in shard.labels))
    parts = map_threads(lambda shard: _judge_shard(model, shard, labels, beam), shards)
    sizes = [
        np.diff(shard.table.starts) if is_tagged else np.ones(len(shard.weights), int) for shard in shards
    ]
    return Outcomes(
        is_tagged,
        labels,
        running_total(np.concatenate(sizes)),
        *map(np.concatenate, zip(*parts, strict=True)),
    )


def sentence_spans(outcomes: Outcomes, strict: bool = False) -> list[tuple[set[Span], set[Span]]] | None:
    """Each sentence's right and predicted spans; None unless the tags are chunk tags."""
    if not (outcomes.is_tagged and scheme_of(outcomes.labels[: outcomes.probabilities.shape[1]])):
        return None
    rules = outcomes.scheme if strict else None
    own_rules = written_scheme(outcomes.sentences(outcomes.predicted)) if strict else None
    return [
        (set(find_spans(gold, rules)), set(find_spans(predicted, own_rules)))
        for gold, predicted in zip(*map(outcomes.sentences, (outcomes.gold, outcomes.predicted)), strict=True)
    ]


def pooled(parts: Sequence[Outcomes]) -> Outcomes:
    """Several models' answers as one model's. A label that some model lacked has probability 0 there."""
    labels = sorted_labels(label for part in parts for label in part.labels)

    def relabelled(part: Outcomes) -> tuple[NDArray[Any], ...]:
        numbers = label_numbers(labels, part.labels)

        def widened(matrix: NDArray[Any]) -> NDArray[Any]:
            wide = np.zeros((len(matrix), len(labels)), matrix.dtype)
            wide[:, numbers[: matrix.shape[1]]] = matrix
            return wide

        answers = map(widened if part.multi_label else numbers.take, (part.gold, part.predicted))
        return *answers, widened(part.probabilities), part.losses, part.is_new_word

    return Outcomes(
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


def _judge_shard(
    model: Model, shard: Shard, labels: tuple[Label, ...], beam: int | None
) -> tuple[NDArray[Any], ...]:
    gold, n_known = shard.targets(labels), len(model.labels)
    scores = model.scores(shard.table, shard.history_hashes())
    is_new_word = np.zeros(len(gold), np.bool_)
    if model.inventory.multi_label:
        gold = gold if gold.ndim == 2 else gold[:, None] == np.arange(len(labels))
        probabilities = as_probabilities(model, scores)
        predicted = np.pad(chosen_labels(model, probabilities), ((0, 0), (0, len(labels) - n_known)))
        losses = np.logaddexp(0, np.where(gold[:, :n_known], -scores, scores)).mean(axis=1)
        return gold, predicted, probabilities, losses, is_new_word
    losses = np.where(gold < n_known, -log_softmax(scores)[np.arange(len(gold)), gold % n_known], np.nan)
    if not shard.is_tagged:
        return gold, scores.argmax(axis=1), as_probabilities(model, scores), losses, is_new_word
    lattice, width = build_lattice(model, shard.table), search_width(model, beam)
    is_new_word = (
        model.extractor.word_counts(shard.table, model.inventory.vocabulary)[shard.table.word_ids] == 0
    )
    # Exact marginals of a long history would take far longer than the tagging that is being scored.
    probabilities = marginals(lattice, min(width, max(n_known, DEFAULT_BEAM)))[0]
    return gold, best_paths(lattice, width)[0][0], probabilities, losses, is_new_word
