"""`TemplateVectorizer`: a template's predicates as a sparse matrix, for any other learner."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from textmaxent.base.errors import TextmaxentError, listing
from textmaxent.base.examples import Examples
from textmaxent.base.keys import Index, rule_numbers
from textmaxent.estimators.inputs import column_choice, later_input, training_input
from textmaxent.features.extractor import Extractor
from textmaxent.model.finishing import name_predicates
from textmaxent.model.inventory import take_inventory, warn_of_idle_entries
from textmaxent.model.shards import Shard
from textmaxent.model.training_set import encode
from textmaxent.templates.loading import TemplateSource, load_template


class TemplateVectorizer(TransformerMixin, BaseEstimator):
    """Turns examples into rows of 0s and 1s, with one column a predicate and none for the bias.

    It reads what `TextClassifier` reads. A template with `task: tag` reads sentences and gives a row a token.
    """

    def __init__(
        self,
        template: TemplateSource = "text",
        *,
        language: str | None = None,
        min_count: int | None = None,
        text_column: str | Sequence[str] | None = None,
    ) -> None:
        self.template = template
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
        return self._matrix(_unlabelled_shards(data.extractor, data.read_all()))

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

    def _learn(self, X: Any) -> list[Shard]:
        task = load_template(self.template).task or "classify"
        data = training_input(
            task, self.template, self.language, column_choice(self.text_column), X, None, labelled=False
        )
        extractor, examples = data.extractor, data.read_all()
        plan = extractor.plan
        if history := dict.fromkeys(rule.entry for rule in plan.rules if rule.history):
            raise TextmaxentError(
                f"A vectorizer has no labels for {listing(map(repr, history))} to read. Use a template that "
                f"extends this one with 'features': {history}."
            )
        least = plan.template.training.overridden({"min_count": self.min_count}).min_count
        shards = _unlabelled_shards(extractor, examples)
        inventory = take_inventory(extractor, shards, (), least)
        keys = inventory.index.keys[rule_numbers(inventory.index.keys) > 0]
        if not len(keys):
            raise TextmaxentError("No template fired on these examples, or none reached min_count.")
        warn_of_idle_entries(plan, inventory.index.keys)
        inventory = replace(inventory, index=Index.of(keys))

        values = name_predicates(extractor, inventory, shards, np.ones(len(keys), np.bool_))
        columns = sorted(zip(rule_numbers(keys).tolist(), values, range(len(keys)), strict=True))
        heads = [f"{rule.entry}[{plan.expression(number)}]=" for number, rule in enumerate(plan.rules)]
        self._habits, self._inventory = data.habits(examples), inventory
        self._column_of = np.argsort([predicate for _, _, predicate in columns]).astype(np.int32)
        self._names = np.array(_distinct([heads[rule] + value for rule, value, _ in columns]), object)
        return shards

    def _matrix(self, shards: list[Shard]) -> csr_matrix:
        events = encode(self._habits.extractor, self._inventory, shards).events
        content = (np.ones(len(events.indices)), self._column_of[events.indices], events.indptr)
        matrix = csr_matrix(content, shape=(len(events), events.n_predicates))
        matrix.sort_indices()
        return matrix


def _unlabelled_shards(extractor: Extractor, examples: Examples) -> list[Shard]:
    if extractor.layout.task == "tag" and str in map(type, examples.inputs[extractor.layout.texts[0]]):
        raise TextmaxentError("This template has 'task: tag', so each example should be a list of tokens.")
    tables = map(extractor.tables.table, extractor.tables.batches(examples))
    return [Shard(table, (), np.empty(0, np.int32), None, np.empty(0), False) for table in tables]


def _distinct(names: list[str]) -> list[str]:
    """Values that hold spaces can join to the same name: ("a b", "c") and ("a", "b c")."""
    uses: Counter[str] = Counter()
    for at, name in enumerate(names):
        uses[name] += 1
        if uses[name] > 1:
            names[at] = f"{name} #{uses[name]}"
    return names
