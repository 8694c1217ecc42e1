"""The task and the columns are decided alike for every source, and doubt is refused with its flags."""

import re
import shlex

import pandas as pd
import pytest
from datasets import Dataset

from tests.data.helpers import pairs, save, training_reader
from tests.data.test_labels import WRITERS
from tests.support import refusal, run, run_json
from textmaxent import SequenceTagger, TextClassifier
from textmaxent.base.errors import TextmaxentError, TextmaxentWarning

pytestmark = pytest.mark.filterwarnings("error")

SENTENCES = [
    (["Ada", "Lin", "can't", "see", "Oslo"], ["B-PER", "I-PER", "O", "O", "B-LOC"]),
    (["Rain", "fell"], ["O", "O"]),
    (["To", "Rome", "!"], ["O", "B-LOC", "O"]),
]
TOKEN_ROWS = [(n, *token) for n, sentence in enumerate(SENTENCES) for token in zip(*sentence, strict=True)]
PAIRS = "".join(f"{n % 2}\t{n}\tIt rained all day {n}.\tThe day was very wet.\n" for n in range(12))


@pytest.fixture(params=[*WRITERS, "frame", "dataset", "records"])
def given(request, tmp_path):
    def data(rows, columns):
        frame = pd.DataFrame(rows, columns=columns.split(","))
        if request.param in WRITERS:
            WRITERS[request.param](frame, tmp_path / request.param)
            return tmp_path / request.param
        return {"frame": frame, "dataset": Dataset.from_pandas(frame), "records": frame.to_dict("records")}[
            request.param
        ]

    return data


def offered(*command):
    """Each reading's flags, and the rows that the refusal shows."""
    message, _, *shown = run(*command, code=2).stderr.splitlines()
    readings = re.split(r",? or (?=--)", re.split("[Gg]ive ", message)[-1])
    return [shlex.split(re.sub(r"( if .*|\.)$", "", reading)) for reading in readings], "\n".join(shown)


@pytest.mark.parametrize(
    "columns", ["sentence_id,words,labels", "Sentence #,Text,NER", "id,token,tag", "turn,word,label"]
)
def test_a_row_for_each_token(given, columns):
    assert pairs(given(TOKEN_ROWS, columns)) == SENTENCES


def test_sentence_ids_may_come_last(given):
    data = given([(word, tag, n) for n, word, tag in TOKEN_ROWS], "token,tag,sent_id")
    assert pairs(data) == pairs(data, task="tag") == SENTENCES


def test_sentence_numbers_may_restart_in_each_document(given):
    assert pairs(given([(n, 0, *rest) for n, *rest in TOKEN_ROWS], "doc_id,sent_id,word,tag")) == SENTENCES


@pytest.mark.parametrize("task", [None, "tag"])
@pytest.mark.parametrize("blank", ["\n", ",,\n"])
def test_blank_rows_end_sentences(tmp_path, task, blank):
    blocks = ("".join(f"{word},X,{tag}\n" for word, tag in zip(*one, strict=True)) for one in SENTENCES)
    path = save(tmp_path, "a.csv", "Text,Pos,Ner\n" + blank.join(blocks))
    assert pairs(path, task=task) == pairs(pd.read_csv(path, skip_blank_lines=False), task=task) == SENTENCES


def test_tokens_with_no_sentence_ends_are_refused(given):
    with pytest.raises(TextmaxentError, match="nothing shows where its sentences end"):
        pairs(given([row[1:] for row in TOKEN_ROWS] * 40, "text,ner"))


def test_single_words_may_be_texts_to_classify(given):
    rows = [(n, word, "name" if word.istitle() else "other") for n, (_, word, _) in enumerate(TOKEN_ROWS)]
    for columns in ("sentence_id,text,label", "id,word,label"):
        assert pairs(given(rows, columns)) == [row[1:] for row in rows]


@pytest.mark.parametrize("columns", ["tokens,ner_tags", "text,labels", "sentence,tags"])
def test_a_row_for_each_sentence(given, columns):
    assert pairs(given(SENTENCES, columns)) == SENTENCES
    if not columns.startswith("tokens"):
        assert pairs(given([(" ".join(words), tags) for words, tags in SENTENCES], columns)) == SENTENCES
    assert pairs(given([list(map(" ".join, one)) for one in SENTENCES], columns)) == SENTENCES


