"""The one training path: examples → shards → inventory → events → weights → model.

Whatever has to be chosen on held-out data is chosen first, on the dev data or else on a part of the training
data. In the second case the model is then trained again on everything, starting from where it stood.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.keys import rule_numbers
from textmaxent.features.extractor import Extractor
from textmaxent.maxent.problem import Progress
from textmaxent.model.bundle import Model
from textmaxent.model.corpus import Corpus, CorpusInMemory
from textmaxent.model.fitting import Anchor, Fit, fit
from textmaxent.model.holding_out import adjust_to_held_out, calibrated_loss, score_held_out
from textmaxent.model.inventory import training_labels, warn_of_idle_entries
from textmaxent.model.labels import Label, is_label_list
from textmaxent.model.settings import check_against_labels, complete
from textmaxent.model.shards import Shard, check_examples, make_shards
from textmaxent.model.shrinking import strongest_pairs
from textmaxent.model.splitting import held_out_part
from textmaxent.model.training_set import Encoded
from textmaxent.templates.schema import Training

Observer = Callable[[str, Progress | None], bool | None]
"""Told the stage and, after each iteration, the progress. Returning True ends training with what it has."""

FEWEST_TO_SPLIT = 50
_FEWEST_HELD_OUT = 5
_MOST_HELD_OUT = 10_000
_VARIANCE_STEP = 3.0
_MOST_VARIANCE_STEPS = 5


@dataclass(frozen=True, eq=False)
class Trained:
    """A fit, with the events that it was fitted to."""

    fit: Fit
    data: Encoded

    @property
    def interrupted(self) -> bool:
        return self.fit.record.stop_reason == "interrupted"


def train(
    extractor: Extractor,
    settings: Training,
    examples: Examples,
    dev: Examples | None = None,
    observe: Observer | None = None,
    adapt: Callable[[Corpus], Corpus] | None = None,
) -> Model:
    """`adapt` may wrap the corpus, as checkpoints do."""
    observe = observe or _ignore
    settings = complete(settings, extractor.plan, has_dev=dev is not None)
    observe("tokenising", None)
    kept, aside = _split(extractor, settings, examples) if dev is None else (examples, None)
    shards = list(make_shards(extractor, kept))
    held_examples = aside if dev is None else dev
    held = [] if held_examples is None else list(make_shards(extractor, held_examples))
    corpus = CorpusInMemory(extractor, shards)
    return train_corpus(adapt(corpus) if adapt else corpus, settings, held, observe, is_dev=dev is not None)


def train_corpus(
    corpus: Corpus, settings: Training, held: Sequence[Shard], observe: Observer, *, is_dev: bool
) -> Model:
    """`settings` are completed ones. `held` is the dev data, or else what was set aside from the corpus."""
    everything = corpus if is_dev or not held else corpus.plus(held)
    found, multi_label = everything.found_labels()
    labels = training_labels(found, multi_label)
    check_against_labels(settings, corpus.extractor.plan, labels, multi_label)
    if is_dev and not held:
        raise TextmaxentError("The dev data has no examples.")

    if not held:
        trained = _fit_corpus(corpus, settings, labels, observe, warns=True)
        return corpus.finish(trained.fit, trained.data)
    first = _choose(corpus, settings, held, labels, observe, is_dev=is_dev)
    if is_dev or first.interrupted:
        return corpus.finish(first.fit, first.data)
    chosen, start = first.fit.record, first.fit.model()
    del first
    settings = chosen.settings if settings.variance == "auto" else settings
    trained = _fit_corpus(everything, settings, labels, observe, start=start, warns=True)
    decision = start.decision.for_fit(trained.fit.decision)
    model = everything.finish(replace(trained.fit, decision=decision), trained.data)
    return model.recording(held_out=chosen.held_out)


def labels_of(shards: Sequence[Shard]) -> tuple[Label, ...]:
    multi_label = any(shard.label_bounds is not None for shard in shards)
    return training_labels((label for shard in shards for label in shard.labels), multi_label)


def _fit_corpus(
    corpus: Corpus,
    settings: Training,
    labels: tuple[Label, ...],
    observe: Observer,
    *,
    start: Model | None = None,
    warns: bool,
) -> Trained:
    data = _extract(corpus, settings, labels, observe, warns)
    return fit_events(data, settings, observe, start)


def fit_events(
    data: Encoded,
    settings: Training,
    observe: Observer,
    start: Model | None = None,
    dev: Sequence[Shard] = (),
) -> Trained:
    """One fit of events that are already extracted, with completed settings."""
    return _within_budget(_fit(data, settings, observe, "training", start, dev), observe, "training", dev)


def _ignore(stage: str, progress: Progress | None) -> None:
    return None


def sets_aside(extractor: Extractor, settings: Training, labels: Sequence[object]) -> bool:
    """Whether training with no dev data holds out a part of the examples that have these labels."""
    multi_label = extractor.plan.task == "classify" and any(map(is_label_list, labels))
    if not (settings.calibrate or multi_label or "auto" in (settings.variance, settings.recall_bias)):
        return False
    if len(labels) < FEWEST_TO_SPLIT and settings.variance == "auto":
        raise TextmaxentError(
            f"Choosing the variance needs dev data or at least {FEWEST_TO_SPLIT} examples, and there are "
            f"{len(labels)}."
        )
    return len(labels) >= FEWEST_TO_SPLIT


def _split(extractor: Extractor, settings: Training, examples: Examples) -> tuple[Examples, Examples | None]:
    check_examples(extractor, examples)
    examples = examples.without_weightless()
    labels = examples.labels or []
    if not sets_aside(extractor, settings, labels):
        return examples, None
    aside = held_out_part(examples, max(5, len(labels) // _MOST_HELD_OUT))
    if is_enough_held_out(int(aside.sum()), settings):
        return examples.parted(~aside)
    return examples, None


def is_enough_held_out(count: int, settings: Training) -> bool:
    if count < _FEWEST_HELD_OUT and settings.variance == "auto":
        raise TextmaxentError(
            "Choosing the variance needs dev data, or more different examples of each label."
        )
    return count >= _FEWEST_HELD_OUT


def _extract(
    corpus: Corpus, settings: Training, labels: tuple[Label, ...], observe: Observer, warns: bool
) -> Encoded:
    observe("extracting features", None)
    data = corpus.encode(labels, settings.min_count)
    if warns:
        warn_of_idle_entries(corpus.extractor.plan, data.inventory.index.keys)
    return data


def _fit(
    data: Encoded,
    settings: Training,
    observe: Observer,
    stage: str,
    start: Model | None = None,
    dev: Sequence[Shard] = (),
    anchor: Anchor | None = None,
) -> Trained:
    observe(stage, None)
    anchor = anchor or Anchor(start=None if start is None else start.weights_over(data.inventory))
    stopper = _EarlyStopper(dev, settings.patience) if settings.patience and dev else None

    def watch(progress: Progress, current: Callable[[], Fit] | None) -> bool:
        is_stale = stopper is not None and current is not None and stopper.is_stale(progress, current())
        return bool(observe(stage, progress)) or is_stale

    result = fit(data, settings, anchor, watch)
    if stopper is not None and stopper.stopped:
        result = stopper.best_of(result)
    if isinstance(settings.recall_bias, float):
        result = replace(
            result, decision=result.decision.model_copy(update={"recall_bias": settings.recall_bias})
        )
    return Trained(result, data)


class _EarlyStopper:
    def __init__(self, dev: Sequence[Shard], patience: int) -> None:
        self._dev = dev
        self._patience = patience
        self._best: tuple[float, int, Fit] | None = None
        self.stopped = False

    def is_stale(self, progress: Progress, current: Fit) -> bool:
        loss = score_held_out(current.model(), self._dev).log_loss()
        if self._best is None or loss < self._best[0]:
            self._best = (loss, progress.iteration, current)
        self.stopped = progress.iteration - self._best[1] >= self._patience
        return self.stopped

    def best_of(self, last: Fit) -> Fit:
        assert self._best is not None
        history = last.record.objective_history[: self._best[1]]
        record = last.record.model_copy(update={"objective_history": history, "stop_reason": "early"})
        return replace(self._best[2], record=record)


def _within_budget(trained: Trained, observe: Observer, stage: str, dev: Sequence[Shard] = ()) -> Trained:
    """With `max_features`, the strongest weights are trained again without the others."""
    settings = trained.fit.record.settings
    if settings.max_features is None or np.count_nonzero(trained.fit.weights) <= settings.max_features:
        return trained
    pairs = strongest_pairs(trained.fit, trained.data.uses(), settings.max_features)
    if trained.interrupted:
        return replace(trained, fit=replace(trained.fit, weights=trained.fit.weights * pairs))
    kept = pairs.any(axis=1) | (rule_numbers(trained.data.inventory.index.keys) == 0)
    anchor = Anchor(start=(trained.fit.weights * pairs)[kept], pairs=pairs[kept])
    return _fit(trained.data.restricted(kept), settings, observe, stage, dev=dev, anchor=anchor)


def _choose(
    corpus: Corpus,
    settings: Training,
    held: Sequence[Shard],
    labels: tuple[Label, ...],
    observe: Observer,
    *,
    is_dev: bool,
) -> Trained:
    stage = "training" if is_dev else "training on a part"
    data = _extract(corpus, settings, labels, observe, warns=is_dev)
    trained = _fit(data, settings, observe, stage, dev=held)
    path: dict[float, float] = {}
    if settings.variance == "auto" and not trained.interrupted:
        trained = _walk_variances(trained, held, observe, path)
    trained = _within_budget(trained, observe, stage, held)
    model = trained.fit.model()
    if settings.tag_dictionary:
        model = replace(model, word_tags=corpus.word_tags(model.inventory))
    model = adjust_to_held_out(model, settings, held, is_dev=is_dev)
    assert model.record.held_out is not None
    model = model.recording(
        held_out=model.record.held_out.model_copy(update={"variance_path": tuple(sorted(path.items()))})
    )
    return replace(trained, fit=replace(trained.fit, decision=model.decision, record=model.record))


def _walk_variances(
    best: Trained, held: Sequence[Shard], observe: Observer, path: dict[float, float]
) -> Trained:
    """Go up from the default while the held-out loss falls, or else down, starting each fit from the best."""

    def loss_of(trained: Trained) -> float:
        variance = trained.fit.record.settings.variance
        assert isinstance(variance, float)
        if variance not in path:
            path[variance] = calibrated_loss(trained.fit.model(), held)
        return path[variance]

    first = best
    for factor in (_VARIANCE_STEP, 1 / _VARIANCE_STEP):
        for _ in range(_MOST_VARIANCE_STEPS):
            settings = best.fit.record.settings
            assert isinstance(settings.variance, float)
            variance = float(f"{settings.variance * factor:.3g}")
            settings = settings.model_copy(update={"variance": variance})
            anchor = Anchor(start=best.fit.weights)
            tried = _fit(
                best.data, settings, observe, f"trying variance {variance:g}", dev=held, anchor=anchor
            )
            if tried.interrupted:
                record = best.fit.record.model_copy(update={"stop_reason": "interrupted"})
                return replace(best, fit=replace(best.fit, record=record))
            if loss_of(tried) >= loss_of(best):
                break
            best = tried
        if best is not first:
            break
    return best
