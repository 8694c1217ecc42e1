"""Shortcuts for getting and comparing an encoder's vectors."""

import numpy as np

from tests.encoders import tiny
from tests.support import demo, demo_pos
from textmaxent.encoders.encoder import Passage
from textmaxent.encoders.source import EncoderSource


def opened(folder):
    return EncoderSource.find(str(folder)).open()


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


def assert_independent_of_the_batch(encoder):
    texts, sentences = ["a", *demo("train")[0][:60]], [["a"], *demo_pos("train")[0][:30]]
    np.testing.assert_array_equal(of_texts(encoder, *texts), [of_texts(encoder, text)[0] for text in texts])
    alone = np.concatenate([of_tokens(encoder, sentence) for sentence in sentences])
    np.testing.assert_array_equal(of_tokens(encoder, *sentences), alone)
