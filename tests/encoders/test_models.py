"""Models with an encoder, through each thing that users do with a model."""

import io
import pickle
import sys
import unicodedata
from collections import Counter

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from tests.encoders import tiny
from tests.support import demo, demo_pos, run, run_json, run_jsonl
from textmaxent import SequenceTagger, TextClassifier, TextmaxentError, ablate, cross_validate, load, tune
from textmaxent.analysis.explaining.occlusion import summing_to
from textmaxent.base import progress

SYNONYMS, MEANT = ["zorp", "blick", "quux"], ["delivery", "billing", "discounts"]


@pytest.fixture(scope="module")
def keywords():
    """One word decides each text's label."""
    random = np.random.default_rng(0)
    fillers = [word for word in tiny.WORDS if word not in tiny.SYNONYMS.values()][:40]
    texts = [
        " ".join(random.permutation([word, *random.choice(fillers, 3)]))
        for word in [*tiny.SYNONYMS.values()] * 40
    ]
    return texts, MEANT * 40, [f"{fillers[0]} {word} {fillers[1]}" for word in SYNONYMS]


@pytest.fixture(scope="module")
def keyword_classifier(keywords, folder):
    return TextClassifier(encoder=folder).fit(*keywords[:2])


def test_a_classifier_knows_words_that_only_the_encoder_saw(keywords, keyword_classifier):
    texts, labels, unseen = keywords
    assert keyword_classifier.predict(unseen).tolist() == MEANT
    assert TextClassifier().fit(texts, labels).predict(unseen).tolist() != MEANT


def test_so_does_a_multi_label_model(keywords, folder):
    texts, labels, unseen = keywords
    lists = [[label, "money"] if label != "delivery" else [label] for label in labels]
    model = TextClassifier(encoder=folder).fit(texts, lists)
    likeliest = dict(zip(model.classes_, model.predict_proba(unseen).argmax(axis=0), strict=True))
    assert [likeliest[label] for label in MEANT] == [0, 1, 2]


def test_so_does_a_tagger(keywords, folder):
    kinds = dict(zip(tiny.SYNONYMS.values(), MEANT, strict=True))
    sentences = [text.split() for text in keywords[0]]
    tagger = SequenceTagger(encoder=folder).fit(
        sentences, [[kinds.get(word, "-") for word in one] for one in sentences]
    )
    assert [list(tags) for tags in tagger.predict([text.split() for text in keywords[2]])] == [
        ["-", kind, "-"] for kind in MEANT
    ]


def test_an_answer_does_not_depend_on_its_batch(encoded_classifier, encoded_tagger, encodings):
    for model, inputs in (
        (encoded_classifier, demo("test")[0][:30]),
        (encoded_tagger, demo_pos("test")[0][:10]),
    ):
        np.testing.assert_equal(
            list(model.predict_proba(inputs)), [model.predict_proba([one])[0] for one in inputs]
        )


def test_how_a_text_is_typed_changes_nothing(encoded_classifier):
    plain = "My café's parcel isn't here"
    typed = [unicodedata.normalize("NFD", plain), " My  café’s\r\nparcel isn’t\xa0he\xadre\n"]
    np.testing.assert_array_equal(
        encoded_classifier.predict_proba(typed), encoded_classifier.predict_proba([plain] * 2)
    )


def test_a_text_with_nothing_to_read_gets_the_label_frequencies(encoded_classifier):
    np.testing.assert_allclose(encoded_classifier.predict_proba(["", "😡"]), 1 / 8, atol=0.02)


@pytest.mark.parametrize(
    "experiment",
    [
        lambda folder: run(
            "train",
            "demo",
            "-t",
            "words",
            "--encoder",
            folder,
            "--test",
            "demo",
            "-o",
            folder.parent / "once.tmx",
        ),
        lambda folder: ablate(TextClassifier("words", encoder=folder), *demo("train"), folds=2),
        lambda folder: tune(
            TextClassifier("words", encoder=folder), *demo("train"), variances=[1], min_counts=[1]
        ),
        lambda folder: SequenceTagger(encoder=folder, calibrate=True, max_iter=2, tol=0).fit(
            *demo_pos("train")
        ),
    ],
    ids=["train", "ablate", "tune", "held out"],
)
def test_data_is_encoded_once(experiment, folder, encodings):
    experiment(folder)
    assert len(encodings) >= 100 and set(Counter(encodings).values()) == {1}


OWN_ENTRIES = {"extends": "words", "features": {"vector": "text_tails(1)"}}


@pytest.mark.parametrize(("template", "times"), [(OWN_ENTRIES, {1}), ("words", {1, 2})])
def test_folds_encode_a_text_again_only_to_try_more_views(template, times, folder, encodings):
    cross_validate(TextClassifier(template, encoder=folder), *demo("train"), folds=2)
    assert set(Counter(encodings).values()) == times


