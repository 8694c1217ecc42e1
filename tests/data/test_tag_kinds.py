"""The template and the column of tags suit each other."""

import json

import pytest
from datasets import ClassLabel, Dataset, List

from tests.data.helpers import save
from tests.support import run, run_json
from textmaxent import SequenceTagger
from textmaxent.base.errors import TextmaxentError
from textmaxent.data.inputs import Input
from textmaxent.data.source import BATCH_ROWS
from textmaxent.training.preparing import ModelSpec
from textmaxent.training.run import open_job

CELLS = {
    "word": ["Ann", "saw", "the", "dog"],
    "lemma": ["ann", "see", "the", "dog"],
    "pos": ["NNP", "VBD", "DT", "NN"],
    "chunk": ["B-NP", "B-VP", "B-NP", "I-NP"],
    "ner": ["B-PER", "O", "O", "O"],
    "person": ["PERSON", "O", "O", "O"],
    "role": ["agent", "verb", "theme", "theme"],
}


def column_file(folder, columns):
    rows = zip(*(CELLS[name] for name in columns.split()), strict=True)
    return save(folder, "a.conll", ("".join(" ".join(row) + "\n" for row in rows) + "\n") * 3)


def chosen(data, template=None, label=None, streaming=False):
    job = open_job(Input(data, labels=label), ModelSpec(template), streaming=streaming)
    return job.extractor.template.name, job.reader.read_all().labels[-1]


@pytest.mark.parametrize(
    ("columns", "template", "expected"),
    [
        ("word pos chunk ner", "pos", "pos"),
        ("word pos chunk ner", "ratnaparkhi", "pos"),
        ("word pos chunk ner", "chunk", "chunk"),
        ("word pos chunk ner", "ner", "ner"),
        ("word pos chunk ner", {"extends": "ner"}, "ner"),
        ("word pos chunk", "pos", "pos"),
        ("word pos chunk", {"extends": "pos", "features": {"given": "column(pos)"}}, "chunk"),
        ("word lemma pos chunk ner", "pos", "pos"),
        ("word ner", "pos", "ner"),
        ("word chunk ner", "pos", "ner"),
        ("word pos role", "pos", "pos"),
        ("word role pos", "pos", "pos"),
        ("word lemma pos role", "pos", "pos"),
        ("word pos person", "pos", "pos"),
        ("word person pos", "pos", "pos"),
    ],
)
def test_a_template_finds_its_column_in_a_file(tmp_path, columns, template, expected):
    assert chosen(column_file(tmp_path, columns), template)[1] == CELLS[expected]


def test_chunks_are_not_taken_for_parts_of_speech(tmp_path):
    with pytest.raises(TextmaxentError, match=r"Column 2 .* phrase chunks"):
        chosen(column_file(tmp_path, "word chunk ner"), "chunk")


@pytest.mark.parametrize("kind", ["pos", "chunk", "ner"])
def test_a_template_finds_its_column_in_a_dataset_or_table(tmp_path, kind):
    cells = {"tokens": [CELLS["word"]]} | {f"{name}_tags": [CELLS[name]] for name in ("pos", "chunk", "ner")}
    data = Dataset.from_dict(cells).cast_column("ner_tags", List(ClassLabel(names=["O", "B-PER"])))
    joined = ",".join(" ".join(column[0]) for column in cells.values())
    for form in (data, save(tmp_path, "a.csv", f"{','.join(cells)}\n{joined}\n")):
        assert chosen(form, kind) == (kind, CELLS[kind])
        assert chosen(form, label=f"{kind}_tags") == (kind, CELLS[kind])
        assert chosen(form, "pos", f"{kind}_tags") == ("pos", CELLS[kind])


@pytest.mark.parametrize(
    ("columns", "template"),
    [
        ("word pos", "pos"),
        ("word ner", "ner"),
        ("word chunk", "ner"),
        ("word pos chunk", "chunk"),
        ("word lemma chunk", "ner"),
        ("word pos chunk ner", "ner"),
    ],
)
def test_the_tags_choose_the_default_template(tmp_path, columns, template):
    path = column_file(tmp_path, columns)
    assert chosen(path) == (template, CELLS[columns.split()[-1]])
    run("train", path, "-o", tmp_path / "m.tmx")


