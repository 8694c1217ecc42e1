import copy
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.preprocessing import MultiLabelBinarizer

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
from tests.support import FIXTURES, refusal, run, run_json
from textmaxent import SequenceTagger, TextClassifier, TextmaxentError, TextmaxentWarning, load
from textmaxent.model.weights import NO_ROWS

pytestmark = pytest.mark.filterwarnings("ignore:The update (has no example|never marks)")
NEW_LABELS = {"account", "faulty", "discounts", "returns"}


def part(texts, labels, *, new):
    pairs = [pair for pair in zip(texts, labels, strict=True) if (pair[1] in NEW_LABELS) == new]
    return tuple(map(list, zip(*pairs, strict=True)))


def reloaded(model, tmp_path):
    model.save(tmp_path / "m.tmx")
    return load(tmp_path / "m.tmx")


def without_counts(model):
    """As a model of format 1 is."""
    model = copy.copy(model)
    model._fitted = replace(model._model, pair_counts=NO_ROWS).with_decision(usual_familiarity=())
    return model


def weights_of(model, words, labels):
    strongest = [
        model.explain([word], label=label) if label in model.classes_ else None
        for word in words
        for label in labels
    ]
    found = [
        sum(p.weight for p in one.contributions if p.template == "word") if one else 0 for one in strongest
    ]
    bias = [model.explain([], label=label).score if label in model.classes_ else 0 for label in labels]
    return np.array(bias + found).reshape(-1, len(labels))


@pytest.mark.parametrize("solver", ["iis", "lbfgs"])
def test_with_no_counts_it_minimises_the_objective_whose_prior_mean_is_the_old_weights(solver):
    words, labels = list("abcde"), ["w", "x", "y"]
    model = TextClassifier(
        {"features": {"word": "lower"}}, solver=solver, prior="flat", variance=2, prune=0, tol=1e-9
    )
    model = without_counts(model.fit([["a", "b"], ["b", "c"], ["c"]], ["x", "y", "y"]))
    mean = weights_of(model, words, labels)
    texts, gold = [["a", "d"], ["b", "d"], ["e"], ["a"]], [0, 2, 0, 1]
    allowance = np.log((np.array([2, 1, 1]) + 3) / (np.array([2, 2, 3]) * 4 / 7 + 3))
    events = np.array([[1] + [word in text for word in words] for text in texts])
    precision = np.array([3, 3, 3, 3, 1, 1])[:, None] / 2

    def objective(flat):
        weights = flat.reshape(mean.shape)
        return (
            -log_softmax(events @ weights + allowance, axis=1)[range(4), gold].sum()
            + (precision * (weights - mean) ** 2).sum() / 2
        )

    expected = minimize(objective, mean.ravel(), tol=1e-9).x.reshape(mean.shape)
    model.update(texts, [labels[at] for at in gold], stiffness=3)
    np.testing.assert_allclose(weights_of(model, words, labels), expected, atol=2e-3)
    np.testing.assert_allclose(model.predict_proba(texts), softmax(events @ expected, axis=1), atol=2e-3)


def test_with_no_counts_stiffness_and_replay_hold_back_forgetting():
    old, new = part(TEXTS, LABELS, new=False), part(TEXTS, LABELS, new=True)
    first = without_counts(TextClassifier("words").fit(*old))

    def scores(**options):
        model = copy.copy(first).update(*new, **options)
        return [model.score(*part(TEST_TEXTS, TEST_LABELS, new=side)) for side in (False, True)]

    with pytest.warns(TextmaxentWarning, match="no example of 4 of the model's 4 labels"):
        loose = scores(stiffness=1)
    firm, replayed = scores(), scores(replay=old)
    assert loose[0] + 0.1 < min(firm[0], replayed[0])
    assert min(firm[1], replayed[1]) > 0.5
    assert first.classes_.tolist() == sorted(set(old[1]))


