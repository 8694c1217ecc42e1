"""Greedy induction of template entries, after Della Pietra, Della Pietra and Lafferty (1997).

The examples are in two parts. The searched examples choose the changes, and the confirming examples can only
reject them.

1. A round estimates the gain of every candidate, and takes the best few.
2. The template is fitted with them. They are kept if the loss falls on both parts.
3. The result is the latest template whose total gain on the confirming examples is beyond chance. If there is
   no time to fit the last changes, their estimated gains face this test instead.
4. Both templates are trained in full, and the result is dropped if it scores lower than the given template.
"""

import heapq
import math
import time
import warnings
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

from textmaxent.analysis.experiments.induction.candidates import (
    USUAL_TAGS,
    Candidate,
    Candidates,
    existing_rules,
    usual_tags,
)
from textmaxent.analysis.experiments.induction.columns import SpareColumns
from textmaxent.analysis.experiments.induction.cross_fitting import CrossFit, Losses, Parts
from textmaxent.analysis.experiments.induction.gain import Gain, Residuals
from textmaxent.analysis.metrics.primary import metric_for_data
from textmaxent.analysis.metrics.significance import LEVEL, difference
from textmaxent.base.errors import TextmaxentError, TextmaxentWarning
from textmaxent.base.examples import Examples
from textmaxent.base.machine import stream_threads
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.rules import Plan, compile_plan
from textmaxent.solvers.problem import Progress
from textmaxent.templates.template import Entry, Training
from textmaxent.training.fit import Observer
from textmaxent.training.settings import complete_settings

_MIN_EXAMPLES = 30
_MAX_ROUNDS = 6
_MAX_CHANGES_PER_ROUND = 8
# Only this many of the best candidates are examined closely, and passed on to the next round.
_SHORTLIST = 120
# The first ranking ignores probabilities and errors that are smaller than this.
_RANKING_TOLERANCE = 0.05
# Gains that rely on earlier tags are discounted: those tags are gold here, but only predicted when tagging.
_HISTORY_DISCOUNT = 0.5
# Each further atom discounts the gain, so that the shorter of two equally good candidates wins.
_ATOM_DISCOUNT = 0.97
# A change must gain this many nats, and this share of the loss.
_MIN_GAIN, _MIN_GAIN_SHARE = 2.0, 0.0012
# A longer history must gain more, since each further tag multiplies the time to tag by the number of labels.
_MIN_GAIN_SHARE_FOR_HISTORY = 0.02
# A new column must gain this many nats by itself. Users must supply it from then on, and among its many
# candidates some would gain a little even if it held only noise.
_MIN_GAIN_FOR_COLUMN = 12.0
# The search stops after a round that gains less than this share of the loss.
_MIN_GAIN_SHARE_PER_ROUND = 0.01
# A gain is beyond chance at this many standard errors, which is 95% on one side.
_STANDARD_ERRORS = 1.645
# Each step of a round may use this share of the time that is left, so that the next step has some too.
_TIME_SHARE = 0.5


class _OutOfTime(Exception):
    pass


class Clock:
    """The time limit of a search. Start it before reading the data, since the limit covers the whole run."""

    def __init__(self, max_seconds: float | None = None, began: float | None = None) -> None:
        is_number = isinstance(max_seconds, Real) and not isinstance(max_seconds, bool)
        if max_seconds is not None and not (is_number and max_seconds > 0):
            raise TextmaxentError(f"max_seconds should be a number above 0, not {max_seconds!r}.")
        self._began, self._limit = began or time.monotonic(), max_seconds or math.inf

    def spent(self) -> float:
        return time.monotonic() - self._began

    def left(self) -> float:
        return self._limit - self.spent()

    def step_deadline(self) -> float:
        """Return the value of `spent()` by which a step that starts now should end."""
        return self.spent() + _TIME_SHARE * self.left()


class _Change(NamedTuple):
    """An entry to add to the template, or to remove from it."""

    name: str
    gain: Gain | None
    """None if it has no estimate, until a fit has measured it."""
    feature: Entry | None = None
    """None to remove the entry."""
    candidate: Candidate | None = None


