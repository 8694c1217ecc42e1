"""The exported folder, as a user imports and runs it."""

import importlib.util
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.support import FIXTURES, demo, refusal, run, run_json
from textmaxent import SequenceTagger, TextClassifier, TextmaxentError
from textmaxent.export import standalone

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")
TEXTS = demo("test")[0]


def imported(folder):
    spec = importlib.util.spec_from_file_location(folder.name, folder / "__init__.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture(scope="module")
def folder(classifier_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "support_model"
    assert run_json("export", classifier_path, "-o", folder, "--check", "demo")["checked"] == len(TEXTS)
    return folder


def python(folder, *arguments, stdin=b""):
    return subprocess.run([sys.executable, *arguments], cwd=folder.parent, input=stdin, capture_output=True)


def test_it_imports_nothing_but_numpy_and_the_standard_library(folder, classifier):
    program = (
        "import sys, json, numpy; before = set(sys.modules); import support_model as m;"
        "print(json.dumps([m.predict(['where is my parcel']), m.classes, list(set(sys.modules) - before)]))"
    )
    labels, classes, modules = json.loads(python(folder, "-c", program).stdout)
    assert (labels, classes) == (
        classifier.predict(["where is my parcel"]).tolist(),
        list(classifier.classes_),
    )
    assert {name.split(".")[0] for name in modules} - sys.stdlib_module_names <= {"numpy", "support_model"}
    assert (folder / "__init__.py").read_bytes() == Path(standalone.__file__).read_bytes()


def test_it_answers_each_line_of_standard_input(folder, classifier):
    result = python(folder, "-m", "support_model", stdin="\ufeffrefund é\r\n\nparcel".encode())
    answers, texts = list(map(json.loads, result.stdout.splitlines())), ["refund é", "", "parcel"]
    assert [one["label"] for one in answers] == classifier.predict(texts).tolist()
    assert [one["probability"] for one in answers] == pytest.approx(
        classifier.predict_proba(texts).max(axis=1)
    )
    assert python(folder, "-m", "support_model", stdin=b"a\n\xff").stderr.startswith(b"Error in line 2")


def test_threads_share_it_and_a_threshold_applies(folder, classifier):
    module = imported(folder)
    with ThreadPoolExecutor(8) as pool:
        answers = [own for (own,) in pool.map(lambda text: module.predict([text], 0.8), TEXTS)]
    assert None in answers and answers == classifier.predict(TEXTS, min_probability=0.8).tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda module: module.predict("one text"), "list of examples"),
        (lambda module: module.predict([None]), "should be a string"),
        (lambda module: module.predict(["a" * 10_000_001]), "the limit is 10,000,000"),
        (lambda module: module.predict([{"body": "hi"}]), "lacks 'text'"),
        (lambda module: module.predict(["hi"], 2), "from 0 to 1"),
        (lambda module: module.tag("hi"), "is a classifier"),
    ],
)
def test_bad_input_is_refused(folder, call, message):
    with pytest.raises(ValueError, match=message):
        call(imported(folder))


def test_a_tagger_tags_and_finds_spans(tmp_path):
    model = SequenceTagger().fit(["I met Ann", "Ann left"], [[(6, 9, "PER")], [(0, 3, "PER")]])
    model.export(tmp_path / "names")
    module = imported(tmp_path / "names")
    assert module.tag("Ann left") == model.tag("Ann left")
    assert [span[:4] for span in module.spans(["I met Ann"])[0]] == [("Ann", "PER", 6, 9)]
    with pytest.raises(ValueError, match="For raw text, use tag"):
        module.predict(["Ann left"])


def test_labels_and_patterns_stay_data_and_no_pattern_is_slow(tmp_path):
    label = '"""\nraise SystemExit'
    template = {"features": {"a": "text_matches(p)"}, "patterns": {"p": "^(a+)+$"}}
    TextClassifier(template).fit(["aa", "b", "a", "c"], [label, "x"] * 2).export(tmp_path / "m")
    assert imported(tmp_path / "m").predict(["a" * 5000, "a" * 5000 + "!"]) == [label, "x"]


