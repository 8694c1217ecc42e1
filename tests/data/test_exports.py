"""Each annotation tool's export is read by that tool's rules."""

import json
from pathlib import Path

import pandas as pd
import pytest

from tests.data.helpers import save
from tests.support import refusal, run, run_json, run_jsonl
from textmaxent import Data, SequenceTagger, TextClassifier, TextmaxentError

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")

TEXTS = ["the kettle leaks badly", "my bill is too high", "no parcel came today", "the lid came off"]
SENTENCE = "Ada King left Lima"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, records):
    if name.endswith(".csv"):
        rows = [
            {key: json.dumps(v) if isinstance(v, list | dict) else v for key, v in one.items()}
            for one in records
        ]
        pd.DataFrame(rows, dtype=object).sort_index(axis=1).to_csv(name, index=False)
    else:
        Path(name).write_text("\n".join(map(json.dumps, records)) if "jsonl" in name else json.dumps(records))
    return name


def read(name, *options):
    """Return the labels of the examples that are kept, and the warnings."""
    done = run("data", name, "--first", 99, "--json", *options)
    return [one["label"] for one in json.loads(done.stdout)["first"]], done.stderr


def labels(name, *options):
    return read(name, *options)[0]


def annotation(who=1, control="topic", **value):
    result = (
        [{"from_name": control, "to_name": "body", "type": next(iter(value)), "value": value}]
        if value
        else []
    )
    return {"completed_by": who, "result": result}


def spans(who, *found):
    values = ({"start": start, "end": end, "labels": [label]} for start, end, label in found)
    return {"completed_by": who, "result": [annotation(who, "ner", **value)["result"][0] for value in values]}


def studio(*by_task, texts=TEXTS, **data):
    pairs = enumerate(zip(texts, by_task, strict=False))
    return write(
        "ls.json", [{"id": n, "data": {"body": text, **data}, "annotations": own} for n, (text, own) in pairs]
    )


def test_label_studios_data_is_only_input():
    name = studio([annotation(choices=["a"])], [annotation(choices=["b"])], label="old", text="a title")
    found = run_json("data", name)
    assert (found["format"], found["text_columns"], labels(name)) == ("label-studio", ["body"], ["a", "b"])
    assert labels(name, "--label-column", "label") == ["old", "old"]
    model = TextClassifier().fit(TEXTS[:2], ["a", "b"])  # Its own label column is called `label`.
    assert model.set_params(text_column="body").score(name) == 1
    assert labels(studio([spans(1, (0, 3, "P"))], texts=[SENTENCE], label="x")) == [["B-P", "O", "O", "O"]]


def test_the_majority_of_annotators_decides():
    def votes(labels, annotators=(1, 2, 3)):
        return [annotation(who, choices=[label]) for who, label in zip(annotators, labels, strict=False)]

    checked = [annotation(choices=["c"]) | {"ground_truth": True}, *votes("aa")]
    found, warnings = read(studio(votes("aab"), votes("ab"), votes("ab", (1, 1)), checked))
    assert found == ["a", "b", "c"]
    assert "disagree on 2 of 4 texts" in warnings and "in 1 a tie" in warnings


def test_annotators_vote_on_each_label_and_each_span():
    lists = [annotation(who, choices=list(own)) for who, own in enumerate(["ab", "ac", "b"])]
    assert labels(studio(lists, [annotation()])) == [["a", "b"], []]
    name, place = (0, 8, "P"), (14, 18, "L")
    tasks = [spans(1, name), spans(2, name, place), spans(3)], [spans(1, name), spans(2, name, place)]
    assert labels(studio(*tasks, texts=[SENTENCE] * 2)) == [
        ["B-P", "I-P", "O", "O"],
        ["B-P", "I-P", "O", None],
    ]


def test_skipped_unopened_and_empty_tasks():
    skipped = [annotation(choices=["b"]) | {"was_cancelled": True}]
    name = studio([annotation(choices=["a"])], skipped, [], [annotation()])
    assert (labels(name), run_json("data", name)["unlabelled"]) == (["a"], 3)
    assert labels(name, "--multi-label") == [["a"], []]
    assert "none of its texts has been annotated" in refusal("train", studio([], skipped), "-o", "m.tmx")


def test_a_multi_label_model_reads_an_empty_annotation_as_no_label():
    model = TextClassifier(multi_label=True).fit(TEXTS[:2], ["a", "b"])
    assert model.evaluate(studio([annotation(choices=["a"])], [annotation()], []))["examples"] == 2


def test_taxonomies_ratings_and_types_that_are_not_read():
    paths = [annotation(taxonomy=[["home"], ["home", "kettle"]])], [annotation(taxonomy=[["bill"]])]
    assert labels(studio(*paths)) == ["home / kettle", "bill"]
    assert labels(studio([annotation(rating=4)])) == ["4"]
    assert "type rectanglelabels" in refusal("data", studio([annotation(rectanglelabels=["a"])]))


