import hashlib
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save
from sklearn.base import clone

from tests.support import FIXTURES, demo
from textmaxent import TextmaxentError, load
from textmaxent.model.migration import FORMAT
from textmaxent.templates.loading import load_template

MODELS = sorted(FIXTURES.glob("format-*/*.tmx"))


def test_every_format_has_a_fixture():
    assert {path.parent.name for path in MODELS} == {f"format-{number + 1}" for number in range(FORMAT)}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_model_opens_whole_and_answers_as_it_did(path):
    recorded = json.loads(path.with_suffix(".json").read_text())
    model = load(path)
    assert list(model.predict(recorded["inputs"])) == recorded["labels"]
    np.testing.assert_allclose(model.predict_proba(recorded["inputs"]), recorded["probabilities"], atol=1e-6)
    assert len(model._model.weights.values) == recorded["features"]
    assert model.template == load_template(path.with_suffix(".yaml")).content()


# What version 1 of the format answered, before text was folded.
TYPOGRAPHIC = json.loads(Path(__file__).with_name("format_1_typography.json").read_text())


def saved_again(model, folder):
    model.save(folder / "again.tmx")
    return load(folder / "again.tmx")


@pytest.mark.parametrize(
    "carry",
    [lambda model, _: model, saved_again, lambda model, _: pickle.loads(pickle.dumps(model))],
    ids=["loaded", "saved", "pickled"],
)
def test_format_1_reads_typographic_text_as_it_did(carry, tmp_path):
    texts, tokens = TYPOGRAPHIC["texts"], TYPOGRAPHIC["tokens"]
    classifier, tagger = (
        carry(load(FIXTURES / "format-1" / f"{name}.tmx"), tmp_path) for name in ("classifier", "tagger")
    )
    np.testing.assert_allclose(
        classifier.predict_proba(texts + tokens), TYPOGRAPHIC["probabilities"], atol=2e-6
    )
    assert [[list(map(list, one)) for one in tagger.tag(text)] for text in texts] == TYPOGRAPHIC["tagged"]
    for marginals, recorded in zip(tagger.predict_proba(tokens), TYPOGRAPHIC["confidences"], strict=True):
        np.testing.assert_allclose(marginals.max(axis=1), recorded, atol=2e-6)


@pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")
def test_an_update_keeps_format_1s_reading_and_training_again_does_not(tmp_path):
    def tokens(model):
        return model._model.table_maker.tokens("ｉｔ isn’t CAN'T")

    old = load(FIXTURES / "format-1" / "classifier.tmx")
    texts, labels = (column[:40] for column in demo("train"))
    assert tokens(clone(old).fit(texts, labels)) == ["it", "is", "n't", "CA", "N'T"]
    assert tokens(saved_again(old.update(texts, labels), tmp_path)) == ["ｉｔ", "is", "n’t", "CAN'T"]


def test_a_saved_model_with_an_encoder_answers_as_it_did():
    folder = FIXTURES / "format-2" / "encoded"
    recorded = json.loads((folder / "classifier.json").read_text())
    model = load(folder / "classifier.tmx", encoder=folder / "vectors.txt")
    np.testing.assert_allclose(model.predict_proba(recorded["inputs"]), recorded["probabilities"], atol=1e-6)
    assert model.template | {"encoder": model.encoder} == load_template(folder / "classifier.yaml").content()


def test_a_saved_chain_of_models_answers_as_it_did():
    folder = FIXTURES / "format-2" / "chained"
    recorded = json.loads((folder / "chunker.json").read_text())
    model = load(folder / "chunker.tmx")
    assert model.predict(recorded["inputs"]) == recorded["labels"]
    np.testing.assert_allclose(model.predict_proba(recorded["inputs"]), recorded["probabilities"], atol=1e-6)


def test_a_saved_treebank_tagger_still_splits_expands_and_lemmatises():
    folder = FIXTURES / "format-4" / "treebank"
    recorded = json.loads((folder / "tagger.json").read_text())
    sentences = load(folder / "tagger.tmx").tag(recorded["text"])
    tagged = [[list(token) for token in sentence] for sentence in sentences]
    assert tagged == recorded["tagged"]


def old_file(path, file_format, change):
    """A copy of a fixture with a changed description, under that format's stamp and a valid checksum."""
    arrays = load_file(FIXTURES / f"format-{file_format}" / "classifier.tmx")
    description = json.loads(arrays["description"].tobytes())
    change(description)
    arrays["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    content = save(arrays, {"textmaxent": f"{file_format}:{'0' * 64}"})
    path.write_bytes(content.replace(b"0" * 64, hashlib.sha256(content).hexdigest().encode(), 1))
    return path


def test_the_one_threshold_of_format_2_applies_to_every_label(tmp_path):
    model = load(old_file(tmp_path / "m.tmx", 2, lambda old: old["decision"].update(min_probability=0.6)))
    assert model.inspect()["label_thresholds"] == dict.fromkeys(model.classes_, 0.6)
    texts = demo("test")[0][:40]
    is_unsure = model.predict_proba(texts).max(axis=1) < 0.6
    assert 0 < is_unsure.sum() < len(texts)
    assert [label is None for label in model.predict(texts)] == is_unsure.tolist()


@pytest.mark.parametrize("file_format", range(1, FORMAT))
@pytest.mark.parametrize("decision", [None, [], "x"])
def test_an_old_file_with_malformed_content_is_refused(tmp_path, file_format, decision):
    with pytest.raises(TextmaxentError, match="is damaged"):
        load(old_file(tmp_path / "m.tmx", file_format, lambda old: old.update(decision=decision)))
