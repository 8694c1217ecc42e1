"""What example weights and class weights must not do to the prior."""

import copy

import numpy as np
import pytest

from tests.support import demo, demo_pos, sms
from textmaxent import MaxEnt, SequenceTagger, TemplateVectorizer, TextClassifier, TextmaxentError, load

TEXTS, LABELS = demo("train")
TESTS = demo("test")[0]

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")


@pytest.mark.parametrize("weight", [0.1, 1 / 400, 1e-12])
@pytest.mark.parametrize(
    ("settings", "options", "multi_label"),
    [
        ({}, {}, False),
        ({}, {}, True),
        ({}, {"memory_limit": "8GB"}, False),
        ({"prior": "flat"}, {}, False),
        ({"variance": "auto"}, {}, False),
        ({"solver": "lbfgs"}, {}, False),
        ({"solver": "dual"}, {}, False),
    ],
)
def test_weights_that_are_all_small_give_the_unweighted_model(
    weight, settings, options, multi_label, tmp_path
):
    labels = [[label] for label in LABELS] if multi_label else LABELS
    plain = TextClassifier("words", **settings).fit(TEXTS, labels, **options)
    TextClassifier("words", **settings).fit(TEXTS, labels, [weight] * 400, **options).save(tmp_path / "m.tmx")
    np.testing.assert_allclose(
        load(tmp_path / "m.tmx").predict_proba(TESTS), plain.predict_proba(TESTS), atol=0.02
    )


def test_so_do_small_class_weights_and_a_taggers_weights():
    plain = TextClassifier("words").fit(TEXTS, LABELS)
    small = TextClassifier("words", class_weight=dict.fromkeys(LABELS, 0.001)).fit(TEXTS, LABELS)
    np.testing.assert_allclose(small.predict_proba(TESTS), plain.predict_proba(TESTS), atol=0.02)
    (sentences, tags), tests = demo_pos("train"), demo_pos("test")[0]
    plain, small = (SequenceTagger().fit(sentences, tags, weights) for weights in (None, [1 / 150] * 150))
    np.testing.assert_allclose(
        *(np.concatenate(one.predict_proba(tests)) for one in (small, plain)), atol=0.02
    )


def test_small_weights_change_no_update():
    new = (["gift wrap it please", "wrap it as a present"], ["gifts"] * 2)
    plain, small = (
        TextClassifier("words").fit(TEXTS, LABELS, weights) for weights in (None, [1 / 400] * 400)
    )
    expected = copy.copy(plain).update(*new).predict_proba(TESTS + new[0])
    for updated in (plain.update(*new, [1e-4] * 2), small.update(*new)):
        np.testing.assert_allclose(updated.predict_proba(TESTS + new[0]), expected, atol=0.02)


def test_a_given_variance_is_the_variance_in_the_objective():
    settings = {"prior": "flat", "tol": 1e-8, "prune": 0}
    small = TextClassifier("words", variance=10, **settings).fit(TEXTS, LABELS, [0.01] * 400)
    tight = TextClassifier("words", variance=0.1, **settings).fit(TEXTS, LABELS)
    np.testing.assert_allclose(small.predict_proba(TESTS), tight.predict_proba(TESTS), atol=1e-4)


def test_weights_too_small_to_train_on_are_refused():
    with pytest.raises(TextmaxentError, match="Multiply them"):
        TextClassifier("words").fit(TEXTS, LABELS, [1e-30] * 400)


@pytest.mark.parametrize("options", [{}, {"memory_limit": "8GB"}])
def test_example_weights_that_follow_the_label_are_class_weights(options):
    weights = [50 if label == "billing" else 1 for label in LABELS]
    by_example = TextClassifier("words", calibrate=False).fit(TEXTS, LABELS, weights, **options)
    by_class = TextClassifier("words", calibrate=False, class_weight={"billing": 50}).fit(
        TEXTS, LABELS, **options
    )
    plain = TextClassifier("words", calibrate=False).fit(TEXTS, LABELS, **options)
    np.testing.assert_allclose(by_example._model.variances, plain._model.variances, rtol=1e-5)
    np.testing.assert_allclose(by_example.predict_proba(TESTS), by_class.predict_proba(TESTS), atol=1e-3)


def test_a_few_rows_that_are_weighted_otherwise_do_not_bring_the_lost_recall_back(corpora):
    ham, spam = sms(corpora)
    texts, labels = ham[:2980] + spam[:20], ["ham"] * 2980 + ["spam"] * 20
    plain, heavy = (
        np.mean(TextClassifier().fit(texts, labels, weights).predict(spam[20:]) == "spam")
        for weights in (None, [1000] + [1] * 2980 + [1000] * 19)
    )
    assert heavy > plain + 0.1


def test_the_bare_trainer_takes_small_weights_alike():
    matrix = TemplateVectorizer("words").fit_transform(TEXTS)
    plain, small = (MaxEnt().fit(matrix, LABELS, weights) for weights in (None, [1 / 400] * 400))
    np.testing.assert_allclose(small.predict_proba(matrix), plain.predict_proba(matrix), atol=0.01)


def test_a_heavier_class_never_loses_recall(corpora):
    ham, spam = sms(corpora)
    texts, labels = ham[:2980] + spam[:20], ["ham"] * 2980 + ["spam"] * 20
    recalls = [
        np.mean(TextClassifier(class_weight=weights).fit(texts, labels).predict(spam[20:]) == "spam")
        for weights in ({"spam": 0.2}, None, {"spam": 5}, "balanced", {"spam": 1000})
    ]
    assert recalls == sorted(recalls)
    assert recalls[-1] > recalls[1] + 0.1


def test_a_taggers_flat_prior_is_the_same_whether_or_not_pairs_are_counted():
    def trained(weights):
        model = SequenceTagger().fit([["a", "b", "a"], ["b", "c"]], [list("XYX"), list("YZ")], weights)._model
        return model.record.settings.variance, model.weights.values.tolist()

    # Any weight other than 1 has the pairs counted, and weights below 1 are scaled up to it.
    variance, weights = trained([0.5, 0.5])
    assert (variance / 2, weights) == trained(None)
