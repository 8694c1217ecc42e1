import re

import numpy as np
import pytest

from tests.analysis.small_models import SENTENCES, SMALL_TAGGER, TAGS, TEST_SENTENCES, TEST_TAGS, noun_chunks
from textmaxent import SequenceTagger
from textmaxent.analysis.metrics.scores import calibration_error
from textmaxent.sequence.spans import find_spans

WORDS = ["<b>Ada", "Lovelace", "saw", "Paris", "&", "Rome"]
GIVEN = ["B-<i>", "I-<i>", "O", "B-LOC", "O", "B-LOC"]


def reciting(words, tags):
    return SequenceTagger({"features": {"word": "text"}}).fit([words] * 9, [tags] * 9)


@pytest.mark.parametrize(
    ("gold", "errors"),
    [
        ("B-<i> I-<i> O B-LOC O B-LOC", {}),
        ("B-<i> I-<i> B-LOC B-LOC O O", {"missed": 1, "spurious": 1}),
        ("B-LOC I-LOC O B-LOC O B-LOC", {"wrong_type": 1}),
        ("B-<i> B-LOC O B-LOC O B-LOC", {"wrong_boundary": 2}),
        ("B-<i> I-<i> O B-LOC I-LOC I-LOC", {"wrong_boundary": 1}),
    ],
)
def test_errors_are_sorted_in_the_scores_and_on_the_page(gold, errors, tmp_path):
    scores = reciting(WORDS, GIVEN).evaluate([WORDS], [gold.split()], report=tmp_path / "r.html")
    assert {name: count for name, count in scores["span_errors"].items() if count} == errors
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    parts = dict(re.findall(r'<details id="(\w+)" open>(.*?)</details>', page, re.DOTALL))
    assert {name: part.count('class="span-error"') for name, part in parts.items()} == scores["span_errors"]
    assert "<b>Ada" not in page and "<i>" not in page
    assert ("<bdi>&lt;b&gt;Ada Lovelace</bdi> <small><bdi>&lt;i&gt;</bdi> 0." in page) == bool(errors)


def test_calibration_and_a_minimum_are_scored_on_what_spans_gives():
    chunker = SequenceTagger(SMALL_TAGGER, recall_bias=1).fit(SENTENCES, noun_chunks(TAGS))
    gold = noun_chunks(TEST_TAGS)
    pairs = [
        (span.probability, span[1:4] in find_spans(tags))
        for spans, tags in zip(chunker.spans(TEST_SENTENCES), gold, strict=True)
        for span in spans
    ]
    shares, right = map(np.array, zip(*pairs, strict=True))
    scores = chunker.evaluate(TEST_SENTENCES, gold, min_probability=0.8)
    assert scores["span_ece"] == pytest.approx(calibration_error(shares, right))
    assert scores["kept_span_precision"] == pytest.approx(right[shares >= 0.8].mean())
    assert scores["kept_span_recall"] == right[shares >= 0.8].sum() / scores["per_type"]["NP"]["support"]


def test_no_predicted_spans_have_no_calibration(tmp_path):
    scores = reciting(WORDS, GIVEN).evaluate([["saw"]], [["B-LOC"]], report=tmp_path / "r.html")
    assert scores["span_ece"] is None and scores["span_errors"]["missed"] == 1


def test_morphology_is_scored_for_each_attribute(tagger, tmp_path):
    words = ["she", "reads", "."]
    model = reciting(words, ["Case=Nom|Number=Sing", "Number=Sing", "_"])
    gold = ["Case=Nom|Number=Plur", "Number=Sing|Tense=Pres", "_"]
    scores = model.evaluate([words], [gold], report=tmp_path / "r.html")
    assert {name: list(row.values()) for name, row in scores["per_attribute"].items()} == {
        "Case": [1, 1, 1, 1],
        "Number": [0.5, 0.5, 0.5, 2],
        "Tense": [0, 0, 0, 1],
    }
    assert scores["attribute_f1"] == pytest.approx(4 / 7)
    assert "By attribute" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "per_attribute" not in tagger.evaluate(TEST_SENTENCES, TEST_TAGS)
