"""Choosing columns, and turning their cells into examples."""

import json
import tracemalloc

import pytest

from tests.data.helpers import model_reader, pairs, save, texts, training_reader
from textmaxent.base.errors import TextmaxentError, TextmaxentWarning
from textmaxent.base.examples import Schema
from textmaxent.data import source
from textmaxent.data.opening import open_source
from textmaxent.data.reading import ExampleReader
from textmaxent.data.schema.inference import TemplateNeeds, infer_schema
from textmaxent.data.source import ColumnChoice

pytestmark = pytest.mark.filterwarnings("error")


def labelled(*labels):
    return [{"text": "a text", "label": label} for label in labels]


def test_text_and_label_outrank_other_usual_names():
    schema = training_reader([{"title": "a", "category": "b", "text": "c", "label": "d"}]).schema
    assert schema == Schema("classify", ("text",), "label", header=("title", "category", "text", "label"))


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (("question", "sentence", "label"), {}, "any of 'question', 'sentence'.*--text-column"),
        (("text", "intent", "topic"), {}, "any of 'intent', 'topic'.*--label-column"),
        (("text", "stars"), {}, "The columns are: 'text', 'stars'. Give .*--label-column stars"),
        (("text", "label"), {"label_column": "lable"}, "no column 'lable'.*Did you mean 'label'"),
        (("text", "label"), {"fields": ("shop",)}, r"no column 'shop', which field\(shop\) needs"),
        (("text", "label"), {"fields": ("Label",)}, "holds the labels. The template reads it"),
        (("text", "label"), {"sources": ("label",)}, "holds the labels"),
        (("text", "label"), {"text_columns": ("label",), "label_column": "label"}, "holds the labels"),
        (("text", "label"), {"weight_column": "label", "label_column": "label"}, "labels and weights"),
        (("a", "label"), {"fields": ("a",), "needs_text": False, "text_columns": ("a",)}, "no effect"),
    ],
)
def test_unclear_or_wrong_columns_are_refused(columns, options, message):
    with pytest.raises(TextmaxentError, match=message):
        training_reader([dict.fromkeys(columns, "1")], **options)


def test_the_schema_keeps_the_spelling_of_the_template():
    data = [{" Subject": "Hi", "Body": "Help", "SHOP": 7, "Tags ": ["a", 1], "label": "x"}]
    reader = training_reader(data, sources=("subject", "body"), fields=("shop", "tags"))
    assert reader.read_all().inputs == {
        "body": ["Help"],
        "subject": ["Hi"],
        "shop": ["7"],
        "tags": [["a", "1"]],
    }


def test_a_model_finds_its_text_by_option_then_memory_then_usual_name():
    schema = Schema("classify", ("note",), "mood")
    assert texts([{"other": "a", "NOTE": "b", "text": "c"}], schema, text_columns=("other",)) == ["a"]
    assert texts([{"other": "a", "NOTE": "b", "text": "c"}], schema) == ["b"]
    assert texts([{"other": "a", "text": "c"}], schema) == ["c"]
    with pytest.raises(TextmaxentError, match=r"trained on 'note'.*--text-column"):
        texts([{"other": "a"}], schema)


def test_labels_may_come_from_elsewhere():
    data = open_source([{"text": "a"}], source.ReadOptions())
    schema = infer_schema(data, "classify", ColumnChoice(), TemplateNeeds(), labelled=False)
    assert ExampleReader(data, schema, ColumnChoice(), labelled=False).read_all().inputs == {"text": ["a"]}


def test_prediction_does_not_need_the_label_column_that_an_estimator_was_given():
    data = open_source([{"text": "a"}], source.ReadOptions())
    reader = ExampleReader(
        data, Schema("classify", ("text",), "mood"), ColumnChoice(label="mood"), labelled=False
    )
    assert reader.read_all().inputs == {"text": ["a"]}


def test_a_files_numbers_and_booleans_become_their_plain_text(tmp_path):
    (tmp_path / "d.jsonl").write_text("\n".join(map(json.dumps, labelled(1, 2.0, 0.5, True, -1))))
    assert [label for _, label in pairs(tmp_path / "d.jsonl")] == ["1", "2", "0.5", "true", "-1"]


