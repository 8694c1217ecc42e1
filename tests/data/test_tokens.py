"""Data for taggers: CoNLL-U, column files, word/TAG, CRFsuite's format and tables of tokens."""

import json

import pytest

from tests.data.helpers import CONLLU, TAGGER, model_reader, pairs, save, texts, training_reader
from textmaxent.base.errors import TextmaxentError, TextmaxentWarning

pytestmark = pytest.mark.filterwarnings("error")

WORDS = [["I", "do", "n't"], ["#", "vice-president"]]
UPOS = [["PRON", "AUX", "PART"], ["SYM", "NOUN"]]
XPOS = [["PRP", "VBP", "RB"], ["NN", "NN"]]
SENTENCES = list(zip(WORDS, UPOS, strict=True))
COLUMNS = "I PRON\ndo AUX\nn't PART\n\n# SYM\nvice-president NOUN\n\n"
CHUNKS = "Dogs NNS B-NP\nbark VBP B-VP\n\nCats NNS B-NP\n"

SAVED_FORMS = {
    "clean": lambda text: text,
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no final newline": str.rstrip,
    "extra blank lines": lambda text: "\n" + text.replace("\n\n", "\n\n\n"),
    "whitespace between sentences": lambda text: text.replace("\n\n", "\n\t \n"),
    "spaces at line ends": lambda text: text.replace("\n", " \n"),
    "tabs at line ends": lambda text: text.replace("\n", "\t\n"),
    "spaces for tabs": lambda text: text.replace("\t", "   "),
    "code fence": lambda text: f"```\n{text}```\n",
}


@pytest.mark.parametrize("form", SAVED_FORMS)
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.conllu", CONLLU),
        ("a.conll", CONLLU),
        ("a.txt", CONLLU),
        ("a.txt", COLUMNS),
        ("a.conll", COLUMNS.replace(" ", "\t")),
        ("a.tsv", COLUMNS.replace(" ", "\t")),
        ("a.tsv", "word\ttag\n" + COLUMNS.replace(" ", "\t")),
        ("a.pos", "I/PRON do/AUX n't/PART\n\n#/SYM vice-president/NOUN\n"),
        ("a.pos", "I_PRON do_AUX n't_PART\n\n#_SYM vice-president_NOUN\n"),
    ],
    ids=lambda value: value[:8],
)
def test_every_saved_form_gives_the_gold_tokens_and_tags(tmp_path, name, content, form):
    path = save(tmp_path, name, SAVED_FORMS[form](content))
    assert pairs(path) == SENTENCES
    assert texts(path, TAGGER) == WORDS


def test_conllu_columns_go_by_name(tmp_path):
    path = save(tmp_path, "a.conllu", CONLLU)
    examples = training_reader(path, label_column="XPOS", token_columns=("lemma",)).read_all()
    assert (examples.labels, examples.inputs["lemma"][0]) == (XPOS, ["I", "do", "not"])
    with pytest.raises(TextmaxentError, match=r"column\(1\).*go by name"):
        training_reader(path, token_columns=("1",))


def test_pos_in_conllu_is_xpos_or_else_upos(tmp_path):
    path = save(tmp_path, "a.conllu", CONLLU)
    assert training_reader(path, token_columns=("pos",)).read_all().inputs["pos"] == XPOS
    path = save(tmp_path, "b.conllu", "1\tHi\t_\tINTJ\t_\t_\t0\troot\t_\t_\n")
    reader = training_reader(path, token_columns=("pos",), label_column="deprel")
    assert reader.read_all().inputs["pos"] == [["INTJ"]]


def test_conllu_plus_names_its_columns(tmp_path):
    path = save(tmp_path, "a.conllup", "# global.columns = ID FORM NER\n1\tOslo\tB-LOC\n")
    assert pairs(path) == [(["Oslo"], ["B-LOC"])]


def test_a_missing_tag_is_unknown(tmp_path):
    with pytest.warns(TextmaxentWarning, match="unknown for 1 of 5 tokens.*line 5"):
        assert pairs(save(tmp_path, "a.conllu", CONLLU.replace("AUX", "_")))[0][1] == ["PRON", None, "PART"]
    with pytest.warns(TextmaxentWarning, match="unknown for 1 of 5 tokens.*line 2"):
        assert pairs(save(tmp_path, "a.conll", COLUMNS.replace("AUX", "_")))[0][1] == ["PRON", None, "PART"]


