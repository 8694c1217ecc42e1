"""The record of a model's training, which is saved with it and shown by `inspect`.

It holds no time or path, so that equal runs give equal files. The fields' names are part of the file format.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, StrictStr

from textmaxent.model.weights import MAX_LABELS
from textmaxent.templates.template import Training

StopReason = Literal["converged", "max_iter", "stalled", "early", "interrupted"]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class _Precision(_Strict):
    reached: bool
    """Whether the assured precision is at least the one that was asked for."""
    precision: float | None
    assured_precision: float
    """The lower end of a confidence interval for the precision. See `training/precision.py`."""


class LabelPrecision(_Precision):
    """The precision of the held-out predictions of one label, or one type of span, at its threshold."""

    answers: int
    """The number of predictions that reach the threshold."""


class PrecisionReached(_Precision):
    """The precision and coverage of all the held-out predictions, at the thresholds for `min_precision`."""

    coverage: float
    per_label: dict[str, LabelPrecision] = {}


class HeldOutScore(_Strict):
    """The model's results on the dev data, or on the part of the training data that was held out."""

    source: Literal["dev", "split"]
    examples: int
    metric: str
    score: float
    log_loss: float
    variance_path: tuple[tuple[float, float], ...] = ()
    """Each variance tried, with its log loss."""
    at_threshold: PrecisionReached | None = None
    random_picks: int = 0
    """How many of the held-out examples `suggest` had picked at random."""


class TrainingRecord(_Strict):
    """The settings that a model was trained with, the size of its data, and how training went."""

    template: str | None = None
    """The template's shipped name or file name, if it had one."""
    settings: Training = Training()
    """The training settings, with every default filled in."""
    examples: int = 0
    descriptions: int = 0
    """How many names and descriptions of labels were trained on, beside the `examples`."""
    guessed: int = 0
    """How many unlabelled texts were trained on, with labels that were guessed or came from a teacher."""
    events: int = 0
    """The number of things that were labelled: texts for a classifier, and tokens for a tagger."""
    weight_unit: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The example weight that counted as one event: 1, or the mean weight if that was less."""
    label_counts: tuple[float, ...] = ()
    predicates: dict[str, int] = {}
    """The number of predicates of each template entry, before pruning."""
    trained_features: int = 0
    pruned_below: float = 0.0
    objective_history: tuple[float, ...] = ()
    stop_reason: StopReason = "converged"
    held_out: HeldOutScore | None = None
    updates: int = 0
    separate_types: tuple[str, ...] = ()
    """The span types or multi-label labels that an update added, from data that marked no old ones."""
    indicator_columns: Annotated[int, Field(ge=0, le=MAX_LABELS)] = 0
    """If the labels were given as a matrix of 0s and 1s, its width. Predictions then take that form."""
    indicator_names: tuple[StrictStr | StrictBool | StrictInt | StrictFloat, ...] = ()
    """That matrix's column names, if it had any. They are then the labels, and `indicator_columns` is 0."""
    class_names: tuple[str, ...] = ()
    """A `ClassLabel`'s names in the order of their ids. The labels are these names, or else those ids."""
    versions: dict[str, str] = {}

    @property
    def interrupted(self) -> bool:
        return self.stop_reason == "interrupted"

    @property
    def converged(self) -> bool:
        return self.stop_reason == "converged"
