"""What a command may leave unimported, and when it may not."""

import ctypes
import sys
from types import SimpleNamespace

import pytest

from tests.support import extractor_for, run
from textmaxent.cli import process
from textmaxent.cli.code import using_code

WORDS = {"word": "lower"}
STAND_INS = {"torch", "spacy.cli.info"}


@pytest.fixture
def hidden(monkeypatch):
    """In a new process with PyTorch installed, what each import of spaCy finds in place."""
    found, modules = [], {}
    monkeypatch.setattr(process, "sys", SimpleNamespace(modules=modules))
    monkeypatch.setattr(process, "_is_own_process", True)
    monkeypatch.setattr(process, "find_spec", lambda _: True)
    monkeypatch.setattr(process, "import_module", lambda _: found.append(set(modules)))
    return found


def test_modules_are_hidden_only_while_spacy_is_imported(hidden):
    process.import_spacy_for(extractor_for(WORDS).plan)
    assert hidden == [STAND_INS]
    assert process.sys.modules == {}


def test_an_encoders_pytorch_stays_imported(hidden):
    process.sys.modules["torch"] = "the real one"
    process.import_spacy_for(extractor_for(WORDS).plan)
    assert process.sys.modules == {"torch": "the real one"}


def test_nothing_is_hidden_from_a_pipeline_or_the_users_code(hidden, tmp_path):
    plain = extractor_for(WORDS).plan
    process.import_spacy_for(plain, extractor_for(WORDS, pipeline="en_core_web_trf").plan)
    (tmp_path / "mine.py").touch()
    with using_code([tmp_path / "mine.py"]):
        process.import_spacy_for(plain)
    assert hidden == []


def test_pytorch_is_left_to_another_packages_components(hidden, tmp_path, monkeypatch):
    (package := tmp_path / "plugin-1.0.dist-info").mkdir()
    (package / "METADATA").write_text("Name: plugin\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[spacy_factories]\ntransformer = plugin:make\n")
    monkeypatch.syspath_prepend(tmp_path)
    process.import_spacy_for(extractor_for(WORDS).plan)
    assert hidden == [STAND_INS - {"torch"}]


def test_a_program_that_calls_the_app_keeps_all_of_spacy(classifier_path, monkeypatch):
    imported = []
    monkeypatch.setattr(process, "sys", SimpleNamespace(modules={}))
    monkeypatch.setattr(process, "import_module", imported.append)
    run("predict", classifier_path, "--text", "hi")
    assert imported == []


def test_a_c_library_without_mallopt_is_left_alone(monkeypatch):
    thresholds = []
    monkeypatch.setattr(process, "_is_own_process", False)
    monkeypatch.setattr(process, "gc", SimpleNamespace(set_threshold=thresholds.append, freeze=int))
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(ctypes, "CDLL", lambda _: object())
    process.tune_process()
    assert len(thresholds) == 1
