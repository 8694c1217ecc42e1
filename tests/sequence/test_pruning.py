"""The default search of a model with many labels, against the exact one."""

import tracemalloc
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest

from tests.sequence.test_search import is_valid
from textmaxent import SequenceTagger
from textmaxent.analysis.evaluation import evaluate
from textmaxent.base.examples import Examples
from textmaxent.model import tagging
from textmaxent.model.scored_spans import tags_and_spans
from textmaxent.model.tagging import Search, best_tags, build_lattice, n_best_tags, tag_marginals
from textmaxent.model.weights import SparseWeights
from textmaxent.sequence.lattice import is_exact, remove_dead_ends

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.TextmaxentWarning")

EXACT = 4096
WORDS = [f"w{number}" for number in range(30)]
TEXT = Examples({"tokens": np.random.default_rng(1).choice([*WORDS, "new"], (20, 8)).tolist()})


@cache
def many_labels(scheme=None, history="label@-1", **settings):
    """160 labels, with random weights."""
    random = np.random.default_rng(0)
    tags = [[f"{role}{'-' if scheme else 'x'}{kind}" for role in "BILU"] for kind in range(40)] * 2
    words = random.choice(WORDS, (len(tags), 4)).tolist()
    template = {"features": {"word": "lower@-1..0", "history": history}}
    model = SequenceTagger(template, prune=0, max_iter=1, tol=0, **settings).fit(words, tags)._model
    assert model.scheme == scheme
    weights = SparseWeights.of(random.normal(scale=2.5, size=(len(model.variances), len(model.labels))))
    model = replace(model, weights=weights)
    assert not is_exact(build_lattice(model, next(model.tables(TEXT))))
    return model


@pytest.mark.parametrize("kind", [{}, {"scheme": "bilou"}, {"tag_dictionary": 2}])
@pytest.mark.parametrize("fixes", [False, True])
def test_pruned_answers_are_near_the_exact_ones(kind, fixes):
    model = many_labels(**kind)
    fixed = [{3: model.labels[7 * row]} for row in range(len(TEXT))] if fixes else None
    pruned, exact = Search(fixed), Search(fixed, EXACT)
    tags, wanted = best_tags(model, TEXT, pruned), best_tags(model, TEXT, exact)
    assert all(is_valid(sentence, model.scheme) for sentence in tags)
    assert not fixes or [{3: sentence[3]} for sentence in tags] == fixed
    # Random weights can make a fixed tag far likelier after a pruned state, as trained ones seldom do.
    assert np.mean(np.array(tags) == wanted) >= (0.8 if fixes or model.scheme else 0.97)
    shares, truth = (np.concatenate(list(tag_marginals(model, TEXT, one))) for one in (pruned, exact))
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert not shares[truth == 0].any()
    assert model.scheme or shares[truth > 0].all()
    assert np.abs(shares - truth).max(axis=1).mean() < (0.15 if fixes or kind else 0.03)


def test_a_sure_model_still_gives_as_many_sequences_as_were_asked_for():
    model, examples = (
        many_labels().with_decision(temperature=0.1),
        Examples({"tokens": [["w1"], ["w2", "w3"]]}),
    )
    pruned, exact = (n_best_tags(model, examples, 50, Search(beam=beam)) for beam in (None, EXACT))
    assert pruned == exact
    assert list(map(len, pruned)) == [50, 50]


@pytest.mark.parametrize("temperature", [1e-3, 1e3])
@pytest.mark.parametrize("history", ["label@-1", "label@-2 & label@-1"])
def test_the_sharpest_and_flattest_models_find_valid_paths(history, temperature):
    model = many_labels("bilou", history).with_decision(temperature=temperature)
    examples, search = TEXT.take(range(3)), Search([{2: "I-5", 6: "L-9"}] * 3)
    for tags, spans in tags_and_spans(model, examples, search):
        assert is_valid(tags, "bilou") and (tags[2], tags[6]) == ("I-5", "L-9")
        assert all(0 <= span.probability <= 1 for span in spans)
    for ranked in n_best_tags(model, examples, 3, search):
        assert len(ranked) == 3 and all(is_valid(tags, "bilou") for tags, _ in ranked)
    for shares in tag_marginals(model, examples, search):
        np.testing.assert_allclose(shares.sum(axis=1), 1)


def labelled(model, examples):
    return Examples(
        examples.inputs, np.random.default_rng(2).choice(model.labels, (len(examples), 8)).tolist()
    )


def test_log_loss_does_not_depend_on_the_search():
    model = many_labels()
    pruned, exact = (evaluate(model, labelled(model, TEXT), beam=beam)["log_loss"] for beam in (None, EXACT))
    assert pruned == exact and 10 < pruned < 100


def test_a_corpus_is_searched_a_few_sentences_at_a_time(monkeypatch):
    model, corpus = many_labels(), TEXT.take(list(range(len(TEXT))) * 50)
    search = Search([{0: model.labels[row % 160]} for row in range(len(corpus))])
    examples = labelled(model, corpus)
    whole = best_tags(model, corpus, search), evaluate(model, examples)
    monkeypatch.setenv("TEXTMAXENT_THREADS", "1")
    monkeypatch.setattr(tagging, "_MAX_SCORES", 50_000)
    tracemalloc.start()
    try:
        assert (best_tags(model, corpus, search), evaluate(model, examples)) == whole
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(corpus) * 8 * len(model.labels) * np.float64().nbytes / 2


def test_dead_ends_are_those_of_a_plain_search():
    random = np.random.default_rng(3)
    for _ in range(200):
        allowed, follows = random.random((6, 3)) < 0.7, random.random((4, 4)) < 0.6
        narrowed = allowed.copy()
        possible = remove_dead_ends(np.array([0, 3, 6]), narrowed, follows)
        for sentence, start in enumerate((0, 3)):
            for token in range(start + 2, start - 1, -1):
                endings = [
                    path
                    for path in product(range(3), repeat=start + 3 - token)
                    if allowed[range(token, start + 3), path].all() and follows[path, (*path[1:], 3)].all()
                ]
                assert set(np.flatnonzero(narrowed[token])) == {path[0] for path in endings}
            assert possible[sentence] == any(follows[3, path[0]] for path in endings)
