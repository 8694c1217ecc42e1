import csv
import datetime
import io
import json

import numpy as np
import pytest

from tests.data.helpers import CONLLU, TAGGER, model_reader, pairs, save
from textmaxent.base.errors import TextmaxentWarning
from textmaxent.data.formulas import spreadsheet_safe
from textmaxent.data.source import Rows
from textmaxent.data.writing.conll import ConlluWriter, ConllWriter
from textmaxent.data.writing.records import CsvWriter, JsonLinesWriter


def rows(**columns):
    return Rows(columns, "input", range(len(next(iter(columns.values())))))


def retagged(path, make_writer, tag="X"):
    stream = io.StringIO()
    writer = make_writer(stream)
    for examples, batch in model_reader(path, TAGGER):
        sentences = examples.inputs["word"]
        writer.write(sentences, [[tag] * len(tokens) for tokens in sentences], batch)
    return stream.getvalue()


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "-", "＝1"])
def test_a_formula_stays_text(cell):
    assert spreadsheet_safe(cell) == "'" + cell


@pytest.mark.parametrize("cell", ["-1", "+0.5", "-1e-3", "007", "a=b", ""])
def test_numbers_and_words_are_left_alone(cell):
    assert spreadsheet_safe(cell) == cell


def test_csv_keeps_the_other_columns_and_overwrites_none():
    stream = io.StringIO(newline="")
    writer = CsvWriter(stream)
    for text in ('a, "b"\r\nc', "=A1\rd"):
        batch = rows(**{"=id": [None], "text": [text], "Label": ["old"], "input_Label": [["x"]]})
        writer.write({"label": ["-1"], "probability": np.array([0.5])}, batch)
    assert list(csv.reader(io.StringIO(stream.getvalue(), newline=""))) == [
        ["'=id", "text", "input_input_Label", "input_Label", "label", "probability"],
        ["", 'a, "b"\r\nc', "old", '["x"]', "-1", "0.5"],
        ["", "'=A1\rd", "old", '["x"]', "-1", "0.5"],
    ]


def test_a_column_that_comes_too_late_for_the_header_is_reported():
    stream = io.StringIO()
    writer = CsvWriter(stream)
    writer.write({"label": ["x"]}, rows(text=["a"], id=[1]))
    with pytest.warns(TextmaxentWarning, match="'note' first appears"):
        writer.write({"label": ["y"]}, rows(text=["b"], note=["n"]))
    assert stream.getvalue() == "text,id,label\na,1,x\nb,,y\n"


def test_json_lines_are_valid_and_one_a_row():
    stream = io.StringIO()
    text = "é\n\u2028\x1b\x9b\ud800"
    batch = rows(text=[text], label=[1], day=[datetime.date(2024, 1, 2)], gap=[float("nan")], tokens=["old"])
    JsonLinesWriter(stream).write({"label": np.array(["x"]), "tokens": [["a"]]}, batch, replaced=("tokens",))
    [line] = stream.getvalue().splitlines()
    assert line.isprintable()
    expected = {
        "text": text,
        "input_label": 1,
        "day": "2024-01-02",
        "gap": None,
        "label": "x",
        "tokens": ["a"],
    }
    assert json.loads(line) == expected


def test_conllu_survives_but_for_the_label_column(tmp_path):
    content = "# only a comment\n\n" + CONLLU + "# the end\n\n"
    expected = content
    for tag in ("PRON", "AUX", "PART", "SYM", "NOUN"):
        expected = expected.replace(f"\t{tag}\t", "\tX\t")
    assert retagged(save(tmp_path, "a.conllu", content), ConlluWriter) == expected


@pytest.mark.parametrize(
    ("label", "tagset", "expected"),
    [
        ("xpos", (), ("NOUN", "X", "SpaceAfter=No")),
        ("pos_tags", ("NN", "X"), ("NOUN", "X", "SpaceAfter=No")),
        ("label", ("NOUN", "X"), ("X", "NN", "SpaceAfter=No")),
        ("ner_tags", ("O", "X"), ("NOUN", "NN", "SpaceAfter=No|Ner=X")),
    ],
)
def test_tags_go_to_the_column_that_suits_them(tmp_path, label, tagset, expected):
    output = retagged(
        save(tmp_path, "a.conllu", CONLLU), lambda stream: ConlluWriter(stream, [label], {label: tagset})
    )
    cells = output.strip().splitlines()[-1].split("\t")
    assert (cells[3], cells[4], cells[9]) == expected


def test_fresh_conllu_carries_text_and_offsets(tmp_path):
    stream = io.StringIO()
    writer = ConlluWriter(stream)
    writer.write_sentence(
        ["Go", "on", "!"], ["VERB", "ADP", "PUNCT"], text="Hi. Go\non!", offsets=[(4, 6), (7, 9), (9, 10)]
    )
    writer.write([[], ["a\tb"]], [[], ["X"]])
    assert stream.getvalue().splitlines()[:4] == [
        "# sent_id = 1",
        "# text = Go on!",
        "1\tGo\t_\tVERB\t_\t_\t_\t_\t_\tTokenRange=4:6",
        "2\ton\t_\tADP\t_\t_\t_\t_\t_\tSpaceAfter=No|TokenRange=7:9",
    ]
    read_back = pairs(save(tmp_path, "a.conllu", stream.getvalue()))
    assert read_back == [(["Go", "on", "!"], ["VERB", "ADP", "PUNCT"]), (["a b"], ["X"])]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("-DOCSTART- O\n\n# id = 1\na B \nb I", "-DOCSTART- O O\n\n# id = 1\na B X\nb I X\n\n"),
        ("word\ttag\na b\tB\nc\tO\n\nd\t\n", "word\ttag\tpredicted\na b\tB\tX\nc\tO\tX\n\nd\t\tX\n\n"),
        ("a\nb\n", "a\tX\nb\tX\n\n"),
        (CONLLU, "I\tX\ndo\tX\nn't\tX\n\n#\tX\nvice-president\tX\n\n"),
    ],
    ids=["spaces", "tabs", "words alone", "from CoNLL-U"],
)
def test_a_column_file_gains_a_last_column(tmp_path, content, expected):
    assert retagged(save(tmp_path, "a.conll", content), ConllWriter) == expected
