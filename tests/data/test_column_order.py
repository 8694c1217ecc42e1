"""Column files whose first column is not the word."""

import json

import pytest

from tests.data.helpers import CONLLU, TAGGER, model_reader, pairs, save, texts, training_reader

WORDS = [["Wo", "liegt", "Köln"], ["#", "Bonn"]]
TAGS = [["O", "O", "B-LOC"], ["O", "B-LOC"]]


def column_file(folder, line, comment=""):
    blocks = (
        comment
        + "".join(line.format(n=n, word=w, tag=t) + "\n" for n, (w, t) in enumerate(zip(*s, strict=True), 1))
        for s in zip(WORDS, TAGS, strict=True)
    )
    return save(folder, "a.txt", "\n".join(blocks))


def read_by(schema, path):
    examples = model_reader(path, schema, labelled=True).read_all()
    return examples.inputs[schema.texts[0]], examples.labels


@pytest.mark.parametrize("comment", ["", "#\tthe source\n", "#\tsource\tdate\n"])
@pytest.mark.parametrize("line", ["{n}\t{word}\t{tag}", "{n} {word} NN {tag}"])
def test_token_numbers_are_not_words(tmp_path, line, comment):
    path = column_file(tmp_path, line, comment)
    assert pairs(path, task="tag") == list(zip(WORDS, TAGS, strict=True))
    schema = training_reader(path, task="tag").schema
    treebank = training_reader(save(tmp_path, "a.conllu", CONLLU)).schema
    assert read_by(schema, path) == read_by(TAGGER, path) == read_by(treebank, path) == (WORDS, TAGS)
    assert read_by(schema, column_file(tmp_path, "{word}\t{tag}")) == (WORDS, TAGS)
    assert texts(column_file(tmp_path, "{n}\t{word}"), schema) == WORDS


def test_words_that_count_up_are_words(tmp_path):
    assert pairs(save(tmp_path, "a.conll", "1 A\n2 B\n"), task="tag") == [(["1", "2"], ["A", "B"])]


@pytest.mark.parametrize(
    ("line", "columns"),
    [
        ("{tag}\t{word}", ("label", "word")),
        ("{n}\t{word}\t{tag}\tO", ("n", "word", "label", "inner")),
        ("doc7\t{word}\t{tag}", ("document", "word", "label")),
    ],
)
def test_a_model_remembers_the_order(tmp_path, line, columns):
    path = column_file(tmp_path, line)
    assert read_by(training_reader(path, task="tag", columns=columns).schema, path) == (WORDS, TAGS)


def test_the_order_of_keys_in_training_does_not_turn_a_column_file_around(tmp_path):
    data = save(tmp_path, "a.jsonl", json.dumps({"ner_tags": TAGS[0], "tokens": WORDS[0]}))
    assert read_by(training_reader(data).schema, column_file(tmp_path, "{word}\t{tag}")) == (WORDS, TAGS)


def test_a_comment_with_a_tab_does_not_make_crfsuite_features(tmp_path):
    path = column_file(tmp_path, "{word} _ _ {tag}", "# id 3f2a\tdomain=de\n")
    assert pairs(path, task="tag") == list(zip(WORDS, TAGS, strict=True))
