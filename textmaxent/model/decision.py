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
from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from textmaxent.base.keys import Floats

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
    """Multi-label: the probability from which each label is given."""
    recall_bias: Annotated[float, Field(ge=-100, le=100)] = 0.0

    def for_fit(self, fitted: "Decision") -> "Decision":
        """What was chosen on held-out data, with what another fit found in its own training events."""
        found = ("reference_mass", "base_scores", "most_predicates")
        changes = {name: getattr(fitted, name) for name in found}
        return self.model_copy(update=changes | {"least_mass": min(self.least_mass, fitted.least_mass)})

    def scores(self, evidence: Evidence) -> Floats:
        factors, trust = self.factors(evidence), self.trust(evidence)
        scores = evidence.sums * (factors * trust)[:, None]
        return scores + self.intercepts(trust) if self.offset or trust.min(initial=1) < 1 else scores

    def factors(self, evidence: Evidence) -> Floats:
        """s · φ · f / T."""
        if self.reference_mass is None:
            factors = np.ones(len(evidence.sums))
        else:
            factors = length_scales(evidence.masses, self.reference_mass)
        if self.usual_familiarity:
            usual = np.take(self.usual_familiarity, evidence.sums.argmax(axis=1))
            factors *= np.minimum(evidence.familiar / evidence.fired / usual, 1) ** self.familiarity_power
            # A few common words are all familiar, and length scaling has just enlarged them.
            factors *= _ramp(evidence.net_masses, self.least_mass) ** 2
        if self.flattening:
            spreads = self.spreads(evidence.sums * factors[:, None]) / self.typical_spread
            factors *= np.maximum(spreads, _FLATTENING_FLOORS[self.flattened_by]) ** -self.flattening
        return factors / self.temperature

    def spreads(self, scores: Floats) -> Floats:
        """How far apart each event's scores lie: the best one's lead over the mean of the others' odds."""
        if self.flattened_by == "spread":
            return scores.std(axis=1)
        ranked = np.partition(scores, -2, axis=1)
        second = ranked[:, -2]
        return ranked[:, -1] - second - np.log(np.exp(ranked[:, :-1] - second[:, None]).mean(axis=1))

    def trust(self, evidence: Evidence) -> Floats:
        """λ."""
        if not self.base_scores or self.reference_mass is None:
            return np.ones(len(evidence.sums))
        masses = evidence.net_masses
        trust = _ramp(masses, self.least_mass * _TRUSTED_SHARE_OF_LEAST_MASS)
        if self.least_coverage:
            # Gibberish holds a few known pieces by chance. Solid evidence counts whatever stands beside it.
            is_known = _ramp(2 * evidence.coverage() - self.least_coverage, self.least_coverage)
            trust *= np.maximum(is_known, _ramp(masses, self.reference_mass * _SOLID_SHARE_OF_MASS) ** 2)
        return trust

    def intercepts(self, trust: Floats) -> Floats:
        """λ · b + (1 − λ) · r."""
        return trust[:, None] * self.offset + (1 - trust[:, None]) * np.array(self.base_scores or 0.0)


def _ramp(values: Floats, full: float) -> Floats:
    """Rises from 0 to 1 as the values rise to `full`."""
    return np.minimum(np.maximum(values, 0) / full, 1) if full else np.ones(len(values))


def length_scales(masses: Floats, reference: float) -> Floats:
    """s = (reference / Σ_{p fires} σ_p²)^½."""
    return np.sqrt(reference / np.maximum(masses, reference / _LARGEST_SCALE**2))
