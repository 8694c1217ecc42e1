"""How an event's summed weights become its scores.

    score_y = λ · (Σ_p w_py · s · φ · f / T + b) + (1 − λ) · r_y

s is the length scale, T the temperature and b a multi-label model's offset. The other factors are for texts
unlike the training data, on which a linear model would extrapolate:

    φ  familiarity: the share of the text's predicates that training saw with its best label, relative to the
       usual share, to a power. A text of another subject has known words, but no one label has seen them all.
    f  flattening: max(lead / typical lead, ⅕)^−γ. Evidence that is counted many times over, as overlapping
       words are, drives scores too far apart. With γ below 1, a larger lead is still a larger probability.
    λ  trust: 1 unless the text has far less evidence than training texts, or has little and is mostly
       unknown. The scores then fade to r, those of the labels' frequencies.

Sums and scores are N × L. φ and f are the same for all of an event's labels, so they change no answer.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.jit import kernel
from textmaxent.base.keys import Floats
from textmaxent.model.weights import best_label

_Share = Annotated[float, Field(ge=0, le=1)]
_Size = Annotated[float, Field(ge=0, le=1e30)]

EXTREME_SHARE = 0.01
"""The share of ordinary events that may lie outside a range."""
# An event of unknown words has almost no mass, and its few scores must not be blown up.
_LARGEST_SCALE = 3.0
# New texts have fewer known predicates than training texts, and far fewer when those are few.
_TRUSTED_SHARE_OF_LEAST_MASS = 1 / 8
_SOLID_SHARE_OF_MASS = 1 / 4
_FLATTENING_FLOORS = {"spread": 0.1, "lead": 0.2}


class Evidence(NamedTuple):
    """What a model finds in N events. The counts include the bias."""

    sums: Floats
    masses: Floats
    """The summed variances of the known predicates."""
    net_masses: Floats
    """The same without the bias."""
    fired: Floats
    known: Floats
    familiar: Floats
    """How many predicates training saw with the label that has the highest sum."""

    @staticmethod
    def join(parts: Sequence["Evidence"], kept: NDArray[np.bool_]) -> "Evidence":
        columns = zip(*parts, strict=True)
        return Evidence(*(np.concatenate(column)[kept] for column in columns))

    def coverage(self) -> Floats:
        """The share of the predicates that are known, the bias aside; 1 where none fired."""
        return 1 - (self.fired - self.known) / np.maximum(self.fired - 1, 1)


class Decision(BaseModel):
    """Each default leaves its factor out."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    reference_mass: Annotated[float, Field(ge=1e-30, le=1e30)] | None = None
    """The summed variance of an average training event, if scores are scaled by length."""
    base_scores: tuple[Annotated[float, Field(ge=-100, le=100)], ...] = ()
    """r: the log of each label's frequency or, for multi-label data, its log odds."""
    least_mass: _Size = 0.0
    most_predicates: Annotated[float, Field(ge=1, le=1e30)] | None = None
    """With `least_mass`, the range of ordinary events."""
    least_coverage: _Share = 0.0
    usual_familiarity: tuple[Annotated[float, Field(ge=1e-9, le=1)], ...] = ()
    """For each label, on held-out events that were given it."""
    familiarity_power: Annotated[float, Field(ge=0, le=10)] = 0.0
    temperature: Annotated[float, Field(ge=1e-3, le=1e3)] = 1.0
    flattening: _Share = 0.0
    flattened_by: Literal["spread", "lead"] = "spread"
    """Models of format 1 measure how far apart scores lie by their standard deviation."""
    typical_spread: Annotated[float, Field(ge=1e-30, le=1e30)] = 1.0
    offset: Annotated[float, Field(ge=-100, le=100)] = 0.0
    thresholds: tuple[_Share, ...] = ()
    """The probability from which each label is given. A span's is that of its first tag.

    A multi-label model always has these. Any other has them only for `min_precision`, from format 3 on.
    """
    recall_bias: Annotated[float, Field(ge=-100, le=100)] = 0.0
    min_probability: _Share | None = None
    """What `min_precision` chose: no label or span is given below it. Any `thresholds` are at least this."""

    def threshold(self, asked: float | None) -> float | None:
        """The probability below which no answer is given: the one `asked` for, or else the model's own."""
        if asked is not None and not (isinstance(asked, Real) and 0 <= float(asked) <= 1):
            raise TextmaxentError(f"The minimum probability should be from 0 to 1, not {asked}.")
        return self.min_probability if asked is None else asked

    def label_thresholds(self, n_labels: int, asked: float | None = None) -> Floats:
        """The probability from which each label is given. One that is `asked` for replaces them all."""
        shared = self.threshold(asked)
        if asked is None and self.thresholds:
            return np.array(self.thresholds)
        return np.full(n_labels, shared or 0.0, np.float64)

    def for_fit(self, fitted: "Decision") -> "Decision":
        """What was chosen on held-out data, with what another fit found in its own training events."""
        found = ("reference_mass", "base_scores", "most_predicates")
        changes = {name: getattr(fitted, name) for name in found}
        return self.model_copy(update=changes | {"least_mass": min(self.least_mass, fitted.least_mass)})

    def scores(self, evidence: Evidence) -> Floats:
        factors, trust = self.factors_and_trust(evidence)
        scores = evidence.sums * (factors * trust)[:, None]
        if self.offset or trust.min(initial=1) < 1:
            scores += trust[:, None] * self.offset + (1 - trust[:, None]) * np.array(self.base_scores or 0.0)
        return scores

    def best_labels(self, evidence: Evidence) -> NDArray[np.int64]:
        """Those with the highest `scores`. Few events need f for that, which takes an exp for each label."""
        factors, trust = self.model_copy(update={"flattening": 0.0}).factors_and_trust(evidence)
        best = evidence.sums.argmax(axis=1)
        if (is_faded := (trust < 1) | (factors == 0)).any():
            best[is_faded] = self.scores(Evidence(*(part[is_faded] for part in evidence))).argmax(axis=1)
        return best

    def factors_and_trust(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """s · φ · f / T, and λ."""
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
        if self.flattening:
            spreads = self.spreads(evidence.sums, factors) / self.typical_spread
            factors *= np.maximum(spreads, _FLATTENING_FLOORS[self.flattened_by]) ** -self.flattening
        return factors / self.temperature, trust

    def spreads(self, sums: Floats, factors: Floats) -> Floats:
        """How far apart each event's sums lie, once they are multiplied by its factor."""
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
    for event, mass in enumerate(masses):
        coverage = 1 - (fired[event] - known[event]) / max(fired[event] - 1, 1)
        is_known = _ramp(2 * coverage - least_coverage, least_coverage)
        # Gibberish holds a few known pieces by chance. Solid evidence counts whatever stands beside it.
        is_solid = _ramp(mass, reference_mass * _SOLID_SHARE_OF_MASS) ** 2
        trust[event] = _ramp(mass, least_mass * _TRUSTED_SHARE_OF_LEAST_MASS) * max(is_known, is_solid)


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
    for event, mass in enumerate(masses):
        factors[event] *= _ramp(familiar[event] / fired[event], usual[best_label(sums, event)]) ** power
        # A few common words are all familiar, and length scaling has just enlarged them.
        factors[event] *= _ramp(mass, least_mass) ** 2


@kernel()
def _leads(sums: Floats, factors: Floats) -> Floats:
    """The best label's log odds against the mean of the others."""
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
    """Rises from 0 to 1 as the value rises to `full`."""
    return min(max(value, 0.0) / full, 1.0) if full else 1.0


def length_scales(masses: Floats, reference: float) -> Floats:
    """s = (reference / Σ_{p fires} σ_p²)^½."""
    return np.sqrt(reference / np.maximum(masses, reference / _LARGEST_SCALE**2))
