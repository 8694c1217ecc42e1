"""The choice of metric, thresholds for a saved model, and precision-recall curves."""

import re

import numpy as np
import pandas as pd
import pytest
import spacy
from sklearn import metrics

from tests.analysis.small_models import (
    LABELS,
    SENTENCES,
    SMALL_TAGGER,
    TAGS,
    TEST_LABELS,
    TEST_SENTENCES,
    TEST_TAGS,
    TEST_TEXTS,
    TEXTS,
    label_lists,
    noun_chunks,
)
from tests.support import refusal, run, run_json
from textmaxent import (
    SequenceTagger,
    TextClassifier,
    TextmaxentError,
    ablate,
    cross_validate,
    learning_curve,
    load,
    tune,
)
from textmaxent.analysis.metrics.primary import PrimaryMetric
from textmaxent.analysis.metrics.significance import interval

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")
WORDS = {"features": {"word": "lower"}}


def messages(n, seed):
    """One in 25 is spam, and has one or two of 60 words that other messages seldom have."""
    random = np.random.default_rng(seed)
    is_spam = np.arange(n) % 25 == 0
    odd = [f"odd{chr(97 + at % 26)}{chr(97 + at // 26)}" for at in range(60)]
    usual = [f"w{chr(97 + at % 26)}{chr(97 + at // 26)}" for at in range(80)]
    sizes = np.where(is_spam, random.integers(1, 3, n), random.random(n) < 0.03)
    texts = [" ".join([*random.choice(usual, 4), *random.choice(odd, size)]) for size in sizes]
    return pd.DataFrame({"text": texts, "label": np.where(is_spam, "spam", "ham")})


TRAIN, DEV = messages(1500, 0), messages(1000, 1)


@pytest.fixture(scope="module")
def spam_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("spam") / "spam.tmx"
    TextClassifier(WORDS).fit(TRAIN).save(path)
    DEV.to_csv(path.with_name("dev.csv"), index=False)
    return path


def test_each_metric_is_scikit_learns(spam_path):
    model = load(spam_path)
    predicted = model.predict(DEV)
    expected = {
        "accuracy": metrics.accuracy_score(DEV.label, predicted),
        "macro_f1": metrics.f1_score(DEV.label, predicted, average="macro"),
        "f1:spam": metrics.f1_score(DEV.label, predicted, pos_label="spam"),
        "log_loss": metrics.log_loss(DEV.label, model.predict_proba(DEV)),
    }
    for name, score in expected.items():
        scores = model.evaluate(DEV, metric=name, compare=model)
        assert scores["comparison"]["score"] == pytest.approx(score)
        assert scores["interval"]["low"] < score < scores["interval"]["high"]
        assert scores["comparison"]["p_value"] == 1


def test_the_metrics_of_taggers_and_of_several_labels_are_those_that_evaluate_lists():
    chunker = SequenceTagger(SMALL_TAGGER).fit(SENTENCES, noun_chunks(TAGS))
    names = [
        "span_precision",
        "span_recall",
        "sentence_accuracy",
        "known_accuracy",
        "unknown_accuracy",
        "macro_f1",
    ]
    for name in [*names, "log_loss", "f1:NP"]:
        scores = chunker.evaluate(TEST_SENTENCES, noun_chunks(TEST_TAGS), metric=name, compare=chunker)
        listed = scores["per_type"]["NP"]["f1"] if name == "f1:NP" else scores[name]
        assert scores["comparison"]["score"] == pytest.approx(listed)
    multi = TextClassifier("words").fit(TEXTS, label_lists(TEXTS, LABELS))
    for name in ("macro_f1", "accuracy", "f1:billing"):
        scores = multi.evaluate(TEST_TEXTS, label_lists(TEST_TEXTS, TEST_LABELS), metric=name, compare=multi)
        listed = scores["per_label"]["billing"]["f1"] if name == "f1:billing" else scores[name]
        assert scores["comparison"]["score"] == pytest.approx(listed)


def test_models_with_other_labels_are_compared_by_name():
    fewer = [(text, label) for text, label in zip(TEXTS, LABELS, strict=True) if label != min(LABELS)]
    model, other = (
        TextClassifier(WORDS).fit(TEXTS, LABELS),
        TextClassifier(WORDS).fit(*zip(*fewer, strict=True)),
    )
    found = model.evaluate(TEST_TEXTS, TEST_LABELS, metric="macro_f1", compare=other)["comparison"]
    assert found["other_score"] == pytest.approx(
        metrics.f1_score(TEST_LABELS, other.predict(TEST_TEXTS), average="macro")
    )
    assert found["low"] < found["difference"] < found["high"]


def test_many_different_losses_get_the_interval_of_their_mean():
    losses = np.random.default_rng(0).exponential(size=20_000)
    found = interval(PrimaryMetric("log_loss", np.column_stack([losses, np.ones(len(losses))])))
    margin = 1.96 * losses.std() / len(losses) ** 0.5
    assert (found["low"], found["high"]) == pytest.approx(
        (losses.mean() - margin, losses.mean() + margin), abs=0.002
    )


def test_skewed_data_is_judged_by_macro_f1(spam_path):
    estimator = TextClassifier(WORDS)
    assert load(spam_path).evaluate(DEV)["interval"]["metric"] == "macro_f1"
    assert cross_validate(estimator, TRAIN, folds=2)["interval"]["metric"] == "macro_f1"
    curve = learning_curve(estimator, TRAIN, folds=3)
    assert curve["metric"] == "macro_f1" and curve["verdict"] != "flat"


