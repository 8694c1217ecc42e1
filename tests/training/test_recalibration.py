"""An update keeps the temperature, the thresholds and the recall bias current."""

import copy

import numpy as np
import pytest

from textmaxent import SequenceTagger, TextClassifier

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")
WORDS = {"features": {"word": "lower"}}
VOCABULARY = np.array([a + b + c for a in "bdfgklmnpr" for b in "aeiou" for c in "stvwxz"])


def topics(n, seed, n_labels=10):
    """Texts of ten words, about three of which are typical of the label."""
    random = np.random.RandomState(seed)
    labels, size = random.randint(n_labels, size=n), len(VOCABULARY) // n_labels
    typical = labels[:, None] * size + random.randint(size, size=(n, 10))
    words = np.where(random.rand(n, 10) < 0.3, typical, random.randint(len(VOCABULARY), size=(n, 10)))
    return VOCABULARY[words].tolist(), [f"topic {label}" for label in labels]


def topic_lists(n, seed):
    """Each text has one or two topics."""
    (first, labels), (second, others) = topics(n, seed), topics(n, seed + 1000)
    return (
        [first[at] + second[at] * (at % 3 == 0) for at in range(n)],
        [sorted({labels[at], others[at] if at % 3 == 0 else labels[at]}) for at in range(n)],
    )


TEST = topics(1000, 99)


def overconfidence(model):
    return model.predict_proba(TEST[0]).max(axis=1).mean() - model.score(*TEST)


def with_decision(model, **changes):
    """A copy whose decisions have gone stale in this way."""
    stale = copy.copy(model)
    stale._fitted = model._model.with_decision(**changes)
    return stale


@pytest.fixture(scope="module")
def classifier():
    return TextClassifier(WORDS).fit(*topics(600, 0))


@pytest.mark.parametrize(("size", "rounds"), [(20, 15), (100, 4), (500, 1)])
def test_confidence_comes_to_track_accuracy(size, rounds):
    """Left at its first temperature, each of these models is 27 points too unsure."""
    model = with_decision(TextClassifier(WORDS).fit(*topics(40, 0)), temperature=3.0)
    for seed in range(rounds):
        model.update(*topics(size, seed + 1))
    assert abs(overconfidence(model)) < 0.08
    assert model.inspect()["examples"] == 40 + size * rounds


def test_a_large_update_reports_its_held_out_score():
    model = TextClassifier(WORDS).fit(*topics(100, 0)).update(*topics(500, 1))
    assert model.inspect()["held_out"]["examples"] == 100


@pytest.mark.parametrize("kind", ["few", "one label", "new label", "mistakes"])
def test_a_lopsided_update_leaves_the_temperature(classifier, kind):
    texts, labels = topics(1000, 1)
    chosen = {
        "few": np.arange(1000) < 5,
        "mistakes": classifier.predict(texts) != labels,
    }.get(kind, np.array(labels) == "topic 3")
    rows = np.flatnonzero(chosen)
    model = copy.copy(classifier).update(
        [texts[row] for row in rows], ["new" if kind == "new label" else labels[row] for row in rows]
    )
    assert model.inspect()["temperature"] == pytest.approx(classifier.inspect()["temperature"], rel=0.02)


def test_stale_thresholds_of_lists_of_labels_recover():
    test, model = topic_lists(500, 99), TextClassifier(WORDS).fit(*topic_lists(200, 0))
    model = with_decision(model, thresholds=(0.03,) * 10)
    for seed in range(1, 4):
        model.update(*topic_lists(200, seed))
    again = TextClassifier(WORDS).fit(*topic_lists(800, 5))
    assert model.evaluate(*test)["micro_f1"] > again.evaluate(*test)["micro_f1"] - 0.06


def test_the_threshold_for_min_precision_follows_harder_data():
    def noisy(n, seed):
        texts, labels = topics(n, seed, 2)
        return [text[:5] for text in texts], labels

    easy = [
        (VOCABULARY[[at % 150, at % 149] if at % 2 else [-1 - at % 150, -1 - at % 149]].tolist())
        for at in range(300)
    ]
    model = TextClassifier(WORDS, min_precision=0.85).fit(easy, [f"topic {1 - at % 2}" for at in range(300)])
    test = noisy(2000, 99)

    def precision():
        given = zip(model.predict(test[0]).tolist(), test[1], strict=True)
        return np.mean([answer == label for answer, label in given if answer is not None])

    assert precision() < 0.82
    for seed in range(4):
        model.update(*noisy(400, seed))
    assert precision() > 0.85


def test_a_partial_update_lowers_the_thresholds_that_its_examples_assure():
    model = TextClassifier(WORDS, min_precision=0.7).fit(*topics(600, 0, 2))
    model = with_decision(model, thresholds=(0.99, 0.99), min_probability=0.99).update(*topics(600, 1, 2))
    assert max(model.inspect()["label_thresholds"].values()) < 0.8


@pytest.mark.parametrize("changes", [{}, {"thresholds": (0.6, 0.6), "min_probability": 0.6}])
def test_a_new_label_needs_a_probability_of_min_precision(changes):
    texts = [["good", word] for word in VOCABULARY[:100]] + [["bad", word] for word in VOCABULARY[:100]]
    model = TextClassifier(WORDS, min_precision=0.8).fit(texts, [text[0] for text in texts])
    model = with_decision(model, **changes)
    thresholds = model.update([["fair"]] * 3, ["fair"] * 3).inspect()["label_thresholds"]
    assert thresholds["fair"] == 0.8


def test_a_recall_bias_that_no_longer_suits_the_tagger_falls():
    def sentences(n, seed):
        words = np.random.RandomState(seed).randint(40, size=(n, 6))
        return VOCABULARY[words].tolist(), np.where(words < 6, "B-NAME", "O").tolist()

    model = with_decision(SequenceTagger(WORDS, recall_bias="auto").fit(*sentences(60, 0)), recall_bias=5.0)
    assert model.score(*sentences(100, 99)) < 0.9
    for seed in range(1, 4):
        model.update(*sentences(60, seed))
    assert model.score(*sentences(100, 99)) > 0.99


def test_an_update_on_real_texts_does_not_raise_every_probability(corpora):
    from datasets import load_dataset

    data = load_dataset(str(corpora / "hub" / "goemotions"))
    model, texts = TextClassifier().fit(data["train"].select(range(3000))), data["validation"][:1000]["text"]
    before = model.predict_proba(texts).mean()
    model.update(data["train"].select(range(3000, 3400)))
    assert model.predict_proba(texts).mean() == pytest.approx(before, rel=0.04)


def test_small_updates_do_not_lower_every_probability():
    test, model = topic_lists(500, 99), TextClassifier(WORDS).fit(*topic_lists(600, 0))
    before = model.predict_proba(test[0]).mean()
    for seed in range(1, 16):
        model.update(*topic_lists(10, seed))
    assert model.predict_proba(test[0]).mean() == pytest.approx(before, rel=0.05)
