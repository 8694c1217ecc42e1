import pytest

from tests.encoders import tiny
from tests.support import demo, demo_pos
from textmaxent import SequenceTagger, TextClassifier
from textmaxent.encoders.source import EncoderSource
from textmaxent.encoders.transformer import Transformer


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """A tiny ONNX encoder. Do not change it."""
    return tiny.write_onnx(tmp_path_factory.mktemp("encoders") / "tiny")


@pytest.fixture
def encoder(folder):
    opened = EncoderSource.find(str(folder)).open()
    opened.forget()
    return opened


@pytest.fixture(scope="session")
def encoded_classifier(folder):
    return TextClassifier(encoder=folder).fit(*demo("train"))


@pytest.fixture(scope="session")
def encoded_tagger(folder):
    return SequenceTagger(encoder=folder).fit(*demo_pos("train"))


@pytest.fixture(scope="session")
def encoded_path(encoded_classifier, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "encoded.tmx"
    encoded_classifier.save(path)
    return path


@pytest.fixture
def encodings(monkeypatch, encoder):
    """Each text or sentence that reaches the network, when nothing is remembered unless that is asked for."""
    seen = []
    monkeypatch.setattr("textmaxent.encoders.encoder._CACHE_BYTES", 0)
    for name, key in (("embed_texts", lambda passage: passage.text), ("embed_tokens", tuple)):

        def counted(self, items, *views, embed=getattr(Transformer, name), key=key):  # noqa: B008
            seen.extend(map(key, items))
            return embed(self, items, *views)

        monkeypatch.setattr(Transformer, name, counted)
    return seen
