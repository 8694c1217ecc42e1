"""A treebank as a dataset gives what its CoNLL-U file gives."""

import pytest
from datasets import ClassLabel, Dataset, List

from tests.data.helpers import CONLLU, pairs, save
from tests.support import run, run_jsonl
from textmaxent import SequenceTagger

NAMES = ("tokens", "lemmas", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")


@pytest.fixture
def treebank():
    rows = []
    for block in CONLLU.strip().split("\n\n"):
        lines = [line.split("\t")[1:] for line in block.split("\n") if line[0] != "#"]
        row = dict(zip(NAMES, map(list, zip(*lines, strict=True)), strict=True))
        rows.append({"idx": "s", "text": "t", **row, "head": [at.replace("_", "None") for at in row["head"]]})
    classes = ClassLabel(names=sorted({tag for row in rows for tag in row["upos"]}))
    return Dataset.from_list(rows).cast_column("upos", List(classes))


@pytest.mark.parametrize("label", [None, "xpos", "feats", "deprel"])
def test_only_words_are_examples(tmp_path, treebank, label):
    assert pairs(treebank, label_column=label) == pairs(
        save(tmp_path, "a.conllu", CONLLU), label_column=label
    )


def test_without_heads_the_parts_of_speech_tell(treebank):
    assert "don't" not in pairs(treebank.select_columns(["tokens", "upos"]))[0][0]


def test_the_output_lines_up_with_the_input(tmp_path, treebank):
    data, model = tmp_path / "a.parquet", tmp_path / "m.tmx"
    treebank.to_parquet(data)
    run("train", data, "-o", model)
    row = run_jsonl("tag", model, data, "--marginals", "--n-best", 2, "--fixed-column", "upos")[0]
    assert row["tokens"] == ["I", "don't", "do", "n't", "go"]
    assert row["tags"] == row["n_best"][0]["tags"] == ["PRON", "_", "AUX", "PART", "_"]
    assert len(row["probabilities"]) == len(row["head"]) == 5
    assert "don't\t_\n" in run("tag", model, data, "--format", "conll").stdout
    assert list(map(len, SequenceTagger().fit(treebank).predict(treebank))) == [5, 2]


@pytest.mark.parametrize("spelled", [str, " ".join])
def test_a_table_of_lists_is_a_treebank_too(tmp_path, treebank, spelled):
    frame, path, model = treebank.to_pandas(), tmp_path / "a.csv", tmp_path / "m.tmx"
    frame["upos"] = frame["upos"].map(treebank.features["upos"].feature.int2str)
    assert pairs(frame) == pairs(treebank)
    frame.assign(**{name: [spelled(list(cell)) for cell in frame[name]] for name in NAMES}).to_csv(path)
    assert pairs(path) == pairs(treebank)
    run("train", path, "-o", model)
    row = run_jsonl("tag", model, path)[0]
    assert row["tokens"] == ["I", "don't", "do", "n't", "go"]
    assert row["tags"] == ["PRON", "_", "AUX", "PART", "_"]
