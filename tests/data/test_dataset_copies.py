"""What is read of a Hugging Face dataset is what it holds now, whatever the cache has."""

import threading

import datasets
import numpy as np
import pytest

from tests.data.helpers import pairs, save
from tests.data.mock_hub import MockHub
from tests.data.test_datasets import ROWS, own_cache, reviews  # noqa: F401
from tests.data.test_hub import CLIENT, CSV_WITH_CLASSES, SUBSETS, Client, parquet
from textmaxent.data.locations.datasets_internals import hub_settings
from textmaxent.data.source import BATCH_ROWS

STRINGS = (
    b"---\ndataset_info:\n  features: [{name: text, dtype: string}, {name: label, dtype: string}]\n---\n"
)
CODES = b"text,label\nNA,007\nb,7\n"


def card(file):
    return f"---\nconfigs:\n- {{config_name: default, data_files: {file}}}\n---\n"


@pytest.mark.parametrize("file", ["train.parquet", "train.jsonl", "train.csv"])
def test_a_folder_is_read_afresh(tmp_path, file):
    for folder, label in (("a/data", "x"), ("b/data", "y"), ("b/data", "z")):
        save(tmp_path, f"{folder}/README.md", card(file))
        rows = datasets.Dataset.from_dict({"text": ["t"], "label": [label]})
        getattr(rows, "to_" + file[6:].removesuffix("l"))(tmp_path / folder / file)
        assert pairs(tmp_path / folder) == [("t", label)]


@pytest.mark.parametrize("readme", [card("train.csv"), STRINGS])
def test_a_csv_folder_stays_as_typed_after_the_library_cached_it(tmp_path, readme):
    save(tmp_path, "README.md", readme)
    save(tmp_path, "train.csv", CODES)
    with hub_settings(offline=True):
        datasets.load_dataset(str(tmp_path))
    assert pairs(tmp_path) == [("NA", "007"), ("b", "7")]


@pytest.mark.parametrize("label", ["1", "good"])
def test_a_csv_folder_has_the_classes_of_its_card(tmp_path, label):
    save(tmp_path, "README.md", CSV_WITH_CLASSES)
    save(tmp_path, "train.csv", f"text,label\nNA,{label}\n")
    assert pairs(tmp_path) == [("NA", "good")]


def shout(batch):
    return {"text": [text.upper() for text in batch["text"]], "label": np.array(batch["label"])}


def test_a_transform_is_applied():
    loud = [("LOVED IT", "good"), ("NA", "bad")]
    assert pairs(reviews().with_transform(shout)) == loud
    assert pairs(reviews().with_transform(shout).select([1, 0])) == loud[::-1]
    assert pairs(datasets.DatasetDict(train=reviews()).with_transform(shout)) == loud
    assert (
        pairs(reviews().to_iterable_dataset().map(shout, batched=True, features=reviews().features)) == loud
    )


def test_a_transform_may_add_a_column_or_change_its_type():
    def truth(batch):
        return {"label": [mood == 1 for mood in batch["mood"]]}

    added = reviews(column="mood").with_transform(truth, columns=["mood"], output_all_columns=True)
    assert pairs(added) == [("loved it", True), ("NA", False)]
    changed = reviews().with_transform(lambda batch: {**batch, "label": [n == 1 for n in batch["label"]]})
    assert pairs(changed) == [("loved it", True), ("NA", False)]


def test_ids_that_a_transform_changes_lose_their_names():
    moods = [0] * BATCH_ROWS + [1, 2]
    data = datasets.Dataset.from_dict({"text": ["a"] * len(moods), "mood": moods})
    data = data.cast_column("mood", datasets.ClassLabel(names=["bad", "fair", "good"]))
    binary = data.with_transform(lambda batch: {**batch, "mood": [int(n == 2) for n in batch["mood"]]})
    assert [label for _, label in pairs(binary)[-3:]] == [0, 0, 1]


def test_a_format_hides_columns_unless_it_shows_no_text():
    data = reviews().add_column("topic", ["a", "b"])
    assert pairs(data.with_format(None, columns=["text", "topic"])) == [("loved it", "a"), ("NA", "b")]
    assert pairs(data.with_format("numpy", columns=["label"])) == ROWS


def test_the_cache_gives_what_the_hub_would_or_nothing(tmp_path, monkeypatch):
    languages = {"en/train.parquet": parquet(["good"], [1]), "de/train.parquet": parquet(["gut"], [1])}
    english = SUBSETS.replace(b"name: en\n", b"name: en\n  default: true\n")
    repositories = {
        "a/open": {"main": {"README.md": SUBSETS, **languages}},
        "a/other": {"main": {"README.md": english, **languages}},
        "a/both": {"main": {"README.md": english, **languages}},
        "a/loose": {"main": {"train.csv": CODES}},
        "a/typed": {"main": {"README.md": STRINGS, "train.csv": CODES}},
        "a/old": {name: {"train.parquet": parquet([name], [1])} for name in ("main", "v1")},
    }
    hub = MockHub(repositories)
    threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
    caching = """
import datasets
from textmaxent.data.locations.datasets_internals import hub_settings
with hub_settings(offline=False):
    datasets.load_dataset("a/loose"), datasets.load_dataset("a/typed")
"""
    monkeypatch.setattr("tests.data.test_hub.CLIENT", caching + CLIENT)
    read = Client(hub, tmp_path)
    with read.process:
        try:
            assert read("hf:a/loose") == read("hf:a/typed") == [["NA", "007"], ["b", "7"]]
            assert read("hf:a/both") == [["good", "good"]]
            for name in ("open", "other", "both"):
                assert read(f"hf:a/{name}", subset="de") == [["gut", "good"]]
            assert read("hf:a/old") != read("hf:a/old", revision="v1")
        finally:
            hub.shutdown()
            hub.server_close()
        assert read("hf:a/both") == [["good", "good"]]
        assert read("hf:a/typed") == [["NA", "007"], ["b", "7"]]
        assert read("hf:a/old") == [["main", "good"]]
        assert "Cannot reach" in read("hf:a/loose")
        assert "--subset: de." in read("hf:a/open")
        assert "--subset: de." in read("hf:a/other")
