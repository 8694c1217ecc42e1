"""Labels that are numbers: 1.0 is 1, −100 is no label, and ids of span tags need names."""

import json
from pathlib import Path

import pytest

from tests.support import run, run_json
from textmaxent import SequenceTagger, TextClassifier, TextmaxentWarning, load

COLOURS = ("red", "green", "blue")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(name, labels, extra=""):
    rows = [
        f"{colour} {n},{label}\n" for n in range(4) for colour, label in zip(COLOURS, labels, strict=True)
    ]
    Path(name).write_text("text,label\n" + "".join(rows) + extra)
    return name


def sentences(name, tags, column="ner_tags"):
    rows = [{"tokens": ["Ada", "Byron", "wrote", "it", str(n)], column: tags} for n in range(6)]
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


@pytest.mark.parametrize("own", [("0", "1", "2"), ("0.0", "1.0", "2.0"), (0, 1, 2), (0.0, 1.0, 2.0)])
@pytest.mark.parametrize("later", [("0", "1", "2"), ("0.0", "1.0", "2.0")])
def test_a_whole_number_meets_the_models_label_however_each_is_spelled(own, later):
    TextClassifier("words").fit(COLOURS * 4, own * 4).save("m.tmx")
    data = table("later.csv", later, "grey,\n")
    assert run_json("evaluate", "m.tmx", data)["accuracy"] == 1
    assert run_json("update", "m.tmx", data, "-o", "m.tmx")["new_labels"] == []
    model = load("m.tmx")
    assert repr(model.predict(COLOURS).tolist()) == repr(list(own))
    assert model.score(COLOURS, later) == model.score(COLOURS, [0, 1, 2]) == 1


def test_a_file_may_mix_the_spellings_but_keeps_those_of_a_scale():
    assert run_json("data", table("a.csv", ("0", "1.0", "2"), "green,1\n"))["label_counts"] == {
        "0": 4,
        "1": 5,
        "2": 4,
    }
    for labels in (("1.0", "1.1", "1.10"), ("7", "007", "70")):
        assert tuple(run_json("data", table("b.csv", labels))["label_counts"]) == labels


def test_ids_with_decimals_find_the_names_that_a_model_remembers():
    Path("named").mkdir()
    Path("named/label.json").write_text('["r", "g", "b"]')
    run("train", table("named/a.csv", (0, 1, 2)), "-t", "words", "-o", "m.tmx")
    assert run_json("evaluate", "m.tmx", table("b.csv", (0.0, 1.0, 2.0), "grey,-100\n"))["accuracy"] == 1


@pytest.mark.parametrize("mark", ["-100", "-100.0"])
def test_minus_100_among_ids_is_unlabelled(mark):
    data = table("a.csv", (0, 1, 2), f"grey,{mark}\npink,-1\n")
    found = run_json("data", data)
    assert (found["examples"], found["labels"], found["unlabelled"]) == (12, 3, 2)
    assert run_json("train", data, "-o", "m.tmx", "--test", data)["test"]["accuracy"] == 1
    assert list(run_json("data", table("b.csv", (-100, 0, 100)))["label_counts"]) == ["-100", "0", "100"]


def test_minus_100_among_tags_is_unknown():
    assert set(run_json("data", sentences("a.jsonl", [1, -100, 0, 2, 2], "pos_tags"))["label_counts"]) == set(
        "012"
    )
    with pytest.warns(TextmaxentWarning, match="unknown for 1 of 3 tokens"):
        assert SequenceTagger().fit([["a", "b", "c"]], [[0, -100, 1]]).classes_.tolist() == [0, 1]


def test_ids_of_span_tags_get_a_warning_whose_advice_works():
    data = sentences("a.jsonl", [1, 2, 0, 0, 0])
    assert "ids with no names" in run("train", data, "-o", "m.tmx").stderr
    assert "ids with no names" in run("data", sentences("b.jsonl", [1, 2, 0, 0, 0], "tags")).stderr
    assert "ids with no names" not in run("data", sentences("c.jsonl", [1, 1, 0, 2, 3], "pos_tags")).stderr
    Path("label.json").write_text('["O", "B-PER", "I-PER"]')
    done = run("train", data, "-o", "m.tmx", "--test", data, "--json")
    assert "ids with no names" not in done.stderr
    assert json.loads(done.stdout)["test"]["span_f1"] == 1
