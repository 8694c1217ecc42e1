import copy
from collections import Counter

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import log_softmax, softmax

from tests.analysis.small_models import LABELS, TEST_LABELS, TEST_TEXTS, TEXTS
from tests.support import FIXTURES
from tests.training.test_update import part, reloaded, without_counts
from textmaxent import TextClassifier, load
from textmaxent.base.examples import Examples
from textmaxent.base.sparse import BinaryMatrix, as_matrix
from textmaxent.training.updating import pseudo_examples, update

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")
WORDS = {"features": {"word": "lower"}}
TOKENS = [text.lower().split() for text in TEXTS]


def counts_of(estimator):
    """By word and label. The bias has no name."""
    model = estimator._model
    counts, names = model.pair_counts, model.names()
    pairs = zip(counts.rows(), counts.labels, counts.values, strict=True)
    return {(names[row], model.labels[label]): count for row, label, count in pairs}


def counted(texts, labels):
    return Counter((word, label) for text, label in zip(texts, labels, strict=True) for word in {"", *text})


@pytest.mark.parametrize("n_labels", [3, 300])
def test_counts_are_exact_in_a_saved_model_and_tell_what_is_familiar(n_labels, tmp_path):
    random = np.random.default_rng(0)
    labels = (np.arange(900) % n_labels).tolist()
    texts = [["the", f"l{label}", *(f"w{at}" for at in random.integers(0, 200, 3))] for label in labels]
    model = reloaded(TextClassifier(WORDS, prune=0, tol=0.1).fit(texts, labels), tmp_path)
    expected = counted(texts, labels)
    assert counts_of(model) == expected

    tests, model = [[*text, f"w{at % 200}"] for at, text in enumerate(texts)], model._model
    evidence = model.evidence(model.extract(model.table_maker.table(Examples({"text": tests}))))
    best = evidence.sums.argmax(axis=1)
    familiar = [sum(pair in expected for pair in counted([one], [best[at]])) for at, one in enumerate(tests)]
    assert evidence.familiar.tolist() == familiar


def test_counts_add_up_over_updates_and_replayed_examples_count_once():
    old, new = part(TOKENS, LABELS, new=False), part(TOKENS, LABELS, new=True)
    model = TextClassifier(WORDS, prune=0, keep_rare=True).fit(old[0][::2], old[1][::2])
    model.update(*new).update(old[0][1::2], old[1][1::2], replay=new)
    assert counts_of(model) == counted(TOKENS, LABELS)


def test_weights_share_out_a_labels_events():
    model = TextClassifier(WORDS, prune=0).fit(
        [["a"], ["b"]] * 4 + [["c"]], [*"xxxxxxxxy"], [30, 10] * 4 + [9]
    )
    assert counts_of(model) == {("", "x"): 8, ("a", "x"): 6, ("b", "x"): 2, ("", "y"): 1, ("c", "y"): 1}


def test_pseudo_have_the_rates_and_keep_together_what_the_update_does():
    events = csr_array(np.repeat(np.random.default_rng(0).random((400, 2)) < 0.3, 2, axis=1))
    rates = np.array([[0.25, 0, 1], [0.25, 0, 0], [0.25, 1, 0], [0.5, 0, 0.1]])
    matrix = BinaryMatrix(events.indptr, events.indices, 4)
    drawn = as_matrix(pseudo_examples.draw(csr_array(rates), np.array([400, 0, 10]), matrix)).toarray()
    np.testing.assert_allclose(drawn[:400].mean(axis=0), [*rates[:, 0], 1, 0, 0])
    np.testing.assert_allclose(drawn[400:].mean(axis=0), [*rates[:, 2], 0, 0, 1])
    correlations = np.corrcoef(drawn[:400, :3].T)
    assert correlations[0, 1] > 0.9
    assert abs(correlations[0, 2]) < 0.2


@pytest.mark.parametrize("size", [1, 2, 7, 50])
def test_the_heap_chooses_the_highest(size):
    values, chosen = np.random.default_rng(size).random(50, np.float32), np.empty(size, np.int32)
    pseudo_examples._choose_highest(values, chosen)
    assert sorted(chosen) == sorted(np.argsort(-values)[:size])


