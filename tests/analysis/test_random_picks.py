"""`suggest` marks a random share of its picks, and scores and calibration rest on those rows."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.support import demo, demo_pos, refusal, run, run_json, run_jsonl
from textmaxent import SequenceTagger, TextClassifier, ablate, audit, cross_validate, learning_curve, suggest
from textmaxent.base.examples import Examples
from textmaxent.templates.template import Training
from textmaxent.training.streaming.sampling import HeldOutSample, merge_held_out

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")

POOL, LABELS = demo("test")


def picks(n_random=40, n_by_model=160, n_unmarked=0):
    """A word gives away the label of every row but the model's picks, whose labels are random."""
    random, rows = np.random.RandomState(0), []
    for mark, n in ((None, n_unmarked), ("model", n_by_model), ("random", n_random)):
        for label in random.choice(["a", "b"], n).tolist():
            text = f"{'hard' if mark == 'model' else label * 3} n{len(rows)}"
            rows.append({"text": text, "label": label} | ({"picked_by": mark} if mark else {}))
    return rows


def held_out(model):
    found = model.inspect(top=0)["held_out"]
    return found["examples"], found["score"]


def test_a_fifth_of_the_picks_is_random_wherever_the_list_is_cut(classifier):
    rows = suggest(classifier, POOL, 50)["rows"]
    assert [row["picked_by"] for row in rows] == ["model", "model", "random", "model", "model"] * 10
    assert len({row["index"] for row in rows}) == 50
    assert "picked_by" not in suggest(classifier, POOL, 5, random_share=0)["rows"][2]


def test_random_picks_are_ordinary_texts_and_change_with_the_model(classifier):
    def drawn(model):
        return [row["index"] for row in suggest(model, POOL, 40, random_share=1)["rows"]]

    confidence = classifier.predict_proba(POOL).max(axis=1)
    assert confidence[drawn(classifier)].mean() == pytest.approx(confidence.mean(), abs=0.06)
    assert set(drawn(classifier)) != set(drawn(TextClassifier("words").fit(POOL[:40], LABELS[:40])))


@pytest.mark.parametrize("share", ["-0.1", "20", "nan"])
def test_a_share_outside_0_to_1_is_refused(classifier_path, share):
    assert "from 0 to 1" in refusal("suggest", classifier_path, "demo", "--random-share", share)


def test_cross_validation_judges_the_random_picks():
    scores = cross_validate(TextClassifier("words"), picks(n_unmarked=30))
    assert (scores["judged_on"], scores["examples"], scores["accuracy"]) == ("random", 40, 1)
    unmarked = cross_validate(TextClassifier("words"), pd.DataFrame(picks()).drop(columns="picked_by"))
    assert (unmarked["judged_on"], unmarked["examples"]) == ("all", 200) and unmarked["accuracy"] < 0.7


def test_while_random_picks_are_few_the_unmarked_rows_are_judged_too():
    scores = cross_validate(TextClassifier("words"), picks(4, 16, 50), folds=2)
    assert (scores["judged_on"], scores["examples"], scores["accuracy"]) == ("random_and_unmarked", 54, 1)
    assert cross_validate(TextClassifier("words"), picks(2, 30), folds=2)["examples"] == 32


def test_the_random_picks_are_held_out_however_the_data_is_given():
    frame = pd.DataFrame(rows := picks(n_unmarked=30))
    for data in ([rows], [frame], [frame.drop(columns="label"), frame.label]):
        assert held_out(TextClassifier("words").fit(*data)) == (40, 1)
    assert held_out(TextClassifier("words").fit(frame, memory_limit="4GB")) == (40, 1)
    assert held_out(TextClassifier("words").fit(picks(200, 0)))[0] == 40


def test_a_label_that_the_model_seldom_picked_keeps_half_of_its_examples_in_training():
    rows = [{"text": f"hard n{at}", "label": "a", "picked_by": "model"} for at in range(60)]
    rows.append({"text": "rare", "label": "b", "picked_by": "model"})
    for label in "ab":
        rows += [{"text": f"{label * 3} n{at}", "label": label, "picked_by": "random"} for at in range(10)]
    # All ten random picks of "a" are held out, but only five of the eleven examples of "b".
    assert held_out(TextClassifier("words").fit(rows))[0] == 15


def test_a_mark_is_found_in_rows_that_come_late():
    assert held_out(TextClassifier("words").fit(picks(120, 100, 2100))) == (120, 1)


def test_a_copy_of_a_random_pick_is_held_out_with_it():
    rows = picks()
    assert (
        held_out(
            TextClassifier("words").fit(
                [*rows, {"text": rows[-1]["text"].upper(), "label": rows[-1]["label"]}]
            )
        )[0]
        == 41
    )


