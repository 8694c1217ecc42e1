"""Descriptions of labels, unlabelled text, fractional labels and distillation."""

import numpy as np
import pandas as pd
import pytest

from tests.support import demo_pos, extractor_for, refusal, run, run_json
from textmaxent import SequenceTagger, TextClassifier, TextmaxentError, cross_validate, distil, load
from textmaxent.base.examples import Examples
from textmaxent.model.classifying import class_probabilities
from textmaxent.templates.template import Training
from textmaxent.training.batches import Shares
from textmaxent.training.few_labels import extras
from textmaxent.training.train import train

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")
WORDS = {"features": {"word": "lower"}}
TOPICS = ("fruit", "tools", "birds")


def topical(n, seed, shares=(1 / 3,) * 3):
    """Each text has four of its topic's 40 words."""
    random = np.random.default_rng(seed)
    labels = random.choice(TOPICS, n, p=shares).tolist()
    return [" ".join(f"{label[0]}{'x' * at}" for at in random.integers(1, 41, 4)) for label in labels], labels


POOL, TEST = topical(600, 0)[0], topical(300, 1)


def test_fractional_labels_are_the_observed_distribution():
    examples = Examples({"text": ["a", "b"]}, [Shares(x=0.7, y=0.3), "y"])
    model = train(extractor_for({"word": "lower"}), examples, Training(prior="flat", variance=1e6, tol=1e-8))
    assert class_probabilities(model, examples)[0] == pytest.approx([0.7, 0.3], abs=1e-3)


@pytest.mark.parametrize("shares", [(1 / 3,) * 3, (0.8, 0.15, 0.05)])
def test_a_pool_teaches_the_words_that_the_examples_lack(shares):
    few = topical(12, 2)
    with_pool = TextClassifier(WORDS).fit(*few, unlabelled=topical(600, 0, shares)[0])
    assert with_pool.score(*TEST) > TextClassifier(WORDS).fit(*few).score(*TEST) + 0.05
    assert (with_pool.inspect()["examples"], with_pool.inspect()["held_out"]) == (12, None)


def test_no_guess_knows_a_held_out_label_and_none_is_held_out(monkeypatch):
    (texts, labels), seen, guess = topical(100, 3), [], extras.guess_labels

    def spy(known, pool):
        seen.append((known.n_labelled, len(pool)))
        return guess(known, pool)

    monkeypatch.setattr(extras, "guess_labels", spy)
    summary = TextClassifier(WORDS).fit(texts, labels, unlabelled=POOL + texts).inspect()
    assert seen == [(80, 600), (100, 600)]
    assert (summary["held_out"]["examples"], summary["held_out"]["source"], summary["guessed"]) == (
        20,
        "split",
        600,
    )
    assert cross_validate(TextClassifier(WORDS), texts, labels, folds=2, unlabelled=POOL)["examples"] == 100


def test_a_pool_keeps_its_secrets():
    model = TextClassifier(WORDS).fit(*topical(12, 2), unlabelled=[*POOL, *["fx tx bx pin 4711"] * 5])
    assert not any(row["has_weight"] for row in model.features("4711"))


def test_labels_can_be_described_in_every_form(tmp_path):
    path = tmp_path / "labels.yaml"
    path.write_text(
        "card_lost:\nbilling: a wrong invoice\nno: [error 404]\n"
        "delivery: {description: late parcel, keywords: [courier], examples: [where is it], share: 40%}\n"
    )
    model = TextClassifier().fit(labels=path)
    texts = ["I lost my card", "the invoice", "404", "courier", "where"]
    assert model.predict(texts).tolist() == ["card_lost", "billing", "no", "delivery", "delivery"]
    assert model.predict_proba([""])[0, 2] == pytest.approx(0.4)


def test_descriptions_add_labels_in_the_form_of_the_datas(tmp_path):
    (tmp_path / "labels.yaml").write_text("0: bad\n1: good\n2: so so")
    model = TextClassifier().fit(["awful", "great"], [0, 1], labels=tmp_path / "labels.yaml")
    assert model.predict(["awful", "so so"]).tolist() == [0, 2]
    multi = TextClassifier().fit(["a b", "b"], [["one", "two"], ["two"]], labels=["one", "two", "three"])
    assert "three" in multi.predict(["three"])[0]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["fruits", "tools", "birds"], "label 'fruit', which labels lacks. Did you mean 'fruits'"),
        ([*TOPICS, "7"], "no example, and its name is not a word"),
        ([*TOPICS, "fruit"], "twice"),
        (["fruit"], "at least two"),
        ({"fruit": {"keyword": "a"}, "tools": None}, "Did you mean 'keywords'"),
        ({"fruit": {"share": 30}, "tools": None}, "between 0 and 1"),
        ({"fruit": {"share": 0.7}, "tools": {"share": 0.7}}, "add up to 1.4"),
        ("missing.yaml", "Cannot read the file of labels"),
    ],
)
def test_faults_in_the_labels(labels, message):
    with pytest.raises(TextmaxentError, match=message):
        TextClassifier().fit(*topical(12, 2), labels=labels)


