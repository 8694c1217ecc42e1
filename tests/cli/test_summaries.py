"""A summary names the template, the columns and the split."""

import csv
import re

import pytest

from tests.support import FIXTURES, demo, run, run_json
from textmaxent import SequenceTagger, TextClassifier

KEYS = ("template", "text_columns", "other_columns", "label_column", "weight_column", "split")


def setup_of(summary):
    return [summary[key] for key in KEYS]


def rows_of(shown):
    return [re.split("  +", line) for line in shown.splitlines()]


@pytest.fixture
def table(tmp_path):
    with open(tmp_path / "d.csv", "w", encoding="utf-8", newline="") as file:
        rows = [(text, label, 1) for text, label in zip(*demo("test"), strict=True)]
        csv.writer(file).writerows([("Review", "Category", "W"), *rows])
    return tmp_path / "d.csv"


@pytest.mark.parametrize("options", ["-o m.tmx", "-o m.tmx --memory-limit 8GB", "--folds 2", "--dry-run"])
def test_training(table, options, monkeypatch):
    monkeypatch.chdir(table.parent)
    command = ["train", table, "-t", "words", "--weight-column", "w", *options.split()]
    assert setup_of(run_json(*command)) == ["words", ["Review"], [], "Category", "W", None]
    rows = rows_of(run(*command).stdout)
    for row in (
        ["template", "words"],
        ["text column", "Review"],
        ["target column", "Category"],
        ["weight column", "W"],
    ):
        assert row in rows


def test_each_part_of_an_update_names_its_own_data(table, classifier_path):
    options = ["--replay", "demo", "--test", "demo", "-o", table.with_name("m.tmx")]
    summary = run_json("update", classifier_path, table, *options)
    assert setup_of(summary) == ["text", ["Review"], [], "Category", None, None]
    assert summary["replay_split"] == "train"
    assert summary["test"] == run_json("evaluate", table.with_name("m.tmx"), "demo")
    assert setup_of(summary["test"]) == ["text", ["text"], [], "label", None, "test"]


def test_evaluating_names_the_columns_of_the_data_and_not_of_the_model(table):
    model, page = table.with_name("m.tmx"), table.with_name("r.html")
    summary = run_json("train", "demo", "-t", "words", "-o", model, "--test", table)
    assert setup_of(summary) == ["words", ["text"], [], "label", None, "train"]
    assert summary["test"] == run_json("evaluate", model, table)
    assert setup_of(summary["test"]) == ["words", ["Review"], [], "Category", None, None]
    assert ["split", "train"] in rows_of(run("evaluate", model, "demo", "--split", "train").stdout)
    run("evaluate", model, table, "--report", page)
    for name, value in (("template", "words"), ("text column", "Review"), ("target column", "Category")):
        assert f"{name}</td><td>{value}</td>" in page.read_text(encoding="utf-8")


def test_a_template_with_no_name_is_given_none(tmp_path):
    model = TextClassifier({"features": {"word": "lower"}}).fit(*demo("test"))
    assert setup_of(model.evaluate(*demo("test"))) == [None, [], [], None, None, None]
    shown = run("evaluate", FIXTURES / "format-1" / "tagger.tmx", "demo-pos").stdout
    assert ["template", "unnamed, kept in the model"] in rows_of(shown)


def test_strict_scores_name_the_scheme_and_read_each_model_by_its_own(tmp_path):
    words = [["Ann", "Lee", "met", "Bo", "Cy"], ["in", "Rome"]] * 10
    iob1 = [["I-P", "I-P", "O", "I-P", "B-P"], ["O", "I-L"]] * 10
    iob2 = [["B-P", "I-P", "O", "B-P", "B-P"], ["O", "B-L"]] * 10
    template = {"task": "tag", "features": {"word": "lower"}}
    ours, theirs = (SequenceTagger(template).fit(words, tags) for tags in (iob1, iob2))
    gold = [iob1[0], ["O", "I-P"]]
    scores = ours.evaluate(words[:2], gold, strict=True, compare=theirs, report=tmp_path / "r.html")
    assert (scores["span_scheme"], scores["span_f1"], scores["comparison"]["score"]) == ("IOB1", 0.75, 0.75)
    assert scores["comparison"]["other_score"] == 0.75
    assert "span scheme</td><td>IOB1</td>" in (tmp_path / "r.html").read_text(encoding="utf-8")
