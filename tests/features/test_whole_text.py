"""`text_matches`, `anywhere`, `count`, `|` and `bins`, against plain statements of what each means."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import extractor_for, yielded
from textmaxent import SequenceTagger, TextClassifier, TextmaxentError, TextmaxentWarning, load
from textmaxent.base.examples import Examples
from textmaxent.features.bins import Quantiles, roundest
from textmaxent.features.names import list_predicates
from textmaxent.templates.patterns import Pattern

LISTS = {"lexicons": {"atm": ["atm", "cash machine"], "fee": ["fee", "charge"]}}
SENTENCES = st.lists(st.lists(st.sampled_from(["a", "A", "b", "1", "."]), max_size=7), min_size=1, max_size=4)


def around(words, at, first, last):
    return words[max(at + first, 0) : max(at + last + 1, 0)]


def holds(test):
    return {"true"} if test else set()


def bucket(count):
    return {[*"0123", "4-5", "4-5", "6-8", "6-8"][count]}


REFERENCES = {
    "anywhere(lower)": lambda words, at: {word.lower() for word in words},
    "anywhere(text, -3..-1)": lambda words, at: set(around(words, at, -3, -1)),
    "anywhere(is_digit, 1..2)": lambda words, at: holds("1" in around(words, at, 1, 2)),
    "anywhere(is_digit) & not anywhere(is_upper)": lambda words, at: holds("1" in words and "A" not in words),
    "count(text)": lambda words, at: bucket(len(words)),
    "count(is_upper | is_digit)": lambda words, at: bucket(words.count("A") + words.count("1")),
    "is_upper | is_digit & last": lambda words, at: holds(
        words[at] == "A" or (words[at] == "1" and at == len(words) - 1)
    ),
    "(is_upper | is_digit) & last": lambda words, at: holds(words[at] in "A1" and at == len(words) - 1),
    "not (is_upper | is_digit)@-1": lambda words, at: holds(not at or words[at - 1] not in "A1"),
    "not (is_upper & first)": lambda words, at: holds(at or words[at] != "A"),
    "anywhere(is_punct) | not is_alpha": lambda words, at: holds("." in words or words[at] == "1"),
    "anywhere(is_punct) | anywhere(is_digit)": lambda words, at: holds({".", "1"} & {*words}),
}
EXTRACTORS = {
    task: extractor_for({f"e{at}": of for at, of in enumerate(REFERENCES)}, task)
    for task in ("tag", "classify")
}


@settings(max_examples=60)
@given(SENTENCES, st.sampled_from(["tag", "classify"]))
def test_each_expression_fires_as_its_plain_reference_does(sentences, task):
    extractor = EXTRACTORS[task]
    events = list_predicates(extractor, extractor.table_maker.table(Examples({"text": sentences})))
    for number, reference in enumerate(REFERENCES.values(), 1):
        if task == "tag":
            expected = [reference(words, at) for words in sentences for at in range(len(words))]
        elif extractor.plan.rules[number].slides:
            expected = [{v for at in range(len(words)) for v in reference(words, at)} for words in sentences]
        else:
            expected = [reference(words, None) for words in sentences]
        assert [{one.value for one in event if one.rule == number} for event in events] == expected


def test_two_word_lists_may_meet_anywhere_in_a_text():
    text = "The cash machine took a fee"
    assert yielded("anywhere(in(atm)) & anywhere(in(fee))", text, **LISTS) == ["true"]
    assert yielded("in(atm) & in(fee)", text, **LISTS) == []


@pytest.mark.parametrize(
    "text", ["My Top-up failed", "top  up", "top\nup", "TOPUP", ["top", "up"], "top\u00a0up"]
)
def test_a_pattern_sees_across_tokens(text):
    assert yielded("text_matches(p)", text, patterns={"p": "(?i)top[- ]?up"}) == ["true"]
    assert yielded("text_matches(p)", "on top of it", patterns={"p": "(?i)top[- ]?up"}) == []


def test_a_tagger_marks_the_tokens_of_each_match():
    words, dates = ["on", "3", "May", "4", "May", "."], {"patterns": {"date": r"\d+ May"}}
    marks = yielded("text_matches(date, bio)", words, tags=["x"] * 6, **dates)
    assert marks == [[], ["B"], ["I"], ["B"], ["I"], []]
    assert yielded("text_matches(date)@1", words, tags=["x"] * 6, **dates) == [["true"]] * 4 + [[], []]
    assert yielded("count(text_matches(date))", "on 3 May or 4 May.", **dates) == ["2"]
    assert yielded("text_matches(p, bio)", [*"在北京"], tags=["x"] * 3, patterns={"p": "北京"}) == [
        [],
        ["B"],
        ["I"],
    ]


@settings(max_examples=200)
@given(
    st.text("ab 1", max_size=30),
    st.sampled_from(
        [r"a+", r"\ba\w*", r"^a", r"b$", r"\Ab", r"\d \w", r"a.*?b", r"1*", r"(?x) a \s b # note"]
    ),
    st.sampled_from([0, 190, 395]),
)
def test_matches_lie_where_pythons_engine_finds_them(text, pattern, margin):
    line = "-" * margin + text
    expected = [found.span() for found in re.finditer(pattern, line) if found[0]]
    assert list(Pattern(pattern).spans(line)) == expected


@pytest.mark.parametrize(
    ("cell", "values"),
    [
        *(("12", ["<30"]), ("30", ["≥30"]), (" 1e3 ", ["≥30", "≥365"]), ("30,5", ["≥30"]), ("-inf", ["<30"])),
        *(("", ["empty"]), ("N/A", ["empty"]), (None, ["empty"])),
    ],
)
def test_a_number_has_each_threshold_that_it_reaches(cell, values):
    assert yielded("bins(days, 365, 30)", "", columns={"days": cell}) == values


@pytest.mark.parametrize("cell", ["1,234", "12 days", ["1", "2"]])
def test_a_cell_that_is_no_plain_number_is_refused(cell):
    with pytest.raises(TextmaxentError, match=r"bins\(days\) needs a number"):
        yielded("bins(days, 30)", "", columns={"days": cell})


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(29, 30, 30), (28, 33, 30), (-3, 5, 0), (0, 1, 1), (0.12, 0.13, 0.13), (-9, -8, -8)],
)
def test_thresholds_are_round(low, high, expected):
    assert roundest(low, high) == expected


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ("anywhere(lower) & anywhere(suffix(2))", "in 'it', .* would pair every word"),
        ("anywhere(lower) & not is_stop", "would pair every word"),
        ("in(a) or in(b)", "alternative tests with"),
        ("anywhere(lower) & lower", "would pair every word"),
        ("anywhere(anywhere(lower) & lower)", "would pair every word"),
        ("anywhere(lower, -40..0) & anywhere(lower, 1..40)", "more than 1,000 times"),
        ("lower | is_title", "lower is a value"),
        ("is_title |", "cannot read"),
        ("(is_title | first", "not closed"),
        ("()", "cannot read"),
        ("anywhere(field(x))", "no part of a text"),
        ("anywhere(is_title)@1", "takes no offset"),
        ("count(count(text))", "something of a token"),
        ("count", r"as in count\(text\)"),
        ("text_matches(p, boi)", "Did you mean 'bio'"),
        ("bins(days, many)", "takes a column and up to 50 thresholds"),
    ],
)
def test_faults(feature, message):
    with pytest.raises(TextmaxentError, match=message):
        extractor_for({"it": feature}, patterns={"p": "a"})


@pytest.mark.parametrize("name", ["price (usd)", "R&D", "a|b", "1) first"])
def test_a_column_may_have_any_name(name):
    assert extractor_for({"it": f"field({name}) & (first | last)", "n": f"bins({name})"}).schema.fields == (
        name,
    )


def tickets(n, seed):
    random = np.random.default_rng(seed)
    days = random.integers(0, 400, n).astype(float)
    texts = random.choice(["my top up failed", "a fee at the atm", "up on top", "the atm broke"], n)
    labels = np.where(days < 100, "new", np.where(texts == "my top up failed", "top", "other"))
    days[::17], labels[::17] = np.nan, "unknown"
    return pd.DataFrame({"text": texts, "days": days, "label": labels})


TEMPLATE = {
    "features": {
        "top": "text_matches(top)",
        "both": "anywhere(in(atm)) & anywhere(in(fee))",
        "near": "anywhere(lower, -2..-1) & (in(atm) | in(fee))",
        "size": "count(text)",
        "days": "bins(days)",
    },
    "patterns": {"top": "top up"},
    **LISTS,
}


@pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")
def test_they_serve_saving_explaining_streaming_and_updating(tmp_path):
    train, test = tickets(600, 0), tickets(200, 1)
    model = TextClassifier(TEMPLATE).fit(train)
    assert model.score(test) > 0.9
    model.save(tmp_path / "m.tmx")
    loaded = load(tmp_path / "m.tmx")
    assert (loaded.predict_proba(test) == model.predict_proba(test)).all()
    values = {row["value"] for row in loaded.weights() if row["template"] == "days"}
    assert "empty" in values and 10 < sum(value.startswith("≥") for value in values) <= 15

    for row in (test.iloc[3], test.iloc[[3]], next(test.iloc[[3]].itertuples())):
        assert loaded.explain(row).probability == pytest.approx(model.predict_proba(test)[3].max())
    with pytest.raises(TextmaxentError, match="not a table of 200 rows"):
        loaded.explain(test)

    fired = [row["value"] for row in loaded.features(test.iloc[3])]
    assert TextClassifier(TEMPLATE).fit(train, memory_limit="8GB").score(test) > 0.9
    loaded.update(tickets(100, 2).assign(days=1000.0, label="other"))
    assert [row["value"] for row in loaded.features(test.iloc[3])] == fired


def test_words_that_are_gathered_stay_private(tmp_path):
    texts = [f"hello friend {n}" for n in "abcdefgh"] * 8 + ["secret pin 4711"]
    template = {"features": {"all": "anywhere(lower)", "pairs": "anywhere(lower, -2..-1) & lower"}}
    model = TextClassifier(template).fit(texts, [*"xy"] * 32 + ["x"])
    known = {row["value"] for row in model.features(texts[-1]) if row["has_weight"]}
    assert known <= {"secret", "pin"}


def test_a_tagger_learns_from_a_window():
    sentences = [["not", "very", "good"], ["so", "very", "good"]] * 3
    tags = [["O", "O", "neg"], ["O", "O", "pos"]] * 3
    tagger = SequenceTagger({"features": {"w": "lower", "c": "anywhere(lower, -3..-1) & last"}}).fit(
        sentences, tags
    )
    assert list(tagger.predict(sentences[:2])) == tags[:2]
    assert {row["value"] for row in tagger.features("not very good") if row["token"] == "good"} == {
        "good",
        "not",
        "very",
    }


def test_the_wrong_attribute_is_pointed_to_the_right_one():
    template = {"features": {"top": "matches(top)", "days": "field(days)"}, "patterns": {"top": "top ?up"}}
    with pytest.warns(TextmaxentWarning) as warnings:
        TextClassifier(template).fit(tickets(200, 0))
    said = " ".join(str(warning.message) for warning in warnings)
    assert "Write text_matches(top)" in said and "write bins(days)" in said


@pytest.mark.parametrize("n", [400, 50_000])
def test_large_numbers_in_a_narrow_range_get_their_quantiles(n):
    times = 1_700_000_000 + np.random.default_rng(0).uniform(0, 7200, n)
    thresholds = Quantiles.fitted(Quantiles.total([Quantiles(times, np.ones(n))]), 1).numbers
    assert (times[:, None] < thresholds).mean(axis=0) == pytest.approx(np.arange(1, 16) / 16, abs=0.02)
