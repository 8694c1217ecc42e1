"""spaCy's Docs, Spans and token extensions, as input and through the component."""

from decimal import Decimal

import numpy as np
import pytest
import spacy
from spacy.tokens import Doc, Token

from tests.support import yielded
from textmaxent import SequenceTagger, TextClassifier, TextmaxentError

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")
needs_pipeline = pytest.mark.skipif(
    not spacy.util.is_package("en_core_web_sm"), reason="en_core_web_sm is not installed"
)


@pytest.fixture
def register():
    yield lambda **how: Token.set_extension("it", **how)
    Token.remove_extension("it")


def with_component(model, folder, nlp=None):
    model.save(folder / "m.tmx")
    nlp = nlp or spacy.blank("en")
    nlp.add_pipe("textmaxent", config={"model": str(folder / "m.tmx")})
    return nlp


def sentences(text):
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    return list(nlp(text).sents)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.array(["b", "a"]), ["a", "b"]),
        (np.array([3, 1]), ["1", "3"]),
        (np.array(7), ["7"]),
        (np.int64(7), ["7"]),
        (np.array([]), []),
        (range(2), ["0", "1"]),
        (["a", None], ["a"]),
        ({"a": 1}.keys(), ["a"]),
    ],
)
def test_an_extension_fires_once_for_each_item(register, value, expected):
    register(getter=lambda _: value)
    assert yielded("ext(it)", "word") == expected


@pytest.mark.parametrize(
    ("value", "words"),
    [
        *(
            (real, "real number.*bucket")
            for real in (0.5, np.float32(1), Decimal("0.5"), [1, 0.5], np.ones((2, 2)))
        ),
        ({"a": 1}, "a mapping"),
        (object(), "has no text"),
        (np.array([True, False]), "truth values"),
    ],
)
def test_what_cannot_be_a_binary_feature_is_refused(register, value, words):
    register(getter=lambda _: value)
    with pytest.raises(TextmaxentError, match=rf"ext\(it\) gave .*{words}"):
        yielded("ext(it)", "word")


def test_spans_are_read_as_their_tokens(classifier, tagger):
    spans = sentences("My card was charged twice. Where is my parcel?")
    lists = [[token.text for token in span] for span in spans]
    np.testing.assert_array_equal(classifier.predict_proba(spans), classifier.predict_proba(lists))
    assert tagger.predict(spans) == tagger.predict(lists)
    for model in (classifier, tagger):
        assert model.explain(spans[1]).to_dict() == model.explain(lists[1]).to_dict()
        with pytest.raises(TextmaxentError, match="Put a single one in a list"):
            model.predict(spans[0])


@pytest.mark.parametrize("options", [{}, {"memory_limit": "4GB"}])
def test_spans_keep_their_extensions_in_training(register, options):
    register(default=False)
    spans = sentences("So so. So so. " * 4)
    for span in spans[1::2]:
        span[1]._.it = True
    template, labels = {"features": {"mark": "ext(it)"}}, ["plain", "hit"] * 4
    assert TextClassifier(template).fit(spans, labels, **options).predict(spans).tolist() == labels
    tags = [["plain", label, "plain"] for label in labels]
    assert SequenceTagger(template).fit(spans, tags, **options).predict(spans) == tags


def test_a_span_keeps_its_docs_annotations():
    doc = Doc(spacy.blank("en").vocab, ["we", "ran", "\n", "off"], lemmas=["we", "run", "\n", "off"])
    assert yielded("lemma", doc[1:]) == ["run", "off"]


def test_the_component_reads_extensions_across_a_newline(register, tmp_path):
    register(default=False)
    doc = spacy.blank("en")("a a a")
    doc[1]._.it = True
    tagger = SequenceTagger({"features": {"mark": "ext(it)"}}).fit([doc] * 5, [["plain", "hit", "plain"]] * 5)
    nlp = with_component(tagger, tmp_path)
    doc = nlp.make_doc("b b. b\nb  b b")
    doc[7]._.it = True
    assert [token.i for token in nlp(doc) if token.tag_ == "hit"] == [7]


def test_a_getter_sees_no_whitespace_token_in_the_component(register, tmp_path):
    register(getter=lambda token: token.i > 0 and token.nbor(-1).text == "a")
    tagger = SequenceTagger({"features": {"it": "ext(it)"}}).fit([["a", "b", "b"]] * 5, [["x", "y", "x"]] * 5)
    assert [token.tag_ for token in with_component(tagger, tmp_path)("a\nb b")] == ["x", "", "y", "x"]


@needs_pipeline
def test_the_component_reads_a_pipelines_attributes_across_a_newline(register, tmp_path):
    nlp = spacy.load("en_core_web_sm")
    words = [token for token in nlp("The old dog\nsleeps in  London.") if not token.is_space]
    tags = [f"{token.dep_}/{token.ent_type_}/{token.head.text}" for token in words]
    register(getter=lambda token: token.head.text)
    doc = words[0].doc
    gold = [tags[words.index(token)] if token in words else "space" for token in doc]
    tagger = SequenceTagger({"features": {"all": "dep & ext(it)", "kind": "ent_type"}}).fit(
        [doc] * 9, [gold] * 9
    )
    assert [
        token.tag_ for token in with_component(tagger, tmp_path, nlp)(doc.text) if not token.is_space
    ] == tags


def test_a_classifier_in_a_pipeline_agrees_with_predict(classifier, tmp_path):
    nlp = with_component(classifier, tmp_path)
    texts = ["I CAN'T pay", "my\u200bcard isnʼt \u200b here", "（ｒｅｆｕｎｄ！）", "\ufeffDon’T"]
    model = nlp.get_pipe("textmaxent")._model
    expected = TextClassifier._from_model(model).predict_proba(texts).tolist()
    assert [list(doc.cats.values()) for doc in nlp.pipe(texts)] == expected
    own = ["my card", "CAN'T"]
    assert list(nlp(Doc(nlp.vocab, own)).cats.values()) == classifier.predict_proba([own])[0].tolist()


def test_a_tagger_in_a_pipeline_finds_sentences_past_invisible_characters(tagger, tmp_path):
    nlp = with_component(tagger, tmp_path)
    text = "\ufeffThe dog sleeps. \u200eBook a flight."
    assert [token.pos_ for token in nlp(text)] == [token.tag for one in tagger.tag(text) for token in one]
