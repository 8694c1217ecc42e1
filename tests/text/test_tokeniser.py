import csv
import unicodedata
from functools import cache
from itertools import product

import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import demo
from textmaxent import TextmaxentError
from textmaxent.base.typography import fold
from textmaxent.templates.loading import load_template
from textmaxent.text import tokeniser as module
from textmaxent.text.sentences import split_sentences
from textmaxent.text.tokeniser import Tokeniser

blank = cache(spacy.blank)


@cache
def ours(language="en"):
    return Tokeniser(load_template({"features": {}, "language": language}))


def spacys(text, language="en"):
    return [token.text for token in blank(language)(fold(text)) if not token.is_space]


def test_tokens_are_spacys_on_the_demo_corpus():
    differing = {word for text in demo("train")[0] for word in set(spacys(text)) - set(ours().split(text))}
    assert differing == {"IVE"}


def test_tokens_are_spacys_on_real_text(corpora):
    with open(corpora / "banking77" / "test.csv", encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    lines = (corpora / "ud_english_ewt" / "en_ewt-ud-dev.conllu").read_text(encoding="utf-8").splitlines()
    texts += [line.removeprefix("# text = ") for line in lines if line.startswith("# text = ")]
    assert [text[:8] for text in texts if ours().split(text) != spacys(text)] == ["IM still"]


def test_the_shortcut_for_plain_words_agrees_on_every_special_case():
    words = {case.rstrip(".") for case in blank("en").tokenizer.rules if case.rstrip(".").isalpha()}
    chunks = [word + ending for word in sorted(words) for ending in ("", ".", ",", "?", "!")]
    assert [chunk for chunk in chunks if ours().split(chunk) != spacys(chunk)] == []


def test_the_shortcut_agrees_on_short_words_and_numbers():
    words = ["".join(letters) for n in (1, 2, 3) for letters in product("aAkmMs018", repeat=n)]
    plain = [word for word in words if word.lower() not in ours()._contractions]
    chunks = [word + mark for word in plain for mark in ("", *",.?!")]
    assert [chunk for chunk in chunks if ours().split(chunk) != spacys(chunk)] == []


@pytest.mark.parametrize("language", ["en", "de", "xx"])
def test_a_language_is_described_and_tokenised_as_spacys_blank_one(language):
    nlp, text = ours(language).nlp, "I can't pay, z.B. 5€ :-)"
    assert module.describe_spacy(nlp, False) == module.describe_spacy(blank(language), False)
    assert [(one.text, one.norm_) for one in nlp(text)] == [
        (one.text, one.norm_) for one in blank(language)(text)
    ]


@pytest.mark.parametrize(
    ("language", "text"),
    [("de", "Er geht's z.B. an, oder?"), ("zh", "很快， ok 好吃！"), ("xx", "Γειά σου, κόσμε (2).")],
)
def test_other_languages(language, text):
    assert ours(language).split(text) == spacys(text, language)


@pytest.mark.parametrize("text", ["!" * 200_000, "😀🙂" * 100_000, "a" * 1_000_000, "a'" * 5_000], ids=len)
def test_spacy_never_sees_a_long_chunk_and_nothing_is_lost(text, monkeypatch):
    lengths = [0]
    ask = Tokeniser._ask_spacy
    monkeypatch.setattr(
        Tokeniser, "_ask_spacy", lambda self, chunk: lengths.append(len(chunk)) or ask(self, chunk)
    )
    assert "".join(ours().split(text)) == text
    assert max(lengths) <= (500 if text[0] == "a" else 32)


def test_a_text_beyond_the_limit_is_refused():
    with pytest.raises(TextmaxentError, match="limit is 10,000,000"):
        ours().split("a" * 10_000_001)


def test_nothing_grows_on_new_words(monkeypatch):
    monkeypatch.setattr(module, "_MAX_CACHED_CHUNKS", 500)
    monkeypatch.setattr(module, "_MAX_SPACY_STRINGS", 3000)
    tokeniser = Tokeniser(load_template("text"))
    before = len(tokeniser.nlp.vocab.strings)
    assert len(tokeniser.split(" ".join(f"w{number}x" for number in range(6000)))) == 6000
    assert len(tokeniser._cache) <= 500
    assert len(tokeniser._chunk_tokenizer.vocab.strings) <= 3001
    assert len(tokeniser.nlp.vocab.strings) == before


@settings(max_examples=200)
@given(st.text("ab é\u0301e.,\n한\u1112\u1161\u2001😀\ud800", max_size=20), st.sampled_from(["en", "zh"]))
def test_accents_compose_and_offsets_point_into_the_text_as_given(text, language):
    tokens = ours(language).split(text)
    assert tokens == ours(language).split(unicodedata.normalize("NFD", text))
    assert [fold(text[start:end]) for start, end in ours(language).locate(text, tokens)] == tokens


def test_sentences_end_at_punctuation_and_blank_lines():
    text = 'A title\n\nIt ends here.  "So they\nsay." Dr. No (yes) left'
    sentences = split_sentences(text, ours())
    assert [text[s.offsets[0][0] : s.offsets[-1][1]] for s in sentences] == [
        *("A title", "It ends here.", '"So they\nsay."', "Dr. No (yes) left")
    ]
    assert split_sentences(" \n", ours()) == []


@pytest.mark.parametrize("language", ["english", "..os", "lex_attrs", ""])
def test_only_spacys_own_languages_are_imported(language):
    with pytest.raises(TextmaxentError, match="spaCy has no language"):
        Tokeniser(load_template({"features": {}, "language": language or " "}))


def test_only_installed_pipelines_are_loaded(tmp_path, monkeypatch):
    blank("en").to_disk(tmp_path)
    for name in ("json", str(tmp_path)):
        with pytest.raises(TextmaxentError, match="is not installed"):
            Tokeniser(load_template({"features": {}, "pipeline": name}))
    monkeypatch.setenv("TEXTMAXENT_PIPELINES", str(tmp_path))
    assert Tokeniser(load_template({"features": {}, "pipeline": str(tmp_path)})).split("Hi!") == ["Hi", "!"]
