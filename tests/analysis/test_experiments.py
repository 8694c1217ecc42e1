"""Cross-validation, ablation and tuning, each against training from nothing."""

import numpy as np
import pytest

from tests.analysis.small_models import (
    LABELS,
    SENTENCES,
    SMALL_TAGGER,
    TAGS,
    TEST_LABELS,
    TEST_SENTENCES,
    TEST_TAGS,
    TEST_TEXTS,
    TEXTS,
    label_lists,
    noun_chunks,
)
from tests.support import demo, extractor_for, refusal, run, run_json
from textmaxent import (
    SequenceTagger,
    TextClassifier,
    TextmaxentError,
    TextmaxentWarning,
    ablate,
    cross_validate,
    load,
    tune,
)
from textmaxent.analysis.folds import map_splits
from textmaxent.base.examples import Examples
from textmaxent.features.extractor import TableMaker
from textmaxent.templates.loading import load_template

WORDS = extractor_for({"word": "lower"})
DEV = (TEST_TEXTS, TEST_LABELS)
EXACT = {"prior": "flat", "variance": 2, "tol": 1e-6, "prune": 0}


def splits(examples, n_folds):
    return list(map_splits(lambda split: (split.training, split.held_out), WORDS, examples, n_folds))


def test_folds_part_the_data_evenly_and_keep_copies_together():
    examples = Examples({"text": TEXTS + TEXTS[:50]}, LABELS + LABELS[:50])
    folds = splits(examples, 4)
    assert sorted(text for _, aside in folds for text in aside.inputs["text"]) == sorted(
        examples.inputs["text"]
    )
    for kept, aside in folds:
        assert not set(kept.inputs["text"]) & set(aside.inputs["text"])
        assert len(kept) + len(aside) == 450
        assert set(aside.labels) == set(LABELS)


def test_cross_validation_pools_the_answers_of_its_folds():
    # The last label is in one fold only, whose model lacks it.
    examples = Examples({"text": [*TEXTS, "lonely"]}, [*LABELS, "aardvark"])
    estimator = TextClassifier({"features": {"word": "lower"}}, prior="flat")
    with pytest.warns(TextmaxentWarning, match="aardvark"):
        found = cross_validate(estimator, examples.inputs["text"], examples.labels, folds=3)
    right, scores = 0, []
    for kept, aside in splits(examples, 3):
        model = estimator.fit(kept.inputs["text"], kept.labels)
        scores.append(model.score(aside.inputs["text"], aside.labels))
        right += scores[-1] * len(aside)
    assert found["fold_scores"] == pytest.approx(scores)
    assert (found["examples"], found["accuracy"]) == (401, pytest.approx(right / 401))
    assert found["per_label"]["aardvark"] == {"precision": 0, "recall": 0, "f1": 0, "support": 1}


def test_train_with_folds_needs_no_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    alone = run_json("train", "demo", "-t", "words", "--folds", 2)
    assert not list(tmp_path.iterdir())
    saved = run_json("train", "demo", "-t", "words", "--folds", 2, "-o", "m.tmx")
    assert saved["cross_validation"] == alone["cross_validation"]
    assert load("m.tmx").inspect()["examples"] == saved["examples"] == 400
    assert "unknown-word accuracy" in run("train", "demo-pos", "--folds", 2).stdout
    assert "-o MODEL" in refusal("train", "demo")
    assert "2 or more" in refusal("train", "demo", "--folds", 1)
    assert "there are 400" in refusal("train", "demo", "--folds", 401)


@pytest.mark.parametrize(
    ("kind", "template", "data", "dev"),
    [
        (TextClassifier, "words", (TEXTS, LABELS), DEV),
        (SequenceTagger, SMALL_TAGGER, (SENTENCES, TAGS), (TEST_SENTENCES, TEST_TAGS)),
    ],
)
def test_ablation_gives_what_training_without_each_template_gives(kind, template, data, dev):
    found = ablate(kind(template, **EXACT), *data, dev=dev)
    features = load_template(template).content()["features"]
    assert sorted(row["template"] for row in found["without"]) == sorted(features)
    for row in [found["full"], *found["without"]]:
        rest = {name: feature for name, feature in features.items() if name != row.get("template")}
        model = kind({"features": rest}, **EXACT).fit(*data)
        scores = model.evaluate(*dev)
        assert row["score"] == pytest.approx(scores["accuracy"], abs=0.011)
        assert row["log_loss"] == pytest.approx(scores["log_loss"], abs=0.003)
        assert row["predicates"] == model.inspect()["predicates"]
        assert row.get("difference", 0) == pytest.approx(row["score"] - found["full"]["score"])


@pytest.mark.parametrize("experiment", [ablate, tune])
def test_the_text_is_read_once(experiment, monkeypatch):
    sizes, table = [], TableMaker.table
    monkeypatch.setattr(
        TableMaker, "table", lambda self, batch: sizes.append(len(batch)) or table(self, batch)
    )
    experiment(TextClassifier("words"), TEXTS, LABELS, dev=DEV)
    assert sizes == [len(TEXTS), len(TEST_TEXTS)]


