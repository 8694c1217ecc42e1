"""The recipe of training.

1. Extract the features, also of any `Extras`. With no dev data, hold out some examples if the settings need
them. 2. Fit a model without the held-out examples. 3. On those examples, choose the encoder's emphasis, the
variance, the temperature and the thresholds. 4. Unless they are dev data, fit again on all examples, from the
first weights, and keep those choices. 5. Name the predicates, and remove what the saved model does not need.
"""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from textmaxent._version import __version__
from textmaxent.base.errors import warn
from textmaxent.base.examples import AT_RANDOM, Examples
from textmaxent.base.keys import is_bias
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.model.model import Model
from textmaxent.model.weights import NO_ROWS
from textmaxent.templates.template import Training
from textmaxent.text.tokeniser import describe_spacy
from textmaxent.training.batches import check_examples
from textmaxent.training.calibration import calibrate
from textmaxent.training.few_labels.extras import Extras
from textmaxent.training.few_labels.views import with_helpful_views
from textmaxent.training.fit import Checkpoints, Fitter, Observer, held_out_loss
from textmaxent.training.held_out import HeldOut, set_aside
from textmaxent.training.partial_tags import check_training_tags, tag_pairs
from textmaxent.training.prior import set_up_fit
from textmaxent.training.privacy import min_ngram_count
from textmaxent.training.pruning import keep_strongest, without_idle_predicates
from textmaxent.training.settings import check_against_labels, complete_settings
from textmaxent.training.training_data import TrainingData, with_frequent_predicates
from textmaxent.training.training_set import extract_features

_VARIANCE_FACTOR = 3.0
_MAX_VARIANCE_STEPS = 5
_LOWER_EMPHASES = (0.2, 0.04, 0.01)
# An encoder does harm if multiplying its weights by this factor lowers the summed held-out loss by so much.
_ENCODER_TEST_FACTOR, _MIN_HARM_IN_NATS = 0.25, 2.0


def train(
    extractor: FeatureExtractor,
    examples: Examples,
    settings: Training,
    dev: Examples | None = None,
    *,
    extras: Extras | None = None,
    observe: Observer | None = None,
    checkpoints: Checkpoints | None = None,
) -> Model:
    """Train a model on examples in memory."""
    settings = complete_settings(settings, extractor.plan, has_dev=dev is not None)
    if observe:
        observe("extracting features", None)
    check_examples(extractor, examples)
    examples = examples.without_weightless()
    extras = (Extras() if extras is None else extras).for_data(extractor, examples, dev)
    with extractor.cache_vectors() if extractor.plan.task == "classify" else nullcontext():
        extractor = with_helpful_views(extractor, examples)
        if extras:
            return _train_with_extras(
                Fitter(observe, checkpoints), extractor, examples, settings, dev, extras
            )
        data = extract_features(extractor, examples, settings, dev)
    _check_labels(data, examples, settings, dev)
    return train_on(data, settings, observe=observe, checkpoints=checkpoints)


def _check_labels(data: TrainingData, examples: Examples, settings: Training, dev: Examples | None) -> None:
    plan, summary = data.extractor.plan, data.summary
    if plan.task == "tag":
        check_training_tags(summary.labels, lambda: tag_pairs(examples.labels or ()), dev)
    check_against_labels(settings, plan, summary.labels, summary.multi_label)


def _train_with_extras(
    fitter: Fitter,
    extractor: FeatureExtractor,
    examples: Examples,
    settings: Training,
    dev: Examples | None,
    extras: Extras,
) -> Model:
    """Follow the same steps, adding the extras anew for each fit, so no guess knows a held-out label."""

    def extract(labelled: Examples, held_out: Examples | None) -> TrainingData:
        fitter.report("extracting features")
        texts, described = extras.added_to(extractor, labelled)
        data = extract_features(extractor, texts, settings, held_out, holds_out=False, public=described)
        _check_labels(data, texts, settings, held_out)
        return data

    kept, aside = set_aside(extractor, settings, examples) if dev is None else (examples, None)
    data = extract(kept, aside or dev)
    if aside is None:
        model = train_on(data, settings, observe=fitter.observe, checkpoints=fitter.checkpoints)
    else:
        model = _fit_and_calibrate(fitter, data, settings, "training on a part", None)
        assert model.record.held_out is not None
        picks = {"source": "split", "random_picks": (aside.picked_by or []).count(AT_RANDOM)}
        model = model.with_record(held_out=model.record.held_out.model_copy(update=picks))
        if not model.record.interrupted:
            del data  # The two matrices need not be in memory at once.
            data = extract(examples, None)
            model = _refit_on_all(fitter, replace(model, pair_counts=NO_ROWS), data, settings)
        model = _name_predicates(without_idle_predicates(model), data)
    described = sum(map(len, extras.descriptions.texts.values())) if extras.descriptions else 0
    guessed = len(extras.pool or extras.taught or ())
    return model.with_record(examples=len(examples), descriptions=described, guessed=guessed)


