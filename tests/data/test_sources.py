"""JSON, fastText, plain lines, folders, objects in memory, and the choice between them."""

import json

import pytest

from tests.data.helpers import pairs, save, texts, training_reader
from textmaxent.base.errors import TextmaxentError, TextmaxentWarning
from textmaxent.data.opening import open_source
from textmaxent.data.source import ReadOptions

pytestmark = pytest.mark.filterwarnings("error")

RECORDS = [{"text": "Lost my card", "label": "card"}, {"text": "Any fee?", "label": "fee"}]
COLUMNS = {"text": ["Lost my card", "Any fee?"], "label": ["card", "fee"]}
ROWS = [("Lost my card", "card"), ("Any fee?", "fee")]
JSON_FORMS = {
    "lines": "\n".join(map(json.dumps, RECORDS)),
    "lines from Windows": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)) + "\r\n",
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "indented wrapper": json.dumps({"version": 1, "data": RECORDS}, indent=2),
    "deep wrapper": json.dumps({"bot": {"synonyms": [{"value": "a"}], "nlu": {"examples": RECORDS}}}),
    "wrapper with a message": json.dumps({"message": "all done", "data": RECORDS}),
    "wrapper in a list": json.dumps({"projects": [{"name": "a", "examples": RECORDS}]}),
    "wrapper that lists its labels": json.dumps({"labels": ["card", "fee"], "rows": RECORDS}),
}


@pytest.mark.parametrize("form", JSON_FORMS)
@pytest.mark.parametrize("name", ["data.json", "data.jsonl", "data"])
def test_json(tmp_path, form, name):
    assert pairs(save(tmp_path, name, JSON_FORMS[form])) == ROWS


@pytest.mark.parametrize("document", [{"data": RECORDS}, COLUMNS])
def test_one_json_object_may_hold_the_whole_table(tmp_path, document):
    assert pairs(save(tmp_path, "data.json", json.dumps(document))) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "a", "label": "x"}\n\n{"text": "b",}', "line 3 is not valid JSON"),
        ('[\n\n{"text": "a"},\n{text}]', "line 4 is not valid JSON"),
        ('{"text": "a", "label": "x"}\n7', "line 2 is of type int"),
        (json.dumps({"old": RECORDS, "new": RECORDS}), "several arrays.*--subset: old, new"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(5),
)
def test_bad_json_names_its_place(tmp_path, content, message):
    with pytest.raises(TextmaxentError, match=message):
        pairs(save(tmp_path, "data.json", content))


def test_arrays_may_be_splits_or_subsets(tmp_path):
    path = save(tmp_path, "a.json", json.dumps({"train": RECORDS, "test": RECORDS[:1], "more": RECORDS[1:]}))
    deep = save(tmp_path, "b.json", json.dumps({"train": {"rows": RECORDS}, "test": {"rows": RECORDS[:1]}}))
    assert pairs(deep, split="test") == ROWS[:1]
    assert (pairs(path), pairs(path, split="test"), pairs(path, subset="more")) == (ROWS, ROWS[:1], ROWS[1:])


@pytest.mark.parametrize("pattern", ["{}.csv", "data/{}-00000-of-00001.csv", "mnli_{}.csv", "{}/part-0.csv"])
def test_a_split_may_have_any_name(tmp_path, pattern):
    splits = ("train", "validation_matched", "validation_mismatched", "test_matched")
    for split in splits:
        save(tmp_path, pattern.format(split), f"text,label\n{split},x\n")
    assert tuple(pairs(tmp_path, split=split)[0][0] for split in splits) == splits
    with pytest.raises(TextmaxentError, match=r"--split.*validation_matched, .*validation_mismatched"):
        pairs(tmp_path, default_split="dev")


def test_fasttext(tmp_path):
    assert pairs(save(tmp_path, "a.txt", "__label__card Lost my card\n\nAny fee? __label__fee\n")) == ROWS


def test_one_fasttext_line_with_two_labels_makes_all_multi_label(tmp_path):
    path = save(tmp_path, "a.train", "__label__a one\n" * 3000 + "__label__a __label__b two\n")
    assert pairs(path)[::3000] == [("one", ["a"]), ("two", ["a", "b"])]


@pytest.mark.parametrize(
    "lines",
    [
        ["Hi, my card is lost", "Hi, any fee?", "Hi, thanks"],
        ["text", "", '"quoted"', "  ", "last"],
        ["message, please", "no comma", "none here"],
        ["with\ta tab"],
        [],
    ],
)
def test_each_line_of_a_text_file_is_one_text(tmp_path, lines):
    assert texts(save(tmp_path, "input.txt", "".join(f"{line}\r\n" for line in lines))) == lines


def test_plain_lines_cannot_be_trained_on(tmp_path):
    with pytest.raises(TextmaxentError, match=r"has no labels: it is plain lines"):
        pairs(save(tmp_path, "a.txt", "Just some words.\nAnd a few more of them here.\n"))


def test_a_folder_holds_files_named_by_split(tmp_path):
    for name in ("corpus_train.csv", "valid.csv", "test.csv", "test_predictions.csv", "README.md"):
        save(tmp_path, name, f"text,label\n{name},x\n")
    found = [pairs(tmp_path, default_split=split)[0][0] for split in ("train", "dev", "test")]
    assert found == ["corpus_train.csv", "valid.csv", "test.csv"]
    with pytest.raises(TextmaxentError, match=r"no split 'extra'.*train, test, test_predictions, valid"):
        pairs(tmp_path, split="extra")


