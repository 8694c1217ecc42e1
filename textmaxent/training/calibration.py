"""What is chosen on held-out events: the parts of a `Decision` that training events cannot show.

    P(y|x) = softmax(score / T)_y        or, for multi-label data,        σ(score_y / T + b)

T, b and the flattening minimise the log loss of yes-or-no claims: that the best label is right or, for
multi-label data, that each label applies. The loss over all labels is swayed by the few answers that are far
off, and on dev data left the best label's probability too high. Familiarity is not fitted: it is there for
texts unlike the held-out ones.

Scores are N × L.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.keys import Floats
from textmaxent.base.machine import map_threads
from textmaxent.model.decision import EXTREME_SHARE, Decision, Evidence
from textmaxent.model.model import Model
from textmaxent.model.record import HeldOutScore
from textmaxent.model.tagging import build_lattice, decode, label_biases, search_width
from textmaxent.model.weights import log_softmax, sigmoid
from textmaxent.sequence.spans import UNKNOWN, scheme_of, span_f1
from textmaxent.training.precision import reach_precision
from textmaxent.training.training_set import HeldOut

# A pull toward T = 1 and b = 0, which matters only when the held-out events are few or all correct.
_PULL = 2.0
_INVERSE_TEMPERATURES = (0.05, 20.0)
_FLATTENINGS = (0.0, 0.15, 0.3, 0.5)
# Flattening is used only if it makes the held-out labels this many nats more likely.
_LEAST_GAIN = 1.0
# Trust falls below this share of the coverage that nearly all held-out events have.
_TRUSTED_SHARE_OF_COVERAGE = 0.75
# The events that stand for all labels in each label's usual familiarity.
_POOLED_EVENTS = 2
# This share of held-out events is less than fully familiar.
_FAMILIAR_QUANTILE = 0.9
_FAMILIARITY_POWER = 2.5
# With fewer held-out events the power is lower: in small data, texts in scope are often unfamiliar too.
_ENOUGH_FOR_FAMILIARITY = 500
_RECALL_BIASES = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 5.0)
_THRESHOLDS = np.arange(1, 100) / 100
# A label needs this many held-out examples for its own threshold to count as much as the shared one.
_EVEN_SUPPORT = 100


@dataclass(frozen=True, eq=False)
class Scored:
    """Held-out events whose labels the model knows."""

    scores: Floats
    targets: NDArray[Any]
    weights: Floats
    """They average 1."""

    @property
    def multi_label(self) -> bool:
        return self.targets.ndim == 2

    def log_loss(self, temperature: float = 1.0, offset: float = 0.0) -> float:
        scores = self.scores / temperature + offset
        if self.multi_label:
            losses = np.logaddexp(0, np.where(self.targets, -scores, scores)).mean(axis=1)
        else:
            losses = -log_softmax(scores)[np.arange(len(scores)), self.targets]
        return float((losses * self.weights).mean())


def calibrate(model: Model, held_out: HeldOut, variance_path: tuple[tuple[float, float], ...] = ()) -> Model:
    """The model with the decision that the held-out data favours, and with its score there recorded."""
    settings, (evidence, held) = model.record.settings, scored(model, held_out)
    n_examples = sum(batch.table.n_examples for batch in held_out.batches)
    if settings.calibrate:
        flattens = model.layout.task == "classify" and not held.multi_label
        decision = calibrated(
            model.decision, evidence, held, flattens=flattens, has_seen_pairs=model.measures_familiarity
        )
        model, held = replace(model, decision=decision), replace(held, scores=decision.scores(evidence))
    if model.multi_label:
        model = model.deciding(thresholds=choose_thresholds(held))
    elif model.layout.task == "tag":
        biases = _RECALL_BIASES if settings.recall_bias == "auto" else (model.decision.recall_bias,)
        scores = _tagging_scores(model, held_out, biases)
        model = model.deciding(recall_bias=biases[int(np.argmax(scores))])
    at_threshold = None
    if settings.min_precision is not None:
        model, at_threshold = reach_precision(model, held_out, settings.min_precision)
    if model.multi_label:
        given = sigmoid(held.scores) >= model.decision.thresholds
        metric = "micro_f1"
        score = 2 * (given & held.targets).sum() / max(given.sum() + held.targets.sum(), 1)
    elif model.layout.task == "classify":
        metric, score = "accuracy", (held.scores.argmax(axis=1) == held.targets).sum() / n_examples
    else:
        metric, score = "span_f1" if scheme_of(model.labels) else "accuracy", max(scores)
    source: Any = "dev" if held_out.is_dev else "split"
    found = HeldOutScore(
        source=source,
        examples=n_examples,
        metric=metric,
        score=score,
        log_loss=held.log_loss(),
        variance_path=variance_path,
        at_threshold=at_threshold,
    )
    return model.recording(held_out=found)


def scored(model: Model, held_out: HeldOut) -> tuple[Evidence, Scored]:
    batches = held_out.batches
    if any((batch.label_bounds is not None) != model.multi_label for batch in batches):
        raise TextmaxentError("Of the training and the dev data, only one has lists of labels.")
    targets = np.concatenate([batch.targets(model.labels) for batch in batches])
    known = np.ones(len(targets), np.bool_) if targets.ndim == 2 else targets >= 0
    if not known.any():
        raise TextmaxentError("The dev data has none of the training data's labels.")
    evidence = Evidence.join(map_threads(model.evidence, held_out.keys), known)
    weights = np.concatenate([batch.weights for batch in batches])[known]
    return evidence, Scored(model.decision.scores(evidence), targets[known], weights / weights.mean())


def _tagging_scores(model: Model, held_out: HeldOut, recall_biases: tuple[float, ...]) -> list[float]:
    gold: list[list[str]] = []
    for batch in held_out.batches:
        tags = batch.tags()
        gold += [tags[start:end] for start, end in pairwise(batch.table.starts)]
    lattices = [build_lattice(model, batch.table) for batch in held_out.batches]

    def score(recall_bias: float) -> float:
        bias = label_biases(model.labels, recall_bias)
        decoded = (decode(model, lattice._replace(bias=bias), search_width(model)) for lattice in lattices)
        predicted = [list(map(str, sentence)) for sentences in decoded for sentence in sentences]
        if scheme_of(model.labels):
            return span_f1(gold, predicted)
        wanted = np.concatenate(gold)
        return float(np.mean(wanted == np.concatenate(predicted), where=wanted != UNKNOWN))

    return map_threads(score, recall_biases)


def calibrated(
    decision: Decision, evidence: Evidence, held: Scored, *, flattens: bool, has_seen_pairs: bool
) -> Decision:
    """`held` has the labels and weights of the events in `evidence`."""
    changes: dict[str, Any] = {"temperature": 1.0, "offset": 0.0, "flattening": 0.0, "flattened_by": "lead"}
    if decision.base_scores:
        least = np.quantile(evidence.coverage(), EXTREME_SHARE)
        changes["least_coverage"] = round(float(_TRUSTED_SHARE_OF_COVERAGE * least), 4)
    if decision.base_scores and len(masses := evidence.net_masses[evidence.net_masses > 0]):
        # Training events have their own rare predicates, which new ones lack.
        changes["least_mass"] = min(decision.least_mass, float(f"{np.quantile(masses, EXTREME_SHARE):.4g}"))
    if has_seen_pairs:
        changes["usual_familiarity"] = _usual_familiarity(evidence)
        share = min(len(held.targets) / _ENOUGH_FOR_FAMILIARITY, 1)
        changes["familiarity_power"] = round(_FAMILIARITY_POWER * share**0.5, 2)
    decision = decision.model_copy(update=changes)
    if flattens:
        decision = _flattened(decision, evidence, held)
    temperature, offset = fit_temperature(_tempered(decision, evidence, held))
    return decision.model_copy(update={"temperature": temperature, "offset": offset})


def _tempered(decision: Decision, evidence: Evidence, held: Scored) -> Scored:
    return replace(held, scores=evidence.sums * decision.factors_and_trust(evidence)[0][:, None])


def _usual_familiarity(evidence: Evidence) -> tuple[float, ...]:
    """One a label, because a label with few examples has seen fewer words."""
    shares, best, n_labels = (
        evidence.familiar / evidence.fired,
        evidence.sums.argmax(axis=1),
        evidence.sums.shape[1],
    )
    usual = np.bincount(best, shares, n_labels) + _POOLED_EVENTS * shares.mean()
    usual /= np.bincount(best, minlength=n_labels) + _POOLED_EVENTS
    usual *= np.quantile(shares / np.maximum(usual[best], 1e-4), _FAMILIAR_QUANTILE)
    return tuple(np.round(np.clip(usual, 1e-4, 1), 4).tolist())


def _flattened(decision: Decision, evidence: Evidence, held: Scored) -> Decision:
    typical = np.median(decision.spreads(evidence.sums, decision.factors_and_trust(evidence)[0]))
    decision = decision.model_copy(update={"typical_spread": max(float(f"{typical:.4g}"), 1e-6)})
    return min(
        (decision.model_copy(update={"flattening": flattening}) for flattening in _FLATTENINGS),
        key=lambda tried: (
            _minimise(_tempered(tried, evidence, held))[1] + _LEAST_GAIN * (tried.flattening > 0)
        ),
    )


def fit_temperature(held: Scored) -> tuple[float, float]:
    """T and b."""
    inverse_temperature, offset = _minimise(held)[0]
    return round(float(1 / inverse_temperature), 4), round(float(offset), 4)


def _minimise(held: Scored) -> tuple[Floats, float]:
    """The best (1/T, b), and the loss there."""
    from scipy.optimize import minimize

    # An offset would cancel in a softmax, so there it stays 0.
    bounds = [_INVERSE_TEMPERATURES, (-20, 20) if held.multi_label else (0, 0)]
    found = minimize(_loss_and_gradient, [1.0, 0.0], held, jac=True, bounds=bounds, options={"ftol": 1e-8})
    return found.x, found.fun * len(held.weights)


def _loss_and_gradient(point: Floats, held: Scored) -> tuple[float, Floats]:
    """For an average event."""
    if held.multi_label:
        log_odds, slopes, holds = held.scores * point[0] + point[1], held.scores, held.targets
    else:
        log_odds, slopes, holds = _best_label_claims(held, point[0])
    weights, away = held.weights[:, None], point - [1, 0]
    errors = weights * (sigmoid(log_odds) - holds)
    loss = (weights * np.logaddexp(0, np.where(holds, -log_odds, log_odds))).sum() + _PULL * away @ away / 2
    gradient = np.array([(errors * slopes).sum(), errors.sum()]) + _PULL * away
    return float(loss) / len(weights), gradient / len(weights)


def _best_label_claims(held: Scored, inverse_temperature: float) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """N × 1 each: the best label's log odds, their derivative by 1/T, and whether that label is right."""
    best = held.scores.argmax(axis=1, keepdims=True)
    behind = np.take_along_axis(held.scores, best, 1) - held.scores
    np.put_along_axis(behind, best, np.inf, 1)
    lead = behind.min(axis=1, keepdims=True)
    rivals = np.exp(inverse_temperature * (lead - behind))
    np.put_along_axis(behind, best, 0, 1)
    total = rivals.sum(axis=1, keepdims=True)
    slopes = (rivals * behind).sum(axis=1, keepdims=True) / total
    return inverse_temperature * lead - np.log(total), slopes, best == held.targets[:, None]


def choose_thresholds(held: Scored) -> tuple[float, ...]:
    """The one threshold with the best micro F1, moved for each label toward that label's own best."""
    probabilities = sigmoid(held.scores)
    wanted = held.weights @ held.targets
    given = np.array([held.weights @ (probabilities >= threshold) for threshold in _THRESHOLDS])
    right = np.array(
        [held.weights @ ((probabilities >= threshold) & held.targets) for threshold in _THRESHOLDS]
    )
    micro_f1 = 2 * right.sum(axis=1) / np.maximum(given.sum(axis=1) + wanted.sum(), 1e-12)
    shared = _best(micro_f1)
    # Micro F1 rises with whatever raises 2·right − F1·given, so each label can be chosen by itself.
    own = np.array([_best(gain, shared) for gain in (2 * right - micro_f1.max() * given).T])
    trust = wanted / (wanted + _EVEN_SUPPORT)
    return tuple(np.round(shared + trust * (own - shared), 4).tolist())


def _best(gains: Floats, preferred: float = 0.5) -> float:
    tied = _THRESHOLDS[gains >= gains.max() - 1e-12]
    return float(tied[np.abs(tied - preferred).argmin()])
