"""The attributes that compare two texts, the `pair` template, and how a pair's columns are found."""

import random
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from tests.support import extractor_for, refusal, run, run_json
from textmaxent import SequenceTagger, TemplateVectorizer, TextClassifier, load
from textmaxent.base.errors import TextmaxentError, TextmaxentWarning
from textmaxent.base.examples import Examples
from textmaxent.features.names import list_predicates

WORDS = [f"w{number}" for number in range(40)]


def compared(feature, pairs, **template):
    """For each pair, the values of one feature in its first text and in its second."""
    extractor = extractor_for({"it": feature}, texts=("a", "b"), **template)
    table = extractor.table_maker.table(Examples(dict(zip("ab", zip(*pairs, strict=True), strict=True))))
    rules = extractor.plan.rules
    return [
        tuple([one.value for one in event if one.rule and rules[one.rule].source == side] for side in (0, 1))
        for event in list_predicates(extractor, table)
    ]


def entailments(count, seed=0, labels=("follows", "contradicts", "neutral")):
    """No word but "not" says anything of the label."""
    rng, rows = random.Random(seed), []
    for label in labels * count:
        *words, new, newer = rng.sample(WORDS, 8)
        second = {"follows": words[:4], "contradicts": ["not", *words], "neutral": [*words[:2], new, newer]}
        rows.append((" ".join(words), " ".join(second[label])))
    return rows, list(labels * count)


def table(path, *names):
    rows, labels = entailments(10)
    cells = {"id": range(len(rows)), names[-1]: labels}
    cells |= {name: ["it is so " + row[at % 2] for row in rows] for at, name in enumerate(names[:-1])}
    pd.DataFrame(cells).to_csv(path / "pairs.csv", index=False)
    return path / "pairs.csv"


@pytest.mark.parametrize(
    ("feature", "first", "second"),
    [
        ("lower & not shared(lower)", ["man", "sings"], ["woman", "is", "singing"]),
        ("lower & shared(text)", ["loudly"], ["loudly"]),
        ({"of": "lower", "when": "shared(prefix(4, lower)) & not shared(lower)"}, ["sings"], ["singing"]),
        ("lower & shared(chars(4))", ["man", "sings", "loudly"], ["woman", "singing", "loudly"]),
        ("lower & shared(lower)@1", ["sings"], ["singing"]),
        ("lower & shared(suffix(2)@-1 & length@-1)", ["a"], ["a"]),
        ("crossed(prefix(1, lower))", ["m → w", "m → i"], ["w → m", "i → m"]),
        ("crossed(lower, 2)", [], []),
        ("overlap(lower, 4)", ["50-75%"], ["25-50%"]),
        ("overlap(last & lower)", ["all"], ["all"]),
        ("overlap(first & text)", ["none"], ["none"]),
        ("overlap(is_digit & lower)", [], []),
        ("differing(lower) & other(differing(lower))", ["2 3"], ["3 2"]),
        ("differing(prefix(1..2, lower))", ["1", "1"], ["2", "2"]),
        ("other(lower, 4)", [], ["a", "man", "sings", "loudly"]),
        ("other(lower & not shared(lower))", ["woman", "is", "singing"], ["man", "sings"]),
    ],
)
def test_values(feature, first, second):
    assert compared(feature, [("A man sings loudly", "a woman is singing loudly")]) == [(first, second)]


def test_a_batch_agrees_with_sets_taken_a_pair_at_a_time():
    rng = random.Random(0)
    pairs = [tuple(rng.choices(WORDS[:9], k=rng.randrange(8)) for _ in "ab") for _ in range(300)]

    def overlap(own, other):
        share = len(own & other) / len(own)
        return {0: "none", 1: "all"}.get(share, "0-50%" if share < 0.5 else "50-100%")

    references = {
        "lower & shared(lower)": lambda own, other: own & other,
        "crossed(lower)": lambda own, other: {
            f"{one} → {two}"
            for one in own - other
            for two in other - own
            if max(len(own - other), len(other - own)) <= 3
        },
        "overlap(lower, 2)": lambda own, other: {overlap(own, other)} if own else set(),
        "differing(lower)": lambda own, other: {[*"0123", "4-5", "4-5", "6-8", "6-8"][len(own - other)]},
        "other(lower, 3)": lambda own, other: other if len(other) <= 3 else set(),
    }
    for feature, reference in references.items():
        expected = [(reference({*a}, {*b}), reference({*b}, {*a})) for a, b in pairs]
        assert [tuple(map(set, sides)) for sides in compared(feature, pairs)] == expected


def test_long_texts_yield_predicates_in_proportion_to_their_length():
    rows = [tuple([f"{side}{number}" for number in range(2000)] for side in "ab")]
    assert TemplateVectorizer("pair").fit_transform(rows).nnz < 4 * 4000


def test_a_name_may_still_hold_a_lone_bracket():
    plan = extractor_for({"it": "field(a (b) & lower"}).plan
    assert plan.subjects("field") == ("a (b",)


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ("shared", r"as in shared\(lower\)"),
        ("shared(lowr)", "unknown attribute 'lowr'"),
        ("shared(lower, 2)", "takes one expression"),
        ("crossed(lower, 0)", "1 or more"),
        ("crossed(lower, 201)", "the limit is 200"),
        ("overlap(lower)@1", "takes no offset"),
        ("overlap(field(kind))", "no part of a text"),
        ("shared(differing(lower))", "something of a token"),
        ("other(" * 7 + "lower" + ")" * 7, "at most 6 deep"),
        ("overlap(lower@1..100, 1..100)", "ranges multiply"),
        ("similarity(5)", "needs an encoder"),
        ("overlap(lemma)", "'it' reads lemma"),
    ],
)
def test_faults_in_a_comparison(feature, message):
    with pytest.raises(TextmaxentError, match=message):
        compared(feature, [("a", "b")])