def test_what_a_dataset_writes_as_csv(tmp_path):
    long = (['"', "it's", "a b", "\\", "[", ","] * 20, ["O"] * 120)
    sentences = [*SENTENCES, long]
    cells = {"tokens": [words for words, _ in sentences], "ner_tags": [tags for _, tags in sentences]}
    Dataset.from_dict(cells).to_csv(tmp_path / "a.csv")
    assert pairs(tmp_path / "a.csv") == sentences
    Dataset.from_dict({"tokens": [["a"] * 2000], "ner_tags": [[0] * 2000]}).to_csv(tmp_path / "b.csv")
    with pytest.raises(TextmaxentError, match=r"line 2: .*cut short"):
        pairs(tmp_path / "b.csv", task="tag")


def test_an_intent_beside_slots_is_two_tasks(given):
    data = given([(*one, "go") for one in SENTENCES], "tokens,slots,intent")
    with pytest.raises(TextmaxentError, match=r"--label-column intent for a .* --label-column slots for a"):
        pairs(data)
    assert pairs(data, label_column="slots") == SENTENCES
    assert pairs(data, label_column="intent") == [(words, "go") for words, _ in SENTENCES]


@pytest.mark.parametrize(
    "header",
    ["Same?\t#ID\t#1 Line\t#2 Line\n", "是否\t编号\t句一\t句二\n", "Do they say the same thing\tn\tA\tB\n"],
)
def test_a_header_of_unknown_names(tmp_path, header):
    path, names = save(tmp_path, "a.tsv", header + PAIRS), header.rstrip().split("\t")
    (flags,), shown = offered("data", path)
    assert flags == ["--text-column", ",".join(names[2:]), "--label-column", names[0]]
    assert "It rained all day 2." in shown
    positions = ("--text-column", "3,4", "--label-column", "1")
    for options in (flags, positions, ("--columns", "label,n,a,b", "--text-column", "a,b")):
        assert run_json("data", path, *options)["label_counts"] == {"0": 6, "1": 6}


@pytest.mark.parametrize("header", ["What the customer wrote to us,Team that took it (final)", "0,1"])
def test_a_header_over_two_columns_is_never_an_example(tmp_path, header):
    path = save(tmp_path, "a.csv", f"{header}\n" + "My card is lost,cards\nIs there a fee,fees\n" * 6)
    (flags,), _ = offered("data", path)
    assert run_json("data", path, *flags)["label_counts"] == {"cards": 6, "fees": 6}


def column_file(folder, line):
    blocks = (
        "".join(line.format(n=n, word=word, tag=tag) + "\n" for n, (word, tag) in enumerate(tokens, 1))
        for tokens in (zip(*one, strict=True) for one in SENTENCES)
    )
    return save(folder, "a.bio", "\n".join(blocks))


@pytest.mark.parametrize("line", ["{tag}\t{word}", "{tag} NN {word}", "{n}\t{tag}\t{word}"])
def test_tags_before_words_are_refused(tmp_path, line):
    path = column_file(tmp_path, line)
    (flags, _), shown = offered("data", path)
    assert "Ada" in shown
    assert pairs(path, columns=tuple(flags[1].split(","))) == SENTENCES


@pytest.mark.parametrize("template", [(), ("-t", "ner")])
def test_two_layers_of_spans_are_refused(tmp_path, template):
    path = column_file(tmp_path, "{n}\t{word}\t{tag}\tO")
    path.write_text(path.read_text().replace("I-PER\tO", "I-PER\tB-ORG"))
    (outer, inner), shown = offered("data", path, *template)
    assert re.search(r"Lin +\| I-PER \| B-ORG", shown)
    assert run_json("data", path, *outer)["label_counts"] == {"O": 6, "B-LOC": 2, "B-PER": 1, "I-PER": 1}
    assert run_json("data", path, *inner)["label_counts"] == {"O": 9, "B-ORG": 1}


@pytest.mark.parametrize("last", ["{word}", "-"])
def test_lemmas_and_blanks_are_not_taken_for_tags(tmp_path, last):
    (flags, _), _ = offered("data", column_file(tmp_path, "{word}\t{tag}\t" + last))
    assert flags == ["--label-column", "pos"]


def test_a_refusal_shows_cells_as_text(tmp_path):
    _, shown = offered("data", save(tmp_path, "a.csv", 'text,stars\n"\x1b[2J\nError: no",1\nfine,1\n'))
    assert r"\x1b[2J\nError: no" in shown


