"""A joint tagger's answers and scores, column by column."""

import pytest

from tests.data.test_joint import BOTH, RECORDS, TOKENS, conllu, saved
from tests.support import run, run_json
from textmaxent import SequenceTagger, TextmaxentError, TextmaxentWarning


@pytest.fixture(scope="module")
def joint():
    return SequenceTagger(label_column="upos,feats").fit(RECORDS)


def test_each_column_is_scored(joint):
    gold = {"upos": ["PROPN", "VERB", "PUNCT"], "feats": ["Number=Plur", "Mood=Imp|Tense=Pres", "A=b"]}
    with pytest.warns(TextmaxentWarning, match="lacks 17% of the right answers"):
        scores = joint.evaluate([RECORDS[0] | gold, *RECORDS[1:]])
    assert scores["accuracy"] == 15 / 18
    assert {name: own["accuracy"] for name, own in scores["per_column"].items()} == {
        "upos": 17 / 18,
        "feats": 16 / 18,
    }
    recalls = {name: own["recall"] for name, own in scores["per_attribute"].items()}
    assert recalls == {"A": 0, "Mood": 2 / 3, "Number": 1, "PronType": 1, "Tense": 1}


def test_the_columns_are_shown_and_cross_validated(tmp_path):
    path = saved(tmp_path, "a.conllu", conllu())
    folded = run_json("train", path, *BOTH, "--folds", 2)["cross_validation"]
    assert list(folded["per_column"]) == ["upos", "feats"]
    shown = run("train", path, *BOTH, "--test", path, "-o", tmp_path / "m.tmx").stdout
    assert ["of", "feats", "1.0000"] in map(str.split, shown.splitlines())


def test_python_gets_the_parts(joint):
    assert joint.predict_columns(TOKENS) == {
        name: [one[name] for one in RECORDS] for name in ("upos", "feats")
    }
    assert joint.split_tag("PUNCT+_") == {"upos": "PUNCT", "feats": "_"}
    with pytest.raises(TextmaxentError, match="no tag 'PUNCT'"):
        joint.split_tag("PUNCT")
