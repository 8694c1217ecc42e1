import csv
import io

import pytest

from tests.support import demo, refusal, run, run_json, run_jsonl

TEXTS, LABELS = demo("test")


def test_train_evaluate_predict(tmp_path, classifier):
    trained = run("train", "demo", "-o", tmp_path / "m.tmx", "--test", "demo")
    assert "objective" in trained.stderr
    assert "converged" in trained.stdout
    scores = run_json("evaluate", tmp_path / "m.tmx", "demo")
    assert (scores["examples"], scores["accuracy"]) == (len(TEXTS), classifier.score(TEXTS, LABELS))
    assert f"{scores['accuracy']:.4f}" in trained.stdout
    shown = run("evaluate", tmp_path / "m.tmx", "demo").stdout
    assert all(part in shown for part in ("macro F1", "log loss", "product_question", "Commonest confusions"))
    assert (
        "billing"
        in run("predict", tmp_path / "m.tmx", "--text", "I was charged twice for my last order").stdout
    )


def test_training_options_take_effect(tmp_path):
    options = ["-t", "words", "--solver", "iis-classic", "--prior", "none", "--max-iter", 3]
    summary = run_json("train", "demo", "-o", tmp_path / "m.tmx", *options)
    assert (summary["solver"], summary["iterations"], summary["converged"]) == ("iis-classic", 3, False)
    assert summary["predicates"] < summary["trained_features"] < 8 * summary["predicates"]
    assert "Warning: The solver" in run("train", "demo", "-o", tmp_path / "m.tmx", *options).stderr


def test_a_model_remembers_its_columns(tmp_path):
    (tmp_path / "d.csv").write_text("id,said,mood\n1,good good,up\n2,bad bad,down\n")
    run(
        "train",
        tmp_path / "d.csv",
        "-o",
        tmp_path / "m.tmx",
        "--text-column",
        "said",
        "--label-column",
        "mood",
    )
    assert run_json("evaluate", tmp_path / "m.tmx", tmp_path / "d.csv")["accuracy"] == 1


def test_predict_keeps_order_columns_and_the_answers_of_python(classifier, classifier_path, tmp_path):
    texts = ["where is\nmy parcel", "", "=1+1", "NA"]
    with open(tmp_path / "in.csv", "w", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *((f"00{n}", text) for n, text in enumerate(texts))])
    rows = run_jsonl("predict", classifier_path, tmp_path / "in.csv")
    assert [(row["id"], row["text"]) for row in rows] == [(f"00{n}", text) for n, text in enumerate(texts)]
    assert [row["label"] for row in rows] == classifier.predict(texts).tolist()
    assert [row["probability"] for row in rows] == pytest.approx(classifier.predict_proba(texts).max(axis=1))
    run("predict", classifier_path, tmp_path / "in.csv", "-o", tmp_path / "out.csv")
    written = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text(encoding="utf-8-sig"))))
    assert [(row["text"], row["label"]) for row in written][2] == ("'=1+1", rows[2]["label"])


def test_users_text_stays_text_in_the_terminal(tmp_path):
    (tmp_path / "d.csv").write_text("text,label\na,[red]x[/red]\nb,\x1b[31m:smile:\n")
    run("train", tmp_path / "d.csv", "-o", tmp_path / "m.tmx")
    for shown in (
        run("evaluate", tmp_path / "m.tmx", tmp_path / "d.csv").stdout,
        run("predict", tmp_path / "m.tmx", tmp_path / "d.csv").stdout,
    ):
        assert "[red]x[/red]" in shown
        assert "\\x1b[31m:smile:" in shown


