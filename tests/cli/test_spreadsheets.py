"""Guarded CSV, exact CSV and workbooks, from every command that writes a table."""

import csv
import json
from pathlib import Path

import openpyxl
import pytest

from tests.support import demo, refusal, run, run_json, run_jsonl
from textmaxent import TextClassifier

IDS = ["-a9Xz", "=1+1", "@bob", "007", "1e5", "-1", "#N/A", " padded ", "2024-01-02", "'=quoted"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts, _ = demo("train")
    write("pool.jsonl", [{"id": id, "text": text} for id, text in zip(IDS, texts, strict=False)])
    labelled = zip(IDS, texts, "ab" * 5, strict=False)
    write("data.jsonl", [{"id": id, "text": text, "label": label} for id, text, label in labelled])


@pytest.fixture(params=["predict", "tag", "suggest", "audit"])
def command(request, classifier_path, tagger_path):
    return {
        "predict": ("predict", classifier_path, "pool.jsonl"),
        "tag": ("tag", tagger_path, "pool.jsonl"),
        "suggest": ("suggest", classifier_path, "pool.jsonl"),
        "audit": ("audit", "data.jsonl", "--all", "--folds", 2, "-t", "words"),
    }[request.param]


def write(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def csv_ids(path):
    with open(path, encoding="utf-8", newline="") as file:
        return sorted(row["id"] for row in csv.DictReader(file))


def sheet_columns(path):
    return {column[0].value: column[1:] for column in openpyxl.load_workbook(path).active.columns}


def test_guarded_cells_are_counted_and_exact_ones_are_on_offer(command):
    guarded = run(*command, "-o", "safe.csv").stderr
    changed = set(csv_ids("safe.csv")) - set(IDS)
    assert {"'-a9Xz", "'=1+1", "'@bob"} <= changed <= {"'-a9Xz", "'=1+1", "'@bob", "''=quoted"}
    assert f"Guarded {len(changed)} cells" in guarded and f"{len(changed)} in 'id'" in guarded

    assert "Guarded" not in run(*command, "-o", "exact.csv", "--exact-csv").stderr
    assert csv_ids("exact.csv") == sorted(IDS)

    assert "Guarded" not in run(*command, "-o", "exact.xlsx").stderr
    cells = sheet_columns("exact.xlsx")["id"]
    assert sorted(cell.value for cell in cells) == sorted(IDS)
    assert {cell.data_type for cell in cells} == {"s"}


def test_standard_output_is_counted_too_and_clean_cells_get_no_warning(classifier_path):
    assert "Guarded 1 cell with" in run("predict", classifier_path, "--text", "=A1", "--format", "csv").stderr
    assert run("predict", classifier_path, "--text", "-1", "--format", "csv").stderr == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--format xlsx", "-o FILE.xlsx"),
        ("--format xlsx -o out.csv", "-o FILE.xlsx"),
        ("--format csv -o out.xlsx", "would not open"),
        ("--exact-csv", "no effect"),
        ("--exact-csv -o out.xlsx", "no effect"),
    ],
)
def test_options_that_do_not_fit_the_format_are_refused(command, options, message):
    assert message in refusal(*command, *options.split())


def test_a_workbook_reads_back_exactly(classifier_path):
    texts = [
        "bell\x07 nul\x00 \x1b[0m",
        "a\r\nb\rc\td",
        "_x0041_ _x000D_ _x005F_",
        "_x000D\r",
        "\uffff😀",
        "é" * 32_767,
    ]
    rows = [{"id": 10**15 + 1 if at else 7, "text": text} for at, text in enumerate(texts)]
    write("odd.jsonl", rows)
    run("predict", classifier_path, "odd.jsonl", "-o", "odd.xlsx")
    before, after = (run_jsonl("predict", classifier_path, name) for name in ("odd.jsonl", "odd.xlsx"))
    assert [(row["id"], row["text"]) for row in after] == [(str(row["id"]), row["text"]) for row in rows]
    columns = sheet_columns("odd.xlsx")
    assert [cell.value for cell in columns["probability"]] == [row["probability"] for row in before]
    assert [cell.value for cell in columns["id"][:2]] == [7, "1000000000000001"]


@pytest.mark.parametrize("name", ["list.csv", "list.xlsx"])
def test_a_list_to_label_reads_back_exactly(classifier_path, name):
    run("suggest", classifier_path, "pool.jsonl", "-o", name)
    assert sorted(row["id"] for row in run_jsonl("predict", classifier_path, name)) == sorted(IDS)


@pytest.mark.parametrize("name", ["tagged.csv", "tagged.xlsx"])
def test_a_table_of_tags_reads_back(tagger_path, name):
    run("tag", tagger_path, "--text", "= It works", "--text", "So does this.", "-o", name)
    assert run_json("evaluate", tagger_path, name, "--label-column", "tags")["accuracy"] == 1


def test_what_excel_cannot_hold_is_refused_and_the_old_file_stays(classifier_path, monkeypatch):
    Path("out.xlsx").write_text("old")
    write("long.jsonl", [{"text": "fine"}, {"text": "😀 " * 11_000}])
    message = refusal("predict", classifier_path, "long.jsonl", "-o", "out.xlsx")
    assert "Row 3 of the output needs 33,000 characters in column 'text'" in message
    monkeypatch.setattr("textmaxent.data.writing.workbook.MAX_ROWS", len(IDS))
    assert "too many rows" in refusal("predict", classifier_path, "pool.jsonl", "-o", "out.xlsx")
    assert Path("out.xlsx").read_text() == "old"


def test_weights_are_written_in_the_same_three_ways():
    TextClassifier("words").fit(["fine", "awful"] * 3, ["+", "-"] * 3).save("m.tmx")
    assert "in 'label'" in run("inspect", "m.tmx", "--weights", "safe.csv").stderr
    run("inspect", "m.tmx", "--weights", "exact.csv", "--exact-csv")
    run("inspect", "m.tmx", "--weights", "exact.xlsx")
    with open("exact.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    columns = sheet_columns("exact.xlsx")
    assert {row["label"] for row in rows} == {cell.value for cell in columns["label"]} == {"+", "-"}
    assert [float(row["weight"]) for row in rows] == [cell.value for cell in columns["weight"]]
    assert "no effect" in refusal("inspect", "m.tmx", "--exact-csv")
