"""Every way to write labels gives the same ones, from any source."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from datasets import ClassLabel, Dataset, List

from tests.data.helpers import pairs, save, training_reader
from tests.support import demo, refusal, run, run_json, run_jsonl
from textmaxent import SequenceTagger, TextClassifier, load
from textmaxent.base.errors import TextmaxentError, TextmaxentWarning
from textmaxent.data.source import BATCH_ROWS

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ["cat", "dog", "eel"]
TEXTS = ["a cat and an eel", "one cat", "one dog", "a dog and a cat", "one eel"]
SETS = [["cat", "eel"], ["cat"], ["dog"], ["cat", "dog"], ["eel"]]
VECTORS = [[int(name in found) for name in NAMES] for found in SETS]
WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "a.tsv": lambda frame, path: frame.to_csv(path, sep="\t"),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
}


def labels(data, **options):
    return [label for _, label in pairs(data, **options)]


@pytest.fixture(params=WRITERS)
def saved(request, tmp_path):
    def data(**columns):
        n_rows = len(next(iter(columns.values())))
        frame = pd.DataFrame({"text": (TEXTS * n_rows)[:n_rows], **columns})
        WRITERS[request.param](frame, tmp_path / request.param)
        return tmp_path / request.param

    return data


@pytest.mark.parametrize("kind", [int, float, bool])
@pytest.mark.parametrize("holder", [list, np.array])
def test_vectors_name_their_labels_by_position(saved, kind, holder):
    cells = [holder(list(map(kind, vector))) for vector in VECTORS]
    assert labels(saved(labels=cells)) == [["0", "2"], ["0"], ["1"], ["0", "1"], ["2"]]


def test_vectors_in_python():
    columns = {"text": TEXTS, "labels": VECTORS}
    for table in (columns, pd.DataFrame(columns), Dataset.from_dict(columns)):
        assert labels(table) == [[0, 2], [0], [1], [0, 1], [2]]
    for y in (VECTORS, pd.Series(VECTORS), iter(VECTORS), Dataset.from_dict(columns)["labels"]):
        assert TextClassifier().fit(TEXTS, y).classes_.tolist() == [0, 1, 2]
    model = TextClassifier().fit(TEXTS, VECTORS)
    assert (
        model.predict(TEXTS).tolist()
        == TextClassifier().fit(TEXTS, np.array(VECTORS)).predict(TEXTS).tolist()
    )


def test_lists_of_two_ids_are_no_vectors(saved):
    assert labels(saved(labels=[[0, 1], [1], [0], [1, 0]])) == [["0", "1"], ["1"], ["0"], ["1", "0"]]
    assert labels(saved(labels=[[0, 1], [1, 0]])) == ["1", "0"]


def test_a_vector_of_another_length_is_refused(saved):
    with pytest.raises(TextmaxentError, match="holds 2 marks of 0 or 1, but other rows hold 3"):
        labels(saved(labels=[*VECTORS, [1, 0]]))


@pytest.mark.parametrize(("yes", "no"), [(1, 0), (0.5, 0.49), (True, False), ("x", None), ("Yes", "no")])
def test_a_column_for_each_label(saved, yes, no):
    data = saved(**{name: [yes if name in found else no for found in SETS] for name in NAMES})
    assert labels(data, label_column="cat, Dog,eel") == SETS
    with pytest.raises(TextmaxentError, match="Give --label-column cat,dog,eel or"):
        labels(data)
    with pytest.raises(TextmaxentError, match=r"'dog' .* holds the labels"):
        labels(data, label_column="cat,dog,eel", fields=("dog",))


@pytest.mark.parametrize("gap", [None, -1])
def test_a_gap_among_zeros_leaves_its_row_unlabelled(saved, gap):
    with pytest.warns(TextmaxentWarning, match="Left out 1 of 3"):
        assert labels(saved(cat=[1, 1, 0], dog=[0, gap, 1]), label_column="cat,dog") == ["cat", "dog"]


@pytest.mark.parametrize("cell", [2, "often"])
def test_a_mark_that_is_no_score_is_refused(tmp_path, cell):
    with pytest.raises(
        TextmaxentError, match=f"line 3: .*{cell}.*score from 0 to 1.*a model for each column"
    ):
        labels(save(tmp_path, "a.csv", f"text,cat,dog\na,1,0\nb,0,{cell}\n"), label_column="cat,dog")


def test_dictionaries_of_scores(saved):
    scores = [{name: 0.9 * (name in found) for name in NAMES} for found in SETS]
    assert labels(saved(cats=scores)) == SETS
    assert labels(saved(cats=scores[1:3])) == ["cat", "dog"]


def test_choices(tmp_path):
    cells = [found[0] if len(found) == 1 else {"choices": found} for found in SETS]
    frame = pd.DataFrame({"text": TEXTS, "topic": cells})
    quoted = frame.assign(topic=[cell if isinstance(cell, str) else json.dumps(cell) for cell in cells])
    assert labels(frame) == labels(save(tmp_path, "a.csv", quoted.to_csv())) == SETS


@pytest.mark.parametrize("separator", ["#", "|", ";", ", ", " "])
def test_joined_labels_need_their_separator(saved, separator):
    data = saved(label=list(map(separator.join, SETS)))
    with pytest.raises(TextmaxentError, match=rf"Give --label-separator '?\{separator[0]}'? to split"):
        labels(data)
    assert labels(data, label_separator=separator[0]) == SETS
    assert labels(data, label_separator="none") == list(map(separator.join, SETS))


@pytest.mark.parametrize(
    "names",
    [["food#price", "food#quality", "wine#price"], ["C#", "C", "F#"], ["very good", "good", "not good"]],
)
def test_labels_that_only_look_joined(saved, names):
    assert labels(saved(label=names)) == names


@pytest.mark.parametrize(
    ("columns", "flags"),
    [
        ({"label": list(map("#".join, SETS))}, ("--label-separator", "#")),
        (dict(zip(NAMES, zip(*VECTORS, strict=True), strict=True)), ("--label-column", "cat,dog,eel")),
    ],
)
def test_a_model_remembers_how_its_labels_were_written(tmp_path, columns, flags):
    data, model = tmp_path / "a.csv", tmp_path / "m.tmx"
    pd.concat([pd.DataFrame({"text": TEXTS, **columns})] * 5).to_csv(data, index=False)
    assert run_json("train", data, *flags, "--test", data, "-o", model)["test"]["micro_f1"] == 1
    assert list(run_json("evaluate", model, data)["per_label"]) == NAMES
    assert sorted(run_jsonl("predict", model, "--text", TEXTS[0])[0]["labels"]) == SETS[0]
    assert load(model).score(pd.read_csv(data)) == 1
    assert "has no effect" in refusal("predict", model, data, *flags)


def test_a_separator_in_python():
    joined = list(map("#".join, SETS))
    with pytest.raises(TextmaxentError, match="label-separator"):
        TextClassifier().fit(TEXTS, joined)
    model = TextClassifier(label_separator="#").fit(TEXTS * 5, joined * 5)
    assert (model.classes_.tolist(), model.score(TEXTS, joined)) == (NAMES, 1)


def test_rejected_rows_are_left_out_and_counted(saved):
    reader = training_reader(saved(label=NAMES + NAMES[:1], answer=["accept", "reject", "accept", "ignore"]))
    with pytest.warns(TextmaxentWarning) as caught:
        assert (reader.read_all().labels, reader.unlabelled) == (["cat", "eel"], 2)
    assert "Left out 2 of 4" in str(caught[-1].message)
    assert labels(saved(label=NAMES, answer=["reject", "yes", "no"])) == NAMES


def test_data_may_show_late_that_it_is_multi_label():
    rows = [{"text": "a", "cats": {"cat": 1, "dog": late}} for late in [0] * BATCH_ROWS + [1]]
    assert labels(rows)[::BATCH_ROWS] == [["cat"], ["cat", "dog"]]
    with pytest.raises(TextmaxentError, match=f"row {BATCH_ROWS + 1}.*move such a row"):
        labels(rows, streaming=True)


def test_ids_take_their_names_from_a_column(saved):
    reader = training_reader(saved(label=[2, 0, 1, 2], label_text=["eel", "cat", "dog", "eel"]))
    assert (reader.read_all().labels, reader.coding.class_names) == (
        ["eel", "cat", "dog", "eel"],
        tuple(NAMES),
    )
    assert labels(saved(label=[-1, 0, 1], label_text=["bad", "fair", "good"])) == ["bad", "fair", "good"]
    assert labels(saved(label=[0, 0, 1], label_text=["so he said", "so I hear", "no"])) == ["0", "0", "1"]


@pytest.mark.parametrize("names", [NAMES, {"dog": 1, "cat": 0, "eel": 2}, dict(enumerate(NAMES))])
def test_ids_take_their_names_from_a_file(tmp_path, saved, names):
    save(tmp_path, "label.json", json.dumps(names))
    assert labels(saved(label=[2, 0], stars=[1, 2])) == labels(tmp_path) == ["eel", "cat"]
    assert labels(saved(label=[2, 0], stars=[1, 2]), label_column="stars") == ["1", "2"]
    with pytest.raises(TextmaxentError, match=r"holds the id 3, which .*label\.json does not name"):
        labels(saved(label=[0, 3]))


@pytest.mark.parametrize("content", ["{", '{"cat": 0, "dog": 0}', '{"names": ["cat"]}', "7"])
def test_a_bad_file_of_names_is_refused(tmp_path, content):
    save(tmp_path, "label.json", content)
    with pytest.raises(TextmaxentError, match=r"label\.json should give each label an id"):
        labels(save(tmp_path, "a.csv", "text,label\na,0\nb,1\n"))


def test_a_taggers_ids_take_their_names_from_a_file(tmp_path):
    save(tmp_path, "dataset/label.json", '{"O": 0, "B-LOC": 1}')
    save(tmp_path, "dataset/train.json", '{"tokens": ["in", "Rome"], "tags": [0, 1]}\n' * 9)
    with pytest.warns(TextmaxentWarning, match="never fired"):
        tagger = SequenceTagger().fit(tmp_path)
    assert (tagger.predict([["in", "Rome"]]), tagger.inspect()["template"]) == ([["O", "B-LOC"]], "ner")


def test_a_model_reads_ids_and_names_alike(tmp_path):
    texts, names = demo("train")
    frame = pd.DataFrame({"text": texts, "label": pd.factorize(np.array(names))[0], "label_text": names})[::4]
    named, bare, model = (tmp_path / name for name in ("a.csv", "b.csv", "m.tmx"))
    frame.to_csv(named, index=False)
    frame[["text", "label"]].to_csv(bare, index=False)
    for train, test in ((named, bare), (bare, named)):
        run("train", train, "-o", model)
        assert run_json("evaluate", model, test)["accuracy"] > 0.95


@pytest.mark.parametrize("ids", [[0, 1, 2, -1], [*[-1] * BATCH_ROWS, 0, 2, 1]])
def test_minus_one_among_ids_is_unlabelled(saved, ids):
    with pytest.warns(TextmaxentWarning, match=f"Left out {ids.count(-1):,} of"):
        assert labels(saved(label=ids)) == [str(number) for number in ids if number >= 0]


@pytest.mark.parametrize("ids", [[-1, 1], [-1, 0], [-2, -1, 0, 1, 2], [-1, 1, 2, 3]])
def test_minus_one_on_a_scale_is_a_label(saved, ids):
    assert labels(saved(label=ids)) == list(map(str, ids))


@pytest.mark.parametrize("ids", [[-1, 0, 1], [-1, *[0, 1] * 50]])
def test_minus_one_beside_zero_and_one_is_ambiguous_however_common(saved, ids):
    data = saved(label=ids)
    assert "--no-label none if it is a label, or --no-label -1 if it is not" in refusal("data", data)
    assert set(run_json("data", data, "--no-label", "none")["label_counts"]) == {"-1", "0", "1"}
    assert run_json("data", data, "--no-label", "-1")["unlabelled"] == 1


def test_any_value_can_mark_no_label():
    with pytest.warns(TextmaxentWarning, match="Left out 1 of 3 examples for having no label, or \\?"):
        model = TextClassifier(no_label="?").fit(TEXTS[:3], ["cat", "?", "dog"])
    assert model.classes_.tolist() == ["cat", "dog"]


def test_later_data_follows_the_model_on_minus_one():
    def table(ids):
        return {"text": [f"text {'abcd'[number]}" for number in ids], "label": ids}

    scale = TextClassifier(no_label="none").fit(table([-1, 0, 1])).set_params(no_label=None)
    with pytest.warns(TextmaxentWarning, match="Left out 1 of"):
        ids = TextClassifier().fit(table([0, 1, 2, -1]))
        assert ids.evaluate(table([0, 1, -1]))["examples"] == 2
    assert (ids.classes_.tolist(), scale.classes_.tolist()) == ([0, 1, 2], [-1, 0, 1])
    assert scale.evaluate(table([-1, 0, 1] + [0, 1] * 9))["examples"] == 21
    with pytest.raises(TextmaxentError, match="None of the 2 examples"):
        ids.score(table([-1, -1]))


def test_a_fasttext_label_joined_to_its_text(tmp_path):
    with pytest.raises(TextmaxentError, match="line 1: the label is joined to the first word"):
        labels(save(tmp_path, "a.txt", "__label__cat,it purrs\n__label__dog,it barks\n"))
    spaced = save(tmp_path, "b.txt", "__label__cat, it purrs\n__label__cat,__label__dog it runs\n")
    assert pairs(spaced) == [("it purrs", ["cat"]), ("it runs", ["cat", "dog"])]


@pytest.mark.parametrize("yes_no", [("x", None), (1, -1)])
def test_a_row_with_no_mark_has_none_of_the_labels(saved, yes_no):
    yes, no = yes_no
    columns = {"cat": [yes, no, no], "dog": [no, no, yes]}
    assert labels(saved(**columns), label_column="cat,dog") == [["cat"], [], ["dog"]]


def test_a_frame_of_scores_as_y():
    y = pd.DataFrame(np.array(VECTORS) * 0.8, columns=NAMES)
    y.iloc[1] = -1
    with pytest.warns(TextmaxentWarning, match="Left out 1 of 5"):
        assert TextClassifier().fit(TEXTS, y).classes_.tolist() == NAMES


def test_vectors_that_are_sorted_named_or_typed_as_classes(saved):
    rows = [{"text": "a", "label": [int(late), int(not late)]} for late in [0] * BATCH_ROWS + [1]]
    assert labels(rows)[::BATCH_ROWS] == [1, 0]
    assert labels(saved(label=[[1, 0], [0, 1]], label_text=NAMES[:2])) == NAMES[:2]
    data = Dataset.from_dict({"text": TEXTS, "labels": VECTORS})
    assert labels(data.cast_column("labels", List(ClassLabel(names=NAMES)))) == SETS


def test_tuples_are_lists(tmp_path):
    frame = pd.DataFrame({"text": TEXTS, "label": map(tuple, SETS)})
    assert labels(save(tmp_path, "a.csv", frame.to_csv())) == SETS


@pytest.mark.parametrize("separator", ["|", "##", " & ", " "])
def test_joined_labels_that_never_stand_alone(separator):
    rows = [{"text": "a", "label": separator.join(pair)} for pair in combinations("abcdefgh", 2)]
    with pytest.raises(TextmaxentError, match="--label-separator"):
        labels(rows)


def test_an_update_brings_no_joined_label():
    with pytest.raises(TextmaxentError, match="--label-separator"):
        TextClassifier().fit(TEXTS[:3], NAMES).update(TEXTS[:1], ["cat|eel"])


def test_minus_one_in_sorted_data_that_is_read_once():
    def rows():
        return ({"text": "a", "label": label} for label in (-1, 1) for _ in range(BATCH_ROWS))

    assert set(labels(rows())) == {-1, 1}
    with pytest.raises(TextmaxentError, match="disagree on whether -1"):
        labels(rows(), streaming=True)


def test_minus_one_is_a_sentiment():
    frame = pd.DataFrame({"text": TEXTS[:4], "sentiment": [-1, 0, 1, 2]})
    for data in ((frame,), (frame.text, frame.sentiment)):
        assert TextClassifier().fit(*data).classes_.tolist() == [-1, 0, 1, 2]


@pytest.mark.parametrize("kind", [int, str])
def test_later_data_may_name_only_some_ids(kind):
    frame = pd.DataFrame({"text": TEXTS[:3], "label": [0, 1, 2], "label_text": NAMES})
    assert TextClassifier().fit(frame.text, frame.label.map(kind)).score(frame[:2]) == 1


def test_a_file_of_names_is_only_for_a_usual_column(tmp_path):
    save(tmp_path, "label.json", json.dumps(NAMES))
    assert labels(save(tmp_path, "a.csv", "text,stars\na,1\nb,2\n"), label_column="stars") == ["1", "2"]


def test_prodigys_choices():
    row = {
        "tokens": [{"text": "a", "start": 0}],
        "options": [{"id": name} for name in NAMES],
        "answer": "accept",
    }
    assert (
        labels([row | {"text": text, "accept": one} for text, one in zip(TEXTS, SETS, strict=True)]) == SETS
    )
    assert (
        labels(pd.DataFrame({"text": TEXTS[:3], "label": NAMES, "answer": [np.array([1, 2])] * 3})) == NAMES
    )
