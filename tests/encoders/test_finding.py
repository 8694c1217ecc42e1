"""Where an encoder comes from, and what a model file may say of that."""

import json
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest
from sklearn.base import clone

from tests.data.mock_hub import MockHub
from tests.encoders import tiny
from tests.support import ROOT, demo, refusal, run, run_json
from textmaxent import TextClassifier, TextmaxentError, load
from textmaxent.encoders import backends
from textmaxent.model.container import read_arrays, write_arrays


def test_a_folder_is_read_only_if_the_user_names_it(
    encoded_path, encoded_classifier, folder, tmp_path, monkeypatch
):
    assert str(folder.parent).encode() not in encoded_path.read_bytes()
    monkeypatch.chdir(folder.parent)
    with pytest.raises(TextmaxentError, match=r"on disk, 'tiny'.*encoder='PATH'"):
        load(encoded_path)
    assert "--encoder PATH" in refusal("predict", encoded_path, "--text", "hello")
    moved, texts = shutil.copytree(folder, tmp_path / "moved"), demo("test")[0]
    np.testing.assert_array_equal(
        load(encoded_path, encoder=moved).predict_proba(texts), encoded_classifier.predict_proba(texts)
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: tiny.write_onnx(folder, seed=1),
        lambda folder: (folder / "config.json").write_text('{"max_position_embeddings": 8}'),
        lambda folder: (folder / "tokenizer.json").unlink(),
    ],
    ids=["weights", "settings", "missing"],
)
def test_a_changed_encoder_is_refused(change, encoded_path, folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "tiny")
    load(encoded_path, encoder=copy)
    change(copy)
    with pytest.raises(TextmaxentError, match="not the one that the model was trained with"):
        load(encoded_path, encoder=copy)


def test_an_encoder_for_a_model_without_one_is_refused(classifier_path, encoded_path, folder):
    assert "no encoder" in refusal("predict", classifier_path, "--text", "hello", "--encoder", folder)
    assert run_json("evaluate", classifier_path, "demo", "--compare", encoded_path, "--encoder", folder)[
        "comparison"
    ]


def test_compared_models_can_each_have_their_own(encoded_path, folder, tmp_path):
    vectors = tiny.write_word2vec(tmp_path / "vectors.txt")
    run("train", "demo", "-t", "words", "--encoder", vectors, "-o", tmp_path / "m.tmx")
    command = ("evaluate", encoded_path, "demo", "--compare", tmp_path / "m.tmx")
    assert (
        run_json(*command, "--encoder", folder, "--encoder", vectors)["comparison"]["other_template"]
        == "words"
    )


def test_a_loaded_models_encoder_can_be_set_aside(encoded_path, folder):
    plain = clone(load(encoded_path, encoder=folder)).set_params(encoder=None, encoder_emphasis=None)
    assert plain.fit(*demo("train")).inspect()["encoder"] is None


def test_a_templates_encoder_lies_beside_it_and_the_flag_overrides_it(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "beside")
    (tmp_path / "t.yaml").write_text("extends: words\nencoder: beside\n")
    command = ("train", "demo", "-t", tmp_path / "t.yaml", "-o", tmp_path / "m.tmx")
    assert run_json(*command)["encoder"]["name"] == "beside"
    assert run_json(*command, "--encoder", folder)["encoder"]["name"] == "tiny"


def test_an_output_cannot_replace_the_encoder(tmp_path):
    vectors = tiny.write_word2vec(tmp_path / "vectors.txt")
    assert "would be lost" in refusal("train", "demo", "--encoder", vectors, "-o", vectors)
    (tmp_path / "t.yaml").write_text("extends: words\nencoder: vectors.txt\n")
    assert "would be lost" in refusal("tune", "demo", "-t", tmp_path / "t.yaml", "-o", vectors)
    run("train", "demo", "-t", "words", "--encoder", vectors, "-o", tmp_path / "m.tmx")
    assert "would be lost" in refusal(
        "predict", tmp_path / "m.tmx", "demo", "--encoder", vectors, "-o", vectors
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"origin": "hub", "name": "/etc", "revision": "a"},
        {"origin": "hub", "name": "../tiny", "revision": "a"},
        {"origin": "hub", "name": "a/b", "revision": "../../.."},
        {"origin": "hub", "name": "a/b", "revision": ".."},
        {"files": ["onnx/model.onnx", "../secret"]},
        {"files": ["pytorch_model.bin"]},
        {"checksum": ""},
    ],
)
def test_a_forged_record_is_refused(changes, encoded_path, tmp_path):
    arrays = read_arrays(encoded_path)
    described = json.loads(arrays["description"].tobytes())
    described["encoder"] |= changes
    described["template"]["encoder"] = described["encoder"]["name"]
    write_arrays(
        tmp_path / "m.tmx", arrays | {"description": np.frombuffer(json.dumps(described).encode(), np.uint8)}
    )
    with pytest.raises(TextmaxentError, match="is damaged: encoder"):
        load(tmp_path / "m.tmx")


