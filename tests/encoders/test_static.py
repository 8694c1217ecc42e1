import gzip

import numpy as np
import pytest

from tests.encoders import tiny
from textmaxent import TextClassifier, TextmaxentError, load
from textmaxent.encoders.encoder import Passage
from textmaxent.encoders.source import EncoderSource


def opened(path):
    return EncoderSource.find(str(path)).open()


def write_pipeline(folder, vectors):
    import spacy

    nlp = spacy.blank("en")
    for word, vector in vectors.items():
        nlp.vocab.set_vector(word, vector)
    nlp.to_disk(folder)
    return folder


def with_byte_order_mark(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    return path


@pytest.mark.parametrize(
    "write",
    [
        tiny.write_word2vec,
        lambda path: tiny.write_word2vec(path, header=False),
        lambda path: tiny.write_word2vec(path, ending=" \r\n\r\n"),
        lambda path: with_byte_order_mark(tiny.write_word2vec(path)),
        lambda path: write_pipeline(path, tiny.word_vectors()),
    ],
    ids=["word2vec", "glove", "windows", "bom", "spacy"],
)
def test_a_text_is_the_mean_of_its_known_words(write, tmp_path):
    encoder, vectors = opened(write(tmp_path / "vectors")), tiny.word_vectors()
    expected = vectors["my"] + vectors["parcel"]
    found = encoder.text_vectors(
        [Passage("", ["My", "xyzzy", "parcel"]), Passage("", ["xyzzy"]), Passage("", [])]
    )
    np.testing.assert_allclose(found[0], expected / np.linalg.norm(expected), atol=1e-3)
    assert not found[1:].any()
    assert encoder.token_vectors([["my", "xyzzy"], [], ["PARCEL"]]).any(axis=1).tolist() == [
        True,
        False,
        True,
    ]


def test_a_shortened_file_and_unusual_words_are_read(tmp_path):
    (tmp_path / "vectors.txt").write_text("900 2\n. . . 1 0\n\xa0 1 1\n7  0\t2\n", encoding="utf-8")
    assert opened(tmp_path / "vectors.txt").token_vectors([[". . .", "7"]]).tolist() == [[1, 0], [0, 1]]


def test_floret_vectors_cover_any_word(tmp_path):
    import spacy
    from spacy.vectors import Vectors

    nlp = spacy.blank("en")
    table = np.random.default_rng(0).normal(size=(50, 8)).astype(np.float32)
    nlp.vocab.vectors = Vectors(strings=nlp.vocab.strings, data=table, mode="floret", minn=2, maxn=3)
    nlp.to_disk(tmp_path)
    expected = nlp.vocab["xyzzy"].vector
    found = opened(tmp_path).token_vectors([["xyzzy"], []])
    np.testing.assert_allclose(found, [expected / np.linalg.norm(expected)], atol=1e-3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "line 1 is not a word"),
        (b"2 3\n", "no vectors"),
        (b"a 1 2 3\nb 1 2\n", "line 2 is not a word and 3 numbers"),
        (b"a 1 2\nb nan 2\n", "line 2"),
        (b"text,label\nhello,1\n", "line 1"),
        (b"a 1 2\nb 1 2 3\n", "line 2 is not a word and 2 numbers"),
        (b"1 2\na 1 2 3\n", "line 2 is not a word and 2 numbers"),
        (b"1 2\na " + np.array([0.7, -0.3], np.float32).tobytes(), "not UTF-8 text"),
        (gzip.compress(b"a 1 2\n", mtime=0), "not UTF-8 text"),
    ],
)
def test_a_file_that_holds_no_vectors_is_refused(content, message, tmp_path):
    (tmp_path / "vectors.txt").write_bytes(content)
    with pytest.raises(TextmaxentError, match=message):
        opened(tmp_path / "vectors.txt")


def test_a_pipeline_without_vectors_is_refused(tmp_path):
    with pytest.raises(TextmaxentError, match="no word vectors"):
        opened(write_pipeline(tmp_path, {}))


def test_an_installed_pipeline_is_found_by_name_and_never_imported(tmp_path, monkeypatch):
    package, listed = tmp_path / "xx_tiny_md", tmp_path / "xx_tiny_md-1.0.dist-info"
    package.mkdir()
    listed.mkdir()
    write_pipeline(package / "xx_tiny_md-1.0", tiny.word_vectors())
    (package / "__init__.py").write_text("raise SystemExit")
    (listed / "METADATA").write_text("Name: xx_tiny_md\nVersion: 1.0\n")
    (listed / "entry_points.txt").write_text("[spacy_models]\nxx_tiny_md = xx_tiny_md\n")
    with monkeypatch.context() as installed:
        installed.syspath_prepend(tmp_path)
        model = TextClassifier(encoder="xx_tiny_md")
        model.fit(["my parcel", "a parcel", "my invoice", "an invoice"], ["delivery"] * 2 + ["billing"] * 2)
        model.save(tmp_path / "model.tmx")
        assert load(tmp_path / "model.tmx").predict(["zorp", "blick"]).tolist() == ["delivery", "billing"]
    for attempt in (lambda: load(tmp_path / "model.tmx"), lambda: opened("xx_tiny_md")):
        with pytest.raises(TextmaxentError, match="python -m spacy download xx_tiny_md"):
            attempt()