def test_a_lower_loss_counts_as_better(spam_path, tmp_path):
    found = ablate(TextClassifier(WORDS), TRAIN, folds=4, metric="log_loss")
    assert found["without"][0]["difference"] > 0 and found["without"][0]["verdict"] == "keep"
    found = tune(
        TextClassifier(WORDS), TRAIN, variances=[0.001, 5], min_counts=[1], folds=2, metric="log_loss"
    )
    assert (
        found["score"] == min(trial["score"] for trial in found["trials"][:2]) < found["trials"][-1]["score"]
    )
    TextClassifier({"features": {"size": "count(text)"}}).fit(TRAIN[:200].assign(text="a")).save(
        tmp_path / "weak.tmx"
    )
    shown = run(
        "evaluate",
        spam_path,
        spam_path.with_name("dev.csv"),
        "--compare",
        tmp_path / "weak.tmx",
        "--metric",
        "log_loss",
    )
    assert "this model is better" in shown.stdout


def test_a_metric_that_does_not_apply_is_refused(spam_path):
    dev = spam_path.with_name("dev.csv")
    assert "Did you mean 'spam'" in refusal("evaluate", spam_path, dev, "--metric", "f1:spa")
    assert "no metric 'span_f1' for this task" in refusal("tune", dev, "--metric", "span_f1")
    assert "--metric needs scores" in refusal("train", dev, "-o", dev.with_name("x"), "--metric", "accuracy")
    assert "F1 of spam" in run("train", dev, "-t", "words", "--folds", 2, "--metric", "f1:spam").stdout


def test_a_threshold_for_f1_is_saved_and_applied_everywhere(spam_path, tmp_path):
    dev, new = spam_path.with_name("dev.csv"), tmp_path / "new.tmx"
    found = run_json("threshold", spam_path, dev, "--metric", "f1:spam", "-o", new)
    old, model = load(spam_path), load(new)
    probabilities = old.predict_proba(DEV)
    assert (model.predict_proba(DEV) == probabilities).all()
    is_spam = probabilities[:, 1] > found["threshold"]
    assert ((model.predict(DEV) == "spam") == is_spam).all()
    best = max(metrics.f1_score(DEV.label == "spam", probabilities[:, 1] > t / 100) for t in range(1, 100))
    assert found["before"]["score"] < found["after"]["score"] == pytest.approx(best)
    assert model.evaluate(DEV)["per_label"]["spam"]["f1"] == pytest.approx(best)

    moved = DEV.text[model.predict(DEV) != old.predict(DEV)].iloc[0]
    (label,) = model.predict([moved])
    assert model.explain(moved).label == label
    nlp = spacy.blank("en")
    nlp.add_pipe("textmaxent", config={"model": str(new)})
    cats = nlp(moved).cats
    assert max(cats, key=cats.get) == label
    with pytest.raises(TextmaxentError, match="Every example has the label 'spam'"):
        old.choose_threshold(DEV[DEV.label == "spam"], metric="f1:spam")
    assert f'"label": "{label}"' in run("predict", new, "--text", moved, "--format", "jsonl").stdout
    assert f"{found['threshold']:g} for spam" in run("inspect", new).stdout
    assert model.update(messages(100, 2)).inspect()["cutoffs"] == {"spam": found["threshold"]}


def test_a_threshold_for_a_precision_is_what_training_would_choose(spam_path):
    model = load(spam_path)
    found = model.choose_threshold(DEV, min_precision=0.97)
    assert found["held_out"]["at_threshold"]["precision"] >= 0.97
    answers = model.predict(DEV)
    is_given = answers != None  # noqa: E711
    assert not is_given.all() and (answers == DEV.label)[is_given].mean() >= 0.97
    assert (model.predict_proba(DEV) == load(spam_path).predict_proba(DEV)).all()


def test_one_label_of_several_gets_its_threshold():
    multi, gold = (
        TextClassifier("words").fit(TEXTS, label_lists(TEXTS, LABELS)),
        label_lists(TEST_TEXTS, TEST_LABELS),
    )
    found = multi.choose_threshold(TEST_TEXTS, gold, metric="f1:billing")
    assert (
        multi.evaluate(TEST_TEXTS, gold)["per_label"]["billing"]["f1"]
        == found["after"]["f1"]
        >= found["before"]["f1"]
    )
    for options, message in [({}, "Give either"), ({"metric": "macro_f1"}, "one label at a time")]:
        with pytest.raises(TextmaxentError, match=message):
            multi.choose_threshold(TEST_TEXTS, gold, **options)
    with pytest.raises(TextmaxentError, match="min_precision"):
        SequenceTagger(SMALL_TAGGER).fit(SENTENCES, TAGS).choose_threshold(SENTENCES, TAGS, min_precision=0.9)


def test_the_report_has_each_labels_precision_recall_curve(spam_path, tmp_path):
    model = load(spam_path)
    model.evaluate(DEV, report=tmp_path / "report.html")
    shown = dict(re.findall(r"<h3>(\w+): average precision ([\d.]+)", (tmp_path / "report.html").read_text()))
    for label, probabilities in zip(model.classes_, model.predict_proba(DEV).T, strict=True):
        assert shown[label] == f"{metrics.average_precision_score(DEV.label == label, probabilities):.3f}"
