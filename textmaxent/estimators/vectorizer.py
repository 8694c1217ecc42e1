"""`TemplateVectorizer`: a template's predicates as a sparse matrix, for any other learner."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Examples
from textmaxent.base.keys import is_bias
from textmaxent.base.machine import stream_threads
from textmaxent.estimators.inputs import column_choice, later_input, training_input
from textmaxent.features.extractor import FeatureExtractor, renumbered, stacked
from textmaxent.features.names import name_sites
from textmaxent.features.table import TokenTable
from textmaxent.solvers.problem import BinaryMatrix
from textmaxent.templates.loading import TemplateSource, load_template
from textmaxent.training.training_set import warn_of_idle_entries


class TemplateVectorizer(TransformerMixin, BaseEstimator):
    """Turns examples into rows of 0s and 1s, with one column a predicate and none for the bias.

    It reads what `TextClassifier` reads. A template with `task: tag` reads sentences and gives a row a token.
    """

    def __init__(
        self,
        template: TemplateSource = "text",
        *,
        encoder: str | os.PathLike[str] | None = None,
        language: str | None = None,
        min_count: int | None = None,
        text_column: str | Sequence[str] | None = None,
    ) -> None:
        self.template = template
        self.encoder = encoder
        self.language = language
        self.min_count = min_count
        self.text_column = text_column

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn which predicates there are. `y` is not used."""
        self._learn(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> csr_matrix:
        return self._matrix(self._learn(X))

    def transform(self, X: Any) -> csr_matrix:
        check_is_fitted(self)
        data = later_input(self._habits, column_choice(self.text_column), X, labelled=False)
        extractor = self._habits.extractor
        tables = _tables(extractor, data.read_all())
        return self._matrix(stacked([extractor.transform(extractor.extract(table)) for table in tables]))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Each column's name, such as `pair[lower@-1 & lower]=thank you`."""
        check_is_fitted(self)
        return self._names.copy()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_names")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def _learn(self, X: Any) -> BinaryMatrix:
        task = load_template(self.template).task or "classify"
        setup = (task, self.template, self.language, column_choice(self.text_column))
        data = training_input(*setup, X, None, labelled=False, encoder=self.encoder)
        extractor, examples = data.extractor, data.read_all()
        plan = extractor.plan
        if history := dict.fromkeys(rule.entry for rule in plan.rules if rule.history):
            raise TextmaxentError(
                f"A vectorizer has no labels for {listing(map(repr, history))} to read. Use a template that "
                f"extends this one with 'features': {history}."
            )
        least = plan.template.training.overridden({"min_count": self.min_count}).min_count
        tables = _tables(extractor, examples)
        extractor = extractor.fit_states(extractor.count_states(lambda: tables), min_count=least)
        extracted = stream_threads(partial(extractor.extract, trace=True), tables)
        extractor, matrix, sites = extractor.fit_transform(extracted, least)
        kept = np.flatnonzero(~is_bias(extractor.vocabulary.keys))
        if not len(kept):
            raise TextmaxentError("No template fired on these examples, or none reached min_count.")
        warn_of_idle_entries(extractor)
        keys = extractor.vocabulary.keys[kept]
        values = name_sites(extractor, [(table, ()) for table in tables], keys, sites[kept])
        columns = sorted(zip(plan.rule_numbers(keys).tolist(), values, kept.tolist(), strict=True))
        heads = [f"{rule.entry}[{plan.expression(number)}]=" for number, rule in enumerate(plan.rules)]
        self._habits = replace(data.habits(examples), extractor=extractor)
        self._column_of = np.full(matrix.n_predicates, -1, np.int32)
        self._column_of[[predicate for _, _, predicate in columns]] = np.arange(len(columns))
        self._names = np.array(_distinct([heads[rule] + value for rule, value, _ in columns]), object)
        return matrix

    def _matrix(self, rows: BinaryMatrix) -> csr_matrix:
        events = renumbered(rows, self._column_of, len(self._names))
        content = (np.ones(len(events.indices)), events.indices, events.indptr)
        matrix = csr_matrix(content, shape=(len(events), events.n_predicates))
        matrix.sort_indices()
        return matrix


def _tables(extractor: FeatureExtractor, examples: Examples) -> list[TokenTable]:
    if extractor.layout.task == "tag" and str in map(type, examples.inputs[extractor.layout.texts[0]]):
        raise TextmaxentError("This template has 'task: tag', so each example should be a list of tokens.")
    return list(map(extractor.tables.table, extractor.tables.batches(examples)))


def _distinct(names: list[str]) -> list[str]:
    """Values that hold spaces can join to the same name: ("a b", "c") and ("a", "b c")."""
    uses: Counter[str] = Counter()
    for at, name in enumerate(names):
        uses[name] += 1
        if uses[name] > 1:
            names[at] = f"{name} #{uses[name]}"
    return names
