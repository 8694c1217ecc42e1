"""With many labels nothing has the size predicates × labels, and the answers are those of the dense path."""

import re

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, logsumexp

from benchmarks.products import product_titles
from tests.support import extractor_for
from textmaxent import TextClassifier
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Index
from textmaxent.base.sparse import as_matrix
from textmaxent.model.weights import SparseWeights
from textmaxent.templates.template import Training
from textmaxent.training import precision, settings
from textmaxent.training.calibration import ScoredEvents, choose_thresholds, fit_temperature
from textmaxent.training.pruning import negligible_size, prune
from textmaxent.training.training_data import LengthScaling
from textmaxent.training.training_set import extract_features, set_bits
from textmaxent.training.updating import pseudo_examples
from textmaxent.training.updating.merging import _bits_set_in

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.base.errors.TextmaxentWarning")

WORDS = {"features": {"word": "lower"}}
TITLES, LABELS = product_titles(600, 40)
NEW_TITLES, NEW_LABELS = product_titles(150, 40, seed=1)


def as_lists(labels):
    return [[label, f"department {int(label.split()[1]) // 20}"] for label in labels]


@pytest.fixture
def go_sparse(monkeypatch):
    def go():
        monkeypatch.setattr(settings, "_MAX_DENSE_LABELS", 2)
        monkeypatch.setattr(settings, "_MAX_DENSE_WEIGHTS", 0)
        monkeypatch.setattr("textmaxent.base.arrays.MAX_SLICE_CELLS", 5000)

    return go


@pytest.mark.parametrize(
    ("options", "multi_label"),
    [({}, False), ({"pairs": "seen"}, False), ({"max_features": 1500}, False), ({}, True)],
)
def test_training_and_updating_agree_with_the_dense_path(options, multi_label, go_sparse):
    old, new = (as_lists(one) if multi_label else one for one in (LABELS, NEW_LABELS))
    new = [label if multi_label or at % 10 else "another" for at, label in enumerate(new)]

    def probabilities():
        model = TextClassifier(WORDS, **options).fit(TITLES, old)
        return model.predict_proba(NEW_TITLES), model.update(NEW_TITLES, new).predict_proba(TITLES)

    dense = probabilities()
    go_sparse()
    for found, expected in zip(probabilities(), dense, strict=True):
        assert np.abs(found - expected).max(axis=1).mean() < 0.02


def test_early_stopping_keeps_sparse_weights_and_counts_only_those(go_sparse):
    go_sparse()
    model = TextClassifier(
        WORDS, pairs="seen", prior="flat", variance=1000, patience=1, prune=0, keep_rare=True
    )
    record = model.fit(TITLES, LABELS, dev=(NEW_TITLES, NEW_LABELS))._model.record
    seen = {
        (word, label) for text, label in zip(TITLES, LABELS, strict=True) for word in text.lower().split()
    }
    assert record.stop_reason == "early"
    assert record.trained_features == len(seen) + len(set(LABELS))


def test_sparse_weights_are_pruned_as_dense_ones_are():
    model = TextClassifier(WORDS, prune=0).fit(TITLES, LABELS)._model
    weights = model.weights_over(model.extractor.vocabulary, model.labels)
    events = extract_features(model.extractor, Examples({"text": TITLES}, LABELS), Training(), None).matrix
    scaling = LengthScaling(model.variances, model.decision.reference_mass)
    size = negligible_size(weights, events, scaling, False)
    assert 0 < size == negligible_size(weights.toarray(), events, scaling, False)
    for found, expected in zip(prune(weights, size), SparseWeights.of(weights.toarray(), size), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_weights_over_other_predicates_and_labels():
    model = TextClassifier(WORDS).fit(TITLES[:40], LABELS[:40])._model
    keys, labels = model.extractor.vocabulary.keys, model.labels
    own = np.pad(model.weights.dense(np.arange(len(keys)), len(labels)), (0, 1))
    other = Index.of(np.append(keys[::2], keys[-1] + np.uint64(1)))
    found = model.weights_over(other, (labels[3], "new", labels[0], "newer"))
    assert found.has_sorted_indices
    np.testing.assert_array_equal(found.toarray(), own[[*range(0, len(keys), 2), -1]][:, [3, -1, 0, -1]])


def test_multi_label_counts_come_from_one_pass():
    weights = np.linspace(0.5, 2, len(TITLES))
    labels = [[] if at % 7 == 0 else one for at, one in enumerate(as_lists(LABELS))]
    examples = Examples({"text": TITLES}, labels, weights)
    data = extract_features(extractor_for(WORDS["features"]), examples, Training(), None)
    by_column = np.arange(1.0, len(data.labels) + 2)
    having = np.column_stack([data.targets, np.ones(len(weights))]) * data.weights[:, None] * by_column
    np.testing.assert_allclose(data.pair_counts(by_column).toarray(), as_matrix(data.matrix).T @ having)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({}, ""),
        ({"pairs": "all"}, "'pairs: auto'"),
        ({"solver": "lbfgs"}, "'solver: iis'"),
        ({"solver": "gis", "pairs": "all"}, "'solver: iis' and 'pairs: auto'"),
    ],
)
def test_a_refusal_names_what_makes_training_dense(options, advice, go_sparse, monkeypatch):
    def advised():
        with pytest.raises(TextmaxentError, match="Training needs") as refusal:
            TextClassifier(WORDS, **options).fit(TITLES, LABELS)
        return "".join(re.findall("With (.*), only", str(refusal.value)))

    monkeypatch.setattr("textmaxent.training.training_set.free_bytes", lambda: 1000)
    assert advised() == ""
    go_sparse()
    assert advised() == advice


