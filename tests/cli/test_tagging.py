import os
import pty
import subprocess

import pytest

from tests.support import COMMAND, refusal, run, run_json, run_jsonl

CONLLU = """\
# text = I can't go
1\tI\tI\t_\tPRP\t_\t3\tnsubj\t_\t_
2-3\tcan't\t_\t_\t_\t_\t_\t_\t_\t_
2\tca\tcan\t_\tMD\t_\t3\taux\t_\t_
3\tn't\tnot\t_\tRB\t_\t3\tadvmod\t_\t_
3.1\tgo\tgo\tVERB\tVB\t_\t_\t_\t0:root\t_

"""
CHUNKS = "The DT B-NP\ndog NN I-NP\nran VBD B-VP\n. . O\n\n# # B-NP\nfell VBD B-VP\n\n" * 3


def test_raw_text_gives_one_line_with_offsets(tagger, tagger_path):
    text = "Time flies like an arrow. So they say."
    (row,) = run_jsonl("tag", tagger_path, "--text", text, "--marginals", "--n-best", 2)
    expected = [token for sentence in tagger.tag(text) for token in sentence]
    assert list(zip(row["tokens"], row["tags"], *zip(*row["offsets"], strict=True), strict=True)) == expected
    assert row["sentences"] == [[0, 6], [6, 10]]
    assert len(row["probabilities"]) == 10
    assert [best["tags"] for best in row["n_best"][::2]] == [row["tags"][:6], row["tags"][6:]]
    assert "19:24" in run("tag", tagger_path, "--text", text).stdout


def test_lines_on_standard_input_give_a_line_each(tagger_path):
    rows = run_jsonl("tag", tagger_path, "-", stdin="Go home.\n\nStop\n")
    assert [row["tokens"] for row in rows] == [["Go", "home", "."], [], ["Stop"]]


def test_an_empty_text_has_the_keys_that_were_asked_for(tagger_path):
    (row,) = run_jsonl("tag", tagger_path, "--text", "", "--marginals", "--n-best", 2)
    assert row["tags"] == row["probabilities"] == row["n_best"] == []


@pytest.mark.parametrize("form", ["conll", "conllu"])
def test_escape_codes_are_kept_in_a_pipe_and_shown_on_a_terminal(tagger_path, form):
    arguments = ["tag", str(tagger_path), "--text", "a\x1bcb", "--format", form]
    assert "a\x1bcb" in run(*arguments).stdout
    screen, terminal = pty.openpty()
    subprocess.run([*COMMAND, *arguments], stdout=terminal, check=True)
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert rb"a\x1bcb" in shown
    assert b"\x1b" not in shown


def test_a_second_text_is_refused_where_only_one_is_shown(tagger_path):
    for command in (["explain", tagger_path], ["features", "pos"]):
        assert "--text once" in refusal(*command, "--text", "a", "--text", "b")


def test_conllu_comes_back_with_only_its_tags_changed(tagger, tagger_path, tmp_path):
    (tmp_path / "in.conllu").write_text(CONLLU)
    run("tag", tagger_path, tmp_path / "in.conllu", "-o", tmp_path / "out.conllu")
    expected = CONLLU
    for xpos, tag in zip(("PRP", "MD", "RB"), tagger.predict([["I", "ca", "n't"]])[0], strict=True):
        expected = expected.replace(f"_\t{xpos}", f"{tag}\t{xpos}")
    assert (tmp_path / "out.conllu").read_text() == expected


def test_a_column_of_fixed_tags(tagger_path, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"tokens": ["The", "dog"], "keep": ["_", "INTJ"]}\n')
    (row,) = run_jsonl("tag", tagger_path, tmp_path / "in.jsonl", "--fixed-column", "keep")
    assert row == {"keep": ["_", "INTJ"], "tokens": ["The", "dog"], "tags": ["DET", "INTJ"]}


@pytest.mark.filterwarnings("ignore:The template")
def test_a_chunker_from_a_column_file(tmp_path):
    (tmp_path / "d.txt").write_text(CHUNKS)
    run("train", tmp_path / "d.txt", "-t", "chunk", "-o", tmp_path / "m.tmx")
    scores = run_json("evaluate", tmp_path / "m.tmx", tmp_path / "d.txt", "--strict")
    assert (scores["span_f1"], scores["span_mode"], list(scores["per_type"])) == (1, "strict", ["NP", "VP"])
    written = run("tag", tmp_path / "m.tmx", tmp_path / "d.txt", "--format", "conll").stdout
    assert written.splitlines() == [line and f"{line} {line.split()[-1]}" for line in CHUNKS.splitlines()]
    for pos, tags in [("DT NN VBD", "B-NP I-NP B-VP"), ("# VBD VBD", "B-NP B-VP B-VP")]:
        (row,) = run_jsonl("tag", tmp_path / "m.tmx", "--text", "x y z", "--field", f"pos={pos}")
        assert row["tags"] == tags.split()
    assert "--field pos=" in refusal("tag", tmp_path / "m.tmx", "--text", "A cat")


def test_each_model_names_its_command(classifier_path, tagger_path):
    assert "textmaxent predict" in refusal("tag", classifier_path, "--text", "a")
    assert "textmaxent tag" in refusal("predict", tagger_path, "--text", "a")
    assert "no place" in refusal("tag", tagger_path, "--text", "a", "--format", "conll", "--marginals")


def test_features_shows_each_token():
    second = run_json("features", "pos", "--text", "Go home")["events"][1]
    assert {row["expression"]: row["values"] for row in second}["label@-1"] == ["<label 0>"]


def test_a_crfpp_template_is_converted_and_what_is_not_is_named(tmp_path):
    lines = [
        "# words",
        "U00:%x[-1,0]",
        "U01:%x[0,0]/%x[1,1]",
        "U02:%t[0,0,a]",
        "U00:%x[2,0]",
        "U",
        "B",
        "B01:%x[0,1]",
        "*:%x[0,0]",
    ]
    (tmp_path / "template").write_text("\r\n".join(lines))
    result = run("templates", "convert", tmp_path / "template")
    assert result.stdout.splitlines()[2:] == [
        "  U00: column(0)@-1",
        "  U01: column(0) & column(1)@1",
        "  U00_line5: column(0)@2",
        "  B: label@-1",
        "  B01: label@-1 & column(1)",
    ]
    assert [line.split("line ")[1][0] for line in result.stderr.splitlines()] == ["4", "9", "5"]
    (tmp_path / "t.yaml").write_text(result.stdout)
    (tmp_path / "d.txt").write_text(CHUNKS)
    trained = run_json(
        "train",
        tmp_path / "d.txt",
        "-t",
        tmp_path / "t.yaml",
        "-o",
        tmp_path / "m.tmx",
        "--test",
        tmp_path / "d.txt",
    )
    assert trained["test"]["accuracy"] == 1


def test_typed_text_is_column_0(tmp_path):
    template, data, model = tmp_path / "t.yaml", tmp_path / "a.conll", tmp_path / "m.tmx"
    template.write_text("task: tag\nfeatures:\n  word: column(0)\n")
    data.write_text("a D\ndog N\n\n" * 3)
    run("train", data, "-t", template, "-o", model)
    assert run_jsonl("tag", model, "--text", "dog a")[0]["tags"] == ["N", "D"]
    events = run_json("features", template, "--text", "dog a")["events"]
    assert [rows[0]["values"] for rows in events] == [["dog"], ["a"]]
