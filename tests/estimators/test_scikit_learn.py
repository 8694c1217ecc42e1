import pickle

import numpy as np
import pandas as pd
import pytest
from datasets import ClassLabel, Dataset
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import f1_score, get_scorer, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    cross_val_predict,
    cross_val_score,
    cross_validate,
    learning_curve,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from tests.analysis.small_models import LABELS, SENTENCES, SMALL_TAGGER, TAGS, TEST_LABELS, TEST_TEXTS, TEXTS
from textmaxent import (
    MaxEnt,
    SequenceTagger,
    TemplateVectorizer,
    TextClassifier,
    TextmaxentError,
    TextmaxentWarning,
    load,
)

HALVES = KFold(2, shuffle=True, random_state=0)


@pytest.fixture(params=["classifier", "tagger", "maxent"])
def case(request):
    if request.param == "maxent":
        return MaxEnt(variance=3.0), TemplateVectorizer("words").fit_transform(TEXTS), np.array(LABELS)
    if request.param == "tagger":
        return SequenceTagger(SMALL_TAGGER, variance=3.0), SENTENCES, TAGS
    return TextClassifier("words", prior="flat", variance=3.0), TEXTS, LABELS


def test_clone_and_pickle(case):
    estimator, X, y = case
    answers = list(estimator.fit(X, y).predict(X))
    assert list(pickle.loads(pickle.dumps(estimator)).predict(X)) == answers
    fresh = pickle.loads(pickle.dumps(clone(estimator)))
    assert fresh.get_params() == estimator.get_params()
    with pytest.raises(NotFittedError):
        fresh.predict(X)
    assert list(fresh.fit(X, y).predict(X)) == answers
    assert type(estimator).__name__ in estimator._repr_html_()


def test_pipeline_cross_val_score_and_grid_search(case):
    estimator, X, y = case
    scores = cross_val_score(estimator, X, y, cv=HALVES, error_score="raise")
    pipeline = Pipeline([("same", FunctionTransformer()), ("model", estimator)])
    search = GridSearchCV(pipeline, {"model__variance": [1e-4, 3.0]}, cv=HALVES, error_score="raise").fit(
        X, y
    )
    assert search.best_params_ == {"model__variance": 3.0}
    assert search.best_score_ == pytest.approx(scores.mean())
    assert search.score(X, y) > 0.9


def test_scorers_and_wrappers_that_need_probabilities():
    model = TextClassifier("words", calibrate=False)
    assert (
        cross_val_score(model, TEXTS, LABELS, cv=2, scoring="roc_auc_ovr", error_score="raise") > 0.7
    ).all()
    assert CalibratedClassifierCV(model, cv=2).fit(TEXTS, LABELS).score(TEST_TEXTS, TEST_LABELS) > 0.5


def test_cross_val_predict_gives_each_sentence_its_tags_and_marginals():
    tagger, rows = SequenceTagger(SMALL_TAGGER), pd.DataFrame({"tokens": SENTENCES[:40], "tags": TAGS[:40]})
    fitted = clone(tagger).fit(SENTENCES[:20], TAGS[:20])
    for data in ((SENTENCES[:40], TAGS[:40]), (rows,)):
        assert cross_val_predict(tagger, *data, cv=2)[20:].tolist() == fitted.predict(SENTENCES[20:40])
    marginals = cross_val_predict(tagger, rows, cv=2, method="predict_proba")
    np.testing.assert_allclose(marginals[39], fitted.predict_proba(SENTENCES[39:40])[0])


def test_cross_val_predict_gives_each_text_its_list_of_labels():
    rows = [{"text": " ".join(labels), "labels": labels} for labels in [["a"], ["a", "b"], ["b"]] * 8]
    assert cross_val_predict(TextClassifier("words"), rows, cv=2).tolist() == [row["labels"] for row in rows]


@pytest.mark.parametrize("form", [np.array, lambda rows: pd.DataFrame(rows, columns=["late", "first"])])
@pytest.mark.parametrize("is_one_hot", [False, True])
def test_roc_auc_on_two_columns(form, is_one_hot):
    y = form([[label > "e", label <= "e" if is_one_hot else label > "c"] for label in LABELS])
    model = TextClassifier("words", calibrate=False).fit(TEXTS[::2], y[::2])
    expected = roc_auc_score(y[1::2], model.predict_proba(TEXTS[1::2]))
    assert get_scorer("roc_auc")(model, TEXTS[1::2], y[1::2]) == pytest.approx(expected)
    scores = cross_validate(model, TEXTS, y, cv=HALVES, scoring=["roc_auc", "f1_macro"], error_score="raise")
    assert min(*scores["test_roc_auc"], *scores["test_f1_macro"]) > 0.6
    assert cross_val_predict(model, TEXTS, y, cv=HALVES, method="predict_proba").shape == y.shape


