"""The decoders against brute force.

Brute force scores each sequence through training's own extractor, so these tests also show that training and
decoding fire the same predicates.
"""

from dataclasses import replace
from functools import cache
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textmaxent import SequenceTagger, TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.model.classifying import log_softmax
from textmaxent.model.labels import label_hashes
from textmaxent.model.tagging import Search, best_tags, build_lattice, n_best_tags, tag_marginals
from textmaxent.model.weights import SparseWeights

HISTORIES = {
    0: {},
    1: {"last": "label@-1", "lexical": "lower & label@-1", "pieces": "chars(2)@1 & label@-1"},
    2: {"two": "label@-1 & label@-2", "skip": {"of": "label@-2 & lower@-1", "when": "not last"}},
    3: {"three": "label@-3..-1", "far": "label@-3 & label@-1"},
}
TAG_SETS = {
    None: [["X", "Y", "Z"], ["Y", "Y", "X", "Z"], ["Z"]],
    "bio": [["B-a", "I-a", "O"], ["O", "B-b", "B-a", "I-a"], ["B-b"]],
    "bilou": [["B-a", "L-a", "O"], ["B-a", "I-a", "L-a", "U-a"], ["U-a"]],
}


@cache
def random_model(order, scheme, seed):
    random = np.random.default_rng(seed)
    tags = TAG_SETS[scheme] * 8
    words = [random.choice(["a", "b", "cd"], len(sentence)).tolist() for sentence in tags]
    template = {"features": {"word": "lower@-1..0", **HISTORIES[order]}}
    model = SequenceTagger(template, prune=0, max_iter=1, tol=0).fit(words, tags)._model
    assert model.scheme == scheme
    model = replace(
        model, weights=SparseWeights.of(random.normal(size=(len(model.variances), len(model.labels))))
    )
    return model.with_decision(temperature=1 + seed / 2, recall_bias=(seed - 1.0) * bool(scheme))


def is_valid(tags, scheme):
    for before, after in pairwise(["O", *tags, "O"]) if scheme else ():
        is_open, continues = before[0] in "BI", after[0] in "IL"
        if (continues and not (is_open and before[2:] == after[2:])) or (
            scheme == "bilou" and is_open and not continues
        ):
            return False
    return True


def brute_force(model, words, fixed):
    """Every valid sequence with its probability, best first."""
    paths = [
        path
        for path in product(model.labels, repeat=len(words))
        if is_valid(path, model.scheme) and all(path[at] == tag for at, tag in fixed.items())
    ]
    if not paths:
        return []
    flat = [tag for path in paths for tag in path]
    table = model.table_maker.table(Examples({"tokens": [words] * len(paths)}))
    logs = log_softmax(model.scores(table, label_hashes(flat)))[
        range(len(flat)), list(map(model.labels.index, flat))
    ]
    logs -= model.decision.recall_bias * (np.array(flat) == "O")
    shares = np.exp(logs.reshape(len(paths), -1).sum(axis=1))
    return sorted(zip(map(list, paths), shares / shares.sum(), strict=True), key=lambda pair: -pair[1])


MODELS = st.builds(random_model, st.integers(0, 3), st.sampled_from(list(TAG_SETS)), st.integers(0, 2))
SENTENCES = st.lists(st.sampled_from(["a", "b", "cd", "new"]), min_size=1, max_size=5)


@settings(max_examples=150)
@given(MODELS, SENTENCES, st.data())
def test_viterbi_n_best_and_marginals_equal_brute_force(model, words, data):
    fixed = data.draw(
        st.dictionaries(st.integers(0, len(words) - 1), st.sampled_from(model.labels), max_size=2)
    )
    examples, search = Examples({"tokens": [["a", "b"], [], words]}), Search([None, None, fixed])
    expected = brute_force(model, words, fixed)
    if not expected:
        with pytest.raises(TextmaxentError, match="No valid"):
            best_tags(model, examples, search)
        return
    shares = {tuple(path): share for path, share in expected}
    assert shares[tuple(best_tags(model, examples, search)[2])] == pytest.approx(expected[0][1])
    ranked = n_best_tags(model, examples, 7, search)[2]
    assert [share for _, share in ranked] == pytest.approx([share for _, share in expected[:7]])
    assert [shares[tuple(path)] for path, _ in ranked] == pytest.approx([share for _, share in ranked])
    assert len({tuple(path) for path, _ in ranked}) == len(ranked)
    marginals = sum(share * (np.array(path)[:, None] == np.array(model.labels)) for path, share in expected)
    np.testing.assert_allclose(list(tag_marginals(model, examples, search))[2], marginals, atol=1e-9)


def plain_beam(model, words, width):
    beam, order = [((), 0.0)], max(model.plan.order, 1)
    for at in range(len(words)):
        best = {}
        for path, score in beam:
            table = model.table_maker.table(Examples({"tokens": [words]}))
            history = label_hashes([*path, *[model.labels[0]] * (len(words) - at)])
            for tag, step in zip(model.labels, log_softmax(model.scores(table, history))[at], strict=True):
                state = (*path, tag)[-order:]
                best[state] = max(
                    best.get(state, ((), -np.inf)), ((*path, tag), score + step), key=lambda pair: pair[1]
                )
        beam = sorted(best.values(), key=lambda pair: -pair[1])[:width]
    return list(beam[0][0])


@settings(max_examples=40)
@given(st.integers(1, 3), SENTENCES, st.integers(1, 4))
def test_a_narrow_beam_equals_a_plain_one(order, words, width):
    model = random_model(order, None, 1)
    shares = {tuple(path): share for path, share in brute_force(model, words, {})}
    (found,) = best_tags(model, Examples({"tokens": [words]}), Search(beam=width))
    assert shares[tuple(found)] == pytest.approx(shares[tuple(plain_beam(model, words, width))])


@settings(max_examples=60)
@given(MODELS, st.lists(SENTENCES, min_size=1, max_size=6))
def test_a_wide_beam_equals_viterbi_and_any_beam_is_valid(model, parts):
    examples = Examples({"tokens": [[word for part in parts for word in part]]})
    unpruned = n_best_tags(model, examples, 2, Search(beam=4096))[0]
    (found,) = best_tags(model, examples)
    assert found == unpruned[0][0] or unpruned[0][1] == pytest.approx(unpruned[1][1])
    for width in (1, 2):
        assert is_valid(best_tags(model, examples, Search(beam=width))[0], model.scheme)
        np.testing.assert_allclose(next(tag_marginals(model, examples, Search(beam=width))).sum(axis=1), 1)


@pytest.mark.parametrize("sentences", [[["Ab", "cd", "ab", "7"], [], ["cd", "unseen", "Ab"]], [[]]])
def test_a_words_rules_summed_once_give_each_tokens_scores(sentences):
    features = {
        "word": "lower@-1..1",
        "pieces": "chars(1..2) & shape",
        "tested": {"of": "suffix(1)", "when": "is_title"},
        "near": {"of": "lower", "when": "not is_digit@1"},
        "opening": "first & lower",
        "new": "rare(2)",
    }
    words = [["Ab", "cd", "7", "aaa"], ["cd", "ab", "Ab"]]
    model = SequenceTagger({"features": features}, prune=0).fit(words, [list("XYZX"), list("YZX")])._model
    table = model.table_maker.table(Examples({"tokens": sentences}))
    plain = model.evidence(model.extractor.extract_without_history(table)).sums
    np.testing.assert_allclose(build_lattice(model, table).scores, plain, atol=1e-12)
