"""`min_precision`: how the threshold is chosen, and that everything that answers keeps to it."""

import copy

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm

from tests.analysis.small_models import (
    LABELS,
    SENTENCES,
    TAGS,
    TEST_LABELS,
    TEST_SENTENCES,
    TEST_TAGS,
    TEST_TEXTS,
    TEXTS,
    label_lists,
    noun_chunks,
)
from tests.support import refusal, run, run_json, run_jsonl
from textmaxent import SequenceTagger, TextClassifier, TextmaxentError, TextmaxentWarning, load, suggest
from textmaxent.training.precision import Answers, choose_threshold

DEV = (TEST_TEXTS, TEST_LABELS)
OTHER_SUBJECTS = ["charge my car", "return of the king", "deliver a speech", "order of the planets"] * 5


def answers(probabilities, is_right):
    return Answers(np.array(probabilities)[:, None], np.array(is_right)[:, None], np.ones(len(is_right)))


@pytest.fixture(scope="module")
def careful():
    return TextClassifier("words", min_precision=0.88).fit(TEXTS, LABELS, dev=DEV)


@pytest.fixture(scope="module")
def path(careful, tmp_path_factory):
    path = tmp_path_factory.mktemp("precision") / "careful.tmx"
    careful.save(path)
    return path


@given(st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=30), st.floats(0.2, 0.8))
def test_the_threshold_is_the_lowest_whose_wilson_bound_reaches_the_precision(pairs, wanted):
    def bound(level):
        kept = [is_right for own, is_right in pairs if own >= level]
        return binomtest(sum(kept), len(kept)).proportion_ci(2 * norm.cdf(1.28) - 1, "wilson").low

    levels, is_right = map(np.array, zip(*pairs, strict=True))
    threshold, assured = choose_threshold(answers(levels / 7, is_right), wanted)
    lowest = levels[levels / 7 >= threshold].min()
    enough = [level for level in sorted(set(levels)) if bound(level) >= wanted]
    assert assured == pytest.approx(bound(lowest))
    assert lowest == enough[0] if enough else assured < wanted


def test_the_precision_holds_on_new_answers():
    """An answer is right with its own probability, so the true precision above t is (1 + t) / 2."""
    random, found = np.random.RandomState(0), []
    for _ in range(200):
        shares = random.uniform(size=2000)
        found.append((1 + choose_threshold(answers(shares, random.uniform(size=2000) < shares), 0.9)[0]) / 2)
    assert np.mean(np.array(found) >= 0.9) > 0.8 and np.mean(found) < 0.925


def test_probabilities_that_differ_in_their_last_digits_are_told_apart():
    sure = [1 - 1e-13] * 50 + [1 - 2e-13] * 50
    assert sure[-1] < choose_threshold(answers(sure, [True] * 50 + [False] * 50), 0.9)[0] <= sure[0]


def test_every_way_to_predict_keeps_to_the_saved_threshold(careful, path):
    threshold, best = careful.min_probability_, careful.predict(TEST_TEXTS, min_probability=0)
    expected = np.where(careful.predict_proba(TEST_TEXTS).max(axis=1) >= threshold, best, None).tolist()
    assert None in expected and None not in best.tolist()
    assert load(path).predict(TEST_TEXTS).tolist() == expected
    assert [row["label"] for row in run_jsonl("predict", path, "demo")] == expected
    assert [row["label"] for row in run_jsonl("predict", path, "demo", "--min-probability", 0)] == list(best)
    for config, labels in (({}, expected), ({"min_probability": 0.0}, list(best))):
        nlp = spacy.blank("en")
        nlp.add_pipe("textmaxent", config={"model": str(path), **config})
        assert [max(doc.cats, key=doc.cats.get, default=None) for doc in nlp.pipe(TEST_TEXTS)] == labels
    assert careful.score(*DEV) == np.mean(best == TEST_LABELS)