def test_a_dataset_and_its_columns_and_rows_can_be_split():
    model = TextClassifier("words", calibrate=False)
    dataset = Dataset.from_dict({"text": TEXTS, "label": LABELS})
    dataset = dataset.cast_column("label", ClassLabel(names=sorted(set(LABELS))))
    expected = cross_val_score(model, TEXTS, LABELS, cv=HALVES)
    tables = ((dataset.to_pandas(),), (dataset.to_list(),))
    for data in ((dataset["text"], dataset["label"]), *tables):
        np.testing.assert_allclose(cross_val_score(model, *data, cv=HALVES), expected)
    predicted = cross_val_predict(model, TEXTS, list(dataset["label"]), cv=HALVES)
    assert cross_val_predict(model, dataset.to_list(), cv=HALVES).tolist() == predicted.tolist()
    curve = learning_curve(model, dataset.to_pandas(), None, cv=HALVES, train_sizes=[1.0])
    np.testing.assert_allclose(curve[2][0], expected)


def test_folds_of_sorted_rows_are_not_scored_in_silence():
    model = TextClassifier("words", calibrate=False)
    rows = pd.DataFrame({"text": TEXTS, "label": LABELS}).sort_values("label")
    with pytest.warns(TextmaxentWarning, match="folds of sorted data"):
        cross_val_score(model, rows, cv=3)


def test_a_loaded_model_can_be_cloned(tagger_path):
    assert (cross_val_score(load(tagger_path), SENTENCES, TAGS, cv=2, error_score="raise") > 0.6).all()


def test_the_vectorizer_is_a_binary_count_vectorizer_for_the_same_predicates():
    train, test = [text.split() for text in TEXTS], [text.split() for text in TEST_TEXTS]
    peer = CountVectorizer(analyzer=lambda words: map(str.lower, words), binary=True, min_df=2).fit(train)
    ours = TemplateVectorizer({"features": {"word": "lower"}}, min_count=2)
    assert (ours.fit_transform(iter(train)) != peer.transform(train)).nnz == 0
    assert (pickle.loads(pickle.dumps(ours)).transform(test) != peer.transform(test)).nnz == 0
    assert ours.get_feature_names_out().tolist() == [f"word[lower]={w}" for w in peer.get_feature_names_out()]
    assert ours.transform([]).shape == (0, len(peer.vocabulary_))


def test_the_vectorizer_feeds_other_learners():
    pipeline = make_pipeline(TemplateVectorizer(), LinearSVC()).fit(TEXTS, LABELS)
    assert pipeline.score(TEST_TEXTS, TEST_LABELS) > 0.6
    assert clone(pipeline).get_params()["templatevectorizer__template"] == "text"
    frame = pd.DataFrame({"body": ["a b", "c"], "size": [1.0, 2.0]})
    joined = ColumnTransformer([("text", TemplateVectorizer("words"), "body")], remainder="passthrough")
    assert joined.fit_transform(frame).shape == (2, 7)
    assert "text__pair[lower@-1 & lower]=a b" in joined.get_feature_names_out()


def test_fields_tokens_and_names_that_would_collide():
    rows = [{"a": "x y", "b": "z"}, {"a": "x", "b": "y z"}]
    vectorizer = TemplateVectorizer({"features": {"both": "field(a) & field(b)"}}).fit(rows)
    assert len(set(vectorizer.get_feature_names_out())) == vectorizer.transform(rows).nnz == 2
    by_token = TemplateVectorizer({"task": "tag", "features": {"word": "lower@-1..1"}})
    assert by_token.fit_transform(SENTENCES).shape[0] == sum(map(len, SENTENCES))
    with pytest.raises(TextmaxentError, match="list of tokens"):
        by_token.transform(["raw text"])
    with pytest.raises(TextmaxentError, match="no labels for 'history"):
        TemplateVectorizer("pos").fit(SENTENCES)
    with pytest.raises(TextmaxentError, match="No template fired"):
        TemplateVectorizer().fit([])
    with pytest.raises(NotFittedError):
        TemplateVectorizer().transform(["a"])