@pytest.mark.parametrize("streaming", [False, True])
def test_the_first_sentences_may_have_no_spans(streaming):
    rows = [{"tokens": ["a"], "tags": [tag]} for tag in ["O"] * (BATCH_ROWS + 1) + ["B-LOC"]]
    job = open_job(Input(iter(rows)), ModelSpec(), streaming=streaming)
    assert (job.extractor.template.name, job.settings.recall_bias) == ("ner", "auto")
    assert job.reader.read_all().labels == [row["tags"] for row in rows]


@pytest.mark.parametrize("tags", [["B", "M", "E", "S"], ["B-X", "M-X", "E-X", "O"], ["B-X", "I-X"]])
def test_the_default_trains_where_a_recall_bias_cannot_apply(tmp_path, tags):
    path = save(tmp_path, "a.conll", "".join(f"w\t{tag}\n\n" for tag in tags * 2))
    assert chosen(path)[0] == "ner"
    run("train", path, "-o", tmp_path / "m.tmx")


def test_plain_lists_get_the_same_choice():
    def template_for(X, kind):
        return SequenceTagger().fit(X, [CELLS[kind]]).inspect()["template"]

    assert [template_for([CELLS["word"]], kind) for kind in ("pos", "chunk", "ner")] == ["pos", "ner", "ner"]
    assert template_for([{"tokens": CELLS["word"], "pos": CELLS["pos"]}], "chunk") == "chunk"


def test_a_model_keeps_to_the_column_that_its_template_chose(tmp_path):
    path = column_file(tmp_path, "word pos chunk ner")
    run("train", path, "-t", "pos", "-o", tmp_path / "m.tmx")
    assert run_json("evaluate", tmp_path / "m.tmx", path)["accuracy"] == 1
    assert run("tag", tmp_path / "m.tmx", path, "--format", "conll").stdout.split("\n")[0].endswith("NNP")


def test_tune_extends_the_template_that_it_used(tmp_path):
    path = save(tmp_path, "a.conll", "".join(f"w{n} NN B-NP\nis VBZ B-VP\n\n" for n in range(6)))
    run("tune", path, "--min-counts", 1, "-o", tmp_path / "t.yaml")
    assert "extends: chunk" in (tmp_path / "t.yaml").read_text()


@pytest.mark.parametrize(
    ("columns", "parent", "usual"),
    [("word pos chunk", "pos", "chunk"), ("word pos chunk ner", "chunk", "label")],
)
def test_a_template_that_extends_another_does_not_change_the_column(tmp_path, columns, parent, usual):
    path = column_file(tmp_path, columns)
    for template in ({"extends": parent}, save(tmp_path, f"{parent}.yaml", f"extends: {parent}\n")):
        with pytest.raises(TextmaxentError, match=f"--label-column {parent} or --label-column {usual}"):
            chosen(path, template)
        assert chosen(path, template, usual)[1] == CELLS[columns.split()[-1]]


def test_a_column_named_pos_wins_over_other_tags_without_spans():
    rows = [{"tokens": CELLS["word"], "pos": CELLS["pos"], "tags": CELLS["role"]}]
    assert chosen(rows, "pos")[1] == CELLS["pos"]


@pytest.mark.parametrize("kind", ["pos", "chunk", "ner"])
def test_ids_get_the_template_that_their_column_is_named_for(tmp_path, kind):
    row = {"tokens": CELLS["word"], "pos_tags": [3, 2, 1, 0], f"{kind}_tags": [1, 0, 0, 2]}
    path = save(tmp_path, "a.jsonl", f"{json.dumps(row)}\n" * 3)
    summary = run_json(
        "train", path, "--label-column", f"{kind}_tags", "--test", path, "-o", tmp_path / "m.tmx"
    )
    assert (summary["template"], summary["test"]["accuracy"]) == (kind, 1)


@pytest.mark.parametrize("options", [("-t", "pos"), ("-t", "chunk"), (), ("--label-column", "pos")])
def test_a_tuned_template_learns_the_column_that_it_was_tuned_on(tmp_path, options):
    path = save(tmp_path, "a.conll", "".join(f"w{n} NN B-NP B-PER\nis VBZ B-VP O\n\n" for n in range(6)))
    tuned = tmp_path / "t.yaml"
    run("tune", path, *options, "--min-counts", 1, "--variances", 1, "--folds", 2, "-o", tuned)
    expected = run_json("train", path, *options, "--dry-run")["label_column"]
    assert run_json("train", path, "-t", tuned, "--dry-run")["label_column"] == expected
