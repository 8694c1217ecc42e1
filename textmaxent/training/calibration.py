"""Calibration: fitting the parts of a model's `Decision` that need held-out data.

These are the temperature T, a multi-label model's offset b, the flattening, the usual values for familiarity
and trust (see `model/decision.py` for all of those), and the thresholds or the recall bias.

T, b and the flattening minimise the log loss of yes-or-no claims. A single-label model makes one claim for
each event, "the best label is correct". A multi-label model makes one for each event and label:

    log odds = (score_best − score_second) / T − ln Σ_{y ≠ best} exp((score_y − score_second) / T)
    log odds = score_y / T + b

The usual log loss over all labels is not used. A few very wrong predictions dominate it, and on dev data it
left the best label's probability too high. The strength of familiarity is not fitted either, because it is
meant for texts that are unlike the held-out ones.

Scores are N × L. With many labels, similar scores are pooled, so that the search for T stays quick.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats, row_slices
from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.machine import map_threads
from textmaxent.model.classifying import log_softmax, sigmoid
from textmaxent.model.decision import EXTREME_SHARE, Decision
from textmaxent.model.evidence import Evidence
from textmaxent.model.labels import Label
from textmaxent.model.model import Model
from textmaxent.model.record import HeldOutScore
from textmaxent.model.tagging import build_lattice, decode, label_biases
from textmaxent.sequence.span_scoring import span_f1
from textmaxent.sequence.spans import UNKNOWN, scheme_of
from textmaxent.training.batches import Batch, gold_sentences
from textmaxent.training.held_out import HeldOut
from textmaxent.training.precision import fit_precision_thresholds

# The strength of a penalty that pulls T to 1 and b to 0. It matters only if the held-out events are few, or
# are all predicted correctly.
_PENALTY = 2.0
_INVERSE_TEMPERATURE_BOUNDS = (0.05, 20.0)
_OFFSET_BOUNDS = (-20.0, 20.0)
_FLATTENINGS = (0.0, 0.15, 0.3, 0.5)
# Flattening is used only if it lowers the summed held-out loss by this many nats.
_MIN_FLATTENING_GAIN = 1.0
# Trust starts to fall at this share of the coverage that nearly all held-out events reach.
_TRUSTED_SHARE_OF_COVERAGE = 0.75
# Each label's usual familiarity is smoothed with this many events of the mean over all labels.
_SMOOTHING_EVENTS = 2
# The usual familiarity is set so that this share of the held-out events falls below it.
_FAMILIAR_QUANTILE = 0.9
_FAMILIARITY_POWER = 2.5
# With fewer held-out events than this the power is lower, since in small data even texts in scope are often
# unfamiliar.
_EVENTS_FOR_FULL_POWER = 500
_RECALL_BIASES = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 5.0)
# An event's highest scores, up to this many, are kept one by one. Lower ones are pooled by rank, and each
# pool ends at `_POOL_GROWTH` times the rank at which it starts.
_MAX_UNPOOLED_LABELS = 128
_POOL_GROWTH = 1.1
# A multi-label model with more labels than that has its scores pooled in bins of this width.
_POOL_WIDTH = 0.002
_THRESHOLDS = np.arange(1, 100) / 100
# With this many held-out examples, a label's threshold lies halfway from the shared one to its own best.
_EXAMPLES_FOR_HALF_WEIGHT = 100


@dataclass(frozen=True, eq=False)
class ScoredEvents:
    """The scores, N × L, of the held-out events whose gold labels the model knows."""

    scores: Floats
    targets: NDArray[Any]
    """The index of each gold label or, for multi-label data, N × L booleans."""
    weights: Floats
    """The events' weights, scaled to average 1."""

    @property
    def multi_label(self) -> bool:
        return self.targets.ndim == 2

    def log_loss(self, temperature: float = 1.0, offset: float = 0.0) -> float:
        """Return the mean log loss of an event or, for multi-label data, of one label of an event."""
        losses = log_losses(self.scores, self.targets, temperature, offset)
        return float((losses * self.weights).mean()) / (self.scores.shape[1] if self.multi_label else 1)


