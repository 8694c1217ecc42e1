"""The steps that a sentence model names. test_torch.py compares them with sentence-transformers itself."""

import json
import shutil

import numpy as np
import pytest

from tests.encoders import tiny
from tests.encoders.vectors import assert_independent_of_the_batch, assert_parallel, ids, of_texts, opened
from tests.support import FIXTURES, demo, refusal, run_json
from textmaxent import TextClassifier, TextmaxentError, load
from textmaxent.encoders.encoder import LATEST_RECIPE
from textmaxent.encoders.recipe import read_recipe


@pytest.fixture(scope="module")
def sentences(tmp_path_factory):
    return tiny.write_sentence_model(tmp_path_factory.mktemp("encoders") / "sentences")


def pooled(words):
    states = tiny.reference_layers(ids("order", ":", *words))[-1]
    return np.concatenate([states[0], states.mean(axis=0)])


def dense(vector):
    weights = tiny.dense_weights()
    return np.tanh(weights["linear.weight"] @ vector + weights["linear.bias"])


def test_the_prompt_the_poolings_and_the_dense_layer_are_applied(sentences):
    words = tiny.WORDS[100:112]
    assert_parallel(of_texts(opened(sentences), " ".join(words))[0], dense(pooled(words)))
    assert_independent_of_the_batch(opened(sentences))


def test_each_window_of_a_long_text_has_the_prompt(sentences):
    words = tiny.WORDS[100:120]
    expected = dense((pooled(words[:10]) + pooled(words[10:])) / 2)
    assert_parallel(of_texts(opened(sentences), " ".join(words))[0], expected)


def test_a_prompt_alone_makes_no_vector(sentences):
    assert not of_texts(opened(sentences), "", "😡").any()


def test_texts_and_tokens_can_have_vectors_of_different_widths(sentences, tmp_path):
    template = {"features": {"text": "text_tails(1)", "kind": "text_near(3)", "token": "near(1)"}}
    model = TextClassifier(template, encoder=sentences).fit(*demo("train"))
    model.save(tmp_path / "m.tmx")
    again = load(tmp_path / "m.tmx", encoder=sentences)
    np.testing.assert_array_equal(again.predict_proba(["my parcel"]), model.predict_proba(["my parcel"]))
    assert run_json("explain", tmp_path / "m.tmx", "--text", "my parcel", "--encoder", sentences)[
        "contributions"
    ]


def test_bfloat16_weights_are_read(sentences, tmp_path):
    header, data = {}, b""
    for name, array in tiny.dense_weights().items():
        halves = ((array.view(np.uint32) + 2**15) >> 16).astype("<u2").tobytes()
        header[name] = {
            "dtype": "BF16",
            "shape": array.shape,
            "data_offsets": [len(data), len(data + halves)],
        }
        data += halves
    described, copy = json.dumps(header).encode(), shutil.copytree(sentences, tmp_path / "copy")
    (copy / "2_Dense/model.safetensors").write_bytes(len(described).to_bytes(8, "little") + described + data)
    np.testing.assert_allclose(
        of_texts(opened(copy), "parcel"), of_texts(opened(sentences), "parcel"), atol=0.01
    )


@pytest.mark.parametrize(
    ("sentence", "tokeniser", "positions", "window", "first_window"),
    [
        (256, 512, 512, 256, 256),
        (256, 64, 512, 256, 64),
        (None, 300, 512, 300, 128),
        (None, 1e30, 66, 64, 64),
        (8192, 1e30, None, 512, 512),
    ],
)
def test_the_window_is_the_models_own(sentence, tokeniser, positions, window, first_window, tmp_path):
    files = {
        "sentence_bert_config.json": {"max_seq_length": sentence},
        "tokenizer_config.json": {"model_max_length": tokeniser},
        "config.json": {"max_position_embeddings": positions},
    }
    given = tiny.write_json(tmp_path, files), list(files), {"truncation": {"max_length": 128}}
    assert (read_recipe(*given, LATEST_RECIPE).window, read_recipe(*given, 1).window) == (
        window,
        first_window,
    )


MODEL = "config_sentence_transformers.json"


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("modules.json", tiny.modules("Pooling", "LayerNorm"), "models.LayerNorm is not supported"),
        ("modules.json", tiny.modules("WeightedLayerPooling", "Pooling"), "WeightedLayerPooling is not"),
        ("modules.json", [{"type": "own.Transformer", "path": ""}], "own.Transformer is not supported"),
        ("modules.json", tiny.modules(), "lists no Pooling"),
        (
            "modules.json",
            [*tiny.modules(), tiny.modules("Pooling")[1] | {"path": "../copy"}],
            "lacks ../copy",
        ),
        ("2_Dense/config.json", {"activation_function": "torch.nn.Mish"}, "torch.nn.Mish"),
        ("2_Dense/config.json", {"use_residual": True}, "sets use_residual"),
        ("2_Dense/config.json", {"module_input_name": "token_embeddings"}, "sets module_input_name"),
        ("2_Dense/model.safetensors", None, "lacks 2_Dense/model.safetensors. Pickled"),
        ("1_Pooling/config.json", None, "lacks 1_Pooling/config.json"),
        ("sentence_bert_config.json", {"transformer_task": "fill-mask"}, "sets transformer_task"),
        (MODEL, {"default_prompt_name": "query"}, "prompt 'query' is not among"),
        (MODEL, {"default_prompt_name": "q", "prompts": {"q": "[SEP]"}}, "special token [SEP]"),
        (MODEL, {"default_prompt_name": "q", "prompts": {"q": "a " * 14}}, "prompt fills its window"),
    ],
)
def test_a_step_that_cannot_be_followed_is_refused_by_name(name, content, named, sentences, tmp_path):
    copy = tiny.write_json(shutil.copytree(sentences, tmp_path / "copy"), {name: content})
    if content is None:
        (copy / name).unlink()
    assert named in refusal("train", "demo", "--folds", 2, "--encoder", copy)


def test_a_changed_prompt_is_another_encoder(sentences, tmp_path):
    TextClassifier("words", encoder=sentences).fit(*demo("train")).save(tmp_path / "m.tmx")
    copy = tiny.write_json(shutil.copytree(sentences, tmp_path / "copy"), {MODEL: {}})
    with pytest.raises(TextmaxentError, match="not the one that the model was trained with"):
        load(tmp_path / "m.tmx", encoder=copy)


@pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")
@pytest.mark.parametrize("kind", ["classifier", "tagger"])
def test_a_model_of_format_2_keeps_the_vectors_that_it_was_trained_with(kind, tmp_path):
    folder = FIXTURES / "format-2" / "transformer"
    recorded = json.loads((folder / f"{kind}.json").read_text())
    sentences = tiny.write_sentence_model(tmp_path / "sentences")
    model = load(folder / f"{kind}.tmx", encoder=sentences)
    model.save(tmp_path / "again.tmx")
    for one in (model, load(tmp_path / "again.tmx", encoder=sentences)):
        found = np.vstack(one.predict_proba(recorded["inputs"]))
        np.testing.assert_allclose(found, recorded["probabilities"], atol=1e-5)
