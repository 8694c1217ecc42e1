import json
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file

from tests.support import demo
from textmaxent import TextClassifier, TextmaxentError, TextmaxentWarning, load
from textmaxent.model import container
from textmaxent.model.storage import save_model, to_arrays

TEXTS = demo("test")[0]


def test_a_loaded_model_answers_as_the_saved_one_and_saves_the_same_bytes(
    classifier, classifier_path, tmp_path
):
    loaded = load(classifier_path)
    np.testing.assert_array_equal(loaded.predict_proba(TEXTS), classifier.predict_proba(TEXTS))
    loaded.save(tmp_path / "again.tmx")
    assert (tmp_path / "again.tmx").read_bytes() == classifier_path.read_bytes()


def test_safetensors_reads_the_file(classifier, classifier_path):
    np.testing.assert_array_equal(
        load_file(classifier_path)["weight_values"], classifier._model.weights.values
    )


@pytest.fixture
def large_file(tmp_path):
    container.write_arrays(tmp_path / "large.tmx", {"ones": np.ones(17_000_000, np.uint8)})
    return tmp_path / "large.tmx"


def test_what_was_loaded_does_not_change_with_its_file(large_file):
    ones = container.read_arrays(large_file)["ones"]
    with open(large_file, "r+b") as file:
        file.write(bytes(17_000_000))
    assert ones.all()


@pytest.mark.parametrize("size", [0, 17_000_000, 18_000_000])
def test_a_file_that_is_overwritten_while_it_is_read_is_refused(large_file, monkeypatch, size):
    def overwrite():
        large_file.write_bytes(bytes(size))
        return 10**10

    monkeypatch.setattr(container, "free_bytes", overwrite)
    with pytest.raises(TextmaxentError, match="checksum"):
        container.read_arrays(large_file)


def test_a_model_larger_than_the_free_memory_is_refused(large_file, monkeypatch):
    monkeypatch.setattr(container, "free_bytes", lambda: 1000)
    with pytest.raises(TextmaxentError, match="of memory is free"):
        load(large_file)


def test_the_model_needs_no_template_or_lexicon_file(tmp_path):
    (tmp_path / "warm.txt").write_text("red\norange\n")
    (tmp_path / "t.yaml").write_text("features: {warm: in(warm)}\nlexicons: {warm: warm.txt}\n")
    TextClassifier(tmp_path / "t.yaml").fit(["red", "blue", "green"], [1, 0, 0]).save(tmp_path / "m.tmx")
    (tmp_path / "warm.txt").unlink()
    (tmp_path / "t.yaml").unlink()
    assert load(tmp_path / "m.tmx").predict(["orange", "grey"]).tolist() == [1, 0]
    assert str(tmp_path).encode() not in (tmp_path / "m.tmx").read_bytes()


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda good, _: good[:-100], "truncated"),
        (lambda good, _: good[:40], "truncated"),
        (lambda good, _: b"", "truncated"),
        (lambda good, _: good[:-9] + bytes([good[-9] ^ 1]) + good[-8:], "checksum"),
        (lambda good, _: good + b"\n", "checksum"),
        (lambda good, _: good.replace(b'"textmaxent":"4:', b'"textmaxent":"5:'), "format 5, which is newer"),
        (lambda good, _: b"text,label\n", "not a textmaxent model"),
        (lambda good, trap: pickle.dumps(Trap(trap)), "pickle"),
        (lambda good, trap: pickle.dumps(Trap(trap), 0), "pickle"),
    ],
)
def test_each_kind_of_bad_file_has_its_message(classifier_path, tmp_path, spoil, words):
    (tmp_path / "m.tmx").write_bytes(spoil(classifier_path.read_bytes(), tmp_path / "sprung"))
    with pytest.raises(TextmaxentError) as caught:
        load(tmp_path / "m.tmx")
    assert words in str(caught.value).replace(str(tmp_path), "")
    assert not (tmp_path / "sprung").exists()


