import numpy as np
import pytest
from scipy import stats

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
from textmaxent import SequenceTagger, TextClassifier, TextmaxentError
from textmaxent.analysis.metrics.primary import PrimaryMetric
from textmaxent.analysis.metrics.significance import difference, interval


def answers(correct):
    return PrimaryMetric("accuracy", np.column_stack([correct, np.ones(len(correct), int)]))


@pytest.mark.parametrize(("right", "total"), [(0, 10), (7, 10), (10, 10), (912, 1000)])
def test_a_proportion_gets_wilsons_interval(right, total):
    found = interval(answers(np.arange(total) < right))
    expected = stats.binomtest(right, total).proportion_ci(method="wilson")
    assert (found["low"], found["high"]) == pytest.approx(expected, abs=1e-9)


def test_sentences_are_resampled_whole():
    random = np.random.default_rng(0)
    lengths = random.integers(5, 30, 200)
    right = random.binomial(lengths, random.choice([0.5, 1], 200))
    other = np.minimum(right + random.integers(0, 2, 200), lengths)
    first, second = (
        PrimaryMetric("accuracy", np.column_stack([column, lengths])) for column in (right, other)
    )

    def plain(gained):
        draws = random.integers(0, 200, (5000, 200))
        return np.quantile(gained[draws].sum(axis=1) / lengths[draws].sum(axis=1), [0.025, 0.975])

    alone, paired = interval(first), difference(first, second)
    assert [alone["low"], alone["high"]] == pytest.approx(plain(right), abs=0.004)
    assert [paired["low"], paired["high"]] == pytest.approx(plain(right - other), abs=0.001)


def test_a_tagger_with_no_error_is_not_taken_to_be_perfect():
    assert interval(PrimaryMetric("accuracy", np.full((10, 2), 7)))["low"] < 0.75


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (5, 5), (12, 4), (30, 18), (2, 15)])
def test_the_paired_test_is_mcnemars(wins, losses):
    first = answers([1] * wins + [0] * losses + [1] * 50 + [0] * 9)
    second = answers([0] * wins + [1] * losses + [1] * 50 + [0] * 9)
    expected = stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1
    assert difference(first, second)["p_value"] == pytest.approx(expected, abs=0.015)


def test_the_interval_is_of_the_score_that_suits_the_task(classifier):
    chunker = SequenceTagger(SMALL_TAGGER).fit(SENTENCES, noun_chunks(TAGS))
    multi = TextClassifier("words").fit(TEXTS, label_lists(TEXTS, LABELS))
    for model, data, metric in [
        (classifier, (TEST_TEXTS, TEST_LABELS), "accuracy"),
        (chunker, (TEST_SENTENCES, noun_chunks(TEST_TAGS)), "span_f1"),
        (multi, (TEST_TEXTS, label_lists(TEST_TEXTS, TEST_LABELS)), "micro_f1"),
    ]:
        scores = model.evaluate(*data, compare=model)
        assert scores["interval"]["metric"] == metric
        assert scores["interval"]["low"] < scores[metric] < scores["interval"]["high"]
        assert scores["comparison"]["score"] == pytest.approx(scores[metric])
        assert (scores["comparison"]["difference"], scores["comparison"]["p_value"]) == (0, 1)
    with pytest.raises(TextmaxentError, match="a classifier with a multi-label classifier"):
        classifier.evaluate(TEST_TEXTS, TEST_LABELS, compare=multi)


def test_two_models_are_compared_on_one_reading_of_the_data(classifier, classifier_path, tmp_path):
    weak = TextClassifier({"features": {"size": "length"}}).fit({"sentence": TEXTS, "label": LABELS})
    weak.save(tmp_path / "weak.tmx")
    found = run_json("evaluate", classifier_path, "demo", "--compare", tmp_path / "weak.tmx")["comparison"]
    assert found == classifier.evaluate(iter(TEST_TEXTS), iter(TEST_LABELS), compare=weak)["comparison"]
    assert found["other_score"] == weak.score(TEST_TEXTS, TEST_LABELS)
    assert 0 < found["low"] < found["difference"] < found["high"]
    shown = run("evaluate", tmp_path / "weak.tmx", "demo", "--compare", classifier_path).stdout
    assert "the other model is better" in shown
    piped = ["evaluate", classifier_path, "-", "--input-format", "csv", "--compare", tmp_path / "weak.tmx"]
    assert "p-value" in run(*piped, stdin="text,label\nrefund please,returns\n").stdout


def test_models_of_different_label_columns_are_not_compared(tmp_path):
    (tmp_path / "d.csv").write_text("text,mood,topic\ngood,up,a\nbad,down,b\n")
    for column in ("mood", "topic"):
        run("train", tmp_path / "d.csv", "--label-column", column, "-o", tmp_path / column)
    message = refusal("evaluate", tmp_path / "mood", tmp_path / "d.csv", "--compare", tmp_path / "topic")
    assert "different label columns" in message
