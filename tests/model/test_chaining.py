"""A model that takes a token column from another."""

import json
import pickle
import shutil

import numpy as np
import pytest
import spacy
from sklearn.base import clone
from spacy.tokens import Token

from tests.support import FIXTURES, demo, demo_pos, refusal, run, run_json, run_jsonl
from textmaxent import SequenceTagger, TemplateVectorizer, TextClassifier, TextmaxentError, load, tune
from textmaxent.base import hub
from textmaxent.model.container import read_arrays, write_arrays

TEXT = "The old dog sleeps. We saw a cat."
TOKENS = [["The", "old", "dog", "sleeps", "."], ["We", "saw", "a", "cat", "."]]


def chunks(tags):
    inside = [tag in ("DET", "ADJ", "NOUN") for tag in tags]
    return [
        "O" if not now else "I-NP" if before and tag != "DET" else "B-NP"
        for tag, now, before in zip(tags, inside, [False, *inside], strict=False)
    ]


def chunked():
    tokens, tags = (column[:60] for column in demo_pos("train"))
    return tokens, list(map(chunks, tags))


def reading(path):
    return {"features": {"pos": "column(pos)@-1..0"}, "columns": {"pos": path}}


@pytest.fixture(scope="module")
def chunker(tagger_path, tmp_path_factory):
    """Loaded, with its inner model's own file gone."""
    folder = tmp_path_factory.mktemp("chained")
    shutil.copy(tagger_path, folder / "pos.tmx")
    (folder / "t.yaml").write_text("extends: chunk\ncolumns: {pos: pos.tmx}")
    SequenceTagger(folder / "t.yaml").fit(*chunked()).save(folder / "m.tmx")
    (folder / "pos.tmx").unlink()
    return load(folder / "m.tmx")


@pytest.fixture
def folder(tmp_path, tagger_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(tagger_path, "pos.tmx")
    (tmp_path / "t.yaml").write_text("extends: chunk\ncolumns: {pos: pos.tmx}")
    rows = [
        {"tokens": words, "pos": ["NOUN"] * (len(words) - 1) + ["VERB"], "tags": tags}
        for words, tags in zip(*chunked(), strict=True)
    ]
    (tmp_path / "d.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path


def assert_same(one, other):
    np.testing.assert_allclose(*(np.vstack(model.predict_proba(TOKENS)) for model in (one, other)), atol=1e-3)


def test_it_answers_as_a_model_that_is_handed_the_tags(chunker, tagger):
    tokens, tags = chunked()
    plain = SequenceTagger("chunk").fit({"tokens": tokens, "pos": tagger.predict(tokens)}, tags)
    expected = plain.predict_proba({"tokens": TOKENS, "pos": tagger.predict(TOKENS)})
    np.testing.assert_allclose(np.vstack(chunker.predict_proba(TOKENS)), np.vstack(expected), atol=1e-6)
    assert [token.tag for token in chunker.tag(TEXT)[0]] == ["B-NP", "I-NP", "I-NP", "O", "O"]
    assert chunker.predict([[], ["cat"]])[0] == []


def test_it_is_pickled_cloned_streamed_and_updated(chunker, tmp_path):
    assert_same(pickle.loads(pickle.dumps(chunker)), chunker)
    assert_same(clone(chunker).fit(*chunked()), chunker)
    assert_same(clone(chunker).fit(*chunked(), memory_limit="100GB"), chunker)
    pickle.loads(pickle.dumps(chunker)).update(*chunked()).save(tmp_path / "new.tmx")
    assert load(tmp_path / "new.tmx").predict(TOKENS) == chunker.predict(TOKENS)


def test_tuning_a_loaded_model_writes_a_template_that_stands_alone(chunker, tmp_path):
    tune(chunker, *chunked(), folds=2, variances=[3], min_counts=[1], output=tmp_path / "tuned.yaml")
    assert SequenceTagger(tmp_path / "tuned.yaml").fit(*chunked()).predict(TOKENS) == chunker.predict(TOKENS)


def test_the_commands_use_the_tagger_and_not_the_datas_column(chunker, folder):
    run("train", "d.jsonl", "-t", "t.yaml", "-o", "m.tmx")
    assert_same(load("m.tmx"), chunker)
    assert run_jsonl("tag", "m.tmx", "--text", TEXT)[0]["tags"][:2] == ["B-NP", "I-NP"]
    assert run_json("evaluate", "m.tmx", "d.jsonl")["accuracy"] > 0.95
    assert "DET" in run("features", "t.yaml", "--text", "The dog").stdout
    explained = run_json("explain", "m.tmx", "--text", "The dog", "--token", 0)
    assert ("pos", "DET") in [(one["template"], one["value"]) for one in explained["contributions"]]
    assert "would be lost" in refusal("train", "d.jsonl", "-t", "t.yaml", "-o", "pos.tmx")


def test_a_checkpoint_is_not_resumed_with_another_tagger(folder):
    arguments = ("train", "d.jsonl", "-t", "t.yaml", "-o", "m.tmx", "--checkpoint", "steps", "--max-iter", 2)
    run(*arguments)
    run(*arguments, "--resume")
    SequenceTagger(max_iter=2).fit(*demo_pos("test")).save("pos.tmx")
    assert "settings (template)" in refusal(*arguments, "--resume")


def test_it_runs_in_a_spacy_pipeline(chunker, tmp_path):
    chunker.save(tmp_path / "m.tmx")
    nlp = spacy.blank("en")
    nlp.add_pipe("textmaxent", config={"model": str(tmp_path / "m.tmx"), "target": "ents"})
    assert [span.text for span in nlp(TEXT).ents] == ["The old dog", "a cat"]


def test_a_classifier_has_each_sentence_tagged_alone(tmp_path):
    SequenceTagger({"features": {"a": "first"}}).fit([["a", "b"]] * 9, [["F", "L"]] * 9).save(
        tmp_path / "f.tmx"
    )
    template = {"features": {"a": "column(pos) & text"}, "columns": {"pos": tmp_path / "f.tmx"}}
    names = TemplateVectorizer(template).fit(["a b! c d", ""]).get_feature_names_out()
    assert {name.partition("=")[2] for name in names} == {"F a", "L b", "L !", "F c", "L d"}


def test_a_classifier_gives_raw_text_tokens_and_docs_one_answer(tagger_path, tmp_path):
    TextClassifier(reading(tagger_path)).fit(*demo("test")).save(tmp_path / "m.tmx")
    model = load(tmp_path / "m.tmx")
    expected = model.predict_proba([TEXT])
    assert not np.allclose(expected, model.predict_proba([""]))
    for text in (TOKENS[0] + TOKENS[1], spacy.blank("en")(TEXT.replace(". ", ".\n"))):
        np.testing.assert_allclose(model.predict_proba([text]), expected)


@pytest.mark.parametrize("task", ["tag", "classify"])
def test_the_inner_model_sees_what_was_set_on_a_doc(task, tmp_path, request):
    Token.set_extension("marked", default=False)
    request.addfinalizer(lambda: Token.remove_extension("marked"))
    doc = spacy.blank("en")("a b\nc d")
    doc[3]._.marked = True
    inner = SequenceTagger({"features": {"a": "ext(marked)"}}).fit([doc] * 9, [list("NNNYN")] * 9)
    inner.save(tmp_path / "i.tmx")
    template = {"task": task, "features": {"a": "column(x) & text"}, "columns": {"x": tmp_path / "i.tmx"}}
    names = TemplateVectorizer(template).fit([doc]).get_feature_names_out()
    assert [name.partition("=")[2] for name in names if "=Y" in name] == ["Y c"]


def test_the_tagger_can_come_from_the_hub(tagger_path, monkeypatch):
    monkeypatch.setattr(hub, "model_file", {"hf:me/pos": tagger_path}.get)
    assert_same(*(SequenceTagger(reading(name)).fit(*chunked()) for name in ("hf:me/pos", tagger_path)))


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("pos: absent.tmx", "Cannot read the model"),
        ("pos: t.yaml", "is not a textmaxent model"),
        ("pos: [pos.tmx]", "the path of a saved tagger"),
        (f"pos: {FIXTURES}/format-2/classifier.tmx", "is a classifier"),
        (f"pos: {FIXTURES}/format-2/chunker.tmx", "reads 'pos' from the data"),
        ("tag: pos.tmx", "no feature reads column(tag)"),
    ],
)
def test_a_model_that_cannot_serve_is_refused_with_its_line(folder, entry, words):
    (folder / "t.yaml").write_text(f"extends: chunk\ncolumns:\n  {entry}")
    message = refusal("train", "d.jsonl", "-t", "t.yaml", "-o", "m.tmx")
    assert "t.yaml, line 3" in message and words in message


