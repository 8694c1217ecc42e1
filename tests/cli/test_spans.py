"""Scored spans, from `tag` and from `SequenceTagger.spans`."""

import json
import os
import pty
from contextlib import redirect_stdout

import pytest
import spacy
from spacy.tokens import Token

from tests.analysis.small_models import SENTENCES, SMALL_TAGGER, TAGS, TEST_SENTENCES, noun_chunks
from tests.support import refusal, run, run_jsonl
from textmaxent import SequenceTagger, TextmaxentError
from textmaxent.cli import app
from textmaxent.sequence.spans import find_spans

TEXT = "🙂 The old\ndog sleeps.\n\nShe reads a book."


@pytest.fixture(scope="module")
def chunker():
    return SequenceTagger(SMALL_TAGGER, recall_bias=1).fit(SENTENCES, noun_chunks(TAGS))


@pytest.fixture(scope="module")
def path(chunker, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "chunker.tmx"
    chunker.save(path)
    return path


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_raw_text_has_character_offsets_through_its_sentences(chunker, path):
    row, empty = run_jsonl("tag", path, "--text", TEXT, "--text", "")
    assert row["spans"] == [span._asdict() for span in chunker.spans([TEXT])[0]]
    assert [span["text"] for span in row["spans"][-2:]] == ["The old\ndog", "a book"]
    assert all(TEXT[span["start"] : span["end"]] == span["text"] for span in row["spans"])
    assert empty["spans"] == [] == chunker.spans([])


def test_tokens_and_docs_have_token_offsets(chunker):
    doc = spacy.blank("en")("She reads a book.")
    raw, listed, of_doc = chunker.spans([doc.text, [token.text for token in doc], doc])
    assert listed == of_doc == [("a book", "NP", 2, 4, raw[0].probability)]
    assert raw[0][2:4] == (10, 16)


def test_a_docs_extensions_are_read():
    Token.set_extension("marked", default=False)
    try:
        doc = spacy.blank("en")("a a a")
        doc[1]._.marked = True
        tagger = SequenceTagger({"features": {"mark": "ext(marked)"}}).fit([doc] * 5, [["O", "B-X", "O"]] * 5)
        assert [span[:4] for span in tagger.spans([doc])[0]] == [("a", "X", 1, 2)]
    finally:
        Token.remove_extension("marked")


def test_characters_are_joined_without_spaces():
    tagger = SequenceTagger(SMALL_TAGGER).fit([list("在北京")] * 5, [["O", "B", "I"]] * 5)
    assert tagger.spans([list("在北京")])[0][0][:4] == ("北京", "ENTITY", 1, 3)


def test_an_inputs_own_spans_survive(path, tmp_path):
    data = write_rows(tmp_path / "d.jsonl", [{"tokens": ["a", "book"], "spans": [{"note": 1}]}])
    (row,) = run_jsonl("tag", path, data)
    assert row["input_spans"] == [{"note": 1}] and row["spans"][0]["text"] == "a book"


def test_a_treebanks_multiword_items_count_as_tokens(path, tmp_path):
    row = {"tokens": ["can't", "ca", "n't", "read", "a", "book"], "upos": ["_", *"XXXXX"]}
    (row,) = run_jsonl("tag", path, write_rows(tmp_path / "d.jsonl", [row]))
    assert [row["spans"][-1][key] for key in ("text", "start", "end")] == ["a book", 4, 6]


def test_a_minimum_drops_the_same_spans_in_every_format(chunker, path, tmp_path):
    data = write_rows(tmp_path / "d.jsonl", [{"tokens": tokens} for tokens in TEST_SENTENCES])
    every = chunker.spans(TEST_SENTENCES)
    kept = [[span for span in spans if span.probability >= 0.8] for spans in every]
    assert 0 < sum(map(len, kept)) < sum(map(len, every))
    assert chunker.spans(TEST_SENTENCES, min_probability=0.8) == kept
    command = ["tag", path, data, "--min-probability", 0.8]
    rows = run_jsonl(*command, "--marginals")
    assert [row["spans"] for row in rows] == [[span._asdict() for span in spans] for spans in kept]
    assert [find_spans(row["tags"]) for row in rows] == [[span[1:4] for span in spans] for spans in kept]
    tags = [tag for row in rows for tag in row["tags"]]
    assert run(*command, "--format", "conll").stdout.split()[1::2] == tags
    lines = run(*command, "--format", "conllu").stdout.splitlines()
    assert [line.split("=")[-1] for line in lines if line[:1].isdigit()] == tags
    table = run(*command).stdout
    assert table.count(" | NP ") == table.count("B-NP") == sum(map(len, kept))


def test_a_minimum_keeps_fixed_tags(chunker):
    (spans,) = chunker.spans(
        [["sleeps", "dog", "reads", "a", "book"]], min_probability=1, fixed=[{0: "B-NP"}]
    )
    assert [span.start for span in spans] == [0] and spans[0].probability < 1


def test_a_minimum_is_refused_where_it_cannot_apply(path, tagger, tagger_path):
    assert "span tags" in refusal("tag", tagger_path, "--text", "a", "--min-probability", 0)
    assert "--n-best" in refusal("tag", path, "--text", "a", "--min-probability", 0.5, "--n-best", 2)
    for wrong in ("1.5", "nan"):
        assert "from 0 to 1" in refusal("tag", path, "--text", "a", "--min-probability", wrong)
    with pytest.raises(TextmaxentError, match="span tags"):
        tagger.spans(["a"])
    assert "spans" not in run_jsonl("tag", tagger_path, "--text", "a")[0]


def test_the_table_marks_spans_in_their_text(chunker, path):
    share = chunker.spans(["She reads a book."])[0][0].probability
    assert run("tag", path, "--text", "She reads a\nbook.").stdout.startswith(
        f"She reads [a book | NP {share:.2f}].\ntoken"
    )


def test_a_terminal_gets_our_colours_and_none_of_the_texts_codes(path, monkeypatch):
    screen, terminal = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with open(terminal, "w") as stream, redirect_stdout(stream):
        app(["tag", str(path), "--text", "a\x1bcb [red] reads a book"], standalone_mode=False)
        line = os.read(screen, 4096).splitlines()[0]
    os.close(screen)
    assert rb"a\x1bcb" in line and b"\x1bc" not in line and b"red" in line
    assert b"m[a book | NP " in line
