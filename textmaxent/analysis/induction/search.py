"""Greedy induction of templates, after Della Pietra, Della Pietra and Lafferty (1997).

A round proposes a few changes by their estimated gain, and then fits the template with them. It stands if
the loss falls both in the searched examples and in the confirming ones, which propose nothing and can only
refuse. The result is the latest template whose whole gain on the confirming examples is beyond chance,
unless it scores lower there than the given one when both are trained in full. When no time is left
for a fit, the last proposals' estimated gains face the same test of chance.
"""

import heapq
import math
import time
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from textmaxent.analysis.induction.candidates import (
    USUAL_TAGS,
    Candidate,
    Candidates,
    candidates_of,
    usual_tags,
)
from textmaxent.analysis.induction.columns import Spare
from textmaxent.analysis.induction.cross_fitting import CrossFit, Parts
from textmaxent.analysis.induction.gain import Gain, Residuals
from textmaxent.analysis.significance import LEVEL, difference
from textmaxent.base.errors import TextmaxentError, TextmaxentWarning
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Floats
from textmaxent.base.machine import stream_threads
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.rules import Plan, compile_plan
from textmaxent.solvers.problem import Progress
from textmaxent.templates.schema import Feature, Training
from textmaxent.training.fit import Observer
from textmaxent.training.settings import complete

FEWEST_EXAMPLES = 30
_MOST_ROUNDS = 6
_MOST_A_ROUND = 8
_KEPT_A_ROUND = 120
_NEGLIGIBLE_IN_RANKING = 0.05
# Earlier labels are the true ones here, and only guesses when tagging.
_WORTH_OF_HISTORY = 0.5
# Of two that gain alike, the shorter wins.
_WORTH_OF_A_TERM = 0.97
# A change must gain this many nats, and this share of the loss.
_LEAST_GAIN, _LEAST_SHARE = 2.0, 0.0012
# After a round that gains less than this share, the next would not be worth its time.
_LEAST_SHARE_OF_A_ROUND = 0.01
# Each further label of history multiplies the time to tag by the number of labels.
_LEAST_SHARE_FOR_HISTORY = 0.02
_STANDARD_ERRORS = 1.645
# Time is kept for a round's fit only while this many fits' worth is left: else the search needs it more.
_FITS_FOR_A_ROUND = 4
_SHARE_FOR_RANKING = 0.6


class _OutOfTime(Exception):
    pass


class Clock:
    """Started before the data is read, since the limit is on the whole run."""

    def __init__(self, max_seconds: float | None = None, began: float | None = None) -> None:
        is_number = isinstance(max_seconds, Real) and not isinstance(max_seconds, bool)
        if max_seconds is not None and not (is_number and max_seconds > 0):
            raise TextmaxentError(f"max_seconds should be a number above 0, not {max_seconds!r}.")
        self._began, self._limit = began or time.monotonic(), max_seconds or math.inf

    def spent(self) -> float:
        return time.monotonic() - self._began

    def left(self) -> float:
        return self._limit - self.spent()


class _Change(NamedTuple):
    name: str
    gain: Gain | None
    """None until a fit has measured it."""
    feature: Feature | None = None
    """None to remove the entry."""
    candidate: Candidate | None = None
    estimates: Floats | None = None
    """Its gain in each event."""


@dataclass(frozen=True)
class _State:
    fit: CrossFit
    changes: tuple[_Change, ...] = ()


def induce(
    extractor: FeatureExtractor,
    settings: Training,
    examples: Examples,
    dev: Examples | None,
    spare: Spare,
    clock: Clock,
    observe: Observer | None = None,
) -> dict[str, Any]:
    """The object that `induce --json` prints. The examples have the `spare` columns too."""
    if len(examples.without_weightless()) < FEWEST_EXAMPLES:
        raise TextmaxentError(
            f"Inducing templates needs at least {FEWEST_EXAMPLES} examples, to choose on some and confirm on "
            f"others, and there are {len(examples.without_weightless())}."
        )
    settings = complete(settings, extractor.plan, has_dev=dev is not None)
    parts = Parts.of(extractor, spare.kept_in(examples), dev and spare.kept_in(dev))
    search = _Search(extractor, settings, parts, spare, clock, observe)
    try:
        with extractor.remembering():
            search.run()
    except _OutOfTime:
        search.stopped = "max_seconds"
    except KeyboardInterrupt:
        search.stopped = "interrupted"
    return search.result(examples)


