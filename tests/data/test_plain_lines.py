"""Plain lines get one answer each, and tables are still read as tables."""

import io
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.data.helpers import CLASSIFIER, TAGGER, model_reader, save, texts
from tests.support import run_jsonl
from textmaxent.base.errors import TextmaxentError

PROSE = "I tried email, text, message, and phone but nobody replied"
PHRASES = [
    *("text", "message", "review", "label", "word", "comment", "email", "thanks", "and/or", "his/her"),
    *("my card is lost", "call me", "{hello}", '{"a": 1}', "# note", "#", "```", '"quoted"', "is it OK"),
    *("snake_case", "a=b", "[1]", "what is __label__x for", "Why not?", "It rains.", "3 days ago"),
]


@pytest.fixture(params=["file", "pipe"])
def given(request, tmp_path, monkeypatch):
    def data(content):
        if request.param == "file":
            return save(tmp_path, "input.txt", content)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
        return "-"

    return data


def random_line(chance):
    separator = chance.choice([", ", ", ", "; ", " ", " ", "\t", " | "])
    return separator.join(chance.choices(PHRASES, k=chance.choice([0, 1, 2, 2, 3, 4])))


@pytest.mark.parametrize("schema", [CLASSIFIER, TAGGER])
def test_no_line_is_ever_lost(given, schema):
    chance, refused = random.Random(0), 0
    for _ in range(400):
        lines = [random_line(chance) for _ in range(chance.randint(1, 8))]
        lines.append("and so it ends, with a sentence")
        try:
            assert texts(given("".join(f"{line}\n" for line in lines)), schema) == lines
        except TextmaxentError as error:
            assert "--input-format" in str(error), lines
            refused += 1
    assert refused < 20


@pytest.mark.parametrize("schema", [CLASSIFIER, TAGGER])
@pytest.mark.parametrize(
    "lines",
    [
        [PROSE],
        [PROSE, PROSE],
        ["hello there", PROSE, "a, b, c, d"],
        ["Call, text, or email", "Red, green, or blue"],
        ["question; comment; or complaint", "where is my card"],
        ["text", "where is my card"],
        ["my card\tis lost", "where is\tmy cash"],
        ["and/or his/her"],
        ["Call IBM"],
        ["Call ASAP", "Visit USA", "Thanks IBM"],
        ["Call ASAP", "Visit USA", "", "Thanks IBM", "Ask HR"],
        ["one two three", "four five six", "seven eight nine", "", "a b c", "d e f", "g h i"],
        ["what does __label__spam mean", "", "no idea"],
        ["# newparents are tired", "so true"],
    ],
)
def test_prose_is_read_line_by_line(given, schema, lines):
    assert texts(given("".join(f"{line}\n" for line in lines)), schema) == lines


@pytest.mark.parametrize(
    "content",
    [
        "id,text\n1,a b\n2,c\n",
        "label, text\n1, a b\n2, c\n",
        "label\tmessage\nx\ta b\ny\tc\n",
        "created;text\ntoday;a b\ntoday;c\n",
    ],
)
def test_a_table_is_still_a_table(given, content):
    assert texts(given(content)) == ["a b", "c"]


@pytest.mark.parametrize("content", ["text,message\n", "email, text, message\nred, green, blue\n"])
def test_doubt_is_refused(given, content):
    with pytest.raises(TextmaxentError, match="--input-format lines"):
        texts(given(content))


def test_the_commands_answer_every_line(classifier_path, tagger_path, tmp_path):
    path = save(tmp_path, "m.txt", f"{PROSE}\n")
    for command, model in (("predict", classifier_path), ("tag", tagger_path)):
        assert [row["text"] for row in run_jsonl(command, model, path)] == [PROSE]


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot ask whether a pipe has more")
@pytest.mark.parametrize(("schema", "line"), [(CLASSIFIER, PROSE), (TAGGER, PROSE), (TAGGER, "a b\tc d")])
def test_prose_is_answered_while_the_pipe_is_still_open(monkeypatch, schema, line):
    read_end, write_end = os.pipe()
    with open(read_end) as stdin, ThreadPoolExecutor(1) as pool, open(write_end, "w") as writer:
        monkeypatch.setattr(sys, "stdin", stdin)
        print(line, file=writer, flush=True)
        examples, _ = pool.submit(lambda: next(iter(model_reader("-", schema)))).result(timeout=30)
    assert examples.inputs[schema.texts[0]] == [line]


def test_acronyms_are_not_taken_for_tags(tmp_path):
    for content in ("call ASAP\nvisit USA\n", "TCP/IP AC/DC\n"):
        with pytest.raises(TextmaxentError, match="--input-format lines"):
            texts(save(tmp_path, "a.txt", content), TAGGER)
    assert texts(save(tmp_path, "a.txt", "Ann NNP\nLee NNP\n"), TAGGER) == [["Ann", "Lee"]]
