"""Fits many models to one split of the data, whose features are extracted only once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from statistics import fmean
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.folds import Split
from textmaxent.analysis.metrics.predictions import predict_batches
from textmaxent.analysis.metrics.primary import BY_WORDS, PrimaryMetric, primary_metric
from textmaxent.base.arrays import Floats
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.labels import sorted_labels
from textmaxent.model.model import Model
from textmaxent.templates.template import Training
from textmaxent.training.fit import Observer
from textmaxent.training.partial_tags import check_training_tags, tag_pairs
from textmaxent.training.settings import check_against_labels
from textmaxent.training.train import train_on
from textmaxent.training.training_set import extract_features


@dataclass(frozen=True, eq=False)
class Trial:
    """How well one model scored on held-out examples, and what it cost."""

    metric: PrimaryMetric
    losses: Floats
    """The log loss of each held-out event."""
    n_predicates: float
    n_features: float
    firings: float
    """How many predicates fire in an average event. The time to train and to predict grows with it."""
    seconds: float
    by_words: Sequence[PrimaryMetric]
    """For a tagger, its accuracy on known words and on unknown ones."""

    @property
    def log_loss(self) -> float:
        return float(np.nanmean(self.losses))

    @staticmethod
    def join(folds: Sequence["Trial"]) -> "Trial":
        """Pool the trials of several folds. Sizes are averaged, and times are added."""
        return Trial(
            PrimaryMetric.join([fold.metric for fold in folds]),
            np.concatenate([fold.losses for fold in folds]),
            fmean(fold.n_predicates for fold in folds),
            fmean(fold.n_features for fold in folds),
            fmean(fold.firings for fold in folds),
            sum(fold.seconds for fold in folds),
            list(map(PrimaryMetric.join, zip(*(fold.by_words for fold in folds), strict=True))),
        )

    def word_scores(self) -> dict[str, float | None]:
        return {metric.name: metric.score if metric.effective_size else None for metric in self.by_words}

    def figures(self) -> dict[str, float | None]:
        """Return its row in the results of `ablate` and `tune`."""
        return {
            "score": self.metric.score,
            **self.word_scores(),
            "log_loss": self.log_loss,
            "predicates": round(self.n_predicates),
            "features": round(self.n_features),
            "firings": self.firings,
            "seconds": self.seconds,
        }


class ExtractedSplit:
    """A split with its features extracted, ready for any number of trials."""

    def __init__(self, extractor: FeatureExtractor, settings: Training, split: Split) -> None:
        """The `settings` must be complete, and have the lowest `min_count` that any trial will use."""
        self.observer = split.observer
        self.data = replace(extract_features(extractor, split.training, settings, split.held_out), sites=None)
        assert self.data.held_out is not None
        self._held_out = self.data.held_out.batches
        # The checks see the held-out labels too, since all the examples of a rare label may be held out.
        labels = sorted_labels(chain(self.data.labels, *(batch.labels for batch in self._held_out)))
        if extractor.schema.task == "tag":
            check_training_tags(labels, lambda: tag_pairs(split.training.labels or ()), split.held_out)
        check_against_labels(settings, extractor.plan, labels, self.data.multi_label)

    def run_trial(
        self,
        settings: Training,
        metric: str | None,
        observe: Observer,
        is_kept: NDArray[np.bool_] | None = None,
        start: Model | None = None,
    ) -> tuple[Trial, Model]:
        """Fit a model and score it. `is_kept` selects its predicates, and `start` gives its first weights."""
        began = perf_counter()
        data = self.data if is_kept is None or is_kept.all() else self.data.restricted(is_kept)
        model = train_on(data, settings, start=start, observe=observe)
        seconds = perf_counter() - began
        predictions = predict_batches(model, self._held_out)
        uses = data.predicate_counts()
        if settings.max_features:
            uses = uses[data.extractor.vocabulary.find(model.extractor.vocabulary.keys)]
        trial = Trial(
            primary_metric(predictions, metric),
            predictions.losses,
            sum(model.record.predicates.values()),
            len(model.weights.values),
            float(uses.sum() / data.n_events),
            seconds,
            [primary_metric(predictions, name) for name in BY_WORDS if predictions.is_tagged],
        )
        return trial, model
