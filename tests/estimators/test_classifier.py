import numpy as np
import pytest
import spacy
from datasets import ClassLabel, Dataset
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from tests.support import demo
from textmaxent import TextClassifier, TextmaxentError, TextmaxentWarning, load

TEXTS, LABELS = demo("train")
TEST_TEXTS, TEST_LABELS = demo("test")


@pytest.mark.parametrize("solver", ["iis", "lbfgs"])
def test_with_a_flat_prior_it_is_logistic_regression_on_the_same_predicates(solver):
    train, test = [text.split() for text in TEXTS], [text.split() for text in TEST_TEXTS]
    vectorizer = CountVectorizer(analyzer=lambda words: ["", *map(str.lower, words)], binary=True)
    peer = LogisticRegression(C=2, fit_intercept=False, tol=1e-10, max_iter=1000)
    peer.fit(vectorizer.fit_transform(train), LABELS)
    ours = TextClassifier(
        {"features": {"word": "lower"}},
        solver=solver,
        prior="flat",
        variance=2,
        prune=0,
        tol=1e-7,
        keep_rare=True,
    )
    expected = peer.predict_proba(vectorizer.transform(test))
    np.testing.assert_allclose(ours.fit(train, LABELS).predict_proba(test), expected, atol=3e-3)


def test_the_top_labels_are_the_likeliest_in_order(classifier):
    ranked = classifier.predict_top_k(TEST_TEXTS, 2)
    for top, row in zip(ranked, classifier.predict_proba(TEST_TEXTS), strict=True):
        assert top == sorted(zip(classifier.classes_, row, strict=True), key=lambda pair: -pair[1])[:2]


def test_answers_agree_with_each_other(classifier):
    probabilities = classifier.predict_proba(TEST_TEXTS)
    predicted = classifier.predict(TEST_TEXTS)
    assert classifier.classes_.tolist() == sorted(set(LABELS))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(np.exp(classifier.predict_log_proba(TEST_TEXTS)), probabilities)
    assert predicted.tolist() == classifier.classes_[probabilities.argmax(axis=1)].tolist()
    assert classifier.score(TEST_TEXTS, TEST_LABELS) == np.mean(predicted == TEST_LABELS) > 0.7


def test_a_text_gets_the_same_answer_alone_and_in_many_batches(classifier):
    alone = np.vstack([classifier.predict_proba([text]) for text in TEST_TEXTS])
    np.testing.assert_array_equal(classifier.predict_proba(TEST_TEXTS * 80), np.tile(alone, (80, 1)))


def test_every_input_gets_a_row(classifier):
    assert (
        np.isfinite(classifier.predict_proba(["", " \n", "qqqq", "\ud800", "\0"])).all(axis=1).tolist()
        == [True] * 5
    )
    assert classifier.predict([]).shape == (0,)
    assert classifier.predict_proba([]).shape == (0, 8)


def test_strings_docs_generators_and_datasets_are_the_same_data(classifier):
    expected = classifier.predict_proba(TEST_TEXTS)
    names = sorted(set(LABELS))
    dataset = Dataset.from_dict({"sentence": TEXTS, "label": list(map(names.index, LABELS))})
    nlp = spacy.blank("en")
    nlp.tokenizer.add_special_case(
        "IVE", [{"ORTH": "I"}, {"ORTH": "VE"}]
    )  # A Doc's tokens are never split again.
    fits = [
        TextClassifier().fit(nlp.pipe(TEXTS), iter(LABELS)),
        TextClassifier().fit(np.array(TEXTS), np.array(LABELS)),
        TextClassifier().fit(dataset.cast_column("label", ClassLabel(names=names))),
        TextClassifier().fit(dataset["sentence"], LABELS),
        TextClassifier().fit(dataset.to_pandas(), LABELS),
    ]
    for fitted in fits:
        assert fitted.classes_.tolist() == names
        np.testing.assert_array_equal(fitted.predict_proba(Dataset.from_dict({"text": TEST_TEXTS})), expected)


@pytest.mark.parametrize("labels", [[7, 10], ["007", "7"], [False, True], [0.5, 1.5], ["a b", "é"]])
def test_labels_come_back_as_they_were_given(labels, tmp_path):
    TextClassifier().fit(["yes", "no"], labels).save(tmp_path / "m.tmx")
    predicted = load(tmp_path / "m.tmx").predict(["yes", "no"]).tolist()
    assert [(type(label), label) for label in predicted] == [(type(label), label) for label in labels]


def test_running_out_of_iterations_warns_and_is_recorded():
    with pytest.warns(TextmaxentWarning, match="max_iter=2"):
        fitted = TextClassifier(max_iter=2).fit(TEXTS, LABELS)
    assert (fitted.converged_, fitted.stop_reason_, fitted.n_iter_) == (False, "max_iter", 2)


