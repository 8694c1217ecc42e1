"""The same text, typed otherwise, gets the same answer."""

import pickle
from functools import cache

import numpy as np
import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import demo, yielded
from textmaxent import load
from textmaxent.base.typography import fold
from textmaxent.templates.loading import load_template
from textmaxent.text.tokeniser import Tokeniser

TEXT = "I can't pay. \"My card\" isn't working, order 12!"
WIDE = {code: code + 0xFEE0 for code in range(0x21, 0x7F)} | {0x20: 0x3000}
RETYPED = [
    *(TEXT.replace("'", mark) for mark in "’‘ʼ´′＇"),
    *(TEXT.replace('"M', f"{left}M").replace('d"', f"d{right}") for left, right in ("“”", "„“", "«»")),
    *(mark + mark.join(TEXT) + mark for mark in "\u200b\u200c\u200d\u2060\ufeff\xad\u200e\u202b\ufe0f"),
    *(TEXT.replace(" ", gap) for gap in ("\u200b", " \u200b", "\u200b ", " \u200b ", "\xa0")),
    TEXT.replace("My card", "My\u200bcard"),
    TEXT.replace("working", "work\u200bing"),
    TEXT.translate(WIDE),
]


@cache
def tokeniser(language="en"):
    return Tokeniser(load_template({"features": {}, "language": language}))


def test_a_classifier_answers_alike(classifier_path):
    model = pickle.loads(pickle.dumps(load(classifier_path)))
    expected = model.predict_proba([TEXT])[0].tolist()
    assert [text for text in RETYPED if model.predict_proba([text])[0].tolist() != expected] == []


def test_a_model_reads_zero_width_spaces_alike_before_and_after_saving(classifier, classifier_path):
    texts = [text.replace(" ", "\u200b", 1) for text in demo("test")[0]]
    np.testing.assert_array_equal(classifier.predict_proba(texts), load(classifier_path).predict_proba(texts))


def test_a_tagger_answers_alike_and_shows_the_text_as_given(tagger_path):
    tagger = load(tagger_path)
    expected = [[(token.text, token.tag) for token in sentence] for sentence in tagger.tag(TEXT)]
    for text in (text for text in RETYPED if "My\u200bcard" not in text):
        sentences = tagger.tag(text)
        assert [[(fold(token.text), token.tag) for token in one] for one in sentences] == expected, text
        assert all(text[token.start : token.end] == token.text for one in sentences for token in one)


def test_a_token_keeps_its_selector_and_not_the_marks_around_it(classifier):
    shown = classifier._model.table_maker.tokens_as_given("\ufeffｉｔ isn’t\u200b ❤\ufe0f co\xadop")
    assert shown == ["ｉｔ", "is", "n’t", "❤\ufe0f", "co\xadop"]


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*"aN'’t .,Ａ\u200b\u200d\ufe0f\xadｶ好\n\xa0", "e\xad\u0301"]), max_size=16).map(
        "".join
    ),
    st.sampled_from(["en", "zh", "es"]),
)
def test_offsets_point_at_each_token_and_nothing_visible_is_lost(text, language):
    tokens = tokeniser(language).split(text)
    assert [fold(text[start:end]) for start, end in tokeniser(language).locate(text, tokens)] == tokens
    assert fold("".join(tokens)) == fold("".join(fold(text).split()))


def test_given_tokens_and_docs_are_folded(classifier, tagger):
    plain, typed = ["my", "card", "is", "n't", '"'], ["\ufeffmy", "ｃａｒｄ", "i\u200bs", "n’t", "”"]
    np.testing.assert_array_equal(*tagger.predict_proba([plain, typed]))
    padded = ["\u200b", *typed, "\u2060\xad"]
    doc = spacy.tokens.Doc(spacy.blank("en").vocab, padded)
    assert len({tuple(row) for row in classifier.predict_proba([plain, padded, doc])}) == 1
    assert list(map(len, tagger.predict([padded, doc, ["\u200b"]]))) == [7, 7, 1]


def test_fields_columns_lexicons_and_patterns_are_folded():
    assert yielded("field(f)", "", columns={"f": ["Ｊｏ’s\u200b", "\ufeff"]}) == ["Jo's"]
    assert yielded("column(c)", ["a"], tags=["X"], columns={"c": ["ＮＮ\u200e"]}) == [["NN"]]
    lexicons = {"it": ["o’clock", "\ufeffｎｅｗ york", "rock'n'roll"]}
    found = yielded("in(it) & lower", "o'clock in New York rock’n’roll", lexicons=lexicons)
    assert found == ["o'clock", "new", "york", "rock'n'roll"]
    assert yielded("matches(p) & text", "“ a ７ （", patterns={"p": "[“０-９]|（"}) == ['"', "7", "("]


def test_labels_are_not_folded(classifier):
    labels = ["it's", "it’s", "ｉｔ", "it"]
    model = type(classifier)("words").fit(list("abcd") * 5, labels * 5)
    assert model.predict(list("abcd")).tolist() == labels
    assert model.score(["b"], ["it's"]) == 0


@pytest.mark.parametrize(
    ("language", "words"),
    [
        ("en", "can't don't i'm won't cannot y'all it's john's dont gonna 'em shouldn't've let's ma'am"),
        ("de", "auf'm geht's"),
        ("it", "e' dell'arte po'"),
    ],
)
def test_capitals_change_no_boundary_of_a_contraction(language, words):
    split = tokeniser(language).split
    for text in (frame % word for word in words.split() for frame in ("%s", "%s.", '("%s!")', "'%s',")):
        for typed in (text.upper(), text.title(), text.title().swapcase(), text.upper().replace("'", "’")):
            assert [token.lower() for token in split(typed)] == split(text), typed
            assert "".join(split(typed)) == fold(typed)


def test_words_that_look_like_contractions_stay_whole():
    words = ["ID", "WELL", "SHELL", "ILL", "WED", "HELL", "ITS", "WERE", "U.S.", "O'NEIL", "IM.COM"]
    assert tokeniser().split(" ".join(words)) == words


@cache
def spaced_cases():
    languages = ("ar", "bg", "el", "es", "gd", "mk", "ru", "sr")
    return {
        name: [case for case in tokeniser(name).nlp.tokenizer.rules if " " in case.strip()]
        for name in languages
    }


def spacys(text, language):
    return [fold(token.text) for token in tokeniser(language).nlp.tokenizer(text) if not token.is_space]


def test_every_special_case_with_a_space_is_split_as_spacy_splits_it():
    assert tokeniser("es").split("Los EE. UU. ganan") == ["Los", "EE. UU.", "ganan"]
    for language, cases in spaced_cases().items():
        assert [case for case in cases if tokeniser(language).split(case) != spacys(case, language)] == []


@settings(max_examples=300)
@given(st.data())
def test_they_are_so_in_any_surroundings(data):
    language = data.draw(st.sampled_from(sorted(spaced_cases())))
    cases = st.sampled_from([case for case in spaced_cases()[language] if "'" not in fold(case)])
    parts = st.one_of(cases, cases.map(lambda case: case.replace(" ", "\n")), st.sampled_from("x(),!7"))
    pieces = data.draw(st.lists(st.tuples(parts, st.sampled_from(["", " ", " ", "  "])), max_size=3))
    text = "".join(part + gap for part, gap in pieces)
    assert tokeniser(language).split(text) == spacys(text, language)
