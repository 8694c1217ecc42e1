"""The whole of training.

    examples → extractor → binary matrix → problem → solver → model

Whatever has to be chosen on held-out data is chosen first, on the dev data or else on a part of the training
data. In the second case the model is then fitted again on everything, starting from where it stood.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from textmaxent._version import __version__
from textmaxent.base.errors import warn
from textmaxent.base.examples import Examples
from textmaxent.base.keys import is_bias
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.model import Model
from textmaxent.model.weights import NO_ROWS
from textmaxent.solvers.problem import Prior
from textmaxent.templates.schema import Training
from textmaxent.text.tokeniser import describe_spacy
from textmaxent.training.calibration import calibrate, fit_temperature, scored
from textmaxent.training.fit import Checkpoints, Observer
from textmaxent.training.fit import fit as fit_once
from textmaxent.training.partial_tags import check_training_tags, tag_pairs
from textmaxent.training.prior import prior_of, untrained_model
from textmaxent.training.privacy import min_pair_count
from textmaxent.training.pruning import strongest, without_idle_predicates
from textmaxent.training.settings import check_against_labels, complete
from textmaxent.training.training_set import HeldOut, TrainingData, extract_features

_Fit = Callable[..., Model]
_VARIANCE_STEP = 3.0
_MOST_VARIANCE_STEPS = 5
_LOWER_EMPHASES = (0.2, 0.04, 0.01)
_SHRUNK = 0.25
# In nats, over all the held-out events.
_LEAST_HARM = 2.0


def train(
    extractor: FeatureExtractor,
    examples: Examples | TrainingData,
    settings: Training,
    dev: Examples | None = None,
    *,
    start: Model | None = None,
    given_prior: tuple[Model, Prior] | None = None,
    observe: Observer | None = None,
    checkpoints: Checkpoints | None = None,
) -> Model:
    """`examples` may be extracted already: to fit them many times, or because they are not in memory.

    `start` has the weights to start from. `given_prior` takes the place of `untrained_model` and its prior.
    """
    observe = observe or (lambda stage, progress: None)
    if isinstance(examples, Examples):
        settings = complete(settings, extractor.plan, has_dev=dev is not None)
        observe("extracting features", None)
        data: TrainingData = extract_features(extractor, examples, settings, dev)
        if extractor.layout.task == "tag":
            check_training_tags(data.labels, lambda: tag_pairs(examples.labels or ()), dev)
        check_against_labels(settings, extractor.plan, data.labels, data.multi_label)
    else:
        data = examples
    fit, held_out = partial(fit_once, observe=observe, checkpoints=checkpoints), data.held_out

    if held_out is None:
        model = _within_budget(fit, fit(data, settings, "training", start, given_prior), data, "training")
    elif held_out.is_dev:
        model = _fit_and_calibrate(fit, data, settings, "training", start)
    else:
        data.check_memory(settings)  # The part may fit where the whole does not.
        cutoffs = settings.min_count, min_pair_count(settings, data.n_examples)
        model = _fit_and_calibrate(
            fit, data.without_held_out(*cutoffs), settings, "training on a part", start
        )
        if not model.record.interrupted:
            chosen = model.record.settings
            if settings.variance != "auto":
                chosen = chosen.model_copy(update={"variance": settings.variance})
            # The second fit needs only the weights, and not the counts or what scoring has cached.
            model = replace(model, pair_counts=NO_ROWS)
            final = _within_budget(fit, fit(data, chosen, "training", model), data, "training")
            decision = model.decision.for_fit(final.decision)
            model = replace(final, decision=decision).recording(held_out=model.record.held_out)

    model = without_idle_predicates(model)
    if not len(model.weights.values):
        warn(
            "The model has no weight left, so it answers every text alike. Check the template, l1 and prune. "
            "Numbers and word pairs that only one text holds are learnt only with keep_rare."
        )
    has_weight, names = np.diff(model.weights.indptr) > 0, np.full(len(model.variances), "", object)
    keys = model.extractor.vocabulary.keys
    names[has_weight] = data.names(keys[has_weight])
    return finished(model, names.tolist(), data.is_private[data.extractor.vocabulary.find(keys)])


def finished(model: Model, names: Iterable[str], is_private: NDArray[np.bool_]) -> Model:
    """With its predicates' names and the versions that made it, and no trace of what `min_count` dropped."""
    settings = model.record.settings
    extractor, word_tags = model.extractor.without_rare_values(settings.min_count), model.word_tags
    if settings.tag_dictionary:
        word_tags = word_tags[extractor.word_counts.look_up(model.extractor.word_counts.keys) > 0]
    is_private = is_private & (not settings.keep_rare)
    model = replace(model, extractor=extractor, word_tags=word_tags, is_private=is_private)
    joined = "".join([name.replace("\0", "␀") + "\0" for name in names])
    spacy = describe_spacy(model.extractor.tables.tokeniser.nlp, bool(model.plan.template.pipeline))
    model = replace(model, packed_names=np.frombuffer(joined.encode(errors="replace"), np.uint8).copy())
    return model.recording(versions={"textmaxent": __version__, **spacy})


