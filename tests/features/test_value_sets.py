"""A column that holds other values than in training is refused."""

import copy

import pytest

from tests.support import demo_pos, refusal, run
from textmaxent import SequenceTagger, TextClassifier, TextmaxentError, TextmaxentWarning, load

SENTENCES, UPOS = demo_pos("train")
POS = [[tag.lower()[:2] for tag in tags] for tags in UPOS]
CHUNKS = [["B-NP" if tag in ("NOUN", "PRON") else "O" for tag in tags] for tags in UPOS]

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")


def rows(pos):
    return {"tokens": SENTENCES, "pos": pos}


@pytest.fixture(scope="module", params=[{}, {"memory_limit": "8GB"}], ids=["in memory", "streamed"])
def chunker(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "chunker.tmx"
    SequenceTagger("chunk").fit(rows(POS), CHUNKS, **request.param).save(path)
    return load(path)


@pytest.mark.parametrize("wrong", [UPOS, CHUNKS, [["_"] * len(tags) for tags in POS]])
def test_another_tag_set_is_refused_wherever_it_is_given(chunker, wrong):
    one = {"tokens": SENTENCES[0], "pos": wrong[0]}
    for use in (
        lambda: chunker.predict(rows(wrong)),
        lambda: chunker.predict([one]),
        lambda: chunker.explain(one),
        lambda: chunker.evaluate(rows(wrong), CHUNKS),
        lambda: copy.copy(chunker).update(rows(wrong), CHUNKS),
        lambda: SequenceTagger("chunk").fit(rows(POS), CHUNKS, dev=(rows(wrong), CHUNKS)),
    ):
        with pytest.raises(
            TextmaxentError, match=r"column\(pos\), and training never saw 100%.*trained on 'no'"
        ):
            use()


def test_a_few_new_values_are_not(chunker):
    assert chunker.score(rows([["new", *tags[1:]] for tags in POS]), CHUNKS) > 0.9


def test_the_commands_refuse_it_too(chunker, tmp_path):
    chunker.save(tmp_path / "m.tmx")
    (tmp_path / "a.conll").write_text("The DET O\ncat NOUN B-NP\nsleeps VERB O\n")
    for command in ("tag", "evaluate"):
        assert "'DET'" in refusal(command, tmp_path / "m.tmx", tmp_path / "a.conll")
    (tmp_path / "a.conll").write_text("The de O\ncat no B-NP\nsleeps ve O\n")
    assert "B-NP" in run("tag", tmp_path / "m.tmx", tmp_path / "a.conll").stdout


def test_a_column_of_words_may_be_all_new():
    template = {"task": "tag", "features": {"lemma": "column(lemma)", "shape": "shape"}}
    model = SequenceTagger(template).fit(
        {"tokens": SENTENCES[:9] * 20, "lemma": SENTENCES[:9] * 20}, UPOS[:9] * 20
    )
    words = ["Zebras", "graze", "quietly"]
    assert len(model.predict([{"tokens": words, "lemma": words}])[0]) == 3


def test_a_field_of_new_values_is_only_warned_of():
    def table(*shops):
        return [{"text": "hello", "shop": shop} for shop in shops * 20]

    model = TextClassifier({"features": {"word": "lower", "shop": "field(shop)"}})
    model.fit(table("web", "app"), ["a", "b"] * 20)
    with pytest.warns(TextmaxentWarning, match=r"field\(shop\).*'(WEB|APP)'"):
        assert model.predict_proba(table("WEB", "APP")) == pytest.approx(0.5, abs=0.05)
    model.update(table("WEB", "APP"), ["a", "b"] * 20)
    assert model.predict(table("WEB", "APP")).tolist() == ["a", "b"] * 20


def test_a_field_of_real_numbers_is_refused():
    with pytest.raises(TextmaxentError, match="features are binary"):
        TextClassifier({"features": {"it": "field(x)"}}).fit(
            [{"x": [0.5, 0.25]}, {"x": [0.1, 0.2]}], ["a", "b"]
        )
