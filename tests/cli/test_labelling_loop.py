"""Labels come in batches, and what the commands write can be corrected in a tool and read back."""

import json
from pathlib import Path

import pandas as pd
import pytest

from tests.support import demo, refusal, run, run_json, run_jsonl
from textmaxent import Data, TextClassifier, audit

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")

TOOLS = ("label-studio", "prodigy", "doccano")
NAMES = ["Ada King", "Bo Lin", "Cy Ray"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, records):
    Path(name).write_text("\n".join(map(json.dumps, records)))
    return name


def entities(n_texts=30):
    return [
        {
            "text": f"😀 Hello {n}. {name} wrote to us.",
            "spans": [[(at := len(f"😀 Hello {n}. ")), at + len(name), "PER"]],
        }
        for n, name in enumerate(NAMES * (n_texts // 3))
    ]


def exported(tool, name):
    """Return the tool's export after someone has opened each imported text, and accepted it as it stood."""
    content = Path(name).read_text()
    if tool == "label-studio":
        tasks = [
            task | {"annotations": task["annotations"] or task["predictions"]} for task in json.loads(content)
        ]
        Path("export.json").write_text(json.dumps(tasks))
        return "export.json"
    records = enumerate(map(json.loads, content.splitlines()))
    if tool == "prodigy":
        return write("export.jsonl", (one | {"answer": "accept", "_input_hash": n} for n, one in records))
    return write("export.jsonl", ({"id": n, **one, "Comments": []} for n, one in records))


def examples(name):
    return run_json("data", name, "--first", 999)["first"]


@pytest.mark.parametrize("tool", TOOLS)
def test_a_classifiers_answers_go_through_a_tool(classifier, classifier_path, tool):
    texts = demo("test")[0][:40]
    pool = write("pool.jsonl", ({"id": n, "text": text, "label": "old"} for n, text in enumerate(texts)))
    run("predict", classifier_path, pool, "--format", tool, "-o", "todo.json")
    assert [one["label"] for one in examples(exported(tool, "todo.json"))] == classifier.predict(
        texts
    ).tolist()

    run(
        "suggest",
        classifier_path,
        write("pool.jsonl", ({"text": text} for text in texts)),
        "--format",
        tool,
        "-o",
        "todo.json",
    )
    name = exported(tool, "todo.json")
    found = run_json("data", name)
    assert found["examples"] == 20 and "picked_by" in found["columns"]
    assert run_json("evaluate", classifier_path, name)["accuracy"] == 1


@pytest.mark.parametrize("tool", TOOLS[:2])
def test_drafts_that_nobody_checked_are_no_labels(classifier_path, tool):
    run("predict", classifier_path, "demo", "--format", tool, "-o", "todo.json")
    assert "none of its texts has been annotated" in refusal("train", "todo.json", "-o", "m.tmx")


@pytest.mark.parametrize("tool", TOOLS)
def test_spans_go_through_a_tool(tool):
    data = write("gold.jsonl", entities())
    run("train", data, "-o", "m.tmx")
    pool = write("pool.jsonl", ({"text": one["text"]} for one in entities()))
    for command in (
        ("tag", "m.tmx", pool),
        ("suggest", "m.tmx", pool),
        ("audit", data, "--all", "--folds", 2),
    ):
        run(*command, "--format", tool, "-o", "todo.json")
        assert run_json("evaluate", "m.tmx", exported(tool, "todo.json"))["span_f1"] == 1
    assert "whole texts with a label" not in run("data", "todo.json").stderr


@pytest.mark.parametrize("name", ["next.csv", "next.jsonl"])
def test_suggested_texts_are_whole_and_can_be_filled_in_by_hand(name):
    run("train", write("gold.jsonl", entities()), "-o", "m.tmx")
    run(
        "suggest",
        "m.tmx",
        write("pool.jsonl", ({"text": one["text"]} for one in entities())),
        "-n",
        3,
        "-o",
        name,
    )
    assert "Fill it in" in refusal("update", "m.tmx", name, "-o", "n.tmx")
    frame = pd.read_csv(name) if "csv" in name else pd.read_json(name, lines=True)
    frame["spans"] = [*frame["suggested_spans"][:2], None]
    frame.to_csv(name, index=False) if "csv" in name else frame.to_json(name, orient="records", lines=True)
    found = run_json("data", name)
    assert (found["label_counts"]["B-PER"], found["examples"], found["unlabelled"]) == (2, 4, 1)


def test_a_doubtful_name_takes_one_row():
    records = entities()
    start, end, _ = records[3]["spans"].pop()
    records[7]["spans"][0][1] -= len(" Lin")
    rows = {row["found_at"]: row for row in run_jsonl("audit", write("a.jsonl", records))}
    assert len(rows) == run_json("audit", "a.jsonl")["doubtful"] == 2
    assert [rows[4][key] for key in ("span", "start", "end", "given_label", "suggested_label")] == [
        "Ada King",
        start,
        end,
        "O",
        "PER",
    ]
    assert (rows[8]["given_label"], rows[8]["suggested_label"]) == ("[Bo | PER] Lin", "PER")
    assert "[Bo | PER] Lin" in run("audit", "a.jsonl").stdout


@pytest.fixture
def batches():
    texts, labels = (column[::4] for column in demo("train"))
    pd.DataFrame({"subject": texts[:50], "team": labels[:50], "w": 2}).to_csv("first.csv", index=False)
    results = (
        [{"from_name": "topic", "to_name": "text", "value": {"choices": [label]}}] for label in labels[50:]
    )
    pairs = zip(texts[50:], results, strict=True)
    tasks = [
        {"data": {"text": text, "label": "old"}, "annotations": [{"result": result}]}
        for text, result in pairs
    ]
    Path("second.json").write_text(json.dumps(tasks))
    return texts, labels


COLUMNS = ("--text-column", "subject", "--label-column", "team")


@pytest.mark.parametrize("names", [("first.csv", "second.json"), ("second.json", "first.csv")])
def test_each_batch_is_read_by_its_own_rules(batches, classifier_path, names):
    for more in ((), ("--memory-limit", "8GB"), ("--weight-column", "w")):
        found = run_json("train", *names, *COLUMNS, *more, "-o", "m.tmx")
        assert (found["examples"], found["labels"]) == (100, 8)
    assert run_json("update", classifier_path, *names, *COLUMNS, "-o", "n.tmx")["new_labels"] == []
    run("audit", *names, *COLUMNS, "--folds", 2, "--all", "-o", "all.csv")
    assert set(pd.read_csv("all.csv")["found_in"]) == set(names)
    read_back = {
        (*one["inputs"].values(), one["label"])
        for one in run_json("data", "all.csv", "--first", 999, *COLUMNS[:2] * (names[0] == "first.csv"))[
            "first"
        ]
    }
    assert read_back == set(zip(*batches, strict=True))


def test_batches_in_python(batches):
    model, data = TextClassifier(text_column="subject", label_column="team"), Data("first.csv", "second.json")
    expected = TextClassifier().fit(*batches).predict_proba(batches[0])
    assert (model.fit(data).predict_proba(batches[0]) == expected).all()
    assert audit(model, data, folds=2)["judged"] == 100


def test_mistakes_with_batches(batches):
    assert "given twice" in refusal("train", "second.json", "./second.json", "-o", "m.tmx")
    assert "no column 'desk'" in refusal(
        "train", "second.json", "first.csv", "--label-column", "desk", "-o", "m.tmx"
    )
