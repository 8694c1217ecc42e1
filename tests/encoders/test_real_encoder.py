"""The real MiniLM, which is downloaded. So these run only with TEXTMAXENT_DOWNLOADS=1."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import ROOT, run_process

pytestmark = pytest.mark.skipif(
    os.environ.get("TEXTMAXENT_DOWNLOADS") != "1", reason="a download is needed: set TEXTMAXENT_DOWNLOADS=1"
)
MINILM = "Xenova/all-MiniLM-L6-v2"


ONLINE = {name: value for name, value in os.environ.items() if name != "HF_ENDPOINT"}


def online(*arguments):
    done = run_process(*arguments, "--json", env=ONLINE)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_it_knows_and_shows_what_words_mean(tmp_path):
    online("train", "demo", "--encoder", MINILM, "-o", tmp_path / "m.tmx")
    found = online("explain", tmp_path / "m.tmx", "--text", "is the postman coming today")
    assert found["label"] == "delivery"
    assert (found["contributions"][0]["template"], found["contributions"][0]["words"][0]) == (
        "encoder",
        "postman",
    )


def test_it_lifts_a_classifier(corpora, tmp_path):
    train, test = corpora / "trec/train.csv", corpora / "trec/test.csv"
    assert (
        online("train", train, "--encoder", MINILM, "--test", test, "-o", tmp_path / "m.tmx")["test"][
            "accuracy"
        ]
        > 0.93
    )


def test_it_lifts_a_tagger(tmp_path):
    found = online("train", "demo-pos", "--encoder", MINILM, "--test", "demo-pos", "-o", tmp_path / "m.tmx")
    assert found["test"]["unknown_accuracy"] > 0.93


def test_the_examples_in_the_docs_run(tmp_path):
    script = "import sys; from tests.test_docs import run_page; print(run_page(sys.stdin.read())[1])"
    page, environment = (ROOT / "docs/encoders.md").read_bytes(), ONLINE | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", script], input=page, cwd=tmp_path, env=environment, capture_output=True
    )
    assert done.stdout == b"4\n", done.stderr
