"""What a template's entries do: `features` on data, groups in `ablate`, and numbers in `induce`."""

import numpy as np
import pandas as pd
import pytest

from tests.analysis.small_models import LABELS, SENTENCES, TAGS, TEXTS
from tests.support import refusal, run, run_json
from textmaxent import SequenceTagger, TextClassifier, ablate, describe_features, induce, learning_curve

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")
ROWS = {
    "text": ["WIN a top up", "a fee at the atm", "WIN WIN", "hello"],
    "label": ["spam", "ham", "spam", "ham"],
}
NAMED = {
    "patterns": {"top": "top up", "win": "win", "none": "xyz", "escaped": "\bwin"},
    "lexicons": {"atm": ["atm"], "fee": ["fee"], "shouted": ["HELLO"], "absent": ["xyz"]},
}


def described(feature):
    (entry,) = describe_features(TextClassifier({"features": {"it": feature}, **NAMED}), ROWS)["entries"]
    return entry


def test_an_entry_has_its_share_labels_values_and_examples():
    entry = described("is_upper")
    assert (entry["texts"], entry["share"], entry["labels"], entry["reason"]) == (2, 0.5, {"spam": 2}, None)
    assert [one["text"] for one in entry["examples"]] == ["WIN a top up", "WIN WIN"]
    values = {one["value"]: one["labels"] for one in described("lower")["values"][:2]}
    assert values == {"win": {"spam": 2}, "a": {"spam": 1, "ham": 1}}


@pytest.mark.parametrize(
    ("feature", "reason"),
    [
        ("matches(top)", "Write text_matches(top)"),
        ("text_matches(win)", "Start it with (?i)"),
        ("text_matches(escaped)", "single quotes"),
        ("anywhere(matches(none))", "matches nowhere"),
        ("in(shouted)", "Write in(shouted, ignore_case)"),
        ({"of": "lower", "when": "in(absent)"}, "No word or phrase of 'absent'"),
        ("in(atm) & in(fee)", "write anywhere(in(atm)) & anywhere(in(fee))"),
        ("is_upper@9", "never at the offset 9"),
        ({"of": "lower", "min_count": 3}, "below its min_count of 3"),
    ],
)
def test_an_idle_entry_gets_its_likely_reason(feature, reason):
    assert reason in described(feature)["reason"]


def test_the_command_reads_tagged_and_unlabelled_data(tmp_path):
    found = run_json("features", "pos", "demo-pos")
    assert found["entries"][0]["token_share"] == 1 and "[" in found["entries"][0]["examples"][0]["text"]
    (tmp_path / "pool.txt").write_text("hello there\nhello you\n")
    assert "'hello' (2)" in run("features", "words", tmp_path / "pool.txt").stdout
    (tmp_path / "pool.csv").write_text("text,days\nhello there,1\nhello you,2\n")
    assert run_json("features", "words", tmp_path / "pool.csv")["labels"] == {}
    assert "either DATA or --text" in refusal("features", "words", "demo", "--text", "hello")


def test_entries_that_cover_for_each_other_are_dropped_together():
    features = {"word": "lower", "same": "norm", "size": "count(text)", "idle": "like_email"}
    found = ablate(
        TextClassifier({"features": features}), TEXTS, LABELS, folds=2, groups={"words": ["word", "same"]}
    )
    verdicts = {row["template"]: row["verdict"] for row in found["without"]}
    assert verdicts == {"words": "keep", "size": "unclear", "idle": "never fired"}
    assert "no entry 'wrd'" in refusal("ablate", "demo", "-t", "words", "--group", "all=wrd")


def test_a_taggers_known_and_unknown_words_are_scored_apart():
    tagger = SequenceTagger({"features": {"word": "lower", "ending": "suffix(2)"}})
    held_out = (SENTENCES[100:], TAGS[100:])
    found = ablate(tagger, SENTENCES[:100], TAGS[:100], dev=held_out)
    curve = learning_curve(tagger, SENTENCES[:100], TAGS[:100], dev=held_out)
    scores = tagger.fit(SENTENCES[:100], TAGS[:100]).evaluate(*held_out)
    for name in ("known_accuracy", "unknown_accuracy"):
        assert found["full"][name] == curve["points"][-1][name] == pytest.approx(scores[name])


@pytest.mark.parametrize("seed", range(3))
def test_induce_finds_a_planted_threshold_and_leaves_noise_out(seed):
    random, n = np.random.default_rng(seed), 1200
    days, topics = random.integers(0, 300, n), random.choice(["bill", "parcel", "card"], n)
    is_new = (days < 30) & (random.random(n) < 0.9)
    labels = np.where(is_new, "welcome", np.where(random.random(n) < 0.8, topics, random.permutation(topics)))
    fillers = random.choice(["help", "please", "now", "my", "the", "late", "lost", "new"], (n, 3))
    table = pd.DataFrame(
        {
            "text": [" ".join([*words, topic]) for words, topic in zip(fillers, topics, strict=True)],
            "tenure_days": days,
            "noise": random.normal(size=n).round(2),
            "colour": random.choice([*"abcd"], n),
            "number": random.permutation(n),
            "label": labels,
        }
    )
    found = induce(TextClassifier({"features": {"word": "lower"}}), table)
    assert found["needs_columns"] == ["tenure_days"]
    assert found["added"][0]["of"] == "bins(tenure_days, 30)"
    assert found["unused_columns"] == {"number": "ids"}