def log_losses(
    scores: NDArray[Any], targets: NDArray[Any], temperature: float = 1.0, offset: float = 0.0
) -> Floats:
    """Return each event's log loss. For multi-label data it is the sum over the labels."""

    def of_rows(rows: slice) -> Floats:
        own = scores[rows] / temperature + offset
        if targets.ndim == 2:
            return np.logaddexp(0, np.where(targets[rows], -own, own)).sum(axis=1)
        return -log_softmax(own)[np.arange(len(own)), targets[rows]]

    return np.concatenate(list(map(of_rows, row_slices(*scores.shape))))


class _Claims(NamedTuple):
    """C yes-or-no claims, reduced to what their log odds need at any temperature."""

    scores: Floats
    """C: how far the best label is ahead of the second or, for multi-label data, a label's score."""
    is_true: NDArray[np.bool_]
    weights: Floats
    n_events: int
    behind: Floats | None = None
    """C × K: how far each of K pools of the other labels is behind the second. None for multi-label data."""
    pool_sizes: Floats | None = None
    """K: the number of labels in each pool."""

    def scaled(self, factors: Floats) -> "_Claims":
        """Return single-label claims as they are when each event's scores are multiplied by its factor."""
        assert self.behind is not None
        return self._replace(scores=self.scores * factors, behind=self.behind * factors[:, None])

    def log_odds(self, inverse_temperature: float, offset: float) -> tuple[Floats, Floats]:
        """Return the claims' log odds, and their derivatives with respect to 1/T."""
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
    """Fit the model's `Decision` on held-out data, and record the model's score there.

    With `keeps_probabilities`, only the thresholds and the recall bias are chosen. `variance_path` has the
    variances that training tried with their losses, and is only recorded.
    """
    settings, (evidence, held) = model.record.settings, score_held_out(model, held_out)
    is_tagger = model.schema.task == "tag"
    if settings.calibrate and not keeps_probabilities:
        decision = fit_decision(
            model.decision,
            evidence,
            held,
            flattens=not (is_tagger or model.multi_label),
            has_seen_pairs=model.measures_familiarity,
        )
        model, held = replace(model, decision=decision), replace(held, scores=decision.scores(evidence))
    if model.multi_label:
        model = model.with_decision(thresholds=choose_thresholds(held))
    elif is_tagger:
        recall_bias, score = _choose_recall_bias(model, held_out)
        model = model.with_decision(recall_bias=recall_bias)
    at_threshold = None
    if settings.min_precision is not None:
        model, at_threshold = fit_precision_thresholds(model, held_out, settings.min_precision)

    n_examples = sum(batch.table.n_examples for batch in held_out.batches)
    if model.multi_label:
        metric, score = "micro_f1", _micro_f1(held, model.decision.thresholds)
    elif is_tagger:
        metric = "span_f1" if scheme_of(model.labels) else "accuracy"
    else:
        # An example whose label the model lacks is not in `held`, and so counts as an error.
        metric, score = "accuracy", (held.scores.argmax(axis=1) == held.targets).sum() / n_examples
    results = HeldOutScore(
        source="dev" if held_out.is_dev else "split",
        examples=n_examples,
        metric=metric,
        score=score,
        log_loss=held.log_loss(),
        variance_path=variance_path,
        at_threshold=at_threshold,
        random_picks=0 if held_out.is_dev else sum(batch.n_random_picks for batch in held_out.batches),
    )
    return model.with_record(held_out=results)


def _micro_f1(held: ScoredEvents, thresholds: tuple[float, ...]) -> float:
    parts = row_slices(*held.scores.shape)
    predicted = np.concatenate([sigmoid(held.scores[rows]) >= thresholds for rows in parts])
    return float(2 * (predicted & held.targets).sum() / max(predicted.sum() + held.targets.sum(), 1))