def test_the_record_is_what_evaluate_finds_on_the_dev_data(careful, path):
    scores, found = run_json("evaluate", path, "demo"), run_json("inspect", path)
    held = found["held_out"]["at_threshold"]
    assert held["reached"] and held["precision"] > held["assured_precision"] >= found["min_precision"] == 0.88
    assert scores["min_probability"] == found["min_probability"] == careful.min_probability_
    assert (scores["covered_accuracy"], scores["coverage"]) == (held["precision"], held["coverage"])
    assert f"{careful.min_probability_}, for a precision of 0.88" in run("inspect", path).stdout


def test_dev_texts_out_of_scope_raise_the_threshold(careful):
    sure = [text for text, label in zip(TEST_TEXTS, careful.predict(TEST_TEXTS), strict=True) if label]
    least_sure = sorted(sure, key=lambda text: careful.predict_proba([text]).max())[:8]
    dev = (TEST_TEXTS + least_sure, TEST_LABELS + ["other"] * 8)
    wary = TextClassifier("words", min_precision=0.88).fit(TEXTS, LABELS, dev=dev)
    assert wary.min_probability_ > careful.min_probability_
    assert wary.evaluate(*dev)["covered_accuracy"] >= 0.88


def test_rejecting_a_label_that_the_model_lacks_is_credited(careful):
    texts, labels = TEST_TEXTS + OTHER_SUBJECTS, TEST_LABELS + ["other"] * len(OTHER_SUBJECTS)
    right = careful.predict(texts) == np.array(TEST_LABELS + [None] * len(OTHER_SUBJECTS))
    scores = careful.evaluate(texts, labels)
    assert scores["out_of_scope"] == len(OTHER_SUBJECTS)
    assert scores["accuracy_with_rejection"] == pytest.approx(right.mean())
    assert 0 < scores["out_of_scope_rejected"] == pytest.approx(right[len(TEST_TEXTS) :].mean())
    with pytest.warns(TextmaxentWarning, match="none of these labels"):
        alone = careful.evaluate(OTHER_SUBJECTS, ["other"] * len(OTHER_SUBJECTS))
    assert alone["accuracy_with_rejection"] == scores["out_of_scope_rejected"]


def test_each_row_of_the_curve_is_what_its_threshold_gives(careful):
    curve = careful.evaluate(*DEV)["precision_coverage"]
    assert len(curve) > 5
    for row in curve:
        given = careful.predict(TEST_TEXTS, min_probability=row["min_probability"])
        n_given, n_right = sum(label is not None for label in given), (given == TEST_LABELS).sum()
        expected = [n_right / n_given, n_given / len(given), n_right / len(given)]
        assert [row["precision"], row["coverage"], row["recall"]] == pytest.approx(expected)


@pytest.mark.parametrize("options", [["--no-calibrate"], ["--prior", "flat", "--memory-limit", "4GB"]])
def test_a_part_is_held_out_even_with_no_calibration(options, tmp_path):
    found = run_json("train", "demo", "-t", "words", "-o", tmp_path / "m", "--min-precision", 0.65, *options)
    assert (found["examples"], found["temperature"], found["held_out"]["source"]) == (400, 1, "split")
    assert found["min_probability"] == load(tmp_path / "m").min_probability_ > 0


def test_a_precision_out_of_reach_still_saves_the_model(tmp_path):
    done = run("train", "demo", "-t", "words", "-o", tmp_path / "m", "--min-precision", 0.999)
    assert "no threshold assures a precision of 0.999" in done.stderr and "does not assure" in done.stdout
    held = load(tmp_path / "m").inspect()["held_out"]
    assert not held["at_threshold"]["reached"] and held["at_threshold"]["precision"] > held["score"] + 0.1