def test_a_few_examples_teach_a_new_label_and_leave_the_rest(classifier, tmp_path):
    texts = ["do you sell gift wrap", "can you gift wrap it", "wrap it as a present please", "zyzzyva wrap"]
    model = reloaded(copy.copy(classifier).update(texts, ["a_gift"] * 4), tmp_path)
    assert model.predict([*texts, "I want gift wrap"]).tolist() == ["a_gift"] * 5
    assert np.mean(model.predict(TEST_TEXTS) == classifier.predict(TEST_TEXTS)) > 0.93
    before, after = classifier.inspect(), model.inspect(top=1000)
    assert (after["updates"], after["examples"], after["held_out"]) == (1, 404, None)
    assert after["label_counts"] == {"a_gift": 4, **before["label_counts"]}
    by_label = {"base_scores", "usual_familiarity", "least_mass"}
    new, old = model._model.decision, classifier._model.decision
    assert new.model_dump(exclude=by_label) == old.model_dump(exclude=by_label)
    assert new.usual_familiarity[1:] == old.usual_familiarity
    np.testing.assert_allclose(model.predict_proba([""])[0], [4 / 404] + [50 / 404] * 8, rtol=1e-4)
    assert all(feature["value"] for features in after["strongest"].values() for feature in features)
    names = [feature["value"] for feature in after["strongest"]["a_gift"]]
    assert "gift" in names and "zyzzyva" not in names

    def untouched(one):
        row = one._model.names().index("coupon")
        return one._model.weights.dense(np.array([row]), len(one.classes_))[0, -8:].tolist()

    assert untouched(model) == pytest.approx(untouched(classifier))


def test_replayed_examples_are_not_counted_again_and_dev_data_calibrates(classifier):
    model = copy.copy(classifier)
    model.update(
        TEST_TEXTS[:40], TEST_LABELS[:40], replay=(TEXTS, LABELS), dev=(TEST_TEXTS[40:], TEST_LABELS[40:])
    )
    found = model.inspect()
    assert (found["examples"], sum(found["label_counts"].values())) == (440, 440)
    assert found["held_out"]["examples"] == len(TEST_TEXTS) - 40
    assert found["temperature"] != classifier.inspect()["temperature"]


def test_a_tagger_keeps_its_vocabulary_and_tag_dictionary(tmp_path):
    model = SequenceTagger(SMALL_TAGGER, tag_dictionary=2, keep_rare=True).fit(SENTENCES, TAGS)
    before = model.predict(SENTENCES)
    fresh = [["lol", "the", "cat", "."]] * 3, [["AAA", "DET", "NOUN", "PUNCT"]] * 3
    model = reloaded(model.update(*fresh, replay=([["unheard"]], [["ADJ"]])), tmp_path)
    assert model.predict(fresh[0]) == fresh[1]
    assert np.mean(np.concatenate(before) == np.concatenate(model.predict(SENTENCES))) > 0.97
    (shares,) = model.predict_proba([["the", "lol"]])
    assert model.classes_[shares.nonzero()[1]].tolist() == ["DET", "AAA"]
    assert model.evaluate(SENTENCES + fresh[0], TAGS + fresh[1])["unknown_tokens"] == 0


def test_a_new_kind_of_span(tmp_path):
    model = SequenceTagger(SMALL_TAGGER).fit(SENTENCES, noun_chunks(TAGS))
    fresh = [["at", "10", "pm"]] * 5, [["O", "B-TIME", "I-TIME"]] * 5
    model = reloaded(model.update(*fresh), tmp_path)
    assert model.evaluate(*fresh)["per_type"]["TIME"]["f1"] == 1
    assert model._model.scheme == "bio"


def test_a_small_update_barely_moves_the_thresholds_of_lists_of_labels(tmp_path):
    model = TextClassifier("words").fit(TEXTS, label_lists(TEXTS, LABELS))
    before = model._model.decision.thresholds
    model = reloaded(model.update(["gift wrap"] * 8 + TEXTS[:8], ["a_gift"] * 8 + LABELS[:8]), tmp_path)
    assert model._model.decision.thresholds[1:] == pytest.approx(before, abs=0.01)
    assert model.predict(["gift wrap"]) == [["a_gift"]]

    matrix = MultiLabelBinarizer().fit_transform([[0], [1]])
    model = (
        TextClassifier("words").fit(["a", "b"], matrix).update(["c", "a"], np.array([[0, 0, 1], [1, 0, 0]]))
    )
    assert reloaded(model, tmp_path).predict(["c"]).tolist() == [[0, 0, 1]]


@pytest.mark.filterwarnings("ignore:The solver")
@pytest.mark.parametrize(
    "settings",
    [
        {"prior": "none", "max_iter": 20},
        {"pairs": "seen"},
        {"solver": "dual"},
        {"solver": "gis"},
        {"l1": 0.01},
        {"solver": "iis-classic"},
        {"class_weight": "balanced"},
    ],
)
def test_whatever_it_was_trained_with(settings, tmp_path):
    model = (
        TextClassifier("words", **settings)
        .fit(["a b", "c d"], [1, 2])
        .update(["e f"] * 3 + ["a"], [3, 3, 3, 1])
    )
    assert reloaded(model, tmp_path).predict(["a b", "e f"]).tolist() == [1, 3]


