"""What is chosen on held-out events: the parts of a `Decision` that training events cannot show.

    P(y|x) = softmax(score / T)_y        or, for multi-label data,        σ(score_y / T + b)

T, b and the flattening minimise the log loss of yes-or-no claims: that the best label is right or, for
multi-label data, that each label applies. The loss over all labels is swayed by the few answers that are far
off, and on dev data left the best label's probability too high. Familiarity is not fitted: it is there for
texts unlike the held-out ones.

Scores are N × L. With many labels, like scores are pooled, so that the search for T is quick.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.keys import Floats
from textmaxent.base.machine import map_threads
from textmaxent.base.slices import row_slices
from textmaxent.model.decision import EXTREME_SHARE, Decision, Evidence
from textmaxent.model.labels import Label
from textmaxent.model.model import Model
from textmaxent.model.record import HeldOutScore
from textmaxent.model.tagging import build_lattice, decode, label_biases
from textmaxent.model.weights import log_softmax, sigmoid
from textmaxent.sequence.span_scoring import span_f1
from textmaxent.sequence.spans import UNKNOWN, scheme_of
from textmaxent.training.batches import Batch, gold_sentences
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
# So many of an event's labels count singly. A pool of later ones ends at this multiple of its first rank.
_MOST_SINGLE_LABELS = 128
_POOL_GROWTH = 1.1
# Multi-label scores that are this close are pooled.
_POOL_WIDTH = 0.002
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
        losses = log_losses(self.scores, self.targets, temperature, offset)
        return float((losses * self.weights).mean()) / (self.scores.shape[1] if self.multi_label else 1)


def log_losses(
    scores: NDArray[Any], targets: NDArray[Any], temperature: float = 1.0, offset: float = 0.0
) -> Floats:
    """Each event's or, for multi-label data, the sum of its labels'."""

    def of_rows(rows: slice) -> Floats:
        own = scores[rows] / temperature + offset
        if targets.ndim == 2:
            return np.logaddexp(0, np.where(targets[rows], -own, own)).sum(axis=1)
        return -log_softmax(own)[np.arange(len(own)), targets[rows]]

    return np.concatenate(list(map(of_rows, row_slices(*scores.shape))))


class _Claims(NamedTuple):
    """C yes-or-no claims, in as little as decides their log odds at any temperature."""

    scores: Floats
    """C: the best label's lead over the second or, for multi-label data, a label's score."""
    holds: NDArray[np.bool_]
    weights: Floats
    n_events: int
    behind: Floats | None = None
    """C × K: how far each pool of rivals lies behind the second label."""
    pool_sizes: Floats | None = None

    def scaled(self, factors: Floats) -> "_Claims":
        """As if each event's scores were multiplied by its factor. Not for multi-label data."""
        assert self.behind is not None
        return self._replace(scores=self.scores * factors, behind=self.behind * factors[:, None])

    def log_odds(self, inverse_temperature: float, offset: float) -> tuple[Floats, Floats]:
        """With their derivatives by 1/T."""
        if self.behind is None:
            return self.scores * inverse_temperature + offset, self.scores
        rivals = np.exp(-inverse_temperature * self.behind) * self.pool_sizes
        total = rivals.sum(axis=1)
        slopes = self.scores + (rivals * self.behind).sum(axis=1) / total
        return inverse_temperature * self.scores - np.log(total), slopes


def calibrate(
    model: Model,
    held_out: HeldOut,
    variance_path: tuple[tuple[float, float], ...] = (),
    *,
    keeps_probabilities: bool = False,
) -> Model:
    """The model with the decision that the held-out data favours, and with its score there recorded.

    With `keeps_probabilities`, only the thresholds and the recall bias are chosen.
    """
    settings, (evidence, held) = model.record.settings, scored(model, held_out)
    n_examples = sum(batch.table.n_examples for batch in held_out.batches)
    if settings.calibrate and not keeps_probabilities:
        flattens = model.layout.task == "classify" and not held.multi_label
        decision = calibrated(
            model.decision, evidence, held, flattens=flattens, has_seen_pairs=model.measures_familiarity
        )
        model, held = replace(model, decision=decision), replace(held, scores=decision.scores(evidence))
    if model.multi_label:
        model = model.deciding(thresholds=choose_thresholds(held))
    elif model.layout.task == "tag":
        own = model.decision.recall_bias
        # A tie goes to the bias nearest the model's own, which matters when an update has few spans.
        biases = tuple(sorted(_RECALL_BIASES, key=lambda bias: abs(bias - own)))
        biases = biases if settings.recall_bias == "auto" else (own,)
        scores = _tagging_scores(model, held_out, biases)
        model = model.deciding(recall_bias=biases[int(np.argmax(scores))])
    at_threshold = None
    if settings.min_precision is not None:
        model, at_threshold = reach_precision(model, held_out, settings.min_precision)
    if model.multi_label:
        parts = row_slices(*held.scores.shape)
        given = np.concatenate([sigmoid(held.scores[rows]) >= model.decision.thresholds for rows in parts])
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
        random_picks=0 if held_out.is_dev else sum(batch.n_random_picks for batch in held_out.batches),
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
    gold, continued = gold_sentences(held_out.batches)

    def decoded(batch: Batch) -> list[list[list[Label]]]:
        lattice = build_lattice(model, batch.table)
        biases = (label_biases(model.labels, recall_bias) for recall_bias in recall_biases)
        return map_threads(lambda bias: decode(model, lattice._replace(bias=bias)), biases)

    def score(parts: tuple[list[list[Label]], ...]) -> float:
        predicted = [list(map(str, sentence)) for sentences in parts for sentence in sentences]
        if scheme_of(model.labels):
            return span_f1(gold, predicted, continued)
        wanted = np.concatenate(gold)
        return float(np.mean(wanted == np.concatenate(predicted), where=wanted != UNKNOWN))

    # One lattice at a time, since each is tokens × labels.
    return list(map(score, zip(*map(decoded, held_out.batches), strict=True)))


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
    if held.multi_label:
        claims = _label_claims(replace(held, scores=evidence.sums), _factors(decision, evidence))
    else:
        claims = _best_label_claims(replace(held, scores=evidence.sums))
        decision = _flattened(decision, evidence, claims) if flattens else decision
        claims = claims.scaled(_factors(decision, evidence))
    temperature, offset = _temperature(claims)
    return decision.model_copy(update={"temperature": temperature, "offset": offset})


