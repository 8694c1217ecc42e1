import re
import warnings
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval import metrics
from seqeval.scheme import BILOU, IOB1, IOB2, IOBES, IOE1, IOE2, Entities

from textmaxent.analysis.metrics.predictions import Predictions
from textmaxent.analysis.metrics.scores import compute_metrics
from textmaxent.base.arrays import running_total
from textmaxent.sequence.spans import Span, find_spans, scheme_of, written_scheme


def span_scores(tags, gold, predicted, strict):
    numbers = [
        np.array([tags.index(tag) for sentence in side for tag in sentence]) for side in (gold, predicted)
    ]
    n = len(numbers[0])
    bounds = running_total(list(map(len, gold)))
    predictions = Predictions(
        True,
        tuple(tags),
        bounds,
        *numbers,
        np.ones((n, len(tags))),
        np.zeros(n),
        np.zeros(n, bool),
        np.ones(n),
    )
    return compute_metrics(predictions, strict=strict)


# The same spans in each scheme.
WRITTEN = {
    "IOB1": "I-a I-a B-a O I-b I-a I-a I-a",
    "IOB2": "B-a I-a B-a O B-b B-a I-a I-a",
    "IOE1": "I-a E-a I-a O I-b I-a I-a I-a",
    "IOE2": "I-a E-a E-a O E-b I-a I-a E-a",
    "BILOU": "B-a L-a U-a O U-b B-a I-a L-a",
    "BIOES": "B-a E-a S-a O S-b B-a I-a E-a",
}
SEQEVAL = {"IOB1": IOB1, "IOB2": IOB2, "IOE1": IOE1, "IOE2": IOE2, "BILOU": BILOU, "BIOES": IOBES}


@pytest.mark.parametrize(
    ("roles", "scheme"),
    [
        ("BI", None),
        ("IE", None),
        ("BIES", None),
        ("BI", "IOB2"),
        ("IE", "IOE2"),
        ("BIES", "BIOES"),
        ("BILU", "BILOU"),
    ],
)
@settings(max_examples=60)
@given(st.data())
def test_span_scores_equal_seqevals(roles, scheme, data):
    tags = ["O", *(f"{role}-{kind}" for role in roles for kind in ("NP", "creative-work"))]
    pair = st.tuples(st.sampled_from(tags), st.sampled_from(tags)) | st.sampled_from(tags).map(
        lambda tag: (tag, tag)
    )
    sentences = data.draw(st.lists(st.lists(pair, min_size=1, max_size=8), min_size=1, max_size=4))
    gold, predicted = ([[both[side] for both in sentence] for sentence in sentences] for side in (0, 1))
    if scheme:  # Enough that is well formed to tell the scheme by.
        known = [WRITTEN[scheme].replace("-a", "-NP").replace("-b", "-creative-work").split()] * 40
        gold, predicted = gold + known, predicted + known
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        mode = {"mode": "strict", "scheme": SEQEVAL[scheme]} if scheme else {}
        expected = metrics.classification_report(gold, predicted, output_dict=True, zero_division=0, **mode)
    scores = span_scores(tags, gold, predicted, scheme is not None)
    assert scores["span_f1"] == pytest.approx(expected["micro avg"]["f1-score"])
    assert {kind: list(row.values()) for kind, row in scores["per_type"].items()} == {
        kind: pytest.approx(list(row.values())) for kind, row in expected.items() if not kind.endswith(" avg")
    }


def test_a_span_with_no_opening_counts_unless_strict():
    assert find_spans(["O", "I-NP", "I-NP", "I-VP"]) == [Span("NP", 1, 3), Span("VP", 3, 4)]
    assert find_spans(["O", "I-NP", "B-NP"], "IOB2") == [Span("NP", 2, 3)]


@pytest.mark.parametrize("scheme", WRITTEN)
def test_strict_scores_go_by_the_scheme_of_the_data(scheme):
    gold = WRITTEN[scheme].split()
    assert find_spans(gold, scheme) == [("a", 0, 2), ("a", 2, 3), ("b", 4, 5), ("a", 5, 8)]
    scores = span_scores(sorted(set(gold)), [gold], [gold[:4] + ["O"] * 4], strict=True)
    assert (scores["span_scheme"], scores["span_precision"], scores["span_recall"]) == (scheme, 1, 0.5)
    with_a_slip = [gold] * 3 + [["O", "I-a" if scheme == "IOB2" else "B-a"]]
    assert written_scheme(with_a_slip) == scheme


def test_io_data_takes_a_mark_only_where_two_spans_touch():
    assert written_scheme([["I-a", "I-a", "I-b", "O", "I-a"]]) == "IO"
    tags = ["I-a", "B-a", "O", "E-b", "I-b", "O", "B-a", "O", "E-a"]
    assert find_spans(tags, "IO") == [("a", 0, 1), ("a", 1, 2), ("b", 3, 4), ("b", 4, 5)]


@pytest.mark.parametrize(
    ("scheme", "roles", "lost_by_seqeval"),
    [
        # It loses a good span of one token before another kind's stray B, or after no I of its own kind.
        ("IOB1", "BI", r"B-(.) B-(?!\1)"),
        ("IOE1", "IE", r"(^|O )E|-(.) E-(?!\2)"),
    ],
)
def test_every_short_sentence_has_seqevals_spans(scheme, roles, lost_by_seqeval):
    for tags in product(["O", *(f"{role}-{kind}" for role in roles for kind in "ab")], repeat=5):
        if not re.search(lost_by_seqeval, " ".join(tags)):
            (expected,) = Entities([tags], SEQEVAL[scheme]).entities
            assert find_spans(tags, scheme) == [(one.tag, one.start, one.end) for one in expected], tags


@pytest.mark.parametrize(
    ("tags", "scheme"),
    [
        ("INTJ SYM", None),
        ("B-NP NOUN", None),
        ("O", None),
        ("S E", None),
        ("B I O", "bio"),
        ("I-PER O", "bio"),
        ("U-a O", "bilou"),
    ],
)
def test_only_chunk_tags_have_a_scheme(tags, scheme):
    assert scheme_of(tags.split()) == scheme


@pytest.mark.parametrize(("theirs", "ours"), list(product(WRITTEN, repeat=2)))
def test_strict_scores_read_a_model_by_its_own_scheme(theirs, ours):
    gold, predicted = WRITTEN[theirs].split(), WRITTEN[ours].split()
    scores = span_scores(sorted({*gold, *predicted}), [gold], [predicted], strict=True)
    assert (scores["span_scheme"], scores["span_f1"]) == (theirs, 1)
