"""Whatever a file holds, reading it gives well-formed examples or a TextmaxentError."""

import contextlib
import io
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data.helpers import CLASSIFIER, CONLLU, TAGGER, model_reader, save, training_reader
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Schema
from textmaxent.data.writing.conll import ConlluWriter, ConllWriter
from textmaxent.data.writing.records import CsvWriter, JsonLinesWriter

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.base.errors.TextmaxentWarning")

CHUNKER = Schema("tag", ("word",), "chunk", token_columns=("pos", "1"), header=("word", "pos", "chunk"))
SAMPLES = {
    "a.conllu": CONLLU,
    "a.conll": "-DOCSTART- -X- O\n\nDogs NNS B-NP\n# # O\n\nCats NNS B-NP\n",
    "a.csv": 'Title\ntext,label\n"a, ""b""\nc",x\nd,"[""y""]"\n',
    "a.tsv": 'ham\t"Open quote\nspam\tWin it\nham\tclosed"\n',
    "tokens.csv": "sentence_id,word,tag\n1,a,X\n1,b,Y\n2,c,X\n",
    "a.jsonl": '{"text": "a", "label": 1}\n{"text": ["b"], "label": [null]}\n',
    "tokens.jsonl": '{"tokens": ["a", "b"], "pos": ["X", "Y"], "tags": ["O", 1]}\n',
    "a.crfsuite": "B\tw=a\tb=c:1\n\nO\tw=\\:\n",
    "slashed.txt": "a/X b/Y c/Z\nd/X e/Y\n",
    "fasttext.txt": "__label__a one\n__label__b two\n",
}
PIECES = [
    *'\n\r\t ,;|"#_/\\:[]{}01\0\ufeff\u00a0\u2028²',
    *("\n\n", "text", "label", "word", "sep=;\n", "```", "-DOCSTART-", "1-2", "null", '"\\ud800"'),
    "# global.columns = FORM ",
]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 300),
        st.sampled_from([0, 0, 1, 1, 2, 8, 300]),
        st.lists(st.sampled_from(PIECES), max_size=4),
    ),
    max_size=4,
)


def read_every_way(path):
    for schema in (None, CLASSIFIER, TAGGER, CHUNKER):
        with contextlib.suppress(TextmaxentError):
            reader = model_reader(path, schema) if schema else training_reader(path)
            for examples, rows in reader:
                assert {len(column) for column in examples.inputs.values()} == {len(rows)}
                for writer in (CsvWriter, JsonLinesWriter):
                    writer(io.StringIO()).write({"label": ["x"] * len(rows)}, rows)
                if reader.schema.task == "tag":
                    sentences = examples.inputs[reader.schema.texts[0]]
                    tags = examples.labels or [["X"] * len(tokens) for tokens in sentences]
                    assert list(map(len, tags)) == list(map(len, sentences))
                    tags = [[tag or "_" for tag in sentence] for sentence in tags]
                    for writer in (ConllWriter, ConlluWriter):
                        writer(io.StringIO()).write(sentences, tags, rows)


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=int(os.environ.get("TEXTMAXENT_FUZZ_EXAMPLES", "60")))
@given(edits=EDITS, keep_extension=st.booleans())
def test_edited_files(tmp_path, name, edits, keep_extension):
    content = SAMPLES[name]
    for position, length, pieces in edits:
        position %= len(content) + 1
        content = content[:position] + "".join(pieces) + content[position + length :]
    read_every_way(save(tmp_path, name if keep_extension else "data", content))


@given(content=st.binary(max_size=60), name=st.sampled_from([*SAMPLES, "a.csv.gz", "a.parquet", "a.xlsx"]))
def test_arbitrary_bytes(tmp_path, content, name):
    read_every_way(save(tmp_path, name, content))