def test_ragged_answers_are_lists_that_cross_val_predict_can_join(tagger):
    piped = make_pipeline(SequenceTagger(SMALL_TAGGER))
    assert cross_val_predict(piped, SENTENCES[:20], TAGS[:20], cv=2).shape == (20,)
    multi_label = TextClassifier("words").fit(["a", "b"] * 3, [["a"], ["a", "b"]] * 3)
    for answers in (
        tagger.predict(SENTENCES[:2]),
        tagger.predict_proba(SENTENCES[:2]),
        piped.fit(SENTENCES[:20], TAGS[:20]).predict(SENTENCES[:2]),
        multi_label.predict(["a"]),
    ):
        assert isinstance(answers, list)


@pytest.mark.parametrize("form", [list, np.array, pd.Series])
@pytest.mark.parametrize("classes", [(-1, 0, 1, 2), (-100, 0, 1, 2), (-1, 0, 1, 0, 1, 0, 1, 0, 1)])
def test_a_negative_number_in_y_is_a_class(form, classes):
    y = list(classes) * 4
    texts = [f"word{label + 100} text{at}" for at, label in enumerate(y)]
    model = TextClassifier("words", calibrate=False)
    assert model.fit(texts, form(y)).classes_.tolist() == sorted(set(y))
    assert CalibratedClassifierCV(model, cv=2).fit(texts, form(y)).score(texts, y) == 1


def half_clear(classes):
    """Every other text names its label, and the rest give no clue."""
    y = [classes[at // 2 % len(classes)] for at in range(600)]
    clues = ["" if at % 2 else f"word{label}" for at, label in enumerate(y)]
    return [f"x{at % 23} y{at % 29} {clue}" for at, clue in enumerate(clues)], y


@pytest.mark.parametrize("classes", [("a", "b", "c"), (0, 1)])
def test_scorers_judge_the_best_label_under_a_saved_threshold(classes, tmp_path):
    texts, y = half_clear(classes)
    TextClassifier("words", min_precision=0.8).fit(texts, y).save(tmp_path / "m.tmx")
    careful = load(tmp_path / "m.tmx")
    names = ["f1_macro", "accuracy", "matthews_corrcoef", *["f1"] * (len(classes) == 2)]
    found = cross_validate(
        careful,
        texts,
        y,
        cv=HALVES,
        scoring=names,
        return_estimator=True,
        error_score="raise",
    )
    joined = cross_val_predict(careful, texts, y, cv=HALVES)
    for fold, (_, test) in enumerate(HALVES.split(texts)):
        model, X, gold = found["estimator"][fold], [texts[at] for at in test], [y[at] for at in test]
        best = model.classes_[model.predict_proba(X).argmax(axis=1)]
        assert found["test_f1_macro"][fold] == f1_score(gold, best, average="macro") > 0.5
        assert found["test_accuracy"][fold] == model.score(X, gold)
        assert set(joined[test]) == {*classes, None}
        assert joined[test].tolist() == model.predict(X).tolist()
    assert f1_score(y, joined, average="macro") > 0.5
    search = GridSearchCV(
        make_pipeline(careful), {"textclassifier__variance": [3.0]}, cv=HALVES, scoring="f1_macro"
    )
    assert search.fit(texts, y).best_score_ > 0.5


@pytest.mark.parametrize("classes", [("a", "b"), (0, 1)])
def test_a_label_below_the_saved_threshold_still_reads_as_none(classes):
    texts, y = half_clear(classes)
    own = TextClassifier("words", min_precision=0.8).fit(texts, y)
    plain, expected = own.predict([texts[2], "hello"]), [classes[1], None]
    assert (type(plain), plain.tolist()) == (np.ndarray, expected)
    careful = clone(own).fit(texts, y)
    given = careful.predict([texts[2], "hello"])
    assert given[1] is None
    assert repr(list(given)) == repr(given.tolist()) == repr(expected)
    assert str(given) == str(np.array(expected))
    assert (given == classes[1]).tolist() == [True, False]
    assert (given != classes[0]).tolist() == (given == expected).tolist() == [True, True]
    assert pd.DataFrame({"label": given})["label"].isna().tolist() == [False, True]
    assert np.hstack([given, given]).tolist() == np.concatenate([given, given]).tolist() == expected * 2
    assert pickle.loads(pickle.dumps(given)).tolist() == expected
    assert careful.predict([]).tolist() == []