def test_scikit_learns_folds_encode_once(folder, encodings, monkeypatch):
    monkeypatch.setattr("textmaxent.encoders.encoder._CACHE_BYTES", 10**6)
    cross_val_score(TextClassifier(OWN_ENTRIES, encoder=folder), *demo("train"), cv=2)
    assert sorted(encodings) == sorted(set(demo("train")[0]))


def test_ablate_shows_what_the_encoder_is_worth(folder):
    rows = run_json("ablate", "demo", "-t", "words", "--encoder", folder, "--folds", 2)["without"]
    assert {row["template"] for row in rows} == {"word", "pair", "encoder", "neighbourhood"}


def test_a_tuned_template_keeps_the_encoder(folder, tmp_path):
    run(
        "tune",
        "demo",
        "-t",
        "words",
        "--encoder",
        folder,
        "--variances",
        1,
        "--min-counts",
        1,
        "-o",
        tmp_path / "t.yaml",
    )
    assert str(folder) not in (tmp_path / "t.yaml").read_text()
    assert (
        run_json("train", "demo", "-t", tmp_path / "t.yaml", "-o", tmp_path / "m.tmx")["encoder"]["name"]
        == "tiny"
    )


@pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")
def test_an_update_keeps_the_thresholds_and_learns_from_the_encoder(keywords, folder):
    texts, labels, unseen = keywords
    old = TextClassifier(encoder=folder).fit(texts[0::3] + texts[1::3], labels[0::3] + labels[1::3])
    before = {name: state.to_arrays() for name, state in old._model.extractor.states.items()}
    new = old.update(texts[60:], labels[60:])
    np.testing.assert_equal(
        {name: state.to_arrays() for name, state in new._model.extractor.states.items()}, before
    )
    assert new.predict_proba(unseen)[:, new.classes_.tolist().index(MEANT[2])].argmax() == 2


def assert_sums(explanation):
    parts = explanation.contributions
    assert sum(part.weight for part in parts) == pytest.approx(explanation.score, abs=1e-4)
    spread = sum(part.lead for part in parts if part.tokens or part.template == "encoder")
    assert sum(token.lead for token in explanation.tokens) == pytest.approx(spread, abs=1e-4)
    assert [part.template for part in parts if part.template in ("encoder", "neighbourhood")] == ["encoder"]
    return next(part for part in parts if part.template == "encoder")


def test_the_encoder_is_one_line_spread_over_the_word_that_caused_it(keywords, keyword_classifier):
    explanation = keyword_classifier.explain(keywords[2][0])
    part = assert_sums(explanation)
    assert part.words[0] == max(explanation.tokens, key=lambda token: token.lead).text == "zorp"
    assert part.value.startswith("near ") and "parcel" in part.value
    assert explanation.probability == pytest.approx(keyword_classifier.predict_proba(keywords[2][:1]).max())


def test_a_long_text_is_explained_by_phrases_at_the_cost_of_one_more_encoding(keyword_classifier, encodings):
    explanation = keyword_classifier.explain(
        "a b c d " * 10 + "zorp " * 16 + "a b c d " * 10, label="delivery"
    )
    assert_sums(explanation)
    assert max(explanation.tokens, key=lambda token: token.lead).text == "zorp"
    assert sum(map(len, encodings)) < 2.1 * len(encodings[0])


def test_a_taggers_decision_is_spread_around_its_token(encoded_tagger):
    explanation = encoded_tagger.explain("It rains. " + "They can book a table and " * 20 + "eat.", token=65)
    assert assert_sums(explanation).tokens[0] == 65
    assert not any(token.lead for token in explanation.tokens[:61] + explanation.tokens[70:])


def test_several_columns_and_token_vectors_are_explained(keywords, folder):
    template = {"features": {"whole": "text_tails(1)", "each": "near(1)"}}
    model = TextClassifier(template, encoder=folder).fit([("a b", text) for text in keywords[0]], keywords[1])
    explanation = model.explain(("a b", keywords[2][1]))
    assert assert_sums(explanation).words[0] == "blick"


@pytest.mark.parametrize("lead", [-2.0, 0.0, 3.0])
@pytest.mark.parametrize("losses", [[1, -2, 0.5], [1, 0, 2], [-1, -1], [0, 0]])
def test_shares_sum_to_the_lead(lead, losses):
    assert summing_to(lead, np.array(losses, float)).sum() == pytest.approx(lead)