def score_held_out(model: Model, held_out: HeldOut) -> tuple[Evidence, ScoredEvents]:
    """Return the evidence and the scores of the held-out events whose gold labels the model knows."""
    batches = held_out.batches
    if any((batch.label_bounds is not None) != model.multi_label for batch in batches):
        raise TextmaxentError(
            "Of the training and the dev data, only one has lists of labels. Give both in the same form."
        )
    targets = np.concatenate([batch.targets(model.labels) for batch in batches])
    known = np.ones(len(targets), np.bool_) if targets.ndim == 2 else targets >= 0
    if not known.any():
        raise TextmaxentError(
            f"The dev data has none of the training data's labels, which are {listing(model.labels, 5)}."
        )
    evidence = Evidence.join(map_threads(model.evidence, held_out.keys), known)
    weights = np.concatenate([batch.weights for batch in batches])[known]
    return evidence, ScoredEvents(model.decision.scores(evidence), targets[known], weights / weights.mean())


def _choose_recall_bias(model: Model, held_out: HeldOut) -> tuple[float, float]:
    """Return a tagger's recall bias, and its held-out span F1 or accuracy with that bias."""
    own = model.decision.recall_bias
    recall_biases = [own]
    if model.record.settings.recall_bias == "auto":
        # A tie goes to the bias nearest the model's own, which matters when an update has few spans.
        recall_biases = sorted(_RECALL_BIASES, key=lambda bias: abs(bias - own))
    gold, continued = gold_sentences(held_out.batches)

    def decode_with_each_bias(batch: Batch) -> list[list[list[Label]]]:
        lattice = build_lattice(model, batch.table)
        biases = (label_biases(model.labels, recall_bias) for recall_bias in recall_biases)
        return map_threads(lambda bias: decode(model, lattice._replace(bias=bias)), biases)

    def score(parts: tuple[list[list[Label]], ...]) -> float:
        predicted = [list(map(str, sentence)) for sentences in parts for sentence in sentences]
        if scheme_of(model.labels):
            return span_f1(gold, predicted, continued)
        gold_tags = np.concatenate(gold)
        return float(np.mean(gold_tags == np.concatenate(predicted), where=gold_tags != UNKNOWN))

    # Only one batch's lattice is held at a time, since each is tokens × labels.
    scores = list(map(score, zip(*map(decode_with_each_bias, held_out.batches), strict=True)))
    return recall_biases[int(np.argmax(scores))], max(scores)


def fit_decision(
    decision: Decision, evidence: Evidence, held: ScoredEvents, *, flattens: bool, has_seen_pairs: bool
) -> Decision:
    """Fit trust, familiarity, the flattening and then the temperature, each given those before it.

    `held` has the gold labels and the weights of the events in `evidence`. The flattening is fitted only if
    `flattens`, and familiarity only if `has_seen_pairs`.
    """
    changes: dict[str, object] = {
        "temperature": 1.0,
        "offset": 0.0,
        "flattening": 0.0,
        "flattened_by": "lead",
    }
    if decision.base_scores:
        least = np.quantile(evidence.coverage(), EXTREME_SHARE)
        changes["least_coverage"] = round(float(_TRUSTED_SHARE_OF_COVERAGE * least), 4)
    if decision.base_scores and len(masses := evidence.net_masses[evidence.net_masses > 0]):
        # New events have less mass than training events, whose rare predicates are all known.
        changes["least_mass"] = min(decision.least_mass, float(f"{np.quantile(masses, EXTREME_SHARE):.4g}"))
    if has_seen_pairs:
        changes["usual_familiarity"] = _usual_familiarity(evidence)
        share = min(len(held.targets) / _EVENTS_FOR_FULL_POWER, 1)
        changes["familiarity_power"] = round(_FAMILIARITY_POWER * share**0.5, 2)
    decision = decision.model_copy(update=changes)
    if held.multi_label:
        claims = _label_claims(replace(held, scores=evidence.sums), _factors(decision, evidence))
    else:
        claims = _best_label_claims(replace(held, scores=evidence.sums))
        decision = _fit_flattening(decision, evidence, claims) if flattens else decision
        claims = claims.scaled(_factors(decision, evidence))
    temperature, offset = _best_temperature(claims)
    return decision.model_copy(update={"temperature": temperature, "offset": offset})


