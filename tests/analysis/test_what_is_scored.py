"""Span scores are those of what `tag` gives, and leave out only what the gold tags do not tell."""

import json

import pytest

from tests.data.helpers import save
from tests.support import run_json
from textmaxent import SequenceTagger
from textmaxent.sequence.span_scoring import paired_spans, span_f1
from textmaxent.sequence.spans import UNKNOWN

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.base.errors.TextmaxentWarning")

# Ada is found. The shop's name is found in two parts, neither of which is right.
TEXTS = [f"Ada saw Wow! Shop on day {n}" for n in range(60)]
SPANS = [[(0, 3, "PER"), (8, 17, "ORG")]] * 60
F1 = 2 * 1 / (2 + 3)


def test_a_span_across_a_sentence_end_is_scored_as_it_is_tagged():
    tagger = SequenceTagger().fit(TEXTS, SPANS)
    (found,) = tagger.spans(TEXTS[:1])
    assert [span.text for span in found] == ["Ada", "Wow!", "Shop"]
    scores = tagger.evaluate(TEXTS, SPANS)
    assert (scores["span_f1"], scores["span_recall"]) == (pytest.approx(F1), 0.5)
    assert scores["per_type"]["ORG"]["support"] == len(TEXTS)
    assert tagger.evaluate(TEXTS, SPANS, strict=True)["span_f1"] == pytest.approx(F1)


@pytest.mark.parametrize("texts_a_row", [1, 30])
def test_held_out_folds_and_test_scores_agree(tmp_path, texts_a_row):
    rows = []
    for first in range(0, len(TEXTS), texts_a_row):
        text, spans = "", []
        for part in TEXTS[first : first + texts_a_row]:
            spans += [(len(text) + start, len(text) + end, kind) for start, end, kind in SPANS[0]]
            text += part.replace("saw", f"s{len(rows) + len(spans):02}") + ". "
        rows.append(json.dumps({"text": text, "label": spans}))
    data = save(tmp_path, "a.jsonl", "\n".join(rows))
    summary = run_json("train", data, "--folds", 2, "--test", data, "--report", tmp_path / "a.html")
    scores = summary["held_out"]["score"], summary["cross_validation"]["span_f1"], summary["test"]["span_f1"]
    assert scores == pytest.approx([F1] * 3)


@pytest.mark.parametrize(
    ("gold", "predicted", "counts"),
    [
        ("? O O", "B-X O O", (0, 0, 0)),
        ("? O O", "B-X I-X O", (0, 0, 1)),
        ("? O O", "O B-X O", (0, 0, 1)),
        ("? B-X O", "O B-X O", (1, 1, 1)),
        ("? B-X O", "B-X I-X O", (0, 1, 1)),
        ("B-X ? O", "O O O", (0, 1, 0)),
        ("B-X ? O", "B-Y O O", (0, 1, 1)),
        ("B-X ? I-X", "B-X I-X I-X", (1, 1, 1)),
        ("B-X ? I-X", "O O O", (0, 1, 0)),
        ("B-X ? I-X", "B-X O O", (0, 1, 1)),
        ("? I-X O", "O B-X O", (0, 1, 1)),
        ("? I-X O", "B-X O O", (0, 1, 1)),
    ],
)
@pytest.mark.parametrize("strict", [False, True])
def test_known_tags_judge_the_spans_beside_unknown_ones(gold, predicted, counts, strict):
    whole = ["B-X", "I-X", "O"]
    sentences = [gold.replace("?", UNKNOWN).split(), whole], [predicted.split(), whole]
    (spans, found), _ = paired_spans(*sentences, strict=strict)
    assert (len(spans & found), len(spans), len(found)) == counts


def test_a_known_opening_rules_out_a_span_of_one_token():
    gold = [["B-X", UNKNOWN], ["B-X", "L-X"], ["U-X"]]
    assert span_f1(gold, [["U-X", "O"], *gold[1:]]) == pytest.approx(2 / 3)
