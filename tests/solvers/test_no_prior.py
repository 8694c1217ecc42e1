"""With no prior, many sets of weights fit the training data. `iis` must reach one that generalises."""

import numpy as np
import pytest

from textmaxent import TextClassifier

pytestmark = pytest.mark.filterwarnings("ignore::textmaxent.base.errors.TextmaxentWarning")


def texts_with_rare_noise(n_texts, n_labels, seed):
    """Two words of a text tend to follow its label, and six rare ones say nothing."""
    random = np.random.default_rng(seed)
    labels = random.integers(n_labels, size=n_texts)
    topics = np.where(
        random.random((n_texts, 2)) < 0.9, labels[:, None], random.integers(n_labels, size=(n_texts, 2))
    )
    words = np.hstack([topics * 2 + [0, 1], 100 + random.integers(1500, size=(n_texts, 6))])
    spelt = str.maketrans("0123456789", "bcdfghjklm")
    return [" ".join(map(str, row)).translate(spelt) for row in words], labels


def accuracy(n_labels, solver="iis", **options):
    model = TextClassifier({"features": {"word": "lower"}}, prior="none", solver=solver)
    model.fit(*texts_with_rare_noise(600, n_labels, 0), **options)
    assert model.converged_ or solver != "iis"
    return model.score(*texts_with_rare_noise(3000, n_labels, 1))


@pytest.mark.parametrize("n_labels", [2, 12])
@pytest.mark.parametrize("mode", ["dense", "sparse", "streamed"])
def test_iis_generalises_as_well_as_the_other_solvers(n_labels, mode, monkeypatch):
    best = max(accuracy(n_labels, "gis"), accuracy(n_labels, "lbfgs"))
    if mode == "sparse":
        monkeypatch.setattr("textmaxent.training.settings._MAX_DENSE_LABELS", 1)
        monkeypatch.setattr("textmaxent.training.settings._MAX_DENSE_WEIGHTS", 1)
    if mode == "streamed":
        monkeypatch.setattr("textmaxent.training.streaming.streamed_set.StreamedSet._fits_here", False)
    assert accuracy(n_labels, memory_limit="8GB" if mode == "streamed" else None) > best - 0.01


def test_iis_generalises_with_one_weight_for_two_labels():
    train, test = texts_with_rare_noise(600, 2, 0), texts_with_rare_noise(3000, 2, 1)
    ours, best = (
        TextClassifier({"features": {"word": "lower"}}, prior="none", pairs="all", solver=solver)
        .fit(*train)
        .score(*test)
        for solver in ("iis", "lbfgs")
    )
    assert ours > best - 0.01


@pytest.mark.parametrize("patience", [1, 3])
def test_patience_goes_on_while_an_overconfident_model_improves(patience):
    train, dev = texts_with_rare_noise(600, 2, 0), texts_with_rare_noise(3000, 2, 1)
    settings = {"template": {"features": {"word": "lower"}}, "prior": "flat", "variance": 1000}
    stopped = TextClassifier(patience=patience, **settings).fit(*train, dev=dev)
    assert stopped.n_iter_ > 1
    assert stopped.score(*dev) > TextClassifier(**settings).fit(*train).score(*dev) - 0.01
