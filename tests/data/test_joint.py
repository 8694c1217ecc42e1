"""One tagger for several columns of tags, from the data to what is written back."""

import csv
import json
import re

import pandas as pd
import pytest
import spacy
from datasets import ClassLabel, Dataset, Sequence
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from tests.support import extractor_for, refusal, run, run_json, run_jsonl
from textmaxent import SequenceTagger, TextmaxentError, load
from textmaxent.base.examples import Examples
from textmaxent.features.names import list_predicates
from textmaxent.sequence.joint import joint_tag, parts_of

SENTENCES = [
    [
        ("Dogs", "NOUN", "NNS", "Number=Plur"),
        ("bark", "VERB", "VBP", "Mood=Ind|Tense=Pres"),
        (",", "PUNCT", ",", "_"),
    ],
    [("Who", "PRON", "WP", "PronType=Int,Rel"), ("+", "SYM", "+", "_"), ("dog", "NOUN", "NN", "Number=Sing")],
] * 3
NAMES = ("tokens", "upos", "xpos", "feats")
RECORDS = [dict(zip(NAMES, map(list, zip(*tokens, strict=True)), strict=True)) for tokens in SENTENCES]
TOKENS = [record["tokens"] for record in RECORDS]
JOINT = [
    ["NOUN+Number=Plur", "VERB+Mood=Ind|Tense=Pres", "PUNCT+_"],
    ["PRON+PronType=Int,Rel", "SYM+_", "NOUN+Number=Sing"],
] * 3
BOTH = ("--label-column", "upos,feats")


def conllu(sentences=SENTENCES, line="{0}\t{1}\tl\t{2}\t{3}\t{4}\t0\tdep\t_\tA=b\n"):
    blocks = ("".join(line.format(at, *one) for at, one in enumerate(tokens, 1)) for tokens in sentences)
    return "".join(f"# note = x\n1-2\tab\t_\t_\t_\t_\t_\t_\t_\t_\n{block}\n" for block in blocks)


def column_file(*columns):
    return "".join("".join(" ".join(one[at] for at in columns) + "\n" for one in s) + "\n" for s in SENTENCES)


def saved(folder, name, content):
    if name.endswith(".csv"):
        with open(folder / name, "w", newline="") as file:
            csv.writer(file).writerows(content)
    else:
        lines = content if isinstance(content, str) else (json.dumps(one) + "\n" for one in content)
        (folder / name).write_text("".join(lines))
    return folder / name


def tags_read(path, *options):
    return [example["label"] for example in run_json("data", path, *options, "--first", 9)["first"]]


UNTAGGED = conllu(line="{0}\t{1}\tl\t_\t{3}\t_\t0\tdep\t_\tA=b\n")
FILES = {
    "a.conllu": conllu(),
    "a.conll": "word upos xpos feats\n" + column_file(0, 1, 2, 3),
    "a.jsonl": RECORDS,
    "labelled.jsonl": [{**record, "label": "x"} for record in RECORDS],
    "gaps.jsonl": [{**one, "feats": [tag.strip("_") or None for tag in one["feats"]]} for one in RECORDS],
    "spaced.csv": [NAMES, *(map(" ".join, record.values()) for record in RECORDS)],
    "rows.csv": [
        ("sentence_id", "word", *NAMES[1:]),
        *((number, *token) for number, tokens in enumerate(SENTENCES) for token in tokens),
    ],
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("joint")
    run("train", saved(folder, "a.conllu", conllu()), *BOTH, "-o", folder / "joint.tmx")
    return folder / "joint.tmx"


@given(st.lists(st.text("+\\_,|=a \n", min_size=1), min_size=2).map(tuple))
def test_any_parts_can_be_told_apart_again(parts):
    assert parts_of(joint_tag(parts)) == parts


@pytest.mark.parametrize("name", FILES)
def test_every_source_gives_the_same_tags(tmp_path, model, name):
    path = saved(tmp_path, name, FILES[name])
    assert tags_read(path, *BOTH) == JOINT
    assert run_json("evaluate", model, path)["accuracy"] == 1


def test_columns_go_by_position_by_key_or_by_a_name_with_a_comma(tmp_path):
    assert tags_read(saved(tmp_path, "a.conll", column_file(0, 1, 3)), "--label-column", "2,3") == JOINT
    keyed = tags_read(saved(tmp_path, "a.conllu", conllu()), "--label-column", "xpos, Number")
    assert keyed[1] == ["WP+_", "\\++_", "NN+Sing"]
    path = saved(tmp_path, "a.jsonl", [{**one, "a,b": one["upos"]} for one in RECORDS])
    assert tags_read(path, "--label-column", "a,b") == [one["upos"] for one in RECORDS]
    assert tags_read(path, "--label-column", "a,b,feats") == JOINT


def test_a_template_can_name_the_columns(tmp_path):
    template = saved(tmp_path, "t.yaml", "extends: pos\nlabel_column: upos,feats")
    assert tags_read(saved(tmp_path, "a.conllu", conllu()), "-t", template) == JOINT


def test_an_unknown_part_makes_the_tag_unknown(tmp_path):
    path = saved(tmp_path, "a.conllu", conllu().replace("VERB", "_"))
    assert tags_read(path, *BOTH)[0] == ["NOUN+Number=Plur", None, "PUNCT+_"]
    records = [{**RECORDS[0], "feats": [None, "A=b", "_"]}, {**RECORDS[1], "feats": None}]
    assert tags_read(saved(tmp_path, "a.jsonl", records), *BOTH) == [[None, "VERB+A=b", "PUNCT+_"]]


def test_gaps_in_morphology_are_values_however_it_is_spelled(tmp_path):
    path = saved(tmp_path, "a.jsonl", [{**RECORDS[0], "feats": ["Pl", "Pres", None]}])
    assert tags_read(path, *BOTH) == [["NOUN+Pl", "VERB+Pres", "PUNCT+_"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"feats": ["B-NP", "I-NP", "O"]}, "'feats' of .* holds span tags"),
        ({"feats": ["A=b", "_"]}, "3 in 'upos', 2 in 'feats'"),
        ({"upos": ["_"] * 3}, "No token of .* has a tag in each of upos, feats"),
    ],
)
def test_bad_columns_are_refused(change, message):
    with pytest.raises(TextmaxentError, match=message):
        SequenceTagger(label_column="upos,feats").fit([{**one, **change} for one in RECORDS])


