"""The output of `predict` and `tag` is never scored or learnt in place of the true labels beside it."""

import pandas as pd
import pytest

from tests.data.helpers import save
from tests.support import demo, demo_pos, refusal, run, run_json
from textmaxent import TextClassifier
from textmaxent.base.errors import TextmaxentError

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.base.errors.TextmaxentWarning")


def table(path, split, column, multi=False):
    texts, labels = (column[::5] for column in demo(split))
    pd.DataFrame({"text": texts, column: [[one] if multi else one for one in labels]}).to_csv(
        path, index=False
    )
    return path


@pytest.mark.parametrize(
    ("column", "gold", "output", "multi"),
    [
        ("label", "input_label", "p.csv", False),
        ("Label", "input_Label", "p.jsonl", False),
        ("category", "category", "p.csv", False),
        ("desk", "desk", "p.jsonl", False),
        ("labels", "input_labels", "p.csv", True),
    ],
)
def test_predictions_beside_true_labels_are_refused(tmp_path, column, gold, output, multi):
    train, test = (table(tmp_path / f"{split}.csv", split, column, multi) for split in ("train", "test"))
    model, other, once, twice = (tmp_path / name for name in ("m.tmx", "n.tmx", output, f"2{output}"))
    run("train", train, "--label-column", column, "-o", model)
    run("predict", model, test, "--top-k", 2, "-o", once)
    run("predict", model, once, "-o", twice)
    for command in (
        ("evaluate", model, once),
        ("evaluate", model, twice),
        ("train", once, "-o", other),
        ("train", train, "--label-column", column, "--test", once, "-o", other),
        ("train", train, "--label-column", column, "--dev", once, "-o", other),
        ("update", model, once, "-o", other),
    ):
        message = refusal(*command)
        assert f"--label-column {gold} " in message
        assert f"--label-column label{'s' * multi} " in message
    expected = run_json("evaluate", model, test) | {"label_column": gold}
    assert run_json("evaluate", model, once, "--label-column", gold) == expected
    run("train", once, "--label-column", gold, "--test", once, "-o", other)
    frame = pd.read_csv(once) if output.endswith("csv") else pd.read_json(once, lines=True)
    with pytest.raises(TextmaxentError, match=gold):
        TextClassifier().fit(frame)


def test_predictions_alone_are_read_with_a_warning(tmp_path, classifier_path):
    lines = save(tmp_path, "a.txt", "\n".join(demo("test")[0]))
    run("predict", classifier_path, lines, "-o", tmp_path / "p.csv")
    assert "agreement, not accuracy" in run("evaluate", classifier_path, tmp_path / "p.csv").stderr


@pytest.mark.parametrize(
    "columns", ["text,label,probability", "text,label_text,label", "text,category,label,probability"]
)
def test_ordinary_files_still_read(tmp_path, classifier_path, columns):
    texts, labels = (column[::5] for column in demo("test"))
    cells = {"text": texts, "label": labels, "label_text": labels, "probability": 0.9, "category": "web"}
    pd.DataFrame(cells)[columns.split(",")].to_csv(tmp_path / "a.csv", index=False)
    plain = table(tmp_path / "b.csv", "test", "label")
    scores = [run_json("evaluate", classifier_path, path)["accuracy"] for path in (tmp_path / "a.csv", plain)]
    assert scores[0] == scores[1]


@pytest.mark.parametrize(("form", "gold"), [("conll", "pos"), ("jsonl", "label")])
def test_tagged_files_are_refused_too(tmp_path, form, gold):
    def column_file(split):
        blocks = ("".join(map("{}\t{}\n".format, *pair)) for pair in zip(*demo_pos(split), strict=True))
        return save(tmp_path, f"{split}.conll", "\n".join(blocks))

    model, tagged, test = tmp_path / "m.tmx", tmp_path / f"out.{form}", column_file("test")
    run("train", column_file("train"), "-o", model)
    run("tag", model, test, "-o", tagged)
    assert f"--label-column {gold} " in refusal("evaluate", model, tagged)
    assert f"--label-column {gold} " in refusal("train", tagged, "-o", tmp_path / "n.tmx")
    scores = run_json("evaluate", model, tagged, "--label-column", gold)
    assert scores["accuracy"] == run_json("evaluate", model, test)["accuracy"] < 1


@pytest.mark.parametrize("gold", ["gold", "category", "desk"])
def test_true_labels_after_the_predictions_are_refused(tmp_path, classifier, classifier_path, gold):
    texts, labels = demo("test")
    cells = {"text": texts, "label": classifier.predict(texts), "probability": 0.9, gold: labels}
    pd.DataFrame(cells).to_csv(tmp_path / "p.csv", index=False)
    message = refusal("evaluate", classifier_path, tmp_path / "p.csv")
    assert f"--label-column {gold} " in message
    assert "--label-column label " in message


@pytest.mark.parametrize("output", ["p.csv", "p.jsonl"])
def test_further_answers_are_not_taken_for_true_labels(tmp_path, classifier_path, output):
    lines = save(tmp_path, "a.txt", "\n".join(demo("test")[0]))
    run("predict", classifier_path, lines, "--top-k", 3, "-o", tmp_path / output)
    assert "agreement, not accuracy" in run("evaluate", classifier_path, tmp_path / output).stderr


def layers(folder, *rows):
    return save(folder, "a.conll", "".join(f"w{n} O O\n" + "\n".join(rows) + "\n\n" for n in range(25)))


def test_nested_entities_are_no_predictions_to_a_model_of_one_layer(tmp_path):
    path, model = layers(tmp_path, "Bank B-ORG B-ORG", "of I-ORG O", "Rome I-ORG O"), tmp_path / "m.tmx"
    run("train", path, "--label-column", "chunk", "-o", model)
    assert run_json("evaluate", model, path)["label_column"] == "chunk"


@pytest.mark.parametrize("column", ["pos", "chunk"])
def test_the_layer_that_was_chosen_in_training_is_kept(tmp_path, column):
    path, model = layers(tmp_path, "Ann B-PER B-PER", "Bo B-PER O", "Cy O B-PER"), tmp_path / "m.tmx"
    assert "predictions" in refusal("train", path, "-o", model)
    run("train", path, "-t", "ner", "--label-column", column, "-o", model)
    assert run_json("evaluate", model, path)["label_column"] == column


def test_the_flag_holds_for_test_data_but_tagged_files_of_that_width_are_refused(tmp_path):
    path, model = layers(tmp_path, "Ann B-PER B-PER"), tmp_path / "m.tmx"
    options = ("-t", "ner", "--label-column", "chunk", "--test", path, "-o", model)
    assert run_json("train", path, *options)["test"]["label_column"] == "chunk"
    run("train", save(tmp_path, "b.conll", "Ann NNP B-PER\nran VBD O\n\n" * 3), "-t", "ner", "-o", model)
    assert "predictions" in refusal("evaluate", model, path)
