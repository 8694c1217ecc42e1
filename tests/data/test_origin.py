"""A reader tells which split and columns it reads."""

import datasets

from textmaxent.data.inputs import Input
from textmaxent.training.preparing import ModelSpec
from textmaxent.training.run import open_job


def test_a_file_has_its_own_names_and_no_split(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("Review,Category,W\ngood,a,1\nbad,b,2\n")
    reader = open_job(Input(path, weights="w"), ModelSpec()).reader
    assert reader.origin == {
        "split": None,
        "text_columns": ["Review"],
        "other_columns": [],
        "label_column": "Category",
        "weight_column": "W",
    }
    assert reader.coding.class_names == ()


def test_a_dataset_has_a_split_and_class_names():
    rows = datasets.Dataset.from_dict({"tokens": [["a"]], "pos_tags": [["DT"]], "chunk_tags": [[1]]})
    rows = rows.cast_column("chunk_tags", datasets.Sequence(datasets.ClassLabel(names=["O", "B-NP"])))
    data = datasets.DatasetDict(train=rows)
    reader = open_job(Input(data, labels="chunk"), ModelSpec("chunk")).reader
    assert reader.origin["split"] == "train"
    assert (reader.origin["other_columns"], reader.origin["label_column"]) == (["pos_tags"], "chunk_tags")
    assert reader.coding.class_names == ("O", "B-NP")
