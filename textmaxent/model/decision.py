"""The equation of a model's whole score, and the fitted values in it. For one event and each label y:

    score_y = λ · (s · φ · f / T · Σ_p x_p w_py + b) + (1 − λ) · r_y
    P(y)    = softmax(score)_y,  or sigmoid(score_y) in a multi-label model

The sum is over the event's known predicates p. T is the temperature, b a multi-label model's offset, and r_y
the score that gives label y its frequency in training. With x, s, φ, f and λ all 1 this is the textbook
maximum-entropy model, as it is in a tagger. In a classifier they are five corrections:

    s  length       (reference mass / mass)^½, at most 3. An event's mass is Σ_p x_p σ_p², the summed prior
                    variance of its predicates. This does what normalising a TF-IDF vector does.
    x  excerpts     Below 1 only in a text far longer than the training texts. See `evidence.py`.
    φ  familiarity  ramp(familiar share, its usual value)^power · ramp(mass, least mass)². A predicate is
                    familiar if it occurred in training with the event's best label. A text on another subject
                    has known words, but no one label has seen them all.
    f  flattening   max(lead / typical lead, ⅕)^−γ, where the lead is how far the best label is ahead.
                    Overlapping predicates count the same evidence many times, which makes large leads too
                    large. γ is below 1, so a larger lead still gives a larger probability.
    λ  trust        ramp(mass, least mass / 8) · max(known, solid). `known` falls to 0 if few of the text's
                    predicates are known, and `solid` is ramp(mass, reference mass / 4)². A text with next to
                    no evidence therefore gets the labels' frequencies.

ramp(a, full) = min(a / full, 1). In φ and λ the mass leaves out the bias. s, φ and f are the same for all of
an event's labels, so they do not change which is best. `benchmarks/corrections.py` measures each correction.
"""

from numbers import Real
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from textmaxent.base.arrays import Floats
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.jit import kernel
from textmaxent.model.evidence import Evidence, best_label

_Share = Annotated[float, Field(ge=0, le=1)]
_Size = Annotated[float, Field(ge=0, le=1e30)]

EXTREME_SHARE = 0.01
"""The share of ordinary events that may lie outside the range which a `Decision` treats as usual."""
# An event of unknown words has almost no mass, and its scores must not be enlarged without limit.
_MAX_LENGTH_SCALE = 3.0
# Trust is full from this share of the least mass. New texts have fewer known predicates than training texts,
# and far fewer if the training data was small.
_TRUSTED_SHARE_OF_LEAST_MASS = 1 / 8
# From this share of the reference mass, evidence is trusted however many unknown words stand beside it.
_SOLID_SHARE_OF_MASS = 1 / 4
_FLATTENING_FLOORS = {"spread": 0.1, "lead": 0.2}