def _factors(decision: Decision, evidence: Evidence) -> Floats:
    return decision.factors_and_trust(evidence)[0]


def _usual_familiarity(evidence: Evidence) -> tuple[float, ...]:
    """Return a value for each label, because a label with few examples has seen fewer words."""
    shares, best = evidence.familiar / evidence.fired, evidence.sums.argmax(axis=1)
    n_labels = evidence.sums.shape[1]
    usual = np.bincount(best, shares, n_labels) + _SMOOTHING_EVENTS * shares.mean()
    usual /= np.bincount(best, minlength=n_labels) + _SMOOTHING_EVENTS
    usual *= np.quantile(shares / np.maximum(usual[best], 1e-4), _FAMILIAR_QUANTILE)
    return tuple(np.round(np.clip(usual, 1e-4, 1), 4).tolist())


def _fit_flattening(decision: Decision, evidence: Evidence, claims: _Claims) -> Decision:
    """Try each flattening at its own best temperature, and keep the one with the lowest loss."""
    typical = np.median(decision.spreads(evidence.sums, _factors(decision, evidence)))
    decision = decision.model_copy(update={"typical_spread": max(float(f"{typical:.4g}"), 1e-6)})

    def loss(tried: Decision) -> float:
        _, best_loss = _minimise(claims.scaled(_factors(tried, evidence)))
        return best_loss + _MIN_FLATTENING_GAIN * (tried.flattening > 0)

    return min((decision.model_copy(update={"flattening": one}) for one in _FLATTENINGS), key=loss)


def fit_temperature(held: ScoredEvents) -> tuple[float, float]:
    """Return the best temperature and offset for scores as they are."""
    ones = np.ones(len(held.weights))
    return _best_temperature(_label_claims(held, ones) if held.multi_label else _best_label_claims(held))


def _best_temperature(claims: _Claims) -> tuple[float, float]:
    inverse_temperature, offset = _minimise(claims)[0]
    return round(float(1 / inverse_temperature), 4), round(float(offset), 4)


def _minimise(claims: _Claims) -> tuple[Floats, float]:
    """Return the best (1/T, b), and the summed loss there."""
    from scipy.optimize import minimize

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        """Both are divided by the number of events, so that the tolerance suits data of any size."""
        (log_odds, slopes), away = claims.log_odds(*point), point - [1, 0]
        errors = claims.weights * (sigmoid(log_odds) - claims.is_true)
        losses = claims.weights * np.logaddexp(0, np.where(claims.is_true, -log_odds, log_odds))
        gradient = np.array([(errors * slopes).sum(), errors.sum()]) + _PENALTY * away
        return float(losses.sum() + _PENALTY * away @ away / 2) / claims.n_events, gradient / claims.n_events

    # An offset would cancel in a softmax, so there it stays 0.
    bounds = [_INVERSE_TEMPERATURE_BOUNDS, _OFFSET_BOUNDS if claims.behind is None else (0, 0)]
    found = minimize(loss_and_gradient, [1.0, 0.0], jac=True, bounds=bounds, options={"ftol": 1e-8})
    return found.x, found.fun * claims.n_events


