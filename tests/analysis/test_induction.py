import csv
import random

import numpy as np
import pytest

from tests.support import ROOT, demo, demo_pos, extractor_for, refusal, run, run_json
from textmaxent import SequenceTagger, TextClassifier, TextmaxentError, induce
from textmaxent.analysis.experiments.induction import gain, search
from textmaxent.analysis.experiments.induction.candidates import Candidates
from textmaxent.base.arrays import running_total
from textmaxent.base.examples import Examples
from textmaxent.base.keys import hash_strings
from textmaxent.templates.loading import load_template

BARE = {"features": {"a": "field(a)", "b": "field(b)"}}
WORDS = {"features": {"word": "lower"}}


def table(n=600, seed=0):
    """The label is whether a and b agree, but for some noise."""
    draw, rows = random.Random(seed), []
    for number in range(n):
        a, b, c = (draw.choice("pqr") for _ in range(3))
        label = "same" if (a == b) != (draw.random() < 0.1) else "other"
        rows.append({"a": a, "b": b, "c": c, "key": f"k{number}", "copy": label[0], "label": label})
    return rows


def written(path, rows):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def added(found):
    return [row["of"] for row in found["added"]]


def plain_gains(probabilities, truths, weights, groups, n_searched, fired, multi_label):
    steps = np.zeros_like(probabilities)
    for event, keys in enumerate(fired):
        for key in keys:
            others = [n for n in range(n_searched) if key in fired[n] and groups[n] != groups[event]]
            slope = weights[others] @ (truths - probabilities)[others]
            curvature = weights[others] @ (probabilities * (1 - probabilities))[others]
            steps[event] += np.clip(slope / (curvature + 1), -gain.MAX_STEP, gain.MAX_STEP)
    if multi_label:
        spreads = (probabilities * (1 - probabilities) * steps**2).sum(axis=1)
    else:
        spreads = (probabilities * steps**2).sum(axis=1) - (probabilities * steps).sum(axis=1) ** 2
    slopes = ((truths - probabilities) * steps).sum(axis=1)
    steps *= min(
        (weights * slopes)[:n_searched].sum() / (weights * spreads)[:n_searched].sum(), gain.MAX_STEP_LENGTH
    )
    moved = probabilities * np.exp(steps)
    totals = np.log(moved + 1 - probabilities).sum(axis=1) if multi_label else np.log(moved.sum(axis=1))
    gains = weights * ((truths * steps).sum(axis=1) - totals)
    return gains[:n_searched].sum(), gains[n_searched:].sum()


@pytest.mark.parametrize("multi_label", [False, True])
def test_the_kernels_agree_with_the_equations(multi_label):
    draw = np.random.default_rng(0)
    fired = [draw.choice(12, draw.integers(4), replace=False).tolist() for _ in range(120)]
    targets = np.array([keys[0] % 4 if keys else 0 for keys in fired])
    truths = (targets[:, None] == np.arange(4)) | (multi_label & (draw.random((120, 4)) < 0.2))
    probabilities, weights, groups = draw.dirichlet([3] * 4, 120), draw.random(120) + 0.5, np.arange(120) // 3
    residuals = gain.Residuals.of(probabilities, truths if multi_label else targets, weights, groups, 90)
    keys = hash_strings([str(key) for keys in fired for key in keys])
    found, rest = residuals.step(running_total(list(map(len, fired))), keys)
    assert found == pytest.approx(plain_gains(probabilities, truths, weights, groups, 90, fired, multi_label))
    assert min(found) > 0
    by_event = rest.gains_over(residuals, 120)
    assert (by_event[:90].sum(), by_event[90:].sum()) == pytest.approx(found)
    assert multi_label or rest.probabilities.reshape(-1, 4).sum(axis=1) == pytest.approx(1)


def test_fields_need_no_template_and_the_file_trains(tmp_path):
    data, output = written(tmp_path / "train.csv", table()), tmp_path / "better.yaml"
    found = run_json("induce", data, "-o", output)
    assert added(found)[0] == "field(a) & field(b)"
    assert found["unused_columns"] == {"key": "nearly all values differ", "copy": "would give the label away"}
    assert f"a_b: field(a) & field(b) # gain {found['added'][0]['gain']:.5f}" in output.read_text()
    test = written(tmp_path / "test.csv", table(seed=1))
    assert TextClassifier(output).fit(data).score(test) > 0.85 > TextClassifier(BARE).fit(data).score(test)


