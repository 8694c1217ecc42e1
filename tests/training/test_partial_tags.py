"""An unknown tag costs only its own evidence."""

import json
import random

import numpy as np
import pytest

from tests.data.helpers import save
from tests.support import demo_pos, run, run_json
from textmaxent import SequenceTagger, TextmaxentError

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.base.errors.TextmaxentWarning")


def hidden(sentences, share):
    chance = random.Random(0)
    return [[None if chance.random() < share else tag for tag in tags] for tags in sentences]


def test_the_known_tokens_alone_are_the_events():
    sentences, tags = demo_pos("train")
    partial, template = hidden(tags, 0.3), {"task": "tag", "features": {"word": "lower"}}
    known = [
        pair for one in zip(sentences, partial, strict=True) for pair in zip(*one, strict=True) if pair[1]
    ]
    alone = SequenceTagger(template, tol=1e-7).fit([[word] for word, _ in known], [[tag] for _, tag in known])
    whole = SequenceTagger(template, tol=1e-7).fit(sentences, partial)
    assert whole.classes_.tolist() == alone.classes_.tolist()
    assert np.allclose(*(np.concatenate(one.predict_proba(sentences)) for one in (whole, alone)), atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"memory_limit": "8GB"}])
def test_little_accuracy_is_lost(tagger, options):
    sentences, tags = demo_pos("train")
    model = SequenceTagger(tag_dictionary=20, variance="auto").fit(sentences, hidden(tags, 0.3), **options)
    assert model.score(*demo_pos("test")) > tagger.score(*demo_pos("test")) - 0.05
    assert model.update(sentences[:20], hidden(tags[:20], 0.5)).score(*demo_pos("test")) > 0.8


def test_only_known_tags_are_scored(tagger):
    sentences, tags = demo_pos("test")
    partial, predicted = hidden(tags, 0.3), tagger.predict(sentences)
    pairs = [
        pair for one in zip(partial, predicted, strict=True) for pair in zip(*one, strict=True) if pair[0]
    ]
    scores, expected = tagger.evaluate(sentences, partial), np.mean([gold == tag for gold, tag in pairs])
    assert (scores["tokens"], scores["accuracy"], scores["unseen_labels"]) == (len(pairs), expected, {})
    assert tagger.score(sentences, partial) == pytest.approx(expected)


def test_a_span_beside_an_unknown_tag_is_judged_by_its_known_tags(tmp_path):
    words, model = ["Ada", "Lin", "met", "old", "Bo"], tmp_path / "m.tmx"
    tags = ["B-PER", "I-PER", "O", "O", "B-PER"]
    rows = [{"tokens": [*words, str(n)], "tags": [*tags, "O"]} for n in range(60)]
    partial = [row | {"tags": [tags[0], None, *row["tags"][2:]]} for row in rows[:30]]
    data = save(tmp_path, "a.jsonl", "\n".join(map(json.dumps, partial + rows[30:])))
    summary = run_json("train", data, "--folds", 2, "-o", model)
    assert summary["held_out"]["score"] == summary["cross_validation"]["span_f1"] == 1
    scores = run_json(
        "evaluate", model, data, "--strict", "--compare", model, "--report", tmp_path / "a.html"
    )
    assert (scores["span_f1"], scores["per_type"]["PER"]["support"]) == (1, 120)
    assert run_json("train", data, "--dry-run")["template"] == "ner"
    assert "B-PER _ O" in run("data", data).stdout


@pytest.mark.parametrize("share", [0.3, 0.6])
def test_empty_cells_leave_a_column_file_what_it_is(tmp_path, share):
    sentences, tags = demo_pos("train")
    partial = hidden(tags, share)
    blocks = (
        "".join(f"{w}\t{t or ''}\n" for w, t in zip(*one, strict=True))
        for one in zip(sentences, partial, strict=True)
    )
    shown = run_json("data", save(tmp_path, "a.txt", "\n".join(blocks)))
    assert (shown["task"], sum(shown["label_counts"].values())) == (
        "tag",
        sum(bool(tag) for one in partial for tag in one),
    )


def test_a_dash_is_unknown_among_span_tags_with_no_o():
    tags = [["B-NP", "I-NP", "-"], ["-", "I-NP", "I-NP"], ["B-NP", "-", "B-NP"]]
    tagger = SequenceTagger().fit([["a", "b", "c"]] * 9, tags * 3)
    assert tagger.classes_.tolist() == ["B-NP", "I-NP"]
    with pytest.raises(ValueError, match="No span can be scored"):
        tagger.evaluate([["a", "b", "c"]], [["B-NP", "I-NP", "-"]])


def _meetings(outside):
    sentences = [["we", "met", "Ada", f"King{n}", "at", "noon"] for n in range(30)]
    return sentences, [[outside, outside, "B-PER", "I-PER", outside, outside]] * 30


@pytest.mark.parametrize("options", [{}, {"memory_limit": "16GB"}])
def test_data_in_which_only_the_spans_are_tagged_is_refused(options):
    with pytest.raises(TextmaxentError, match="Only the spans are tagged"):
        SequenceTagger().fit(*_meetings(None), **options)
    with pytest.raises(TextmaxentError, match="Only the spans are tagged"):
        SequenceTagger().fit(*_meetings("O"), dev=_meetings(None), **options)


def test_such_data_is_not_scored_but_can_update_a_model():
    tagger = SequenceTagger().fit(*_meetings("O"))
    with pytest.raises(TextmaxentError, match="Only the spans are tagged"):
        tagger.evaluate(*_meetings(None))
    tagger.update([["we", "ate", "soup", "at", "noon"]] * 5, [[None, None, "B-FOOD", None, None]] * 5)
    assert "B-FOOD" in tagger.classes_


def test_partly_tagged_chunks_need_no_o():
    sentences = [["the", "cat", "has", "slept"]] * 4
    whole = ["B-NP", "I-NP", "B-VP", "I-VP"]
    tags = [[None if at == hidden else tag for at, tag in enumerate(whole)] for hidden in range(4)]
    assert SequenceTagger().fit(sentences, tags).evaluate(sentences, tags)["accuracy"] == 1
