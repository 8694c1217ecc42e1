"""`min_precision`: how the threshold is chosen, and that everything that answers keeps to it."""

import copy
import re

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
from textmaxent.training.precision import Answers, assuring_threshold, choose_thresholds

DEV = (TEST_TEXTS, TEST_LABELS)
OTHER_SUBJECTS = ["charge my car", "return of the king", "deliver a speech", "order of the planets"] * 5


def answers(probabilities, is_right, labels=0):
    columns = np.array(probabilities)[:, None], np.array(is_right)[:, None]
    return Answers(*columns, np.ones(len(is_right)), np.broadcast_to(labels, len(is_right)))


def thresholds_of(model):
    return model.inspect(top=0)["label_thresholds"]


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
    threshold = assuring_threshold(answers(levels / 7, is_right), wanted)
    enough = [level for level in sorted(set(levels)) if bound(level) >= wanted]
    assert levels[levels / 7 >= threshold].min() == enough[0] if enough else threshold is None


def test_the_precision_holds_on_new_answers():
    """An answer is right with its own probability, so the true precision above t is (1 + t) / 2."""
    random, found = np.random.RandomState(0), []
    for _ in range(200):
        shares = random.uniform(size=2000)
        found.append((1 + assuring_threshold(answers(shares, random.uniform(size=2000) < shares), 0.9)) / 2)
    assert np.mean(np.array(found) >= 0.9) > 0.8 and np.mean(found) < 0.925


def test_probabilities_that_differ_in_their_last_digits_are_told_apart():
    sure = [1 - 1e-13] * 50 + [1 - 2e-13] * 50
    assert sure[-1] < assuring_threshold(answers(sure, [True] * 50 + [False] * 50), 0.9) <= sure[0]


def test_a_common_label_does_not_vouch_for_a_rare_one():
    """Label 0 is always right. An answer of label 1 is right with its own probability."""
    random = np.random.RandomState(0)
    shares, labels = random.uniform(size=20_000), (np.arange(20_000) < 1000).astype(int)
    is_right = (labels == 0) | (random.uniform(size=20_000) < shares)
    lowest, (common, rare) = choose_thresholds(answers(shares, is_right, labels), 2, 0.9)
    assert lowest == common == 0 and 0.9 <= (1 + rare) / 2 < 0.96


@pytest.mark.parametrize(
    ("shares", "is_right", "low", "high"),
    [
        ([], [], 0.9, 0.9),
        ([0.6, 0.7, 0.99], [True, True, True], 0.9, 0.9),
        ([0.92, 0.95, 0.99], [True, False, True], 0.951, 0.99),
        ([0.92, 0.95], [True, False], 0.951, 0.999),
        ([1.0], [False], 1, 1),
    ],
)
def test_a_label_with_few_answers_must_be_sure_and_not_proved_wrong(shares, is_right, low, high):
    found = answers([0.5] * 500 + shares, [True] * 500 + is_right, [0] * 500 + [1] * len(shares))
    common, rare = choose_thresholds(found, 2, 0.9)[1]
    assert common <= 0.5 and low <= rare <= high


def skewed(n, seed):
    """6% spam. "prize" is in spam alone, and "offer" is in spam two times in three."""
    random = np.random.RandomState(seed)
    kinds = random.choice(4, n, p=[0.925, 0.03, 0.03, 0.015])
    words = np.array(["lunch", "prize", "offer", "offer"])[kinds]
    texts = [f"{word} n{seed}x{row}" for row, word in enumerate(words)]
    return texts, np.array(["ham", "spam", "spam", "ham"])[kinds]