def train_on(
    data: TrainingData,
    settings: Training,
    *,
    start: Model | None = None,
    observe: Observer | None = None,
    checkpoints: Checkpoints | None = None,
) -> Model:
    """Train a model on extracted data, in memory or streamed, from the weights of `start` if it is given.

    The settings must have been through `complete_settings`.
    """
    fitter = Fitter(observe, checkpoints)
    if data.held_out is None:
        model = _limit_features(fitter, fitter.fit(data, settings, "training", start), data, "training")
    elif data.held_out.is_dev:
        model = _fit_and_calibrate(fitter, data, settings, "training", start)
    else:
        data.check_memory(settings)  # Refuse now if only the first fit would have enough memory.
        model = _fit_and_calibrate(
            fitter, _training_part(data, settings), settings, "training on a part", start
        )
        if not model.record.interrupted:
            model = replace(model, pair_counts=NO_ROWS)  # This frees the counts, and what scoring has cached.
            model = _refit_on_all(fitter, model, data, settings)
    return _name_predicates(without_idle_predicates(model), data)


def _training_part(data: TrainingData, settings: Training) -> TrainingData:
    """Return the events that are not held out, with the predicates that are frequent enough in them."""
    ngram_count = min_ngram_count(settings, data.summary.n_examples)
    return with_frequent_predicates(data.without_held_out(), settings.min_count, ngram_count)


def _fit_and_calibrate(
    fitter: Fitter, data: TrainingData, settings: Training, stage: str, start: Model | None
) -> Model:
    """Fit a model, and make every choice that needs the held-out examples."""
    assert data.held_out is not None
    model = fitter.fit(data, settings, stage, start)
    if data.extractor.encoder and settings.encoder_emphasis is None and settings.prior != "none":
        model = _choose_encoder_emphasis(fitter, model, data, data.held_out)
    losses: dict[float, float] = {}
    if settings.variance == "auto" and not model.record.interrupted:
        model, losses = _choose_variance(fitter, model, data, data.held_out)
    model = _limit_features(fitter, model, data, stage)
    return calibrate(model, data.held_out, tuple(sorted(losses.items())))


def _refit_on_all(fitter: Fitter, first: Model, data: TrainingData, settings: Training) -> Model:
    """Fit on all examples, keeping what was chosen for the `first` model on the held-out ones."""
    chosen = first.record.settings
    if settings.variance != "auto":  # The default variance depends on the amount of data.
        chosen = chosen.model_copy(update={"variance": settings.variance})
    model = _limit_features(fitter, fitter.fit(data, chosen, "training", first), data, "training")
    model = replace(model, decision=first.decision.for_fit(model.decision))
    return model.with_record(held_out=first.record.held_out)


def _choose_encoder_emphasis(fitter: Fitter, model: Model, data: TrainingData, held_out: HeldOut) -> Model:
    """Lower the encoder's emphasis while it does harm. One that does not suit the data drowns the words."""
    for emphasis in _LOWER_EMPHASES:
        if model.record.interrupted or not _encoder_does_harm(model, held_out):
            break
        settings = model.record.settings.model_copy(update={"encoder_emphasis": emphasis})
        model = fitter.fit(data, settings, f"trying encoder emphasis {emphasis:g}")
    return model


