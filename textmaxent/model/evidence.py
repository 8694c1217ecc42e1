"""What a model finds in each event: its summed weights, and the counts by which `Decision` corrects them.

    sums[n, y] = Σ_p x_np · w_py      mass[n] = Σ_p x_np · σ_p²      over the known predicates p of event n

x_np is the presence of a predicate. It is 1, except in a text far longer than the training texts. Such a text
is scored as its average excerpt, and x_np is the probability that a random excerpt contains the predicate:

    x_np = 1 − (1 − q)^c_np

The predicate fired c_np times in the text. q is the excerpt's share of the text, and is chosen so that
Σ_p x_np equals `Decision.most_predicates`. The reason is that a predicate counts once however often it fires.
As a text grows, the common words of its label stop adding evidence. Rare words that point to other labels by
chance go on adding it, and in the end they would decide.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats
from textmaxent.base.jit import kernel
from textmaxent.features.extraction import FeatureKeys
from textmaxent.features.rules import Plan
from textmaxent.model.weights import SparseWeights

_FILTER_BITS = 256
_MAX_NEWTON_STEPS = 50


class Evidence(NamedTuple):
    """The evidence in N events. `sums` is N × L, and the others are N.

    The masses and counts include the bias, which every event has. They are 0 without length scaling.
    """

    sums: Floats
    masses: Floats
    """The summed prior variances of the known predicates. This is the measure of an event's length."""
    net_masses: Floats
    """The masses without the bias."""
    fired: Floats
    """The number of predicates that fired."""
    known: Floats
    """How many of those the model knows."""
    familiar: Floats
    """How many of those occurred in training with the label that has the highest sum."""

    @staticmethod
    def join(parts: Sequence["Evidence"], kept: NDArray[np.bool_]) -> "Evidence":
        """Concatenate the evidence of several batches, and return that of the `kept` events."""
        columns = zip(*parts, strict=True)
        return Evidence(*(np.concatenate(column)[kept] for column in columns))

    def coverage(self) -> Floats:
        """Return the share of each event's predicates that are known, without the bias; 1 if none fired."""
        return 1 - (self.fired - self.known) / np.maximum(self.fired - 1, 1)


class SeenPairs(NamedTuple):
    """The labels that each predicate occurred with in training, arranged for quick look-up."""

    filters: NDArray[np.uint8]
    """For each predicate, up to 256 bits. Bit y mod 256 is set for each of its labels y."""
    indptr: NDArray[np.int64]
    labels: NDArray[np.uint16]
    """With `indptr`, each predicate's sorted labels. They are searched only where two labels share a bit."""

    @staticmethod
    def of(counts: SparseWeights, n_labels: int) -> "SeenPairs":
        filters = np.zeros((len(counts.indptr) - 1, (min(n_labels, _FILTER_BITS) + 7) // 8), np.uint8)
        _set_filter_bits(counts.indptr, counts.labels, filters)
        return SeenPairs(filters, counts.indptr, counts.labels)


@kernel()
def _set_filter_bits(
    indptr: NDArray[np.int64], labels: NDArray[np.uint16], filters: NDArray[np.uint8]
) -> None:
    for predicate in range(len(filters)):
        for at in range(indptr[predicate], indptr[predicate + 1]):
            bit = labels[at] % _FILTER_BITS
            filters[predicate, bit >> 3] |= 1 << (bit & 7)


@kernel()
def best_label(scores: Floats, event: int) -> int:
    """Return `scores[event].argmax()`. A kernel that called `argmax` would import SciPy when it is loaded."""
    best, highest = 0, scores[event, 0]
    for label in range(scores.shape[1]):
        if scores[event, label] > highest:
            best, highest = label, scores[event, label]
    return best


@kernel()
def count_predicates(
    events: NDArray[np.int64],
    predicates: NDArray[np.int32],
    presences: NDArray[np.float32],
    variances: NDArray[np.float32],
    filters: NDArray[np.uint8],
    seen_indptr: NDArray[np.int64],
    seen_labels: NDArray[np.uint16],
    sums: Floats,
    totals: Floats,
) -> None:
    """Write each event's mass and its fired, known and familiar counts into `totals`, which is 4 × N.

    The first three arguments are as in `add_rows`. The three after `variances` are a `SeenPairs`.
    """
    for event in range(len(sums)):
        best = best_label(sums, event)
        bit = best % _FILTER_BITS
        is_bit_shared = bit + _FILTER_BITS < sums.shape[1]
        mass = fired = known = familiar = 0.0
        for position in range(events[event], events[event + 1]):
            predicate = predicates[position]
            presence = np.float64(presences[position] if len(presences) else 1)
            fired += presence
            if predicate >= 0:
                mass += presence * variances[predicate]
                known += presence
                if len(filters):
                    is_seen = filters[predicate, bit >> 3] >> (bit & 7) & 1 == 1
                    if is_bit_shared and is_seen:
                        low, high = seen_indptr[predicate], seen_indptr[predicate + 1] - 1
                        while low < high:
                            middle = (low + high) >> 1
                            low, high = (middle + 1, high) if seen_labels[middle] < best else (low, middle)
                        is_seen = seen_labels[low] == best
                    familiar += presence * is_seen
        totals[0, event], totals[1, event], totals[2, event], totals[3, event] = mass, fired, known, familiar


def excerpt_presences(
    plan: Plan, extracted: FeatureKeys, predicates: NDArray[np.int32], max_predicates: float
) -> NDArray[np.float32]:
    """Return x for each extracted key, or an empty array if no event has over `max_predicates` keys.

    Unknown keys, for which `predicates` is −1, take no room in an excerpt. Only an event's longest text
    column is cut down, so a title stays whole beside a long body.
    """
    long_events = np.flatnonzero(extracted.indptr[1:] - extracted.indptr[:-1] > max_predicates)
    if not len(long_events):
        return np.empty(0, np.float32)
    # The text column that each rule reads, or −1 if the rule fires only once an event.
    rule_columns = np.array([rule.source if rule.slides else -1 for rule in plan.rules])
    presences = np.ones(len(extracted.keys), np.float32)
    for event in long_events.tolist():
        keys = slice(extracted.indptr[event], extracted.indptr[event + 1])
        columns = rule_columns[plan.rule_numbers(extracted.keys[keys])]
        known, counts = predicates[keys] >= 0, extracted.counts[keys]
        column_sizes = np.bincount(columns[known & (columns >= 0)], minlength=1)
        is_cut = columns == column_sizes.argmax()
        # The excerpt gets the room that the other columns leave, but at least half.
        excerpt_size = max(max_predicates - (known.sum() - column_sizes.max()), max_predicates / 2)
        if column_sizes.max() > excerpt_size:
            rate = _sampling_rate(counts[is_cut & known], excerpt_size)
            presences[keys][is_cut] = -np.expm1(-rate * counts[is_cut])
    return presences


def _sampling_rate(counts: NDArray[np.int32], excerpt_size: float) -> float:
    """Return −ln(1 − q) for the q at which Σ x equals `excerpt_size`.

    Σ x is concave in that rate, so Newton's method from 0 never overshoots.
    """
    distinct_counts, n_predicates = np.unique(counts, return_counts=True)
    rate = 0.0
    for _ in range(_MAX_NEWTON_STEPS):
        n_absent = n_predicates * np.exp(-rate * distinct_counts)
        shortfall = excerpt_size - (len(counts) - n_absent.sum())
        if shortfall < 0.01:
            break
        rate += shortfall / (n_absent @ distinct_counts)
    return rate
