"""Span probabilities against the sum over every sequence."""

from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.sequence.test_search import HISTORIES, brute_force
from textmaxent import SequenceTagger
from textmaxent.base.examples import Examples
from textmaxent.model.scored_spans import tags_and_spans
from textmaxent.model.tagging import Search, best_tags
from textmaxent.model.weights import SparseWeights
from textmaxent.sequence import span_marginals
from textmaxent.sequence.spans import find_spans

pytestmark = pytest.mark.filterwarnings("ignore:.*more than once")

# With the rules that a model of them keeps.
TAG_SETS = {
    "BIO": ("bio", [["B-a", "I-a", "O"], ["O", "B-b", "B-a", "I-a"]]),
    "BILOU": ("bilou", [["B-a", "L-a", "O"], ["B-a", "I-a", "L-a", "U-a"]]),
    "BMES": ("bilou", [["B", "E", "S"], ["B", "M", "E"]]),
    "IO": ("io", [["PER", "PER", "O"], ["LOC", "PER"]]),
    "IOB1": (None, [["I-a", "I-a", "O"], ["I-b", "I-a", "B-a"]]),
    "IOE2": (None, [["I-a", "E-a", "O"], ["E-b", "E-a"]]),
}


@cache
def random_model(order, name, seed):
    random, (scheme, tags) = np.random.default_rng(seed), TAG_SETS[name]
    words = [random.choice(["a", "b", "cd"], len(sentence)).tolist() for sentence in tags * 8]
    template = {"features": {"word": "lower@-1..0", **HISTORIES[order]}}
    model = SequenceTagger(template, prune=0, max_iter=1, tol=0).fit(words, tags * 8)._model
    assert model.scheme == scheme
    weights = SparseWeights.of(random.normal(size=(len(model.variances), len(model.labels))))
    return replace(model, weights=weights).with_decision(temperature=1 + seed / 2, recall_bias=2.0 * seed)


def every_sequence(model, words, fixed):
    halved = model.with_decision(recall_bias=model.decision.recall_bias / 2)
    sequences = brute_force(replace(halved, scheme=None), words, fixed)
    if rules := {"bio": "IOB2", "bilou": "BILOU"}.get(model.scheme):
        sequences = [
            (tags, share) for tags, share in sequences if find_spans(tags, rules) == find_spans(tags)
        ]
    total = sum(share for _, share in sequences)
    return [(find_spans(tags), share / total) for tags, share in sequences]


@pytest.mark.parametrize("name", TAG_SETS)
@settings(max_examples=12)
@given(
    st.integers(0, 3),
    st.integers(0, 1),
    st.lists(st.sampled_from(["a", "b", "cd", "new"]), min_size=2, max_size=5),
    st.data(),
)
def test_probabilities_equal_brute_force(name, order, seed, words, data):
    model = random_model(order, name, seed)
    places = st.integers(0, len(words) - 1)
    fixed = data.draw(st.dictionaries(places, st.sampled_from(model.labels), max_size=1))
    sequences = every_sequence(model, words, fixed)
    assume(sequences)
    examples = Examples({"tokens": [["a", "b"], [], words, []]})
    search = Search([None, None, fixed, None])
    tags, spans = tags_and_spans(model, examples, search)[2]
    assert tags == best_tags(model, examples, search)[2]
    assert [span[1:3] for span in spans] == [span[1:] for span in find_spans(tags)]
    expected = [sum(share for found, share in sequences if span in found) for span in find_spans(tags)]
    assert [span.probability for span in spans] == pytest.approx(expected, abs=1e-3)
    with patch.object(span_marginals, "_FLOOR", 0.0):
        _, spans = tags_and_spans(model, examples, search)[2]
    assert [span.probability for span in spans] == pytest.approx(expected)


def test_a_very_long_sentence_is_as_exact_as_a_short_one():
    model = random_model(2, "BIO", 1)
    short, long = tags_and_spans(model, Examples({"tokens": [["a", "b", "cd"] * n for n in (40, 10_000)]}))
    assert len(long[1]) > 5000
    for part in (slice(5), slice(-5, None)):
        assert [span.probability for span in long[1][part]] == pytest.approx(
            [span.probability for span in short[1][part]]
        )


def test_a_narrow_beam_does_not_make_spans_certain():
    model, examples = random_model(1, "BIO", 1), Examples({"tokens": [["a", "cd", "b", "a"]]})
    ((tags, spans),) = tags_and_spans(model, examples, Search(beam=1))
    sequences = every_sequence(model, examples.inputs["tokens"][0], {})
    expected = [sum(share for found, share in sequences if span in found) for span in find_spans(tags)]
    assert spans and [span.probability for span in spans] == pytest.approx(expected, abs=1e-3)