def test_outgrowing_max_features_warns():
    with pytest.warns(TextmaxentWarning, match="above its max_features of 4"):
        TextClassifier("words", max_features=4).fit(["a b", "c d"], [1, 2]).update(["e", "f"], [1, 2])


def test_the_command_matches_python(classifier, classifier_path, tmp_path):
    (tmp_path / "new.csv").write_text("text,label\ngift wrap please,gift\nwrap it up,gift\n")
    command = ["update", classifier_path, tmp_path / "new.csv", "-o", tmp_path / "new.tmx"]
    found = run_json(*command, "--replay", "demo", "--stiffness", 2, "--test", "demo")
    assert (found["new_labels"], found["test"]["examples"]) == (["gift"], len(TEST_TEXTS))
    expected = copy.copy(classifier).update(tmp_path / "new.csv", replay=(TEXTS, LABELS), stiffness=2)
    np.testing.assert_array_equal(
        load(tmp_path / "new.tmx").predict_proba(TEXTS), expected.predict_proba(TEXTS)
    )
    assert "Replay the old" not in run(*command).stderr
    assert "Replay the old" in run("update", FIXTURES / "format-1" / "classifier.tmx", *command[2:]).stderr
    assert "from 0.001" in refusal(*command, "--stiffness", 0)
    assert "would be lost" in refusal(*command[:-1], tmp_path / "new.csv")


@pytest.mark.parametrize(
    ("X", "y", "words"),
    [([], [], "no example"), (["a"], [["x", "y"]], "lists of labels"), (["a"], [7], "mix text and numbers")],
)
def test_a_refused_update_leaves_the_model(X, y, words, classifier):
    model = copy.copy(classifier)
    with pytest.raises(TextmaxentError, match=words):
        model.update(X, y)
    assert model._model is classifier._model


def test_more_multi_label_data_is_nearly_as_good_as_training_again(corpora):
    from datasets import load_dataset

    data = load_dataset(str(corpora / "hub" / "goemotions"))
    first, second, both = (data["train"].select(range(*ends)) for ends in [(2000,), (2000, 4000), (4000,)])
    model, dev = TextClassifier({"features": {"word": "lower"}}), data["validation"].select(range(1500))
    before = model.fit(first).evaluate(dev)["log_loss"]
    updated, again = model.update(second).evaluate(dev)["log_loss"], model.fit(both).evaluate(dev)["log_loss"]
    assert before - updated > (before - again) / 2 > 0


def test_an_updated_tag_dictionary_without_its_rare_words_can_be_loaded(tmp_path):
    template = {"task": "tag", "features": {"word": {"of": "lower", "min_count": 2}, "shape": "short_shape"}}
    model = SequenceTagger(template, tag_dictionary=2).fit(SENTENCES, TAGS)
    model.update([["Ask", "kowalczyk"]], [TAGS[0][:2]])
    assert reloaded(model, tmp_path).predict(SENTENCES) == model.predict(SENTENCES)


def test_an_updated_tag_dictionary_of_format_1_can_be_loaded(tmp_path):
    model, sentence = load(FIXTURES / "format-1" / "tagger.tmx"), ["Ask", "kowalczyk"]
    model.update([sentence] * 3, [["VERB", "NAME"]] * 3)
    again = reloaded(model, tmp_path)
    assert again.predict([sentence, *SENTENCES]) == [["VERB", "NAME"], *model.predict(SENTENCES)]


def test_an_update_leaves_no_hash_of_a_word_below_min_count(tmp_path):
    def saved(word):
        template = {"task": "tag", "features": {"word": "lower", "odd": "rare(3)"}}
        model = SequenceTagger(template, min_count=5).fit(SENTENCES, TAGS)
        model.update([["Ask", word]], [TAGS[0][:2]]).save(tmp_path / "m.tmx")
        return load_file(tmp_path / "m.tmx")["words/keys"].tolist()

    assert saved("kowalczyk") == saved("zbigniew")


def test_an_update_with_keep_rare_saves_the_names_of_rare_words(tmp_path):
    model = TextClassifier("words", keep_rare=True).fit(TEXTS, LABELS).update(["kowalczyk"], LABELS[:1])
    assert "kowalczyk" in reloaded(model, tmp_path)._model.names()
