"""Raw texts that are split together give the table that they give as lists of tokens."""

import sys
from itertools import pairwise

import pytest

from tests.support import demo, extractor_for
from textmaxent import TextmaxentError
from textmaxent.base.examples import MOST_CHARACTERS, Examples
from textmaxent.features.tokens import number_raw_texts

ODD = ["", " \n", "Can't,won't… “café” cafe\u0301", "\u2060 a \u2060b", "a\xa0b\x1fc", "!" * 600, "\ud800 5€"]
FEATURES = {"word": "text", "shape": "shape", "piece": "chars(2)", "end": "last", "stop": "is_stop"}


def content(table):
    arrays = (table.starts, table.word_ids, table.values.hashes, table.slots, table.base)
    return table.values.joined, [(array.dtype, array.tolist()) for array in arrays]


@pytest.mark.parametrize("language", ["en", "es", "zh"])
@pytest.mark.parametrize("last", ["EE. UU.", "no\u200bspace", ["given", "\u2060", "to kens"]])
def test_texts_split_together_as_they_do_alone(language, last):
    maker = extractor_for(FEATURES, language=language).table_maker
    texts = [*demo("test")[0][:30], *ODD, last]
    alone = [maker.tokens(text) for text in texts]
    assert content(maker.table(Examples({"text": texts}))) == content(maker.table(Examples({"text": alone})))


def test_many_empty_texts_have_no_tokens():
    table = extractor_for(FEATURES).table_maker.table(Examples({"text": [""] * 30}))
    assert (table.n_words, table.starts.tolist()) == (0, [0] * 31)


def test_a_text_that_is_too_long_is_refused_among_many():
    with pytest.raises(TextmaxentError, match="Split it up"):
        extractor_for(FEATURES).table_maker.table(
            Examples({"text": ["a"] * 30 + ["a" * (MOST_CHARACTERS + 1)]})
        )


@pytest.mark.parametrize("texts", [["a", "b", "a", ""], ["a b a"], ["ab ", " ab", "\U0001f600"], None])
def test_chunks_end_at_every_kind_of_space_and_with_their_text(texts):
    texts = texts or [f"a{space}b" for space in filter(str.isspace, map(chr, range(sys.maxunicode + 1)))]
    words, word_ids, starts, _ = number_raw_texts(texts, extractor_for(FEATURES).table_maker.tokeniser)
    assert [[words[at] for at in word_ids[start:end]] for start, end in pairwise(starts)] == [
        text.split() for text in texts
    ]
