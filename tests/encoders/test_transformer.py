"""Vectors from the ONNX back end, against plain references."""

import numpy as np
import pytest

from tests.encoders import tiny
from tests.encoders.vectors import (
    assert_independent_of_the_batch,
    assert_parallel,
    ids,
    of_texts,
    of_tokens,
)
from textmaxent import TextmaxentError
from textmaxent.encoders.encoder import Passage
from textmaxent.encoders.source import EncoderSource
from textmaxent.encoders.transformer import _sliding, middle_layer_numbers

ROOM = tiny.LIMIT - 2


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
    assert tuple(map(middle_layer_numbers, (12, 6, 3, 1))) == (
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


def test_what_the_encoder_cannot_read_has_no_vector(encoder):
    assert of_texts(encoder, "", "😡", "parcel 😡").any(axis=1).tolist() == [False, False, True]
    assert of_tokens(encoder, [], []).shape == of_texts(encoder).shape == (0, tiny.WIDTH)


def test_a_special_token_in_a_text_is_text(encoder):
    np.testing.assert_array_equal(*of_texts(encoder, "my [SEP] parcel", "my [ sep ] parcel"))


def test_a_vector_does_not_depend_on_its_batch(encoder):
    assert_independent_of_the_batch(encoder)


def test_the_memory_is_bounded_except_while_it_is_held(encodings, encoder):
    passages = [Passage("my parcel", ())] * 2
    with encoder.cache_vectors():
        encoder.text_vectors(passages)
        encoder.text_vectors(passages)
    assert len(encodings) == 1
    encoder.text_vectors(passages)
    assert len(encodings) == 2
