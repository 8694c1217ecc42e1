"""Estimates what a candidate would add to the held-out log likelihood, without training it.

Each of its predicates p takes one Newton step from the out-of-fold probabilities P:

    δ_py = clip( Σ_n c_n (t_ny − P_ny) / (Σ_n c_n P_ny (1 − P_ny) + 1) )       over the events that have p
    d_ny = α Σ_{p fires in n} δ_py
    gain = Σ_n c_n (Σ_y t_ny d_ny − ln Σ_y P_ny exp d_ny)

t is 1 for a gold label, and c is an event's weight. The sums for δ leave out the example that is being
scored, with its copies, and all confirming examples. α is the best step length, to second order. For
multi-label data each label is a yes-or-no event of its own.

P, t and d are N × L, for N events and L labels. Only the cells where P or t is not negligible are stored, so
the cost does not grow with L.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmaxent.base.arrays import Floats, row_slices, running_total
from textmaxent.base.jit import kernel
from textmaxent.base.keys import RULE_BITS, Keys

MAX_STEP = 2.0
MAX_STEP_LENGTH = 0.7
_NEGLIGIBLE = 0.003
_TINY = 1e-12


class Gain(NamedTuple):
    """A fall in log loss, in nats, summed over the searched events and over the confirming ones."""

    searched: float
    confirming: float


class Residuals(NamedTuple):
    """The events that a fit does not yet predict almost perfectly. The searched ones come first."""

    events: NDArray[np.int64]
    """Their numbers among all events."""
    groups: NDArray[np.int64]
    """The events of an example and of its copies share a number, and are next to each other."""
    weights: Floats
    bounds: NDArray[np.int64]
    """Where each event's cells start. The next three arrays have an item for each cell."""
    labels: NDArray[np.int64]
    truths: Floats
    probabilities: Floats
    n_searched: int
    n_labels: int
    multi_label: bool

    @staticmethod
    def of(
        probabilities: Floats,
        targets: NDArray[Any],
        weights: Floats,
        groups: NDArray[np.int64],
        n_searched: int,
    ) -> "Residuals":
        n_labels, multi_label = probabilities.shape[1], targets.ndim == 2
        truths = targets if multi_label else targets[:, None] == np.arange(n_labels)
        kept = (truths | (probabilities > _NEGLIGIBLE)) & (weights > 0)[:, None]
        for rows in row_slices(*kept.shape):
            errors = np.abs(truths[rows] - probabilities[rows])
            kept[rows] &= (errors > _NEGLIGIBLE).any(axis=1, keepdims=True)
        sizes = kept.sum(axis=1)
        events = np.flatnonzero(sizes)
        return Residuals(
            events,
            groups[events],
            weights[events],
            running_total(sizes[events]),
            np.ascontiguousarray(np.nonzero(kept)[1]),
            truths[kept].astype(np.float64),
            probabilities[kept],
            int(np.searchsorted(events, n_searched)),
            n_labels,
            multi_label,
        )

    def approximate(self, negligible: float) -> "Residuals":
        """Drop the confirming events, and all probabilities and errors that are `negligible`.

        Gains are then quicker to estimate, but too high, since some of the harm goes unseen.
        """
        owners = self._event_of_cell()
        is_doubtful = np.zeros(len(self.events), np.bool_)
        is_doubtful[owners[np.abs(self.truths - self.probabilities) > negligible]] = True
        is_doubtful[self.n_searched :] = False
        kept = is_doubtful[owners] & (np.maximum(self.truths, self.probabilities) > negligible)
        return Residuals(
            self.events[is_doubtful],
            self.groups[is_doubtful],
            self.weights[is_doubtful],
            running_total(np.bincount(owners[kept], minlength=len(self.events))[is_doubtful]),
            self.labels[kept],
            self.truths[kept],
            self.probabilities[kept],
            int(is_doubtful.sum()),
            self.n_labels,
            self.multi_label,
        )

    def step(self, indptr: NDArray[np.int64], keys: Keys) -> tuple[Gain, "Residuals"]:
        """Return the gain of a candidate that fires these keys in each event, and the residuals after it."""
        steps = _steps(self, indptr, keys)
        searched, confirming, probabilities = _apply_steps(self, steps * _best_length(self, steps))
        return Gain(searched, confirming), self._replace(probabilities=probabilities)

    def gains_over(self, earlier: "Residuals", n_events: int) -> Floats:
        """Return each event's gain from the steps that were taken since `earlier`."""
        new, old = (
            np.where(self.truths, one.probabilities, 1 - one.probabilities) for one in (self, earlier)
        )
        counted = (self.truths > 0) | self.multi_label
        gains = counted * (np.log(np.maximum(new, _TINY)) - np.log(np.maximum(old, _TINY)))
        owners = self._event_of_cell()
        return np.asarray(
            np.bincount(self.events[owners], self.weights[owners] * gains, n_events), np.float64
        )

    def _event_of_cell(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self.events)), np.diff(self.bounds))


