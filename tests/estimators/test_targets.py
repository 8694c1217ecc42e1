import numpy as np
import pandas as pd
import pytest
from datasets import ClassLabel, Dataset, Features, List, Value

from textmaxent import SequenceTagger, TextClassifier, TextmaxentError, TextmaxentWarning, load

WORDS = {"features": {"word": "lower"}}
TEXTS, IDS = ["red", "green", "blue"] * 4, [0, 1, 2] * 4


def dataset(names, texts=TEXTS, ids=IDS):
    label = ClassLabel(names=names)
    features = Features(text=Value("string"), label=List(label) if isinstance(ids[0], list) else label)
    return Dataset.from_dict({"text": texts, "label": ids}, features)


def reloaded(model, folder):
    model.save(folder / "m.tmx")
    return load(folder / "m.tmx")


@pytest.mark.parametrize("names", [["z", "a", "m"], ["1", "2", "3"], ["2", "0", "1"]])
@pytest.mark.parametrize("from_columns", [False, True])
def test_ids_and_names_are_the_same_classes(names, from_columns, tmp_path):
    data = dataset(names, [*TEXTS, "red"], [*IDS, -1])
    given = (data["text"], data["label"]) if from_columns else (data,)
    model = reloaded(TextClassifier(WORDS).fit(*given, dev=(TEXTS, IDS)), tmp_path)
    assert model._model.record.held_out.score == 1
    assert model.predict(TEXTS[:3]).tolist() == ([0, 1, 2] if from_columns else names)
    reordered = dataset(names[::-1], ids=[2 - number for number in IDS])
    for later in (
        (data,),
        (data["text"], data["label"]),
        (data["text"], np.array([*IDS, -1])),
        (data.to_pandas(),),
        (TEXTS, [names[number] for number in IDS]),
        (reordered,),
        (TEXTS, reordered["label"]),
    ):
        assert model.score(*later) == model.evaluate(*later)["accuracy"] == 1
    classes = model.classes_.tolist()
    model.update(["pink", "green"], [0, 1]).update(reordered)
    assert (model.classes_.tolist(), model.score([*TEXTS, "pink"], [*IDS, 0])) == (classes, 1)


def test_streaming_remembers_the_ids():
    data = dataset(["z", "a", "m"]).to_iterable_dataset()
    for given in ((data,), (data["text"], data["label"])):
        model = TextClassifier(WORDS).fit(*given, dev=(iter(TEXTS), iter(IDS)), memory_limit="8GB")
        assert model._model.record.held_out.score == model.score(TEXTS, IDS) == model.score(data) == 1


def test_a_model_of_bare_ids_is_scored_on_a_dataset(tmp_path):
    pd.DataFrame({"text": TEXTS, "label": IDS}).to_csv(tmp_path / "ids.csv", index=False)
    data = dataset(["1", "2", "3"])
    for model in (TextClassifier(WORDS).fit(TEXTS, IDS), TextClassifier(WORDS).fit(tmp_path / "ids.csv")):
        assert model.score(data) == model.score(TEXTS, data["label"]) == 1
    assert TextClassifier(WORDS).fit(TEXTS, [1, 2, 3] * 4).score(data) == 1
    assert TextClassifier(WORDS).fit(dataset(["z", "a", "m"])).score(tmp_path / "ids.csv") == 1
    with pytest.raises(TextmaxentError, match="Write the names"):
        TextClassifier(WORDS).fit(data).score(tmp_path / "ids.csv")
    with pytest.raises(TextmaxentError, match="holds the id 3"):
        TextClassifier(WORDS).fit(data).score(TEXTS, [1, 2, 3] * 4)
    with pytest.raises(TextmaxentError, match="the ids or the names"):
        TextClassifier(WORDS).fit(TEXTS, IDS).score(dataset(["2", "0", "1"]))


