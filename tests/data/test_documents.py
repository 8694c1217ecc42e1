import pytest

from tests.data.helpers import CLASSIFIER, TAGGER, model_reader, save, texts
from tests.support import refusal, run, run_jsonl
from textmaxent.base.errors import TextmaxentError

LETTER = "Dear Ada,\r\n\r\n\ufeffWe left Lima.\r\n"


def test_a_tagger_reads_each_file_of_a_folder_as_it_stands(tmp_path):
    files = {"a.txt": LETTER, "b.txt": "", "test results.txt": "All is well."}
    for name, text in files.items():
        save(tmp_path, name, "\ufeff" + text)
    ((examples, rows),) = model_reader(tmp_path, TAGGER)
    assert dict(zip(rows.columns["file"], examples.inputs["word"], strict=True)) == files


def test_one_file_is_a_document_only_on_request(tmp_path):
    path = save(tmp_path, "letter.txt", LETTER)
    assert texts(path, TAGGER) == ["Dear Ada,", "", "We left Lima."]
    assert texts(path, TAGGER, format="document") == texts(tmp_path, TAGGER) == [LETTER]
    assert texts(path, CLASSIFIER, format="document") == ["Dear Ada,\n\nWe left Lima."]
    with pytest.raises(TextmaxentError, match="--columns does not apply"):
        texts(path, TAGGER, format="document", columns=("word",))


def test_the_flag_makes_every_file_a_document(tmp_path):
    save(tmp_path, "notes.md", "# One\n")
    save(tmp_path, "test.csv", "a,b\n")
    assert texts(tmp_path, TAGGER, format="document") == ["# One\n", "a,b\n"]


def test_shards_of_column_files_are_still_joined(tmp_path):
    for name in ("1.txt", "2.txt"):
        save(tmp_path, name, "Dogs\tNOUN\nbark\tVERB\n\n")
    assert texts(tmp_path, TAGGER) == [["Dogs", "bark"]] * 2


def test_no_document_is_lost(tagger_path, tmp_path):
    for name in ("a.txt", "sub/b.txt", "c.md"):
        save(tmp_path, name, "It rained all day.")
    assert "Left out c.md" in run("tag", tagger_path, tmp_path).stderr
    assert [row["file"] for row in run_jsonl("tag", tagger_path, tmp_path)] == ["a.txt", "sub/b.txt"]
    assert len(run_jsonl("tag", tagger_path, tmp_path, "--input-format", "document")) == 3
    assert "would be lost" in refusal("tag", tagger_path, tmp_path, "-o", tmp_path / "a.txt")
