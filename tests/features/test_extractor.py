"""What lets a template, and the attribute table, grow."""

import numpy as np
import pytest

from tests.support import demo, demo_pos
from textmaxent import SequenceTagger, TextClassifier, load
from textmaxent.features import attributes, syntax
from textmaxent.features.attributes import Kind
from textmaxent.features.states import WordCounts
from textmaxent.features.table import Choices, Level, Values

TEXTS, LABELS = demo("train")


@pytest.mark.parametrize(
    ("estimator", "data"), [(TextClassifier, demo("train")), (SequenceTagger, demo_pos("train"))]
)
def test_a_rule_added_anywhere_leaves_the_other_rules_keys_as_they_were(estimator, data):
    def keys(features):
        model = estimator({"features": features}, prune=0).fit(*data)._model
        return dict(zip(model.extractor.vocabulary.keys.tolist(), model.names(), strict=True))

    before = {"word": "lower@-1..1", "pair": "lower@-1 & lower"}
    assert keys(before).items() < keys({"first": "shape@-2..2", **before, "last": "suffix(2)"}).items()


def test_the_most_rules_all_get_codes_of_their_own():
    features = {f"f{n}": "prefix(1..63)" for n in range(65)}
    plan = TextClassifier({"features": features}, max_iter=1, tol=0).fit(["a", "b"], [0, 1])._model.plan
    assert plan.rule_numbers(plan.seeds).tolist() == list(range(4096))


@pytest.mark.parametrize("options", [{}, {"memory_limit": "8GB"}], ids=["in memory", "streamed"])
def test_one_entry_makes_an_attribute_that_is_fitted_saved_and_explained(options, monkeypatch, tmp_path):
    def frequency(attributes, table, words):
        bits = np.array(
            [count.bit_length() for count in words.seen.look_up(table.word_hashes).tolist()], np.int32
        )
        return [Choices(Values.of([f"2^{n}" for n in range(64)]), bits, np.ones(len(bits), np.int64))]

    entry = Kind(Level.WORD, syntax.NO_ARGUMENTS, fitted_values=frequency, state=WordCounts)
    monkeypatch.setitem(attributes.ATTRIBUTES, "frequency", entry)
    texts = ["common"] * 8 + [f"once{letter}" for letter in "abcdefgh"]
    TextClassifier({"features": {"it": "frequency"}}).fit(texts, ["a"] * 8 + ["b"] * 8, **options).save(
        tmp_path / "m.tmx"
    )
    model = load(tmp_path / "m.tmx")
    assert model.predict(["common", "oncec"]).tolist() == ["a", "b"]
    assert sorted(model._model.names())[1:] == ["2^1", "2^4"]
    assert model.explain("common").contributions[0].value == "2^4"
    np.testing.assert_allclose(model.predict_proba(["unseen"]), 0.5)
