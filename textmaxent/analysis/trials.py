"""Many fits of one split of the data, which is tokenised and extracted only once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from textmaxent.analysis.folds import split_folds
from textmaxent.analysis.predictions import predict_batches
from textmaxent.analysis.significance import PrimaryMetric, primary_metric
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Floats
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.labels import sorted_labels
from textmaxent.model.model import Model
from textmaxent.templates.schema import Training
from textmaxent.training.batches import held_out_part
from textmaxent.training.fit import Observer
from textmaxent.training.partial_tags import check_training_tags, tag_pairs
from textmaxent.training.settings import check_against_labels
from textmaxent.training.train import train
from textmaxent.training.training_set import extract_features

USUAL_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Trial:
    """How one model did on held-out examples, and what it cost."""

    primary_metric: PrimaryMetric
    losses: Floats
    predicates: float
    features: float
    firings: float
    """The predicates of an average event. The time to train and to predict grows with it."""
    seconds: float

    @property
    def log_loss(self) -> float:
        return float(np.nanmean(self.losses))

    @staticmethod
    def join(parts: list["Trial"]) -> "Trial":
        """Several folds as one: the mean size, and the total time."""
        sizes = np.mean([(part.predicates, part.features, part.firings) for part in parts], axis=0).tolist()
        return Trial(
            PrimaryMetric.join([part.primary_metric for part in parts]),
            np.concatenate([part.losses for part in parts]),
            sizes[0],
            sizes[1],
            sizes[2],
            sum(part.seconds for part in parts),
        )

    def figures(self) -> dict[str, float]:
        return {
            "score": self.primary_metric.score,
            "log_loss": self.log_loss,
            "predicates": round(self.predicates),
            "features": round(self.features),
            "firings": self.firings,
            "seconds": self.seconds,
        }


def splits(
    extractor: FeatureExtractor, examples: Examples, dev: Examples | None, n_folds: int | None
) -> Iterator[tuple[Examples, Examples]]:
    """The dev data, or each of the folds, or else one fifth of the examples."""
    if dev is not None and n_folds is not None:
        raise TextmaxentError("Dev data and folds are two ways to hold data out. Give one or the other.")
    if dev is not None:
        return iter([(examples, dev)])
    if n_folds is None:
        first = islice(split_folds(extractor, examples, USUAL_FOLDS), 1)
        if examples.picked_by is None:
            return first
        examples = examples.without_weightless()  # One fold would hold too few of the random picks.
        return iter([examples.parted(~held_out_part(examples, USUAL_FOLDS))])
    return split_folds(extractor, examples, n_folds)


class Split:
    def __init__(
        self, extractor: FeatureExtractor, settings: Training, kept: Examples, aside: Examples
    ) -> None:
        """`settings` are completed ones, with the lowest `min_count` that will be tried."""
        self.data = replace(extract_features(extractor, kept, settings, aside), sites=None)
        assert self.data.held_out is not None
        self._held = self.data.held_out.batches
        # A rare label may fall wholly in this fold.
        labels = sorted_labels(chain(self.data.labels, *(batch.labels for batch in self._held)))
        if extractor.layout.task == "tag":
            check_training_tags(labels, lambda: tag_pairs(kept.labels or ()), aside)
        check_against_labels(settings, extractor.plan, labels, self.data.multi_label)

    def run(
        self,
        settings: Training,
        observe: Observer,
        kept: NDArray[np.bool_] | None = None,
        start: Model | None = None,
    ) -> tuple[Trial, Model]:
        """Fit the `kept` predicates, starting from another model's weights."""
        began = perf_counter()
        data = self.data if kept is None or kept.all() else self.data.restricted(kept)
        model = train(data.extractor, data, settings, start=start, observe=observe)
        seconds = perf_counter() - began
        predictions = predict_batches(model, self._held)
        uses = data.uses()
        if settings.max_features:
            uses = uses[data.extractor.vocabulary.find(model.extractor.vocabulary.keys)]
        trial = Trial(
            primary_metric(predictions),
            predictions.losses,
            sum(model.record.predicates.values()),
            len(model.weights.values),
            float(uses.sum() / data.n_events),
            seconds,
        )
        return trial, model
