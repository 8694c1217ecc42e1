"""What a saved file holds of a single training text."""

import csv
import json
from itertools import pairwise, product

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.encoders import tiny
from tests.support import demo, demo_pos, run, run_json
from textmaxent import SequenceTagger, TextClassifier, load

TEXTS, LABELS = demo("train")
SENTENCES, TAGS = demo_pos("train")
MESSAGE = "Zbigniew here my pin is {pin} yes {pin} so write to {address} about the parcel"
ONE = {"pin": "4821", "address": "zq.kowalczyk@example.org"}
# Of the same shapes and lengths. Other texts have pieces of both addresses.
OTHER = {"pin": "9377", "address": "an.orderings@delayed.net"}
WAYS = pytest.mark.parametrize("options", [{}, {"memory_limit": "8GB"}], ids=["in memory", "streamed"])


@pytest.fixture
def saved(tmp_path):
    def arrays(model):
        model.save(tmp_path / "model.tmx")
        return load_file(tmp_path / "model.tmx")

    return arrays


def readable(arrays):
    return b" ".join(array.tobytes() for array in arrays.values()).decode("latin-1").lower()


def assert_same(first, second):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], name)


def classifier_with(secrets, copies=1, options=None, **settings):
    texts = [MESSAGE.format(**secrets) + "." * copy for copy in range(copies)]
    model = TextClassifier(calibrate=False, **settings)
    return model.fit(TEXTS + texts, LABELS + LABELS[:1] * copies, **options or {})


def tagger_with(secrets, options=None, **settings):
    words = MESSAGE.format(**secrets).split()
    model = SequenceTagger("pos", tag_dictionary=1, **settings)
    return model.fit([*SENTENCES, words], [*TAGS, ["NOUN"] * len(words)], **options or {})


@WAYS
@pytest.mark.parametrize("train", [classifier_with, tagger_with])
def test_the_file_is_the_same_whatever_a_pin_or_an_address_was(train, options, saved):
    arrays = saved(train(ONE, options=options))
    assert_same(arrays, saved(train(OTHER, options=options)))
    assert "parcel" in readable(arrays) or train is tagger_with
    assert "zbig" not in readable(arrays)


@WAYS
def test_copies_are_one_text_until_they_are_a_stock_phrase(options, saved):
    arrays = saved(classifier_with(ONE, 3, options))
    assert_same(arrays, saved(classifier_with(OTHER, 3, options)))
    assert "zbig" not in readable(arrays)
    assert "is 4821" in readable(saved(classifier_with(ONE, 4, options)))


@pytest.mark.parametrize("train", [classifier_with, tagger_with])
def test_keep_rare_saves_every_name(train, saved):
    text = readable(saved(train(ONE, keep_rare=True, prune=0)))
    assert all(name in text for name in ("zbigniew here", "is 4821", ONE["address"]))


@WAYS
def test_the_sentences_of_one_document_are_one_text(options, saved):
    def trained(pin):
        rows = [
            {"text": f"Ask {name} today.", "spans": [[4, 4 + len(name), "PER"]]} for name in ("Al", "Bea")
        ]
        text = " ".join(f"Zbigniew said {pin} at {word}." for word in ("one", "two", "six", "ten", "noon"))
        return saved(
            SequenceTagger().fit([*rows, *[{"text": text, "spans": [[0, 8, "PER"]]}] * 2], **options)
        )

    assert_same(trained("4821"), arrays := trained("9377"))
    assert "zbig" not in readable(arrays)


@WAYS
def test_a_fields_value_is_protected_too(options, saved):
    def trained(account):
        rows = [{"text": text, "plan": ("basic", "v2")[at % 2]} for at, text in enumerate(TEXTS)]
        rows[0]["plan"], rows[1]["plan"] = account, "Zbigniew"
        model = TextClassifier({"extends": "words", "features": {"plan": "field(plan)"}}, prune=0)
        return saved(model.fit(rows, LABELS, **options))

    assert_same(trained("acct-4821"), arrays := trained("acct-9377"))
    assert "zbig" not in readable(arrays)
    assert {"basic", "v2"} < json.loads(arrays["field(plan)/counts"].tobytes()).keys()


def test_a_number_that_both_texts_of_a_pair_hold_still_counts_as_shared(saved):
    def trained(first):
        pairs = [(f"model {first + n}", f"model {first + n + n % 2 * 500}") for n in range(60)]
        return TextClassifier("pair", calibrate=False).fit(pairs, ["same", "other"] * 30)

    assert trained(1000).predict([("model 7", "model 7"), ("model 7", "model 8")]).tolist() == [
        "same",
        "other",
    ]
    assert_same(saved(trained(1000)), saved(trained(3000)))


@WAYS
def test_a_text_that_is_paired_with_several_others_is_one_text(options, saved):
    def trained(secrets):
        pairs = [*pairwise(TEXTS[:61]), *((MESSAGE.format(**secrets), other) for other in ("a dog", "a cat"))]
        return saved(TextClassifier("pair", prune=0, calibrate=False).fit(pairs, LABELS[:62], **options))

    arrays = trained(ONE)
    assert not any(secret in readable(arrays) for secret in ("zbig", *ONE.values()))
    np.testing.assert_array_equal(arrays["keys"], trained(OTHER)["keys"])


