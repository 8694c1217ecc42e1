"""No output replaces a file that is read, by whatever name it is reached."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import textmaxent
from tests.support import COMMAND, ROOT, refusal, run, run_json
from textmaxent import TextClassifier, TextmaxentError


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch, classifier_path, tagger_path):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "corpora" / "demo", "splits")
    shutil.copy(classifier_path, "m.tmx")
    shutil.copy(tagger_path, "tagger.tmx")
    for name in ("a.csv", "b.csv", "shards/part-1.csv", "shards/part-2.csv", "card/rows/one.csv"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy("splits/train.csv", name)
    for name in ("docs/good/1.txt", "docs/good/old/2.html", "docs/bad/3.txt"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"A text about {name}.")
    Path("card/README.md").write_text(
        "---\nconfigs:\n- config_name: default\n  data_files:\n  - split: train\n    path: rows/*.csv\n---\n"
    )
    Path("link.csv").symlink_to("splits/train.csv")
    Path("linked").symlink_to("splits")
    os.link("a.csv", "hard.csv")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "train splits -o splits/train.csv",
        "train splits -o splits/test.csv",
        "train splits -o link.csv",
        "train linked -o splits/train.csv",
        "train a.csv -o hard.csv",
        "train shards -o shards/part-2.csv",
        "train docs -o docs/good/old/2.html",
        "train card -o card/rows/one.csv",
        "train card -o card/README.md",
        "train a.csv --test splits -o splits/test.csv",
        "train a.csv --dev shards -o shards/part-2.csv",
        "train splits --folds 2 --report splits/train.csv",
        "train a.csv --test b.csv -o new --report ./new",
        "train b.csv --test b.csv -o a.csv --report hard.csv",
        "train a.csv -o new --checkpoint new",
        "update m.tmx splits -o splits/train.csv",
        "update m.tmx a.csv --replay splits -o splits/train.csv",
        "update m.tmx a.csv --dev b.csv -o b.csv",
        "induce splits -o splits/train.csv",
        "tune splits -o splits/train.csv",
        "evaluate m.tmx splits --report splits/test.csv",
        "predict m.tmx splits -o splits/test.csv",
        "predict m.tmx a.csv -o a.csv",
        "predict m.tmx a.csv b.csv -o b.csv",
        "predict m.tmx a.csv --format csv -o m.tmx",
        "tag tagger.tmx shards --format jsonl -o shards/part-2.csv",
        "audit shards -o shards/part-2.csv",
        "suggest m.tmx docs --format csv -o docs/bad/3.txt",
    ],
)
def test_an_output_that_is_an_input_is_refused_and_nothing_changes(command):
    before = contents()
    assert "would be lost" in refusal(*command.split())
    assert contents() == before


def test_a_saved_dataset_is_protected():
    from datasets import Dataset

    Dataset.from_dict({"text": ["good", "bad"], "label": ["a", "b"]}).save_to_disk("saved")
    assert "would be lost" in refusal("train", "saved", "-o", next(Path("saved").glob("*.arrow")))


def test_redirected_streams_are_files_too():
    before = contents()
    with open("a.csv", "rb") as source, open("b.csv", "ab") as sink:
        for arguments, streams in (("- -o a.csv", {"stdin": source}), ("a.csv b.csv", {"stdout": sink})):
            command = [*COMMAND, "predict", "m.tmx", *arguments.split()]
            done = subprocess.run(command, stderr=subprocess.PIPE, timeout=300, **streams)
            assert (done.returncode, b"would be lost" in done.stderr) == (2, True)
    assert contents() == before


@pytest.mark.parametrize(
    "command",
    [
        "train splits -o splits/model.tmx",
        "predict m.tmx splits -o splits/answers.csv",
        "predict m.tmx splits/train.csv -o splits/answers.csv",
        "evaluate m.tmx shards --report shards/report.html",
    ],
)
def test_an_output_beside_the_data_can_be_written_and_written_again(command):
    for _ in range(2):
        run(*command.split())
    assert Path(command.split()[-1]).stat().st_size


def test_a_model_is_updated_in_place_and_survives_a_failed_update():
    Path("new.csv").write_text("text,label\n" + "".join(f"gift card {n},gift\n" for n in range(5)))
    before = contents()
    refusal("update", "m.tmx", "new.csv", "-o", "m.tmx", "--stiffness", 0)
    assert contents() == before
    assert run_json("update", "m.tmx", "new.csv", "-o", "m.tmx")["new_labels"] == ["gift"]
    assert "gift" in textmaxent.load("m.tmx").classes_


@pytest.mark.parametrize(
    "call",
    [
        lambda path: textmaxent.tune(TextClassifier(), "splits", output=path),
        lambda path: textmaxent.tune(TextClassifier(), "a.csv", dev="link.csv", output=path),
        lambda path: textmaxent.induce(TextClassifier(), "splits", output=path),
        lambda path: textmaxent.cross_validate(TextClassifier(), "splits", report=path),
        lambda path: textmaxent.load("m.tmx").evaluate("link.csv", report=path),
    ],
)
def test_python_functions_refuse_it_too(call):
    before = contents()
    with pytest.raises(TextmaxentError, match="would be lost"):
        call("splits/train.csv")
    assert contents() == before
    TextClassifier("words").fit("splits/train.csv")  # The refusal ended with the call.