def test_several_controls_need_a_flag_or_a_task():
    both = {"result": annotation(choices=["a"])["result"] + spans(1, (0, 3, "P"))["result"]}
    name = studio([both], texts=[SENTENCE])
    assert "--label-column topic or --label-column ner" in refusal("data", name)
    assert labels(name, "-t", "text") == labels(name, "--label-column", "topic") == ["a"]
    assert labels(name, "-t", "ner") == labels(name, "--label-column", "ner") == [["B-P", "O", "O", "O"]]


def flat(number, choice, who):
    answer = {"topic": choice} if choice else {}
    done = {"annotator": who, "annotation_id": who and 10 * number + who, "lead_time": who and 1.5}
    return {"text": TEXTS[number], "label": "xy"[number % 2], "id": number, **answer, **done}


def test_label_studios_flat_exports():
    rows = [flat(0, "a", 1), flat(0, "b", 2), flat(0, "b", 3), flat(1, "a", 1), flat(2, None, None)]
    assert labels(write("min.json", rows)) == ["b", "a"]
    assert "--label-column label or --label-column topic" in refusal("data", write("ls.csv", rows))
    assert labels("ls.csv", "--label-column", "topic") == ["b", "a"]
    rows.append(flat(3, {"choices": ["a", "b"]}, 1))
    assert (
        labels(write("ls.csv", rows), "--label-column", "topic")
        == labels(write("min.json", rows))
        == [["b"], ["a"], ["a", "b"]]
    )


def binary(*answers):
    records = [{"text": TEXTS[n], "label": label, "answer": answer} for n, label, answer in answers]
    return write("p.jsonl", records)


def test_prodigys_yes_or_no():
    assert labels(binary((0, "A", "accept"), (1, "A", "reject"), (2, "A", "ignore"))) == ["A", "not A"]
    both = [
        (0, "A", "accept"),
        (1, "A", "reject"),
        (0, "B", "reject"),
        (1, "B", "reject"),
        (2, "B", "accept"),
    ]
    found, warnings = read(binary(*both))
    assert found == [["A"], []]
    assert "lack an answer for some label, such as 'A'" in warnings
    assert labels("p.jsonl", "--multi-label") == [["A"], [], ["B"]]


def test_prodigys_choices_overrule_an_imported_label():
    def record(n, chosen, answer="accept", who="a"):
        marks = {"_input_hash": n, "_view_id": "choice", "_annotator_id": who, "options": [{"id": "A"}]}
        return {"text": TEXTS[n], "label": "old", "accept": chosen, "answer": answer, **marks}

    others = [record(0, ["B"], who=who) for who in "bc"]
    name = write(
        "p.jsonl", [record(0, ["A"]), record(1, []), record(2, ["A"], "reject"), record(3, ["A"]), *others]
    )
    assert labels(name) == ["B", "A"]
    TextClassifier().fit(name).save("m.tmx")
    assert len(run_jsonl("predict", "m.tmx", name)) == 6


def test_prodigys_binary_spans_say_nothing_of_other_tokens():
    def record(start, end, answer):
        return {
            "text": SENTENCE,
            "spans": [{"start": start, "end": end, "label": "P"}],
            "answer": answer,
            "_view_id": "ner",
        }

    name = write("p.jsonl", [record(0, 8, "accept"), record(9, 13, "reject"), record(14, 18, "accept")])
    assert labels(name) == [["B-P", "I-P", None, "B-P"]]


@pytest.mark.parametrize(("text", "marks"), [("text", {"Comments": []}), ("text", {}), ("data", {})])
def test_doccanos_single_choices(text, marks):
    records = [{"id": n, text: TEXTS[n], "label": own, **marks} for n, own in enumerate([["a"], [], ["b"]])]
    assert labels(write("d.jsonl", records)) == ["a", "b"]
    assert labels("d.jsonl", "--multi-label") == [["a"], [], ["b"]]


def test_doccanos_annotators_and_unopened_texts():
    def export(*lists):
        return [
            {"id": n, "text": f"Ada left {n}", "label": own, "Comments": []} for n, own in enumerate(lists)
        ]

    assert labels(write("d.jsonl", export(["a"], []) + export(["b"], ["a"]) + export(["b"], []))) == [
        "b",
        "a",
    ]
    name = [[0, 3, "P"]]
    assert labels(write("d.jsonl", export([], name, *[[]] * 10))) == [["O"] * 3, ["B-P", "O", "O"]]
    assert len(labels(write("d.jsonl", export([], name, [])))) == 3