@pytest.mark.parametrize(
    "name", ["text scales/mean", "text scales/deviations", "text neighbourhoods/centres"]
)
def test_forged_thresholds_are_refused(name, encoded_path, folder, tmp_path):
    arrays = read_arrays(encoded_path)
    write_arrays(tmp_path / "m.tmx", arrays | {name: arrays[name][:-1]})
    with pytest.raises(TextmaxentError, match="is damaged"):
        load(tmp_path / "m.tmx", encoder=folder)


def test_a_missing_extra_is_named(folder, encoded_path, monkeypatch):
    monkeypatch.setattr(backends, "_is_installed", lambda extra: False)
    for command in (("train", "demo", "--folds", 2), ("predict", encoded_path, "--text", "hello")):
        message = refusal(*command, "--encoder", folder)
        assert 'pip install ".[onnx]"' in message and "[transformers]" not in message


def test_pickled_or_damaged_weights_are_refused(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "onnx/model.onnx").write_bytes(b"\xff" * 100)
    assert "Cannot use the encoder copy" in refusal("train", "demo", "--folds", 2, "--encoder", copy)
    assert "Give the folder" in refusal("train", "demo", "--folds", 2, "--encoder", copy / "onnx/model.onnx")
    (copy / "onnx/model.onnx").rename(copy / "pytorch_model.bin")
    assert "never loaded" in refusal("train", "demo", "--folds", 2, "--encoder", copy)


@pytest.mark.parametrize("name", ["", "./absent", "/absent/folder", "absent.vec", "a/b/c", 3])
def test_a_name_that_can_be_nothing_is_refused(name):
    with pytest.raises(TextmaxentError, match=r"no folder or file|a name or a path"):
        TextClassifier(encoder=name).fit(*demo("train"))


# The hub client reads its address on import, so it runs in a child process.
CLIENT = """
import json, os, sys
import huggingface_hub
from tests.data.mock_hub import refuse_other_hosts
refuse_other_hosts()
from tests.support import demo, run, run_jsonl
from textmaxent import TextClassifier, TextmaxentError, load

def train(encoder, path):
    TextClassifier("words", encoder=encoder).fit(*demo("train")).save(path)
    return revision(path)

def fetch(repository, *names):
    return [huggingface_hub.hf_hub_download(repository, name) for name in names]

def probabilities(path):
    return load(path).predict_proba(["my parcel"]).tolist()

def revision(path):
    return load(path)._model.extractor.encoder.record.revision

for line in sys.stdin:
    try:
        answer = eval(line)
    except TextmaxentError as error:
        answer = str(error)
    print(json.dumps(answer), flush=True)
"""


