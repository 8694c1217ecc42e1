"""The report of cross-validation, and the learning curve."""

import html
import re
from itertools import pairwise

import numpy as np
import pytest

from tests.analysis.small_models import (
    LABELS,
    SENTENCES,
    SMALL_TAGGER,
    TAGS,
    TEST_LABELS,
    TEST_TEXTS,
    TEXTS,
    label_lists,
    noun_chunks,
)
from tests.support import extractor_for, refusal, run, run_json
from textmaxent import SequenceTagger, TextClassifier, TextmaxentError, cross_validate, learning_curve
from textmaxent.analysis.experiments.learning_curve import nested_shares
from textmaxent.analysis.folds import map_splits
from textmaxent.base.examples import Examples

WORDS = {"features": {"word": "lower"}}
ERROR = re.compile(
    r'>([^<>]+): should be</span> <bdi>(.*?)</bdi>.*?class="for">(.*?)</bdi></b> ([\d.]+)', re.DOTALL
)


def errors_in(path):
    return ERROR.findall(html.unescape(path.read_text(encoding="utf-8")))


@pytest.mark.filterwarnings("ignore:Labels with fewer")
def test_each_error_is_explained_by_the_fold_that_made_it(tmp_path):
    # The first example counts for nothing, and the second has a label that its fold's model lacks.
    examples = Examples(
        {"text": ["none", "lonely", *TEXTS]}, ["billing", "aardvark", *LABELS], [0] + [1] * 401
    )
    expected = set()
    for split in map_splits(lambda split: split, extractor_for(WORDS["features"]), examples, 2):
        model = TextClassifier(WORDS).fit(split.training.inputs["text"], split.training.labels)
        for row, shares in zip(split.rows, model.predict_proba(split.held_out.inputs["text"]), strict=True):
            if (given := model.classes_[shares.argmax()]) != examples.labels[row]:
                expected.add((f"the data, row {row + 1}", examples.labels[row], given, f"{shares.max():.3f}"))
    data = (examples.inputs["text"], examples.labels, examples.weights)
    cross_validate(TextClassifier(WORDS), *data, folds=2, report=tmp_path / "r.html")
    assert set(errors_in(tmp_path / "r.html")) == expected


def test_train_reports_on_its_folds_or_its_test(tmp_path):
    page, command = tmp_path / "r.html", ["train", "demo", "-t", "words"]
    scores = run_json(*command, "--folds", 2, "--min-precision", 0.6, "--report", page)["cross_validation"]
    assert scores == cross_validate(TextClassifier("words", min_precision=0.6), "demo", folds=2)
    assert scores["coverage"] < 1 and scores["covered_accuracy"] > scores["accuracy"]
    assert len(errors_in(page)) == round(400 * (1 - scores["accuracy"]))
    for place, label, *_ in errors_in(page):
        assert LABELS[int(place.removeprefix("train.csv, line ")) - 2] == label
    scores = run_json(*command, "-o", tmp_path / "m", "--test", "demo", "--report", page)["test"]
    assert len(errors_in(page)) == round(101 * (1 - scores["accuracy"]))
    assert "Precision against coverage" in page.read_text(encoding="utf-8")


def test_a_report_that_cannot_be_written_is_refused_first(tmp_path):
    model, page, data = tmp_path / "m", tmp_path / "r.html", tmp_path / "d.csv"
    data.write_text("text,label\na,x\nb,y\n")
    assert "--folds K or --test" in refusal("train", "demo", "-o", model, "--report", page)
    assert "would be lost" in refusal("train", "demo", "-o", model, "--folds", 2, "--report", model)
    assert "would be lost" in refusal("train", data, "--folds", 2, "--report", data)
    assert "--dry-run" in refusal("train", "demo", "--test", "demo", "--dry-run", "--report", page)
    assert list(tmp_path.iterdir()) == [data]


@pytest.mark.parametrize(
    ("estimator", "data", "metric"),
    [
        (TextClassifier(WORDS), (TEXTS[::4], label_lists(TEXTS, LABELS)[::4]), "micro_f1"),
        (SequenceTagger(SMALL_TAGGER), (SENTENCES[:50], noun_chunks(TAGS[:50])), "span_f1"),
    ],
)
def test_lists_of_labels_and_spans(estimator, data, metric, tmp_path):
    scores = cross_validate(estimator, *data, folds=2, report=tmp_path / "r.html")
    assert scores[metric] < 1 and errors_in(tmp_path / "r.html")
    curve = learning_curve(estimator, *data, folds=2)
    assert curve["metric"] == metric and curve["points"][0]["score"] < curve["points"][-1]["score"]


def test_shares_are_nested_and_keep_the_labels_even():
    shares = [share for _, share in nested_shares(Examples({"text": TEXTS}, LABELS))]
    assert list(map(len, shares)) == [25, 50, 100, 200, 400]
    assert all(set(a.inputs["text"]) < set(b.inputs["text"]) for a, b in pairwise(shares))
    assert all(np.ptp([share.labels.count(label) for label in set(LABELS)]) <= 1 for share in shares)


def test_the_last_point_is_the_score_of_training_on_everything():
    estimator = TextClassifier(WORDS, prior="flat")
    curve = learning_curve(estimator, TEXTS, LABELS, dev=(TEST_TEXTS, TEST_LABELS))
    scores, (*_, half, whole) = (
        estimator.fit(TEXTS, LABELS).evaluate(TEST_TEXTS, TEST_LABELS),
        curve["points"],
    )
    assert (whole["examples"], whole["score"], whole["low"]) == (
        400,
        scores["accuracy"],
        scores["interval"]["low"],
    )
    assert curve["last_doubling"]["difference"] == whole["score"] - half["score"]


def test_the_verdict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "More labels should help" in run("train", "demo", "-t", "words", "--learning-curve").stdout
    assert not list(tmp_path.iterdir())
    for size, verdict in ((400, "flat"), (40, "unclear")):
        texts, labels = [f"{'ab'[n % 2]} w{n}" for n in range(size)], [n % 2 for n in range(size)]
        assert learning_curve(TextClassifier(WORDS), texts, labels, folds=2)["verdict"] == verdict
    with pytest.raises(TextmaxentError, match="too little data"):
        learning_curve(TextClassifier(WORDS), texts[:6], labels[:6])
    assert "--learning-curve trains in memory" in refusal("train", "demo", "--learning-curve", "--dry-run")