def test_ids_of_several_labels_and_of_tags():
    ids = [[0], [1], [0, 2]] * 4
    data = dataset(["z", "a", "m"], ids=ids)
    assert TextClassifier(WORDS).fit(data).score(TEXTS, ids) == 1
    assert TextClassifier(WORDS).fit(TEXTS, data["label"]).score(data) == 1
    tokens, tags = [["a", "dog"], ["dog"], ["a"]], [[1, 0], [0], [-1]]
    features = Features(tokens=List(Value("string")), tags=List(ClassLabel(names=["N", "D"])))
    data = Dataset.from_dict({"tokens": tokens, "tags": tags}, features)
    assert SequenceTagger().fit(data).score(tokens, tags) == 1
    assert SequenceTagger().fit(data["tokens"], data["tags"]).score(data) == 1


@pytest.mark.parametrize("limit", [None, "8GB"])
def test_labels_in_a_list_are_checked_as_a_tables_are(limit):
    labels = [" ham", "ham ", "cafe\u0301", "café", "", " ", None, np.nan, pd.NA, "Ham"]
    with pytest.warns(TextmaxentWarning) as caught:
        model = TextClassifier(WORDS).fit(list("abcdefghij"), labels, range(1, 11), memory_limit=limit)
    assert model.classes_.tolist() == ["Ham", "café", "ham"]
    assert model._model.record.label_counts == (10, 7, 3)
    said = " ".join(str(warning.message) for warning in caught)
    assert "Left out 5 of 10" in said and "'ham' and 'Ham'" in said
    assert model.score(["b", "d", "e"], [" ham ", "cafe\u0301", None]) == 1


def test_numbers_tags_and_weights_in_lists_are_checked_too():
    model = TextClassifier(WORDS).fit(list("abc"), pd.Series([-1, None, 1], dtype="Int64"))
    assert [(type(label), label) for label in model.predict(["a", "c"]).tolist()] == [(int, -1), (int, 1)]
    with pytest.warns(TextmaxentWarning, match="Left out 1 of 3"):
        tagger = SequenceTagger().fit([["a", "b"], ["a"], ["c"]], [["X ", "Y"], ["X"], [pd.NA]])
    assert tagger.classes_.tolist() == ["X", "Y"]
    with pytest.raises(TextmaxentError, match="row 2: column 'sample_weight' holds -1"):
        TextClassifier().fit(["a", "b"], ["x", "y"], [1, -1])


def test_one_hot_columns_are_one_named_label_each(tmp_path):
    y = pd.get_dummies(TEXTS)[["red", "blue", "green"]]
    model = reloaded(TextClassifier(WORDS).fit(TEXTS, y, dev=(TEXTS, y.iloc[:, ::-1])), tmp_path)
    assert model.classes_.tolist() == ["red", "blue", "green"]
    np.testing.assert_array_equal(model.predict(TEXTS), y)
    assert model.predict(["unknown"]).sum() == 1
    named = TextClassifier(WORDS).fit(TEXTS, TEXTS, dev=(TEXTS, TEXTS))
    np.testing.assert_allclose(model.predict_proba(TEXTS), named.predict_proba(TEXTS)[:, [2, 0, 1]])
    assert model.predict_top_k(["blue"], 1)[0][0][0] == "blue"
    for later in (pd.get_dummies(TEXTS), y.to_numpy(), TEXTS):
        assert model.score(TEXTS, later) == 1
    assert model.score(["green"], pd.get_dummies(["green"])) == 1
    with pytest.raises(TextmaxentError, match="Row 1 of y has the labels"):
        model.score(TEXTS, y.assign(blue=True))


def test_columns_of_several_labels_keep_their_names(tmp_path):
    y = pd.DataFrame({"warm": [1, 0, 0] * 4, "never": 0, "bright": pd.array([1, 1, 0] * 4, "Int64")})
    model = reloaded(TextClassifier(WORDS).fit(TEXTS, y), tmp_path)
    assert model.classes_.tolist() == ["warm", "never", "bright"]
    np.testing.assert_array_equal(model.predict(TEXTS), y.astype(int))
    assert model.score(TEXTS, y[["bright", "warm"]]) == 1
    model.update(["ice", "red"] * 3, pd.DataFrame({"cold": [1, 0] * 3, "warm": [0, 1] * 3}))
    assert model.classes_.tolist() == ["warm", "never", "bright", "cold"]
    assert model.predict_proba(["ice"]).argmax() == 3