def test_features_and_templates():
    (event,) = run_json("features", "words", "--text", "Hi there")["events"]
    assert [(row["template"], row["values"]) for row in event] == [
        ("word", ["hi", "there"]),
        ("pair", ["<start-1> hi", "hi there"]),
    ]
    assert "hi | there" in run("features", "words", "--text", "Hi there").stdout
    assert {"text", "words", "topic"} <= {line.split()[0] for line in run("templates").stdout.splitlines()}
    assert "pair: {of: lower@-1 & lower," in run("templates", "show", "words").stdout
    assert "legacy-datasets/banking77" in run("corpora").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("train demo -t bad.yaml -o old.csv", "bad.yaml, line 2"),
        ("train demo -t lemma.yaml -o old.csv", "reads lemma"),
        ("train demo --text-column body -o old.csv", "no column 'body'"),
        ("train absent.csv -o old.csv", "absent.csv"),
        ("train old.csv -o old.csv", "would be lost"),
        ("train demo --test absent.csv -o old.csv", "absent.csv"),
        ("train demo --language klingon -o old.csv", "no language"),
        ("train demo --beam 3 -o old.csv", "only to a tagger"),
        ("train demo -o absent/m.tmx", "does not exist"),
        ("train demo -o .", "is a folder"),
        ("predict cut.tmx --text hi -o old.csv", "truncated"),
        ("predict absent.tmx --text hi -o old.csv", "Cannot read the model"),
        ("predict good.tmx late.jsonl -o old.csv", "line 5001"),
        ("predict good.tmx demo --text hi", "one or the other"),
        ("predict good.tmx --text hi --format xml", "Choose from: table"),
        ("predict good.tmx", "Give DATA"),
        ("evaluate cut.tmx demo", "truncated"),
    ],
)
def test_a_mistake_gives_one_message_and_leaves_the_output(
    arguments, words, classifier_path, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    files = {
        "old.csv": b"text,label\na,b\nc,d\n",
        "bad.yaml": b"features:\n  a: lowr\n",
        "lemma.yaml": b"features:\n  a: lemma\n",
        "late.jsonl": b'{"text": "a"}\n' * 5000 + b"{",
        "good.tmx": classifier_path.read_bytes(),
        "cut.tmx": classifier_path.read_bytes()[:5000],
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert words in refusal(*arguments.split())
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_test_data_may_be_laid_out_otherwise(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bare.csv").write_text("good good,up\nbad bad,down\n")
    (tmp_path / "odd.csv").write_text("said,mood\ngood good,up\nbad bad,down\n")
    (tmp_path / "turned.csv").write_text("label,text\nup,good\n")
    (tmp_path / "t.jsonl").write_text('{"text": "good", "label": "up"}\n')
    bare = "train bare.csv --columns text,label -o m.tmx --test"
    for command in (
        f"{bare} t.jsonl",
        "train odd.csv --text-column said --label-column mood -o m.tmx --test turned.csv",
    ):
        assert run_json(*command.split())["test"]["accuracy"] == 1
    assert "has the order label, text" in refusal(*bare.split(), "turned.csv")


def test_no_output_replaces_a_file_of_the_template(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x.txt").write_text("order\n")
    (tmp_path / "base.yaml").write_text("features: {a: in(x)}\nlexicons: {x: x.txt}\n")
    (tmp_path / "child.yaml").write_text("extends: base.yaml\n")
    assert "would be lost" in refusal("train", "demo", "-t", "child.yaml", "-o", "x.txt")
    assert "would be lost" in refusal("tune", "demo", "-t", "child.yaml", "-o", "base.yaml")


def test_column_names_with_commas_and_in_another_case(tmp_path):
    data, model = tmp_path / "a.csv", tmp_path / "m.tmx"
    data.write_text('"Why, briefly?",Title,Body,label\nlate,a,b,delivery\ncharged,a,c,billing\n')
    run("train", data, "-o", model, "--text-column", "Why, briefly?", "--text-column", "title, body")
    (row,) = run_jsonl("predict", model, "--text", "charged", "--field", "title=a", "--field", "BODY=c")
    assert (row["Why, briefly?"], row["Body"], row["label"]) == ("charged", "c", "billing")
    assert "twice" in refusal("predict", model, "--field", "body=a", "--field", "Body=b")


def test_a_second_label_column_is_refused(tmp_path):
    (tmp_path / "d.csv").write_text("text,a,b\nhi,0,1\nbye,1,0\n")
    options = ["--label-column", "a", "--label-column", "b", "-o", tmp_path / "m.tmx"]
    assert "--label-column once" in refusal("train", tmp_path / "d.csv", *options)
