"""Ablation: measures what each entry of a template is worth, by the held-out score without it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from textmaxent.analysis.experiments.trials import ExtractedSplit, Trial
from textmaxent.analysis.folds import DEFAULT_FOLDS, Split, map_held_out
from textmaxent.analysis.metrics.primary import metric_for_data
from textmaxent.analysis.metrics.significance import LEVEL, difference, gain_bounds
from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.base.examples import Examples
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.templates.template import Training
from textmaxent.training.fit import Observer
from textmaxent.training.settings import complete_settings
from textmaxent.training.train import train

# With fewer examples, a held-out fifth is too small to show a difference, and five folds are cheap.
_MIN_EXAMPLES_FOR_ONE_SPLIT = 1000


def ablate(
    extractor: FeatureExtractor,
    settings: Training,
    examples: Examples,
    dev: Examples | None = None,
    n_folds: int | None = None,
    observe: Observer | None = None,
    *,
    metric: str | None = None,
    groups: Mapping[str, Sequence[str]] | None = None,
) -> dict[str, Any]:
    """Return the object that `ablate --json` prints. Each fit starts from the full model's weights."""
    plan, metric = extractor.plan, metric_for_data(metric, extractor, examples)
    dropped = _entries_to_drop(plan.entries[1:], groups or {})  # Entry 0 is the bias.
    has_fired: set[str] = set()
    settings = complete_settings(settings, plan, has_dev=dev is not None)
    if dev is None and n_folds is None and len(examples) < _MIN_EXAMPLES_FOR_ONE_SPLIT:
        n_folds = DEFAULT_FOLDS

    def run_trials(split: Split) -> list[Trial]:
        """Return the trial of the full template, then one without each entry."""
        nonlocal settings
        if settings.variance == "auto":  # It is chosen once, on the first split.
            step = split.observer(observe, "choosing the variance")
            variance = train(extractor, split.training, settings, dev, observe=step).record.settings.variance
            settings = settings.model_copy(update={"variance": variance})
        extracted = ExtractedSplit(extractor, settings, split)
        full, full_model = extracted.run_trial(settings, metric, split.observer(observe, "with every entry"))
        entry_of_predicate = plan.entry_numbers(extracted.data.extractor.vocabulary.keys)
        trials = [full]
        for name, entries in dropped.items():
            is_kept = ~np.isin(entry_of_predicate, list(map(plan.entries.index, entries)))
            if is_kept.all():
                trials.append(replace(full, seconds=0.0))
                continue
            has_fired.add(name)
            step = split.observer(observe, f"without {name}")
            trials.append(extracted.run_trial(settings, metric, step, is_kept, full_model)[0])
        return trials

    by_split = map_held_out(run_trials, extractor, examples, dev, n_folds)
    full, *without = map(Trial.join, zip(*by_split, strict=True))
    rows = []
    for (name, entries), trial in sorted(
        zip(dropped.items(), without, strict=True), key=lambda row: row[1].metric.merit
    ):
        change = difference(trial.metric, full.metric)
        low, high = gain_bounds(change, full.metric)
        verdict = (
            "keep" if high < 0 else "drop" if low > 0 else "unclear" if name in has_fired else "never fired"
        )
        rows.append({"template": name, "entries": entries, **trial.figures(), **change, "verdict": verdict})
    return {
        "metric": full.metric.name,
        "level": LEVEL,
        "examples": full.metric.n_examples,
        "folds": n_folds,
        "full": full.figures(),
        "without": rows,
    }


def _entries_to_drop(entries: list[str], groups: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Return each group, and then each entry that is in no group as a group of its own."""
    if not isinstance(groups, Mapping) or any(isinstance(own, str) or not own for own in groups.values()):
        raise TextmaxentError(f"groups should give a list of entries for each name, not {groups!r:.80}.")
    grouped = [entry for own in groups.values() for entry in own]
    for entry in grouped:
        if entry not in entries:
            raise TextmaxentError(f"The template has no entry {entry!r}. {suggest(str(entry), entries)}")
    alone = {entry: [entry] for entry in entries if entry not in grouped}
    for name in alone.keys() & groups.keys():
        raise TextmaxentError(
            f"The group {name!r} has the name of an entry that is not in it. Rename the group."
        )
    return {name: list(own) for name, own in groups.items()} | alone