def test_unlabelled_rows_are_left_out_counted_and_reported_once():
    reader = training_reader(labelled("a", "", None, " ", float("nan"), "b"))
    with pytest.warns(TextmaxentWarning, match="Left out 4 of 6.*row 2"):
        [(examples, rows)] = reader
    assert (examples.labels, list(rows.numbers), reader.unlabelled) == (["a", "b"], [1, 6], 4)
    assert reader.read_all().labels == ["a", "b"]
    assert reader.unlabelled == 4


def test_prediction_keeps_every_row():
    assert texts([{"text": ""}, {"text": None}, {"text": 7}, {"id": 1}, {"Text": "a"}]) == [
        "",
        "",
        "7",
        "",
        "a",
    ]


def test_empty_texts_in_training_are_reported():
    with pytest.warns(TextmaxentWarning, match="empty in 1 of 2 examples.*row 2"):
        assert len(pairs([*labelled("a"), {"label": "b"}])) == 2


def test_labels_that_look_alike_stay_apart_and_are_reported():
    with pytest.warns(TextmaxentWarning, match="'spam' and 'Spam' and 'spam.'"):
        assert len(set(pairs(labelled("spam", "Spam", "spam.", "ham")))) == 4


def test_lists_are_multi_label_and_an_empty_one_is_an_answer():
    labels = [label for _, label in pairs(labelled(["a", "b", "a"], [], "c", (1,)))]
    assert labels == [["a", "b"], [], ["c"], ["1"]]


def test_a_csv_cell_is_multi_label_only_when_it_spells_a_list(tmp_path):
    lists = save(tmp_path, "a.csv", 'text,label\na,"[""x"", ""y""]"\nb,[]\nc,"[\'x\', \'z\']"\n')
    assert [label for _, label in pairs(lists)] == [["x", "y"], [], ["x", "z"]]
    single = save(tmp_path, "b.csv", 'text,label\na,"x, y"\nb,[urgent]\n')
    assert [label for _, label in pairs(single)] == ["x, y", "[urgent]"]
    assert pairs(save(tmp_path, "c.csv", "text,label\na,['x' 'y']\n")) == [("a", ["x", "y"])]


def test_a_nested_object_is_no_text():
    with pytest.raises(TextmaxentError, match="row 1: column 'text' holds"):
        pairs([{"text": {"en": "a"}, "label": "x"}])


def test_weights(tmp_path):
    path = save(tmp_path, "data.csv", "text,label,w\na,x,2\nb,y, 0.5\nc,y,0\n")
    assert training_reader(path, weight_column="W").read_all().weights == [2, 0.5, 0]


@pytest.mark.parametrize("weight", ["", "-1", "nan", "inf", "0,5", "heavy"])
def test_a_bad_weight_names_its_line(tmp_path, weight):
    path = save(tmp_path, "data.csv", f"text;label;w\na;x;1\nb;y;{weight}\n")
    with pytest.raises(TextmaxentError, match=r"line 3: column 'w'.*a weight is a number"):
        pairs(path, weight_column="w")


def test_weights_cannot_all_be_zero():
    with pytest.raises(TextmaxentError, match="Every weight"):
        pairs([{"text": "a", "label": "x", "w": 0}], weight_column="w")


def test_batches_are_bounded_by_rows_and_by_characters():
    short = [len(rows) for _, rows in model_reader([{"text": "a"}] * (source.BATCH_ROWS + 1))]
    long = [len(rows) for _, rows in model_reader([{"text": "a" * (source.BATCH_CHARACTERS // 2)}] * 3)]
    assert (short, long) == ([source.BATCH_ROWS, 1], [2, 1])


@pytest.mark.parametrize(
    ("name", "header", "example"),
    [
        ("a.csv", "text,label\n", "some words,x\n"),
        ("a.jsonl", "", '{"text": "some words", "label": "x"}\n'),
        ("a.conll", "", "some\tX\n\n"),
        ("a.conllu", "", "1\tsome\t_\tX\t_\t_\t_\t_\t_\t_\n\n"),
    ],
)
def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch, name, header, example):
    monkeypatch.setattr(source, "BATCH_ROWS", 100)

    def peak(count):
        reader = training_reader(save(tmp_path, name, header + example * count))
        tracemalloc.start()
        try:
            assert sum(len(rows) for _, rows in reader) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(8000) < 2 * peak(1000)