def test_doccanos_other_forms(tmp_path):
    table = save(
        tmp_path, "d.csv", "id,text,label,Comments\n1,one text,a#b,\n2,two texts,C#,\n3,and more,,\n"
    )
    assert labels(table) == [["a", "b"], ["C#"], []]
    old = {"id": 1, "text": "hi there", "annotation_approver": None, "meta": {}}
    votes = [{"label": label, "user": user} for user, label in enumerate([4, 5, 5])]
    assert labels(write("d.jsonl", [old | {"annotations": votes}])) == ["5"]
    both = {"id": 1, "text": SENTENCE, "cats": ["go"], "entities": [[0, 3, "P"]], "Comments": []}
    assert "--label-column cats or --label-column entities" in refusal("data", write("d.jsonl", [both]))


PAIRS = [[SENTENCE, {"entities": [[0, 8, "P"]]}], ["Nobody", {"entities": []}], ["Unseen", {}]]


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.json", PAIRS), ("a.jsonl", PAIRS), ("a.json", {"classes": ["P"], "annotations": [None, *PAIRS]})],
)
def test_spacys_pairs(name, content):
    assert labels(write(name, content)) == [["B-P", "I-P", "O", "O"], ["O"]]


def test_spacys_pairs_in_python():
    assert SequenceTagger().fit(map(tuple, PAIRS)).classes_.tolist() == ["B-P", "I-P", "O"]
    cats = [(text, {"cats": {"a": float(n % 2), "b": float(1 - n % 2)}}) for n, text in enumerate(TEXTS)]
    assert TextClassifier().fit(cats).predict(TEXTS).tolist() == list("baba")


def test_a_missing_category_is_unknown():
    import spacy
    from spacy.tokens import DocBin

    docs = list(spacy.blank("en").pipe(TEXTS[:3]))
    for doc, cats in zip(docs, [{"a": 1, "b": 1}, {"a": 1}, {"a": 1, "b": 0}], strict=True):
        doc.cats = cats
    DocBin(docs=docs).to_disk("a.spacy")
    found, warnings = read("a.spacy")
    assert found == [["a", "b"], ["a"]] and "A missing answer is unknown" in warnings


RASA = """\
version: "3.1"
nlu:
- intent: no
  examples: |
    - to [New York](city:NYC) or [Rome]{"entity": "city", "role": "to"}
    # a comment
    - not [Lima][{"entity": "city"}]
- synonym: NYC
  examples: |
    - big apple
- intent: faq/hours
  examples:
  - text: |
      open [sic] today
    metadata: {a: 1}
"""


def test_rasa(tmp_path):
    path = save(tmp_path, "nlu.yml", RASA)
    assert labels(path) == ["no", "no", "faq/hours"]
    first = run_json("data", path)["first"][0]
    assert (first["inputs"]["text"], first["place"][-6:]) == ("to New York or Rome", "line 5")
    assert labels(path, "-t", "ner")[:2] == [["O", "B-city", "I-city", "O", "B-city"], ["O", "B-city"]]
    assert "not Rasa's training data" in refusal("data", save(tmp_path, "domain.yml", "intents:\n- greet\n"))


def test_rasas_json_may_have_synonyms_but_not_inclusive_ends():
    def export(end, value):
        entity = {"start": 3, "end": end, "entity": "city", "value": value}
        example = {"text": "to NYC now", "intent": "go", "entities": [entity]}
        return write(
            "r.json", {"rasa_nlu_data": {"common_examples": [example], "entity_synonyms": [{"value": "x"}]}}
        )

    assert labels(export(6, "New York")) == ["go"]
    assert labels("r.json", "--label-column", "entities") == [["O", "B-city", "O"]]
    assert "the end is not included" in refusal("data", export(5, "NYC"), "-t", "ner")


@pytest.mark.parametrize(
    "answer", [{"marks": [{"label": ["P"], "points": [{"start": 0}]}]}, {"label": {"P": {"Ada": [[0, 2]]}}}]
)
def test_other_shapes_of_spans_are_refused_with_those_that_are_read(answer):
    message = refusal("train", write("a.jsonl", [{"text": SENTENCE, **answer}] * 3), "-o", "m.tmx")
    assert '[[0, 4, "PER"]]' in message and "--label-column" not in message


def test_a_hint_offers_only_columns_that_could_be_labels(tmp_path):
    rows = [
        {"id": n, "user_id": n % 3, "code": f"k{n}", "text": f"a text of {n}", "notes": "", "site": "web"}
        for n in range(30)
    ]
    message = refusal("train", write("a.csv", rows), "-o", "m.tmx")
    assert "has no labels" in message and "--label-column" not in message
    teams = write("b.csv", [row | {"team": "ab"[row["id"] % 2]} for row in rows])
    assert refusal("data", teams).count("--label-column") == 1
    for content, has_hint in (("a: 1\nb: 2\na: 3\nb: 4\n", False), ("x hi\ny go\nx ho\ny up\n", True)):
        assert ("label-text" in refusal("train", save(tmp_path, "c.txt", content), "-o", "m.tmx")) == has_hint


