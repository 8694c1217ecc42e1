import csv
import io
import json
import warnings

import pytest

from tests.data.helpers import save
from tests.support import refusal, run, run_json
from textmaxent import SequenceTagger
from textmaxent.base.errors import TextmaxentError, TextmaxentWarning
from textmaxent.data.inputs import Input
from textmaxent.training.held_out import assign_folds
from textmaxent.training.preparing import ModelSpec
from textmaxent.training.run import open_job

TEXTS = ["Ada King left Lima. We stayed.", "Nothing here"]
SPANS = [[(0, 8, "PER"), (14, 18, "LOC")], []]
TAGGED = ["Ada/B-PER King/I-PER left Lima/B-LOC .", "We stayed .", "Nothing here"]
STATED = [{"start": a, "end": b, "text": TEXTS[0][a:b], "labels": [label]} for a, b, label in SPANS[0]]


def shown(examples):
    (sentences,) = examples.inputs.values()
    return [
        " ".join(f"{token}/{tag}".removesuffix("/O") for token, tag in zip(*pair, strict=True))
        for pair in zip(sentences, examples.labels, strict=True)
    ]


def prepared(data, label=None, template=None):
    return open_job(Input(data, labels=label), ModelSpec(template))


def read(data, **options):
    return shown(prepared(data, **options).reader.read_all())


def one(text, *spans):
    return read([{"text": text, "label": list(spans)}])


def given(*data):
    return SequenceTagger()._open_job(*data, *[None] * (3 - len(data))).reader.read_all()


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def table(*rows):
    out = io.StringIO()
    csv.writer(out).writerows(rows)
    return out.getvalue()


def task(text, *annotations):
    return {"id": 1, "annotations": list(annotations), "data": {"text": text}, "predictions": []}


def annotation(*found, **more):
    return {"id": 7, "result": [{"from_name": "ner", "value": value} for value in found], **more}


def docs():
    import spacy

    made = list(spacy.blank("en").pipe(TEXTS))
    for doc, spans in zip(made, SPANS, strict=True):
        doc.ents = [doc.char_span(*span) for span in spans]
    return made