def test_a_spare_column_is_used_unless_it_is_withheld(tmp_path):
    data, template = written(tmp_path / "train.csv", table()), tmp_path / "a.yaml"
    template.write_text("features: {a: field(a)}")
    assert "now needs these columns too: b" in run("induce", data, "-t", template).stdout
    assert "Nothing helps" in run("induce", data, "-t", template, "--use-columns", "none").stdout
    assert added(run_json("induce", data, "-t", template, "--use-columns", "copy"))[0] == "field(copy)"
    dev = written(tmp_path / "dev.csv", [{"a": row["a"], "label": row["label"]} for row in table(seed=1)])
    found = run_json("induce", data, "-t", template, "--dev", dev)
    assert (found["added"], found["unused_columns"]["b"]) == ([], "absent from the dev data")
    assert "no spare column 'label'" in refusal("induce", data, "--use-columns", "label")
    assert "would be lost" in refusal("induce", data, "-t", template, "-o", template)
    assert "above 0" in refusal("induce", data, "--max-seconds", "0")


def test_dev_data_refuses_what_only_the_training_data_shows():
    dev = table(seed=1)
    assert added(induce(TextClassifier(BARE), table(), dev=dev))
    for row, label in zip(dev, table(seed=2), strict=True):
        row["label"] = label["label"]
    assert not added(induce(TextClassifier(BARE), table(), dev=dev))


@pytest.mark.parametrize("seed", range(2))
def test_random_labels_add_nothing_even_with_copies(seed):
    texts, draw = demo("train")[0], random.Random(seed)
    labels = draw.choices("xyz", [5, 2, 1], k=len(texts))
    found = induce(TextClassifier("words"), texts * 2, labels * 2)
    assert (found["added"], found["removed"], found["log_loss"]) == ([], [], None)


def test_multi_label_data_with_weights_from_generators():
    rows = table()
    X = ({name: row[name] for name in "abc"} for row in rows)
    y = (["same"] * (row["label"] == "same") + ["p"] * (row["c"] == "p") for row in rows)
    found = induce(TextClassifier(BARE), X, y, np.arange(len(rows)) % 3, use_columns=["c"])
    assert {"field(a) & field(b)", "field(c)"} <= set(added(found))
    assert found["score"]["metric"] == "micro_f1"


def test_an_entry_that_does_harm_is_removed(tmp_path):
    draw, template = random.Random(0), tmp_path / "noisy.yaml"
    rows = [row | {"noise": [f"n{draw.randrange(300)}" for _ in range(9)]} for row in table()]
    template.write_text("features: {ab: field(a) & field(b), noise: field(noise)}\ntraining: {prior: flat}")
    induce(TextClassifier(template), rows, use_columns=[], output=tmp_path / "better.yaml")
    assert "noise" not in load_template(tmp_path / "better.yaml").features


def test_a_text_column_and_a_lexicon():
    draw, cities = (
        random.Random(0),
        [f"{a}{b}x" for a in "abcdefghijklmnopqrst" for b in "abcdefghijklmnopqrst"],
    )
    template = WORDS | {"lexicons": {"cities": draw.sample(cities, 200)}}
    X = [{"title": f"to {draw.choice(cities)}", "body": f"to {draw.choice(cities)}"} for _ in range(300)]
    y = [row["body"][3:] in template["lexicons"]["cities"] for row in X]
    found = induce(TextClassifier(template, text_column=["title", "body"]), X, y)
    assert ("in(cities)" in added(found)[0], found["added"][0]["source"]) == (True, "body")


def test_a_partly_tagged_tagger_improves(tmp_path):
    (X, y), test = demo_pos("train"), demo_pos("test")
    y = [[None if at == 2 else tag for at, tag in enumerate(tags)] for tags in y]
    found = induce(SequenceTagger(WORDS), X, y, output=tmp_path / "better.yaml")
    assert load_template(tmp_path / "better.yaml").content() == load_template(found["template"]).content()
    before, after = (SequenceTagger(one).fit(X, y).score(*test) for one in (WORDS, found["template"]))
    assert after > before


def test_a_treebanks_annotations_are_left_alone():
    found = run_json("induce", ROOT / "corpora/demo-pos/train.conllu", "--max-seconds", "0.001")
    assert {"id", "lemma", "xpos", "feats", "deprel"} <= found["unused_columns"].keys()
    assert (found["stopped"], found["added"]) == ("max_seconds", [])


