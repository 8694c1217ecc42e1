"""`MaxEnt`: the bare trainer, as a scikit-learn classifier on a binary matrix."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from textmaxent.base.errors import TextmaxentError, listing, suggest
from textmaxent.base.sparse import BinaryMatrix
from textmaxent.solvers.objective import seen_pairs
from textmaxent.solvers.problem import Prior, Problem
from textmaxent.solvers.solve import solve

_DEFAULT_VARIANCE = 10.0
_PAIRS = ("all", "seen")


class MaxEnt(ClassifierMixin, BaseEstimator):
    """A maximum-entropy classifier whose predicates are the columns of a binary matrix. It adds no bias.

    Parameters
    ----------
    solver : str, default "iis"
        The algorithm: "iis", "dual", "iis-classic", "gis" or "lbfgs". All reach the same optimum.
    variance : float, array, "scale" or None, default "scale"
        σ² of the Gaussian prior: one number, one for each column, or None for no prior. "scale" means 10,
        divided by the mean sample weight if that is under 1, so that small weights do not act as a prior.
    pairs : {"all", "seen"}, default "all"
        Whether a column has a weight for every label, or only for the labels that it occurs with.
    tol : float, default 1e-4
        Training ends when the objective is within about this fraction of its optimum. 0 never ends early.
    max_iter : int, default 100
        The most iterations to run.
    class_weight : "balanced" or dict, optional
        A weight for each label's examples.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    coef_ : ndarray of shape (n_labels, n_columns)
        The weights. It has a row for each label, even if there are only two.
    objective_history_ : ndarray
        The objective after each iteration.
    n_iter_, converged_, stop_reason_
        How training ended.

    Examples
    --------
    >>> from textmaxent import MaxEnt
    >>> MaxEnt().fit([[1, 0], [0, 1]], ["a", "b"]).predict([[0, 1]]).tolist()
    ['b']
    """

    def __init__(
        self,
        solver: str = "iis",
        *,
        variance: ArrayLike | str | None = "scale",
        pairs: str = "all",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: str | Mapping[Any, float] | None = None,
    ) -> None:
        self.solver = solver
        self.variance = variance
        self.pairs = pairs
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train a new model.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_examples, n_columns)
            It may hold only 0 and 1.
        y : array of shape (n_examples,)
            Each example's label.
        sample_weight : array of shape (n_examples,), optional
            Each example's weight.

        Returns
        -------
        self
        """
        if not isinstance(self.pairs, str) or self.pairs not in _PAIRS:
            raise TextmaxentError(f"Unknown pairs {self.pairs!r}. {suggest(str(self.pairs), _PAIRS)}")
        with _as_users_mistake():
            X, y = validate_data(self, X, y, accept_sparse="csr")
            _refuse_mixed_labels(np.asarray(y))
            check_classification_targets(y)
        X = _checked_csr(X)
        classes, numbers = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise TextmaxentError(f"y has only one class, {listing(classes)}. At least two are needed.")
        labels = numbers.astype(np.int32)
        event_weights = self._event_weights(classes, labels, sample_weight)
        pairs = None
        if self.pairs == "seen":
            # An example of no weight must count for nothing, here too.
            kept = slice(None) if event_weights is None else np.flatnonzero(event_weights)
            pairs = seen_pairs(_as_binary_matrix(X[kept]), labels[kept], len(classes))
        variances = self._variances(X.shape[1], event_weights)
        problem = Problem(
            _as_binary_matrix(X), labels, len(classes), Prior(variances, pairs=pairs), event_weights
        )
        solution = solve(problem, self.solver, tol=self.tol, max_iter=self.max_iter)

        self.classes_ = classes
        self.coef_ = solution.weights.astype(np.float64, copy=False).T
        self.objective_history_ = np.array(solution.objective_history)
        self.n_iter_ = len(solution.objective_history)
        self.stop_reason_ = solution.stop_reason
        self.converged_ = solution.stop_reason == "converged"
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest label for each row of the binary matrix X."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return P(label | row) for each row of X, with a column for each of `classes_`."""
        return softmax(self._scores(X), axis=1)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the natural logarithm of `predict_proba`."""
        return log_softmax(self._scores(X), axis=1)

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return each label's score or, if there are two labels, the log odds of the second."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        return tags

    def _scores(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self, "coef_")
        with _as_users_mistake():
            X = validate_data(self, X, accept_sparse="csr", reset=False, ensure_min_samples=0)
        return _checked_csr(X) @ self.coef_.T

    def _variances(
        self, n_columns: int, event_weights: NDArray[np.float64] | None
    ) -> NDArray[np.float64] | None:
        if not (isinstance(self.variance, str) and self.variance == "scale"):
            return (
                None if self.variance is None else _one_each("variance", self.variance, n_columns, "column")
            )
        counted = np.empty(0) if event_weights is None else event_weights[event_weights > 0]
        unit = np.minimum(counted, len(counted)).mean() if len(counted) else 1.0
        return np.full(n_columns, _DEFAULT_VARIANCE / min(unit, 1.0))

    def _event_weights(
        self, classes: NDArray[Any], labels: NDArray[np.int32], sample_weight: ArrayLike | None
    ) -> NDArray[np.float64] | None:
        if sample_weight is None and self.class_weight is None:
            return None
        weights = _one_each(
            "sample_weight", 1 if sample_weight is None else sample_weight, len(labels), "row"
        )
        if isinstance(self.class_weight, Mapping):
            with _as_users_mistake():
                by_class = compute_class_weight(dict(self.class_weight), classes=classes, y=classes)
            return weights * by_class[labels]
        if self.class_weight is None:
            return weights
        if not isinstance(self.class_weight, str) or self.class_weight != "balanced":
            raise TextmaxentError(
                f"class_weight must be 'balanced' or map labels to weights, not {self.class_weight!r}."
            )
        totals = np.bincount(labels, weights)
        if weights.min() < 0 or not totals.any():
            return weights  # For the trainer to refuse.
        return weights * totals[totals > 0].mean() / np.where(totals > 0, totals, 1)[labels]


def _refuse_mixed_labels(y: NDArray[Any]) -> None:
    others = [label for label in y if not isinstance(label, str)] if y.dtype == object else []
    if 0 < len(others) < len(y):
        raise TextmaxentError(f"y mixes strings with other labels, such as {others[0]!r}.")


def _checked_csr(X: Any) -> csr_array:
    """X with no stored zeros and no repeated entries. The caller's arrays are left as they are."""
    with _as_users_mistake():
        if X.dtype == np.float16 or not X.dtype.isnative:  # SciPy has no sparse arrays of these.
            X = X.astype(np.float64)
        matrix = csr_array(X)
    if not matrix.has_canonical_format or not matrix.data.all():
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    wrong = np.flatnonzero(matrix.data != 1)
    if len(wrong):
        row, column = np.searchsorted(matrix.indptr, wrong[0], "right") - 1, matrix.indices[wrong[0]]
        raise TextmaxentError(
            f"X must be binary, but row {row}, column {column} holds {matrix.data[wrong[0]]}. "
            "Pass X > 0, or use CountVectorizer(binary=True)."
        )
    return matrix


def _as_binary_matrix(matrix: csr_array) -> BinaryMatrix:
    return BinaryMatrix(matrix.indptr.astype(np.int64), np.asarray(matrix.indices, np.int32), matrix.shape[1])


def _one_each(name: str, given: ArrayLike, count: int, thing: str) -> NDArray[np.float64]:
    try:
        numbers = np.asarray(given)
    except ValueError:  # Ragged.
        numbers = np.asarray(given, object)
    if numbers.dtype.kind not in "iufb" or numbers.shape not in [(), (count,)]:
        found = repr(given) if numbers.ndim == 0 else f"{numbers.dtype} values of shape {numbers.shape}"
        raise TextmaxentError(
            f"{name} must be a number, or one for each of X's {count} {thing}s, not {found}."
        )
    return np.full(count, numbers, np.float64)


@contextmanager
def _as_users_mistake() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise TextmaxentError(str(error)) from error