def _best_label_claims(held: ScoredEvents) -> _Claims:
    """Return the claims that each event's best label is correct."""
    n_rivals = held.scores.shape[1] - 1
    starts = list(range(min(n_rivals, _MAX_UNPOOLED_LABELS)))
    while (start := math.ceil(starts[-1] * _POOL_GROWTH)) < n_rivals and len(starts) >= _MAX_UNPOOLED_LABELS:
        starts.append(start)
    sizes, leads, behind = np.diff([*starts, n_rivals]).astype(np.float64), [], []
    for rows in row_slices(*held.scores.shape):
        ranked = np.sort(held.scores[rows], axis=1)[:, ::-1]
        leads.append(ranked[:, 0] - ranked[:, 1])
        behind.append(ranked[:, 1:2] - np.add.reduceat(ranked[:, 1:], starts, axis=1) / sizes)
    is_true = held.scores.argmax(axis=1) == held.targets
    return _Claims(np.concatenate(leads), is_true, held.weights, len(is_true), np.concatenate(behind), sizes)


def _label_claims(held: ScoredEvents, factors: Floats) -> _Claims:
    """Return the claims that each label applies, once each event's scores are multiplied by its factor."""
    parts: list[tuple[NDArray[Any], ...]] = []
    n_labels = held.scores.shape[1]
    for rows in row_slices(*held.scores.shape):
        scores, is_true = (held.scores[rows] * factors[rows, None]).ravel(), held.targets[rows].ravel()
        weights = np.repeat(held.weights[rows], n_labels)
        if n_labels > _MAX_UNPOOLED_LABELS:
            # True and false claims with the same score go into separate pools, odd and even.
            pools = 2 * ((scores.clip(-100, 100) + 100) / _POOL_WIDTH).astype(np.int64) + is_true
            sums, totals = np.bincount(pools, weights * scores), np.bincount(pools, weights)
            used = np.flatnonzero(totals)
            parts.append((sums[used] / totals[used], used % 2 == 1, totals[used]))
        else:
            parts.append((scores, is_true, weights))
    scores, is_true, weights = map(np.concatenate, zip(*parts, strict=True))
    return _Claims(scores, is_true, weights, len(held.weights))


def choose_thresholds(held: ScoredEvents) -> tuple[float, ...]:
    """Return a multi-label model's threshold for each label.

    Each starts from the one shared threshold with the best micro F1, and moves toward the label's own best.
    The more held-out examples the label has, the further it moves.
    """
    # Most scores are far below the lowest threshold, so their probabilities are never computed.
    events, labels = np.nonzero(held.scores >= np.log(_THRESHOLDS[0] / 2))
    n_reached = np.searchsorted(_THRESHOLDS, sigmoid(held.scores[events, labels]), "right")

    def count_by_threshold(weights: Floats) -> Floats:
        """Return the summed weights of the scores that reach each threshold, as thresholds × L."""
        counts = np.zeros((len(_THRESHOLDS) + 1, held.scores.shape[1]))
        np.add.at(counts, (n_reached, labels), weights)
        return counts[::-1].cumsum(axis=0)[-2::-1]

    n_gold = np.einsum("n,ny->y", held.weights, held.targets)
    n_predicted = count_by_threshold(held.weights[events])
    n_correct = count_by_threshold(held.weights[events] * held.targets[events, labels])
    micro_f1 = 2 * n_correct.sum(axis=1) / np.maximum(n_predicted.sum(axis=1) + n_gold.sum(), 1e-12)
    shared = _best_threshold(micro_f1)
    # Micro F1 rises with whatever raises 2 · correct − F1 · predicted, so each label can be chosen by itself.
    gains = 2 * n_correct - micro_f1.max() * n_predicted
    own = np.array([_best_threshold(gain, shared) for gain in gains.T])
    own_weights = n_gold / (n_gold + _EXAMPLES_FOR_HALF_WEIGHT)
    return tuple(np.round(shared + own_weights * (own - shared), 4).tolist())


def _best_threshold(gains: Floats, preferred: float = 0.5) -> float:
    """Return the threshold with the highest gain. A tie goes to the one nearest `preferred`."""
    tied = _THRESHOLDS[gains >= gains.max() - 1e-12]
    return float(tied[np.abs(tied - preferred).argmin()])
