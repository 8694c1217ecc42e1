"""Vectors as predicates, and those in templates and in the prior."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support import demo, demo_pos, extractor_for, run_json
from textmaxent import SequenceTagger, TemplateVectorizer, TextClassifier, TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.features import vectors
from textmaxent.features.names import list_predicates
from textmaxent.features.table import Level


def fitted(features, folder, inputs, task="classify"):
    extractor = extractor_for(features, task, tuple(inputs), encoder=str(folder))
    table = extractor.table_maker.table(Examples(inputs))
    return extractor.fit_states(extractor.count_states(lambda: [table])), table


def values(extractor, table, entry="it"):
    rules = extractor.plan.rules
    events = list_predicates(extractor, table)
    return [{one.value for one in event if rules[one.rule].entry == entry} for event in events]


def standardised(table, level):
    given = table.vectors[level].astype(np.float64)
    distinct = np.unique(given, axis=0)
    return (given - distinct.mean(axis=0)) / distinct.std(axis=0)


def test_tails_are_the_dimensions_beyond_the_threshold(folder):
    extractor, table = fitted({"it": "text_tails(0.7)"}, folder, {"text": demo("train")[0]})
    assert values(extractor, table) == [
        {f"{at}{'+' if score > 0 else '-'}" for at, score in enumerate(row) if abs(score) > 0.7}
        for row in standardised(table, Level.TEXT)
    ]


def test_neighbourhoods_are_the_nearest_centres(folder):
    extractor, table = fitted({"it": "text_near(3)"}, folder, {"text": demo("train")[0]})
    state = extractor.states["text neighbourhoods"]
    cosines = standardised(table, Level.TEXT) @ state.centres.T
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    for found, row in zip(values(extractor, table), cosines, strict=True):
        assert len(found) == 3
        assert min(row[state.names.index(name)] for name in found) > np.sort(row)[-3] - 1e-3


def test_a_neighbourhood_is_named_by_its_typical_words(folder):
    texts = [f"the {word} {word} {word} , {other}" for word in ("parcel", "coupon") for other in "abcde"]
    extractor, table = fitted({"it": "text_near(1)"}, folder, {"text": texts})
    assert [name.split()[0] for (name,) in values(extractor, table)] == ["parcel"] * 5 + ["coupon"] * 5


@pytest.mark.parametrize(("min_count", "names"), [(1, 3), (3, 1)])
def test_a_name_has_no_word_that_min_count_drops(min_count, names, folder):
    texts = [f"{word} {word} {word} {word}{at}" for word in ("parcel", "coupon") for at in range(5)]
    model = TextClassifier("words", encoder=folder, min_count=min_count, keep_rare=True)
    model.fit(texts, ["a"] * 5 + ["b"] * 5)
    found = model._model.extractor.states["text neighbourhoods"].names
    assert {len(name.split()) - 1 for name in found} == {names}


def test_offsets_conditions_and_conjunctions_apply(folder):
    features = {
        "own": "near(1)",
        "before": "near(1)@-1",
        "titled": {"of": "tails(1)", "when": "is_title"},
        "all": "tails(1)",
        "joined": "lower & near(1) & text_near(1)",
        "sentence": "text_near(1)",
    }
    sentences = demo_pos("train")[0]
    extractor, table = fitted(features, folder, {"text": sentences}, "tag")
    found = {name: values(extractor, table, name)[: len(sentences[0])] for name in features}
    assert found["before"] == [{"<start-1>"}, *found["own"][:-1]]
    assert found["titled"][0] == found["all"][0] != set() == found["titled"][1]
    assert found["sentence"][0] == found["sentence"][-1]
    assert found["joined"][1] == {
        f"{sentences[0][1].lower()} {min(found['own'][1])} {min(found['sentence'][1])}"
    }


def test_each_text_column_has_its_own_vector(folder):
    texts = demo("train")[0]
    features = {name: {"of": "text_tails(1)", "source": name} for name in ("a", "b")}
    extractor, table = fitted(features, folder, {"a": texts, "b": texts[::-1]})
    assert values(extractor, table, "a") == values(extractor, table, "b")[::-1]


def test_the_state_is_the_same_however_the_data_is_divided(folder, monkeypatch):
    monkeypatch.setattr(vectors, "_MAX_SAMPLE_SIZE", 150)
    texts = demo("train")[0]
    extractor, _ = fitted({"it": "text_near(1)"}, folder, {"text": texts})
    tables = [extractor.table_maker.table(Examples({"text": texts[at::3]})) for at in (2, 0, 1)]
    parts = extractor.fit_states(
        *(extractor.count_states(lambda own=own: own) for own in (tables[:1], [], tables[1:]))
    )
    whole, divided = (one.states["text neighbourhoods"].to_arrays() for one in (extractor, parts))
    np.testing.assert_equal(divided, whole)


@pytest.mark.parametrize("n_texts", [1, 2, 5, 12, 400])
def test_no_training_texts_own_vector_is_kept(n_texts, folder):
    extractor, table = fitted({"it": "text_near(1)"}, folder, {"text": demo("train")[0][:n_texts] * 4})
    state, own = extractor.states["text neighbourhoods"], table.vectors[Level.TEXT].astype(np.float32)
    scores = state.standardised(table.vectors[Level.TEXT])
    assert (own @ state.mean).max() <= 0.98 * np.linalg.norm(state.mean)
    cosines = (scores / np.linalg.norm(scores, axis=1, keepdims=True)) @ state.centres.T / 4000
    assert cosines.max(initial=0) < 0.95
    assert set(state.to_arrays()) == {"mean", "deviations", "centres", "names"}


def test_a_text_without_a_vector_fires_nothing(folder):
    extractor, table = fitted(
        {"it": "text_tails(0)", "near": "text_near(2)"}, folder, {"text": demo("train")[0]}
    )
    table = replace(table, vectors={Level.TEXT: np.zeros_like(table.vectors[Level.TEXT])})
    assert not any(values(extractor, table)) and not any(values(extractor, table, "near"))


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ("tails", r"needs an argument, as in tails\(0.5\)"),
        ("tails(-1)", "standard deviations from 0 to 5"),
        ("tails(nan)", "standard deviations"),
        ("near(0)", "1 or more"),
        ("near(1000)", "the limit is 200"),
        ("text_tails(1)@1", "the whole text, so it takes no offset"),
        ({"of": "lower", "when": "near(1)"}, "need a test"),
        ({"of": "text_near(1)", "idf": True}, "idf does not apply"),
    ],
)
def test_a_wrong_entry_is_refused(feature, message, folder):
    with pytest.raises(TextmaxentError, match=message):
        TextClassifier({"features": {"it": feature}}, encoder=folder).fit(*demo("train"))


def test_an_entry_needs_an_encoder():
    with pytest.raises(TextmaxentError, match="text_tails needs an encoder"):
        extractor_for({"it": "text_tails(1)"})


def test_own_entries_take_the_place_of_the_usual_ones(folder):
    usual, own = (extractor_for({"it": of}, encoder=str(folder)) for of in ("lower", "text_near(2)"))
    assert usual.plan.entries == ["bias", "it", "encoder", "neighbourhood"]
    assert own.plan.entries == ["bias", "it"]
    with pytest.raises(TextmaxentError, match="adds an entry named 'encoder'"):
        extractor_for({"encoder": "lower"}, encoder=str(folder))


def by_entry(estimator):
    model = estimator._model
    owners = model.plan.entry_numbers(model.extractor.vocabulary.keys)
    return {entry: model.variances[owners == at] for at, entry in enumerate(model.plan.entries)}


def test_words_keep_the_variances_that_they_have_alone(encoded_classifier, classifier):
    alone, beside = by_entry(classifier), by_entry(encoded_classifier)
    for entry, variances in alone.items():
        np.testing.assert_allclose(beside[entry], variances, rtol=1e-6)


@pytest.mark.parametrize(("inside", "part"), [({"NOUN"}, 0.3), ({"NOUN", "VERB", "DET", "PRON", "ADP"}, 1)])
def test_words_count_for_less_among_entities_but_not_chunks(inside, part, folder):
    sentences, tags = (column[:40] for column in demo_pos("train"))
    spans = [["B-X" if tag in inside else "O" for tag in one] for one in tags]
    alone, beside = (SequenceTagger("pos", encoder=one).fit(sentences, spans) for one in (None, folder))
    assert by_entry(beside)["word"].mean() == pytest.approx(part * by_entry(alone)["word"].mean(), rel=0.01)


def test_emphasis_scales_an_encoders_entry_under_the_flat_prior_too(folder):
    def variance(emphasis):
        template = {"extends": "pos", "features": {"it": {"of": "tails(1)", "emphasis": emphasis}}}
        return by_entry(SequenceTagger(template, encoder=folder, max_iter=1, tol=0).fit(*demo_pos("train")))[
            "it"
        ]

    assert variance(3).mean() == pytest.approx(3 * variance(1).mean())


def test_the_encoder_counts_for_more_with_fewer_examples(folder):
    def share(step):
        estimator = TextClassifier(encoder=folder, calibrate=False).fit(
            *(column[::step] for column in demo("train")), labels=False
        )
        return by_entry(estimator)["encoder"].mean() / estimator._model.record.settings.variance

    assert share(4) / share(1) == pytest.approx(2, rel=0.1)


def test_an_encoder_that_does_harm_is_turned_down(encoded_classifier, classifier, folder):
    unchecked = TextClassifier(encoder=folder, encoder_emphasis=1).fit(*demo("train"))
    assert (
        encoded_classifier.inspect()["encoder"]["emphasis"] < 1 == unchecked.inspect()["encoder"]["emphasis"]
    )
    alone, restrained, harmed = (
        one.score(*demo("test")) for one in (classifier, encoded_classifier, unchecked)
    )
    assert restrained > alone - 0.04 > harmed
    with pytest.raises(TextmaxentError, match="encoder_emphasis has no effect"):
        TextClassifier(encoder_emphasis=2).fit(*demo("train"))


def test_the_vectorizer_gives_the_encoders_columns(folder):
    vectorizer, texts = TemplateVectorizer("words", encoder=folder), demo("train")[0]
    matrix = vectorizer.fit_transform(texts)
    assert "encoder[text_tails(1)]=7+" in vectorizer.get_feature_names_out()
    assert set(matrix.data) == {1} and (matrix != vectorizer.transform(texts)).nnz == 0


def test_features_shows_the_entries_before_training(folder):
    (rows,) = run_json("features", "words", "--encoder", folder, "--text", "my parcel")["events"]
    assert [row["values"] for row in rows if row["expression"] == "text_near(3)"] == [
        ["<its 3 nearest neighbourhoods>"]
    ]