def test_a_long_history_is_not_offered_for_many_labels():
    extractor = extractor_for(WORDS["features"], "tag")
    examples = Examples({extractor.schema.texts[0]: [["a", "b"]]}, [["X", "Y"]])

    def offered(n_labels):
        candidates = Candidates(extractor, extractor.schema, examples, examples, n_labels).initial()
        return any("label@-2" in str(candidate) for candidate in candidates)

    assert offered(30) and not offered(40)


def test_an_interrupt_keeps_what_is_confirmed(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(search._Search, "_compare_in_full", interrupt)
    run("induce", written(tmp_path / "train.csv", table()), "-o", tmp_path / "better.yaml", code=130)
    assert "a_b" in load_template(tmp_path / "better.yaml").features


@pytest.fixture
def time_for_one_fit(monkeypatch):
    fit = search._Search._cross_fit

    def slow(self, extractor, start):
        fitted = fit(self, extractor, start)
        self.fit_seconds = 2000
        return fitted

    monkeypatch.setattr(search._Search, "_cross_fit", slow)
    return 1000


def test_with_no_time_for_a_second_fit_the_estimates_are_confirmed(tmp_path, time_for_one_fit):
    template, output = {"features": {"a": "field(a)"}}, tmp_path / "better.yaml"
    found = induce(TextClassifier(template), table(), max_seconds=time_for_one_fit, output=output)
    assert (found["stopped"], added(found)[0]) == ("max_seconds", "field(a) & field(b)")
    assert "b" in found["needs_columns"]
    assert found["log_loss"]["after"] < found["log_loss"]["before"]
    assert TextClassifier(output).fit(table()).score(table(seed=1)) > 0.85


@pytest.mark.parametrize("seed", range(2))
def test_estimates_alone_add_nothing_for_random_labels(seed, time_for_one_fit):
    texts = demo("train")[0]
    labels = random.Random(seed).choices("xyz", k=len(texts))
    assert not added(induce(TextClassifier("words"), texts, labels, max_seconds=time_for_one_fit))


def test_too_few_examples_are_refused():
    with pytest.raises(TextmaxentError, match="at least 30 examples"):
        induce(TextClassifier(BARE), table(10))


def test_usual_tags_survive_the_file(tmp_path):
    """A token's tag is the class of the next word, and each such word is too rare to learn that from."""
    draw, output = random.Random(0), tmp_path / "better.yaml"
    words = [
        "null",
        "~",
        "<<",
        "#",
        "a: b",
        "'",
        "1e3",
        "\u200b",
        "",
        *(f"w{number}" for number in range(300)),
    ]
    tags = {word: draw.choice(["no", "0"]) for word in words}
    X = [["the", word] for word in draw.sample(words, 150)]
    y = [[f"before {tags[word]}", tags[word]] for _, word in X]
    X += (lists := [draw.sample(words, 6) for _ in range(400)])
    y += [[tags[word] for word in sentence] for sentence in lists]
    found = induce(SequenceTagger(WORDS), X, y, output=output)
    assert "in(usual_tag)@1" in added(found)[0]
    usual = load_template(output).lexicons["usual_tag"]
    assert usual == found["lexicons"]["usual_tag"]
    assert all(usual[word] == tags[word] for word in ("null", "~", "<<", "#", "'", "1e3"))


def test_a_template_that_scores_lower_is_not_kept(tmp_path, monkeypatch):
    initialise = search.CrossFit.__init__

    def with_trials_swapped(fit, extractor, settings, parts, observe, start=None):
        initialise(fit, extractor, settings, parts, observe, start)
        if start is not None:
            fit.split.run_trial, start.split.run_trial = start.split.run_trial, fit.split.run_trial

    monkeypatch.setattr(search.CrossFit, "__init__", with_trials_swapped)
    found = induce(TextClassifier(BARE), table(), use_columns=[])
    assert found["score"]["after"] < found["score"]["before"]
    assert found["added"] == []


def test_a_second_annotation_is_not_read_unless_it_is_named():
    X = [{"text": f"word{n % 7}", "relatedness_score": str(n % 4)} for n in range(60)]
    found = induce(
        TextClassifier(WORDS, text_column="text"), X, [n % 2 for n in range(60)], max_seconds=0.001
    )
    assert found["unused_columns"] == {"relatedness_score": "named as labels are"}