@pytest.mark.parametrize("as_lists", [False, True])
def test_a_rare_label_has_the_precision_too(as_lists):
    def labelled(n, seed):
        texts, labels = skewed(n, seed)
        return texts, [[label] for label in labels.tolist()] if as_lists else labels

    model = TextClassifier("words", min_precision=0.9).fit(*labelled(1000, 0), dev=labelled(1000, 1))
    assert model.inspect()["held_out"]["at_threshold"]["per_label"]["spam"]["reached"]
    texts, gold = labelled(1000, 2)
    hits = [
        "spam" in own
        for own, given in zip(gold, model.predict(texts), strict=True)
        if "spam" in (given or "")
    ]
    shown = model.evaluate(texts, gold)["kept_per_label"]["spam"]
    assert (shown["answers"], shown["precision"]) == (len(hits), np.mean(hits))
    assert len(hits) > 15 and np.mean(hits) >= 0.9
    pooled = model.evaluate(texts, gold, min_probability=0.5)
    assert pooled["covered_accuracy"] > 0.9 > pooled["kept_per_label"]["spam"]["precision"]


def test_each_type_of_span_has_its_own_threshold(tmp_path):
    def tagged(n, seed):
        texts, labels = skewed(n, seed)
        tags = [
            ["B-MEAL" if "lunch" in text else "B-SPAM" if label == "spam" else "O", "O"]
            for text, label in zip(texts, labels, strict=True)
        ]
        return [text.split() for text in texts], tags

    model = SequenceTagger({"features": {"word": "lower"}}, min_precision=0.9)
    model.fit(*tagged(1000, 0), dev=tagged(1000, 1)).save(tmp_path / "m.tmx")
    assert model.evaluate(*tagged(1000, 2))["kept_per_label"]["SPAM"]["precision"] >= 0.9
    sentences = [["lunch", "x"], ["prize", "x"], ["offer", "x"]]
    assert [tags[0] for tags in load(tmp_path / "m.tmx").predict(sentences)] == ["B-MEAL", "B-SPAM", "O"]
    assert model.predict(sentences, min_probability=model.min_probability_)[2][0] == "B-SPAM"


def test_labels_that_are_not_assured_are_named_and_each_precision_is_shown(tmp_path):
    data, model, page = tmp_path / "d.csv", tmp_path / "m.tmx", tmp_path / "r.html"
    data.write_text("text,label\n" + "".join(map("{},{}\n".format, *skewed(600, 0))))
    done = run("train", data, "-t", "words", "-o", model, "--min-precision", 0.95)
    assert "0.95 is not assured for 1 of the 2 labels: 'spam'" in done.stderr
    for shown in (done.stdout, run("inspect", model).stdout):
        assert re.search(r"\nham .* yes\nspam .* no\n", shown) and re.search("not assured for +spam", shown)
    assert re.search(r"\nspam +0.95 +\d+ ", run("evaluate", model, data, "--report", page).stdout)
    assert "Precision at the thresholds" in page.read_text()


def test_every_way_to_predict_keeps_to_the_saved_threshold(careful, path):
    best = careful.predict(TEST_TEXTS, min_probability=0)
    threshold = [thresholds_of(careful)[label] for label in best]
    assert len(set(threshold)) > 1 and min(threshold) >= careful.min_probability_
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
    for label, own in held["per_label"].items():
        assert [scores["kept_per_label"][label][key] for key in ("answers", "precision")] == [
            own["answers"],
            own["precision"],
        ]
    assert (scores["covered_accuracy"], scores["coverage"]) == (held["precision"], held["coverage"])
    assert (
        f"{max(thresholds_of(careful).values())} by label, for a precision of 0.88"
        in run("inspect", path).stdout
    )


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
    is_given = model.predict_proba(TEST_TEXTS) >= list(thresholds_of(model).values())
    assert given == [model.classes_[row].tolist() for row in is_given]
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
    explanation = careful.explain("hello")
    assert explanation.threshold == thresholds_of(careful)[explanation.label]
    assert "so it is not given" in run("explain", path, "--text", "hello").stdout


def test_suggestions_come_with_a_label_even_below_the_threshold(careful):
    texts = ["hello there", "hello my card", "there it is"]
    picks = suggest(careful, texts, 2)["rows"]
    assert None in careful.predict(texts)
    assert [pick["suggested_label"] in careful.classes_ for pick in picks] == [True, True]
