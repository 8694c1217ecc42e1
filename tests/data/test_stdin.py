import io
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.data.helpers import CLASSIFIER, TAGGER, model_reader, pairs, texts
from textmaxent.base.errors import TextmaxentError

CONLLU = "# sent_id = 1\n1\tHi\t_\t_\t_\t_\t_\t_\t_\t_\n\n"


@pytest.fixture
def pipe(monkeypatch):
    return lambda content: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("one, two\n\n{three}\nünï", {}, ["one, two", "", "{three}", "ünï"]),
        ("", {}, []),
        ('id,text\n1,"a, b"\n', {}, ["a, b"]),
        ('{"text": "a"}\n', {}, ["a"]),
        ("__label__x a\n", {}, ["a"]),
        ("id,text\n", {"format": "lines"}, ["id,text"]),
        ("ham\tSee you soon.\n", {"format": "tsv"}, ["See you soon."]),
    ],
)
def test_a_classifier_reads_lines_unless_the_first_says_otherwise(pipe, content, options, expected):
    pipe(content)
    assert texts("-", **options) == expected
    assert not sys.stdin.closed


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("Time flies\nDogs bark\n", {}, ["Time flies", "Dogs bark"]),
        (CONLLU, {}, [["Hi"]]),
        ("Time\tN\nflies\tV\n", {}, [["Time", "flies"]]),
        ("Time\nflies\n\nHi\n", {"format": "conll"}, [["Time", "flies"], ["Hi"]]),
        ("", {"format": "conll"}, []),
    ],
)
def test_a_tagger_reads_raw_text_or_tokens(pipe, content, options, expected):
    pipe(content)
    assert texts("-", TAGGER, **options) == expected


def test_training_data_is_recognised_as_in_a_file(pipe):
    pipe("ham\tSee you soon.\nspam\tWin a prize!\n" * 1000)
    assert pairs("-") == [("See you soon.", "ham"), ("Win a prize!", "spam")] * 1000


def test_standard_input_cannot_be_read_twice(pipe):
    pipe("a\n")
    reader = model_reader("-")
    reader.read_all()
    with pytest.raises(TextmaxentError, match="a second time"):
        reader.read_all()


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot ask whether a pipe has more")
@pytest.mark.parametrize(
    ("schema", "content", "expected"),
    [
        (CLASSIFIER, "hello\n", "hello"),
        (CLASSIFIER, '{"text": "hello"}\n', "hello"),
        (TAGGER, CONLLU, ["Hi"]),
    ],
)
def test_an_example_is_given_while_the_pipe_is_still_open(monkeypatch, schema, content, expected):
    read_end, write_end = os.pipe()
    with open(read_end) as stdin, ThreadPoolExecutor(1) as pool, open(write_end, "w") as writer:
        monkeypatch.setattr(sys, "stdin", stdin)
        print(content, end="", file=writer, flush=True)
        examples, _ = pool.submit(lambda: next(iter(model_reader("-", schema)))).result(timeout=30)
    assert examples.inputs[schema.texts[0]] == [expected]
