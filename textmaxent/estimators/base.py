"""What `TextClassifier` and `SequenceTagger` share.

Training and analysis are imported by the methods that use them, so that loading a model and predicting do not
pay for them.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from textmaxent.base.errors import TextmaxentError, listing, warn
from textmaxent.base.examples import Examples, Task
from textmaxent.base.files import protect_inputs
from textmaxent.data.inputs import Data, Input, open_examples, open_for_schema, python_input, read_unlabelled
from textmaxent.data.labels.coding import Coding
from textmaxent.data.source import LIST_FORMAT, ROWS_FORMAT, ColumnChoice, ReadOptions
from textmaxent.features.rules import without_encoder
from textmaxent.model.model import Model
from textmaxent.model.storage import save_model
from textmaxent.templates.loading import TemplateSource
from textmaxent.templates.template import Training

if TYPE_CHECKING:
    from textmaxent.training.preparing import ModelSpec
    from textmaxent.training.run import Job

_Rivals: TypeAlias = "TemplateEstimator | Sequence[TemplateEstimator] | Mapping[str, TemplateEstimator]"


class TemplateEstimator(BaseEstimator):
    """The base class of `TextClassifier` and `SequenceTagger`."""

    _task: ClassVar[Task]
    template: TemplateSource | None
    language: str | None
    encoder: str | os.PathLike[str] | None
    text_column: str | Sequence[str] | None
    label_column: str | Sequence[str] | None
    label_separator: str | None = None
    multi_label: bool = False
    no_label: str | int | None = None
    segmentation: TemplateSource | None = None
    distillation_: dict[str, Any]
    """Set by `distil`: the agreement with the teacher, and the speed and size of both models."""

    def fit(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        unlabelled: Any = None,
        dev: Any = None,
        memory_limit: int | str | None = None,
        client: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
    ) -> Self:
        """Train a new model.

        Parameters
        ----------
        X : list, table or path
            The examples: a list of texts or of tokenised sentences; a Dataset, a DataFrame, a list of dicts
            or a dict of lists; anything that the commands take as DATA; or a `Data`, for reading options and
            several files.
        y : list, matrix or str, optional
            A label for each text, or a list of tags for each sentence. If X has columns, `y` may name one
            or be left out.
        sample_weight : list or str, optional
            A weight for each example, or the name of a column of weights.
        labels : list, dict, path or False, optional
            For a classifier: the labels' names, or a map from each to its descriptions, keywords or example
            phrases. X may then be left out. False keeps the names in y from being used as descriptions.
        unlabelled : list, table or path, optional
            For a classifier: more texts to learn from, in any form that X takes. Labels in it are ignored.
        dev : table or tuple of (X, y), optional
            Held-out data for calibration and other choices. By default a part of X is used.
        memory_limit : int or str, optional
            The most memory that the process may use, such as "2GB". The data is then read once, in
            batches, so it may come from generators.
        client : distributed.Client, optional
            A Dask client to train on.
        checkpoint : path, optional
            A folder in which to save the weights as training goes.
        resume : bool, default False
            Whether to go on from `checkpoint`.

        Returns
        -------
        self

        Examples
        --------
        >>> from textmaxent import TextClassifier
        >>> TextClassifier().fit(["good film", "bad film"], ["pos", "neg"]).classes_.tolist()
        ['neg', 'pos']
        """
        from textmaxent.training.run import Scale, train_model

        scale = Scale(memory_limit, None if client is None else lambda: client, checkpoint, resume)
        job = self._open_job(X, y, sample_weight, dev, labels, unlabelled, streaming=scale.streams)
        self._fitted = train_model(job, scale)
        return self

    def update(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        replay: Any = None,
        stiffness: float | None = None,
        dev: Any = None,
    ) -> Self:
        """Learn more examples, which may bring new words and labels, and stay near the present weights.

        Of the estimator's settings, only `max_iter` and `tol` apply. The others are those of its training.

        Parameters
        ----------
        X, y, sample_weight
            The new examples, as for `fit`.
        replay : table or tuple of (X, y), optional
            Old training data, or a sample of it, which keeps the model from forgetting.
        stiffness : float, optional
            How firmly the old weights are held. By default it is from 1 to 3, depending on the data.
        dev : table or tuple of (X, y), optional
            Data to calibrate on. By default the calibration is adjusted on a part of the new examples.

        Returns
        -------
        self

        Examples
        --------
        >>> from textmaxent import TextClassifier
        >>> model = TextClassifier().fit("demo").update(["hello there", "hi there"], ["greeting"] * 2)
        >>> "greeting" in model.classes_
        True
        """
        from textmaxent.training.run import open_update, update_model

        job = open_update(
            self._model,
            self._input(X, y, sample_weight, split="train"),
            {name: self._overrides()[name] for name in ("max_iter", "tol")},
            replay=self._other_input(replay, "train"),
            dev=self._other_input(dev, "dev"),
        )
        self._fitted = update_model(self._model, job, stiffness)
        return self

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the accuracy: over examples for a classifier, and over tokens for a tagger.

        The best label is scored even where `predict` would abstain. Use `evaluate` to score abstaining.

        Parameters
        ----------
        X, y, sample_weight
            Labelled examples, as for `fit`.

        Returns
        -------
        float

        Examples
        --------
        >>> from textmaxent import TextClassifier
        >>> TextClassifier().fit("demo").score(["I was charged twice"], ["billing"])
        1.0
        """
        from textmaxent.analysis.metrics.predictions import predict_labelled
        from textmaxent.training.data_checks import check_scorable

        model = self._model
        given = self._input(X, y, sample_weight)
        examples = open_examples(given, model.extractor, Coding.of(model)).read_all()
        check_scorable(model.labels, examples)
        if model.schema.gives_only_lemmas:
            from textmaxent.analysis.evaluation import evaluate

            return float(evaluate(model, examples)["accuracy"])
        predictions = predict_labelled(model, examples).scorable
        weights = np.ones(len(examples)) if examples.weights is None else np.asarray(examples.weights)
        event_weights = np.repeat(weights[weights > 0], np.diff(predictions.bounds))
        return float(np.average(predictions.correct, weights=event_weights))

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        *,
        compare: "_Rivals | None" = None,
        report: str | os.PathLike[str] | None = None,
        metric: str | None = None,
        top_k: int | None = None,
        min_probability: float | None = None,
        strict: bool = False,
    ) -> dict[str, Any]:
        """Score the model on labelled data, in detail.

        Parameters
        ----------
        X, y
            Labelled examples, as for `fit`.
        compare : estimator, list or dict, optional
            Other trained models to compare with. A dict gives them names.
        report : path, optional
            An HTML file to write, with the scores, the confusions and the errors.
        metric : str, optional
            The score that gets an interval and decides comparisons, as for `cross_validate`.
        top_k : int, optional
            Also score whether the gold label is among this many likeliest.
        min_probability : float, optional
            Also score abstaining below this probability. By default the model's own thresholds are used.
        strict : bool, default False
            Count only well-formed spans, unlike conlleval.

        Returns
        -------
        dict
            What `textmaxent evaluate --json` prints.

        Examples
        --------
        >>> from textmaxent import TextClassifier
        >>> TextClassifier().fit("demo").evaluate("demo")["macro_f1"] > 0.8
        True
        """
        from textmaxent.analysis import evaluation
        from textmaxent.analysis.explaining.report import Page
        from textmaxent.analysis.metrics.comparison import check_comparable

        model, others = self._model, _name_rivals(compare)
        for other in others.values():
            check_comparable(model, other)
        with protect_inputs(report):
            y = list(y) if others and isinstance(y, Iterator) else y  # Each model reads the data for itself.
            given = open_for_schema(self._input(X, y), model.schema, labelled=True)
            reader = open_examples(given, model.extractor, Coding.of(model))
            examples = reader.read_all()
        return evaluation.evaluate(
            model,
            examples,
            origin=None if given.source.format in (LIST_FORMAT, ROWS_FORMAT) else reader.origin,
            rivals=[
                evaluation.OtherModel(name, other, _read_for(other, given)) for name, other in others.items()
            ],
            page=None if report is None else Page(report, f"{type(self).__name__} evaluation"),
            metric=metric,
            strict=strict,
            top_k=top_k,
            min_probability=min_probability,
        )

    def choose_threshold(
        self, X: Any, y: Any = None, *, min_precision: float | None = None, metric: str | None = None
    ) -> dict[str, Any]:
        """Choose the model's thresholds on labelled data that it was not trained on, and keep them.

        The weights and the probabilities do not change. Give one of the two options.

        Parameters
        ----------
        X, y
            Labelled examples, as for `fit`.
        min_precision : float, optional
            Answer only where the answers to these examples were right at least this often.
        metric : str, optional
            "f1:LABEL", to give that label from the probability at which its F1 is best. A classifier with
            two labels also takes "macro_f1" and "accuracy".

        Returns
        -------
        dict
            What `textmaxent threshold --json` prints.

        Examples
        --------
        >>> from textmaxent import Data, TextClassifier
        >>> model = TextClassifier().fit("demo")
        >>> model.choose_threshold(Data("demo", split="test"), metric="f1:billing")["label"]
        'billing'
        """
        from textmaxent.analysis.experiments.thresholds import choose_threshold

        model = self._model
        examples = open_examples(self._input(X, y, split="dev"), model.extractor, Coding.of(model)).read_all()
        self._fitted, found = choose_threshold(model, examples, min_precision, metric)
        return found

    def features(self, example: Any) -> list[dict[str, Any]]:
        """Return the predicates that fire in one example, as records for a DataFrame.

        Parameters
        ----------
        example : str, list, Doc, dict or row of a DataFrame
            One text or sentence.

        Returns
        -------
        list of dict
            Each has "template", "expression", "value" and "has_weight". A tagger's also have "token_index"
            and "token".

        Examples
        --------
        >>> from textmaxent import TextClassifier
        >>> TextClassifier("words").fit("demo").features("late parcel")[0]["value"]
        'late'
        """
        from textmaxent.analysis.explaining.inspection import feature_records

        return feature_records(self._model, self._read_one(example))

    def weights(self, labels: Sequence[Any] | None = None) -> list[dict[str, Any]]:
        """Return every weight as a record for a DataFrame, label by label and largest first.

        Parameters
        ----------
        labels : list, optional
            The labels whose weights are listed. By default, all.

        Returns
        -------
        list of dict
            Each has "label", "template", "expression", "value" and "weight".

        Examples
        --------
        >>> from textmaxent import TextClassifier
        >>> TextClassifier().fit("demo").weights(["billing"])[0]["weight"] > 0
        True
        """
        from textmaxent.analysis.explaining.inspection import weight_records

        return weight_records(self._model, labels)

    def inspect(self, *, top: int = 5, labels: Sequence[Any] | None = None) -> dict[str, Any]:
        """Describe the model: its training record, each template entry's size, and its strongest features.

        Parameters
        ----------
        top : int, default 5
            How many features to list for each label.
        labels : list, optional
            The labels whose features are listed. By default, all.

        Returns
        -------
        dict
            What `textmaxent inspect --json` prints.

        Examples
        --------
        >>> from textmaxent import TextClassifier
        >>> TextClassifier().fit("demo").inspect()["template"]
        'text'
        """
        from textmaxent.analysis.explaining.inspection import inspect_model

        return inspect_model(self._model, top, labels)

    def export_weights(
        self, path: str | os.PathLike[str], *, labels: Sequence[Any] | None = None, exact_csv: bool = False
    ) -> None:
        """Write a table with a row for each weight: label, template, expression, value and weight.

        Parameters
        ----------
        path : path
            A CSV or .xlsx file.
        labels : list, optional
            The labels whose weights are written. By default, all.
        exact_csv : bool, default False
            Write CSV cells unchanged. By default, a cell that a spreadsheet would run as a formula gets a
            leading apostrophe.

        Examples
        --------
        >>> from textmaxent import TextClassifier
        >>> TextClassifier().fit("demo").export_weights("billing.csv", labels=["billing"])
        """
        from textmaxent.analysis.explaining.inspection import export_weights

        export_weights(self._model, path, labels, exact_csv=exact_csv)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which `textmaxent.load` opens.

        Parameters
        ----------
        path : path
            The file to write. A file that is already there is replaced only by a complete one.

        Examples
        --------
        >>> from textmaxent import TextClassifier
        >>> TextClassifier().fit("demo").save("support.tmx")
        """
        save_model(self._model, path)

    def export(self, folder: str | os.PathLike[str], *, check: Any = None) -> dict[str, Any]:
        """Write the model as a Python package that needs only NumPy.

        Parameters
        ----------
        folder : path
            Python imports it by its name. An earlier export there is replaced.
        check : list, table or path, optional
            Examples that the package must answer as this model does, or else nothing is written.

        Returns
        -------
        dict
            Its size in `bytes`. With `check`, also the number of examples `checked`, and the
            `largest_difference` between two probabilities.

        Examples
        --------
        >>> from textmaxent import TextClassifier
        >>> TextClassifier().fit("demo").export("support_model", check=["where is my parcel"])["checked"]
        1
        """
        from textmaxent.export.folder import export_model

        data = Data(check) if isinstance(check, str) else check
        return export_model(self._model, folder, None if check is None else self._read_unlabelled(data))

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of the columns of `predict_proba`."""
        return np.array(Coding.of(self._model).columns or self._model.labels)

    @property
    def objective_history_(self) -> NDArray[np.float64]:
        """The objective after each iteration of the last fit."""
        return np.array(self._model.record.objective_history)

    @property
    def min_probability_(self) -> float | None:
        """The threshold that `min_precision` chose, if it was set."""
        return self._model.decision.min_probability

    @property
    def n_iter_(self) -> int:
        """The number of iterations of the last fit."""
        return len(self._model.record.objective_history)

    @property
    def converged_(self) -> bool:
        """Whether the last fit came within `tol` of the optimum."""
        return self._model.record.converged

    @property
    def stop_reason_(self) -> str:
        """Why the last fit ended: "converged", "max_iter", "stalled", "early" or "interrupted"."""
        return self._model.record.stop_reason

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Tags:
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
    def _from_model(cls, model: Model) -> Self:
        """Return an estimator that holds this model, and whose clone trains as the model was trained."""
        schema, template = model.schema, model.extractor.template
        estimator = cls().set_params(
            template=without_encoder(template, schema.task).content(), encoder=template.encoder
        )
        settings = model.record.settings.model_dump()
        estimator.set_params(**{name: settings[name] for name in estimator._overrides()})
        if len(schema.texts) > 1:
            estimator.set_params(text_column=schema.texts)
        if schema.label_separator:
            estimator.set_params(label_separator=schema.label_separator)
        if schema.outputs or schema.label_parts:
            estimator.set_params(label_column=schema.output_columns)
        estimator._fitted = model
        return estimator

    def _overrides(self) -> dict[str, Any]:
        """Return those of the parameters that are training settings."""
        parameters = self.get_params(deep=False)
        return {name: value for name, value in parameters.items() if name in Training.model_fields}

    def _spec(self) -> "ModelSpec":
        from textmaxent.training.preparing import ModelSpec

        return ModelSpec(self.template, self.encoder, self.language, self._overrides(), self.segmentation)

    def _input(
        self, X: Any, y: Any = None, weights: Any = None, *, split: str = "test", labelled: bool = True
    ) -> Input:
        """Return X with the columns that the parameters choose. `split` is read if X has several."""
        chosen = ColumnChoice.of(
            self.text_column,
            self.label_column,
            label_separator=self.label_separator,
            multi_label=bool(self.multi_label),
            no_label=None if self.no_label is None else str(self.no_label),
        )
        options = ReadOptions(default_split=split, chosen=chosen, task=self._task)
        return python_input(X, options, y, weights, labelled=labelled)

    def _other_input(self, data: Any, split: str) -> Input | None:
        """Return `dev` or `replay` data, which is passed as one argument: a table, or a pair (X, y)."""
        if data is None:
            return None
        X, y = data if isinstance(data, tuple) and len(data) == 2 else (data, None)
        return self._input(X, y, split=split)

    def _open_job(
        self,
        X: Any,
        y: Any,
        weights: Any,
        dev: Any = None,
        labels: Any = None,
        unlabelled: Any = None,
        *,
        streaming: bool = False,
    ) -> "Job":
        from textmaxent.training.preparing import warn_of_pair
        from textmaxent.training.run import open_job

        if X is None and self._task == "tag":
            raise TextmaxentError(
                "A tagger needs tagged sentences, X. Only a classifier can start from labels."
            )
        if X is None and (self.multi_label or self.label_column or self.label_separator or self.no_label):
            raise TextmaxentError("The parameters for reading labels have no effect without the examples, X.")
        if X is None and not (y is None and weights is None):
            raise TextmaxentError("y and sample_weight need the examples, X.")
        job = open_job(
            None if X is None else self._input(X, y, weights, split="train"),
            self._spec(),
            dev=self._other_input(dev, "dev"),
            labels=labels,
            unlabelled=None
            if unlabelled is None
            else self._input(unlabelled, split="train").with_columns(label=None),
            streaming=streaming,
        )
        if isinstance(self.template, str):
            warn_of_pair(job.extractor, "template='pair'", "template={'extends': 'text'}")
        if not self.text_column and (unread := job.reader.unread_texts):
            both = [*job.extractor.schema.texts, *unread]
            warn(f"The text in {listing(unread)} is not read. To read it too, pass text_column={both!r}.")
        return job

    def _read_unlabelled(self, X: Any) -> Examples:
        return read_unlabelled(self._input(X, labelled=False), self._model.extractor)

    def _read_one(self, example: Any) -> Examples:
        """Read one example, which may be a row of a DataFrame in any of the forms that pandas gives."""
        if hasattr(example, "columns"):
            if len(example) != 1:
                raise TextmaxentError(f"Give one example, not a table of {len(example):,} rows.")
            return self._read_unlabelled(example)
        if hasattr(example, "_asdict"):
            example = example._asdict()
        elif hasattr(
            example, "iloc"
        ):  # A Series is a row if its index holds names, and else a list of tokens.
            example = (
                example.to_dict() if all(isinstance(key, str) for key in example.index) else list(example)
            )
        return self._read_unlabelled([example])


def _name_rivals(compare: Any) -> dict[str, Model]:
    if isinstance(compare, Mapping):
        named = {str(name): other for name, other in compare.items()}
    elif isinstance(compare, list | tuple):
        named = {f"compare[{at}]": other for at, other in enumerate(compare)}
    else:
        named = {} if compare is None else {"the other model": compare}
    for other in named.values():
        if not isinstance(other, TemplateEstimator):
            raise TextmaxentError(
                f"compare should be a trained model, not {other!r:.60}. Open a file with load."
            )
    return {name: other._model for name, other in named.items()}


def _read_for(rival: Model, given: Input) -> Examples:
    """A rival reads its own text columns if the data has them, and otherwise those of the main model."""
    if set(rival.schema.texts) <= set(given.source.columns):
        given = given.with_columns(texts=())
    return open_examples(given, rival.extractor, Coding.of(rival)).read_all()
