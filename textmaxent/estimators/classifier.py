"""`TextClassifier`: from raw text to a label, or to several."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from textmaxent.base.arrays import Floats
from textmaxent.data.labels.coding import Coding
from textmaxent.estimators.answers import GivenLabels, PerExample
from textmaxent.estimators.base import TemplateEstimator
from textmaxent.model.classifying import (
    as_probabilities,
    best_classes,
    best_of,
    chosen_labels,
    class_probabilities,
    class_scores,
    log_softmax,
    map_batch_scores,
    ranked_labels,
)
from textmaxent.model.labels import label_numbers
from textmaxent.templates.loading import TemplateSource

if TYPE_CHECKING:
    from textmaxent.analysis.explaining.explanation import Explanation


def _answers_by_column(classifier: "TextClassifier") -> bool:
    if not classifier.__sklearn_is_fitted__():
        return False
    coding = Coding.of(classifier._model)
    return coding.multi_label or bool(coding.columns)


class TextClassifier(ClassifierMixin, TemplateEstimator):
    """A maximum-entropy text classifier, with one label or several for each text.

    An example is a string, a list of tokens, a spaCy Doc, a row of several texts or a row of a table. A
    training setting that is left at None takes the template's value, or else its default.

    Parameters
    ----------
    template : str, path or dict, default "text"
        The feature template: a shipped name, a YAML file, or the same content as a dict.
    encoder : str or path, optional
        A pretrained encoder whose vectors add features: a hub id such as "Xenova/all-MiniLM-L6-v2", or a
        folder.
    language : str, optional
        The spaCy language code of the tokeniser. The default is "en".
    solver : {"iis", "iis-classic", "gis", "lbfgs", "dual"}, optional
        The training algorithm. The default is "iis".
    prior : {"informed", "flat", "none"}, optional
        Whether the Gaussian prior has a variance for each predicate or one for all, or is left out.
    variance : float or "auto", optional
        The prior's variance. "auto" chooses it on held-out data.
    pairs : {"auto", "all", "seen"}, optional
        Which pairs of a predicate and a label get a weight.
    max_iter : int, optional
        The most iterations.
    tol : float, optional
        How close to the optimum training stops.
    patience : int, optional
        Stop once the log loss on `dev` has not improved for this many iterations.
    min_count : int, optional
        Drop the predicates that fire in fewer texts than this.
    keep_rare : bool, optional
        Keep the numbers and word pairs that only one text holds. They are dropped by default, for privacy.
    l1 : float, optional
        An L1 penalty, which makes the model smaller.
    prune : float, optional
        Drop the weights that are smaller than this.
    max_features : int, optional
        Keep only this many weights, and train those again.
    class_weight : "balanced" or dict, optional
        Makes some labels count for more.
    encoder_emphasis : float, optional
        How much the encoder's features count beside the others.
    calibrate : bool, optional
        Fit the probabilities to held-out data.
    min_precision : float, optional
        Answer only where held-out answers were right at least this often.
    length_scaling : bool, optional
        Scale each text's evidence by its length, so that long texts are not overconfident.
    text_column : str or list of str, optional
        The columns of text in a table. By default they are inferred from their names.
    label_column : str or list of str, optional
        The column of labels, or a column of 0s and 1s for each label.
    label_separator : str, optional
        What stands between several labels in one cell.
    multi_label : bool, default False
        Train a multi-label model even if no text has several labels, and read a missing answer as a no.
    no_label : str or int, optional
        The value that marks an example as unlabelled, such as -1; or "none" if every value is a label.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`.

    Examples
    --------
    >>> from textmaxent import TextClassifier
    >>> model = TextClassifier().fit(["good film", "bad film"], ["pos", "neg"])
    >>> model.predict(["a good one"]).tolist()
    ['pos']
    """

    _task = "classify"
    # ClassifierMixin.score needs `y`, and cannot read lists of labels.
    score = TemplateEstimator.score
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
        multi_label: bool = False,
        no_label: str | int | None = None,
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
        self.multi_label = multi_label
        self.no_label = no_label

    def __sklearn_clone__(self) -> "TextClassifier":
        """scikit-learn scores the clones that it fits, and its metrics refuse None. See `GivenLabels`."""
        clone = super().__sklearn_clone__()
        clone._is_clone = True
        return clone

    def predict(self, X: Any, *, min_probability: float | None = None) -> Any:
        """Return the likeliest label of each example.

        Parameters
        ----------
        X : list or table
            The examples.
        min_probability : float, optional
            Give no label that is less likely than this. By default the thresholds are those that training
            chose, if any. With 0, every example gets a label.

        Returns
        -------
        ndarray or list
            An array of labels, with None where the model abstains. A multi-label model gives a list of
            labels for each example. A model that was trained on a matrix of 0s and 1s gives such a matrix.

        Examples
        --------
        >>> model = TextClassifier().fit("demo")
        >>> model.predict(["I was charged twice", "hello"], min_probability=0.8).tolist()
        ['billing', None]
        """
        model = self._model
        examples = self._read_unlabelled(X)
        if not _answers_by_column(self) and model.decision.threshold(min_probability) is None:
            return model.label_array[best_classes(model, examples)]
        labels = np.array(model.labels, object)

        def chosen(scores: Floats) -> NDArray[np.bool_]:
            return chosen_labels(model, as_probabilities(model, scores), min_probability)

        def lists(scores: Floats) -> list[list[Any]]:
            return [labels[row].tolist() for row in chosen(scores)]

        def best_and_is_given(scores: Floats) -> NDArray[np.intp]:
            return np.column_stack(
                [best_of(model, as_probabilities(model, scores)), chosen(scores).any(axis=1)]
            )

        if Coding.of(model).columns:
            return self._by_class(class_scores(model, examples, chosen).astype(np.int64), 0)
        if model.multi_label:
            return PerExample(chain.from_iterable(map_batch_scores(model, examples, lists)))
        best, is_given = class_scores(model, examples, best_and_is_given).T
        if min_probability is None and self._is_clone:
            return GivenLabels.of(self.classes_[best], is_given > 0)
        return np.where(is_given, labels[best], np.array(None))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the probability of each label for each example.

        Parameters
        ----------
        X : list or table
            The examples.

        Returns
        -------
        ndarray of shape (n_examples, n_classes)
            The columns follow `classes_`. A multi-label model's rows need not sum to 1.

        Examples
        --------
        >>> TextClassifier().fit(["good", "bad"], ["pos", "neg"]).predict_proba(["good"]).shape
        (1, 2)
        """
        return self._by_class(class_probabilities(self._model, self._read_unlabelled(X)), 0.0)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the natural logarithm of `predict_proba(X)`, which stays exact for unlikely labels."""
        scores = class_scores(self._model, self._read_unlabelled(X))
        logs = -np.logaddexp(0, -scores) if self._model.multi_label else log_softmax(scores)
        return self._by_class(logs, -np.inf)

    @available_if(_answers_by_column)
    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return each label's log odds, in the shape of `predict_proba(X)`.

        Only a multi-label model, or one that was trained on a matrix, has this method. scikit-learn's ranking
        scorers prefer it, and would otherwise keep only one of two columns of probabilities.
        """
        logs = self.predict_log_proba(X)
        least = np.finfo(np.float64).tiny
        return np.maximum(logs, np.log(least)) - np.log(np.maximum(-np.expm1(logs), least))

    def predict_top_k(self, X: Any, k: int = 3) -> list[list[tuple[Any, float]]]:
        """Return the likeliest labels of each example, with their probabilities.

        Parameters
        ----------
        X : list or table
            The examples.
        k : int, default 3
            How many labels to list.

        Returns
        -------
        list of list of (label, float)
            For each example, the likeliest label comes first.

        Examples
        --------
        >>> (ranked,) = TextClassifier().fit("demo").predict_top_k(["I was charged twice"], 2)
        >>> ranked[0][0]
        'billing'
        """
        model = self._model
        ranked = map_batch_scores(
            model,
            self._read_unlabelled(X),
            lambda scores: ranked_labels(model, as_probabilities(model, scores), k),
        )
        return list(chain.from_iterable(ranked))

    def explain(self, text: Any, *, label: Any = None, against: Any = None) -> "Explanation":
        """Explain one answer as a sum of the features' contributions, set against the runner-up.

        Parameters
        ----------
        text : str, list, Doc, dict or row of a DataFrame
            One example.
        label, against : optional
            The label to explain and its rival. By default they are the two likeliest.

        Returns
        -------
        Explanation
            It prints as text, and displays in a notebook.

        Examples
        --------
        >>> TextClassifier().fit("demo").explain("I was charged twice").label
        'billing'
        """
        from textmaxent.analysis.explaining.explanation import explain

        return explain(self._model, self._read_one(text), label=label, against=against)

    def _by_class(self, by_label: NDArray[Any], absent: float) -> NDArray[Any]:
        """A column of the training matrix that held no 1 is a class, though the model has no such label."""
        if not (columns := Coding.of(self._model).columns):
            return by_label
        matrix = np.full((len(by_label), len(columns)), absent, by_label.dtype)
        matrix[:, label_numbers(columns, self._model.labels)] = by_label
        return matrix
