"""Span tags of every scheme are scored, wherever the file keeps them."""

import pytest

from tests.data.helpers import CONLLU, pairs, save
from tests.support import refusal, run, run_json
from textmaxent import SequenceTagger
from textmaxent.base.errors import TextmaxentError, TextmaxentWarning
from textmaxent.sequence.spans import Span, find_spans, scheme_of

WORDS = ["New", "York", "Times", "met", "Ada"]
BIO = ["B-ORG", "I-ORG", "I-ORG", "O", "B-PER"]


def column_file(folder, *sentences):
    blocks = ("".join(map("{}\t{}\n".format, WORDS, tags)) for tags in sentences)
    return save(folder, "a.conll", "\n".join(blocks))


def treebank(folder, misc):
    lines = [
        f"{n}\t{word}\t_\tX\t_\t_\t0\tdep\t_\t{misc(tag)}\n"
        for n, word, tag in zip(range(1, 6), WORDS, BIO, strict=True)
    ]
    return save(folder, "a.conllu", ("".join(lines) + "\n") * 6)


@pytest.mark.parametrize("template", [(), ("-t", "ner")])
@pytest.mark.parametrize(
    "tags", ["B-ORG M-ORG E-ORG O S-PER", "B_ORG M_ORG E_ORG O W_PER", "ORG ORG ORG O PER"]
)
def test_other_schemes_are_spans_too(tmp_path, tags, template):
    assert find_spans(tags.split()) == [Span("ORG", 0, 3), Span("PER", 4, 5)]
    path, model = column_file(tmp_path, *[tags.split()] * 6), tmp_path / "m.tmx"
    assert run_json("train", path, *template, "-o", model)["template"] == "ner"
    for strict in ((), ("--strict",)):
        scores = run_json("evaluate", model, path, *strict)
        assert (scores["span_f1"], scores["per_type"]["ORG"]["support"]) == (1, 6)


@pytest.mark.parametrize(
    "tags", ["NOUN VERB O", "N V O ^ S M", "PER LOC", "B-PER LOC O", "b-per i-per O", "PER-B PER-I O"]
)
def test_other_tags_are_no_spans(tags):
    assert scheme_of(tags.split()) is None


@pytest.mark.parametrize("unknown", "-_")
@pytest.mark.parametrize("tags", [BIO, [tag[-3:] for tag in BIO]])
def test_an_unknown_tag_among_span_tags(tmp_path, unknown, tags):
    sentences = [*[tags] * 5, [*tags[:4], unknown]]
    path = column_file(tmp_path, *sentences)
    scores = run_json("train", path, "--test", path, "-o", tmp_path / "m.tmx")["test"]
    assert (scores["span_f1"], scores["tokens"], scores["per_type"]["ORG"]["support"]) == (1, 29, 6)
    with pytest.warns(TextmaxentWarning, match="unknown for 1 of 30 tokens"):
        tagger = SequenceTagger().fit([WORDS] * 6, sentences)
    assert (tagger.classes_.tolist(), tagger.inspect()["template"]) == (sorted(set(tags)), "ner")


def test_a_dash_among_other_tags_is_a_tag(tmp_path):
    assert pairs(column_file(tmp_path, ["NN", "-", "NN", "VB", "NN"]))[0][1][1] == "-"


@pytest.mark.parametrize("stray", ["0", "PER", "b-PER"])
def test_a_stray_tag_is_refused_with_its_line(tmp_path, stray):
    sentences = [BIO, [*BIO[:3], stray, "B-PER"], BIO]
    assert f"line 10: the tag {stray!r}" in refusal("data", column_file(tmp_path, *sentences))
    rows = (
        f"{n},{word},{tag}\n"
        for n, tags in enumerate(sentences)
        for word, tag in zip(WORDS, tags, strict=True)
    )
    assert "line 10: the tag" in refusal(
        "data", save(tmp_path, "a.csv", "sentence_id,word,tag\n" + "".join(rows))
    )
    with pytest.raises(TextmaxentError, match="row 2: the tag"):
        SequenceTagger().fit([WORDS] * 3, sentences)


@pytest.mark.parametrize(
    "misc", ["SpaceAfter=No|name={}".format, lambda tag: "_" if tag == "O" else f"Name={tag}"]
)
def test_a_key_of_misc_is_a_column(tmp_path, misc):
    path, model = treebank(tmp_path, misc), tmp_path / "m.tmx"
    assert pairs(path, label_column="name") == [(WORDS, BIO)] * 6
    assert run_json("train", path, "-t", "ner", "-o", model)["label_column"].lower() == "name"
    tagged = run("tag", model, path, "--format", "conllu").stdout
    assert tagged.lower().count("name=") == 30
    assert pairs(save(tmp_path, "b.conllu", tagged), label_column="name") == [(WORDS, BIO)] * 6


def test_tagged_raw_text_reads_back(tmp_path):
    SequenceTagger().fit([{"tokens": WORDS, "my_tags": BIO}] * 6, "my_tags").save(tmp_path / "m.tmx")
    run("tag", tmp_path / "m.tmx", "--text", " ".join(WORDS), "-o", tmp_path / "a.conllu")
    assert run_json("evaluate", tmp_path / "m.tmx", tmp_path / "a.conllu")["span_f1"] == 1


def test_a_key_of_feats_is_a_column(tmp_path):
    path, model = save(tmp_path, "a.conllu", CONLLU * 5), tmp_path / "m.tmx"
    assert [tags for _, tags in pairs(path, label_column="case")[:2]] == [["Nom", "_", "_"], ["_", "_"]]
    run("train", path, "--label-column", "Case", "-o", model)
    bare = save(tmp_path, "b.conllu", CONLLU.replace("Case=Nom", "Person=1"))
    assert run("tag", model, bare, "--format", "conllu").stdout == CONLLU.replace("=Nom", "=Nom|Person=1")
