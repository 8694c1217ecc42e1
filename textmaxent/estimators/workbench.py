"""What can be asked of a trained classifier or tagger, besides its answers."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, TypeAlias

from textmaxent.analysis import evaluation, inspection
from textmaxent.analysis.comparison import check_comparable
from textmaxent.analysis.data_checks import warn_of_data_faults
from textmaxent.analysis.report import Page
from textmaxent.base.errors import TextmaxentError
from textmaxent.base.examples import Examples
from textmaxent.base.overwriting import protecting_inputs
from textmaxent.estimators.base import TemplateEstimator
from textmaxent.estimators.inputs import Habits, later_input, table_or_pair
from textmaxent.training import update as updating
from textmaxent.training.precision import warn_of_precision

_Compared: TypeAlias = "WorkbenchEstimator | Sequence[WorkbenchEstimator] | Mapping[str, WorkbenchEstimator]"


class WorkbenchEstimator(TemplateEstimator):
    def evaluate(
        self,
        X: Any,
        y: Any = None,
        *,
        compare: "_Compared | None" = None,
        report: str | os.PathLike[str] | None = None,
        top_k: int | None = None,
        min_probability: float | None = None,
        strict: bool = False,
    ) -> dict[str, Any]:
        """The scores that `textmaxent evaluate --json` prints.

        `compare` is another trained model, a list of them, or a mapping from their names to them. `report` is
        an HTML file to write.
        """
        others = _named_models(compare)
        for other in others.values():
            check_comparable(self._model, other._model)
        with protecting_inputs(report):
            data = self._input(X, y)
            examples = data.read_all()
        return evaluation.evaluate(
            self._model,
            examples,
            origin=data.origin,
            rivals=[
                evaluation.Rival(name, other._model, self._as_read_by(other, examples, X, y))
                for name, other in others.items()
            ],
            page=None if report is None else Page(report, f"{type(self).__name__} evaluation"),
            strict=strict,
            top_k=top_k,
            min_probability=min_probability,
        )

    def inspect(self, *, top: int = 5, labels: Sequence[Any] | None = None) -> dict[str, Any]:
        """The training record, each template's size, and each label's `top` strongest features."""
        return inspection.inspect_model(self._model, top, labels)

    def export_weights(
        self, path: str | os.PathLike[str], *, labels: Sequence[Any] | None = None, exact_csv: bool = False
    ) -> None:
        """Write a CSV or .xlsx file with one row a weight: label, template, expression, value, weight.

        Unless `exact_csv`, a CSV cell that a spreadsheet would run as a formula gets a leading apostrophe.
        """
        inspection.export_weights(self._model, path, labels, exact_csv=exact_csv)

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
        """Learn more examples, which may bring new words and labels, staying near the present weights.

        `replay` is old training data, or a sample of it, which keeps the model from forgetting. The model
        is calibrated on `dev` or, without it, adjusted on a held-out part of the new examples. `replay` and
        `dev` are each a table or a pair (X, y).
        """
        model, columns, habits = self._model, self._columns(), Habits.of(self._model)
        new = later_input(habits, columns, X, y, sample_weight, split="train")
        habits = replace(habits, coding=new.coding)

        def beside(data: Any, split: str) -> Examples | None:
            if data is None:
                return None
            return later_input(habits, columns, *table_or_pair(data), split=split).read_all()

        examples = new.read_all()
        revision = updating.Revision(examples, beside(replay, "train"), beside(dev, "dev"))
        warn_of_data_faults(model.extractor, examples, {"dev": revision.dev}, model.labels)
        limits = {name: self._overrides()[name] for name in ("max_iter", "tol")}
        updated = updating.update(model, revision, stiffness, model.record.settings.overridden(limits))
        self._fitted = updated.recording(class_names=new.coding.class_names)
        warn_of_precision(self._fitted)
        return self

    def _as_read_by(self, other: "WorkbenchEstimator", examples: Examples, X: Any, y: Any) -> Examples:
        """X may be an iterator that is now spent, so it is read again only if the other needs more of it."""
        ours, theirs = self._model.layout.inputs, other._model.layout.inputs
        if set(theirs) <= set(ours):
            return replace(examples, inputs={name: examples.inputs[name] for name in theirs})
        if len(ours) == len(theirs) == len(self._model.layout.texts) == len(other._model.layout.texts) == 1:
            return replace(examples, inputs={theirs[0]: examples.inputs[ours[0]]})
        return other._labelled(X, examples.labels if isinstance(y, Iterator) else y)


def _named_models(compare: Any) -> dict[str, WorkbenchEstimator]:
    if isinstance(compare, Mapping):
        named = {str(name): model for name, model in compare.items()}
    elif isinstance(compare, list | tuple):
        named = {f"compare[{at}]": model for at, model in enumerate(compare)}
    else:
        named = {} if compare is None else {"the other model": compare}
    for model in named.values():
        if not isinstance(model, WorkbenchEstimator):
            raise TextmaxentError(
                f"compare should be a trained model, not {model!r:.60}. Open a file with load."
            )
    return named
