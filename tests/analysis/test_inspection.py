import csv

import pytest

from tests.support import refusal, run, run_json
from textmaxent import TextClassifier, load


def read_rows(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_record_sizes_and_strongest_features_agree_with_the_weights(classifier_path, tmp_path):
    found = run_json("inspect", classifier_path, "--top", 3, "--weights", tmp_path / "w.csv")
    assert found == load(classifier_path).inspect(top=3)
    rows = read_rows(tmp_path / "w.csv")
    assert len(rows) == found["features"]
    assert sum(found["label_counts"].values()) == found["examples"] == 400
    assert sum(size["predicates"] for size in found["templates"]) == found["predicates"]
    for size in found["templates"]:
        assert size["features"] == sum(row["template"] == size["template"] for row in rows)
    for label, features in found["strongest"].items():
        own = [row for row in rows if row["label"] == label and row["value"]]
        best = sorted(own, key=lambda row: -float(row["weight"]))[:3]
        assert [feature["value"] for feature in features] == [row["value"] for row in best]


def test_exported_weights_are_those_that_explain_a_decision(tmp_path):
    model = TextClassifier("words", prior="flat", prune=0).fit(["good film", "bad film"], ["up", "down"])
    model.export_weights(tmp_path / "w.csv", labels=["up"])
    weights = {(row["template"], row["value"]): float(row["weight"]) for row in read_rows(tmp_path / "w.csv")}
    for part in model.explain("good film").contributions:
        assert weights[part.template, part.value] == pytest.approx(part.weight, rel=1e-6)


def test_no_exported_cell_is_a_formula(tmp_path):
    model = TextClassifier({"features": {"=t": "text"}}, keep_rare=True)
    model.fit([["=1+1", "@a"], ["+b", 'a,\n"b']], ["=x", "-y"])
    model.export_weights(tmp_path / "w.csv")
    rows = [row for row in read_rows(tmp_path / "w.csv") if row["template"] != "bias"]
    assert {row["value"] for row in rows} == {"'=1+1", "'@a", "'+b", 'a,\n"b'}
    assert {(row["label"], row["template"]) for row in rows} == {("'=x", "'=t"), ("'-y", "'=t")}
    assert min(float(row["weight"]) for row in rows) < 0


def test_one_label_and_mistakes(classifier_path, tagger_path):
    assert list(run_json("inspect", classifier_path, "--label", "billing")["strongest"]) == ["billing"]
    assert "label@-1" in run("inspect", tagger_path).stdout
    assert "Did you mean 'billing'" in refusal("inspect", classifier_path, "--label", "biling")
    assert "would be lost" in refusal("inspect", classifier_path, "--weights", classifier_path)
    assert "0 or more" in refusal("inspect", classifier_path, "--top", -1)
