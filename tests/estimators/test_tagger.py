import tracemalloc
import unicodedata

import numpy as np
import pytest
import spacy
from datasets import ClassLabel, Dataset, List

from tests.support import demo_pos
from textmaxent import SequenceTagger, TextmaxentError, load, tune

SENTENCES, TAGS = demo_pos("train")
TEST_SENTENCES, TEST_TAGS = demo_pos("test")
WORD_ONLY = {"features": {"word": "lower"}}


def test_scores_count_known_and_unknown_words_apart(tagger):
    seen = {word for sentence in SENTENCES for word in sentence}
    predicted = tagger.predict(TEST_SENTENCES)
    right = np.concatenate(predicted) == np.concatenate(TEST_TAGS)
    known = np.isin(np.concatenate(TEST_SENTENCES), list(seen))
    scores = tagger.evaluate(TEST_SENTENCES, TEST_TAGS)
    assert scores["accuracy"] == tagger.score(TEST_SENTENCES, TEST_TAGS) == right.mean() > 0.8
    assert (scores["known_accuracy"], scores["unknown_accuracy"]) == (
        right[known].mean(),
        right[~known].mean(),
    )
    assert scores["sentence_accuracy"] == np.mean([a == b for a, b in zip(predicted, TEST_TAGS, strict=True)])
    assert "span_f1" not in scores


def test_a_loaded_tagger_tags_alike(tagger, tagger_path):
    assert load(tagger_path).predict(TEST_SENTENCES) == tagger.predict(TEST_SENTENCES)


def test_a_token_dataset_is_the_same_data(tagger):
    names = tagger.classes_.tolist()
    numbers = [list(map(names.index, tags)) for tags in TAGS]
    dataset = Dataset.from_dict({"tokens": SENTENCES, "upos": numbers}).cast_column(
        "upos", List(ClassLabel(names=names))
    )
    assert SequenceTagger().fit(dataset).predict(dataset) == tagger.predict(SENTENCES)


def test_raw_text_is_split_and_carries_its_offsets(tagger):
    text = unicodedata.normalize("NFD", "The café isn't  open.\nWe left.")
    sentences = tagger.tag(text)
    assert [len(sentence) for sentence in sentences] == [6, 3]
    assert all(text[token.start : token.end] == token.text for sentence in sentences for token in sentence)
    composed = [["The", "café", "is", "n't", "open", "."], ["We", "left", "."]]
    assert [[token.tag for token in sentence] for sentence in sentences] == tagger.predict(composed)


def test_empty_input_gives_empty_results(tagger):
    assert tagger.predict([[], ["vice-president"], []])[::2] == [[], []]
    assert len(tagger.predict([["vice-president"]])[0]) == 1
    assert (tagger.predict([]), tagger.tag(""), tagger.predict_n_best([[]])) == ([], [], [[([], 1.0)]])
    assert tagger.predict_proba([[]])[0].shape == (0, len(tagger.classes_))


def test_memory_grows_linearly_with_a_sentence(tagger):
    def peak(length):
        words = (np.concatenate(SENTENCES).tolist() * 200)[:length]
        tracemalloc.start()
        assert len(tagger.predict([words])[0]) == length
        assert tagger.predict_proba([words])[0].sum() == pytest.approx(length)
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    tagger.predict_proba([["compiled"]]), tagger.predict([["compiled"]])
    assert peak(100_000) < 12 * peak(10_000)


def test_fixed_labels_are_kept(tagger):
    words = ["The", "dog", "barks"]
    assert tagger.predict([words, words], fixed=[{0: "INTJ"}, None])[0][0] == "INTJ"
    assert tagger.predict([words], fixed=[[None, "NUM", None]])[0][1] == "NUM"
    for fixed, message in (
        ([{0: "DETT"}], "Did you mean 'DET'"),
        ([{3: "DET"}], "do not fit"),
        ([], "1 sentences"),
        ({0: "DET"}, "for each sentence"),
    ):
        with pytest.raises(TextmaxentError, match=message):
            tagger.predict([words], fixed=fixed)


def test_the_tag_dictionary_holds_a_common_word_to_its_tags(tmp_path):
    data = (
        [["x", "a"]] * 3 + [["y", "b"]] * 3 + [["x", "c"]],
        [["X", "A"]] * 3 + [["Y", "B"]] * 3 + [["X", "A"]],
    )
    template = {"features": {"before": "lower@-1"}}
    assert SequenceTagger(template).fit(*data).predict([["y", "a"]])[0][1] == "B"
    SequenceTagger(template, tag_dictionary=2).fit(*data).save(tmp_path / "m.tmx")
    tagger = load(tmp_path / "m.tmx")
    assert tagger.predict([["y", "a"], ["y", "c"]]) == [["Y", "A"], ["Y", "B"]]
    assert tagger.predict([["y", "a"]], fixed=[{1: "X"}]) == [["Y", "X"]]