def _factors(decision: Decision, evidence: Evidence) -> Floats:
    return decision.factors_and_trust(evidence)[0]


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


def _flattened(decision: Decision, evidence: Evidence, claims: _Claims) -> Decision:
    typical = np.median(decision.spreads(evidence.sums, _factors(decision, evidence)))
    decision = decision.model_copy(update={"typical_spread": max(float(f"{typical:.4g}"), 1e-6)})
    return min(
        (decision.model_copy(update={"flattening": flattening}) for flattening in _FLATTENINGS),
        key=lambda tried: (
            _minimise(claims.scaled(_factors(tried, evidence)))[1] + _LEAST_GAIN * (tried.flattening > 0)
        ),
    )


def fit_temperature(held: Scored) -> tuple[float, float]:
    """T and b."""
    ones = np.ones(len(held.weights))
    return _temperature(_label_claims(held, ones) if held.multi_label else _best_label_claims(held))


def _temperature(claims: _Claims) -> tuple[float, float]:
    inverse_temperature, offset = _minimise(claims)[0]
    return round(float(1 / inverse_temperature), 4), round(float(offset), 4)


def _minimise(claims: _Claims) -> tuple[Floats, float]:
    """The best (1/T, b), and the loss there."""
    from scipy.optimize import minimize

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        """For an average event."""
        (log_odds, slopes), away = claims.log_odds(*point), point - [1, 0]
        errors = claims.weights * (sigmoid(log_odds) - claims.holds)
        losses = claims.weights * np.logaddexp(0, np.where(claims.holds, -log_odds, log_odds))
        gradient = np.array([(errors * slopes).sum(), errors.sum()]) + _PULL * away
        return float(losses.sum() + _PULL * away @ away / 2) / claims.n_events, gradient / claims.n_events

    # An offset would cancel in a softmax, so there it stays 0.
    bounds = [_INVERSE_TEMPERATURES, (-20, 20) if claims.behind is None else (0, 0)]
    found = minimize(loss_and_gradient, [1.0, 0.0], jac=True, bounds=bounds, options={"ftol": 1e-8})
    return found.x, found.fun * claims.n_events


def _best_label_claims(held: Scored) -> _Claims:
    """That each event's best label is right."""
    n_rivals = held.scores.shape[1] - 1
    starts = list(range(min(n_rivals, _MOST_SINGLE_LABELS)))
    while (start := math.ceil(starts[-1] * _POOL_GROWTH)) < n_rivals and len(starts) >= _MOST_SINGLE_LABELS:
        starts.append(start)
    sizes, leads, behind = np.diff([*starts, n_rivals]).astype(np.float64), [], []
    for rows in row_slices(*held.scores.shape):
        ranked = np.sort(held.scores[rows], axis=1)[:, ::-1]
        leads.append(ranked[:, 0] - ranked[:, 1])
        behind.append(ranked[:, 1:2] - np.add.reduceat(ranked[:, 1:], starts, axis=1) / sizes)
    holds = held.scores.argmax(axis=1) == held.targets
    return _Claims(np.concatenate(leads), holds, held.weights, len(holds), np.concatenate(behind), sizes)


def _label_claims(held: Scored, factors: Floats) -> _Claims:
    """That each label applies to each event, whose scores are first multiplied by its factor."""
    parts: list[tuple[NDArray[Any], ...]] = []
    n_labels = held.scores.shape[1]
    for rows in row_slices(*held.scores.shape):
        scores, holds = (held.scores[rows] * factors[rows, None]).ravel(), held.targets[rows].ravel()
        weights = np.repeat(held.weights[rows], n_labels)
        if n_labels > _MOST_SINGLE_LABELS:
            pools = 2 * ((scores.clip(-100, 100) + 100) / _POOL_WIDTH).astype(np.int64) + holds
            sums, totals = np.bincount(pools, weights * scores), np.bincount(pools, weights)
            used = np.flatnonzero(totals)
            parts.append((sums[used] / totals[used], used % 2 == 1, totals[used]))
        else:
            parts.append((scores, holds, weights))
    scores, holds, weights = map(np.concatenate, zip(*parts, strict=True))
    return _Claims(scores, holds, weights, len(held.weights))


def choose_thresholds(held: Scored) -> tuple[float, ...]:
    """The one threshold with the best micro F1, moved for each label toward that label's own best."""
    # Half the lowest threshold's odds: no score below that needs a probability.
    events, labels = np.nonzero(held.scores >= np.log(_THRESHOLDS[0] / 2))
    n_reached = np.searchsorted(_THRESHOLDS, sigmoid(held.scores[events, labels]), "right")

    def reaching(weights: Floats) -> Floats:
        """Thresholds × L."""
        counts = np.zeros((len(_THRESHOLDS) + 1, held.scores.shape[1]))
        np.add.at(counts, (n_reached, labels), weights)
        return counts[::-1].cumsum(axis=0)[-2::-1]

    wanted = np.einsum("n,ny->y", held.weights, held.targets)
    given, right = (
        reaching(held.weights[events]),
        reaching(held.weights[events] * held.targets[events, labels]),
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