def test_columns_that_do_not_fit_are_refused(tmp_path, model, tagger_path):
    path = saved(tmp_path, "a.conllu", conllu())
    template = saved(tmp_path, "t.yaml", "task: tag\nfeatures: {it: column(feats)}")
    assert "would see the answer" in refusal("data", path, *BOTH, "-t", template)
    assert "Use a tagger" in refusal("data", path, *BOTH, "-t", "text")
    assert "gives 1 column(s)" in refusal("evaluate", tagger_path, path, *BOTH)
    assert "a part for each of upos, feats" in refusal("evaluate", model, path, "--label-column", "upos")
    assert "no column 'feats'" in refusal("evaluate", model, saved(tmp_path, "a.csv", [NAMES[:2], "aX"]))
    assert run_json("evaluate", model, path, "--label-column", "feats,upos")["accuracy"] == 1


def test_induction_cannot_read_a_part(tmp_path):
    path = saved(tmp_path, "a.conllu", conllu())
    choices = refusal("induce", path, *BOTH, "--use-columns", "feats").partition("Choose from")[2]
    assert {"upos", "xpos", "feats"} & set(re.findall(r"\w+", choices)) == {"xpos"}


def test_conllu_gets_both_columns_and_keeps_the_rest(tmp_path, model):
    assert run("tag", model, saved(tmp_path, "a.conllu", UNTAGGED), "--format", "conllu").stdout == conllu()
    lines = run("tag", model, "--text", "Dogs bark", "--format", "conllu").stdout.splitlines()
    assert lines[2] == "1\tDogs\t_\tNOUN\t_\tNumber=Plur\t_\t_\t_\tTokenRange=0:4"


def test_other_names_find_their_places_in_conllu(tmp_path):
    rows = [
        {"tokens": one["tokens"], "pos": one["xpos"], "u": one["upos"], "m": one["feats"]} for one in RECORDS
    ]
    SequenceTagger(label_column="pos,u,m").fit(rows).save(tmp_path / "m.tmx")
    path = saved(tmp_path, "a.conllu", conllu(line="{0}\t{1}\tl\t_\t_\t_\t0\tdep\t_\tA=b\n"))
    assert run("tag", tmp_path / "m.tmx", path, "--format", "conllu").stdout == conllu()


def test_other_formats_get_a_column_for_each_part(tmp_path, model):
    table = run("tag", model, "--text", "Dogs bark").stdout.splitlines()
    assert [line.split()[:3] for line in table[:2]] == [
        ["token", "upos", "feats"],
        ["Dogs", "NOUN", "Number=Plur"],
    ]
    fresh = run("tag", model, saved(tmp_path, "a.conllu", UNTAGGED), "--format", "conll").stdout
    assert fresh == column_file(0, 1, 3).replace(" ", "\t")
    assert run_json("evaluate", model, saved(tmp_path, "b.conll", fresh))["accuracy"] == 1
    wider = run("tag", model, saved(tmp_path, "a.conll", FILES["a.conll"]), "--format", "conll").stdout
    assert wider == "word upos xpos feats predicted_upos predicted_feats\n" + column_file(0, 1, 2, 3, 1, 3)
    (row,) = run_jsonl("tag", model, "--text", "Dogs bark,")
    assert (row["tags"], row["upos"], row["feats"]) == (JOINT[0], RECORDS[0]["upos"], RECORDS[0]["feats"])


def test_answers_do_not_pass_for_the_true_tags(tmp_path, model):
    path = saved(tmp_path, "b.jsonl", run_jsonl("tag", model, saved(tmp_path, "a.jsonl", RECORDS)))
    assert "--label-column input_upos,input_feats" in refusal("evaluate", model, path)
    tagged = run("tag", model, saved(tmp_path, "a.conll", column_file(0, 1, 3)), "--format", "conll").stdout
    path = saved(tmp_path, "b.conll", tagged.replace("VERB", "NOUN", 1))
    advice = re.findall(r"--label-column \S+", refusal("evaluate", model, path))
    assert [run_json("evaluate", model, path, *one.split())["accuracy"] for one in advice] == [17 / 18, 1]


