"""Setting examples aside, and judging a model by them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.threads import map_threads
from textmaxent.decoding.scores import sigmoid
from textmaxent.decoding.spans import scheme_of, span_f1
from textmaxent.model.bundle import Model
from textmaxent.model.calibration import Scored, calibrated, choose_thresholds, fit_temperature
from textmaxent.model.decision import Evidence
from textmaxent.model.record import HeldOut
from textmaxent.model.shards import Shard
from textmaxent.model.tagging import build_lattice, decode, search_width
from textmaxent.templates.schema import Training

_RECALL_BIASES = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 5.0)


def score_held_out(model: Model, shards: Sequence[Shard]) -> Scored:
    return _held_out_evidence(model, shards)[1]


def _held_out_evidence(model: Model, shards: Sequence[Shard]) -> tuple[Evidence, Scored]:
    if any((shard.label_bounds is not None) != model.inventory.multi_label for shard in shards):
        raise TextmaxentError("Of the training and the dev data, only one has lists of labels.")
    targets = np.concatenate([shard.targets(model.labels) for shard in shards])
    known = np.ones(len(targets), np.bool_) if targets.ndim == 2 else targets >= 0
    if not known.any():
        raise TextmaxentError("The dev data has none of the training data's labels.")
    evidence = Evidence.join(
        map_threads(lambda shard: model.evidence(model.fire(shard.table, shard.history_hashes())), shards),
        known,
    )
    weights = np.concatenate([shard.weights for shard in shards])[known]
    return evidence, Scored(model.decision.scores(evidence), targets[known], weights / weights.mean())


def calibrated_loss(model: Model, shards: Sequence[Shard]) -> float:
    """The log loss at the best temperature: it judges how labels are ranked, not how boldly."""
    held = score_held_out(model, shards)
    return held.log_loss(*fit_temperature(held))


def adjust_to_held_out(model: Model, settings: Training, shards: Sequence[Shard], *, is_dev: bool) -> Model:
    """The model with the decision that these shards favour, and with its score on them recorded."""
    evidence, held = _held_out_evidence(model, shards)
    if settings.calibrate:
        flattens = model.layout.task == "classify" and not held.multi_label
        decision = calibrated(
            model.decision, evidence, held, flattens=flattens, has_seen_pairs=len(model.seen_pairs) > 0
        )
        model, held = replace(model, decision=decision), replace(held, scores=decision.scores(evidence))
    if model.inventory.multi_label:
        model = model.deciding(thresholds=choose_thresholds(held))
        given = sigmoid(held.scores) >= model.decision.thresholds
        metric, score = (
            "micro_f1",
            2 * (given & held.targets).sum() / max(given.sum() + held.targets.sum(), 1),
        )
    elif model.layout.task == "classify":
        metric, score = "accuracy", (held.scores.argmax(axis=1) == held.targets).sum() / _count(shards)
    else:
        biases = _RECALL_BIASES if settings.recall_bias == "auto" else (model.decision.recall_bias,)
        scores = map_threads(lambda bias: _tagging_score(model.deciding(recall_bias=bias), shards), biases)
        model = model.deciding(recall_bias=biases[int(np.argmax(scores))])
        metric, score = "span_f1" if scheme_of(model.labels) else "accuracy", max(scores)
    summary = HeldOut(
        source="dev" if is_dev else "split",
        examples=_count(shards),
        metric=metric,
        score=score,
        log_loss=held.log_loss(),
    )
    return model.recording(held_out=summary)


def _count(shards: Sequence[Shard]) -> int:
    return sum(shard.table.n_examples for shard in shards)


def _tagging_score(model: Model, shards: Sequence[Shard]) -> float:
    gold: list[list[str]] = []
    predicted: list[list[str]] = []
    for shard in shards:
        tags = shard.tags()
        gold += [tags[start:end] for start, end in pairwise(shard.table.starts)]
        decoded = decode(model, build_lattice(model, shard.table), search_width(model))
        predicted += [list(map(str, sentence)) for sentence in decoded]
    if scheme_of(model.labels):
        return span_f1(gold, predicted)
    return float(np.mean(np.concatenate(gold) == np.concatenate(predicted)))
