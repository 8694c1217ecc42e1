"""Vectors from the two back ends, against plain references."""

import json

import numpy as np
import pytest

from tests.encoders import tiny
from tests.support import demo, demo_pos
from textmaxent import TextmaxentError
from textmaxent.encoders.encoder import Passage
from textmaxent.encoders.source import EncoderSource
from textmaxent.encoders.transformer import _length_limit, _sliding, middle

ROOM = tiny.LIMIT - 2


def of_texts(encoder, *texts):
    encoder.forget()
    return encoder.text_vectors([Passage(text, ()) for text in texts])


def of_tokens(encoder, *sentences):
    encoder.forget()
    return encoder.token_vectors(sentences)


def ids(*pieces):
    return [2, *map(tiny.PIECES.index, pieces), 3]


def assert_parallel(found, expected):
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected, axis=-1, keepdims=True), atol=1e-3)


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        (None, lambda states: states.mean(axis=0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda states: states[0]),
        ({"pooling_mode_max_tokens": True}, lambda states: states.max(axis=0)),
        ({"pooling_mode_lasttoken": True}, lambda states: states[-1]),
        ({"pooling_mode": "cls"}, lambda states: states[0]),
        ({"pooling_mode_weightedmean_tokens": True}, lambda states: np.arange(1, 5) @ states),
    ],
)
def test_a_text_is_pooled_as_its_model_says(config, pool, tmp_path):
    encoder = EncoderSource.find(str(tiny.write_onnx(tmp_path, pooling=config))).open()
    assert_parallel(of_texts(encoder, "My parcel")[0], pool(tiny.reference_layers(ids("my", "parcel"))[-1]))


def test_an_unknown_pooling_is_refused(tmp_path):
    with pytest.raises(TextmaxentError, match="pooling 'median'"):
        EncoderSource.find(str(tiny.write_onnx(tmp_path, pooling={"pooling_mode": "median"}))).open()


def test_a_token_is_the_mean_of_its_pieces_in_the_middle_layers(encoder):
    assert (middle(12), middle(6), middle(3), middle(1)) == (
        range(5, 11),
        range(2, 6),
        range(1, 3),
        range(1, 2),
    )
    states = np.mean(tiny.reference_layers(ids("my", "z", "##q", "order", "-", "parcel"))[:2], axis=0)
    found = of_tokens(encoder, ["my", "zq", "", "\u200d", "order-parcel"])
    assert_parallel(found[[0, 1, 4]], np.array([states[1], states[2:4].sum(axis=0), states[4:7].sum(axis=0)]))
    assert not found[2:4].any()


def test_a_long_text_is_the_mean_of_its_windows(encoder):
    words = tiny.WORDS[100 : 100 + 2 * ROOM + 2]
    windows = [tiny.reference_layers(ids(*words[at : at + 10]))[-1].mean(axis=0) for at in (0, 10, 20)]
    assert_parallel(of_texts(encoder, " ".join(words))[0], np.mean(windows, axis=0))


def test_every_token_of_a_long_sentence_has_its_own_vector(encoder):
    words = tiny.WORDS[100:200]
    own = tiny.weights()["pieces"][ids(*words)[1:-1]]
    assert (of_tokens(encoder, words) @ own.T).argmax(axis=1).tolist() == list(range(100))


@pytest.mark.parametrize("room", [1, 2, 14, 126])
def test_windows_cover_each_piece_once_with_context_around_it(room):
    for length in range(400):
        windows = list(_sliding(0, length, room))
        assert [at for one in windows for at in range(length)[one.used]] == list(range(length))
        for _, start, end, used in windows:
            assert end - start == min(room, length)
            assert start <= max(used.start - room // 8, 0) and end >= min(used.stop + room // 8, length)


@pytest.mark.parametrize(
    ("sentence", "truncation", "config", "limit"),
    [
        ({"max_seq_length": 256}, {"max_length": 128}, {"max_position_embeddings": 512}, 256),
        ({}, {"max_length": 128}, {"max_position_embeddings": 512}, 128),
        ({}, None, {"max_position_embeddings": 130}, 128),
        ({"max_seq_length": 8192}, None, {}, 512),
    ],
)
def test_the_length_limit_is_the_models_own(sentence, truncation, config, limit):
    settings = {
        "sentence_bert_config.json": sentence,
        "tokenizer.json": {"truncation": truncation},
        "config.json": config,
        "tokenizer_config.json": {"model_max_length": 1e30},
    }
    assert _length_limit(settings) == limit


def test_what_the_encoder_cannot_read_has_no_vector(encoder):
    assert of_texts(encoder, "", "😡", "parcel 😡").any(axis=1).tolist() == [False, False, True]
    assert of_tokens(encoder, [], []).shape == of_texts(encoder).shape == (0, tiny.WIDTH)


def test_a_special_token_in_a_text_is_text(encoder):
    np.testing.assert_array_equal(*of_texts(encoder, "my [SEP] parcel", "my [ sep ] parcel"))


def assert_independent_of_the_batch(encoder):
    texts, sentences = ["a", *demo("train")[0][:60]], [["a"], *demo_pos("train")[0][:30]]
    np.testing.assert_array_equal(of_texts(encoder, *texts), [of_texts(encoder, text)[0] for text in texts])
    alone = np.concatenate([of_tokens(encoder, sentence) for sentence in sentences])
    np.testing.assert_array_equal(of_tokens(encoder, *sentences), alone)


def test_a_vector_does_not_depend_on_its_batch(encoder):
    assert_independent_of_the_batch(encoder)


def test_the_memory_is_bounded_except_while_it_is_held(encodings, encoder):
    passages = [Passage("my parcel", ())] * 2
    with encoder.remembering():
        encoder.text_vectors(passages)
        encoder.text_vectors(passages)
    assert len(encodings) == 1
    encoder.text_vectors(passages)
    assert len(encodings) == 2


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    """A folder with safetensors weights, and the model in it."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_hidden_layers": 3}
    config = transformers.BertConfig(vocab_size=len(tiny.PIECES), max_position_embeddings=tiny.LIMIT, **sizes)
    folder, model = tmp_path_factory.mktemp("bert"), transformers.BertModel(config).eval()
    model.save_pretrained(folder)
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