def test_what_does_not_apply_is_refused():
    with pytest.raises(TextmaxentError, match="nothing to learn from"):
        TextClassifier().fit(unlabelled=POOL)
    with pytest.raises(TextmaxentError, match="cannot be streamed"):
        TextClassifier().fit(*TEST, unlabelled=POOL, memory_limit="8GB")
    with pytest.raises(TextmaxentError, match="distil"):
        SequenceTagger().fit(*demo_pos("train"), unlabelled=[["a"]])
    with pytest.raises(TextmaxentError, match="at least 20 different texts with no label"):
        distil(TextClassifier(WORDS).fit(*TEST), *TEST)


def test_from_names_to_a_student_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.yaml").write_text("fruit: [fx, fxx]\ntools: [tx, txx]\nbirds: [bx, bxx]")
    (tmp_path / "pool.csv").write_text(
        "\n".join(["id,message", *(f"{at},{text}" for at, text in enumerate(POOL))])
    )
    given = ["--labels", "labels.yaml", "--unlabelled", "pool.csv", "-t", "words"]
    assert "unknown: no real labels" in run("train", *given, "-o", "start.tmx").stdout
    assert load("start.tmx").score(*TEST) > 0.8

    rows = run_json("suggest", "start.tmx", "pool.csv", "-n", 9)["rows"]
    by_letter = {topic[0]: topic for topic in TOPICS}
    lines = (f"{row['message']},{by_letter[row['message'][0]]}" for row in rows)
    (tmp_path / "next.csv").write_text("\n".join(["message,label", *lines]))
    assert run_json("train", "next.csv", *given, "-o", "teacher.tmx")["guessed"] == 591
    found = run_json("distil", "teacher.tmx", "pool.csv", "next.csv", "-t", "text", "-o", "fast.tmx")
    assert (found["examples"], found["guessed"], found["distillation"]["held_out"]) == (9, 532, 59)
    assert found["distillation"]["agreement"] > 0.9
    assert "texts a second" in run("distil", "teacher.tmx", "pool.csv", "-o", "fast.tmx").stdout
    assert "labels.yaml" in refusal("train", *given, "-o", "labels.yaml")


def test_a_row_that_has_a_label_keeps_it():
    student = distil(
        TextClassifier(WORDS).fit(*TEST), [*POOL, *["odd one"] * 3], [*[None] * 600, *["birds"] * 3]
    )
    assert student.predict(["odd one"]).tolist() == ["birds"]


def test_taggers_and_multi_label_models_are_distilled():
    sentences, tags = demo_pos("train")
    teacher = SequenceTagger().fit(sentences[:60], tags[:60])
    for pool in (sentences[60:], [" ".join(words) for words in sentences[60:]]):
        assert distil(teacher, pool).distillation_["agreement"] > 0.75
    assert distil(teacher, sentences, tags[:60] + [None] * 90).inspect()["examples"] == 60
    multi = TextClassifier(WORDS).fit(TEST[0], [[label, "all"] for label in TEST[1]])
    student = distil(multi, POOL)
    assert student.distillation_["metric"] == "micro_f1" and set(student.predict(["fx fxx fxxx"])[0]) == {
        "all",
        "fruit",
    }


def test_a_label_with_only_a_description_is_not_starved():
    labels = {"fruit": ["fx", "fxx"], "tools": ["tx", "txx"], "birds": ["bx", "bxx"]}
    texts, given = topical(20, 2, (1, 0, 0))
    assert (
        TextClassifier(WORDS).fit(texts, given, labels=labels, unlabelled=POOL, dev=TEST).score(*TEST) > 0.8
    )


def test_labels_as_tables_and_lines(tmp_path):
    (tmp_path / "labels.txt").write_text("# my labels\nmoney: an invoice\npost: a parcel\n")
    records = [{"name": "money", "description": "an invoice"}, {"name": "post", "description": "a parcel"}]
    series = pd.Series({"money": "an invoice", "post": "a parcel"})
    for labels in (tmp_path / "labels.txt", records, pd.DataFrame(records), series, {"labels": records}):
        assert TextClassifier().fit(labels=labels).predict(["parcel", "invoice"]).tolist() == [
            "post",
            "money",
        ]
