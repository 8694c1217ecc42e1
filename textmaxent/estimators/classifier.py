"""`TextClassifier`: from raw text to a label, or to several."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from textmaxent.analysis.explanation import Explanation, explain
from textmaxent.base.keys import Floats
from textmaxent.estimators.answers import GivenLabels, PerExample
from textmaxent.estimators.workbench import WorkbenchEstimator
from textmaxent.model.classifying import (
    as_probabilities,
    best_classes,
    by_batch,
    chosen_labels,
    class_probabilities,
    class_scores,
    ranked_labels,
)
from textmaxent.model.coding import Coding
from textmaxent.model.labels import label_numbers
from textmaxent.model.weights import log_softmax
from textmaxent.templates.loading import TemplateSource


def _answers_by_column(classifier: "TextClassifier") -> bool:
    if not classifier.__sklearn_is_fitted__():
        return False
    coding = Coding.of(classifier._model)
    return coding.multi_label or bool(coding.columns)


class TextClassifier(ClassifierMixin, WorkbenchEstimator):
    """A maximum-entropy text classifier.

    `template` is a shipped name, a path or a dict. A setting left at None takes the template's value, or
    else its default. An example is a string, a list of tokens, a spaCy Doc, a row of several texts or a
    row of a table.
    """

    _task = "classify"
    # The mixin's own needs `y`, and cannot read lists of labels.
    score = WorkbenchEstimator.score
    _is_clone = False

    def __init__(
        self,
        template: TemplateSource = "text",
        *,
        encoder: str | os.PathLike[str] | None = None,
        language: str | None = None,
        solver: str | None = None,
        prior: str | None = None,
        variance: float | str | None = None,
        pairs: str | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        patience: int | None = None,
        min_count: int | None = None,
        keep_rare: bool | None = None,
        l1: float | None = None,
        prune: float | None = None,
        max_features: int | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        encoder_emphasis: float | None = None,
        calibrate: bool | None = None,
        min_precision: float | None = None,
        length_scaling: bool | None = None,
        text_column: str | Sequence[str] | None = None,
        label_column: str | Sequence[str] | None = None,
        label_separator: str | None = None,
    ) -> None:
        self.template = template
        self.encoder = encoder
        self.language = language
        self.solver = solver
        self.prior = prior
        self.variance = variance
        self.pairs = pairs
        self.max_iter = max_iter
        self.tol = tol
        self.patience = patience
        self.min_count = min_count
        self.keep_rare = keep_rare
        self.l1 = l1
        self.prune = prune
        self.max_features = max_features
        self.class_weight = class_weight
        self.encoder_emphasis = encoder_emphasis
        self.calibrate = calibrate
        self.min_precision = min_precision
        self.length_scaling = length_scaling
        self.text_column = text_column
        self.label_column = label_column
        self.label_separator = label_separator

    def __sklearn_clone__(self) -> "TextClassifier":
        """scikit-learn scores the clones that it fits, and its metrics refuse None. See `GivenLabels`."""
        clone = super().__sklearn_clone__()
        clone._is_clone = True
        return clone

    def predict(self, X: Any, *, min_probability: float | None = None) -> Any:
        """An array of labels, with None wherever the best is less likely than `min_probability`.

        By default that is what `min_precision` chose, if it was set; 0 gives every example a label.

        A multi-label model gives a list of labels for each example; `min_probability` then replaces its
        thresholds. A model that was trained on a matrix of 0s and 1s gives one, of examples × `classes_`.
        """
        model = self._model
        examples = self._unlabelled(X)
        if not _answers_by_column(self) and model.decision.threshold(min_probability) is None:
            return self.classes_[best_classes(model, examples)]
        labels = np.array(model.labels, object)

        def chosen(scores: Floats) -> NDArray[np.bool_]:
            return chosen_labels(model, as_probabilities(model, scores), min_probability)

        def lists(scores: Floats) -> list[list[Any]]:
            return [labels[row].tolist() for row in chosen(scores)]

        def best_and_whether_given(scores: Floats) -> NDArray[np.intp]:
            return np.column_stack(
                [as_probabilities(model, scores).argmax(axis=1), chosen(scores).any(axis=1)]
            )

        if Coding.of(model).columns:
            return self._by_class(class_scores(model, examples, chosen).astype(np.int64), 0)
        if model.multi_label:
            return PerExample(chain.from_iterable(by_batch(model, examples, lists)))
        best, is_given = class_scores(model, examples, best_and_whether_given).T
        if min_probability is None and self._is_clone:
            return GivenLabels.of(self.classes_[best], is_given > 0)
        return np.where(is_given, labels[best], np.array(None))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Examples × `classes_`."""
        return self._by_class(class_probabilities(self._model, self._unlabelled(X)), 0.0)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        scores = class_scores(self._model, self._unlabelled(X))
        logs = -np.logaddexp(0, -scores) if self._model.multi_label else log_softmax(scores)
        return self._by_class(logs, -np.inf)

    @available_if(_answers_by_column)
    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Each label's log odds, examples × `classes_`, for a multi-label model or one trained on a matrix.

        scikit-learn's ranking scorers ask for this first. Of two columns of probabilities they keep only one.
        """
        logs = self.predict_log_proba(X)
        least = np.finfo(np.float64).tiny
        return np.maximum(logs, np.log(least)) - np.log(np.maximum(-np.expm1(logs), least))

    def predict_top_k(self, X: Any, k: int = 3) -> list[list[tuple[Any, float]]]:
        """Each example's `k` likeliest labels, as (label, probability) pairs."""
        model = self._model
        ranked = by_batch(
            model,
            self._unlabelled(X),
            lambda scores: ranked_labels(model, as_probabilities(model, scores), k),
        )
        return list(chain.from_iterable(ranked))

    def explain(self, text: Any, *, label: Any = None, against: Any = None) -> Explanation:
        """One example's answer as a sum of contributions, set against the runner-up.

        `label` and `against` choose other labels to explain. The result displays in a notebook.
        """
        return explain(self._model, self._unlabelled([text]), label=label, against=against)

    def _by_class(self, by_label: NDArray[Any], absent: float) -> NDArray[Any]:
        """A column of the training matrix that held no 1 is a class, though the model has no such label."""
        if not (columns := Coding.of(self._model).columns):
            return by_label
        matrix = np.full((len(by_label), len(columns)), absent, by_label.dtype)
        matrix[:, label_numbers(columns, self._model.labels)] = by_label
        return matrix
