import numpy as np

from tests.support import ROOT
from textmaxent.base.sparse import as_dense
from textmaxent.data.inputs import Input
from textmaxent.training.preparing import ModelSpec
from textmaxent.training.run import Scale, open_job, train_model

TEXTS = ROOT / "corpora" / "demo" / "train.csv"
SENTENCES = ROOT / "corpora" / "demo-pos" / "train.conllu"


def trained(
    data,
    *,
    template=None,
    client=None,
    observe=None,
    memory_limit=None,
    checkpoint=None,
    resume=False,
    **settings,
):
    scale = Scale(memory_limit, client and (lambda: client), checkpoint, resume, checkpoint and 0)
    job = open_job(Input(data), ModelSpec(template, overrides=settings), streaming=scale.streams)
    return train_model(job, scale, observe)


def updates(data, **options):
    """The weights after each iteration."""
    kept = []
    trained(data, observe=lambda _, progress: progress and kept.append(progress.weights()), **options)
    return np.array(kept)


def dense(model):
    return as_dense(model.weights_over(model.extractor.vocabulary, model.labels))


def assert_same_model(ours, theirs, tolerance=0.05):
    """Two models of one optimum, neither pruned."""
    assert ours.labels == theirs.labels
    np.testing.assert_array_equal(ours.extractor.vocabulary.keys, theirs.extractor.vocabulary.keys)
    np.testing.assert_array_equal(ours.extractor.word_counts, theirs.extractor.word_counts)
    np.testing.assert_allclose(ours.variances, theirs.variances, rtol=1e-5)
    np.testing.assert_allclose(ours.record.label_counts, theirs.record.label_counts)
    np.testing.assert_allclose(
        ours.record.objective_history[-1], theirs.record.objective_history[-1], rtol=1e-4
    )
    np.testing.assert_allclose(dense(ours), dense(theirs), atol=tolerance)
    for name in ("examples", "events", "predicates", "trained_features"):
        assert getattr(ours.record, name) == getattr(theirs.record, name)
    assert ours.names() == theirs.names()
    np.testing.assert_equal(ours.pair_counts, theirs.pair_counts)
    assert ours.scheme == theirs.scheme
    np.testing.assert_array_equal(ours.word_tags, theirs.word_tags)
