"""Fitting the temperature, the flattening and multi-label thresholds, on scores whose truth is known."""

import numpy as np
import pytest

from textmaxent.model.classifying import sigmoid
from textmaxent.model.decision import Decision
from textmaxent.model.evidence import Evidence
from textmaxent.training.calibration import ScoredEvents, choose_thresholds, fit_decision, fit_temperature


def test_calibration_recovers_a_known_distortion():
    random = np.random.default_rng(0)
    scores = random.normal(0, 2, (20_000, 4))
    labels = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    assert fit_temperature(ScoredEvents(scores * 3, labels, np.ones(20_000))) == pytest.approx(
        (3, 0), abs=0.08
    )
    answers = random.random(scores.shape) < sigmoid(scores)
    assert fit_temperature(ScoredEvents((scores + 1) / 2, answers, np.ones(20_000))) == pytest.approx(
        (0.5, -1), abs=0.04
    )


def test_the_temperature_minimises_the_loss_of_the_best_labels_claim():
    random = np.random.default_rng(1)
    scores, weights = random.normal(0, 3, (4000, 5)), random.uniform(0.5, 1.5, 4000)
    labels = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    labels[:400] = scores[:400].argmin(axis=1)

    def loss(temperature):
        unnormalised = np.exp(scores / temperature)
        best = unnormalised.max(axis=1) / unnormalised.sum(axis=1)
        return -weights @ np.log(np.where(scores.argmax(axis=1) == labels, best, 1 - best))

    expected = min(np.arange(1, 4, 0.005), key=loss)
    assert fit_temperature(ScoredEvents(scores, labels, weights)) == pytest.approx((expected, 0), abs=0.01)


def test_flattening_is_found_where_evidence_is_overcounted_and_only_there():
    random = np.random.default_rng(0)
    scores = random.normal(0, 2, (5000, 6))
    labels = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)

    def flattening(sums):
        ones = np.ones(len(sums))
        evidence, held = Evidence(sums, *[ones] * 5), ScoredEvents(sums, labels, ones)
        return fit_decision(Decision(), evidence, held, flattens=True, has_seen_pairs=False).flattening

    assert flattening(scores) == 0
    assert flattening(scores * Decision().spreads(scores, np.ones(5000))[:, None]) == 0.5


def test_thresholds_beat_one_half_on_fresh_data():
    random = np.random.default_rng(0)
    scores = random.normal(-3, 1.5, (8000, 5))
    answers = random.random(scores.shape) < sigmoid(scores)

    def fresh_f1(thresholds):
        given = sigmoid(scores[4000:]) >= thresholds
        return 2 * (given & answers[4000:]).sum() / (given.sum() + answers[4000:].sum())

    assert (
        fresh_f1(choose_thresholds(ScoredEvents(scores[:4000], answers[:4000], np.ones(4000))))
        > fresh_f1(0.5) + 0.1
    )