@pytest.mark.parametrize(("read", "unread"), [("content", "title"), ("question", "passage")])
def test_a_second_text_is_reported(tmp_path, read, unread):
    rows = [(n, f"text {n % 2}", f"some other words {n}", "2024-01-02 10:00", n % 2) for n in range(10)]
    frame = pd.DataFrame(rows, columns=["id", read, unread, "date", "label"])
    frame.to_csv(tmp_path / "a.csv", index=False)
    command = ("train", tmp_path / "a.csv", "-o", tmp_path / "m.tmx")
    assert f"{unread}; to read it too, give --text-column {read},{unread}\n" in run(*command).stdout
    assert run_json(*command, "--text-column", f"{read},{unread}")["unread_text_columns"] == []
    with pytest.warns(TextmaxentWarning, match=re.escape(f"text_column={[read, unread]}")):
        TextClassifier().fit(frame)


def test_an_error_names_its_place(tmp_path, classifier):
    long = "a " * 5_000_001
    save(tmp_path, "docs/good/1.txt", long)
    frame = pd.DataFrame({"text": ["fine", long], "label": ["x", {"y": "z"}]}, index=[7, 9])
    for work, place in [
        (
            lambda: pairs(save(tmp_path, "a.csv", f"text,label\nfine,x\n{long},y\n")),
            r"a\.csv, line 3: .*limit",
        ),
        (lambda: pairs(tmp_path / "docs"), r"good/1\.txt.*limit"),
        (lambda: classifier.predict(frame), r"row 2 \(index 9\).*limit"),
        (lambda: classifier.predict(frame.text), r"Row 2 of X \(index 9\).*limit"),
        (lambda: classifier.predict(pd.Series(["a", None], index=[7, 9])), r"Row 2 of X \(index 9\)"),
        (lambda: TextClassifier().fit(["a", "b"], frame.label), r"row 2 \(index 9\).*'z'"),
        (lambda: SequenceTagger().fit([["a"], ["b", 3]], [["X"], ["Y", "Y"]]), r"Row 2 of X .* holds 3"),
    ]:
        with pytest.raises(TextmaxentError, match=place):
            work()


def test_a_label_and_a_text_on_each_line(tmp_path):
    path = save(tmp_path, "a.label", "NUM:date When was it built ?\nHUM:who  Who built it , and why ?\n\n")
    (flags,), _ = offered("train", path, "-o", tmp_path / "m.tmx")
    reader = training_reader(path, format=flags[1])
    assert reader.read_all().inputs == {"text": ["When was it built ?", "Who built it , and why ?"]}
    assert reader.read_all().labels == ["NUM:date", "HUM:who"]


@pytest.mark.parametrize("group", ["source {}", "S_{}"])
def test_short_texts_in_groups_are_no_sentences(given, group):
    rows = [
        (f"送餐{'很快' if n % 2 else '太慢'}", "POS" if n % 2 else "NEG", group.format(n // 4))
        for n in range(20)
    ]
    assert pairs(given(rows, "text,label,shop")) == [row[:2] for row in rows]


def test_words_in_groups_may_be_either(tmp_path):
    path = save(tmp_path, "a.csv", "token,label\n" + "hola,es\nmy,en\nfriend,en\n\n" * 4)
    assert "-t pos for a tagger, or -t text" in refusal("data", path)
    assert [run_json("data", path, "-t", template)["examples"] for template in ("pos", "text")] == [4, 12]


def test_span_tags_rival_a_last_column_of_other_tags(tmp_path):
    (spans, _), _ = offered("data", column_file(tmp_path, "{n}\t{word}\t{tag}\tcoder7"))
    assert spans == ["--label-column", "pos"]


def test_a_first_example_may_look_like_a_header(tmp_path):
    path = save(tmp_path, "a.csv", "play music,PlayMusic\n" + "My card is lost,cards\n" * 12)
    assert "read as a header" in run("data", path, "--text-column", 1, "--label-column", 2).stderr
    assert run_json("data", path, "--columns", "text,label")["examples"] == 13


def test_two_lists_beside_a_text_are_no_sentence(given):
    data = given([("It is about cats and dogs", ["Ada", "Lin"], ["cat", "dog"])], "abstract,authors,tags")
    with pytest.raises(TextmaxentError, match="Give --text-column abstract"):
        pairs(data)


def test_shuffled_tokens_are_refused(given):
    rows = [(n % 3, word, tag) for n, (_, word, tag) in enumerate(TOKEN_ROWS)]
    with pytest.raises(TextmaxentError, match="do not stand together"):
        pairs(given(rows, "sentence_id,word,tag"))


def test_tags_with_commas_between_are_no_labels(given):
    with pytest.raises(TextmaxentError, match="a tag for each word"):
        pairs(given([(" ".join(words), ",".join(tags)) for words, tags in SENTENCES], "text,label"))
