"""Real corpora open with no options, and give the counts that their authors state."""

import csv
import io

import pytest

from tests.data.helpers import model_reader, pairs, training_reader
from textmaxent.data.writing.conll import ConlluWriter


@pytest.mark.parametrize(
    ("name", "split", "count"),
    [
        ("trec", "train", 5452),
        ("waimai", "test", 2398),
        ("hub/sst2", "dev", 872),
        ("hub/goemotions", "test", 5427),
        ("ud_english_ewt", "dev", 2001),
        ("conll2000", "test", 2012),
        ("wnut17", "train", 3394),
        ("wnut17", "dev", 1009),
        ("wnut17", "test", 1287),
    ],
)
def test_counts(corpora, name, split, count):
    assert len(pairs(corpora / name, default_split=split)) == count


def test_banking77_equals_the_csv_module(corpora):
    with open(corpora / "banking77/train.csv", encoding="utf-8", newline="") as file:
        assert pairs(corpora / "banking77") == [tuple(row) for row in csv.reader(file)][1:]


def test_sms_spam_is_read_line_for_line(corpora):
    lines = (corpora / "sms_spam/SMSSpamCollection").read_text("utf-8").removesuffix("\n").split("\n")
    assert len(lines) == 5574
    assert pairs(corpora / "sms_spam") == [tuple(line.split("\t")[::-1]) for line in lines]


def test_ppattach_has_only_fields(corpora):
    reader = training_reader(corpora / "ppattach/dev.csv", fields=("verb", "prep"), needs_text=False)
    assert len(reader.read_all()) == 4039


@pytest.mark.parametrize("column", ["pos", "1"])
def test_conll2000_is_the_same_as_a_column_file_and_as_a_dataset(corpora, column):
    file, dataset = corpora / "conll2000/test.txt", corpora / "hub/conll2000"
    from_file = training_reader(file, token_columns=(column,))
    from_dataset = training_reader(dataset, split="test", token_columns=(column,), label_column="chunk_tags")
    assert (
        model_reader(dataset, from_file.schema, labelled=True, split="test").read_all()
        == from_file.read_all()
    )
    assert model_reader(file, from_dataset.schema, labelled=True).read_all() == from_dataset.read_all()


def test_ewt_written_with_its_own_tags_is_unchanged(corpora):
    path = corpora / "ud_english_ewt/en_ewt-ud-test.conllu"
    stream = io.StringIO()
    for examples, rows in training_reader(path):
        ConlluWriter(stream).write(examples.inputs["form"], examples.labels, rows)
    assert stream.getvalue() == path.read_text("utf-8")