def test_a_tagger_whose_encoder_is_on_disk_is_refused(tmp_path):
    inner = SequenceTagger({"features": {"a": "lower"}}, encoder=FIXTURES / "format-2/encoded/vectors.txt")
    inner.fit(*chunked()).save(tmp_path / "i.tmx")
    with pytest.raises(TextmaxentError, match="an encoder on disk"):
        SequenceTagger(reading(tmp_path / "i.tmx")).fit(*chunked())


def test_chains_are_bounded_in_training_and_in_loading(folder):
    for _ in range(3):
        SequenceTagger(reading("pos.tmx")).fit(*chunked()).save("pos.tmx")
    assert load("pos.tmx").predict(TOKENS)[0][0] == "B-NP"
    with pytest.raises(TextmaxentError, match="already a chain of 4"):
        SequenceTagger(reading("pos.tmx")).fit(*chunked())
    arrays = read_arrays("pos.tmx")
    write_arrays("deep.tmx", arrays | {f"tagger 0/{name}": array for name, array in arrays.items()})
    with pytest.raises(TextmaxentError, match="nested too deeply"):
        load("deep.tmx")


def test_loading_checks_the_inner_model_and_reads_no_path(chunker, folder):
    chunker.save("m.tmx")
    arrays = read_arrays("m.tmx")
    naming = np.frombuffer(arrays["description"].tobytes().replace(b"tagger 0/", b"pos.tmx"), np.uint8)
    for forged, words in (
        (arrays | {"description": naming}, "names a model that it does not hold"),
        ({name: array for name, array in arrays.items() if "tagger" not in name}, "wrong set of arrays"),
        (arrays | {"tagger 0/weight_labels": arrays["tagger 0/weight_labels"] + 99}, r"\(pos\), a weight"),
    ):
        write_arrays("forged.tmx", forged)
        with pytest.raises(TextmaxentError, match=words):
            load("forged.tmx")
