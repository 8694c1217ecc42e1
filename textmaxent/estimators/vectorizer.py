"""`TemplateVectorizer`: a template's predicates as a sparse matrix, for any other learner."""

import os
from collections import Counter
from collections.abc import Sequence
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
from textmaxent.base.sparse import BinaryMatrix
from textmaxent.data.inputs import Input, python_input, read_unlabelled
from textmaxent.data.source import ColumnChoice, ReadOptions
from textmaxent.features.extractor import FeatureExtractor, renumbered, stacked
from textmaxent.features.names import name_sites
from textmaxent.features.table import TokenTable
from textmaxent.templates.loading import TemplateSource, load_template
from textmaxent.training.preparing import ModelSpec, open_training_data
from textmaxent.training.training_set import warn_of_idle_entries


class TemplateVectorizer(TransformerMixin, BaseEstimator):
    """Turns examples into rows of 0s and 1s, with a column for each predicate and none for the bias.

    It reads what `TextClassifier` reads. With a template that has `task: tag`, it reads lists of tokens and
    gives a row for each token.

    Parameters
    ----------
    template : str, path or dict, default "text"
        The feature template: a shipped name, a YAML file, or the same content as a dict.
    encoder : str or path, optional
        A pretrained encoder whose vectors add predicates.
    language : str, optional
        The spaCy language code of the tokeniser. The default is "en".
    min_count : int, optional
        Drop the predicates that fire fewer times than this.
    text_column : str or list of str, optional
        The columns of text in a table. By default they are inferred from their names.

    Examples
    --------
    >>> from textmaxent import TemplateVectorizer
    >>> vectorizer = TemplateVectorizer({"features": {"word": "lower"}})
    >>> vectorizer.fit_transform(["good film", "bad film"]).shape
    (2, 3)
    >>> vectorizer.get_feature_names_out()[0]
    'word[lower]=bad'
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
        """Learn the predicates of the examples in X, and return self. `y` is not used."""
        self._learn(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> csr_matrix:
        """Return `fit(X).transform(X)`, extracting the features only once."""
        return self._matrix(self._learn(X))

    def transform(self, X: Any) -> csr_matrix:
        """Return a sparse matrix with a 1 wherever a learnt predicate fires on an example of X."""
        check_is_fitted(self)
        extractor = self._extractor
        options = ReadOptions(default_split="test", chosen=ColumnChoice.of(self.text_column))
        tables = _tables(extractor, read_unlabelled(python_input(X, options, labelled=False), extractor))
        return self._matrix(stacked([extractor.transform(extractor.extract(table)) for table in tables]))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return each column's name, such as `pair[lower@-1 & lower]=thank you`."""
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
        given = Input(X, ReadOptions(chosen=ColumnChoice.of(self.text_column), task=task))
        spec = ModelSpec(self.template, self.encoder, self.language)
        extractor, reader = open_training_data(given, spec, labelled=False)
        examples = reader.read_all()
        plan = extractor.plan
        if history := dict.fromkeys(rule.entry for rule in plan.rules if rule.history):
            raise TextmaxentError(
                f"A vectorizer has no labels for {listing(map(repr, history))} to read. Use a template that "
                f"extends this one with 'features': {history}."
            )
        min_count = plan.template.training.overridden({"min_count": self.min_count}).min_count
        tables = _tables(extractor, examples)
        extractor = extractor.fit_states(extractor.count_states(lambda: tables), min_count=min_count)
        extracted = stream_threads(partial(extractor.extract, trace=True), tables)
        extractor, matrix, sites = extractor.fit_transform(extracted, min_count)
        kept = np.flatnonzero(~is_bias(extractor.vocabulary.keys))
        if not len(kept):
            raise TextmaxentError("No template fired on these examples, or none reached min_count.")
        warn_of_idle_entries(extractor)
        keys = extractor.vocabulary.keys[kept]
        values = name_sites(extractor, [(table, ()) for table in tables], keys, sites[kept])
        columns = sorted(zip(plan.rule_numbers(keys).tolist(), values, kept.tolist(), strict=True))
        heads = [f"{rule.entry}[{plan.expression(number)}]=" for number, rule in enumerate(plan.rules)]
        self._extractor = extractor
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
    if extractor.schema.task == "tag" and str in map(type, examples.inputs[extractor.schema.texts[0]]):
        raise TextmaxentError("This template has 'task: tag', so each example should be a list of tokens.")
    return list(map(extractor.table_maker.table, extractor.table_maker.batches(examples)))


def _distinct(names: list[str]) -> list[str]:
    """Values that hold spaces can join to the same name: ("a b", "c") and ("a", "b c")."""
    uses: Counter[str] = Counter()
    for at, name in enumerate(names):
        uses[name] += 1
        if uses[name] > 1:
            names[at] = f"{name} #{uses[name]}"
    return names
