import numpy as np
import pytest
from sklearn import metrics

from tests.support import demo
from textmaxent.analysis.metrics.scores import calibration_error

TEXTS, LABELS = demo("test")


def test_scores_are_scikit_learns(classifier):
    scores = classifier.evaluate(TEXTS, LABELS, top_k=2)
    predicted, probabilities = classifier.predict(TEXTS), classifier.predict_proba(TEXTS)
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(LABELS, predicted))
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(LABELS, predicted, average="macro"))
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(LABELS, probabilities))
    assert scores["top_k_accuracy"] == pytest.approx(metrics.top_k_accuracy_score(LABELS, probabilities, k=2))
    table = [list(row.values()) for row in scores["per_label"].values()]
    np.testing.assert_allclose(
        np.transpose(table), metrics.precision_recall_fscore_support(LABELS, predicted)
    )
    confusions = metrics.confusion_matrix(LABELS, predicted)
    assert scores["confusions"][0]["count"] == (confusions - np.diag(confusions.diagonal())).max()


def test_a_label_that_training_never_saw_is_an_error_and_is_reported(classifier):
    right = classifier.predict(TEXTS[:3]).tolist()
    scores = classifier.evaluate(TEXTS[:4], [*right, "novel"])
    assert (scores["accuracy"], scores["unseen_labels"]) == (0.75, {"novel": 1})
    assert scores["log_loss"] == classifier.evaluate(TEXTS[:3], right)["log_loss"]


def test_calibration_error_weighs_each_bin_by_its_size():
    error = calibration_error(np.array([0.9, 0.9, 0.9, 0.5]), np.array([True, True, False, True]))
    assert error == pytest.approx(0.75 * (0.9 - 2 / 3) + 0.25 * 0.5)


def test_coverage_and_accuracy_are_those_of_abstaining(classifier):
    answers = classifier.predict(TEXTS, min_probability=0.7)
    given = [(answer, label) for answer, label in zip(answers, LABELS, strict=True) if answer is not None]
    scores = classifier.evaluate(TEXTS, LABELS, min_probability=0.7)
    assert 0 < scores["coverage"] == len(given) / len(TEXTS) < 1
    assert scores["covered_accuracy"] == pytest.approx(np.mean([answer == label for answer, label in given]))
    assert scores["covered_accuracy"] > scores["accuracy"]
