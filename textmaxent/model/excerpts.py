"""Scoring a text that is far longer than training texts as its average excerpt.

    x_p = 1 − (1 − q)^c_p        the chance that an excerpt holds a predicate that fired c_p times in the text

q is the excerpt's share of the text, at which Σ_p x_p is the most predicates that are read whole.

A feature counts once however often it fires. So in ever longer texts the common words of the right label stop
adding evidence, while rare words that point elsewhere by chance go on, and in the end decide.
"""

import numpy as np
from numpy.typing import NDArray

from textmaxent.features.extraction import FeatureKeys
from textmaxent.features.rules import Plan

_MOST_STEPS = 50


def excerpt_chances(
    plan: Plan, extracted: FeatureKeys, is_known: NDArray[np.bool_], events: NDArray[np.intp], most: float
) -> NDArray[np.float32]:
    """x for each key: 1 but in the longest text column of these events, so that a title stays whole."""
    sources = np.array([rule.source if rule.slides else -1 for rule in plan.rules])
    chances = np.ones(len(extracted.keys), np.float32)
    for event in events.tolist():
        own = slice(extracted.indptr[event], extracted.indptr[event + 1])
        source, known, counts = (
            sources[plan.rule_numbers(extracted.keys[own])],
            is_known[own],
            extracted.counts[own],
        )
        sizes = np.bincount(source[known & (source >= 0)], minlength=1)
        is_cut = source == sizes.argmax()
        room = max(most - (known.sum() - sizes.max()), most / 2)
        if sizes.max() > room:
            chances[own][is_cut] = -np.expm1(-_rate(counts[is_cut & known], room) * counts[is_cut])
    return chances


def _rate(counts: NDArray[np.int32], room: float) -> float:
    """−ln(1 − q). The sum is concave in it, so Newton's method from 0 never overshoots."""
    distinct, repeats = np.unique(counts, return_counts=True)
    rate = 0.0
    for _ in range(_MOST_STEPS):
        absent = repeats * np.exp(-rate * distinct)
        shortfall = room - (len(counts) - absent.sum())
        if shortfall < 0.01:
            break
        rate += shortfall / (absent @ distinct)
    return rate
