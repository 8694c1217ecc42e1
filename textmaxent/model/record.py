"""What a model remembers of its training. It holds no time or path, so equal runs give equal files."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, StrictStr

from textmaxent.model.weights import MOST_LABELS
from textmaxent.templates.schema import Training

StopReason = Literal["converged", "max_iter", "stalled", "early", "interrupted"]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class _Precision(_Strict):
    reached: bool
    """Whether the assured precision is at least the one that was asked for."""
    precision: float | None
    assured_precision: float
    """The precision less a margin for chance."""


class LabelPrecision(_Precision):
    """That of one label's, or one type of span's, held-out answers at its threshold."""

    answers: int


class PrecisionReached(_Precision):
    """What the thresholds for `min_precision` gave on all the held-out answers."""

    coverage: float
    per_label: dict[str, LabelPrecision] = {}


class HeldOutScore(_Strict):
    """What the data that was set aside, or given as dev data, showed."""

    source: Literal["dev", "split"]
    examples: int
    metric: str
    score: float
    log_loss: float
    variance_path: tuple[tuple[float, float], ...] = ()
    """Each variance tried, with its log loss."""
    at_threshold: PrecisionReached | None = None
    random_picks: int = 0
    """How many of the examples that were set aside are random picks of `suggest`."""


class TrainingRecord(_Strict):
    template: str | None = None
    """The template's shipped name or file name, if it had one."""
    settings: Training = Training()
    """With every default filled in."""
    examples: int = 0
    events: int = 0
    weight_unit: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The weight that counted as one event."""
    label_counts: tuple[float, ...] = ()
    predicates: dict[str, int] = {}
    """For each template entry, before pruning."""
    trained_features: int = 0
    pruned_below: float = 0.0
    objective_history: tuple[float, ...] = ()
    stop_reason: StopReason = "converged"
    held_out: HeldOutScore | None = None
    updates: int = 0
    separate_types: tuple[str, ...] = ()
    """The kinds of span, or multi-label labels, that updates added without marking any of the others."""
    indicator_columns: Annotated[int, Field(ge=0, le=MOST_LABELS)] = 0
    """If the labels were given as a matrix of 0s and 1s, its width: answers then take that form."""
    indicator_names: tuple[StrictStr | StrictBool | StrictInt | StrictFloat, ...] = ()
    """In place of that width, the matrix's column names, if it had any: they are then the labels."""
    class_names: tuple[str, ...] = ()
    """A `ClassLabel`'s names in the order of their ids. The labels are these names, or else those ids."""
    given_tokens: bool = False
    """Whether the texts were given as lists of tokens, and so a later list is likely to be one."""
    versions: dict[str, str] = {}

    @property
    def interrupted(self) -> bool:
        return self.stop_reason == "interrupted"

    @property
    def converged(self) -> bool:
        return self.stop_reason == "converged"
