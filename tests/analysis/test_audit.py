import csv
import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from tests.support import ROOT, demo, demo_pos, refusal, run, run_json, run_jsonl
from textmaxent import SequenceTagger, TextClassifier, TextmaxentError, audit
from textmaxent.base.examples import Examples
from textmaxent.training.held_out import assign_folds

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")

FRUIT = [f"ripe apple and sweet pear {n}" for n in range(20)]
TOOLS = [f"steel hammer or rusty saw {n}" for n in range(20)]
WRONG = "ripe apple and\nsweet pear"
HEADER = ["id", "text", "label", "weight"]


def plain_rows(fruit="fruit", tool="tool"):
    return [[f"r{n}", text, fruit if text in FRUIT else tool, 1] for n, text in enumerate([*FRUIT, *TOOLS])]


def write_csv(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([HEADER, *rows])
    return path


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_order_is_that_of_the_odds_out_of_fold():
    X, y = map(np.array, demo("train"))
    folds, odds = assign_folds(Examples({"text": X.tolist()}, y.tolist()), 2), np.empty(len(y))
    for aside in (folds == 0, folds == 1):
        model = TextClassifier().fit(X[~aside], y[~aside])
        shares, is_given = model.predict_proba(X[aside]), y[aside, None] == model.classes_
        odds[aside] = (shares * ~is_given).max(axis=1) / shares[is_given]
    found = audit(TextClassifier(), X, y, folds=2)
    assert found["doubtful"] == (odds >= 10).sum() > 0
    assert [row["index"] for row in found["rows"]] == np.argsort(-odds)[: found["doubtful"]].tolist()


def test_the_place_counts_every_line_of_the_right_file(tmp_path):
    rows = plain_rows()
    (tmp_path / "data").mkdir()
    write_csv(tmp_path / "data/train-00000.csv", rows[:15] + rows[25:])
    awkward = [["a", "no label", "", 1], [], ["b", "two\nlines", "tool", 0], ["c", FRUIT[0], "tool", 0]]
    second = write_csv(tmp_path / "data/train-00001.csv", [*awkward, ["bad", WRONG, "tool", 1], *rows[15:25]])
    found = run_json("audit", tmp_path / "data", "--weight-column", "weight")
    (row,) = found["rows"]
    assert found["judged"] == 41
    assert (row["found_in"], row["found_at"]) == (str(second), 7)
    assert [row[name] for name in (*HEADER, "suggested_label")] == ["bad", WRONG, "tool", "1", "fruit"]


def test_the_index_counts_every_item_of_x():
    X, y = ["none", "light", *FRUIT, WRONG, *TOOLS], [None, 1, *[0] * 20, 1, *[1] * 20]
    weights = [1, 0] + [1] * 41
    frame = pd.DataFrame({"key": range(100, 143), "text": X, "label": y, "w": weights})
    for given in [(iter(X), y, weights), (frame, None, "w"), (frame[["key", "text", "w"]], y, "w")]:
        (row,) = audit(TextClassifier(), *given)["rows"]
        assert (row["index"], row["text"], row["given_label"], row["suggested_label"]) == (22, WRONG, 1, 0)
    assert row["key"] == 122


def test_the_whole_file_can_be_corrected_and_trained_on(tmp_path):
    rows = [*plain_rows("+", "-"), ["u", "=unlabelled", "", 1], ["bad", WRONG, "-", 1]]
    run("audit", write_csv(tmp_path / "in.csv", rows), "--all", "-o", tmp_path / "out.csv")
    written = read_csv(tmp_path / "out.csv")
    assert [row["id"] for row in written] == ["bad", *(row[0] for row in rows[:-1])]
    assert (written[0]["label"], written[-1]["text"]) == ("'-", "'=unlabelled")
    assert run_json("data", tmp_path / "out.csv")["label_counts"] == {"+": 20, "-": 21}
    again = run_jsonl("audit", tmp_path / "out.csv", "--all")
    assert list(again[0]) == list(written[0]) and again[0]["found_at"] == 2


def test_a_label_with_one_example_is_doubted_only_on_a_clear_example():
    X, y = [*FRUIT, *TOOLS, WRONG, "blue whale"], ["fruit"] * 20 + ["tool"] * 20 + ["friut", "animal"]
    (row,) = audit(TextClassifier(), X, y)["rows"]
    assert (row["index"], row["given_probability"], row["suggested_label"]) == (40, None, "fruit")


def test_the_outvoted_copy_is_listed_though_the_model_has_no_view():
    X, y = [*FRUIT, *TOOLS, *["blue whale"] * 3], ["fruit"] * 20 + ["tool"] * 20 + ["tool", "fruit", "tool"]
    (row,) = audit(TextClassifier(), X, y)["rows"]
    assert (row["index"], row["suggested_label"]) == (41, "tool")


def test_multi_label_data_has_its_missing_and_its_extra_labels_found():
    X, y = [*FRUIT, *TOOLS], [["food", "fruit"]] * 20 + [["tool"]] * 20
    y[3], y[30], y[35] = ["fruit"], ["fruit", "tool"], ["rare", "tool"]
    rows = audit(TextClassifier(), X, y, n=2)["rows"]
    assert {row["index"]: row["suggested_label"] for row in rows} == {3: ["food", "fruit"], 30: ["tool"]}


def test_a_wrong_tag_casts_no_doubt_on_the_next_and_unknown_ones_are_skipped():
    X = [["the", f"thing{n}", "runs", "."] for n in range(40)]
    y = [["DET", "NOUN", "VERB", "PUNCT"] for _ in X]
    y[7][0], y[9][2] = "VERB", None
    found = audit(SequenceTagger(), X, y)
    (row,) = found["rows"]
    assert found["judged"] == 159
    assert (row["index"], row["token_index"], row["suggested_label"]) == (7, 0, "DET")
    assert row["context"] == "[the] thing7 runs ."


def test_each_token_has_its_own_line_and_cells(tmp_path):
    lines = (ROOT / "corpora/demo-pos/train.conllu").read_text(encoding="utf-8").split("\n")
    lines = [*("1-2\tX" + "\t_" * 8 + "\n" + line if line.startswith("1\t") else line for line in lines)]
    (path := tmp_path / "train.conllu").write_text(text := "\n".join(lines), encoding="utf-8")
    rows = run_json("audit", path, "-n", 30, "--folds", 2)["rows"]
    assert len(rows) == 30
    for row in rows:
        cells = text.split("\n")[row["found_at"] - 1].split("\t")
        assert (cells[0], cells[1], cells[3]) == (row["id"], row["token"], row["given_label"])
    marked = run("audit", path, "-n", 30, "--folds", 2, "--all", "--format", "conllu").stdout.splitlines()
    assert [line for line in marked if not line.startswith("# doubt")][:-1] == text.strip().split("\n")
    assert sum(line.startswith("# doubt") for line in marked) == 30
    assert not any(a.startswith("1-2") and b.startswith("#") for a, b in pairwise(marked))


def test_a_table_of_tokens_gives_their_rows_and_can_be_written_whole(tmp_path):
    sentences, tags = demo_pos("train")
    table = [
        (n, *pair)
        for n, own in enumerate(zip(sentences, tags, strict=True))
        for pair in zip(*own, strict=True)
    ]
    pd.DataFrame(table, columns=["sentence_id", "word", "tag"]).to_csv(
        path := tmp_path / "in.csv", index=False
    )
    for row in run_json("audit", path, "-n", 10, "--folds", 2)["rows"]:
        assert table[row["found_at"] - 2] == (int(row["sentence_id"]), row["word"], row["tag"])
    run("audit", path, "--folds", 2, "--all", "-o", tmp_path / "out.jsonl")
    assert run_json("data", tmp_path / "out.jsonl")["label_counts"] == run_json("data", path)["label_counts"]


def test_a_text_with_spans_keeps_its_text_and_offsets():
    records = [{"text": f"Hello there. Anna saw {n} cats.", "spans": [[13, 17, "PER"]]} for n in range(30)]
    records[4]["spans"] = []
    (row,) = run_jsonl("audit", "-", "-n", 1, stdin="\n".join(map(json.dumps, records)))
    assert (row["found_at"], row["span"], row["suggested_label"]) == (5, "Anna", "PER")
    assert row["suggested_spans"] == [{"text": "Anna", "label": "PER", "start": 13, "end": 17}]
    assert (row["text"], row["spans"]) == (records[4]["text"], [])


def test_what_cannot_work_is_refused(tmp_path):
    path = write_csv(tmp_path / "in.csv", plain_rows())
    assert "would be lost" in refusal("audit", path, "-o", path)
    assert "would be lost" in refusal("audit", tmp_path, "-o", path)
    assert "--format" in refusal("audit", path, "--all")
    assert "no effect" in refusal("audit", "demo-pos", "--recall-bias", 1)
    assert "no effect" in refusal("audit", path, "--patience", 2)
    for command in ("audit", "ablate"):
        assert "--min-precision has no effect" in refusal(command, path, "--min-precision", 0.9)
    assert "Use jsonl" in refusal("audit", path, "--format", "conllu")
    assert "one or the other" in refusal("audit", path, "--json", "--format", "csv")
    with pytest.raises(TextmaxentError, match="1 or more"):
        audit(TextClassifier(), *demo("train"), n=0)


def test_an_estimators_settings_for_a_threshold_or_dev_data_play_no_part():
    texts, labels = [*FRUIT, *TOOLS], ["tool"] + ["fruit"] * 19 + ["tool"] * 20
    found = audit(TextClassifier(min_precision=0.9, patience=2), texts, labels, folds=2)
    assert found == audit(TextClassifier(), texts, labels, folds=2)


def test_the_table_keeps_a_pair_in_order_and_parts_labels_that_have_spaces():
    records = [
        {"premise": f"{text} on the table", "hypothesis": text, "labels": [text[:9], "in stock"]}
        for text in (*FRUIT, *TOOLS)
    ]
    options = ("-t", "words", "--text-column", "premise,hypothesis", "--folds", 2, "-n", 1)
    header, row = run("audit", "-", *options, stdin="\n".join(map(json.dumps, records))).stdout.splitlines()
    assert header.split()[-2:] == ["premise", "hypothesis"]
    assert ", in stock" in row
