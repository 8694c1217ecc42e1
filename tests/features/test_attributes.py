import pytest
import spacy
from spacy.tokens import Doc, Token

from tests.support import yielded
from textmaxent import TextmaxentError
from textmaxent.features.attributes import SPACY_TESTS

WORDS = ["Über", "dd-42b", "3,000", "ten", "THE", "(", ")", "$", "a@b.org", "www.a.org", "Aaaaaaa", "x" * 120]


def each(feature, tokens, **template):
    return yielded(feature, tokens, tags=["X"] * len(tokens), **template)


@pytest.mark.parametrize("name", ["text", "lower", "norm", "shape", *SPACY_TESTS])
def test_word_attributes_are_spacys(name):
    doc = Doc(spacy.blank("en").vocab, words=WORDS)
    if name in SPACY_TESTS:
        expected = [["true"] * getattr(token, name) for token in doc]
    else:
        expected = [[getattr(token, name if name == "text" else name + "_")] for token in doc]
    assert each(name, WORDS) == expected


@pytest.mark.parametrize(
    ("feature", "expected"),
    [
        ("prefix(2)", ["Mc", "a"]),
        ("suffix(3)", ["-2X", "a"]),
        ("suffix(2, lower)", ["2x", "a"]),
        ("short_shape", ["XxXx-dX", "x"]),
        ("length", ["8", "1"]),
        ("chars(9)", ["‹mccoy-2x", "mccoy-2x›"]),
        ("first & lower", ["mccoy-2x"]),
        ("last & lower", ["a"]),
        ("not first & lower", ["a"]),
        ("lower@-2", ["<start-2>", "<start-1>"]),
        ("lower & lower@1", ["mccoy-2x a", "a <end+1>"]),
    ],
)
def test_our_own_attributes(feature, expected):
    assert yielded(feature, ["McCoy-2X", "a"]) == expected


def test_norm_is_the_same_for_raw_and_split_text():
    assert yielded("norm", "I don't") == yielded("norm", ["I", "do", "n't"]) == ["i", "do", "not"]


def test_given_tokens_are_never_split_and_may_be_odd():
    assert yielded("text", ["vice-president", "", "a b", "e\u0301"]) == ["vice-president", "", "a b", "é"]
    assert yielded("like_url", [""]) == []


def test_a_pattern_is_searched_for_and_knows_unicode():
    assert yielded("matches(p) & text", "é1 b 22", patterns={"p": r"^\w\d"}) == ["é1", "22"]


def test_a_pattern_that_would_backtrack_for_ever_does_not():
    assert yielded("matches(p) & length", ["a" * 5000 + "!", "aa"], patterns={"p": "^(a+)+$"}) == ["2"]


def test_lexicons_hold_words_phrases_and_classes():
    lexicons = {"city": ["new york", "Paris", "Stoke-on-Trent"], "brown": {"cat": "0010", "dog": "0111"}}
    found = yielded("in(city) & text", "New York paris Paris new Stoke-on-Trent", lexicons=lexicons)
    assert found == ["New", "York", "Paris", "Stoke", "-", "on", "Trent"]
    assert yielded("in(city) & text", ["Stoke-on-Trent"], lexicons=lexicons) == ["Stoke-on-Trent"]
    assert each("in(brown)", ["Cat", "cow"], lexicons=lexicons) == [["0010"], []]
    assert yielded("in(brown, 1..2)", "cat dog", lexicons=lexicons) == ["0", "00", "01"]


def test_a_scope_runs_to_the_end_of_its_clause():
    feature = {"of": "lower", "when": "after(no) & not is_stop"}
    assert yielded(feature, "It isn't very good fun, but cheap", lexicons={"no": ["n't"]}) == ["good", "fun"]


def test_fields_and_token_columns():
    assert yielded("field(shop) & lower", "a b", columns={"shop": "web"}) == ["web a", "web b"]
    assert yielded("field(tags)", "", columns={"tags": ["x", 2]}) == ["x", "2"]
    assert each("column(pos)@-1", ["a", "b"], columns={"pos": ["DT", "NN"]}) == [["<start-1>"], ["DT"]]
    with pytest.raises(TextmaxentError, match="one value a token"):
        each("column(pos)", ["a", "b"], columns={"pos": ["DT"]})


def test_an_extension_sees_its_token_in_context():
    with pytest.raises(TextmaxentError, match="set_extension"):
        yielded("ext(echo)", "a")
    Token.set_extension("echo", getter=lambda token: token.i > 0 and token.nbor(-1).text == token.text)
    try:
        assert yielded("ext(echo) & text", "a b b") == ["true b"]
    finally:
        Token.remove_extension("echo")


def test_a_docs_own_annotations_are_used_and_missing_ones_refused():
    doc = Doc(spacy.blank("en").vocab, words=["ran", "\n", "off"], lemmas=["run", "\n", "off"])
    assert yielded("lemma", doc) == ["run", "off"]
    with pytest.raises(TextmaxentError, match=r"'it' reads lemma.*pipeline: en_core_web_sm"):
        yielded("lemma", "ran off")


@pytest.mark.skipif(not spacy.util.is_package("en_core_web_sm"), reason="en_core_web_sm is not installed")
def test_a_real_pipelines_attributes():
    text = "Apple wasn't buying shops in London."
    doc = spacy.load("en_core_web_sm")(text)
    found = yielded("lemma & pos & tag & dep & ent_iob", text, pipeline="en_core_web_sm")
    assert found == [f"{t.lemma_} {t.pos_} {t.tag_} {t.dep_} {t.ent_iob_}" for t in doc]
    found = yielded("ent_type & morph", [token.text for token in doc], pipeline="en_core_web_sm")
    assert found == ["ORG Number=Sing", "GPE Number=Sing"]