class _Confirmed(NamedTuple):
    """Changes whose gain is beyond chance, and the losses with them."""

    changes: list[_Change]
    losses: Losses
    fit: CrossFit
    """The latest fit. It lacks the last changes if there was no time to fit them."""


def induce(
    extractor: FeatureExtractor,
    settings: Training,
    examples: Examples,
    dev: Examples | None,
    spare: SpareColumns,
    clock: Clock,
    observe: Observer | None = None,
    metric: str | None = None,
) -> dict[str, Any]:
    """Return the object that `induce --json` prints. The examples must include the `spare` columns."""
    if (n_examples := len(examples.without_weightless())) < _MIN_EXAMPLES:
        raise TextmaxentError(
            f"Inducing templates needs at least {_MIN_EXAMPLES} examples, to choose on some and confirm on "
            f"others, and there are {n_examples}."
        )
    settings = complete_settings(settings, extractor.plan, has_dev=dev is not None)
    parts = Parts.of(extractor, spare.select(examples), dev and spare.select(dev))
    search = _Search(
        extractor, settings, parts, spare, clock, observe, metric_for_data(metric, extractor, examples)
    )
    try:
        with extractor.cache_vectors():
            search.run()
    except _OutOfTime:
        search.stopped = "max_seconds"
    except KeyboardInterrupt:
        search.stopped = "interrupted"
    return search.result(examples)