def test_python_messages_name_keywords_that_work(tmp_path):
    with pytest.raises(TextmaxentError, match="Give label_column='team'") as caught:
        TextClassifier().fit({"text": TEXTS, "team": list("abab")})
    assert "--" not in str(caught.value)
    path = save(tmp_path, "a.csv", "text,label\ncafé,a\ntea,b\n".encode("cp1252"))
    with pytest.raises(TextmaxentError, match=r"Data\(path, encoding=\.\.\.\)"):
        TextClassifier().fit(path)
    assert TextClassifier().fit(Data(path, encoding="cp1252")).predict(["café"]).tolist() == ["a"]


@pytest.mark.parametrize("tags", [("b-per", "i-per", "o"), ("PER-B", "PER-I", "O")])
def test_misspelt_span_tags_are_refused(tmp_path, tags):
    path = save(tmp_path, "a.conll", "Ada {}\nKing {}\nleft {}\n\n".format(*tags) * 3)
    assert "as in B-PER" in refusal("train", path, "-o", "m.tmx")


def test_tokens_that_look_like_markup_survive_a_column_file(tagger_path):
    sentences = [["-DOCSTART-", "x"], ["a", "-DOCSTART-", "```", "# a = b", "\\-DOCSTART-", "#", "\\n"]]
    run("tag", tagger_path, write("a.jsonl", [{"tokens": one} for one in sentences]), "-o", "a.conll")
    assert [one["inputs"]["word"] for one in run_json("data", "a.conll")["first"]] == sentences


def test_a_flat_exports_answers_may_be_long_or_come_late():
    unopened = [flat(0, None, None) | {"id": -n} for n in range(1, 2100)]
    rows = [flat(n, f"a complaint about the {'bill' if n % 2 else 'kettle'}", 1) for n in range(4)]
    assert {label.split()[0] for label in labels(write("min.json", unopened + rows))} == {"a"}


def test_an_exports_imported_column_is_not_named_by_another_batchs_flag():
    table = write("a.csv", [{"text": text, "label": "old"} for text in TEXTS])
    export = studio([annotation(choices=["new"])], label="old", texts=["other words here"])
    assert run_json("train", table, export, "--label-column", "label", "-o", "m.tmx")["labels"] == 2


def test_files_that_only_resemble_doccanos():
    tweets = [
        {"id": n, "text": text, "sentiment": "ab"[n % 2], "entities": ["Acme"]}
        for n, text in enumerate(TEXTS)
    ]
    dated = [
        {"id": n, "data": "2026-01-01", "review": text, "label": "ab"[n % 2]} for n, text in enumerate(TEXTS)
    ]
    for name in (write("a.jsonl", tweets), write("a.csv", dated)):
        assert run_json("data", name)["format"] != "doccano" and labels(name) == list("abab")
    relations = {
        "id": 1,
        "text": SENTENCE,
        "label": "old",
        "entities": [[0, 3, "P"]],
        "relations": [],
        "Comments": [],
    }
    assert labels(write("d.jsonl", [relations])) == [["B-P", "O", "O", "O"]]


def test_prodigys_passes_reviews_and_pairs():
    def record(who, *found, view="ner_manual"):
        marks = {"answer": "accept", "_annotator_id": who, "_view_id": view}
        return {
            "text": SENTENCE,
            "spans": [dict(zip(("start", "end", "label"), one, strict=True)) for one in found],
            **marks,
        }

    name, place = (0, 3, "P"), (14, 18, "L")
    assert labels(write("p.jsonl", [record("a", name), record("a", place)])) == [["B-P", "O", "O", "B-L"]]
    assert labels(write("p.jsonl", [record("a", name), record("b", place, view="review")])) == [
        ["O", "O", "O", "B-L"]
    ]
    assert "where spans belong" in refusal("data", write("p.jsonl", [record("a") | {"spans": "garbage"}]))
    pairs = [
        {"text": "the same", "other": text, "accept": ["ab"[n % 2]], "answer": "accept"}
        for n, text in enumerate(TEXTS)
    ]
    assert labels(write("p.jsonl", pairs)) == list("abab")


def test_a_yes_or_no_is_not_added_to_other_labels(classifier_path):
    name = binary((0, "billing", "accept"), (1, "billing", "reject"))
    assert "says only whether 'billing' applies" in refusal("update", classifier_path, name, "-o", "m.tmx")