def test_it_is_refused_where_it_cannot_take_effect(tmp_path):
    assert "span tags" in refusal("train", "demo-pos", "-o", tmp_path / "m", "--min-precision", 0.9)
    for wrong in (0, 1, 95, "nan"):
        assert "min_precision" in refusal("train", "demo", "-o", tmp_path / "m", "--min-precision", wrong)
    with pytest.raises(TextmaxentError, match="min_precision needs dev data or at least 50"):
        TextClassifier(min_precision=0.9).fit(TEXTS[::10], LABELS[::10])


def test_an_update_keeps_the_threshold_or_chooses_it_again(careful):
    with pytest.warns(TextmaxentWarning, match="chosen before the update"):
        kept = copy.copy(careful).update(TEXTS[::4], LABELS[::4])
    assert kept.min_probability_ == careful.min_probability_
    again = copy.copy(careful).update(TEXTS[::4], LABELS[::4], dev=DEV)
    assert (
        again.inspect()["held_out"]["at_threshold"]["precision"] == again.evaluate(*DEV)["covered_accuracy"]
    )


def test_lists_of_labels_reach_it_over_all_labels_given():
    gold = label_lists(*DEV)
    model = TextClassifier("words", min_precision=0.9)
    model.fit(TEXTS, label_lists(TEXTS, LABELS), dev=(TEST_TEXTS, gold))
    given = model.predict(TEST_TEXTS)
    assert given == model.predict(TEST_TEXTS, min_probability=model.min_probability_)
    hits = [label in right for labels, right in zip(given, gold, strict=True) for label in labels]
    scores = model.evaluate(TEST_TEXTS, gold)
    assert 0.9 < np.mean(hits) == pytest.approx(scores["kept_precision"])
    assert scores["kept_f1"] == pytest.approx(scores["micro_f1"])


def test_a_span_tagger_leaves_out_the_spans_below_it(tmp_path):
    gold, template = noun_chunks(TEST_TAGS), {"features": {"end": "suffix(2)", "history": "label@-1"}}
    model = SequenceTagger(template, min_precision=0.7)
    model.fit(SENTENCES, noun_chunks(TAGS), dev=(TEST_SENTENCES, gold)).save(tmp_path / "m.tmx")
    scores, held = model.evaluate(TEST_SENTENCES, gold), model.inspect()["held_out"]["at_threshold"]
    assert scores["span_precision"] < 0.7 < scores["kept_span_precision"] == pytest.approx(held["precision"])
    every, kept = model.spans(TEST_SENTENCES, min_probability=0), model.spans(TEST_SENTENCES)
    assert kept == [[span for span in spans if span.probability >= model.min_probability_] for spans in every]
    tags = model.predict(TEST_SENTENCES)
    assert [one.count("B-NP") for one in tags] == list(map(len, kept))
    assert tags != model.predict(TEST_SENTENCES, min_probability=0)
    text = " ".join(next(words for words, a, b in zip(TEST_SENTENCES, every, kept, strict=True) if a != b))
    nlp = spacy.blank("en")
    nlp.add_pipe("textmaxent", config={"model": str(tmp_path / "m.tmx")})
    (line,) = run_jsonl("tag", tmp_path / "m.tmx", "--text", text)
    assert line["tags"] == [token.tag for sentence in model.tag(text) for token in sentence]
    assert [span.text for span in nlp(text).ents] == [span["text"] for span in line["spans"]]
    assert len(line["spans"]) < len(model.spans([text], min_probability=0)[0])


def test_an_explanation_says_that_the_label_is_withheld(careful, path):
    assert careful.explain("hello").threshold == careful.min_probability_
    assert "so it is not given" in run("explain", path, "--text", "hello").stdout


def test_suggestions_come_with_a_label_even_below_the_threshold(careful):
    texts = ["hello there", "hello my card", "there it is"]
    picks = suggest(careful, texts, 2)["rows"]
    assert None in careful.predict(texts)
    assert [pick["suggested_label"] in careful.classes_ for pick in picks] == [True, True]
