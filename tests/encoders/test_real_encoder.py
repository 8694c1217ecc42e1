"""The real MiniLM, which is downloaded. So these run only with TEXTMAXENT_DOWNLOADS=1."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

from tests.support import ROOT, demo, run_process
from tests.test_docs import BLOCK
from textmaxent import load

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


def test_the_manuals_recipe_for_few_labels_gives_a_good_fast_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/few-labels.md").read_text(encoding="utf-8")
    blocks = {language: code for language, code, _ in BLOCK.findall(page)}
    Path("labels.yaml").write_text(blocks["yaml"])
    names = ["billing", "delivery", "returns", "account"]
    pool, test = (pd.Series(labels, index=texts) for texts, labels in (demo("train"), demo("test")))
    pool, test = pool[pool.isin(names)], test[test.isin(names)]
    pd.DataFrame({"text": pool.index}).to_csv("pool.csv", index=False)
    _install, start, suggest, teach, distil = (line.split()[1:] for line in blocks["console"].splitlines())
    online(*start)
    assert run_process(*suggest, env=ONLINE).returncode == 0
    picks = pd.read_csv("next.csv")
    picks.assign(label=picks["text"].map(pool)).to_csv("next.csv", index=False)
    online(*teach)
    online(*distil)
    assert load("fast.tmx").score(list(test.index), list(test)) > 0.85