class _Search:
    def __init__(
        self,
        given: FeatureExtractor,
        settings: Training,
        parts: Parts,
        spare: Spare,
        clock: Clock,
        observe: Observer | None,
    ) -> None:
        self.given, self.settings, self.parts, self.spare = given, settings, parts, spare
        self.clock, self.observe = clock, observe
        self.stopped = "finished"
        self.first: CrossFit | None = None
        self.confirmed: _State | None = None
        self.comparison: dict[str, Any] | None = None
        self.tried: set[Candidate] = set()
        self.step, self.fit_seconds = "", 0.0

    def run(self) -> None:
        self._begin("fitting the template")
        self.first = self._fit(self.given, None)
        state = _State(self.first)
        with warnings.catch_warnings():  # The first fit has said what there is to say.
            warnings.simplefilter("ignore", TextmaxentWarning)
            self._begin("listing candidates")
            parts, n_labels = self.parts, len(self.first.split.data.labels)
            self.candidates = Candidates(
                self.given, self.spare.layout, parts.searched, parts.confirming, n_labels
            )
            pool = self.candidates.first()
            for number in range(1, _MOST_ROUNDS + 1):
                self._begin(f"round {number}: scoring {len(pool):,} candidates")
                changes, pool = self._additions(state.fit, pool)
                before, state = state, self._improved(state, changes, f"round {number}")
                if state.fit.gain_over(before.fit).searched <= _LEAST_SHARE_OF_A_ROUND * before.fit.loss:
                    break
                pool += self.candidates.grown(
                    one.candidate for one in state.changes[len(before.changes) :] if one.candidate
                )
            state = self._improved(state, _pieces(state.fit.extractor.plan), "pieces of words")
            self._begin("looking for entries that do harm")
            self._improved(state, self._removals(state.fit), "removing")
            self._compare()

    def _begin(self, step: str) -> None:
        self.step = step
        self._watch(step, None)

    def _watch(self, _: str, progress: Progress | None) -> None:
        if self.clock.left() <= 0:
            raise _OutOfTime
        if self.observe:
            self.observe(self.step, progress)

    def _fit(self, extractor: FeatureExtractor, start: CrossFit | None) -> CrossFit:
        if self.clock.left() < self.fit_seconds:  # Its extraction could not be cut short.
            raise _OutOfTime
        began = self.clock.spent()
        fit = CrossFit(extractor, self.settings, self.parts, self._watch, start)
        self.fit_seconds = self.clock.spent() - began
        return fit

    def _additions(self, fit: CrossFit, pool: list[Candidate]) -> tuple[list[_Change], list[Candidate]]:
        """The best few, each given those before it, and the candidates for the next round."""
        residuals, order = fit.residuals, max(fit.extractor.plan.order, 1)

        def least(candidate: Candidate) -> float:
            is_longer = max(candidate.rule.history, default=0) > order
            return _least_gain(fit, _LEAST_SHARE_FOR_HISTORY if is_longer else _LEAST_SHARE)

        # A step learns from more examples than a fold's model did, so a near copy of a rule would seem to
        # gain. The rules take that gain first. Joined fields have no near copies, and would hide their parts.
        for own in candidates_of(fit.extractor.plan):
            self._watch(self.step, None)
            if own.rule.reads_tokens or len(own.atoms) < 2:
                residuals = residuals.step(*self.candidates.keys(own))[1]
        left = self.clock.left()
        for_fit = 1.5 * self.fit_seconds if left > _FITS_FOR_A_ROUND * self.fit_seconds else 0.0
        seconds = _SHARE_FOR_RANKING * (left - for_fit)
        ranked = self._ranked(residuals.coarser(_NEGLIGIBLE_IN_RANKING), pool, seconds)
        # Gains seldom rise as others are taken, so only the leader's needs to be found again.
        queue = [
            (-gain, at)
            for at, (gain, candidate) in enumerate(ranked[:_KEPT_A_ROUND])
            if gain >= least(candidate)
        ]
        hurry_at = (self.clock.left() + for_fit) / 2
        changes: list[_Change] = []
        names, spent = set(fit.extractor.plan.entries) | set(self.given.plan.entries), set()
        while queue and len(changes) < _MOST_A_ROUND:
            if changes and self.clock.left() <= for_fit:
                self.stopped = "max_seconds"
                break
            if not changes:  # Running out of time here would lose them.
                self._watch(self.step, None)
            _, at = heapq.heappop(queue)
            candidate = ranked[at][1]
            gain, rest = residuals.step(*self.candidates.keys(candidate))
            if (worth := _worth(candidate, gain)) < least(candidate):
                continue
            if self.clock.left() < hurry_at:  # A good one now is better than the best one too late.
                self.stopped = "max_seconds"
            elif queue and worth < -queue[0][0]:
                heapq.heappush(queue, (-worth, at))
                continue
            spent.add(candidate)
            if gain.confirming > 0:
                names.add(name := _new_name(candidate.name(), names))
                estimates = rest.gains_over(residuals, len(fit.losses))
                changes.append(_Change(name, gain, self.candidates.feature(candidate), candidate, estimates))
                residuals, order = rest, max([order, *candidate.rule.history])
        return changes, [candidate for _, candidate in ranked[:_KEPT_A_ROUND] if candidate not in spent]

    def _ranked(
        self, residuals: Residuals, pool: list[Candidate], seconds: float
    ) -> list[tuple[float, Candidate]]:
        """The best first, of those that are scored in that time."""
        end = self.clock.spent() + seconds

        def worth_of(candidate: Candidate) -> float:
            return _worth(candidate, residuals.step(*self.candidates.keys(candidate, confirming=False))[0])

        scored = []
        for gain, candidate in zip(stream_threads(worth_of, pool), pool, strict=True):
            scored.append((gain, candidate))
            if self.clock.spent() > end:
                self.stopped = "max_seconds"
                break
        self.tried.update(candidate for _, candidate in scored)
        return sorted(scored, key=lambda pair: -pair[0])

    def _removals(self, fit: CrossFit) -> list[_Change]:
        plan = fit.extractor.plan
        # The model would be another kind without these: with no encoder, chained tagger or text.
        fixed = {
            rule.entry
            for rule in plan.rules
            if rule.encoded or any(plan.is_chained(atom.attribute) for atom in rule.atoms + rule.conditions)
        }
        entries, gains = [entry for entry in plan.entries[1:] if entry not in fixed], {}
        for entry, gain in zip(entries, fit.removal_gains(entries), strict=True):
            self._watch(self.step, None)
            gains[entry] = gain
        for source in range(max(len(plan.sources), 1)):
            readers = (
                r.entry for r in plan.rules if r.source == source and (r.reads_tokens or not plan.sources)
            )
            gains.pop(min(filter(gains.__contains__, readers), key=gains.__getitem__, default=""), None)
        return [
            _Change(entry, gain)
            for entry, gain in sorted(gains.items(), key=lambda item: -item[1].searched)
            if gain.searched >= _least_gain(fit) and gain.confirming > 0
        ]

    def _improved(self, state: _State, changes: list[_Change], step: str) -> _State:
        """With these changes if they stand, or else with the first third of them if those do."""
        for count in dict.fromkeys([len(changes), math.ceil(len(changes) / 3)] if changes else []):
            every = (*state.changes, *changes[:count])
            try:
                self._begin(f"{step}: fitting with {count} change{'s' * (count > 1)}")
                fit = self._fit(self._extractor(every), state.fit)
            except _OutOfTime:
                estimates = [one.estimates for one in changes[:count] if one.estimates is not None]
                if estimates:
                    self._confirm(_State(state.fit.less(np.sum(estimates, axis=0)), every))
                raise
            except TextmaxentError:  # The given template was fitted, so this one is only too large.
                continue
            gain = fit.gain_over(state.fit)
            if gain.searched > _least_gain(state.fit) and gain.confirming > 0:
                state = _State(fit, tuple(one._replace(gain=one.gain or gain) for one in every))
                self._confirm(state)
                break
        return state

    def _confirm(self, state: _State) -> None:
        assert self.first is not None
        gain, error = state.fit.gain_over(self.first), state.fit.standard_error(self.first)
        if gain.confirming > _STANDARD_ERRORS * error:
            self.confirmed = state

    def _features(self, changes: Iterable[_Change]) -> dict[str, Feature]:
        features = dict(self.given.template.features)
        for change in changes:
            if change.feature is None:
                del features[change.name]
            else:
                features[change.name] = change.feature
        return features

    def _extractor(self, changes: Iterable[_Change]) -> FeatureExtractor:
        template = self.candidates.template.model_copy(update={"features": self._features(changes)})
        layout = self.given.layout
        plan = compile_plan(template, layout.task, layout.texts)
        layout = replace(layout, fields=plan.subjects("field"), token_columns=plan.subjects("column"))
        return FeatureExtractor(template, layout, self.given.source)

    def _compare(self) -> None:
        """Train both templates in full on the searched examples, and score the confirming ones."""
        if self.confirmed is None or self.first is None:
            return
        metrics = []
        for fit, which in ((self.first, "given"), (self.confirmed.fit, "induced")):
            self._begin(f"training the {which} template in full")
            metrics.append(fit.split.run(self.settings, self._watch, start=fit.models[0])[0].primary_metric)
        before, after = metrics
        self.comparison = {"metric": after.name, "before": before.score, "after": after.score, "level": LEVEL}
        self.comparison |= difference(after, before)
        if after.score < before.score:  # Likelier labels are not worth fewer right ones.
            self.confirmed = None

    def result(self, examples: Examples) -> dict[str, Any]:
        """A new lexicon is made from all the `examples`, as the weights will be."""
        found: dict[str, Any] = {
            "added": [],
            "removed": [],
            "log_loss": None,
            "needs_columns": [],
            "lexicons": {},
        }
        if self.confirmed is not None and self.first is not None:
            fit, changes = self.confirmed.fit, self.confirmed.changes
            features, n = self._features(changes), fit.n_searched
            extractor, n_events = self._extractor(changes), float(fit.weights[n:].sum())
            for change in changes:
                assert change.gain is not None
                gains = {"gain": change.gain.confirming / n_events, "search_gain": change.gain.searched / n}
                if change.name in features:
                    entry = features[change.name].model_dump(exclude_unset=True)
                    found["added"].append({"name": change.name, **entry, **gains})
                elif change.name in self.given.template.features:
                    found["removed"].append({"name": change.name, **gains})
            if USUAL_TAGS in set(extractor.plan.subjects("in")) - self.given.template.lexicons.keys():
                found["lexicons"] = {USUAL_TAGS: usual_tags(self.given, examples)}
            losses = (float(one.losses[n:].sum()) / n_events for one in (self.first, fit))
            found["log_loss"] = dict(zip(("before", "after"), losses, strict=True))
            found["needs_columns"] = [
                one for one in extractor.layout.inputs if one not in self.given.layout.inputs
            ]
        return found | {
            "score": self.comparison,
            "unused_columns": self.spare.refused,
            "candidates": len(self.tried),
            "examples": {"searched": len(self.parts.searched), "confirming": len(self.parts.confirming)},
            "stopped": self.stopped,
            "seconds": self.clock.spent(),
        }


def _pieces(plan: Plan) -> list[_Change]:
    """Only a fit shows their worth to a tagger: they add no fact, but share weight among similar words."""
    if plan.task != "tag" or any(
        attribute.name == "chars" and attribute.number > 2 for attribute in plan.attributes
    ):
        return []
    return [_Change(_new_name("pieces", set(plan.entries)), None, Feature(of="chars(1..5)"))]


def _least_gain(fit: CrossFit, share: float = _LEAST_SHARE) -> float:
    return max(_LEAST_GAIN, share * fit.loss)


def _worth(candidate: Candidate, gain: Gain) -> float:
    worth = gain.searched * _WORTH_OF_A_TERM ** (len(candidate.atoms) - 1)
    return worth * (_WORTH_OF_HISTORY if candidate.rule.history else 1)


def _new_name(wanted: str, taken: set[str]) -> str:
    names = (wanted, *(f"{wanted}_{number}" for number in range(2, len(taken) + 2)))
    return next(name for name in names if name not in taken)
