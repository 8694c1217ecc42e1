"""Models with a valid checksum and arbitrary content: each is refused, or works within its arrays."""

import json
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textmaxent import SequenceTagger, TextClassifier, TextmaxentError, load
from textmaxent.model.container import write_arrays
from textmaxent.model.storage import to_arrays

WORDS = [["a", "b", "c"], ["b", "c"]]
JUNK = st.sampled_from(
    [
        None,
        True,
        -1,
        0,
        2**70,
        1e308,
        0.5,
        "",
        "x",
        "tag",
        "classify",
        "bilou",
        "label@-4",
        [],
        ["x"],
        [[]],
        {},
        {"a": 1},
    ]
)


@pytest.fixture(scope="module")
def originals():
    features = {"word": "lower", "rare": "rare(2)"}
    models = [
        TextClassifier({"features": features}).fit(WORDS, ["x", "y"]),
        TextClassifier({"features": features}).fit(WORDS, [["x"], ["x", "y"]]),
        SequenceTagger({"features": features | {"last": "label@-1"}}, tag_dictionary=1).fit(
            WORDS, [["B-x", "I-x", "O"], ["B-x", "O"]]
        ),
        TextClassifier({"features": features}).fit(WORDS, ["x", "y"], dev=(WORDS, ["x", "y"])),
    ]
    return [to_arrays(model._model) for model in models]


def places(tree):
    for key in range(len(tree)) if isinstance(tree, list) else tree if isinstance(tree, dict) else ():
        yield tree, key
        yield from places(tree[key])


@settings(max_examples=200)
@given(st.data())
def test_a_forged_model_is_refused_or_works(originals, tmp_path, data):
    arrays = {name: array.copy() for name, array in originals[data.draw(st.integers(0, 2))].items()}
    name = data.draw(st.sampled_from([*sorted(arrays), *["description"] * 10]))
    if name == "description":
        description = json.loads(arrays[name].tobytes())
        found = list(places(description))
        holder, key = found[data.draw(st.integers(0, len(found) - 1))]
        if data.draw(st.integers(0, 5)):
            holder[key] = data.draw(JUNK)
        else:
            del holder[key]
        arrays[name] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    elif len(arrays[name]) and data.draw(st.booleans()):
        arrays[name].view(np.uint8)[data.draw(st.integers(0, arrays[name].nbytes - 1))] = data.draw(
            st.integers(0, 255)
        )
    else:
        arrays[name] = np.resize(arrays[name], data.draw(st.integers(0, len(arrays[name]) + 2)))
    write_arrays(tmp_path / "m.tmx", arrays)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model = load(tmp_path / "m.tmx")
            weights = model._model.weights
            assert weights.indptr[-1] == len(weights.values) == len(weights.labels)
            assert weights.labels.max(initial=0) < len(model.classes_)
            assert len(model.predict(WORDS)) == 2
            assert np.isfinite(np.vstack(model.predict_proba(WORDS))).all()
    except TextmaxentError as error:
        assert str(error)
