"""What each template is worth: the held-out score without it."""

from collections import defaultdict
from typing import Any

from textmaxent.analysis.folds import as_step
from textmaxent.analysis.significance import LEVEL, difference
from textmaxent.analysis.trials import USUAL_FOLDS, Split, Trial, splits
from textmaxent.base.examples import Examples
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.templates.schema import Training
from textmaxent.training.fit import Observer
from textmaxent.training.settings import complete
from textmaxent.training.train import train

# One fifth of fewer examples than this would show nothing, and all five folds of them cost little.
_FEWEST_FOR_ONE_SPLIT = 1000


def ablate(
    extractor: FeatureExtractor,
    settings: Training,
    examples: Examples,
    dev: Examples | None = None,
    n_folds: int | None = None,
    observe: Observer | None = None,
) -> dict[str, Any]:
    """The object that `ablate --json` prints. Each fit starts from the full model's weights."""
    plan = extractor.plan
    settings = complete(settings, plan, has_dev=dev is not None)
    if dev is None and n_folds is None and len(examples) < _FEWEST_FOR_ONE_SPLIT:
        n_folds = USUAL_FOLDS
    whole: list[Trial] = []
    without: dict[str, list[Trial]] = defaultdict(list)
    with extractor.remembering():
        for fold, (kept, aside) in enumerate(splits(extractor, examples, dev, n_folds), 1):
            where = f"fold {fold} of {n_folds}, " if n_folds else ""
            if settings.variance == "auto":
                chosen = train(
                    extractor, kept, settings, dev, observe=as_step(observe, "choosing the variance")
                )
                settings = settings.model_copy(update={"variance": chosen.record.settings.variance})
            split = Split(extractor, settings, kept, aside)
            trial, full = split.run(settings, as_step(observe, f"{where}with every template"))
            whole.append(trial)
            owners = plan.entry_numbers(split.data.extractor.vocabulary.keys)
            for number, entry in enumerate(plan.entries[1:], 1):
                step, stays = as_step(observe, f"{where}without {entry}"), owners != number
                without[entry].append(trial if stays.all() else split.run(settings, step, stays, full)[0])

    baseline = Trial.join(whole)
    rows = [
        {"template": entry, **trial.figures(), **difference(trial.primary_metric, baseline.primary_metric)}
        for entry, trial in zip(without, map(Trial.join, without.values()), strict=True)
    ]
    return {
        "metric": baseline.primary_metric.name,
        "level": LEVEL,
        "examples": len(baseline.primary_metric.terms),
        "folds": n_folds,
        "full": baseline.figures(),
        "without": sorted(rows, key=lambda row: row["difference"]),
    }