@pytest.mark.parametrize("tags", [["Case=Nom", "_"], ["B-PER", "_"]])
def test_an_underscore_may_be_a_value(tags):
    assert pairs([{"tokens": ["I", "go"], "tags": tags}] * 3)[0][1] == tags


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.conllu", CONLLU.replace("\tdo\tdo", "\tdo"), "line 5 has 9 column"),
        ("a.conllu", CONLLU.replace("2-3", "x"), "line 4 starts with 'x'"),
        ("a.conllu", CONLLU.replace("\n\n", "\n"), "line 3: the words.*not numbered"),
        ("a.conll", CHUNKS.replace("bark", "bark at"), "line 2 has 4 column"),
        ("a.conll", CHUNKS + "a B C D\nb C\n", "line 5 has 4 column"),
        ("a.pos", "a/X b/Y c/Z d/X e/Y\nf/X g\n", "line 2: 'g' is not word/TAG"),
        ("a.crfsuite", "X\ta=1\nY\tlength:2.5\n", "line 2: the feature 'length' has the value 2.5"),
    ],
    ids=range(7),
)
def test_a_broken_line_is_named(tmp_path, name, content, message):
    with pytest.raises(TextmaxentError, match=message):
        pairs(save(tmp_path, name, content))


def test_hashes_are_tokens_and_only_the_document_marker_is_dropped(tmp_path):
    content = "-DOCSTART- -X- O\n# # O\n#nlp NN B-X\n\n-DOCSTART- -X- O\n\n# sent_id = 2\nend NN O\nit NN O\n"
    assert pairs(save(tmp_path, "a.txt", content)) == [
        (["#", "#nlp"], ["O", "B-X"]),
        (["end", "it"], ["O", "O"]),
    ]


def test_between_tabs_a_token_may_hold_spaces_and_quotes(tmp_path):
    path = save(tmp_path, "a.conll", 'New York\tB\n"\tO\n10\u00a0000\tO\n"\tO\n')
    assert pairs(path)[0][0] == ["New York", '"', "10\u00a0000", '"']


def test_three_columns_are_word_pos_and_chunk(tmp_path):
    path = save(tmp_path, "a.txt", CHUNKS)
    examples = training_reader(path, token_columns=("pos", "0", "1")).read_all()
    assert examples.labels == [["B-NP", "B-VP"], ["B-NP"]]
    assert examples.inputs["pos"] == examples.inputs["1"] == [["NNS", "VBP"], ["NNS"]]
    assert examples.inputs["0"] == examples.inputs["word"]
    assert pairs(path, label_column="pos")[1] == (["Cats"], ["NNS"])


@pytest.mark.parametrize(
    ("column", "message"),
    [("chunk", "holds the labels"), ("2", "holds the labels"), ("3", "only 3 token column")],
)
def test_a_template_cannot_read_the_labels_or_beyond_them(tmp_path, column, message):
    with pytest.raises(TextmaxentError, match=message):
        training_reader(save(tmp_path, "a.txt", CHUNKS), token_columns=(column,))


def test_columns_name_those_of_a_column_file(tmp_path):
    path = save(tmp_path, "a.txt", "1 Dogs NNS\n2 bark VBP\n")
    assert pairs(path, columns=("n", "word", "kind")) == [(["Dogs", "bark"], ["NNS", "VBP"])]
    assert pairs(path, columns=("label", "word", "kind")) == [(["Dogs", "bark"], ["1", "2"])]
    with pytest.raises(TextmaxentError, match="gives 2 names"):
        pairs(path, columns=("word", "tag"))


@pytest.mark.parametrize("column", ["pos", "1"])
def test_a_file_to_be_tagged_may_lack_the_labels(tmp_path, column):
    schema = training_reader(save(tmp_path, "train.txt", CHUNKS), token_columns=(column,)).schema
    path = save(tmp_path, "new.txt", "Birds NNS\nsing VBP\n")
    assert model_reader(path, schema).read_all().inputs == {
        "word": [["Birds", "sing"]],
        column: [["NNS", "VBP"]],
    }
    with pytest.raises(TextmaxentError, match="no column of tags"):
        model_reader(path, schema, labelled=True)
    with pytest.raises(TextmaxentError, match=f"column\\({column}\\)"):
        texts(save(tmp_path, "raw.txt", "Birds sing in the morning.\n"), schema)


