"""Classifying holds the scores of one batch at a time, and answers the same however the texts are cut."""

import numpy as np
import pytest

from tests.support import demo, run_jsonl
from textmaxent import TextClassifier, load
from textmaxent.model.model import Model

TEXTS, LABELS = demo("test")


@pytest.fixture
def batch_sizes(monkeypatch):
    """Once it is called, a label takes as much room as a thousand do."""

    def cut():
        sizes, scores = [], Model.scores
        monkeypatch.setattr("textmaxent.features.table._BATCH_CHARACTERS", 20_000)
        monkeypatch.setattr("textmaxent.features.table._SCORES_A_CHARACTER", 0.005)
        monkeypatch.setattr(
            Model, "scores", lambda model, table: sizes.append(table.n_examples) or scores(model, table)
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
        ]

    whole, sizes = answers(), batch_sizes()
    assert answers() == whole
    assert max(sizes) * len(classifier.classes_) <= 100 + len(classifier.classes_)


@pytest.mark.parametrize("as_matrix", [False, True])
def test_several_labels_a_text(as_matrix, batch_sizes):
    names = sorted(set(LABELS))
    given = np.array(LABELS)[:, None] == np.array(names) if as_matrix else [[label] for label in LABELS]
    classifier = TextClassifier("words").fit(TEXTS, given)
    whole, sizes = list(map(list, classifier.predict(TEXTS))), batch_sizes()
    assert list(map(list, classifier.predict(TEXTS))) == whole
    assert len(sizes) > 1