def forge(classifier, path, change):
    """A file with a valid checksum around whatever `change` does to the arrays and the description."""
    arrays = {name: array.copy() for name, array in to_arrays(classifier._model).items()}
    description = json.loads(arrays["description"].tobytes())
    change(arrays, description)
    container.write_arrays(
        path, arrays | {"description": np.frombuffer(json.dumps(description).encode(), np.uint8)}
    )
    return path


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda arrays, _: arrays["weight_labels"].put(0, 8), "belongs to no label"),
        (lambda arrays, _: arrays["row_sizes"].put(0, 60_000), "weights are incomplete"),
        (lambda arrays, _: arrays["weight_values"].put(0, np.nan), "not a finite number"),
        (lambda arrays, _: arrays["count_rows"].put(-1, 8), "count belongs to no label"),
        (lambda arrays, _: arrays["count_rows"].put(0, 200), "counts are incomplete"),
        (lambda arrays, _: arrays["count_values"].put(0, 0), "counts are incomplete"),
        (lambda arrays, _: arrays.update(count_values=np.empty(0, np.uint8)), "counts are incomplete"),
        (
            lambda arrays, _: (
                arrays["count_values"].put(0, 0),
                arrays.update(large_counts=np.float32([-1])),
            ),
            "out of range",
        ),
        (lambda arrays, _: arrays.update(extra=np.ones(3, np.uint8)), "wrong set of arrays"),
        (lambda arrays, _: arrays["keys"].put(-1, 2**64 - 1), "belongs to no template"),
        (lambda arrays, _: arrays["keys"].put(0, 2**63), "not sorted"),
        (
            lambda arrays, _: arrays.update(keys=np.arange(len(arrays["keys"]), dtype=np.uint64) << 12),
            "not hashes",
        ),
        (lambda arrays, _: arrays.update(variances=arrays["variances"][1:]), "differ in length"),
        (lambda arrays, _: arrays.update(keys=arrays["keys"].astype(np.uint32)), "wrong type"),
        (lambda _, described: described["template"].update(extends="/etc/passwd"), "unknown key 'extends'"),
        (
            lambda _, described: described["template"].update(lexicons={"x": "/etc/passwd"}),
            "lexicons.x cannot be",
        ),
        (lambda _, described: described["template"].update(pipeline="this"), "not installed"),
        (lambda _, described: described["template"].update(language="..this"), "no language"),
    ],
)
def test_a_forged_file_is_refused(classifier, tmp_path, change, words):
    with pytest.raises(TextmaxentError, match=words):
        load(forge(classifier, tmp_path / "m.tmx", change)).predict(["hello"])
    assert "this" not in sys.modules


def test_a_changed_tokeniser_is_reported(classifier, tmp_path):
    path = forge(
        classifier,
        tmp_path / "m.tmx",
        lambda _, described: described["record"]["versions"].update(tokeniser="old"),
    )
    with pytest.warns(TextmaxentWarning, match="tokeniser has changed"):
        load(path).predict(["hello"])


@settings(max_examples=150)
@given(st.integers(0, 900), st.binary(min_size=1, max_size=4))
def test_any_damage_to_the_header_is_refused(classifier_path, tmp_path, position, junk):
    good = classifier_path.read_bytes()
    bad = good[:position] + junk + good[position + len(junk) :]
    (tmp_path / "m.tmx").write_bytes(bad if bad != good else bad[:-1])
    with pytest.raises(TextmaxentError):
        load(tmp_path / "m.tmx")


def test_a_full_disk_leaves_the_old_model_whole(classifier, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "m.tmx").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(TextmaxentError, match="No space left"):
        save_model(classifier._model, tmp_path / "m.tmx")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"m.tmx": b"old"}


def test_a_kill_while_saving_leaves_the_old_model_whole(tmp_path):
    (tmp_path / "m.tmx").write_bytes(b"old")
    program = (
        "import os, sys, numpy; from textmaxent.model.container import write_arrays;"
        "os.fsync = lambda _: os.kill(os.getpid(), 9); write_arrays(sys.argv[1], {'a': numpy.zeros(9, 'u1')})"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "m.tmx"]).returncode == -signal.SIGKILL
    assert (tmp_path / "m.tmx").read_bytes() == b"old"
