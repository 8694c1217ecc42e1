"""Updates that mark only some kinds of span, or only some labels of a multi-label model."""

import copy
from itertools import product

import numpy as np
import pytest

from textmaxent import SequenceTagger, TextClassifier, TextmaxentError, TextmaxentWarning, load

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")
PEOPLE, PLACES = ["Amara", "Bruno", "Chiara", "Dmitri"], ["Ghent", "Hanoi", "Izmir", "Jaipur"]
TOOLS = ["chisel", "ladder", "mallet"]
TRIPS = [[who, verb, where] for who, verb, where in product(PEOPLE, ["visited", "left", "likes"], PLACES)]
TRIP_TAGS = [["B-PER", "O", "B-LOC"]] * len(TRIPS)
SALES = [[who, "sold", "a", tool, "in", where] for who, tool, where in product(PEOPLE, TOOLS, PLACES)]
ONLY_TOOLS = [["O", "O", "O", "B-TOOL", "O", "O"]] * len(SALES)
ALL_SPANS = [["B-PER", "O", "O", "B-TOOL", "O", "B-LOC"]] * len(SALES)


@pytest.fixture(scope="module")
def tagger():
    fillers = [["they", "sold", "a", "lot", "in", "spring"]] * 4
    return SequenceTagger("ner").fit(TRIPS + fillers, TRIP_TAGS + [["O"] * 6] * 4)


def test_a_new_type_marked_alone_leaves_the_old_types(tagger, tmp_path):
    with pytest.warns(TextmaxentWarning, match="never marks LOC, PER"):
        model = copy.copy(tagger).update(SALES[::2], ONLY_TOOLS[::2])
    assert model.predict(TRIPS + SALES) == TRIP_TAGS + ALL_SPANS

    # By the second batch the type is no longer new, and the saved model must remember how it came.
    model.save(tmp_path / "m.tmx")
    model = load(tmp_path / "m.tmx").update(SALES[1::2], ONLY_TOOLS[1::2])
    assert model.predict(TRIPS + SALES) == TRIP_TAGS + ALL_SPANS


def test_data_with_only_the_old_types_leaves_a_type_that_was_added_alone(tagger):
    model = copy.copy(tagger).update(SALES, ONLY_TOOLS)
    model.update(SALES, [["B-PER", "O", "O", "O", "O", "B-LOC"]] * len(SALES))
    assert model.predict(SALES) == ALL_SPANS


@pytest.mark.parametrize(
    "tags", [["B-PER", "O", "O", "O"], ["O", "O", "O", "O"]], ids=["an old type", "nothing"]
)
def test_an_update_with_no_new_type_corrects_the_old_ones(tagger, tags):
    sentences = [[who, "likes", "Ghent", "waffles"] for who in PEOPLE] * 3
    assert tagger.predict(sentences)[0][2] == "B-LOC"
    assert copy.copy(tagger).update(sentences, [tags] * 12).predict(sentences) == [tags] * 12


def test_an_old_type_marked_beside_a_new_one_is_corrected(tagger):
    sentences = [["Amara", "likes", "Ghent", tool, "in", where] for tool, where in product(TOOLS, PLACES)]
    model = copy.copy(tagger).update(sentences, [["O", "O", "O", "B-TOOL", "O", "B-LOC"]] * 12)
    assert model.predict(sentences) == [["B-PER", "O", "O", "B-TOOL", "O", "B-LOC"]] * 12


def test_a_new_label_marked_alone_leaves_the_old_labels():
    random, cues = np.random.RandomState(0), ["late", "broken", "costly", "rude"]

    def reviews(n, marked):
        has = random.rand(n, len(cues)) < 0.3
        texts = [[*np.array(cues)[row].tolist(), *random.choice(list("abcdefgh"), 3).tolist()] for row in has]
        return texts, [[cue for cue in marked if cue in text] for text in texts]

    model = TextClassifier({"features": {"word": "lower"}}).fit(*reviews(200, cues[:3]))
    for _ in range(2):
        model.update(*reviews(150, ["rude"]))
    texts, labels = reviews(100, cues)
    assert np.mean([set(a) == set(b) for a, b in zip(model.predict(texts), labels, strict=True)]) > 0.95


def test_dev_data_has_to_mark_the_old_types_and_the_new(tagger):
    for dev, unmarked in [((SALES, ONLY_TOOLS), "LOC, PER"), ((TRIPS, TRIP_TAGS), "TOOL")]:
        with pytest.raises(TextmaxentError, match=f"dev data never marks {unmarked},"):
            copy.copy(tagger).update(SALES, ONLY_TOOLS, dev=dev)
    assert copy.copy(tagger).update(SALES, ONLY_TOOLS, dev=(SALES, ALL_SPANS)).predict(SALES) == ALL_SPANS


def test_dev_data_with_only_a_new_label_is_refused_but_may_lack_an_old_one():
    model = TextClassifier("words").fit(["late", "broken", "late, broken"], [["a"], ["b"], ["a", "b"]])
    new = (["rude", "late"], [["c"], []])
    with pytest.raises(TextmaxentError, match="dev data never marks a, b,"):
        model.update(*new, dev=new)
    model.update(*new, dev=(["rude", "late"], [["c"], ["a"]]))
    assert model.inspect()["held_out"]["source"] == "dev"


def test_spans_that_only_the_recall_bias_finds_are_not_learnt():
    sentences = [["we", "saw", word] for word in ["rose", "rain", "Amara"] for _ in range(10)]
    is_name = [True] * 3 + [False] * 17 + [True] * 10
    tags = [["O", "O", "B-PER" if one else "O"] for one in is_name]
    model = SequenceTagger({"features": {"word": "lower"}}, recall_bias=2).fit(sentences, tags)
    assert model.predict([["rose"]]) == [["B-PER"]]
    before = model.predict_proba([["rose"]])[0].max()
    model.update([["rose", tool] for tool in TOOLS] * 5, [["O", "B-TOOL"]] * 15)
    assert model.predict_proba([["rose"]])[0][0, list(model.classes_).index("B-PER")] < before