@pytest.mark.parametrize("multi_label", [False, True])
def test_pooled_scores_give_the_temperature_that_all_scores_do(multi_label):
    random = np.random.default_rng(0)
    scores, weights = 3 * random.normal(size=(200, 700)) - 6, random.uniform(0.5, 1.5, 200)
    targets = (scores / 1.5 + random.gumbel(size=scores.shape)).argmax(axis=1)
    if multi_label:
        targets = random.random(scores.shape) < expit(scores / 1.5 - 1)

    def loss(point):
        log_odds, holds = scores * point[0] + point[1], targets
        if not multi_label:
            ranked = np.sort(log_odds, axis=1)
            log_odds = ranked[:, -1:] - logsumexp(ranked[:, :-1], axis=1, keepdims=True)
            holds = (scores.argmax(axis=1) == targets)[:, None]
        losses = np.logaddexp(0, np.where(holds, -log_odds, log_odds)).sum(axis=1)
        return (weights @ losses + (point[0] - 1) ** 2 + point[1] ** 2) / len(weights)

    inverse, offset = minimize(loss, [1, 0]).x
    assert fit_temperature(ScoredEvents(scores, targets, weights)) == pytest.approx(
        (1 / inverse, offset), abs=2e-3
    )


def test_a_threshold_counts_the_answers_that_reach_it():
    probabilities = np.array([0.001, 0.011, 0.205, 0.215, 0.9])[:, None]
    held = ScoredEvents(np.log(probabilities / (1 - probabilities)), probabilities > 0.21, np.ones(5))
    assert choose_thresholds(held) == (0.21,)


@pytest.mark.parametrize("wanted", [0.001, 0.5, 0.999])
def test_the_threshold_for_a_precision_need_not_rank_hopeless_answers(wanted, monkeypatch):
    random = np.random.default_rng(0)
    probabilities = expit(3 * random.normal(size=(300, 500)) - 10)
    is_right = random.random(probabilities.shape) < probabilities
    answers = precision.Answers(probabilities, is_right, random.uniform(0.5, 1.5, 300))
    expected = precision.assuring_threshold(answers, wanted)
    monkeypatch.setattr(precision, "_MAX_RANKED", 10)
    assert precision._MAX_RANKED_PER_CORRECT * is_right.sum() < is_right.size
    assert precision.assuring_threshold(answers, wanted) == pytest.approx(expected)


def test_guessed_rates_keep_their_sums_in_fewer_labels(monkeypatch):
    data = extract_features(
        extractor_for(WORDS["features"]), Examples({"text": TITLES}, LABELS), Training(), None
    )
    given = (data, np.ones(data.matrix.n_predicates, np.bool_), np.ones(40, np.bool_))
    whole = pseudo_examples._guess_rates(*given)
    monkeypatch.setattr(pseudo_examples, "_MAX_LABELS_PER_RARE_GUESS", 4)
    grouped = pseudo_examples._guess_rates(*given)
    assert grouped.nnz < whole.nnz / 5
    assert grouped.max() <= 1
    np.testing.assert_allclose(grouped.sum(axis=1), whole.sum(axis=1))


def test_a_fixed_predicate_keeps_its_largest_weights(monkeypatch):
    monkeypatch.setattr(pseudo_examples, "_MAX_WEIGHTS_PER_FIXED_PREDICATE", 2)
    found = pseudo_examples._average_scores(
        csr_array([[1, 0.5]]), csr_array([[3.0, -1, 1, 0], [0, -2, 1, 1]])
    )
    assert found.toarray().tolist() == [[3, -2, 0, 0]]


def test_bits_are_set_and_read_without_unpacking_all():
    truths = np.random.default_rng(0).random((30, 21)) < 0.2
    bits = np.zeros((30, 3), np.uint8)
    set_bits(bits, *np.nonzero(truths))
    np.testing.assert_array_equal(bits, np.packbits(truths, axis=1))
    np.testing.assert_array_equal(_bits_set_in(bits, 21), np.nonzero(truths))