def test_shards_are_joined_if_their_columns_agree(tmp_path):
    save(tmp_path, "data/train-1.csv", "text,label\nLost my card,card\n")
    save(tmp_path, "data/train-2.csv", "Label,Text\nfee,Any fee?\n")
    assert pairs(tmp_path) == ROWS
    save(tmp_path, "data/train-3.csv", "text,intent\na,b\n")
    with pytest.raises(TextmaxentError, match="must agree"):
        pairs(tmp_path)


def test_two_versions_of_a_split_are_not_joined(tmp_path):
    for name in ("train.csv", "train.jsonl"):
        save(tmp_path, name, "")
    with pytest.raises(TextmaxentError, match=r"holds train\.csv, train\.jsonl"):
        pairs(tmp_path)


@pytest.mark.parametrize("inside", ["", "train/"])
def test_a_folder_per_label(tmp_path, inside):
    save(tmp_path, f"{inside}sales/1.txt", "\ufefftwo\r\nlines\r\n")
    save(tmp_path, f"{inside}sales/.DS_Store", b"\xff")
    save(tmp_path, f"{inside}development/2024/note", "nested")
    assert pairs(tmp_path) == [("nested", "development"), ("two\nlines", "sales")]


def test_files_beside_the_label_folders_are_reported(tmp_path):
    for name in ("good/1.txt", "bad/1.txt", "urls.txt"):
        save(tmp_path, name, "words")
    with pytest.warns(TextmaxentWarning, match=r"Left out urls\.txt"):
        assert len(pairs(tmp_path)) == 2


def test_a_folder_of_datasets_is_not_a_folder_per_label(tmp_path):
    for name in ("one/data.csv", "two/data.csv"):
        save(tmp_path, name, "text,label\na,b\n")
    with pytest.raises(TextmaxentError, match="is a data file"):
        pairs(tmp_path)


def test_a_model_reads_a_folder_of_documents(tmp_path):
    save(tmp_path, "1.txt", "one\ndocument")
    save(tmp_path, "2.txt", "")
    assert texts(tmp_path) == ["one\ndocument", ""]


def test_a_dictionary_of_columns():
    assert pairs(COLUMNS) == ROWS
    with pytest.raises(TextmaxentError, match="lists of one length"):
        pairs(RECORDS[0])


def test_a_data_frame_with_gaps():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"text": ["a", "b", "c"], "label": [1, None, 0]}, index=[7, 7, 2])
    with pytest.warns(TextmaxentWarning, match="Left out 1 of 3"):
        assert pairs(frame) == [("a", 1), ("c", 0)]


def test_a_streamed_generator_is_read_whole_but_only_once():
    reader = training_reader((record for record in RECORDS), streaming=True)
    assert reader.read_all().labels == ["card", "fee"]
    with pytest.raises(TextmaxentError, match="a second time"):
        reader.read_all()


def test_the_shipped_corpus_opens_by_name():
    train, test = (open_source("demo", ReadOptions(default_split=split)) for split in ("train", "test"))
    assert (train.split, test.split, train.language) == ("train", "test", "en")
    assert set(pairs("demo")).isdisjoint(pairs("demo", split="test"))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.csv", {"split": "train"}),
        ("a.csv", {"subset": "en"}),
        ("a.csv", {"revision": "v1"}),
        ("a.jsonl", {"columns": ("text",)}),
        ("a.conllu", {"columns": ("word",)}),
        ("a.parquet", {"encoding": "utf-8"}),
        ("a.xlsx", {"encoding": "utf-8"}),
    ],
)
def test_an_option_that_does_not_apply_is_refused(tmp_path, name, options):
    with pytest.raises(TextmaxentError, match=f"--{next(iter(options))} does not apply"):
        pairs(save(tmp_path, name, "text,label\n"), **options)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("trian.csv", {}, r"Did you mean train\.csv"),
        ("acme/reviews", {}, "write hf:acme/reviews"),
        ("old.xls", {}, r"Save it as \.xlsx"),
        ("train.csv", {"format": "cvs"}, "Unknown input format"),
        ("train.csv", {"format": "parquet"}, "not a whole Parquet file"),
        ("-", {"format": "excel"}, "from a pipe"),
        ("", {}, "name of the data is empty"),
        (7, {}, "type int"),
        (["a text"], {}, "must name its columns"),
    ],
)
def test_data_that_cannot_be_opened(tmp_path, monkeypatch, data, options, message):
    monkeypatch.chdir(tmp_path)
    for name in ("train.csv", "old.xls"):
        save(tmp_path, name, "text,label\n")
    with pytest.raises(TextmaxentError, match=message):
        pairs(data, **options)


@pytest.mark.parametrize("indent", [None, 2])
def test_json_as_pandas_writes_it(tmp_path, indent):
    columns = {"text": {"4": "good", "1": "bad"}, "label": {"4": "yes", "1": "no"}}
    assert pairs(save(tmp_path, "a.json", json.dumps(columns, indent=indent))) == [
        ("good", "yes"),
        ("bad", "no"),
    ]