@pytest.mark.parametrize(
    ("template", "named"),
    [
        ({"features": {"a": "elsewhere"}}, "the attribute elsewhere"),
        ({"features": {"a": "like_num"}, "language": "de"}, None),
        ({"features": {"a": "like_num"}, "language": "es"}, "spaCy's like_num for the language 'es'"),
    ],
)
def test_what_it_cannot_reproduce_is_refused_by_name(tmp_path, template, named):
    model = SequenceTagger(template).fit([["dos", "2", "Gatos"]], [["N", "N", "V"]])
    if named is None:
        assert model.export(tmp_path / "m", check=[["zwei", "2"]])["checked"] == 1
        return
    with pytest.raises(TextmaxentError, match=named):
        model.export(tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_only_an_earlier_export_is_replaced(classifier_path, tmp_path):
    for _ in range(2):
        run("export", classifier_path, "-o", tmp_path / "m")
    (tmp_path / "m" / "notes.txt").write_text("mine")
    assert "would be lost" in refusal("export", classifier_path, "-o", tmp_path / "m")
    assert "could not import" in refusal("export", classifier_path, "-o", tmp_path / "my-model")
    assert "would hide" in refusal("export", classifier_path, "-o", tmp_path / "json")
    assert "only with --check" in refusal("export", classifier_path, "-o", tmp_path / "n", "--split", "test")
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_a_failed_check_writes_nothing(classifier, tmp_path, monkeypatch):
    monkeypatch.setattr(standalone, "ramp", lambda value, full: 0.5)
    with pytest.raises(TextmaxentError, match="differs on example 1"):
        classifier.export(tmp_path / "m", check=TEXTS)
    assert not list(tmp_path.iterdir())


def test_an_edited_export_is_kept(classifier, tmp_path):
    classifier.export(tmp_path / "m")
    (tmp_path / "m" / "__main__.py").write_text("# mine")
    with pytest.raises(TextmaxentError, match="would be lost"):
        classifier.export(tmp_path / "m")


def test_a_model_with_an_encoder_is_sent_to_distil(tmp_path):
    model = FIXTURES / "format-2" / "encoded" / "classifier.tmx"
    assert "distil" in refusal("export", model, "-o", tmp_path / "m")


def test_rows_of_one_text_and_missing_cells(folder, classifier):
    rows = np.array(TEXTS, object)[:, None]
    assert imported(folder).predict(rows) == classifier.predict(rows).tolist()
    assert (
        imported(folder).predict([{"text": None}, {"text": np.nan}]) == classifier.predict(["", ""]).tolist()
    )


def test_a_model_of_a_matrix_answers_with_one(tmp_path):
    texts = ["late", "broken", "late and broken", "fine"]
    model = TextClassifier().fit(texts, np.array([[1, 0, 0], [0, 0, 1], [1, 0, 1], [0, 0, 0]]))
    model.export(tmp_path / "m")
    module = imported(tmp_path / "m")
    assert (module.classes, module.predict(texts)) == ([0, 1, 2], model.predict(texts).tolist())
    assert module.predict_proba(texts) == pytest.approx(model.predict_proba(texts), abs=1e-5)


def test_a_column_of_another_tag_set_is_refused(tmp_path):
    row = {"tokens": ["The", "dog", "sleeps"], "pos": ["DT", "NN", "VBZ"]}
    rows = [row | {"tokens": [*row["tokens"][:2], f"v{letter}"]} for letter in "abcdefgh"]
    SequenceTagger("chunk").fit(rows, [["B-NP", "I-NP", "B-VP"]] * 8).export(tmp_path / "m")
    module = imported(tmp_path / "m")
    assert module.predict([row]) == [["B-NP", "I-NP", "B-VP"]]
    with pytest.raises(ValueError, match="hardly any"):
        module.predict([row | {"pos": ["DET", "NOUN", "VERB"]}])
