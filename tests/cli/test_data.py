from collections import Counter

from tests.data.helpers import save
from tests.support import demo, demo_pos, run, run_json


def test_a_classifiers_data():
    texts, labels = demo("train")
    shown = run_json("data", "demo", "--first", 2)
    assert (shown["format"], shown["task"], shown["columns"]) == ("csv", "classify", ["text", "label"])
    assert (shown["split"], shown["other_splits"], shown["examples"]) == ("train", ["test"], len(texts))
    assert shown["label_counts"] == Counter(labels)
    assert [(one["inputs"]["text"], one["label"]) for one in shown["first"]] == list(
        zip(texts, labels, strict=True)
    )[:2]
    assert texts[4] in run("data", "demo").stdout


def test_a_taggers_data():
    sentences, tags = demo_pos("test")
    shown = run_json("data", "demo-pos", "--split", "test")
    assert (shown["task"], shown["template"], shown["label_column"]) == ("tag", "pos", "upos")
    assert (shown["examples"], shown["tokens"]) == (len(sentences), sum(map(len, sentences)))
    assert " ".join(tags[0]) in run("data", "demo-pos", "--split", "test").stdout


def test_texts_without_labels():
    assert "task         classify" in run("data", "-", stdin="id,text\n1,a b\n").stdout
    shown = run("data", "-", stdin="Hello there.\n\x1b[2JIs anybody in?\n").stdout
    assert "standard input, line 2\n  text  \\x1b[2JIs anybody in?" in shown


def test_multi_label_data_with_a_gap(tmp_path):
    shown = run_json(
        "data", save(tmp_path, "a.csv", "text,label\na,x|y\nb,\nc,x\n"), "--label-separator", "|"
    )
    assert (shown["multi_label"], shown["unlabelled"], shown["label_counts"]) == (True, 1, {"x": 2, "y": 1})