@pytest.mark.parametrize("columns", ["upos", "upos,feats", "FEATS,upos"])
def test_a_fixed_part_leaves_the_others_free(tmp_path, model, columns):
    path = saved(tmp_path, "a.conllu", UNTAGGED.replace("_\tNNS", "SYM\tNNS"))
    row = run_jsonl("tag", model, path, "--fixed-column", columns)[0]
    assert row["tags"] == ["SYM+_", *JOINT[0][1:]]


def test_fixed_columns_may_have_other_names(tmp_path, model):
    given = {
        "tokens": ["Dogs", "bark"],
        "u": ["_", "NOUN"],
        "f": ["_", "Number=Sing"],
        "w": ["_", JOINT[1][2]],
    }
    path = saved(tmp_path, "a.jsonl", [given])
    for columns in ("u,f", "w"):
        assert run_jsonl("tag", model, path, "--fixed-column", columns)[0]["tags"][1] == "NOUN+Number=Sing"
    assert "only upos, feats can be fixed" in refusal("tag", model, path, "--fixed-column", "u,f,w")


def test_a_fixed_part_conditions_the_probabilities(model):
    tagger = load(model)
    (free,), (held,) = (tagger.predict_proba([["bark"]], fixed=[one]) for one in (None, [{"upos": "NOUN"}]))
    expected = free[0] * [tag.startswith("NOUN+") for tag in tagger.classes_]
    assert held[0] == pytest.approx(expected / expected.sum(), abs=1e-6)
    for parts, message in (
        ({"upos": "NUON"}, "no upos 'NUON', fixed at token 1 of 'bark'. Did you mean 'NOUN'"),
        ({"xpos": "NN"}, "Its parts are upos, feats"),
        ({"upos": "SYM", "feats": "Number=Sing"}, "no label that joins"),
    ):
        with pytest.raises(TextmaxentError, match=message):
            tagger.predict([["bark"]], fixed=[{0: parts}])


def test_suggestions_keep_the_parts_that_are_given(tmp_path, model):
    path = saved(tmp_path, "a.conllu", UNTAGGED.replace("_\tNNS", "X\tNNS"))
    picked = run("suggest", model, path, "--format", "conllu").stdout
    assert "1\tDogs\tl\tX\tNNS\tNumber=Plur\t" in picked
    assert "2\tbark\tl\tVERB\tVBP\tMood=Ind|Tense=Pres\t" in picked


def test_streaming(tmp_path):
    path, output = saved(tmp_path, "a.conllu", conllu()), tmp_path / "m.tmx"
    beside = ("--dev", saved(tmp_path, "a.jsonl", RECORDS), "--test", path)
    found = run_json("train", path, *BOTH, *beside, "--memory-limit", "4GB", "-o", output)
    assert found["test"]["accuracy"] == 1


def test_an_update_adds_combinations(tmp_path, model):
    new = saved(tmp_path, "b.conllu", conllu().replace("Sing", "Dual"))
    assert run_json("update", model, new, "-o", tmp_path / "m.tmx")["new_labels"] == ["NOUN+Number=Dual"]


def test_python_takes_tables_datasets_and_lists(model):
    names = sorted({tag for one in RECORDS for tag in one["upos"]})
    dataset = Dataset.from_list(RECORDS).cast_column("upos", Sequence(ClassLabel(names=names)))
    pairs = [list(zip(one["upos"], one["feats"], strict=True)) for one in RECORDS]
    for data in ((dataset,), (pd.DataFrame(RECORDS),), (TOKENS, pairs), (TOKENS, JOINT)):
        tagger = clone(load(model)).fit(*data)
        assert tagger.predict(TOKENS) == JOINT
        assert tagger.score(dataset) == tagger.score(TOKENS, pairs) == 1
    with pytest.raises(TextmaxentError, match="a part for each"):
        tagger.score(TOKENS, [one["upos"] for one in RECORDS])


def test_spacy_gets_an_attribute_from_each_part(tmp_path):
    SequenceTagger(label_column=["feats", "xpos", "upos"]).fit(RECORDS).save(tmp_path / "m.tmx")
    for target, expected in ((None, ("NOUN", "NNS", "Number=Plur")), ("tag", ("", "NNS", ""))):
        nlp = spacy.blank("en")
        nlp.add_pipe("textmaxent", config={"model": str(tmp_path / "m.tmx"), "target": target})
        token = nlp("Dogs bark,")[0]
        assert (token.pos_, token.tag_, str(token.morph)) == expected


def test_in_a_chain_it_gives_whole_tags(model):
    extractor = extractor_for({"it": "column(both)"}, columns={"both": str(model)})
    table = extractor.table_maker.table(Examples({"text": [TOKENS[0]]}))
    (fired,) = list_predicates(extractor, table, ())
    assert {one.value for one in fired if one.rule} == set(JOINT[0])