def _encoder_does_harm(model: Model, held_out: HeldOut) -> bool:
    """Test whether the model is better with its encoder's weights shrunk, which needs no fit."""
    is_encoded = model.plan.is_encoded(model.extractor.vocabulary.keys)[model.weights.rows()]
    values = model.weights.values * np.where(is_encoded, np.float32(_ENCODER_TEST_FACTOR), np.float32(1))
    loss, n_predictions = held_out_loss(model, held_out)
    shrunk_loss, _ = held_out_loss(replace(model, weights=model.weights._replace(values=values)), held_out)
    return (loss - shrunk_loss) * n_predictions >= _MIN_HARM_IN_NATS


def _choose_variance(
    fitter: Fitter, first: Model, data: TrainingData, held_out: HeldOut
) -> tuple[Model, dict[float, float]]:
    """Raise the variance while the held-out loss falls. If the first step does not help, lower it instead.

    Return the best model, and the loss at each variance that was tried.
    """
    best, best_variance = first, first.record.settings.variance
    assert isinstance(best_variance, float)
    losses = {best_variance: held_out_loss(first, held_out)[0]}
    for factor in (_VARIANCE_FACTOR, 1 / _VARIANCE_FACTOR):
        for _ in range(_MAX_VARIANCE_STEPS):
            variance = float(f"{best_variance * factor:.3g}")
            settings = best.record.settings.model_copy(update={"variance": variance})
            tried = fitter.fit(data, settings, f"trying variance {variance:g}", best)
            if tried.record.interrupted:
                return best.with_record(stop_reason="interrupted"), losses
            losses[variance] = held_out_loss(tried, held_out)[0]
            if losses[variance] >= losses[best_variance]:
                break
            best, best_variance = tried, variance
        if best is not first:
            break
    return best, losses


def _limit_features(fitter: Fitter, model: Model, data: TrainingData, stage: str) -> Model:
    """If the model has more than `max_features` weights, keep the strongest and fit them again."""
    settings = model.record.settings
    if settings.max_features is None or len(model.weights.values) <= settings.max_features:
        return model
    strongest = keep_strongest(model.weights, data.predicate_counts(), settings.max_features)
    model = replace(model, weights=strongest)
    if model.record.interrupted:
        return model
    data = data.restricted((np.diff(strongest.indptr) > 0) | is_bias(data.extractor.vocabulary.keys))
    pairs = model.weights_over(data.extractor.vocabulary, model.labels) != 0
    setup = set_up_fit(data, settings)
    setup = replace(setup, prior=replace(setup.prior, pairs=pairs))
    return fitter.fit(data, settings, f"{stage}, the strongest weights", model, setup)


def _name_predicates(model: Model, data: TrainingData) -> Model:
    """Name the predicates that have a weight, and finish the model."""
    keys, has_weight = model.extractor.vocabulary.keys, np.diff(model.weights.indptr) > 0
    if not has_weight.any():
        warn(
            "The model has no weight left, so it answers every text alike. Check the template, l1 and prune. "
            "Numbers and word pairs that only one text holds are learnt only with keep_rare."
        )
    names = np.full(len(keys), "", object)
    names[has_weight], is_private = data.name_predicates(keys[has_weight])
    return finish_model(model, names.tolist(), is_private[data.extractor.vocabulary.find(keys)])


def finish_model(model: Model, names: Iterable[str], is_private: NDArray[np.bool_]) -> Model:
    """Store the predicates' names and the software's versions, and forget the words below `min_count`."""
    settings = model.record.settings
    extractor, word_tags = model.extractor.without_rare_values(settings.min_count), model.word_tags
    if settings.tag_dictionary:
        word_tags = word_tags[extractor.word_counts.look_up(model.extractor.word_counts.keys) > 0]
    joined = "".join([name.replace("\0", "␀") + "\0" for name in names])
    model = replace(
        model,
        extractor=extractor,
        word_tags=word_tags,
        is_private=is_private & (not settings.keep_rare),
        packed_names=np.frombuffer(joined.encode(errors="replace"), np.uint8).copy(),
    )
    spacy = describe_spacy(extractor.table_maker.tokeniser.nlp, bool(model.plan.template.pipeline))
    return model.with_record(versions={"textmaxent": __version__, **spacy})
