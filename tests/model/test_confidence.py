"""Probabilities for texts that are unlike the training data."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks import peers
from tests.support import demo, sms
from textmaxent import TextClassifier, load
from textmaxent.base.examples import Examples

TEXTS, LABELS = demo("train")
# Billing is five times as common as each other label.
SKEWED = [
    (text, label)
    for at, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True))
    if label == "billing" or at % 5 == 0
]
NO_EVIDENCE = ["", "😡", "Привет мир", "你好"]

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")


def frequencies(model, labels):
    return [list(labels).count(label) / len(labels) for label in model.classes_]


@pytest.mark.parametrize(
    "settings",
    [{}, {"calibrate": False}, {"template": "words"}, {"template": "topic"}, {"max_features": 2000}],
)
def test_a_text_with_no_known_evidence_gets_the_label_frequencies(settings, tmp_path):
    texts, labels = zip(*SKEWED, strict=True)
    TextClassifier(**settings).fit(texts, labels).save(tmp_path / "m.tmx")
    model = load(tmp_path / "m.tmx")
    np.testing.assert_allclose(model.predict_proba(NO_EVIDENCE), [frequencies(model, labels)] * 4, atol=0.05)


def test_so_it_does_with_several_labels_with_class_weights_and_from_a_stream():
    texts, labels = zip(*SKEWED, strict=True)
    several = TextClassifier().fit(texts, [[label] for label in labels])
    streamed = TextClassifier().fit(texts, labels, memory_limit="8GB")
    for model in (several, streamed):
        np.testing.assert_allclose(model.predict_proba([""])[0], frequencies(model, labels), atol=1e-5)
    balanced = TextClassifier(class_weight="balanced").fit(texts, labels)
    np.testing.assert_allclose(balanced.predict_proba([""]), 1 / 8, atol=1e-5)


def test_where_training_texts_often_fire_nothing_that_is_evidence():
    template = {"features": {"link": "like_url"}}
    model = TextClassifier(template).fit(
        [f"see www.shop{n}.com" for n in range(70)] + [f"see you at {n}" for n in range(30)],
        ["spam"] * 70 + ["ham"] * 30,
    )
    assert model.predict_proba(["see you later"])[0, 0] > 0.9


def test_unknown_words_beside_solid_evidence_lower_the_probability_and_change_no_answer():
    model = TextClassifier().fit(*zip(*SKEWED, strict=True))
    texts = [text for text, label in SKEWED if label != "billing"]
    padded = [f"{text} {'Съешь же ещё этих мягких французских булок да выпей чаю'}" for text in texts]
    assert model.predict(padded).tolist() == model.predict(texts).tolist()
    assert (model.predict_proba(padded).max(axis=1) < model.predict_proba(texts).max(axis=1)).all()


def test_familiarity_is_the_share_of_predicates_seen_with_the_best_label():
    model = TextClassifier({"features": {"word": "lower"}}).fit([t.split() for t in TEXTS], LABELS)._model
    tests = [text.split() for text in demo("test")[0] if len(text.split()) < 12]
    evidence = model.evidence(model.extract(model.table_maker.table(Examples({"text": tests}))))
    seen = {(word.lower(), label) for text, label in zip(TEXTS, LABELS, strict=True) for word in text.split()}
    expected = [
        1 + sum((word, model.labels[best]) in seen for word in set(map(str.lower, words)))
        for words, best in zip(tests, evidence.sums.argmax(axis=1), strict=True)
    ]
    assert evidence.familiar.tolist() == expected


def test_a_very_long_text_is_scored_as_its_average_excerpt():
    tokens = [text.split() for text in TEXTS]
    model = TextClassifier({"features": {"word": "lower"}}, prune=0).fit(tokens, LABELS)._model
    words = np.array([word for text in tokens[:150] for word in text])

    def evidence(texts):
        return model.evidence(model.extract(model.table_maker.table(Examples({"text": texts}))))

    whole, random = evidence([words.tolist()]), np.random.default_rng(0)
    assert whole.known[0] == pytest.approx(model.decision.most_predicates, abs=0.02)
    _, counts = np.unique(np.char.lower(words), return_counts=True)
    shares = np.linspace(0, 0.1, 4000)
    share = shares[np.argmax((1 - (1 - shares[:, None]) ** counts).sum(axis=1) + 1 >= whole.known[0])]
    uncut = model.deciding(most_predicates=None)
    excerpts = [words[random.random(len(words)) < share].tolist() for _ in range(3000)]
    sums = uncut.evidence(uncut.extract(uncut.table_maker.table(Examples({"text": excerpts})))).sums
    np.testing.assert_allclose(whole.sums[0], sums.mean(axis=0), atol=4 * sums.std() / np.sqrt(3000))


def test_a_short_column_stays_whole_beside_a_very_long_one():
    rows = [{"title": label, "body": text} for text, label in zip(TEXTS, LABELS, strict=True)]
    model = TextClassifier("words", text_column=["title", "body"]).fit(rows, LABELS)
    assert (
        model.predict([{"title": label, "body": " ".join(TEXTS)} for label in model.classes_]).tolist()
        == model.classes_.tolist()
    )


@pytest.mark.parametrize("text", ["", "the", "zzz card qqq xxx", " ".join(TEXTS[:60])])
@pytest.mark.parametrize("multi_label", [False, True])
def test_explanations_still_sum_to_the_score(text, multi_label):
    texts, labels = zip(*SKEWED, strict=True)
    model = TextClassifier("words").fit(texts, [[label] for label in labels] if multi_label else labels)
    why = model.explain(text)
    assert why.probability == pytest.approx(model.predict_proba([text]).max())
    assert sum(part.weight for part in why.contributions) == pytest.approx(why.score)
    if why.runner_up:
        assert sum(part.runner_up_weight for part in why.contributions) == pytest.approx(why.runner_up.score)


def test_joined_messages_keep_their_label_and_gain_no_confidence(corpora):
    ham, spam = sms(corpora)
    model = TextClassifier().fit(ham[:3000] + spam[:450], ["ham"] * 3000 + ["spam"] * 450)
    footed = [" ".join([text, *ham[3000 + 5 * at : 3005 + 5 * at]]) for at, text in enumerate(spam[450:])]
    assert np.mean(model.predict(footed) == "spam") > 0.85
    for label, texts in enumerate((ham[3000:], spam[450:])):
        sure = model.predict_proba([" ".join(texts[:n]) for n in (30, 100, 290)])[:, label]
        assert sure.min() > 0.9
        assert np.ptp(sure) < 0.03


def test_texts_out_of_scope_are_told_apart_as_well_as_by_logistic_regression(corpora):
    rows = pd.read_csv(corpora / "banking77/train.csv").sample(frac=1, random_state=0)
    is_taught = rows.category.isin(sorted(set(rows.category))[:30])
    train, inside = rows[is_taught][:2800], rows[is_taught][2800:].text.tolist()
    ours = TextClassifier().fit(train.text, train.category)
    peer = peers.logistic_regression("banking77", Examples({"text": train.text}, train.category), 10)
    for outside in (rows[~is_taught].text[:1500], pd.read_csv(corpora / "trec/train.csv").text[:1500]):
        truth, texts = [1] * len(inside) + [0] * len(outside), [*inside, *outside]
        own, theirs = (roc_auc_score(truth, one.predict_proba(texts).max(axis=1)) for one in (ours, peer))
        assert own >= theirs
    assert ours.predict_proba(["", "😡", "Who are you?"]).max() < 0.5