def test_rare_counts_words_in_training():
    template = {"features": {"rare": "rare(2)"}}
    tagger = SequenceTagger(template).fit([["a", "a", "b", "c"]], [["common", "common", "rare", "rare"]])
    assert tagger.predict([["a", "b", "z", "z"]]) == [["common", "rare", "rare", "rare"]]


def test_spans_are_valid_unless_the_data_follows_another_convention():
    words = [["new", "york", "is"]] * 5
    assert SequenceTagger(WORD_ONLY).fit(words, [["B-L", "I-L", "O"]] * 5).predict([["york"]]) != [["I-L"]]
    iob1 = SequenceTagger(WORD_ONLY).fit(words, [["I-L", "I-L", "O"]] * 5)
    assert iob1.predict([["york"]]) == [["I-L"]]
    assert iob1.evaluate(words, [["I-L", "I-L", "O"]] * 5)["span_f1"] == 1


def test_a_recall_bias_is_chosen_on_dev_data_and_finds_more():
    words, tags = [["x"]] * 10, [["O"]] * 7 + [["B-P"]] * 3
    assert SequenceTagger(WORD_ONLY).fit(words, tags).predict([["x"]]) == [["O"]]
    assert SequenceTagger(WORD_ONLY, recall_bias=2).fit(words, tags).predict([["x"]]) == [["B-P"]]
    chosen = SequenceTagger(WORD_ONLY, recall_bias="auto").fit(words, tags, dev=(words, tags))
    assert (chosen._model.decision.recall_bias, chosen.predict([["x"]])) == (1.0, [["B-P"]])


def test_a_long_history_falls_back_to_a_beam():
    template = {"extends": "pos", "features": {"three": "label@-3 & label@-2 & label@-1"}}
    assert SequenceTagger(template).fit(SENTENCES, TAGS).score(TEST_SENTENCES, TEST_TAGS) > 0.8


@pytest.mark.parametrize(
    ("settings", "X", "y", "words"),
    [
        ({}, [["a"], ["b", "c"]], [["X"], ["Y"]], "row 2: the sentence 'b c' has 2 tokens but 1 values"),
        ({}, ["a b"], [["X", "Y"]], "list of tokens"),
        ({}, [["a", 1]], [["X", "Y"]], "token should be a string"),
        ({"template": "text"}, [["a", "b"]], [["X", "Y"]], "task: classify"),
        ({"recall_bias": 1}, [["a", "b"]], [["X", "Y"]], "needs span tags"),
    ],
)
def test_mistakes_are_named(settings, X, y, words):
    with pytest.raises(TextmaxentError, match=words):
        SequenceTagger(**settings).fit(X, y)


def test_the_default_template_suits_the_tags(tmp_path):
    words, spans = [["Ann", "Lee", "sings"], ["Bo", "hums"]] * 5, [["B-P", "I-P", "O"], ["B-P ", "O"]] * 5
    rows = {"tokens": words, "tags": spans}
    fits = [
        SequenceTagger().fit(words, iter(spans)),
        SequenceTagger().fit(iter(words), iter(spans), memory_limit="8GB"),
        SequenceTagger().fit(rows),
        SequenceTagger().fit({"tokens": words}, spans),
    ]
    assert [fitted.evaluate(words, spans)["template"] for fitted in fits] == ["ner"] * 4
    assert fits[0].evaluate(rows)["label_column"] == "tags"
    assert SequenceTagger().fit([["a", "dog"]], [["DT", "NN"]])._model.record.template == "pos"
    tune(SequenceTagger(), words, spans, variances=[1], min_counts=[1], folds=2, output=tmp_path / "t.yaml")
    assert "extends: ner" in (tmp_path / "t.yaml").read_text()


def test_predict_does_not_take_a_string_for_its_characters(tagger):
    with pytest.raises(TextmaxentError, match="use tag"):
        tagger.predict(["The", "dog"])


def test_tags_line_up_with_a_docs_tokens(tagger):
    doc = spacy.blank("en")("The  dog\nbarks")
    assert len(tagger.predict([doc])[0]) == len(doc) == 5


def test_a_second_source_is_refused():
    template = {"features": {"a": "lower", "b": {"of": "lower", "source": "lemmas"}}}
    with pytest.raises(TextmaxentError, match="one column of tokens"):
        SequenceTagger(template).fit({"tokens": [["a", "b"]], "lemmas": [["a", "b"]], "tags": [["X", "Y"]]})