def test_keywords_override_the_template():
    template = {"extends": "words", "training": {"prior": "flat", "variance": 5, "solver": "lbfgs"}}
    settings = TextClassifier(template, variance=2).fit(TEXTS, LABELS)._model.record.settings
    assert (settings.variance, settings.solver) == (2, "lbfgs")


def test_min_count_and_labels_limit_the_features():
    features = {"common": {"of": "lower", "min_count": 2}, "shape": {"of": "shape", "labels": ["b"]}}
    model = TextClassifier({"features": features}, prune=0).fit(["x x y", "y Z", "w"], ["a", "b", "c"])._model
    assert model.record.predicates == {"bias": 1, "common": 1, "shape": 2}
    assert model.record.trained_features == 3 + 3 + 2


@pytest.mark.parametrize(
    ("settings", "X", "y", "words"),
    [
        ({}, ["a", "b"], ["x"], "2 examples but 1 labels"),
        ({}, ["a", "b"], ["x", "x"], "at least two"),
        ({}, [], [], "no examples"),
        ({}, ["a", "b"], None, "labels are missing"),
        ({}, "a text", ["x"], "Put a single one in a list"),
        ({}, ["a", None], ["x", "y"], "Row 2 of X .* is None"),
        ({}, ["a", "b"], [None, ""], "None of the 2 examples"),
        ({}, ["a", "b"], [1.0, float("inf")], "text or a number, but one is inf"),
        ({}, ["a", "b"], ["x", 1], "mix text and numbers"),
        ({"solver": "sgd"}, ["a", "b"], ["x", "y"], "Choose from: iis"),
        ({"variance": -1}, ["a", "b"], ["x", "y"], "variance cannot be -1"),
        ({"max_iter": True}, ["a", "b"], ["x", "y"], "max_iter cannot be True"),
        ({"prior": "none", "variance": 1}, ["a", "b"], ["x", "y"], "no effect"),
        ({"text_column": "body"}, ["a", "b"], ["x", "y"], "plain list"),
        ({"template": {"features": {"f": "field(f)"}}}, ["a", "b"], ["x", "y"], "list of dicts"),
        (
            {"template": {"features": {"f": {"of": "lower", "labels": ["z"]}}}},
            ["a", "b"],
            ["x", "y"],
            "no label 'z'",
        ),
    ],
)
def test_mistakes_are_named(settings, X, y, words):
    with pytest.raises(TextmaxentError, match=words):
        TextClassifier(**settings).fit(X, y)


def test_an_untrained_classifier_says_so():
    with pytest.raises(NotFittedError):
        TextClassifier().predict(["a"])


def test_a_model_too_large_for_memory_is_refused_by_template(monkeypatch):
    monkeypatch.setattr("textmaxent.training.training_set.free_bytes", lambda: 10_000)
    with pytest.raises(TextmaxentError, match=r"largest template is 'piece', with [\d,]+ predicates"):
        TextClassifier().fit(TEXTS, LABELS)


@pytest.mark.parametrize("values", [(3, 10), (False, True), (1.0, 2.5)])
def test_a_tables_labels_keep_their_type_and_match_a_files_spelling(values, tmp_path):
    table = {"text": ["no", "yes"], "label": list(values)}
    frame = Dataset.from_dict(table).to_pandas()
    for data in (table, frame, Dataset.from_dict(table)):
        fitted = TextClassifier().fit(data)
        assert [(type(label), label) for label in fitted.predict(data).tolist()] == [
            (type(v), v) for v in values
        ]
    frame.to_json(tmp_path / "d.jsonl", orient="records", lines=True)
    assert fitted.score(frame) == fitted.score(tmp_path / "d.jsonl") == 1
    assert TextClassifier().fit(tmp_path / "d.jsonl").score(table["text"], values) == 1


def test_scoring_on_foreign_labels_is_refused(classifier):
    for scoring in (classifier.score, classifier.evaluate):
        with pytest.raises(TextmaxentError, match=r"none of these labels: 0, 1\. Its own are 'account'"):
            scoring(TEXTS[:2], [0, 1])
    with pytest.raises(TextmaxentError, match="none of these labels"):
        TextClassifier().fit(["a", "b"], ["x", "y"], dev=(["a", "b"], [0, 1]))


def test_a_column_vector_of_texts_is_texts(classifier):
    assert classifier.predict(np.array(TEXTS)[:, None]).tolist() == classifier.predict(TEXTS).tolist()


def test_naming_the_default_prior_keeps_the_templates_variance():
    fitted = TextClassifier({"extends": "words", "training": {"variance": 50}}, prior="informed").fit(
        ["a", "b"], [0, 1]
    )
    assert fitted._model.record.settings.variance == 50
