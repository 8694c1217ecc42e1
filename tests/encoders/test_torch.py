"""The back end for safetensors weights, against transformers and sentence-transformers."""

import json
import os
import shutil
import signal

import numpy as np
import pytest

from tests.encoders import tiny
from tests.encoders.vectors import (
    assert_independent_of_the_batch,
    assert_parallel,
    ids,
    of_texts,
    of_tokens,
    opened,
)
from textmaxent import TextmaxentError
from textmaxent.encoders.source import EncoderSource

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

TEXTS = ["My parcel", "where is my zq order?", "a", "I was charged twice for my order"]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    """A folder with safetensors weights, and the model in it."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_hidden_layers": 3}
    config = transformers.BertConfig(vocab_size=len(tiny.PIECES), max_position_embeddings=tiny.LIMIT, **sizes)
    folder, model = tmp_path_factory.mktemp("bert"), transformers.BertModel(config).eval()
    model.save_pretrained(folder)
    tiny.write_json(
        folder, {"tokenizer_config.json": {"tokenizer_class": "BertTokenizer", "do_lower_case": True}}
    )
    (folder / "tokenizer.json").write_text(json.dumps(tiny.tokeniser()))
    return folder, lambda given: model(torch.tensor([given]), output_hidden_states=True).hidden_states


def copied(folder, destination):
    for file in folder.iterdir():
        (destination / file.name).write_bytes(file.read_bytes())
    return destination


def test_safetensors_weights_give_the_models_own_states(bert):
    encoder = EncoderSource.find(str(bert[0])).open()
    layers = np.array([layer[0].detach().numpy() for layer in bert[1](ids("my", "parcel"))])
    assert_parallel(of_texts(encoder, "My parcel")[0], layers[-1].mean(axis=0))
    assert_parallel(of_tokens(encoder, ["My", "parcel"]), layers[1:3].mean(axis=0)[1:3])
    assert_independent_of_the_batch(encoder)


def test_a_model_with_only_a_vocabulary_file_is_read(bert, tmp_path):
    (copied(bert[0], tmp_path) / "tokenizer.json").unlink()
    (tmp_path / "vocab.txt").write_text("\n".join(tiny.PIECES))
    old, new = (EncoderSource.find(str(folder)).open() for folder in (tmp_path, bert[0]))
    np.testing.assert_array_equal(of_texts(old, "My zq parcel"), of_texts(new, "My zq parcel"))


def changed_config(bert, folder, **changes):
    config = copied(bert[0], folder) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    return EncoderSource.find(str(folder))


def test_weights_that_are_missing_are_not_left_random(bert, tmp_path):
    with pytest.raises(TextmaxentError, match=r"weights lack encoder\.layer\.3"):
        changed_config(bert, tmp_path, num_hidden_layers=4).open()


def test_a_models_own_code_is_never_run(bert, tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    with pytest.raises(TextmaxentError, match="Cannot use the encoder"):
        changed_config(bert, tmp_path, model_type="own", auto_map=classes).open()
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_encode(bert):
    encoder, texts = opened(bert[0]), [" ".join(tiny.WORDS[at : at + 12]) for at in range(80)]
    expected = of_texts(encoder, *texts)
    if (child := os.fork()) == 0:
        try:
            signal.alarm(60)
            os._exit(int(not np.allclose(of_texts(encoder, *texts), expected, atol=1e-3)))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.fixture(scope="module")
def library():
    return pytest.importorskip("sentence_transformers")


def assert_same_vectors(library, folder):
    expected = library.SentenceTransformer(str(folder), device="cpu").encode(TEXTS)
    assert_parallel(of_texts(opened(folder), *TEXTS), expected)


ALL_POOLINGS = ["lasttoken", "mean", "cls", "weightedmean", "max", "mean_sqrt_len_tokens"]
PROMPTED = {"prompts": {"query": "Order: ", "other": "parcel "}, "default_prompt_name": "query"}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("pooling", "activations", "settings"),
    [
        ({"pooling_mode": ALL_POOLINGS}, [], {}),
        ({"pooling_mode": ALL_POOLINGS}, [], PROMPTED),
        ({"pooling_mode": ALL_POOLINGS, "include_prompt": False}, [], PROMPTED),
        ({}, [], {"prompts": PROMPTED["prompts"]}),
        ({}, ["Tanh", "Identity"], {"truncate_dim": 20}),
        ({}, ["GELU", "Sigmoid", "ReLU"], {}),
    ],
    ids=["poolings", "prompt", "unpooled prompt", "no default prompt", "truncated", "layers"],
)
def test_a_saved_sentence_model_gives_its_own_vectors(
    pooling, activations, settings, library, bert, tmp_path
):
    from sentence_transformers import models

    steps = [models.Transformer(str(bert[0])), models.Pooling(32, **pooling)]
    for name in activations:
        dense = models.Dense(32, 32, bias=name != "Identity", activation_function=getattr(torch.nn, name)())
        steps += [dense, models.Normalize()]
    library.SentenceTransformer(modules=steps, device="cpu", **settings).save(
        str(tmp_path), create_model_card=False
    )
    assert_same_vectors(library, tmp_path)


def test_older_pooling_flags_and_a_leftover_truncation_are_read_alike(library, bert, tmp_path):
    folder = tiny.write_sentence_model(tmp_path / "tiny")
    shutil.rmtree(folder / "onnx")
    for name in ("config.json", "model.safetensors", "tokenizer_config.json"):
        shutil.copy(bert[0] / name, folder)
    flags = {"word_embedding_dimension": 32, "pooling_mode_mean_tokens": True, "pooling_mode_cls_token": True}
    steps = [step | {"name": str(at)} for at, step in enumerate(tiny.modules("Pooling"))]
    assert_same_vectors(
        library, tiny.write_json(folder, {"1_Pooling/config.json": flags, "modules.json": steps})
    )


def test_the_tokenisers_config_overrules_its_lower_casing(library, bert, tmp_path):
    config = {"tokenizer_class": "BertTokenizer", "do_lower_case": False}
    assert_same_vectors(
        library, tiny.write_json(copied(bert[0], tmp_path), {"tokenizer_config.json": config})
    )


@pytest.mark.parametrize("kind", ["T5EncoderModel", "T5Model"])
def test_t5_is_read_with_or_without_its_decoder(kind, tmp_path):
    torch.manual_seed(0)
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_heads": 2, "num_layers": 2}
    model = getattr(transformers, kind)(transformers.T5Config(vocab_size=len(tiny.PIECES), **sizes)).eval()
    model.save_pretrained(tmp_path)
    tiny.write_json(tmp_path, {"tokenizer.json": tiny.tokeniser()})
    states = model.encoder(torch.tensor([ids("my", "parcel")])).last_hidden_state[0].detach().numpy()
    assert_parallel(of_texts(opened(tmp_path), "My parcel")[0], states.mean(axis=0))