@pytest.mark.parametrize("solver", ["iis", "lbfgs", "dual"])
def test_it_minimises_the_objective_in_which_pseudo_examples_keep_their_old_answers(solver, monkeypatch):
    model = TextClassifier(WORDS, solver=solver, prior="flat", variance=2, prune=0, tol=1e-9, max_iter=2000)
    old = model.fit([["a", "b"], ["b", "c"], ["c"], ["a", "f"]], [*"xyyx"])._model
    made = []
    monkeypatch.setattr(
        update,
        "with_pseudo_examples",
        lambda *given: made.append(pseudo_examples.with_pseudo_examples(*given)) or made[0],
    )
    model.update([["a", "d"], ["b", "d"], ["e"], ["a"]], [*"wywx"], stiffness=3)

    data, pseudo, vocabulary = made[0], made[0].pseudo, made[0].extractor.vocabulary
    mean, events = old.weights_over(vocabulary, data.labels).toarray(), as_matrix(data.matrix)
    by_word = dict(
        zip(old.names(), old.weights_over(old.extractor.vocabulary, data.labels).toarray(), strict=True)
    )
    drawn, fixed = (
        as_matrix(pseudo.matrix)[:, : len(mean)],
        np.repeat([by_word["f"] / 2, by_word["c"]], 2, 0),
    )
    answers = softmax((drawn @ mean + fixed)[:, 1:], axis=1)
    precision = np.where(old.extractor.vocabulary.find(vocabulary.keys) >= 0, 3, 1)[:, None] / 2

    def objective(flat):
        weights = flat.reshape(mean.shape)
        return (
            -log_softmax(events @ weights, axis=1)[range(4), data.targets].sum()
            - (answers * log_softmax(drawn @ weights + fixed, axis=1)[:, 1:]).sum()
            + (precision * (weights - mean) ** 2).sum() / 2
        )

    expected = minimize(objective, mean.ravel().astype(np.float64), tol=1e-9).x.reshape(mean.shape)
    np.testing.assert_allclose(
        model._model.weights_over(vocabulary, data.labels).toarray(), expected, atol=3e-3
    )


@pytest.mark.parametrize("settings", [{}, {"max_features": 300}, {"prior": "flat"}], ids=str)
def test_rehearsal_forgets_less(settings):
    first = TextClassifier(**settings).fit(*part(TEXTS, LABELS, new=False))
    texts, labels = map(np.array, part(TEXTS, LABELS, new=True))
    rehearsing, plain = copy.copy(first), without_counts(first)
    for label in sorted(set(labels)):
        for model in (rehearsing, plain):
            model.update(texts[labels == label], labels[labels == label])
    assert rehearsing.score(TEST_TEXTS, TEST_LABELS) > plain.score(TEST_TEXTS, TEST_LABELS) + 0.03


def test_a_correction_overrules_the_training_data(classifier):
    wanted = [next(label for label in LABELS if label != LABELS[0])]
    model = copy.copy(classifier).update(TEXTS[:1], wanted)
    assert model.predict(TEXTS[:1]).tolist() == wanted
    assert np.mean(model.predict(TEST_TEXTS) == classifier.predict(TEST_TEXTS)) > 0.93


def test_a_model_of_format_2_is_updated_and_saved(tmp_path):
    model = load(FIXTURES / "format-2" / "classifier.tmx")
    np.testing.assert_array_equal(reloaded(model, tmp_path).predict_proba(TEXTS), model.predict_proba(TEXTS))
    model = reloaded(model.update(["gift wrap it"] * 3, ["gift"] * 3), tmp_path)
    assert model._model.measures_familiarity
    assert model._model.has_counts
    assert model.predict(["gift wrap it"]).tolist() == ["gift"]


def test_on_trec_new_labels_leave_the_old_ones_nearly_as_training_again_does(corpora):
    import pandas as pd

    train, test = (pd.read_csv(corpora / "trec" / f"{split}.csv").to_numpy().T for split in ("train", "test"))
    is_old, was_known = (np.isin(labels, ["ABBR", "ENTY", "LOC"]) for _, labels in (train, test))
    model = TextClassifier().fit(*train[:, is_old]).update(*train[:, ~is_old])
    assert model.score(*test[:, was_known]) >= 0.791
    assert model.score(*test) >= 0.858


def test_five_examples_teach_a_new_label():
    texts, labels, test_texts, right = map(np.array, (TEXTS, LABELS, TEST_TEXTS, TEST_LABELS))
    recalls, losses = [], []
    for label in ("account", "delivery", "returns"):
        first, new = (
            TextClassifier().fit(texts[labels != label], labels[labels != label]),
            texts[labels == label],
        )
        model, old = (
            copy.copy(first).update(new[:5], [label] * 5),
            (test_texts[right != label], right[right != label]),
        )
        recalls.append(np.mean(model.predict(new[5:]) == label))
        losses.append(first.score(*old) - model.score(*old))
    assert np.mean(recalls) > 0.2
    assert np.mean(losses) < 0.04