def test_the_commands_work_with_it(encoded_path, encoded_classifier, folder, tmp_path):
    given = ("--encoder", folder)
    (row,) = run_jsonl("predict", encoded_path, "--text", "my zorp", *given)
    assert row["probability"] == pytest.approx(encoded_classifier.predict_proba(["my zorp"]).max(), abs=1e-4)
    assert run("explain", encoded_path, "--text", "my zorp", *given).stdout.count("\nencoder ") == 1
    run("update", encoded_path, "demo", "-o", tmp_path / "new.tmx", *given)
    run(
        "evaluate",
        tmp_path / "new.tmx",
        "demo",
        "--compare",
        encoded_path,
        "--report",
        tmp_path / "r.html",
        *given,
    )
    assert "text_tails, text_near" in (tmp_path / "r.html").read_text()


def test_inspect_needs_no_encoder_and_names_no_dimensions(keyword_classifier, tmp_path):
    keyword_classifier.save(tmp_path / "m.tmx")
    found = run_json("inspect", tmp_path / "m.tmx", "--top", 300)
    templates = {row["template"] for rows in found["strongest"].values() for row in rows}
    assert "neighbourhood" in templates and "encoder" not in templates


def test_the_spacy_component_answers_as_the_model_does(
    encoded_classifier, encoded_path, encoded_tagger, folder, tmp_path
):
    import spacy

    encoded_tagger.save(tmp_path / "tagger.tmx")
    nlp, text = spacy.blank("en"), "Where's my zorp? It never came."
    for name, path in (("classifier", encoded_path), ("tagger", tmp_path / "tagger.tmx")):
        nlp.add_pipe("textmaxent", name, config={"model": str(path), "encoder": str(folder)})
    nlp.to_disk(tmp_path / "pipeline")
    doc = spacy.load(tmp_path / "pipeline")(text)
    np.testing.assert_allclose(list(doc.cats.values()), encoded_classifier.predict_proba([text])[0])
    assert [token.pos_ for token in doc] == [token.tag for one in encoded_tagger.tag(text) for token in one]


def test_a_pickle_and_a_clone_answer_alike(keywords, keyword_classifier, folder, tmp_path):
    keyword_classifier.save(tmp_path / "m.tmx")
    loaded, texts = load(tmp_path / "m.tmx", encoder=folder), keywords[2]
    for other in (pickle.loads(pickle.dumps(loaded)), clone(loaded).fit(*keywords[:2])):
        np.testing.assert_allclose(
            other.predict_proba(texts), keyword_classifier.predict_proba(texts), atol=0.02
        )


@pytest.mark.parametrize("task", ["classify", "tag"])
def test_streaming_and_workers_reach_the_same_model(task, folder):
    from textmaxent.training.streaming.cluster import local_client

    kind, data, options = (
        (TextClassifier, demo, {"template": "words"})
        if task == "classify"
        else (SequenceTagger, demo_pos, {})
    )
    settings = {"encoder": folder, "tol": 1e-6, "max_iter": 1000, "prune": 0, "calibrate": False, **options}

    def answers(**how):
        return np.vstack(list(kind(**settings).fit(*data("train"), **how).predict_proba(data("test")[0])))

    expected = answers()
    if task == "tag":
        np.testing.assert_allclose(answers(memory_limit="100GB"), expected, atol=0.01)
        return
    with local_client(2) as client:
        np.testing.assert_allclose(answers(client=client), expected, atol=0.01)


def test_a_memory_limit_leaves_room_for_the_vectors(folder):
    from textmaxent.training.memory import WORKING_BYTES
    from textmaxent.training.streaming.budget import resident_bytes

    def fit(spare, *data):
        SequenceTagger(encoder=folder).fit(*data, memory_limit=resident_bytes() + WORKING_BYTES + spare)

    with pytest.raises(TextmaxentError, match=r"limit of .* is too low"):
        fit(50_000_000, *demo_pos("train"))
    with pytest.raises(TextmaxentError, match="sequence of 300,000 tokens"):
        fit(300_000_000, [["a", "b"] * 150_000], [["X", "Y"] * 150_000])


def test_encoding_shows_its_progress(encoded_classifier, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    lines, texts = [], demo("train")[0]
    monkeypatch.setattr("textmaxent.features.extractor._ENCODED_BATCH_CHARACTERS", 5000)
    monkeypatch.setattr(progress, "SECONDS_PER_LOG_LINE", 0)
    monkeypatch.setattr(progress, "log_line", lines.append)
    encoded_classifier.predict(texts)
    assert len(lines) > 3 and lines[-1] == "encoding: 400 of 400"
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "SECONDS_BEFORE_BAR", 0)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    encoded_classifier.predict(["few and new texts"])
    assert "encoding" in terminal.getvalue() and sys.stderr is terminal
