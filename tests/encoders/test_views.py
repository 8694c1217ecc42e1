"""Views of a text: an encoder's other layers, and some of its pieces."""

import numpy as np
import pytest
from sklearn.base import clone

from tests.encoders import tiny
from tests.encoders.vectors import assert_parallel, ids
from tests.support import demo
from textmaxent import TextClassifier, TextmaxentError, distil, load
from textmaxent.encoders.encoder import OWN_VIEW, Passage, View
from textmaxent.training.few_labels.views import _errors


def test_a_view_is_the_mean_of_its_pieces_in_its_layer(encoder):
    layers = tiny.reference_layers(ids("my", "parcel", "is", "late"))
    views = [OWN_VIEW, View(1), View(2, range(2)), View(None, range(-2, 0)), View(1, range(7, 9))]
    own, whole, opening, ending, beyond = encoder.view_vectors([Passage("my parcel is late", ())], views)
    assert_parallel(own[0], layers[-1].mean(axis=0))
    assert_parallel(whole[0], layers[0][1:5].mean(axis=0))
    assert_parallel(opening[0], layers[1][1:3].mean(axis=0))
    assert_parallel(ending[0], layers[-1][3:5].mean(axis=0))
    assert not beyond.any()


def test_pieces_are_counted_across_the_windows_of_a_long_text(encoder):
    words = tiny.WORDS[100 : 100 + 2 * tiny.LIMIT - 2]
    (found,) = encoder.view_vectors([Passage(" ".join(words), ())], [View(None, range(9, 11))])
    first, second = (tiny.reference_layers(ids(*words[at : at + 10]))[-1] for at in (0, 10))
    assert_parallel(found[0], first[10] + second[1])


def test_a_template_with_views_is_saved_and_explained(folder, encodings, tmp_path):
    features = {
        "own": "text_tails(1)",
        "start": "text_tails(1, layer=1, pieces=0..1)",
        "end": "text_near(2, pieces=-1)",
    }
    texts, labels = demo("train")
    model = TextClassifier({"features": features}, encoder=folder).fit(texts, labels)
    assert len(encodings) == len(set(encodings))
    model.save(tmp_path / "m.tmx")
    loaded = load(tmp_path / "m.tmx", encoder=folder)
    assert (loaded.predict_proba(texts) == model.predict_proba(texts)).all()
    why = loaded.explain("my parcel is late")
    assert sum(token.lead for token in why.tokens) == pytest.approx(
        sum(one.lead for one in why.contributions if one.template == "encoder")
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("layer=9", "has 3 layers"),
        ("layr=1", "takes layer=N"),
        ("pieces=-1..1", "from the start"),
        ("layer=1..2", "one number"),
    ],
)
def test_a_view_that_cannot_be_is_refused(folder, arguments, message):
    with pytest.raises(TextmaxentError, match=message):
        TextClassifier({"features": {"it": f"text_tails(1, {arguments})"}}, encoder=folder).fit(
            ["a", "b"], [0, 1]
        )


def test_the_leave_one_out_error_is_that_of_refitting():
    random = np.random.default_rng(0)
    vectors, labels = random.normal(size=(12, 5)), np.arange(12) % 3
    targets, kernel = np.eye(3)[labels] - 1 / 3, vectors @ vectors.T + 0.1
    for row, error in enumerate(_errors([vectors], labels)):
        rest = np.arange(12) != row
        guess = kernel[row, rest] @ np.linalg.solve(kernel[rest][:, rest] + 0.5 * np.eye(11), targets[rest])
        assert error == pytest.approx(((guess - targets[row]) ** 2).sum())


def test_views_are_added_only_where_they_help(folder, tmp_path):
    random, words = np.random.default_rng(0), tiny.WORDS[50:60]
    rows = random.choice(words, (300, 8))
    texts, by_first_word = [" ".join(row) for row in rows], np.isin(rows[:, 0], words[:5])
    model = TextClassifier(encoder=folder).fit(texts, by_first_word)
    assert "encoder_first_piece" in model.inspect()["encoder"]["views"]
    assert (
        not TextClassifier(encoder=folder)
        .fit(texts, random.permutation(by_first_word))
        .inspect()["encoder"]["views"]
    )
    model.save(tmp_path / "m.tmx")
    assert "encoder_first_piece" not in clone(load(tmp_path / "m.tmx", encoder=folder)).template["features"]


def test_names_a_pool_and_distillation_go_together(folder):
    (texts, labels), names = demo("train"), {"lost": ["parcel"], "money": ["invoice"]}
    assert TextClassifier(encoder=folder).fit(labels=names).predict(["zorp", "blick"]).tolist() == [
        "lost",
        "money",
    ]
    teacher = TextClassifier(encoder=folder).fit(texts[::9], labels[::9], unlabelled=texts)
    assert teacher.inspect()["descriptions"] == len(set(labels))
    assert (
        not TextClassifier(encoder=folder)
        .fit(texts[::9], labels[::9], labels=False)
        .inspect()["descriptions"]
    )
    student = distil(teacher, texts)
    assert student.inspect()["encoder"] is None and student.distillation_["teacher"]["encoder_bytes"] > 0
