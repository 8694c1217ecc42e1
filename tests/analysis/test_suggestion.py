import json
import random
import string

import numpy as np
import pandas as pd
import pytest

from tests.support import FIXTURES, demo, demo_pos, refusal, run, run_json, run_jsonl
from textmaxent import TextClassifier, TextmaxentWarning, load, suggest
from textmaxent.analysis.labelling import suggestion

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")

POOL, LABELS = demo("test")


def indexes(model, pool, n, **options):
    return [row["index"] for row in suggest(model, pool, n, **options)["rows"]]


def gibberish(n):
    choose = random.Random(0).choices
    return [" ".join("".join(choose(string.ascii_lowercase, k=k)) for k in (5, 7, 4, 6)) for _ in range(n)]


def test_the_cosines_are_those_of_idf_vectors(monkeypatch):
    monkeypatch.setattr(suggestion, "_ROWS_PER_BLOCK", 7)
    monkeypatch.setattr(suggestion, "_BATCH_SIZE", 5)
    fires = np.random.RandomState(0).rand(120, 60) < np.geomspace(1, 0.005, 60)
    vectors = fires * np.log(121 / np.maximum(fires.sum(axis=0), 1))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    found = suggestion._cosines([np.flatnonzero(row).astype(np.uint64) for row in fires], 100)
    np.testing.assert_allclose(found, vectors @ vectors[:100].T, atol=1e-5)


def test_lazy_picks_are_the_plain_greedy_ones():
    state = np.random.RandomState(0)
    cosines, (weights, merits, covered) = state.rand(40, 40) ** 4 + np.eye(40), state.rand(3, 40)
    lazy, plain = list(suggestion._greedy_cover(cosines, weights, merits, covered)), []
    for _ in range(40):
        gains = merits * (np.maximum(cosines - covered, 0) @ weights)
        plain.append(int(gains.argmax()))
        covered = np.maximum(covered, cosines[plain[-1]])
    assert lazy == plain


def test_the_picks_are_unsure_and_the_same_each_time(classifier):
    picked, confidence = indexes(classifier, POOL, 15), classifier.predict_proba(POOL).max(axis=1)
    assert confidence[picked].mean() < confidence.mean() - 0.15
    assert indexes(classifier, iter(POOL), 15) == picked
    assert indexes(classifier, POOL, 30, random_share=0)[:15] == indexes(classifier, POOL, 15, random_share=0)


def test_near_copies_take_one_pick(classifier):
    first = POOL[indexes(classifier, POOL, 1)[0]]
    pool = [*POOL, *(f"{first} {n}" for n in range(30))]
    assert sum(pool[at].startswith(first) for at in indexes(classifier, pool, 20)) == 1


def test_copies_empty_texts_and_gibberish_are_never_picked(classifier):
    pool = [*POOL, *(text.upper() + " !" for text in POOL), "", "  ", "???", *gibberish(300)]
    with pytest.warns(TextmaxentWarning, match="can be picked"):
        assert sorted(indexes(classifier, pool, 500)) == list(range(len(POOL)))
    assert indexes(classifier, ["", " "], 3) == indexes(classifier, [], 3) == []


def test_a_subject_that_is_new_to_the_model_is_picked(classifier):
    pool = [*POOL, *(f"Kryptowährung {word} überweisen" for word in ("jetzt", "morgen", "bitte", "schnell"))]
    assert max(indexes(classifier, pool, 10)) >= len(POOL)


def test_a_large_pool_is_sampled_in_rounds(classifier, monkeypatch):
    monkeypatch.setattr(suggestion, "_MAX_SAMPLE", 20)
    monkeypatch.setattr(suggestion, "_MAX_PICKS_PER_SAMPLE", 6)
    picked, confidence = indexes(classifier, POOL, 25), classifier.predict_proba(POOL).max(axis=1)
    assert len(set(picked)) == 25 and confidence[picked].mean() < confidence.mean() - 0.1


def test_labelled_rows_and_texts_like_them_are_passed_over(classifier):
    first = indexes(classifier, POOL, 5)
    rows = [{"text": text, "category": "mail", "label": None} for text in POOL]
    rows[first[0]]["label"] = "returns"
    rows += [{"text": POOL[at] + " thanks", "category": "mail", "label": "returns"} for at in first[1:]]
    found = suggest(classifier, iter(rows), 10)
    assert found["labelled"] == 5
    assert {row["index"] for row in found["rows"]}.isdisjoint([*first, *range(len(POOL), len(rows))])
    assert suggest(classifier, pd.DataFrame(rows).drop(columns="label"), 1)["labelled"] == 0


def test_a_pool_that_is_all_labelled_is_picked_from_without_its_labels(classifier):
    with pytest.warns(TextmaxentWarning, match="Every row"):
        assert indexes(classifier, {"text": POOL, "label": LABELS}, 8) == indexes(classifier, POOL, 8)