def files_of(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def with_external_data(folder, destination):
    path = shutil.copytree(folder, destination) / "onnx/model.onnx"
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.bin")
    return destination


def test_external_data_is_checked_and_stays_in_the_folder(folder, tmp_path):
    copy = with_external_data(folder, tmp_path / "copy")
    TextClassifier("words", encoder=copy).fit(*demo("train")).save(tmp_path / "m.tmx")
    (copy / "onnx/weights.bin").write_bytes(b"changed")
    with pytest.raises(TextmaxentError, match="not the one that the model was trained with"):
        load(tmp_path / "m.tmx", encoder=copy)
    (copy / "onnx/weights.bin").rename(copy / "kept.bin")
    assert "lacks onnx/weights.bin" in refusal("train", "demo", "--folds", 2, "--encoder", copy)
    graph = copy / "onnx/model.onnx"
    graph.write_bytes(graph.read_bytes().replace(b"weights.bin", b"../kept.bin"))
    assert "not in a file beside it" in refusal("train", "demo", "--folds", 2, "--encoder", copy)


def test_the_hub_serves_encoders_and_models(folder, classifier_path, tmp_path):
    files = files_of(folder) | {"onnx/model_quantized.onnx": b"", "pytorch_model.bin": b"", "own.py": b""}
    plain, sentences = classifier_path.read_bytes(), tiny.write_sentence_model(tmp_path / "sentences")
    hub = MockHub(
        {
            "acme/tiny": {"main": files, "other": files_of(tiny.write_onnx(tmp_path / "other", seed=1))},
            "acme/sentences": {"main": files_of(sentences)},
            "acme/partial": {"main": files_of(sentences)},
            "acme/split": {"main": files_of(with_external_data(folder, tmp_path / "split"))},
            "acme/unused": {"main": files},
            "acme/gated": {"main": files},
            "acme/several": {"main": {"a.tmx": plain, "b.tmx": plain}},
        }
    )
    threading.Thread(target=hub.serve_forever, daemon=True).start()
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name} | {
        "HF_ENDPOINT": hub.url,
        "HF_HOME": str(tmp_path / "home"),
        "PYTHONPATH": str(ROOT),
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLIENT], cwd=tmp_path, env=environment, **pipes) as child:

        def ask(expression):
            print(expression, file=child.stdin, flush=True)
            return json.loads(child.stdout.readline() or pytest.fail(child.stderr.read()))

        commit = ask("train('acme/tiny', 'a.tmx')")
        assert len(commit) == 40 and ask("train('acme/tiny@other', 'b.tmx')") != commit
        assert set(files_of(tmp_path / "home/hub/models--acme--tiny/snapshots" / commit)) == set(
            files_of(folder)
        )
        assert "not the one" in ask("load('a.tmx', encoder='acme/tiny@other')")
        assert ask(f"load('a.tmx', encoder={str(folder)!r}).predict(['parcel'])[0]") == "delivery"
        assert "Check the spelling" in ask("train('acme/absent', 'c.tmx')")
        assert "is gated" in ask("train('acme/gated', 'c.tmx')")
        assert "no revision 'v9'" in ask("train('acme/tiny@v9', 'c.tmx')")

        hub.repositories["acme/shared"] = {"main": {"intents.tmx": (tmp_path / "a.tmx").read_bytes()}}
        # A folder that is named like the repository is not the user's choice.
        tiny.write_onnx(tmp_path / "acme/tiny", seed=1)
        shutil.rmtree(tmp_path / "home/hub/models--acme--tiny")
        assert ask("revision('hf:acme/shared')") == commit
        assert ask("run_jsonl('predict', 'hf:acme/shared', '--text', 'parcel')[0]['label']") == "delivery"
        assert "Write hf:acme/several/a.tmx" in ask("load('hf:acme/several')")
        assert ask("len(load('hf:acme/several/b.tmx@main').classes_)") == 8
        assert "has no textmaxent model" in ask("load('hf:acme/unused')")
        assert ask("train('hf:acme/tiny', 'c.tmx')") == commit

        ask("train('acme/split', 'split.tmx')")
        assert ask("probabilities('split.tmx')") == ask("probabilities('a.tmx')")
        ask("train('acme/sentences', 'online.tmx')")
        ask("fetch('acme/partial', 'config.json', 'tokenizer.json', 'onnx/model.onnx')")
        assert [path for path in hub.requests if "/acme/" not in path] == []
        assert ask("os.environ['ORT_DISABLE_TELEMETRY']") == "1"

        hub.shutdown()
        hub.server_close()
        assert ask("revision('hf:acme/shared')") == ask("train('hf:acme/tiny', 'c.tmx')") == commit
        assert "Cannot reach the Hugging Face hub" in ask("train('acme/new', 'c.tmx')")
        ask("train('acme/sentences', 'offline.tmx')")
        assert ask("probabilities('offline.tmx')") == ask("probabilities('online.tmx')")
        assert "lacks tokenizer_config.json, modules.json" in ask("train('acme/partial', 'c.tmx')")
        next(tmp_path.glob("home/hub/*sentences/snapshots/*/1_Pooling/config.json")).unlink()
        assert "lacks 1_Pooling/config.json" in ask("train('acme/sentences', 'c.tmx')")
        child.stdin.close()
        assert child.stderr.read() == ""