@kernel()
def _link_firings(
    events: NDArray[np.int64], indptr: NDArray[np.int64], keys: Keys
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int32]]:
    """Link the firings of each key into a list, using a hash table.

    Return each key's first firing, and each firing's event and next firing (−1 at the end of its list).
    """
    total = 0
    for event in events:
        total += indptr[event + 1] - indptr[event]
    size = 4
    while size < 2 * total:
        size *= 2
    table, firsts, n_keys = np.full(size, -1, np.int32), np.empty(total, np.int32), 0
    distinct = np.empty(total, np.uint64)
    owners, successors = np.empty(total, np.int32), np.empty(total, np.int32)
    for at in range(len(events) - 1, -1, -1):
        for position in range(indptr[events[at]], indptr[events[at] + 1]):
            key = keys[position]
            slot = np.int64(key >> np.uint64(RULE_BITS)) & (size - 1)
            while table[slot] >= 0 and distinct[table[slot]] != key:
                slot = (slot + 1) & (size - 1)
            if table[slot] < 0:
                table[slot], distinct[n_keys], firsts[n_keys] = n_keys, key, -1
                n_keys += 1
            total -= 1
            owners[total], successors[total] = at, firsts[table[slot]]
            firsts[table[slot]] = total
    return firsts[:n_keys], owners, successors


@kernel()
def _steps(residuals: Residuals, indptr: NDArray[np.int64], keys: Keys) -> Floats:
    """Return d for each cell, with α = 1."""
    events, groups, weights, bounds, labels, truths, probabilities, n_searched, n_labels, _ = residuals
    firsts, owners, successors = _link_firings(events, indptr, keys)
    steps, fired_in = np.zeros(len(labels)), np.empty(len(owners), np.int32)
    # The slope and the curvature of each label: over all of a predicate's events, and over one group's.
    whole, own = np.zeros((n_labels, 2)), np.zeros((n_labels, 2))

    def add(sums: Floats, start: int, end: int) -> None:
        for at in range(start, end):
            event = fired_in[at]
            for cell in range(bounds[event], bounds[event + 1] if event < n_searched else 0):
                probability = probabilities[cell]
                sums[labels[cell], 0] += weights[event] * (truths[cell] - probability)
                sums[labels[cell], 1] += weights[event] * probability * (1 - probability)

    def clear(sums: Floats, start: int, end: int) -> None:
        for at in range(start, end):
            for cell in range(bounds[fired_in[at]], bounds[fired_in[at] + 1]):
                sums[labels[cell], 0] = sums[labels[cell], 1] = 0.0

    for firing in firsts:
        count = 0
        while firing >= 0:
            fired_in[count], firing = owners[firing], successors[firing]
            count += 1
        if count == 1:
            continue
        add(whole, 0, count)
        start = 0
        while start < count:
            end = start + 1
            while end < count and groups[fired_in[end]] == groups[fired_in[start]]:
                end += 1
            add(own, start, end)
            for at in range(start, end):
                for cell in range(bounds[fired_in[at]], bounds[fired_in[at] + 1]):
                    label = labels[cell]
                    step = (whole[label, 0] - own[label, 0]) / (whole[label, 1] - own[label, 1] + 1)
                    steps[cell] += min(max(step, -MAX_STEP), MAX_STEP)
            clear(own, start, end)
            start = end
        clear(whole, 0, count)
    return steps


@kernel()
def _best_length(residuals: Residuals, steps: Floats) -> float:
    """Return α. Full steps would overshoot, since every predicate of an event corrects the same error."""
    _, _, weights, bounds, _, truths, probabilities, n_searched, _, multi_label = residuals
    slope = curvature = 0.0
    for event in range(n_searched):
        mean = 0.0
        for cell in range(bounds[event], bounds[event + 1]):
            probability, step = probabilities[cell], steps[cell]
            slope += weights[event] * (truths[cell] - probability) * step
            curvature += weights[event] * probability * (1 - probability * multi_label) * step**2
            mean += probability * step
        curvature -= 0.0 if multi_label else weights[event] * mean**2
    return min(max(slope, 0.0) / max(curvature, 1e-12), MAX_STEP_LENGTH)


@kernel()
def _apply_steps(residuals: Residuals, steps: Floats) -> tuple[float, float, Floats]:
    """Return the gain on the searched events, that on the confirming events, and the new probabilities."""
    _, _, weights, bounds, _, truths, probabilities, n_searched, _, multi_label = residuals
    gains, moved = np.zeros(2), probabilities.copy()
    for event in range(len(weights)):
        gain, total = 0.0, 1.0
        for cell in range(bounds[event], bounds[event + 1]):
            if steps[cell] != 0:
                moved[cell] *= math.exp(min(max(steps[cell], -30.0), 30.0))
                gain += truths[cell] * steps[cell]
                growth = moved[cell] - probabilities[cell]
                if multi_label:
                    moved[cell] /= 1 + growth
                    gain -= math.log1p(growth)
                else:
                    total += growth
        if total != 1:
            total = max(total, 1e-12)
            gain -= math.log(total)
            for cell in range(bounds[event], bounds[event + 1]):
                moved[cell] /= total
        gains[int(event >= n_searched)] += weights[event] * gain
    return gains[0], gains[1], moved
