"""CSV and TSV as people save them."""

import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data.helpers import CLASSIFIER, model_reader, pairs, save, texts, training_reader
from textmaxent.base.errors import TextmaxentError, TextmaxentWarning
from textmaxent.base.examples import Schema
from textmaxent.data.formats import lines

pytestmark = pytest.mark.filterwarnings("error")

ROWS = [("Lost my card, sadly", "card"), ("Is there a fee?", "fee"), ("New card please", "card")]
BODY = '"Lost my card, sadly",card\nIs there a fee?,fee\nNew card please,card\n'
CLEAN = "text,label\n" + BODY


def written(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    return stream.getvalue()


SAVED_FORMS = {
    "clean": CLEAN,
    "semicolons": "text;label\n" + written(ROWS, delimiter=";"),
    "tabs": "text\tlabel\n" + written(ROWS, delimiter="\t"),
    "bars": "text|label\n" + written(ROWS, delimiter="|"),
    "separator line": "sep=:\ntext:label\n" + written(ROWS, delimiter=":"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "title": "Support tickets\n\n" + CLEAN,
    "title that is a usual name": "Review,\n" + CLEAN,
    "export details": "Exported,2024-01-02\nRows,3\n" + CLEAN,
    "blank rows": "\n" + CLEAN.replace("fee\n", "fee\n\n  \n,\n") + ",\n\n",
    "header case and spaces": " TEXT , Label \n" + BODY,
    "all quoted": written([("text", "label"), *ROWS], quoting=csv.QUOTE_ALL),
    "spaces after separators": "label, text\n" + "".join(f'{y}, "{text}"\n' for text, y in ROWS),
    "separator at each end": CLEAN.replace("\n", ",\n"),
    "index and extra columns": written([("", "text", "note", "label"), *((1, t, "", y) for t, y in ROWS)]),
    "other usual names": "review,category\n" + BODY,
    "no header": BODY,
    "no header, label first": written(row[::-1] for row in ROWS),
    "no header, with a title": "# Exported today\n" + written(row[::-1] for row in ROWS),
    "joined files": CLEAN.replace("fee\n", "fee\n\ufefftext,label\n"),
    "code fence": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("form", SAVED_FORMS)
@pytest.mark.parametrize("name", ["data.csv", "DATA.TSV", "data.txt"])
def test_every_saved_form_reads_as_the_clean_file(tmp_path, form, name):
    assert pairs(save(tmp_path, name, SAVED_FORMS[form])) == ROWS


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_model_reads_the_same_texts_from_every_saved_form(tmp_path, form):
    assert texts(save(tmp_path, "data.csv", SAVED_FORMS[form])) == [text for text, _ in ROWS]


def test_gzip(tmp_path):
    packed = gzip.compress(CLEAN.encode())
    assert pairs(save(tmp_path, "data.csv.gz", packed)) == ROWS
    with pytest.raises(TextmaxentError, match="not a whole gzip file"):
        pairs(save(tmp_path, "cut.csv.gz", packed[:-12]))


def test_values_are_kept_as_typed(tmp_path):
    rows = [("NA", "007"), ("null", "7"), ("None", "très bon"), (" padded ", "-1"), ("text", "N/A")]
    assert pairs(save(tmp_path, "data.csv", written([("text", "label"), *rows]))) == rows


def test_a_label_is_the_same_with_outer_spaces_or_decomposed_accents(tmp_path):
    path = save(tmp_path, "data.csv", "text,label\na,caf\u00e9\nb, cafe\u0301 \n")
    assert pairs(path) == [("a", "caf\u00e9"), ("b", "caf\u00e9")]


def test_stray_quotes_in_tsv_merge_no_rows(tmp_path):
    rows = [('"Never closed', "ham"), ("between", "spam"), ('closed here"', "ham"), ('"Whole"', "ham")]
    assert pairs(save(tmp_path, "a.tsv", "".join(f"{y}\t{text}\n" for text, y in rows))) == rows
    assert pairs(save(tmp_path, "b.tsv", "".join(f"{text}\t{y}\n" for text, y in rows))) == rows


@pytest.mark.parametrize("closing", ['x"\ty', 'x\ty"', '"x" y\tz'])
def test_quotes_in_a_tsv_of_pairs_merge_nothing(tmp_path, closing):
    rows = ["a\tb"] * 1200 + ['a\t"Open', "c\td", closing]
    path = save(tmp_path, "a.tsv", "label\tone\ttwo\n" + "".join(f"1\t{row}\n" for row in rows))
    inputs = training_reader(path, text_columns=("one,two",)).read_all().inputs
    assert list(map("\t".join, zip(*inputs.values(), strict=True))) == rows


@pytest.mark.parametrize("separator", ",\t")
def test_a_stray_quote_among_quoted_cells_is_refused(tmp_path, separator):
    content = '"text","label"\n"fine","a"\n"he said "no" to me","b"\n"good","a"\n'
    with pytest.raises(TextmaxentError, match="line 3 has a stray double quote"):
        pairs(save(tmp_path, "a.csv", content.replace(",", separator)))


def test_a_stray_quote_in_csv_merges_no_rows(tmp_path):
    content = 'text,label\n"Never closed,a\n"Fine" words,b\n'
    with pytest.warns(TextmaxentWarning, match="line 2 has a stray double quote"):
        assert pairs(save(tmp_path, "a.csv", content)) == [('"Never closed', "a"), ('"Fine" words', "b")]
    with pytest.raises(TextmaxentError, match="line 2 has a stray double quote"):
        pairs(save(tmp_path, "b.csv", content + '"one, two",c\n'))


@pytest.mark.parametrize("n_before", [3, 3000])
def test_cells_may_spill_into_columns_with_no_name(tmp_path, n_before):
    content = "label,text,,\n" + "a,fine,,\n" * n_before
    with pytest.warns(TextmaxentWarning, match=f"line {n_before + 2} has cells after those of label, text"):
        *_, (examples, rows) = training_reader(save(tmp_path, "a.csv", content + "b,one, two, three\n"))
    assert (examples.labels[-1], [cells[-1] for cells in rows.columns.values()]) == (
        "b",
        ["b", "one", " two", " three"],
    )
    with pytest.raises(TextmaxentError, match="has 3 cells"):
        pairs(save(tmp_path, "b.csv", content + "b,one, two,,\n"))


@given(
    cells=st.lists(st.text(' ab,;"\n\r', min_size=1, max_size=8), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t"),
    label_first=st.booleans(),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path, cells, separator, label_first):
    rows = [(cell, "x") for cell in cells]
    table = [row[:: -1 if label_first else 1] for row in [("text", "label"), *rows]]
    assert pairs(save(tmp_path, "data.csv", written(table, delimiter=separator))) == rows


def test_a_first_cell_of_very_many_lines(tmp_path):
    rows = [('a "line"\n' * 3000, "x"), ("short", "y")]
    for separator in ",\t":
        content = written([("label", "text"), *(row[::-1] for row in rows)], delimiter=separator)
        assert pairs(save(tmp_path, "data.csv", content)) == rows


def test_long_documents_without_a_header(tmp_path):
    rows = [(f"post {number}, line\n" * 150 + "\nend\n" * 75, "x") for number in range(5)]
    assert pairs(save(tmp_path, "data.csv", written(rows))) == rows


def test_a_very_long_cell(tmp_path):
    text = "word, " * 200_000
    assert pairs(save(tmp_path, "data.csv", f'text,label\n"{text}",a\n')) == [(text, "a")]


def test_a_line_beyond_the_limit_is_refused(tmp_path):
    path = save(tmp_path, "data.csv", "text,label\n" + "a" * lines.MAX_LINE_LENGTH + ",b\n")
    with pytest.raises(TextmaxentError, match="line 2 is longer than the limit"):
        pairs(path)


@pytest.mark.parametrize(
    "content",
    [
        'text\none, two\n""\nlast\n""\n',
        'text\n"one, two"\n\nlast\n""\n\n',
        'id,text\n1,"one, two"\n2,\n3,last\n4,',
    ],
)
def test_an_empty_text_keeps_its_row(tmp_path, content):
    assert texts(save(tmp_path, "data.csv", content)) == ["one, two", "", "last", ""]


def test_bytes_that_are_not_utf8_name_the_line_and_the_option(tmp_path):
    content = "text,label\n" + "plain words,a\n" * 3000 + "café,b\n"
    path = save(tmp_path, "data.csv", content.encode("cp1252"))
    with pytest.raises(TextmaxentError, match=r"data.csv, line 3002 is not UTF-8.*--encoding"):
        pairs(path)
    assert pairs(path, encoding="cp1252")[-1] == ("café", "b")


def test_encodings(tmp_path):
    path = save(tmp_path, "data.csv", CLEAN.encode("utf-16"))
    assert pairs(path, encoding="utf-16") == ROWS
    with pytest.raises(TextmaxentError, match="not a known encoding"):
        pairs(path, encoding="hex")


def test_an_unquoted_comma_is_refused_with_its_line(tmp_path):
    path = save(tmp_path, "data.csv", 'text,label\n"two\nlines",a\none, two,b\n')
    with pytest.raises(TextmaxentError, match=r"line 4 has 3 cells.*double quotes"):
        pairs(path)


def test_a_short_row_is_reported(tmp_path):
    with pytest.warns(TextmaxentWarning, match="line 3 has only 1 of the 2 columns"):
        assert texts(save(tmp_path, "data.csv", "text,label\na,x\nb\n")) == ["a", "b"]


def test_a_label_that_is_a_usual_name_is_no_header(tmp_path):
    rows = [("How do I pay?", "question"), ("It is very good", "review"), ("Is it open now?", "question")]
    assert pairs(save(tmp_path, "data.tsv", "".join(f"{y}\t{text}\n" for text, y in rows))) == rows


def test_a_text_that_is_a_usual_name_is_no_header(tmp_path):
    assert texts(save(tmp_path, "data.csv", ",text\n0,question\n1,text\n")) == ["question", "text"]


def test_columns_name_a_file_without_a_header(tmp_path):
    path = save(tmp_path, "data.csv", "1,a b,x\n2,c d,y\n")
    with pytest.raises(TextmaxentError, match=r"no header.*--columns"):
        pairs(path)
    assert pairs(path, columns=("id", "text", "label")) == [("a b", "x"), ("c d", "y")]
    assert pairs(path, text_columns=("2",), label_column="3") == [("a b", "x"), ("c d", "y")]
    with pytest.raises(TextmaxentError, match=r"gives 2 names.*has 3 columns"):
        pairs(path, columns=("text", "label"))


def test_columns_do_not_turn_a_header_into_an_example(tmp_path):
    assert pairs(save(tmp_path, "data.csv", CLEAN), columns=("text", "label")) == ROWS


def test_a_model_names_the_columns_of_a_file_without_a_header(tmp_path):
    schema = Schema("classify", (), "label", ("verb", "noun"), header=("verb", "label", "noun"))
    for content in ("eat,N,fish\neat,V,rice\n", "eat,fish\neat,rice\n"):
        examples = model_reader(save(tmp_path, "data.csv", content), schema).read_all()
        assert examples.inputs == {"verb": ["eat", "eat"], "noun": ["fish", "rice"]}


def test_a_model_finds_the_text_in_a_few_rows_without_a_header(tmp_path):
    assert texts(save(tmp_path, "data.tsv", "ham\tSee you at six!\n")) == ["See you at six!"]


def test_commas_in_sentences_do_not_silently_cut_them(tmp_path):
    path = save(tmp_path, "data.csv", "Hello, where is my card?\nThanks, that was quick!\n")
    with pytest.raises(TextmaxentError, match="--columns"):
        texts(path)
    assert texts(path, columns=("text",)) == ["Hello, where is my card?", "Thanks, that was quick!"]


def test_the_names_that_a_user_gives_find_the_header(tmp_path):
    path = save(tmp_path, "data.csv", "Survey,2024\nHow did we do today?,Mood of the caller\n" + BODY)
    reader = training_reader(path, text_columns=("how did we do today?",), label_column="Mood of the caller")
    assert reader.read_all().labels == ["card", "fee", "card"]
    assert texts(path, reader.schema) == [text for text, _ in ROWS]


def test_repeated_names_are_not_guessed_between(tmp_path):
    path = save(tmp_path, "data.csv", "text,text,label\na,b,x\n")
    with pytest.raises(TextmaxentError, match=r"'text \(1\)', 'text \(2\)'"):
        pairs(path)
    assert texts(path, CLASSIFIER, text_columns=("text (2)",)) == ["b"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("a.csv", "", "is empty"), ("a.txt", "\n", "is empty"), ("a.csv", "text,label\n", "has no examples")],
)
def test_a_file_without_examples(tmp_path, name, content, message):
    with pytest.raises(TextmaxentError, match=message):
        pairs(save(tmp_path, name, content))