def test_ablate_tells_a_useful_template_from_a_useless_one(tmp_path):
    (tmp_path / "t.yaml").write_text("features:\n  word: lower\n  idle: like_url & like_num\n")
    result = run("ablate", "demo", "-t", tmp_path / "t.yaml")
    lines = {line.split()[0]: line for line in result.stdout.splitlines() if line}
    assert "keep it: worse without" in lines["word"] and "never fired" in lines["idle"]
    assert "400 held-out examples, in 5 folds" in result.stdout
    assert "'idle' never fired" in result.stderr


def test_spans_lists_of_labels_and_settings_chosen_on_held_out_data():
    chunker = SequenceTagger(
        SMALL_TAGGER, tag_dictionary=3, recall_bias="auto", variance="auto", max_features=300
    )
    found = ablate(chunker, SENTENCES, noun_chunks(TAGS), folds=2)
    assert (found["metric"], found["examples"]) == ("span_f1", 150)
    assert found["full"]["features"] <= 300
    lists = (TEXTS, label_lists(TEXTS, LABELS))
    assert (
        tune(TextClassifier("words"), *lists, variances=[1], min_counts=[1], folds=2)["metric"] == "micro_f1"
    )


def test_each_trial_is_what_training_with_its_settings_gives():
    found = tune(
        TextClassifier("words", **EXACT), TEXTS, LABELS, dev=DEV, variances=[0.01, 3], min_counts=[1, 4]
    )
    assert len(found["trials"]) == 5
    for row in found["trials"]:
        model = TextClassifier("words", **EXACT).set_params(
            variance=row["variance"], min_count=row["min_count"]
        )
        assert row["log_loss"] == pytest.approx(
            model.fit(TEXTS, LABELS).evaluate(*DEV)["log_loss"], abs=0.003
        )
        assert row["predicates"] == model.inspect()["predicates"]
    assert found["best"] == {"variance": 3, "min_count": 1}
    assert (found["before"]["variance"], found["before"]["min_count"]) == (2, 1)


def test_the_search_goes_on_while_an_end_of_it_wins():
    found = tune(SequenceTagger(SMALL_TAGGER, variance=0.003), SENTENCES, TAGS, folds=2, min_counts=[1])
    assert found["best"]["variance"] == pytest.approx(0.243)
    assert found["gain"]["low"] > 0


def test_tune_writes_a_template_that_trains_the_winner(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()
    (tmp_path / "mine.yaml").write_text("extends: words\ntraining: {variance: 0.001, max_iter: 150}\n")
    options = ["-t", "mine.yaml", "--folds", 2, "--min-counts", "1, 2", "--language", "xx"]
    found = run_json("tune", "demo", *options, "--prior", "flat", "-o", "out/best.yaml")
    assert "extends: ../mine.yaml" in (tmp_path / "out" / "best.yaml").read_text()
    written = load_template("out/best.yaml")
    assert written.training.model_dump(exclude_unset=True) == {
        "prior": "flat",
        "max_iter": 150,
        **found["best"],
    }
    assert written.language == "xx"
    assert (
        run_json("train", "demo", "-t", "out/best.yaml", "-o", "m.tmx")["variance"]
        == found["best"]["variance"]
    )

    assert (
        "best    min_count"
        in run("tune", "demo", *options, "--prior", "none", "--max-iter", 5, "-o", "b.yaml").stdout
    )
    assert load_template("b.yaml").training.variance is None
    assert "would be lost" in refusal("tune", "demo", *options, "-o", "mine.yaml")


def test_a_template_given_as_a_dict_is_written_whole(tmp_path):
    template = {
        "features": {"word": "lower", "listed": "in(odd)"},
        "lexicons": {"odd": ["007", "no", "null"]},
    }
    grid = {"variances": np.array([0.5]), "min_counts": np.array([2])}
    tune(TextClassifier(template), TEXTS, LABELS, dev=DEV, output=tmp_path / "t.yaml", **grid)
    expected = load_template({**template, "training": {"variance": 0.5, "min_count": 2}})
    assert load_template(tmp_path / "t.yaml").content() == expected.content()


def test_mistakes_are_named():
    assert "variance cannot be 'x'" in refusal("tune", "demo", "--variances", "1,x")
    assert "no prior" in refusal("tune", "demo", "--variances", "1", "--prior", "none")
    assert "min_count cannot be '0'" in refusal("tune", "demo", "--min-counts", "0")
    with pytest.raises(TextmaxentError, match="TextClassifier or a SequenceTagger"):
        ablate("words", TEXTS, LABELS)
    with pytest.raises(TextmaxentError, match="one or the other"):
        ablate(TextClassifier(), TEXTS, LABELS, dev=DEV, folds=2)


def test_a_corpus_with_no_test_split(corpora):
    data = corpora / "sms_spam" / "SMSSpamCollection"
    found = run_json("train", data, "--columns", "label,text", "-t", "words", "--folds", 2)[
        "cross_validation"
    ]
    assert found["examples"] == 5574 and found["interval"]["low"] > 0.975


@pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")
def test_a_weighted_label_may_fall_wholly_in_one_fold_and_firings_follow_max_features():
    texts, labels = demo("train")
    data = ([*texts[:100], "zebra odd"], [*labels[:100], "Z"])
    whole, small = (
        ablate(TextClassifier("words", class_weight={"Z": 2}, max_features=most), *data)["full"]["firings"]
        for most in (None, 50)
    )
    assert small < whole / 2
