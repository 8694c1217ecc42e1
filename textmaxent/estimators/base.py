"""What the classifier and the tagger share: training, scoring and saving."""

import os
from collections.abc import Sequence
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from textmaxent.analysis.data_checks import check_scorable, warn_of_data_faults
from textmaxent.analysis.predictions import predict_labelled
from textmaxent.base.examples import Examples, Task
from textmaxent.data.source import ColumnChoice
from textmaxent.estimators.dataset_rows import allow_row_selection
from textmaxent.estimators.inputs import (
    Habits,
    Input,
    column_choice,
    later_input,
    table_or_pair,
    training_input,
)
from textmaxent.features.rules import without_encoder
from textmaxent.model.coding import Coding
from textmaxent.model.model import Model
from textmaxent.model.storage import save_model
from textmaxent.templates.loading import TemplateSource
from textmaxent.templates.schema import Training
from textmaxent.training.precision import warn_of_precision
from textmaxent.training.settings import complete
from textmaxent.training.train import train


class TemplateEstimator(BaseEstimator):
    _task: ClassVar[Task]
    template: TemplateSource | None
    language: str | None
    encoder: str | os.PathLike[str] | None
    text_column: str | Sequence[str] | None
    label_column: str | Sequence[str] | None
    label_separator: str | None = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        dev: Any = None,
        memory_limit: int | str | None = None,
        client: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
    ) -> Self:
        """Train on X, a list of examples or a table of them, with the labels y.

        For a table (a Dataset, a DataFrame, a list of dicts or a path), `y` and `sample_weight` may name
        columns, and `y` may be left out. `dev` is held-out data: a table, or a pair (X, y).

        With a `memory_limit` for the process, such as "2GB", or a Dask `client`, the data is read once and
        in batches, so it may come from generators. `checkpoint` is a folder, from which `resume` goes on.
        """
        columns, streaming = self._columns(), memory_limit is not None or client is not None
        data = self._training_input(X, y, sample_weight, streaming=streaming)
        extractor, stream, checkpoints = data.extractor, None, None
        settings = extractor.template.training.overridden(self._overrides())
        settings = complete(settings, extractor.plan, has_dev=dev is not None)
        if streaming or checkpoint is not None or resume:
            from textmaxent.distributed.budget import parse_size
            from textmaxent.distributed.checkpoints import CheckpointFolder
            from textmaxent.distributed.streaming import Stream

            if streaming:
                stream = Stream(
                    extractor, settings, None if memory_limit is None else parse_size(memory_limit)
                )
            if checkpoint is not None or resume:
                checkpoints = CheckpointFolder(checkpoint, extractor, settings, resume=resume)

        batches = iter(data.batches)
        examples: Any = stream.read(lambda: next(batches, Examples({}))) if stream else data.read_all()
        habits, held = data.habits(examples), None
        if dev is not None:
            dev = later_input(habits, columns, *table_or_pair(dev), split="dev", streaming=streaming)
        if stream is not None:
            examples = stream.extract_features(
                chain([examples], batches), data.reference, dev and dev.batches, client
            )
        else:
            held = None if dev is None else dev.read_all()
            warn_of_data_faults(extractor, examples, {"dev": held})
            if held is not None and settings.min_precision is None:  # Else other labels are to be rejected.
                check_scorable(habits.coding.labels, held)
        self._fitted = habits.recorded_in(train(extractor, examples, settings, held, checkpoints=checkpoints))
        warn_of_precision(self._fitted)
        return self

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy: over examples for a classifier, over tokens for a tagger.

        The best label is scored even where `predict` would abstain; `evaluate` scores abstaining.
        """
        examples = self._labelled(X, y, sample_weight)
        check_scorable(self._model.labels, examples)
        predictions = predict_labelled(self._model, examples).scorable
        weights = np.ones(len(examples)) if examples.weights is None else np.asarray(examples.weights)
        return float(
            np.average(
                predictions.correct, weights=np.repeat(weights[weights > 0], np.diff(predictions.bounds))
            )
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file. A file already there is replaced only by a complete one."""
        save_model(self._model, path)

    @property
    def classes_(self) -> NDArray[Any]:
        return np.array(Coding.of(self._model).columns or self._model.labels)

    @property
    def objective_history_(self) -> NDArray[np.float64]:
        return np.array(self._model.record.objective_history)

    @property
    def min_probability_(self) -> float | None:
        """The threshold that `min_precision` chose, if it was set."""
        return self._model.decision.min_probability

    @property
    def n_iter_(self) -> int:
        return len(self._model.record.objective_history)

    @property
    def converged_(self) -> bool:
        return self._model.record.converged

    @property
    def stop_reason_(self) -> str:
        return self._model.record.stop_reason

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        allow_row_selection()  # scikit-learn asks for the tags just before it cuts a fold, in every process.
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    @property
    def _model(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} is not trained yet. Call fit, or use textmaxent.load."
            )
        return self._fitted

    @classmethod
    def _around(cls, model: Model) -> Self:
        """An estimator that holds this model, and whose clone trains as the model was trained."""
        settings = model.record.settings.model_dump()
        template = model.extractor.template
        estimator = cls().set_params(
            template=without_encoder(template, model.layout.task).content(), encoder=template.encoder
        )
        estimator.set_params(**{name: settings[name] for name in estimator._overrides()})
        if len(model.layout.texts) > 1:
            estimator.set_params(text_column=model.layout.texts)
        if model.layout.label_separator:
            estimator.set_params(label_separator=model.layout.label_separator)
        if model.layout.label_parts:
            estimator.set_params(label_column=model.layout.label_parts)
        estimator._fitted = model
        return estimator

    def _overrides(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in self.get_params(deep=False).items()
            if name in Training.model_fields
        }

    def _columns(self) -> ColumnChoice:
        return column_choice(self.text_column, self.label_column, self.label_separator)

    def _training_input(self, X: Any, y: Any, weights: Any, *, streaming: bool = False) -> Input:
        setup = (self._task, self.template, self.language, self._columns())
        return training_input(*setup, X, y, weights, streaming=streaming, encoder=self.encoder)

    def _input(self, X: Any, y: Any = None, weights: Any = None, *, labelled: bool = True) -> Input:
        return later_input(Habits.of(self._model), self._columns(), X, y, weights, labelled=labelled)

    def _unlabelled(self, X: Any) -> Examples:
        return self._input(X, labelled=False).read_all()

    def _labelled(self, X: Any, y: Any, weights: Any = None) -> Examples:
        return self._input(X, y, weights).read_all()
