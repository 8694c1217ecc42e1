"""Every part of the toolkit has the same notion of a copy."""

import warnings

import numpy as np
import pytest

from tests.analysis.small_models import SMALL_TAGGER
from textmaxent import (
    SequenceTagger,
    TextClassifier,
    TextmaxentWarning,
    audit,
    cross_validate,
    learning_curve,
)
from textmaxent.base.copies import copy_key, copy_keys
from textmaxent.base.examples import Examples
from textmaxent.training.streaming.sampling import HeldOutSample

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")


def randomly_labelled(n=150):
    """Each text three times, spelt in three ways. Only a leak can predict the labels."""
    random = np.random.RandomState(0)
    originals = [" ".join(f"w{word}x" for word in random.randint(5000, size=4)) for _ in range(n)]
    texts = [spelt for text in originals for spelt in (text, text.title(), text.replace(" ", "  ") + ".")]
    return texts, random.choice(["a", "b"], n).repeat(3).tolist()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Where is my card?", " where is  my\ncard"),
        ("Don’t go, Straße!", ["do", "n't", "go", "STRASSE"]),
        ("cafe\u0301 \u200bnoir", "Café noir…"),
        ("很好吃。", "很 好吃！"),
        ("Wait... 5 min", "wait 5 min"),
        ("Wait...5 min", ["wait", "...", "5", "min"]),
        ("covid-19 (-3)", ["covid", "-", "19", "(", "-3", ")"]),
        ("pages 10 - 20", "Pages 10-20."),
    ],
)
def test_copies_differ_in_case_spaces_typography_or_punctuation(one, other):
    assert copy_key(one) == copy_key(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [("ok :)", "ok :("), ("C++", "C#"), ("1.5 kg", "15 kg"), ("-3", "3"), ("?", "!"), ("ok 👍", "ok 👎")],
)
def test_symbols_and_numbers_tell_texts_apart(one, other):
    assert copy_key(one) != copy_key(other)


def test_copies_agree_in_every_column():
    keys = copy_keys(Examples({"one": ["a b", "A B.", "a", "a b"], "two": ["c", "C", "b c", "d"]}))
    assert keys[0] == keys[1] and len(set(keys)) == 3


def test_random_labels_score_by_chance():
    texts, labels = randomly_labelled()
    assert cross_validate(TextClassifier("words"), texts, labels)["accuracy"] < 0.62
    assert learning_curve(TextClassifier("words"), texts, labels, folds=3)["points"][-1]["score"] < 0.62


def test_random_tags_score_by_chance():
    texts, labels = randomly_labelled()
    sentences = [text.replace(".", " .").split() for text in texts]
    tags = [[label.upper()] * len(tokens) for label, tokens in zip(labels, sentences, strict=True)]
    assert cross_validate(SequenceTagger("pos"), sentences, tags, folds=3)["accuracy"] < 0.62


def test_a_stream_holds_out_all_copies_or_none():
    texts, labels = randomly_labelled()
    sample = HeldOutSample()
    list(sample.hold_out_by_hash(Examples({"text": texts[at::3]}, labels[at::3]) for at in range(3)))
    rows = sorted(map(texts.index, sample.examples.inputs["text"]))
    assert rows and rows == [row + at for row in rows[::3] for at in range(3)]


def test_dev_data_that_repeats_the_training_data_in_another_case_is_warned_of():
    with pytest.warns(TextmaxentWarning, match="1 of the 2 dev examples is also .* such as 'B c!'"):
        TextClassifier("words").fit(["a", "b c"], ["x", "y"], dev=(["B c!", "d"], ["y", "x"]))


def test_the_audit_lists_a_copy_that_others_outvote():
    texts = [f"{word} {n}" for word in ("apple", "hammer") for n in range(20)]
    texts += ["Blue whale", "blue  whale.", "BLUE WHALE"]
    labels = ["fruit"] * 20 + ["tool"] * 20 + ["tool", "fruit", "tool"]
    assert [row["index"] for row in audit(TextClassifier(), texts, labels)["rows"]] == [41]


def test_copies_of_a_sentence_are_compared_word_by_word_whatever_their_lengths():
    sentences = [["the", f"thing{n}", "runs"] for n in range(30)]
    sentences += [["'", "Blue", "whale", "."], ["blue", "whale"], ["blue", "whale", "!"]]
    tags = [["D", "N", "V"]] * 30 + [["P", "D", "N", "P"], ["D", "N"], ["D", "N", "P"]]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        SequenceTagger(SMALL_TAGGER).fit(sentences, tags)
    assert not any("more than once" in str(warning.message) for warning in caught)
    tags[30] = ["P", "D", "V", "P"]
    with pytest.warns(TextmaxentWarning, match=r"1 sentence occurs .*\(token 3: 'V', 'N'\)"):
        rows = audit(SequenceTagger(SMALL_TAGGER), sentences, tags)["rows"]
    assert any((row["index"], row["given_label"], row["suggested_label"]) == (30, "V", "N") for row in rows)
