import numpy as np
import pandas as pd
import pytest

from tests.support import demo
from textmaxent import SequenceTagger, TemplateVectorizer, TextClassifier, TextmaxentError, load

TEXTS, LABELS = (part[::8] for part in demo("train"))
FRAME = pd.DataFrame({"a": TEXTS, "b": [None, *TEXTS[:-1]]})
PAIRS = list(zip(FRAME["a"], FRAME["b"], strict=True))
WORDS = {"features": {"word": "lower"}}


@pytest.fixture(scope="module")
def of_frame():
    return TextClassifier(WORDS, text_column=["a", "b"]).fit(FRAME, LABELS)


@pytest.mark.parametrize("rows", [PAIRS, FRAME.values, FRAME.values.tolist(), list(FRAME.values)])
def test_rows_of_texts_are_the_columns_of_a_frame(rows, of_frame, tmp_path):
    expected = of_frame.predict_proba(FRAME)
    TextClassifier(WORDS).fit(rows, LABELS).save(tmp_path / "m.tmx")
    for model in (load(tmp_path / "m.tmx"), of_frame):
        np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-4)
        assert model.score(rows, LABELS) == of_frame.score(FRAME, LABELS)
    assert load(tmp_path / "m.tmx").update(rows[:4], ["new"] * 4).predict(rows[:1]).tolist() == ["new"]
    theirs = TemplateVectorizer(WORDS, text_column=["a", "b"]).fit_transform(FRAME)
    assert (TemplateVectorizer(WORDS).fit(rows).transform(rows) != theirs).nnz == 0


def test_streamed_rows_of_texts(of_frame):
    model = TextClassifier(WORDS).fit(iter(PAIRS), iter(LABELS), memory_limit="8GB")
    assert model._model.schema.texts == ("text_1", "text_2")
    assert model.predict(PAIRS).tolist() == of_frame.predict(FRAME).tolist()


def test_a_model_of_pairs_reads_any_pair_and_nothing_else(of_frame):
    expected = of_frame.predict_proba({"a": ["refund"], "b": ["parcel"]})
    np.testing.assert_array_equal(of_frame.predict_proba([["refund", "parcel"]]), expected)
    assert of_frame.predict([]).shape == (0,)
    for wrong in (TEXTS, [TEXTS[:3]], [[TEXTS[0]]]):
        with pytest.raises(TextmaxentError, match="a, b"):
            of_frame.predict(wrong)


@pytest.mark.parametrize(
    "rows",
    [
        PAIRS,
        FRAME.values,
        [("too late", "refund")],
        [["too late", "my parcel"]],
        [["送餐太慢了等了两个小时都没到", "差"]],
    ],
)
def test_a_model_of_one_text_refuses_pairs(rows, classifier):
    with pytest.raises(TextmaxentError, match=r"has 2 text.*the model reads 1"):
        classifier.predict(rows)


def test_rows_of_one_text_are_texts(classifier):
    rows = [[text] for text in TEXTS]
    np.testing.assert_array_equal(classifier.predict_proba(rows), classifier.predict_proba(TEXTS))
    expected = TextClassifier(WORDS).fit(TEXTS, LABELS).predict_proba(TEXTS)
    np.testing.assert_array_equal(TextClassifier(WORDS).fit(rows, LABELS).predict_proba(TEXTS), expected)


def test_uneven_lists_of_texts_are_refused():
    with pytest.raises(TextmaxentError, match="unequal lengths"):
        TextClassifier().fit([TEXTS[:2], TEXTS[2:5]], ["a", "b"])


def test_tokens_may_hold_spaces_and_come_in_twos(tmp_path):
    tokens = [["New York", "wins"], ["New", "York"]] * 10
    TextClassifier(WORDS).fit(tokens, ["city", "words"] * 10).save(tmp_path / "m.tmx")
    later = [[["New York"]], [["New York", "Los Angeles"]], [["New", "York"]], [["in", "New", "York"]]]
    model = load(tmp_path / "m.tmx")
    assert [model.predict(X)[0] for X in later] == ["city", "city", "words", "words"]


def test_a_tagger_refuses_what_is_not_sentences(tagger):
    tagged = [("The", str(tagger.classes_[0])), ("dog", str(tagger.classes_[1]))]
    for call in (lambda: SequenceTagger().fit([tagged]), lambda: tagger.predict(tagged)):
        with pytest.raises(TextmaxentError, match=r"\(word, tag\) pairs"):
            call()
    with pytest.raises(TextmaxentError, match="put a single one in a list"):
        SequenceTagger().fit(["The", "dog"], ["DET", "NOUN"])
    with pytest.raises(TextmaxentError, match="whole texts"):
        tagger.predict([["The dog barks at night"]])
    assert len(tagger.predict([["New York", "sleeps"]])[0]) == 2