def test_a_long_stream_holds_out_no_pick_of_a_model():
    frame, sample = pd.DataFrame(picks(200, 200)), HeldOutSample()
    examples = Examples({"text": list(frame.text)}, list(frame.label), picked_by=list(frame.picked_by))
    taught = Examples.join(sample.hold_out_by_hash([examples]))
    held, released = merge_held_out([sample], ["a", "b"], Training())
    assert set(held.picked_by) == {"random"} and len(taught) + len(held) + len(released) == 400


def test_experiments_judge_the_random_picks_and_the_audit_every_row():
    estimator = TextClassifier("words")
    assert learning_curve(estimator, picks(), folds=2)["examples"] == 40
    assert ablate(estimator, picks())["full"]["score"] == 1
    assert audit(estimator, picks(), folds=2)["judged"] == 200


@pytest.mark.parametrize("form", ["csv", "xlsx", "jsonl", "json"])
def test_the_mark_comes_back_from_a_file_and_is_no_feature(classifier_path, tmp_path, form):
    (pool := tmp_path / "pool.txt").write_text("\n".join(POOL), encoding="utf-8")
    run("suggest", classifier_path, pool, "-n", 100, "-o", path := tmp_path / f"next.{form}")
    # The answers stand in for a person's labels.
    if form == "csv":
        frame = pd.read_csv(path)
        frame.assign(label=frame.suggested_label).to_csv(path, index=False)
    elif form == "xlsx":
        frame = pd.read_excel(path)
        frame.assign(label=frame.suggested_label).to_excel(path, index=False)
    else:
        whole = json.loads(path.read_text()) if form == "json" else None
        rows = whole["rows"] if whole else list(map(json.loads, path.read_text().splitlines()))
        for row in rows:
            row["label"] = row["suggested_label"]
        path.write_text(json.dumps(whole) if whole else "\n".join(map(json.dumps, rows)))
    found = run_json("train", path, "-t", "words", "--folds", 2)
    assert (found["label_column"], found["text_columns"], found["other_columns"]) == ("label", ["text"], [])
    assert (found["cross_validation"]["judged_on"], found["cross_validation"]["examples"]) == ("random", 20)
    again = run_jsonl("suggest", classifier_path, path, "-n", 3)
    assert [row["picked_by"] for row in again] == ["model", "model", "random"]
    assert "input_picked_by" not in again[0]


def test_the_mark_is_offered_neither_as_a_label_nor_as_a_feature(tmp_path):
    frame = pd.DataFrame(picks())
    frame.rename(columns={"label": "kind"}).to_csv(path := tmp_path / "d.csv", index=False)
    message = refusal("train", path, "-o", tmp_path / "m.tmx")
    assert "--label-column kind" in message and "--label-column picked_by" not in message
    found = run_json("induce", path, "--label-column", "kind", "-t", "words", "-o", tmp_path / "t.yaml")
    assert "added by suggest" in json.dumps(found)


@pytest.mark.parametrize("form", ["conll", "conllu"])
@pytest.mark.parametrize("is_raw", [True, False])
def test_a_sentence_has_the_mark_in_a_comment(tagger_path, tmp_path, form, is_raw):
    (pool := tmp_path / "pool.txt").write_text(
        "\n".join(map(" ".join, demo_pos("test")[0])), encoding="utf-8"
    )
    if not is_raw:
        run("suggest", tagger_path, pool, "-n", 30, "-o", pool := tmp_path / f"first.{form}")
    run(
        "suggest", tagger_path, pool, "-n", 20, "--random-share", 0.5, "-o", path := tmp_path / f"next.{form}"
    )
    assert path.read_text().count("# picked_by = ") == 20
    scores = cross_validate(SequenceTagger({"features": {"word": "lower"}}), path, folds=2)
    assert (scores["judged_on"], scores["examples"]) == ("random", 10)


@pytest.mark.parametrize("options", [{}, {"memory_limit": "16GB"}])
def test_the_warning_says_why_few_rows_are_held_out(options):
    with pytest.warns(UserWarning, match="picked_by marks, so the held-out examples are 40 random picks"):
        model = TextClassifier("words", min_precision=0.99).fit(picks(n_unmarked=30), **options)
    assert model.inspect(top=0)["held_out"]["random_picks"] == 40


def test_so_does_the_summary(tmp_path):
    pd.DataFrame(picks(n_unmarked=30)).to_csv(tmp_path / "picks.csv", index=False)
    assert "40 random picks" in run("train", tmp_path / "picks.csv", "-o", tmp_path / "m.tmx").stdout