def test_the_file_keeps_the_pools_columns_and_can_be_trained_on(classifier_path, tmp_path):
    pools = [tmp_path / "a.csv", tmp_path / "b.csv"]
    frame = pd.DataFrame({"id": range(len(POOL)), "text": POOL})
    frame[:50].to_csv(pools[0], index=False)
    frame[50:].to_csv(pools[1], index=False)
    run("suggest", classifier_path, *pools, "-n", 12, "-o", out := tmp_path / "next.csv")
    picks = pd.read_csv(out)
    assert picks.label.isna().all() and picks.text.tolist() == [POOL[at] for at in picks.id]
    places = [(str(pools[at >= 50]), at - 50 * (at >= 50) + 2) for at in picks.id]
    assert list(zip(picks.found_in, picks.found_at, strict=True)) == places
    picks.assign(label=[LABELS[at] for at in picks.id]).to_csv(out, index=False)
    read = run_json("data", out)
    assert (read["examples"], read["label_column"], read["text_columns"]) == (12, "label", ["text"])
    assert "would be lost" in refusal("suggest", classifier_path, *pools, "-o", pools[1])
    assert "no effect" in refusal("suggest", classifier_path, *pools, "--label-separator", "#")
    assert "for a tagger" in refusal("suggest", classifier_path, *pools, "--format", "conll")


def test_a_multi_label_model_picks_texts_near_a_threshold():
    texts, labels = demo("train")
    model = TextClassifier().fit(texts, [[label] for label in labels])
    rows = suggest(model, POOL, len(POOL))["rows"]
    assert [row["suggested_label"] for row in rows] == list(model.predict([row["text"] for row in rows]))
    uncertainty = np.array([row["uncertainty"] for row in rows])
    assert uncertainty[:15].mean() > uncertainty.mean() + 0.1


def test_a_model_with_an_encoder_and_one_of_fields():
    folder = FIXTURES / "format-2/encoded"
    assert len(set(indexes(load(folder / "classifier.tmx", encoder=folder / "vectors.txt"), POOL, 5))) == 5
    rows = [{"a": a, "b": b} for a in "pqr" for b in "xy"]
    model = TextClassifier({"features": {"a": "field(a)", "b": "field(b)"}}).fit(rows, list("uuvvuv"))
    assert sorted(indexes(model, rows * 2, 12)) == list(range(6))


def test_a_tagger_picks_sentences_of_raw_text(tagger_path, tmp_path):
    raw = "\n".join(["The cat sat. A dog flew over it.", "", *gibberish(3)])
    rows = run_jsonl("suggest", tagger_path, "-", stdin=raw)
    assert sorted(" ".join(row["tokens"]) for row in rows) == ["A dog flew over it .", "The cat sat ."]
    lines = (json.dumps(row | {"tags": row["suggested_tags"]}) for row in rows)
    (path := tmp_path / "tagged.jsonl").write_text("\n".join(lines))
    assert run_json("data", path)["tokens"] == 10
    run("suggest", tagger_path, "-", "-o", path := tmp_path / "next.conllu", stdin=raw)
    assert run_json("data", path)["tokens"] == 10


def test_a_tagger_passes_over_only_sentences_that_are_fully_tagged(tagger):
    sentences, tags = (column[:10] for column in demo_pos("test"))
    tags[2], tags[5] = None, [None, *tags[5][1:]]
    assert sorted(indexes(tagger, {"tokens": sentences, "tags": tags}, 10)) == [2, 5]


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_a_column_file_gets_the_models_tags_only_where_it_has_none(tagger_path, separator):
    pool = "The X\ndog _\nsleeps _\n\nA DET\ncat NOUN\n".replace(" ", separator)
    lines = run(
        "suggest", tagger_path, "-", "--input-format", "conll", "--format", "conll", stdin=pool
    ).stdout
    assert " ".join(lines.split()) == "# picked_by = model The X dog NOUN sleeps VERB"


def test_picks_get_a_label_column_when_only_another_file_of_the_pool_has_one(classifier, tmp_path):
    classifier.save(model := tmp_path / "model.tmx")
    pd.DataFrame({"text": POOL[:9], "label": LABELS[:9]}).to_csv(done := tmp_path / "done.csv", index=False)
    pd.DataFrame({"text": POOL[9:]}).to_csv(rest := tmp_path / "rest.csv", index=False)
    assert [row["label"] for row in run_jsonl("suggest", model, done, rest, "-n", 2)] == [None, None]


def test_with_a_column_for_each_label_a_pick_that_was_left_blank_has_no_label(tmp_path):
    marks = pd.get_dummies(LABELS, dtype=int)
    marks.assign(text=POOL).to_csv(data := tmp_path / "data.csv", index=False)
    run("train", data, "--label-column", ",".join(marks), "-t", "words", "-o", model := tmp_path / "m.tmx")
    (pool := tmp_path / "pool.txt").write_text("\n".join(demo("train")[0][:30]), encoding="utf-8")
    run("suggest", model, pool, "-n", 4, "-o", picks := tmp_path / "picks.csv")
    pd.read_csv(picks).assign(billing=["1", "", "", ""]).to_csv(picks, index=False)
    assert run_json("suggest", model, picks)["labelled"] == 1
    assert run_json("update", model, picks, "-o", tmp_path / "new.tmx")["examples"] == len(POOL) + 1
