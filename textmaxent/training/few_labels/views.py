"""Adds more views of a text to a classifier's usual encoder entries, if its data shows that they help.

An encoder's own vector says what a text is about. Where the label depends on its form, as a question's type
does, a middle layer and the opening word pieces tell more. Each set of views is judged by the leave-one-out
error of ridge regression, which needs no refitting:

    K = the mean of the views' cosine matrices, N × N        G = (K + λI)⁻¹        error_n = ‖(G Y)_n / G_nn‖²
"""

import numpy as np

from textmaxent.base.arrays import Floats
from textmaxent.base.examples import Examples
from textmaxent.features.extractor import FeatureExtractor
from textmaxent.features.rules import added_entries, view_entries
from textmaxent.model.labels import is_label_list
from textmaxent.templates.template import Entry
from textmaxent.training.few_labels.vectors import centred

_MIN_EXAMPLES, _MAX_EXAMPLES = 20, 1500
_RIDGE, _BIAS = 0.5, 0.1
# More views must lower the error by this share, and by this many standard errors.
_MIN_GAIN, _STANDARD_ERRORS = 0.04, 2.0


def with_helpful_views(extractor: FeatureExtractor, examples: Examples) -> FeatureExtractor:
    plan, labels = extractor.plan, examples.labels or ()
    is_usual = plan.task == "classify" and list(added_entries(plan)) == ["encoder", "neighbourhood"]
    if not (extractor.encoder and is_usual) or len(labels) < _MIN_EXAMPLES or any(map(is_label_list, labels)):
        return extractor
    n_layers = extractor.encoder.open().n_layers
    if n_layers < 2 or (entries := view_entries(n_layers)).keys() & plan.template.features.keys():
        return extractor

    def with_entries(chosen: dict[str, Entry]) -> FeatureExtractor:
        template = plan.template.model_copy(update={"features": plan.template.features | chosen})
        return FeatureExtractor(template, extractor.schema, extractor.encoder)

    sample = examples.take(np.random.RandomState(0).permutation(len(labels))[:_MAX_EXAMPLES].tolist())
    maker = with_entries(entries).table_maker
    tables = list(map(maker.table, maker.batches(sample)))
    keys = list(tables[0].vectors)  # They are in the order of the entries, so the encoder's own is first.
    views = [
        centred(np.concatenate([one.vectors[key] for one in tables]).reshape(len(sample), -1)) for key in keys
    ]
    numbers = np.unique(list(map(str, sample.labels or ())), return_inverse=True)[1]
    n_chosen, errors = 0, _errors(views[:1], numbers)
    for n_more in (1, len(entries)):  # First the middle layer alone, and then with the opening.
        gains = errors - (tried := _errors(views[: 1 + n_more], numbers))
        if gains.mean() > max(_MIN_GAIN * errors.mean(), _STANDARD_ERRORS * gains.std() / len(gains) ** 0.5):
            n_chosen, errors = n_more, tried
    return with_entries(dict(list(entries.items())[:n_chosen])) if n_chosen else extractor


def _errors(views: list[np.ndarray], labels: np.ndarray) -> Floats:
    targets = (labels[:, None] == np.arange(labels.max() + 1)).astype(np.float64)
    kernel = sum(view @ view.T for view in views) / len(views) + _BIAS
    inverse = np.linalg.inv(kernel + _RIDGE * np.eye(len(labels)))
    return ((inverse @ (targets - targets.mean(axis=0)) / np.diag(inverse)[:, None]) ** 2).sum(axis=1)