class _Search:
    """One search. It can be stopped at any point, and `result` then gives what has been confirmed."""

    # These are set once the given template has been fitted.
    first_fit: CrossFit
    fit: CrossFit
    """The fit of the given template with `changes`."""
    candidates: Candidates

    def __init__(
        self,
        given: FeatureExtractor,
        settings: Training,
        parts: Parts,
        spare: SpareColumns,
        clock: Clock,
        observe: Observer | None,
        metric: str | None,
    ) -> None:
        self.given, self.settings, self.parts, self.spare = given, settings, parts, spare
        self.clock, self.observe, self.metric = clock, observe, metric
        self.changes: list[_Change] = []
        self.confirmed: _Confirmed | None = None
        self.comparison: dict[str, Any] | None = None
        self.tried: set[Candidate] = set()
        self.stopped, self.step, self.fit_seconds = "finished", "", 0.0

    def run(self) -> None:
        self._begin("fitting the template")
        self.fit = self.first_fit = self._cross_fit(self.given, None)
        with warnings.catch_warnings():  # Later fits would only repeat the warnings of the first.
            warnings.simplefilter("ignore", TextmaxentWarning)
            self._begin("listing candidates")
            searched, confirming = self.parts.searched, self.parts.confirming
            self.candidates = Candidates(
                self.given, self.spare.schema, searched, confirming, self.fit.n_labels
            )
            self._add_entries()
            self._try_changes(_word_pieces(self.fit.extractor.plan), "pieces of words")
            self._begin("looking for entries that do harm")
            self._try_changes(self._harmful_entries(), "removing")
            self._compare_in_full()

    def _begin(self, step: str) -> None:
        self.step = step
        self._tick()

    def _tick(self, _stage: str = "", progress: Progress | None = None) -> None:
        """Report progress, or stop the search if the time is up. Training calls this as its observer."""
        if self.clock.left() <= 0:
            raise _OutOfTime
        if self.observe:
            self.observe(self.step, progress)

    def _cross_fit(self, extractor: FeatureExtractor, start: CrossFit | None) -> CrossFit:
        if self.clock.left() < self.fit_seconds:  # Extracting features cannot be stopped halfway.
            raise _OutOfTime
        began = self.clock.spent()
        fit = CrossFit(extractor, self.settings, self.parts, self._tick, start)
        self.fit_seconds = self.clock.spent() - began
        return fit

    def _add_entries(self) -> None:
        pool = self.candidates.initial()
        for number in range(1, _MAX_ROUNDS + 1):
            self._begin(f"round {number}: scoring {len(pool):,} candidates")
            before, residuals = self.fit.losses, self._residuals()
            shortlist = self._rank(residuals, pool)[:_SHORTLIST]
            proposed, left_over, pool = self._propose(residuals, shortlist)
            estimated = before.minus(left_over.gains_over(residuals, len(before.by_event)))
            kept = self._try_changes(proposed, f"round {number}", estimated)
            if self.fit.losses.gain_over(before).searched <= _MIN_GAIN_SHARE_PER_ROUND * before.searched:
                return
            pool += self.candidates.extend(change.candidate for change in kept if change.candidate)

    def _residuals(self) -> Residuals:
        """Return the errors of the current fit, after each of its own rules has taken one more step.

        A step learns from more examples than a fold's model did, so a near copy of an existing rule would
        seem to gain. Letting the rules take that gain first prevents this. Conjunctions of fields take no
        step: they have no near copies, and would hide the gain of their parts.
        """
        residuals = self.fit.residuals()
        for own in existing_rules(self.fit.extractor.plan):
            self._tick()
            if own.rule.reads_tokens or len(own.atoms) < 2:
                residuals = residuals.step(*self.candidates.keys(own))[1]
        return residuals

    def _rank(self, residuals: Residuals, pool: list[Candidate]) -> list[tuple[float, Candidate]]:
        """Roughly estimate the worth of as many candidates as time allows, and put the best first."""
        deadline, rough = self.clock.step_deadline(), residuals.approximate(_RANKING_TOLERANCE)

        def estimate(candidate: Candidate) -> float:
            return _worth(candidate, rough.step(*self.candidates.keys(candidate, confirming=False))[0])

        scored = []
        for worth, candidate in zip(stream_threads(estimate, pool), pool, strict=True):
            scored.append((worth, candidate))
            if self.clock.spent() > deadline:
                self.stopped = "max_seconds"
                break
        self.tried.update(candidate for _, candidate in scored)
        return sorted(scored, key=lambda pair: -pair[0])

    def _propose(
        self, residuals: Residuals, shortlist: list[tuple[float, Candidate]]
    ) -> tuple[list[_Change], Residuals, list[Candidate]]:
        """Take the best few candidates, judging each by what those before it left unexplained.

        Return them, the errors that remain, and the candidates that may be tried again in the next round.
        """
        plan, deadline = self.fit.extractor.plan, self.clock.step_deadline()
        order, names = max(plan.order, 1), {*plan.entries, *self.given.plan.entries}

        def is_enough(worth: float, candidate: Candidate) -> bool:
            is_longer = max(candidate.rule.history, default=0) > order
            return worth >= self._min_gain(_MIN_GAIN_SHARE_FOR_HISTORY if is_longer else _MIN_GAIN_SHARE)

        # Lazy greedy selection: gains seldom rise as others are taken, so only the leader's is updated.
        queue = [
            (-worth, at) for at, (worth, candidate) in enumerate(shortlist) if is_enough(worth, candidate)
        ]
        changes: list[_Change] = []
        used: set[Candidate] = set()
        while queue and len(changes) < _MAX_CHANGES_PER_ROUND and self.clock.left() > 0:
            _, at = heapq.heappop(queue)
            candidate = self._simplest_first_use(shortlist[at][1], residuals)
            # A new column's first entry is fitted before any other is judged, since one step takes only a
            # part of its gain.
            if any(self._new_columns(candidate) & one.candidate.columns for one in changes if one.candidate):
                continue
            gain, left_over = residuals.step(*self.candidates.keys(candidate))
            if not is_enough(worth := _worth(candidate, gain), candidate):
                continue
            if self.clock.spent() > deadline:  # Take this one, even though a later one may now be better.
                self.stopped = "max_seconds"
            elif queue and worth < -queue[0][0] and candidate == shortlist[at][1]:
                heapq.heappush(queue, (-worth, at))
                continue
            used.add(candidate)
            if gain.confirming > 0 and self._earns_its_columns(candidate, gain, residuals):
                names.add(name := _unused_name(candidate.name(), names))
                changes.append(_Change(name, gain, self.candidates.feature(candidate), candidate))
                residuals, order = left_over, max([order, *candidate.rule.history])
        return changes, residuals, [candidate for _, candidate in shortlist if candidate not in used]

    def _new_columns(self, candidate: Candidate) -> set[str]:
        return (candidate.columns & self.spare.columns.keys()) - {*self.fit.extractor.schema.inputs}

    def _simplest_first_use(self, candidate: Candidate, residuals: Residuals) -> Candidate:
        """Return an atom that reads a new column, in place of its conjunction, if it is of use alone."""
        for atom in candidate.atoms:
            alone = Candidate((atom,))
            if (
                self._new_columns(alone)
                and residuals.step(*self.candidates.keys(alone))[0].searched >= _MIN_GAIN_FOR_COLUMN
            ):
                return alone
        return candidate

    def _earns_its_columns(self, candidate: Candidate, gain: Gain, residuals: Residuals) -> bool:
        """Return whether each column that no entry reads yet adds enough to the rest of the candidate."""
        for column in self._new_columns(candidate):
            rest = residuals.step(*self.candidates.keys(candidate.without(column)))[0]
            if gain.searched - rest.searched < _MIN_GAIN_FOR_COLUMN or gain.confirming <= rest.confirming:
                return False
        return True

    def _harmful_entries(self) -> list[_Change]:
        """Return the removal of each entry that raises the loss on both parts, the worst first."""
        plan = self.fit.extractor.plan
        # Entries that read an encoder or a chained tagger stay, since they decide what kind of model this is.
        protected = {
            rule.entry
            for rule in plan.rules
            if rule.encoded or any(plan.is_chained(atom.attribute) for atom in rule.atoms + rule.conditions)
        }
        entries, gains = [entry for entry in plan.entries[1:] if entry not in protected], {}
        for entry, gain in zip(entries, self.fit.removal_gains(entries), strict=True):
            self._tick()
            gains[entry] = gain
        # The most useful entry that reads each text column stays too. So does that of a model with no text.
        for source in range(max(len(plan.sources), 1)):
            rules = (rule for rule in plan.rules if rule.source == source and rule.entry in gains)
            if readers := [rule.entry for rule in rules if rule.reads_tokens or not plan.sources]:
                del gains[min(readers, key=gains.__getitem__)]
        return [
            _Change(entry, gain)
            for entry, gain in sorted(gains.items(), key=lambda item: -item[1].searched)
            if gain.searched >= self._min_gain() and gain.confirming > 0
        ]

    def _min_gain(self, share: float = _MIN_GAIN_SHARE) -> float:
        return max(_MIN_GAIN, share * self.fit.losses.searched)

    def _try_changes(
        self, changes: list[_Change], step: str, estimated: Losses | None = None
    ) -> list[_Change]:
        """Fit with the changes and keep them if they help, or else try the best third. Return those kept.

        If there is no time to fit them, they are judged by their `estimated` losses.
        """
        attempts = [changes, changes[: math.ceil(len(changes) / 3)]]
        for attempt in attempts[: len(changes)]:
            try:
                self._begin(f"{step}: fitting with {len(attempt)} change{'s' * (len(attempt) > 1)}")
                fit = self._cross_fit(self._extractor([*self.changes, *attempt]), self.fit)
            except _OutOfTime:
                if estimated is not None and attempt is changes:
                    self._confirm([*self.changes, *changes], estimated)
                raise
            except TextmaxentError:  # The given template could be fitted, so this one is just too large.
                continue
            gain = fit.losses.gain_over(self.fit.losses)
            if gain.searched > self._min_gain() and gain.confirming > 0:
                self.changes = [*self.changes, *(one._replace(gain=one.gain or gain) for one in attempt)]
                self.fit = fit
                self._confirm(self.changes, fit.losses)
                return attempt
        return []

    def _confirm(self, changes: list[_Change], losses: Losses) -> None:
        """Make these changes the result, if their total gain on the confirming examples is beyond chance."""
        first = self.first_fit.losses
        if losses.gain_over(first).confirming > _STANDARD_ERRORS * losses.standard_error(first):
            self.confirmed = _Confirmed(changes, losses, self.fit)

    def _extractor(self, changes: Iterable[_Change]) -> FeatureExtractor:
        """Return an extractor for the given template with these changes."""
        features = dict(self.given.template.features)
        for change in changes:
            if change.feature is None:
                del features[change.name]
            else:
                features[change.name] = change.feature
        template, schema = (
            self.candidates.template.model_copy(update={"features": features}),
            self.given.schema,
        )
        plan = compile_plan(template, schema.task, schema.texts)
        schema = replace(schema, fields=plan.subjects("field"), token_columns=plan.subjects("column"))
        return FeatureExtractor(template, schema, self.given.encoder)

    def _compare_in_full(self) -> None:
        """Train both templates on all the searched examples, and score them on the confirming ones."""
        if self.confirmed is None:
            return
        metrics = []
        for fit, which in ((self.first_fit, "given"), (self.confirmed.fit, "induced")):
            self._begin(f"training the {which} template in full")
            trial, _ = fit.split.run_trial(self.settings, self.metric, self._tick, start=fit.models[0])
            metrics.append(trial.metric)
        before, after = metrics
        self.comparison = {"metric": after.name, "before": before.score, "after": after.score, "level": LEVEL}
        self.comparison |= difference(after, before)
        if after.merit < before.merit:  # A lower loss is not worth a worse score.
            self.confirmed = None

    def result(self, examples: Examples) -> dict[str, Any]:
        unchanged: dict[str, Any] = {
            "added": [],
            "removed": [],
            "log_loss": None,
            "needs_columns": [],
            "lexicons": {},
        }
        return {
            **(unchanged if self.confirmed is None else self._describe(self.confirmed, examples)),
            "score": self.comparison,
            "unused_columns": self.spare.refused,
            "candidates": len(self.tried),
            "examples": {"searched": len(self.parts.searched), "confirming": len(self.parts.confirming)},
            "stopped": self.stopped,
            "seconds": self.clock.spent(),
        }

    def _describe(self, confirmed: _Confirmed, examples: Examples) -> dict[str, Any]:
        extractor, losses, given = self._extractor(confirmed.changes), confirmed.losses, self.given.template
        added, removed = [], []
        for name, gain, *_ in confirmed.changes:
            assert gain is not None
            per_event = {
                "gain": gain.confirming / losses.confirming_weight,
                "search_gain": gain.searched / losses.n_searched,
            }
            if feature := extractor.template.features.get(name):
                added.append({"name": name, **feature.model_dump(exclude_unset=True), **per_event})
            elif name in given.features:
                removed.append({"name": name, **per_event})
        reads_usual_tags = USUAL_TAGS in extractor.plan.subjects("in") and USUAL_TAGS not in given.lexicons
        return {
            "added": added,
            "removed": removed,
            "log_loss": {"before": self.first_fit.losses.confirming_mean, "after": losses.confirming_mean},
            "needs_columns": [one for one in extractor.schema.inputs if one not in self.given.schema.inputs],
            # The search made this lexicon from the searched examples. The user's is made from all of them.
            "lexicons": {USUAL_TAGS: usual_tags(self.given, examples)} if reads_usual_tags else {},
        }


def _word_pieces(plan: Plan) -> list[_Change]:
    """Propose character n-grams for a tagger that lacks them.

    They help by sharing weight among similar words, which only a fit can show and an estimate cannot.
    """
    has_pieces = any(attribute.name == "chars" and attribute.number > 2 for attribute in plan.attributes)
    if plan.task != "tag" or has_pieces:
        return []
    return [_Change(_unused_name("pieces", set(plan.entries)), None, Entry(of="chars(1..5)"))]


def _worth(candidate: Candidate, gain: Gain) -> float:
    """Return the gain on the searched examples, discounted for length and for reading earlier tags."""
    worth = gain.searched * _ATOM_DISCOUNT ** (len(candidate.atoms) - 1)
    return worth * (_HISTORY_DISCOUNT if candidate.rule.history else 1)


def _unused_name(wanted: str, taken: set[str]) -> str:
    names = (wanted, *(f"{wanted}_{number}" for number in range(2, len(taken) + 2)))
    return next(name for name in names if name not in taken)