EXPORTS = {
    "doccano.jsonl": lines(*({"text": a, "label": b} for a, b in zip(TEXTS, SPANS, strict=True))),
    "old.jsonl": lines(*({"data": a, "labels": b} for a, b in zip(TEXTS, SPANS, strict=True))),
    "relations.jsonl": lines(
        {
            "text": TEXTS[0],
            "entities": [{"label": c, "start_offset": a, "end_offset": b} for a, b, c in SPANS[0]],
        },
        {"text": TEXTS[1], "entities": [], "relations": []},
    ),
    "prodigy.jsonl": lines(
        {
            "text": TEXTS[0],
            "tokens": [{"text": "Ada", "start": 0, "end": 3, "id": 0}],
            "spans": [{"start": a, "end": b, "label": c} for a, b, c in SPANS[0]],
            "answer": "accept",
        },
        {"text": TEXTS[1], "answer": "accept"},
    ),
    "full.json": json.dumps(
        [
            task(TEXTS[0], annotation(*STATED), annotation(was_cancelled=True)),
            task(TEXTS[1], annotation(ground_truth=True), annotation(*STATED)),
        ]
    ),
    "min.json": json.dumps(
        [{"text": TEXTS[0], "label": STATED, "annotation_id": 1}, {"text": TEXTS[1], "annotation_id": 2}]
    ),
    "studio.csv": table(
        ("Annotation ID", "label", "text"), (1, json.dumps(STATED), TEXTS[0]), (2, "", TEXTS[1])
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_needs_no_option(tmp_path, name):
    found = prepared(save(tmp_path, name, EXPORTS[name]))
    assert shown(found.reader.read_all()) == TAGGED
    assert found.extractor.template.name == "ner"


def test_a_docbin(tmp_path):
    from spacy.tokens import DocBin

    made = docs()
    made[0].spans["sc"] = [made[0].char_span(9, 13, "ACT")]
    made[1].spans["sc"] = []
    content = DocBin(docs=made).to_bytes()
    assert read(path := save(tmp_path, "all.spacy", content)) == TAGGED
    assert read(path, label="sc")[0] == "Ada King left/B-ACT Lima ."
    with pytest.raises(TextmaxentError, match="not a whole DocBin"):
        read(save(tmp_path, "cut.spacy", content[:50]))


def test_label_studios_choices(tmp_path):
    tasks = [task(text, annotation({"choices": [label]})) for text, label in zip(TEXTS, "ab", strict=True)]
    reader = prepared(save(tmp_path, "tasks.json", json.dumps(tasks)), label="ner").reader
    assert reader.read_all().labels == ["a", "b"]


@pytest.mark.parametrize(
    "extra",
    [
        task("Bo"),
        task("Bo", annotation(was_cancelled=True)),
    ],
)
def test_a_text_that_nobody_annotated_is_left_out(tmp_path, extra):
    path = save(tmp_path, "tasks.jsonl", lines(task(TEXTS[0], annotation(*STATED)), extra))
    with pytest.warns(TextmaxentWarning, match="Left out 1 of .* line 2"):
        assert read(path) == TAGGED[:2]


def test_a_span_goes_on_over_a_sentence_end_and_its_whitespace_is_trimmed():
    assert one("See Yahoo! Japan now. Go", (3, 17, "ORG")) == [
        "See Yahoo/B-ORG !/I-ORG",
        "Japan/I-ORG now .",
        "Go",
    ]


@pytest.mark.parametrize(
    ("text", "spans", "tagged", "warning"),
    [
        ("two Peruvians", [(4, 8, "L")], "two Peruvians/B-L", "Widened 1 of 1 .* 'Peru' at the data, row 1"),
        (
            "Bank of Peru",
            [(8, 12, "L"), (0, 12, "G"), (0, 12, "G")],
            "Bank/B-G of/I-G Peru/I-G",
            "Left out 1 of 2",
        ),
        ("a b c", [(2, 5, "Y"), (0, 3, "X")], "a/B-X b/I-X c", "share a token"),
        ("a  b", [(1, 3, "X")], "a b", "hold no token"),
        ("😀 Ada left", [(3, 6, "P")], "😀 Ada/B-P left", "Moved 1 of 1"),
        ("😀 Ada", [(3, 6, "P")], "😀 Ada/B-P", "Moved"),
        ("😀😀 a b", [{"start": 5, "end": 6, "label": "P", "text": "a"}], "😀 😀 a/B-P b", "Moved"),
        ("Hi\r\nAda left", [(3, 6, "P")], "Hi Ada/B-P left", "Moved"),
    ],
)
def test_what_is_mended_is_counted(text, spans, tagged, warning):
    with pytest.warns(TextmaxentWarning, match=warning):
        assert one(text, *spans) == [tagged]


def test_pythons_count_stands_after_an_emoji():
    assert one("😀 Ada left", (2, 5, "P")) == ["😀 Ada/B-P left"]


@pytest.mark.parametrize(
    ("span", "message"),
    [
        ([0, 9, "P"], "the text has 8 characters"),
        ([-1, 3, "P"], "the text has 8 characters"),
        ([3, 0, "P"], "ends before it starts"),
        ([0, 2.5, "P"], "where spans belong"),
        ([0, 3], "where spans belong"),
        ({"start": 0, "end": 3, "label": "P", "text": "left"}, "is 'left', but the text has 'Ada'"),
    ],
)
def test_a_bad_span_is_refused_with_its_line(tmp_path, span, message):
    content = lines({"text": "Bo", "label": [[0, 2, "P"]]}, {"text": "Ada left", "label": [span]})
    with pytest.raises(TextmaxentError, match=f"bad.jsonl, line 2: column 'label' .*{message}"):
        read(save(tmp_path, "bad.jsonl", content))


def test_spans_beside_other_labels():
    row = {"text": "Ada left", "entities": [[0, 3, "P"]]}
    assert prepared([{**row, "label": "news"}]).reader.schema.task == "classify"
    assert read([{**row, "tokens": ["Ada", "left"], "tags": ["B-X", "O"]}]) == ["Ada/B-X left"]
    with pytest.raises(
        TextmaxentError, match="--label-column intent for a classifier, or --label-column entities"
    ):
        read([{**row, "intent": "go"}])
    assert read([{**row, "intent": "go"}], label="entities") == ["Ada/B-P left"]
    assert read([{**row, "intent": "go"}], template="ner") == ["Ada/B-P left"]
    with pytest.raises(TextmaxentError, match="holds texts with spans"):
        read([row], template="text")


def test_the_answers_of_tag_do_not_pass_for_the_true_spans():
    answers = {"tokens": ["Ada"], "tags": ["B-X"], "offsets": [[0, 3]], "sentences": [[0, 1]]}
    assert read([{"text": "Ada", "label": [[0, 3, "P"]], **answers, "spans": [[0, 3, "X"]]}]) == ["Ada/B-P"]


def test_true_spans_may_have_the_name_that_tag_gives_its_own():
    answers = {"tokens": ["Ada"], "tags": ["B-X"], "offsets": [[0, 3]], "sentences": [[0, 1]]}
    assert read([{"text": "Ada", "spans": [[0, 3, "P"]], **answers}]) == ["Ada/B-P"]


def test_python_takes_texts_docs_and_tables():
    import datasets
    import pandas

    objects = [[{"start": a, "end": b, "label": c} for a, b, c in spans] for spans in SPANS]
    columns = [
        {"start": [0, 14], "end": [8, 18], "label": ["PER", "LOC"]},
        {"start": [], "end": [], "label": []},
    ]
    for data in (
        (TEXTS, SPANS),
        (iter(TEXTS), ({"entities": spans} for spans in SPANS)),
        (iter(docs()),),
        (docs(), [doc.ents for doc in docs()]),
        ({"text": TEXTS}, SPANS),
        ({"text": TEXTS, "gold": columns},),
        (pandas.DataFrame({"text": TEXTS, "spans": SPANS}),),
        (datasets.Dataset.from_dict({"text": TEXTS, "entities": objects}),),
    ):
        assert shown(given(*data)) == TAGGED


def test_each_sentence_has_the_weight_of_its_text():
    assert given(TEXTS, SPANS, [2, 3]).weights == [2, 2, 3]
    assert given({"text": TEXTS, "spans": SPANS, "w": [2, 3]}, None, "w").weights == [2, 2, 3]
    assert given({"text": TEXTS, "spans": SPANS}, None, [2, 3]).weights == [2, 2, 3]


def test_a_doc_keeps_its_tokens_sentences_and_annotations():
    from spacy.tokens import Doc

    doc = Doc(
        docs()[0].vocab,
        ["vice-president", "\n", "Bo", "left"],
        pos=["NOUN", "SPACE", "PROPN", "VERB"],
        sent_starts=[True, False, False, True],
        ents=["O", "O", "B-PER", "O"],
    )
    examples = given([doc])
    assert shown(examples) == ["vice-president Bo/B-PER", "left"]
    assert [token.pos_ for token in examples.inputs["tokens"][0]] == ["NOUN", "PROPN"]


def test_missing_annotation_in_a_doc_is_not_outside():
    made = docs()
    made[0].set_ents([], missing=[made[0][5:]], default="unmodified")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TextmaxentWarning)
        assert shown(given(made)) == [TAGGED[0], TAGGED[2]]


@pytest.mark.filterwarnings("ignore::textmaxent.base.errors.TextmaxentWarning")
def test_a_model_learns_from_offsets_and_is_scored_on_them(tmp_path):
    path = save(tmp_path, "doccano.jsonl", EXPORTS["doccano.jsonl"] * 5)
    model = SequenceTagger().fit(path, dev=(TEXTS, SPANS))
    assert model.score(TEXTS, SPANS) == model.score(docs()) == model.score([TEXTS[1]], [[]]) == 1
    assert model.score([{"text": "We stayed.", "tokens": ["We", "stayed", "."], "tags": ["O"] * 3}]) == 1
    assert model.score(save(tmp_path, "words.conll", "We O\nstayed O\n. O\n")) == 1
    assert "B-ORG" in model.update(["Acme left"], [[(0, 4, "ORG")]]).classes_
    streamed = SequenceTagger().fit(iter(docs() * 5), memory_limit="8GB")
    assert streamed.score(path) == 1


@pytest.mark.filterwarnings("ignore::textmaxent.base.errors.TextmaxentWarning")
def test_chinese_is_learnt_by_character_as_it_is_tagged():
    texts, spans = ["我住在北京。他去上海了。"] * 5, [[(3, 5, "LOC"), (8, 10, "LOC")]] * 5
    for model in SequenceTagger().fit(texts, spans), SequenceTagger().fit({"text": texts, "spans": spans}):
        assert [token.text for token in model.tag(texts[0])[0] if token.tag != "O"] == ["北", "京"]
        assert model.score(texts, spans) == 1


def test_tagged_output_is_not_scored_in_place_of_true_spans(tmp_path):
    row = {"text": "Ada left", "tokens": ["Ada", "left"], "entities": [[4, 8, "PER"]]}
    answers = {"tags": ["B-PER", "O"], "spans": [{"text": "Ada", "label": "PER", "start": 0, "end": 1}]}
    for line in (row | answers, {**dict(list(row.items())[:2]), **answers, "entities": row["entities"]}):
        shown = run_json("data", save(tmp_path, "a.jsonl", json.dumps(line)))
        assert shown["first"][0]["label"] == ["O", "B-PER"]
    edited = {"text": "Ada left", "tokens": row["tokens"], **answers, "spans": []}
    path = save(tmp_path, "b.jsonl", json.dumps(edited) + "\n" + json.dumps(edited | answers))
    assert "--label-column spans or --label-column tags" in refusal("data", path)


def test_a_texts_sentences_share_a_fold(tmp_path):
    text = "Name{0} came. Name{0} sat. Name{0} left."
    rows = ({"text": text.format(n), "label": [[0, 4, "PER"]]} for n in range(20))
    path = save(tmp_path, "a.jsonl", "\n".join(map(json.dumps, rows)))
    with pytest.warns(TextmaxentWarning):
        examples = prepared(path).reader.read_all()
    folds = assign_folds(examples, 5).reshape(20, 3)
    assert (folds == folds[:, :1]).all() and len(set(folds[:, 0])) == 5


def test_a_span_across_a_sentence_end_is_reported(tmp_path):
    path = save(tmp_path, "a.jsonl", json.dumps({"text": "Wow! Shop opened", "label": [[0, 9, "ORG"]]}))
    assert "1 of 1 spans cross the end of a sentence" in run("data", path).stderr