class Decision(BaseModel):
    """All that turns summed weights into scores and predictions: the equation's values, and the thresholds.

    Each default leaves its part of the equation out. The fields' names are part of the file format.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    reference_mass: Annotated[float, Field(ge=1e-30, le=1e30)] | None = None
    """The mass of an average training event. None turns off length scaling, and with it x, φ and λ."""
    base_scores: tuple[Annotated[float, Field(ge=-100, le=100)], ...] = ()
    """r: the log of each label's frequency or, in a multi-label model, its log odds. Empty turns off λ."""
    least_mass: _Size = 0.0
    """Nearly all ordinary events have at least this mass, without the bias."""
    most_predicates: Annotated[float, Field(ge=1, le=1e30)] | None = None
    """An event with more known predicates than this is scored as its average excerpt."""
    least_coverage: _Share = 0.0
    """In λ, `known` is 1 if this share of an event's predicates is known, and falls to 0 at half of it."""
    usual_familiarity: tuple[Annotated[float, Field(ge=1e-9, le=1)], ...] = ()
    """For each best label, the familiar share from which an event is fully familiar. Empty turns off φ."""
    familiarity_power: Annotated[float, Field(ge=0, le=10)] = 0.0
    temperature: Annotated[float, Field(ge=1e-3, le=1e3)] = 1.0
    flattening: _Share = 0.0
    """γ."""
    flattened_by: Literal["spread", "lead"] = "lead"
    """With "spread", which only older models have, f uses the scores' standard deviation, floored at 0.1."""
    typical_spread: Annotated[float, Field(ge=1e-30, le=1e30)] = 1.0
    """The median lead, or spread, of the held-out events."""
    offset: Annotated[float, Field(ge=-100, le=100)] = 0.0
    thresholds: tuple[_Share, ...] = ()
    """For each label, the lowest probability at which it is predicted. A span uses that of its first tag.

    A multi-label model always has these. Any other model has them only if it was trained for `min_precision`.
    """
    recall_bias: Annotated[float, Field(ge=-100, le=100)] = 0.0
    """How much a span tagger's search lowers the log probability of the tag O."""
    min_probability: _Share | None = None
    """The threshold for all labels that `min_precision` chose. Any `thresholds` are at least this."""
    cutoffs: dict[str, Annotated[float, Field(gt=0, lt=1)]] = {}
    """Labels that a classifier gives more or less readily than their probabilities say. See `best_of`."""

    def threshold(self, asked: float | None) -> float | None:
        """Return the threshold for all labels: the one that the user `asked` for, or else the model's own."""
        if asked is not None and not (isinstance(asked, Real) and 0 <= float(asked) <= 1):
            raise TextmaxentError(f"The minimum probability should be from 0 to 1, not {asked}.")
        return self.min_probability if asked is None else asked

    def label_thresholds(self, n_labels: int, asked: float | None = None) -> Floats:
        """Return each label's threshold. One that the user `asked` for replaces them all."""
        shared = self.threshold(asked)
        if asked is None and self.thresholds:
            return np.array(self.thresholds)
        return np.full(n_labels, shared or 0.0, np.float64)

    def for_fit(self, fitted: "Decision") -> "Decision":
        """Carry this decision, which was calibrated on held-out data, over to a later fit on all the data.

        The values that describe the training events are taken from that fit's decision, `fitted`.
        """
        found = ("reference_mass", "base_scores", "most_predicates")
        changes = {name: getattr(fitted, name) for name in found}
        return self.model_copy(update=changes | {"least_mass": min(self.least_mass, fitted.least_mass)})

    def scores(self, evidence: Evidence) -> Floats:
        """Return the scores, N × L, by the equation at the top of this file."""
        factors, trust = self.factors_and_trust(evidence)
        scores = evidence.sums * (factors * trust)[:, None]
        if self.offset or trust.min(initial=1) < 1:
            scores += trust[:, None] * self.offset + (1 - trust[:, None]) * np.array(self.base_scores or 0.0)
        return scores

    def best_labels(self, evidence: Evidence) -> NDArray[np.int64]:
        """Return `scores(evidence).argmax(axis=1)`, but faster.

        The best label is that of the sums unless λ is below 1 or φ is 0. So f, which takes an exp for each
        label and a tenth of the time of scoring, is computed only for those few events.
        """
        factors, trust = self.factors_and_trust(evidence, flattens=False)
        best = evidence.sums.argmax(axis=1)
        if len(rows := np.flatnonzero(factors * (trust == 1) == 0)):
            best[rows] = self.scores(Evidence(*(part[rows] for part in evidence))).argmax(axis=1)
        return best

    def factors_and_trust(self, evidence: Evidence, *, flattens: bool = True) -> tuple[Floats, Floats]:
        """Return s · φ · f / T and λ, each with one number an event."""
        factors, trust = np.ones((2, len(evidence.sums)))
        if self.reference_mass is not None:
            factors = length_scales(evidence.masses, self.reference_mass)
            if self.base_scores:
                ranges = (self.reference_mass, float(self.least_mass), float(self.least_coverage))
                _set_trust(trust, evidence.net_masses, evidence.fired, evidence.known, *ranges)
        if self.usual_familiarity:
            usual, least_mass = np.array(self.usual_familiarity), float(self.least_mass)
            found = (evidence.sums, evidence.net_masses, evidence.fired, evidence.familiar)
            _apply_familiarity(factors, *found, usual, float(self.familiarity_power), least_mass)
        if self.flattening and flattens:
            spreads = self.spreads(evidence.sums, factors) / self.typical_spread
            factors *= np.maximum(spreads, _FLATTENING_FLOORS[self.flattened_by]) ** -self.flattening
        return factors / self.temperature, trust

    def spreads(self, sums: Floats, factors: Floats) -> Floats:
        """Return each event's lead or spread, after its sums are multiplied by its factor."""
        return sums.std(axis=1) * factors if self.flattened_by == "spread" else _leads(sums, factors)


@kernel()
def _set_trust(
    trust: Floats,
    masses: Floats,
    fired: Floats,
    known: Floats,
    reference_mass: float,
    least_mass: float,
    least_coverage: float,
) -> None:
    """Write λ for each event."""
    for event, mass in enumerate(masses):
        coverage = 1 - (fired[event] - known[event]) / max(fired[event] - 1, 1)
        known_ramp = _ramp(2 * coverage - least_coverage, least_coverage)
        # Gibberish has a few known pieces of words by chance, which are not solid evidence.
        solid_ramp = _ramp(mass, reference_mass * _SOLID_SHARE_OF_MASS) ** 2
        trust[event] = _ramp(mass, least_mass * _TRUSTED_SHARE_OF_LEAST_MASS) * max(known_ramp, solid_ramp)


@kernel()
def _apply_familiarity(
    factors: Floats,
    sums: Floats,
    masses: Floats,
    fired: Floats,
    familiar: Floats,
    usual: Floats,
    power: float,
    least_mass: float,
) -> None:
    """Multiply each event's factor by φ."""
    for event, mass in enumerate(masses):
        factors[event] *= _ramp(familiar[event] / fired[event], usual[best_label(sums, event)]) ** power
        # A text of a few common words is wholly familiar, and length scaling has just enlarged its scores.
        factors[event] *= _ramp(mass, least_mass) ** 2


@kernel()
def _leads(sums: Floats, factors: Floats) -> Floats:
    """Return each event's lead: ln(the best label's probability / the mean probability of the others)."""
    leads = np.empty(len(sums))
    for event in range(len(sums)):
        row, factor = sums[event], factors[event]
        best, second, others = best_label(sums, event), -np.inf, 0.0
        for label in range(len(row)):
            second = second if label == best else max(second, row[label])
        for label in range(len(row)):
            others += 0.0 if label == best else np.exp((row[label] - second) * factor)
        leads[event] = (row[best] - second) * factor - np.log(others / (len(row) - 1))
    return leads


@kernel()
def _ramp(value: float, full: float) -> float:
    """Rise from 0 to 1 as `value` rises from 0 to `full`. The result is 1 if `full` is 0."""
    return min(max(value, 0.0) / full, 1.0) if full else 1.0


def length_scales(masses: Floats, reference: float) -> Floats:
    """Return s for each event. Training scales its events in the same way."""
    return np.sqrt(reference / np.maximum(masses, reference / _MAX_LENGTH_SCALE**2))
