"""`elsewhere` reads the whole document, however the document is given."""

import pytest
import spacy

from tests.data.helpers import save
from tests.support import run_json, run_jsonl, yielded
from textmaxent import SequenceTagger

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.base.errors.TextmaxentWarning")

TEMPLATE = {"task": "tag", "features": {"case": "elsewhere & first"}}
# Only the second sentence tells whether the first word is a name.
TEXTS = ["Bill came. We saw Bill.", "Bill came. We saw bill."]
SPANS = [[(0, 4, "PER")], []]


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("documents") / "m.tmx"
    SequenceTagger(TEMPLATE).fit(TEXTS * 10, SPANS * 10).save(path)
    return path


def test_a_sentence_alone_is_its_own_document():
    tokens = ["Rose", "saw", "Rose", "and", "a", "rose", "."]
    values = yielded("elsewhere", tokens, tags=["X"] * 7)
    assert values == [["lower", "title"], ["none"], ["lower"], ["none"], ["none"], ["title"], []]


def test_raw_texts_and_docs(model_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("textmaxent", config={"model": str(model_path)})
    assert [[ent.start_char for ent in doc.ents] for doc in nlp.pipe(TEXTS)] == [[0], []]
    tagged = run_jsonl("tag", model_path, *(word for text in TEXTS for word in ("--text", text)))
    assert [[span["start"] for span in row["spans"]] for row in tagged] == [[0], []]


def test_a_column_file_has_marked_documents(model_path, tmp_path, monkeypatch):
    monkeypatch.setattr("textmaxent.data.source.BATCH_ROWS", 3)
    document = "-DOCSTART- O\n\nBill {}\ncame O\n. O\n\nWe O\nsaw O\n{} O\n. O\n\n"
    content = (document.format("B-PER", "Bill") + document.format("O", "bill")) * 4
    path = save(tmp_path, "a.conll", content)
    assert (
        run_json("evaluate", model_path, path)["accuracy"]
        == SequenceTagger(TEMPLATE).fit(path).score(path)
        == 1
    )
    for data, stdin in ((path, None), ("-", content)):
        tagged = run_jsonl("tag", model_path, data, "--input-format", "conll", stdin=stdin)
        assert [row["tags"][0] for row in tagged[::2]] == ["B-PER", "O"] * 4
