"""Probabilities for texts that are unlike the training data."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks import peers
from tests.support import demo, sms
from textmaxent import TextClassifier, load
from textmaxent.base.examples import Examples
from textmaxent.model.storage import load_model, save_model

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


@pytest.fixture(scope="module")
def word_model():
    """A model whose predicates are the bias and the lower-case words, none of them pruned."""
    classifier = TextClassifier({"features": {"word": "lower"}}, prune=0)
    return classifier.fit([text.split() for text in TEXTS], LABELS)._model


def evidence_in(model, texts):
    return model.evidence(model.extract(model.table_maker.table(Examples({"text": texts}))))


def test_familiarity_is_the_share_of_predicates_seen_with_the_best_label(word_model):
    tests = [text.split() for text in demo("test")[0] if len(text.split()) < 12]
    evidence = evidence_in(word_model, tests)
    seen = {(word.lower(), label) for text, label in zip(TEXTS, LABELS, strict=True) for word in text.split()}
    expected = [
        1 + sum((word, word_model.labels[best]) in seen for word in set(map(str.lower, words)))
        for words, best in zip(tests, evidence.sums.argmax(axis=1), strict=True)
    ]
    assert evidence.familiar.tolist() == expected


def test_a_very_long_text_is_scored_as_its_average_excerpt(word_model):
    words = np.array([word for text in TEXTS[:150] for word in text.split()])
    whole, random = evidence_in(word_model, [words.tolist()]), np.random.default_rng(0)
    assert whole.known[0] == pytest.approx(word_model.decision.most_predicates, abs=0.02)
    _, counts = np.unique(np.char.lower(words), return_counts=True)
    shares = np.linspace(0, 0.1, 4000)
    share = shares[np.argmax((1 - (1 - shares[:, None]) ** counts).sum(axis=1) + 1 >= whole.known[0])]
    excerpts = [words[random.random(len(words)) < share].tolist() for _ in range(3000)]
    sums = evidence_in(word_model.with_decision(most_predicates=None), excerpts).sums
    np.testing.assert_allclose(whole.sums[0], sums.mean(axis=0), atol=4 * sums.std() / np.sqrt(3000))


def plain_scores(decision, sums, mass, net_mass, fired, known, familiar):
    """One event's scores, by the equation at the top of `decision.py`."""

    def ramp(value, full):
        return np.clip(value / full, 0, 1)

    length = min((decision.reference_mass / mass) ** 0.5, 3)
    usual = decision.usual_familiarity[sums.argmax()]
    familiarity = ramp(familiar / fired, usual) ** decision.familiarity_power
    familiarity *= ramp(net_mass, decision.least_mass) ** 2
    *others, best = np.sort(np.exp(length * familiarity * sums))
    flattening = max(np.log(best / np.mean(others)) / decision.typical_spread, 0.2) ** -decision.flattening
    coverage = (known - 1) / (fired - 1) if fired > 1 else 1
    is_known = ramp(coverage - decision.least_coverage / 2, decision.least_coverage / 2)
    is_solid = ramp(net_mass, decision.reference_mass / 4) ** 2
    trust = ramp(net_mass, decision.least_mass / 8) * max(is_known, is_solid)
    corrected = length * familiarity * flattening / decision.temperature * sums + decision.offset
    return trust * corrected + (1 - trust) * np.array(decision.base_scores)


def test_scores_follow_the_stated_equation(word_model):
    model = word_model.with_decision(flattening=0.3, offset=0.1)
    tests = [text.split() for text in demo("test")[0]]
    padded = [words[:1] + [f"zq{letter}" for letter in "abcdef"[: at % 7]] for at, words in enumerate(tests)]
    evidence = evidence_in(model, [*tests, *padded, [], " ".join(TEXTS).split()])
    trust = model.decision.factors_and_trust(evidence)[1]
    assert (trust == 0).any() and (trust == 1).any() and ((trust > 0) & (trust < 1)).any()
    expected = [plain_scores(model.decision, *event) for event in zip(*evidence, strict=True)]
    np.testing.assert_allclose(model.decision.scores(evidence), expected, atol=1e-9)


def test_a_flattened_model_keeps_its_answers_and_explains_them(classifier, classifier_path, tmp_path):
    save_model(load_model(classifier_path).with_decision(flattening=0.7, typical_spread=1.0), tmp_path / "m")
    flattened, texts = load(tmp_path / "m"), demo("test")[0]
    assert flattened.predict(texts).tolist() == classifier.predict(texts).tolist()
    best, why = flattened.predict_proba(texts[:1]).max(), flattened.explain(texts[0])
    assert why.probability == pytest.approx(best) != classifier.predict_proba(texts[:1]).max()
    assert sum(part.weight for part in why.contributions) == pytest.approx(why.score)


def test_a_short_column_stays_whole_beside_a_very_long_one():
    rows = [{"title": label, "body": text} for text, label in zip(TEXTS, LABELS, strict=True)]
    model = TextClassifier("words", text_column=["title", "body"]).fit(rows, LABELS)
    assert (
        model.predict([{"title": label, "body": " ".join(TEXTS)} for label in model.classes_]).tolist()
        == model.classes_.tolist()
    )


@pytest.fixture(scope="module", params=["one label", "lists of labels"])
def skewed_model(request):
    texts, labels = zip(*SKEWED, strict=True)
    return TextClassifier("words").fit(
        texts, labels if request.param == "one label" else [[y] for y in labels]
    )


@pytest.mark.parametrize(
    "text", ["", "the", "zzz card qqq xxx", pytest.param(" ".join(TEXTS[:60]), id="long")]
)
def test_explanations_still_sum_to_the_score(skewed_model, text):
    why = skewed_model.explain(text)
    assert why.probability == pytest.approx(skewed_model.predict_proba([text]).max())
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
