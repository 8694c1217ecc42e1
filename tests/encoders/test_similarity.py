"""What an encoder adds to a template that compares two texts."""

from itertools import pairwise

import numpy as np
import pytest
from sklearn.base import clone

from tests.support import demo
from textmaxent import TemplateVectorizer, TextClassifier, load
from textmaxent.encoders.encoder import Passage

TEXTS = list(dict.fromkeys(text for text in demo("train")[0] if text.isascii()))[:41]
ROWS = [(text, other) for text, after in pairwise(TEXTS) for other in (text, after)]
LABELS = ["same", "different"] * 40


def test_similarity_is_the_bucketed_cosine_of_standardised_vectors(folder, encoder):
    vectorizer = TemplateVectorizer({"features": {"it": "similarity(4)"}}, encoder=folder).fit(ROWS)
    vectors = encoder.text_vectors([Passage(text, ()) for text in TEXTS]).astype(np.float64)
    scores = (vectors - vectors.mean(axis=0)) / vectors.std(axis=0)
    scores /= np.linalg.norm(scores, axis=1, keepdims=True)
    cosines = [scores[TEXTS.index(first)] @ scores[TEXTS.index(second)] for first, second in ROWS]
    buckets = np.array(["below 0", "0-0.25", "0.25-0.5", "0.5-0.75", "0.75-1"])
    expected = [f"it[similarity(4)]={one}" for one in buckets[np.digitize(cosines, [0, 0.25, 0.5, 0.75])]]
    assert vectorizer.get_feature_names_out()[vectorizer.transform(ROWS).indices].tolist() == expected
    assert vectorizer.transform([(TEXTS[0], "")]).nnz == 0


@pytest.mark.parametrize("options", [{}, {"memory_limit": "8GB"}], ids=["in memory", "streamed"])
def test_pair_gains_the_similarity_which_is_saved_and_explained(folder, options, tmp_path):
    fitted = TextClassifier("pair", encoder=folder).fit(ROWS, LABELS, **options)
    fitted.save(tmp_path / "m.tmx")
    model = load(tmp_path / "m.tmx", encoder=folder)
    assert {rule.entry for rule in model._model.plan.rules if rule.encoded} == {"similarity"}
    np.testing.assert_allclose(model.predict_proba(ROWS), fitted.predict_proba(ROWS))
    (part,) = [part for part in model.explain(ROWS[0]).contributions if part.template == "encoder"]
    assert (part.value, part.lead > 0) == ("similarity 0.95-1", True)
    assert clone(model).set_params(encoder=None).fit(ROWS, LABELS).score(ROWS, LABELS) == 1
