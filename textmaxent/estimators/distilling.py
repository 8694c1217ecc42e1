"""`distil`: from a trained estimator to a faster one."""

from typing import Any

from textmaxent.analysis import distilling
from textmaxent.base.errors import TextmaxentError, suggest
from textmaxent.estimators.base import TemplateEstimator
from textmaxent.estimators.experiments import check_estimator
from textmaxent.templates.loading import TemplateSource
from textmaxent.templates.template import Training


def distil(
    teacher: TemplateEstimator,
    X: Any,
    y: Any = None,
    *,
    template: TemplateSource | None = None,
    dev: Any = None,
    **settings: Any,
) -> TemplateEstimator:
    """Train a model with no encoder on what the teacher answers.

    Parameters
    ----------
    teacher : TextClassifier or SequenceTagger
        A trained model.
    X : list, table or path
        The texts, as for `fit`. Those that have a label keep it.
    y : list or str, optional
        A label or None for each text, or the name of a column.
    template : str, path or dict, optional
        The student's template. By default it is the teacher's, without the encoder.
    dev : table or tuple of (X, y), optional
        Labelled data to calibrate on.
    **settings
        Training settings for the student, such as `max_features`.

    Returns
    -------
    TextClassifier or SequenceTagger
        The student. Its `distillation_` has its agreement with the teacher, and the speed and size of both.

    Examples
    --------
    >>> from textmaxent import TextClassifier, distil
    >>> texts = [f"my {thing} is {state}" for thing in "abcdefghij" for state in ("late", "broken", "due")]
    >>> distil(TextClassifier().fit("demo"), texts, template="words").distillation_["held_out"]
    3
    """
    check_estimator(teacher)
    for name in settings.keys() - Training.model_fields.keys():
        raise TextmaxentError(f"There is no setting {name!r}. {suggest(name, Training.model_fields)}")
    data, held_out = teacher._input(X, y, split="train"), teacher._other_input(dev, "dev")
    model, compared = distilling.distil(teacher._model, data, template, settings, held_out)
    student = type(teacher)._from_model(model)
    student.distillation_ = compared
    return student