def _fit_and_calibrate(
    fit: _Fit, data: TrainingData, settings: Training, stage: str, start: Model | None
) -> Model:
    assert data.held_out is not None
    model, losses = fit(data, settings, stage, start), dict[float, float]()
    if data.extractor.source and settings.encoder_emphasis is None and settings.prior != "none":
        model = _restrain_encoder(fit, model, data, data.held_out)
    if settings.variance == "auto" and not model.record.interrupted:
        model = _walk_variances(fit, model, data, data.held_out, losses)
    return calibrate(_within_budget(fit, model, data, stage), data.held_out, tuple(sorted(losses.items())))


def _within_budget(fit: _Fit, model: Model, data: TrainingData, stage: str) -> Model:
    """With `max_features`, the strongest weights are trained again without the others."""
    settings, vocabulary = model.record.settings, data.extractor.vocabulary
    if settings.max_features is None or len(model.weights.values) <= settings.max_features:
        return model
    model = replace(model, weights=strongest(model.weights, data.uses(), settings.max_features))
    if model.record.interrupted:
        return model
    data = data.restricted((np.diff(model.weights.indptr) > 0) | is_bias(vocabulary.keys))
    untrained = untrained_model(data, settings)
    prior = replace(
        prior_of(untrained), pairs=model.weights_over(data.extractor.vocabulary, data.labels) != 0
    )
    return fit(data, settings, f"{stage}, the strongest weights", model, (untrained, prior))


def _restrain_encoder(fit: _Fit, model: Model, data: TrainingData, held_out: HeldOut) -> Model:
    """An encoder that does not suit the data drowns the words. Shrinking its weights is a cheap test."""

    def loss_of(tried: Model) -> float:
        _, held = scored(tried, held_out)
        return held.log_loss(*fit_temperature(held)) * held.targets.size

    for emphasis in _LOWER_EMPHASES:
        is_encoded = model.plan.is_encoded(model.extractor.vocabulary.keys)[model.weights.rows()]
        values = model.weights.values * np.where(is_encoded, np.float32(_SHRUNK), np.float32(1))
        shrunk = replace(model, weights=model.weights._replace(values=values))
        if model.record.interrupted or loss_of(model) - loss_of(shrunk) < _LEAST_HARM:
            break
        settings = model.record.settings.model_copy(update={"encoder_emphasis": emphasis})
        model = fit(data, settings, f"trying encoder emphasis {emphasis:g}", None)
    return model


def _walk_variances(
    fit: _Fit, best: Model, data: TrainingData, held_out: HeldOut, losses: dict[float, float]
) -> Model:
    """Go up from the default while the held-out loss falls, or else down. Each fit starts from the best."""

    def variance_of(model: Model) -> float:
        assert isinstance(model.record.settings.variance, float)
        return model.record.settings.variance

    def loss_of(model: Model) -> float:
        """At the best temperature: it judges how labels are ranked, not how boldly."""
        if variance_of(model) not in losses:
            _, held = scored(model, held_out)
            losses[variance_of(model)] = held.log_loss(*fit_temperature(held))
        return losses[variance_of(model)]

    first = best
    for factor in (_VARIANCE_STEP, 1 / _VARIANCE_STEP):
        for _ in range(_MOST_VARIANCE_STEPS):
            variance = float(f"{variance_of(best) * factor:.3g}")
            settings = best.record.settings.model_copy(update={"variance": variance})
            tried = fit(data, settings, f"trying variance {variance:g}", best)
            if tried.record.interrupted:
                return best.recording(stop_reason="interrupted")
            if loss_of(tried) >= loss_of(best):
                break
            best = tried
        if best is not first:
            break
    return best