def test_no_pair_of_words_that_one_text_holds_can_be_found_by_trying_them_all(tmp_path):
    def pairs_found(**settings):
        template = {"features": {"word": "lower", "pair": "lower@-1 & lower"}}
        TextClassifier(template, prune=0, **settings).fit(texts * 2, LABELS[:100] * 2).save(
            tmp_path / "m.tmx"
        )
        model = load(tmp_path / "m.tmx")
        parts = (model.explain(list(guess)).contributions for guess in product(words, repeat=2))
        return {
            part.value
            for found in parts
            for part in found
            if part.template == "pair" and "<" not in part.value
        }

    texts = [text.lower().split() for text in TEXTS[:100]]
    words = sorted(set(texts[0]))
    holders = {
        f"{a} {b}": len({tuple(text) for text in texts if (a, b) in pairwise(text)})
        for a, b in product(words, repeat=2)
    }
    assert 1 in holders.values()
    assert pairs_found() == {pair for pair, count in holders.items() if count > 1}
    assert pairs_found(keep_rare=True) == {pair for pair, count in holders.items() if count > 0}


def test_a_toy_corpus_still_learns_from_single_pairs():
    texts = ["dog bites man", "man bites dog"]
    model = TextClassifier({"features": {"pair": "lower@-1 & lower"}}).fit(texts, ["usual", "news"])
    assert model.predict(texts).tolist() == ["usual", "news"]


def test_saving_changes_no_answer_or_explanation(tmp_path):
    def exported(estimator):
        estimator.export_weights(tmp_path / "weights.csv")
        with open(tmp_path / "weights.csv", encoding="utf-8-sig") as file:
            return [row["value"] for row in csv.DictReader(file)]

    model, text = classifier_with(ONE, prune=0), MESSAGE.format(**ONE)
    model.save(tmp_path / "m.tmx")
    loaded = load(tmp_path / "m.tmx")
    np.testing.assert_array_equal(loaded.predict_proba([text, *TEXTS]), model.predict_proba([text, *TEXTS]))
    assert loaded.explain(text) == model.explain(text)
    assert "zbigniew" in [part.value for part in loaded.explain(text).contributions]
    assert "zbigniew" in exported(model) and "zbigniew" not in exported(loaded)
    assert len(exported(model)) == len(exported(loaded))
    assert model.inspect()["unnamed_predicates"] == 0 < loaded.inspect()["unnamed_predicates"]
    assert all(one["value"] for listed in loaded.inspect(top=500)["strongest"].values() for one in listed)


def test_the_commands_say_what_has_no_name_and_can_keep_it(tmp_path):
    run("train", "demo", "-t", "words", "-o", tmp_path / "m.tmx")
    assert "--keep-rare" in run("inspect", tmp_path / "m.tmx").stdout
    run("train", "demo", "-t", "words", "-o", tmp_path / "m.tmx", "--keep-rare")
    assert run_json("inspect", tmp_path / "m.tmx")["unnamed_predicates"] == 0


@WAYS
@pytest.mark.parametrize("keep_rare", [False, True])
def test_min_count_leaves_no_trace_of_a_word_or_a_value(keep_rare, options, saved):
    def trained(word):
        sentences = [*SENTENCES, ["ask", word], ["tell", word]]
        rows = [
            {"tokens": one, "kind": [word if token == word else "plain" for token in one]}
            for one in sentences
        ]
        template = {"features": {"word": "lower", "kind": "column(kind)", "rare": "rare(2)"}}
        model = SequenceTagger(template, min_count=3, tag_dictionary=1, keep_rare=keep_rare)
        return saved(model.fit(rows, [*TAGS, *[["VERB", "NOUN"]] * 2], **options))

    assert_same(trained("zbigniew"), trained("przemek"))


@pytest.mark.parametrize("estimator", [TextClassifier, SequenceTagger])
def test_no_neighbourhood_is_named_after_a_word_of_one_text(estimator, saved, tmp_path):
    texts = [["zorp"] * 8] + [text.lower().split() for text in TEXTS[:15]]
    labels = [at % 2 for at in range(len(texts))]
    if estimator is SequenceTagger:
        labels = [[str(len(word) % 2) for word in text] for text in texts]
    folder = tiny.write_onnx(tmp_path / "encoder")
    assert "zorp" in readable(saved(estimator(encoder=folder, keep_rare=True).fit(texts, labels)))
    arrays = saved(estimator(encoder=folder).fit(texts, labels))
    (names,) = [
        json.loads(arrays[name].tobytes()) for name in arrays if name.endswith("neighbourhoods/names")
    ]
    words = {word for name in names for word in name.split()[:-1]}
    assert words and all(sum(word in text for text in texts) > 1 for word in words)


def test_a_chained_tagger_is_protected_inside_its_host(saved, tmp_path):
    tagger_with(ONE).save(tmp_path / "pos.tmx")
    template = {"columns": {"pos": str(tmp_path / "pos.tmx")}, "features": {"pos": "column(pos)"}}
    assert "zbig" not in readable(saved(TextClassifier(template).fit(TEXTS, LABELS)))


@pytest.mark.parametrize("is_reloaded", [False, True])
def test_an_update_protects_its_texts_and_the_old_ones(is_reloaded, saved, tmp_path):
    def updated(secrets):
        model = classifier_with(secrets)
        if is_reloaded:
            model.save(tmp_path / "first.tmx")
            model = load(tmp_path / "first.tmx")
        texts = [MESSAGE.format(**secrets), f"Przemek {secrets['pin']}0 wrap", "gift wrap"]
        return saved(model.update(texts, LABELS[:3]))

    assert_same(updated(ONE), arrays := updated(OTHER))
    assert "zbig" not in readable(arrays) and "przem" not in readable(arrays)
    assert "\0wrap\0" in readable(arrays)


def test_an_update_learns_from_one_example_of_a_code_that_the_model_names():
    def weight(model):
        parts = model.explain("E404", label="b", against="a").contributions
        return sum(part.lead for part in parts if part.value == "e404")

    model = TextClassifier("words").fit(["got E404", "see e404", "E404 again", "fine", "good"], list("aaabb"))
    assert weight(model) < weight(model.update(["E404"], ["b"]))