def test_a_model_keeps_to_the_column_that_it_was_trained_on(tmp_path):
    data = [{"tokens": ["a"], "pos_tags": ["DT"], "chunk_tags": ["B-NP"]}]
    schema = training_reader(data, label_column="pos_tags").schema
    for content in (CHUNKS, "Dogs NNS\nbark VBP\n"):
        reader = model_reader(save(tmp_path, "a.txt", content), schema, labelled=True)
        assert reader.read_all().labels[0] == ["NNS", "VBP"]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "Time flies\nDogs bark\n", ["Time flies", "Dogs bark"]),
        ("a.txt", "Time flies like an arrow .\n", ["Time flies like an arrow ."]),
        ("a.txt", "It rains .\nIt pours .\n", ["It rains .", "It pours ."]),
        ("a.txt", "Time flies.\n\nDogs bark.\n", ["Time flies.", "", "Dogs bark."]),
        ("a.txt", "我爱北京。\n天气很好。\n", ["我爱北京。", "天气很好。"]),
        ("a.txt", "Time\nflies\n\nHi\n", [["Time", "flies"], ["Hi"]]),
        ("a.csv", "id,text\n1,Time flies.\n", ["Time flies."]),
        ("a.tsv", "id\ttext\n1\tHi\n", ["Hi"]),
        ("a.jsonl", '{"tokens": ["New York", "."]}\n{"tokens": []}', [["New York", "."], []]),
    ],
)
def test_raw_text_stays_a_string_and_tokens_stay_a_list(tmp_path, name, content, expected):
    assert texts(save(tmp_path, name, content), TAGGER) == expected


def test_json_lines_of_tokens(tmp_path):
    lines = [json.dumps({"id": 1, "words": words, "upos": tags}) for words, tags in SENTENCES]
    assert pairs(save(tmp_path, "a.jsonl", "\n".join(lines))) == SENTENCES


def test_unequal_tokens_and_tags_name_the_sentence():
    data = [{"tokens": ["a"], "tags": ["X"]}, {"tokens": ["Dogs", "bark"], "tags": ["X"]}]
    with pytest.raises(TextmaxentError, match="row 2: the sentence 'Dogs bark' has 2 tokens but 1"):
        pairs(data)


def test_tokens_with_one_label_are_a_classifiers():
    assert pairs([{"tokens": ["a", "b"], "label": "x"}]) == [(["a", "b"], "x")]


def test_data_of_the_other_task_is_refused(tmp_path):
    with pytest.raises(TextmaxentError, match="Use a tagger"):
        pairs(save(tmp_path, "a.conllu", CONLLU), task="classify")
    with pytest.raises(TextmaxentError, match="a tagger needs tokens"):
        pairs(save(tmp_path, "a.csv", "text,label\nsome words,x\n"), task="tag")


def test_a_table_of_single_words_is_a_classifiers(tmp_path):
    assert pairs(save(tmp_path, "a.tsv", "Ann\tF\nBob\tM\nEve\tF\nTom\tM\n"))[1] == ("Bob", "M")


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("Sentence #,Word,Tag\nS1,I,PRON\n,do,AUX\n,n't,PART\nS2,#,SYM\n,vice-president,NOUN\n", {}),
        ("word,tag\n" + COLUMNS.replace(" ", ","), {"task": "tag"}),
        ("tokens,tags\nI do n't,PRON AUX PART\n# vice-president,SYM NOUN\n", {"task": "tag"}),
    ],
)
def test_tables_of_tokens(tmp_path, content, options):
    assert pairs(save(tmp_path, "a.csv", content), **options) == SENTENCES


def test_crfsuite_features(tmp_path):
    content = "B\tw[0]=Hi\tfirst=yes:1\toff=no:0\nO\tw[0]=10\\:30\tpath=a\\\\b\n\nO\n"
    reader = training_reader(save(tmp_path, "a.txt", content), token_columns=("features",))
    examples = reader.read_all()
    assert (reader.source.template, examples.labels) == ("crfsuite", [["B", "O"], ["O"]])
    assert examples.inputs == {
        "word": [["Hi", "10:30"], ["_"]],
        "features": [[["w[0]=Hi", "first=yes"], ["w[0]=10:30", "path=a\\b"]], [[]]],
    }


@pytest.mark.parametrize("label", [None, "ner_tags"])
def test_a_token_dataset_saved_as_csv_is_for_a_tagger(tmp_path, label):
    path = save(tmp_path, "a.csv", "tokens,ner_tags,genre\n\"['in', 'Rome']\",\"['O', 'B-LOC']\",news\n")
    assert pairs(path, label_column=label) == [(["in", "Rome"], ["O", "B-LOC"])]
    assert training_reader(path, label_column="genre").schema.task == "classify"
