"""The exported module is a plain statement of prediction, so it and the full product check each other."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.corpora import CLASSIFYING, GOEMOTIONS, SICK, TAGGING
from tests.model.test_treebanks import treebank
from tests.support import FIXTURES, demo, demo_pos
from textmaxent import SequenceTagger, TextClassifier, load
from textmaxent.export import standalone
from textmaxent.export.automata import automaton
from textmaxent.features.attributes import ATTRIBUTES, SPACY_TESTS
from textmaxent.templates.patterns import Pattern

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")

PIECES = [
    *("my", "card", "Card", "CARD", "top", "up", "not", "but", "New", "York", "refund", "ten", "3rd", "1/2"),
    *(
        "can't",
        "CAN'T",
        "Don’t",
        "dont",
        "JOHN'S.",
        "e.g.",
        ":-)",
        "(:",
        "U.S.",
        "a.m.",
        "10km",
        "$5",
        "1,000",
    ),
    *("EE. UU.", "aujourd'hui", "l'", "peut-être", "z.B.", "www.a.com", "a_b.de", "a@b.co", "http://x.y/z"),
    *(
        "é",
        "e\u0301",
        "İ",
        "ß",
        "ǅ",
        "Ａ",
        "ｶﾞ",
        "한",
        "\u1112\u1161",
        "中",
        "文",
        "。",
        "😀",
        "❤\ufe0f",
        "²",
        "\ud800",
    ),
    *".,!?'\"-–—()[]«»“”#@/…&%€`",
    *("\u200b", "\u200d", "\xad", "\ufeff", "\xa0", "\n", "\n\n", "\t", "\0", "!" * 40, "ab" * 300),
    *[" "] * 40,
]
ODD_TEXT = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
SHARED = {
    "forms": "text & norm@1",
    "shapes": "shape & short_shape@-1",
    "slices": "prefix(2) & suffix(1..2, norm)@1",
    "pieces": "chars(2) & length",
    "word": "lower",
    "edges": "first@-1 & not last",
    "rare": {"of": "short_shape", "when": "rare(3)"},
    "match": "matches(digits)",
    "phrase": "text_matches(top_up)",
    "marks": "text_matches(top_up, bio) & lower@-1",
    "listed": "in(places, bio) & in(kinds, 2, ignore_case)@1",
    "kind": "in(kinds)",
    "scope": {"of": "lower", "when": "after(negations)"},
    "near": "anywhere(lower@-1 & is_title, -2..1)",
    "both": "anywhere(in(kinds)) & anywhere(is_upper)",
    "counted": "count(is_punct | (is_title & not first)) & count(text_matches(top_up))",
    "either": "text_matches(top_up) | is_digit@1",
} | {name: name for name in SPACY_TESTS}
LISTS = {
    "patterns": {"digits": r"^\d+$", "top_up": r"(?i)\btop[- ]?up|\w+'"},
    "lexicons": {
        "places": ["New York", "U.S.", "my card", "中文"],
        "kinds": {"card": ["thing", "money"], "Top up": "verb", "refund": "money"},
        "negations": ["not", "n't"],
    },
}
FIELDS = {"plan": "field(plan) & lower", "age": "bins(age)", "given": "bins(age, 30, 365)"}


def odd_texts(n, seed):
    pick = random.Random(seed)
    return ["".join(pick.choices(PIECES, k=pick.randrange(15))) for _ in range(n)]


def random_labels(n, labels="abc"):
    return random.Random(0).choices(labels, k=n)


def is_checked(model, folder, examples):
    summary = model.export(folder / "exported", check=examples)
    return summary["checked"] == len(examples) and summary["largest_difference"] < 1e-5


def exported(model, folder):
    model.export(folder / "exported")
    return standalone.load(folder / "exported")


def test_every_attribute_is_tried_here_or_refused():
    in_pair_template = {"shared", "crossed", "overlap", "differing", "other"}
    tried = {name for name in ATTRIBUTES if name in str([SHARED, FIELDS, "column", "label"])}
    refused = {name for name, kind in ATTRIBUTES.items() if kind.width or kind.annotation is not None}
    assert set(ATTRIBUTES) - tried - in_pair_template - refused == {"elsewhere"}


def test_a_classifier_with_every_attribute(tmp_path):
    pick, texts = random.Random(0), odd_texts(900, 0)
    plans, ages = ["free", " pro ", "", None, 3.0, True], [None, "", 1, 29.5, "30", "1,5", 400, "n/a"]
    rows = [{"text": text, "plan": pick.choice(plans), "age": pick.choice(ages)} for text in texts]
    model = TextClassifier({"features": SHARED | FIELDS, **LISTS}, keep_rare=True, prune=0)
    assert is_checked(model.fit(rows[:500], random_labels(500)), tmp_path, rows)
    direct = exported(model, tmp_path).predict_proba(rows)
    assert direct == pytest.approx(model.predict_proba(rows), abs=1e-5)


@pytest.mark.parametrize(
    ("history", "options"),
    [
        ("label@-1 & lower", {"tag_dictionary": 2}),
        ("label@-3 & label@-1", {"recall_bias": 1.0}),
        ("label@-2 & label@-1", {"beam": 2}),
    ],
)
def test_a_span_tagger_with_every_attribute(tmp_path, history, options):
    pick = random.Random(0)
    # A tagger of words refuses raw Chinese.
    texts = [text for text in odd_texts(450, 1) if not {"中", "文", "ｶ", "한"} & set(text)]
    sentences = [text.split() or ["."] for text in texts[70:]]
    tags = [pick.choices(["O", "O", "B-A", "B-B"], k=len(own)) for own in sentences]
    tags = [
        [f"I{tag[1:]}" if at and tag == own[at - 1] != "O" else tag for at, tag in enumerate(own)]
        for own in tags
    ]
    template = {"features": SHARED | {"history": history, "last": "label@-1"}, **LISTS}
    model = SequenceTagger(template, keep_rare=True, **options).fit(sentences, tags)
    assert is_checked(model, tmp_path, [*texts[:70], *sentences[:20], []])


def test_a_tagger_whose_search_is_pruned(tmp_path):
    sentences = demo_pos("train")[0]
    tags = [[f"{word[:2]}." for word in own] for own in sentences]
    model = SequenceTagger("ratnaparkhi").fit(sentences, tags)
    assert len(model.classes_) ** 2 > 1024 and is_checked(model, tmp_path, demo_pos("test")[0][:15])


@pytest.fixture(scope="module", params=["en", "es", "de", "xx", "zh"])
def tokenisers(request, tmp_path_factory):
    model = TextClassifier("words", language=request.param).fit(*demo("train"))
    return model._model.table_maker.tokeniser, exported(model, tmp_path_factory.mktemp("tokens")).tokeniser


@settings(max_examples=300)
@given(ODD_TEXT | st.text(max_size=20))
def test_the_tokens_and_their_offsets_are_spacys(tokenisers, text):
    ours, theirs = tokenisers
    tokens = theirs.split(spaced := theirs.respaced(text))
    assert tokens == ours.split(text)
    assert theirs.as_typed(spaced, standalone.locate(theirs.fold(spaced), tokens)) == ours.locate(
        text, tokens
    )


@pytest.mark.parametrize("template", ["text", "words", "topic", "sentiment"])
def test_the_shipped_classifiers_on_odd_and_very_long_texts(tmp_path, template):
    texts, labels = demo("train")
    model = TextClassifier(template, min_precision=0.9).fit(texts, labels)
    assert is_checked(
        model, tmp_path, [*demo("test")[0], *odd_texts(100, 3), " ".join(texts), ["a", "\u200b"]]
    )


def test_pairs_several_labels_and_cutoffs(tmp_path):
    texts, labels = demo("train")
    pairs = [
        {"a": one, "b": f"{two} {one[:20]}"} for one, two in zip(texts, odd_texts(len(texts), 4), strict=True)
    ]
    assert is_checked(TextClassifier("pair", text_column=["a", "b"]).fit(pairs, labels), tmp_path, pairs)
    several = [[label, *["question"] * ("?" in text)] for text, label in zip(texts, labels, strict=True)]
    assert is_checked(TextClassifier().fit(texts, several), tmp_path, demo("test")[0])
    (model := TextClassifier().fit(texts, labels)).choose_threshold(*demo("test"), metric="f1:billing")
    assert is_checked(model, tmp_path, [*demo("test")[0], *odd_texts(100, 5)])


def test_a_treebank_with_its_segmenter_expander_and_lemmatiser(tmp_path):
    (tmp_path / "train.conllu").write_text(treebank(120, 0), encoding="utf-8")
    model = SequenceTagger(label_column=["lemma", "upos", "feats"]).fit(tmp_path / "train.conllu")
    texts = ["El trens  SALTALO Del pan. El pan bailalo del tren+s.\n\nEl gat", *odd_texts(60, 6)]
    assert is_checked(model, tmp_path, texts)
    assert exported(model, tmp_path).tag(texts[0]) == model.tag(texts[0])


def test_a_tagger_of_characters(tmp_path):
    model = SequenceTagger("ner").fit(
        [list("我在北京"), list("北京很大")], [["O", "O", "B-L", "I-L"], ["B-L", "I-L", "O", "O"]]
    )
    assert is_checked(model, tmp_path, ["他在北京。3.5 a.com 北京大", list("在北京")])


def test_a_model_of_an_earlier_format(tmp_path):
    assert is_checked(load(FIXTURES / "format-2" / "classifier.tmx"), tmp_path, demo("test")[0])


@pytest.mark.parametrize(
    "source",
    [
        *(
            r"a+?b|\d{2,3}$",
            r"(?i)^[^\W\d]+k\b",
            r"(a|ab)(b{2})?\B",
            r"\p{Lu}\pL*",
            r"[]a[:digit:]&&[^1]]{2,}",
        ),
        *(
            r"(?x) a \ b # note" "\n" r" | \x{e9}",
            r"(?i:a)b(?-i)K|(?P<n>\s.)",
            r"(?m)^b*$",
            r"\Aa*\z",
            r"(a*)*b",
            "",
        ),
    ],
)
def test_an_automaton_matches_as_the_engine_does(source):
    ours, pick = Pattern(source), random.Random(0)
    theirs = standalone.Pattern(automaton("p", ours))
    for _ in range(400):
        text = "".join(pick.choices("aaabbAkKK12² ]é\u0301\n", k=pick.randrange(7)))
        assert theirs.occurs_in(text) == ours.occurs_in(text), text
        assert list(theirs.spans(line := text.replace("\n", " "))) == list(ours.spans(line)), line


@pytest.mark.parametrize("name", [*CLASSIFYING, *TAGGING, "goemotions", "sick"])
def test_on_a_real_corpus(corpora, tmp_path, name):
    corpus = (CLASSIFYING | TAGGING | {"goemotions": GOEMOTIONS, "sick": SICK})[name]

    def sample(split, n):
        examples = corpus.read(split)
        examples = examples.take(range(0, len(examples), max(len(examples) // n, 1)))
        return [
            dict(zip(examples.inputs, row, strict=True))
            for row in zip(*examples.inputs.values(), strict=True)
        ], examples.labels

    kind = SequenceTagger if name in TAGGING else TextClassifier
    model = kind(corpus.template, language=corpus.language).fit(*sample("train", 400))
    assert is_checked(model, tmp_path, sample("test", 30 if name in TAGGING else 200)[0])