def test_a_comparison_needs_exactly_two_texts(tmp_path):
    with pytest.raises(TextmaxentError, match="compares two texts, but a tagger reads one"):
        SequenceTagger({"features": {"it": "shared(lower)"}}).fit([["a", "b"]], [["x", "y"]])
    with pytest.raises(TextmaxentError, match="compares two texts, but there is 1"):
        TextClassifier("pair").fit(["a b", "c d"], [0, 1])
    with pytest.raises(TextmaxentError, match="compares two texts, but there are 3"):
        TextClassifier("pair").fit([("a b", "c d", "e f")] * 2, [0, 1])
    assert "has 1 ('text')" in refusal("data", table(tmp_path, "text", "label"), "-t", "pair")
    three = table(tmp_path, "text1", "text2", "text3", "label")
    assert "--text-column text1,text2 or" in refusal("data", three, "-t", "pair")


def test_pair_learns_what_neither_text_shows_and_is_saved_explained_and_updated(tmp_path):
    rows, labels = entailments(30, seed=1)
    TextClassifier("pair").fit(*entailments(20, labels=("follows", "neutral"))).save(tmp_path / "m.tmx")
    model = load(tmp_path / "m.tmx").update(*entailments(10, seed=2))
    assert model.score(rows, labels) == 1
    explanation = model.explain(rows[1])
    assert sum(part.weight for part in explanation.contributions) == pytest.approx(
        explanation.score, abs=1e-4
    )
    assert ("own_word", "not", ("not",)) in [
        (p.template, p.value, p.words) for p in explanation.contributions
    ]
    assert clone(model).fit(rows, labels).score(rows, labels) == 1


@pytest.mark.parametrize("extra", [{}, {"it": "overlap(lower & rare(12))"}])
def test_streaming_gives_the_same_model(extra):
    model = TextClassifier({"extends": "pair", "features": extra}, calibrate=False, prune=0)
    data = entailments(15)
    whole, streamed = clone(model).fit(*data), clone(model).fit(*data, memory_limit="8GB")
    assert sorted(whole._model.names()) == sorted(streamed._model.names())
    np.testing.assert_allclose(whole.predict_proba(data[0]), streamed.predict_proba(data[0]), atol=0.01)


def test_rows_frames_and_single_words_are_read_alike():
    rows = [["car", "car"], ["car", "bus"], ["bus", ""]]
    vectorizer = TemplateVectorizer("pair")
    matrix = vectorizer.fit_transform(rows)
    assert "swap[text_1: crossed(lower)]=car → bus" in vectorizer.get_feature_names_out()
    frame = pd.DataFrame(rows, columns=["premise", "hypothesis"])
    for same in (np.array(rows), frame, frame[["hypothesis", "premise"]]):
        assert (vectorizer.transform(same) != matrix).nnz == 0
        assert (TemplateVectorizer("pair").fit_transform(same) != matrix).nnz == 0


@pytest.mark.parametrize(
    ("columns", "options", "template", "texts"),
    [
        (("sentence_A", "sentence_B", "entailment_judgment"), (), "pair", ["sentence_A", "sentence_B"]),
        (("hypothesis", "premise", "parse", "gold_label"), (), "pair", ["premise", "hypothesis"]),
        (("question", "sentence", "label"), (), "pair", ["question", "sentence"]),
        (("query", "title", "label"), (), "text", ["query"]),
        (("query", "title", "label"), ("--text-column", "query,title"), "pair", ["query", "title"]),
        (("title", "body", "label"), ("--text-column", "title,body"), "text", ["title", "body"]),
        (("left", "right", "label"), ("-t", "pair"), "pair", ["left", "right"]),
        (("q1", "q2", "is_duplicate"), ("-t", "text", "--text-column", "q1,q2"), "text", ["q1", "q2"]),
    ],
)
def test_the_columns_and_the_template_of_a_pair_are_found(tmp_path, columns, options, template, texts):
    arguments = ("data", table(tmp_path, *columns), *options)
    found = run_json(*arguments)
    assert (found["template"], found["text_columns"], found["label_column"]) == (template, texts, columns[-1])
    assert "Warning" not in run(*arguments).stderr


def test_two_texts_of_other_names_are_pointed_to_pair(tmp_path):
    result = run("data", table(tmp_path, "left", "right", "label"), "--text-column", "left,right")
    assert "give -t pair" in result.stderr
    with pytest.warns(TextmaxentWarning, match="template='pair'"):
        TextClassifier().fit(*entailments(2))
    with warnings.catch_warnings():
        warnings.simplefilter("error", TextmaxentWarning)
        TextClassifier({"extends": "text"}).fit(*entailments(2))


def test_features_takes_the_second_text_as_a_field():
    (rows,) = run_json("features", "pair", "--text", "a man", "--field", "other=a woman")["events"]
    assert [row["values"] for row in rows if row["template"] == "swap"] == [["man → woman"], ["woman → man"]]
