"""Classifying holds the scores of one batch at a time, and answers the same however the texts are cut."""

import numpy as np
import pytest

from tests.support import demo, run_jsonl
from textmaxent import TextClassifier, load
from textmaxent.analysis.metrics.predictions import predict_labelled
from textmaxent.base.examples import Examples
from textmaxent.model.classifying import best_classes, class_scores
from textmaxent.model.model import Model
from textmaxent.model.storage import load_model

TEXTS, LABELS = demo("test")


@pytest.fixture
def batch_sizes(monkeypatch):
    """Call it to make batches as small as with thousands of labels. The list it returns gets their sizes."""

    def cut():
        sizes, scores = [], Model.scores
        monkeypatch.setattr("textmaxent.features.extractor._BATCH_CHARACTERS", 20_000)
        monkeypatch.setattr("textmaxent.features.extractor._SCORES_PER_CHARACTER", 0.005)
        monkeypatch.setattr(
            Model,
            "scores",
            lambda model, table, *rest: sizes.append(table.n_examples) or scores(model, table, *rest),
        )
        return sizes

    return cut


def test_a_batch_shrinks_with_the_number_of_labels(classifier_path, batch_sizes):
    classifier = load(classifier_path)

    def answers():
        return [
            classifier.predict(TEXTS).tolist(),
            classifier.predict(TEXTS, min_probability=0.9).tolist(),
            classifier.predict_proba(TEXTS).tolist(),
            classifier.predict_top_k(TEXTS, 2),
            run_jsonl("predict", classifier_path, "demo", "--top-k", 2),
            classifier.evaluate(TEXTS, LABELS, top_k=2),
        ]

    whole, sizes = answers(), batch_sizes()
    assert answers() == whole
    assert max(sizes) * len(classifier.classes_) <= 100 + len(classifier.classes_)


def test_evaluation_keeps_the_gold_labels_rank_and_not_every_probability(classifier_path):
    classifier, texts, labels = load(classifier_path), [*TEXTS, "hi"], [*LABELS, "a new label"]
    predictions = predict_labelled(classifier._model, Examples({"text": texts}, labels))
    order = classifier.classes_[np.argsort(-classifier.predict_proba(TEXTS), axis=1, kind="stable")].tolist()
    assert predictions.gold_ranks.tolist() == [*map(list.index, order, LABELS), -1]
    assert predictions.confidence.tolist() == classifier.predict_proba(texts).max(axis=1).tolist()
    assert predictions.probabilities.size == 0


@pytest.mark.parametrize("as_matrix", [False, True])
def test_several_labels_a_text(as_matrix, batch_sizes):
    names = sorted(set(LABELS))
    given = np.array(LABELS)[:, None] == np.array(names) if as_matrix else [[label] for label in LABELS]
    classifier = TextClassifier("words").fit(TEXTS, given)
    whole, sizes = list(map(list, classifier.predict(TEXTS))), batch_sizes()
    assert list(map(list, classifier.predict(TEXTS))) == whole
    assert len(sizes) > 1


@pytest.mark.parametrize("changes", [{}, {"flattening": 0.5}, {"least_mass": 1e4}, {"base_scores": ()}])
def test_the_best_label_is_that_of_the_full_scores(classifier_path, changes):
    model = load_model(classifier_path).with_decision(**changes)
    examples = Examples({"text": [*TEXTS, "", "zzxq", "qq wvx refund", "文字"]})
    assert best_classes(model, examples).tolist() == class_scores(model, examples).argmax(axis=1).tolist()
